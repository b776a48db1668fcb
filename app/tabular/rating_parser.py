"""Parses the reviewers' own ratings, and checks that they are on the assumed scale."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from starcast.model.errors import StarcastError

from .columns import WORDS, normalize_name
from .options import Scale
from .table import cell_to_str

_NUMBER = r"[+-]?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?"
_UNIT = (
    r"(?:[★⭐*]|stars?(?: rating)?|bubbles?"
    r"|sterne?n?|étoiles?|estrell?as?|stell[ae]|ster(?:ren)?)"
)
_RATING = re.compile(
    rf"(?:rated\s+)?({_NUMBER})[\s-]*+{_UNIT}?\s*+"
    rf"(?:(?:out\s+of|of|/|von|sur|su|de|van)\s*+({_NUMBER})\s*+{_UNIT}?)?\.?"
)
_SURVEY_ANSWER = re.compile(  # `5 - Excellent` or `Excellent (5)`
    r"(\d+)\s*[-\u2013=:(]\s*[^\W\d_][^\d]*|[^\W\d_][^\d]*\((\d+)\)"
)
_NUMBER_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5}
_STARS_NAME = re.compile(r"star(?!t)|sterne|[eé]toile|estrell?a|stelle|sterren", re.IGNORECASE)
_MAX_CELL_CHARS = 60
_MAX_OFF_SCALE_FRACTION = 0.01  # Up to this, ratings outside 1 to 5 are typos, not another scale.
_MIN_COUNT_TO_EXPECT_FIVE = 50  # This many star ratings almost always include a 5.


@dataclass
class RatingParser:
    """Converts the cells of one column to stars."""

    scale: Scale | None
    rating_counts: Counter[float] = field(default_factory=Counter)

    @property
    def skip_cause(self) -> str:
        if self.scale:
            return f"a rating that is not a number from {self.scale.low:g} to {self.scale.high:g}"
        return "a rating that is not a whole number from 1 to 5"

    def parse_stars(self, cell: Any) -> int | None:
        text = cell_to_str(cell).strip()
        rating = _parse_rating(text, self.scale) if len(text) <= _MAX_CELL_CHARS else None
        if rating is None:
            return None
        self.rating_counts[rating] += 1
        if not self.scale:
            return int(rating) if rating in (1, 2, 3, 4, 5) else None
        fraction = (rating - self.scale.low) / (self.scale.high - self.scale.low)
        return math.floor(1.5 + round(4 * fraction, 9)) if 0 <= fraction <= 1 else None

    def check_scale(self, column_name: str) -> None:
        """Raise unless a scale was given or the parsed ratings look like 1 to 5 stars."""
        counts = self.rating_counts
        if self.scale or not counts:
            return
        low = min(counts)
        high = max(counts)
        off_scale_count = sum(count for rating, count in counts.items() if not 1 <= rating <= 5)
        is_other_scale = off_scale_count > _MAX_OFF_SCALE_FRACTION * counts.total()
        if not counts[5]:
            # Class labels such as 1 and 2, or 0 to 4, differ from stars only by the missing 5.
            is_named_stars = _STARS_NAME.search(column_name)
            expects_five = high <= 3 or counts.total() >= _MIN_COUNT_TO_EXPECT_FIVE
            has_labels = "label" in column_name.lower() or (low < high and expects_five)
            is_other_scale = is_other_scale or low < 1 or (has_labels and not is_named_stars)
        if is_other_scale:
            example = f" (such as --scale {low:.9g}-{high:.9g})" if low < high else ""
            raise StarcastError(
                f"the ratings in {column_name} range from {low:g} to {high:g}: pass their possible"
                f" range with --scale{example}, or --scale 1-5 if they are stars and other values"
                " should be skipped, or name another column with --stars-column"
            )


@lru_cache(maxsize=1024)
def _parse_rating(cell: str, scale: Scale | None) -> float | None:
    """Parse `4`, `4,0`, `4 stars`, `4/5`, `4.0 out of 5 stars`, `FOUR` or `★★★★☆`."""
    cell = cell.lower().replace("\ufe0f", "")  # The emoji variation selector.
    if re.fullmatch("[★⭐*]+☆*", cell):
        return len(cell.rstrip("☆"))
    if match := _RATING.fullmatch(cell):
        expected_max = scale.high if scale else 5
        if match[2] and _parse_number(match[2]) != expected_max:
            actual_max = _parse_number(match[2])
            raise StarcastError(
                f"the rating {cell!r} is not out of {expected_max:g}: pass the range of the ratings"
                f" with --scale, such as --scale {int(actual_max > 1)}-{actual_max:g}"
            )
        return _parse_number(match[1])
    if match := _SURVEY_ANSWER.fullmatch(cell):
        return int(match[1] or match[2])
    if scale == Scale(0, 1):
        for rating, polarity in enumerate(["negative", "positive"]):
            if normalize_name(cell) in WORDS["binary_ratings"][polarity].split():
                return rating
    return _NUMBER_WORDS.get(cell)


def _parse_number(text: str) -> float:
    return float(text.replace(",", "."))
