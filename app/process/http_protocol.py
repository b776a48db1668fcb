"""uvicorn's HTTP/1.1 protocol, fed one request at a time.

uvicorn parses all that one read holds, which may be thousands of pipelined requests or header
lines. Here each slice of input ends where a request may end, so limits apply before it is parsed.
"""

import json
import re
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from .transport import BoundedTransport

_MAX_HEAD_BYTES = 64 << 10
_MAX_HEAD_LINES = 128
_MAX_SLICE_BYTES = 4 << 10  # Except for a body of known length, which costs only a copy.
_BLANK_LINE = re.compile(rb"\n\r?\n")


class HTTPProtocol(HttpToolsProtocol):
    transport: BoundedTransport  # type: ignore[assignment]
    _head_line_count = 0
    _remaining_body_bytes = 0  # Stays 0 for a chunked body.

    @property
    def is_reading_body(self) -> bool:
        return self.cycle is not None and self.cycle.more_body

    @property
    def is_responding(self) -> bool:
        """Whether the request is complete and its response is not."""
        return not (self.cycle is None or self.cycle.more_body or self.cycle.response_complete)

    def parse_slice(self, data: bytes) -> int:
        """Parse the start of `data`, never past the end of a request. Return the bytes consumed."""
        size = 0
        if not self._remaining_body_bytes:
            size = _find_slice_end(data)
            if self.is_reading_body or self._check_head_limits(data[:size]):
                self.data_received(data[:size])
        body = data[size : size + self._remaining_body_bytes]
        if body and not self.transport.is_closing():
            self._remaining_body_bytes -= len(body)
            self.data_received(body)
        return size + len(body)

    def cancel_request(self) -> None:
        """Report a disconnect to the app, unless it has already responded."""
        if self.cycle is not None and not self.cycle.response_complete:
            self.cycle.disconnected = True
            self.cycle.message_event.set()

    def _check_head_limits(self, head_slice: bytes) -> bool:
        """Return whether the head is within its limits. If it is not, respond with 431."""
        self._head_line_count += head_slice.count(b"\n")
        byte_count = self.incomplete_size + len(head_slice)
        if self._head_line_count <= _MAX_HEAD_LINES and byte_count <= _MAX_HEAD_BYTES:
            return True
        message = f"The request head exceeds {_MAX_HEAD_BYTES} bytes or {_MAX_HEAD_LINES} lines"
        body = json.dumps({"detail": message, "error": message}).encode()
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
        return False

    # Overrides of uvicorn's methods.

    def on_headers_complete(self) -> None:
        self._head_line_count = 0
        self._remaining_body_bytes = int(dict(self.headers).get(b"content-length", 0))
        self.transport.cancel_read_timeout()  # The app times the body.
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        was_discarding = self.is_reading_body and self.cycle.response_complete
        super().on_message_complete()
        if was_discarding:
            self.transport.expect_request()

    def on_response_complete(self) -> None:
        self.transport.flush()
        self.cycle.body.clear()  # The part of a rejected body that the app did not read.
        if self.transport.is_closing():
            return
        if self.is_reading_body:
            self.transport.start_discarding()
        else:
            self.transport.expect_request()
        self.flow.read_paused = False
        self.transport.resume_reading()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        async def run_expecting_app(scope: Any, receive: Any, send: Any) -> None:
            async def send_message(message: Any) -> None:
                # Without `100 Continue` the client may skip the body, and its next request would
                # be read as that body.
                if cycle.waiting_for_100_continue and cycle.more_body:
                    cycle.keep_alive = False
                await send(message)

            await app(scope, receive, send_message)

        super()._start_asgi_task(cycle, run_expecting_app if self.expect_100_continue else app)

    def _should_upgrade(self) -> bool:
        """Route every `Upgrade` request, such as h2c, to `handle_websocket_upgrade`."""
        return True

    def handle_websocket_upgrade(self) -> None:
        """Decline the upgrade. httptools skips the body, so parse the head again without it."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            return self.send_400_response("The CONNECT method is not supported.")
        lines = [b"%s %s HTTP/%s" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(b"\r\n".join([*lines, b"", b""]))


def _find_slice_end(data: bytes) -> int:
    """A head or a chunked body ends with a blank line, which may straddle two slices."""
    if data.startswith((b"\n", b"\r\n")):
        return data.index(b"\n") + 1
    match = _BLANK_LINE.search(data, 0, _MAX_SLICE_BYTES)
    return match.end() if match else min(len(data), _MAX_SLICE_BYTES)
