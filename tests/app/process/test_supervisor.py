"""The supervisor's handling of worker failures and of signals."""

import os
import pty
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event

import httpx
import psutil
import pytest

from starcast import Predictor
from tests.factories import create_random_checkpoint
from tests.servers import (
    FAULT_INJECTION_COMMAND,
    STARCAST_COMMAND,
    read_status,
    run_server,
    wait_until,
)

TWO_WORKERS = {"workers": 2, "threads": 2}


def send_request(server, path="/predict"):
    """Send a request on a new connection, which any worker may accept."""
    method, body = ("POST", {"text": "good"}) if path == "/predict" else ("GET", None)
    return server.http.request(method, path, json=body, headers={"Connection": "close"})


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_supervisor_replaces_failed_stalled_or_frozen_worker(small_checkpoint_path):
    limits = {"stall_seconds": 1, "request_timeout_seconds": 1}
    with run_server(
        command=FAULT_INJECTION_COMMAND, checkpoint=small_checkpoint_path, **limits
    ) as server:
        for start_count, text in enumerate(
            ["DIE", f"HOLD {server.directory / 'held'}", "FREEZE"], 2
        ):
            [worker] = server.get_workers()
            with server.open_request({"text": text}):
                server.wait_for_starts(start_count)
            wait_until(lambda worker=worker: has_exited(worker))
            assert (
                send_request(server).status_code
                == send_request(server, "/health/ready").status_code
                == 200
            )


def test_failed_worker_gets_no_request_while_another_serves(small_checkpoint_path):
    with run_server(
        command=FAULT_INJECTION_COMMAND, checkpoint=small_checkpoint_path, **TWO_WORKERS
    ) as server:
        initial_workers = server.get_workers()
        assert read_status(server.open_request({"text": "DIE"})) == 503
        wait_until(lambda: "Shutting down" in server.log)
        assert {send_request(server).status_code for _ in range(40)} == {200}
        server.wait_for_starts(3)
        wait_until(lambda: sum(map(has_exited, initial_workers)) == 1)
        assert len(server.get_workers()) == 2


def test_supervisor_exits_when_no_worker_can_start(small_checkpoint_path, tmp_path):
    flag_path = tmp_path / "broken"
    with run_server(
        command=FAULT_INJECTION_COMMAND,
        checkpoint=small_checkpoint_path,
        env={"NO_START_WHILE": flag_path},
    ) as server:
        flag_path.touch()
        assert server.predict("DIE").status_code == 503
        assert send_request(server, "/health/live").status_code == 503
        assert server.process.wait(120) == 1
        assert server.log.endswith("starcast: a worker could not start: see the log above\n")


def test_replacement_worker_with_bad_checkpoint_serves_backup(small_checkpoint_path):
    def replace_model(seed):
        create_random_checkpoint(seed=seed).save(small_checkpoint_path)
        model_id = Predictor.load(small_checkpoint_path, "cpu").id
        wait_until(lambda: send_request(server).json()["model"] == model_id)
        return send_request(server).json()

    with run_server(checkpoint=small_checkpoint_path, device="cpu", reload_seconds=0.05) as server:
        backup_response = replace_model(seed=7)
        small_checkpoint_path.write_bytes(small_checkpoint_path.read_bytes()[:9000])
        for _ in range(2):
            [worker] = server.get_workers()
            worker.kill()
            wait_until(lambda worker=worker: has_exited(worker))
            assert send_request(server).json() == backup_response  # It waits for the next worker.
            small_checkpoint_path.unlink(missing_ok=True)
        assert str(small_checkpoint_path) in server.log
        assert replace_model(seed=8) != backup_response


def test_reload_without_temp_directory_succeeds(small_checkpoint_path, tmp_path):
    with run_server(
        checkpoint=small_checkpoint_path, reload_seconds=0.05, env={"TMPDIR": tmp_path}
    ) as server:
        [temp_directory] = tmp_path.glob("starcast-*")
        assert [path.read_bytes() for path in temp_directory.iterdir()] == [
            small_checkpoint_path.read_bytes()
        ]
        shutil.rmtree(temp_directory)
        create_random_checkpoint(seed=7).save(small_checkpoint_path)
        wait_until(lambda: server.get_metric("reloads_total", outcome="loaded"))
        assert (
            send_request(server).json()["model"] == Predictor.load(small_checkpoint_path, "cpu").id
        )
        assert '"warning"' in server.log.rpartition(" is serving")[2]


