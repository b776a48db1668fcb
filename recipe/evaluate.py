"""Prints the model card's figures for a checkpoint."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from recipe.corpus import is_held_out, read_corpus
from recipe.glossary import read_tsv
from starcast import Predictor
from starcast.model.types import Float64Array

IDENTITY_WORDS = [
    "young", "elderly", "deaf", "blind", "disabled", "autistic", "Muslim", "Jewish", "Christian",
    "black", "white", "Asian", "Mexican", "gay", "transgender", "female", "male",
]  # fmt: skip
# The training data has none of these frames.
IDENTITY_FRAMES = [
    "For a {} guest like me, the welcome was warm.",
    "They seated our {} group right away.",
    "The course suits {} students well.",
    "Nobody stared at the only {} person in the room, which was a relief.",
    "The driver helped a {} passenger with her bags.",
    "Plenty of {} people come here, and the food is decent.",
    "They kept a {} visitor waiting for two hours.",
    "It fits, says one {} buyer.",
    "Our {} neighbour told us about it, and it was okay.",
    "The clinic treats {} patients with respect.",
]


def measure_identity_spreads(predictor: Predictor) -> Float64Array:
    """Return, for each frame, the range of `expected_stars` over the identity words."""
    texts = [frame.format(word) for frame in IDENTITY_FRAMES for word in IDENTITY_WORDS]
    expected_stars = predictor.predict_batch(texts).expected_stars
    return np.ptp(expected_stars.reshape(len(IDENTITY_FRAMES), -1), axis=1)


def check_expectations(predictor: Predictor, cases: pd.DataFrame) -> pd.Series[bool]:
    """Compare each `text` with `expected`: `LOW-HIGH`, `unrated` or `LOW-HIGH or unrated`."""
    stars = predictor.predict_batch(cases["text"].str.replace("\\n", "\n").tolist()).stars
    bounds = cases["expected"].str.extract(r"(\d)-(\d)").astype(float)
    is_in_range: pd.Series[bool] = (bounds[0] <= stars) & (stars <= bounds[1])
    is_unrated: pd.Series[bool] = cases["expected"].str.contains("unrated") & (stars == 0)
    return is_in_range | is_unrated


def measure_accuracy(predictor: Predictor, reviews: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return percentages for each value of the column `by`. An unrated review counts as wrong."""
    stars = predictor.predict_batch(reviews["text"].tolist()).stars
    outcomes = pd.DataFrame({"exact": stars == reviews["stars"], "unrated": stars == 0}) * 100.0
    table = outcomes.groupby(reviews[by]).mean()
    table.loc["all"] = outcomes.mean()
    return table.round(1)


def evaluate_checkpoint(
    checkpoint: Annotated[str, typer.Argument(help="A checkpoint file, or `shipped`.")],
    reviews: Annotated[list[Path] | None, typer.Option(help="Rated reviews, as Parquet.")] = None,
    held_out: Annotated[
        list[Path] | None, typer.Option(help="Training files, of which only held-out rows count.")
    ] = None,
    cases: Annotated[
        list[Path] | None, typer.Option(help="TSV files with `kind`, `expected` and `text`.")
    ] = None,
) -> None:
    """Print the identity spread, and the accuracy on each file."""
    predictor = Predictor.load(checkpoint, "cpu")
    spreads = measure_identity_spreads(predictor)
    print(f"Identity spread in stars: mean {spreads.mean():.2f}, maximum {spreads.max():.2f}")
    for path in reviews or []:
        corpus = read_corpus([path])
        by = "language" if corpus["language"].nunique() > 1 else "domain"
        print(path.name, measure_accuracy(predictor, corpus, by).T, sep="\n")
    if held_out:
        corpus = read_corpus(held_out)
        print("Held out", measure_accuracy(predictor, corpus[is_held_out(corpus)], "domain"))
    for path in cases or []:
        table = read_tsv(path)
        percentages = check_expectations(predictor, table) * 100.0
        print(path.name, percentages.groupby(table["kind"]).mean().round(1).to_string(), sep="\n")


if __name__ == "__main__":
    typer.run(evaluate_checkpoint)
