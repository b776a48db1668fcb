"""Packs a checkpoint's weights for the kernel, and distributes each batch over threads."""

import numpy as np

from ...config import ModelConfig
from ...runtime.thread_pool import ThreadPool
from ...text.tokens import TokenIds, Tokens
from ...types import Float32Array, Weights
from .. import ShareArray
from . import layout
from .dense import project_words
from .forward import run_network
from .layout import DenseLayer, Table
from .simd import LANES

# The first layer's tables hold as many words as fit in this size. A checkpoint lists its words by
# descending frequency, and the rows of the others are computed when a batch needs them.
_WORD_TABLE_BYTES = 60 << 20
# A pass over the network takes no more texts once its temporary tables reach these sizes.
_RARE_TABLE_BYTES = 4 << 20
_UPPER_TABLE_BYTES = 64 << 20
_MIN_PRODUCTS_PER_THREAD = 200_000_000  # Below this, waking a thread costs more than it saves.


class KernelEngine:
    name = "kernel"
    device = "cpu"
    # A smaller chunk would not repay waking a thread, and a larger one takes too much memory.
    chunk_chars = (1 << 14, 1 << 18)

    def __init__(self, config: ModelConfig, weights: Weights, thread_count: int) -> None:
        self.max_concurrency = thread_count
        self._output_count = config.outputs
        self._thread_pool = ThreadPool(thread_count)
        self._embedding = layout.view_embedding(weights["embedding"])
        stacks = config.get_lstm_weights(weights)
        word_layers = tuple(
            layout.pack_dense(layout.interleave_gates(matrix), layout.interleave_gates(bias))
            for (matrix, _, bias), *_ in stacks
        )
        recurrent_matrices = tuple(
            layout.quantize_matrix(matrix, bias) for stack in stacks for _, matrix, bias in stack
        )
        input_matrices = tuple(
            layout.quantize_matrix(matrix, bias)
            for stack in stacks
            for matrix, _, bias in stack[1:]
        )
        matrices = recurrent_matrices + input_matrices
        self._products_per_token = sum(matrix.weights.size for matrix in matrices)

        row_bytes = len(word_layers[0].bias) * np.dtype(np.int16).itemsize
        row_count = min(len(self._embedding), _WORD_TABLE_BYTES // row_bytes // config.directions)
        self._word_tables = tuple(self._build_word_table(row_count, layer) for layer in word_layers)
        self._constant_args = (  # The remaining arguments of `run_network`.
            word_layers,
            recurrent_matrices,
            input_matrices or None,
            _pack_head(config, weights),
            config.readout == "pool",
            _UPPER_TABLE_BYTES // row_bytes,
            _RARE_TABLE_BYTES // row_bytes,
        )

    def compute_logits(self, tokens: Tokens) -> Float32Array:
        logits = np.empty((len(tokens), self._output_count), np.float32)
        # NumPy's sort would release the GIL, which is slow to reacquire on a busy server.
        lengths = tokens.lengths.tolist()
        longest_first = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        useful_count = len(tokens.ids) * self._products_per_token // _MIN_PRODUCTS_PER_THREAD
        thread_count = max(1, min(self._thread_pool.available_count, len(tokens), useful_count))
        network = self._embedding, self._word_tables, *self._constant_args

        def run_shard(shard_index: int) -> None:
            text_indices = np.array(longest_first[shard_index::thread_count], np.int64)
            run_network(tokens.ids, tokens.offsets, text_indices, logits, *network)

        self._thread_pool.map(run_shard, range(thread_count))
        return logits

    def share_arrays(self, share: ShareArray) -> None:
        self._embedding = layout.view_embedding(share(self._embedding))
        self._word_tables = tuple(layout.view_read_only(share(t)) for t in self._word_tables)

    def _build_word_table(self, row_count: int, layer: DenseLayer) -> Table:
        table = layout.allocate_aligned((row_count, len(layer.bias)), np.int16)

        def fill_shard(ids: TokenIds) -> None:
            if len(ids):
                project_words(self._embedding, ids, layer, table[ids[0] :].ravel())

        all_ids = np.arange(row_count, dtype=np.int32)
        self._thread_pool.map(fill_shard, np.array_split(all_ids, self._thread_pool.thread_count))
        return layout.view_read_only(table)


def _pack_head(config: ModelConfig, weights: Weights) -> tuple[DenseLayer, ...]:
    (matrix, bias), *other_layers = config.get_dense_weights(weights)
    # The kernel pads the LSTM's units to a multiple of LANES, so the head's inputs are padded too.
    matrix = layout.pad_axis(matrix.reshape(-1, config.hidden, len(bias)), 1, LANES)
    layers = [(matrix.reshape(-1, len(bias)), bias), *other_layers]
    return tuple(layout.pack_dense(*layer) for layer in layers)
