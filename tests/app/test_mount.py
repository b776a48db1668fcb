"""Starcast inside a user's FastAPI app."""

import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from http.client import HTTPResponse
from typing import Annotated

import pytest
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, Header, Request
from fastapi.responses import PlainTextResponse

from starcast import StarcastError, mount
from tests.app.in_process import run_in_thread
from tests.servers import PROJECT_ROOT, wait_until

BODY = {"text": "good"}


def get_batcher_threads():
    return {thread for thread in threading.enumerate() if thread.name == "batcher"}


def test_mount_follows_host_lifespan_and_keeps_host_behavior(shipped_predictor):
    events = []

    @asynccontextmanager
    async def run_lifespan(_app):
        events.append("start")
        yield {"shop": "open"}
        events.append("stop")

    def handle_not_found(_request, _error):
        return PlainTextResponse("The shop has no such page", 404)

    host = FastAPI(lifespan=run_lifespan, exception_handlers={404: handle_not_found})
    mount(host, "/stars", device="cpu", max_texts=2)

    @host.middleware("http")
    async def add_header(request, call_next):
        response = await call_next(request)
        response.headers["X-Shop"] = "signed"
        return response

    @host.get("/predict")
    def get_shop_state(request: Request):
        return request.state.shop

    initial_threads = get_batcher_threads()
    with run_in_thread(host) as client:
        threads = get_batcher_threads() - initial_threads
        response = client.post("/stars/predict", json=BODY)
        assert response.json()["predictions"] == shipped_predictor.predict_batch(["good"]).to_rows()
        assert response.headers["x-shop"] == "signed"
        error_response = client.post("/stars/predict", json={"texts": ["a", "b", "c"]})
        assert error_response.json()["detail"][0]["type"] == "too_long"
        assert (
            client.post("/stars/predict", content=iter([b" " * (1 << 20)] * 9)).status_code == 413
        )
        assert client.get("/stars/v2/models/starcast/ready").json()["ready"]
        assert client.get("/stars/nothing").json()["detail"] == "Not Found"
        route_labels = re.findall(
            r'requests_total{route="(.*?)"', client.get("/stars/metrics").text
        )
        assert set(route_labels) == {"/predict", "/v2/models/starcast/ready", "other"}

        assert client.get("/predict").json() == "open"
        assert client.get("/nothing").text == "The shop has no such page"
        assert list(client.get("/openapi.json").json()["paths"]) == ["/predict"]
    for thread in threads:
        thread.join(30)
    assert (events, {thread.is_alive() for thread in threads}) == (["start", "stop"], {False})


@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
@pytest.mark.parametrize(
    ("app_options", "server_options", "proxy_prefix"),
    [({}, {}, ""), ({"root_path": "/api"}, {}, "/api"), ({}, {"root_path": "/api"}, "/api")],
    ids=["no proxy", "app root_path", "uvicorn root_path"],
)
def test_pages_and_openapi_work_under_prefix(
    small_checkpoint_path, app_options, server_options, proxy_prefix
):
    host = FastAPI(**app_options)
    mount(host, "/stars/", checkpoint=small_checkpoint_path)
    with run_in_thread(host, **server_options) as client:
        assert client.get("/stars/openapi.json").json()["servers"] == [
            {"url": f"{proxy_prefix}/stars"}
        ]

        assert client.get("/stars").headers["location"].endswith("/stars/")
        for page_path in ["/stars/", "/stars/docs"]:
            urls = re.findall(r'(?:src|href)="([^"]+)', client.get(page_path).text)
            assert {client.get(f"/stars/{url}").status_code for url in urls} == {200}
        assert client.post("/stars/explain", json=BODY).status_code == 200


def test_prefix_that_is_also_a_route_serves_own_routes(small_checkpoint_path):
    host = FastAPI()
    mount(host, "/hf", checkpoint=small_checkpoint_path)
    with run_in_thread(host) as client:
        assert "predictions" in client.post("/hf/predict", json=BODY).json()
        assert len(client.post("/hf/hf/predict", json={"inputs": "good"}).json()) == 5


class NotLoggedInError(Exception):
    pass


def require_login(user: Annotated[str | None, Header()] = None):
    if user != "ada":
        raise NotLoggedInError


