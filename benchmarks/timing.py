"""Timers, and interleaved rounds for comparisons."""

import statistics
import time
from collections.abc import Callable, Mapping

ROUND_COUNT = 5


def measure_seconds(func: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    func()
    return time.perf_counter() - start_time


def measure_median_seconds(func: Callable[[], object], total_seconds: float) -> float:
    """Call `func` repeatedly for at least `total_seconds`, and return its median duration."""
    durations = [measure_seconds(func)]
    while sum(durations) < total_seconds:
        durations.append(measure_seconds(func))
    return statistics.median(durations)


def run_interleaved[Key](
    measurements: Mapping[Key, Callable[[], float]], round_count: int = ROUND_COUNT
) -> dict[Key, list[float]]:
    """Run every measurement once in each round, so that drift in CPU speed affects all equally."""
    rounds = [{key: measure() for key, measure in measurements.items()} for _ in range(round_count)]
    return {key: [results[key] for results in rounds] for key in measurements}


def compute_medians[Key](samples: Mapping[Key, list[float]]) -> dict[Key, float]:
    return {key: statistics.median(values) for key, values in samples.items()}
