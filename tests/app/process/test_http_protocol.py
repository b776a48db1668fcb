"""The HTTP protocol and its transport, through raw sockets and real clients."""

import http.client
import json
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers import FAULT_INJECTION_COMMAND, read_status, run_server, wait_until

UPGRADE_HEADERS = (
    "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
)
AUTH_HEADER = "Authorization: Bearer sesame\r\n"
TEXTS = ["A lovely stay", "Cold food, rude staff"]
BODY = json.dumps({"texts": TEXTS}).replace(" [", "\r\n\r\n[").encode()  # With a blank line.
GET_HEAD = b"GET /health/live HTTP/1.1\r\nHost: x\r\n"
QUEUE_BYTES = 1_000_000


def require_program(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def read_response(stream):
    status = int(stream.readline().split()[1])
    return status, stream.read(int(http.client.parse_headers(stream)["content-length"]))


def build_request(has_upgrade=False, is_chunked=False):
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\n{UPGRADE_HEADERS if has_upgrade else ''}".encode()
    if not is_chunked:
        return head + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
    chunks = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in (BODY[:9], BODY[9:], b"")]
    return head + b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(chunks)


def is_open_on_server(server, client):
    [worker] = server.get_workers()
    return any(each.raddr == client.getsockname() for each in worker.net_connections())


@pytest.fixture(scope="module")
def limited_server(module_checkpoint_path):
    """A server with an API key, a small queue and fault injection."""
    with run_server(
        command=FAULT_INJECTION_COMMAND,
        checkpoint=module_checkpoint_path,
        api_key="sesame",
        max_queue_bytes=QUEUE_BYTES,
        read_timeout_seconds=4,
        write_timeout_seconds=3600,
    ) as server:
        yield server


@pytest.fixture(scope="module")
def short_timeout_server(module_checkpoint_path):
    with run_server(
        checkpoint=module_checkpoint_path, idle_seconds=2, write_timeout_seconds=1
    ) as server:
        yield server


@settings(max_examples=40)
@given(
    variants=st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=4),
    split_fractions=st.lists(st.floats(0, 1), max_size=4),
)
def test_pipelined_requests_split_anywhere_get_responses(server, variants, split_fractions):
    data = b"".join(build_request(*variant) for variant in variants)
    offsets = [0, *sorted(int(fraction * len(data)) for fraction in split_fractions), len(data)]
    expected = 200, server.predict(*TEXTS).content
    with server.connect() as client, client.makefile("rb") as stream:
        for start, stop in pairwise(offsets):
            client.sendall(data[start:stop])
            time.sleep(0.002)
        assert [read_response(stream) for _ in variants] == [expected] * len(variants)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_request_split_in_final_blank_line_gets_response(server, is_chunked):
    request = build_request(is_chunked=is_chunked) if is_chunked else GET_HEAD + b"\r\n"
    with server.connect() as client, client.makefile("rb") as stream:
        for offset in range(-4, 0):
            client.sendall(request[:offset])
            time.sleep(0.01)
            client.sendall(request[offset:] + build_request() * 2)
            assert [read_response(stream)[0] for _ in range(3)] == [200] * 3


def test_long_pipeline_gets_every_response_in_constant_memory(server):
    request = GET_HEAD + b"Padding: %s\r\n\r\n" % (b"a" * 300)
    request_count = 5000
    initial_mb = server.get_rss_mb()
    with server.connect() as client, client.makefile("rb") as stream, ThreadPoolExecutor() as pool:
        pool.submit(client.sendall, request * request_count)
        assert {read_response(stream)[0] for _ in range(request_count)} == {200}
    assert server.get_rss_mb() - initial_mb < 5


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        (b"a:b\r\n" * 120 + b"\r\n", 200),
        (b"a:b\r\n" * 130 + b"\r\n", 431),
        (b"a:b\r\n" * 200_000, 431),
        (b"a:%s\r\n\r\n" % (b"b" * 65_000), 200),
        (b"a:%s\r\n\r\n" % (b"b" * 66_000), 431),
        (b"a:%s" % (b"b" * 2_000_000), 431),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else value,
)
def test_head_over_byte_or_line_limit_gets_431(server, headers, expected_status):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(GET_HEAD + b"\r\n" + GET_HEAD + headers)
        assert read_response(stream)[0] == 200
        status, body = read_response(stream)
    assert status == expected_status
    assert ("detail" in json.loads(body)) == (status == 431)


