"""`python -m benchmarks.summaries FILE...` prints the figures of docs/summaries.md."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow.dataset
import typer
from typer import Argument, Option

from starcast import Predictor, StarcastError
from starcast.app.cli.runner import run_cli
from starcast.model.predictions import PredictionBatch
from starcast.model.summary.mean_estimator import (
    PRIOR_BIAS,
    Z_SCORE,
    Histogram,
    encode_outcomes,
    estimate_mean,
)
from starcast.model.summary.summarizer import summarize
from starcast.model.summary.trends import Change, detect_change
from starcast.model.types import Float64Array, Int64Array

STARS = np.arange(1, 6)
MIXES = {
    "Shop-like": [8, 5, 7, 15, 65],
    "Angry": [55, 15, 10, 8, 12],
    "Uniform": [20, 20, 20, 20, 20],
    "J-shaped": [30, 5, 5, 8, 52],
}
# The wordings of each planted complaint, and the keywords that identify it in the list.
PLANTED_COMPLAINTS = [
    (["The zipper broke after two days."], ["zipper"]),
    (["There was mold in the lid.", "Found mold inside!", "It had mold on it."], ["mold"]),
    (["The coupon code was rejected at checkout."], ["coupon", "checkout", "rejected"]),
    (["I was charged twice.", "They charged my card twice and never answered."], ["charged"]),
    (["The hinge squeaks badly.", "The hinge came off.", "My hinge is crooked."], ["hinge"]),
]
SOURCE_SIZE_RANGE = (500, 3000)  # A smaller source is skipped, and a larger one is sampled.
SET_SIZE = 1500
LABEL_COUNT = 150
TREND_SIZE = 500
TRIAL_COUNT = 30  # For each source.

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Source:
    name: str
    texts: list[str]
    stars: Int64Array
    batch: PredictionBatch

    def take(self, rows: Int64Array) -> PredictionBatch:
        batch = self.batch
        reasons = [batch.reasons[row] for row in rows]
        return PredictionBatch(batch.table[rows], reasons, batch.logits[rows], batch.calibration)

    def draw_rows(self, count: int, mix: Float64Array | None = None) -> Int64Array:
        """Draw with replacement, to `mix` or else to the source's own mix."""
        weights = np.ones(len(self.stars))
        if mix is not None:
            weights = mix[self.stars - 1] / np.bincount(self.stars)[self.stars]
        return rng.choice(len(weights), count, p=weights / weights.sum())

    def tilt_mix(self, mean: float) -> Float64Array:
        """Return the source's mix, exponentially tilted to have `mean`."""
        mixes = compute_mix(self.stars) * np.exp(np.outer(np.linspace(-3, 3, 1201), STARS))
        mixes /= mixes.sum(axis=1, keepdims=True)
        return np.asarray(mixes[np.abs(mixes @ STARS - mean).argmin()])


def compute_mix(stars: Int64Array) -> Float64Array:
    return np.bincount(stars, minlength=6)[1:] / len(stars)


def read_sources(predictor: Predictor, paths: list[Path], names: list[str]) -> list[Source]:
    condition = pyarrow.dataset.field("stars") > 0
    if names:
        condition &= pyarrow.dataset.field("source").isin(names)
    tables = [
        pyarrow.dataset.dataset(path).to_table(["text", "stars", "source"], filter=condition)
        for path in paths
    ]
    table = pyarrow.concat_tables(tables, promote_options="permissive")
    labels = table["source"].to_numpy()
    if missing := set(names) - set(labels):
        raise StarcastError(f"the files have no source {min(missing)}")
    min_size, max_size = SOURCE_SIZE_RANGE
    sources = []
    for name in sorted(set(labels)):
        rows = table.take(rng.permutation(np.flatnonzero(labels == name))[:max_size])
        if len(rows) >= min_size:
            texts = rows["text"].to_pylist()
            stars = rows["stars"].to_numpy().astype(np.int64)
            sources.append(Source(name, texts, stars, predictor.predict_batch(texts)))
    if not sources:
        raise StarcastError(f"no source has {min_size} reviews")
    return sources


def print_table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |")


def measure_allowances(sources: list[Source]) -> None:
    rows, mean_errors, mix_errors = [], [], []
    for source in sources:
        estimate = estimate_mean(source.batch)
        stars = source.stars[source.batch.rated]
        mean_errors.append((estimate.mean_stars or np.nan) - stars.mean())
        mix_errors.append(np.abs(np.array(estimate.star_mix) - compute_mix(stars)).max())
        plain_error = source.batch.expected_stars[source.batch.rated].mean() - stars.mean()
        errors = [f"{error:+z.2f}" for error in (mean_errors[-1], plain_error)]
        rows.append([source.name, f"{stars.mean():.2f}", *errors, f"{mix_errors[-1]:.2f}"])
    header = ["Source", "True mean", "Error", "Error of a plain average", "Worst share's error"]
    print_table("Bias on each source's rated reviews", header, rows)
    for name, errors_by_source in ("MEAN", mean_errors), ("MIX", mix_errors):
        print(f"{name}_ALLOWANCE = {Z_SCORE * np.sqrt(np.mean(np.square(errors_by_source))):.3f}")


def measure_intervals(sources: list[Source]) -> None:
    rows = []
    for size, label_count in (3, 0), (20, 0), (100, 0), (SET_SIZE, 0), (SET_SIZE, LABEL_COUNT):
        trials = []
        for source in sources * TRIAL_COUNT:
            sample = source.draw_rows(size)
            stars = source.stars[sample]
            estimate = estimate_mean(source.take(sample), stars * (np.arange(size) < label_count))
            if estimate.mean_stars and estimate.interval:
                low, high = estimate.interval
                error = abs(estimate.mean_stars - stars.mean())
                trials.append((high - low, error, low <= source.stars.mean() <= high, error <= 0.1))
        width, error, coverage, accurate_fraction = np.array(trials).mean(axis=0)
        figures = f"{width:.2f}", f"{coverage:.0%}", f"{error:.3f}", f"{accurate_fraction:.0%}"
        rows.append([f"{size:,}", label_count, *figures])
    header = ["Reviews", "Labels", "Width", "Coverage", "Mean error", "Within 0.1 stars"]
    print_table("The interval and the error, in stars", header, rows)


