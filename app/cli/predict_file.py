"""Rates a file: each input row is written with the prediction columns appended."""

from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from rich.console import Console

from starcast.model.predictions import PredictionBatch
from starcast.model.predictor import Predictor
from starcast.model.star_mix import StarMix, format_star_mix
from starcast.model.summary.mean_estimator import MeanEstimator

from ..console import format_count, format_histogram, print_status
from ..tabular.columns import deduplicate_name, find_columns
from ..tabular.io import read_table, write_table
from ..tabular.options import ReadOptions
from ..tabular.table import Chunk
from ..tabular.text_columns import TextColumns

_PREFETCH_CHUNK_COUNT = 3  # Keeps the cores busy while the calling thread reads and writes.


def predict_file(
    predictor: Predictor,
    input_path: Path,
    output_path: Path,
    options: ReadOptions,
    star_mix: StarMix | None = None,
    *,
    include_probabilities: bool = False,
) -> None:
    """Write the rows with their predictions. `star_mix` overrides the predictor's."""
    outcome_counts: Counter[int | str] = Counter()  # By stars, or by reason for unrated rows.
    estimator = MeanEstimator()
    empty_columns = predictor.predict_batch([]).to_columns(include_probabilities)
    with read_table(input_path, options) as table:
        text_columns = TextColumns.from_table(table, options)
        if options.stars:  # Unused, but a misspelled name is still an error.
            find_columns("stars", table.column_names, options)
        text_columns.log_selected_columns(input_path)
        # A JSON object under the key `a` gives the columns `a.b`, and must not be overwritten.
        input_keys = {name.partition(".")[0] for name in table.column_names}
        names = [deduplicate_name(name, input_keys) for name in empty_columns]
        if names != list(empty_columns):
            print_status(f"{input_path} already has prediction columns: adding {', '.join(names)}")

        def iter_output_chunks() -> Generator[Chunk]:
            for chunk, batch in _predict_chunks(predictor, text_columns):
                predictions = batch if star_mix is None else batch.with_star_mix(star_mix)
                estimator.add(predictions)
                stars = predictions.stars.tolist()
                outcome_counts.update(filter(None, [*stars, *predictions.reasons]))
                columns = predictions.to_columns(include_probabilities).values()
                yield replace(chunk, columns=chunk.columns + [array.tolist() for array in columns])

        types = [pa.from_numpy_dtype(array.dtype) for array in empty_columns.values()]
        with closing(iter_output_chunks()) as chunks:  # Clears the progress line before any error.
            output_table = replace(
                table,
                column_names=table.column_names + names,
                column_types=table.column_types + types,
                added_column_count=len(names),
                chunks=chunks,
            )
            write_table(output_path, output_table)

    print_status(f"{output_path}: {format_count(outcome_counts.total(), 'row')}")
    reasons = [outcome for outcome in outcome_counts if isinstance(outcome, str)]
    outcomes: list[int | str] = [5, 4, 3, 2, 1, *reasons]
    labels = ["*" * outcome if isinstance(outcome, int) else outcome for outcome in outcomes]
    print_status(format_histogram(labels, [outcome_counts[outcome] for outcome in outcomes]))
    print_status(estimator.estimate().format_mean())


def estimate_star_mix(predictor: Predictor, input_path: Path, options: ReadOptions) -> str | None:
    """Estimate the file's star distribution. Print and return it in `--star-mix` syntax."""
    estimator = MeanEstimator()
    with read_table(input_path, options, report_warnings=False) as table:
        for _, predictions in _predict_chunks(predictor, TextColumns.from_table(table, options)):
            estimator.add(predictions)
    fractions = estimator.estimate().star_mix
    if fractions is None:
        print_status("No review was rated, so the star mix cannot be estimated")
        return None
    star_mix = format_star_mix(fractions)
    print_status(f"Estimated the star mix from the texts. To reuse it: --star-mix {star_mix}")
    return star_mix


def _predict_chunks(
    predictor: Predictor, text_columns: TextColumns
) -> Iterator[tuple[Chunk, PredictionBatch]]:
    """Yield each chunk with its predictions, in order. A terminal shows the progress."""

    def predict_chunk(chunk: Chunk) -> tuple[Chunk, PredictionBatch]:
        return chunk, predictor.predict_batch(text_columns.get_texts(chunk))

    chunks = text_columns.table.chunks
    executor = ThreadPoolExecutor(min(predictor.threads, _PREFETCH_CHUNK_COUNT))
    with Console(stderr=True).status("Reading") as status, executor:
        for chunk, batch in executor.map(predict_chunk, chunks, buffersize=_PREFETCH_CHUNK_COUNT):
            status.update(f"Row {chunk.row_numbers[-1]:,}")
            yield chunk, batch
