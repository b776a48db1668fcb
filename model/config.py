"""The architecture of a network, and the names and shapes of its weights."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .types import Float32Array, Weights

NUM_CLASSES = 5
MAX_TEXT_CHARS = 50_000  # The default of `max_text_chars`.
_MAX_LAYER_COUNT = 64

LSTMWeights = tuple[Float32Array, Float32Array, Float32Array]  # input, recurrent, bias


@dataclass(frozen=True)
class ModelConfig:
    """Embedding → a stack of LSTM layers for each direction → readout → dense layers → logits.

    The second direction processes each text in reverse. The `pool` readout takes the maximum and
    the mean of the top layer's states over the text, and `last` takes its final state.
    """

    width: int  # The embedding dimension.
    hidden: int  # The number of units in each LSTM layer.
    layers: int
    directions: Literal[1, 2]
    readout: Literal["pool", "last"]
    dense: tuple[int, ...]  # The sizes of the hidden dense layers.
    outputs: Literal[5, 6] = 5  # Five star logits, then an optional `no_opinion` logit.

    def __post_init__(self) -> None:
        """Bound the layer counts. A checkpoint's other sizes are checked against its arrays."""
        if min(self.width, self.hidden, self.layers, *self.dense) < 1:
            raise ValueError("width, hidden, layers and dense must be positive")
        if max(self.layers, len(self.dense)) > _MAX_LAYER_COUNT:
            raise ValueError(f"layers and the length of dense must be at most {_MAX_LAYER_COUNT}")

    @property
    def head_sizes(self) -> list[tuple[int, int]]:
        """The input and output size of each dense layer."""
        feature_count = self.directions * self.hidden * (2 if self.readout == "pool" else 1)
        return list(zip([feature_count, *self.dense], [*self.dense, self.outputs], strict=True))

    def get_weight_shapes(self, vocab_size: int) -> dict[str, tuple[int, ...]]:
        """Return each weight's shape, by its state-dict key."""
        shapes: dict[str, tuple[int, ...]] = {"embedding": (vocab_size, self.width)}
        gate_size = 4 * self.hidden
        for direction in range(self.directions):
            for layer in range(self.layers):
                input_key, recurrent_key, *bias_keys = _get_lstm_keys(direction, layer)
                shapes[input_key] = (gate_size, self.hidden if layer else self.width)
                shapes[recurrent_key] = (gate_size, self.hidden)
                shapes |= dict.fromkeys(bias_keys, (gate_size,))
        for layer, (input_size, output_size) in enumerate(self.head_sizes):
            shapes[f"head.{layer}.weight"] = (output_size, input_size)
            shapes[f"head.{layer}.bias"] = (output_size,)
        return shapes

    def get_lstm_weights(self, weights: Weights) -> list[list[LSTMWeights]]:
        """Return the weights of each direction and layer.

        The last axis holds the gates in torch's order: input, forget, candidate, output.
        """
        return [
            [_get_layer_weights(weights, direction, layer) for layer in range(self.layers)]
            for direction in range(self.directions)
        ]

    def get_dense_weights(self, weights: Weights) -> list[tuple[Float32Array, Float32Array]]:
        """Return each dense layer's (input, output) weights and its bias."""
        return [
            (
                weights[f"head.{layer}.weight"].astype(np.float32).T,
                weights[f"head.{layer}.bias"].astype(np.float32),
            )
            for layer in range(len(self.head_sizes))
        ]


def _get_layer_weights(weights: Weights, direction: int, layer: int) -> LSTMWeights:
    input_weights, recurrent_weights, input_bias, recurrent_bias = (
        weights[key].astype(np.float32).T for key in _get_lstm_keys(direction, layer)
    )
    return input_weights, recurrent_weights, input_bias + recurrent_bias


def _get_lstm_keys(direction: int, layer: int) -> list[str]:
    names = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    return [f"stacks.{direction}.{name}_l{layer}" for name in names]