def measure_mix_gains(sources: list[Source]) -> None:
    rows = []
    for name, mix in MIXES.items():
        gains = []
        for source in sources:
            sample = source.draw_rows(SET_SIZE, np.array(mix, float))
            batch, stars = source.take(sample), source.stars[sample]
            adjusted = batch.with_star_mix(estimate_mean(batch).star_mix or mix)
            gains.append(100 * (np.mean(adjusted.stars == stars) - np.mean(batch.stars == stars)))
        rows.append([name, ",".join(map(str, mix)), f"{np.mean(gains):+z.1f}"])
    print_table("`--star-mix auto`", ["Mix", "Percent", "Points of exact accuracy gained"], rows)


def simulate_change(source: Source, decline: float, later_month_count: int) -> Change | None:
    earlier_mean = float(np.clip(source.stars.mean() + decline / 2, 2, 4.7))
    months = rng.integers(12, size=TREND_SIZE)
    is_later = months >= 12 - later_month_count
    outcomes = np.empty(TREND_SIZE, np.int64)
    for mask, mean in (~is_later, earlier_mean), (is_later, earlier_mean - decline):
        sample = source.draw_rows(int(mask.sum()), source.tilt_mix(mean))
        outcomes[mask] = encode_outcomes(source.take(sample))
    periods = {
        str(month): Counter(outcomes[months == month].tolist()) for month in np.unique(months)
    }
    return detect_change(Histogram(*periods.values()), PRIOR_BIAS, periods)


def measure_changes(sources: list[Source]) -> None:
    rows = []
    for decline, month_count in (0.5, 6), (0.5, 3), (0, 6):
        trials = [
            (change.is_decline, change.interval[0] > 0, low <= -decline <= high)
            for source in sources * 2 * TRIAL_COUNT
            if (change := simulate_change(source, decline, month_count))
            for low, high in [change.interval]
        ]
        rows.append([decline, month_count, *(f"{rate:.0%}" for rate in np.mean(trials, axis=0))])
    header = ["Decline", "Later months", "Flagged worse", "Flagged better", "Coverage"]
    print_table(f"A change in {TREND_SIZE} reviews over 12 months", header, rows)


def measure_complaints(predictor: Predictor, sources: list[Source]) -> None:
    """Plant every complaint in each source, as it is and with mostly angry reviews."""
    for name, mix in ("own", None), ("angry", np.array(MIXES["Angry"], float)):
        hits = []
        for source in sources:
            if len(source.texts) < SET_SIZE:
                continue
            texts = [source.texts[row] for row in source.draw_rows(SET_SIZE, mix)]
            rows = rng.choice(SET_SIZE, (len(PLANTED_COMPLAINTS), SET_SIZE // 50), replace=False)
            for (wordings, _), planted_rows in zip(PLANTED_COMPLAINTS, rows, strict=True):
                for row in planted_rows:
                    texts[row] = f"{texts[row].rstrip(' .')}. {rng.choice(wordings)}"
            listed = " ".join(theme.phrase for theme in summarize(predictor, texts).complaints)
            hits.append([any(map(listed.count, keywords)) for _, keywords in PLANTED_COMPLAINTS])
        print(f"\nPlanted in 2% of the {name} mix: {np.sum(hits)} of {np.size(hits)} listed")
        print(f"By complaint: {np.sum(hits, axis=0)}")


def measure_cpu_time(predictor: Predictor, sources: list[Source]) -> None:
    texts = [text for source in sources for text in source.texts]
    groups = np.arange(len(texts)) // TREND_SIZE

    def time_call(func: Callable[..., object], *args: object) -> float:
        start_time = time.process_time()
        func(*args)
        return time.process_time() - start_time

    predict_seconds = time_call(predictor.predict, texts)
    for name, labels in ("no groups", None), (f"groups of {TREND_SIZE}", groups):
        ratio = time_call(summarize, predictor, texts, labels) / predict_seconds
        print(f"\nCPU time for {len(texts):,} reviews with {name}: {ratio:.1f} times `predict`")


@cli.command()
def run_benchmark(
    paths: Annotated[list[Path], Argument(help="Parquet with the columns text, stars and source.")],
    source: Annotated[
        list[str] | None, Option(help="A source that the model has not seen. By default all.")
    ] = None,
    checkpoint: Annotated[Path | None, Option(help="By default the shipped model.")] = None,
    estimates: Annotated[bool, Option(help="Measure the mean, the mix and the change.")] = True,
    complaints: Annotated[bool, Option(help="Measure the recall of planted complaints.")] = True,
    timing: Annotated[bool, Option(help="Compare the CPU time with that of predict.")] = False,
) -> None:
    """Derive the error allowances, and measure the intervals, the change and the complaints."""
    predictor = Predictor.load(checkpoint, threads=1)
    sources = read_sources(predictor, paths, source or [])
    print(f"Model {predictor.id}, {len(sources)} sources")
    if estimates:
        for measure in measure_allowances, measure_intervals, measure_mix_gains, measure_changes:
            measure(sources)
    if complaints:
        measure_complaints(predictor, sources)
    if timing:
        measure_cpu_time(predictor, sources)


if __name__ == "__main__":
    run_cli(cli)
