"""Converts texts to token ids, identically in training and in inference."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..types import Float32Array, Int64Array
from . import emoji, normalization, scanner, scores, spelling
from .hash_table import HashTable, build_table
from .prefilter import Edit, Normalizer, Prefilter
from .scanner import ScannedBatch, encode_code_points
from .tokenizer_config import TokenizerConfig
from .tokens import STOP_WORD_ID, TokenIds, Tokens

UNKNOWN_WORD = "<unk>"
FALLBACK_TOKENS = scores.FALLBACK_TOKENS | emoji.FALLBACK_TOKENS
CHUNK_CHARS = 1 << 18  # The scanner's arrays for this many characters fit in the CPU's cache.
_TEXT_OVERHEAD_CHARS = 32

# By `TokenizerConfig.split`, in order of application.
_NORMALIZERS: dict[str, list[Normalizer]] = {
    "spaces": [normalization.lowercase_special_cases],
    "glove": [normalization.strip_markup, normalization.lowercase_special_cases],
    "reviews": [
        normalization.decode_escapes,
        normalization.strip_markup,
        normalization.decode_mojibake,
        normalization.fold_styled_letters,
        normalization.lowercase_special_cases,
        normalization.unmask_at_signs,
        scores.replace_star_rows,
        scores.replace_numeric_scores,
        emoji.replace_sideways_emoticons,
        emoji.replace_upright_emoticons,
    ],
}


class AnalyzedBatch(NamedTuple):
    """The tokens of a batch, with the intermediate results that language detection reads."""

    tokens: Tokens
    scanned: ScannedBatch
    word_ids: TokenIds  # For each token of `scanned`, before respelling.
    respelling_log_odds: Float32Array  # Likewise. 0 for a token that was not respelled.


class Tokenizer:
    """The id of `words[i]` is `i`, and `words[0]` is the unknown word."""

    def __init__(self, config: TokenizerConfig, words: Sequence[str] = (UNKNOWN_WORD,)) -> None:
        self.config = config
        self._is_whitespace_only = config.split == "spaces"
        self._char_table = scanner.build_char_table(self._is_whitespace_only)
        self._normalizers = _NORMALIZERS[config.split]
        self._prefilter = Prefilter(self._normalizers)
        self._joined_words = "\n".join(words)  # A tenth of the memory of a list.
        stop_word_ids = np.full(len(config.stop_words), STOP_WORD_ID, np.int32)
        hashes = [scanner.scan_words(each).hashes for each in (config.stop_words, words[1:])]
        ids = [stop_word_ids, np.arange(1, len(words), dtype=np.int32)]
        self._vocabulary: HashTable = build_table(np.concatenate(hashes), np.concatenate(ids))
        if config.split == "reviews":
            # A score or an emoji that is not in the vocabulary gets the id of a synonym.
            hashes.append(scanner.scan_words(list(FALLBACK_TOKENS)).hashes)
            ids.append(self.get_ids(list(FALLBACK_TOKENS.values())))
            self._vocabulary = build_table(np.concatenate(hashes), np.concatenate(ids))

    def encode(self, texts: Sequence[str]) -> Tokens:
        chunks = split_by_chars(texts, CHUNK_CHARS)
        return Tokens.from_chunks([self.analyze_texts(chunk).tokens for chunk in chunks])

    def analyze_texts(self, texts: Sequence[str]) -> AnalyzedBatch:
        scanned = self._scan_texts(texts)
        word_ids, unknown_tokens = self._look_up_ids(scanned)
        tokens = Tokens(word_ids, scanned.offsets)
        log_odds = np.zeros(len(word_ids), np.float32)
        if len(unknown_tokens) and self.config.split == "reviews":
            tokens = spelling.respell_tokens(
                scanned, word_ids, unknown_tokens, self._spelling_index, log_odds
            )
        if self.config.stop_words:
            kept = np.flatnonzero(tokens.ids != STOP_WORD_ID)
            tokens = Tokens(tokens.ids[kept], np.searchsorted(kept, tokens.offsets))
        return AnalyzedBatch(tokens, scanned, word_ids, log_odds)

    def get_ids(self, words: Sequence[str]) -> TokenIds:
        """Return each word's id, by exact match."""
        chars, spans, hashes, _ = scanner.scan_words(words)
        return scanner.look_up_ids(chars, spans, hashes, self._vocabulary, False)[0]

    def find_spans(self, text: str) -> Int64Array:
        """Return the start and end in `text` of each token that is not a stop word."""
        scanned = self._scan_texts([text])
        spans = scanned.spans[self._look_up_ids(scanned)[0] != STOP_WORD_ID]
        normalized, source_spans = self._normalize_with_alignment(text)
        indices = scanner.find_source_indices(encode_code_points([normalized])[0], self._char_table)
        starts = source_spans[indices[spans[:, 0]], 0]
        ends = source_spans[indices[spans[:, 1] - 1], 1]
        return np.stack([starts, ends], axis=1)

    def count_words(self, texts: Sequence[str]) -> Counter[str]:
        """Count the occurrences of each token that is not a stop word."""
        word_counts: Counter[str] = Counter()
        for chunk in split_by_chars(texts, 16 * CHUNK_CHARS):
            scanned = self._scan_texts(chunk)
            _, tokens, counts = np.unique(scanned.hashes, return_index=True, return_counts=True)
            text = scanner.decode_code_points(scanned.chars >> scanner.FLAG_BITS)
            words = [text[start:end] for start, end in scanned.spans[tokens].tolist()]
            word_counts.update(dict(zip(words, counts.tolist(), strict=True)))
        for word in self.config.stop_words:
            del word_counts[word]
        return word_counts

    @cached_property
    def _spelling_index(self) -> spelling.SpellingIndex:
        """Built at the first unknown word, since building it delays a first start by a second."""
        return spelling.build_index(self._joined_words.split("\n"))

    def _look_up_ids(self, scanned: ScannedBatch) -> tuple[TokenIds, Int64Array]:
        chars, spans, hashes, _ = scanned
        collapse_runs = not self._is_whitespace_only
        return scanner.look_up_ids(chars, spans, hashes, self._vocabulary, collapse_runs)

    def _scan_texts(self, texts: Sequence[str]) -> ScannedBatch:
        code_points, starts, ends = encode_code_points(texts)
        trigger_masks = self._prefilter.match_triggers(code_points, starts, ends).tolist()
        changed_texts = {
            index: normalized
            for index, mask in enumerate(trigger_masks)
            if mask and (normalized := self._normalize_text(texts[index], mask)) is not texts[index]
        }
        if changed_texts:  # Append them, rather than encode the whole batch again.
            new_points, new_starts, new_ends = encode_code_points([*changed_texts.values()])
            ends = ends.copy()  # It is a view of the same array as `starts`.
            starts[list(changed_texts)] = len(code_points) + new_starts
            ends[list(changed_texts)] = len(code_points) + new_ends
            code_points = np.concatenate([code_points, new_points])
            code_points.flags.writeable = False  # numba would compile again for a writable array.
        return ScannedBatch(*scanner.scan_texts(code_points, starts, ends, self._char_table))

    def _normalize_text(self, text: str, trigger_mask: int) -> str:
        for normalizer, accept_mask in self._prefilter.accept_masks.items():
            if trigger_mask & accept_mask and (edits := normalizer.find_edits(text)):
                text = _apply_edits(text, edits)
                # An edit can create the trigger of a later normalizer.
                trigger_mask = self._prefilter.match_triggers(*encode_code_points([text])).item()
        return text

    def _normalize_with_alignment(self, text: str) -> tuple[str, Int64Array]:
        """Return the normalized text, and the span in `text` of each of its characters."""
        source_spans = [(index, index + 1) for index in range(len(text))]
        for normalizer in self._normalizers:
            edits = normalizer.find_edits(text)
            edited_spans = []
            position = 0
            for start, end, replacement in edits:
                edit_span = source_spans[start][0], source_spans[end - 1][1]
                edited_spans += source_spans[position:start] + [edit_span] * len(replacement)
                position = end
            text = _apply_edits(text, edits)
            source_spans = edited_spans + source_spans[position:]
        return text, np.array(source_spans, np.int64).reshape(-1, 2)


def split_by_chars[Text: str | None](
    texts: Sequence[Text], chunk_chars: int
) -> Iterator[Sequence[Text]]:
    """Yield slices of about `chunk_chars` in cost. An empty input yields one empty slice."""
    start = 0
    cost = 0
    for index, text in enumerate(texts):
        if cost >= chunk_chars:
            yield texts[start:index]
            start = index
            cost = 0
        cost += estimate_cost(text)
    yield texts[start:]


def estimate_cost(text: str | None) -> int:
    """Estimate the work of rating `text`, in characters."""
    return _TEXT_OVERHEAD_CHARS + len(text or "")


def _apply_edits(text: str, edits: list[Edit]) -> str:
    chunks = []
    position = 0
    for start, end, replacement in edits:
        chunks += [text[position:start], replacement]
        position = end
    return "".join(chunks) + text[position:]
