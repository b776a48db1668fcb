"""Runs texts through one LSTM layer, one token at a time.

A few texts run in parallel, each in a slot. When a text ends, the next one takes its slot.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import jit_inline, jit_internal
from ...text.tokens import TokenIds
from ...types import Int64Array
from . import gates, simd
from .dot_product import STATE_DTYPE
from .layout import BLOCK_SIZE, GATE_COUNT, STATE_SCALE, QuantizedMatrix, Table
from .matmul import TILE_ROWS, multiply_states
from .simd import LANES, Pointer, get_pointer

# A slot's memory has a block for each 16 units: their cell states, the running maximum and sum of
# their hidden states, and padding. Without pooling, _MAXIMUM holds the latest hidden state.
_CELL, _MAXIMUM, _SUM = range(0, 3 * LANES, LANES)

# A larger matrix does not stay in the L2 cache, so more texts share each pass over it.
_MAX_CACHED_WEIGHTS = 1 << 18
_MIN_SLOT_COUNT = 2 * TILE_ROWS
_MAX_SLOT_COUNT = 16 * TILE_ROWS
_PREFETCH_DISTANCE = 2  # In tokens.


@jit_internal
def run_layer(
    word_table: Table,
    extra_table: Table,
    rows: TokenIds,
    starts: Int64Array,
    matrix: QuantizedMatrix,
    use_pooling: bool,
    features: Pointer,
    feature_stride: int,
    all_states: NDArray[Any],
) -> None:
    """Write the readout of text `i` at offset `i * feature_stride` of `features`.

    Text `i` is `rows[starts[i]:starts[i + 1]]`, which are row indices into `word_table` followed
    by `extra_table`. Unless it is empty, `all_states` receives every token's hidden state.
    """
    column_count = len(matrix.scales)
    hidden_size = column_count // GATE_COUNT
    text_count = len(starts) - 1
    fits_cache = len(matrix.weights) <= _MAX_CACHED_WEIGHTS
    slot_count = min(text_count, _MIN_SLOT_COUNT if fits_cache else _MAX_SLOT_COUNT)
    states = simd.allocate(slot_count * hidden_size, STATE_DTYPE)
    sums = simd.allocate(slot_count * column_count, np.int32)
    memory = simd.allocate(slot_count * column_count, np.float32)
    slot_texts = simd.allocate(slot_count, np.int64)
    slot_tokens = simd.allocate(slot_count, np.int64)
    scales = get_pointer(matrix.scales, 0)
    active_count = next_text = 0
    is_reversed = False
    while active_count or next_text < text_count:
        while active_count < slot_count and next_text < text_count:
            slot_texts[active_count] = next_text
            slot_tokens[active_count] = starts[next_text]
            slot_states = get_pointer(states, active_count * hidden_size)
            _reset_slot(slot_states, get_pointer(memory, active_count * column_count), hidden_size)
            active_count += 1
            next_text += 1

        step_count = len(rows)  # The slots do not change until a text ends.
        for slot in range(active_count):
            step_count = min(step_count, starts[slot_texts[slot] + 1] - slot_tokens[slot])
        for step in range(step_count):
            # Each step starts with the weights that the previous one left in the cache.
            is_reversed = not is_reversed
            multiply_states(
                get_pointer(states, 0), active_count, matrix, is_reversed, get_pointer(sums, 0)
            )
            for slot in range(active_count):
                token = get_pointer(slot_tokens, slot)[0] + step
                future_token = min(token + _PREFETCH_DISTANCE, len(rows) - 1)
                inputs = _get_row(word_table, extra_table, get_pointer(rows, token)[0])
                future_inputs = _get_row(
                    word_table, extra_table, get_pointer(rows, future_token)[0]
                )
                slot_sums = get_pointer(sums, slot * column_count)
                slot_memory = get_pointer(memory, slot * column_count)
                slot_states = get_pointer(states, slot * hidden_size)
                # In a single loop, the dependency chain would be too long for the CPU to overlap
                # several blocks.
                for block in range(0, column_count, BLOCK_SIZE):
                    simd.prefetch(future_inputs, block)  # A block spans two cache lines.
                    simd.prefetch(future_inputs, block + BLOCK_SIZE // 2)
                    cell = simd.load(slot_memory, block + _CELL)
                    cell = gates.compute_cell(slot_sums, scales, inputs, block, cell)
                    simd.store(slot_memory, block + _CELL, cell)
                for unit in range(0, hidden_size, LANES):
                    block = GATE_COUNT * unit
                    cell = simd.load(slot_memory, block + _CELL)
                    hidden = gates.compute_hidden(slot_sums, scales, inputs, block, cell)
                    simd.store(slot_states, unit, hidden * simd.broadcast(STATE_SCALE))
                    _update_readout(get_pointer(slot_memory, block), hidden, use_pooling)
                if len(all_states):
                    simd.copy(
                        slot_states, get_pointer(all_states, token * hidden_size), hidden_size
                    )

        for slot in range(active_count - 1, -1, -1):
            slot_tokens[slot] += step_count
            text = slot_texts[slot]
            if slot_tokens[slot] == starts[text + 1]:
                slot_memory = get_pointer(memory, slot * column_count)
                target = get_pointer(features, text * feature_stride)
                length = starts[text + 1] - starts[text]
                _write_readout(slot_memory, hidden_size, use_pooling, length, target)
                # The last active slot moves into the gap, so the active slots stay contiguous.
                active_count -= 1
                slot_texts[slot] = slot_texts[active_count]
                slot_tokens[slot] = slot_tokens[active_count]
                last_states = get_pointer(states, active_count * hidden_size)
                simd.copy(last_states, get_pointer(states, slot * hidden_size), hidden_size)
                simd.copy(
                    get_pointer(memory, active_count * column_count), slot_memory, column_count
                )


@jit_inline
def _get_row(word_table: Table, extra_table: Table, row: int) -> Pointer:
    row_count, column_count = word_table.shape
    if row < row_count:
        return get_pointer(word_table, row * column_count)
    return get_pointer(extra_table, (row - row_count) * column_count)


@jit_inline
def _reset_slot(states: Pointer, memory: Pointer, hidden_size: int) -> None:
    for unit in range(0, hidden_size, LANES):
        simd.store(states, unit, simd.broadcast(0))
        simd.store(memory, GATE_COUNT * unit + _CELL, simd.broadcast(0))
        simd.store(memory, GATE_COUNT * unit + _SUM, simd.broadcast(0))
        simd.store(memory, GATE_COUNT * unit + _MAXIMUM, simd.broadcast(-1))  # Below every state.


@jit_inline
def _update_readout(block: Pointer, hidden: simd.Vector, use_pooling: bool) -> None:
    if use_pooling:
        simd.store(block, _SUM, simd.load(block, _SUM) + hidden)
        hidden = simd.maximum(hidden, simd.load(block, _MAXIMUM))
    simd.store(block, _MAXIMUM, hidden)


@jit_inline
def _write_readout(
    memory: Pointer, hidden_size: int, use_pooling: bool, length: int, features: Pointer
) -> None:
    for unit in range(0, hidden_size, LANES):
        simd.store(features, unit, simd.load(memory, GATE_COUNT * unit + _MAXIMUM))
        if use_pooling:
            mean = simd.load(memory, GATE_COUNT * unit + _SUM) / simd.broadcast(max(length, 1))
            simd.store(features, hidden_size + unit, mean)
