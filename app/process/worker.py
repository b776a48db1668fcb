"""A worker process: serves the app under uvicorn, and sends heartbeats to the supervisor."""

import asyncio
import gc
import os
import platform
import shutil
import signal
import socket
from contextlib import suppress
from multiprocessing.connection import Connection
from types import FrameType

import uvicorn

from ..logging_config import build_logging_config
from ..main import create_app
from .connection_budget import ConnectionBudget
from .http_protocol import HTTPProtocol
from .ipc import WorkerCommand, WorkerConfig, WorkerHealth
from .load_balancer import STARTING, Acceptor
from .transport import BoundedTransport

_TICKS_PER_SECOND = 10  # How often uvicorn calls `on_tick`.
_GC_THRESHOLD = 10_000  # With Python's default, many concurrent requests cause constant collection.


class WorkerServer(uvicorn.Server):
    def __init__(self, pipe: Connection, worker_config: WorkerConfig) -> None:
        settings = worker_config.settings
        self._app = create_app(settings, worker_config.temp_directory)
        super().__init__(
            uvicorn.Config(
                self._app,
                # Windows' default event loop cannot use a socket that an earlier worker has used.
                loop="asyncio:SelectorEventLoop" if platform.system() == "Windows" else "auto",
                ws="none",
                root_path=settings.root_path,
                lifespan="on",
                log_config=build_logging_config(settings.log_level),
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_lame_duck=settings.drain_seconds,  # type: ignore[arg-type]
                timeout_graceful_shutdown=int(settings.request_timeout_seconds) + 1,
            )
        )
        self._pipe = pipe
        self._worker_config = worker_config
        self._budget = ConnectionBudget(max_unsent_bytes=settings.max_queue_bytes // 2)
        self._health: WorkerHealth | None = None
        self._is_retiring = False

    def handle_commands(self) -> None:
        """Runs on its own thread, so that it works while the event loop is blocked."""
        with suppress(EOFError, OSError):
            while True:
                command = self._pipe.recv()
                if not hasattr(self._app.state, "service"):
                    os._exit(0)  # The model is still loading, so there are no requests to lose.
                if command is WorkerCommand.STOP:
                    self._begin_shutdown()
                else:
                    self._is_retiring = self.should_exit = True
        # The supervisor was killed. Delete its files, and release the port for its successor.
        if self._worker_config.temp_directory:
            shutil.rmtree(self._worker_config.temp_directory, ignore_errors=True)
        os._exit(1)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGTERM:  # The supervisor handles SIGINT.
            self._begin_shutdown()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        config = self._worker_config
        await super().startup([])  # Loads the model, and accepts no connection yet.
        self._preallocate_metric_files()
        gc.freeze()  # Later collections skip the objects of all the imported libraries.
        gc.set_threshold(_GC_THRESHOLD)
        config.connection_counts[config.worker_index] = 0
        # Otherwise the first worker to start would get every connection that is waiting.
        while STARTING in config.connection_counts and not self.should_exit:
            await asyncio.sleep(0.01)
        self._acceptor = Acceptor(config, self._create_protocol, self.server_state.connections)
        self.servers.append(self._acceptor)  # type: ignore[arg-type]

    async def on_tick(self, counter: int) -> bool:
        is_healthy = self._app.state.service.batcher.alive
        health = WorkerHealth.SERVING if is_healthy else WorkerHealth.ENGINE_FAILED
        self._acceptor.is_healthy = is_healthy
        self._acceptor.publish_count()
        if health is not self._health or counter % _TICKS_PER_SECOND == 0:
            self._health = health
            with suppress(OSError):  # On a thread: the pipe fills if the supervisor is suspended.
                await asyncio.to_thread(self._pipe.send, health)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._is_retiring:
            self._acceptor.close()  # The other workers accept all new connections.
            if self._health is WorkerHealth.ENGINE_FAILED:
                self.config.timeout_lame_duck = 0  # Its idle connections would get only 503.
        await super().shutdown(sockets)

    def _begin_shutdown(self) -> None:
        if hasattr(self._app.state, "service"):
            self._app.state.service.is_stopping = True
        self.should_exit = True

    def _preallocate_metric_files(self) -> None:
        """They are sparse and memory-mapped, so on a full disk a new series would raise SIGBUS."""
        if (directory := self._worker_config.temp_directory) and hasattr(os, "posix_fallocate"):
            for path in directory.glob(f"*_{os.getpid()}.db"):
                with suppress(OSError), path.open("r+b") as file:
                    os.posix_fallocate(file.fileno(), 0, path.stat().st_size)

    def _create_protocol(self) -> BoundedTransport:
        protocol = HTTPProtocol(self.config, self.server_state, self.lifespan.state)
        return BoundedTransport(protocol, self._worker_config.settings, self._budget)
