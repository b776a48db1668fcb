"""Adds the whole API to a user's FastAPI app."""

from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from starcast.model.errors import ParameterError, StarcastError

from .logging_config import log_authentication_status
from .main import create_app
from .settings import Settings


def mount(host: FastAPI | APIRouter, prefix: str, **settings: Any) -> None:
    """Serve Starcast's API, its `/docs` and its page under `prefix` of your own app.

    The model is loaded when `host` starts, and its engine stops when `host` does. The host's
    middleware and its global `dependencies` apply to every route. Settings are read from the
    `STARCAST_` variables, and keywords such as `checkpoint=` or `api_key=` override them.
    """
    if not prefix.startswith("/"):
        raise ParameterError("prefix", prefix, f"must start with a slash, as in '/{prefix}'")
    resolved_settings = _resolve_settings(settings)
    log_authentication_status(resolved_settings)
    app = create_app(resolved_settings)

    def create_lifespan(_host: FastAPI) -> Any:
        return app.router.lifespan_context(app)

    # This is an ordinary route, because `host.mount` would skip the host's dependencies, and so
    # bypass its authentication.
    async def forward_request(request: Request) -> Response:
        return _ForwardedResponse(app, request)

    router = APIRouter(prefix=prefix.rstrip("/"), lifespan=create_lifespan)
    methods = ["GET", "POST", "OPTIONS"]
    router.add_api_route("/{starcast_path:path}", forward_request, methods=methods, name="starcast")
    host.include_router(router, include_in_schema=False)


def _resolve_settings(overrides: dict[str, Any]) -> Settings:
    """A list, as for `star_mix` or `cors_origins`, is joined with commas."""
    for name, value in overrides.items():
        if name not in Settings.model_fields:
            valid_names = ", ".join(Settings.model_fields)
            raise StarcastError(f"there is no setting `{name}`: the settings are {valid_names}")
        if isinstance(value, list | tuple):
            overrides[name] = ",".join(map(str, value))
    return Settings.from_environment(**overrides)


class _ForwardedResponse(Response):
    """Delegates the request to `app`, and sends that app's response."""

    def __init__(self, app: FastAPI, request: Request) -> None:
        super().__init__()
        self._app = app
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # If a dependency of the host has consumed the body, only the `Request` still has it.
        chunks = self._request.stream()
        is_body_complete = False

        async def receive_message() -> Message:
            nonlocal is_body_complete
            if is_body_complete:
                return await receive()
            try:
                chunk = await anext(chunks)
            except ClientDisconnect:
                return {"type": "http.disconnect"}
            is_body_complete = not chunk
            return {"type": "http.request", "body": chunk, "more_body": not is_body_complete}

        await self._app(_build_child_scope(scope), receive_message, send)
        if self.background:  # The host's dependencies may have added tasks.
            await self.background()


def _build_child_scope(scope: Scope) -> Scope:
    """Move everything before Starcast's own route into `root_path`."""
    route_path = "/" + scope["path_params"]["starcast_path"]
    root_path = scope["path"].removesuffix(route_path)
    host_root_path = scope.get("root_path", "")
    # With `FastAPI(root_path=...)`, the host's root path is not a part of `path`.
    if not f"{root_path}/".startswith(f"{host_root_path}/"):
        root_path = host_root_path + root_path
    child_scope = {key: value for key, value in scope.items() if key not in ("route", "router")}
    return child_scope | {"root_path": root_path, "path": root_path + route_path, "path_params": {}}