def test_oversized_trailers_get_400(server):
    with server.connect() as client:
        client.sendall(build_request(is_chunked=True)[:-2] + b"a:b\r\n" * 200_000 + b"\r\n")
        assert read_status(client) == 400


def test_api_key_in_trailer_gets_401(limited_server):
    with limited_server.connect() as client:
        client.sendall(build_request(is_chunked=True)[:-2] + f"{AUTH_HEADER}\r\n".encode())
        assert read_status(client) == 401


def test_upgrade_request_with_expect_gets_100_continue(server):
    header = f"{UPGRADE_HEADERS}Expect: 100-continue\r\nContent-Length: {len(BODY)}"
    with server.open_request(header=header) as client, client.makefile("rb") as stream:
        assert stream.readline() + stream.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(BODY + build_request())
        expected = 200, server.predict(*TEXTS).content
        assert read_response(stream) == read_response(stream) == expected


def test_rejection_before_100_continue_closes_connection(limited_server):
    header = f"Expect: 100-continue\r\nContent-Length: {len(BODY)}"
    with limited_server.open_request(header=header) as client, client.makefile("rb") as stream:
        response = stream.read()
    assert response.startswith(b"HTTP/1.1 401")
    assert b"connection: close\r\n" in response


def test_head_response_keeps_connection_usable(server):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(b"HEAD /static/page.css HTTP/1.1\r\nHost: x\r\n\r\n")
        assert stream.readline().split()[1] == b"200"
        http.client.parse_headers(stream)
        client.sendall(build_request())
        assert read_response(stream) == (200, server.predict(*TEXTS).content)


def test_connect_method_gets_400(server):
    with server.connect() as client:
        client.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % server.port)
        assert read_status(client) == 400


def test_half_closed_client_gets_every_response(server):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(build_request() * 3)
        client.shutdown(socket.SHUT_WR)
        expected = 200, server.predict(*TEXTS).content
        assert [read_response(stream) for _ in range(3)] == [expected] * 3
        assert stream.read() == b""


def open_blocking_request(server):
    """Send a request that blocks the engine until the returned path is deleted."""
    flag_path = server.directory / "blocked"
    body = json.dumps({"text": f"HOLD {flag_path}"}).encode()
    client = server.open_request(body, f"{AUTH_HEADER}Content-Length: {len(body)}")
    wait_until(flag_path.exists)
    return client, flag_path


def test_half_closed_client_gets_slow_response(limited_server):
    client, flag_path = open_blocking_request(limited_server)
    with client, client.makefile("rb") as stream:
        client.shutdown(socket.SHUT_WR)
        prefix = stream.read(9)  # The disconnect probe.
        flag_path.unlink()
        assert prefix + stream.readline() == b"HTTP/1.1 200 OK\r\n"


def test_fully_closed_client_cancels_its_request(limited_server):
    client, flag_path = open_blocking_request(limited_server)
    client.close()
    try:
        wait_until(lambda: limited_server.get_metric("requests_total", status="499"))
    finally:
        flag_path.unlink()


def test_idle_connections_are_closed(short_timeout_server):
    requests = [b"", GET_HEAD + b"\r\n", GET_HEAD + b"\r\n" + GET_HEAD]
    with ExitStack() as stack:
        streams = []
        for request in requests:
            client = stack.enter_context(short_timeout_server.connect())
            client.sendall(request)
            streams.append(stack.enter_context(client.makefile("rb")))
        assert [stream.read().count(b"HTTP/1.1 200") for stream in streams] == [0, 1, 1]


