"""The supervisor's handle on one worker process."""

import logging
import multiprocessing
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from .ipc import WorkerCommand, WorkerConfig, WorkerHealth

logger = logging.getLogger(__name__)

SIGHUP = getattr(signal, "SIGHUP", None)  # None on Windows.
_SPAWN_CONTEXT = multiprocessing.get_context("spawn")  # CUDA and Windows do not support fork.


class WorkerHandle:
    def __init__(self, config: WorkerConfig) -> None:
        self.worker_index = config.worker_index
        self.health: WorkerHealth | None = None  # None until the first heartbeat.
        self.is_outdated = False  # True once it is due for replacement.
        self.exit_deadline: float | None = None  # Set by `request_shutdown`.
        # Counted in supervisor ticks, so that suspending the whole server kills no worker.
        self.seconds_since_heartbeat = 0.0
        self._pipe, worker_pipe = _SPAWN_CONTEXT.Pipe()
        self.process = _SPAWN_CONTEXT.Process(target=_run_worker, args=(worker_pipe, config))
        with worker_pipe, _ignore_terminal_signals():
            self.process.start()

    @property
    def is_serving(self) -> bool:
        return self.health is WorkerHealth.SERVING and self.exit_deadline is None

    def request_shutdown(self, command: WorkerCommand, timeout_seconds: float) -> None:
        """Send `command` once. The supervisor kills the process after `timeout_seconds`."""
        if self.exit_deadline is None:
            self.exit_deadline = time.monotonic() + timeout_seconds
            with suppress(OSError):
                self._pipe.send(command)

    def receive_heartbeats(self) -> None:
        """Read those that have arrived, without blocking."""
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                previous_health = self.health
                self.health = self._pipe.recv()
                self.seconds_since_heartbeat = 0
                if previous_health is None:
                    logger.info("Worker %d is serving", self.process.pid)


def _run_worker(pipe: Connection, config: WorkerConfig) -> None:
    # Imported in the worker, so that the supervisor loads neither FastAPI nor uvicorn.
    from .worker import WorkerServer

    server = WorkerServer(pipe, config)
    threading.Thread(target=server.handle_commands, name="commands", daemon=True).start()
    server.run([config.listener])


@contextmanager
def _ignore_terminal_signals() -> Iterator[None]:
    """A process spawned in this block inherits SIG_IGN. The supervisor handles these signals."""
    signal_numbers = filter(None, [signal.SIGINT, SIGHUP])
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in signal_numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
