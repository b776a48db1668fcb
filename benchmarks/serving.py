"""Starcast's server: HTTP overhead, scaling with workers, and the latency of each route."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.baseline_servers import ServerConfig, run_baseline_server
from benchmarks.load import (
    SINGLE_REQUEST_CONNECTION_COUNT,
    build_batch_requests,
    build_single_requests,
    send_checked_load,
)
from benchmarks.server_launcher import Server, run_server
from benchmarks.tables import format_ratio, print_table
from benchmarks.timing import compute_medians, run_interleaved
from benchmarks.workload import Workload, split_full_batches
from starcast.model.runtime.hardware import get_cpu_count

WORKER_COUNTS = sorted({1, get_cpu_count()})
MAX_TEXT_COUNT = 1 << 16  # The maximum number of distinct reviews in a load.
V2_INFER_PATH = "/v2/models/starcast/infer"
# For each route, a function that builds the JSON body for a batch of texts.
BODY_BUILDERS: dict[str, Callable[[Sequence[str]], object]] = {
    "/predict": lambda texts: {"texts": texts},
    "/hf": lambda texts: {"inputs": texts},
    "/hf/predict": lambda texts: {"inputs": [[text] for text in texts]},
    V2_INFER_PATH: lambda texts: {
        "inputs": [{"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts}]
    },
}
_MAX_SHORT_TEXT_WORDS = 60


def serve_checkpoint(
    workload: Workload, worker_count: int | None = None
) -> AbstractContextManager[Server]:
    return run_server(
        checkpoint=workload.checkpoint_path, device=workload.device, workers=worker_count
    )


@contextmanager
def serve_worker_variants(checkpoint_path: Path, device: str) -> Iterator[dict[str, Server]]:
    """Run a server with default settings, and one for each other count in `WORKER_COUNTS`."""
    with ExitStack() as stack:
        default_server = stack.enter_context(run_server(checkpoint=checkpoint_path, device=device))
        servers = {"Starcast": default_server}
        for count in WORKER_COUNTS:
            if count != len(default_server.get_workers()):
                servers[f"Starcast, `--workers {count}`"] = stack.enter_context(
                    run_server(checkpoint=checkpoint_path, device=device, workers=count)
                )
        yield servers


def benchmark_overhead(workload: Workload) -> None:
    texts = workload.sample_texts(MAX_TEXT_COUNT)
    bodies = build_single_requests(t for t in texts if len(t.split()) <= _MAX_SHORT_TEXT_WORDS)

    def measure_request_rate(url: str) -> float:
        result = send_checked_load(url, bodies, SINGLE_REQUEST_CONNECTION_COUNT, workload.seconds)
        return result.requests_per_second

    def measure_rows() -> Iterator[list[object]]:
        for worker_count in WORKER_COUNTS:
            metrics = {f"Requests a second, {worker_count} worker(s)": measure_request_rate}
            if worker_count == 1:
                metrics["Median ms, one connection"] = partial(_measure_latency_ms, bodies=bodies)
            with (
                serve_checkpoint(workload, worker_count) as server,
                run_baseline_server("FastAPI", ServerConfig(worker_count=worker_count)) as baseline,
                baseline.resume_processes(),
            ):
                urls = f"{server.url}/predict", baseline.predict_url
                for name, measure in metrics.items():
                    samples = run_interleaved({url: partial(measure, url) for url in urls})
                    medians = compute_medians(samples).values()
                    yield [name, *medians, format_ratio(*samples.values())]

    print_table(
        f"One review of up to {_MAX_SHORT_TEXT_WORDS} words a request",
        ["Metric", "Starcast", "Empty FastAPI", "Ratio"],
        measure_rows(),
    )


def benchmark_workers(workload: Workload) -> None:
    """Few connections are the worst case for load balancing, since each stays on one worker."""
    batch_size = 256
    connection_count = 8
    bodies = build_batch_requests(workload.sample_texts(MAX_TEXT_COUNT), batch_size)

    def measure_throughput(server: Server) -> float:
        url = f"{server.url}/predict"
        result = send_checked_load(url, bodies, connection_count, workload.seconds)
        return batch_size * result.requests_per_second

    with serve_checkpoint(workload, 1) as one_worker, serve_checkpoint(workload, 2) as two_workers:
        servers = {1: one_worker, 2: two_workers}
        samples = run_interleaved({n: partial(measure_throughput, s) for n, s in servers.items()})
    print_table(
        f"Reviews a second, {batch_size} a request on {connection_count} connections",
        ["One worker", "Two workers", "Ratio"],
        [[*compute_medians(samples).values(), format_ratio(samples[2], samples[1])]],
    )


def benchmark_routes(workload: Workload) -> None:
    texts = workload.sample_texts(1 << 13)
    batch_sizes = 1, 100, 1000
    text_lengths = 500, 5000, 50_000
    with serve_checkpoint(workload) as server:

        def measure_batch_latency_ms(path: str, batch_size: int) -> float:
            bodies = list(map(BODY_BUILDERS[path], split_full_batches(texts, batch_size)))
            return _measure_latency_ms(server.url + path, bodies, workload.seconds)

        def measure_text_latency_ms(path: str, char_count: int) -> float:
            bodies = build_single_requests(split_full_batches(" ".join(texts), char_count)[:100])
            return _measure_latency_ms(server.url + path, bodies, workload.seconds)

        print_table(
            "Median ms by reviews in a request",
            ["Route", *map(str, batch_sizes)],
            ([p, *(measure_batch_latency_ms(p, n) for n in batch_sizes)] for p in BODY_BUILDERS),
        )
        print_table(
            "Median ms by characters in a text",
            ["Route", *map(str, text_lengths)],
            (
                [path, *(measure_text_latency_ms(path, length) for length in text_lengths)]
                for path in ("/predict", "/explain")
            ),
        )


def _measure_latency_ms(url: str, bodies: Sequence[object], seconds: float = 1) -> float:
    return send_checked_load(url, bodies, 1, seconds).median_ms
