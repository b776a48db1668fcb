"""Parses CSV and TSV lines into rows, and reports or rejects malformed rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from starcast.model.errors import StarcastError

from ..options import MAX_ROW_CHARS
from ..table import NumberedRow, RowWarnings

_NUMBER_ID_OR_TIME = re.compile(r"[^\s\d]*\d\S*|[\d./-]+ [\d:.+]+")
_COMMA_IN_NUMBER = re.compile(r"(?<=\d),(?=\d)")

csv.field_size_limit(MAX_ROW_CHARS)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    has_quoting: bool
    skips_initial_space: bool
    rejects_merged_rows: bool


def parse_rows(lines: Iterable[str], dialect: Dialect, line_offset: int) -> Iterator[NumberedRow]:
    """Yield each row with its number. `line_offset` lines of the file precede `lines`."""
    first_line = line_offset + 1  # Of the row being parsed.
    row_chars = 0

    def limit_row_size() -> Iterator[str]:
        nonlocal row_chars
        for line in lines:
            row_chars += len(line)
            if row_chars > MAX_ROW_CHARS:
                raise StarcastError(
                    f"the row on line {first_line} exceeds the limit of {MAX_ROW_CHARS:,}"
                    ' characters: shorten it, or close its unclosed " mark'
                )
            yield line

    reader = csv.reader(
        limit_row_size(),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.has_quoting else csv.QUOTE_NONE,
        skipinitialspace=dialect.skips_initial_space,
        strict=True,
    )
    try:
        for row_number, cells in enumerate(reader, first_line):
            last_line = line_offset + reader.line_num
            if last_line > first_line and _has_merged_rows(cells, dialect):
                raise StarcastError(
                    f'a " mark on line {first_line} joins several lines that look like rows: pass'
                    " --no-quotes if each line is a row, or --quotes if they are one row"
                )
            yield row_number, cells
            first_line = last_line + 1
            row_chars = 0
    except csv.Error as error:
        raise StarcastError(
            f'the row on line {first_line} has a stray " mark: quote the cell and double each mark'
            " inside it, or pass --no-quotes if the file does not use quoting"
        ) from error


def normalize_rows(
    rows: Iterator[NumberedRow], header: Sequence[str], row_warnings: RowWarnings
) -> Iterator[NumberedRow]:
    """Drop blank rows, and pad or trim the others to the width of `header`."""
    width = len(header)
    blank_count = 0
    for row_number, cells in rows:
        if len(cells) == width > 1 and cells[0].strip():
            yield row_number, cells
            continue
        # In a single column, an empty cell is an empty review. So is a blank line before a review.
        if not "".join(cells).strip() and not len(cells) == width == 1:
            blank_count += width == 1
            continue
        yield from ((number, [""]) for number in range(row_number - blank_count, row_number))
        blank_count = 0
        if any(cells[width:]):
            raise StarcastError(
                f"row {row_number} has {len(cells)} cells and the header has {width}: quote each"
                " cell that contains the delimiter, or add the missing name to the header"
            )
        # Empty names at the end of the header come from trailing delimiters and need no cells.
        if any(header[len(cells) :]):
            cause = "with fewer cells than the header, as when a line break is not quoted"
            row_warnings.add(cause, row_number)
        yield row_number, [*cells, *[""] * width][:width]


def _has_merged_rows(cells: list[str], dialect: Dialect) -> bool:
    """Whether a multi-line row looks like several rows between two stray quote marks."""
    if not dialect.rejects_merged_rows:
        return False
    delimiter = dialect.delimiter + " " * dialect.skips_initial_space
    text = delimiter.join(cells)
    rows = [line.split(delimiter) for line in text.replace("\r", "\n").split("\n") if line]
    if len(rows) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    if dialect.delimiter == "\t":
        return True
    # Commas in prose can match the column count by chance, but they precede a space or lie inside
    # a number such as 1,50, and they rarely align a column of numbers or ids.
    has_delimiter = any(delimiter in _COMMA_IN_NUMBER.sub("", cell) for cell in cells)
    columns = zip(*rows, strict=True)
    is_aligned = any(all(map(_NUMBER_ID_OR_TIME.fullmatch, column)) for column in columns)
    return has_delimiter and is_aligned and f"{delimiter} " not in text
