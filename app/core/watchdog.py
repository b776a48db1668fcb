"""Cancels a request on a timeout or a disconnect, so that its handler can use plain awaits."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, cast

from ..settings import Settings
from .exceptions import APIError, ClientDisconnectedError, ReadTimeoutError, RequestTimeoutError

# Most requests finish sooner than this, and so never create a second task.
_START_DELAY_SECONDS = 0.05


class Watchdog:
    """Like `asyncio.timeout`: cancels the `with` block, and raises the cause as an `APIError`."""

    def __init__(
        self, settings: Settings, wait_for_disconnect: Callable[[], Awaitable[None]]
    ) -> None:
        self.body_received = asyncio.Event()  # Switches from the read to the request timeout.
        self._settings = settings
        self._wait_for_disconnect = wait_for_disconnect
        self._error_type: type[APIError] | None = None

    def __enter__(self) -> Self:
        loop = asyncio.get_running_loop()
        self._request_task = cast("asyncio.Task[Any]", asyncio.current_task())
        self._monitor: asyncio.TimerHandle | asyncio.Task[None] = loop.call_later(
            _START_DELAY_SECONDS, self._start_monitor, loop.time()
        )
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._monitor.cancel()
        del self._monitor  # It refers back to this object.
        # `uncancel` returns more than 0 if the server has cancelled the task too.
        if self._error_type and self._request_task.uncancel() == 0 and error_type:
            raise self._error_type from None

    def abort_request(self, error_type: type[APIError]) -> None:
        if self._error_type is None:
            self._error_type = error_type
            self._request_task.cancel()

    def _start_monitor(self, start_time: float) -> None:
        self._monitor = asyncio.create_task(self._wait_for_disconnect_or_timeout(start_time))

    async def _wait_for_disconnect_or_timeout(self, start_time: float) -> None:
        error_type: type[APIError] = ReadTimeoutError
        with suppress(TimeoutError):
            async with asyncio.timeout_at(start_time + self._settings.read_timeout_seconds):
                await self.body_received.wait()
            error_type = RequestTimeoutError
            async with asyncio.timeout_at(start_time + self._settings.request_timeout_seconds):
                await self._wait_for_disconnect()
            error_type = ClientDisconnectedError
        self.abort_request(error_type)
