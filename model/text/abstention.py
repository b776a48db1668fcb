"""Detects the texts that a model cannot rate: placeholders, and other languages.

Vocabulary coverage is not enough, since `la`, `muy` and `die` all occur in English reviews. So the
classifier is naive Bayes: it sums each word's log odds of another language against the model's.
A checkpoint may list the frequent words of other languages. Without that list, half the words of
another language are assumed to be unknown, and the rest to be uniform over the vocabulary.
"""

import math
import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checkpoint import Checkpoint
from ..predictions import Reason
from ..runtime.jit import jit_cached_with_gil, jit_inline
from ..types import Float32Array, Float64Array, Int64Array
from .hash_table import Hashes, HashTable, build_table, compute_bucket, extend_hash, find_id
from .placeholders import is_placeholder
from .scanner import FLAG_BITS, MAX_TABLE_CODE_POINT, UPPERCASE, Chars, ScannedBatch, scan_words
from .sentences import find_sentence_spans
from .tokenizer import CHUNK_CHARS, Tokenizer, split_by_chars
from .tokens import STOP_WORD_ID, UNKNOWN_ID, TokenIds, Tokens

# A text is foreign if the sum of its words' log odds exceeds the threshold.
_THRESHOLD = 4.5
_ALL_UNKNOWN_THRESHOLD = 2.0
# The bounds for a known word, so that no single word such as `a` or `no` decides.
_MIN_LOG_ODDS = -2.0
_MAX_LOG_ODDS = 4.5
_FOREIGN_WORD_LOG_ODDS = 5.0
_OTHER_SCRIPT_LOG_ODDS = 7.0
_SHARED_WORD_LOG_ODDS = -1.5  # A listed word between this and 0 is a brand or a loanword: neutral.
_UNLISTED_FREQUENCY = 2e-7  # In other languages, of a word that the checkpoint does not list.

_SCRIPT_WORD_COUNT = 5000  # The characters of the most frequent words are the model's script.
_FIRST_IDEOGRAPH = 0x2E80
_LETTERS_PER_IDEOGRAPH = 3
_ALPHABETIC, _IN_SCRIPT, _DIGIT = 1, 2, 4  # The flags of a character.
_MAX_ACRONYM_CHARS = 4
_SEEN_CACHE_SLOTS = 2048

# A foreign text is rated on its supported sentences if they are this long and this probable.
_MIN_EXCERPT_FRACTION = 0.25
_MAX_EXCERPT_LOG_ODDS_PER_CHAR = -0.12
_TRANSLATION_SEPARATOR = re.compile(
    r"\(Translated by Google\)|\(Original\)|[()\[\]|]| [/\-\u2013—] "
)

# Sentinel scores. _MIXED is foreign, with enough supported words that it may have an excerpt.
_EMPTY = -math.inf
_UNDECIDED = 1e20
_MIXED = 1e30
_FOREIGN = math.inf


class _LanguageModel(NamedTuple):
    log_odds: Float32Array  # By token id. 0 for a token that is not a word.
    foreign_words: HashTable  # The listed words that are not in the vocabulary.
    char_flags: NDArray[np.uint8]  # By code point.


class AbstentionClassifier:
    def __init__(self, tokenizer: Tokenizer, checkpoint: Checkpoint) -> None:
        self._tokenizer = tokenizer
        self._model = _build_language_model(tokenizer, checkpoint)

    def encode_texts(self, texts: Sequence[str]) -> tuple[Tokens, list[Reason | None]]:
        """Return the tokens to rate, and for each text the reason to abstain or None."""
        token_chunks = []
        reasons: list[Reason | None] = []
        for chunk in split_by_chars(texts, CHUNK_CHARS):
            tokens, scores = self._score_texts(chunk)
            if _MIXED in scores and (excerpts := self._extract_supported_text(chunk, scores)):
                excerpt_chunk = [excerpts.get(index, text) for index, text in enumerate(chunk)]
                tokens, scores = self._score_texts(excerpt_chunk)
            if _MIXED in scores or _FOREIGN in scores:  # The engine gets no tokens for these.
                is_supported = np.array(scores) < _MIXED
                ids = tokens.ids[is_supported.repeat(tokens.lengths)]
                tokens = Tokens.from_lengths(ids, tokens.lengths * is_supported)
            token_chunks.append(tokens)
            for text, score in zip(chunk, scores, strict=True):
                if score == _EMPTY or is_placeholder(text):
                    reasons.append("empty")
                else:
                    reasons.append("unknown_words" if score >= _MIXED else None)
        return Tokens.from_chunks(token_chunks), reasons

    def _score_texts(self, texts: Sequence[str]) -> tuple[Tokens, list[float]]:
        tokens, scanned, word_ids, log_odds = self._tokenizer.analyze_texts(texts)
        scores = _compute_upper_bounds(scanned.offsets, word_ids, log_odds, self._model.log_odds)
        if _UNDECIDED in scores.tolist():
            _score_undecided_texts(scanned, word_ids, log_odds, self._model, scores)
        return tokens, scores.tolist()

    def _extract_supported_text(self, texts: Sequence[str], scores: list[float]) -> dict[int, str]:
        """Map the index of each bilingual text to its sentences in a supported language."""
        segments = {
            index: _split_segments(text)
            for index, text in enumerate(texts)
            if scores[index] == _MIXED
        }
        segment_scores = iter(self._score_texts(list(chain(*segments.values())))[1])
        excerpts = {}
        for index, text_segments in segments.items():
            pairs = zip(text_segments, segment_scores, strict=False)
            supported = [(segment, score) for segment, score in pairs if _EMPTY < score < 0]
            excerpt = " ".join(segment for segment, _ in supported)
            is_long = len(excerpt) >= _MIN_EXCERPT_FRACTION * sum(map(len, text_segments))
            max_score = min(_MAX_EXCERPT_LOG_ODDS_PER_CHAR * len(excerpt), _MIN_LOG_ODDS)
            if is_long and sum(score for _, score in supported) <= max_score:
                excerpts[index] = excerpt
        return excerpts


