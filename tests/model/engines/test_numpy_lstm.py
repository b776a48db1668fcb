import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from starcast.model.engines.numpy_lstm import LSTM
from tests import factories
from tests.servers import PROJECT_ROOT

EXAMPLE_COMMAND = [sys.executable, PROJECT_ROOT / "examples/next_token.py"]


def create_random_problem(seed):
    rng = np.random.default_rng(seed)
    step_count, batch_size, input_size, output_size = rng.integers(1, 5, size=4)
    lstm = LSTM.create_random(
        input_size, rng.integers(1, 5, size=1 + seed % 3).tolist(), output_size, rng
    )
    for parameter in lstm.parameters:
        parameter += rng.normal(0, 0.2, parameter.shape)
    return (
        lstm,
        rng.normal(size=(step_count, batch_size, input_size)),
        rng.normal(size=(step_count, batch_size, output_size)),
    )


@pytest.mark.parametrize("seed", range(12))
def test_lstm_outputs_and_gradients_match_torch(seed):
    lstm, x, targets = create_random_problem(seed)
    leaves = [torch.tensor(array, requires_grad=True) for array in [*lstm.parameters, x]]
    *layers, weights, bias, states = leaves
    for layer_weights, layer_bias in zip(layers[::2], layers[1::2], strict=True):
        width, hidden_size = states.shape[-1], len(layer_bias) // 4
        values = {
            "weight_ih_l0": layer_weights[:width].T,
            "weight_hh_l0": layer_weights[width:].T,
            "bias_ih_l0": layer_bias,
            "bias_hh_l0": torch.zeros_like(layer_bias),
        }
        states = torch.func.functional_call(
            torch.nn.LSTM(width, hidden_size).double(), values, states
        )[0]
    outputs = states @ weights + bias
    expected = torch.nn.functional.mse_loss(outputs, torch.tensor(targets))
    expected.backward()

    loss, gradients, d_x = lstm.compute_gradients(x, targets)
    np.testing.assert_allclose(lstm(x), outputs.detach().numpy(), rtol=0, atol=1e-9)
    assert loss == pytest.approx(expected.item(), abs=1e-9)
    for actual, leaf in zip([*gradients.parameters, d_x], leaves, strict=True):
        np.testing.assert_allclose(actual, leaf.grad.numpy(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_lstm_gradients_match_finite_differences(seed):
    lstm, x, targets = create_random_problem(seed)
    _, gradients, d_x = lstm.compute_gradients(x, targets)
    for array, gradient in zip([*lstm.parameters, x], [*gradients.parameters, d_x], strict=True):
        for index in np.ndindex(array.shape):
            losses = []
            for step in (1e-5, -2e-5, 1e-5):
                array[index] += step
                losses.append(np.mean((lstm(x) - targets) ** 2))
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-5, abs=1e-8)


def test_train_step_descends_reported_loss():
    lstm, x, targets = create_random_problem(4)
    squared_norm = sum(np.sum(g**2) for g in lstm.compute_gradients(x, targets)[1].parameters)
    loss_before, loss_after = lstm.train_step(x, targets, 1e-6), lstm.train_step(x, targets, 0)
    assert (loss_before - loss_after) / 1e-6 == pytest.approx(squared_norm, rel=1e-3)


def test_next_token_example_beats_majority_baseline(tmp_path):
    (tmp_path / "text").write_text(". ".join(text for text, _ in factories.generate_reviews(300)))
    stdout = subprocess.check_output(
        [*EXAMPLE_COMMAND, tmp_path / "text", "--steps", "300"], text=True
    )
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", stdout)]
    accuracy, baseline_accuracy = map(float, re.findall(r"([\d.]+)%", stdout))
    assert losses[-1] < losses[0]
    assert accuracy > 2 * baseline_accuracy


def test_next_token_example_rejects_missing_or_short_file(tmp_path):
    (tmp_path / "short").write_text("too short")
    for name, expected_message in [("missing", "cannot read"), ("short", "at least 1000")]:
        process = subprocess.run(
            [*EXAMPLE_COMMAND, tmp_path / name], capture_output=True, text=True
        )
        assert (process.returncode, process.stderr.count("\n")) == (1, 1)
        assert expected_message in process.stderr
