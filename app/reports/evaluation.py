"""Formats an evaluation as JSON, as plain text and as HTML."""

import json
import math
from collections import Counter
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from starcast.model.evaluation.comparison import CONFIDENCE_LEVEL, Comparison, Difference
from starcast.model.evaluation.evaluator import Evaluation
from starcast.model.evaluation.metrics import EvaluationMetrics
from starcast.model.predictions import PredictionBatch
from starcast.model.star_mix import format_star_mix

from ..console import format_table
from ..tabular.dataset_reader import Reviews
from .html import format_percent, write_html

_WORD_COUNT_BIN_EDGES = [0, 5, 10, 25, 50, 100, 200, 400, math.inf]
_MAX_EXAMPLE_COUNT = 20
_MIX_DISTANCE_THRESHOLD = 0.15  # The total variation distance at which a mix is suggested.
_MIX_SOURCE_DESCRIPTIONS = {
    "model": "the model's own",
    "given": "as given",
    "estimated": "estimated from the texts alone",
    "file": "counted from the true stars, so that it favours neither model",
}
_VERDICT_MESSAGES = {
    "better": "The new model is better: it rates more reviews exactly.",
    "worse": "The new model is worse: it rates fewer reviews exactly.",
    "unclear": "No clear winner: the difference in exact ratings could be chance.",
}


class _ComparisonRow(NamedTuple):
    name: str
    new: str
    old: str
    change: str
    interval: str
    verdict: str


def serialize_evaluation(evaluation: Evaluation, reviews: Reviews) -> str:
    document = {
        "model": evaluation.result.model_id,
        **asdict(evaluation.result.metrics),
        "skipped": reviews.skipped_counts.total(),
        "star_mix": evaluation.star_mix.tolist(),
        "star_mix_source": evaluation.star_mix_source,
    }
    if (baseline := evaluation.baseline_result) and evaluation.comparison:
        document["against"] = {"model": baseline.model_id, **asdict(baseline.metrics)}
        document["comparison"] = asdict(evaluation.comparison)
    return json.dumps(document)


def format_evaluation(evaluation: Evaluation, reviews: Reviews) -> str:
    metrics = evaluation.result.metrics
    metric_rows = [
        ("Reviews", f"{metrics.count:,}"),
        ("Not rated", f"{metrics.abstained:,}"),
        ("Rows skipped", f"{reviews.skipped_counts.total():,}"),
        *((name, value) for name, value, _ in _format_main_metrics(metrics)),
    ]
    error_fractions = (f"{error}: {value:.1%}" for error, value in enumerate(metrics.stars_away))
    sections = [
        f"Model {evaluation.result.model_id}\n{format_mix_source(evaluation)}",
        format_table(metric_rows, "<>"),
        "  ".join(["Stars away", *error_fractions]),
        _format_confusion_matrix(metrics),
    ]
    if (baseline := evaluation.baseline_result) and (comparison := evaluation.comparison):
        header = ("", "new", "old", "change", f"{CONFIDENCE_LEVEL:.0%} interval", "")
        table = format_table([header, *_format_comparison_rows(comparison)], "<>>>><")
        sections.append(f"Against model {baseline.model_id}, on the same reviews and mix\n{table}")
        sections.append("\n".join(_format_conclusions(comparison)))
    return "\n\n".join(sections)


def write_report(
    path: Path, evaluation: Evaluation, reviews: Reviews, input_paths: list[Path]
) -> None:
    comparison = evaluation.comparison
    predictions = evaluation.result.predictions
    texts = reviews.join_title_and_text()
    write_html(
        path,
        "evaluation.html",
        evaluation=evaluation,
        reviews=reviews,
        texts=texts,
        file_names=[input_path.name for input_path in input_paths],
        mix_description=format_mix_source(evaluation),
        mix_suggestion=suggest_star_mix(evaluation),
        main_metrics=_format_main_metrics(evaluation.result.metrics),
        confidence_level=CONFIDENCE_LEVEL,
        comparison_rows=_format_comparison_rows(comparison) if comparison else [],
        conclusions=_format_conclusions(comparison) if comparison else [],
        length_bins=_compute_accuracy_by_length(predictions, texts, reviews.stars),
        error_indices=_find_largest_errors(predictions, reviews.stars),
        unrated_indices=np.flatnonzero(~predictions.rated)[:_MAX_EXAMPLE_COUNT].tolist(),
        reason_counts=Counter(filter(None, predictions.reasons)),
    )


def suggest_star_mix(evaluation: Evaluation) -> str | None:
    """Suggest a `--star-mix` if the labels' distribution is far from the assumed mix."""
    metrics = evaluation.result.metrics
    label_mix = np.array([row.count for row in metrics.by_star]) / metrics.count
    distance = np.abs(label_mix - evaluation.star_mix).sum() / 2
    if distance < _MIX_DISTANCE_THRESHOLD or evaluation.star_mix_source == "file":
        return None
    percentages = ",".join(str(max(1, round(100 * fraction))) for fraction in label_mix)
    return f"The true mix of stars is far from the one assumed: try --star-mix {percentages}"


