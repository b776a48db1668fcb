"""Evaluates a model on labelled texts, alone or against a baseline, under one star mix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..config import NUM_CLASSES
from ..errors import StarcastError
from ..predictions import PredictionBatch
from ..predictor import Predictor
from ..star_mix import format_star_mix, normalize_star_mix
from ..summary.mean_estimator import estimate_mean
from ..types import Float64Array, Int64Array
from .comparison import Comparison
from .metrics import EvaluationMetrics

StarMixSource = Literal["model", "given", "estimated", "file"]


@dataclass(frozen=True)
class ModelResult:
    model_id: str
    predictions: PredictionBatch
    metrics: EvaluationMetrics


@dataclass(frozen=True)
class Evaluation:
    star_mix: Float64Array
    star_mix_source: StarMixSource
    result: ModelResult
    baseline_result: ModelResult | None = None
    comparison: Comparison | None = None


def evaluate_model(
    predictor: Predictor,
    texts: list[str],
    labels: Sequence[int],
    *,
    baseline: Predictor | None = None,
    star_mix: str | None = None,
) -> Evaluation:
    """`star_mix` is five comma-separated numbers, or "auto" to estimate it from `texts`."""
    label_array = np.array(labels, np.int64)
    predictors = [predictor, baseline] if baseline else [predictor]
    batches = [model.predict_batch(texts) for model in predictors]
    for model, batch in zip(predictors, batches, strict=True):
        if not batch.rated.any():
            raise StarcastError(
                f"no review could be rated by model {model.id} ({batch.reasons[0]}):"
                " check that the texts are reviews in a language that the model supports"
            )
    selected_mix, source = _select_star_mix(star_mix, batches, label_array)
    batches = [batch.with_star_mix(selected_mix) for batch in batches]
    results = [
        ModelResult(model.id, batch, EvaluationMetrics.from_predictions(batch, label_array))
        for model, batch in zip(predictors, batches, strict=True)
    ]
    if baseline is None:
        return Evaluation(selected_mix, source, results[0])
    comparison = Comparison.from_predictions(batches[0], batches[1], label_array)
    return Evaluation(selected_mix, source, results[0], results[1], comparison)


def _select_star_mix(
    requested_mix: str | None, batches: Sequence[PredictionBatch], labels: Int64Array
) -> tuple[Float64Array, StarMixSource]:
    """A computed mix is rounded as it is printed, so passing it back reproduces the metrics."""
    if requested_mix == "auto":
        estimates = np.array([estimate_mean(batch).star_mix for batch in batches])
        return normalize_star_mix(format_star_mix(estimates.mean(axis=0))), "estimated"
    if requested_mix:
        return normalize_star_mix(requested_mix), "given"
    if len(batches) == 1:
        return batches[0].calibration.star_mix, "model"
    # Under any other mix, a model could win through a bias towards the majority class.
    # Add-one smoothing keeps every class possible.
    counts = np.bincount(labels, minlength=NUM_CLASSES + 1)[1:] + 1
    return normalize_star_mix(format_star_mix(counts / counts.sum())), "file"