def _split_segments(text: str) -> list[str]:
    parts = _TRANSLATION_SEPARATOR.split(text)
    return [part[start:end] for part in parts for start, end in find_sentence_spans(part)]


def _build_language_model(tokenizer: Tokenizer, checkpoint: Checkpoint) -> _LanguageModel:
    words = checkpoint.words
    frequencies = checkpoint.frequencies
    log_odds = np.zeros(len(words), np.float32)
    char_flags = np.zeros(MAX_TABLE_CODE_POINT + 1, np.uint8)
    if frequencies is not None:  # Otherwise no token is a word, so no text is foreign.
        unlisted = _UNLISTED_FREQUENCY if checkpoint.foreign_words else 0.5 / len(words)
        foreign_frequencies = np.array([checkpoint.foreign_words.get(w, unlisted) for w in words])
        foreign_frequencies[UNKNOWN_ID] = 0.5
        ratios = foreign_frequencies / np.maximum(frequencies, 1e-12)
        log_odds[:] = np.log(ratios).clip(_MIN_LOG_ODDS, _MAX_LOG_ODDS)
        is_listed = foreign_frequencies != unlisted
        log_odds[is_listed & (log_odds > _SHARED_WORD_LOG_ODDS) & (log_odds < 0)] = 0
        log_odds *= np.fromiter(map(_is_word, words), bool, len(words))

        chars = np.arange(len(char_flags), dtype=np.int32).view("U1")
        char_flags[np.strings.isalpha(chars)] = _ALPHABETIC
        char_flags[np.strings.isdigit(chars)] = _DIGIT
        frequent_ids = np.argsort(-frequencies, kind="stable")[:_SCRIPT_WORD_COUNT]
        script = scan_words([words[word_id] for word_id in frequent_ids]).chars >> FLAG_BITS
        char_flags[np.minimum(script, MAX_TABLE_CODE_POINT)] |= _IN_SCRIPT

    listed_words = list(checkpoint.foreign_words)
    hashes = scan_words(listed_words).hashes[tokenizer.get_ids(listed_words) == UNKNOWN_ID]
    foreign_words = build_table(hashes, np.ones(len(hashes), np.int32), max_load=0.8)
    return _LanguageModel(log_odds, foreign_words, char_flags)


def _is_word(token: str) -> bool:
    return token.isalpha() or (any(map(str.isalpha, token)) and not any(map(str.isdigit, token)))


@jit_cached_with_gil
def _compute_upper_bounds(
    offsets: Int64Array,
    word_ids: TokenIds,
    respelling_log_odds: Float32Array,
    log_odds: Float32Array,
) -> Float64Array:
    """Return a sentinel or an upper bound on the log odds for each text. It decides nearly all."""
    scores = np.empty(len(offsets) - 1)
    for text_index in range(len(scores)):
        score = 0.0
        word_count = 0
        unknown_count = 0
        has_known_token = False
        for token in range(offsets[text_index], offsets[text_index + 1]):
            word_id = word_ids[np.uint64(token)]
            if word_id > UNKNOWN_ID:
                score += log_odds[np.uint32(word_id)]
                word_count += log_odds[np.uint32(word_id)] != 0
                has_known_token = True
            elif word_id == UNKNOWN_ID:
                score += _OTHER_SCRIPT_LOG_ODDS
                unknown_count += 1
                has_known_token |= respelling_log_odds[token] > 0
        if not has_known_token:
            score = _FOREIGN if unknown_count else _EMPTY
        elif score > _THRESHOLD or 2 * unknown_count >= word_count:
            score = _UNDECIDED
        scores[text_index] = score
    return scores


