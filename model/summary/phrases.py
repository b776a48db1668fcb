"""Encodes the words of reviews as integers, so that NumPy can find and count their phrases.

A phrase is one term or a pair of terms. Its key is the sum of the hashes of their stems, so "dirty
room" and "rooms were dirty" are the same phrase. Among a million phrases, the probability that a
given key has a collision is one in 35 million.
"""

import re
from array import array
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import blake2b

import numpy as np
import snowballstemmer

from ..types import Int64Array
from .lexicon import GRAMMAR, NEGATION, QUALIFIERS, STOP, load_lexicon

# A term's code is the hash of its stem, followed by these flags.
STANDS_ALONE = 1
ENDS_PAIR = 2
IS_QUALIFIER = 4
IS_PREDICATE = 8
FLAG_BITS = 4
_HASH_BITS = 45  # The sum of three hashes and a review index must fit in one int64.
# The codes of the tokens that are not terms.
GRAMMAR_CODE, STOP_CODE, CLAUSE_END = 0, -1, -2
# These bytes never occur in UTF-8.
CLAUSE_SEPARATOR = b" \xff "
_SCARCITY_MARKER = b" \xfe "

_MAX_WORD_CHARS = 40
_MAX_CACHED_WORDS = 200_000
# An HTML entity, an elided word such as the "l'" of "l'eau", a word, or a punctuation mark.
TOKEN_PATTERN = re.compile(
    r"&#?\w+;|(?i:(?:[cdjlmnst]|qu|jusqu|[dn]ell|[ds][au]ll|all|un|quest)['\u2019](?=\w))"
    r"|\w+(?:['\u2019-]\w+)*|\S"
)


def hash_stem(stem: str) -> int:
    return int.from_bytes(blake2b(stem.encode(), digest_size=8).digest()) >> (64 - _HASH_BITS)


class PhraseAnalyzer(dict[bytes, bytes]):
    """Maps a word to the packed int64 codes of its tokens, in one language. Not thread-safe."""

    def __init__(self, language: str) -> None:
        self._lexicon = load_lexicon(language)
        self._stem_word: Callable[[str], str] = snowballstemmer.stemmer(language).stemWord

    def __missing__(self, word: bytes) -> bytes:
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        if word == CLAUSE_SEPARATOR.strip():
            codes = [CLAUSE_END]
        elif word == _SCARCITY_MARKER.strip():
            codes = [self._encode_stem(NEGATION), GRAMMAR_CODE]
        elif word != (bare_word := word.rstrip(b",.!")):
            codes = [*array("q", self[bare_word]), *[STOP_CODE] * (len(word) - len(bare_word))]
        else:
            codes = list(map(self._encode_stem, self._stem_text(word.decode())))
        self[word] = array("q", codes).tobytes()
        return self[word]

    def encode_texts(self, texts: Sequence[bytes]) -> Int64Array:
        """Return a code for each match of `TOKEN_PATTERN`, and `CLAUSE_END` after each clause."""
        text = b" " + CLAUSE_SEPARATOR.join([*texts, b""]).lower()
        for pair in self._lexicon.scarcity_pairs:
            text = text.replace(f" {pair} ".encode(), _SCARCITY_MARKER)
        return np.frombuffer(b"".join(map(self.__getitem__, text.split())), np.int64)

    @cached_property
    def stop_keys(self) -> set[int]:
        return {sum(map(hash_stem, self._stem_text(pair))) for pair in self._lexicon.stop_pairs}

    def _encode_stem(self, stem: str) -> int:
        if stem in (GRAMMAR, STOP):
            return GRAMMAR_CODE if stem == GRAMMAR else STOP_CODE
        code = hash_stem(stem) << FLAG_BITS
        code += STANDS_ALONE * (stem not in self._lexicon.pair_only_stems)
        code += ENDS_PAIR * (stem not in self._lexicon.non_final_stems)
        code += IS_QUALIFIER * (stem in QUALIFIERS)
        return code + IS_PREDICATE * (stem in self._lexicon.predicate_stems)

    def _stem_text(self, text: str) -> list[str]:
        return list(map(self._stem_token, TOKEN_PATTERN.findall(text)))

    def _stem_token(self, token: str) -> str:
        word = token.lower().replace("\u2019", "'").rstrip("'")
        if word in self._lexicon.stem_overrides:
            return self._lexicon.stem_overrides[word]
        if not (1 < len(word) <= _MAX_WORD_CHARS and word[0].isalpha()):
            return STOP
        stem = self._stem_word(word.replace("-", ""))
        return self._lexicon.canonical_stems.get(stem, stem)
