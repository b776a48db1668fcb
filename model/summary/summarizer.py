"""Builds a summary from chunks of reviews, in bounded memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from ..errors import ParameterError
from ..inputs import read_labels
from ..predictions import BatchPredictor, PredictionBatch
from ..text.sentences import split_clauses
from ..text.tokenizer import split_by_chars
from .dates import MONTHS_PER_PERIOD, DateOrder, Period, is_date_column
from .groups import GroupEncoder, Grouping, label_to_str
from .mean_estimator import PRIOR_BIAS, Bias, Histogram, MeanEstimate, encode_outcomes
from .ranking import MIN_REVIEWS
from .review_store import GroupIds, ReviewStore
from .themes import Split, Theme, ThemeFinder, encode_clauses
from .trends import Change, PeriodSummary, detect_change, summarize_period

_CHUNK_CHARS = 1 << 20  # Bounds the memory of the clauses.
_MAX_PENDING_CHUNKS = 3
_MAX_GROUP_PERIODS = 500_000
_STARS_PATTERN = re.compile(r"(?:([1-5])(?:\.0+)?)?")  # Empty for a missing value.


@dataclass(frozen=True, kw_only=True)
class _Findings(MeanEstimate):
    periods: list[PeriodSummary]
    change: Change | None
    complaints: list[Theme]
    praise: list[Theme]


@dataclass(frozen=True, kw_only=True)
class GroupSummary(_Findings):
    name: str  # The label, a period such as "2025-03", or "" for the reviews without a label.


@dataclass(frozen=True, kw_only=True)
class Summary(_Findings):
    """`dataclasses.asdict` returns the JSON of the command line and of the HTTP route."""

    model: str
    groups: list[GroupSummary]


@dataclass(frozen=True)
class ReviewChunk:
    """Reviews with their encoded columns. Pass the predictions of `texts` to `Summarizer.add`."""

    group_ids: list[int]
    date_ids: list[int]
    stars: list[int]  # 0 for a review without a label.
    clauses: list[list[str]]
    texts: list[str | None]  # The reviews, then the clauses of each review that has several.


class Summarizer:
    """Not thread-safe. The caller must call `close`."""

    def __init__(
        self,
        predictor: BatchPredictor,
        group_column: str = "",
        *,
        has_dates: bool = False,
        period: Period = "month",
        date_order: DateOrder | None = None,
        chunk_chars: int = _CHUNK_CHARS,
    ) -> None:
        """`group_column` is the name of the column of labels, which may indicate dates."""
        if period not in get_args(Period):
            raise ParameterError("period", period, "must be month, quarter or year")
        if date_order not in (None, *get_args(DateOrder)):
            raise ParameterError("date_order", date_order, "must be day-first or month-first")
        self._predictor = predictor
        self._chunk_chars = chunk_chars
        self._has_dates = has_dates
        self._month_count = MONTHS_PER_PERIOD[period]
        is_date_hint = is_date_column(group_column) or bool(date_order and not has_dates)
        self._groups = GroupEncoder("groups", is_date_hint, date_order)
        self._dates = GroupEncoder("dates", True, date_order)
        self._store = ReviewStore()
        self._themes = ThemeFinder(predictor, self._store)

    def plan_chunks(
        self,
        texts: Sequence[str | None],
        groups: Sequence[object] | None = None,
        dates: Sequence[object] | None = None,
        stars: Sequence[object] | None = None,
        source: str = "",
    ) -> Iterator[ReviewChunk]:
        """Validate the columns at once, and split the texts lazily. `source` names their file."""
        for parameter, column in {"groups": groups, "dates": dates, "stars": stars}.items():
            if column is not None and len(column) != len(texts):
                problem = f"has {len(column):,} values for {len(texts):,} texts: give one for each"
                raise ParameterError(parameter, None, problem)
        zeros = [0] * len(texts)
        group_ids = zeros if groups is None else self._groups.assign_ids(groups, source)
        date_ids = group_ids if dates is None else self._dates.assign_ids(dates, source)
        labels = (
            zeros if stars is None else [_parse_stars(value, i) for i, value in enumerate(stars)]
        )
        return self._iter_chunks(texts, [group_ids, date_ids, labels])

    def finalize_labels(self) -> tuple[Grouping, Grouping]:
        """Return the groups and the periods so far. Raises if the dates are ambiguous."""
        groups = self._groups.finalize_groups(self._month_count)
        return groups, self._dates.finalize_groups(self._month_count) if self._has_dates else groups

    def add(self, chunk: ReviewChunk, batch: PredictionBatch) -> None:
        outcomes = encode_outcomes(batch[: len(chunk.stars)], np.array(chunk.stars))
        clause_columns = encode_clauses(chunk.clauses, batch)
        self._store.add(chunk.group_ids, chunk.date_ids, outcomes, *clause_columns)

    def add_chunks(self, chunks: Iterable[ReviewChunk]) -> None:
        """Rate and add `chunks`. Other threads rate the next ones while this one is counted."""
        thread_count = min(self._predictor.threads, _MAX_PENDING_CHUNKS)
        with ThreadPoolExecutor(thread_count) as executor:
            for chunk, batch in executor.map(self._predict_chunk, chunks, buffersize=thread_count):
                self.add(chunk, batch)

    def build_summary(self) -> Summary:
        groups, dates = self.finalize_labels()
        ids_by_group = groups.periods | groups.others
        if len(ids_by_group) * len(dates.periods) > _MAX_GROUP_PERIODS:  # An upper bound.
            period_counts = (len(self._count_outcomes(ids, dates)) for ids in ids_by_group.values())
            if sum(period_counts) > _MAX_GROUP_PERIODS:
                problem = f"gives the groups over {_MAX_GROUP_PERIODS:,} periods: use a longer one"
                raise ParameterError("period", None, problem)
        findings, bias = self._build_findings(None, PRIOR_BIAS, dates)
        summaries = [
            GroupSummary(name=name, **self._build_findings(ids, bias.widen_for_group(), dates)[0])
            for name, ids in ids_by_group.items()
        ]
        return Summary(model=self._predictor.id, groups=summaries, **findings)

    def close(self) -> None:
        self._store.close()

    def _iter_chunks(
        self, texts: Sequence[str | None], columns: list[list[int]]
    ) -> Iterator[ReviewChunk]:
        max_chars = self._predictor.max_text_chars
        start = 0
        for chunk in split_by_chars(texts, self._chunk_chars):
            clauses = [split_clauses(t) if t and len(t) <= max_chars else [] for t in chunk]
            extra_texts = [clause for review in clauses if len(review) > 1 for clause in review]
            group_ids, date_ids, stars = (column[start : start + len(chunk)] for column in columns)
            yield ReviewChunk(group_ids, date_ids, stars, clauses, [*chunk, *extra_texts])
            start += len(chunk)

    def _predict_chunk(self, chunk: ReviewChunk) -> tuple[ReviewChunk, PredictionBatch]:
        return chunk, self._predictor.predict_batch(chunk.texts)

    def _count_outcomes(self, group_ids: GroupIds, dates: Grouping) -> dict[str, Counter[int]]:
        """Count a group's outcomes in each period. The undated reviews have the key ""."""
        counts: dict[str, Counter[int]] = defaultdict(Counter)
        for date_id, outcome in self._store.iter_outcomes(group_ids):
            is_dated = dates.periods and dates.names[date_id] in dates.periods
            counts[dates.names[date_id] if is_dated else ""][outcome] += 1
        return counts

    def _build_findings(
        self, group_ids: GroupIds, prior_bias: Bias, dates: Grouping
    ) -> tuple[dict[str, Any], Bias]:
        """Return the fields of `_Findings` for one group, and the model's bias on that group."""
        counts = self._count_outcomes(group_ids, dates)
        periods = {name: counts[name] for name in dates.periods if name in counts}
        histogram = Histogram(*counts.values())
        bias = histogram.estimate_bias(prior_bias)
        change = detect_change(histogram, bias, periods)
        complaints, praise = [], []
        if histogram.count >= MIN_REVIEWS:
            split = Split(change, periods, dates.periods) if change else None
            complaints, praise = self._themes.find_themes(group_ids, histogram.count, split)
        findings = vars(histogram.estimate_mean(bias)) | {
            "periods": [summarize_period(name, counts[name], bias) for name in periods],
            "change": change,
            "complaints": complaints,
            "praise": praise,
        }
        return findings, bias


