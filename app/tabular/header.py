"""Locates the table in a file: its header row, and the sheet that contains it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from starcast.model.errors import StarcastError

from .columns import (
    detect_columns,
    find_text_candidates,
    format_column_names,
    match_columns,
    normalize_name,
    shell_quote,
)
from .options import ReadOptions
from .table import NumberedRow, RowWarnings, cell_to_str

HEAD_ROW_COUNT = 30  # The number of rows that are searched for a header.
Head = Sequence[Sequence[str]]  # The first rows of a file or a sheet.

_NUMBER_OR_DATE = re.compile(r"\W*\d[\d\W]*")
_YEAR = re.compile(r"\s*20\d\d\s*")
_TWO_WORDS = re.compile(r"[^\W\d_][,.!?]?\s+[^\W\d_]")


def find_header_index(head: Head, options: ReadOptions) -> int:
    """Return the row that names a text column and has only titles above it, else a fallback."""
    nonblank_indices = [index for index, row in enumerate(head) if _count_filled_cells(row)]
    if not nonblank_indices:
        raise StarcastError("the file is empty")
    candidates = [
        index for index in nonblank_indices if _has_only_titles_above(head, index, options)
    ]
    # The first row may be a title such as `Reviews`, so a wider header below it has priority.
    wide_candidates = [index for index in candidates if _count_filled_cells(head[index]) > 1]
    for index in wide_candidates + candidates:
        if find_text_candidates(head[index], options):
            return index
    # No name matches, so the result only selects the row that the error message lists.
    max_width = max(map(_get_width, head))
    for index in wide_candidates:
        lengths_below = {len(head[other]) for other in nonblank_indices if other > index}
        if lengths_below == {len(head[index])} and _get_width(head[index]) == max_width:
            return index
    return nonblank_indices[0]


def format_header_hint(head: Head, header_index: int, options: ReadOptions) -> str:
    """Return a suffix for column errors if a later row could be the header."""
    if not find_text_candidates(head[header_index], options):
        for row_number, row in enumerate(head[header_index + 1 :], header_index + 2):
            if find_text_candidates(row, options) and not _has_numbers(row):
                return f". If row {row_number} is the header, delete the rows above it"
    return ""


def check_header(head: Head, header_index: int, options: ReadOptions) -> None:
    """Reject a table with no header, where naming the text column would drop the first review."""
    header = head[header_index]
    next_row = next(filter(_count_filled_cells, head[header_index + 1 :]), [])
    if not (options.text and next_row and _has_numbers(header)) or detect_columns("text", header):
        return
    pairs = [cells for cells in zip(header, next_row, strict=False) if all(map(str.strip, cells))]
    if all(_has_numbers([name]) == _has_numbers([cell]) for name, cell in pairs):
        raise StarcastError(
            f"row {header_index + 1} has numbers in the same columns as the next row, so it looks"
            " like a review: add a header row above it, or use column names that are not numbers"
        )


def skip_extra_headers(
    rows: Iterable[NumberedRow], header: Sequence[str], row_warnings: RowWarnings
) -> Iterator[NumberedRow]:
    """Drop a survey tool's extra header rows, and the repeated headers of concatenated files."""
    for row_number, cells in _skip_survey_headers(iter(rows), header, row_warnings):
        if len(header) > 1 and (cells[1] or "") == header[1] and _is_header_copy(cells, header):
            row_warnings.add("skipped for repeating the header", row_number)
        else:
            yield row_number, cells


def select_sheet(heads: Mapping[str, Head], options: ReadOptions, noun: str = "sheet") -> str:
    """Return the name of the sheet that holds the reviews. Each head starts with its header."""
    names = [name for name, head in heads.items() if len(head) > 1] or list(heads)
    if not names:
        raise StarcastError("the file is empty")
    if len(names) == 1:
        return names[0]
    candidates = [name for name in names if find_text_candidates(heads[name][0], options)]
    if len(candidates) == 1:
        [name] = candidates
        header = heads[name][0]
        key = normalize_name(header[find_text_candidates(header, options)[0]])
        # A `comment` column may hold notes, while the reviews are on another sheet.
        is_primary = name == names[0] and len(heads[name]) > 2
        is_certain = options.text or "review" in key or (key == "text" and is_primary)
        if is_certain or not any(_has_phrases(heads[other]) for other in names if other != name):
            return name
    raise StarcastError(
        f"cannot determine which {noun} holds the reviews. The file has"
        f" {format_column_names(names)}: name one with --sheet"
    )


