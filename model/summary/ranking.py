"""Selects the phrases that state what recurs in the clauses of one polarity, with their quotes.

A candidate is a phrase that is frequent in those clauses and much rarer in the opposite ones, which
excludes the product's name. It is extended by the terms that usually surround it, and kept if the
result is a statement ("lid leaks") rather than a topic ("table").
"""

import math
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from .lexicon import NEGATION
from .phrase_index import PhraseIndex, Span
from .phrases import ENDS_PAIR, FLAG_BITS, IS_PREDICATE, IS_QUALIFIER, STANDS_ALONE, hash_stem

MIN_REVIEWS = 3
_NOISE_FACTOR = 0.15  # A count below this times the square root of the sample size is noise.
_MAX_CANDIDATES = 400
# The list has the commonest phrases, and then any that is in this fraction of all reviews.
_TOP_PHRASE_COUNT = 10
_MAX_PHRASES = 25
_NOTABLE_FRACTION = 0.01

# Lift is a phrase's frequency in the target clauses over that in the opposite ones.
_MIN_LIFT = 1.6
_PRIOR_LIFT = 3.0  # Applies when there are no opposite clauses.
_HIGH_LIFT = 6.0
# With this lift, a topic in most of the reviews is listed even if no wording of it recurs.
_DOMINANT_LIFT = 4.0
_MIN_NEGATED_FRACTION = 0.2  # Of the reviews with a word, the fraction that must negate it.
_PAIR_WEIGHT = 2.5  # "zipper broke" replaces "broke" if it has 1 / 2.5 of its reviews.
_MAX_OVERLAP = 0.55  # Above this, two phrases occur in the same clauses.

# A phrase is extended while this fraction of its occurrences agree. The second applies to a topic
# with a high lift, since any mention of that is a complaint.
_EXTENSION_FRACTIONS = (0.7, 0.25)
_MAX_EXTENSIONS = 3
_MAX_SPANS = 48  # The occurrences that are sampled for extension and quotes.
_MAX_WORDINGS = 16
# Without a predicate or a qualifier, a phrase needs this lift, and this distance from neutral, in
# stars, when the model rates it alone.
_WORD_THRESHOLDS = (_HIGH_LIFT, 1.55)
_WORDING_THRESHOLDS = (4.0, 0.9)
_MIN_QUOTE_STRENGTH = 0.6
_MIN_STRONG_FRACTION = 0.25  # Of a phrase's clauses, the fraction that must be fit to quote.
_MAX_QUOTES = 3
_IDEAL_QUOTE_CHARS = 60
_NEGATION_HASH = hash_stem(NEGATION)


class Candidate(NamedTuple):
    key: int
    review_count: int
    lift: float
    terms: set[int]  # Term codes.
    clauses: set[int]  # Clause indices.
    spans: list[Span]  # A sample of the occurrences.

    @property
    def priority(self) -> float:
        has_subject = any(term & STANDS_ALONE for term in self.terms)
        return self.review_count * (_PAIR_WEIGHT if len(self.terms) > 1 and has_subject else 1)


