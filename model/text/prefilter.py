"""A compiled pass over a batch that selects the normalizers which each text may need.

A normalizer is a regex search in Python, and most texts need none. So each declares triggers:
short character sequences, at least one of which occurs in any text that it would change.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import jit_cached_with_gil
from ..types import Int64Array
from .scanner import MAX_TABLE_CODE_POINT, CodePoints, build_charset

Edit = tuple[int, int, str]  # Start, end and replacement.
Trigger = Sequence[str]  # A one-character regular expression for each position.
_Bitmasks = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Returns sorted edits rather than a new text, so that offsets can be mapped to the source."""

    find_edits: Callable[[str], list[Edit]]
    triggers: tuple[Trigger, ...]


def define_normalizer(*triggers: Trigger) -> Callable[[Callable[[str], list[Edit]]], Normalizer]:
    return lambda find_edits: Normalizer(find_edits, triggers)


def build_char_class(*chars: str) -> str:
    return f"[{re.escape(''.join(chars))}]"


class Prefilter:
    """Matches all triggers at once with the shift-and algorithm.

    Each position of each trigger has one of 64 state bits, which is set while the input ends with
    the trigger's prefix up to that position.
    """

    def __init__(self, normalizers: Sequence[Normalizer]) -> None:
        self._char_masks = np.zeros(MAX_TABLE_CODE_POINT + 1, np.uint64)
        # The bits of the last positions of each normalizer's triggers.
        self.accept_masks = dict.fromkeys(normalizers, 0)
        start_mask = 0
        bit = 1
        for normalizer in normalizers:
            for trigger in normalizer.triggers:
                start_mask |= bit
                for pattern in trigger:
                    for start, end in _find_code_point_ranges(pattern):
                        self._char_masks[start:end] |= np.uint64(bit)
                    bit <<= 1
                self.accept_masks[normalizer] |= bit >> 1
        # An array, because numba types a Python int by its magnitude.
        self._boundary_masks = np.array([start_mask, sum(self.accept_masks.values())], np.uint64)

    def match_triggers(
        self, code_points: CodePoints, starts: Int64Array, ends: Int64Array
    ) -> _Bitmasks:
        """Return the accept bits of the triggers in each text of `encode_code_points`."""
        return _run_shift_and(code_points, starts, ends, self._char_masks, self._boundary_masks)


@cache
def _find_code_point_ranges(pattern: str) -> list[tuple[int, int]]:
    """Return the ranges of code points that match `pattern`, as they are or lowercased."""
    runs = re.compile(f"{pattern}+")
    return [run.span() for charset in build_charset() for run in runs.finditer(charset)]


@jit_cached_with_gil
def _run_shift_and(
    code_points: CodePoints,
    starts: Int64Array,
    ends: Int64Array,
    char_masks: _Bitmasks,
    boundary_masks: _Bitmasks,
) -> _Bitmasks:
    start_mask = boundary_masks[0]
    matches = np.empty(len(starts), np.uint64)
    for text_index in range(len(starts)):
        state = np.uint64(0)
        seen = np.uint64(0)
        for index in range(starts[text_index], ends[text_index]):
            code_point = min(code_points[np.uint64(index)], MAX_TABLE_CODE_POINT)
            state = (state + state | start_mask) & char_masks[np.uint32(code_point)]
            seen |= state
        matches[text_index] = seen & boundary_masks[1]
    return matches
