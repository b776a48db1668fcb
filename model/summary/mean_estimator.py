"""Estimates the mean and the mix of stars of a set of reviews from predictions and any labels.

The average of `expected_stars` is biased towards 3. This estimator corrects for label shift: a
review with the probabilities `p` under a uniform prior gives the mix `m` the likelihood `p · m`,
which yields a posterior over a fixed grid of mixes. Each prediction is then reweighted by the
posterior mean, and the results are averaged.

A labeled review contributes its own stars. The mean residual of the labeled reviews corrects the
others (prediction-powered inference: Angelopoulos and colleagues, 2023).
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ..config import NUM_CLASSES
from ..predictions import PredictionBatch
from ..types import Float64Array, Int64Array

COVERAGE = 0.9
Z_SCORE = 1.645  # Two-sided, for `COVERAGE`.
# The model's error on an unseen source at `COVERAGE`: in the mean, and in the worst share of the
# mix. `python -m benchmarks.summaries` derives both.
MEAN_ALLOWANCE = 0.26
MIX_ALLOWANCE = 0.15
_GROUP_ALLOWANCE = 0.15  # How far a group's bias can be from that of all reviews, in stars.
_PRIOR_LABEL_COUNT = 6  # With this many labels, the measured bias and the prior weigh the same.
_PRIOR_RESIDUAL_VARIANCE = 0.8  # Of a review's stars around its prediction.
_SMALL_SET_SIZE = 12  # Up to this size, the interval is centered on the posterior median.

_STARS = np.arange(1.0, NUM_CLASSES + 1)
_GRID_MEANS = np.linspace(1.0125, 4.9875, 160)
_GRID_CURVATURES = np.linspace(-0.8, 1.0, 13)  # From a single peak to a deep U.
_CURVATURE_MEAN = 0.15
_CURVATURE_DEVIATION = 0.4
# A miscalibrated model favors extreme curvatures however many reviews there are, so each
# prediction adds this much weight to the prior.
_PRIOR_WEIGHT_PER_PREDICTION = 0.06

# Memory is bounded by counting similar predictions in one bin. The square root of each probability
# is quantized to a digit of the bin's index. Bin 0 is unreachable, and stands for an abstention.
_MAX_DIGIT = 12
_DIGIT_WEIGHTS = (_MAX_DIGIT + 1) ** np.arange(NUM_CLASSES)
_BIN_COUNT = (_MAX_DIGIT + 1) ** NUM_CLASSES


@dataclass(frozen=True)
class MeanEstimate:
    """The estimates are None if no review has a prediction or a label."""

    count: int
    abstained: int  # The reviews with neither, which the estimates exclude.
    labeled: int  # The reviews whose own stars were given.
    mean_stars: float | None = None
    interval: list[float] | None = None
    star_mix: list[float] | None = None  # The shares of 1 to 5 stars, each above zero.
    star_mix_margin: float | None = None  # The margin of error of each share.

    def format_mean(self) -> str:
        if self.interval is None:
            return "No mean, because no review was rated"
        low, high = self.interval
        return f"Mean {self.mean_stars:.2f} stars ({COVERAGE:.0%} interval {low:.2f} to {high:.2f})"


class Bias(NamedTuple):
    """The correction for predictions on one source."""

    mix_offsets: Float64Array  # The true minus the predicted share of each star.
    margin: float  # The error that remains in the mean after the correction, in stars.

    def widen_for_group(self) -> Bias:
        margin = min(math.hypot(self.margin, _GROUP_ALLOWANCE), MEAN_ALLOWANCE)
        return Bias(self.mix_offsets, margin)


PRIOR_BIAS = Bias(np.zeros(NUM_CLASSES), MEAN_ALLOWANCE)


class Histogram:
    """Review counts by outcome. Each array has one row for each distinct outcome."""

    def __init__(self, *outcome_counts: Counter[int]) -> None:
        """Sum `outcome_counts`, whose keys come from `encode_outcomes`."""
        merged: Counter[int] = Counter()
        for counts in outcome_counts:
            merged.update(counts)
        self._outcomes, totals = np.array(sorted(merged.items()), np.int64).reshape(-1, 2).T
        self.count = merged.total()
        self._usable_count = self.count - merged[0]
        labels, bins = np.divmod(self._outcomes, _BIN_COUNT)
        self._labels = labels
        self._one_hot = labels[:, None] == _STARS
        self._probabilities = _decode_bins(bins)
        self._labeled_counts = totals * (labels > 0)
        self._predicted_counts = totals * (labels == 0) * (bins > 0)
        self._paired_counts = self._labeled_counts * (bins > 0)

    def estimate_bias(self, prior: Bias = PRIOR_BIAS) -> Bias:
        """Update `prior` with the reviews that have both a label and a prediction."""
        label_count = self._paired_counts.sum()
        if not label_count:
            return prior
        residuals = self._one_hot - self._adjusted_probabilities
        offsets = self._paired_counts @ residuals / label_count
        squared_error = self._paired_counts @ ((residuals - offsets) @ _STARS) ** 2
        variance = (squared_error + 2 * _PRIOR_RESIDUAL_VARIANCE) / (label_count + 1)
        weight = label_count / (label_count + _PRIOR_LABEL_COUNT)
        sampling_margin = Z_SCORE * math.sqrt(variance / label_count)
        return Bias(
            (1 - weight) * prior.mix_offsets + weight * offsets,
            math.hypot((1 - weight) * prior.margin, weight * sampling_margin),
        )

    def estimate_mean(self, bias: Bias = PRIOR_BIAS) -> MeanEstimate:
        usable_count = self._usable_count
        label_count = int(self._labeled_counts.sum())
        if not usable_count:
            return MeanEstimate(self.count, self.count, 0)
        predicted_totals = self._predicted_counts @ (
            self._adjusted_probabilities + bias.mix_offsets
        )
        labeled_totals = self._labeled_counts @ self._one_hot
        # The correction can push the predicted reviews' mean off the scale, or a share below zero.
        predicted_count = usable_count - label_count
        max_star_sum = NUM_CLASSES * predicted_count
        star_sum = np.clip(predicted_totals @ _STARS, predicted_count, max_star_sum)
        mean = float(labeled_totals @ _STARS + star_sum) / usable_count
        totals = (labeled_totals + predicted_totals).clip(0)

        # Sampling error and model error are independent, so they add in quadrature.
        model_margin = bias.margin * predicted_count / usable_count
        cdf = self._posterior.reshape(len(_GRID_MEANS), -1).sum(axis=1).cumsum()
        tail = (1 - COVERAGE) / 2
        low, median, high = np.interp([tail, 0.5, 1 - tail], cdf, _GRID_MEANS).tolist()
        # The prior pulls a small set's posterior inwards, and its interval must still cover both.
        shift = (median - mean) * min(1, _SMALL_SET_SIZE / usable_count)
        interval = [
            max(mean - math.hypot(max(median - low - shift, 0), model_margin), 1.0),
            min(mean + math.hypot(max(high - median + shift, 0), model_margin), 5.0),
        ]
        mix_margin = math.hypot(
            Z_SCORE / 2 / math.sqrt(usable_count), MIX_ALLOWANCE * model_margin / MEAN_ALLOWANCE
        )
        return MeanEstimate(
            self.count,
            self.count - usable_count,
            label_count,
            round(mean, 2),
            [round(bound, 2) for bound in interval],
            np.maximum(totals / totals.sum(), 1e-4).round(4).tolist(),
            round(mix_margin, 2),
        )

    def compute_moments(self, bias: Bias, subsets: list[Counter[int]]) -> Float64Array:
        """Return the count, sum and sum of squares of each subset's labels or expected stars."""
        expected_stars = (self._adjusted_probabilities + bias.mix_offsets) @ _STARS
        scores = np.where(self._labels, self._labels, expected_stars)
        powers = scores[:, None] ** [0, 1, 2] * (self._outcomes > 0)[:, None]
        moments = np.empty((len(subsets), 3))
        for index, subset in enumerate(subsets):
            rows = self._outcomes.searchsorted(list(subset))
            moments[index] = np.dot(list(subset.values()), powers[rows])
        return moments

    def compute_residual_variance(self) -> float:
        """Return the mean variance of a review's stars around its label or expected stars."""
        means = self._adjusted_probabilities @ _STARS
        variances = self._adjusted_probabilities @ _STARS**2 - means**2
        return float(self._predicted_counts @ variances / self._usable_count)

    @cached_property
    def _posterior(self) -> Float64Array:
        """The probability of each mix of the grid."""
        mixes, log_prior = _build_grid()
        evidence = np.where(self._labels[:, None], self._one_hot, self._probabilities)
        log_likelihoods = np.log(evidence.astype(np.float32) @ mixes.T.astype(np.float32))
        counts = self._labeled_counts + self._predicted_counts
        prior_weight = 1 + _PRIOR_WEIGHT_PER_PREDICTION * self._predicted_counts.sum()
        return _softmax(prior_weight * log_prior + np.einsum("o,om->m", counts, log_likelihoods))

    @cached_property
    def _adjusted_probabilities(self) -> Float64Array:
        """The predictions with the posterior mean of the mix as their prior."""
        odds = self._probabilities * (self._posterior @ _build_grid()[0])
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class MeanEstimator:
    """Estimates the mean of a stream of predictions. Their chunking and order do not affect it."""

    def __init__(self) -> None:
        self._outcome_counts: Counter[int] = Counter()

    def add(self, batch: PredictionBatch) -> None:
        self._outcome_counts.update(encode_outcomes(batch))

    def estimate(self) -> MeanEstimate:
        return Histogram(self._outcome_counts).estimate_mean()


