"""The baseline servers. Each runs Starcast's `Predictor` on a `RuntimeEngine`, on loopback."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Self

import httpx
import psutil

from benchmarks.runtimes import CHECKPOINT_FILENAME, RuntimeConfig, RuntimeEngine
from benchmarks.server_launcher import wait_until
from starcast import Predictor
from starcast.model.checkpoint import Checkpoint

HOST = "127.0.0.1"
_CONFIG_ENV = "BASELINE_SERVER_CONFIG"
_STARTUP_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class ServerConfig:
    """The defaults are the starting point of the tuning trials."""

    export_directory: str = ""  # The result of `export_checkpoint`. Empty means no model.
    runtime: str = ""
    precision: str = ""
    worker_count: int = 1
    thread_count: int = 1  # The runtime's threads in each worker.
    batch_size: int = 32  # The maximum number of requests in a dynamic batch.
    batch_timeout_ms: int = 3
    batch_tokens: int = 1024  # The engine splits a dynamic batch by length, up to this size.
    api_server_count: int = 1  # LitServe's HTTP processes.
    fast_queue: bool = False  # Whether LitServe sends responses through ZeroMQ.

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**json.loads(os.environ[_CONFIG_ENV]))


@dataclass(frozen=True)
class BaselineServer:
    """It is suspended between measurements, since some servers use the CPU while idle."""

    process: psutil.Popen
    predict_url: str

    @contextmanager
    def resume_processes(self) -> Iterator[None]:
        """Resume the server for the duration of the block."""
        self.signal_processes(psutil.Process.resume)
        try:
            yield
        finally:
            self.signal_processes(psutil.Process.suspend)

    def signal_processes(self, send_signal: Callable[[psutil.Process], None]) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)


@contextmanager
def run_baseline_server(name: str, config: ServerConfig) -> Iterator[BaselineServer]:
    """Start the server `name`, wait for all of its workers, and kill it after the block."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", f"{__name__}.{name.lower()}", str(port)]
    with TemporaryDirectory() as temp_directory, TemporaryFile("w+") as log_file:
        variables = {_CONFIG_ENV: json.dumps(asdict(config)), "TMPDIR": temp_directory}
        process = psutil.Popen(
            command, env=os.environ | variables, stdout=log_file, stderr=subprocess.STDOUT
        )
        server = BaselineServer(process, f"http://{HOST}:{port}/predict")

        def is_ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{name} exited with status {process.returncode}")
            if len(list(Path(temp_directory).glob("ready-*"))) < config.worker_count:
                return False
            with suppress(httpx.TransportError):
                response = httpx.post(server.predict_url, json={"text": "good"}, trust_env=False)
                return response.is_success
            return False

        try:
            with server.resume_processes():
                wait_until(is_ready, _STARTUP_TIMEOUT_SECONDS)
            yield server
        except Exception as error:
            log_file.seek(0)
            error.add_note(f"The log of {name} at {server.predict_url}:\n{log_file.read()}")
            raise
        finally:
            server.signal_processes(psutil.Process.kill)
            process.wait()


def load_worker_predictor() -> Predictor:
    """Load the model in a worker process, and mark the worker as ready."""
    config = ServerConfig.from_environment()
    export_directory = Path(config.export_directory)
    checkpoint = Checkpoint.load(export_directory / CHECKPOINT_FILENAME)
    runtime_config = RuntimeConfig(
        config.runtime, config.precision, 1, config.thread_count, config.batch_tokens
    )
    engine = RuntimeEngine(runtime_config, export_directory, checkpoint.metadata.shape.outputs)
    predictor = Predictor(checkpoint, engine)
    predictor.warm_up()
    mark_worker_ready()
    return predictor


def mark_worker_ready() -> None:
    Path(os.environ["TMPDIR"], f"ready-{os.getpid()}").touch()
