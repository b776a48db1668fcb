"""Encodes a streamed column of labels as integer ids, and maps a column of dates to periods."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ParameterError
from .dates import DateOrder, DateRange, NumericDate, parse_date

MAX_GROUPS = 100_000
_MAX_LABEL_CHARS = 1000
_MAX_UNDECIDED_LABELS = 10_000  # At this count, decide whether the column holds dates.
# The fraction of distinct labels that must be dates. Without a full year, one could be a part
# number ("15-10-24") or a name ("April").
_MIN_FULL_DATE_FRACTION = 0.5
_MIN_SHORT_DATE_FRACTION = 0.85
_FULL_YEAR = re.compile(r"\d{4}")
_MISSING_VALUES = {"None", "nan", "NaT", "<NA>"}  # As Python, NumPy and pandas print them.


class _Label(NamedTuple):
    text: str  # Empty for a date once the column is known to hold dates.
    date: DateRange | NumericDate | None


class Grouping(NamedTuple):
    names: list[str]  # By label id.
    periods: dict[str, list[int]]  # The label ids of each period, in calendar order.
    others: dict[str, list[int]]  # Those of each other name, in alphabetical order with "" last.


class GroupEncoder:
    """Assigns ids to labels in first-seen order. `finalize_groups` merges and sorts them."""

    def __init__(self, parameter: str, in_date_column: bool, date_order: DateOrder | None) -> None:
        """`parameter` is "groups" or "dates". `in_date_column` enables the ambiguous formats."""
        self._parameter = parameter
        self._date_order = date_order
        self._in_date_column = in_date_column
        self._merges_dates = in_date_column
        self._ids: dict[_Label, int] = {}

    def assign_ids(self, labels: Sequence[object], source: str = "") -> list[int]:
        """`source` names the file, since each file has its own order of day and month."""
        texts = [label if type(label) is str else label_to_str(label) for label in labels]
        ids = {text: self._assign_id(text, source) for text in dict.fromkeys(texts)}
        return [ids[text] for text in texts]

    def finalize_groups(self, month_count: int) -> Grouping:
        """`month_count` is the length of a period."""
        periods = self._assign_periods(month_count)
        if self._parameter == "dates" and not periods and any(label.text for label in self._ids):
            problem = "has no dates in a supported format: write them as 2025-03-31"
            raise ParameterError("dates", None, problem)
        period_names: dict[DateRange, str] = {}
        for label, period in periods.items():
            is_bare_month = not period.year and period.month_count == 1
            period_names.setdefault(period, label.text if is_bare_month else period.format_name())
        names = [
            period_names[periods[label]] if label in periods else label.text for label in self._ids
        ]
        ids_by_name: dict[str, list[int]] = {}
        for label_id, name in enumerate(names):
            ids_by_name.setdefault(name, []).append(label_id)
        period_ids = {name: ids_by_name.pop(name) for _, name in sorted(period_names.items())}
        other_names = sorted(ids_by_name, key=lambda name: (not name, name.casefold(), name))
        return Grouping(names, period_ids, {name: ids_by_name[name] for name in other_names})

    def _assign_id(self, text: str, source: str) -> int:
        if len(text) > _MAX_LABEL_CHARS:
            problem = f"has a label of more than {_MAX_LABEL_CHARS:,} characters"
            raise ParameterError(self._parameter, None, problem)
        # A lone surrogate cannot be encoded, and "é" has two encodings.
        text = unicodedata.normalize("NFC", text.strip().encode(errors="replace").decode())
        date = parse_date(text, self._in_date_column)
        if isinstance(date, NumericDate):
            date = date._replace(source=source)
        if date and self._merges_dates and _is_full_date(date):
            text = ""
        elif not date and self._parameter == "dates":
            text = text and "invalid"
        label_id = self._ids.setdefault(_Label(text, date), len(self._ids))
        if label_id == _MAX_UNDECIDED_LABELS:
            self._merges_dates = self._holds_dates()
        if label_id == MAX_GROUPS:
            problem = (
                f"has more than {MAX_GROUPS:,} groups: use labels that many reviews share, such as"
                " a product or a date"
            )
            raise ParameterError(self._parameter, None, problem)
        return label_id

    def _holds_dates(self) -> bool:
        labels = [label for label in self._ids if any(label)]
        dates = [label for label in labels if label.date]
        if self._parameter == "dates" or any(not label.text for label in dates):
            return True
        full_count = sum(bool(_FULL_YEAR.search(label.text)) for label in dates)
        return bool(dates) and (
            full_count >= _MIN_FULL_DATE_FRACTION * len(labels)
            or len(dates) >= _MIN_SHORT_DATE_FRACTION * len(labels)
        )

    def _assign_periods(self, month_count: int) -> dict[_Label, DateRange]:
        if not self._holds_dates():
            return {}
        dates = {label: label.date for label in self._ids if label.date}
        is_day_first = self._detect_orders([d for d in dates.values() if type(d) is NumericDate])
        periods = {}
        for label, date in dates.items():
            if isinstance(date, NumericDate):
                month = date.second if is_day_first[date.source] else date.first
                periods[label] = DateRange(date.year, month).widen_to(month_count)
            else:
                periods[label] = date.widen_to(max(month_count, date.month_count))
        # Among more precise periods, a bare month or year stays a label.
        precisions = {label: (not item.year, item.month_count) for label, item in periods.items()}
        finest = min(precisions.values(), default=None)
        return {label: period for label, period in periods.items() if precisions[label] == finest}

    def _detect_orders(self, dates: list[NumericDate]) -> dict[str, bool]:
        """Return whether each source has the day first."""
        day_first = {date.source for date in dates if date.first > 12}
        month_first = {date.source for date in dates if date.second > 12}
        if day_first & month_first:
            problem = "has both day-first and month-first dates: write them all as 2025-03-31"
            raise ParameterError(self._parameter, None, problem)
        ambiguous = {date.source for date in dates if date.first != date.second}
        ambiguous -= day_first | month_first
        if ambiguous and not self._date_order:
            location = min(ambiguous) and f" in {min(ambiguous)}"
            problem = f"must be day-first or month-first, since the dates{location} could be either"
            raise ParameterError("date_order", None, problem)
        conflicting = {"day-first": month_first, "month-first": day_first, None: set()}
        if conflicting[self._date_order] and not ambiguous:
            problem = f"must be omitted, since some dates are not {self._date_order}"
            raise ParameterError("date_order", None, problem)
        if self._date_order == "day-first":
            day_first |= ambiguous
        return {date.source: date.source in day_first for date in dates}


def _is_full_date(date: DateRange | NumericDate) -> bool:
    return isinstance(date, NumericDate) or (date.year > 0 and date.month_count == 1)


def label_to_str(label: object) -> str:
    """A missing value becomes "". An integer column with gaps is often float, so 7.0 becomes 7."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    text = str(label)
    return "" if text in _MISSING_VALUES else text
