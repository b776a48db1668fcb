"""Replaces an out-of-vocabulary word with its most probable correction or segmentation.

A correction maps `horible` to `horrible`, and a segmentation maps `lovethisplace` to three words.
Each candidate's cost is its negative log probability. The cheapest is used, unless the cost of an
unknown word is lower. The vocabulary is sorted by frequency, so Zipf's law gives an id's cost.
"""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import jit_cached, jit_cached_with_gil, jit_inline
from ..types import Float32Array, Int64Array
from . import hash_table
from .hash_table import FNV_OFFSET, Hashes, HashTable, compute_bucket, extend_hash, find_id
from .scanner import FLAG_BITS, UPPERCASE, Chars, CodePoints, ScannedBatch, is_letter, scan_words
from .tokens import UNKNOWN_ID, TokenIds, Tokens

_MAX_SEGMENTS = 8
_MIN_WORD_CHARS = 4
_MAX_WORD_CHARS = 48
_MAX_SEGMENT_CHARS = 20
_MAX_FUZZY_ID = 30_000  # Only more frequent words are candidates for an edit of one letter.
# By length. Nearly any short string is some rare word.
_MAX_SHORT_SEGMENT_IDS = (0, 40, 300, 5000)
_WORDS_PER_CALL = 1000  # Compiled code holds the GIL for a few milliseconds for this many.
_BLOOM_FILTER_BLOCKS = 1 << 16

_WORD_COST = 2.3  # The word with id n has a probability of about 1 / (10 * n).
_PHONETIC_COST = 2.0
_INDEL_COST = 5.5  # One letter inserted or deleted.
_SUBSTITUTION_COST = 7.0  # One letter replaced, or two transposed.
_VOWELS_COST = 10.0  # The same consonants with other vowels.
_SEGMENT_COST = 1.0
_SKIPPED_LETTER_COST = 4.5  # An inflection, or the linking `s` of a German compound.
_UNKNOWN_WORD_COST = 5.0
_UNKNOWN_LETTER_COST = 2.4
_MIN_NAME_LOG_ODDS = 5.0  # A probable name is replaced only with this much evidence.
_WORDS_AFTER_NAME = frozenset(
    """
    , 's was is has had did does will took gave made went got met kept told brought who the and at
    from war ist hat und était est a nous et fue es nos y è ha ci e heeft en foi é era
    """.split()
)

# The index has exact words and three other kinds of key, whose hashes end with one of these.
_PHONETIC_KEY, _DELETION_KEY, _CONSONANTS_KEY = range(3)

_HOMOPHONES = {"k": "c", "q": "c", "z": "s", "ß": "s", "y": "i", "œ": "e"}
_LAST_LATIN_CODE_POINT = 0x24F
_VOWELS = tuple(map(ord, "aeiou"))
_C, _X, _NINE, _SPACE, _LINE_FEED = map(ord, "cx9 \n")

_Candidate = tuple[float, int]  # Cost and id.


class SpellingIndex(NamedTuple):
    table: HashTable  # From each key to the most frequent word that has it.
    bloom_filter: Hashes  # Rejects most absent keys without a cache miss in `table`.
    phonetic_letters: CodePoints  # For each Latin letter, its replacement in a phonetic form.
    follows_name: NDArray[np.bool_]  # By id.


def build_index(words: Sequence[str]) -> SpellingIndex:
    latin_letters = map(chr, range(_LAST_LATIN_CODE_POINT + 1))
    base_letters = (unicodedata.normalize("NFD", letter)[0] for letter in latin_letters)
    phonetic_letters = np.array(
        [ord(_HOMOPHONES.get(base, base)) for base in base_letters], np.int32
    )
    bloom_filter = np.zeros(_BLOOM_FILTER_BLOCKS, np.uint64)
    keys, ids = _compute_keys(scan_words(words), phonetic_letters, bloom_filter)
    table = hash_table.build_table(keys, ids, max_load=0.8)
    follows_name = np.array([word in _WORDS_AFTER_NAME or word.endswith("ed") for word in words])
    return SpellingIndex(table, bloom_filter, phonetic_letters, follows_name)


def respell_tokens(
    batch: ScannedBatch,
    word_ids: TokenIds,
    unknown_tokens: Int64Array,
    index: SpellingIndex,
    log_odds: Float32Array,
) -> Tokens:
    """Return `word_ids` with each of `unknown_tokens` replaced, where a replacement is probable.

    Write each replacement's log odds against an unknown word to its element of `log_odds`.
    """
    ids = word_ids.copy()
    insertions = [
        _respell_words(batch, unknown_tokens[start : start + _WORDS_PER_CALL], index, ids, log_odds)
        for start in range(0, len(unknown_tokens), _WORDS_PER_CALL)
    ]
    if not any(map(len, insertions)):
        return Tokens(ids, batch.offsets)
    positions, inserted_ids = np.concatenate(insertions).T
    offsets = batch.offsets + positions.searchsorted(batch.offsets, "right")
    return Tokens(np.insert(ids, positions, inserted_ids), offsets)


