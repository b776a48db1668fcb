"""Loads the word lists of one language from `words/`.

Any word can be part of a phrase, unless a list says otherwise. These lists match exact words:

- `grammar`: function words such as "the" and "very". A pair may span a few of them.
- `negation`, `excess`, `positive` and `negative`: the qualifiers. The words of each list share one
  stem, so "poor service" and "service was terrible" are the same phrase.
- `scarcity`: pairs of words that act as a negation: "too little".
- `subjects`: words that must not be dropped with a `vague` word of the same stem: "booking".

These match by stem:

- `predicates`: words that state a fault or a merit, so that the model need not confirm it.
- `partial`: words that are informative only in a pair: "stopped working".
- `vague`: stop words. Its paragraphs hold other function words, emotions, and words that fit any
  review ("product", "yesterday", "bought").
- `vague_pairs`: pairs that name no subject: "send back".
- `synonyms`: sets of words that count as the first.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import snowballstemmer

LANGUAGES = ("english", "german", "french", "spanish", "italian", "dutch", "portuguese")
# Pseudo-stems, each named for its list.
GRAMMAR, STOP = "<grammar>", "<vague>"
NEGATION, EXCESS, POSITIVE, NEGATIVE = "<negation>", "<excess>", "<positive>", "<negative>"
QUALIFIERS = (NEGATION, EXCESS, POSITIVE, NEGATIVE)
_POSTVERBAL_NEGATION_LANGUAGES = ("german", "french", "dutch")  # "marche pas"


@dataclass(frozen=True)
class Lexicon:
    """Immutable, so that all threads share one instance for each language."""

    stem_overrides: dict[str, str]  # By word.
    canonical_stems: dict[str, str]  # By stem: its first synonym, or `STOP`.
    predicate_stems: frozenset[str]
    pair_only_stems: frozenset[str]
    non_final_stems: frozenset[str]  # These cannot end a pair.
    scarcity_pairs: tuple[str, ...]
    stop_pairs: tuple[str, ...]


@cache
def load_lexicon(language: str) -> Lexicon:
    lists = tomllib.loads((files(__package__) / "words" / f"{language}.toml").read_text("utf-8"))
    stem_word = snowballstemmer.stemmer(language).stemWord

    def stem_words(words: str) -> list[str]:
        return list(map(stem_word, words.split()))

    pseudo_stems = {
        word: stem
        for stem in (STOP, GRAMMAR, *QUALIFIERS)
        for word in lists[stem.strip("<>")].split()
    }
    partial_stems = frozenset(stem_words(lists["partial"]))
    predicate_stems = frozenset(stem_words(lists["predicates"]))
    stop_stems = set(stem_words(lists["vague"])) - partial_stems - predicate_stems
    synonyms = {stem: stems[0] for stems in map(stem_words, lists["synonyms"]) for stem in stems}
    is_postverbal = language in _POSTVERBAL_NEGATION_LANGUAGES
    return Lexicon(
        stem_overrides=pseudo_stems | {word: stem_word(word) for word in lists["subjects"].split()},
        canonical_stems=dict.fromkeys(stop_stems, STOP) | synonyms,
        predicate_stems=frozenset(synonyms.get(stem, stem) for stem in predicate_stems),
        pair_only_stems=partial_stems.union(QUALIFIERS),
        non_final_stems=frozenset([EXCESS] if is_postverbal else [EXCESS, NEGATION]),
        scarcity_pairs=tuple(lists["scarcity"]),
        stop_pairs=tuple(lists["vague_pairs"]),
    )
