"""Joins several answers into one text, labelling those whose names ask for pros or cons.

An answer such as "Nothing" has opposite meanings under pros and under cons. The model is trained
on lines that start with `Pros: `, `Cons: ` and `To improve: `.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

from starcast.model.text.placeholders import is_placeholder

from .columns import WORDS, detect_columns, normalize_name

_PATTERNS = {
    role: re.compile(rf"\b(?:{'|'.join(patterns.split()).replace('_', ' ')})\b")
    for role, patterns in WORDS["answer_roles"].items()
}
_QUESTION_KEYS = WORDS["survey_keys"]["question"].split()
_ANSWER_KEYS = WORDS["survey_keys"]["answer"].split()
_MAX_SHORT_NAME_WORDS = 2
_MAX_NAME_CHARS = 300
# Placeholders that are real answers under a label.
_NOTHING = re.compile(
    r"\W*(?:nothing|none|nil|nichts|keine|rien|aucun|néant|nada|ningun[oa]|niente|nessuno|niets"
    r"|geen|nenhum)\W*",
    re.IGNORECASE,
)


def join_answers(answers: Iterable[tuple[str, Any]]) -> str:
    """Join the strings in `(label, value)` pairs, omitting blank texts and placeholders."""
    parts = []
    delimiter = ". "
    for label, text in chain.from_iterable(starmap(_iter_strings, answers)):
        if text.strip() and (not is_placeholder(text) or (label and _NOTHING.fullmatch(text))):
            parts.append(label + text.strip() if label else text)
            delimiter = "\n" if label else delimiter
    return delimiter.join(parts)


@lru_cache(maxsize=1024)
def detect_label(name: str) -> str:
    """Return the label for answers to the column or question `name`, or "" if it has no role."""
    name = unicodedata.normalize("NFD", name[:_MAX_NAME_CHARS]).replace("\u2019", " ")
    ascii_name = name.encode("ascii", "ignore").decode()
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", ascii_name)  # Also splits camelCase.
    roles = {role for role, pattern in _PATTERNS.items() if pattern.search(" ".join(words).lower())}
    if len(words) <= _MAX_SHORT_NAME_WORDS or "what_question" in roles:
        if "praise" in roles:
            roles.add("cons" if "negation" in roles else "pros")
        if "criticism" in roles:
            roles.add("cons")
    if "pros" in roles:  # A question that asks for both sides has no single role.
        return "" if roles & {"cons", "improvement"} else "Pros: "
    if "cons" in roles:
        return "Cons: "
    return "To improve: " if "improvement" in roles and "general" not in roles else ""


def _iter_strings(label: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield `(label, text)` for each nested string, except an answer's question and metadata."""
    if isinstance(value, str):
        yield label, value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_strings(label, item)
    elif isinstance(value, dict):
        keys = list(value)
        question = next((value[key] for key in keys if normalize_name(key) in _QUESTION_KEYS), "")
        text_keys = [keys[index] for index in detect_columns("text", keys)]
        if question and not text_keys:
            text_keys = [key for key in keys if normalize_name(key) in _ANSWER_KEYS]
        question_label = detect_label(str(question))
        for key in text_keys or keys:
            yield from _iter_strings(detect_label(key) or question_label or label, value[key])
