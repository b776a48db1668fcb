"""Reads, decompresses and validates a request's body, in bounded time and memory."""

import json
import zlib
from typing import NoReturn

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.types import Receive

from ..core import exceptions
from ..core.admission import Reservation
from ..core.exceptions import FieldError, RequestValidationError
from ..core.service import Service

_MAX_KEYS = 32  # In all the objects of a valid body.
_MAX_VALUES = 200_000  # Parsing many more would block the event loop.
_MAX_VALUES_PER_TEXT = 4  # The text, and its group, date and stars.
_MAX_FIELD_ERRORS = 10
_MAX_GZIP_MEMBERS = 1024
# One decompression step blocks the event loop for at most a few milliseconds.
_GZIP_INPUT_STEP_BYTES = 1 << 14
_GZIP_OUTPUT_STEP_BYTES = 1 << 18
_GZIP_WBITS = 16 + zlib.MAX_WBITS
_GZIP_MAGIC = b"\x1f\x8b"
_CONTENT_CODINGS = {b"gzip", b"br", b"compress", b"deflate", b"zstd"}


def _reject_body(message: str, error_type: str) -> NoReturn:
    raise RequestValidationError(FieldError((), message, error_type)) from None


async def read_body(
    receive: Receive, headers: dict[bytes, bytes], service: Service, reservation: Reservation
) -> bytearray:
    content_length = int(headers.get(b"content-length", 0))
    _check_body_size(content_length, service)
    reservation.start_upload(content_length)
    content = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise exceptions.ClientDisconnectedError
        chunk = message.get("body", b"")
        _check_body_size(len(content) + len(chunk), service)
        reservation.reserve_bytes(len(chunk))
        content += chunk
        if not message.get("more_body"):
            break
        reservation.record_upload_progress(len(chunk))
    reservation.finish_upload()
    if not content and b"upgrade" in headers:  # `starcast serve` removes this header.
        _reject_body(
            "No body arrived. uvicorn drops the body of a request with an `Upgrade` header: set "
            "the client to HTTP/1.1, or start uvicorn with `--http h11`",
            "missing",
        )
    return content


def is_gzip_encoded(content_encoding: bytes) -> bool:
    """Raise for any other compression. Ignore other values: clients often send a charset here."""
    names = [name.strip().removeprefix(b"x-") for name in content_encoding.lower().split(b",")]
    codings = [name for name in names if name in _CONTENT_CODINGS]
    if codings not in ([], [b"gzip"]):
        raise exceptions.UnsupportedEncodingError
    return bool(codings)


async def decompress_gzip(
    compressed: bytearray, service: Service, reservation: Reservation
) -> bytearray:
    """Decompress in steps, so that the size limit, the queue and the timeout all apply."""
    invalid_message = "Content-Encoding is gzip, but the body is truncated or is not valid gzip"
    chunks = []  # Many buffers that grow in turns would fragment the heap.
    content_length = 0
    offset = 0
    for _ in range(_MAX_GZIP_MEMBERS):
        decompressor = zlib.decompressobj(_GZIP_WBITS)
        while not decompressor.eof:
            await service.yield_event_loop()
            step = memoryview(compressed)[offset : offset + _GZIP_INPUT_STEP_BYTES]
            try:
                chunk = decompressor.decompress(step, _GZIP_OUTPUT_STEP_BYTES)
            except zlib.error:
                _reject_body(invalid_message, "gzip_invalid")
            if not (step or chunk):
                _reject_body(invalid_message, "gzip_invalid")
            offset += len(step) - len(decompressor.unused_data or decompressor.unconsumed_tail)
            content_length += len(chunk)
            _check_body_size(content_length, service)
            reservation.reserve_bytes(2 * len(chunk))  # With its copy in the joined body.
            chunks.append(chunk)
        if offset == len(compressed):
            return bytearray().join(chunks)
    _reject_body(f"The gzip body has more than {_MAX_GZIP_MEMBERS} members", "gzip_invalid")


def parse_body[Body: BaseModel](content: bytearray, schema: type[Body], max_texts: int) -> Body:
    """The body is parsed as JSON, whatever its Content-Type."""
    if len(content) > _MAX_VALUES:
        _check_value_count(content, max_texts)
    try:
        data = from_json(content, cache_strings="keys")
    except ValueError:
        data = _parse_with_standard_library(content)
    if not isinstance(data, dict):
        _reject_body("The body must be an object with the keys in /docs", "model_type")
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        details = error.errors(include_input=False, include_context=False)[:_MAX_FIELD_ERRORS]
    raise RequestValidationError(*(FieldError(d["loc"], d["msg"], d["type"]) for d in details))


def _check_body_size(byte_count: int, service: Service) -> None:
    if byte_count > (max_body_bytes := service.settings.max_body_bytes):
        raise exceptions.BodyTooLargeError(
            f"The body exceeds `max_body_bytes` ({max_body_bytes}), before or after "
            "decompression: send fewer texts."
        )


def _parse_with_standard_library(content: bytearray) -> object:
    """Slower than `from_json`, but accepts a lone surrogate and a byte-order mark."""
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        message = "The body is not valid JSON"
        if content.startswith(_GZIP_MAGIC):
            message += ", but gzip: send the header `Content-Encoding: gzip`"
        elif isinstance(error, json.JSONDecodeError):
            message += f" at character {error.pos}"
        elif isinstance(error, UnicodeDecodeError):
            message += f": encode it as UTF-8, which byte {error.start} is not"
        _reject_body(message, "json_invalid")


def _check_value_count(content: bytearray, max_texts: int) -> None:
    """Reject a body with too many JSON values, without parsing it.

    Each value follows `,`, `[` or `{` outside a string. The strings are removed only if the
    cheaper count over the whole body exceeds the limit.
    """
    max_string_count = _MAX_VALUES_PER_TEXT * (max_texts + _MAX_KEYS)

    def exceeds_limit(source: bytes | bytearray) -> bool:
        return len(source) - len(source.translate(None, b",[{")) > _MAX_VALUES + max_string_count

    if exceeds_limit(content):
        unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
        if exceeds_limit(b"".join(unescaped.split(b'"', 2 * max_string_count)[::2])):
            _reject_body(f"Send at most {max_texts} texts in a request", "too_long")
