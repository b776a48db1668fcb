"""float32 products: the dense layers, and the first LSTM layer's input projection."""

import numpy as np

from ...runtime.jit import jit_cached, jit_inline, jit_internal
from ...text.tokens import TokenIds
from ...types import Float32Array
from . import simd
from .layout import BLOCK_SIZE, TABLE_LIMIT, DenseLayer, Embedding, Table
from .simd import LANES, Pointer, Vector

_ROW_BLOCK_SIZE = 64  # This many rows reuse a block of weights while it is in the L1 cache.

Block = tuple[Vector, Vector, Vector, Vector]  # BLOCK_SIZE floats, held in registers.


@jit_internal
def apply_dense(
    inputs: Float32Array, row_count: int, layer: DenseLayer, minimum: float
) -> Float32Array:
    """Return `max(inputs · weights + bias, minimum)`. Both arrays are flattened matrices.

    Unlike BLAS, this sums a row in the same order for any `row_count`.
    """
    column_count = len(layer.bias)
    input_size = len(layer.weights) // column_count
    row_stride = len(inputs) // row_count
    outputs: Float32Array = simd.allocate(row_count * column_count, np.float32)
    for start in range(0, row_count, _ROW_BLOCK_SIZE):
        stop = min(start + _ROW_BLOCK_SIZE, row_count)
        for column in range(0, column_count, BLOCK_SIZE):
            weights = simd.get_pointer(layer.weights, column * input_size)
            bias = _load_block(simd.get_pointer(layer.bias, 0), column)
            # Two rows share each load of the weights. A final odd row is paired with itself.
            for row_a in range(start, stop, 2):
                row_b = min(row_a + 1, stop - 1)
                sums_a = sums_b = bias
                inputs_a = simd.get_pointer(inputs, row_a * row_stride)
                inputs_b = simd.get_pointer(inputs, row_b * row_stride)
                for index in range(input_size):
                    block = _load_block(weights, index * BLOCK_SIZE)
                    sums_a = _add_scaled(inputs_a[index], block, sums_a)
                    sums_b = _add_scaled(inputs_b[index], block, sums_b)
                target = simd.get_pointer(outputs, column)
                _store_block(target, row_a * column_count, sums_a, minimum)
                _store_block(target, row_b * column_count, sums_b, minimum)
    return outputs


@jit_cached
def project_words(embedding: Embedding, ids: TokenIds, layer: DenseLayer, table: Table) -> None:
    """Write the first layer's `W·x + b` for each of `ids` to consecutive rows of `table`.

    This runs at load for frequent words and in each batch for rare ones, so a word's row is
    bitwise identical either way.
    """
    width = embedding.shape[1]
    for start in range(0, len(ids), _ROW_BLOCK_SIZE):
        row_count = min(_ROW_BLOCK_SIZE, len(ids) - start)
        vectors = simd.allocate(row_count * width, np.float32)
        for row in range(row_count):
            source = simd.get_pointer(embedding, ids[start + row] * width)
            target = simd.get_pointer(vectors, row * width)
            for index in range(width):
                value = source[index]
                target[index] = _decode_float16(value) if embedding.itemsize == 2 else value
        outputs = apply_dense(vectors, row_count, layer, -TABLE_LIMIT)
        for offset in range(0, len(outputs), LANES):
            values = simd.minimum(simd.load(outputs, offset), TABLE_LIMIT)
            simd.store(table, start * len(layer.bias) + offset, values)


@jit_inline
def _decode_float16(raw_bits: np.uint16) -> np.float32:
    """Return the exact value of a finite float16: 1 sign, 5 exponent and 10 fraction bits."""
    bits = np.int32(raw_bits)
    exponent = np.int32(bits >> 10 & 0x1F)
    significand = np.int32((bits & 0x3FF) + (0x400 if exponent else 0))  # Subnormals have no 1.
    # The float32 ±2^(exponent - 25), built from its own sign and exponent fields.
    power = max(exponent, np.int32(1)) - 25
    scale = np.uint32(bits >> 15 << 31 | (power + 127) << 23).view(np.float32)
    return np.float32(significand) * scale


@jit_inline
def _load_block(source: Pointer, offset: int) -> Block:
    return (
        simd.load(source, offset),
        simd.load(source, offset + LANES),
        simd.load(source, offset + 2 * LANES),
        simd.load(source, offset + 3 * LANES),
    )


@jit_inline
def _add_scaled(factor: float, weights: Block, sums: Block) -> Block:
    return (
        simd.fma(factor, weights[0], sums[0]),
        simd.fma(factor, weights[1], sums[1]),
        simd.fma(factor, weights[2], sums[2]),
        simd.fma(factor, weights[3], sums[3]),
    )


@jit_inline
def _store_block(target: Pointer, offset: int, block: Block, minimum: float) -> None:
    simd.store(target, offset, simd.maximum(block[0], minimum))
    simd.store(target, offset + LANES, simd.maximum(block[1], minimum))
    simd.store(target, offset + 2 * LANES, simd.maximum(block[2], minimum))
    simd.store(target, offset + 3 * LANES, simd.maximum(block[3], minimum))
