"""Leave-one-out attribution: a word's weight is the fall in expected stars without it."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from .predictions import Prediction, PredictionBatch
from .text.tokenizer import Tokenizer

# Leave-one-out costs words * characters. Above this budget the text is split into passages: each
# word is weighted within its passage, and its weight is scaled by the passage's fraction of words.
BUDGET_CHARS = 1_000_000
_MEAN_WORD_CHARS = 5

_WordSpan = tuple[int, int]  # Start and end, in code points.


@dataclass(frozen=True, slots=True)
class Span:
    """A word of a text, and the fall in expected stars when it is omitted."""

    start: int
    end: int
    text: str
    weight: float


@dataclass(frozen=True, slots=True)
class ExplainedPrediction(Prediction):
    spans: list[Span] = field(default_factory=list)  # Empty for an abstention.


@dataclass(frozen=True)
class Explanation:
    """Predict `variants`, and pass the batch to `compute_spans`.

    The steps are separate so that a server can batch the inference between them.
    """

    text: str
    passages: list[list[_WordSpan]]
    variants: list[str]  # `text`; then each passage, followed by a copy without each of its words.

    @staticmethod
    def estimate_cost(text: str) -> int:
        """Estimate the total characters of `variants`."""
        return min(len(text) ** 2 // _MEAN_WORD_CHARS, BUDGET_CHARS)

    @classmethod
    def from_tokenizer(cls, tokenizer: Tokenizer, text: str) -> Self:
        variants = [text]
        text = text.encode(errors="replace").decode()  # UTF-8 cannot encode a lone surrogate.
        words = _merge_token_spans(text, tokenizer.find_spans(text).tolist())
        max_passage_words = max(BUDGET_CHARS // max(len(text), 1), 2)
        passage_count = math.ceil(len(words) / max_passage_words)
        offsets = [index * len(words) // passage_count for index in range(passage_count)]
        passages = [words[start:end] for start, end in pairwise([*offsets, len(words)])]
        for passage in passages:
            passage_start = passage[0][0]
            passage_end = passage[-1][1]
            variants.append(text[passage_start:passage_end])
            variants += [
                f"{text[passage_start:start]} {text[end:passage_end]}" for start, end in passage
            ]
        return cls(text, passages, variants)

    def compute_spans(self, batch: PredictionBatch) -> list[Span]:
        """Return the weight of each word, or an empty list if the text was not rated."""
        if batch.reasons[0]:
            return []
        # An `empty` or `unknown_words` variant has the expected stars of the prior.
        expected_stars = iter(batch.expected_stars[1:].tolist())
        word_count = sum(map(len, self.passages))
        spans = []
        for passage in self.passages:
            baseline = next(expected_stars)
            for start, end in passage:
                weight = round((baseline - next(expected_stars)) * len(passage) / word_count, 6)
                spans.append(Span(start, end, self.text[start:end], weight))
        return spans


def _merge_token_spans(text: str, token_spans: list[list[int]]) -> list[_WordSpan]:
    """Merge adjacent tokens of one character class into words: `do` + `n't`, or `!!!`."""
    words: list[_WordSpan] = []
    for start, end in token_spans:
        is_adjacent = words and start <= words[-1][1]
        if is_adjacent and text[end - 1].isalnum() == text[start - 1].isalnum():
            start = words.pop()[0]
        words.append((start, end))
    return words
