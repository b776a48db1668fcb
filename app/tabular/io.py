"""Reads and writes a `Table` in the format that the file extension names."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISREG
from typing import cast
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError

from starcast.model.errors import StarcastError
from starcast.model.runtime.atomic_file import atomic_write

from ..console import print_status
from .formats import get_format, import_format_module
from .options import ReadOptions
from .table import Table


@contextmanager
def read_table(path: Path, options: ReadOptions, report_warnings: bool = True) -> Iterator[Table]:
    """Yield the table in `path`. Errors in the block get the path as a prefix."""
    try:
        table = _open_table(path, options)
        yield table
    except StarcastError as error:
        raise StarcastError(f"{path}: {error}") from error
    except RecursionError as error:
        raise StarcastError(f"{path}: a value is nested beyond the recursion limit") from error
    except (pa.ArrowException, CalamineError, BadZipFile, ParseError, zlib.error) as error:
        raise StarcastError(
            f"{path} is corrupt, encrypted or in another format ({error}): export it again"
        ) from error
    if report_warnings:
        for message in table.row_warnings.format_messages():
            print_status(f"{path}: {message}")


def write_table(path: Path, table: Table) -> None:
    """Write `table` to `path` atomically."""
    try:
        with atomic_write(path) as temp_path:
            import_format_module(path, "writer").write_table(temp_path, table)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    if table.sheet and get_format(path) != "xlsx":
        for message in table.sheet.conversion_warnings.format_messages():
            print_status(f"{path}: {message}")


def _open_table(path: Path, options: ReadOptions) -> Table:
    try:
        # The readers open a file more than once, which would block on a pipe.
        if not S_ISREG(path.stat().st_mode):
            raise StarcastError("it is a directory, a pipe or a device: pass a regular file")
        path.open("rb").close()
        return cast(Table, import_format_module(path, "reader").read_table(path, options))
    except (OSError, NotImplementedError) as error:  # `zipfile` lacks some compression methods.
        raise StarcastError(f"cannot read it: {getattr(error, 'strerror', '') or error}") from error
