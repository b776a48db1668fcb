"""Decides the number of workers, and the device and the thread count of each."""

import logging
import logging.config
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from starcast.model.engines import probe_gpu, resolve_device
from starcast.model.errors import StarcastError
from starcast.model.runtime.hardware import get_cpu_count, get_gpu_count

from ..logging_config import build_logging_config
from ..settings import Settings

logger = logging.getLogger(__name__)

_CGROUP = Path("/sys/fs/cgroup")
_MEMORY_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")  # cgroup v2 and v1.
_WORKER_BYTES = 304 << 20  # A worker's peak without its queue: a reload, or a flood of connections.
_MAX_DEFAULT_WORKERS = 16


def place_workers(settings: Settings, has_temp_directory: bool = True) -> list[Settings]:
    """Return the settings of each worker."""
    devices, engine = _find_devices(settings)
    thread_count = settings.threads or get_cpu_count()
    worker_count = settings.workers or len(devices)
    oversubscription = 1
    if platform.system() == "Windows" or not has_temp_directory:
        if (settings.workers or 1) > 1:
            raise StarcastError("--workers must be 1 on Windows, or without a writable TMPDIR")
        worker_count = 1
    elif engine == "kernel" and not settings.workers:  # Only this engine shares its tables.
        memory_slots = get_memory_limit() // (_WORKER_BYTES + settings.max_queue_bytes)
        worker_count = max(min(thread_count, memory_slots, _MAX_DEFAULT_WORKERS), 1)
        # A large request to an idle server can then use more than its worker's share of the CPUs.
        oversubscription = 1 if settings.threads or worker_count == 1 else 2
    elif devices == ["cpu"] and worker_count > thread_count:
        logger.warning("Starting %d workers, not %d: one for each CPU", thread_count, worker_count)
        worker_count = thread_count
    return [
        settings.model_copy(
            update={
                "workers": worker_count,
                "engine": engine,
                "device": devices[index % len(devices)],
                "threads": len(range(index, oversubscription * thread_count, worker_count)) or 1,
            }
        )
        for index in range(worker_count)
    ]


def get_memory_limit(cgroup: Path = _CGROUP) -> int:
    """Return the container's memory limit or half of the host's memory, whichever is less."""
    paths = [cgroup / name for name in _MEMORY_LIMIT_FILES]
    values = [path.read_text().strip() for path in paths if path.exists()]  # "max" is no limit.
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([host_bytes // 2, *map(int, filter(str.isdigit, values))])


def _find_devices(settings: Settings) -> tuple[list[str], str]:
    if settings.device == "cpu" or not get_gpu_count():
        return _probe_devices(settings)
    # A CUDA context holds GPU memory until its process exits, so probe in a subprocess.
    with ProcessPoolExecutor(
        max_workers=1,
        mp_context=multiprocessing.get_context("spawn"),
        initializer=logging.config.dictConfig,
        initargs=(build_logging_config(settings.log_level),),
    ) as pool:
        return pool.submit(_probe_devices, settings).result()


def _probe_devices(settings: Settings) -> tuple[list[str], str]:
    """Return the devices to serve on, and the engine. `cuda` means every usable GPU."""
    device, engine = resolve_device(settings.device, settings.engine)
    if device != "cuda":
        return [device], engine
    devices = ["cuda:0"]  # `resolve_device` has probed it.
    for index in range(1, get_gpu_count()):
        if problem := probe_gpu(index):
            logger.warning("Skipping cuda:%d: %s", index, problem)
        else:
            devices.append(f"cuda:{index}")
    return devices, engine
