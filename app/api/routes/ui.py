"""The pages at `/` and `/docs`, and their static files. Neither page loads anything from a CDN."""

from functools import partial
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.routing import Mount, Route
from starlette.types import Scope

_HEADERS = {
    # Swagger UI's style sheet embeds its icons as data URLs.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:",
    # Without revalidation, a browser would run cached scripts after an upgrade.
    "Cache-Control": "no-cache",
}


class _RevalidatedFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        if isinstance(response, FileResponse):
            # One write counts toward the limit on unsent output, unlike a stream's file buffers.
            del response.headers["accept-ranges"]
            response = Response(Path(response.path).read_bytes(), headers=response.headers)
        response.headers.update(_HEADERS)
        return response

    async def serve_file(self, name: str, request: Request) -> Response:
        return await self.get_response(name, request.scope)


_static_files = _RevalidatedFiles(directory=Path(__file__).parents[1] / "static")
_report_files = _RevalidatedFiles(directory=Path(__file__).parents[2] / "reports/templates")
routes = [
    Route("/", partial(_static_files.serve_file, "index.html")),
    Route("/docs", partial(_static_files.serve_file, "docs.html")),
    Route("/static/colors.css", partial(_report_files.serve_file, "colors.css")),
    # Only the copy of Swagger UI is used from fastapi-offline.
    Mount("/static/swagger", _RevalidatedFiles(packages=[("fastapi_offline", "static")])),
    Mount("/static", _static_files),
]
