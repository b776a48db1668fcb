import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import generate_latest

from starcast.app.metrics import MAX_MODEL_LABELS, Metrics
from tests.factories import create_random_checkpoint
from tests.servers import run_server, wait_until


def find_model_labels(metrics_text):
    return set(re.findall(r'model="(\w+)"', metrics_text))


def test_labels_contain_no_request_path(server):
    server.http.get("/private-1")
    server.http.get("/v2/models/private-2")
    assert "private" not in server.http.get("/metrics").text
    assert server.get_metric("requests_total", route="other", status="404") >= 1


def test_histograms_count_confidence_and_length_of_client_texts(server):
    def read_histograms():
        return [
            server.get_metric("confidence_count"),
            server.get_metric("confidence_sum"),
            server.get_metric("text_chars_sum"),
            *(server.get_metric("text_chars_bucket", le=le) for le in ["16.0", "32.0", "+Inf"]),
        ]

    before = read_histograms()
    texts = ["Great. Loved it.", "Awful. Hated it!!", None]
    response = server.http.post("/predict", json={"texts": texts, "sentences": True})
    confidence = sum(each.get("confidence", 0) for each in response.json()["predictions"])
    increments = [new - old for old, new in zip(before, read_histograms(), strict=True)]
    assert increments == pytest.approx([2, confidence, 33, 2, 3, 3])


def test_request_that_finishes_after_reload_keeps_order_of_models(shipped_predictor):
    metrics = Metrics()
    model_ids = [f"model{index}" for index in range(MAX_MODEL_LABELS + 1)]
    for model_id in model_ids:
        metrics.record_model(model_id)

    async def record_late_request():
        batch = shipped_predictor.predict_batch(["good"])
        metrics.record_predictions(model_ids[0], ["good"], batch)
        metrics.flush()

    with ThreadPoolExecutor(1) as executor:  # Playwright may have a loop on the main thread.
        executor.submit(asyncio.run, record_late_request()).result()
    assert find_model_labels(generate_latest(metrics).decode()) == set(model_ids[1:])


@pytest.fixture(scope="module")
def two_worker_server(module_checkpoint_path):
    settings = {"workers": 2, "threads": 2, "reload_seconds": 0.05, "engine": "numpy"}
    with run_server(checkpoint=module_checkpoint_path, **settings) as server:
        server.http.headers["Connection"] = "close"
        yield server


def test_model_label_is_limited_to_latest_models(two_worker_server, module_checkpoint_path):
    server = two_worker_server
    model_ids = []
    for seed in range(1, MAX_MODEL_LABELS + 3):
        create_random_checkpoint(seed=seed).save(module_checkpoint_path)
        wait_until(
            lambda count=2 * seed: server.get_metric("reloads_total", outcome="loaded") >= count
        )
        model_ids.append(server.http.get("/info").json()["model"])
        assert server.get_metric("model_start_time_seconds", model=model_ids[-1])
        server.predict(*["good"] * seed, "")
        wait_until(lambda: server.get_metric("abstentions_total", model=model_ids[-1]) == 1)
        assert server.get_metric("ratings_total", model=model_ids[-1]) == seed
    assert find_model_labels(server.http.get("/metrics").text) == set(model_ids[-MAX_MODEL_LABELS:])


def test_metrics_sum_over_workers_and_survive_worker_exit(two_worker_server):
    server = two_worker_server

    def read_counters():
        return [
            server.get_metric("requests_total", route="/hf", status="200"),
            server.get_metric("abstentions_total", reason="empty"),
            server.get_metric("ratings_total"),
        ]

    expected = [count + 100 for count in read_counters()]
    body = {"inputs": ["good", ""]}
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda _: server.http.post("/hf", json=body), range(100)))
    wait_until(lambda: read_counters() == expected)
    assert server.http.get("/info").json()["threads"] == 1

    server.get_workers()[0].kill()
    server.wait_for_starts(3)
    assert read_counters() == expected
