"""Texts with soft labels, and the ways to compute those labels."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from recipe.corpus import sample_indices
from starcast.model.config import NUM_CLASSES
from starcast.model.types import Float32Array, Float64Array

# The columns of a label: five probabilities, the no-opinion target and that target's loss weight.
NO_OPINION_TARGET = NUM_CLASSES
NO_OPINION_WEIGHT = NUM_CLASSES + 1
# A plain fact in a positive review is no praise, but one in a negative review is often a fault.
_MIN_POSITIVE_AGREEMENT = 0.85
_MIN_AGREEMENT = 0.7


@dataclass(frozen=True)
class LabelledTexts:
    texts: list[str]
    labels: Float32Array  # (text, NUM_CLASSES + 2)

    @classmethod
    def from_probabilities(
        cls,
        texts: list[str],
        probabilities: Float64Array,
        no_opinion: Float64Array | float = 0.0,
        no_opinion_weight: Float64Array | float = 1.0,
    ) -> LabelledTexts:
        labels = np.empty((len(texts), NUM_CLASSES + 2), np.float32)
        labels[:, :NUM_CLASSES] = probabilities
        labels[:, NO_OPINION_TARGET] = no_opinion
        labels[:, NO_OPINION_WEIGHT] = no_opinion_weight
        return cls(texts, labels)

    @classmethod
    def concatenate(cls, parts: list[LabelledTexts]) -> LabelledTexts:
        texts = [text for part in parts for text in part.texts]
        return cls(texts, np.concatenate([part.labels for part in parts]))

    def select(self, mask: list[bool]) -> LabelledTexts:
        return LabelledTexts(list(compress(self.texts, mask)), self.labels[mask])

    def sample(self, count: int, max_chars: int, rng: np.random.Generator) -> LabelledTexts:
        is_short = np.array([len(text) <= max_chars for text in self.texts], np.float64)
        indices = sample_indices(is_short, count, rng)
        return LabelledTexts([self.texts[index] for index in indices], self.labels[indices])


def compute_softmax(logits: Float64Array) -> Float64Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def label_reviews(
    reviews: pd.DataFrame, probabilities: Float64Array, author_weight: float
) -> LabelledTexts:
    """Interpolate between a model's probabilities and the author's stars."""
    one_hot = np.eye(NUM_CLASSES)[reviews["stars"].to_numpy() - 1]
    targets = probabilities + author_weight * (one_hot - probabilities)
    return LabelledTexts.from_probabilities(reviews["text"].tolist(), targets)


def label_excerpts(excerpts: pd.DataFrame, probabilities: Float64Array) -> LabelledTexts:
    """Label excerpts, whose `stars` are those of the whole review, with `probabilities` alone.

    An excerpt may be a plain fact. It counts as an opinion only if its probabilities agree with
    the review's stars, and otherwise does not train the no-opinion output.
    """
    stars = excerpts["stars"].to_numpy()
    agreement = np.select(
        [stars >= 4, stars <= 2],
        [probabilities[:, 3:].sum(axis=1), probabilities[:, :2].sum(axis=1)],
        probabilities[:, 1:4].sum(axis=1),
    )
    thresholds = np.where(stars >= 4, _MIN_POSITIVE_AGREEMENT, _MIN_AGREEMENT)
    weights = (agreement > thresholds).astype(np.float64)
    return LabelledTexts.from_probabilities(excerpts["text"].tolist(), probabilities, 0.0, weights)


def label_synthetic(examples: pd.DataFrame) -> LabelledTexts:
    """Spread probability to the adjacent stars."""
    return _label_around_stars(examples, 1.8, 0.0)


def label_clauses(clauses: pd.DataFrame, probabilities: Float64Array) -> LabelledTexts:
    """A clause's `stars` decide its polarity, and `probabilities` weight the nearby stars."""
    return _label_around_stars(clauses, 0.9, 0.5 * np.log(probabilities + 0.01))


def _label_around_stars(
    examples: pd.DataFrame, precision: float, prior_logits: Float64Array | float
) -> LabelledTexts:
    """0 stars means no opinion, with a flat label."""
    stars = examples["stars"].to_numpy(np.float64)[:, None]
    logits = prior_logits - precision * (np.arange(1, NUM_CLASSES + 1) - stars) ** 2
    probabilities = compute_softmax(np.asarray(logits * (stars > 0), np.float64))
    no_opinion = (stars[:, 0] == 0).astype(np.float64)
    return LabelledTexts.from_probabilities(examples["text"].tolist(), probabilities, no_opinion)
