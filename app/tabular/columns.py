"""Finds the columns that hold a review's text, title and rating by their names."""

import re
import shlex
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, count
from pathlib import Path

from starcast.model.errors import StarcastError

from .options import ReadOptions, Role

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))
# `score` or `label` may count anything, so it is ambiguous beside a column named like this.
_RATING_WORD = re.compile(r"(?<![a-z])(?:stars?|ratings?)(?![a-z])|(?:Stars?|Ratings?)(?![a-z])")
# A comment may be the seller's reply, so it is ambiguous beside a column that matches
# `_REVIEW_NAME`.
_COMMENT_PREFIXES = ("comment", "coment", "komment", "opmerking")
_REVIEW_NAME = re.compile(
    r"(?!.*(?:reply|response)).*(?:review|feedback)(?:text|body|content|message)*"
)
_MAX_LISTED_NAMES = 200
_MAX_LISTED_CHARS = 300


def normalize_name(name: str) -> str:
    """Remove case, accents, whitespace and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFD", name)).casefold()


def match_columns(name: str, header: Sequence[str]) -> list[int]:
    """Return the indices of the columns that match a user's `name`. `#3` is the third column."""
    if name in header:
        return [index for index, column in enumerate(header) if column == name]
    if re.fullmatch(r"#[1-9]\d{0,5}", name):
        return [int(name[1:]) - 1] if int(name[1:]) <= len(header) else []
    key = normalize_name(name)
    return [index for index, column in enumerate(header) if key and normalize_name(column) == key]


def detect_columns(role: Role, header: Sequence[str], excluded: Collection[int] = ()) -> list[int]:
    """Return the columns in the first matching tier, plus any that make a match ambiguous."""
    keys = {
        index: normalize_name(name) for index, name in enumerate(header) if index not in excluded
    }
    for tier, known_names in enumerate(map(str.split, WORDS["column_names"][role])):
        if matches := [index for index, key in keys.items() if key in known_names]:
            if role == "stars" and tier:
                matches += [index for index in keys if _is_rating_name(header[index])]
            if role == "text" and keys[matches[0]].startswith(_COMMENT_PREFIXES):
                matches += [index for index in keys if _REVIEW_NAME.fullmatch(keys[index])]
            return list(dict.fromkeys(matches))
    return []


def find_text_candidates(header: Sequence[str], options: ReadOptions) -> list[int]:
    """Return the columns whose names mark them as the text. This identifies a header row."""
    if names := options.get_names("text"):
        return [index for name in names for index in match_columns(name, header)]
    return detect_columns("text", header)


def find_columns(
    role: Role, header: Sequence[str], options: ReadOptions, excluded: Collection[int] = ()
) -> list[int]:
    """Return the columns that `options` names for `role`, or else the detected column, if any."""
    match_lists = []
    for name in options.get_names(role):
        match_lists.append(match_columns(name, header))
        if not match_lists[-1]:
            problem = f"there is no column {shell_quote(name)}"
            raise create_column_error(problem, role, header, options)
    match_lists = match_lists or [detect_columns(role, header, excluded)]
    for matches in match_lists:
        if len(matches) > 1:
            problem = f"{format_column_names(header, matches)} could each be the {role}"
            raise create_column_error(problem, role, header, options)
    return list(dict.fromkeys(chain.from_iterable(match_lists)))


def create_column_error(
    problem: str, role: Role, header: Sequence[str], options: ReadOptions
) -> StarcastError:
    flag = options.group_option if role == "group" else f"--{role}-column"
    names = format_column_names(header)
    return StarcastError(f"{problem}. The header has {names}: name one with {flag}")


def format_column_names(header: Sequence[str], indices: Sequence[int] | None = None) -> str:
    """Quote names for pasting into a shell. An ambiguous name is shown by its position."""
    indices = range(len(header)) if indices is None else indices
    key_counts = Counter(map(normalize_name, header))

    def format_name(index: int) -> str:
        printable = "".join(char if char.isprintable() else " " for char in header[index])
        name = " ".join(printable.split())
        is_exact = name == header[index] and header.count(name) == 1
        is_unique = is_exact or (normalize_name(name) and key_counts[normalize_name(name)] == 1)
        if 0 < len(name) <= _MAX_LISTED_CHARS and is_unique:
            return shell_quote(name)
        return f"'#{index + 1}' ({name[:_MAX_LISTED_CHARS] or 'no name'})"

    omitted_count = len(indices) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(format_name, indices[:_MAX_LISTED_NAMES])) + suffix


def shell_quote(name: str) -> str:
    """Quote `name` for a POSIX shell. Unlike `shlex.quote`, it always adds quote marks."""
    if "'" not in name:
        return f"'{name}'"
    return shlex.quote(name) if re.search(r'["$`\\!]', name) else f'"{name}"'


def deduplicate_name(name: str, existing_names: Collection[str]) -> str:
    """Return the first of `name`, `name_2`, `name_3`, ... that is not in `existing_names`."""
    candidates = chain([name], (f"{name}_{suffix}" for suffix in count(2)))
    return next(candidate for candidate in candidates if candidate not in existing_names)


def _is_rating_name(name: str) -> bool:
    is_prediction = name.startswith("predicted_")
    return not is_prediction and bool(_RATING_WORD.search(name.lower() if name.isupper() else name))
