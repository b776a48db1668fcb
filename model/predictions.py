"""Prediction types, and the calibration that converts logits to stars and probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .config import NUM_CLASSES
from .runtime.jit import jit_cached_with_gil
from .star_mix import StarMix, normalize_star_mix
from .types import Float32Array, Float64Array, Int64Array

Reason = Literal["empty", "unknown_words", "too_long", "no_opinion"]
_PredictionFields = tuple[int | None, float | None, float | None, list[float] | None, Reason | None]

# The columns of `PredictionBatch.table`. The probabilities of 1 to 5 stars come last.
_STARS, _EXPECTED_STARS, _CONFIDENCE, _PROBABILITIES = range(4)


@dataclass(frozen=True, slots=True)
class Prediction:
    """The rating of one text. If the model abstained, `stars` is None and `reason` is set."""

    stars: int | None
    expected_stars: float | None = None
    confidence: float | None = None
    probabilities: list[float] | None = None
    reason: Reason | None = None


@dataclass(frozen=True, slots=True)
class SentencePrediction(Prediction):
    """The rating of the sentence `text[start:end]`."""

    start: int = 0
    end: int = 0


@dataclass(frozen=True, slots=True)
class TextPrediction(Prediction):
    """The rating of a whole text, with those of its sentences."""

    sentences: list[SentencePrediction] = field(default_factory=list)


class Calibration(NamedTuple):
    """A checkpoint's parameters for converting its logits to probabilities."""

    temperature: float  # The divisor of the logits.
    star_mix: Float64Array  # The class prior that the logits assume.

    def compute_shift(self, star_mix: StarMix) -> Float64Array:
        """Return the offsets of the calibrated logits that replace the prior with `star_mix`."""
        return np.asarray(np.log(normalize_star_mix(star_mix) / self.star_mix))


