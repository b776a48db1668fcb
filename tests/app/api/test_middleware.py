"""Request ids, the access log, traces and CORS."""

import http.server
import json
import re
import threading
from contextlib import contextmanager

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from starcast.app.api.routes import predict
from starcast.app.main import create_app
from starcast.app.settings import Settings
from tests.app.in_process import run_in_thread
from tests.servers import run_server

# Returns the status, whether Starcast's two headers are readable, and whether it is an error.
FETCH_SCRIPT = """async ([url, key, body]) => {
    const headers = {"Authorization": `Bearer ${key}`, "Content-Type": "application/json"};
    try {
        const response = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)});
        const exposed = ["X-Request-ID", "X-Starcast-Model"].map(key => response.headers.has(key));
        return [response.status, ...exposed, "error" in await response.json()];
    } catch {
        return "blocked";
    }
}"""


@contextmanager
def run_stub_server():
    """Yield the URL of a server with blank responses, and the list of the bodies posted to it."""
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def find_log_entries(server, request_id):
    entries = map(json.loads, server.log.splitlines())
    return [entry for entry in entries if entry.get("request_id") == request_id]


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/predict"), ("POST", "/hf"), ("GET", "/predict"), ("GET", "/"), ("GET", "/none")],
)
def test_request_id_is_echoed_or_generated_on_every_response(server, method, path):
    def get_request_id(headers):
        response = server.http.request(method, path, json={"text": "good"}, headers=headers)
        return response.headers["x-request-id"]

    assert get_request_id({"X-Request-ID": "order-7"}) == "order-7"
    assert get_request_id({}) != get_request_id({})


@pytest.mark.parametrize("value", [b"", b"a" * 129, b"a" * 50_000, b"a\tb", "é".encode()], ids=len)
def test_invalid_request_id_is_replaced(server, value):
    response = server.predict("good", headers={"X-Request-ID": value})
    assert re.fullmatch("[0-9a-f]{32}", response.headers["x-request-id"])


def test_access_log_has_one_line_per_request_without_text(restricted_server):
    request_id = '", "level": "error\\n'
    headers = {"X-Request-ID": request_id}
    restricted_server.predict("a private room", headers=headers)
    restricted_server.http.get("/private?text=private", headers=headers)
    entries = find_log_entries(restricted_server, request_id)
    assert [(e["level"], e["method"], e["route"], e["status"]) for e in entries] == [
        ("info", "POST", "/predict", 200),
        ("info", "GET", "other", 404),
    ]
    assert "private" not in restricted_server.log


def test_access_log_is_off_by_default(server):
    assert find_log_entries(server, server.predict("good").headers["x-request-id"]) == []


def test_error_log_has_request_id(faulty_server):
    response = faulty_server.predict("RAISE")
    [entry] = find_log_entries(faulty_server, response.headers["x-request-id"])
    assert "an engine error" in entry["exception"]
    assert "an engine error" not in response.text


def test_spans_have_request_id_and_no_text(small_checkpoint_path):
    with run_stub_server() as (collector_url, bodies):
        env = {"FASTAPI_OTEL_AUTO_CONFIGURE": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": collector_url}
        with run_server(checkpoint=small_checkpoint_path, env=env) as server:
            server.predict("a private good room", headers={"X-Request-ID": "order-7"})
            server.http.get("/info", headers={"X-Request-ID": "order-8"})
    spans = {
        span.name: {attribute.key: attribute.value.string_value for attribute in span.attributes}
        for body in bodies
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }
    request_ids = {name: attributes.get("request_id") for name, attributes in spans.items()}
    assert request_ids == {"POST /predict": "order-7", "GET /info": "order-8"}
    assert b"private" not in b"".join(bodies)


def test_cors_exposes_responses_and_errors_only_to_listed_origin(
    page, small_checkpoint_path, server, monkeypatch
):
    monkeypatch.setattr(predict, "Explanation", None)  # /explain now raises unexpectedly.
    body = {"text": "good"}
    with run_stub_server() as (listed_url, _), run_stub_server() as (unlisted_url, _):
        origins = f"https://shop.example, {listed_url}/"
        settings = Settings(
            checkpoint=small_checkpoint_path, api_key="sesame", cors_origins=origins
        )
        with run_in_thread(create_app(settings)) as client:

            def fetch_status(path, key, body):
                return page.evaluate(FETCH_SCRIPT, [str(client.base_url.join(path)), key, body])

            page.goto(listed_url)
            assert fetch_status("/predict", "sesame", body) == [200, True, True, False]
            assert fetch_status("/predict", "other", body) == [401, True, False, True]
            assert fetch_status("/predict", "sesame", {}) == [422, True, False, True]
            assert fetch_status("/nothing", "sesame", body) == [404, True, False, True]
            assert fetch_status("/explain", "sesame", body) == [500, True, False, True]
            assert fetch_status(f"{server.url}/predict", "", body) == "blocked"  # No origins.
            page.goto(unlisted_url)
            assert fetch_status("/predict", "sesame", body) == "blocked"