def match_sheet(requested_name: str, names: Sequence[str], noun: str = "sheet") -> str:
    if len(matches := match_columns(requested_name, names)) != 1:
        raise StarcastError(
            f"there is no {noun} {shell_quote(requested_name)}. The file has"
            f" {format_column_names(names)}: name one with --sheet"
        )
    return names[matches[0]]


def _skip_survey_headers(
    rows: Iterator[NumberedRow], header: Sequence[str], row_warnings: RowWarnings
) -> Iterator[NumberedRow]:
    """Drop the one or two rows under `header` that hold a survey's questions and field types."""
    first_rows = list(islice(rows, 2))
    skipped_count = 0
    for row_count, (_, cells) in enumerate(first_rows, 1):
        first_cell = cell_to_str(cells[0])
        is_qualtrics = (header[0], first_cell) == ("StartDate", "Start Date")
        is_survey_monkey = row_count == 1 and not first_cell and "Open-Ended Response" in cells
        # `ImportId` marks the last Qualtrics header row, which is absent in xlsx.
        if is_qualtrics or is_survey_monkey or first_cell.startswith('{"ImportId"'):
            skipped_count = row_count
    for row_number, _ in first_rows[:skipped_count]:
        row_warnings.add("skipped as part of a survey's header", row_number)
    return chain(iter(first_rows[skipped_count:]), rows)  # `chain` would keep a list alive.


def _is_header_copy(cells: Sequence[Any], header: Sequence[str]) -> bool:
    # A concatenated file starts with a byte-order mark, which stops the parser from unquoting.
    first_cell, *other_cells = map(cell_to_str, cells)
    return first_cell.strip('\ufeff"') == header[0] and other_cells == list(header[1:])


def _has_only_titles_above(head: Head, index: int, options: ReadOptions) -> bool:
    """Whether using row `index` as the header would drop no data row."""
    row = head[index]
    rows_above = list(filter(_count_filled_cells, head[:index]))
    if not rows_above:
        return True
    # A data row can contain a word such as `review` or `Content.` by chance.
    if _has_numbers(row):
        return False
    rows_below = [other for other in head[index + 1 :] if other != row]
    for column in find_text_candidates(row, options):
        if not options.text and row[column].strip().endswith((".", "!")):
            return False
        if any(len(other) > column and other[column] == row[column] for other in rows_below):
            return False
    follows_blank_row = not _count_filled_cells(head[index - 1])
    header_cell_count = _count_filled_cells(row)

    def is_title(other: Sequence[str]) -> bool:
        cell_count = _count_filled_cells(other)
        if _get_width(other) < _get_width(row):
            return cell_count < header_cell_count
        if _get_width(other) == 1:
            return follows_blank_row or bool(options.text)
        if 2 * cell_count <= header_cell_count > 2:  # Such as headings over groups of columns.
            return True
        # A note such as `Exported, 2024-03-01` can be as wide as a narrow table.
        is_note = other[0].strip().endswith(":") or any(map(str.isdigit, "".join(other)))
        return follows_blank_row and (cell_count == 1 or (cell_count == 2 and is_note))

    return all(map(is_title, rows_above))


def _has_numbers(row: Sequence[str]) -> bool:
    """Whether `row` contains a number or a date. A year is exempt, since it can name a column."""
    return any(_NUMBER_OR_DATE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in row)


def _count_filled_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _get_width(row: Sequence[str]) -> int:
    """Count the cells up to the last non-blank one."""
    return max((width for width, cell in enumerate(row, 1) if cell.strip()), default=0)


def _has_phrases(head: Head) -> bool:
    return any(_TWO_WORDS.search(cell) for row in head[1:] for cell in row)
