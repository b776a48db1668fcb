"""A complete model in one safetensors file. docs/checkpoint.md specifies the format."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError

from .config import NUM_CLASSES, ModelConfig
from .errors import StarcastError
from .runtime.atomic_file import atomic_write
from .text.tokenizer_config import TokenizerConfig
from .types import Float32Array, Weights

FORMAT_VERSION = 3
SHIPPED_CHECKPOINT_PATH = Path(__file__).parent / "pretrained" / "starcast.safetensors"
UNIFORM_STAR_MIX = (1 / NUM_CLASSES,) * NUM_CLASSES

_METADATA_KEY = "starcast"
_PICKLE_SIGNATURES = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")  # The two formats of `torch.save`.
# Calibration divides by these values. The bounds keep the quotients finite in float32.
_Divisor = Annotated[float, Field(ge=1e-12, le=1e12)]


def resolve_checkpoint_path(name: str | Path | None) -> Path:
    """Return the checkpoint's path. `shipped`, "" and None select the shipped model."""
    return SHIPPED_CHECKPOINT_PATH if not name or str(name) == "shipped" else Path(name)


class CheckpointMetadata(BaseModel, frozen=True):
    """The JSON metadata of a checkpoint."""

    format: Annotated[int, Field(le=FORMAT_VERSION)] = FORMAT_VERSION
    shape: ModelConfig
    text: TokenizerConfig
    temperature: _Divisor = 1.0
    star_mix: tuple[_Divisor, ...] = Field(
        UNIFORM_STAR_MIX, min_length=NUM_CLASSES, max_length=NUM_CLASSES
    )
    training: dict[str, Any] = {}


@dataclass(frozen=True)
class Checkpoint:
    metadata: CheckpointMetadata
    words: list[str]
    weights: Weights
    # Each word's relative frequency in the training text. The language check requires it.
    frequencies: Float32Array | None = None
    # The relative frequencies of common words in unsupported languages.
    foreign_words: dict[str, float] = field(default_factory=dict)
    id: str = field(default="unsaved", compare=False)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            name: np.ascontiguousarray(array) for name, array in self.weights.items()
        }
        arrays["words"] = _encode_words(self.words)
        if self.frequencies is not None:
            arrays["frequencies"] = self.frequencies
        if self.foreign_words:
            arrays["foreign_words"] = _encode_words(self.foreign_words)
            arrays["foreign_frequencies"] = np.array([*self.foreign_words.values()], np.float32)
        # Metadata from an older file may have gained fields that its format lacks.
        version = max(self.metadata.format, FORMAT_VERSION)
        metadata = self.metadata.model_copy(update={"format": version})
        content = safetensors.numpy.save(arrays, {_METADATA_KEY: metadata.model_dump_json()})
        with atomic_write(path) as temp_path:
            temp_path.write_bytes(content)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the file once, so that `id` matches the weights even if the file is replaced."""
        try:
            return cls._from_bytes(path.read_bytes())
        except OSError as error:
            raise StarcastError(f"cannot read the checkpoint {path}: {error.strerror}") from error
        except ValueError as error:
            raise StarcastError(f"cannot use the checkpoint {path}: {error}") from error

    @classmethod
    def _from_bytes(cls, content: bytes) -> Self:
        if content.startswith(_PICKLE_SIGNATURES):
            raise ValueError("it is a pickle, which is never loaded: train a new checkpoint")
        try:
            arrays: dict[str, Any] = safetensors.numpy.load(content)
        except (SafetensorError, KeyError, TypeError) as error:
            raise ValueError("it is truncated or not a safetensors file: copy it again") from error
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        metadata = _parse_metadata((header.get("__metadata__") or {}).get(_METADATA_KEY))
        words = _decode_words(arrays.get("words"))
        weights = {
            name: _get_checked_array(arrays, name, shape)
            for name, shape in metadata.shape.get_weight_shapes(len(words)).items()
        }
        frequencies = None
        if "frequencies" in arrays:
            frequencies = _get_frequencies(arrays, "frequencies", len(words))
        foreign_words = {}
        if listed_words := _decode_words(arrays.get("foreign_words")):
            array = _get_frequencies(arrays, "foreign_frequencies", len(listed_words))
            foreign_words = dict(zip(listed_words, array.tolist(), strict=True))
        model_id = hashlib.sha256(content).hexdigest()[:12]
        return cls(metadata, words, weights, frequencies, foreign_words, model_id)


def _encode_words(words: Iterable[str]) -> NDArray[np.uint8]:
    return np.frombuffer("\n".join(words).encode(), np.uint8)


def _decode_words(array: NDArray[np.uint8] | None) -> list[str]:
    return [] if array is None else array.tobytes().decode().split("\n")


def _get_checked_array(arrays: dict[str, Any], name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    array: NDArray[Any] | None = arrays.get(name)
    if array is None or array.shape != shape or not array.size or array.dtype.kind != "f":
        raise ValueError(f"{name} is missing or not a float array of shape {shape}: retrain it")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains a non-finite value: retrain it")
    return array


def _get_frequencies(arrays: dict[str, Any], name: str, word_count: int) -> Float32Array:
    frequencies = _get_checked_array(arrays, name, (word_count,))
    if frequencies.min() < 0:
        raise ValueError(f"{name} contains a negative value: retrain it")
    return frequencies


def _parse_metadata(text: str | None) -> CheckpointMetadata:
    if text is None:
        raise ValueError("it is not a Starcast checkpoint: train a new one")
    try:
        return CheckpointMetadata.model_validate_json(text)
    except ValidationError as error:
        detail = error.errors()[0]  # `format` is the first field, so its error takes precedence.
        if detail["loc"] == ("format",) and detail["type"] == "less_than_equal":
            problem = f"format {detail['input']} is newer than {FORMAT_VERSION}: upgrade Starcast"
            raise ValueError(problem) from error
        location = ".".join(map(str, ["metadata", *detail["loc"]]))
        raise ValueError(f"{location} is invalid ({detail['msg']}): retrain it") from error
