"""Duration and peak memory of the CLI commands on large files."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil

from benchmarks.server_launcher import STARCAST_COMMAND
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_seconds
from benchmarks.workload import Workload
from starcast.app.tabular.io import write_table
from starcast.app.tabular.table import Chunk, Table, infer_arrow_type

_BULK_ROW_COUNT = 1_000_000
_STREAMING_ROW_COUNTS = 500_000, 5_000_000
_SHORT_TEXT_CHARS = 80
# The row count and the maximum text length of each file.
_SUMMARY_FILES = {"Short": (400_000, _SHORT_TEXT_CHARS), "Whole": (80_000, None)}
_GROUP_SIZE = 250
_EVALUATION_ROW_COUNTS = 20_000, 200_000
_FINE_TUNING_ROW_COUNTS = 2000, 20_000
_POLL_SECONDS = 0.02


class ResourceUsage(NamedTuple):
    seconds: float  # Includes the command's start-up.
    peak_rss_mb: float


def benchmark_bulk(workload: Workload) -> None:
    input_path = _write_review_file(workload, _BULK_ROW_COUNT)
    predictor = workload.load_predictor()
    texts = workload.sample_texts(1 << 16)
    seconds = measure_median_seconds(lambda: predictor.predict(texts), workload.seconds)
    memory_throughput = len(texts) / seconds
    usage = _predict_file(workload, input_path)
    file_throughput = _BULK_ROW_COUNT / usage.seconds
    print_table(
        f"A CSV of {_BULK_ROW_COUNT:,} rows",
        ["Seconds", "Peak MB", "Reviews a second", "Times `Predictor.predict` in memory"],
        [[*usage, file_throughput, file_throughput / memory_throughput]],
    )


def benchmark_streaming(workload: Workload) -> None:
    def measure_row(suffix: str) -> list[object]:
        usages = [
            _predict_file(workload, _write_review_file(workload, count, suffix, _SHORT_TEXT_CHARS))
            for count in _STREAMING_ROW_COUNTS
        ]
        throughput = _STREAMING_ROW_COUNTS[-1] / usages[-1].seconds
        return [suffix, *(usage.peak_rss_mb for usage in usages), throughput]

    print_table(
        f"Reviews truncated to {_SHORT_TEXT_CHARS} characters",
        ["Format", *(f"Peak MB, {n:,} rows" for n in _STREAMING_ROW_COUNTS), "Rows a second"],
        map(measure_row, ["csv", "jsonl", "parquet"]),
    )


def benchmark_summaries(workload: Workload) -> None:
    def measure_rows() -> Iterator[list[object]]:
        for name, (row_count, max_chars) in _SUMMARY_FILES.items():
            path = _write_review_file(workload, row_count, "csv", max_chars, _GROUP_SIZE)
            predict_seconds = _predict_file(workload, path).seconds
            ungrouped = run_starcast(workload, "summarize", path)
            grouped = run_starcast(workload, "summarize", path, "--by", "id")
            ratios = (usage.seconds / predict_seconds for usage in (ungrouped, grouped))
            yield [name, row_count, predict_seconds, *ratios, grouped.peak_rss_mb]

    print_table(
        f"Duration relative to `predict`, with groups of {_GROUP_SIZE} reviews",
        ["Reviews", "Rows", "`predict`, seconds", "`summarize`", "With `--by`", "Peak MB"],
        measure_rows(),
    )


def benchmark_scaling(workload: Workload) -> None:
    output_path = workload.temp_directory / "fine-tuned.safetensors"
    train_options = "--from", workload.checkpoint_path, "--out", output_path

    def measure_rows() -> Iterator[list[object]]:
        for row_count in _EVALUATION_ROW_COUNTS:
            path = _write_review_file(workload, row_count)
            yield ["`evaluate`", row_count, *run_starcast(workload, "evaluate", path)]
        for row_count in _FINE_TUNING_ROW_COUNTS:
            path = _write_review_file(workload, row_count)
            usage = run_starcast(workload, "train", path, *train_options)
            yield ["`train --from`", row_count, *usage]

    print_table("Other commands", ["Command", "Reviews", "Seconds", "Peak MB"], measure_rows())


def run_starcast(
    workload: Workload, *arguments: object, stdin_path: Path = Path(os.devnull)
) -> ResourceUsage:
    """Run a command with the workload's checkpoint and device, and discard its output."""
    command = [*STARCAST_COMMAND, *map(str, arguments), "--device", workload.device]
    environment = os.environ | {"STARCAST_CHECKPOINT": str(workload.checkpoint_path)}
    peak_rss_bytes = 0
    with stdin_path.open("rb") as stdin, TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        with psutil.Popen(
            command, env=environment, stdin=stdin, stdout=subprocess.DEVNULL, stderr=stderr
        ) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak_rss_bytes = max(peak_rss_bytes, process.memory_info().rss)
                time.sleep(_POLL_SECONDS)
        if process.returncode:
            stderr.seek(0)
            raise RuntimeError(f"starcast {arguments[0]} failed:\n{stderr.read()}")
    return ResourceUsage(time.perf_counter() - start_time, peak_rss_bytes / 1e6)


def write_columns(path: Path, batches: Iterable[Mapping[str, Sequence[Any]]]) -> None:
    """Write batches of named columns as one file, in the format of the suffix of `path`."""
    batches = iter(batches)
    first_batch = next(batches)
    column_types = [infer_arrow_type({type(column[0])}) for column in first_batch.values()]
    column_lists = (list(batch.values()) for batch in chain([first_batch], batches))
    chunks = (Chunk(range(len(columns[0])), columns) for columns in column_lists)
    write_table(path, Table(list(first_batch), column_types, chunks))


def _write_review_file(
    workload: Workload,
    row_count: int,
    suffix: str = "csv",
    max_chars: int | None = None,
    rows_per_id: int = 1,
) -> Path:
    """Repeat the workload's reviews up to `row_count` rows."""
    texts = [text[:max_chars] for text in workload.texts]
    id_count = row_count // rows_per_id

    def generate_batches() -> Iterator[dict[str, list[Any]]]:
        for start in range(0, row_count, len(texts)):
            ids = [row % id_count for row in range(start, min(start + len(texts), row_count))]
            stars = workload.reviews.stars[: len(ids)]
            yield {"id": ids, "text": texts[: len(ids)], "stars": stars}

    path = workload.temp_directory / f"reviews.{suffix}"
    write_columns(path, generate_batches())
    return path


def _predict_file(workload: Workload, input_path: Path) -> ResourceUsage:
    output_path = input_path.with_stem("predictions")
    return run_starcast(workload, "predict", "--input", input_path, "--output", output_path)
