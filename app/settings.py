"""The settings. Each field is also the environment variable `STARCAST_<NAME>`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from starcast.model.config import MAX_TEXT_CHARS
from starcast.model.errors import StarcastError

if TYPE_CHECKING:
    from starcast.model.predictor import Predictor

# The supervisor sets this variable so that the workers' metrics are aggregated.
MULTIPROC_DIR_ENV = "PROMETHEUS_MULTIPROC_DIR"

Seconds = Annotated[float, Field(ge=0, le=86_400)]
Timeout = Annotated[Seconds, Field(gt=0)]
_ORIGIN_PATTERN = re.compile(r"\*|[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]+)?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class ModelSettings(BaseSettings):
    """The settings of every command that loads a model. See docs/configuration.md."""

    model_config = SettingsConfigDict(env_prefix="STARCAST_", env_ignore_empty=True)

    checkpoint: Path | None = None
    device: str = "auto"
    engine: str = "auto"
    star_mix: str | None = None
    threads: PositiveInt | None = None
    max_text_chars: PositiveInt = MAX_TEXT_CHARS

    @classmethod
    def from_environment(cls, **overrides: Any) -> Self:
        """Read the environment. An override that is not None takes precedence."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            detail = error.errors()[0]
            variable = f"STARCAST_{detail['loc'][0]}".upper()
            raise StarcastError(f"{variable}: {detail['msg']}") from None

    def load_predictor(self) -> Predictor:
        # A deferred import: the supervisor reads the settings too, and does not need numba.
        from starcast.model.predictor import Predictor

        return Predictor.load(
            self.checkpoint,
            self.device,
            self.engine,
            star_mix=self.star_mix,
            threads=self.threads,
            max_text_chars=self.max_text_chars,
        )


class Settings(ModelSettings):
    """The settings of the server. See docs/configuration.md."""

    reload_seconds: Seconds = 1

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    root_path: str = ""
    workers: PositiveInt | None = None
    # `env_ignore_empty` would turn an empty key into no key. The default passes it to validation.
    api_key: SecretStr | None = Field(default_factory=lambda: _read_secret("STARCAST_API_KEY"))
    cors_origins: str = ""  # Comma-separated.
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False

    max_body_bytes: PositiveInt = 8 << 20
    max_texts: PositiveInt = 1024
    max_queue_bytes: PositiveInt = 80 << 20
    max_batch_chars: PositiveInt | None = None
    request_timeout_seconds: Timeout = 30
    read_timeout_seconds: Timeout = 10
    write_timeout_seconds: Timeout = 30
    stall_seconds: Timeout = 60
    idle_seconds: PositiveInt = 65  # Above the usual load balancer idle timeout of 60 seconds.
    drain_seconds: Seconds = 1

    @field_validator("api_key")
    @classmethod
    def _reject_blank_key(cls, api_key: SecretStr | None) -> SecretStr | None:
        if api_key is not None and not api_key.get_secret_value().strip():
            raise PydanticCustomError(
                "blank", "the key is empty: set a key, or unset it to turn authentication off"
            )
        return api_key

    @field_validator("cors_origins")
    @classmethod
    def _normalize_origins(cls, value: str) -> str:
        """Origins are compared as strings, so each must have the form that browsers send."""
        origins = []
        for entry in value.lower().replace(",", " ").split():
            origin = entry.removesuffix("/")
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise PydanticCustomError(
                    "origin",
                    "list origins with no path or wildcard, such as "
                    "https://shop.example,http://localhost:3000, or give * alone for any origin",
                )
            origins.append(origin.removesuffix(_DEFAULT_PORTS.get(origin.split(":")[0], "")))
        return ",".join(origins)

    @property
    def limits(self) -> dict[str, float]:
        """The settings that `/info` reports."""
        values = self.model_dump(exclude_none=True).items()
        return {
            name: value for name, value in values if name.startswith("max_") or "timeout" in name
        }


def _read_secret(variable: str) -> SecretStr | None:
    return SecretStr(os.environ[variable]) if variable in os.environ else None
