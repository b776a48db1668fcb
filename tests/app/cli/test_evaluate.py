import json
import re
from dataclasses import replace

import numpy as np
import pytest

from starcast import Predictor
from tests import factories
from tests.servers import DATA_DIRECTORY

SKEWED_MIX = (0.05, 0.05, 0.05, 0.1, 0.75)


@pytest.fixture
def run_evaluate(run_command):
    return lambda *arguments: json.loads(run_command("evaluate", *arguments, "--json").stdout)


@pytest.fixture
def skewed_reviews_path(tmp_path):
    rows = factories.generate_reviews(400, star_mix=SKEWED_MIX)
    return factories.write_csv(tmp_path / "skewed.csv", rows)


@pytest.fixture
def skewed_checkpoint_path(tmp_path):
    """The model of `small_checkpoint_path`, with `SKEWED_MIX` as its prior."""
    checkpoint = factories.create_random_checkpoint()
    [bias_name] = [name for name, weights in checkpoint.weights.items() if weights.shape == (5,)]
    checkpoint.weights[bias_name] += np.log(SKEWED_MIX, dtype=np.float32)
    metadata = checkpoint.metadata.model_copy(update={"star_mix": SKEWED_MIX})
    path = tmp_path / "skewed.safetensors"
    replace(checkpoint, metadata=metadata).save(path)
    return path


def test_evaluate_computes_metrics(run_evaluate, run_command, shipped_predictor, tmp_path):
    texts = ["Excellent, I love it", "Terrible, the worst ever"]
    rows = [(texts[0], 5), (texts[0], 4), (texts[1], 5), (texts[1], 1), ("这个很好", 5)]
    path = factories.write_csv(tmp_path / "a.csv", rows)
    report = run_evaluate(path)
    assert (report["count"], report["abstained"], report["mae"]) == (5, 1, 1.25)
    assert (report["exact"], report["within_one"]) == pytest.approx((0.4, 0.6))
    assert report["weighted_score"] == pytest.approx(48)
    assert report["stars_away"] == [0.4, 0.2, 0, 0, 0.2]
    assert report["confusion"][4] == [1, 0, 0, 0, 1, 1]
    confidence = shipped_predictor.predict_batch(texts).confidence
    assert report["ece"] == pytest.approx(confidence.mean() - 0.5)
    assert "--star-mix 20,1,1,20,60" in run_command("evaluate", path).stderr


def test_evaluate_passes_read_options_to_reader(run_command):
    columns = "--text-column", "Positive_Review", "--text-column", "Negative_Review"
    labels = "--stars-column", "Reviewer_Score", "--scale", "0-10"
    result = run_command("evaluate", DATA_DIRECTORY / "exports/booking.csv", *columns, *labels)
    assert "'Positive_Review', 'Negative_Review'" in result.stderr
    assert "3 reviews" in result.stderr


def test_evaluate_reversed_scale_fails(run_failing_command):
    assert re.search("--scale .* 0-10", run_failing_command("evaluate", "a.csv", "--scale", "5-1"))


def test_evaluate_no_rated_review_fails(tmp_path, run_failing_command):
    path = factories.write_csv(tmp_path / "a.csv", [("这个很好", 5)])
    assert "no review could be rated" in run_failing_command("evaluate", path)


def test_evaluate_class_without_reviews_has_no_recall(run_evaluate, run_command, tmp_path):
    path = factories.write_csv(tmp_path / "a.csv", [("Excellent", 5), ("Terrible", 1), ("", 3)])
    report = run_evaluate(path, "--against", "shipped")
    assert (report["count"], report["skipped"]) == (2, 1)
    assert report["by_star"][2]["recall"] is None
    assert report["comparison"]["recall"][2] is None
    assert re.search(r"^ +3 .* n/a +n/a +n/a$", run_command("evaluate", path).stdout, re.MULTILINE)


def test_evaluate_against_model_differing_only_in_prior_is_unclear(
    run_evaluate, skewed_reviews_path, skewed_checkpoint_path, small_checkpoint_path
):
    options = "--checkpoint", skewed_checkpoint_path, "--against", small_checkpoint_path
    report = run_evaluate(skewed_reviews_path, *options)
    assert report["star_mix_source"] == "file"
    assert report["confusion"] == report["against"]["confusion"]
    assert report["comparison"]["exact"]["verdict"] == "unclear"
    assert report["comparison"]["exact_under_own_mixes"]["difference"] > 0.2


