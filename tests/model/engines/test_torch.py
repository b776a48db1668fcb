"""The tests of the GPU engine that run without a GPU."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch

from starcast import Predictor, StarcastError
from starcast.model import network as network_module
from starcast.model.engines.torch import TorchEngine
from starcast.model.network import Network
from tests.factories import SMALL_CLASSIC_CONFIG, SMALL_DEFAULT_CONFIG, create_random_weights
from tests.model.engines.factories import generate_tokens, get_engine

parametrize_configs = pytest.mark.parametrize(
    "config", [SMALL_DEFAULT_CONFIG, SMALL_CLASSIC_CONFIG], ids=["default", "classic"]
)


@parametrize_configs
@pytest.mark.parametrize("is_padded", [True, False])
def test_network_keeps_tensors_on_its_device(config, is_padded):
    """The `meta` device computes nothing, but like a GPU it refuses tensors from the CPU."""
    network = Network.from_weights(config, create_random_weights(config), dropout=0.1).to("meta")
    ids = torch.zeros((6, 3), dtype=torch.long, device="meta")
    lengths = torch.tensor([6, 4, 1], device="meta") if is_padded else None
    vectors = network.embedding.clone().requires_grad_()
    logits = network(ids, lengths, vectors)
    logits.sum().backward()
    assert logits.shape == (3, 5)
    assert all(tensor.grad.is_meta for tensor in [vectors, *network.parameters()])


@parametrize_configs
@pytest.mark.parametrize("lengths", [(23,), (0, 14, 0), (23, 7, 8, 1)], ids=str)
@pytest.mark.parametrize("max_steps", [7, 100])
def test_torch_engine_chunks_text_over_cudnn_limit(config, lengths, max_steps, monkeypatch):
    monkeypatch.setattr(network_module, "_CUDNN_MAX_STEPS", max_steps)
    engine = get_engine(config, "torch")
    tokens = generate_tokens(*lengths)
    step_counts = []
    with engine.network.stacks[0].register_forward_pre_hook(
        lambda _, x: step_counts.append(len(x[0]))
    ):
        logits = engine.compute_logits(tokens)
    assert max(step_counts) == min(max_steps, max(lengths))
    np.testing.assert_allclose(
        logits, get_engine(config, "numpy").compute_logits(tokens), atol=1e-5
    )


@pytest.mark.parametrize("fault", [torch.zeros_like, torch.neg, lambda states: states * torch.nan])
def test_torch_engine_rejects_faulty_device(fault, monkeypatch):
    original_forward = torch.nn.LSTM.forward
    monkeypatch.setattr(
        torch.nn.LSTM, "forward", lambda *args: (fault(original_forward(*args)[0]), None)
    )
    with pytest.raises(StarcastError, match="incorrect logits"):
        Predictor.load(device="cpu", engine="torch")


@pytest.mark.parametrize("model_count", [1, 2], ids=["one model", "during a reload"])
def test_torch_engine_serializes_device_access(model_count):
    """The device has capacity for 50 tokens. A text of 45 fits only by itself."""
    weights = create_random_weights(SMALL_DEFAULT_CONFIG)
    allocations = []
    barrier = Barrier(2)
    engines = [TorchEngine(SMALL_DEFAULT_CONFIG, weights, "cpu", 1) for _ in range(model_count)]

    def allocate_tokens(_network, arguments):
        if sum(allocations) + arguments[0].numel() > 50:
            raise torch.OutOfMemoryError
        allocations.append(arguments[0].numel())
        time.sleep(0.02)  # Yield to the other thread.

    for engine in engines:
        engine.network.register_forward_pre_hook(allocate_tokens)
        engine.network.register_forward_hook(
            lambda _, args, __: allocations.remove(args[0].numel())
        )

    def check_logits(engine, tokens):
        expected = get_engine(SMALL_DEFAULT_CONFIG, "numpy").compute_logits(tokens)
        barrier.wait()
        np.testing.assert_allclose(engine.compute_logits(tokens), expected, atol=1e-5)

    batches = generate_tokens(20, 45, 3, 20), generate_tokens(44, 9, 0, 44)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(check_logits, [engines[0], engines[-1]], batches))


def test_torch_engine_releases_lock_after_exception():
    engine = TorchEngine(
        SMALL_DEFAULT_CONFIG, create_random_weights(SMALL_DEFAULT_CONFIG), "cpu", 1
    )
    tokens = generate_tokens(4, 2)
    expected = engine.compute_logits(tokens)
    with (
        engine.network.register_forward_pre_hook(lambda *_: 1 / 0),
        pytest.raises(ZeroDivisionError),
    ):
        engine.compute_logits(tokens)
    np.testing.assert_array_equal(engine.compute_logits(tokens), expected)


@pytest.mark.parametrize("lengths", [None, [70_000, 69_000]], ids=["unpadded", "is_padded"])
def test_network_float16_mean_does_not_overflow(lengths, monkeypatch):
    def forward_saturated(_lstm, inputs, state):
        return inputs.new_ones(*inputs.shape[:2], SMALL_DEFAULT_CONFIG.hidden), state

    weights = create_random_weights(SMALL_DEFAULT_CONFIG)
    network = TorchEngine(SMALL_DEFAULT_CONFIG, weights, "cpu", 1, use_float16=True).network
    monkeypatch.setattr(torch.nn.LSTM, "forward", forward_saturated)
    ids = torch.zeros((70_000, 2), dtype=torch.long)
    torch.testing.assert_close(network(ids, lengths and torch.tensor(lengths)), network(ids[:1]))
