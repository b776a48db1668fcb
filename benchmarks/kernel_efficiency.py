"""The kernel's throughput on one core, as a fraction of the core's peak integer throughput."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.isolation import run_in_subprocess
from benchmarks.runtimes import NUMBA_AVX2_ENVIRONMENT, has_vnni
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_seconds
from benchmarks.workload import Workload
from starcast import Predictor
from starcast.model.checkpoint import Checkpoint
from starcast.model.config import ModelConfig
from starcast.model.engines.kernel import dot_product, simd
from starcast.model.runtime.jit import jit_cached

_TEXT_COUNT = 4096
_STATE_COUNT = 1024
_ITERATION_COUNT = 100_000


def benchmark_kernel_efficiency(workload: Workload) -> None:
    texts = workload.sample_texts(_TEXT_COUNT)

    def measure_rows() -> Iterator[list[object]]:
        peak_rate = _measure_peak_multiply_rate()
        yield ["Peak integer multiplications a second, in billions", peak_rate / 1e9]
        for preset, checkpoint_path in workload.checkpoint_paths.items():
            token_rate = _measure_token_rate(checkpoint_path, texts)
            config = Checkpoint.load(checkpoint_path).metadata.shape
            efficiency = token_rate * _count_token_multiplications(config) / peak_rate
            yield [f"`{preset}`: tokens a second", token_rate]
            yield [f"`{preset}`: fraction of the peak", f"{efficiency:.0%}"]
            if has_vnni():
                avx2_rate = run_in_subprocess(
                    NUMBA_AVX2_ENVIRONMENT, _measure_token_rate, checkpoint_path, texts
                )
                yield [f"`{preset}`: tokens a second, compiled for AVX2 only", avx2_rate]

    print_table("The kernel on one core", ["Metric", "Value"], measure_rows())


def _measure_token_rate(checkpoint_path: Path, texts: list[str]) -> float:
    predictor = Predictor.load(checkpoint_path, "cpu", threads=1)
    tokens = predictor.tokenizer.encode(texts)
    seconds = measure_median_seconds(lambda: predictor.engine.compute_logits(tokens), 2)
    return len(tokens.ids) / seconds


def _count_token_multiplications(config: ModelConfig) -> int:
    """The first layer's input product is a table lookup, so it is not counted."""
    return config.directions * (2 * config.layers - 1) * 4 * config.hidden**2


def _measure_peak_multiply_rate() -> float:
    states = np.ones(_STATE_COUNT, dot_product.STATE_DTYPE)
    weights = np.ones(dot_product.COLUMN_COUNT * dot_product.GROUP_SIZE, dot_product.WEIGHT_DTYPE)
    sums = np.zeros(4 * dot_product.COLUMN_COUNT, np.int32)
    _run_multiply_loop(states, weights, sums)  # Compiles the loop.
    seconds = measure_median_seconds(lambda: _run_multiply_loop(states, weights, sums), 1)
    return _ITERATION_COUNT * _STATE_COUNT * dot_product.COLUMN_COUNT / seconds


@jit_cached
def _run_multiply_loop(states: NDArray[Any], weights: NDArray[Any], sums: NDArray[Any]) -> None:
    """Run only the kernel's multiply instruction, on four independent accumulators."""
    group_size = dot_product.GROUP_SIZE
    sums_0 = sums_1 = sums_2 = sums_3 = dot_product.load_sums(sums, 0)
    for _ in range(_ITERATION_COUNT):
        for offset in range(0, _STATE_COUNT, 4 * group_size):
            sums_0 = dot_product.add_products(states, offset, weights, 0, sums_0)
            sums_1 = dot_product.add_products(states, offset + group_size, weights, 0, sums_1)
            sums_2 = dot_product.add_products(states, offset + 2 * group_size, weights, 0, sums_2)
            sums_3 = dot_product.add_products(states, offset + 3 * group_size, weights, 0, sums_3)
    simd.store(sums, 0, sums_0 + sums_1 + sums_2 + sums_3)
