"""Selects BERT's fastest runtime and settings, among those that keep its accuracy."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.baseline_models import BaselineModel, bert
from benchmarks.runtimes import RuntimeConfig
from benchmarks.tables import print_table
from benchmarks.timing import measure_seconds, run_interleaved
from benchmarks.workload import Workload
from starcast.model.runtime.hardware import get_cpu_count
from starcast.model.training.precision import cpu_has_bfloat16
from starcast.model.types import Int64Array

_MAX_ACCURACY_LOSS = 0.005  # Relative to float32.
_RUNTIME_TRIAL_TEXT_COUNT = 96
# The settings trial repeats a few texts, so that batches fill as they would in a large file.
_SETTINGS_TRIAL_TEXT_COUNT = 6
_SETTINGS_TRIAL_REPEAT_COUNT = 8
# The first entry of each list is the float32 reference.
_CPU_RUNTIMES = [
    ("OpenVINO", "f32"),
    ("torch", "bf16"),
    ("OpenVINO", "bf16"),
    ("ONNX Runtime", "int8"),
    ("OpenVINO", "int8"),
]
_GPU_RUNTIMES = [("torch", "float32"), ("torch", "bf16")]


@dataclass(frozen=True)
class _TrialResult:
    config: RuntimeConfig
    throughput: float  # Reviews a second.
    stars: Int64Array


def create_default_config(workload: Workload, runtime: str, precision: str) -> RuntimeConfig:
    """Return the settings that the trials start from."""
    if workload.device == "cpu":
        return RuntimeConfig(runtime, precision, stream_count=get_cpu_count(), batch_tokens=512)
    return RuntimeConfig(runtime, precision, batch_tokens=8192)


@cache
def find_fastest_config(workload: Workload) -> RuntimeConfig:
    """Run the runtime trial and the settings trial, and print their tables."""
    fastest, *others = _rank_accurate_runtimes(workload)
    # The second runtime is timed again, since noise may have decided the first trial.
    configs = [*_list_config_variants(workload, fastest), *others[:1]]
    texts = workload.sample_texts(_SETTINGS_TRIAL_TEXT_COUNT) * _SETTINGS_TRIAL_REPEAT_COUNT
    measurements = {
        config: partial(measure_throughput, bert.load_model(workload, config), texts)
        for config in configs
    }
    # The maximum of two rounds, since OpenVINO compiles code for each new input shape.
    samples = run_interleaved(measurements, round_count=2)
    throughputs = {config: max(values) for config, values in samples.items()}
    print_table(
        f"BERT's settings, on {len(texts)} reviews",
        ["Runtime", "Settings", "Reviews a second"],
        ([config, config.format_settings(), throughputs[config]] for config in configs),
    )
    return max(configs, key=lambda config: throughputs[config])


def measure_throughput(model: BaselineModel, texts: list[str]) -> float:
    return len(texts) / measure_seconds(lambda: model(texts))


def _rank_accurate_runtimes(workload: Workload) -> list[RuntimeConfig]:
    """Return the runtimes with no significant loss of accuracy, fastest first."""
    indices = workload.sample_indices(_RUNTIME_TRIAL_TEXT_COUNT)
    texts = workload.sample_texts(_RUNTIME_TRIAL_TEXT_COUNT)
    labels = np.array(workload.reviews.stars)[indices]

    def run_trial(runtime: str, precision: str) -> _TrialResult:
        config = create_default_config(workload, runtime, precision)
        model = bert.load_model(workload, config)
        model(texts[:4])  # Warm-up.
        outputs = []
        seconds = measure_seconds(lambda: outputs.append(model(texts)))
        return _TrialResult(config, len(texts) / seconds, outputs[0].argmax(axis=1) + 1)

    runtimes = _GPU_RUNTIMES
    if workload.device == "cpu":  # Emulated bfloat16 is slower than float32.
        runtimes = [names for names in _CPU_RUNTIMES if "bf16" not in names or cpu_has_bfloat16()]
    results = [run_trial(*names) for names in runtimes]
    reference_stars = results[0].stars
    rows = []
    accepted_configs = []
    for result in sorted(results, key=lambda result: result.throughput, reverse=True):
        is_rejected = _has_significant_loss(result.stars == labels, reference_stars == labels)
        percentages = [f"{np.mean(result.stars == s):.1%}" for s in (labels, reference_stars)]
        rejected_cell = "yes" if is_rejected else "no"
        rows.append([result.config, result.throughput, *percentages, rejected_cell])
        if not is_rejected:
            accepted_configs.append(result.config)
    header = ["Runtime", "Reviews a second", "Exact", "Same star as float32", "Rejected"]
    print_table(f"BERT's runtimes, on {len(texts)} reviews", header, rows)
    return accepted_configs


def _has_significant_loss(
    is_correct: NDArray[np.bool_], is_reference_correct: NDArray[np.bool_]
) -> bool:
    """Test whether the paired loss exceeds `_MAX_ACCURACY_LOSS` by two standard errors."""
    losses = is_reference_correct.astype(float) - is_correct
    standard_error = losses.std(ddof=1) / len(losses) ** 0.5
    return bool(losses.mean() - 2 * standard_error > _MAX_ACCURACY_LOSS)


def _list_config_variants(workload: Workload, config: RuntimeConfig) -> list[RuntimeConfig]:
    large_batches = replace(config, batch_tokens=4 * config.batch_tokens)
    if workload.device != "cpu":
        return [config, large_batches]
    single_stream = replace(config, stream_count=1, thread_count=get_cpu_count())
    return [replace(config, batch_tokens=1), config, large_batches, single_stream]
