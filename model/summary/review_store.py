"""Holds the outcomes and the clauses of any number of reviews until they are summarized.

The store is a temporary SQLite database. Beyond a small cache it spills to an unlinked file, which
the operating system frees when the process ends.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..errors import StarcastError

_SCHEMA = """
PRAGMA cache_size = -65536;  -- In KiB.
PRAGMA journal_mode = OFF;
CREATE TABLE reviews (
    group_id INTEGER, date_id INTEGER, outcome INTEGER,
    negative_text BLOB, negative_strengths BLOB, positive_text BLOB, positive_strengths BLOB
);
"""

GroupIds = list[int] | None  # The label ids that form one group. None selects every review.


class StoredReview(NamedTuple):
    """The clauses of one review that have one polarity."""

    row_index: int
    date_id: int
    text: bytes  # UTF-8, joined by `CLAUSE_SEPARATOR`.
    strengths: bytes  # For each clause, its distance from 3 stars in hundredths.


class ReviewStore:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)

    def add(self, *columns: list[Any]) -> None:
        """Append reviews. `columns` are in the order of `_SCHEMA`."""
        with _translate_errors():
            rows = zip(*columns, strict=True)
            self._database.executemany("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def iter_outcomes(self, group_ids: GroupIds) -> Iterator[tuple[int, int]]:
        """Yield the date id and the outcome of each review."""
        return self._select_rows("date_id, outcome", "true", group_ids)

    def iter_reviews(
        self, group_ids: GroupIds, sign: int, fraction: float = 1
    ) -> Iterator[StoredReview]:
        """Yield a repeatable sample of the reviews that have a clause whose polarity has `sign`."""
        polarity = "negative" if sign < 0 else "positive"
        columns = f"rowid - 1 AS row_index, date_id, {polarity}_text AS text, {polarity}_strengths"
        is_sampled = f"row_index * 2654435761 % {2**32} < {fraction * 2**32}"  # Fibonacci hashing.
        rows = self._select_rows(columns, f"length(text) AND {is_sampled}", group_ids)
        return map(StoredReview._make, rows)

    def close(self) -> None:
        self._database.close()

    def _select_rows(self, columns: str, condition: str, group_ids: GroupIds) -> Iterator[Any]:
        with _translate_errors():
            if group_ids is not None:
                self._database.execute("CREATE INDEX IF NOT EXISTS by_group ON reviews (group_id)")
                condition += f" AND group_id IN ({', '.join(map(str, group_ids))})"
            cursor = self._database.execute(f"SELECT {columns} FROM reviews WHERE {condition}")
            # `yield from cursor` would close the cursor on exit, which raises after `close`.
            yield from iter(cursor.fetchone, None)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StarcastError(
            f"cannot write the summary's temporary file ({error}): set TMPDIR to a directory with"
            " as much free space as the texts take"
        ) from error
