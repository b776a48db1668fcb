"""The steps of every request that carries text: authenticate, admit, read, parse and respond."""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any

from fastapi import Response
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ..core.admission import Reservation
from ..core.exceptions import FieldError, RequestValidationError
from ..core.request_context import RequestContext
from ..core.service import Service
from ..core.watchdog import Watchdog
from . import request_body
from .auth import authenticate_request

_LARGE_BODY_BYTES = 1 << 16  # A larger body is parsed in an event loop iteration of its own.


class InferenceRoute(Route):
    """A POST route that calls `handler(body, context)`, and sends the result as JSON.

    It is a Starlette route, because FastAPI's handler reads the body with no timeout or admission
    control, and takes longer than a prediction. `openapi.py` documents it from the handler's name
    and docstring, unless `response_type` is None.
    """

    def __init__[Body: BaseModel](
        self,
        path: str,
        handler: Callable[[Body, RequestContext], Awaitable[object]],
        request_type: type[Body],
        response_type: Any = None,
    ) -> None:
        super().__init__(path, handler, methods=["POST"], include_in_schema=bool(response_type))
        self.app = self.handle_request
        self.request_type: type[BaseModel] = request_type
        self.response_type = response_type

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = self
        service = authenticate_request(scope)
        if scope["query_string"]:
            self._reject_query_fields(scope["query_string"])
        with Watchdog(service.settings, partial(_wait_for_disconnect, receive)) as watchdog:
            reservation = Reservation(service.admission, watchdog.abort_request)
            try:
                content = await _read_content(scope, receive, service, reservation, watchdog)
                context = RequestContext(service, reservation)
                body = self.parse_body(content, scope, context)
                del content  # Otherwise a queued request would hold its texts twice.
                result = await self.endpoint(body, context)
            finally:
                reservation.release()
        headers = [(b"x-starcast-model", context.predictor.id.encode())]
        if isinstance(result, Response):
            headers += result.raw_headers
            payload = result.body
        else:
            payload = to_json(result)
            headers.append((b"content-type", b"application/json"))
            headers.append((b"content-length", b"%d" % len(payload)))
        del body, result  # `send` may wait for a slow client.
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": payload})

    def parse_body(self, content: bytearray, scope: Scope, context: RequestContext) -> BaseModel:
        """A subclass may also use the path and the headers in `scope`."""
        return request_body.parse_body(content, self.request_type, context.max_texts)

    @cached_property
    def _field_names(self) -> set[str]:
        """The keys of the body's objects, at every depth."""
        schema = self.request_type.model_json_schema()
        objects = [schema, *schema.get("$defs", {}).values()]
        return {"star_mix", *(name for each in objects for name in each.get("properties", ()))}

    def _reject_query_fields(self, query_string: bytes) -> None:
        """A field in the query would have no effect. Other parameters may belong to a gateway."""
        if names := self._field_names.intersection(QueryParams(query_string)):
            message = "Send this field in the body, not in the query string"
            raise RequestValidationError(FieldError((min(names),), message, "query_parameter"))


async def _read_content(
    scope: Scope, receive: Receive, service: Service, reservation: Reservation, watchdog: Watchdog
) -> bytearray:
    headers = dict(scope["headers"])
    encoding = headers.get(b"content-encoding")
    is_compressed = encoding and request_body.is_gzip_encoded(encoding)
    content = await request_body.read_body(receive, headers, service, reservation)
    watchdog.body_received.set()
    if is_compressed:
        content = await request_body.decompress_gzip(content, service, reservation)
    if len(content) > _LARGE_BODY_BYTES:
        await service.yield_event_loop()
    return content


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
