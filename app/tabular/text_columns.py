"""Selects the columns that hold a review, and joins their cells into one text."""

import re
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from starcast.model.errors import StarcastError
from starcast.model.text.placeholders import is_placeholder

from ..console import print_status
from .answer_labels import detect_label, join_answers
from .columns import (
    create_column_error,
    detect_columns,
    find_columns,
    format_column_names,
    normalize_name,
)
from .options import ReadOptions, Role
from .table import Chunk, ErrorCell, Table, cell_to_str

# What a column named `reviews` or `comments` holds when it is not the text.
_NON_TEXT_CELL = re.compile(
    r"""
    \W*\d[\d\W]*(?:[km]\b\W*)?\w*\W*  # A count, such as `1,204 reviews`.
    | [!-~]*\d[!-~]*                  # An id or a timestamp.
    | https?://\S+
    | true|false|yes|no|y|n|positive|neutral|negative|approved|pending|published|rejected
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MIN_NON_TEXT_FRACTION = 0.8
_MAX_SAMPLE_CHARS = 100
# These often describe the product and not the review, so they are read only on request.
_AMBIGUOUS_TITLE_NAMES = {"title", "titlelabel", "summary", "titel", "titre", "titulo", "titolo"}


@dataclass(frozen=True)
class TextColumns:
    """The columns of `table` that make up a review."""

    table: Table
    options: ReadOptions
    text_indices: list[int]
    title_indices: list[int]  # At most one.

    @classmethod
    def from_table(cls, table: Table, options: ReadOptions) -> Self:
        try:
            text_indices = _find_text_indices(table, options)
        except StarcastError as error:
            raise StarcastError(f"{error}{table.error_hint}") from error
        if options.title == "none":
            return cls(table, options, text_indices, [])
        matches = find_columns("title", table.column_names, options, excluded=text_indices)
        return cls(table, options, text_indices, list(set(matches) - set(text_indices)))

    def get_bodies(self, chunk: Chunk) -> list[str]:
        """Return each row's text without its title."""
        labels = self._detect_labels()
        if labels == [""]:
            return self._get_strings(chunk, self.text_indices[0])
        columns = (map(_normalize_cell, chunk.get_cells(index)) for index in self.text_indices)
        rows = zip(*columns, strict=True)
        return [join_answers(zip(labels, cells, strict=True)) for cells in rows]

    def get_titles(self, chunk: Chunk) -> list[str]:
        if not self.title_indices:
            return [""] * len(chunk.row_numbers)
        titles = self._get_strings(chunk, self.title_indices[0])
        return [title if title.strip() and not is_placeholder(title) else "" for title in titles]

    def get_texts(self, chunk: Chunk) -> list[str]:
        """Return each row's text as the model receives it."""
        return list(map(prepend_title, self.get_bodies(chunk), self.get_titles(chunk), strict=True))

    def log_selected_columns(self, path: Path, **other_roles: list[int]) -> None:
        header = self.table.column_names
        roles = {"text": self.text_indices, "title": self.title_indices, **other_roles}
        selections = [
            f"{role} from {format_column_names(header, indices)}"
            for role, indices in roles.items()
            if indices
        ]
        if any(labels := self._detect_labels()):
            selections.append(f"labels {', '.join(repr(label.strip()) for label in labels)}")
        print_status(f"{path}: {', '.join(filter(None, [self.table.location, *selections]))}")
        selected = set(chain.from_iterable(roles.values()))
        unread_titles = [
            index
            for index, name in enumerate(header)
            if normalize_name(name) in _AMBIGUOUS_TITLE_NAMES and index not in selected
        ]
        if unread_titles and not (self.title_indices or self.options.title):
            title = format_column_names(header, unread_titles[:1])
            print_status(
                f"{path}: {title} is not read, since it may describe the product. If it is the"
                f" review's title, add --title-column {title}"
            )

    def _detect_labels(self) -> list[str]:
        labels = [detect_label(self.table.column_names[index]) for index in self.text_indices]
        # A form's only text field also collects praise, which this label turns into criticism.
        return [""] if labels == ["To improve: "] else labels

    def _get_strings(self, chunk: Chunk, index: int) -> list[str]:
        """Return a column as strings, with "" for a missing value."""
        cells = list(map(_normalize_cell, chunk.get_cells(index)))
        role: Role = "text" if index in self.text_indices else "title"
        if not self.options.get_names(role) and any(
            type(cell) is not str for cell in cells if cell
        ):
            name = format_column_names(self.table.column_names, [index])
            raise StarcastError(
                f"{name} holds lists or objects: pass --{role}-column {name} to join the strings in"
                f" each cell{self.table.error_hint}"
            )
        return [cell if type(cell) is str else join_answers([("", cell)]) for cell in cells]


def prepend_title(text: str, title: str) -> str:
    if not title.strip():
        return text
    return f"{title}. {text}" if text.strip() and not is_placeholder(text) else title


def _normalize_cell(cell: Any) -> Any:
    """Convert a scalar to a string. Lists and objects are left for `join_answers`."""
    if type(cell) in (str, dict, list):
        return cell
    return "" if isinstance(cell, ErrorCell) else cell_to_str(cell)


def _find_text_indices(table: Table, options: ReadOptions) -> list[int]:
    """Return the columns that `options` names, or the one with a known name that holds text."""
    header = table.column_names
    rejected: set[int] = set()
    first_chunks = list(islice(table.chunks, 1))
    table.chunks = chain(iter(first_chunks), table.chunks)  # `chain` would keep a list alive.
    while first_chunks and not options.text:
        candidates = detect_columns("text", header, rejected)
        non_text = {index for index in candidates if _is_non_text(first_chunks[0], index)}
        if not non_text:
            break
        rejected |= non_text
    if indices := find_columns("text", header, options, rejected):
        return indices
    problem = "no text column was detected"
    if rejected:
        names = format_column_names(header, sorted(rejected))
        problem += f" ({names} holds numbers, ids, flags or links)"
    raise create_column_error(problem, "text", header, options)


def _is_non_text(chunk: Chunk, column_index: int) -> bool:
    """Whether nearly all of a column's cells in `chunk` hold something other than prose."""
    cells = [
        cell_to_str(cell).strip()[:_MAX_SAMPLE_CHARS] for cell in chunk.get_cells(column_index)
    ]
    other_cells = [cell for cell in cells if not _NON_TEXT_CELL.fullmatch(cell)]
    non_text_count = len(cells) - len(other_cells)
    text_count = sum(not is_placeholder(cell) for cell in other_cells if cell.strip())
    return non_text_count >= max(1, _MIN_NON_TEXT_FRACTION * (non_text_count + text_count))
