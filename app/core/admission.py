"""Admission control: bounds the bytes that all the requests of a worker hold."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .exceptions import APIError, OverloadedError, ReadTimeoutError

REQUEST_OVERHEAD_BYTES = 4096
_SMALL_REQUEST_BYTES = 1 << 16  # A request up to this size may use the whole capacity.
_LARGE_REQUEST_FRACTION = 0.85  # Larger requests may use this fraction of the capacity.
# An upload that pauses for this long, or is slower than this, counts as stalled.
_UPLOAD_GRACE_SECONDS = 0.5
_MIN_UPLOAD_BYTES_PER_SECOND = 1 << 17


@dataclass(slots=True)
class AdmissionController:
    capacity_bytes: int
    reserved_bytes: int = 0
    # The uploads in progress, each with the `time.monotonic()` after which it counts as stalled.
    upload_deadlines: dict[Reservation, float] = field(default_factory=dict)

    def evict_stalled_upload(self, requester: Reservation) -> bool:
        """Abort one stalled upload other than `requester`. Return False if there is none."""
        now = time.monotonic()
        for reservation, deadline in self.upload_deadlines.items():
            if deadline < now and reservation is not requester:
                reservation.release()
                reservation.abort_request(ReadTimeoutError)
                return True
        return False


@dataclass(eq=False, slots=True)
class Reservation:
    """One request's bytes. A body is charged as it arrives, not by its Content-Length."""

    controller: AdmissionController
    abort_request: Callable[[type[APIError]], None]
    byte_count: int = 0

    def start_upload(self, content_length: int) -> None:
        """Raise `OverloadedError` before reading a body that would not fit."""
        self._ensure_capacity(content_length + REQUEST_OVERHEAD_BYTES)
        self.reserve_bytes(REQUEST_OVERHEAD_BYTES)
        self.controller.upload_deadlines[self] = time.monotonic() + _UPLOAD_GRACE_SECONDS

    def record_upload_progress(self, byte_count: int) -> None:
        deadlines = self.controller.upload_deadlines
        deadline = deadlines[self] + byte_count / _MIN_UPLOAD_BYTES_PER_SECOND
        deadlines[self] = min(deadline, time.monotonic() + _UPLOAD_GRACE_SECONDS)

    def finish_upload(self) -> None:
        self.controller.upload_deadlines.pop(self, None)

    def reserve_bytes(self, byte_count: int) -> None:
        """Reserve `byte_count` more bytes, or raise `OverloadedError`."""
        self._ensure_capacity(byte_count)
        self.byte_count += byte_count
        self.controller.reserved_bytes += byte_count

    def release(self) -> None:
        self.finish_upload()
        self.controller.reserved_bytes -= self.byte_count
        self.byte_count = 0

    def _ensure_capacity(self, byte_count: int) -> None:
        controller = self.controller
        is_small = self.byte_count + byte_count <= _SMALL_REQUEST_BYTES
        limit = controller.capacity_bytes * (1 if is_small else _LARGE_REQUEST_FRACTION)
        # The second condition admits a request of any size if it is the only one.
        while (
            controller.reserved_bytes + byte_count > limit
            and controller.reserved_bytes > self.byte_count
        ):
            if not controller.evict_stalled_upload(self):
                raise OverloadedError
