"""The kernel single_logits. This file needs no torch, so it also runs under an emulator."""

import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features

from starcast.model.engines import create_engine
from starcast.model.engines.kernel import engine as kernel
from starcast.model.engines.kernel import layout, simd
from starcast.model.engines.kernel.dot_product import STATE_DTYPE
from starcast.model.engines.kernel.engine import KernelEngine
from starcast.model.engines.kernel.matmul import multiply_states
from starcast.model.engines.kernel.simd import UINT8_ZERO_POINT
from starcast.model.runtime.jit import jit_cached
from tests.factories import (
    SMALL_CLASSIC_CONFIG,
    SMALL_DEFAULT_CONFIG,
    create_random_weights,
)
from tests.model.engines.factories import TEXTS, build_tokens, generate_tokens, get_engine
from tests.servers import PROJECT_ROOT


@jit_cached
def run_matmul(states, row_count, matrix, sums):
    multiply_states(
        simd.get_pointer(states, 0), row_count, matrix, False, simd.get_pointer(sums, 0)
    )


@pytest.mark.parametrize("row_count", [1, 4, 7])
def test_matmul_is_exact_at_range_limits(row_count):
    rng = np.random.default_rng(0)
    hidden_size = 48
    weights = rng.choice([-127, 127, -3, 50], (hidden_size, 4 * hidden_size)).astype(np.float32)
    weights[0] = 127  # Now each column's scale leaves its weights as they are.
    matrix = layout.quantize_matrix(weights, np.zeros(4 * hidden_size, np.float32))
    states = rng.choice([-127, 127, 0, 9], (row_count, hidden_size))
    stored_states = (states + (UINT8_ZERO_POINT if STATE_DTYPE is np.uint8 else 0)).astype(
        STATE_DTYPE
    )
    sums = np.zeros((row_count, 4 * hidden_size), np.int32)
    run_matmul(stored_states, row_count, matrix, sums)
    sums_by_gate = sums.reshape(row_count, -1, 4, simd.LANES).swapaxes(1, 2).reshape(row_count, -1)
    assert (sums_by_gate == states @ weights.astype(int)).all()


@pytest.mark.parametrize(
    "config", [SMALL_DEFAULT_CONFIG, SMALL_CLASSIC_CONFIG], ids=["default", "classic"]
)
def test_kernel_matches_reference_with_more_texts_than_slots(config):
    tokens = generate_tokens(*range(1, 71))
    expected = get_engine(config, "numpy").compute_logits(tokens)
    np.testing.assert_allclose(
        get_engine(config, "kernel").compute_logits(tokens), expected, atol=0.02
    )


@pytest.mark.parametrize(
    "config", [SMALL_DEFAULT_CONFIG, SMALL_CLASSIC_CONFIG], ids=["default", "classic"]
)
@given(texts=TEXTS, thread_count=st.integers(1, 5))
def test_kernel_is_bitwise_independent_of_batch_and_threads(config, texts, thread_count):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "_MIN_PRODUCTS_PER_THREAD", 1)
        patch.setattr(kernel, "_UPPER_TABLE_BYTES", 50_000)
        batched_logits = KernelEngine(
            config, create_random_weights(config), thread_count
        ).compute_logits(build_tokens(texts))
    single_logits = [
        get_engine(config, "kernel").compute_logits(build_tokens([text]))[0] for text in texts
    ]
    assert batched_logits.tobytes() == np.array(single_logits).tobytes()


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 processors"
)
@pytest.mark.parametrize(
    ("cpu", "features", "tolerance"),
    [
        ("skylake-avx512", "+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl", 0),
        ("haswell", "+avx2,+fma,+avxvnni", 0),
        ("haswell", "+avx2,+fma", 0),
        ("generic", "", 0.005),  # Without fused multiply-add, floats round differently.
    ],
    ids=["AVX-512 without VNNI", "AVX-VNNI", "AVX2", "SSE2"],
)
def test_kernel_matches_on_other_instruction_sets(cpu, features, tolerance, tmp_path):
    if not all(get_host_cpu_features().get(name) for name in re.findall(r"\w+", features)):
        pytest.skip("this processor cannot run that code")
    script = f"""
import sys, numpy
from starcast.model.engines.kernel import dot_product
from tests.factories import SMALL_CLASSIC_CONFIG
from tests.model.engines.factories import generate_tokens, get_engine

assert (dot_product.INSTRUCTION == "vnni") == {"vnni" in features}
logits = get_engine(SMALL_CLASSIC_CONFIG, "kernel").compute_logits(generate_tokens(*range(1, 21)))
numpy.save(sys.argv[1], logits)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "logits.npy"],
        env=environment,
        cwd=PROJECT_ROOT,
        check=True,
    )
    tokens = generate_tokens(*range(1, 21))
    expected = get_engine(SMALL_CLASSIC_CONFIG, "kernel").compute_logits(tokens)
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("gain", [10, 1000])
def test_kernel_matches_reference_with_saturated_gates(gain):
    weights = create_random_weights(SMALL_DEFAULT_CONFIG)
    for name in weights:
        weights[name] *= gain if "bias_ih" in name else 1
    tokens = generate_tokens(2000, 3)
    kernel_logits, expected = (
        create_engine(SMALL_DEFAULT_CONFIG, weights, "cpu", name, 1).compute_logits(tokens)
        for name in ("kernel", "numpy")
    )
    np.testing.assert_allclose(kernel_logits, expected, atol=0.02)


def test_share_arrays_keeps_logits_and_compiled_signatures():
    weights = create_random_weights(SMALL_DEFAULT_CONFIG)
    weights["embedding"] = weights["embedding"].astype(np.float16)
    engine = KernelEngine(SMALL_DEFAULT_CONFIG, weights, 1)
    tokens = generate_tokens(5, 9)
    expected = engine.compute_logits(tokens)
    signature_count = len(kernel.run_network.signatures)
    copies = []

    def copy_array(array):
        copies.append(array.copy())
        return copies[-1]

    engine.share_arrays(copy_array)
    np.testing.assert_array_equal(engine.compute_logits(tokens), expected)
    assert len(kernel.run_network.signatures) == signature_count
    copies[-1].fill(0)
    assert not np.array_equal(engine.compute_logits(tokens), expected)
