"""Triton's binary tensor extension: a JSON header, followed by the tensors' raw bytes.

A BYTES element is a 4-byte little-endian length, followed by that many bytes.
"""

from collections.abc import Iterable, Iterator

from ..core.exceptions import BadRequestError

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
_LENGTH_BYTES = 4


def split_body(content: bytearray, json_length: str | None) -> tuple[bytearray, bytearray]:
    """Return the JSON header and the binary data. `json_length` is the HTTP header's value."""
    if json_length is None:
        return content, bytearray()
    try:
        offset = int(json_length)
    except ValueError:
        offset = 0
    if not 0 < offset <= len(content):
        raise BadRequestError(f"{JSON_LENGTH_HEADER} must be from 1 to the length of the body.")
    return content[:offset], content[offset:]


def decode_strings(data: bytearray) -> Iterator[str]:
    end = 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise BadRequestError("An element of the binary tensor `text` is truncated.")
        try:
            yield data[start:end].decode()
        except UnicodeDecodeError:
            raise BadRequestError("An element of the binary tensor `text` is not UTF-8.") from None


def encode_strings(strings: Iterable[str]) -> bytes:
    elements = (string.encode() for string in strings)
    return b"".join(len(each).to_bytes(_LENGTH_BYTES, "little") + each for each in elements)
