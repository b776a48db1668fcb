from concurrent.futures import ThreadPoolExecutor
from threading import Event

from starcast import Predictor
from tests.factories import create_random_checkpoint
from tests.servers import run_server, wait_until


def test_every_worker_reloads_checkpoint_without_failing_a_request(tmp_path):
    texts = ["good room", "a poor meal"] * 20
    paths = [tmp_path / str(seed) for seed in range(3)]
    expected_by_model = {}
    for seed, path in enumerate(paths):
        create_random_checkpoint(seed=seed).save(path)
        predictor = Predictor.load(path, "cpu")
        expected_by_model[predictor.id] = predictor.predict_batch(texts).to_rows()
    model_ids = list(expected_by_model)
    checkpoint_path = tmp_path / "current"
    checkpoint_path.symlink_to(paths[0])
    stop_event = Event()
    # The batches are small, so that a reload can happen between the slices of one request.
    settings = {"reload_seconds": 0.05, "max_batch_chars": 100, "workers": 2, "threads": 2}

    with (
        run_server(checkpoint=checkpoint_path, device="cpu", **settings) as server,
        ThreadPoolExecutor() as executor,
    ):

        def fetch_model_id():
            response = server.predict(*texts, headers={"Connection": "close"}).json()
            assert response["predictions"] == expected_by_model[response["model"]]
            return response["model"]

        def send_requests():
            while not stop_event.is_set():
                fetch_model_id()

        futures = [executor.submit(send_requests) for _ in range(3)]
        try:
            (tmp_path / "link").symlink_to(paths[1])
            (tmp_path / "link").replace(checkpoint_path)
            wait_until(lambda: server.get_metric("reloads_total", outcome="loaded") == 2)
            assert {fetch_model_id() for _ in range(10)} == {model_ids[1]}

            paths[1].write_bytes(paths[2].read_bytes()[:9000])
            wait_until(lambda: server.get_metric("reloads_total", outcome="failed") >= 2)
            server.wait_for_log(f"Reload failed, so {model_ids[1]} still serves")
            assert {fetch_model_id() for _ in range(10)} == {model_ids[1]}

            paths[2].replace(checkpoint_path)
            wait_until(lambda: server.get_metric("reloads_total", outcome="loaded") == 4)
            assert {fetch_model_id() for _ in range(10)} == {model_ids[2]}
        finally:
            stop_event.set()
        for future in futures:
            future.result()
