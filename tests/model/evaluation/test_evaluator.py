import numpy as np
import pytest

from starcast.model.evaluation.evaluator import evaluate_model
from starcast.model.star_mix import format_star_mix, normalize_star_mix


def test_evaluate_model_bias_is_mean_signed_error_of_rated_texts(shipped_predictor):
    texts = ["Terrible, the worst", "Awful", "Excellent"]
    metrics = evaluate_model(shipped_predictor, [*texts, "这个很好"], [5] * 4).result.metrics
    errors = [prediction.stars - 5 for prediction in shipped_predictor.predict(texts)]
    assert metrics.bias == pytest.approx(np.mean(errors))
    assert metrics.bias < 0
    assert metrics.abstained == 1


def test_format_star_mix_round_trip_is_stable():
    for star_mix in np.random.default_rng(0).dirichlet([0.3] * 5, 200):
        expected = format_star_mix(star_mix)
        assert format_star_mix(normalize_star_mix(expected)) == expected
