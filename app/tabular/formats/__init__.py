"""Maps file extensions to the modules that implement `read_table` and `write_table`."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal

from starcast.model.errors import StarcastError

_TEXT_FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_FORMATS = {**_TEXT_FORMATS, ".parquet": "parquet", ".xlsx": "xlsx"}
_EXTENSIONS = _FORMATS | {f"{extension}.gz": name for extension, name in _TEXT_FORMATS.items()}
EXTENSION_ERROR = (
    f"unsupported file extension: save it as one of {', '.join(_FORMATS)} (text formats may"
    " add .gz)"
)


def has_format(path: Path) -> bool:
    return path.name.lower().endswith(tuple(_EXTENSIONS))


def get_format(path: Path) -> str:
    for extension, name in _EXTENSIONS.items():
        if path.name.lower().endswith(extension):
            return name
    raise StarcastError(EXTENSION_ERROR)


def import_format_module(path: Path, role: Literal["reader", "writer"]) -> ModuleType:
    """Import on demand, since the libraries of unused formats would slow every command's start."""
    name = get_format(path)
    if name in ("csv", "tsv"):
        name = f"csv_{role}"
    elif name in ("json", "jsonl"):
        name = "json_records"
    return import_module(f"{__name__}.{name}")
