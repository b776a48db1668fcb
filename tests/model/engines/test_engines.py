import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

from starcast import Predictor, StarcastError
from starcast.model.config import ModelConfig
from starcast.model.engines import resolve_device
from starcast.model.engines.torch import TorchEngine
from starcast.model.runtime.hardware import get_gpu_count
from starcast.model.training.presets import CLASSIC, DEFAULT
from tests.factories import SMALL_CLASSIC_CONFIG, SMALL_DEFAULT_CONFIG, create_random_weights
from tests.model.engines.factories import build_tokens, generate_tokens, get_engine
from tests.servers import PROJECT_ROOT

CONFIGS = {
    "default": DEFAULT.model,
    "classic": CLASSIC.model,
    "small default": SMALL_DEFAULT_CONFIG,
    "small classic": SMALL_CLASSIC_CONFIG,
    "64 units, six outputs": ModelConfig(24, 64, 1, 2, "pool", (64,), 6),
    "80 units, six outputs": ModelConfig(24, 80, 1, 2, "pool", (64,), 6),
    "deep bidirectional": ModelConfig(5, 16, 2, 2, "pool", (70,)),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
@pytest.mark.parametrize(("name", "tolerance"), [("torch", 1e-5), ("kernel", 0.02)])
def test_engine_matches_numpy_reference(config, name, tolerance):
    tokens = generate_tokens(1, 2, 30, 7, 7, 19, 3, 11, 5, 4, 9)
    expected = get_engine(config, "numpy").compute_logits(tokens)
    error = np.abs(get_engine(config, name).compute_logits(tokens) - expected).max()
    assert error < tolerance
    assert error < expected.std(axis=0).mean() / 5  # The texts differ by far more than that.


@pytest.mark.parametrize("name", ["kernel", "torch", "numpy"])
def test_engine_accepts_empty_texts_and_batches(name):
    engine = get_engine(SMALL_CLASSIC_CONFIG, name)
    assert engine.compute_logits(build_tokens([])).shape == (0, 5)
    assert np.isfinite(engine.compute_logits(build_tokens([[]]))).all()
    logits = engine.compute_logits(build_tokens([[], [3, 4], []]))
    np.testing.assert_allclose(
        logits[1], engine.compute_logits(build_tokens([[3, 4]]))[0], atol=1e-6
    )


@pytest.mark.parametrize(
    "config", [SMALL_DEFAULT_CONFIG, SMALL_CLASSIC_CONFIG], ids=["default", "classic"]
)
def test_torch_engine_float16_matches_reference(config):
    engine = TorchEngine(config, create_random_weights(config), "cpu", 1, use_float16=True)
    tokens = generate_tokens(1, 40, 3, 12)
    assert engine.network.embedding.dtype == torch.float16
    np.testing.assert_allclose(
        engine.compute_logits(tokens), get_engine(config, "numpy").compute_logits(tokens), atol=0.01
    )


def test_torch_engine_out_of_memory_splits_batch():
    engine = TorchEngine(
        SMALL_DEFAULT_CONFIG, create_random_weights(SMALL_DEFAULT_CONFIG), "cpu", 1
    )

    def limit_memory(_network, arguments):
        if arguments[0].numel() > 50:
            raise torch.OutOfMemoryError

    engine.network.register_forward_pre_hook(limit_memory)
    tokens = generate_tokens(*[20] * 9, 45, 3)
    expected = get_engine(SMALL_DEFAULT_CONFIG, "numpy").compute_logits(tokens)
    np.testing.assert_allclose(engine.compute_logits(tokens), expected, atol=1e-5)
    with pytest.raises(torch.OutOfMemoryError):
        engine.compute_logits(generate_tokens(51, 2))


def test_torch_engine_does_not_pad_short_texts_to_longest():
    engine = TorchEngine(
        SMALL_DEFAULT_CONFIG, create_random_weights(SMALL_DEFAULT_CONFIG), "cpu", 1
    )
    token_counts = []
    engine.network.register_forward_pre_hook(lambda _, ids: token_counts.append(ids[0].numel()))
    engine.compute_logits(generate_tokens(*[3] * 1023, 10_000))
    assert sum(token_counts) == 3 * 1023 + 10_000


@pytest.mark.parametrize("name", ["kernel", "torch", "numpy"])
def test_engine_memory_is_stable_over_varied_batches(name):
    process = subprocess.run(
        [sys.executable, "-m", "tests.memory_stress", name],
        cwd=PROJECT_ROOT,
        capture_output=True,
        check=True,
    )
    halfway_mb, final_mb = map(float, process.stdout.split())
    assert final_mb < halfway_mb + 5  # 1 kB for each batch.


@pytest.mark.skipif(get_gpu_count(), reason="there is a GPU")
def test_load_rejects_missing_gpu():
    with pytest.raises(StarcastError, match="`device` matches no GPU"):
        Predictor.load(device="cuda")


def test_resolve_device_rejects_index_with_leading_zero():
    """torch cannot parse such an index."""
    with pytest.raises(StarcastError, match="must be auto, cpu, cuda or cuda:N"):
        resolve_device("cuda:00", "auto")


def test_resolve_device_without_torch_logs_one_line(monkeypatch, caplog):
    monkeypatch.setattr("starcast.model.engines.get_gpu_count", lambda: 1)
    monkeypatch.setattr("starcast.model.engines.find_spec", lambda _: None)
    assert resolve_device("auto", "auto") == ("cpu", "kernel")
    assert [".[gpu]" in message for message in caplog.messages] == [True]


@pytest.fixture
def unsupported_gpu(monkeypatch):
    """On a card that it has no code for, torch warns and then fails at the first use."""

    def create_lstm(*_, **__):
        warnings.warn("Tesla P100 with CUDA capability sm_60\nis not compatible", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, consider")

    monkeypatch.setattr("starcast.model.engines.get_gpu_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.nn.LSTM", create_lstm)


@pytest.mark.usefixtures("unsupported_gpu")
def test_resolve_device_auto_skips_unsupported_gpu(caplog):
    assert resolve_device("auto", "auto") == ("cpu", "kernel")
    [message] = caplog.messages
    assert "(CUDA error: no kernel image is available): install" in message


@pytest.mark.usefixtures("unsupported_gpu")
def test_resolve_device_rejects_unsupported_gpu():
    with pytest.raises(StarcastError, match=r"no kernel image is available\).*use cpu"):
        resolve_device("cuda", "auto")
