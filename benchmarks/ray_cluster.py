"""Kills one node of a two-node Ray cluster under load: `python -m benchmarks.ray_cluster`

It also checks that settings which only the deploying process knows, the API key among them, reach
the replicas and stay out of Ray's logs.

Ray listens on every interface, so this runs itself in namespaces of its own: one for the network,
which has only loopback, and one for processes, so that none outlives the check.
"""

import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx
import psutil

from benchmarks.server_launcher import wait_until
from benchmarks.tables import print_table

_CLIENT_COUNT = 8
_STEADY_STATE_SECONDS = 10
_ISOLATED_FLAG = "--isolated"
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
_API_KEY = secrets.token_hex()
_MAX_TEXTS = 7


def create_client() -> httpx.Client:
    headers = {"Authorization": f"Bearer {_API_KEY}"}
    url = "http://127.0.0.1:8000"
    return httpx.Client(base_url=url, headers=headers, timeout=30, trust_env=False)


def check_settings() -> None:
    """Send enough requests to reach both replicas."""
    with create_client() as http:
        for _ in range(30):
            response = http.post("/predict", json={"text": "good"}, headers={"Authorization": ""})
            assert response.status_code == 401, "a replica serves without the key"
            assert http.get("/info").json()["limits"]["max_texts"] == _MAX_TEXTS


def check_key_is_not_logged(directory: Path) -> None:
    log_paths = [path for path in directory.glob("ray/session_*/logs/**/*") if path.is_file()]
    assert log_paths
    assert [path for path in log_paths if _API_KEY.encode() in path.read_bytes()] == []


def run_client(stop_event: Event) -> list[tuple[float, bool]]:
    """Return the end time and the success of each request. No request is retried."""
    outcomes = []
    with create_client() as http:
        while not stop_event.is_set():
            try:
                response = http.post("/predict", json={"text": "Excellent, I loved it"})
                is_success = response.is_success and response.json()["predictions"][0]["stars"] >= 4
            except httpx.TransportError:
                is_success = False
            outcomes.append((time.monotonic(), is_success))
    return outcomes


def check_failover() -> None:
    import ray
    from ray import serve
    from ray.cluster_utils import Cluster

    def count_replicas() -> int:
        states = serve.status().applications["default"].deployments["starcast"].replica_states
        return int(states.get("RUNNING", 0))

    # One CPU for each node, so each holds one of the two replicas.
    node_resources = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster()
    cluster.add_node(**node_resources, include_dashboard=False)
    worker_node = cluster.add_node(**node_resources)
    ray.init(cluster.address, log_to_driver=False)
    serve.start(proxy_location="HeadOnly")

    # The nodes are running already, so these variables are not in their environment.
    os.environ.update(STARCAST_API_KEY=_API_KEY, STARCAST_MAX_TEXTS=str(_MAX_TEXTS))
    from starcast.app.ray_serve import application

    del os.environ["STARCAST_API_KEY"], os.environ["STARCAST_MAX_TEXTS"]
    serve.run(application)
    check_settings()

    stop_event = Event()
    with ThreadPoolExecutor(_CLIENT_COUNT) as pool:
        futures = [pool.submit(run_client, stop_event) for _ in range(_CLIENT_COUNT)]
        try:
            time.sleep(_STEADY_STATE_SECONDS)
            assert count_replicas() == 2
            kill_time = time.monotonic()
            # Ray's own removal would leave the replica time to finish its requests.
            raylet = psutil.Process(worker_node.all_processes["raylet"][0].process.pid)
            for process in [*raylet.children(recursive=True), raylet]:
                process.kill()
            cluster.remove_node(worker_node, allow_graceful=False)
            wait_until(lambda: count_replicas() < 2)
            cluster.add_node(**node_resources)
            wait_until(lambda: count_replicas() == 2, seconds=300)
            recovery_time = time.monotonic()
            time.sleep(_STEADY_STATE_SECONDS)
        finally:
            stop_event.set()
    outcomes = sorted(outcome for future in futures for outcome in future.result())
    failure_times = [end_time for end_time, is_success in outcomes if not is_success]
    success_times = [end_time for end_time, is_success in outcomes if is_success]
    rows = [
        ["Requests", len(outcomes)],
        ["Lost", len(failure_times)],
        [
            "Seconds from the kill to the last loss",
            max(failure_times, default=kill_time) - kill_time,
        ],
        ["Longest time with no response, seconds", max(b - a for a, b in pairwise(success_times))],
        ["Seconds until a new node's replica serves", recovery_time - kill_time],
    ]
    print_table(f"Ray {ray.__version__}, one of two nodes killed", ["Measure", "Value"], rows)
    assert success_times[-1] > recovery_time, "the service did not recover"
    check_settings()


if __name__ == "__main__":
    if _ISOLATED_FLAG not in sys.argv:
        sys.exit(subprocess.call([*_UNSHARE, sys.executable, "-m", __spec__.name, _ISOLATED_FLAG]))
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Otherwise the proxy would favour its own node, and the killed one would hold no request.
    os.environ["RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING"] = "0"
    with TemporaryDirectory(prefix="ray") as temp_directory:
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=temp_directory, HOME=temp_directory
        )
        # Without this file Ray queries cloud metadata addresses, even with usage statistics off.
        Path(temp_directory, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        check_failover()
        check_key_is_not_logged(Path(temp_directory))
        print("Every replica had the key and the settings, and no log of Ray's holds the key.")
