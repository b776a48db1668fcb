"""Training data: labelled texts, their token ids, and padded batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..config import NUM_CLASSES
from ..errors import ParameterError
from ..text.tokenizer import Tokenizer
from ..text.tokens import UNKNOWN_ID, Tokens
from ..types import Float32Array, Float64Array, Int64Array
from .presets import TrainingConfig

_PSEUDOCOUNT = 2  # Added to each star's count, since a group may have no review with that star.
_LENGTH_JITTER = 0.03  # Noise in the sort by length, so that batches differ between epochs.

RowMask = NDArray[np.bool_]


@dataclass(frozen=True)
class LabelledTexts:
    """Each sequence has one item for each review."""

    texts: Sequence[str]
    stars: Sequence[int]
    titles: Sequence[str] | None = None  # The title that each text starts with, or "".
    groups: Sequence[str] | None = None  # With a uniform prior, each is corrected separately.

    def __post_init__(self) -> None:
        for name in ("stars", "titles", "groups"):
            column = getattr(self, name)
            if column is not None and len(column) != len(self.texts):
                raise ParameterError(name, len(column), f"must have {len(self.texts)} items")
        for stars in self.stars:
            if stars not in range(1, NUM_CLASSES + 1):
                raise ParameterError("stars", stars, "must be integers from 1 to 5")
        for index, text in enumerate(self.texts):
            if not isinstance(text, str):
                raise ParameterError("texts", text, f"must be strings, but item {index} is not")


@dataclass(frozen=True)
class Batch:
    ids: Int64Array  # (step, text), with arbitrary ids as padding
    lengths: Int64Array
    labels: Int64Array | Float32Array  # For each text, a class from 0 to 4 or soft targets.
    logit_offsets: Float32Array


@dataclass(frozen=True)
class TokenizedDataset:
    tokens: Tokens
    title_lengths: Int64Array  # The number of leading tokens of each text that are its title.
    labels: Int64Array
    # Added to the logits in training, so that the network does not learn a group's prior.
    logit_offsets: Float32Array

    @classmethod
    def from_texts(
        cls,
        data: LabelledTexts,
        tokenizer: Tokenizer,
        logit_offsets: Float32Array,
        row_mask: RowMask | bool = True,
    ) -> Self:
        """Keep the rows in `row_mask` that have a token."""
        tokens = tokenizer.encode(list(data.texts))
        lengths = tokens.lengths
        titles = [""] * len(tokens) if data.titles is None else data.titles
        title_lengths = tokenizer.encode([title and f"{title}." for title in titles]).lengths
        title_lengths[title_lengths >= lengths] = 0
        labels = np.array(data.stars, np.int64) - 1
        is_kept = row_mask & (lengths > 0)
        tokens = Tokens.from_lengths(tokens.ids[is_kept.repeat(lengths)], lengths[is_kept])
        return cls(tokens, title_lengths[is_kept], labels[is_kept], logit_offsets[is_kept])

    @property
    def row_count(self) -> int:
        return len(self.labels)

    def plan_epoch(
        self, config: TrainingConfig, rng: np.random.Generator
    ) -> list[tuple[Int64Array, Int64Array]]:
        """Bucket the rows by length. Return each batch's rows and their first token offsets."""
        skip_counts = self.title_lengths * (rng.random(self.row_count) < config.title_dropout)
        lengths = np.minimum(self.tokens.lengths - skip_counts, config.max_tokens or np.inf)
        order = np.argsort(lengths * np.exp(rng.normal(0, _LENGTH_JITTER, self.row_count)))
        buckets = np.split(order, range(config.batch_size, self.row_count, config.batch_size))
        starts = self.tokens.offsets[:-1] + skip_counts
        return [(buckets[index], starts[buckets[index]]) for index in rng.permutation(len(buckets))]

    def build_batch(
        self, rows: Int64Array, starts: Int64Array, config: TrainingConfig, rng: np.random.Generator
    ) -> Batch:
        """Pad the rows to one length. A text over `max_tokens` is truncated in the middle."""
        lengths = self.tokens.offsets[rows + 1] - starts
        step_count = min(lengths.max(), config.max_tokens or lengths.max())
        steps = np.arange(step_count)[:, None]
        skip_counts = np.maximum(lengths - step_count, 0) * (steps >= step_count // 2)
        indices = starts + np.minimum(steps, lengths - 1) + skip_counts
        ids = self.tokens.ids[indices].astype(np.int64)
        ids[rng.random(ids.shape) < config.word_dropout] = UNKNOWN_ID
        lengths = np.minimum(lengths, step_count)
        return Batch(ids, lengths, self.labels[rows], self.logit_offsets[rows])


def estimate_star_mix(stars: Sequence[int]) -> Float64Array:
    counts = np.bincount(np.array(stars, np.int64) - 1, minlength=NUM_CLASSES) + _PSEUDOCOUNT
    return np.asarray(counts / counts.sum())


def compute_log_priors(stars: Sequence[int], groups: Sequence[str] | None = None) -> Float32Array:
    """Return, for each review, the logarithm of its group's star mix."""
    ids_by_name: dict[str, int] = {}
    names = [""] * len(stars) if groups is None else groups
    group_ids = np.array([ids_by_name.setdefault(name, len(ids_by_name)) for name in names], int)
    counts = np.full((len(ids_by_name), NUM_CLASSES), _PSEUDOCOUNT)
    np.add.at(counts, (group_ids, np.array(stars, np.int64) - 1), 1)
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True))[group_ids], np.float32)
