"""The compiled lexer: lowercases, splits and hashes the code points of a whole batch."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import jit_cached, jit_cached_with_gil, jit_inline
from ..types import Int64Array
from .hash_table import FNV_OFFSET, Hashes, HashTable, compute_bucket, extend_hash, find_id
from .tokens import UNKNOWN_ID, TokenIds

CodePoints = NDArray[np.int32]
# A scanned character is `lowercase code point << FLAG_BITS | UPPERCASE flag | character class`.
Chars = NDArray[np.int32]
TokenSpans = NDArray[np.int32]  # (token, 2): start and end in an array of scanned characters.

FLAG_BITS = 3
UPPERCASE = 0b100
_CLASS_MASK = 0b011
# The character classes. A symbol is a token by itself, and an ignored character is deleted.
_SPACE, _LETTER, _SYMBOL, _IGNORED = range(4)

MAX_TABLE_CODE_POINT = 0x20000  # The rare ideographs start here, and share one table entry.
_IGNORED_RANGES = [
    (0x7F, 0x7F),  # delete
    (0xAD, 0xAD),  # soft hyphen
    (0x200B, 0x200F),  # zero-width characters and direction marks
    (0xFE00, 0xFE0F),  # variation selectors
    (0xFEFF, 0xFEFF),  # byte order mark
    (0x1F3FB, 0x1F3FF),  # skin tones
]
_TYPOGRAPHIC_FORMS = {
    "'": "\u2018\u2019\u02bc\u00b4`",
    '"': "“”„«»",
    "-": "\u2010\u2011\u2013—",
    ".": "…",
}
_APOSTROPHE = ord("'") << FLAG_BITS | _SYMBOL
_N, _T = map(ord, "nt")
_CLITICS = tuple(int.from_bytes(clitic) for clitic in b"s m d ve re ll".split())


class ScannedBatch(NamedTuple):
    chars: Chars  # All texts, each followed by a line feed.
    spans: TokenSpans
    hashes: Hashes  # One for each token.
    offsets: Int64Array  # The index of each text's first token, then the token count.


def encode_code_points(texts: Sequence[str]) -> tuple[CodePoints, Int64Array, Int64Array]:
    """Return the texts, each terminated by a line feed, and their start and end offsets."""
    encoded = "\n".join([*texts, ""]).encode("utf-32-le", "surrogatepass")
    offsets = np.fromiter(accumulate([len(text) + 1 for text in texts], initial=0), np.int64)
    return np.frombuffer(encoded, np.int32), offsets[:-1], offsets[1:]


def decode_code_points(code_points: CodePoints) -> str:
    return code_points.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def build_charset() -> tuple[str, str]:
    """Return every table character at the index of its code point: as it is, and lowercased."""
    charset = decode_code_points(np.arange(MAX_TABLE_CODE_POINT + 1, dtype=np.int32))
    return charset, charset.replace("İ", "I").lower()  # Only İ would become two characters.


@cache
def build_char_table(whitespace_only: bool) -> Chars:
    """Map each code point to its scanned character. `whitespace_only` has only two classes."""
    code_points = np.arange(MAX_TABLE_CODE_POINT + 1, dtype=np.int32)
    chars = code_points.view("U1")
    classes = np.full(len(code_points), _LETTER, np.int32)
    is_space = np.strings.isspace(chars)
    if not whitespace_only:
        symbols = np.flatnonzero(~np.strings.isalnum(chars)).tolist()
        classes[[code for code in symbols if unicodedata.category(chr(code))[0] != "M"]] = _SYMBOL
        is_space[:0x20] = True
        for first, last in _IGNORED_RANGES:
            classes[first : last + 1] = _IGNORED
        for ascii_form, forms in _TYPOGRAPHIC_FORMS.items():
            code_points[list(map(ord, forms))] = ord(ascii_form)
            classes[list(map(ord, forms))] = _SYMBOL
    classes[is_space] = _SPACE
    lowercase = encode_code_points(build_charset()[1:])[0][:-1]
    table = (code_points << FLAG_BITS | classes)[lowercase]
    table[lowercase != np.arange(len(table))] |= UPPERCASE
    return table


def find_source_indices(code_points: CodePoints, char_table: Chars) -> Int64Array:
    """Return the index in `code_points` of each character that `scan_texts` keeps."""
    classes = char_table[np.minimum(code_points, MAX_TABLE_CODE_POINT)] & _CLASS_MASK
    return np.flatnonzero(classes != _IGNORED)


def scan_words(words: Sequence[str]) -> ScannedBatch:
    """Treat each of `words` as one token, with no splitting or lowercasing."""
    code_points, starts, ends = encode_code_points(words)
    chars = code_points << FLAG_BITS
    spans = np.stack([starts, ends - 1], axis=1).astype(np.int32)
    return ScannedBatch(chars, spans, _hash_spans(chars, spans), np.arange(len(words) + 1))


@jit_cached_with_gil
def scan_texts(
    code_points: CodePoints, starts: Int64Array, ends: Int64Array, char_table: Chars
) -> tuple[Chars, TokenSpans, Hashes, Int64Array]:
    """Tokenize the output of `encode_code_points`. Return the fields of a `ScannedBatch`."""
    chars = np.empty(len(code_points), np.int32)
    spans = np.empty((len(code_points), 2), np.int32)
    hashes = np.empty(len(code_points), np.uint64)
    offsets = np.empty(len(starts) + 1, np.int64)
    char_count = 0
    token_count = 0
    for text_index in range(len(starts)):
        offsets[text_index] = token_count
        text_start = char_count
        for index in range(starts[text_index], ends[text_index]):
            code_point = code_points[np.uint64(index)]
            char = char_table[np.uint32(min(code_point, MAX_TABLE_CODE_POINT))]
            if code_point > MAX_TABLE_CODE_POINT:
                char = code_point << FLAG_BITS | _LETTER
            chars[np.uint64(char_count)] = char
            char_count += char & _CLASS_MASK != _IGNORED
        token_count = _scan_text(chars, text_start, char_count, spans, hashes, token_count)
    offsets[-1] = token_count
    return chars[:char_count], spans[:token_count], hashes[:token_count], offsets


@jit_inline
def _scan_text(
    chars: Chars, text_start: int, text_end: int, spans: TokenSpans, hashes: Hashes, count: int
) -> int:
    """Append one text's tokens to the first `count` rows, and return the new count.

    A branch at the end of a word would be mispredicted, at about the cost of scanning the word. So
    the loop is branchless: it writes the current token to the next free row after every character,
    and advances `count` when the token has ended. Unsigned indices skip numba's wraparound check.
    """
    token_hash = FNV_OFFSET
    token_start = text_start
    previous_class = _SPACE
    for index in range(text_start, text_end):
        char = chars[np.uint64(index)]
        char_class = char & _CLASS_MASK
        continues = char_class & previous_class & _LETTER  # 1 or 0
        if char == _APOSTROPHE and previous_class == _LETTER:
            if _is_negation(chars, index - 1):
                if token_start < index - 1:  # Split `don't` into `do` and `n't`.
                    spans[count, 1] = index - 1
                    hashes[count] = _hash_span(chars, token_start, index - 1)
                    count += 1
                    token_start = index - 1
                    token_hash = extend_hash(FNV_OFFSET, _N)
                char_class = _LETTER
                continues = 1
            elif _is_clitic(chars, index + 1):
                char_class = _LETTER
        count += (previous_class != _SPACE) - continues
        # Unless `continues` is 1, these two lines reset the hash and the start.
        token_hash = FNV_OFFSET ^ (token_hash ^ FNV_OFFSET) & np.uint64(-continues)
        token_start = index + (token_start - index) * continues
        token_hash = extend_hash(token_hash, char >> FLAG_BITS)
        previous_class = char_class
        row = np.uint64(count)
        spans[row, 0] = token_start
        spans[row, 1] = index + 1
        hashes[row] = token_hash
    return count


@jit_inline
def is_letter(char: int) -> bool:
    return char & _CLASS_MASK == _LETTER


@jit_inline
def _is_negation(chars: Chars, index: int) -> bool:
    """Whether `n't` starts at `index` and ends a word. The line feed after a text bounds it."""
    return bool(
        chars[index] >> FLAG_BITS == _N
        and chars[index + 2] >> FLAG_BITS == _T
        and not is_letter(chars[index + 3])
    )


@jit_inline
def _is_clitic(chars: Chars, start: int) -> bool:
    """Whether the word at `start`, after an apostrophe, is a clitic such as the `ll` of `we'll`."""
    letters = 0
    for index in range(start, start + 3):
        if not is_letter(chars[index]):
            return letters in _CLITICS
        letters = letters << 8 | min(chars[index] >> FLAG_BITS, 255)
    return False


@jit_inline
def _hash_span(chars: Chars, start: int, end: int) -> np.uint64:
    word_hash = FNV_OFFSET
    for index in range(start, end):
        word_hash = extend_hash(word_hash, chars[index] >> FLAG_BITS)
    return word_hash


@jit_cached
def _hash_spans(chars: Chars, spans: TokenSpans) -> Hashes:
    hashes = np.empty(len(spans), np.uint64)
    for token in range(len(spans)):
        hashes[token] = _hash_span(chars, spans[token, 0], spans[token, 1])
    return hashes


@jit_inline
def _hash_collapsed(chars: Chars, start: int, end: int, run_length: int) -> np.uint64:
    """Hash a word with each run of three or more equal letters shortened to `run_length`."""
    word_hash = FNV_OFFSET
    while start < end:
        letter = chars[start] >> FLAG_BITS
        run_end = start + 1
        while run_end < end and chars[run_end] >> FLAG_BITS == letter:
            run_end += 1
        for _ in range(run_length if run_end - start >= 3 else run_end - start):
            word_hash = extend_hash(word_hash, letter)
        start = run_end
    return word_hash


@jit_cached_with_gil
def look_up_ids(
    chars: Chars, spans: TokenSpans, hashes: Hashes, vocabulary: HashTable, collapse_runs: bool
) -> tuple[TokenIds, Int64Array]:
    """Return each token's id, and the indices of the unknown tokens.

    With `collapse_runs`, an unknown `gooood` is retried as `good`, then as `god`.
    """
    # Most hashes are in their first slot. This loop has no branch, so its cache misses overlap.
    ids = np.empty(len(hashes), np.int32)
    for token in range(len(hashes)):
        slot = compute_bucket(hashes[token], len(vocabulary))
        ids[token] = vocabulary[slot, 1] * (vocabulary[slot, 0] == np.int64(hashes[token]))
    unknown_tokens = np.empty(len(hashes), np.int64)
    unknown_count = 0
    for token in range(len(hashes)):
        if ids[token] == UNKNOWN_ID:
            token_id = find_id(vocabulary, hashes[token])
            run_length = 2
            while collapse_runs and token_id == UNKNOWN_ID and run_length > 0:
                word_hash = _hash_collapsed(chars, spans[token, 0], spans[token, 1], run_length)
                token_id = find_id(vocabulary, word_hash)
                run_length -= 1
            ids[token] = token_id
            unknown_tokens[unknown_count] = token
            unknown_count += token_id == UNKNOWN_ID
    return ids, unknown_tokens[:unknown_count]
