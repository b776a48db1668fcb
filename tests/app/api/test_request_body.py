import asyncio
import gzip
import json
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.app.api import request_body
from starcast.app.core.exceptions import RequestValidationError
from starcast.app.main import create_app
from starcast.app.settings import Settings
from tests.app.in_process import run_in_thread
from tests.servers import read_status

BODY = b'{"text": "good"}'
COMPRESSED_BODY = gzip.compress(BODY, mtime=0)
TENSOR = b'{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["good"]}'


def post_encoded(server, content, encoding="gzip"):
    return server.http.post("/predict", content=content, headers={"Content-Encoding": encoding})


@pytest.mark.parametrize(
    ("body", "loc"),
    [
        (b"{}", []),
        (b'{"text": "secret", "texts": ["secret"]}', []),
        (b'{"text": "a", "lang": "secret"}', ["lang"]),
        (b'{"texts": "secret"}', ["texts"]),
        (b'{"texts": null}', ["texts"]),
        (b'{"texts": ["secret", 5]}', ["texts", 1]),
        (b'{"star_mix": [1, 1, 1, 1, 1]}', []),
        (b'{"text": "a", "star_mix": "secret"}', ["star_mix"]),
        (b'{"text": "a", "star_mix": [1, 1, 1, 1]}', ["star_mix"]),
        (b'{"text": "a", "star_mix": [1, 1, 0, 1, 1]}', ["star_mix", 2]),
        (b'{"text": "a", "star_mix": [1, 1, 1, 1, NaN]}', ["star_mix", 4]),
        (b'{"text": "a", "star_mix": [1e308, 1e308, 1, 1, 1]}', ["star_mix", 0]),
        (b'{"texts": [NaN]}', ["texts", 0]),
        (b'{"texts": [1e999]}', ["texts", 0]),
        (b'{"texts": [' + b'"",' * 1024 + b'""]}', ["texts"]),
        (b'{"texts": [' + b"[]," * 300_000 + b"[]]}", []),
        (b'{"texts": ["\\\\", ' + b'{"":{"":{}}},' * 60_000 + b"{}]}", []),
        (b'["secret"]', []),
        (b"\x80\xff", []),
        (b"", []),
        (b'{"text": "secret', []),
        (b"[" * 100_000, []),
        (b'{"text": ' + b"9" * 9000 + b"}", []),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_malformed_body_gets_422_with_loc_and_no_echo(server, body, loc):
    response = server.http.post("/predict", content=body, headers={"Content-Type": "text/plain"})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body", *loc]
    assert "secret" not in response.text + server.log


def test_non_utf8_body_error_names_encoding(server):
    body = '{"text": "Sehr schön"}'.encode("cp1252")
    assert "UTF-8" in server.http.post("/predict", content=body).json()["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_body_with_byte_order_mark_is_parsed(server, encoding):
    response = server.http.post("/predict", content=BODY.decode().encode(encoding))
    assert response.json() == server.predict("good").json()


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/predict", rb'{"texts": ["good \ud83d"]}', 200),
        ("/predict", rb'{"texts": ["Good \ud83d. Bad."], "sentences": true}', 200),
        ("/predict", rb'{"text": "good", "\ud83d": 1}', 422),
        ("/explain", rb'{"text": "good \ud83d"}', 200),
        ("/summarize", rb'{"texts": ["awful \ud83d"], "groups": ["\ud83d"]}', 200),
        ("/hf", rb'{"inputs": "good \ud83d"}', 200),
        ("/hf/predict", rb'{"inputs": [["good \ud83d"]]}', 200),
        ("/v2/models/starcast/infer", rb'{"id": "\ud83d", "inputs": [%s]}' % TENSOR, 422),
    ],
)
def test_lone_surrogate_causes_no_server_error(server, path, body, status):
    assert server.http.post(path, content=body).status_code == status


def test_oversized_body_gets_413_with_content_length_or_chunked(server):
    assert read_status(server.open_request(header=f"Content-Length: {9 << 20}")) == 413
    response = server.http.post("/predict", content=iter([b" " * (1 << 20)] * 9))
    assert response.status_code == 413
    assert "8388608" in response.json()["detail"]


@given(st.lists(st.text('\\",[{a', max_size=8), max_size=8), st.integers(0, 200))
def test_value_count_excludes_delimiters_inside_strings(texts, number_count):
    content = bytearray(json.dumps([*texts, *[0] * number_count]).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(request_body, "_MAX_VALUES", -28)  # With `max_texts` 0, the limit is 100.
        is_accepted = False
        with suppress(RequestValidationError):
            request_body._check_value_count(content, max_texts=0)
            is_accepted = True
    assert is_accepted == (len(texts) + number_count <= 100)


def test_texts_full_of_commas_are_accepted(server):
    assert server.predict(*['\\", ' * 60_000] * 5).status_code == 200


@pytest.mark.parametrize("split_offsets", [[], [9], [0, 0, 16_384, 262_144, 524_288]])
def test_gzip_members_give_same_response_as_plain_body(server, split_offsets):
    rng = random.Random(0)
    texts = ["Loved it", "café " * 9000, rng.randbytes(30_000).hex()] * 5
    body = json.dumps({"texts": texts}).encode()
    bounds = zip([0, *split_offsets], [*split_offsets, None], strict=True)
    members = [gzip.compress(body[start:end]) for start, end in bounds]
    assert post_encoded(server, b"".join(members), "GZip").json() == server.predict(*texts).json()


@pytest.mark.parametrize("value", ["identity", "UTF-8", "utf8", "application/json"])
def test_content_encoding_without_compression_is_ignored(server, value):
    assert post_encoded(server, BODY, value).json() == server.predict("good").json()


def test_size_limit_applies_to_decompressed_body(server):
    body = BODY.ljust(8 << 20)
    assert post_encoded(server, gzip.compress(body, 1)).status_code == 200
    assert post_encoded(server, gzip.compress(body + b" ", 1)).status_code == 413


@pytest.mark.parametrize(
    ("content", "encoding", "status", "expected"),
    [
        (COMPRESSED_BODY, "br", 415, "gzip"),
        (COMPRESSED_BODY, "deflate", 415, "gzip"),
        (COMPRESSED_BODY, "gzip, gzip", 415, "gzip"),
        (COMPRESSED_BODY, "identity", 422, "Content-Encoding: gzip"),
        (COMPRESSED_BODY[:-3], "gzip", 422, "valid gzip"),
        (COMPRESSED_BODY[:12] + b"\xff" * 9 + COMPRESSED_BODY[21:], "gzip", 422, "valid gzip"),
        (BODY, "gzip", 422, "valid gzip"),
        (COMPRESSED_BODY + gzip.compress(b"") * 400_000, "gzip", 422, "1024 members"),
        (b"\x1f\x8b\x08\x08" + bytes(6) + b"n" * 8_000_000, "gzip", 422, "valid gzip"),
    ],
    ids=[
        "brotli",
        "deflate",
        "twice",
        "undeclared",
        "truncated",
        "corrupt",
        "plain",
        "members",
        "name",
    ],
)
def test_undecodable_body_error_names_cause(server, content, encoding, status, expected):
    response = post_encoded(server, content, encoding)
    assert response.status_code == status
    assert expected in response.json()["error"]


@pytest.mark.parametrize(
    ("body", "headers", "status", "max_megabytes"),
    [
        # Padded to the longest text, the token ids alone would take over 200 MB.
        (json.dumps({"texts": ["good"] * 1023 + ["a!" * 25_000]}), {}, 200, 50),
        (gzip.compress(b" " * 1_000_000) * 200, {"Content-Encoding": "gzip"}, 413, 20),
    ],
    ids=["one long text", "high compression ratio"],
)
def test_peak_memory_of_request_is_bounded(body, headers, status, max_megabytes):
    with run_in_thread(create_app(Settings(device="cpu", threads=2))) as client:
        tracemalloc.start()  # It traces NumPy's and numba's arrays too.
        try:
            assert client.post("/predict", content=body, headers=headers).status_code == status
            assert tracemalloc.get_traced_memory()[1] / 1e6 < max_megabytes
        finally:
            tracemalloc.stop()


def test_simultaneous_large_bodies_are_parsed_in_separate_loop_iterations(
    small_checkpoint_path, monkeypatch
):
    app = create_app(Settings(checkpoint=small_checkpoint_path, engine="numpy"))
    events = []
    parse_body = request_body.parse_body

    def parse_and_record(*arguments):
        events.append("parse")
        asyncio.get_running_loop().call_soon(events.append, "next iteration")
        return parse_body(*arguments)

    async def send_requests():
        transport = httpx.ASGITransport(app)
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client,
        ):
            requests = [client.post("/predict", content=BODY.ljust(1 << 17)) for _ in range(8)]
            return await asyncio.gather(*requests)

    monkeypatch.setattr(request_body, "parse_body", parse_and_record)
    with ThreadPoolExecutor(1) as executor:  # Playwright may have a loop on the main thread.
        responses = executor.submit(asyncio.run, send_requests()).result()
    assert {response.status_code for response in responses} == {200}
    assert events == ["parse", "next iteration"] * 8
