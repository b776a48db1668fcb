"""The kernel keeps a table for the common words only, and computes the others for each batch."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.model.config import ModelConfig
from starcast.model.engines.kernel import engine as kernel
from starcast.model.engines.kernel.engine import KernelEngine
from starcast.model.text.tokens import Tokens
from tests.factories import SMALL_CLASSIC_CONFIG, SMALL_DEFAULT_CONFIG, create_random_weights
from tests.model.engines.factories import TEXTS, build_tokens, get_engine


@pytest.mark.parametrize(
    "config", [SMALL_DEFAULT_CONFIG, SMALL_CLASSIC_CONFIG], ids=["default", "classic"]
)
@given(texts=TEXTS, table_bytes=st.integers(0, 12_000), pass_bytes=st.integers(1000, 50_000))
def test_kernel_rare_and_cached_words_give_identical_logits(config, texts, table_bytes, pass_bytes):
    expected = get_engine(config, "kernel").compute_logits(build_tokens(texts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "_WORD_TABLE_BYTES", table_bytes)
        patch.setattr(kernel, "_RARE_TABLE_BYTES", pass_bytes)
        engine = KernelEngine(config, create_random_weights(config), 1)
    assert engine.compute_logits(build_tokens(texts)).tobytes() == expected.tobytes()


def test_kernel_converts_every_float16_exactly():
    all_values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    vectors = all_values[np.isfinite(all_values)].reshape(-1, 1)
    config = ModelConfig(1, 16, 1, 2, "pool", (9,))
    tokens = Tokens.from_lengths(
        np.arange(len(vectors), dtype=np.int32), np.ones(len(vectors), int)
    )
    for gain in (1e-4, 1, 1e5):  # Each brings another range of the values to where gates respond.
        weights = create_random_weights(config)
        weights["stacks.0.weight_ih_l0"] *= gain
        float16_engine, float32_engine = (
            KernelEngine(config, weights | {"embedding": vectors.astype(dtype)}, 1)
            for dtype in (np.float16, np.float32)
        )
        assert (
            float16_engine.compute_logits(tokens).tobytes()
            == float32_engine.compute_logits(tokens).tobytes()
        )


def test_kernel_memory_is_bounded_for_large_vocabulary():
    config = ModelConfig(96, 96, 1, 2, "pool", (128,))
    vocab_size = 160_000
    weights = create_random_weights(config) | {
        "embedding": np.full((vocab_size, 96), 0.1, np.float16)
    }
    rare_tokens = Tokens.from_lengths(
        np.arange(60_000, vocab_size, dtype=np.int32), np.full(1000, 100)
    )
    KernelEngine(config, weights | {"embedding": weights["embedding"][:9]}, 1).compute_logits(
        build_tokens([])
    )

    tracemalloc.start()  # It sees the arrays of both NumPy and numba.
    try:
        engine = KernelEngine(config, weights, 2)
        loaded_bytes, load_peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        engine.compute_logits(rare_tokens)
        inference_peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert load_peak_bytes < 80e6
    assert (
        1e6 < inference_peak_bytes - loaded_bytes < 20e6
    )  # The rows of all these words would take 77 MB.
