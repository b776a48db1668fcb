"""Seeded factories for synthetic reviews, word vectors and checkpoints."""

import csv
import random

import numpy as np

from starcast.model.checkpoint import Checkpoint, CheckpointMetadata
from starcast.model.config import ModelConfig
from starcast.model.text.tokenizer_config import TokenizerConfig

# One list for each of 1 to 5 stars.
SENTIMENT_WORDS = [
    ["awful", "terrible", "useless"],
    ["poor", "disappointing", "weak"],
    ["okay", "average", "passable"],
    ["good", "solid", "nice"],
    ["superb", "perfect", "wonderful"],
]
NEUTRAL_WORDS = "the this phone room meal was is and really quite very it service overall".split()
VOCABULARY = ["<unk>", *NEUTRAL_WORDS, *(word for words in SENTIMENT_WORDS for word in words)]

SMALL_DEFAULT_CONFIG = ModelConfig(12, 20, 1, 2, "pool", (9,))
SMALL_CLASSIC_CONFIG = ModelConfig(10, 37, 2, 1, "last", (11, 7))


def generate_reviews(
    count, seed=0, sentiment_words=SENTIMENT_WORDS, neutral_words=NEUTRAL_WORDS, star_mix=None
):
    """Return (text, stars) rows. One word of each text determines its stars."""
    rng = random.Random(seed)
    rows = []
    for stars in rng.choices(range(1, 6), star_mix, k=count):
        words = rng.choices(neutral_words, k=rng.randint(1, 8))
        words.insert(rng.randint(0, len(words)), rng.choice(sentiment_words[stars - 1]))
        rows.append((" ".join(words), stars))
    return rows


def write_csv(path, rows, header=("text", "stars")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(path, **dialect):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **dialect))


def format_vectors(words=VOCABULARY[1:], dimension=16, seed=0):
    """Return random word vectors in GloVe's text format."""
    vectors = np.random.default_rng(seed).normal(0, 1, (len(words), dimension)).round(3)
    return "".join(
        f"{word} {' '.join(map(str, vector))}\n"
        for word, vector in zip(words, vectors, strict=True)
    )


def create_random_weights(config, vocab_size=None, seed=0):
    rng = np.random.default_rng(seed)
    weights = {}
    for name, shape in config.get_weight_shapes(vocab_size or len(VOCABULARY)).items():
        scale = 1 if name == "embedding" else shape[-1] ** -0.5
        weights[name] = rng.normal(0, scale, shape).astype(np.float32)
    return weights


def create_random_checkpoint(config=SMALL_DEFAULT_CONFIG, seed=0):
    metadata = CheckpointMetadata(shape=config, text=TokenizerConfig())
    return Checkpoint(metadata, VOCABULARY, create_random_weights(config, seed=seed))
