"""Reads reviews from files: streamed for summaries, or whole for training and evaluation."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from starcast.model.config import MAX_TEXT_CHARS
from starcast.model.errors import StarcastError

from ..console import format_count, print_status
from .columns import create_column_error, find_columns, format_column_names
from .io import read_table
from .options import ReadOptions
from .rating_parser import RatingParser
from .table import RowWarnings, Table, cell_to_str
from .text_columns import TextColumns, prepend_title

# The title that a store generates when the reviewer gave none. It leaks the label.
_GENERATED_TITLE = re.compile(
    r"\W*(?:one|two|three|four|five|[1-5](?:\.0)?)[\s-]*(?:out of 5 )?stars?\W*", re.IGNORECASE
)


@dataclass(frozen=True)
class ReviewBatch:
    path: Path
    row_numbers: Sequence[int]
    texts: list[str]
    group_columns: list[list[str]]  # One for each name in `ReadOptions.group`. Dates are ISO 8601.
    stars: list[int | None] | None  # None unless `ReadOptions.stars` is set.


@dataclass
class Reviews:
    """Parallel lists with one item for each review."""

    texts: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)  # "" for a review with no title.
    stars: list[int] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    row_numbers: list[int] = field(default_factory=list)  # One-based, within each of `paths`.
    paths: list[Path] = field(default_factory=list)
    skipped_counts: Counter[str] = field(default_factory=Counter)  # Skipped rows by cause.

    def __len__(self) -> int:
        return len(self.stars)

    def join_title_and_text(self) -> list[str]:
        return list(map(prepend_title, self.texts, self.titles, strict=True))


def iter_review_batches(paths: Sequence[Path], options: ReadOptions) -> Iterator[ReviewBatch]:
    """Stream every row of the files, including rows with no text or no rating."""
    for path in paths:
        with read_table(path, options) as table:
            header = table.column_names
            text_columns = TextColumns.from_table(table, options)
            group_indices = find_columns("group", header, options)
            stars_indices = find_columns("stars", header, options) if options.stars else []
            text_columns.log_selected_columns(path, stars=stars_indices, group=group_indices)
            parser = RatingParser(options.scale)
            for chunk in table.chunks:
                stars = None
                if stars_indices:
                    cells = chunk.get_cells(stars_indices[0])
                    stars = list(map(parser.parse_stars, cells))
                    for row_number, cell, star in zip(chunk.row_numbers, cells, stars, strict=True):
                        if star is None and cell_to_str(cell).strip():
                            table.row_warnings.add(f"with {parser.skip_cause}", row_number)
                groups = [list(map(cell_to_str, chunk.get_cells(index))) for index in group_indices]
                texts = text_columns.get_texts(chunk)
                yield ReviewBatch(path, chunk.row_numbers, texts, groups, stars)
            parser.check_scale(format_column_names(header, stars_indices))


def read_reviews(paths: Sequence[Path], options: ReadOptions) -> Reviews:
    """Read the rows that have a text and a rating, and report the skipped rows."""
    reviews = Reviews()
    for path in paths:
        with read_table(path, options) as table:
            _append_reviews(reviews, path, table, options)
    return reviews


def _append_reviews(reviews: Reviews, path: Path, table: Table, options: ReadOptions) -> None:
    header = table.column_names
    text_columns = TextColumns.from_table(table, options)
    stars_indices = find_columns("stars", header, options, excluded=text_columns.text_indices)
    if not stars_indices:
        error = create_column_error("no stars column was detected", "stars", header, options)
        raise StarcastError(f"{error}{table.error_hint}")
    group_indices = find_columns("group", header, options)
    parser = RatingParser(options.scale)
    skipped_rows = RowWarnings()
    initial_count = len(reviews)
    generated_title_count = 0
    for chunk in table.chunks:
        for row_number, text, title, stars, group in zip(
            chunk.row_numbers,
            text_columns.get_bodies(chunk),
            text_columns.get_titles(chunk),
            map(parser.parse_stars, chunk.get_cells(stars_indices[0])),
            chunk.get_cells(group_indices[0]) if group_indices else [""] * len(chunk.row_numbers),
            strict=True,
        ):
            is_generated = bool(_GENERATED_TITLE.fullmatch(title))
            generated_title_count += is_generated
            kept_title = "" if is_generated else title
            full_text = prepend_title(text, kept_title)
            if stars is None:
                skipped_rows.add(parser.skip_cause, row_number)
            elif not full_text.strip():
                skipped_rows.add("an empty text", row_number)
            elif len(full_text) > MAX_TEXT_CHARS:
                skipped_rows.add(f"a text over {MAX_TEXT_CHARS:,} characters", row_number)
            else:
                reviews.texts.append(text)
                reviews.titles.append(kept_title)
                reviews.stars.append(stars)
                reviews.groups.append(cell_to_str(group))
                reviews.row_numbers.append(row_number)
                reviews.paths.append(path)

    parser.check_scale(format_column_names(header, stars_indices))
    reviews.skipped_counts.update(skipped_rows.counts)
    messages = skipped_rows.format_messages("skipped for ")
    if len(reviews) == initial_count:
        may_be_binary = parser.skip_cause in skipped_rows.counts and not options.scale
        hint = ". Ratings such as yes and no need --scale 0-1" if may_be_binary else ""
        raise StarcastError(
            f"no usable review ({'; '.join(messages) or 'the file has no rows'}): check"
            f" --text-column, --stars-column and --scale{hint}"
        )
    if generated_title_count:
        messages.append(
            f"{generated_title_count:,} titles such as 'Four Stars' dropped: they reveal the rating"
        )
    text_columns.log_selected_columns(path, stars=stars_indices, group=group_indices)
    review_count = format_count(len(reviews) - initial_count, "review")
    print_status("; ".join([f"{path}: {review_count}", *messages]))
