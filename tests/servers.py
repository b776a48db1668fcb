"""Real server processes on free loopback ports, with optional fault injection."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks import server_launcher
from benchmarks.server_launcher import PROJECT_ROOT, STARCAST_COMMAND, wait_until

DATA_DIRECTORY = PROJECT_ROOT / "tests/data"
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
FAULT_INJECTION_COMMAND = [sys.executable, str(Path(__file__).with_name("fault_injection.py"))]


class Server(server_launcher.Server):
    @contextmanager
    def block_engine(self):
        """Block the engine of a FAULT_INJECTION_COMMAND server, so that requests queue."""
        flag_path = self.directory / "held"
        with self.open_request({"text": f"HOLD {flag_path}"}):
            wait_until(flag_path.exists)
            try:
                yield
            finally:
                flag_path.unlink()


def read_status(connection):
    """Read the status code of the response on a socket, and close the socket."""
    with connection, connection.makefile("rb") as response:
        return int(response.readline().split()[1])


@contextmanager
def run_server(*options, command=STARCAST_COMMAND, **settings):
    """As `server_launcher.run_server`, but `workers` defaults to 1 on every host."""
    if command == FAULT_INJECTION_COMMAND and "workers" not in settings:
        settings.setdefault("threads", 1)  # One blocked request then blocks the whole engine.
    settings.setdefault("workers", 1)
    with server_launcher.run_server(*options, command=command, **settings) as server:
        yield Server(**vars(server))