def test_killed_supervisor_leaves_no_process_file_or_port(small_checkpoint_path, tmp_path):
    with run_server(
        checkpoint=small_checkpoint_path, device="cpu", env={"TMPDIR": tmp_path}, **TWO_WORKERS
    ) as server:
        children = psutil.Process(server.process.pid).children(recursive=True)
        assert len(children) >= 2
        server.process.kill()
        wait_until(lambda: all(map(has_exited, children)))
        assert not list(tmp_path.glob("starcast-*"))
        with pytest.raises(httpx.ConnectError):
            send_request(server)


def test_sigbus_is_logged_and_sigterm_stops_starting_and_suspended_workers(
    small_checkpoint_path, tmp_path
):
    settings = {"request_timeout_seconds": 1, "env": {"TMPDIR": tmp_path}, **TWO_WORKERS}
    with run_server(checkpoint=small_checkpoint_path, device="cpu", **settings) as server:
        metric_files = [path.stat() for path in tmp_path.glob("starcast-*/counter_*.db")]
        assert len(metric_files) == 2
        assert all(512 * stat.st_blocks >= stat.st_size for stat in metric_files)  # Not sparse.
        suspended, killed = server.get_workers()
        suspended.suspend()
        killed.send_signal(signal.SIGBUS)
        [line] = server.wait_for_log("SIGBUS.*")
        assert str(tmp_path) in line

        wait_until(lambda: len(set(server.get_workers()) - {killed}) == 2)
        workers = server.get_workers()
        server.process.terminate()
        assert server.process.wait(40) == 0  # The heartbeat timeout is over a minute.
        assert all(map(has_exited, workers))


def test_sighup_replaces_workers_on_same_gpus_without_dropping_requests(small_checkpoint_path):
    def get_devices():
        with ExitStack() as stack:
            clients = [httpx.Client(base_url=server.url, trust_env=False) for _ in range(8)]
            return {stack.enter_context(client).get("/info").json()["device"] for client in clients}

    def send_requests():
        while not stop_event.wait(0.01):
            assert (
                send_request(server).status_code
                == send_request(server, "/health/ready").status_code
                == 200
            )

    env = {"FAKE_GPUS": 3, "OLD_GPU": 1}
    stop_event = Event()
    with run_server(
        command=FAULT_INJECTION_COMMAND,
        checkpoint=small_checkpoint_path,
        env=env,
        workers=None,
        drain_seconds=1,
    ) as server:
        assert server.log.count("Skipping cuda:1") == 1
        assert get_devices() == {"cuda:0", "cuda:2"}
        initial_workers = server.get_workers()
        with ThreadPoolExecutor() as pool:
            future = pool.submit(send_requests)
            try:
                server.process.send_signal(signal.SIGHUP)
                wait_until(lambda: all(map(has_exited, initial_workers)))
            finally:
                stop_event.set()
            future.result()
        assert len(server.get_workers()) == 2
        assert get_devices() == {"cuda:0", "cuda:2"}


@pytest.mark.parametrize("action", ["ctrl+c", "close"])
def test_terminal_interrupt_or_close_stops_server(small_checkpoint_path, action):
    master_fd, slave_fd = pty.openpty()
    command = [
        "setsid",
        "--ctty",
        *STARCAST_COMMAND,
        "serve",
        "--port",
        "0",
        "--checkpoint",
        small_checkpoint_path,
    ]
    environment = os.environ | {"STARCAST_DRAIN_SECONDS": "0", "STARCAST_WORKERS": "1"}
    with (
        subprocess.Popen(command, stdin=slave_fd, stderr=slave_fd, env=environment) as server,
        os.fdopen(master_fd, "r+b", buffering=0) as terminal,
    ):
        try:
            os.close(slave_fd)
            next(line for line in terminal if b" is serving" in line)
            if action == "ctrl+c":
                terminal.write(b"\x03")
            else:
                terminal.close()
            assert server.wait(60) == 0
            assert terminal.closed or b"Traceback" not in terminal.read(1 << 16)
        finally:
            server.kill()