def open_unread_pipeline(server):
    """Request more bytes than the kernel buffers, and read only the first."""
    client = server.connect()
    client.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 1000)
    assert client.recv(1)
    return client


def test_unread_responses_hit_write_timeout(short_timeout_server):
    with open_unread_pipeline(short_timeout_server) as client:
        wait_until(lambda: not is_open_on_server(short_timeout_server, client))


def test_unread_responses_over_budget_abort_oldest_connection(limited_server):
    response_bytes = len(limited_server.http.get("/openapi.json").content)
    with ExitStack() as stack:
        clients = [
            stack.enter_context(open_unread_pipeline(limited_server))
            for _ in range(QUEUE_BYTES // 2 // response_bytes + 2)
        ]
        wait_until(lambda: not all(is_open_on_server(limited_server, each) for each in clients))
        assert any(is_open_on_server(limited_server, client) for client in clients)


@require_program("curl")
@pytest.mark.parametrize("header", ["Accept: */*", "Transfer-Encoding: chunked"])
def test_curl_http2_reuses_connection(server, header):
    options = ["--http2", "--noproxy", "*", "-sS", "-w", "\n%{num_connects}\n", "-H", header]
    urls = [f"{server.url}/predict"] * 2
    output = subprocess.check_output(["curl", *options, "-d", BODY, *urls], timeout=60)
    expected = server.predict(*TEXTS).content
    assert output.splitlines() == [expected, b"1", expected, b"0"]


@require_program("javac")
def test_java_default_client_gets_responses(server):
    source_path = Path(__file__).with_name("Client.java")
    command = ["java", "-XX:TieredStopAtLevel=1", source_path, f"{server.url}/predict", BODY]
    output = subprocess.check_output(command, timeout=120)
    assert output.splitlines() == [b"200 " + server.predict(*TEXTS).content] * 3


def post_with_urllib(server, body_mib, headers):
    """urllib sends `Connection: close`, and reads nothing until it has sent the whole body."""
    request = urllib.request.Request(f"{server.url}/predict", b" " * (body_mib << 20), headers)
    with pytest.raises(urllib.error.HTTPError) as error:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    with error.value as response:
        assert json.load(response)["detail"]
        return response.code


def test_early_rejection_reaches_client_that_is_still_sending(limited_server):
    headers = {"Authorization": "Bearer sesame"}
    assert [post_with_urllib(limited_server, 7, {}) for _ in range(3)] == [401] * 3
    assert [post_with_urllib(limited_server, 20, headers) for _ in range(3)] == [413] * 3
    client, flag_path = open_blocking_request(limited_server)
    with client:
        try:
            assert [post_with_urllib(limited_server, 7, headers) for _ in range(3)] == [429] * 3
        finally:
            flag_path.unlink()


def test_rejected_body_keeps_connection_usable(limited_server):
    body = b" " * (7 << 20)
    with limited_server.connect() as client, client.makefile("rb") as stream:
        for _ in range(20):  # The total exceeds the discard limit of a single body.
            client.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\n")
            client.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            assert read_response(stream)[0] == 401


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
def test_rejected_body_over_discard_limit_closes_connection(limited_server, connection):
    header = f"Connection: {connection}\r\nContent-Length: {1 << 40}"
    with limited_server.open_request(header=header) as client, pytest.raises(ConnectionError):
        for _ in range(200):
            client.sendall(bytes(1 << 20))


def test_rejected_body_past_read_timeout_closes_connection(limited_server):
    header = f"Connection: close\r\nContent-Length: {1 << 20}"
    with limited_server.open_request(header=header) as client, pytest.raises(ConnectionError):
        for _ in range(400):  # 40 seconds, which is less than `idle_seconds`.
            client.sendall(b" ")
            time.sleep(0.1)
