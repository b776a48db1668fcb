"""The accuracy of Starcast, BERT and fastText on whole files."""

from collections.abc import Iterator

import numpy as np

from benchmarks.baseline_models import BaselineModel, bert, bert_tuning, fasttext
from benchmarks.tables import print_table
from benchmarks.workload import Workload, read_untitled_reviews
from starcast.model.config import NUM_CLASSES
from starcast.model.evaluation.metrics import EvaluationMetrics
from starcast.model.predictions import Calibration, PredictionBatch
from starcast.model.star_mix import normalize_star_mix

_SHOP_STAR_MIX = "10,5,8,17,60"  # The percentages of 1 to 5 stars in a typical shop.
_METRIC_NAMES = [
    "Exact",
    "Within one",
    "Exact in a shop",
    "Mean error",
    "Calibration error",
    "Not rated",
]


def benchmark_accuracy(workload: Workload) -> dict[str, float]:
    """Print the table, and return each model's exact accuracy on the first file.

    BERT is not quantized. Its fastest configuration also runs on the first file, which measures
    the quantization loss on more reviews than the tuning trials use.
    """
    runtime = "OpenVINO" if workload.device == "cpu" else "torch"
    reference_config = bert_tuning.create_default_config(workload, runtime, "bf16")
    baselines = {"BERT": bert.load_model(workload, reference_config)}
    if workload.training_paths:
        baselines["fastText"] = fasttext.load_model(fasttext.train_model(workload.training_paths))
    fastest_config = bert_tuning.find_fastest_config(workload)
    fastest_bert = {f"BERT in {fastest_config}": bert.load_model(workload, fastest_config)}
    predictor = workload.load_predictor()
    accuracies: dict[str, float] = {}

    def evaluate_files() -> Iterator[list[object]]:
        for file_index, path in enumerate([workload.reviews_path, *workload.evaluation_paths]):
            reviews = read_untitled_reviews(path)
            batches = {"Starcast": predictor.predict_batch(reviews.texts)}
            for name, model in (baselines if file_index else baselines | fastest_bert).items():
                batches[name] = _predict_baseline(model, reviews.texts)
            for name, batch in batches.items():
                metrics = EvaluationMetrics.from_predictions(batch, reviews.stars)
                accuracies.setdefault(name, metrics.exact)
                shop_accuracy = _compute_shop_accuracy(batch, reviews.stars)
                percentages = (
                    f"{x:.1%}" for x in (metrics.exact, metrics.within_one, shop_accuracy)
                )
                errors = f"{metrics.mae:.3f}", f"{metrics.ece:.3f}"
                yield [path.name, name, *percentages, *errors, metrics.abstained]

    print_table("Accuracy", ["File", "Model", *_METRIC_NAMES], evaluate_files())
    return accuracies


def _predict_baseline(model: BaselineModel, texts: list[str]) -> PredictionBatch:
    """A baseline has a temperature of 1 and a uniform prior, and never abstains."""
    calibration = Calibration(1.0, normalize_star_mix([1] * NUM_CLASSES))
    shift = np.zeros(NUM_CLASSES)
    return PredictionBatch.from_logits(model(texts), [None] * len(texts), calibration, shift)


def _compute_shop_accuracy(batch: PredictionBatch, labels: list[int]) -> float:
    """Use `_SHOP_STAR_MIX` as the model's prior, and as the weights of the classes' recalls."""
    metrics = EvaluationMetrics.from_predictions(batch.with_star_mix(_SHOP_STAR_MIX), labels)
    return float(normalize_star_mix(_SHOP_STAR_MIX) @ [star.recall for star in metrics.by_star])
