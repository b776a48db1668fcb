"""Length-sorted batches, for engines that pad their texts."""

from collections.abc import Iterator

import numpy as np

from ..types import Int64Array

PADDED_CHUNK_CHARS = (1 << 19, 1 << 21)  # Large, so that a chunk has many texts of similar length.


def iter_sorted_batches(
    lengths: Int64Array, batch_tokens: int, max_padding: float = np.inf
) -> Iterator[Int64Array]:
    """Yield the row indices of each batch, longest first. Empty texts are omitted.

    A batch has at most `batch_tokens` tokens including padding, unless one text is longer. No
    text is padded to more than `max_padding` times its length.
    """
    remaining_rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(remaining_rows):
        max_length = lengths[remaining_rows[0]]
        rows = remaining_rows[: max(1, batch_tokens // max_length)]
        rows = rows[max_padding * lengths[rows] >= max_length]
        yield rows
        remaining_rows = remaining_rows[len(rows) :]
