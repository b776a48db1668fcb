"""The options that control how a file is read."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from starcast.model.errors import StarcastError

MAX_ROW_CHARS = 1 << 26

Role = Literal["text", "title", "stars", "group"]


@dataclass(frozen=True)
class Scale:
    """The range of the ratings in a file."""

    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> Self:
        number_pattern = r"\s*(-?\d{1,9}(?:\.\d+)?)\s*"
        match = re.fullmatch(f"{number_pattern}-{number_pattern}", text)
        if not match or float(match[1]) >= float(match[2]):
            raise StarcastError(
                f"--scale must be an ascending range, such as 0-10 or 0.5-5 (got {text!r})"
            )
        return cls(float(match[1]), float(match[2]))


@dataclass(frozen=True)
class ReadOptions:
    """A column that is not named here is detected by its name."""

    text: str | tuple[str, ...] | None = None  # Several columns are joined in order.
    title: str | None = None  # "none" reads the text alone.
    stars: str | None = None
    group: str | tuple[str, ...] | None = None
    group_option: str = "--group-column"  # The flag that set `group`, for error messages.
    scale: Scale | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    quotes: bool | None = None  # Whether the file uses CSV quoting. None detects it.

    def get_names(self, role: Role) -> tuple[str, ...]:
        """Return the column names that the user passed for `role`."""
        names: str | tuple[str, ...] | None = getattr(self, role)
        return (names,) if isinstance(names, str) else names or ()
