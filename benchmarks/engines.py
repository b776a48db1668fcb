"""Token ids to logits: the CPU kernel compared with general-purpose runtimes, each tuned."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.kernel_efficiency import benchmark_kernel_efficiency
from benchmarks.runtimes import PRECISIONS, RuntimeConfig, RuntimeEngine, export_checkpoint
from benchmarks.tables import format_ratio, print_table
from benchmarks.timing import ROUND_COUNT, compute_medians, measure_median_seconds, run_interleaved
from benchmarks.workload import Workload
from starcast import Predictor
from starcast.model.engines import Engine
from starcast.model.runtime.hardware import get_cpu_count

# By preset: enough reviews for length sorting to work, and few enough to try every setting.
_BATCHED_TEXT_COUNTS = {"default": 2048, "classic": 512}
_SINGLE_TEXT_COUNTS = {"default": 256, "classic": 48}
_TRIAL_SECONDS = 0.3
_MAX_MEAN_LOGIT_ERROR = 0.1


class EngineBenchmark:
    """Measures engines on one preset, with all texts in one call or one text in each call."""

    def __init__(self, workload: Workload, preset: str, is_batched: bool) -> None:
        checkpoint_path = workload.checkpoint_paths[preset]
        predictor = Predictor.load(checkpoint_path, "cpu")
        text_counts = _BATCHED_TEXT_COUNTS if is_batched else _SINGLE_TEXT_COUNTS
        texts = workload.sample_texts(text_counts[preset])
        text_batches = [texts] if is_batched else [[text] for text in texts]
        self.kernel = predictor.engine
        self.export_directory = export_checkpoint(checkpoint_path, workload.temp_directory)
        self._is_batched = is_batched
        self._text_count = len(texts)
        self._token_batches = list(map(predictor.tokenizer.encode, text_batches))
        self._validation_tokens = predictor.tokenizer.encode(texts[:32])

    def load_engine(self, config: RuntimeConfig) -> Engine:
        """Raise if the runtime's logits differ from the kernel's."""
        tokens = self._validation_tokens
        expected = self.kernel.compute_logits(tokens)
        engine = RuntimeEngine(config, self.export_directory, output_count=expected.shape[1])
        mean_error = np.abs(engine.compute_logits(tokens) - expected)[tokens.lengths > 0].mean()
        if not mean_error < _MAX_MEAN_LOGIT_ERROR:
            raise RuntimeError(f"{config} has a mean logit error of {mean_error:.3f}")
        return engine

    def measure_throughput(self, engine: Engine, seconds: float) -> float:
        """Return reviews a second."""
        return self._text_count / measure_median_seconds(
            lambda: list(map(engine.compute_logits, self._token_batches)), seconds
        )

    def tune_runtimes(self) -> list[RuntimeConfig]:
        """Return each runtime's best precision, threads and batch size, fastest runtime first."""

        @cache
        def run_trial(config: RuntimeConfig) -> float:
            return self.measure_throughput(self.load_engine(config), _TRIAL_SECONDS)

        cpu_count = get_cpu_count()
        best_configs = []
        for runtime, precisions in PRECISIONS.items():
            configs = [RuntimeConfig(runtime, name, thread_count=cpu_count) for name in precisions]
            threaded = max(configs, key=run_trial)
            configs = [threaded, replace(threaded, thread_count=1)]
            if self._is_batched:
                streamed = replace(threaded, thread_count=1, stream_count=cpu_count)
                configs = [
                    replace(config, batch_tokens=batch_tokens)
                    for config in (threaded, streamed)
                    for batch_tokens in (512, 2048, 8192, 32768)
                ]
            best_configs.append(max(configs, key=run_trial))
        return sorted(best_configs, key=run_trial, reverse=True)


def benchmark_engines(workload: Workload) -> None:
    def measure_rows() -> Iterator[list[object]]:
        for preset in workload.checkpoint_paths:
            for mode, is_batched in {"one review": False, "batches": True}.items():
                benchmark = EngineBenchmark(workload, preset, is_batched)
                configs = {config.runtime: config for config in benchmark.tune_runtimes()}
                engines = {name: benchmark.load_engine(configs[name]) for name in PRECISIONS}
                measure = partial(
                    benchmark.measure_throughput, seconds=workload.seconds / ROUND_COUNT
                )
                samples = run_interleaved(
                    {"kernel": partial(measure, benchmark.kernel)}
                    | {name: partial(measure, engine) for name, engine in engines.items()}
                )
                medians = compute_medians(samples)
                cells = [f"{medians[name]:,.0f} ({configs[name].precision})" for name in engines]
                fastest_runtime = max(engines, key=medians.__getitem__)
                ratio = format_ratio(samples["kernel"], samples[fastest_runtime])
                yield [f"`{preset}`, {mode}", medians["kernel"], *cells, ratio]

    header = ["Workload", "Kernel", *PRECISIONS, "Times the fastest runtime"]
    print_table("Engines, reviews a second", header, measure_rows())
    benchmark_kernel_efficiency(workload)
