"""Starcast's throughput over HTTP, compared with BERT's and fastText's in process."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks.baseline_models import bert, bert_tuning, fasttext
from benchmarks.load import BATCH_SIZE, build_batch_requests, send_checked_load
from benchmarks.runtimes import NUMBA_AVX2_ENVIRONMENT, has_vnni
from benchmarks.server_launcher import Server, run_server
from benchmarks.serving import serve_worker_variants
from benchmarks.tables import format_ratio, print_table
from benchmarks.timing import ROUND_COUNT, compute_medians, run_interleaved
from benchmarks.workload import Workload

# A few hundred repeated reviews would stay in the CPU cache, and inflate the fast models' results.
_TEXT_COUNT = 8192
_BERT_TEXT_COUNT = 192  # BERT is too slow for all the reviews, so it gets a stratified sample.
_CONNECTION_COUNT = 16
_AVX2_SERVER_NAME = "Starcast, compiled for AVX2 only"


def benchmark_throughput(workload: Workload) -> dict[str, float]:
    """Print the tables, and return each model's reviews a second."""
    texts = workload.sample_texts(_TEXT_COUNT)
    bodies = build_batch_requests(texts)
    stride = len(texts) // _BERT_TEXT_COUNT
    bert_texts = sorted(texts, key=len)[stride // 2 :: stride]
    bert_config = bert_tuning.find_fastest_config(workload)
    bert_model = bert.load_model(workload, bert_config)
    bert_model(bert_texts)  # The runtime may compile code for each input shape.

    def measure_server_throughput(server: Server, seconds: float) -> float:
        result = send_checked_load(f"{server.url}/predict", bodies, _CONNECTION_COUNT, seconds)
        return BATCH_SIZE * result.requests_per_second

    measurements: dict[str, Callable[[], float]] = {}
    with ExitStack() as stack:
        checkpoint_path = workload.checkpoint_path
        servers = stack.enter_context(serve_worker_variants(checkpoint_path, workload.device))
        if workload.device == "cpu" and has_vnni():
            servers[_AVX2_SERVER_NAME] = stack.enter_context(
                run_server(checkpoint=checkpoint_path, device="cpu", env=NUMBA_AVX2_ENVIRONMENT)
            )
        for name, server in servers.items():
            measure_server_throughput(server, seconds=1)  # Warm-up.
            measurements[name] = partial(measure_server_throughput, server, workload.seconds)
        measurements["BERT"] = partial(bert_tuning.measure_throughput, bert_model, bert_texts)
        if workload.training_paths:
            model_directory = fasttext.train_model(workload.training_paths)
            measurements["fastText"] = stack.enter_context(
                fasttext.start_process_pool(model_directory, texts, workload.seconds)
            )
        samples = run_interleaved(measurements)

    medians = compute_medians(samples)
    ratios = {name: format_ratio(values, samples["BERT"]) for name, values in samples.items()}
    ratios |= {"BERT": "1", _AVX2_SERVER_NAME: ""}  # BERT is not restricted to AVX2.
    print_table(
        f"Throughput, median of {ROUND_COUNT} rounds on {len(texts):,} reviews",
        ["Model", "Reviews a second", "Times BERT"],
        ([name, medians[name], ratios[name]] for name in medians),
    )
    mean_token_count = statistics.mean(map(len, bert.encode_texts(bert_texts)))
    print(
        f"\nBERT ran in {bert_config} ({bert_config.format_settings()}), "
        f"on {len(bert_texts)} reviews with a mean of {mean_token_count:.0f} tokens."
    )
    return medians
