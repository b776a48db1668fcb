"""A paired comparison of two models on the same labelled texts."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ..config import NUM_CLASSES
from ..predictions import PredictionBatch
from ..types import Int64Array
from .metrics import MAX_NEGATIVE_STARS, MIN_POSITIVE_STARS

CONFIDENCE_LEVEL = 0.95
_Z_SCORE = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)

Verdict = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Difference:
    """One metric for both models. `verdict` is "unclear" if `interval` contains zero."""

    count: int
    new: float
    old: float
    difference: float  # new - old
    interval: tuple[float, float]
    verdict: Verdict

    @classmethod
    def from_scores(
        cls,
        new_scores: NDArray[Any],
        old_scores: NDArray[Any],
        *,
        max_score: int = 1,
        lower_is_better: bool = False,
    ) -> Self:
        """Each array has one score from 0 to `max_score` for each text."""
        differences = new_scores.astype(float) - old_scores
        # One pseudo-observation in favour of each model prevents a zero-width interval on a small
        # sample. For proportions, this is Bonett and Price's adjustment.
        padded = np.append(differences, [1, -1])
        margin = _Z_SCORE * padded.std(ddof=1) / np.sqrt(len(padded))
        low = max(float(padded.mean() - margin), -float(max_score))
        high = min(float(padded.mean() + margin), float(max_score))
        verdict: Verdict = "unclear"
        if low > 0 or high < 0:
            is_improvement = high < 0 if lower_is_better else low > 0
            verdict = "better" if is_improvement else "worse"
        new_mean = float(new_scores.mean())
        old_mean = float(old_scores.mean())
        return cls(len(differences), new_mean, old_mean, new_mean - old_mean, (low, high), verdict)


@dataclass(frozen=True)
class Comparison:
    """A field is None if its subset of the texts is empty."""

    exact: Difference
    within_one: Difference
    negative_rated_positive: Difference | None
    mae: Difference | None  # Over the texts that both models rated.
    recall: list[Difference | None]  # For 1 to 5 stars.
    exact_under_own_mixes: Difference  # Each model uses the star mix in its checkpoint.

    @classmethod
    def from_predictions(
        cls, new: PredictionBatch, old: PredictionBatch, labels: Int64Array
    ) -> Self:
        """`new` and `old` must use the same star mix."""
        # Shape: (model, text).
        stars = np.array([new.stars, old.stars])
        errors = np.where([new.rated, old.rated], np.abs(stars - labels), np.inf)
        own_mix_stars = np.array(
            [b.with_star_mix(b.calibration.star_mix).stars for b in (new, old)]
        )
        return cls(
            exact=Difference.from_scores(*(errors == 0)),
            within_one=Difference.from_scores(*(errors <= 1)),
            negative_rated_positive=_compare_subset(
                stars >= MIN_POSITIVE_STARS, labels <= MAX_NEGATIVE_STARS, lower_is_better=True
            ),
            mae=_compare_subset(
                errors, new.rated & old.rated, max_score=NUM_CLASSES - 1, lower_is_better=True
            ),
            recall=[
                _compare_subset(errors == 0, labels == label) for label in range(1, NUM_CLASSES + 1)
            ],
            exact_under_own_mixes=Difference.from_scores(*(own_mix_stars == labels)),
        )


def _compare_subset(
    scores: NDArray[Any], mask: NDArray[np.bool_], **kwargs: Any
) -> Difference | None:
    return Difference.from_scores(*scores[:, mask], **kwargs) if mask.any() else None
