"""`starcast summarize`."""

import json
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from starcast.model.errors import ParameterError, StarcastError
from starcast.model.summary.dates import DateOrder, Period, is_date_column, parse_date

from ..console import print_status
from ..tabular.options import ReadOptions
from .model_options import CheckpointOption, DeviceOption, EngineOption, load_predictor
from .output_path import check_output_path
from .read_options import add_read_options

if TYPE_CHECKING:
    from starcast.model.summary.summarizer import ReviewChunk, Summarizer

    from ..tabular.dataset_reader import ReviewBatch


@add_read_options(labelled=True)
def summarize(
    paths: Annotated[
        list[Path], Argument(metavar="FILE...", help="Reviews, with or without stars.")
    ],
    groups: Annotated[
        list[str] | None,
        Option(
            "--by",
            metavar="COLUMN",
            help="Also summarize each value of this column, or each period of its dates. Give a"
            " group column and then a date column for each group's trend.",
        ),
    ] = None,
    period: Annotated[
        Period | None, Option(help="The period of a --by date column.", show_default="month")
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        Option(help="How to read a --by date such as 03/04/2025, if no other date shows it."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write the summary as a web page.")
    ] = None,
    checkpoint: CheckpointOption = None,
    device: DeviceOption = None,
    engine: EngineOption = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Estimate the mean rating of reviews and its trend, and list the complaints and praise."""
    from starcast.model.summary.summarizer import Summarizer

    from ..reports.summary import format_summary, write_report
    from ..tabular.dataset_reader import iter_review_batches

    columns = list(dict.fromkeys(groups or []))
    if len(columns) > 2:
        raise ParameterError("groups", None, "takes at most a group column and a date column")
    if (date_order or period) and not columns:
        raise StarcastError("--date-order and --period need a date column: name it with --by")
    if read_options.scale and not read_options.stars:
        raise StarcastError("--scale needs a column of stars: name it with --stars-column")
    if report:
        check_output_path(report, "report", [*paths, checkpoint])
    read_options = replace(read_options, group=tuple(columns), group_option="--by")
    # A summary estimates the star mix, so STARCAST_STAR_MIX does not apply.
    predictor = load_predictor(checkpoint, device, engine, "auto", allow_auto=True)
    batches = iter_review_batches(paths, read_options)
    first_batches = list(islice(batches, 1))
    batches = chain(first_batches, batches)
    if any(_has_dates_first(columns, batch) for batch in first_batches):
        columns.reverse()
        batches = (replace(batch, group_columns=batch.group_columns[::-1]) for batch in batches)
    summarizer = Summarizer(
        predictor,
        columns[0] if columns else "",
        has_dates=len(columns) == 2,
        period=period or "month",
        date_order=date_order,
    )
    row_map = _RowMap()
    with closing(summarizer):
        try:
            summarizer.add_chunks(_plan_chunks(summarizer, batches, row_map))
            summary = summarizer.build_summary()
        except ParameterError as error:
            if error.parameter == "dates":
                message = error.format_message(f"the date column {columns[1]!r}")
                raise StarcastError(f"{message}. Give the date column's --by last") from error
            raise
    print(
        json.dumps(summary, default=vars)
        if as_json
        else format_summary(summary, row_map.format_rows)
    )
    if summary.count and summary.mean_stars is None:
        print_status(
            "No review could be rated: check --text-column, and the languages that the model reads"
        )
    if (date_order or period) and not summary.periods:
        print_status(f"No trend: column {columns[-1]!r} has no dates")
    if report:
        write_report(report, summary, paths, row_map.format_rows)
        print_status(f"Wrote {report}")


class _RowMap:
    """Maps input indices to the files' row numbers, stored as runs of consecutive rows."""

    def __init__(self) -> None:
        self.row_count = 0
        self._paths: list[Path] = []
        self._starts = array("q")
        self._offsets = array("q")  # The row number minus the index.

    def add(self, path: Path, row_numbers: Sequence[int]) -> None:
        is_new_file = self._paths[-1:] != [path]
        for index, row_number in enumerate(row_numbers, self.row_count):
            if is_new_file or row_number - index != self._offsets[-1]:
                self._paths.append(path)
                self._starts.append(index)
                self._offsets.append(row_number - index)
                is_new_file = False
        self.row_count += len(row_numbers)

    def format_rows(self, indices: Sequence[int]) -> str:
        runs = [(bisect_right(self._starts, index) - 1, index) for index in indices]
        has_several_files = self._paths[0] != self._paths[-1]
        return "; ".join(
            (f"{path} rows " if has_several_files else "rows ")
            + ", ".join(str(index + self._offsets[run]) for run, index in file_runs)
            for path, file_runs in groupby(runs, lambda item: self._paths[item[0]])
        )


def _has_dates_first(columns: list[str], batch: ReviewBatch) -> bool:
    """Whether only the first `--by` is named as dates, and the second has mostly other labels."""
    if list(map(is_date_column, columns)) != [True, False]:
        return False
    labels = batch.group_columns[1]
    return 2 * sum(bool(parse_date(label, False)) for label in labels) <= sum(map(bool, labels))


def _plan_chunks(
    summarizer: Summarizer, batches: Iterable[ReviewBatch], row_map: _RowMap
) -> Iterator[ReviewChunk]:
    from rich.console import Console

    with Console(stderr=True).status("Reading") as status:
        for batch in batches:
            row_map.add(batch.path, batch.row_numbers)
            groups, dates, *_ = *batch.group_columns, None, None
            yield from summarizer.plan_chunks(
                batch.texts, groups, dates, batch.stars, source=str(batch.path)
            )
            status.update(f"{row_map.row_count:,} rows")
