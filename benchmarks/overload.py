"""The server under loads that exceed its capacity."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import uvloop

from benchmarks.connection_flood import report_connection_flood
from benchmarks.load import build_batch_requests, send_load
from benchmarks.server_launcher import Server
from benchmarks.serving import serve_checkpoint
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_seconds
from benchmarks.workload import Workload, split_full_batches

_LOAD_SECONDS = 15
_BATCH_SIZE = 256
# The number of clients, and the characters in each text. A request then has 5.1 or 1.8 MB.
_LARGE_REQUEST_LOADS = (8, 5000), (48, 1750)
_CONNECTION_COUNT = 900
_TEXT_SIZES = 5000, 50_000
_REPEATED_CHARACTERS = {"a": "a", "&": "&", "<": "<", "combining marks": "\u0301", "!": "!"}


def benchmark_overload(workload: Workload) -> None:
    with serve_checkpoint(workload, worker_count=1) as server:
        header = ["Route", "Requests", "Not 200", "Median ms", "p99 ms", "Slowest ms"]
        for client_count, char_count in _LARGE_REQUEST_LOADS:
            title = f"{client_count} clients send 1,024 texts of {char_count:,} characters"
            rows = _measure_latency_under_load(workload, server, client_count, char_count)
            print_table(title, header, rows)
        rows = _measure_goodput(workload, server)
        print_table("Offered five times its capacity", ["Measure", "Value"], rows)
        rows = (
            [name, *(_measure_latency_ms(server, character * size) for size in _TEXT_SIZES)]
            for name, character in _REPEATED_CHARACTERS.items()
        )
        header = ["Character", *map(str, _TEXT_SIZES)]
        print_table("Milliseconds for one character repeated", header, rows)
    report_connection_flood()


def _measure_latency_ms(server: Server, text: str) -> float:
    return 1000 * measure_median_seconds(lambda: server.predict(text).raise_for_status(), 0.3)


def _measure_latency_under_load(
    workload: Workload, server: Server, client_count: int, char_count: int
) -> Iterator[list[object]]:
    """wrk sends the load. From this process, it would delay the timed probes."""
    texts = (split_full_batches(" ".join(workload.texts), char_count) * 1024)[:1024]
    senders: dict[str, Callable[[str], httpx.Response]] = {
        "/predict": lambda text: server.predict(text),
        "/health/live": lambda _: server.http.get("/health/live"),
        "/health/ready": lambda _: server.http.get("/health/ready"),
    }
    samples: dict[str, list[tuple[int, float]]] = {route: [] for route in senders}
    with ThreadPoolExecutor() as pool:
        load_future = pool.submit(
            send_load, f"{server.url}/predict", [{"texts": texts}], client_count, _LOAD_SECONDS
        )
        time.sleep(0.5)  # For wrk to start.
        for text in workload.sample_texts(len(workload.texts)):
            if load_future.done():
                break
            for route, send_request in senders.items():
                start_time = time.perf_counter()
                status = send_request(text).status_code
                samples[route].append((status, time.perf_counter() - start_time))
            time.sleep(0.005)
    for route, results in samples.items():
        statuses, seconds = np.array(results).T
        latencies_ms = np.percentile(1000 * seconds, [50, 99, 100])
        yield [route, len(results), int((statuses != 200).sum()), *latencies_ms]


def _measure_goodput(workload: Workload, server: Server) -> Iterator[list[object]]:
    bodies = build_batch_requests(workload.sample_texts(1 << 13), _BATCH_SIZE)
    peak_rate = send_load(f"{server.url}/predict", bodies, 8, workload.seconds).requests_per_second
    encoded_bodies = [json.dumps(body).encode() for body in bodies]
    offered_rate = 5 * peak_rate
    statuses, rss_samples_mb = uvloop.run(_send_at_fixed_rate(server, encoded_bodies, offered_rate))
    yield [f"Peak, requests of {_BATCH_SIZE} reviews a second", peak_rate]
    yield ["Offered", offered_rate]
    goodput = statuses[200] / _LOAD_SECONDS
    yield ["Status 200", f"{goodput:.0f} ({goodput / peak_rate:.0%})"]
    yield ["Status 429", statuses[429] / _LOAD_SECONDS]
    yield ["Still queued at the end", offered_rate - statuses.total() / _LOAD_SECONDS]
    yield ["Other statuses", statuses.total() - statuses[200] - statuses[429]]
    yield [
        "Memory after each third, MB",
        ", ".join(f"{mb:.0f}" for mb in rss_samples_mb[:: _LOAD_SECONDS // 3][1:]),
    ]


async def _send_at_fixed_rate(
    server: Server, bodies: list[bytes], rate: float
) -> tuple[Counter[int], list[float]]:
    """Open-loop load. Return the status counts and the RSS in each second."""
    head = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    requests = [head % len(body) + body for body in bodies]
    statuses: Counter[int] = Counter()
    pending_requests: asyncio.Queue[bytes] = asyncio.Queue()

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        with suppress(asyncio.CancelledError):
            while True:
                writer.write(await pending_requests.get())
                headers = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
                statuses[int(headers.split()[1])] += 1
        writer.close()

    tasks = [asyncio.create_task(run_client()) for _ in range(_CONNECTION_COUNT)]
    await asyncio.sleep(1)
    start_time = time.monotonic()
    rss_samples_mb = [server.get_rss_mb()]
    for index in range(int(rate * _LOAD_SECONDS)):
        await asyncio.sleep(max(start_time + index / rate - time.monotonic(), 0))
        pending_requests.put_nowait(requests[index % len(requests)])
        if index >= rate * len(rss_samples_mb):
            rss_samples_mb.append(server.get_rss_mb())
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks)
    return statuses, [*rss_samples_mb, server.get_rss_mb()]
