"""An LSTM from first principles, in NumPy alone: forward, backward and a training step.

Arrays are (step, batch, feature). A cell multiplies [input, hidden] by one matrix, whose columns
are the input, forget, candidate and output gates in that order: `i`, `f`, `g` and `o`. A name such
as `d_x` is the gradient of the loss with respect to `x`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


class Linear(NamedTuple):
    weights: Array  # (inputs, outputs)
    bias: Array

    @classmethod
    def create_random(cls, input_size: int, output_size: int, rng: np.random.Generator) -> Self:
        weights = rng.normal(0, input_size**-0.5, (input_size, output_size))
        return cls(weights, np.zeros(output_size))

    def __call__(self, x: Array) -> Array:
        return x @ self.weights + self.bias

    def backward(self, x: Array, d_output: Array) -> tuple[Linear, Array]:
        """Return the gradients of the weights and of `x`."""
        rows = x.reshape(-1, x.shape[-1])
        d_rows = d_output.reshape(-1, d_output.shape[-1])
        return Linear(rows.T @ d_rows, d_rows.sum(axis=0)), d_output @ self.weights.T


class CellCache(NamedTuple):
    """The activations of one step, kept for the backward pass."""

    concatenated: Array  # [input, previous hidden state]
    previous_cell: Array
    gates: tuple[Array, Array, Array, Array]
    cell: Array
    hidden: Array


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)  # This form cannot overflow.


def forward_cell(layer: Linear, x: Array, hidden: Array, cell: Array) -> CellCache:
    concatenated = np.concatenate([x, hidden], axis=-1)
    i, f, g, o = np.split(layer(concatenated), 4, axis=-1)
    i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
    next_cell = f * cell + i * g
    return CellCache(concatenated, cell, (i, f, g, o), next_cell, o * np.tanh(next_cell))


def backward_cell(
    layer: Linear, step: CellCache, d_hidden: Array, d_cell: Array
) -> tuple[Linear, Array, Array, Array]:
    """Return the gradients of the weights, the input, and the previous hidden and cell states."""
    i, f, g, o = step.gates
    tanh_cell = np.tanh(step.cell)
    d_cell = d_cell + d_hidden * o * (1 - tanh_cell**2)
    d_gates = [
        d_cell * g * i * (1 - i),
        d_cell * step.previous_cell * f * (1 - f),
        d_cell * i * (1 - g**2),
        d_hidden * tanh_cell * o * (1 - o),
    ]
    d_layer, d_concatenated = layer.backward(step.concatenated, np.concatenate(d_gates, axis=-1))
    d_x, d_previous_hidden = np.split(d_concatenated, [-d_hidden.shape[-1]], axis=-1)
    return d_layer, d_x, d_previous_hidden, d_cell * f


def forward_stack(layers: Sequence[Linear], x: Array) -> tuple[Array, list[list[CellCache]]]:
    """Return the top layer's hidden state at every step, and each layer's activations."""
    caches = []
    for layer in layers:
        hidden = cell = np.zeros((x.shape[1], len(layer.bias) // 4), x.dtype)
        steps = []
        for inputs in x:
            steps.append(forward_cell(layer, inputs, hidden, cell))
            hidden, cell = steps[-1].hidden, steps[-1].cell
        caches.append(steps)
        x = np.stack([step.hidden for step in steps])
    return x, caches


def backward_stack(
    layers: Sequence[Linear], caches: list[list[CellCache]], d_states: Array
) -> tuple[list[Linear], Array]:
    """Back-propagation through time: the gradients of each layer and of the stack's input."""
    gradients: list[Linear] = []
    for layer, steps in zip(layers[::-1], caches[::-1], strict=True):
        d_layer_sum = Linear(np.zeros_like(layer.weights), np.zeros_like(layer.bias))
        d_hidden = d_cell = np.zeros_like(d_states[0])
        d_inputs = []
        for step, d_state in zip(steps[::-1], d_states[::-1], strict=True):
            d_layer, d_x, d_hidden, d_cell = backward_cell(layer, step, d_state + d_hidden, d_cell)
            d_layer_sum = Linear(
                d_layer_sum.weights + d_layer.weights, d_layer_sum.bias + d_layer.bias
            )
            d_inputs.append(d_x)
        gradients.insert(0, d_layer_sum)
        d_states = np.stack(d_inputs[::-1])
    return gradients, d_states


@dataclass
class LSTM:
    """Stacked layers with a linear output at every step."""

    layers: list[Linear]
    output: Linear

    @classmethod
    def create_random(
        cls,
        input_size: int,
        hidden_sizes: Sequence[int],
        output_size: int,
        rng: np.random.Generator,
    ) -> Self:
        sizes = pairwise([input_size, *hidden_sizes])
        layers = [
            Linear.create_random(size_in + size_out, 4 * size_out, rng)
            for size_in, size_out in sizes
        ]
        return cls(layers, Linear.create_random(hidden_sizes[-1], output_size, rng))

    @property
    def parameters(self) -> list[Array]:
        return [array for layer in [*self.layers, self.output] for array in layer]

    def __call__(self, x: Array) -> Array:
        return self.output(forward_stack(self.layers, x)[0])

    def compute_gradients(self, x: Array, targets: Array) -> tuple[float, LSTM, Array]:
        """Return the mean squared error, and its gradients for the weights and `x`."""
        states, caches = forward_stack(self.layers, x)
        errors = self.output(states) - targets
        d_output, d_states = self.output.backward(states, 2 * errors / errors.size)
        d_layers, d_x = backward_stack(self.layers, caches, d_states)
        return float(np.mean(errors**2)), LSTM(d_layers, d_output), d_x

    def train_step(self, x: Array, targets: Array, learning_rate: float) -> float:
        """Take one step of gradient descent. Return the loss before the update."""
        loss, gradients, _ = self.compute_gradients(x, targets)
        for parameter, gradient in zip(self.parameters, gradients.parameters, strict=True):
            parameter -= learning_rate * gradient
        return loss
