"""Least-connections load balancing over workers that share one listening socket.

Without it, the first worker to wake accepts a whole burst of connections and keeps them. A single
worker uses it too: uvloop accepts one connection in each iteration of the event loop, so on a busy
loop a probe would wait seconds behind a burst.
"""

import asyncio
import logging
import multiprocessing
import select
from collections.abc import Callable, Sized

from .ipc import WorkerConfig

logger = logging.getLogger(__name__)

STARTING = -1  # The connection count of a worker until its first start.
UNAVAILABLE = 1 << 30  # The connection count of a worker that accepts no connections.
# Seconds to wait for the least-loaded worker to `accept()` before this worker does.
_ACCEPT_TIMEOUT_SECONDS = 0.1
_POLL_SECONDS = 0.001
_MAX_ACCEPTS_PER_ITERATION = 512


def create_connection_counts(worker_count: int) -> list[int]:
    """Allocate one counter for each worker, in shared memory if there are several."""
    counts = [STARTING] * worker_count
    if worker_count > 1:
        counts = multiprocessing.get_context("spawn").RawArray("i", counts)
    return counts


class Acceptor:
    """Accepts connections while this worker has the fewest. uvicorn sees an `asyncio.Server`."""

    def __init__(
        self,
        config: WorkerConfig,
        create_protocol: Callable[[], asyncio.BaseProtocol],
        connections: Sized,
    ) -> None:
        self.is_healthy = True  # If False, it yields to any healthy worker.
        self._config = config
        self._listener = config.listener
        self._create_protocol = create_protocol
        self._connections = connections
        self._pending_connections: set[asyncio.Task[object]] = set()
        self._loop = asyncio.get_running_loop()
        self._listener.setblocking(False)
        self._task = asyncio.create_task(self._accept_connections())

    def publish_count(self) -> int:
        count = len(self._connections) + len(self._pending_connections)
        if not self.is_healthy or self._task.cancelling():
            count = UNAVAILABLE
        self._config.connection_counts[self._config.worker_index] = count
        return count

    def close(self) -> None:
        if not self._task.cancelling():
            self._task.cancel()
            self._loop.remove_reader(self._listener.fileno())
            self.publish_count()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._task])

    async def _accept_connections(self) -> None:
        while True:
            await self._wait_until_readable()
            deadline = self._loop.time() + _ACCEPT_TIMEOUT_SECONDS
            for _ in range(_MAX_ACCEPTS_PER_ITERATION):
                if not select.select([self._listener], [], [], 0)[0]:
                    break
                is_least_loaded = self.publish_count() <= min(self._config.connection_counts)
                if is_least_loaded or self._loop.time() > deadline:
                    await self._accept_connection()
                else:
                    await asyncio.sleep(_POLL_SECONDS)

    async def _accept_connection(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except BlockingIOError, ConnectionError:
            return  # Another worker accepted it first, or the client has disconnected.
        except OSError as error:  # For example EMFILE.
            logger.error("Cannot accept a connection: %s", error)
            await asyncio.sleep(1)
            return
        coroutine = self._loop.connect_accepted_socket(self._create_protocol, connection)
        task = asyncio.create_task(coroutine)
        self._pending_connections.add(task)
        task.add_done_callback(self._pending_connections.discard)
        self.publish_count()

    async def _wait_until_readable(self) -> None:
        readable = asyncio.Event()
        self._loop.add_reader(self._listener.fileno(), readable.set)
        await readable.wait()
        self._loop.remove_reader(self._listener.fileno())
