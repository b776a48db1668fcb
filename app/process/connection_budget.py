"""The buffer memory and the parsing time that all connections of one worker share."""

import asyncio
import time
from collections.abc import Callable

_READ_BYTES = 32 << 10
_MIN_OUTPUT_BYTES = 128 << 10  # A blocked connection also holds input and its own state.
_PARSE_SECONDS_PER_ITERATION = 0.00025  # About ten requests, whose tasks take far longer.


class ConnectionBudget:
    def __init__(self, max_unsent_bytes: int) -> None:
        self.read_buffer = memoryview(bytearray(_READ_BYTES))
        self._max_unsent_bytes = max_unsent_bytes
        self._total_unsent_bytes = 0
        self._unsent_bytes: dict[asyncio.Transport, int] = {}  # Blocked the longest first.
        self._parse_queue: dict[Callable[[], None], None] = {}  # An ordered set.
        self._is_parse_scheduled = False

    def reserve_output(self, transport: asyncio.Transport, byte_count: int) -> None:
        """Count a buffered write. Over the limit, abort the connections blocked the longest."""
        byte_count = max(byte_count, _MIN_OUTPUT_BYTES)
        self._unsent_bytes[transport] = self._unsent_bytes.get(transport, 0) + byte_count
        self._total_unsent_bytes += byte_count
        while self._total_unsent_bytes > self._max_unsent_bytes and len(self._unsent_bytes) > 1:
            oldest = next(iter(self._unsent_bytes))
            self.release_output(oldest)
            oldest.abort()

    def release_output(self, transport: asyncio.Transport) -> None:
        self._total_unsent_bytes -= self._unsent_bytes.pop(transport, 0)

    def enqueue_parse(self, callback: Callable[[], None]) -> None:
        """Run `callback` in round-robin order, within a time budget for each loop iteration."""
        self._parse_queue[callback] = None
        self._schedule_parse_queue()

    def _schedule_parse_queue(self) -> None:
        if self._parse_queue and not self._is_parse_scheduled:
            self._is_parse_scheduled = True
            asyncio.get_running_loop().call_soon(self._run_parse_queue)

    def _run_parse_queue(self) -> None:
        self._is_parse_scheduled = False
        deadline = time.perf_counter() + _PARSE_SECONDS_PER_ITERATION
        while self._parse_queue and time.perf_counter() < deadline:
            callback = next(iter(self._parse_queue))
            del self._parse_queue[callback]
            callback()
        self._schedule_parse_queue()
