"""Reloads the checkpoint when its file changes. A model serves only after a successful warm-up."""

import asyncio
import gc
import logging
import os
import shutil
from pathlib import Path

from starcast.model.checkpoint import SHIPPED_CHECKPOINT_PATH, resolve_checkpoint_path
from starcast.model.errors import StarcastError
from starcast.model.predictor import Predictor
from starcast.model.runtime.malloc import release_freed_memory

from ..metrics import Metrics
from ..settings import Settings
from .shared_tables import share_tables

logger = logging.getLogger(__name__)


class ModelReloader:
    """`predictor` is the model for new requests.

    `temp_directory` receives a backup of the last checkpoint that loaded, which a replacement
    worker uses if the file has become invalid. It also holds the tables that workers share.
    """

    def __init__(self, settings: Settings, metrics: Metrics, temp_directory: Path | None) -> None:
        self._settings = settings
        self._metrics = metrics
        self._temp_directory = temp_directory
        self._path = resolve_checkpoint_path(settings.checkpoint)
        self._backup_path = None
        if temp_directory and self._path != SHIPPED_CHECKPOINT_PATH:
            self._backup_path = temp_directory / "last-good.safetensors"
        self._file_signature = _get_file_signature(self._path)
        try:
            self.predictor = self._load_with_backup()
        except Exception as error:
            if not (self._backup_path and self._backup_path.exists()):
                raise
            self.predictor = self._load_predictor(self._backup_path)
            self._report_failure(error)
        release_freed_memory()

    async def watch_checkpoint(self) -> None:
        """Poll the file every `reload_seconds` until cancelled."""
        while self._settings.reload_seconds:
            await asyncio.sleep(self._settings.reload_seconds)
            await asyncio.to_thread(self._reload_if_changed)

    def _reload_if_changed(self) -> None:
        # The signature precedes the read, so that a file that is being written is read again.
        signature = _get_file_signature(self._path)
        if signature == self._file_signature:
            return
        self._file_signature = signature
        try:
            self.predictor = self._load_with_backup()
        except Exception as error:  # noqa: BLE001 - the old model serves after any failure.
            self._report_failure(error)
        else:
            self._metrics.record_reload("loaded")
        gc.collect()
        release_freed_memory()

    def _load_with_backup(self) -> Predictor:
        """Load from the copy, so that the backup is valid even if the file changes meanwhile."""
        if not self._backup_path:
            return self._load_predictor(self._path)
        temp_path = self._backup_path.with_suffix(f".{os.getpid()}")
        try:
            shutil.copyfile(self._path, temp_path)
            predictor = self._load_predictor(temp_path)
            temp_path.replace(self._backup_path)
        except StarcastError as error:  # The message must name the user's path.
            raise StarcastError(str(error).replace(str(temp_path), str(self._path))) from error
        except OSError as error:
            predictor = self._load_predictor(self._path)  # Raises if the checkpoint is unreadable.
            logger.warning("Cannot write a backup of the checkpoint: %s", error)
            self._backup_path.unlink(missing_ok=True)  # It holds an older model.
        finally:
            temp_path.unlink(missing_ok=True)
        return predictor

    def _load_predictor(self, path: Path) -> Predictor:
        predictor = self._settings.model_copy(update={"checkpoint": path}).load_predictor()
        predictor.warm_up()  # No request then waits for the compiler.
        predictor.release_checkpoint()
        if self._temp_directory and self._settings.workers != 1:
            share_tables(predictor.engine, self._temp_directory)
        self._metrics.record_model(predictor.id)
        message = "Loaded model %s on %s with the %s engine"
        logger.info(message, predictor.id, predictor.engine.device, predictor.engine.name)
        return predictor

    def _report_failure(self, error: Exception) -> None:
        self._metrics.record_reload("failed")
        exc_info = None if isinstance(error, StarcastError) else error
        message = "Reload failed, so %s still serves: %s"
        logger.error(message, self.predictor.id, error, exc_info=exc_info)


def _get_file_signature(path: Path) -> tuple[int, ...] | None:
    """It changes when the file is rewritten or replaced, or a symbolic link is retargeted."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
