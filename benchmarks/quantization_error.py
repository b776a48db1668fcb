"""The kernel's agreement with float32, and the faithfulness of explanations."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from benchmarks.tables import print_table
from benchmarks.workload import Workload
from starcast import Predictor
from starcast.model.explain import Span
from starcast.model.types import Float64Array

_EXPLAINED_TEXT_COUNT = 500
_DELETED_WORD_COUNT = 3


def benchmark_fidelity(workload: Workload) -> None:
    def measure_rows() -> Iterator[list[object]]:
        labels = np.array(workload.reviews.stars)
        for preset, path in workload.checkpoint_paths.items():
            stars = Predictor.load(path, workload.device).predict_batch(workload.texts).stars
            float_stars = Predictor.load(path, "cpu", "torch").predict_batch(workload.texts).stars
            matches = stars == float_stars, stars == labels, float_stars == labels
            yield [f"`{preset}`", *(f"{is_match.mean():.2%}" for is_match in matches)]

    header = ["Preset", "Same star", "Exact", "Exact in float32"]
    print_table("Agreement with torch in float32", header, measure_rows())
    effects = list(islice(_iter_deletion_effects(workload), _EXPLAINED_TEXT_COUNT))
    top_effect, random_effect = np.mean(effects, axis=0)
    print_table(
        f"Mean change in stars after deleting {_DELETED_WORD_COUNT} words, {len(effects)} reviews",
        ["Largest weights", "Random words", "Ratio"],
        [[top_effect, random_effect, top_effect / random_effect]],
    )


def _iter_deletion_effects(workload: Workload) -> Iterator[Float64Array]:
    """Yield the change in expected stars after deleting top-weighted words, and random words."""
    predictor = workload.load_predictor()
    rng = np.random.default_rng(0)
    for text in workload.sample_texts(len(workload.texts)):
        spans = predictor.explain(text).spans
        if len(spans) <= _DELETED_WORD_COUNT:
            continue
        rankings = np.argsort([-abs(span.weight) for span in spans]), rng.permutation(len(spans))
        variants = [
            _delete_spans(text, (spans[index] for index in ranking[:_DELETED_WORD_COUNT]))
            for ranking in rankings
        ]
        expected_stars = predictor.predict_batch([text, *variants]).expected_stars
        yield np.abs(expected_stars[1:] - expected_stars[0])


def _delete_spans(text: str, spans: Iterable[Span]) -> str:
    for span in sorted(spans, key=lambda span: span.start, reverse=True):
        text = f"{text[: span.start]} {text[span.end :]}"
    return text