@dataclass(slots=True)  # Not frozen, which would slow the slice that each request takes.
class PredictionBatch:
    """Predictions as arrays. A row with a reason is an abstention: do not report its numbers."""

    table: Float64Array  # (text, 8): stars, expected stars, confidence and five probabilities.
    reasons: list[Reason | None]
    # The inputs of `table`, kept so that it can be recomputed for another star mix.
    logits: Float32Array
    calibration: Calibration

    @classmethod
    def from_logits(
        cls,
        logits: Float32Array,
        reasons: list[Reason | None],
        calibration: Calibration,
        shift: Float64Array,
    ) -> Self:
        """`logits` is (text, 5), and `shift` is the result of `Calibration.compute_shift`."""
        table = _compute_table(logits, calibration.temperature, shift)
        return cls(table, reasons, logits, calibration)

    @classmethod
    def from_chunks(cls, chunks: Sequence[Self]) -> Self:
        """Concatenate batches that come from one model."""
        if len(chunks) == 1:
            return chunks[0]
        return cls(
            np.concatenate([chunk.table for chunk in chunks]),
            [reason for chunk in chunks for reason in chunk.reasons],
            np.concatenate([chunk.logits for chunk in chunks]),
            chunks[0].calibration,
        )

    def __getitem__(self, rows: slice) -> PredictionBatch:
        return PredictionBatch(
            self.table[rows], self.reasons[rows], self.logits[rows], self.calibration
        )

    def with_star_mix(self, star_mix: StarMix) -> Self:
        """Return exactly the batch that a `Predictor` loaded with `star_mix` would return."""
        shift = self.calibration.compute_shift(star_mix)
        return self.from_logits(self.logits, self.reasons, self.calibration, shift)

    @property
    def rated(self) -> NDArray[np.bool_]:
        """A mask that is False for abstentions."""
        return np.array([reason is None for reason in self.reasons], bool)

    @property
    def stars(self) -> Int64Array:
        """0 for an abstention."""
        return self.table[:, _STARS].astype(np.int64) * self.rated

    @property
    def expected_stars(self) -> Float64Array:
        return self.table[:, _EXPECTED_STARS]

    @property
    def confidence(self) -> Float64Array:
        return self.table[:, _CONFIDENCE]

    @property
    def probabilities(self) -> Float64Array:
        return self.table[:, _PROBABILITIES:]

    @property
    def uniform_probabilities(self) -> Float64Array:
        """The probabilities under a uniform prior. They are unrounded, for reweighting."""
        calibrated = self.logits.astype(np.float64) / self.calibration.temperature
        scores = calibrated - np.log(self.calibration.star_mix)
        exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))

    def to_tuples(self) -> list[_PredictionFields]:
        """Return the fields of a `Prediction` for each text."""
        columns = self.stars, self.expected_stars, self.confidence, self.probabilities
        rows = zip(*(column.tolist() for column in columns), self.reasons, strict=True)
        return [(None, None, None, None, row[-1]) if row[-1] else row for row in rows]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the JSON object of each prediction."""
        return [
            {"stars": None, "reason": reason}
            if reason
            else {
                "stars": int(row[_STARS]),
                "expected_stars": row[_EXPECTED_STARS],
                "confidence": row[_CONFIDENCE],
                "probabilities": row[_PROBABILITIES:],
            }
            for row, reason in zip(self.table.tolist(), self.reasons, strict=True)
        ]

    def to_columns(self, probabilities: bool = False) -> dict[str, np.ma.MaskedArray]:
        """Return the `predicted_*` columns. pandas, polars and Arrow read a masked cell as null."""
        rated = self.rated

        def mask_abstentions(values: NDArray[Any], fill_value: float = np.nan) -> np.ma.MaskedArray:
            # If a caller drops the mask, `fill_value` cannot be mistaken for a rating.
            filled = np.where(rated, values, fill_value)
            return np.ma.MaskedArray(filled, ~rated, fill_value=fill_value)

        reasons = np.array([reason or "" for reason in self.reasons], str)
        columns = {
            "predicted_stars": mask_abstentions(self.stars, np.iinfo(np.int64).min),
            "predicted_expected_stars": mask_abstentions(self.expected_stars),
            "predicted_confidence": mask_abstentions(self.confidence),
            "predicted_reason": np.ma.MaskedArray(reasons, rated, fill_value=""),
        }
        if probabilities:
            for stars, values in enumerate(self.probabilities.T, start=1):
                columns[f"predicted_probability_{stars}"] = mask_abstentions(values)
        return columns


class BatchPredictor(Protocol):
    """The part of `Predictor` that the modules below it use."""

    id: str
    threads: int
    max_text_chars: int

    def predict_batch(self, texts: Sequence[str | None]) -> PredictionBatch: ...


@jit_cached_with_gil
def _compute_table(logits: Float32Array, temperature: float, shift: Float64Array) -> Float64Array:
    """Compute `PredictionBatch.table`: a softmax of the calibrated logits, to six decimals."""
    table = np.empty((len(logits), _PROBABILITIES + NUM_CLASSES))
    scores = np.empty(NUM_CLASSES)
    for row in range(len(logits)):
        best_label = 0
        for label in range(NUM_CLASSES):
            scores[label] = logits[row, label] / temperature + shift[label]
            if scores[label] > scores[best_label]:
                best_label = label
        max_score = scores[best_label]
        total = 0.0
        for label in range(NUM_CLASSES):
            scores[label] = math.exp(scores[label] - max_score)
            total += scores[label]
        if math.isnan(total):
            raise FloatingPointError("the engine returned a logit that is not finite")
        expected_stars = 0.0
        for label in range(NUM_CLASSES):
            expected_stars += (label + 1) * scores[label] / total
            table[row, _PROBABILITIES + label] = np.rint(scores[label] / total * 1e6) / 1e6
        table[row, _STARS] = best_label + 1
        table[row, _EXPECTED_STARS] = np.rint(expected_stars * 1e6) / 1e6
        table[row, _CONFIDENCE] = table[row, _PROBABILITIES + best_label]
    return table
