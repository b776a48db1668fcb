"""The OpenAPI document, which describes this server's own key and limits."""

import inspect
import json
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from jinja2 import Environment

from ..settings import Settings
from .errors import STATUS_CODES, build_error_responses
from .inference_route import InferenceRoute

_TAGS = {
    "Rating": "Rate reviews, explain one rating, or summarize many.",
    "Operations": "Probes, metrics and server metadata.",
    "Other clients": "The same ratings in the formats of Hugging Face, KServe and Triton.",
}
_INFERENCE_ERRORS = [cls for cls, status in STATUS_CODES.items() if status not in (404, 499)]
_BEARER_SCHEME = {"type": "http", "scheme": "bearer", "description": "STARCAST_API_KEY"}
_EXAMPLES_PATH = Path(__file__).with_name("openapi_examples.json")
_DESCRIPTION_TEMPLATE = Path(__file__).with_name("openapi_description.md")


def build_openapi(app: FastAPI, settings: Settings) -> dict[str, Any]:
    description = Environment().from_string(_DESCRIPTION_TEMPLATE.read_text(encoding="utf-8"))
    routes = [
        _convert_to_api_route(route) if isinstance(route, InferenceRoute) else route
        for route in app.routes
    ]
    for route in routes:
        if isinstance(route, APIRoute):
            route.operation_id = route.name  # The function's name in a generated client.
    document = get_openapi(
        title=app.title,
        version=app.version,
        summary=app.summary,
        description=description.render(settings=settings),
        tags=[{"name": name, "description": text} for name, text in _TAGS.items()],
        routes=routes,
    )
    # The examples are added last, because `get_openapi` would drop their null values.
    for path, example in json.loads(_EXAMPLES_PATH.read_bytes()).items():
        operation = document["paths"][path]["post"]
        bodies = {"request": operation["requestBody"], "response": operation["responses"]["200"]}
        for name, body in bodies.items():
            body["content"]["application/json"]["example"] = example[name]
    infer_responses = document["paths"]["/v2/models/starcast/infer"]["post"]["responses"]
    infer_responses["200"]["content"]["application/octet-stream"] = {}  # With binary tensors.
    for path_item in document["paths"].values():
        for operation in path_item.values():
            if not settings.api_key:
                operation["responses"].pop("401", None)
            elif "401" in operation["responses"]:
                operation["security"] = [{"HTTPBearer": []}]
                document["components"]["securitySchemes"] = {"HTTPBearer": _BEARER_SCHEME}
    return document


def _convert_to_api_route(route: InferenceRoute) -> APIRoute:
    """Return the equivalent FastAPI route, which is documented and never served."""

    def endpoint(body: object) -> None: ...

    endpoint.__annotations__ = {"body": route.request_type}
    return APIRoute(
        route.path,
        endpoint,
        methods=["POST"],
        name=route.name,
        description=inspect.getdoc(route.endpoint),
        tags=["Other clients" if route.path.startswith(("/hf", "/v2")) else "Rating"],
        response_model=route.response_type,
        responses=build_error_responses(*_INFERENCE_ERRORS, path=route.path),
        include_in_schema=route.include_in_schema,
    )
