"""Integer matrix products: hidden states times 8-bit weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import jit_inline, jit_internal
from . import simd
from .dot_product import COLUMN_COUNT, GROUP_SIZE, add_products, create_zero_sums, load_sums
from .layout import GATE_COUNT, TABLE_LIMIT, QuantizedMatrix, Table
from .simd import LANES, Pointer, Vector

TILE_ROWS = 4  # This many states share each load of the weights.
_ROW_BLOCK_SIZE = 64  # This many states reuse a block of weights while it is in the L1 cache.


@jit_inline
def multiply_states(
    states: Pointer, row_count: int, matrix: QuantizedMatrix, is_reversed: bool, sums: Pointer
) -> None:
    """Write the product of (row, unit) `states` and `matrix` to (row, gate column) `sums`.

    `is_reversed` starts from the last columns, which only changes what stays in the cache.
    """
    column_count = len(matrix.scales)
    hidden_size = column_count // GATE_COUNT
    tiled_row_count = row_count - row_count % TILE_ROWS
    for offset in range(0, column_count, COLUMN_COUNT):
        column = column_count - COLUMN_COUNT - offset if is_reversed else offset
        weights = simd.get_pointer(matrix.weights, column * hidden_size)
        initial_sums = load_sums(matrix.offsets, column)
        for row in range(0, tiled_row_count, TILE_ROWS):
            source = simd.get_pointer(states, row * hidden_size)
            target = simd.get_pointer(sums, row * column_count + column)
            _multiply_tile(source, weights, hidden_size, initial_sums, target)
        for row in range(tiled_row_count, row_count):
            source = simd.get_pointer(states, row * hidden_size)
            target = simd.get_pointer(sums, row * column_count + column)
            _multiply_row(source, weights, hidden_size, initial_sums, target)


@jit_inline
def _multiply_tile(
    states: Pointer, weights: Pointer, hidden_size: int, initial_sums: Vector, sums: Pointer
) -> None:
    sum0 = sum1 = sum2 = sum3 = initial_sums
    for start in range(0, hidden_size, LANES):
        state_block = simd.get_pointer(states, start)
        weight_block = simd.get_pointer(weights, start * COLUMN_COUNT)
        for unit in range(0, LANES, GROUP_SIZE):  # A constant trip count, so LLVM unrolls it.
            offset = unit * COLUMN_COUNT
            sum0 = add_products(state_block, unit, weight_block, offset, sum0)
            sum1 = add_products(state_block, unit + hidden_size, weight_block, offset, sum1)
            sum2 = add_products(state_block, unit + 2 * hidden_size, weight_block, offset, sum2)
            sum3 = add_products(state_block, unit + 3 * hidden_size, weight_block, offset, sum3)
    column_count = GATE_COUNT * hidden_size
    simd.store(sums, 0, sum0)
    simd.store(sums, column_count, sum1)
    simd.store(sums, 2 * column_count, sum2)
    simd.store(sums, 3 * column_count, sum3)


@jit_inline
def _multiply_row(
    states: Pointer, weights: Pointer, hidden_size: int, initial_sums: Vector, sums: Pointer
) -> None:
    """Even and odd groups of units have separate accumulators, which halves the latency chain."""
    even_sums = initial_sums
    odd_sums = create_zero_sums()
    for unit in range(0, hidden_size, 2 * GROUP_SIZE):
        odd_unit = unit + GROUP_SIZE
        even_sums = add_products(states, unit, weights, unit * COLUMN_COUNT, even_sums)
        odd_sums = add_products(states, odd_unit, weights, odd_unit * COLUMN_COUNT, odd_sums)
    simd.store(sums, 0, even_sums + odd_sums)


@jit_internal
def project_states(states: NDArray[Any], matrix: QuantizedMatrix) -> Table:
    """Return an upper layer's `W·x + b`, with a row for each state of the layer below."""
    column_count = len(matrix.scales)
    hidden_size = column_count // GATE_COUNT
    state_count = len(states) // hidden_size
    table: Table = simd.allocate(state_count * column_count, np.int16)
    sums = simd.allocate(min(state_count, _ROW_BLOCK_SIZE) * column_count, np.int32)
    for start in range(0, state_count, _ROW_BLOCK_SIZE):
        row_count = min(_ROW_BLOCK_SIZE, state_count - start)
        source = simd.get_pointer(states, start * hidden_size)
        multiply_states(source, row_count, matrix, False, simd.get_pointer(sums, 0))
        for row in range(row_count):
            for column in range(0, column_count, LANES):
                products = simd.load(sums, row * column_count + column)
                scales = simd.load(matrix.scales, column)
                values = simd.fma(products, scales, simd.load(matrix.bias, column))
                values = simd.clip_magnitude(values, TABLE_LIMIT)
                simd.store(table, (start + row) * column_count + column, values)
    return table
