"""Extends an English model's vocabulary to seven languages.

A new word starts as a blend of the English words that mean the same, so what the network knows of
English carries over before it has read a single foreign review.
"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import torch
import typer
import wordfreq
from transformers import AutoModel, AutoTokenizer

from recipe.corpus import is_held_out, read_corpus
from recipe.glossary import LANGUAGES, read_data_file, read_glossary
from starcast.model.checkpoint import UNIFORM_STAR_MIX, Checkpoint, CheckpointMetadata
from starcast.model.text import emoji, scores
from starcast.model.text.tokenizer import FALLBACK_TOKENS, UNKNOWN_WORD, Tokenizer
from starcast.model.text.tokenizer_config import TokenizerConfig
from starcast.model.training.precision import cpu_has_bfloat16
from starcast.model.types import Float32Array

_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# These keep the checkpoint under 25 MB. Rarer words are read from their spelling.
_VOCAB_SIZES = {"en": 40_000, "de": 17_000, "fr": 14_000, "es": 14_000, "it": 12_000}
_VOCAB_SIZES |= {"nl": 11_000, "pt": 11_000}
_LANGUAGE_WEIGHTS = {"en": 0.7} | dict.fromkeys(LANGUAGES, 0.05)  # Fractions of the training text.
_MIN_REVIEW_FREQUENCY = 6e-7  # A rarer word that wordfreq lacks is most likely a misspelling.
_ENGLISH_NEIGHBOURS = 20_000
_UNKNOWN_FREQUENCY = 0.015

_REFUSED_IN_LATIN_SCRIPT = "ca cs da fi fil hu id is lt lv ms nb pl ro sh sk sl sv tr vi".split()
_REFUSED_IN_OTHER_SCRIPTS = "ar el he hi ja ko ru uk zh".split()  # For international brand names.
_WORDS_OF_A_REFUSED_LANGUAGE = 6000
_REFUSED_DISCOUNT = 0.5  # The maximum of many frequencies overstates each one of them.

Frequencies = dict[str, float]


def build_vocabulary(
    files: Annotated[list[Path], typer.Argument(help="Native reviews with a `language` column.")],
    work: Annotated[Path, typer.Option(help="The output directory.")],
    base: Annotated[Path, typer.Option(help="The English model that the student starts from.")],
) -> None:
    """Write start.safetensors: the base model over the words of seven languages."""
    english = Checkpoint.load(base)
    config = TokenizerConfig("reviews")
    reviews = read_corpus(files)
    in_reviews = _count_review_frequencies(
        english, reviews[~is_held_out(reviews)], Tokenizer(config)
    )
    in_general = {language: _read_general_frequencies(language) for language in _VOCAB_SIZES}
    weights = {
        language: _select_frequent_words(in_reviews[language], in_general[language], count)
        for language, count in _VOCAB_SIZES.items()
    }
    overall: defaultdict[str, float] = defaultdict(float)
    for language, frequencies in weights.items():
        for word, frequency in frequencies.items():
            overall[word] += _LANGUAGE_WEIGHTS[language] * frequency
    overall |= {
        word: max(overall[word], 1e-5) for word in [*scores.FALLBACK_TOKENS, *emoji.FALLBACK_TOKENS]
    }
    # Commonest first: the kernel and the spelling guesses both rely on that order.
    words = [UNKNOWN_WORD, *sorted(overall, key=lambda word: -overall[word])]

    training = english.metadata.training | {"languages": ["English", *LANGUAGES.values()]}
    Checkpoint(
        CheckpointMetadata(
            shape=english.metadata.shape, text=config, star_mix=UNIFORM_STAR_MIX, training=training
        ),
        words,
        english.weights | {"embedding": _build_embedding(english, words, weights, overall)},
        *_build_language_tables(words, [*in_reviews.values()], [*in_general.values()]),
    ).save(work / "start.safetensors")


def _count_review_frequencies(
    english: Checkpoint, native: pd.DataFrame, tokenizer: Tokenizer
) -> dict[str, Frequencies]:
    """Each language's words in reviews. A word of the model-written data is always included."""
    assert english.frequencies is not None
    frequencies = {
        "en": dict(zip(english.words[1:], english.frequencies[1:].tolist(), strict=True))
    }
    synthetic_texts = {"en": read_data_file("sentences.tsv")["text"].tolist()}
    sentences = read_data_file("sentences-other-languages.tsv")
    for language in LANGUAGES:
        counts = tokenizer.count_words(native.loc[native["language"] == language, "text"].tolist())
        total = counts.total()
        frequencies[language] = {word: count / total for word, count in counts.items() if count > 2}
        synthetic_texts[language] = sentences.loc[
            sentences["language"] == language, "text"
        ].tolist()
        synthetic_texts[language] += [
            " ".join(choices) for choices in read_glossary(language).values()
        ]
    for language, texts in synthetic_texts.items():
        min_frequency = 1e-6 if language == "en" else 2e-5
        for word in tokenizer.count_words(texts):
            frequencies[language][word] = max(frequencies[language].get(word, 0), min_frequency)
    return frequencies


def _read_general_frequencies(language: str) -> Frequencies:
    frequencies = wordfreq.get_frequency_dict(language)
    return {
        word: frequency
        for word, frequency in frequencies.items()
        if frequency > 1e-7 and word.isalpha()
    }


def _select_frequent_words(
    in_reviews: Frequencies, in_general: Frequencies, count: int
) -> Frequencies:
    blended = defaultdict(float, {word: 0.25 * value for word, value in in_general.items()})
    for word, frequency in in_reviews.items():
        if word in in_general or frequency > _MIN_REVIEW_FREQUENCY:
            blended[word] += 0.75 * frequency
    return dict(Counter(blended).most_common(count))