def estimate_mean(batch: PredictionBatch, stars: Int64Array | int = 0) -> MeanEstimate:
    histogram = Histogram(Counter(encode_outcomes(batch, stars)))
    return histogram.estimate_mean(histogram.estimate_bias())


def encode_outcomes(batch: PredictionBatch, stars: Int64Array | int = 0) -> list[int]:
    """Return `label * _BIN_COUNT + bin` for each review. `stars` has its label, or 0 for none."""
    digits = np.rint(np.sqrt(batch.uniform_probabilities) * _MAX_DIGIT).astype(np.int64)
    return list((stars * _BIN_COUNT + (digits @ _DIGIT_WEIGHTS) * batch.rated).tolist())


@cache
def _build_grid() -> tuple[Float64Array, Float64Array]:
    """Return the candidate mixes, in order of their mean, and the log prior of each.

    A mix is proportional to `exp(slope * (star - 3) + curvature * (star - 3) ** 2)`. The prior is
    uniform in the mean.
    """
    offsets = _STARS - 3
    slopes = np.linspace(-9, 9, 1801)
    mixes = []
    for curvature in _GRID_CURVATURES:
        means = _softmax(np.outer(slopes, offsets) + curvature * offsets**2) @ _STARS
        grid_slopes = np.interp(_GRID_MEANS, means, slopes)
        mixes.append(_softmax(np.outer(grid_slopes, offsets) + curvature * offsets**2))
    log_prior = -0.5 * ((_GRID_CURVATURES - _CURVATURE_MEAN) / _CURVATURE_DEVIATION) ** 2
    return np.stack(mixes, axis=1).reshape(-1, NUM_CLASSES), np.tile(log_prior, len(_GRID_MEANS))


def _decode_bins(bins: Int64Array) -> Float64Array:
    """Return the probabilities at the center of each bin: (bins, stars)."""
    digits = bins[:, None] // _DIGIT_WEIGHTS % (_MAX_DIGIT + 1)
    squares = digits**2 + 1 / 12  # The mean square of the values that round to the digit.
    return np.asarray(squares / squares.sum(axis=1, keepdims=True))


def _softmax(scores: Float64Array) -> Float64Array:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
