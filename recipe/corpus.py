"""Reads the review files, holds sources out, and draws star-balanced samples."""

import random
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from recipe.glossary import read_data_file
from starcast.model.types import Float64Array, Int64Array

# The base model trained on these domains. Each value is the domain's fraction of a sample.
BASE_DOMAIN_WEIGHTS = {
    "products": 0.42,
    "restaurants": 0.14,
    "apps": 0.14,
    "books": 0.09,
    "hotels": 0.09,
    "films": 0.04,
    "games": 0.03,
    "music": 0.03,
    "clothing": 0.02,
}
# The domains with the fewest reviews gain the most from new combinations of their sentences.
SPLICE_DOMAIN_WEIGHTS = {"books": 0.4, "films": 0.25, "music": 0.15, "products": 0.2}
NEW_DOMAIN_WEIGHTS = {
    "education": 0.22,
    "employers": 0.15,
    "films": 0.15,
    "services": 0.19,
    "travel": 0.14,
    "support": 0.03,  # Its scores are noisy.
    "health": 0.07,
    "attractions": 0.05,
}
ALL_DOMAIN_WEIGHTS = BASE_DOMAIN_WEIGHTS | {
    domain: weight / 3 for domain, weight in NEW_DOMAIN_WEIGHTS.items()
}

# No model trains on these sources, so they measure generalization.
HELD_OUT_SOURCES = [
    "DataScientest-Studio/nov25_bde_satisfaction_client",
    "JBradachi/tp-nlp",
    "JahnaviCh25/AmazonFoodDine_Sentiment_Analysis",
    "adaly6/Sentiment",
    "akanksha2300/sentiment-analysis",
    "harshaneelhg/Online-Doctor-Reviews-Analysis",
    "lucadigennaro85/Data_Scientest_Project_apr24-stellantis-SupplyChain",
    "maria23p/NLP_ProyectoFinal",
    "marielledado/german-coffee-reviews",
    "pnppl1/apr25_bde_int_supply",
    "terror/mcgill.courses",
    "tmtuong/Indeed-Review-Sentiment-Regconition-Model",
]
# Each of these is the only source of its subject, so only a fifth of its rows are held out.
_PARTLY_HELD_OUT_SOURCES = [
    "DhivyaShri1385/flipkart-csat-prediction",
    "PVidyadhar/Detection-of-Fraud-apps-using-Sentiment-Analysis",
    "datajourneyaditya/Airline-Intelligence-Review",
    "jlgelsey/BDCC-Lab1-",
]
_CLAUSE_END = re.compile(r"(?<=[.!?])\s+|\n+|(?<=[,;]) (?=but |and |so |however )")


def read_corpus(paths: Sequence[Path]) -> pd.DataFrame:
    """Read the rated rows of Parquet files with `text`, `title`, `stars`, `domain` and `source`.

    A row without a `language` is English. An unrated row gets its stars from model-labels.tsv, if
    that lists it.
    """
    reviews = pd.concat(map(pd.read_parquet, paths), ignore_index=True)
    reviews = reviews.reindex(columns=["text", "title", "stars", "domain", "source", "language"])
    reviews = reviews.astype({"title": "str", "language": "str"})
    model_labels = dict(read_data_file("model-labels.tsv").to_numpy().tolist())
    reviews["stars"] = [
        stars or model_labels.get(_compute_checksum(text), 0)
        for text, stars in zip(reviews["text"], reviews["stars"], strict=True)
    ]
    return reviews[reviews["stars"] > 0].fillna({"title": "", "language": "en"})


def find_labelled_clauses(reviews: pd.DataFrame) -> pd.DataFrame:
    """Return the `text`, `language` and `stars` of each clause that clause-labels.tsv lists.

    That file identifies a clause by its review's checksum and its index. 0 stars means no opinion.
    """
    keyed = reviews[["text", "language"]].assign(crc32=reviews["text"].map(_compute_checksum))
    matches = keyed.drop_duplicates("crc32").merge(read_data_file("clause-labels.tsv"))
    texts = [
        "".join(split_clauses(text)[index : index + 1])  # Empty after a checksum collision.
        for text, index in zip(matches["text"], matches["clause"], strict=True)
    ]
    return matches.assign(text=texts)


def is_held_out(reviews: pd.DataFrame) -> pd.Series[bool]:
    """Return True for each row that training must not read."""
    candidates = reviews.loc[reviews["source"].isin(_PARTLY_HELD_OUT_SOURCES), "text"]
    selected = candidates[[_compute_checksum(text) % 5 == 0 for text in candidates]]
    return reviews["source"].isin(HELD_OUT_SOURCES) | reviews.index.isin(selected.index)


def compute_sampling_weights(
    reviews: pd.DataFrame, domain_weights: dict[str, float]
) -> Float64Array:
    """Return weights under which each source has its five stars equally often.

    Within a domain, a source's weight is the square root of its size. Other domains get 0.
    """
    source_size = reviews.groupby(["domain", "source"])["stars"].transform("size")
    star_size = reviews.groupby(["domain", "source", "stars"])["stars"].transform("size")
    weights = np.sqrt(source_size) / np.maximum(star_size, source_size / 25)
    weights /= weights.groupby(reviews["domain"]).transform("sum")
    return np.asarray(weights * reviews["domain"].map(domain_weights).fillna(0), np.float64)


def sample_indices(weights: Float64Array, count: int, rng: np.random.Generator) -> Int64Array:
    """Draw up to `count` indices without replacement (Efraimidis and Spirakis, 2006)."""
    candidates = np.flatnonzero(weights)
    keys = rng.exponential(size=len(candidates)) / weights[candidates]
    return candidates[np.argsort(keys)[:count]]


def split_clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text.strip())


def sample_excerpt(text: str, rng: random.Random) -> str:
    """Return a run of one to three clauses of `text`."""
    clauses = split_clauses(text)
    start = rng.randrange(len(clauses))
    return " ".join(clauses[start : start + rng.choice([1, 1, 1, 2, 3])])


def _compute_checksum(text: str) -> int:
    return zlib.crc32(text.encode())
