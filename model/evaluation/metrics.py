"""Classification metrics for predicted stars. An unrated text counts as incorrect."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..config import NUM_CLASSES
from ..predictions import PredictionBatch
from ..types import Float64Array, Int64Array

MAX_NEGATIVE_STARS = 2
MIN_POSITIVE_STARS = 4

_CONFIDENCE_BIN_COUNT = 15
_OFF_BY_ONE_WEIGHT = 0.4  # The weight of a one-star error in `weighted_score`.


@dataclass(frozen=True)
class ClassMetrics:
    """The metrics of one class. A ratio is None if its denominator is zero."""

    stars: int
    count: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class ConfidenceBin:
    """The mean confidence and the accuracy of the predictions in one confidence range."""

    count: int
    confidence: float
    exact: float


@dataclass(frozen=True)
class EvaluationMetrics:
    """The fields are keys of the JSON report, defined in docs/evaluation.md."""

    count: int
    abstained: int
    exact: float
    within_one: float
    negative_rated_positive: float | None  # The fraction of 1- and 2-star labels rated 4 or 5.
    mae: float  # `mae`, `bias` and `ece` are over the rated texts.
    bias: float
    weighted_score: float
    ece: float
    stars_away: list[float]  # The fractions with an absolute error of 0 to 4.
    confusion: list[list[int]]  # One row for each label. Columns: 1 to 5 stars, then unrated.
    by_star: list[ClassMetrics]
    calibration: list[ConfidenceBin]

    @classmethod
    def from_predictions(cls, predictions: PredictionBatch, labels: ArrayLike) -> Self:
        """`predictions` must contain at least one rated text."""
        labels = np.asarray(labels)
        is_rated = predictions.rated
        errors = (predictions.stars - labels)[is_rated]
        error_fractions = np.bincount(np.abs(errors), minlength=NUM_CLASSES) / len(labels)
        confusion = np.zeros((NUM_CLASSES, NUM_CLASSES + 1), np.int64)
        column_indices = np.where(is_rated, predictions.stars - 1, NUM_CLASSES)
        np.add.at(confusion, (labels - 1, column_indices), 1)
        bins = _compute_confidence_bins(predictions.confidence[is_rated], errors == 0)
        negative_rows = confusion[:MAX_NEGATIVE_STARS]
        negative_count = int(negative_rows.sum())
        inverted_count = int(negative_rows[:, MIN_POSITIVE_STARS - 1 : NUM_CLASSES].sum())
        return cls(
            count=len(labels),
            abstained=len(labels) - len(errors),
            exact=float(error_fractions[0]),
            within_one=float(error_fractions[:2].sum()),
            negative_rated_positive=inverted_count / negative_count if negative_count else None,
            mae=float(np.abs(errors).mean()),
            bias=float(errors.mean()),
            weighted_score=float(
                100 * (error_fractions[0] + _OFF_BY_ONE_WEIGHT * error_fractions[1])
            ),
            ece=sum(b.count * abs(b.confidence - b.exact) for b in bins) / len(errors),
            stars_away=error_fractions.tolist(),
            confusion=confusion.tolist(),
            by_star=[_compute_class_metrics(confusion, index) for index in range(NUM_CLASSES)],
            calibration=bins,
        )


def _compute_confidence_bins(
    confidence: Float64Array, is_correct: NDArray[np.bool_]
) -> list[ConfidenceBin]:
    bin_indices = (
        (confidence * _CONFIDENCE_BIN_COUNT).astype(int).clip(0, _CONFIDENCE_BIN_COUNT - 1)
    )
    masks = (bin_indices == index for index in np.unique(bin_indices))
    return [
        ConfidenceBin(
            int(mask.sum()), float(confidence[mask].mean()), float(is_correct[mask].mean())
        )
        for mask in masks
    ]


def _compute_class_metrics(confusion: Int64Array, class_index: int) -> ClassMetrics:
    correct_count = int(confusion[class_index, class_index])
    label_count = int(confusion[class_index].sum())
    predicted_count = int(confusion[:, class_index].sum())
    combined_count = label_count + predicted_count
    return ClassMetrics(
        stars=class_index + 1,
        count=label_count,
        precision=correct_count / predicted_count if predicted_count else None,
        recall=correct_count / label_count if label_count else None,
        f1=2 * correct_count / combined_count if combined_count else None,
    )
