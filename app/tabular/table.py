"""The format-independent representation of a file: a `Table` that streams `Chunk`s of rows."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from starcast.model.errors import StarcastError

if TYPE_CHECKING:
    from .formats.xlsx_archive import SheetLocation

NumberedRow = tuple[int, Sequence[Any]]

MAX_CHUNK_ROWS = 4096
MAX_CHUNK_BYTES = 1 << 23
CELL_OVERHEAD_BYTES = 16  # Added for each cell, so that wide rows of empty cells are bounded too.
_MAX_REPORTED_ROWS = 5

# A column gets the first Arrow type that can hold all of its cells' Python types.
_ARROW_TYPES: list[tuple[set[type], pa.DataType]] = [
    ({str}, pa.string()),
    ({bool}, pa.bool_()),
    ({int}, pa.int64()),
    ({int, float}, pa.float64()),
    ({date}, pa.date32()),
    ({date, datetime}, pa.timestamp("us")),
    ({time}, pa.time64("us")),
    ({timedelta}, pa.duration("us")),
]
_create_encoder = partial(json.JSONEncoder, ensure_ascii=False, allow_nan=False)
_SPACED_ENCODER = _create_encoder()
COMPACT_ENCODER = _create_encoder(separators=(",", ":"))


class ErrorCell(str):
    """A spreadsheet error value, such as `#N/A`. It is copied to the output but never rated."""


@dataclass(frozen=True)
class NumberLiteral:
    """The source text of a JSON number that would change if it were written from a float."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Chunk:
    row_numbers: Sequence[int]  # One-based, as an editor or a spreadsheet shows them.
    columns: list[Any]  # Sequences of cells, or Arrow arrays, which keep Parquet's types.
    records: Sequence[dict[str, Any]] | None = None  # The source objects of a JSON file.

    def get_cells(self, column_index: int) -> Sequence[Any]:
        """Return a column as Python values. Arrow dates and times become ISO 8601 strings."""
        cells = self.columns[column_index]
        if not isinstance(cells, pa.Array):
            return cast(Sequence[Any], cells)
        if pa.types.is_duration(cells.type):  # A cast to string would drop the unit.
            cells = cells.cast(pa.duration("us"), safe=False)
        elif pa.types.is_temporal(cells.type):  # `datetime` has no nanoseconds.
            cells = cells.cast(pa.string())
        try:
            return cast(list[Any], cells.to_pylist())
        except (OverflowError, ValueError) as error:
            raise StarcastError(
                f"a column of type {cells.type} can be written only as Parquet"
            ) from error


@dataclass
class RowWarnings:
    """Counts irregular rows by cause, and keeps the first row numbers of each cause."""

    counts: Counter[str] = field(default_factory=Counter)
    row_numbers: dict[str, list[int]] = field(default_factory=dict)

    def add(self, cause: str, row_number: int) -> None:
        self.counts[cause] += 1
        if self.counts[cause] <= _MAX_REPORTED_ROWS:
            self.row_numbers.setdefault(cause, []).append(row_number)

    def format_messages(self, prefix: str = "") -> list[str]:
        return [
            f"{count:,} {prefix}{cause} (row {', '.join(map(str, self.row_numbers[cause]))}"
            f"{', ...' * (count > _MAX_REPORTED_ROWS)})"
            for cause, count in self.counts.items()
        ]


@dataclass(frozen=True)
class CsvStyle:
    """The properties of a CSV input that the output must share to open in the same program."""

    delimiter: str = ","
    has_bom: bool = False


@dataclass
class Table:
    column_names: list[str]
    column_types: list[pa.DataType]
    chunks: Iterator[Chunk]
    location: str = ""  # The sheet, array or header line, for the status message.
    error_hint: str = ""  # Appended to errors about the text column.
    row_warnings: RowWarnings = field(default_factory=RowWarnings)  # Filled as chunks are read.
    added_column_count: int = 0  # The trailing columns that hold predictions.
    # Source properties, which a writer of the same format preserves.
    csv_style: CsvStyle | None = None
    sheet: SheetLocation | None = None
    parquet_schema: pa.Schema | None = None

    def get_unique_names(self) -> list[str]:
        """Return the column names, with the suffixes `_2`, `_3`, ... on duplicates."""
        original_names = set(self.column_names)
        last_suffixes: Counter[str] = Counter()
        unique_names = []
        for name in self.column_names:
            last_suffixes[name] += 1
            while last_suffixes[name] > 1 and f"{name}_{last_suffixes[name]}" in original_names:
                last_suffixes[name] += 1
            unique_names.append(
                f"{name}_{last_suffixes[name]}" if last_suffixes[name] > 1 else name
            )
        return unique_names


def batch_by_size[T](items: Iterable[T], get_size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group items, ending each batch at `MAX_CHUNK_BYTES` or `MAX_CHUNK_ROWS` items."""
    batch = []
    batch_bytes = 0
    for item in items:
        batch.append(item)
        batch_bytes += get_size(item)
        if batch_bytes >= MAX_CHUNK_BYTES or len(batch) == MAX_CHUNK_ROWS:
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch


def iter_chunks(rows: Iterable[NumberedRow]) -> Iterator[Chunk]:
    def estimate_bytes(row: NumberedRow) -> int:
        char_count = sum([len(cell) for cell in row[1] if type(cell) is str])
        return char_count + CELL_OVERHEAD_BYTES * len(row[1])

    for batch in batch_by_size(rows, estimate_bytes):
        row_numbers, cells = zip(*batch, strict=True)
        yield Chunk(row_numbers, list(zip(*cells, strict=True)))


def infer_arrow_type(cell_types: set[type]) -> pa.DataType:
    """Return the type of a column with these cell types. A mixed column is a string column."""
    value_types = cell_types - {type(None), ErrorCell}
    return next((dtype for types, dtype in _ARROW_TYPES if value_types <= types), pa.string())


def cell_to_str(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if cell is None or cell != cell:  # Only NaN differs from itself.
        return ""
    if isinstance(cell, dict | list | bool):
        return encode_json(cell)
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def encode_json(value: Any, encoder: json.JSONEncoder = _SPACED_ENCODER) -> str:
    """Serialize `value` as valid JSON, with every digit of a `Decimal` or `NumberLiteral`."""
    try:
        return encoder.encode(value)
    except TypeError, ValueError:
        pass  # `json` has no hook for writing a number verbatim, so recurse down to the value.
    if isinstance(value, dict):
        members = (
            encoder.encode(key) + encoder.key_separator + encode_json(item, encoder)
            for key, item in value.items()
        )
        return "{" + encoder.item_separator.join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + encoder.item_separator.join(encode_json(item, encoder) for item in value) + "]"
    if isinstance(value, float):
        return "null" if math.isnan(value) else f'"{json.dumps(value)}"'
    if isinstance(value, Decimal | NumberLiteral):
        return str(value)
    return encoder.encode(cell_to_str(value))
