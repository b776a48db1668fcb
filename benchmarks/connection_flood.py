"""Memory and probe latency under 1,000 abusive connections to a local server.

It is a part of the overload benchmark. To run it alone: `python -m benchmarks.connection_flood`
"""

import asyncio
import gzip
import json
import multiprocessing
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import numpy as np

from benchmarks.server_launcher import run_server
from benchmarks.tables import print_table

_CONNECTION_COUNT = 1000
_FLOOD_SECONDS = 6
_SOCKET_BUFFER_BYTES = 16 << 10  # Small, so that unread responses soon back up into the server.
_CHUNKED_HEAD = b"POST /predict HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
_READING_SCENARIO = "Pipelined requests"  # The only one whose clients read their responses.


def build_get_head(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: x\r\n".encode()


def build_post(path: str, body: bytes, encoding: str = "gzip") -> bytes:
    headers = f"Host: x\r\nContent-Encoding: {encoding}\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


def compress_json(value: object) -> bytes:
    return gzip.compress(json.dumps(value).encode())


def build_scenarios() -> dict[str, bytes]:
    """Return the bytes that every connection sends, by scenario."""
    header_lines = b"a:b\r\n" * 200_000
    many_texts = compress_json({"texts": ["good"] * 1024})
    long_label = compress_json({"texts": ["good"], "groups": ["a" * 8_000_000]})
    empty_members = compress_json({"text": "good"}) + gzip.compress(b"") * 20_000
    return {
        "200,000 header lines": build_get_head("/v2") + header_lines,
        "An unfinished 64 KB header": build_get_head("/v2") + b"a:" + b"b" * 64_000,
        "200,000 trailer lines": _CHUNKED_HEAD + b"1\r\n \r\n0\r\n" + header_lines,
        "One-byte chunks": _CHUNKED_HEAD + b"1\r\n \r\n" * 200_000,
        "An unfinished 1 MB body": build_post("/predict", b" " * 1_000_000, "identity")[:-1],
        _READING_SCENARIO: (build_get_head("/v2") + b"\r\n") * 30_000,
        "Unread predictions": build_post("/predict", many_texts) * 100,
        "Unread files": (build_get_head("/static/swagger/swagger-ui-bundle.js") + b"\r\n") * 100,
        "An 8 MB group label": build_post("/summarize", long_label),
        "gzip that expands to 100 MB": build_post("/predict", gzip.compress(b" " * 100_000_000)),
        "20,000 empty gzip members": build_post("/predict", empty_members),
    }


def flood_server(port: int, payload: bytes, reads_responses: bool) -> None:
    """Send `payload` once on each connection, and keep them open for `_FLOOD_SECONDS`."""

    async def run_client() -> None:
        loop = asyncio.get_running_loop()
        with socket.socket() as connection, suppress(OSError):
            for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
                connection.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER_BYTES)
            connection.setblocking(False)
            await loop.sock_connect(connection, ("127.0.0.1", port))
            with suppress(ExceptionGroup):  # The server has reset the connection.
                async with asyncio.timeout(_FLOOD_SECONDS), asyncio.TaskGroup() as tasks:
                    tasks.create_task(loop.sock_sendall(connection, payload))
                    while reads_responses and await loop.sock_recv(connection, 1 << 16):
                        pass
                    await asyncio.Event().wait()

    async def run_clients() -> None:
        await asyncio.gather(*(run_client() for _ in range(_CONNECTION_COUNT)))

    asyncio.run(run_clients())


def measure_scenarios(name_filter: str) -> Iterator[list[object]]:
    """Each scenario gets a new server. A subprocess floods it, so as not to delay the probes."""
    for name, payload in build_scenarios().items():
        if name_filter not in name:
            continue
        with (
            run_server(device="cpu", workers=1) as server,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            server.predict("good").raise_for_status()
            initial_mb = peak_mb = server.get_rss_mb()
            pool.submit(int).result()  # Starts the subprocess.
            future = pool.submit(flood_server, server.port, payload, name == _READING_SCENARIO)
            latencies_ms = []
            while not future.done():
                start_time = time.perf_counter()
                server.http.get("/health/live", headers={"Connection": "close"}).raise_for_status()
                latencies_ms.append(1000 * (time.perf_counter() - start_time))
                peak_mb = max(peak_mb, server.get_rss_mb())
                time.sleep(0.02)
            future.result()
        yield [name, peak_mb - initial_mb, *np.percentile(latencies_ms, [50, 99, 100])]


def report_connection_flood(name_filter: str = "") -> None:
    header = ["Each sends", "Peak growth, MB", "Median probe ms", "p99 ms", "Slowest ms"]
    print_table(
        f"{_CONNECTION_COUNT:,} abusive connections", header, measure_scenarios(name_filter)
    )


if __name__ == "__main__":
    report_connection_flood(*sys.argv[1:])
