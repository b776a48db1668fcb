import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import FAULT_INJECTION_COMMAND, read_status, run_server, wait_until


def test_small_request_overtakes_large_request(faulty_server):
    server = faulty_server
    flag_path = server.directory / "last-slice"
    with server.block_engine():
        texts = ["a fine long stay " * 12] * 1000  # Two batches.
        large_request = server.open_request({"texts": [*texts, f"HOLD {flag_path}"]})
        wait_until(lambda: server.get_metric("queue_depth") == 2)
        small_request = server.open_request({"text": "good"})
        wait_until(lambda: server.get_metric("queue_depth") == 3)
    wait_until(flag_path.exists)
    assert read_status(small_request) == 200  # The large request's last slice is still blocked.
    flag_path.unlink()
    assert read_status(large_request) == 200


def test_queued_requests_share_one_batch(faulty_server):
    batch_count = faulty_server.get_metric("batch_texts_count")
    with faulty_server.block_engine():
        connections = [faulty_server.open_request({"text": "good"}) for _ in range(8)]
        wait_until(lambda: faulty_server.get_metric("queue_depth") == 9)
    assert set(map(read_status, connections)) == {200}
    assert faulty_server.get_metric("batch_texts_count") == batch_count + 2


def test_slices_that_finish_out_of_order_are_returned_in_order(shipped_predictor):
    texts = [f"{word} stay " * 30 for word in ["awful", "fine", "superb"] * 300]
    with (
        run_server(command=FAULT_INJECTION_COMMAND, threads=2) as server,
        ThreadPoolExecutor() as executor,
    ):
        flag_path = server.directory / "first-slice"
        texts.insert(0, f"HOLD {flag_path}")
        future = executor.submit(server.predict, *texts)
        wait_until(flag_path.exists)
        wait_until(lambda: server.get_metric("batch_texts_sum"))  # A later slice has finished.
        flag_path.unlink()
        predictions = future.result().json()["predictions"]
    assert predictions == shipped_predictor.predict_batch(texts).to_rows()


def test_engine_error_fails_only_faulty_request(faulty_server):
    server = faulty_server
    with server.block_engine():
        texts = ["good"] * 7 + ["RAISE"] + ["poor"] * 8
        connections = [server.open_request({"texts": [text, "private"]}) for text in texts]
        wait_until(lambda: server.get_metric("queue_depth") == 17)
    assert list(map(read_status, connections)) == [200] * 7 + [500] + [200] * 8
    assert server.http.get("/health/live").status_code == 200
    assert all(map(json.loads, server.log.splitlines()))
    assert "private" not in server.log


@pytest.mark.parametrize("trigger", ["DIE", "BREAK"])
def test_engine_failure_fails_queued_requests_and_liveness(
    trigger, small_checkpoint_path, tmp_path
):
    flag_path = tmp_path / "flag"
    with run_server(
        command=FAULT_INJECTION_COMMAND,
        checkpoint=small_checkpoint_path,
        env={"NO_START_WHILE": flag_path},
    ) as server:
        flag_path.touch()  # Otherwise a replacement worker could serve the last two requests.
        with server.block_engine():
            connections = [server.open_request({"text": text}) for text in (trigger, "good " * 99)]
            wait_until(lambda: server.get_metric("queue_depth") == 3)
        assert list(map(read_status, connections)) == [503, 503]
        assert server.predict("good").status_code == 503
        assert server.http.get("/health/live").status_code == 503
