"""Sentence-level predictions, in two steps so that a server can batch the inference between."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from .predictions import PredictionBatch, SentencePrediction, TextPrediction
from .text.sentences import find_sentence_spans


@dataclass(frozen=True)
class SentencePlan:
    """Predict `texts`, and pass the batch to `to_rows` or `iter_predictions`."""

    texts: list[str | None]  # The input texts, then the sentences that are not a whole text.
    # For each input text, its sentences: (index into `texts`, start, end).
    sentences: list[list[tuple[int, int, int]]]

    @classmethod
    def from_texts(cls, texts: Sequence[str | None], max_text_chars: int) -> Self:
        """A text that is missing or longer than `max_text_chars` has no sentences."""
        plan = cls(list(texts), [[] for _ in texts])
        for text_index, text in enumerate(texts):
            if not text or len(text) > max_text_chars:
                continue
            stripped_length = len(text.strip())
            for start, end in find_sentence_spans(text):
                if end - start == stripped_length:
                    plan.sentences[text_index].append((text_index, start, end))
                else:
                    plan.sentences[text_index].append((len(plan.texts), start, end))
                    plan.texts.append(text[start:end])
        return plan

    def to_rows(self, batch: PredictionBatch) -> list[dict[str, Any]]:
        """Return one JSON object for each input text, with the key `sentences`."""
        rows = batch.to_rows()
        for row, sentences in zip(rows, self.sentences, strict=False):
            row["sentences"] = [
                {**rows[index], "start": start, "end": end} for index, start, end in sentences
            ]
        return rows[: len(self.sentences)]

    def iter_predictions(self, batch: PredictionBatch) -> Iterator[TextPrediction]:
        fields = batch.to_tuples()
        for text_fields, sentences in zip(fields, self.sentences, strict=False):
            yield TextPrediction(
                *text_fields,
                [SentencePrediction(*fields[index], start, end) for index, start, end in sentences],
            )
