"""Startup and shutdown of `starcast serve`."""

import os
import signal
import subprocess

from tests.servers import (
    FAULT_INJECTION_COMMAND,
    STARCAST_COMMAND,
    read_status,
    run_server,
    wait_until,
)

# As a `sitecustomize` module, this removes from every process what Windows lacks.
WINDOWS_SIMULATION = """
import os, platform, select, signal, sys

platform.system = lambda: "Windows"
os.process_cpu_count = os.cpu_count  # As Python defines it on Windows.
sys.modules.update(dict.fromkeys(["fcntl", "uvloop", "resource", "termios", "grp"]))
for module, names in [
    (signal, "SIGBUS SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGALRM SIGTTIN SIGTTOU SIGWINCH"),
    (os, "fork sched_getaffinity pwrite pread setsid killpg posix_fallocate"),
    (select, "poll epoll"),
]:
    for name in names.split():
        vars(module).pop(name, None)
"""


def run_failing_server(*options, env=None):
    """Return the one line that the server prints before it exits with status 1."""
    command = [*STARCAST_COMMAND, "serve", *map(str, options)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


def test_serve_rejects_truncated_checkpoint(small_checkpoint_path):
    small_checkpoint_path.write_bytes(small_checkpoint_path.read_bytes()[:9000])
    options = ["--port", 0, "--checkpoint", small_checkpoint_path, "--workers", 2]
    assert str(small_checkpoint_path) in run_failing_server(*options)


def test_serve_rejects_port_in_use(server):
    assert "--port" in run_failing_server("--port", server.port)


def test_sigterm_fails_readiness_and_completes_accepted_requests(small_checkpoint_path):
    with run_server(
        command=FAULT_INJECTION_COMMAND, checkpoint=small_checkpoint_path, drain_seconds=3
    ) as server:
        with server.block_engine():
            clients = [server.open_request({"texts": ["good"] * 500}) for _ in range(30)]
            wait_until(lambda: server.get_metric("queue_depth") == 31)
            server.process.terminate()
            wait_until(lambda: server.http.get("/health/ready").status_code == 503)
            assert server.http.get("/health/live").status_code == 200
            server.wait_for_log("Waiting for connections")
        assert set(map(read_status, clients)) == {200}
        assert server.process.wait(60) == 0


def test_sigterm_stops_server_with_blocked_engine(small_checkpoint_path):
    with (
        run_server(
            command=FAULT_INJECTION_COMMAND,
            checkpoint=small_checkpoint_path,
            request_timeout_seconds=1,
        ) as server,
        server.block_engine(),
    ):
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_serve_without_posix_apis_runs_exactly_one_worker(small_checkpoint_path, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WINDOWS_SIMULATION)
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    env = {"PYTHONPATH": python_path}
    with run_server(checkpoint=small_checkpoint_path, workers=None, env=env) as server:
        [worker] = server.get_workers()
        assert not any("uvloop" in mapping.path for mapping in worker.memory_maps())
        assert server.predict("good").status_code == 200
        # As with urllib, this response is sent before the body has been read.
        header = f"Connection: close\r\nContent-Length: {20 << 20}"
        assert read_status(server.open_request(bytes(20 << 20), header)) == 413
        worker.kill()
        server.wait_for_starts(2)
        assert server.predict("good").status_code == 200
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log
    assert "--workers" in run_failing_server("--port", 0, "--workers", 2, env=os.environ | env)
