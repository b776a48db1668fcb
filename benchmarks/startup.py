"""Start-up time with an empty and a populated compilation cache, and the server's memory."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.load import build_batch_requests, send_checked_load
from benchmarks.server_launcher import STARCAST_COMMAND, run_server
from benchmarks.serving import serve_checkpoint
from benchmarks.tables import print_table
from benchmarks.timing import measure_seconds
from benchmarks.workload import Workload

_CACHED_RUN_COUNT = 3
_CONNECTION_COUNT = 16


def benchmark_startup(workload: Workload) -> None:
    def measure_predict_seconds(cache_directory: str) -> float:
        options = ["--checkpoint", str(workload.checkpoint_path), "--device", workload.device]
        command = [*STARCAST_COMMAND, "predict", *options, "Excellent, I loved it"]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        return measure_seconds(
            lambda: subprocess.run(command, env=environment, capture_output=True, check=True)
        )

    def measure_serve_seconds(cache_directory: str) -> float:
        start_time = time.perf_counter()
        with run_server(
            checkpoint=workload.checkpoint_path,
            device=workload.device,
            env={"NUMBA_CACHE_DIR": cache_directory},
        ) as server:
            server.http.get("/health/ready").raise_for_status()
            return time.perf_counter() - start_time

    def measure_rows() -> Iterator[list[object]]:
        commands = {
            "`starcast predict TEXT`": measure_predict_seconds,
            "`starcast serve`, until ready": measure_serve_seconds,
        }
        for name, measure in commands.items():
            with TemporaryDirectory() as cache_directory:
                first_seconds = measure(cache_directory)
                durations = [measure(cache_directory) for _ in range(_CACHED_RUN_COUNT)]
            cached_seconds = statistics.median(durations)
            yield [name, first_seconds, cached_seconds, first_seconds / cached_seconds]

    header = ["Command", "Empty cache, seconds", "Cached, seconds", "Ratio"]
    print_table("Start-up", header, measure_rows())
    with serve_checkpoint(workload) as server:
        ready_rss_mb = server.get_rss_mb()
        bodies = build_batch_requests(workload.texts)
        send_checked_load(f"{server.url}/predict", bodies, _CONNECTION_COUNT, workload.seconds)
        print_table(
            "The server's memory with default settings",
            ["Workers", "RSS when ready, MB", "RSS after load, MB"],
            [[len(server.get_workers()), ready_rss_mb, server.get_rss_mb()]],
        )
