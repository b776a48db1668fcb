"""Selects the language whose word lists apply to each review, by counting common words."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import repeat

import numpy as np

from .lexicon import LANGUAGES, load_lexicon

_PREFIX_BYTES = 200  # Only this prefix votes, so a language's vote count fits in one byte.
# Languages share many short words, so another language needs this multiple of the majority's votes.
_MAJORITY_WEIGHT = 1.5


def group_by_language(texts: Sequence[bytes]) -> dict[str, list[int]]:
    """Return the indices of the texts in each language that occurs."""
    get_votes = _build_vote_table().get
    packed_votes = [
        sum(map(get_votes, text[:_PREFIX_BYTES].lower().split(), repeat(0))) for text in texts
    ]
    votes = np.array(packed_votes, "<u8").view(np.uint8).reshape(-1, 8)  # (texts, languages)
    majority_index = votes.sum(axis=0).argmax()
    is_majority = _MAJORITY_WEIGHT * votes[:, majority_index] >= votes.max(axis=1)
    indices = np.where(is_majority, majority_index, votes.argmax(axis=1))
    return {LANGUAGES[i]: np.flatnonzero(indices == i).tolist() for i in np.unique(indices)}


@cache
def _build_vote_table() -> Counter[bytes]:
    """Map a word to an integer with one byte for each language, so one sum counts them all."""
    votes: Counter[bytes] = Counter()
    for index, language in enumerate(LANGUAGES):
        for word in load_lexicon(language).stem_overrides:
            votes[word.encode()] += 1 << 8 * index
    return votes
