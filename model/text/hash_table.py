"""64-bit FNV-1a hashes, and an open-addressing table from hash to token id for compiled code.

The hash stands for the word: no string is stored or compared.
"""

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import jit_cached, jit_inline
from ..types import Int64Array
from .tokens import UNKNOWN_ID, TokenIds

Hashes = NDArray[np.uint64]
HashTable = Int64Array  # (slot, 2): hash and id. The hash of an empty slot is 0.

FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)


def build_table(hashes: Hashes, ids: TokenIds, max_load: float = 0.5) -> HashTable:
    """If a hash is repeated, its first id is kept."""
    # NumPy, unlike numba, requests huge pages, which reduce the TLB misses of a large table.
    table = np.zeros((1 << int(len(hashes) / max_load).bit_length(), 2), np.int64)
    _insert_all(table, hashes, ids)
    return table


@jit_inline
def extend_hash(word_hash: np.uint64, code_point: int) -> np.uint64:
    return (word_hash ^ np.uint64(code_point)) * _FNV_PRIME


@jit_inline
def compute_bucket(word_hash: np.uint64, bucket_count: int) -> np.uint64:
    """`bucket_count` is a power of two."""
    mixed = (word_hash ^ word_hash >> np.uint64(29)) * _FNV_PRIME >> np.uint64(24)
    return mixed & np.uint64(bucket_count - 1)


@jit_inline
def find_id(table: HashTable, word_hash: np.uint64) -> int:
    """Return UNKNOWN_ID if `word_hash` is absent."""
    return int(table[_find_slot(table, word_hash), 1])


@jit_inline
def _find_slot(table: HashTable, word_hash: np.uint64) -> np.uint64:
    """Probe linearly for `word_hash` or an empty slot."""
    slot = compute_bucket(word_hash, len(table))
    while table[slot, 0] != np.int64(word_hash) and table[slot, 0] != 0:
        slot = slot + np.uint64(1) & np.uint64(len(table) - 1)
    return slot


@jit_cached
def _insert_all(table: HashTable, hashes: Hashes, ids: TokenIds) -> None:
    for index in range(len(hashes)):
        slot = _find_slot(table, hashes[index])
        if table[slot, 1] == UNKNOWN_ID:
            table[slot, 0] = np.int64(hashes[index])
            table[slot, 1] = ids[index]
