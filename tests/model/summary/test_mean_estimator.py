"""The estimates of the mean and of its change, on simulated predictions with known stars."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.model.predictions import Calibration, PredictionBatch
from starcast.model.star_mix import normalize_star_mix
from starcast.model.summary.mean_estimator import (
    PRIOR_BIAS,
    Histogram,
    MeanEstimate,
    MeanEstimator,
    encode_outcomes,
    estimate_mean,
)
from starcast.model.summary.trends import detect_change

STARS = np.arange(1, 6)
SHOP_MIX = [8, 5, 7, 15, 65]


def simulate_batch(mix, count, prior="1,1,1,1,1", bias=0.0, seed=0):
    """Return true stars, and the predictions of a model that observes them with Gaussian noise."""
    rng = np.random.default_rng(seed)
    stars = rng.choice(STARS, count, p=np.array(mix) / sum(mix))
    observed = stars + rng.normal(bias, 0.8, count)
    logits = -0.5 * ((observed[:, None] - STARS) / 0.8) ** 2 + np.log(normalize_star_mix(prior))
    calibration = Calibration(1.0, normalize_star_mix(prior))
    return stars, PredictionBatch.from_logits(
        logits.astype(np.float32), [None] * count, calibration, np.zeros(5)
    )


def simulate_change(mixes, count_per_period, seed):
    periods = {}
    for index, mix in enumerate(mixes):
        _, batch = simulate_batch(mix, count_per_period, seed=[seed, index])
        periods[str(index)] = Counter(encode_outcomes(batch))
    return detect_change(Histogram(*periods.values()), PRIOR_BIAS, periods)


@pytest.mark.parametrize("prior", ["1,1,1,1,1", "5,3,7,15,70"])
@pytest.mark.parametrize(
    "mix",
    [SHOP_MIX, [55, 15, 10, 8, 12], [1] * 5, [30, 5, 5, 8, 52], [0, 0, 0, 0, 1], [1, 0, 0, 0, 0]],
)
def test_estimate_recovers_mean_and_mix_under_any_prior(mix, prior):
    stars, batch = simulate_batch(mix, 4000, prior)
    estimate = estimate_mean(batch)
    assert estimate.mean_stars == pytest.approx(stars.mean(), abs=0.04)
    assert estimate.star_mix == pytest.approx(np.array(mix) / sum(mix), abs=0.06)
    assert estimate.interval[0] <= stars.mean() <= estimate.interval[1]
    assert np.dot(estimate.star_mix, STARS) == pytest.approx(estimate.mean_stars, abs=0.01)


def test_estimate_ignores_star_mix_of_batch():
    _, batch = simulate_batch(SHOP_MIX, 500)
    assert estimate_mean(batch.with_star_mix("90,1,1,1,1")) == estimate_mean(batch)


@given(st.lists(st.integers(0, 300), max_size=6).map(sorted))
def test_estimate_is_independent_of_chunks(offsets):
    _, batch = simulate_batch(SHOP_MIX, 300)
    estimator = MeanEstimator()
    for start, stop in zip([0, *offsets], [*offsets, 300], strict=True):
        estimator.add(batch[start:stop])
    assert estimator.estimate() == estimate_mean(batch)


@pytest.mark.parametrize("is_labeled", [False, True])
@pytest.mark.parametrize("size", [3, 20, 100])
def test_interval_covers_true_mean(size, is_labeled):
    mix = [15, 8, 10, 17, 50]
    samples = [simulate_batch(mix, size, seed=seed) for seed in range(200)]
    intervals = [estimate_mean(batch, stars * is_labeled).interval for stars, batch in samples]
    low, high = np.array(intervals).T
    true_mean = np.average(STARS, weights=mix)
    assert 0.85 < np.mean((low <= true_mean) & (true_mean <= high)) <= 0.99


def test_estimate_excludes_abstentions():
    _, batch = simulate_batch([1] * 5, 50)
    partial = replace(batch, reasons=[None] * 20 + ["empty", "no_opinion"] * 15)
    assert estimate_mean(partial) == replace(estimate_mean(batch[:20]), count=50, abstained=30)
    assert estimate_mean(partial[20:]) == MeanEstimate(30, 30, 0)


def test_labels_correct_model_bias():
    errors = []
    for seed in range(20):
        stars, batch = simulate_batch([1] * 5, 1500, bias=-0.45, seed=seed)
        assert stars.mean() - estimate_mean(batch).mean_stars > 0.3
        estimate = estimate_mean(batch, stars * (np.arange(1500) < 150))
        errors.append(estimate.mean_stars - stars.mean())
    assert np.quantile(np.abs(errors), 0.9) < 0.1


def test_complete_labels_give_exact_mean_even_without_text():
    stars, batch = simulate_batch(SHOP_MIX, 200, bias=-1)
    estimate = estimate_mean(replace(batch, reasons=[None, "empty"] * 100), stars)
    assert (estimate.abstained, estimate.labeled) == (0, 200)
    assert estimate.mean_stars == pytest.approx(stars.mean(), abs=0.0051)
    assert estimate.star_mix == pytest.approx(np.bincount(stars)[1:] / 200)


def test_detect_change_flags_half_star_decline():
    mixes = [SHOP_MIX] * 5 + [[18, 8, 7, 16, 51]] * 5
    changes = [simulate_change(mixes, 50, seed) for seed in range(60)]
    assert np.mean([change.is_decline for change in changes]) >= 0.9
    assert np.mean([change.stars for change in changes]) == pytest.approx(-0.5, abs=0.05)


def test_detect_change_rarely_flags_constant_mean():
    changes = [simulate_change([SHOP_MIX] * 10, 50, seed) for seed in range(100)]
    assert np.mean([change.is_decline for change in changes]) <= 0.1
    assert np.mean([change.interval[0] > 0 for change in changes]) <= 0.1


def test_detect_change_locates_late_decline():
    assert simulate_change([SHOP_MIX] * 8 + [[1] * 5] * 2, 100, seed=0).since == "8"


@pytest.mark.parametrize(("period_count", "count_per_period"), [(1, 500), (4, 4)])
def test_detect_change_returns_none_for_too_little_data(period_count, count_per_period):
    assert simulate_change([SHOP_MIX] * period_count, count_per_period, seed=0) is None
