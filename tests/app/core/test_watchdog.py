from contextlib import ExitStack

from tests.servers import FAULT_INJECTION_COMMAND, read_status, run_server, wait_until


def test_disconnect_drops_queued_work_and_frees_memory():
    with run_server(command=FAULT_INJECTION_COMMAND, request_timeout_seconds=600) as server:
        with server.block_engine():
            initial_rss_mb = server.get_rss_mb()
            for _ in range(3):
                with ExitStack() as stack:
                    for _ in range(8):
                        stack.enter_context(server.open_request({"texts": ["good " * 1500] * 1000}))
                    wait_until(lambda: server.get_metric("queue_depth") == 9)
                wait_until(lambda: server.get_metric("queue_depth") == 1)
            assert server.get_metric("requests_total", status="499") == 24
            assert server.get_rss_mb() < initial_rss_mb + 140  # The bodies total 180 MB.
        assert server.predict("good").status_code == 200
        assert server.get_metric("batch_texts_sum") == 2


def test_read_request_and_stall_timeouts_give_408_504_and_503(small_checkpoint_path):
    timeouts = {"request_timeout_seconds": 1, "read_timeout_seconds": 0.5, "stall_seconds": 0.5}
    with run_server(
        command=FAULT_INJECTION_COMMAND, checkpoint=small_checkpoint_path, **timeouts
    ) as server:
        assert read_status(server.open_request(b"{", "Content-Length: 9")) == 408
        with server.block_engine():
            assert read_status(server.open_request({"text": "good"})) == 504
            assert server.http.get("/health/live").status_code == 503
        wait_until(lambda: server.http.get("/health/live").status_code == 200)