@jit_inline
def _write_phonetic_form(word: Chars, phonetic_letters: CodePoints, form: CodePoints) -> int:
    """Write the word without accents or doubled letters to `form`, and return its length.

    Return 0 if the word contains a digit or does not fit.
    """
    length = 0
    previous = 0
    for position in range(len(word)):
        letter = word[position] >> FLAG_BITS
        letter = phonetic_letters[letter] if letter <= _LAST_LATIN_CODE_POINT else letter
        if letter <= _NINE or length == len(form):
            return 0
        if letter != previous and not (letter == _C and previous == _X):
            form[length] = letter
            previous = letter
            length += 1
    return length


@jit_inline
def _hash_form(form: CodePoints, length: int, omitted_position: int) -> np.uint64:
    key = FNV_OFFSET
    for position in range(length):
        if position != omitted_position:
            key = extend_hash(key, form[position])
    return key


@jit_inline
def _hash_consonants(form: CodePoints, length: int) -> np.uint64:
    key = FNV_OFFSET
    for position in range(length):
        if position == 0 or form[position] not in _VOWELS:
            key = extend_hash(key, form[position])
    return extend_hash(key, _CONSONANTS_KEY)


@jit_cached
def _compute_keys(
    vocabulary: ScannedBatch, phonetic_letters: CodePoints, bloom_filter: Hashes
) -> tuple[Hashes, TokenIds]:
    """Return the keys of the index and their ids, in order of id, and fill `bloom_filter`."""
    chars, spans, hashes, _ = vocabulary
    keys = np.empty(len(chars) + len(spans), np.uint64)
    ids = np.empty(len(keys), np.int32)
    form = np.empty(_MAX_WORD_CHARS, np.int32)
    count = 0
    for word_id in range(UNKNOWN_ID + 1, len(spans)):
        word = chars[spans[word_id, 0] : spans[word_id, 1]]
        first_row = count
        if len(word) >= _MIN_WORD_CHARS or word_id <= _MAX_SHORT_SEGMENT_IDS[len(word)]:
            keys[count] = hashes[word_id]
            count += 1
        length = _write_phonetic_form(word, phonetic_letters, form)
        if length > 1:
            keys[count] = extend_hash(_hash_form(form, length, length), _PHONETIC_KEY)
            count += 1
        if length >= _MIN_WORD_CHARS and word_id < _MAX_FUZZY_ID:
            keys[count] = _hash_consonants(form, length)
            for position in range(1, length):  # The first letter is rarely wrong.
                form_hash = _hash_form(form, length, position)
                keys[count + position] = extend_hash(form_hash, _DELETION_KEY)
            count += length
        for row in range(first_row, count):
            ids[row] = word_id
            block = compute_bucket(keys[row], _BLOOM_FILTER_BLOCKS)
            bloom_filter[block] |= _compute_bloom_mask(keys[row])
    return keys[:count], ids[:count]


@jit_inline
def _compute_bloom_mask(key: np.uint64) -> np.uint64:
    """Select three bits of a 64-bit block."""
    bits = np.int64(key)
    return np.uint64(1 << (bits & 63) | 1 << (bits >> 20 & 63) | 1 << (bits >> 42 & 63))


@jit_inline
def _keep_cheaper(
    best: _Candidate, index: SpellingIndex, key: np.uint64, base_cost: float
) -> _Candidate:
    """Return the word for `key` if its cost plus `base_cost` is below that of `best`."""
    mask = _compute_bloom_mask(key)
    if index.bloom_filter[compute_bucket(key, _BLOOM_FILTER_BLOCKS)] & mask == mask:
        word_id = find_id(index.table, key)
        cost = math.log(word_id) + _WORD_COST + base_cost
        if word_id != UNKNOWN_ID and cost < best[0]:
            return cost, word_id
    return best


@jit_inline
def _find_correction(
    best: _Candidate, form: CodePoints, length: int, index: SpellingIndex
) -> _Candidate:
    """Search by symmetric deletion: delete a letter from the query, the candidate, or both."""
    form_hash = _hash_form(form, length, length)
    best = _keep_cheaper(best, index, extend_hash(form_hash, _PHONETIC_KEY), _PHONETIC_COST)
    if length >= _MIN_WORD_CHARS:
        best = _keep_cheaper(best, index, extend_hash(form_hash, _DELETION_KEY), _INDEL_COST)
        for position in range(1, length):
            form_hash = _hash_form(form, length, position)
            key = extend_hash(form_hash, _DELETION_KEY)
            best = _keep_cheaper(best, index, key, _SUBSTITUTION_COST)
            if length > _MIN_WORD_CHARS:
                key = extend_hash(form_hash, _PHONETIC_KEY)
                best = _keep_cheaper(best, index, key, _INDEL_COST)
    if length > _MIN_WORD_CHARS + 1:
        best = _keep_cheaper(best, index, _hash_consonants(form, length), _VOWELS_COST)
    return best