def summarize(
    predictor: BatchPredictor,
    texts: Sequence[str | None],
    groups: Iterable[object] | None = None,
    *,
    dates: Iterable[object] | None = None,
    period: Period = "month",
    date_order: DateOrder | None = None,
    stars: Iterable[object] | None = None,
) -> Summary:
    """Summarize texts that are in memory."""
    groups_list, dates_list, stars_list = (
        None if column is None else read_labels(column, name)
        for name, column in {"groups": groups, "dates": dates, "stars": stars}.items()
    )
    group_column = str(getattr(groups, "name", ""))  # A pandas or polars column has a name.
    summarizer = Summarizer(
        predictor, group_column, has_dates=dates is not None, period=period, date_order=date_order
    )
    with closing(summarizer):
        chunks = summarizer.plan_chunks(texts, groups_list, dates_list, stars_list)
        summarizer.finalize_labels()  # Rejects ambiguous dates before any text is rated.
        summarizer.add_chunks(chunks)
        return summarizer.build_summary()


def _parse_stars(value: object, index: int) -> int:
    """Return 0 for a missing value."""
    if not (match := _STARS_PATTERN.fullmatch(label_to_str(value).strip())):
        problem = f"must be a whole number from 1 to 5, or missing, at index {index}"
        raise ParameterError("stars", value, problem)
    return int(match[1] or 0)
