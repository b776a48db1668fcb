"""The forward pass on one thread: from token ids to logits."""

import numpy as np

from ...runtime.jit import jit_cached, jit_inline, jit_internal
from ...text.tokens import TokenIds
from ...types import Float32Array, Int64Array
from . import simd
from .dense import apply_dense, project_words
from .dot_product import STATE_DTYPE
from .layout import GATE_COUNT, DenseLayer, Embedding, QuantizedMatrix, Table
from .matmul import project_states
from .recurrence import run_layer


@jit_cached
def run_network(
    ids: TokenIds,
    offsets: Int64Array,
    text_indices: Int64Array,
    logits: Float32Array,
    embedding: Embedding,
    word_tables: tuple[Table, ...],
    word_layers: tuple[DenseLayer, ...],
    recurrent_matrices: tuple[QuantizedMatrix, ...],
    input_matrices: tuple[QuantizedMatrix, ...] | None,
    head: tuple[DenseLayer, ...],
    use_pooling: bool,
    max_tokens: int,
    max_rare_tokens: int,
) -> None:
    """Fill the rows `text_indices` of `logits`. This is fastest with the longest texts first.

    For each direction, `word_layers` holds the first layer's W, `word_tables` its product with the
    frequent words, `recurrent_matrices` each layer's U, and `input_matrices` each upper layer's W.
    With one layer that is None, and numba omits the code for upper layers. The texts run in
    passes, and the two limits bound a pass's temporary tables.
    """
    direction_count = len(word_tables)
    layer_count = len(recurrent_matrices) // direction_count
    frequent_count, column_count = word_tables[0].shape
    hidden_size = column_count // GATE_COUNT
    feature_count = 2 * hidden_size if use_pooling else hidden_size
    starts = simd.allocate(len(text_indices) + 1, np.int64)
    while len(text_indices):
        text_count, rare_count = _plan_pass(
            ids, offsets, text_indices, frequent_count, max_tokens, max_rare_tokens, starts
        )
        rows = simd.allocate(starts[text_count], np.int32)
        for index in range(text_count):
            source = simd.get_pointer(ids, offsets[text_indices[index]])
            target = simd.get_pointer(rows, starts[index])
            for token in range(starts[index + 1] - starts[index]):
                target[token] = source[token]
        rare_ids = _renumber_rare_words(rows, frequent_count, rare_count)
        rare_table = simd.allocate(len(rare_ids) * column_count, np.int16)
        features = simd.allocate(text_count * direction_count * feature_count, np.float32)
        for direction in range(direction_count):
            if direction:
                _reverse_texts(rows, starts, text_count)
            project_words(embedding, rare_ids, word_layers[direction], rare_table)
            table = rare_table
            layer_rows = rows
            for layer in range(layer_count):
                is_top = layer == layer_count - 1
                states = simd.allocate(0 if is_top else len(rows) * hidden_size, STATE_DTYPE)
                run_layer(
                    word_tables[direction],
                    table,
                    layer_rows,
                    starts[: text_count + 1],
                    recurrent_matrices[direction * layer_count + layer],
                    use_pooling,
                    simd.get_pointer(features, direction * feature_count),
                    direction_count * feature_count,
                    states,
                )
                if input_matrices is not None and not is_top:
                    matrix = input_matrices[direction * (layer_count - 1) + layer]
                    table = project_states(states, matrix)
                    layer_rows = simd.allocate(len(rows), np.int32)
                    for token in range(len(rows)):  # Each token has its own row of `table`.
                        layer_rows[token] = frequent_count + token
        for layer in range(len(head)):
            minimum = 0.0 if layer < len(head) - 1 else -np.inf  # ReLU follows all but the last.
            features = apply_dense(features, text_count, head[layer], minimum)
        for index in range(text_count):
            outputs = simd.get_pointer(features, index * len(head[-1].bias))
            for column in range(logits.shape[1]):
                logits[text_indices[index], column] = outputs[column]
        text_indices = text_indices[text_count:]


@jit_inline
def _plan_pass(
    ids: TokenIds,
    offsets: Int64Array,
    text_indices: Int64Array,
    frequent_count: int,
    max_tokens: int,
    max_rare_tokens: int,
    starts: Int64Array,
) -> tuple[int, int]:
    """Take at least one text, until a limit is reached. Return the text and rare token counts.

    `starts` receives the offsets of those texts when concatenated.
    """
    starts[0] = text_count = rare_count = 0
    for text in text_indices:
        length = offsets[text + 1] - offsets[text]
        text_ids = simd.get_pointer(ids, offsets[text])
        for token in range(length):
            rare_count += text_ids[token] >= frequent_count
        text_count += 1
        starts[text_count] = starts[text_count - 1] + length
        if starts[text_count] >= max_tokens or rare_count >= max_rare_tokens:
            break
    return text_count, rare_count


@jit_internal
def _renumber_rare_words(rows: TokenIds, frequent_count: int, rare_count: int) -> TokenIds:
    """Replace each rare id in `rows` with `frequent_count` plus its index in the result."""
    rare_ids: TokenIds = simd.allocate(rare_count, np.int32)
    # A hash table of indices into `rare_ids`, so that a repeated word is projected once. After a
    # collision a word is listed again, which costs a little time and changes no result.
    buckets = simd.allocate(2 * rare_count + 1, np.int32)
    count = 0
    for token in range(len(rows)):
        word_id = rows[token]
        if word_id >= frequent_count:
            bucket = word_id % len(buckets)
            # An uninitialized bucket can hold any value, and then fails this check.
            if not 0 <= buckets[bucket] < count or rare_ids[buckets[bucket]] != word_id:
                buckets[bucket] = count
                rare_ids[count] = word_id
                count += 1
            rows[token] = frequent_count + buckets[bucket]
    return rare_ids[:count]


@jit_inline
def _reverse_texts(rows: TokenIds, starts: Int64Array, text_count: int) -> None:
    for text in range(text_count):
        text_rows = simd.get_pointer(rows, starts[text])
        last = starts[text + 1] - starts[text] - 1
        for index in range((last + 1) // 2):
            text_rows[index], text_rows[last - index] = text_rows[last - index], text_rows[index]
