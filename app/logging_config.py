"""Logging as JSON lines on standard error. No record contains a review or the API key."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from .settings import Settings

logger = logging.getLogger(__name__)

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Adds the current request's id, and the items of `extra={"fields": ...}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if request_id := REQUEST_ID.get():
            entry["request_id"] = request_id
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def build_logging_config(level: str) -> dict[str, Any]:
    """For `logging.config.dictConfig`. Other libraries log only warnings and errors."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {name: {"level": level.upper()} for name in ("starcast", "uvicorn")},
    }


def configure_access_logger() -> logging.Logger:
    """It has its own handler and level, so that it works under any server and `log_level`."""
    access_logger = logging.getLogger("starcast.access")
    access_logger.setLevel(logging.INFO)
    if not access_logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(JsonFormatter())
        access_logger.addHandler(handler)
        access_logger.propagate = False
    return access_logger


def log_authentication_status(settings: Settings) -> None:
    if settings.api_key is None:
        logger.warning("Starcast's authentication is off, because STARCAST_API_KEY is not set")
