"""The errors that a client can receive. `api/errors.py` maps each to an HTTP status.

A docstring is the default message, and the description in `/docs`. No message echoes the input.
"""

from collections.abc import Sequence
from typing import NamedTuple


class APIError(Exception):
    def __init__(self, message: str | None = None) -> None:
        super().__init__(message or self.__doc__)


class BadRequestError(APIError):
    """The body's framing does not match its headers."""


class AuthenticationError(APIError):
    """Send the API key in the header `Authorization: Bearer KEY`."""


class ModelNotFoundError(APIError):
    """This server has one model, `starcast`, and its one version is the id in /info."""


class ReadTimeoutError(APIError):
    """The upload exceeded `read_timeout_seconds`, or stalled while the queue was full."""


class BodyTooLargeError(APIError):
    """The body exceeds `max_body_bytes`, before or after decompression."""


class UnsupportedEncodingError(APIError):
    """This Content-Encoding is not supported: send the body uncompressed, or as `gzip`."""


class FieldError(NamedTuple):
    loc: Sequence[str | int]  # The path of keys and indices to the value in the body.
    message: str
    type: str  # A machine-readable code, as in pydantic.


class RequestValidationError(APIError):
    """The body is not valid JSON, or one of its fields is invalid."""

    def __init__(self, *field_errors: FieldError) -> None:
        self.field_errors = field_errors
        messages = [
            f"{'.'.join(map(str, loc))}: {message}" if loc else message
            for loc, message, _ in field_errors
        ]
        super().__init__("; ".join(messages))


class OverloadedError(APIError):
    """The queue is full (`max_queue_bytes`). Retry after the seconds in `Retry-After`."""


class ClientDisconnectedError(APIError):
    """The client closed the connection."""


class InternalError(APIError):
    """The request failed inside the server. The server's log has the cause."""


class UnavailableError(APIError):
    """The server is shutting down, or its engine has failed or stalled."""


class RequestTimeoutError(APIError):
    """The request exceeded `request_timeout_seconds`: send fewer texts, or retry later."""
