"""Finds the occurrences of every phrase in some reviews, in arrays."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..types import Int64Array
from . import phrases
from .language_detector import group_by_language
from .review_store import StoredReview

_MAX_GAP = 2  # The grammar words allowed between two adjacent terms.
_REVIEW_BITS = 16
MAX_REVIEWS = 1 << _REVIEW_BITS


class Span(NamedTuple):
    """One occurrence of a phrase, by the indices of its first and last term."""

    first: int
    last: int


class PhraseIndex:
    def __init__(
        self, reviews: Sequence[StoredReview], analyzers: dict[str, phrases.PhraseAnalyzer]
    ) -> None:
        """`reviews` has at most `MAX_REVIEWS` items."""
        self.reviews: list[StoredReview] = []  # Sorted by language.
        self.stop_keys: set[int] = set()
        chunks = [np.array([phrases.STOP_CODE])]
        for language, indices in group_by_language([review.text for review in reviews]).items():
            self.reviews += [reviews[index] for index in indices]
            self.stop_keys |= analyzers[language].stop_keys
            chunks.append(
                analyzers[language].encode_texts([reviews[index].text for index in indices])
            )
        codes = np.concatenate(chunks)

        # The arrays below have one item for each token that is not a grammar word.
        self._token_indices = np.flatnonzero(codes != phrases.GRAMMAR_CODE)
        codes = codes[self._token_indices]
        self._clause_ends = self._token_indices[codes == phrases.CLAUSE_END]
        self.clause_indices = np.cumsum(codes == phrases.CLAUSE_END)
        self.terms = np.maximum(codes, 0)
        is_near = np.diff(self._token_indices) <= _MAX_GAP + 1
        # Whether a term can form a pair with the next one.
        self.is_linked = np.append(is_near & (codes[:-1] > 0) & (codes[1:] > 0), False)

        # These have one item for each occurrence of a phrase.
        self._firsts, self._lasts = self._find_occurrences()
        hashes = self.terms >> phrases.FLAG_BITS
        self._keys = hashes[self._lasts] + hashes[self._firsts] * (self._firsts != self._lasts)

        self.strengths = b"".join(review.strengths for review in self.reviews)  # By clause.
        clause_counts = [len(review.strengths) for review in self.reviews]
        self.clause_reviews = np.repeat(np.arange(len(reviews)), clause_counts)
        self._occurrence_reviews = self.clause_reviews[self.clause_indices[self._lasts]]

    @cached_property
    def frequencies(self) -> tuple[Int64Array, Int64Array]:
        """The sorted keys, and the number of reviews that have each."""
        postings = np.sort((self._keys << _REVIEW_BITS) + self._occurrence_reviews)
        distinct = postings[np.diff(postings, prepend=-1) != 0]
        return np.unique(distinct >> _REVIEW_BITS, return_counts=True)

    def count_reviews(self, queries: Int64Array) -> Int64Array:
        keys, counts = self.frequencies
        indices = keys.searchsorted(queries)
        return np.where(np.append(keys, -1)[indices] == queries, np.append(counts, 0)[indices], 0)

    def find_spans(self, key: int) -> list[Span]:
        is_match = self._keys == key
        bounds = self._firsts[is_match].tolist(), self._lasts[is_match].tolist()
        return list(map(Span, *bounds, strict=True))

    def find_reviews(self, key: int) -> list[StoredReview]:
        indices = self._occurrence_reviews[self._keys == key].tolist()
        return [self.reviews[index] for index in dict.fromkeys(indices)]

    def get_clause(self, clause_index: int) -> str:
        review_index = self.clause_reviews[clause_index]
        offset = clause_index - self.clause_reviews.searchsorted(review_index)
        clause: bytes = self.reviews[review_index].text.split(phrases.CLAUSE_SEPARATOR)[offset]
        return clause.decode()

    def get_wording(self, span: Span) -> str:
        """Return the text of `span` in lower case."""
        clause_index = self.clause_indices[span.first]
        start = 1 + (self._clause_ends[clause_index - 1] if clause_index else 0)
        first, last = (int(self._token_indices[term] - start) for term in span)
        clause = self.get_clause(clause_index)
        tokens = list(islice(phrases.TOKEN_PATTERN.finditer(clause), first, last + 1))
        return " ".join(clause[tokens[0].start() : tokens[-1].end()].lower().split())

    def _find_occurrences(self) -> tuple[Int64Array, Int64Array]:
        terms = self.terms
        singles = np.flatnonzero(terms & phrases.STANDS_ALONE)
        linked = np.flatnonzero(self.is_linked)
        # A qualifier also reaches over one term: "no cookie dough" has the phrase "no dough".
        is_subject = terms[linked + 1] & (phrases.IS_QUALIFIER | phrases.IS_PREDICATE) == 0
        is_qualifier = terms[linked] & phrases.IS_QUALIFIER > 0
        is_compound = self._token_indices[linked + 2] == self._token_indices[linked + 1] + 1
        skipping = linked[is_qualifier & is_subject & is_compound & self.is_linked[linked + 1]]
        firsts = np.concatenate([linked, skipping])
        lasts = np.concatenate([linked + 1, skipping + 2])
        left, right = terms[firsts], terms[lasts]
        is_pair = (left != right) & (right & phrases.ENDS_PAIR > 0)
        is_pair &= left & right & phrases.IS_QUALIFIER == 0
        return np.append(singles, firsts[is_pair]), np.append(singles, lasts[is_pair])
