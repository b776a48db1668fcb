"""Decides whether a command may write to a path. Every command calls it before it starts work."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from starcast.model.errors import StarcastError

OutputKind = Literal["report", "checkpoint", "table"]

_SIGNATURE_BYTES = 1024
# Each file type's leading bytes. Any other content is taken to be text, such as CSV or JSON.
_SIGNATURES = {
    "HTML": re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)", re.IGNORECASE),
    "safetensors": re.compile(rb".{4}\0{4}\{", re.DOTALL),
    "xlsx": re.compile(rb"PK\x03\x04"),
    "Parquet": re.compile(rb"PAR1[\0-\x1f]"),
    "gzip": re.compile(rb"\x1f\x8b"),
}
_TEXT_TYPE = "text"
_REPORT_AND_MODEL_TYPES = {"report": "HTML", "checkpoint": "safetensors"}
_TABLE_TYPES = {".xlsx": "xlsx", ".parquet": "Parquet", ".gz": "gzip"}


def check_output_path(
    path: Path, kind: OutputKind, input_paths: Iterable[Path | str | None] = ()
) -> None:
    """Raise `StarcastError` unless a file of this `kind` can be written without losing data.

    An existing file is replaced only if it is empty or has the output's file type, and is not an
    input or the shipped checkpoint.
    """
    directory = Path(os.path.realpath(path)).parent
    if not directory.is_dir():
        raise StarcastError(f"cannot write {path}: create the directory {directory} first")
    if not os.access(directory, os.W_OK):
        raise StarcastError(f"cannot write {path}: the directory {directory} is not writable")
    if not path.exists():
        return
    if not path.is_file():
        raise StarcastError(f"{path} is not a regular file: specify a file to write")
    if not os.access(path, os.W_OK):
        raise StarcastError(f"{path} is read-only: specify another file to write")

    from starcast.model.checkpoint import SHIPPED_CHECKPOINT_PATH

    if path.samefile(SHIPPED_CHECKPOINT_PATH):
        raise StarcastError(f"{path} is the shipped checkpoint: specify another file to write")
    if any(other and Path(other).exists() and path.samefile(other) for other in input_paths):
        raise StarcastError(f"{path} is also an input: specify another file to write")
    table_type = _TABLE_TYPES.get(path.suffix.lower(), _TEXT_TYPE)
    output_type = _REPORT_AND_MODEL_TYPES.get(kind, table_type)
    if path.stat().st_size and _detect_file_type(path) != output_type:
        raise StarcastError(
            f"{path} exists and is not in the output's format ({output_type}): specify another"
            " file to write, or delete it first"
        )


def _detect_file_type(path: Path) -> str:
    with path.open("rb") as file:
        prefix = file.read(_SIGNATURE_BYTES)
    return next(
        (name for name, pattern in _SIGNATURES.items() if pattern.match(prefix)), _TEXT_TYPE
    )