@jit_cached_with_gil
def _score_undecided_texts(
    scanned: ScannedBatch,
    word_ids: TokenIds,
    respelling_log_odds: Float32Array,
    model: _LanguageModel,
    scores: Float64Array,
) -> None:
    seen_cache = np.zeros(_SEEN_CACHE_SLOTS, np.uint64)
    for text_index in range(len(scores)):
        if scores[text_index] == _UNDECIDED:
            scores[text_index] = _score_words(
                scanned, word_ids, respelling_log_odds, model, seen_cache, text_index
            )


@jit_inline
def _score_words(
    scanned: ScannedBatch,
    word_ids: TokenIds,
    respelling_log_odds: Float32Array,
    model: _LanguageModel,
    seen_cache: Hashes,
    text_index: int,
) -> float:
    """Return the sum of the log odds of a text's distinct words, or a sentinel."""
    chars, spans, hashes, offsets = scanned
    score = 0.0
    # The parts of `score` that are discounted, unless the text is in title case or all capitals.
    surname_score = 0.0
    acronym_score = 0.0
    supported_score = 0.0  # The sum of the negative terms, with repetitions.
    other_script_excess = 0  # The letters outside the model's script, minus those in it.
    has_known_word = False
    has_lowercase_word = False
    has_lowercase_letter = False
    for token in range(offsets[text_index], offsets[text_index + 1]):
        word = chars[spans[token, 0] : spans[token, 1]]
        word_id = word_ids[token]
        flags, excess, uppercase_count = _inspect_word(word, model.char_flags)
        is_code = flags & _DIGIT and excess < 0  # Such as `2nd`, `B787` or a score token.
        if not flags & _ALPHABETIC or is_code or word_id == STOP_WORD_ID:
            continue
        has_lowercase_word |= uppercase_count == 0
        has_lowercase_letter |= uppercase_count < len(word)
        supported_score += min(model.log_odds[word_id], 0)
        # A direct-mapped cache. After a rare eviction, a repeated word counts twice.
        slot = compute_bucket(hashes[token], _SEEN_CACHE_SLOTS)
        if seen_cache[slot] == extend_hash(hashes[token], text_index):
            continue
        seen_cache[slot] = extend_hash(hashes[token], text_index)
        other_script_excess += excess
        has_known_word |= word_id != UNKNOWN_ID
        log_odds = max(model.log_odds[word_id] - respelling_log_odds[token], _MIN_LOG_ODDS)
        if word_id == UNKNOWN_ID and find_id(model.foreign_words, hashes[token]):
            log_odds = _FOREIGN_WORD_LOG_ODDS
        elif word_id == UNKNOWN_ID and not flags & _IN_SCRIPT:
            log_odds = _OTHER_SCRIPT_LOG_ODDS
        score += log_odds
        if uppercase_count == len(word):
            acronym_score += max(log_odds, 0) * (2 <= len(word) <= _MAX_ACRONYM_CHARS)
        elif word[0] & UPPERCASE and token > offsets[text_index]:
            surname_score += max(log_odds, 0) * (chars[spans[token - 1, 0]] & UPPERCASE != 0)
    score -= surname_score * has_lowercase_word + acronym_score * has_lowercase_letter
    threshold = _THRESHOLD if has_known_word else _ALL_UNKNOWN_THRESHOLD
    if other_script_excess <= 0 and score <= threshold:
        return score
    char_count = spans[offsets[text_index + 1] - 1, 1] - spans[offsets[text_index], 0]
    max_score = _MAX_EXCERPT_LOG_ODDS_PER_CHAR * _MIN_EXCERPT_FRACTION * char_count
    return _MIXED if supported_score <= max_score else _FOREIGN


@jit_inline
def _inspect_word(word: Chars, char_flags: NDArray[np.uint8]) -> tuple[int, int, int]:
    """Return the union of the flags, the excess of other-script letters and the capitals' count."""
    flags = 0
    other_script_excess = 0
    uppercase_count = 0
    for index in range(len(word)):
        code_point = min(word[index] >> FLAG_BITS, MAX_TABLE_CODE_POINT)
        flags |= char_flags[code_point]
        uppercase_count += word[index] & UPPERCASE != 0
        if char_flags[code_point] & _IN_SCRIPT:
            other_script_excess -= 1
        else:
            other_script_excess += _LETTERS_PER_IDEOGRAPH if code_point >= _FIRST_IDEOGRAPH else 1
    return flags, other_script_excess, uppercase_count
