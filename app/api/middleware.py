"""The ASGI middleware, from the outermost to the innermost."""

import random
import re
import time
from collections.abc import Iterable
from typing import NoReturn

from fastapi import FastAPI, Request
from opentelemetry import trace
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..logging_config import REQUEST_ID, configure_access_logger
from ..metrics import Metrics
from ..settings import Settings
from .errors import create_error_response
from .inference_route import InferenceRoute

_REQUEST_ID_PATTERN = re.compile(rb"[ -~]{1,128}")
_TELEMETRY_KEY = "fastapi.telemetry"  # FastAPI adds it to the scope of a traced request.


def add_middleware(app: FastAPI, settings: Settings, metrics: Metrics) -> None:
    """Each middleware wraps those that were added before it."""
    app.add_exception_handler(HTTPException, _reraise_exception)
    app.add_middleware(DispatchMiddleware, routes=app.routes)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins.split(","),
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-ID", "X-Starcast-Model"],
        )
    app.add_middleware(ObservabilityMiddleware, metrics=metrics, access_log=settings.access_log)


class ObservabilityMiddleware:
    """Assigns the request id, and records each response in the metrics and the access log."""

    def __init__(self, app: ASGIApp, metrics: Metrics, access_log: bool) -> None:
        self._app = app
        self._metrics = metrics
        self._access_logger = configure_access_logger() if access_log else None
        self._random = random.Random()  # `uuid4` makes a system call for each id.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = time.monotonic()
        request_id = dict(scope["headers"]).get(b"x-request-id")
        if not (request_id and _REQUEST_ID_PATTERN.fullmatch(request_id)):
            request_id = b"%032x" % self._random.getrandbits(128)
        if _TELEMETRY_KEY in scope:
            trace.get_current_span().set_attribute("request_id", request_id.decode())

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
                self._record_response(scope, message["status"], time.monotonic() - start_time)
            await send(message)

        with REQUEST_ID.set(request_id.decode()):
            return await self._app(scope, receive, send_and_record)

    def _record_response(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern is used, because a path or a query could contain a review.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.record_request(route, status, seconds)
        if self._access_logger:
            fields = {
                "method": scope["method"],
                "route": route,
                "status": status,
                "seconds": round(seconds, 6),
                "client": scope["client"][0] if scope.get("client") else None,
            }
            self._access_logger.info("request", extra={"fields": fields})


class DispatchMiddleware:
    """Runs the request's route. It is the only place where an exception becomes a response.

    It calls an `InferenceRoute` directly, which is faster than FastAPI's inner middleware and
    router. A traced request goes through the router, which names its span.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._handlers: dict[tuple[str, str], ASGIApp] = {
            ("POST", route.path): route.handle_request
            for route in routes
            if isinstance(route, InferenceRoute) and not route.param_convertors
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        handler = self._handlers.get((scope["method"], path))
        if handler is None or _TELEMETRY_KEY in scope:
            handler = self._app
        try:
            return await handler(scope, receive, send)
        except Exception as error:  # noqa: BLE001 - an unexpected one is logged, and gets 500.
            response = create_error_response(error, path)
        return await response(scope, receive, send)


async def _reraise_exception(_request: Request, error: Exception) -> NoReturn:
    """Replaces FastAPI's default handler, so that the error reaches `DispatchMiddleware`."""
    raise error