def format_mix_source(evaluation: Evaluation) -> str:
    """Describe the star mix as the option that reproduces it."""
    description = _MIX_SOURCE_DESCRIPTIONS[evaluation.star_mix_source]
    return f"Rated under --star-mix {format_star_mix(evaluation.star_mix)} ({description})"


def _format_main_metrics(metrics: EvaluationMetrics) -> list[tuple[str, str, str]]:
    """Return the name, value and description of each main metric."""
    return [
        ("Exact", f"{metrics.exact:.1%}", "The share of reviews that got their true stars."),
        ("Within one star", f"{metrics.within_one:.1%}", "The share at most one star away."),
        (
            "1-2 stars rated 4-5",
            format_percent(metrics.negative_rated_positive),
            "The share of 1- and 2-star reviews that were rated 4 or 5. Lower is better.",
        ),
        ("Mean error in stars", f"{metrics.mae:.3f}", "Mean absolute error. Lower is better."),
        ("Bias in stars", f"{metrics.bias:+z.3f}", "Above zero, the model rates too high."),
        ("Weighted score", f"{metrics.weighted_score:.2f}", "100 if exact, 40 if one star away."),
        ("Calibration error", f"{metrics.ece:.3f}", "The gap between confidence and accuracy."),
    ]


def _format_confusion_matrix(metrics: EvaluationMetrics) -> str:
    header = ["true \\ rated", 1, 2, 3, 4, 5, "none", "precision", "recall", "F1"]
    rows = [
        [row.stars, *counts, *map(format_percent, [row.precision, row.recall, row.f1])]
        for counts, row in zip(metrics.confusion, metrics.by_star, strict=True)
    ]
    return format_table([header, *rows], ">" * len(header))


def _format_comparison_rows(comparison: Comparison) -> list[_ComparisonRow]:
    return [
        _format_difference("Exact", comparison.exact),
        _format_difference("Within one star", comparison.within_one),
        _format_difference("1-2 stars rated 4-5", comparison.negative_rated_positive),
        _format_difference("Mean error in stars", comparison.mae, in_stars=True),
        *(
            _format_difference(f"{stars}-star recall", recall)
            for stars, recall in enumerate(comparison.recall, 1)
        ),
    ]


def _format_difference(
    name: str, metric: Difference | None, *, in_stars: bool = False
) -> _ComparisonRow:
    """Format a change in stars, or else in percentage points."""
    if metric is None:
        return _ComparisonRow(name, "n/a", "n/a", "n/a", "no reviews", "")
    new, old = (
        f"{value:.3f}" if in_stars else f"{value:.1%}" for value in (metric.new, metric.old)
    )
    change, low, high = (
        f"{value:+.3f}" if in_stars else f"{100 * value:+.1f}"
        for value in (metric.difference, *metric.interval)
    )
    return _ComparisonRow(name, new, old, change, f"{low} to {high}", metric.verdict)


def _format_conclusions(comparison: Comparison) -> list[str]:
    """Return the verdict on exact accuracy, then the metrics that disagree with it."""
    sentences = [_VERDICT_MESSAGES[comparison.exact.verdict]]
    rows = _format_comparison_rows(comparison)
    for verdict in ("better", "worse"):
        names = [row.name.lower() for row in rows if row.verdict == verdict]
        if names and verdict != comparison.exact.verdict:
            sentences.append(f"The new model is {verdict} on: {', '.join(names)}.")
    own_mix_accuracy = comparison.exact_under_own_mixes
    sentences.append(
        f"With each model under its own mix, exact is {own_mix_accuracy.new:.1%} for the new one"
        f" and {own_mix_accuracy.old:.1%} for the old."
    )
    return sentences


def _compute_accuracy_by_length(
    predictions: PredictionBatch, texts: list[str], labels: list[int]
) -> list[dict[str, Any]]:
    is_correct = predictions.stars == labels
    word_counts = np.array([len(text.split()) for text in texts])
    bins = []
    for low, high in pairwise(_WORD_COUNT_BIN_EDGES):
        if (mask := (low < word_counts) & (word_counts <= high)).any():
            name = f"{low + 1} to {high}" if math.isfinite(high) else f"over {low}"
            bins.append({"name": name, "count": mask.sum(), "exact": is_correct[mask].mean()})
    return bins


def _find_largest_errors(predictions: PredictionBatch, labels: list[int]) -> list[int]:
    """Return indices of incorrect ratings, by descending absolute error and then confidence."""
    absolute_errors = np.abs(predictions.stars - labels) * predictions.rated
    indices = np.lexsort((-predictions.confidence, -absolute_errors))[:_MAX_EXAMPLE_COUNT]
    return [int(index) for index in indices if absolute_errors[index]]
