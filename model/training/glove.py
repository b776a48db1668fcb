"""Reads GloVe vectors. This is the only module that imports torchtext."""

import io
import logging
import ssl
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from huggingface_hub import hf_hub_download
from torchtext.vocab import Vectors

from ..errors import ParameterError
from ..text.tokens import UNKNOWN_ID
from ..types import Float32Array

GLOVE_6B = "6B"
_FILE_ERRORS = OSError, EOFError, zipfile.BadZipFile, zlib.error
_PARSE_ERRORS = RuntimeError, ValueError, TypeError

logger = logging.getLogger(__name__)


def read_vectors(glove: str, words: Sequence[str]) -> Float32Array:
    """Return a row for each word, of zeros if it has no vector. `glove` is `6B` or a path."""
    path = _download_glove() if glove == GLOVE_6B else Path(glove)
    if not path.is_file():
        raise ParameterError("glove", glove, f"must be an existing file or {GLOVE_6B}")
    logger.info("Reading vectors from %s", path)
    try:
        vectors = _load_vectors(path)
    except _FILE_ERRORS + _PARSE_ERRORS as error:
        problem = f"must have a word and its vector on each line: {str(error)[:150]}"
        raise ParameterError("glove", glove, problem) from error
    rows = np.array([vectors.stoi.get(word, -1) for word in words])
    table: Float32Array = np.where(rows[:, None] >= 0, vectors.vectors.numpy()[rows], 0)
    table[UNKNOWN_ID] = 0  # Some copies of GloVe list the unknown word.
    if not np.isfinite(table).all():
        raise ParameterError("glove", glove, "contains a non-finite value")
    if not table.any():
        raise ParameterError("glove", glove, "has no vector for any word of the training texts")
    return table


def _download_glove() -> Path:
    try:
        return Path(hf_hub_download("stanfordnlp/glove", "glove.6B.zip"))
    except Exception as error:  # The hub's client also raises its HTTP library's errors.
        problem = (
            f"must be a file, since downloading GloVe 6B failed ({type(error).__name__}):"
            " fetch glove.6B.zip from https://nlp.stanford.edu/projects/glove/"
        )
        raise ParameterError("glove", None, problem) from error


def _load_vectors(path: Path) -> Vectors:
    # torchtext keys its cache on the file's base name, so each call uses a new cache directory.
    # It also disables certificate verification for the whole process, which is restored here.
    https_context = ssl._create_default_https_context
    with TemporaryDirectory() as cache_directory, redirect_stderr(io.StringIO()):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                largest_member = max(archive.infolist(), key=lambda member: member.file_size)
                path = Path(archive.extract(largest_member, cache_directory))
        try:
            vectors = Vectors(str(path.absolute()), cache_directory)
        finally:
            ssl._create_default_https_context = https_context
    if not vectors.dim:
        raise ValueError("the file has no vectors")
    return vectors
