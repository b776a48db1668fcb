"""The baseline models. Each maps texts to logits for 1 to 5 stars."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from starcast.model.types import Float32Array

BaselineModel = Callable[[list[str]], Float32Array]
_CACHE_DIRECTORY = Path(
    os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "starcast-benchmarks"
)


def build_cached_directory(name: str, cache_key: object, build: Callable[[Path], None]) -> Path:
    """Return the directory for `cache_key`. On a cache miss, `build` writes its files."""
    digest = hashlib.sha256(ascii(cache_key).encode()).hexdigest()[:16]
    directory = _CACHE_DIRECTORY / f"{name}-{digest}"
    if not directory.exists():
        _CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=_CACHE_DIRECTORY) as temp_directory:
            build(Path(temp_directory))
            Path(temp_directory).rename(directory)
    return directory
