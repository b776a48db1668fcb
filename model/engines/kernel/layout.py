"""The kernel's memory layout, and the functions that convert a checkpoint's weights to it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...types import Float32Array
from .dot_product import COLUMN_COUNT, GROUP_SIZE, STATE_DTYPE, WEIGHT_DTYPE
from .simd import CACHE_LINE_BYTES, LANES, UINT8_ZERO_POINT

# Columns come in blocks. A block holds the input, forget, candidate and output gates of 16 units.
GATE_COUNT = 4
BLOCK_SIZE = GATE_COUNT * LANES
STATE_SCALE = 127  # A hidden state h is stored as the integer nearest to 127 h.
TABLE_SCALE = 512  # A table holds 512 times the argument of each gate's tanh, in 16 bits.
TABLE_LIMIT = 32767.0

Table = NDArray[np.int16]  # (word or token, gate column), flat except for the word tables
Embedding = NDArray[Any]  # (word, width): float32, or the bits of float16 as uint16


class QuantizedMatrix(NamedTuple):
    """8-bit weights. A column gives `scale x (offset + states · weights)`, at TABLE_SCALE."""

    weights: NDArray[Any]  # Flattened (column group, unit group, COLUMN_COUNT, GROUP_SIZE)
    offsets: NDArray[np.int32]  # Cancels the zero point of unsigned states.
    scales: Float32Array
    bias: Float32Array  # Unused in a recurrent matrix, whose bias is in the table.


class DenseLayer(NamedTuple):
    weights: Float32Array  # Flattened (block, input, BLOCK_SIZE)
    bias: Float32Array


def interleave_gates(columns: Float32Array) -> Float32Array:
    """Reorder gate columns from torch's order into blocks, and multiply them by TABLE_SCALE.

    The three sigmoid gates are halved, because sigmoid(x) = (1 + tanh(x / 2)) / 2.
    """
    factors = np.array([[0.5], [0.5], [1], [0.5]], np.float32) * TABLE_SCALE
    shape = columns.shape[:-1]
    gates = pad_axis(columns.reshape(*shape, GATE_COUNT, -1) * factors, -1, LANES)
    return gates.reshape(*shape, GATE_COUNT, -1, LANES).swapaxes(-3, -2).reshape(*shape, -1)


def quantize_matrix(weights: Float32Array, bias: Float32Array) -> QuantizedMatrix:
    """Round (unit, gate column) weights to 8 bits, with a scale for each column."""
    weights = pad_axis(interleave_gates(weights), 0, LANES)
    scales = np.maximum(np.abs(weights).max(axis=0), 1e-20) / np.iinfo(np.int8).max
    integers = np.rint(weights / scales).astype(WEIGHT_DTYPE)
    groups = integers.reshape(len(weights) // GROUP_SIZE, GROUP_SIZE, -1, COLUMN_COUNT)
    zero_point = UINT8_ZERO_POINT if STATE_DTYPE is np.uint8 else 0
    offsets = -zero_point * integers.sum(axis=0, dtype=np.int32)
    arrays = groups.transpose(2, 0, 3, 1), offsets, scales / STATE_SCALE, interleave_gates(bias)
    return QuantizedMatrix(*map(_flatten_aligned, arrays))


def pack_dense(weights: Float32Array, bias: Float32Array) -> DenseLayer:
    """Split (input, output) weights into blocks of columns."""
    blocks = pad_axis(weights, 1, BLOCK_SIZE).reshape(len(weights), -1, BLOCK_SIZE).swapaxes(0, 1)
    return DenseLayer(_flatten_aligned(blocks), _flatten_aligned(pad_axis(bias, 0, BLOCK_SIZE)))


def view_embedding(vectors: NDArray[Any]) -> Embedding:
    """Return the word vectors without a copy. numba has no float16, so it receives their bits."""
    if vectors.itemsize == 2:
        return view_read_only(np.ascontiguousarray(vectors).view(np.uint16))
    return view_read_only(np.ascontiguousarray(vectors, np.float32))


def view_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """numba compiles once for each value of the `writeable` flag, so the flag is kept constant."""
    view = array.view()
    view.flags.writeable = False
    return view


def pad_axis(array: Float32Array, axis: int, multiple: int) -> Float32Array:
    """Append zeros along `axis` until its size is a multiple of `multiple`."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths)


def allocate_aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return an empty array that starts on a cache line, so that no vector load spans two."""
    buffer = np.empty(math.prod(shape) + CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + math.prod(shape)].reshape(shape)


def _flatten_aligned(array: NDArray[Any]) -> NDArray[Any]:
    copy = allocate_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy.ravel()