def _build_embedding(
    english: Checkpoint, words: list[str], weights: dict[str, Frequencies], overall: Frequencies
) -> Float32Array:
    """A word of several languages starts at the frequency-weighted mean of its meanings."""
    english_vectors = dict(
        zip(english.words, english.weights["embedding"].astype(np.float32), strict=True)
    )
    english_vectors |= {
        word: english_vectors[fallback] for word, fallback in FALLBACK_TOKENS.items()
    }
    foreign = {word for language in LANGUAGES for word in weights[language] if word.isalpha()}
    to_map = [
        w for w in words if w not in english_vectors or (w in foreign and w not in FALLBACK_TOKENS)
    ]
    mapped = dict(zip(to_map, _blend_nearest_english(to_map, english), strict=True))
    rows = {word: np.zeros_like(english_vectors[UNKNOWN_WORD]) for word in words}
    for language, frequencies in weights.items():
        vectors_by_word = (
            english_vectors
            if language == "en"
            else _build_glossary_vectors(language, english_vectors)
        )
        for word, frequency in frequencies.items():
            vector = vectors_by_word.get(
                word, mapped[word] if word in mapped else english_vectors[word]
            )
            rows[word] += _LANGUAGE_WEIGHTS[language] * frequency / overall[word] * vector
    rows |= {word: english_vectors[word] for word in [UNKNOWN_WORD, *FALLBACK_TOKENS]}
    return np.array(list(rows.values()), np.float16)


def _build_glossary_vectors(
    language: str, english_vectors: dict[str, Float32Array]
) -> dict[str, Float32Array]:
    """For each one-word translation, return the mean vector of its English source words."""
    sources = defaultdict(list)
    for phrase, choices in read_glossary(language).items():
        if len(phrase) == 1 and phrase[0] in english_vectors:
            for choice in choices:
                sources[choice].append(english_vectors[phrase[0]])
    return {word: np.mean(vectors, axis=0) for word, vectors in sources.items()}


def _blend_nearest_english(words: list[str], english: Checkpoint) -> Float32Array:
    """Each word as the mean vector of the English words near it in meaning, common ones first."""
    assert english.frequencies is not None
    common = set(wordfreq.top_n_list("en", 2 * _ENGLISH_NEIGHBOURS))
    ids = [index for index, word in enumerate(english.words) if word in common][
        :_ENGLISH_NEIGHBOURS
    ]
    encoded = _encode_words([english.words[index] for index in ids] + words)
    neighbours = encoded[: len(ids)]
    vectors = torch.tensor(english.weights["embedding"][ids])
    prior = 0.5 * torch.tensor(english.frequencies[ids]).log()
    blends = [
        (40 * chunk @ neighbours.T + prior).softmax(dim=1) @ vectors.float()
        for chunk in torch.split(encoded[len(ids) :], 1024)
    ]
    return torch.cat(blends).numpy()


@torch.no_grad()
def _encode_words(words: list[str]) -> torch.Tensor:
    """A unit vector for each word, from a multilingual sentence encoder."""
    ids = AutoTokenizer.from_pretrained(_ENCODER)(words).input_ids
    dtype = torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    encoder = AutoModel.from_pretrained(_ENCODER, dtype=dtype)
    lengths = torch.tensor(list(map(len, ids)))
    encoded = torch.empty(len(words), encoder.config.hidden_size)
    for length in torch.unique(lengths):
        for rows in torch.split(torch.where(lengths == length)[0], 256):
            states = encoder(torch.tensor([ids[row] for row in rows])).last_hidden_state
            encoded[rows] = states.float().mean(dim=1)
    return torch.nn.functional.normalize(encoded)


def _build_language_tables(
    words: list[str], in_reviews: list[Frequencies], in_general: list[Frequencies]
) -> tuple[Float32Array, Frequencies]:
    """A checkpoint's `frequencies` and `foreign_words`.

    Each side gives a word the frequency of the language in which it is commonest.
    """
    supported = _merge_by_maximum(in_general)
    supported_in_reviews = _merge_by_maximum(in_reviews)
    latin = list(map(_read_general_frequencies, _REFUSED_IN_LATIN_SCRIPT))
    unsupported = _merge_by_maximum(
        [*latin, *map(_read_general_frequencies, _REFUSED_IN_OTHER_SCRIPTS)]
    )
    frequencies = [_UNKNOWN_FREQUENCY]
    foreign_words = {}
    for word in words[1:]:
        frequency = max(supported[word], 1e-7)
        if unsupported[word] < frequency / 3:  # A brand is common in reviews of every language.
            frequency = max(frequency, supported_in_reviews[word])
        frequencies.append(frequency)
        if unsupported[word] > max(frequency / 4, 1e-6):
            foreign_words[word] = _REFUSED_DISCOUNT * unsupported[word]
    for table in latin:
        for word in list(table)[:_WORDS_OF_A_REFUSED_LANGUAGE]:
            if unsupported[word] > 20 * max(supported[word], supported_in_reviews[word]):
                foreign_words[word] = _REFUSED_DISCOUNT * unsupported[word]
    return np.array(frequencies, np.float32), foreign_words


def _merge_by_maximum(tables: list[Frequencies]) -> defaultdict[str, float]:
    maxima: defaultdict[str, float] = defaultdict(float)
    for table in tables:
        for word, frequency in table.items():
            maxima[word] = max(maxima[word], frequency)
    return maxima


if __name__ == "__main__":
    typer.run(build_vocabulary)
