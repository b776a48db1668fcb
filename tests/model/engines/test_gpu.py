"""Run with `make test-gpu`."""

import numpy as np
import pytest

from starcast import Predictor
from tests import factories
from tests.servers import run_server

pytestmark = pytest.mark.gpu
TEXTS = [text for text, _ in factories.generate_reviews(200, seed=5)] + [
    "it was really good " * 1200
]


def predict_probabilities(*arguments):
    return Predictor.load(*arguments).predict_batch(TEXTS).probabilities


def test_gpu_probabilities_match_float32():
    np.testing.assert_allclose(
        predict_probabilities(None, "cuda"), predict_probabilities(None, "cpu", "torch"), atol=0.01
    )


@pytest.mark.parametrize("preset", ["default", "classic"])
def test_gpu_training_is_reproducible_and_servable(
    preset, run_command, reviews_path, glove_path, output_path
):
    command = (
        "train",
        reviews_path,
        "--out",
        output_path,
        "--glove",
        glove_path,
        "--preset",
        preset,
        "--epochs",
        4,
    )
    assert "on cuda:0" in run_command(*command).stderr
    first_content = output_path.read_bytes()
    run_command(*command)
    assert output_path.read_bytes() == first_content
    with run_server(checkpoint=output_path) as server:
        assert server.http.get("/info").json()["device"] == "cuda:0"
        actual = [row["probabilities"] for row in server.predict(*TEXTS).json()["predictions"]]
    np.testing.assert_allclose(
        actual, predict_probabilities(output_path, "cpu", "torch"), atol=0.01
    )


def test_gpu_probabilities_are_stable_across_batches():
    predictor = Predictor.load(device="cuda")
    alone, batched = (
        predictor.predict_batch(["great"]),
        predictor.predict_batch(["great", "it was poor " * 133]),
    )
    np.testing.assert_allclose(alone.probabilities[0], batched.probabilities[0], atol=0.01)
