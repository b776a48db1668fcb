"""Maps every exception to an HTTP response: a status, headers and a JSON body."""

import json
import logging
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from starcast.model.errors import ParameterError

from ..core import exceptions
from ..core.exceptions import APIError, FieldError, InternalError, RequestValidationError

logger = logging.getLogger(__name__)

STATUS_CODES: dict[type[APIError], int] = {
    exceptions.BadRequestError: 400,
    exceptions.AuthenticationError: 401,
    exceptions.ModelNotFoundError: 404,
    exceptions.ReadTimeoutError: 408,
    exceptions.BodyTooLargeError: 413,
    exceptions.UnsupportedEncodingError: 415,
    exceptions.RequestValidationError: 422,
    exceptions.OverloadedError: 429,
    exceptions.ClientDisconnectedError: 499,  # It appears only in metrics and logs.
    exceptions.InternalError: 500,
    exceptions.UnavailableError: 503,
    exceptions.RequestTimeoutError: 504,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    415: {"Accept-Encoding": "gzip"},
    429: {"Retry-After": "1"},
}
_TeiErrorType = Literal["Validation", "Overloaded", "Backend", "Unhealthy"]
_TEI_ERROR_TYPES: dict[int, _TeiErrorType] = {
    429: "Overloaded",
    500: "Backend",
    503: "Unhealthy",
    504: "Overloaded",
}


class ErrorDetail(BaseModel):
    loc: list[str | int] = Field(description="The path of keys and indices to the invalid value.")
    msg: str = Field(description="Why the value is invalid.")
    type: str = Field(description="A machine-readable error code.")


class ErrorResponse(BaseModel):
    detail: str | list[ErrorDetail] = Field(description="A message, or for 422 a list of fields.")
    error: str = Field(description="The same as one string, for Hugging Face and KServe clients.")


class TeiErrorResponse(BaseModel):
    error: str
    error_type: _TeiErrorType


def create_error_response(error: Exception, path: str) -> Response:
    """An unexpected exception is logged, and its message is not sent to the client."""
    if isinstance(error, ParameterError):  # Its `value` is the client's input, so it is omitted.
        message = f"`{error.parameter}` {error.problem}"
        error = RequestValidationError(FieldError((error.parameter,), message, "value_error"))
    if isinstance(error, HTTPException):  # From the router or the static files.
        status = error.status_code
        headers = dict(error.headers or {})
        message = error.detail
        if "Allow" in headers:
            message = f"This path takes only {headers['Allow']}. /docs lists the routes."
        error = APIError(message)
    else:
        if not isinstance(error, APIError):
            logger.error("The request failed", exc_info=error)
            error = InternalError()
        status = STATUS_CODES[type(error)]
        headers = _HEADERS.get(status, {})
    status, body = _format_error(error, status, path)
    return Response(json.dumps(body.model_dump()), status, headers, "application/json")


def build_error_responses(
    *error_types: type[APIError], path: str = ""
) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` of the route at `path`, which raises these errors."""
    responses: dict[int | str, dict[str, Any]] = {}
    field_error = FieldError(("texts", 1), "Input should be a valid string", "string_type")
    for cls in error_types:
        error = RequestValidationError(field_error) if cls is RequestValidationError else cls()
        status, body = _format_error(error, STATUS_CODES[cls], path)
        responses[status] = {
            "model": type(body),
            "description": cls.__doc__,
            "content": {"application/json": {"example": body.model_dump()}},
        }
    return responses


def _format_error(error: APIError, status: int, path: str) -> tuple[int, BaseModel]:
    message = str(error)
    if path.startswith("/hf/"):  # The format of text-embeddings-inference, which has no 500.
        error_type = _TEI_ERROR_TYPES.get(status, "Validation")
        body = TeiErrorResponse(error=message, error_type=error_type)
        return 424 if status == 500 else status, body
    if not isinstance(error, RequestValidationError):
        return status, ErrorResponse(detail=message, error=message)
    details = [  # The format of FastAPI's own 422.
        ErrorDetail(loc=["body", *field.loc], msg=field.message, type=field.type)
        for field in error.field_errors
    ]
    return status, ErrorResponse(detail=details, error=message)
