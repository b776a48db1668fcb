"""Builds the checkpoint that training starts from, out of GloVe vectors or another checkpoint."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch

from ..checkpoint import Checkpoint, CheckpointMetadata
from ..config import NUM_CLASSES
from ..network import Network
from ..text.tokenizer import FALLBACK_TOKENS, UNKNOWN_WORD, Tokenizer
from ..text.tokens import UNKNOWN_ID
from ..types import Float32Array, Float64Array
from .glove import read_vectors
from .presets import TrainingConfig

_MIN_WORD_COUNT = 2  # A rarer word stays out of the vocabulary, so that the unknown id is trained.
_MIN_SYMBOL_COUNT = 50  # A rarer score or emoji does better as its fallback token.
_EMBEDDING_STD = 0.3


def init_from_glove(
    config: TrainingConfig, texts: list[str], glove: str, star_mix: Float64Array
) -> Checkpoint:
    """Return random weights over the GloVe vectors of the words in `texts`."""
    word_counts = Tokenizer(config.tokenizer).count_words(texts)
    words = [UNKNOWN_WORD, *_select_words(word_counts, config)]
    if config.frozen_embedding:
        vectors = read_vectors(glove, words)
        keep_mask = np.asarray(vectors.any(axis=1))
    else:
        words += sorted({*FALLBACK_TOKENS.values()} - {*words})
        vectors = read_vectors(glove, [FALLBACK_TOKENS.get(word, word) for word in words])
        is_frequent = np.array([word_counts[word] >= _MIN_WORD_COUNT for word in words])
        keep_mask = vectors.any(axis=1) | is_frequent
    keep_mask[UNKNOWN_ID] = True
    words = [words[index] for index in np.flatnonzero(keep_mask)]
    vectors = vectors[keep_mask]
    if not config.frozen_embedding:
        vectors = _reduce_dimensions(vectors, config.model.width)
    model_config = replace(config.model, width=vectors.shape[1])
    return Checkpoint(
        CheckpointMetadata(shape=model_config, text=config.tokenizer, star_mix=tuple(star_mix)),
        words,
        Network(model_config, torch.from_numpy(vectors)).export_weights(),
        None if config.frozen_embedding else _compute_frequencies(words, word_counts),
    )


def init_from_checkpoint(
    source: Checkpoint, config: TrainingConfig, texts: list[str], star_mix: Float64Array
) -> Checkpoint:
    """Return `source` with the new star mix, the current tokenizer and the new words in `texts`."""
    weights = dict(source.weights)
    # Fold the temperature and the change of prior into the star logits of the output layer.
    for name in ("weight", "bias"):
        key = f"head.{len(source.metadata.shape.dense)}.{name}"
        weights[key] = weights[key].astype(np.float32)
        weights[key][:NUM_CLASSES] /= source.metadata.temperature
    weights[key][:NUM_CLASSES] += np.log(star_mix / source.metadata.star_mix, dtype=np.float32)
    metadata = CheckpointMetadata(
        shape=source.metadata.shape,
        text=replace(source.metadata.text, split=config.tokenizer.split),
        star_mix=tuple(star_mix),
        training=source.metadata.training,
    )
    if source.frequencies is None:
        return Checkpoint(metadata, source.words, weights)

    tokenizer = Tokenizer(metadata.text, source.words)
    word_counts = tokenizer.count_words(texts)
    source_words = set(source.words)
    candidates = [
        word
        for word in _select_words(word_counts, config)
        if word_counts[word] >= _MIN_WORD_COUNT and word not in source_words
    ]
    # A new word starts at the mean of the tokens that the source maps it to. An elongated stop
    # word, such as `sooo`, maps to none and stays a stop word.
    embedding = weights["embedding"]
    new_rows = {
        word: embedding[ids].mean(axis=0)
        for word, ids in zip(candidates, tokenizer.encode(candidates), strict=True)
        if len(ids)
    }
    weights["embedding"] = np.vstack([embedding, *new_rows.values()])
    words = [*source.words, *new_rows]
    source_frequencies = np.pad(source.frequencies, (0, len(new_rows)))
    frequencies = (source_frequencies + _compute_frequencies(words, word_counts)) / 2
    # The texts may be in a language that the source does not support.
    foreign_words = {
        word: frequency
        for word, frequency in source.foreign_words.items()
        if word not in word_counts
    }
    return Checkpoint(metadata, words, weights, frequencies, foreign_words)


def _select_words(word_counts: Counter[str], config: TrainingConfig) -> list[str]:
    """Return the candidates for the vocabulary, most frequent first."""
    has_fallbacks = config.tokenizer.split == "reviews"
    return [
        word
        for word, count in word_counts.most_common(config.max_vocab_size or None)
        if word != UNKNOWN_WORD
        and _is_encodable(word)
        and not (has_fallbacks and word in FALLBACK_TOKENS and count < _MIN_SYMBOL_COUNT)
    ]


def _is_encodable(word: str) -> bool:
    """JSON input can contain a lone surrogate, which a checkpoint's UTF-8 cannot encode."""
    return word.isascii() or word.encode(errors="replace").decode() == word


def _reduce_dimensions(vectors: Float32Array, dimension: int) -> Float32Array:
    """Project onto the principal components. A word without a vector stays at the origin."""
    has_vector = vectors.any(axis=1, keepdims=True)
    mean = vectors.mean(axis=0, where=has_vector)
    centered = np.where(has_vector, vectors - mean, 0).astype(np.float64)
    components = np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1][:, :dimension]
    projected = centered @ components
    return np.asarray(
        projected * _EMBEDDING_STD / (projected.std(where=has_vector) or 1), np.float32
    )


def _compute_frequencies(words: list[str], word_counts: Counter[str]) -> Float32Array:
    """Return relative frequencies. The unknown word counts every out-of-vocabulary token."""
    counts = np.array([word_counts[word] for word in words], np.float64)
    counts[UNKNOWN_ID] = 1 + word_counts.total() - counts[1:].sum()
    return np.asarray(counts / counts.sum(), np.float32)
