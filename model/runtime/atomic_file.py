"""Atomic file replacement."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path. On success, fsync it and rename it to `path`.

    An existing file keeps its mode, owner and group. A symbolic link is written through.
    """
    target_path = Path(os.path.realpath(path))
    with TemporaryDirectory(dir=target_path.parent, prefix=".starcast-") as temp_directory:
        temp_path = Path(temp_directory, path.name)
        yield temp_path
        with temp_path.open("r+b") as file:
            os.fsync(file)
        if target_path.exists():
            _copy_ownership(target_path, temp_path)
            shutil.copymode(target_path, temp_path)
        temp_path.replace(target_path)


def _copy_ownership(source_path: Path, target_path: Path) -> None:
    """Any member may set the group, but only root may set the owner, so the group goes first."""
    if hasattr(os, "chown"):  # Windows has none.
        stat_result = source_path.stat()
        with suppress(OSError):
            os.chown(target_path, -1, stat_result.st_gid)
            os.chown(target_path, stat_result.st_uid, -1)
