"""Shares a model's large read-only arrays between worker processes, through mapped files."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starcast.model.engines import Engine

logger = logging.getLogger(__name__)


def share_tables(engine: Engine, directory: Path) -> None:
    """Replace the engine's tables with mappings of files that are named by their content."""
    stale_paths = set(directory.glob("*.table"))

    def map_array(array: NDArray[Any]) -> NDArray[Any]:
        path = directory / f"{hashlib.sha256(array.data).hexdigest()}.table"
        try:
            # Filling the disk, even briefly, could kill a worker that maps a metrics file there.
            if not path.exists() and shutil.disk_usage(directory).free < 2 * array.nbytes:
                raise OSError("too little free space")
            path.touch()
            with path.open("r+b") as file:  # Every worker writes the same bytes, so needs no lock.
                file.write(array.data)
                file.flush()
                mapping = np.memmap(file, array.dtype, "c", shape=array.shape)
        except OSError as error:
            logger.warning("Cannot share the model's tables in %s: %s", directory, error)
            stale_paths.add(path)
            return array
        stale_paths.discard(path)
        return np.asarray(mapping)

    engine.share_arrays(map_array)
    for path in stale_paths:  # Existing mappings of an earlier model stay valid.
        path.unlink(missing_ok=True)
