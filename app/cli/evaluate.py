"""`starcast evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..console import print_status
from ..tabular.options import ReadOptions
from .model_options import (
    CheckpointOption,
    DeviceOption,
    EngineOption,
    StarMixOrAutoOption,
    load_predictor,
    read_model_settings,
)
from .output_path import check_output_path
from .read_options import add_read_options


@add_read_options(labelled=True)
def evaluate(
    input_paths: Annotated[
        list[Path], Argument(metavar="FILE...", help="Reviews with their stars.")
    ],
    checkpoint: CheckpointOption = None,
    baseline_path: Annotated[
        Path | None,
        Option(
            "--against",
            metavar="FILE|shipped",
            help="An older model to compare with. Both get --star-mix, or else the file's mix.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the metrics as JSON.")] = False,
    report_path: Annotated[
        Path | None, Option("--report", metavar="FILE.html", help="Also write an HTML report.")
    ] = None,
    star_mix: StarMixOrAutoOption = None,
    device: DeviceOption = None,
    engine: EngineOption = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Measure a model on reviews whose stars are known, or compare two models."""
    from starcast.model.evaluation.evaluator import evaluate_model

    from ..reports import evaluation as reports
    from ..tabular.dataset_reader import read_reviews

    if report_path:
        check_output_path(report_path, "report", [*input_paths, checkpoint, baseline_path])
    reviews = read_reviews(input_paths, read_options)
    predictor = load_predictor(checkpoint, device, engine, star_mix, allow_auto=True)
    baseline = None
    if baseline_path:
        baseline = load_predictor(baseline_path, device, engine, star_mix, allow_auto=True)
    evaluation = evaluate_model(
        predictor,
        reviews.join_title_and_text(),
        reviews.stars,
        baseline=baseline,
        star_mix=read_model_settings(star_mix=star_mix).star_mix,
    )
    if as_json:
        print_status(reports.format_mix_source(evaluation))
        print(reports.serialize_evaluation(evaluation, reviews))
    else:
        print(reports.format_evaluation(evaluation, reviews))
    if suggestion := reports.suggest_star_mix(evaluation):
        print_status(suggestion)
    if report_path:
        reports.write_report(report_path, evaluation, reviews, input_paths)
        print_status(f"Wrote {report_path}")