@jit_inline
def _segment_word(
    word: Chars,
    index: SpellingIndex,
    max_cost: float,
    costs: Float32Array,
    first_ids: TokenIds,
    first_ends: TokenIds,
) -> None:
    """Find the cheapest segmentation of each suffix of `word`, by dynamic programming.

    That of `word[n:]` costs `costs[n]`, and its first segment is the word `first_ids[n]`, which
    ends at `first_ends[n]`. Segmentations that must exceed `max_cost` are pruned.
    """
    costs[len(word)] = 0
    for start in range(len(word) - 1, -1, -1):
        best = (costs[start + 1] + _SKIPPED_LETTER_COST if start else math.inf, UNKNOWN_ID)
        first_ends[start] = start + 1
        key = FNV_OFFSET
        for end in range(start + 1, min(start + _MAX_SEGMENT_CHARS, len(word)) + 1):
            key = extend_hash(key, word[end - 1] >> FLAG_BITS)
            if costs[end] + _SEGMENT_COST + _WORD_COST * (2 if start else 1) < max_cost:
                candidate = _keep_cheaper(best, index, key, _SEGMENT_COST + costs[end])
                if candidate[0] < best[0]:
                    best = candidate
                    first_ends[start] = end
        costs[start], first_ids[start] = best


@jit_inline
def _is_name(batch: ScannedBatch, token: int, ids: TokenIds, index: SpellingIndex) -> bool:
    """Whether a token is capitalized, and follows a word or a title or is a subject."""
    chars, spans, _, _ = batch
    start = spans[token, 0]
    end = spans[token, 1]
    if not chars[start] & UPPERCASE or chars[start + 1] & UPPERCASE:
        return False
    if chars[start - 1] >> FLAG_BITS == _SPACE:
        # A title such as `Dr.` or `Mrs.` is a short capitalized word, then a period.
        title_start = spans[max(token - 2, 0), 0]
        title_end = spans[max(token - 2, 0), 1]
        is_title = chars[title_start] & UPPERCASE and title_end == start - 2 <= title_start + 3
        if is_letter(chars[start - 2]) or is_title:
            return True
    # The line feed that terminates a text excludes the next text's first token.
    has_next = token + 1 < len(ids) and spans[token + 1, 0] <= end + 1
    return bool(
        has_next
        and chars[end] >> FLAG_BITS != _LINE_FEED
        and index.follows_name[max(ids[token + 1], UNKNOWN_ID)]
    )


@jit_cached_with_gil
def _respell_words(
    batch: ScannedBatch,
    tokens: Int64Array,
    index: SpellingIndex,
    ids: TokenIds,
    log_odds: Float32Array,
) -> NDArray[np.int32]:
    """Write each replacement's first id to `ids`. Return the (position, id) rows of the others."""
    insertions = np.empty((len(tokens) * _MAX_SEGMENTS, 2), np.int32)
    insertion_count = 0
    form = np.empty(_MAX_WORD_CHARS, np.int32)
    costs = np.empty(_MAX_WORD_CHARS + 1, np.float32)
    first_ids = np.empty(_MAX_WORD_CHARS, np.int32)
    first_ends = np.empty(_MAX_WORD_CHARS, np.int32)
    for token in tokens:
        word = batch.chars[batch.spans[token, 0] : batch.spans[token, 1]]
        length = _write_phonetic_form(word, index.phonetic_letters, form)
        if len(word) < _MIN_WORD_CHARS or not length:
            continue
        unknown_cost = _UNKNOWN_WORD_COST + _UNKNOWN_LETTER_COST * length
        row = insertion_count
        best_cost, best_id = _find_correction((unknown_cost, UNKNOWN_ID), form, length, index)
        if len(word) <= _MAX_WORD_CHARS:
            _segment_word(word, index, best_cost, costs, first_ids, first_ends)
            if costs[0] < best_cost:
                best_cost = costs[0]
                best_id = first_ids[0]
                position = first_ends[0]
                while position < len(word) and row - insertion_count < _MAX_SEGMENTS - 1:
                    insertions[row, 0] = token + 1
                    insertions[row, 1] = first_ids[position]
                    row += first_ids[position] != UNKNOWN_ID
                    position = first_ends[position]
                if position < len(word):  # A prefix could mean the opposite of the whole word.
                    continue
        log_odds[token] = unknown_cost - best_cost
        if log_odds[token] >= _MIN_NAME_LOG_ODDS or not _is_name(batch, token, ids, index):
            ids[token] = best_id
            insertion_count = row
    return insertions[:insertion_count]
