import numpy as np
import pytest

from starcast.model.evaluation.comparison import Difference


@pytest.mark.parametrize("sample_size", [10, 50, 2000])
@pytest.mark.parametrize(("win_rate", "loss_rate"), [(0.1, 0.1), (0.12, 0.04), (0.02, 0.001)])
def test_difference_interval_has_95_percent_coverage(sample_size, win_rate, loss_rate):
    probabilities = [win_rate, loss_rate, 1 - win_rate - loss_rate]
    trials = np.random.default_rng(0).choice([1, -1, 0], (500, sample_size), p=probabilities)
    low, high = np.array([Difference.from_scores(t > 0, t < 0).interval for t in trials]).T
    true_difference = win_rate - loss_rate
    coverage = np.mean((low <= true_difference) & (true_difference <= high))
    assert 0.93 <= coverage <= (0.98 if sample_size == 2000 else 1)


def test_difference_three_samples_is_unclear():
    assert Difference.from_scores(np.ones(3, bool), np.zeros(3, bool)).verdict == "unclear"
