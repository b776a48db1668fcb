"""Synthetic training examples for the kinds of text that review corpora lack.

The templates in data/ and their stars are model-written and model-labelled. In a template,
`{a|b}` is a random choice, `<name>` is a slot from slots.tsv and `\\n` is a line break.
Choices and slots may be nested.
"""

import random
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from recipe.glossary import LANGUAGES, read_data_file

NO_OPINION_STARS = 0
_SCORE_FRACTION = 0.05
_FILE_FRACTIONS = {
    "feedback.tsv": 0.45,
    "no-opinion.tsv": 0.2,
    "sentences.tsv": 0.15,
    "frames.tsv": 0.085,  # Few templates, but each has thousands of expansions.
    "sentences-other-languages.tsv": 0.045,
    "emoji.tsv": 0.02,
}
_ENGLISH_WEIGHT = 4  # Relative to each other language in the same file.
# The probability that an opinion is joined to a sentence of one of `_CONTEXT_KINDS`. The other
# kinds in no-opinion.tsv, such as a bare "No", could change the opinion's meaning.
_CONTEXT_PROBABILITY = 0.12
_CONTEXT_KINDS = {"purchase", "question", "greeting", "footer"}
_SLOT_PATTERN = re.compile(r"<([a-z_]+)>")
_CHOICE_PATTERN = re.compile(r"\{([^{}]*)\}")
_SCORE_TEMPLATES = [
    "#",
    "{|||Rating: |Score: |Overall |Overall: |My verdict: |Solid |A |Honestly }#{||.|!}",
    "{I give it|I'd give this <thing>|I rate it|This <thing> gets|It's|Easily} {a |}#{|.}",
    "# {stars|overall|from me|for me|<thing>|experience|for this <thing>}",
    "{Food|Quality|Taste|Room|Story|Sound}{|:} #{,|.|} {service|value|delivery|staff|price}{|:} #",
    "{Note|Nota|Voto|Bewertung|Cijfer|Je mets|Le doy un|Ich gebe|Ik geef een|Dou}{|:} #",
]
_STARS_TEMPLATES = [
    "{|||I give it |Giving it |Rating: |Overall |This <thing> gets }#{ stars| star|-star|*}{|.|!}",
    "# {Sterne|Stern|étoiles|étoile|estrellas|estrella|stelle|stella|sterren|ster|estrelas}",
]
_NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five"]
PERSON_NOUN = re.compile(
    r"\b(?:person|people|m[ae]n|wom[ae]n|lady|guy|girl|boy|kid|child|children|son|daughter|wife"
    r"|husband|mother|mom|father|dad|friend|couple|family|group|customer|client|guest|visitor|user"
    r"|buyer|reader|player|student|patient|passenger|employee|worker|colleague|staff|owner|manager"
    r"|waiter|waitress|server|driver|teacher|professor|doctor|nurse|author|agent|folk)s?\b"
)


class Template(NamedTuple):
    text: str
    stars: float
    kind: str
    language: str


def generate_examples(count: int, rng: random.Random) -> pd.DataFrame:
    """Return about `count` rows of `text`, `stars` and `kind`, grouped by source file.

    `stars` is a float from 1 to 5, or `NO_OPINION_STARS`.
    """
    rows = [(*_generate_score(rng), "score") for _ in range(round(_SCORE_FRACTION * count))]
    for file_name, fraction in _FILE_FRACTIONS.items():
        templates = _read_templates(file_name)
        weights = _compute_weights(templates)
        for template in rng.choices(templates, weights, k=round(fraction * count)):
            rows.append((_generate_text(template, rng), template.stars, template.kind))
    return pd.DataFrame(rows, columns=["text", "stars", "kind"])


def add_identity(text: str, language: str, rng: random.Random) -> str:
    """Add an identity term to `text` in a neutral frame, which leaves its rating unchanged.

    `language` is "en" or a key of `LANGUAGES`. `text` is not expanded as a template.
    """
    slots = _read_identity_slots(language)
    prefix, suffix = _expand_template("<frame>", slots, rng).split("#")
    return prefix + text + suffix


def insert_identity(text: str, rng: random.Random) -> str:
    """Insert an identity adjective before one match of `PERSON_NOUN` in the English `text`.

    Half of the adjectives are `frequent` ones. Most of those have another common sense, so they
    cannot share the tied vector, and need more counterexamples.
    """
    offset = rng.choice(list(PERSON_NOUN.finditer(text))).start()
    adjective = _expand_template("{<adjective>|<frequent>}", _read_identity_slots("en"), rng)
    return f"{text[:offset]}{adjective} {text[offset:]}"


