"""Closed-loop HTTP load from wrk, which needs little of the CPU that it shares with the server."""

import json
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from benchmarks.workload import split_full_batches

SINGLE_REQUEST_CONNECTION_COUNT = 64
BATCH_SIZE = 64  # The reviews in a batch request.


@dataclass(frozen=True)
class LoadResult:
    requests_per_second: float  # Counts only successful responses.
    error_count: int  # Error statuses, socket errors and timeouts.
    median_ms: float


def send_load(
    url: str, bodies: Iterable[object], connection_count: int, seconds: float
) -> LoadResult:
    """Post `bodies` as JSON. A connection sends its next request when a response arrives."""
    script_path = Path(__file__).with_name("wrk.lua")
    options = ["-t1", f"-c{connection_count}", f"-d{max(round(seconds), 1)}s", "--timeout", "60s"]
    with NamedTemporaryFile("w") as file:
        file.writelines(f"{json.dumps(body)}\n" for body in bodies)
        file.flush()
        output = subprocess.check_output(["wrk", *options, "-s", script_path, url, "--", file.name])
    return LoadResult(**json.loads(output.splitlines()[-1]))


def send_checked_load(
    url: str, bodies: Sequence[object], connection_count: int, seconds: float
) -> LoadResult:
    """Like `send_load`, but raise if any request fails."""
    result = send_load(url, bodies, connection_count, seconds)
    if result.error_count:
        raise RuntimeError(f"{result.error_count} requests to {url} failed")
    return result


def build_single_requests(texts: Iterable[object]) -> list[object]:
    return [{"text": text} for text in texts]


def build_batch_requests(texts: Sequence[str], batch_size: int = BATCH_SIZE) -> list[object]:
    return [{"texts": batch} for batch in split_full_batches(texts, batch_size)]
