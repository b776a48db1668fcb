"""The Muon optimizer, and the dtype that a training step computes in."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from starcast.model.network import Network
from starcast.model.training.dataset import Batch
from starcast.model.training.muon import Muon
from starcast.model.training.precision import enable_mixed_precision
from starcast.model.training.presets import DEFAULT
from starcast.model.training.train_step import TrainStep
from tests.factories import SMALL_DEFAULT_CONFIG, create_random_weights


@pytest.mark.parametrize("shape", [(48, 12), (12, 48), (16, 16)], ids=str)
def test_muon_matches_torch_within_rounding(shape):
    torch.manual_seed(0)
    initial = 10 * torch.randn(shape)  # Large weights, so that their decay matters too.
    actual, expected = (initial.clone().requires_grad_() for _ in range(2))
    optimizers = Muon([actual], 0.1), torch.optim.Muon([expected], 0.1, weight_decay=0.01)
    for _ in range(10):
        actual.grad = expected.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - expected).norm() < 0.03 * (expected - initial).norm()


def test_muon_zero_gradient_only_decays_weights():
    matrix = torch.ones(3, 4, requires_grad=True)
    matrix.grad = torch.zeros(3, 4)
    Muon([matrix], 0.1).step()
    torch.testing.assert_close(matrix, torch.full((3, 4), 0.999))


class DtypeRecorder(TorchFunctionMode):
    """Collects the dtype of each tensor that a torch function returns."""

    def __init__(self):
        self.dtypes = set()

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        self.dtypes.add(getattr(result, "dtype", None))
        return result


def mock_cpu_capabilities(monkeypatch, has_bfloat16=True, torch_level="AVX512", **environment):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: torch_level)
    for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"):
        monkeypatch.setenv(name, environment.get(name, ""))


@pytest.mark.parametrize(
    "cpu",
    [
        {"has_bfloat16": False},
        {"torch_level": "AVX2"},
        {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        {"ONEDNN_MAX_CPU_ISA": "avx512_core_vnni"},
        {"DNNL_MAX_CPU_ISA": "AVX512_CORE"},
    ],
    ids=str,
)
def test_train_step_avoids_emulated_bfloat16(cpu, monkeypatch):
    mock_cpu_capabilities(monkeypatch, **cpu)
    train_step = TrainStep(
        Network.from_weights(SMALL_DEFAULT_CONFIG, create_random_weights(SMALL_DEFAULT_CONFIG)),
        DEFAULT,
    )
    ids = np.arange(12).reshape(6, 2)
    offsets = np.zeros((2, 5), np.float32)
    with DtypeRecorder() as recorder:
        train_step.step(Batch(ids, np.array([6, 3]), np.array([0, 4]), offsets), 1.0)
    assert torch.float32 in recorder.dtypes
    assert torch.bfloat16 not in recorder.dtypes


@pytest.mark.parametrize("limit", ["", "ALL", "AVX512_CORE_BF16", "AVX512_CORE_AMX"])
def test_mixed_precision_uses_native_bfloat16_on_cpu_only(limit, monkeypatch):
    mock_cpu_capabilities(monkeypatch, ONEDNN_MAX_CPU_ISA=limit)
    with enable_mixed_precision():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.bfloat16
        assert not torch.is_autocast_enabled("cuda")
