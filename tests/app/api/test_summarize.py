"""`POST /summarize` on a real server."""

from dataclasses import asdict

import pytest

from starcast.model.summary.summarizer import summarize
from tests import factories
from tests.servers import FAULT_INJECTION_COMMAND, read_status, run_server, wait_until


def count_predictions(server):
    return server.get_metric("ratings_total") + server.get_metric("abstentions_total")


def test_summarize_matches_library_across_chunks(server, shipped_predictor):
    reviews = factories.generate_reviews(600)
    texts = [f"{text}. The zipper was terrible and broke. " * 5 for text, _ in reviews]
    texts += ["Loved it, great colour. " * 9] * 300 + [None, ""]
    assert sum(len(text or "") for text in texts) > 1 << 17
    kwargs = {
        "groups": [["Bag", "Coat", 7, None][index % 4] for index in range(len(texts))],
        "dates": [f"2025-{12 - index // 80}-03" for index in range(len(texts))],
        "stars": [1, None] * 50 + [None] * 802,
        "period": "quarter",
    }
    initial_count = count_predictions(server)
    summary = server.http.post("/summarize", json={"texts": texts, **kwargs}).json()
    assert summary == asdict(summarize(shipped_predictor, texts, **kwargs))
    assert [group["name"] for group in summary["groups"]] == ["7", "Bag", "Coat", ""]
    assert (summary["labeled"], len(summary["periods"])) == (50, 4)
    assert summary["change"]["interval"][1] < 0
    assert count_predictions(server) == initial_count + len(texts)  # Clauses are not counted.


@pytest.mark.parametrize(
    "body",
    [{"texts": []}, {"texts": [], "groups": [], "dates": [], "stars": []}, {"texts": [None]}],
)
def test_summarize_without_rated_text_has_no_mean(server, body):
    summary = server.http.post("/summarize", json=body).json()
    assert (summary["count"], summary["mean_stars"]) == (len(body["texts"]), None)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"texts": ["good"] * 1025}, "texts"),
        ({"groups": ["secret"] * 2}, "groups"),
        ({"groups": "secret"}, "groups"),
        ({"groups": [["secret"]]}, "groups"),
        ({"groups": ["secret" * 200]}, "groups"),
        ({"groups": ["01/02/2025"]}, "date_order"),
        ({"dates": ["13/02/2025"], "date_order": "month-first"}, "date_order"),
        ({"dates": ["secret"]}, "dates"),
        ({"period": "secret"}, "period"),
        ({"stars": [7]}, "stars"),
        ({"stars": ["secret"]}, "stars"),
    ],
)
def test_summarize_invalid_request_names_field(server, body, field):
    response = server.http.post("/summarize", json={"texts": ["good"]} | body)
    assert (response.status_code, response.json()["detail"][0]["loc"][1]) == (422, field)
    assert "secret" not in response.text
    assert "--" not in response.text


@pytest.mark.parametrize(
    ("label", "date_order", "expected"),
    [
        ("01/02/2025", "day-first", "2025-02"),
        ("01/02/2025", "month-first", "2025-01"),
        (1741946400, "day-first", "2025-03"),
    ],
)
def test_summarize_date_order_resolves_ambiguous_dates(server, label, date_order, expected):
    body = {"texts": ["good"], "groups": [label], "date_order": date_order}
    assert server.http.post("/summarize", json=body).json()["groups"][0]["name"] == expected


def test_summarize_obeys_queue_limit_and_timeout():
    limits = {"request_timeout_seconds": 3, "max_queue_bytes": 200_000}
    with run_server(command=FAULT_INJECTION_COMMAND, **limits) as server, server.block_engine():
        connection = server.open_request({"texts": ["good"]}, path="/summarize")
        wait_until(lambda: server.get_metric("queue_depth") == 2)
        # This body fits in the queue, but not together with its clauses.
        large_body = {"texts": ["A good stay. " * 10] * 600}
        assert server.http.post("/summarize", json=large_body).status_code == 429
        assert read_status(connection) == 504
