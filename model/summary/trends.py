"""The mean of each period, and a test for one change point in those means."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .mean_estimator import Z_SCORE, Bias, Histogram

# Each side of a change point needs this many reviews, and this fraction of all.
_MIN_SIDE_COUNT = 10
_MIN_SIDE_FRACTION = 0.1
# The most balanced split is tested at `Z_SCORE`. Any other was found by a search, and needs this.
_SEARCH_Z_SCORE = 2.8
# The model's bias cancels in a difference, but not its error of scale, nor a drift in the topics.
_SCALE_ALLOWANCE = 0.2
_DRIFT_ALLOWANCE = 0.04  # In stars.
_MIN_ATTENUATION = 0.4
_MAX_CHANGE = 4  # From 5 stars to 1.

PeriodCounts = dict[str, Counter[int]]  # The outcome counts of each period, in calendar order.


@dataclass(frozen=True)
class PeriodSummary:
    name: str
    count: int
    mean_stars: float | None
    interval: list[float] | None


@dataclass(frozen=True)
class Change:
    stars: float  # The mean from `since` on, minus the mean before it.
    interval: list[float]
    since: str

    @property
    def is_decline(self) -> bool:
        return self.interval[1] < 0


def summarize_period(name: str, outcome_counts: Counter[int], bias: Bias) -> PeriodSummary:
    estimate = Histogram(outcome_counts).estimate_mean(bias)
    return PeriodSummary(name, estimate.count, estimate.mean_stars, estimate.interval)


def detect_change(histogram: Histogram, bias: Bias, periods: PeriodCounts) -> Change | None:
    """Return the strongest significant split, or else the most balanced one.

    `histogram` has the reviews of `periods`, and any undated ones.
    """
    if len(periods) < 2:
        return None
    subsets = list(periods.values())
    counts, sums, square_sums = histogram.compute_moments(bias, subsets).T
    total = counts.sum()
    earlier_counts = counts.cumsum() - counts
    side_counts = np.minimum(earlier_counts, total - earlier_counts)
    min_count = max(_MIN_SIDE_COUNT, _MIN_SIDE_FRACTION * total)
    splits = np.flatnonzero((side_counts >= min_count) & (counts > 0))
    if not len(splits):
        return None

    mean = sums.sum() / total
    variance = float((square_sums.sum() + 1) / total - mean**2)
    earlier_deviations = sums.cumsum() - sums - mean * earlier_counts
    effective_counts = (earlier_counts * (total - earlier_counts) / total)[splits]
    statistics = np.abs(earlier_deviations[splits]) / np.sqrt(variance * effective_counts)
    residual_variance = histogram.compute_residual_variance()
    # Expected stars move by only this fraction of a change, which `estimate_mean` undoes.
    attenuation = max(variance / (variance + residual_variance), _MIN_ATTENUATION)
    standard_errors = np.sqrt(variance / effective_counts) / attenuation

    def estimate_change(index: np.intp, z_score: float) -> Change:
        earlier = Histogram(*subsets[: splits[index]]).estimate_mean(bias)
        later = Histogram(*subsets[splits[index] :]).estimate_mean(bias)
        stars = round((later.mean_stars or 0) - (earlier.mean_stars or 0), 2)
        predicted_fraction = 1 - (earlier.labeled + later.labeled) / total
        model_margin = predicted_fraction * max(_SCALE_ALLOWANCE * abs(stars), _DRIFT_ALLOWANCE)
        margin = round(math.hypot(z_score * standard_errors[index], model_margin), 2)
        interval = np.clip([stars - margin, stars + margin], -_MAX_CHANGE, _MAX_CHANGE)
        return Change(stars, interval.round(2).tolist(), list(periods)[splits[index]])

    balanced_index = effective_counts.argmax()
    if statistics.argmax() != balanced_index and statistics.max() > _SEARCH_Z_SCORE:
        change = estimate_change(statistics.argmax(), _SEARCH_Z_SCORE)
        if math.prod(change.interval) > 0:
            return change
    return estimate_change(balanced_index, Z_SCORE)
