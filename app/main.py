"""Builds the FastAPI app. The model is loaded at startup, never on import."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI

from .api.middleware import add_middleware
from .api.openapi import build_openapi
from .api.routes import hugging_face, monitoring, open_inference, predict, summarize, ui
from .core.model_reloader import ModelReloader
from .core.service import Service
from .logging_config import log_authentication_status
from .metrics import Metrics
from .settings import Settings


def create_app(settings: Settings | None = None, temp_directory: Path | None = None) -> FastAPI:
    """`settings` defaults to the environment. See `ModelReloader` for `temp_directory`."""
    settings = settings or Settings.from_environment()
    metrics = Metrics()

    @asynccontextmanager
    async def run_service(app: FastAPI) -> AsyncIterator[None]:
        reloader = await asyncio.to_thread(ModelReloader, settings, metrics, temp_directory)
        app.state.service = Service(settings, metrics, reloader)
        reload_task = asyncio.create_task(reloader.watch_checkpoint())
        try:
            yield
        finally:
            reload_task.cancel()
            app.state.service.close()

    app = FastAPI(
        title="Starcast",
        summary="Turns the text of a review into 1 to 5 stars.",
        version=version("starcast"),
        docs=None,
        lifespan=run_service,
        # One span for each request. Prometheus has the metrics, and logs could quote a review.
        telemetry={"metrics": False, "logs": False, "operation_spans": False},
    )
    # Routes are matched in order, so the busiest come first.
    app.router.routes[:0] = [
        *predict.routes,
        *summarize.routes,
        *hugging_face.routes,
        *open_inference.routes,
        *monitoring.router.routes,
        *ui.routes,
    ]
    add_middleware(app, settings, metrics)
    app.openapi = cache(partial(build_openapi, app, settings))  # type: ignore[method-assign]
    return app


@cache
def __getattr__(name: str) -> FastAPI:
    """Build `starcast.app.main:app` on first access."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    settings = Settings.from_environment()
    log_authentication_status(settings)
    return create_app(settings)
