"""Engines with random weights, and token batches for them."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

from starcast.model.engines import create_engine
from starcast.model.text.tokens import Tokens
from tests.factories import VOCABULARY, create_random_weights

TEXTS = st.lists(
    st.lists(st.integers(0, len(VOCABULARY) - 1), max_size=40), min_size=1, max_size=30
)


@cache
def get_engine(config, name):
    return create_engine(config, create_random_weights(config), "cpu", name, 1)


def build_tokens(texts):
    ids = np.array([token for text in texts for token in text], np.int32)
    return Tokens.from_lengths(ids, np.array([len(text) for text in texts]))


def generate_tokens(*lengths):
    rng = np.random.default_rng(1)
    return build_tokens([rng.integers(len(VOCABULARY), size=length) for length in lengths])
