"""The `starcast` entry point."""

import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from .evaluate import evaluate
from .predict import predict
from .runner import run_cli
from .serve import serve
from .summarize import summarize
from .train import train

cli = typer.Typer(
    help="Turn the text of a review into 1 to 5 stars.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (serve, predict, summarize, evaluate, train):
    cli.command()(command)


@cli.callback(invoke_without_command=True)
def _print_version(
    is_requested: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if is_requested:
        print(f"starcast {version('starcast')}")
        raise typer.Exit


def main() -> NoReturn:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    # On Windows, Typer expands wildcards, which would turn the review "*****" into file names.
    run_cli(cli, expand_wildcards=sys.argv[1] != "predict")
