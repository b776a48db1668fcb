"""Phrase-by-phrase translation of English reviews with a model-written glossary.

The output is ungrammatical. It still teaches the student the sentiment of product vocabulary,
which the native reviews hardly cover.
"""

import csv
import random
import re
from pathlib import Path

import pandas as pd

LANGUAGES = {
    "de": "German",
    "fr": "French",
    "es": "Spanish",
    "it": "Italian",
    "nl": "Dutch",
    "pt": "Portuguese",
}
DATA_DIRECTORY = Path(__file__).with_name("data")
_MAX_PHRASE_TOKENS = 6
_TOKEN_PATTERN = re.compile(r"\w+(?:['./]\w+)*|\S")
_EMPTY_TRANSLATION = "_"

Glossary = dict[tuple[str, ...], list[str]]  # English tokens -> alternative translations.


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)


def read_data_file(file_name: str) -> pd.DataFrame:
    return read_tsv(DATA_DIRECTORY / file_name)


def read_glossary(language: str) -> Glossary:
    table = read_data_file("glossary.tsv")
    return {
        tuple(_TOKEN_PATTERN.findall(phrase)): [
            "" if translation == _EMPTY_TRANSLATION else translation
            for translation in cell.split("|")
        ]
        for phrase, cell in zip(table["en"], table[language], strict=True)
    }


def translate_with_glossary(text: str, glossary: Glossary, rng: random.Random) -> str:
    """Translate by longest match. A word not in `glossary` is dropped with probability 0.5."""
    tokens = _TOKEN_PATTERN.findall(text.lower().replace("\u2019", "'"))
    output_tokens = []
    index = 0
    while index < len(tokens):
        for length in range(_MAX_PHRASE_TOKENS, 0, -1):
            if translations := glossary.get(tuple(tokens[index : index + length])):
                output_tokens.append(rng.choice(translations))
                break
        else:
            if not tokens[index].isalpha() or rng.random() < 0.5:
                output_tokens.append(tokens[index])
        index += length
    return " ".join(output_tokens)
