"""A batch of token ids: the output of the tokenizer and the input of an engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..types import Int64Array

TokenIds = NDArray[np.int32]

UNKNOWN_ID = 0  # The id of every out-of-vocabulary word.
STOP_WORD_ID = -1  # Internal to the tokenizer, which removes these tokens.


@dataclass(frozen=True)
class Tokens:
    """A ragged batch: the ids of text `i` are `ids[offsets[i]:offsets[i + 1]]`."""

    ids: TokenIds
    offsets: Int64Array

    @classmethod
    def from_lengths(cls, ids: TokenIds, lengths: Int64Array) -> Self:
        return cls(ids, np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))

    @classmethod
    def from_chunks(cls, chunks: Sequence[Self]) -> Self:
        if len(chunks) == 1:
            return chunks[0]
        ids = np.concatenate([chunk.ids for chunk in chunks])
        return cls.from_lengths(ids, np.concatenate([chunk.lengths for chunk in chunks]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> TokenIds:
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[TokenIds]:
        return (self[index] for index in range(len(self)))

    @property
    def lengths(self) -> Int64Array:
        return self.offsets[1:] - self.offsets[:-1]
