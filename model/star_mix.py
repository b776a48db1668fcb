"""A star mix is a class prior: the relative frequencies of 1 to 5 stars."""

from collections.abc import Iterable, Sequence

import numpy as np

from .config import NUM_CLASSES
from .errors import ParameterError
from .types import Float64Array

StarMix = str | Sequence[float] | Float64Array


def normalize_star_mix(star_mix: StarMix) -> Float64Array:
    """Parse a mix such as `10,5,8,17,60`, and scale it to sum to 1."""
    values = star_mix.split(",") if isinstance(star_mix, str) else star_mix
    try:
        weights = np.array(values, np.float64)
    except TypeError, ValueError, OverflowError:
        weights = np.empty(0)
    with np.errstate(all="ignore"):
        prior = np.asarray(weights / weights.sum())
    if weights.shape != (NUM_CLASSES,) or not ((weights > 0) & (prior > 0)).all():
        value = star_mix.tolist() if isinstance(star_mix, np.ndarray) else star_mix
        raise ParameterError("star_mix", value, "must be 5 positive numbers, such as 10,5,8,17,60")
    return prior


def format_star_mix(fractions: Iterable[float]) -> str:
    """Format a prior as positive percentages that sum to exactly 100, for `normalize_star_mix`."""
    basis_points = [max(round(10_000 * fraction), 1) for fraction in fractions]
    basis_points[basis_points.index(max(basis_points))] += 10_000 - sum(basis_points)
    return ",".join(f"{count / 100:g}" for count in basis_points)