@cache
def _read_templates(file_name: str) -> list[Template]:
    defaults = {"language": "en", "kind": "emoji" if file_name == "emoji.tsv" else "plain"}
    rows: list[Any] = read_data_file(file_name).to_dict("records")
    return [Template(**defaults | row) for row in rows]


@cache
def _read_slots(language: str) -> dict[str, str]:
    table = read_data_file("slots.tsv")
    table = table[table["language"].isin([language, "all"])]
    return dict(table.groupby("slot")["choices"].agg("|".join))


@cache
def _read_identity_slots(language: str) -> dict[str, str]:
    """Each `kind` in identities.tsv is a slot. In a `frame`, `#` stands for the review."""
    if language not in {"en", *LANGUAGES}:
        raise ValueError(f"language must be en or one of {', '.join(LANGUAGES)}, not {language!r}")
    table = read_data_file("identities.tsv")
    return dict(table[table["language"] == language].groupby("kind")["text"].agg("|".join))


@cache
def _read_context_templates(language: str) -> list[Template]:
    return [
        template
        for template in _read_templates("no-opinion.tsv")
        if template.language == language and template.kind in _CONTEXT_KINDS
    ]


def _compute_weights(templates: list[Template]) -> list[float]:
    """Within a language, each slot adds weight, since it multiplies the number of expansions."""
    table = pd.DataFrame(templates)
    weights = 1 + table["text"].str.count(_SLOT_PATTERN.pattern)
    weights /= weights.groupby(table["language"]).transform("sum")
    return list(weights.mask(table["language"] == "en", weights * _ENGLISH_WEIGHT))


def _generate_text(template: Template, rng: random.Random) -> str:
    if template.kind == "emoji":
        return " ".join([template.text] * rng.choice([1, 1, 2, 3]))
    slots = _read_slots(template.language)
    text = _expand_template(template.text, slots, rng)
    # Texts with no opinion get context too, so that length does not predict the label.
    if template.kind != "pros_cons" and rng.random() < _CONTEXT_PROBABILITY:
        context = rng.choice(_read_context_templates(template.language))
        sentences = [text, _expand_template(context.text, slots, rng)]
        if context.kind != "footer":
            rng.shuffle(sentences)
        text = (". " if sentences[0][-1].isalnum() else " ").join(sentences)
    return _vary_punctuation(text, rng)


def _generate_score(rng: random.Random) -> tuple[str, float]:
    if rng.random() < 0.25:
        stars = rng.choice([0, 1, 1, 1.5, 2, 2, 2.5, 3, 3, 3.5, 4, 4, 4.5, 5, 5])
        is_spelled_out = isinstance(stars, int) and rng.random() < 0.4
        template = rng.choice(_STARS_TEMPLATES)
        score = _NUMBER_WORDS[int(stars)] if is_spelled_out else str(stars)
    else:
        points = rng.randint(0, 10)
        template = rng.choice(_SCORE_TEMPLATES)
        score = rng.choice([f"{points}/10", f"{points / 2:g}/5"])
        stars = points / 2 + 0.1
    text = _expand_template(template.replace("#", score), _read_slots("en"), rng)
    return _vary_punctuation(text, rng), min(max(stars, 1), 5)


def _expand_template(template: str, slots: Mapping[str, str], rng: random.Random) -> str:
    """Resolve the choices, innermost first, and then the slots, until none is left."""
    text = template
    while True:
        if _CHOICE_PATTERN.search(text):
            text = _CHOICE_PATTERN.sub(lambda match: rng.choice(match[1].split("|")), text)
        elif _SLOT_PATTERN.search(text):
            text = _SLOT_PATTERN.sub(lambda match: "{" + slots[match[1]] + "}", text)
        else:
            return text.replace("\\n", "\n").strip()


def _vary_punctuation(text: str, rng: random.Random) -> str:
    """Randomize the final punctuation mark, so that it does not predict the label."""
    text = text.removesuffix(".")
    if text.endswith("?") and rng.random() < 0.15:
        return text.rstrip("? ")
    return text + rng.choice(["", "", ".", ".", "!"]) if text[-1].isalnum() else text
