"""`python -m benchmarks FILE [PART...]`"""

import pkgutil
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.workload import Workload
from starcast.app.cli.runner import run_cli
from starcast.model.checkpoint import resolve_checkpoint_path
from starcast.model.engines import resolve_device
from starcast.model.errors import ParameterError, StarcastError

# Each function is imported on use, so that a part needs and loads only its own baselines.
_PARTS = {
    "engines": "engines:benchmark_engines",
    "host": "host_time:benchmark_host_time",
    "texts": "text_kinds:benchmark_text_kinds",
    "overhead": "serving:benchmark_overhead",
    "servers": "server_comparison:benchmark_servers",
    "workers": "serving:benchmark_workers",
    "routes": "serving:benchmark_routes",
    "start": "startup:benchmark_startup",
    "overload": "overload:benchmark_overload",
    "bulk": "commands:benchmark_bulk",
    "streaming": "commands:benchmark_streaming",
    "summaries": "commands:benchmark_summaries",
    "scaling": "commands:benchmark_scaling",
    "features": "features:benchmark_features",
    "training": "torch_baseline:benchmark_training",
    "torch": "torch_baseline:benchmark_torch_engine",
    "fidelity": "quantization_error:benchmark_fidelity",
    "speed": "throughput:benchmark_throughput",
    "accuracy": "accuracy:benchmark_accuracy",
}
_GPU_PARTS = ["torch", "training", "overhead", "routes", "bulk", "fidelity", "speed", "accuracy"]
_MIN_REVIEW_COUNT = 1024

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@cli.command()
def run_benchmarks(
    reviews_path: Annotated[
        Path, Argument(metavar="FILE", help=f"At least {_MIN_REVIEW_COUNT:,} reviews with stars.")
    ],
    parts: Annotated[list[str] | None, Argument(help=f"Any of {', '.join(_PARTS)}.")] = None,
    checkpoint_path: Annotated[
        Path | None, Option("--checkpoint", help="The model. By default the shipped one.")
    ] = None,
    classic_checkpoint_path: Annotated[
        Path | None, Option("--classic", help="A checkpoint of the classic preset, to measure too.")
    ] = None,
    evaluation_paths: Annotated[
        list[Path] | None, Option("--also", help="More files to measure accuracy on.")
    ] = None,
    training_paths: Annotated[
        list[Path] | None, Option("--train", help="Files to train fastText on.")
    ] = None,
    chart_path: Annotated[
        Path | None, Option("--chart", help="Write a chart of accuracy against throughput.")
    ] = None,
    device: Annotated[str, Option(metavar="cpu|cuda|cuda:N")] = "cpu",
    seconds: Annotated[int, Option(min=1, max=60, help="The duration of each measurement.")] = 3,
) -> None:
    """Benchmark Starcast and its baselines, and print the tables of docs/benchmarks.md."""
    device, _ = resolve_device(device, "auto")
    parts = parts or (list(_PARTS) if device == "cpu" else _GPU_PARTS)
    if unknown_parts := set(parts) - set(_PARTS):
        raise StarcastError(f"PART must be one of {', '.join(_PARTS)}, got {min(unknown_parts)}")
    if chart_path and not {"speed", "accuracy"} <= set(parts):
        raise ParameterError("chart_path", chart_path, "requires the parts speed and accuracy")
    if not shutil.which("wrk"):
        raise StarcastError("the benchmarks require wrk: apt-get install wrk")
    with TemporaryDirectory(prefix="starcast-") as temp_directory:
        workload = Workload(
            reviews_path,
            Path(temp_directory),
            seconds,
            device,
            resolve_checkpoint_path(checkpoint_path),
            classic_checkpoint_path,
            tuple(evaluation_paths or ()),
            tuple(training_paths or ()),
        )
        if (review_count := len(workload.texts)) < _MIN_REVIEW_COUNT:
            raise StarcastError(
                f"{reviews_path} must have at least {_MIN_REVIEW_COUNT:,} reviews, "
                f"got {review_count:,}"
            )
        results = {
            part: pkgutil.resolve_name(f"benchmarks.{_PARTS[part]}")(workload) for part in parts
        }
    if chart_path:
        from benchmarks.chart import draw_chart

        draw_chart(chart_path, results["speed"], results["accuracy"])


if __name__ == "__main__":
    run_cli(cli)