def test_evaluate_against_swapped_models_mirrors_verdicts(
    run_evaluate, run_command, reviews_path, small_checkpoint_path
):
    forward = run_evaluate(reviews_path, "--against", small_checkpoint_path)
    reverse = run_evaluate(
        reviews_path, "--checkpoint", small_checkpoint_path, "--against", "shipped"
    )
    assert forward["against"]["model"] == reverse["model"]
    assert reverse["model"] == Predictor.load(small_checkpoint_path).id
    for name in ["exact", "within_one", "mae"]:
        gain = forward["comparison"][name]
        loss = reverse["comparison"][name]
        assert (gain["verdict"], loss["verdict"]) == ("better", "worse")
        assert (gain["new"], gain["old"]) == pytest.approx((forward[name], reverse[name]))
        assert gain["interval"] == pytest.approx([-bound for bound in reversed(loss["interval"])])
    recalls = [row["recall"] for row in forward["by_star"]]
    assert [recall["new"] for recall in forward["comparison"]["recall"]] == pytest.approx(recalls)
    result = run_command("evaluate", reviews_path, "--against", small_checkpoint_path)
    assert "new model is better" in result.stdout


def test_evaluate_against_applies_given_mix_to_both_models(
    run_evaluate, skewed_reviews_path, small_checkpoint_path, monkeypatch
):
    monkeypatch.setenv("STARCAST_STAR_MIX", "4,1,1,1,3")
    report = run_evaluate(skewed_reviews_path, "--against", small_checkpoint_path)
    baseline_report = run_evaluate(skewed_reviews_path, "--checkpoint", small_checkpoint_path)
    assert report["star_mix"] == pytest.approx([0.4, 0.1, 0.1, 0.1, 0.3])
    assert report["confusion"] == run_evaluate(skewed_reviews_path)["confusion"]
    assert report["against"]["confusion"] == baseline_report["confusion"]


def test_evaluate_estimated_mix_ignores_labels_and_is_reproducible(
    run_evaluate, run_command, skewed_reviews_path, tmp_path
):
    report = run_evaluate(skewed_reviews_path, "--star-mix", "auto")
    assert report["star_mix"][4] > 0.5
    rows = [(text, 1) for text, _ in factories.read_csv(skewed_reviews_path)[1:]]
    mislabelled_path = factories.write_csv(tmp_path / "mislabelled.csv", rows)
    stdout = run_command("evaluate", mislabelled_path, "--star-mix", "auto").stdout
    printed_option = re.search(r"--star-mix \S+", stdout)[0].split()
    expected = report | {"star_mix_source": "given"}
    assert run_evaluate(skewed_reviews_path, *printed_option) == expected


def test_evaluate_reports_negative_reviews_rated_positive(run_evaluate, run_command, tmp_path):
    rows = [("Excellent", 1), ("Excellent", 2), ("Terrible", 2), ("这个很好", 1), ("Excellent", 3)]
    path = factories.write_csv(tmp_path / "a.csv", rows)
    assert run_evaluate(path)["negative_rated_positive"] == 0.5
    assert re.search("1-2 stars rated 4-5 +50.0%", run_command("evaluate", path).stdout)


def test_evaluate_against_prefers_fewer_negative_reviews_rated_positive(
    run_evaluate, reviews_path, skewed_checkpoint_path
):
    report = run_evaluate(
        reviews_path, "--against", skewed_checkpoint_path, "--star-mix", "1,1,1,3,3"
    )
    difference = report["comparison"]["negative_rated_positive"]
    assert difference["new"] == report["negative_rated_positive"]
    assert difference["old"] == report["against"]["negative_rated_positive"]
    assert difference["verdict"] == "better"


def test_evaluate_without_negative_reviews_reports_null(run_evaluate, tmp_path):
    path = factories.write_csv(tmp_path / "a.csv", [("Excellent", 5), ("Good", 4)])
    report = run_evaluate(path, "--against", "shipped")
    assert report["negative_rated_positive"] is None
    assert report["comparison"]["negative_rated_positive"] is None
