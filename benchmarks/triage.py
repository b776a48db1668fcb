"""Prints the tables in docs/triage.md: `python -m benchmarks.triage FILE...`."""

from pathlib import Path

import numpy as np
import typer

from starcast import Predictor
from starcast.app.cli.runner import run_cli
from starcast.app.tabular.dataset_reader import read_reviews
from starcast.app.tabular.options import ReadOptions

_THRESHOLDS = [0.1, 0.2, 0.3, 0.5, 0.7]
_SHOP_MIX = np.array([10, 5, 8, 17, 60]) / 100  # The fractions of 1 to 5 stars in a typical shop.
_HEADER = ["Rule", "1-2 stars flagged", "3 stars", "4-5 stars", "Shop: flagged", "Shop: precision"]

cli = typer.Typer(add_completion=False)


@cli.command()
def measure_thresholds(input_paths: list[Path], checkpoint: Path | None = None) -> None:
    """For each file of labelled reviews, print the fraction of each class that a rule flags."""
    predictor = Predictor.load(checkpoint)
    for path in input_paths:
        reviews = read_reviews([path], ReadOptions(title="none"))
        labels = np.array(reviews.stars)
        predictions = predictor.predict_batch(reviews.texts)
        scores = predictions.probabilities[:, :2].sum(axis=1)
        rules = {f"Score at least {threshold}": scores >= threshold for threshold in _THRESHOLDS}
        rules["`predicted_stars` at most 2"] = predictions.stars <= 2
        unrated_fraction = 1 - predictions.rated.mean()
        print(f"\n{path.name}: model {predictor.id}, {unrated_fraction:.1%} unrated and flagged\n")
        print(f"| {' | '.join(_HEADER)} |\n|{' --- |' * len(_HEADER)}")
        for name, is_match in rules.items():
            is_flagged = is_match | ~predictions.rated
            shop_fractions = _SHOP_MIX * [is_flagged[labels == s].mean() for s in range(1, 6)]
            fractions = [
                *(is_flagged[mask].mean() for mask in (labels <= 2, labels == 3, labels >= 4)),
                shop_fractions.sum(),
                shop_fractions[:2].sum() / shop_fractions.sum(),
            ]
            print(f"| {name} | {' | '.join(f'{fraction:.1%}' for fraction in fractions)} |")


if __name__ == "__main__":
    run_cli(cli)
