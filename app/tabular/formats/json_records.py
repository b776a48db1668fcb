"""Streams JSON Lines, and reads JSON documents whole.

Each object is a row. The keys of nested objects are columns with dotted names.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from starcast.model.errors import StarcastError

from ..columns import detect_columns, find_text_candidates, shell_quote
from ..header import HEAD_ROW_COUNT, Head, match_sheet, select_sheet
from ..options import MAX_ROW_CHARS, ReadOptions
from ..table import (
    CELL_OVERHEAD_BYTES,
    COMPACT_ENCODER,
    Chunk,
    NumberLiteral,
    Table,
    batch_by_size,
    cell_to_str,
    encode_json,
    infer_arrow_type,
)
from . import get_format
from .json_arrays import (
    MAX_DEPTH,
    ROOT_NAME,
    KeyPath,
    Record,
    find_arrays,
    find_nested_arrays,
    is_object_array,
)
from .text_stream import iter_lines, open_input, open_output

_LAYOUT_HINT = "write one object on each line, or one array of objects"
_MAX_NESTED_COLUMNS = 200  # An object with more keys is a lookup table, and stays one cell.
_MAX_EXACT_INTEGER = 2**53
_MAX_FLOAT_DIGITS = 17
_MAX_COMPRESSION_RATIO = 20  # For a document of over `MAX_ROW_CHARS` characters.


class _Row(NamedTuple):
    number: int
    record: Record
    char_count: int = 0  # 0 for a record of a document, which is already in memory.


def read_table(path: Path, options: ReadOptions) -> Table:
    """Read the records twice, since any record can introduce a new key."""
    iter_rows, array_name = _open_records(path, options)
    cell_types = _infer_columns(row.record for row in iter_rows())
    if not cell_types:
        raise StarcastError("the file is empty")

    def iter_chunks() -> Iterator[Chunk]:
        overhead_bytes = CELL_OVERHEAD_BYTES * len(cell_types)
        for batch in batch_by_size(iter_rows(), lambda row: row.char_count + overhead_bytes):
            row_numbers, records, _ = zip(*batch, strict=True)
            yield Chunk(row_numbers, [_get_cells(records, keys) for keys in cell_types], records)

    names = [".".join(key_path) for key_path in cell_types]
    table = Table(names, list(map(infer_arrow_type, cell_types.values())), iter_chunks())
    table.location = "" if array_name == ROOT_NAME else f"records in {array_name!r}"
    for index in detect_columns("text", names)[:1]:
        key_path, types = list(cell_types.items())[index]
        cells = (_get_cells([row.record], key_path)[0] for row in iter_rows())
        if list in types and any(map(is_object_array, cells)):
            sheet = names[index] if array_name == ROOT_NAME else f"{array_name}.{names[index]}"
            table.error_hint = f", or --sheet {shell_quote(sheet)} if each object in it is a review"
    return table


def write_table(path: Path, table: Table) -> None:
    names = table.get_unique_names()

    def iter_output_lines() -> Iterator[str]:
        for chunk in table.chunks:
            # A row that was read from JSON is written as its source object plus the new keys.
            start = len(names) - table.added_column_count if chunk.records else 0
            keys = names[start:]
            columns = map(chunk.get_cells, range(start, len(names)))
            records = chunk.records or [{}] * len(chunk.row_numbers)
            for record, *cells in zip(records, *columns, strict=True):
                yield encode_json(record | dict(zip(keys, cells, strict=True)), COMPACT_ENCODER)

    with open_output(path) as file:
        if get_format(path) == "jsonl":
            file.writelines(f"{line}\n" for line in iter_output_lines())
            return
        file.write("[")
        for index, line in enumerate(iter_output_lines()):
            file.write(f",\n{line}" if index else f"\n{line}")
        file.write("\n]\n")


def _open_records(path: Path, options: ReadOptions) -> tuple[Callable[[], Iterator[_Row]], str]:
    """Return a function that iterates over the records, and the name of their array."""

    def iter_line_rows() -> Iterator[_Row]:
        for number, line in enumerate(iter_lines(path, options.encoding), 1):
            if not line.isspace():
                yield _create_row(number, _parse_json(line, number), len(line))

    max_chars = max(MAX_ROW_CHARS, _MAX_COMPRESSION_RATIO * path.stat().st_size)
    document: Any
    if not _is_json_lines(path, options.encoding, max_chars):
        document = _parse_json(_read_document(path, options.encoding, max_chars) or "[]")
    elif options.sheet and any(
        options.sheet in dict(find_arrays(row.record)) for row in iter_line_rows()
    ):
        lines = _read_document(path, options.encoding, max_chars).split("\n")
        document = [
            _parse_json(line, number) for number, line in enumerate(lines, 1) if line.strip()
        ]
    else:
        return iter_line_rows, ROOT_NAME
    arrays = dict(find_arrays(document))
    if options.sheet and options.sheet not in arrays:
        arrays |= find_nested_arrays(arrays)
    if isinstance(document, dict) and _is_review(document, options):
        arrays = {ROOT_NAME: [document], **arrays}
    arrays = arrays or {ROOT_NAME: document if isinstance(document, list) else [document]}
    if options.sheet is None:
        heads = {name: _build_head(array) for name, array in arrays.items()}
        name = select_sheet(heads, options, "array")
    else:
        name = match_sheet(options.sheet, list(arrays), "array")
    return lambda: map(_create_row, count(1), arrays[name]), name


def _is_json_lines(path: Path, encoding: str, max_chars: int) -> bool:
    lines = list(islice(filter(str.strip, iter_lines(path, encoding, max_chars)), 2))
    if not lines or not lines[0].lstrip().startswith("{"):
        return False
    if len(lines) == 1:
        return get_format(path) == "jsonl"
    try:
        _parse_json(lines[0])
    except StarcastError:
        return False
    return True


def _read_document(path: Path, encoding: str, max_chars: int) -> str:
    with open_input(path, encoding, newline=None) as file:
        text = file.read(max_chars + 1)
    if len(text) > max_chars:
        raise StarcastError(
            f"the document exceeds the limit of {max_chars:,} characters: decompress the file"
        )
    return text.rstrip()


def _parse_float(text: str) -> float | NumberLiteral:
    value = float(text)
    return value if repr(value) == text else NumberLiteral(text)


_DECODER = json.JSONDecoder(parse_float=_parse_float)


def _parse_json(text: str, first_line: int = 1) -> Any:
    try:
        return _DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        line_number = first_line + error.lineno - 1
        raise StarcastError(
            f"line {line_number} is not valid JSON ({error.msg}): {_LAYOUT_HINT}"
        ) from error
    except ValueError as error:
        raise StarcastError(f"line {first_line}: JSON exceeds the integer digit limit") from error


def _create_row(number: int, value: Any, char_count: int = 0) -> _Row:
    if not isinstance(value, dict):
        raise StarcastError(f"row {number} is not a JSON object: {_LAYOUT_HINT}")
    return _Row(number, value, char_count)


def _is_review(record: Record, options: ReadOptions) -> bool:
    names = [".".join(keys) for keys, types in _infer_columns([record]).items() if str in types]
    return bool(find_text_candidates(names, options))


def _build_head(array: list[Any]) -> Head:
    records = [item for item in array[:HEAD_ROW_COUNT] if isinstance(item, dict)]
    key_paths = _infer_columns(records)
    columns = (map(cell_to_str, _get_cells(records, key_path)) for key_path in key_paths)
    return [[".".join(key_path) for key_path in key_paths], *zip(*columns, strict=True)]


def _infer_columns(records: Iterable[Record]) -> dict[KeyPath, set[type]]:
    """Map each column's key path to the types of its cells."""
    columns: dict[KeyPath, set[type]] = {}
    nested_counts: Counter[str] = Counter()  # Columns under each top-level key.

    def add_record(record: Record, parent: KeyPath) -> None:
        for key, value in record.items():
            key_path = (*parent, key)
            if parent and key_path not in columns:
                if nested_counts[parent[0]] > _MAX_NESTED_COLUMNS:
                    return
                nested_counts[parent[0]] += 1
            columns.setdefault(key_path, set()).add(type(_to_cell(value)))
            if type(value) is dict and len(key_path) < MAX_DEPTH:
                add_record(value, key_path)

    for record in records:
        add_record(record, ())
    columns = {
        key_path: types
        for key_path, types in columns.items()
        if len(key_path) == 1 or nested_counts[key_path[0]] <= _MAX_NESTED_COLUMNS
    }
    parents = {key_path[:-1] for key_path in columns}
    return {
        key_path: types
        for key_path, types in columns.items()
        if key_path not in parents or types - {dict, type(None)}
    }


def _get_cells(records: Iterable[Record], key_path: KeyPath) -> list[Any]:
    values: list[Any] = list(records)
    for key in key_path:
        values = [value.get(key) if type(value) is dict else None for value in values]
    return list(map(_to_cell, values))


def _to_cell(value: Any) -> Any:
    """Convert a number that float64 cannot hold to a string, so that no format drops a digit."""
    if type(value) is NumberLiteral:
        digits = value.text.lower().partition("e")[0].replace(".", "").strip("-0")
        number = float(value.text)
        is_in_range = not digits or 0 < abs(number) < math.inf
        return number if is_in_range and len(digits) <= _MAX_FLOAT_DIGITS else value.text
    return str(value) if type(value) is int and abs(value) > _MAX_EXACT_INTEGER else value
