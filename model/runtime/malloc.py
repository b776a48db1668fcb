"""Controls when glibc returns freed memory to the system. Without glibc, this does nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD = -1  # The parameter numbers of `mallopt`.
_M_MMAP_THRESHOLD = -3
_THRESHOLD_BYTES = 1 << 29


def keep_freed_memory() -> None:
    """Keep freed buffers for reuse.

    Training frees and allocates large buffers at every step, and would spend a quarter of its time
    in page faults.
    """
    if _GLIBC:
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            _GLIBC.mallopt(option, _THRESHOLD_BYTES)


def release_freed_memory() -> None:
    """Release free heap pages. Large buffers of varying size otherwise fragment the heap."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