@pytest.mark.parametrize("protected_scope", ["app", "router"])
def test_host_dependencies_protect_every_route(small_checkpoint_path, protected_scope):
    if protected_scope == "app":
        host = FastAPI(dependencies=[Depends(require_login)])
        mount(host, "/v1/stars", checkpoint=small_checkpoint_path)
    else:
        host, router = FastAPI(), APIRouter()
        mount(router, "/stars", checkpoint=small_checkpoint_path)
        host.include_router(router, prefix="/v1", dependencies=[Depends(require_login)])
    host.add_exception_handler(NotLoggedInError, lambda *_: PlainTextResponse("Log in", 403))

    with run_in_thread(host) as client:
        requests = [("POST", "/predict"), ("POST", "/explain"), ("HEAD", "/info"), ("GET", "/")]
        requests += [("GET", path) for path in ["/metrics", "/docs", "/static/page.css"]]
        for method, path in requests:
            request = {"method": method, "url": f"/v1/stars{path}", "json": BODY}
            assert client.request(**request).status_code == 403
            assert client.request(**request, headers={"User": "ada"}).status_code == 200


def test_host_dependency_may_read_body_and_add_background_task(small_checkpoint_path):
    audit_log = []

    async def audit_request(request: Request, tasks: BackgroundTasks):
        tasks.add_task(audit_log.append, await request.json())

    host = FastAPI(dependencies=[Depends(audit_request)])
    mount(host, "/stars", checkpoint=small_checkpoint_path, api_key="sesame")
    with run_in_thread(host) as client:
        headers = {"Authorization": "Bearer sesame"}
        assert (
            len(client.post("/stars/predict", json=BODY, headers=headers).json()["predictions"])
            == 1
        )
        assert wait_until(lambda: audit_log) == [BODY]
        assert client.post("/stars/predict", json=BODY).status_code == 401


@pytest.mark.parametrize(
    ("parser", "status", "expected"), [("httptools", 422, "--http h11"), ("h11", 200, "stars")]
)
def test_upgrade_header_error_names_working_remedy(small_checkpoint_path, parser, status, expected):
    host = FastAPI()
    mount(host, "/stars", checkpoint=small_checkpoint_path)
    # One write, because uvicorn itself rejects a body that arrives after the headers.
    request = (
        b"POST /stars/predict HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
        b'Content-Length: 16\r\n\r\n{"text": "good"}'
    )
    with (
        run_in_thread(host, http=parser) as client,
        socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection,
        HTTPResponse(connection) as response,
    ):
        connection.sendall(request)
        response.begin()
        assert response.status == status
        assert expected in response.read().decode()


def test_host_without_lifespan_gets_503_with_remedy():
    host = FastAPI()
    mount(host, "/stars")
    with run_in_thread(host, lifespan="off") as client:
        response = client.post("/stars/predict", json=BODY)
    assert response.status_code == 503
    assert "lifespan" in response.json()["detail"]


def test_mount_rejects_invalid_prefix_or_setting():
    with pytest.raises(StarcastError, match="'/stars'"):
        mount(FastAPI(), "stars")
    with pytest.raises(StarcastError, match=r"no setting `api_keys`.* api_key,"):
        mount(FastAPI(), "/stars", api_keys="sesame")


def test_mount_accepts_lists_for_star_mix_and_origins(small_checkpoint_path):
    host, origins = FastAPI(), ["https://shop.example", "http://localhost:3000"]
    mount(
        host,
        "/stars",
        checkpoint=small_checkpoint_path,
        star_mix=(1, 1, 1, 1, 4),
        cors_origins=origins,
    )
    with run_in_thread(host) as client:
        info = client.get("/stars/info", headers={"Origin": origins[1]})
    assert info.json()["star_mix"] == [0.125] * 4 + [0.5]
    assert info.headers["access-control-allow-origin"] == origins[1]


def test_mount_rejects_empty_api_key_and_logs_missing_one(caplog):
    with pytest.raises(StarcastError, match="the key is empty"):
        mount(FastAPI(), "/stars", api_key="")
    mount(FastAPI(), "/stars")
    assert caplog.text.count("authentication is off") == 1


MULTIPROCESS_HOST_SCRIPT = """
import sys
from fastapi import FastAPI
from prometheus_client import Counter
from starcast import mount
from tests.app.in_process import run_in_thread

Counter("shop_revenue", "").inc()
Counter("starcast_shop_orders", "").inc()
host = FastAPI()
mount(host, "/stars", checkpoint=sys.argv[1], engine="numpy")
with run_in_thread(host) as client:
    client.post("/stars/predict", json={"text": "good"})
    print(client.get("/stars/metrics").text)
"""


def test_metrics_omit_series_of_multiprocess_host(small_checkpoint_path, tmp_path):
    env = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    command = [sys.executable, "-c", MULTIPROCESS_HOST_SCRIPT, small_checkpoint_path]
    metrics = subprocess.check_output(command, env=env, cwd=PROJECT_ROOT, text=True)
    assert 'starcast_requests_total{route="/predict",status="200"} 1.0' in metrics
    assert "shop" not in metrics
