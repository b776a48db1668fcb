"""Starcast's server compared with mosec, LitServe and FastAPI, each tuned by coordinate search."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.baseline_servers import BaselineServer, ServerConfig, run_baseline_server
from benchmarks.engines import EngineBenchmark
from benchmarks.load import (
    SINGLE_REQUEST_CONNECTION_COUNT,
    build_single_requests,
    send_checked_load,
)
from benchmarks.serving import MAX_TEXT_COUNT, WORKER_COUNTS, serve_worker_variants
from benchmarks.tables import format_ratio, print_table
from benchmarks.timing import compute_medians, run_interleaved
from benchmarks.workload import Workload
from starcast.model.runtime.hardware import get_cpu_count

Trial = list[dict[str, Any]]  # Each candidate overrides some fields of a `ServerConfig`.

_TRIAL_ROUND_COUNT = 3
_PARALLELISM_TRIAL: Trial = [
    {"worker_count": get_cpu_count(), "thread_count": 1},
    {"worker_count": 1, "thread_count": 1},
    {"worker_count": 1, "thread_count": get_cpu_count()},
]
# Each trial starts from the best candidate of the previous one.
_TRIALS: dict[str, list[Trial]] = {
    "mosec": [
        _PARALLELISM_TRIAL,
        [{"batch_size": size} for size in (8, 16, 32, 64)],
        [{"batch_timeout_ms": ms} for ms in (1, 3, 10)],  # To mosec, 0 means its default of 10.
        [{"batch_tokens": count} for count in (256, 1024, 4096)],
    ],
    "LitServe": [
        [
            {"fast_queue": fast_queue, "api_server_count": count}
            for fast_queue in (True, False)
            for count in WORKER_COUNTS
        ],
        _PARALLELISM_TRIAL,
        [{"batch_size": size} for size in (16, 32, 64)],
        [{"batch_timeout_ms": ms} for ms in (0, 3, 10)],
    ],
    "FastAPI": [_PARALLELISM_TRIAL],
}


def benchmark_servers(workload: Workload) -> None:
    bodies = build_single_requests(workload.sample_texts(MAX_TEXT_COUNT))
    for preset in workload.checkpoint_paths:
        _compare_servers(workload, preset, _tune_servers(workload, preset, bodies), bodies)


def _compare_servers(
    workload: Workload, preset: str, configs: dict[str, ServerConfig], bodies: Sequence[object]
) -> None:
    measurements: dict[str, Callable[[float], float]] = {}
    with ExitStack() as stack:
        checkpoint_path = workload.checkpoint_paths[preset]
        servers = stack.enter_context(serve_worker_variants(checkpoint_path, "cpu"))
        for name, server in servers.items():
            measurements[name] = partial(_measure_request_rate, f"{server.url}/predict", bodies)
        for name, config in configs.items():
            baseline = stack.enter_context(run_baseline_server(name, config))
            measurements[name] = partial(_measure_baseline_rate, baseline, bodies)
        for measure in measurements.values():
            measure(1)  # Warm-up.
        samples = run_interleaved(
            {name: partial(measure, workload.seconds) for name, measure in measurements.items()}
        )

    medians = compute_medians(samples)
    best_baseline = max(configs, key=lambda name: medians[name])
    print_table(
        f"One review a request, {SINGLE_REQUEST_CONNECTION_COUNT} connections, preset `{preset}`",
        ["Server", "Requests a second", f"Times {best_baseline}"],
        ([n, medians[n], format_ratio(samples[n], samples[best_baseline])] for n in samples),
    )
    print_table(
        "Tuned settings",
        ["Server", "Settings"],
        ([name, _format_config(name, config)] for name, config in configs.items()),
    )


def _tune_servers(
    workload: Workload, preset: str, bodies: Sequence[object]
) -> dict[str, ServerConfig]:
    # Dynamic batches are small, so the best runtime for single texts or for batches may win.
    runtime_trial: Trial = []
    for is_batched in (False, True):
        engine_benchmark = EngineBenchmark(workload, preset, is_batched)
        fastest = engine_benchmark.tune_runtimes()[0]
        candidate = {"runtime": fastest.runtime, "precision": fastest.precision}
        if candidate not in runtime_trial:
            runtime_trial.append(candidate)
    initial_config = ServerConfig(str(engine_benchmark.export_directory), **runtime_trial[0])
    final_trials = [runtime_trial] if len(runtime_trial) > 1 else []
    return {
        name: _tune_server(name, initial_config, trials + final_trials, bodies)
        for name, trials in _TRIALS.items()
    }


def _tune_server(
    name: str, best_config: ServerConfig, trials: list[Trial], bodies: Sequence[object]
) -> ServerConfig:
    """Each trial interleaves one-second runs of its candidates."""
    rows = []
    for trial in trials:
        configs = list(dict.fromkeys(replace(best_config, **overrides) for overrides in trial))
        with ExitStack() as stack:
            measurements = {}
            for config in configs:
                server = stack.enter_context(run_baseline_server(name, config))
                measurements[config] = partial(_measure_baseline_rate, server, bodies, 1)
            samples = run_interleaved(measurements, _TRIAL_ROUND_COUNT)
        rates = np.array(list(samples.values()))  # (candidate, round)
        # Dividing by the mean of each round cancels drift in CPU speed.
        scores = np.median(rates / rates.mean(axis=0), axis=1)
        for config, rate, score in zip(configs, np.median(rates, axis=1), scores, strict=True):
            rows.append([_format_config(name, config), rate, score])
        best_config = configs[scores.argmax()]
    print_table(f"{name}'s trials", ["Settings", "Requests a second", "Times the mean"], rows)
    return best_config


def _format_config(name: str, config: ServerConfig) -> str:
    tuned_fields = dict.fromkeys(field for trial in _TRIALS[name] for field in trial[0])
    assignments = (f"{field}={getattr(config, field)}" for field in tuned_fields)
    return ", ".join([f"{config.runtime} {config.precision}", *assignments])


def _measure_request_rate(url: str, bodies: Sequence[object], seconds: float) -> float:
    result = send_checked_load(url, bodies, SINGLE_REQUEST_CONNECTION_COUNT, seconds)
    return result.requests_per_second


def _measure_baseline_rate(
    server: BaselineServer, bodies: Sequence[object], seconds: float
) -> float:
    with server.resume_processes():
        return _measure_request_rate(server.predict_url, bodies, seconds)
