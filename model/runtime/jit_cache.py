"""The on-disk cache of compiled functions.

numba's own cache key covers only the file that defines a function. The machine code also contains
callees and constants from other files, so after an upgrade it could give the old version's
ratings. This key covers those too.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.serialize import dumps

from .atomic_file import atomic_write

_CHECKSUM_BYTES = 32


class CacheFile:
    """Replaces numba's `IndexDataCacheFile`. Its `key` identifies the argument types and CPU."""

    def __init__(self, func: Any, directory: str) -> None:
        self._func = func
        self._directory = directory
        # Read at import, since an upgrade may replace the files before the first call.
        sources = _read_sources(inspect.getmodule(func), set())
        self._source_digest = hashlib.sha256(b"".join(sources)).digest()

    def load(self, key: object) -> object:
        """Return None, a cache miss, if the file is missing, unreadable or corrupt."""
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            payload = content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == content[:_CHECKSUM_BYTES]:
                return pickle.loads(payload)
        return None

    def save(self, key: object, code: object) -> None:
        payload = dumps(code)
        # A full disk only slows the next start.
        with suppress(OSError), atomic_write(self._get_path(key)) as temp_path:
            temp_path.write_bytes(hashlib.sha256(payload).digest() + payload)

    def _get_path(self, key: object) -> Path:
        func = self._func
        identity = self._source_digest, func.__module__, [*_iter_constants(func)], key
        versions = numba.__version__, sys.implementation.cache_tag
        digest = hashlib.sha256(repr((identity, versions)).encode()).hexdigest()
        return Path(self._directory, f"{func.__name__}-{digest[:32]}.nbc")


def _read_sources(module: Any, visited: set[ModuleType]) -> Iterator[bytes]:
    """Yield the source of `module`, and of each Starcast module whose code it imports."""
    visited.add(module)
    with suppress(AttributeError, OSError):  # Code from `python -c` has no file.
        yield Path(module.__file__).read_bytes()
    for value in list(vars(module).values()):
        dependency = inspect.getmodule(value) if callable(value) else value
        if not isinstance(dependency, ModuleType) or hasattr(dependency, "__path__"):
            continue
        if dependency.__name__.startswith("starcast.") and dependency not in visited:
            yield from _read_sources(dependency, visited)


def _iter_constants(func: Any) -> Iterator[object]:
    """Yield the global values that numba embeds in `func` and its callees."""
    names = func.__code__.co_names
    values = [func.__globals__.get(name) for name in names]
    for module in [value for value in values if isinstance(value, ModuleType)]:
        values += [vars(module).get(name) for name in names if module is not np]
    for value in values:
        if isinstance(value, int | float | str | bytes | tuple):
            yield value
        elif isinstance(value, np.generic | np.ndarray):
            yield value.tobytes()
        elif (callee := getattr(value, "py_func", func)) is not func:
            yield from _iter_constants(callee)
