"""A real server with a full queue. The engine is blocked, so no result depends on its speed."""

from contextlib import ExitStack, nullcontext
from types import SimpleNamespace

import pytest

from starcast.app.core import admission
from starcast.app.core.admission import AdmissionController, Reservation
from starcast.app.core.exceptions import OverloadedError, ReadTimeoutError
from tests.servers import read_status, wait_until

LARGE_BODY = {"texts": ["a fine long stay " * 12] * 1000}  # 208 kB


def test_full_queue_rejects_large_requests_and_admits_small_ones(faulty_server):
    server = faulty_server
    with server.block_engine():
        connections = [server.open_request(LARGE_BODY) for _ in range(3)]
        wait_until(lambda: server.get_metric("queue_depth") == 4)
        response = server.predict(*LARGE_BODY["texts"], *["a " * 9000] * 2)
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        # These bodies would fit, but the work that they ask for does not.
        assert server.http.post("/explain", json={"text": "good " * 900}).status_code == 429
        for texts in [["a fine stay " * 4000] * 2, ["Bad! " * 2000]]:
            body = {"texts": texts, "sentences": True}
            assert server.http.post("/predict", json=body).status_code == 429
        # These add 270 kB to 640 kB, and so use the capacity that is reserved for small requests.
        connections += [server.open_request({"text": "good " * 10_000}) for _ in range(5)]
        wait_until(lambda: server.get_metric("queue_depth") == 9)
    assert list(map(read_status, connections)) == [200] * 8


@pytest.mark.parametrize(
    ("header", "partial_body"),
    [
        ("Content-Length: 60000", b" " * 50_000),
        ("Transfer-Encoding: chunked", b"C350\r\n" + b" " * 50_000 + b"\r\n"),
    ],
    ids=["content length", "chunked"],
)
def test_stalled_uploads_are_evicted_for_new_request(faulty_server, header, partial_body):
    with ExitStack() as stack:
        for _ in range(18):
            stack.enter_context(faulty_server.open_request(partial_body, header))
        timeout_count = faulty_server.get_metric("requests_total", status="408")
        wait_until(lambda: faulty_server.predict(*LARGE_BODY["texts"]).status_code == 200)
        # The read timeout would have ended all of them.
        assert faulty_server.get_metric("requests_total", status="408") < timeout_count + 18


def test_content_length_alone_reserves_no_capacity():
    controller = AdmissionController(1_000_000)
    for _ in range(10):
        Reservation(controller, pytest.fail).start_upload(800_000)
    assert controller.reserved_bytes == 10 * admission.REQUEST_OVERHEAD_BYTES


@pytest.mark.parametrize(("chunk_bytes", "is_evicted"), [(40_000, False), (1000, True)])
def test_upload_is_evicted_only_below_minimum_rate(monkeypatch, chunk_bytes, is_evicted):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(admission, "time", SimpleNamespace(monotonic=lambda: clock.now))
    controller = AdmissionController(1_000_000)
    errors = []
    upload = Reservation(controller, errors.append)
    upload.start_upload(400_000)
    for _ in range(10):
        clock.now += 0.1
        upload.reserve_bytes(chunk_bytes)
        upload.record_upload_progress(chunk_bytes)
    with nullcontext() if is_evicted else pytest.raises(OverloadedError):
        Reservation(controller, pytest.fail).start_upload(840_000)
    assert errors == ([ReadTimeoutError] if is_evicted else [])
