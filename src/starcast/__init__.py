"""Starcast turns the text of a review into 1 to 5 stars."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starcast.app.mount import mount
    from starcast.model.errors import StarcastError
    from starcast.model.predictions import Prediction
    from starcast.model.predictor import Predictor

__all__ = ["Prediction", "Predictor", "StarcastError", "mount"]

_LAZY_IMPORTS = {
    "Prediction": "starcast.model.predictions",
    "Predictor": "starcast.model.predictor",
    "StarcastError": "starcast.model.errors",
    "mount": "starcast.app.mount",
}


def __getattr__(name: str) -> object:
    """Import each name on first use, so that `starcast --help` does not import numba."""
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'starcast' has no attribute {name!r}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)
