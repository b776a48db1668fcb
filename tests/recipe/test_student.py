"""Runs the recipe end to end at a tiny size."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recipe import student
from recipe.corpus import HELD_OUT_SOURCES, compute_sampling_weights, is_held_out, sample_indices
from recipe.evaluate import evaluate_checkpoint
from recipe.pruning import prune_checkpoint
from recipe.soft_labels import LabelledTexts
from starcast import Predictor
from starcast.model.engines.numpy import NumpyEngine
from tests import factories
from tests.model.engines.factories import generate_tokens


def create_corpus(count, **options):
    reviews = pd.DataFrame(factories.generate_reviews(count, **options), columns=["text", "stars"])
    return reviews.assign(
        title="the room",
        domain=np.resize(["products", "products", "employers"], count),
        source="a shop",
        language=np.resize(["en", "en", "en", "de"], count),
    )


def test_sample_indices_skewed_source_balances_stars():
    reviews = create_corpus(30_000, star_mix=[1, 1, 1, 1, 8])
    weights = compute_sampling_weights(reviews, {"products": 1.0})
    sample = reviews.iloc[sample_indices(weights, 2000, np.random.default_rng(0))]
    assert set(sample["domain"]) == {"products"}
    assert np.bincount(sample["stars"])[1:] == pytest.approx([400] * 5, rel=0.2)


def test_is_held_out_selects_listed_source():
    reviews = create_corpus(2).assign(source=[HELD_OUT_SOURCES[0], "a shop"])
    assert is_held_out(reviews).tolist() == [True, False]


def test_remove_excluded_ignores_case_and_punctuation():
    examples = LabelledTexts.from_probabilities(["So good!", "So good too"], np.eye(5)[:2])
    remaining = student.remove_excluded(examples, ["so good"])
    assert remaining.texts == ["So good too"]
    assert remaining.labels[0, 1] == 1


def test_prune_checkpoint_unused_units_keeps_logits():
    base = factories.create_random_checkpoint()
    config = base.metadata.shape
    weights = {name: array.copy() for name, array in base.weights.items()}
    weights["head.0.weight"][:, ::2] = 0
    for direction in range(config.directions):
        weights[f"stacks.{direction}.weight_hh_l0"][:, ::2] = 0
    pruned = prune_checkpoint(replace(base, weights=weights), config.hidden // 2)
    tokens = generate_tokens(3, 9, 1)
    expected = NumpyEngine(config, weights).compute_logits(tokens)
    actual = NumpyEngine(pruned.metadata.shape, pruned.weights).compute_logits(tokens)
    np.testing.assert_allclose(actual[:, :5], expected, atol=1e-5)


def test_train_student_learns_stars_and_no_opinion(
    tmp_path, small_checkpoint_path, monkeypatch, capsys
):
    reviews_path = tmp_path / "reviews.parquet"
    create_corpus(2000).to_parquet(reviews_path)
    facts = pd.DataFrame(
        {"text": ["room meal phone room meal phone"] * 400, "language": "en", "kind": "request"}
    )
    facts.to_parquet(tmp_path / "facts.parquet")
    teacher_labels = create_corpus(1000, seed=1)
    (tmp_path / "labels").mkdir()
    logits = list(6 * np.eye(5, dtype=np.float32)[teacher_labels["stars"] - 1])
    teacher_labels.assign(logits=logits).to_parquet(tmp_path / "labels/000.parquet")
    monkeypatch.setattr(student, "_LEARNING_RATE_FACTOR", 3.0)
    monkeypatch.setattr(student, "_MAX_BATCH_TEXTS", 32)
    monkeypatch.setattr(student, "_BATCH_TOKENS", 600)
    monkeypatch.setattr(student, "_NO_OPINION_LOSS_WEIGHT", 3.0)

    student.train_student(
        [reviews_path],
        tmp_path / "facts.parquet",
        [reviews_path],
        small_checkpoint_path,
        tmp_path,
        second_model=small_checkpoint_path,
        hidden=16,
        rounds=2,
        scale=0.015,
        author_weight=1.0,
    )

    checkpoint_path = tmp_path / "student.safetensors"
    predictor = Predictor.load(checkpoint_path, "cpu")
    positive, negative, fact = predictor.predict(
        ["it was superb", "it was awful", "room meal phone room meal phone"]
    )
    assert (positive.stars, negative.stars, fact.reason) == (5, 1, "no_opinion")
    assert predictor.metadata.shape.hidden == 16
    evaluate_checkpoint(str(checkpoint_path), [reviews_path])
    assert "exact" in capsys.readouterr().out
