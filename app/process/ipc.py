"""The messages between the supervisor and a worker."""

import socket
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from ..settings import Settings


@dataclass(frozen=True)
class WorkerConfig:
    """The argument of a worker process. Later messages are sent over a pipe."""

    settings: Settings
    listener: socket.socket
    worker_index: int  # A replacement gets the index of the worker that it replaces.
    connection_counts: list[int]  # In shared memory, by worker index.
    temp_directory: Path | None  # None if no directory is writable.


class WorkerHealth(Enum):
    """The heartbeat, which a started worker sends every second and on every change."""

    SERVING = auto()
    ENGINE_FAILED = auto()


class WorkerCommand(Enum):
    """After either command, a worker responds to the requests that it has accepted and exits."""

    STOP = auto()  # The server is shutting down, so the readiness probe fails.
    RETIRE = auto()  # Another worker takes over, so the readiness probe still passes.
