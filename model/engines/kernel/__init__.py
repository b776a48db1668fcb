"""The CPU engine: an LSTM compiled with numba for the host's processor.

Why it is fast:
- A layer's input projection `W·x + b` is a table lookup. The first layer's table has a row for
  each frequent word and is built at load. Rows for rare words, and the tables of upper layers, are
  computed for each batch.
- A hidden state lies in (-1, 1), so it quantizes to 8 bits at a fixed scale, and the recurrent
  product `U·h` uses integers. A tile of four texts keeps its accumulators in registers.
- Nothing is padded. A few texts run in parallel slots, and a finished text frees its slot.
- The activations need no exponential, and take three divisions for 16 units.

Why a text's logits are bitwise independent of its batch: integer sums are exact in any order, and
every float operation, including those of the dense layers, reads one text and has a fixed order.

Read it in this order: `engine`, `forward`, `recurrence`, then `gates`, `matmul`, `dense`,
`dot_product`, `simd` and `llvm`. `layout` defines how the weights are stored.
"""