class PhraseRanker:
    def __init__(
        self,
        index: PhraseIndex,
        opposite_index: PhraseIndex,
        excluded_stems: tuple[str, ...],
        predict_strength: Callable[[str], float],
    ) -> None:
        """`excluded_stems` are the qualifiers of the opposite polarity."""
        self.index = index
        self._opposite_index = opposite_index
        self._excluded_hashes = set(map(hash_stem, excluded_stems))
        self._predict_strength = predict_strength

    def select_phrases(self, review_count: float) -> list[Candidate]:
        """`review_count` is the number of reviews, of any polarity, that the index stands for."""
        notable_count = max(_NOTABLE_FRACTION * review_count, 2 * MIN_REVIEWS)
        selected: list[Candidate] = []
        candidates = self._find_candidates()
        # A rare wording of a notable topic must not displace the topic.
        candidates.sort(key=lambda item: (item.review_count < notable_count, -item.priority))
        for candidate in candidates:
            larger_count = sum(other.review_count >= candidate.review_count for other in selected)
            if larger_count >= _TOP_PHRASE_COUNT and candidate.review_count < notable_count:
                continue
            if any(self._is_redundant(candidate, other) for other in selected):
                continue
            if spans := self._find_statement(candidate):
                terms = set(self.index.terms[spans[0].first : spans[0].last + 1].tolist())
                selected.append(candidate._replace(terms=candidate.terms | terms, spans=spans))
        selected.sort(key=lambda candidate: -candidate.review_count)
        others = [
            item for item in selected[_TOP_PHRASE_COUNT:] if item.review_count >= notable_count
        ]
        others.sort(key=lambda item: (item.review_count < 3 * notable_count, -item.lift))
        return (selected[:_TOP_PHRASE_COUNT] + others)[:_MAX_PHRASES]

    def find_wording(self, spans: list[Span]) -> str:
        """Return the commonest wording of `spans`, preferring one whose words are common too."""
        wordings = Counter(map(self.index.get_wording, _draw_sample(spans, _MAX_WORDINGS)))
        word_counts = Counter(" ".join(wordings.elements()).split())

        def compute_wording_score(wording: str) -> float:
            words = wording.split()
            return (
                wordings[wording] + sum(map(word_counts.__getitem__, set(words))) / len(words) / 2
            )

        return max(wordings, key=compute_wording_score)

    def select_quotes(self, candidate: Candidate) -> dict[str, int]:
        """Return strong clauses of a readable length, each with its row index."""
        index = self.index
        clauses = self._find_strong_clauses(candidate.spans)
        texts = {clause: index.get_clause(clause).strip(" \t,") for clause in clauses}
        # "no rust" is the last choice of quote for "rust".
        negated_clauses = {
            index.clause_indices[first]
            for first, _ in candidate.spans
            if index.terms[first - 1] >> FLAG_BITS == _NEGATION_HASH
        }

        def compute_quote_score(clause: int) -> tuple[bool, float]:
            ratio = len(texts[clause]) / _IDEAL_QUOTE_CHARS
            return clause not in negated_clauses, index.strengths[clause] * min(ratio, 1 / ratio)

        quotes: dict[str, int] = {}
        for clause in sorted(clauses, key=compute_quote_score, reverse=True):
            row_index = index.reviews[index.clause_reviews[clause]].row_index
            if len(quotes) < _MAX_QUOTES and row_index not in quotes.values():
                quotes.setdefault(texts[clause], row_index)
        return quotes

    def _find_candidates(self) -> list[Candidate]:
        """Return the frequent phrases with enough lift."""
        index, opposite = self.index, self._opposite_index
        keys, counts = index.frequencies
        min_count = max(MIN_REVIEWS, _NOISE_FACTOR * math.sqrt(len(index.reviews)))
        keys, counts = keys[counts >= min_count], counts[counts >= min_count]
        # "No delays" in praise is no evidence against the complaint "delays".
        negated_counts = opposite.count_reviews(keys + _NEGATION_HASH)
        opposite_counts = (opposite.count_reviews(keys) - negated_counts).clip(0)
        plain_counts = (counts - index.count_reviews(keys + _NEGATION_HASH)).clip(0)
        expected_counts = plain_counts * len(opposite.terms) / len(index.terms)
        lifts = (expected_counts + _PRIOR_LIFT / 2) / (opposite_counts + 1 / 2)
        # A negation precedes any common word by chance: "not this candle".
        word_counts = index.count_reviews(keys - _NEGATION_HASH)
        lifts[counts < _MIN_NEGATED_FRACTION * word_counts] = 0
        order = np.argsort(-counts * np.minimum(lifts, _HIGH_LIFT), kind="stable")
        candidates = []
        for row in order[lifts[order] >= _MIN_LIFT][:_MAX_CANDIDATES].tolist():
            key = int(keys[row])
            spans = index.find_spans(key)
            terms = set(index.terms[list(spans[0])].tolist())
            is_excluded = any(term >> FLAG_BITS in self._excluded_hashes for term in terms)
            if not is_excluded and key not in index.stop_keys:
                clauses = set(index.clause_indices[[span.first for span in spans]].tolist())
                sample = _draw_sample(spans, _MAX_SPANS)
                candidates.append(
                    Candidate(key, int(counts[row]), lifts[row], terms, clauses, sample)
                )
        return candidates

    def _is_redundant(self, candidate: Candidate, other: Candidate) -> bool:
        if candidate.terms <= other.terms:
            return True
        size = min(len(candidate.clauses), math.sqrt(len(candidate.clauses) * len(other.clauses)))
        if len(candidate.clauses & other.clauses) <= _MAX_OVERLAP * size:
            return False
        if len(other.terms) > 1 or not candidate.terms > other.terms:
            return True
        # "zipper broke" adds to "broke" only if it is most of what is said about zippers.
        [subject] = candidate.terms - other.terms
        [subject_count] = self.index.count_reviews(np.array([subject >> FLAG_BITS]))
        return not 0 < _MAX_OVERLAP * subject_count < candidate.review_count

    def _find_statement(self, candidate: Candidate) -> list[Span]:
        """Return the occurrences of `candidate` that extend to one statement, if there are any."""
        is_majority = 2 * candidate.review_count > len(self.index.reviews)
        is_dominant = is_majority and candidate.lift >= _DOMINANT_LIFT
        for fraction in _EXTENSION_FRACTIONS[: 1 + (is_dominant or candidate.lift >= _HIGH_LIFT)]:
            min_count = max(fraction * len(candidate.spans), 1 if is_dominant else MIN_REVIEWS)
            spans = self._extend_spans(candidate.spans, min_count)
            first, last = spans[0]
            terms = self.index.terms[first : last + 1]
            is_weak = len(self._find_strong_clauses(spans)) < _MIN_STRONG_FRACTION * len(spans)
            if is_weak or (terms[:2] >> FLAG_BITS).sum() in self.index.stop_keys:
                continue
            if (terms & (IS_PREDICATE | IS_QUALIFIER)).any():
                return spans
            min_lift, min_strength = _WORD_THRESHOLDS if first == last else _WORDING_THRESHOLDS
            if (
                candidate.lift >= min_lift
                and self._predict_strength(self.find_wording(spans)) >= min_strength
            ):
                return spans
        return []

    def _extend_spans(self, spans: list[Span], min_count: float) -> list[Span]:
        """Add the commonest neighboring term for as long as `min_count` of `spans` remain."""
        terms, is_linked = self.index.terms, self.index.is_linked
        complete_spans = spans
        for _ in range(_MAX_EXTENSIONS):
            extensions: dict[tuple[int, int], list[Span]] = {}  # By the left and the right term.
            for first, last in spans:
                if is_linked[first - 1]:
                    extensions.setdefault((terms[first - 1], 0), []).append(Span(first - 1, last))
                if is_linked[last]:
                    extensions.setdefault((0, terms[last + 1]), []).append(Span(first, last + 1))
            spans = max(extensions.values(), key=len, default=[])
            if len(spans) < min_count:
                break
            if terms[spans[0].last] & ENDS_PAIR:
                complete_spans = spans
        return complete_spans

    def _find_strong_clauses(self, spans: list[Span]) -> list[int]:
        clauses = self.index.clause_indices[[span.first for span in spans]].tolist()
        strengths = self.index.strengths
        return [clause for clause in clauses if strengths[clause] >= 100 * _MIN_QUOTE_STRENGTH]


def _draw_sample(spans: list[Span], max_count: int) -> list[Span]:
    """Return a repeatable random sample. A fixed stride would alias with periodic input."""
    return spans if len(spans) <= max_count else Random(0).sample(spans, max_count)
