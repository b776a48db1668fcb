"""The reference engine that the others are checked against: one text at a time, in float64."""

import numpy as np

from ..config import ModelConfig
from ..text.tokens import TokenIds, Tokens
from ..types import Float32Array, Weights
from . import ShareArray
from .batching import PADDED_CHUNK_CHARS
from .numpy_lstm import Array, Linear, forward_stack


class NumpyEngine:
    name = "numpy"
    device = "cpu"
    chunk_chars = PADDED_CHUNK_CHARS
    max_concurrency = 2

    def __init__(self, config: ModelConfig, weights: Weights) -> None:
        self._config = config
        self._embedding = weights["embedding"]
        self._stacks = [
            [Linear(np.vstack(matrices, dtype=np.float64), bias) for *matrices, bias in stack]
            for stack in config.get_lstm_weights(weights)
        ]
        self._head = [Linear(*layer) for layer in config.get_dense_weights(weights)]

    def compute_logits(self, tokens: Tokens) -> Float32Array:
        logits = np.zeros((len(tokens), self._config.outputs), np.float32)
        for row in np.flatnonzero(tokens.lengths).tolist():
            logits[row] = self._forward_text(tokens[row])
        return logits

    def share_arrays(self, share: ShareArray) -> None:
        self._embedding = share(self._embedding)

    def _forward_text(self, ids: TokenIds) -> Array:
        vectors = self._embedding[ids][:, None].astype(np.float64)  # (step, 1, width)
        features = []
        for stack, inputs in zip(self._stacks, [vectors, vectors[::-1]], strict=False):
            states = forward_stack(stack, inputs)[0][:, 0]
            if self._config.readout == "pool":
                features += [states.max(axis=0), states.mean(axis=0)]
            else:
                features.append(states[-1])
        x = np.concatenate(features)
        for layer in self._head[:-1]:
            x = np.maximum(layer(x), 0)
        return self._head[-1](x)
