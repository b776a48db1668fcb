"""Counts the CPUs and GPUs that this process may use, without importing torch."""

import ctypes
import math
import os
from pathlib import Path

_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
# The files that hold a CPU quota and its period, in version 2 and in version 1 of cgroups.
_QUOTA_FILES = [("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]


def get_cpu_count(cgroup_directory: Path = _CGROUP_DIRECTORY) -> int:
    """Return the size of the affinity mask, or the cgroup's CPU quota rounded up if it is lower."""
    limits = [os.process_cpu_count() or 1]
    for names in _QUOTA_FILES:
        if (cgroup_directory / names[0]).exists():
            content = " ".join((cgroup_directory / name).read_text() for name in names)
            quota, period = content.split()
            if quota.isdigit():  # "max" and "-1" mean no quota.
                limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def get_gpu_count() -> int:
    """Count the NVIDIA GPUs that are visible to this process."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    gpu_count = ctypes.c_int()
    error_code = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(gpu_count))
    return 0 if error_code else gpu_count.value
