"""Prints this process's RSS in MB after 5,000 and 10,000 batches of random size and length."""

import sys

import numpy as np
import psutil

from starcast.model.engines import create_engine
from starcast.model.text.tokens import Tokens
from tests.factories import SMALL_DEFAULT_CONFIG, VOCABULARY, create_random_weights

if __name__ == "__main__":
    name = sys.argv[1]
    rng = np.random.default_rng(0)
    engine = create_engine(
        SMALL_DEFAULT_CONFIG,
        create_random_weights(SMALL_DEFAULT_CONFIG),
        "cpu",
        name,
        1 + (name == "kernel"),
    )
    max_size = {"kernel": 48, "torch": 16, "numpy": 4}[name]
    for _ in range(2):
        for _ in range(5000):
            lengths = rng.integers(max_size, size=rng.integers(1, max_size))
            engine.compute_logits(
                Tokens.from_lengths(
                    rng.integers(len(VOCABULARY), size=lengths.sum(), dtype="i4"), lengths
                )
            )
        print(psutil.Process().memory_info().rss / 1e6)
