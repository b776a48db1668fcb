"""Bounds the memory and the time that one socket can take from a worker.

`BoundedTransport` is the event loop's protocol and uvicorn's transport. Input that the parser is
not ready for stays in the kernel's buffer, which applies back-pressure to the client.
"""

import asyncio
import math
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from ..settings import Settings
from .connection_budget import ConnectionBudget

if TYPE_CHECKING:
    from .http_protocol import HTTPProtocol

_MIN_DISCARD_LIMIT_BYTES = 128 << 20
_MAX_UNQUEUED_BYTES = 4 << 10  # Probes and single reviews skip the parse queue.
_TIMER_SECONDS = 1
_EOF_TIMER_SECONDS = 0.1
_RESPONSE_PREFIX = b"HTTP/1.1 "


class BoundedTransport(asyncio.BufferedProtocol):
    def __init__(
        self, protocol: HTTPProtocol, settings: Settings, budget: ConnectionBudget
    ) -> None:
        self._protocol = protocol
        self._settings = settings
        self._budget = budget
        self._loop = asyncio.get_running_loop()
        self._input = b""  # Read but not parsed yet: at most one read.
        self._response_head = b""  # Withheld until the body is written.
        self._sent_prefix = b""  # The start of the next response, if it was sent in advance.
        self._write_deadline = math.inf
        self._is_read_paused = False
        self._is_closing = False
        self._has_eof = False

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)  # Any unsent byte calls `pause_writing`.
        self.get_extra_info = transport.get_extra_info
        self._timer = self._loop.call_later(_TIMER_SECONDS, self._check_timeouts)
        self.expect_request()
        self._protocol.connection_made(cast(asyncio.Transport, self))

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_closing = True
        self._timer.cancel()
        self._budget.release_output(self._transport)
        self._protocol.connection_lost(exc)
        del self._protocol  # Breaks a reference cycle that holds the request body.

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._budget.read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._input += self._budget.read_buffer[:nbytes]
        if self._discardable_bytes is not None:
            self._discardable_bytes -= nbytes
            if self._discardable_bytes < 0:
                self._transport.close()
        elif nbytes <= _MAX_UNQUEUED_BYTES or self._protocol.is_reading_body:
            self._parse_slice()
        self._update_reading()

    def eof_received(self) -> bool:
        """Keep a half-closed connection open if its complete request awaits a response."""
        self._has_eof = True
        self._timer.cancel()
        self._timer = self._loop.call_later(_EOF_TIMER_SECONDS, self._check_timeouts)
        return self._protocol.is_responding

    def pause_writing(self) -> None:
        self._write_deadline = self._loop.time() + self._settings.write_timeout_seconds
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._write_deadline = math.inf
        self._budget.release_output(self._transport)
        self._protocol.resume_writing()
        self._update_reading()

    # Called by `HTTPProtocol`.

    def expect_request(self) -> None:
        """Start the idle timeout. Unlike uvicorn's, it is not extended by a partial head."""
        self._discardable_bytes: int | None = None
        self._read_deadline = self._loop.time() + self._settings.idle_seconds
        if self._has_eof:
            self._transport.close()

    def start_discarding(self) -> None:
        """Limit the size and the duration of the rest of a request that has been rejected."""
        self._discardable_bytes = max(_MIN_DISCARD_LIMIT_BYTES, 2 * self._settings.max_body_bytes)
        self._read_deadline = self._loop.time() + self._settings.read_timeout_seconds

    def cancel_read_timeout(self) -> None:
        self._read_deadline = math.inf

    def pause_reading(self) -> None:
        self._is_read_paused = True
        self._update_reading()

    def resume_reading(self) -> None:
        self._is_read_paused = False
        self._update_reading()

    def write(self, data: bytes) -> None:
        """Send the head of a 200 response with its body, which saves a system call."""
        if not self._response_head and data.startswith(b"HTTP/1.1 200"):
            self._response_head = data
        elif not self.is_closing():
            data = (self._response_head + data).removeprefix(self._sent_prefix)
            self._response_head = self._sent_prefix = b""
            self._transport.write(data)
            if self._write_deadline < math.inf:
                self._budget.reserve_output(self._transport, len(data))

    def flush(self) -> None:
        if self._response_head:
            self.write(b"")

    def is_closing(self) -> bool:
        return self._is_closing or self._transport.is_closing()

    def close(self) -> None:
        """Closing with unread input resets the connection, and the client loses the response.

        In that case, shut down only the write side and discard input until the client closes.
        """
        if self.is_closing():
            return
        self.flush()
        self._is_closing = True
        if self._input or self._protocol.is_reading_body:
            self._protocol.cancel_request()
            self.start_discarding()
            self.resume_reading()
            with suppress(OSError):  # The client has already reset the connection.
                self._transport.write_eof()
                return
        self._transport.close()

    def _can_parse(self) -> bool:
        """A pipelined request waits until the previous response has left the write buffer."""
        is_blocked = self._is_read_paused or self._write_deadline < math.inf
        return self._is_closing or not (is_blocked or self._protocol.is_responding)

    def _parse_slice(self) -> None:
        if self.is_closing():
            self._input = b""
        elif self._can_parse():
            self._input = self._input[self._protocol.parse_slice(self._input) :]

    def _parse_queued_input(self) -> None:
        self._parse_slice()
        self._update_reading()

    def _update_reading(self) -> None:
        if self._has_eof or self._transport.is_closing():
            return
        if self._input or self._is_read_paused:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()
        if self._input and self._can_parse():
            self._budget.enqueue_parse(self._parse_queued_input)

    def _check_timeouts(self) -> None:
        now = self._loop.time()
        if now > self._write_deadline or (self._has_eof and self._probe_disconnect()):
            self._transport.abort()
            return
        if now > self._read_deadline:
            self._transport.close()
        delay = _EOF_TIMER_SECONDS if self._has_eof else _TIMER_SECONDS
        self._timer = self._loop.call_later(delay, self._check_timeouts)

    def _probe_disconnect(self) -> bool:
        """Tell a full close from a half-close, so that an abandoned request is cancelled.

        Both look like EOF, but only a closed peer answers data with a reset. Every response
        starts with the same bytes, so those are sent in advance.
        """
        if self.is_closing() or self._protocol.cycle.response_started:
            return False
        if not self._sent_prefix:
            self._sent_prefix = _RESPONSE_PREFIX
            self._transport.write(_RESPONSE_PREFIX)
        return bool(self.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
