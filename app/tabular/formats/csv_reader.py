"""Detects the delimiter, header row and quoting of a CSV or TSV file, and streams its rows."""

import csv
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from starcast.model.errors import StarcastError

from ..columns import find_text_candidates
from ..header import (
    HEAD_ROW_COUNT,
    check_header,
    find_header_index,
    format_header_hint,
    skip_extra_headers,
)
from ..options import ReadOptions
from ..table import CsvStyle, RowWarnings, Table, iter_chunks
from . import get_format
from .csv_parser import Dialect, normalize_rows, parse_rows
from .text_stream import iter_lines, open_input

_MAX_HEAD_LINE_CHARS = 1 << 18
_MAX_COLUMN_COUNT = 100_000


@dataclass(frozen=True)
class _Layout:
    """The first rows of a file, parsed with one candidate delimiter."""

    delimiter: str
    rows: list[list[str]]
    header_index: int
    line_offset: int  # The number of lines above the header.
    score: tuple[int, ...]


def read_table(path: Path, options: ReadOptions) -> Table:
    is_csv = get_format(path) == "csv"
    head_lines = islice(iter_lines(path, options.encoding), HEAD_ROW_COUNT)
    head = [line[:_MAX_HEAD_LINE_CHARS] for line in head_lines]
    delimiters = ",;\t|" if is_csv else "\t,;|"
    layouts = (_parse_head(head, delimiter, options) for delimiter in delimiters)
    layout = max(layouts, key=lambda layout: layout.score)
    check_header(layout.rows, layout.header_index, options)
    names = layout.rows[layout.header_index]
    has_quoting = options.quotes
    if has_quoting is None:
        has_quoting = layout.delimiter != "\t" or not _is_unquoted_tsv(path, options, layout)
    delimiter = layout.delimiter
    if is_csv and len(names) == 1:
        delimiter = _select_single_column_delimiter(head[layout.line_offset + 1 :])
    # Starcast quotes its own output correctly, so rows in it are never merged by accident.
    may_merge_rows = len(names) > 1 and "predicted_reason" not in names
    dialect = Dialect(
        delimiter,
        has_quoting,
        skips_initial_space=len(names) > 1 and all(name.startswith(" ") for name in names[1:]),
        rejects_merged_rows=may_merge_rows and options.quotes is None,
    )
    rows = parse_rows(_iter_table_lines(path, options, layout), dialect, layout.line_offset)
    _, header = next(rows)
    if len(header) > _MAX_COLUMN_COUNT:
        raise StarcastError(f"the header exceeds the limit of {_MAX_COLUMN_COUNT:,} columns")
    row_warnings = RowWarnings()
    rows = skip_extra_headers(normalize_rows(rows, header, row_warnings), header, row_warnings)

    location = [f"header on line {layout.line_offset + 1}"] * bool(layout.line_offset)
    location += ["quote marks read as text"] * (not has_quoting)
    with open_input(path, options.encoding) as file:
        has_bom = file.encoding != "utf-8"  # Excel needs it to read the output as UTF-8.
    return Table(
        list(header),
        [pa.string()] * len(header),
        iter_chunks(rows),
        location=", ".join(location),
        error_hint=_format_error_hint(path, layout, options),
        row_warnings=row_warnings,
        csv_style=CsvStyle(layout.delimiter if is_csv else ",", has_bom),
    )


def _iter_table_lines(path: Path, options: ReadOptions, layout: _Layout) -> Iterator[str]:
    return islice(iter_lines(path, options.encoding), layout.line_offset, None)


def _parse_head(head: list[str], delimiter: str, options: ReadOptions) -> _Layout:
    quote_char = None if options.quotes is False else '"'
    reader = csv.reader(head, delimiter=delimiter, quotechar=quote_char)
    rows = []
    line_offsets = [0]
    for cells in reader:
        rows.append(cells)
        line_offsets.append(reader.line_num)
    header_index = find_header_index(rows, options)
    width = len(rows[header_index])
    full_row_count = sum(len(row) == width for row in rows[header_index:]) if width > 1 else 0
    # A column position, such as `#1`, matches under every delimiter, so it is no evidence.
    is_positional = any(name.startswith("#") for name in options.get_names("text"))
    has_text = bool(find_text_candidates(rows[header_index], options)) and not is_positional
    score = has_text, width if has_text else full_row_count, width
    return _Layout(delimiter, rows, header_index, line_offsets[header_index], score)


def _select_single_column_delimiter(lines: list[str]) -> str:
    """Return the delimiter for the lines under a header with one name.

    A tab keeps unquoted commas inside their reviews. If the name is really a title above a table,
    the table's delimiter is returned, so that its rows are rejected as too wide.
    """
    for delimiter in ",;|":
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if row]
        split_rows = [row for row in rows if len(row) > 1]
        is_rectangular = len(split_rows) == len(rows) > 1 and len(set(map(len, rows))) == 1
        unspaced_count = sum(not row[1].startswith(" ") for row in split_rows)
        if is_rectangular or unspaced_count > len(rows) / 2:
            return delimiter
    return "\t"


def _is_unquoted_tsv(path: Path, options: ReadOptions, layout: _Layout) -> bool:
    """Whether each line is a complete row, and the quote marks are invalid as CSV quoting."""
    lines = _iter_table_lines(path, options, layout)
    header_line = next(lines)
    if header_line.rstrip() == "\t".join(f'"{name}"' for name in layout.rows[layout.header_index]):
        return False
    tab_count = header_line.count("\t")
    if any(line.count("\t") != tab_count and not line.isspace() for line in lines):
        return False
    dialect = Dialect("\t", has_quoting=True, skips_initial_space=False, rejects_merged_rows=False)
    rows = parse_rows(_iter_table_lines(path, options, layout), dialect, layout.line_offset)
    try:
        return any(len(cells) != tab_count + 1 and "".join(cells).strip() for _, cells in rows)
    except StarcastError:
        return True


def _format_error_hint(path: Path, layout: _Layout, options: ReadOptions) -> str:
    header = layout.rows[layout.header_index]
    if find_text_candidates(header, options):
        return ""
    hint = ", or add a header row if there is none"
    if path.suffix.lower() == ".txt" or (len(header) == 1 and path.suffix.lower() != ".gz"):
        flag = "" if options.encoding == "utf-8" else f" --encoding {shlex.quote(options.encoding)}"
        command = f"starcast predict{flag} < {shlex.quote(str(path))}"
        hint += f". If each line is one review, run: {command}"
    return hint + format_header_hint(layout.rows, layout.header_index, options)
