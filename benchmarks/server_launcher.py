"""Runs `starcast serve` as a subprocess on a free loopback port."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

PROJECT_ROOT = Path(__file__).parents[1]
STARCAST_COMMAND = [str(Path(sys.executable).with_name("starcast"))]
_STARTUP_TIMEOUT_SECONDS = 600  # The first start compiles the kernel.


def wait_until[Result](condition: Callable[[], Result], seconds: float = 90) -> Result:
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition was still false after {seconds} seconds")
        time.sleep(0.02)
    return result


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    directory: Path  # A temporary directory, which holds the log.
    http: httpx.Client

    @property
    def port(self) -> int:
        return int(self.wait_for_log(r"Listening on http://[\d.]+:(\d+)")[0])

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text()

    def predict(self, *texts: str, **request_options: Any) -> httpx.Response:
        return self.http.post("/predict", json={"texts": texts}, **request_options)

    def get_metric(self, name: str, **labels: str) -> float:
        """Sum the samples of `starcast_<name>` that have `labels`."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"starcast_{name}" and labels.items() <= sample.labels.items()
        )

    def get_workers(self) -> list[psutil.Process]:
        workers = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if "spawn_main" in " ".join(child.cmdline()):
                    workers.append(child)
        return workers

    def get_rss_mb(self) -> float:
        """Sum the resident memory of the supervisor and its child processes."""
        supervisor = psutil.Process(self.process.pid)
        processes = [supervisor, *supervisor.children(recursive=True)]
        return float(sum(process.memory_info().rss for process in processes)) / 1e6

    def wait_for_log(self, pattern: str, count: int = 1) -> list[str]:
        """Wait until the log has `count` matches of `pattern`, and return all matches."""

        def find_matches() -> list[str]:
            has_exited = self.process.poll() is not None
            matches = re.findall(pattern, self.log)
            if has_exited and len(matches) < count:
                raise RuntimeError(f"the server exited with this log:\n{self.log}")
            return matches if len(matches) >= count else []

        return wait_until(find_matches, _STARTUP_TIMEOUT_SECONDS)

    def wait_for_starts(self, count: int) -> None:
        """Wait until `count` workers have started, including those that have since exited."""
        self.wait_for_log(" is serving", count)

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def open_request(
        self, body: object = b"", header: str | None = None, path: str = "/predict"
    ) -> socket.socket:
        """Send a complete or partial POST request, and return its socket."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        header = header or f"Content-Length: {len(content)}"
        head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{header}\r\n\r\n"
        connection = self.connect()
        connection.sendall(head.encode() + content)
        return connection


@contextmanager
def run_server(
    *options: object,
    command: Sequence[str] = STARCAST_COMMAND,
    env: Mapping[str, object] | None = None,
    **settings: object,
) -> Iterator[Server]:
    """Run `starcast serve` for the duration of the block. A setting of None keeps its default."""
    settings = {"port": 0, "drain_seconds": 0} | settings
    variables = {f"STARCAST_{name.upper()}": value for name, value in settings.items()}
    variables.update(env or {})
    environment = os.environ | {
        name: str(value) for name, value in variables.items() if value is not None
    }
    with (
        TemporaryDirectory() as directory,
        Path(directory, "log").open("w") as log_file,
        httpx.Client(timeout=60, trust_env=False) as client,
    ):
        arguments = [*command, "serve", *map(str, options)]
        process = subprocess.Popen(arguments, env=environment, stderr=log_file)
        server = Server(process, Path(directory), client)
        try:
            server.wait_for_starts(int(server.wait_for_log(r"with (\d+) worker")[0]))
            client.base_url = httpx.URL(server.url)
            yield server
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
