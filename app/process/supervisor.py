"""The supervisor process: spawns the workers, replaces those that fail, and stops them.

It holds the listening socket, so connections wait in the backlog while a worker is replaced.
Its loop never blocks on a worker, so it handles signals whatever their state.
"""

import logging
import os
import signal
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from starcast.model.errors import StarcastError

from ..settings import MULTIPROC_DIR_ENV, Settings
from .ipc import WorkerCommand, WorkerConfig, WorkerHealth
from .load_balancer import UNAVAILABLE, create_connection_counts
from .worker_handle import SIGHUP, WorkerHandle

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_STARTUP_TIMEOUT_SECONDS = 600
_HEARTBEAT_MARGIN_SECONDS = 5  # Added to `stall_seconds`, since heartbeats are a second apart.
_MAX_START_ATTEMPTS = 3  # Applies only while no worker is serving.
_MAX_BACKOFF_SECONDS = 60


@dataclass
class _WorkerSlot:
    """A device and a thread count. During a replacement, two processes have the same slot."""

    settings: Settings
    failed_start_count: int = 0  # Consecutive failures.
    next_start_time: float = 0
    has_served: bool = False


class Supervisor:
    """Keeps one worker serving for each item of `worker_settings`."""

    def __init__(
        self, worker_settings: list[Settings], listener: socket.socket, temp_directory: Path | None
    ) -> None:
        settings = worker_settings[0]
        self._slots = list(map(_WorkerSlot, worker_settings))
        self._listener = listener
        self._temp_directory = temp_directory
        self._exit_timeout_seconds = settings.drain_seconds + settings.request_timeout_seconds + 2
        self._heartbeat_timeout_seconds = settings.stall_seconds + _HEARTBEAT_MARGIN_SECONDS
        self._workers: list[WorkerHandle] = []
        self._is_stopping = False
        self._is_restart_requested = False
        self._had_terminal = os.isatty(2)
        self._connection_counts = create_connection_counts(len(self._slots))
        if len(self._slots) > 1:
            os.environ[MULTIPROC_DIR_ENV] = str(temp_directory)

    def run(self) -> None:
        for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._handle_signal)
        try:
            while not self._is_stopping:
                self._reap_workers()
                self._check_start_failures()
                self._mark_outdated_workers()
                self._spawn_missing_workers()
                self._retire_replaced_workers()
                time.sleep(_TICK_SECONDS)
        finally:
            self._stop_workers()

    def _handle_signal(self, signal_number: int, _frame: object) -> None:
        is_terminal_closed = self._had_terminal and not os.isatty(2)
        if signal_number == SIGHUP and not is_terminal_closed:
            self._is_restart_requested = True
            return
        if signal_number == signal.SIGINT and self._is_stopping:  # A second Ctrl+C.
            for worker in self._workers:
                worker.process.kill()
        self._is_stopping = True

    def _reap_workers(self) -> None:
        """Read the heartbeats, kill unresponsive workers, and remove those that have exited."""
        for worker in list(self._workers):
            worker.receive_heartbeats()
            if not worker.process.is_alive():
                self._workers.remove(worker)
                self._delete_worker_files(worker.process.pid)
                if worker.exit_deadline is None:
                    self._record_crash(worker)
            elif self._is_unresponsive(worker):
                logger.error("Killing worker %d, which is unresponsive", worker.process.pid)
                worker.process.kill()
                worker.process.join(1)

    def _delete_worker_files(self, pid: int | None) -> None:
        if len(self._slots) > 1:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
        if self._temp_directory:  # A worker that is killed while loading leaves partial files.
            for temp_path in self._temp_directory.glob(f"*.{pid}"):
                temp_path.unlink()

    def _is_unresponsive(self, worker: WorkerHandle) -> bool:
        if worker.exit_deadline is not None:
            return time.monotonic() > worker.exit_deadline
        worker.seconds_since_heartbeat += _TICK_SECONDS
        timeout = self._heartbeat_timeout_seconds if worker.health else _STARTUP_TIMEOUT_SECONDS
        return worker.seconds_since_heartbeat > timeout

    def _record_crash(self, worker: WorkerHandle) -> None:
        slot = self._slots[worker.worker_index]
        exit_code = worker.process.exitcode
        logger.error("Worker %d exited with code %d", worker.process.pid, exit_code)
        if hasattr(signal, "SIGBUS") and exit_code == -signal.SIGBUS:
            message = "SIGBUS usually means that %s is full: free space there, or set TMPDIR"
            logger.error(message, self._temp_directory)
        if worker.health is None:
            backoff_seconds = min(2**slot.failed_start_count, _MAX_BACKOFF_SECONDS)
            slot.next_start_time = time.monotonic() + backoff_seconds
            slot.failed_start_count += 1
        self._connection_counts[worker.worker_index] = UNAVAILABLE

    def _check_start_failures(self) -> None:
        """Exit if a retry is unlikely to help, so that the orchestrator sees the failure."""
        is_serving = any(worker.is_serving for worker in self._workers)
        for slot in self._slots:
            max_attempts = _MAX_START_ATTEMPTS if slot.has_served else 1
            if slot.failed_start_count >= max_attempts and not (slot.has_served and is_serving):
                raise StarcastError("a worker could not start: see the log above")

    def _mark_outdated_workers(self) -> None:
        is_restart, self._is_restart_requested = self._is_restart_requested, False
        for worker in self._workers:
            if worker.health is WorkerHealth.ENGINE_FAILED and not worker.is_outdated:
                logger.error("Replacing worker %d: its engine has failed", worker.process.pid)
                worker.is_outdated = True
            elif is_restart:
                worker.is_outdated = True
                if worker.health is None:  # Otherwise repeated SIGHUPs accumulate processes.
                    worker.request_shutdown(WorkerCommand.RETIRE, self._exit_timeout_seconds)

    def _spawn_missing_workers(self) -> None:
        occupied = {worker.worker_index for worker in self._workers if not worker.is_outdated}
        for index, slot in enumerate(self._slots):
            if index in occupied or time.monotonic() < slot.next_start_time:
                continue
            config = WorkerConfig(
                slot.settings, self._listener, index, self._connection_counts, self._temp_directory
            )
            self._workers.append(WorkerHandle(config))

    def _retire_replaced_workers(self) -> None:
        """Stop an outdated worker once its replacement serves, and a failed one once any does.

        Until then the failed worker responds with 503, so that probes and clients see the fault.
        """
        serving = [worker for worker in self._workers if worker.is_serving]
        current_indices = {worker.worker_index for worker in serving if not worker.is_outdated}
        for index in current_indices:
            self._slots[index].has_served = True
            self._slots[index].failed_start_count = 0
        for worker in self._workers:
            has_failed = worker.health is WorkerHealth.ENGINE_FAILED
            is_replaced = worker.worker_index in current_indices or (has_failed and serving)
            if worker.is_outdated and is_replaced:
                worker.request_shutdown(WorkerCommand.RETIRE, self._exit_timeout_seconds)

    def _stop_workers(self) -> None:
        self._listener.close()  # The port is released once the workers have closed it too.
        for worker in self._workers:
            worker.request_shutdown(WorkerCommand.STOP, self._exit_timeout_seconds)
        while self._workers:
            time.sleep(_TICK_SECONDS)
            self._reap_workers()
