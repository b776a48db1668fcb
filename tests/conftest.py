import gc
import signal
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

from starcast import Predictor
from starcast.app.cli.main import main
from starcast.model.runtime.hardware import get_gpu_count
from tests import factories
from tests.servers import run_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not get_gpu_count():
        pytest.skip("no NVIDIA GPU")


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    def get_error_line(self):
        """Assert that the command failed without a traceback, and return its error message."""
        assert self.exit_code
        assert "Traceback" not in self.stderr
        last_line = self.stderr.splitlines()[-1]
        assert last_line.startswith("starcast: ")
        return last_line


@pytest.fixture
def run_command(capsys, monkeypatch):
    """Run the CLI in this process, which saves the import time of a subprocess."""

    def run_main(*arguments, check=True):
        monkeypatch.setattr(sys, "argv", ["starcast", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        with pytest.raises(SystemExit) as exit_info:
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        gc.unfreeze()  # Reverts the gc.freeze() in load_predictor.
        result = CommandResult(exit_info.value.code or 0, *capsys.readouterr())
        assert not (check and result.exit_code), result.stderr
        return result

    return run_main


@pytest.fixture
def run_failing_command(run_command):
    """Run a command that must fail, and return its one-line error message."""
    return lambda *arguments: run_command(*arguments, check=False).get_error_line()


@pytest.fixture(scope="session")
def shipped_predictor():
    return Predictor.load(device="cpu")


@pytest.fixture(scope="module")
def module_checkpoint_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.safetensors"
    factories.create_random_checkpoint().save(path)
    return path


@pytest.fixture(scope="session")
def server():
    with run_server(device="cpu") as running_server:
        yield running_server


@pytest.fixture
def glove_path(tmp_path):
    """A small file of random word vectors."""
    path = tmp_path / "vectors.txt"
    path.write_text(factories.format_vectors())
    return path


@pytest.fixture
def reviews_path(tmp_path):
    """A CSV file of 300 synthetic labelled reviews."""
    return factories.write_csv(tmp_path / "reviews.csv", factories.generate_reviews(300))


@pytest.fixture
def output_path(tmp_path):
    """The output checkpoint of a training test."""
    return tmp_path / "model.safetensors"


@pytest.fixture
def small_checkpoint_path(tmp_path):
    """A checkpoint with a small network and random weights."""
    path = tmp_path / "small.safetensors"
    factories.create_random_checkpoint().save(path)
    return path
