import os
import signal
import subprocess
import sys

import pytest

SCRIPT_TEMPLATE = """
import signal
from pathlib import Path
from typing import Annotated

import typer

from starcast.app.cli.runner import run_cli
from starcast.model.errors import ParameterError
from starcast.model.runtime.atomic_file import atomic_write

cli = typer.Typer()

@cli.command()
def run_statements(
    source: Annotated[str, typer.Option("--from")] = "",
    stop_words: Annotated[str, typer.Option("--stopwords")] = "",
):
    {statements}

signal.signal(signal.SIGHUP, signal.{sighup_handler})
run_cli(cli)
"""


def run_script(statements, sighup_handler="SIG_DFL", **kwargs):
    script = SCRIPT_TEMPLATE.format(statements=statements, sighup_handler=sighup_handler)
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **kwargs)


@pytest.mark.parametrize(
    "command",
    [
        "predict --input a.csv --output c.csv --input=b.csv",
        "predict good --checkpoint a --checkpoint b",
        "evaluate a.csv --quotes --no-quotes",
        "train a.csv --out m --epochs 1 --epochs 2",
        "serve --checkpoint missing --checkpoint absent",
    ],
)
def test_run_cli_repeated_single_value_option_fails(command, run_failing_command):
    assert "is given 2 times" in run_failing_command(*command.split())


def test_run_cli_parameter_error_names_flags():
    process = run_script('raise ParameterError("source", "`source`", "excludes `stop_words`")')
    assert process.stderr == "starcast: --from excludes --stopwords (got '`source`')\n"
    assert process.returncode == 1


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_run_cli_signal_removes_temporary_files(signal_number, tmp_path):
    statements = f"with atomic_write(Path('out')): signal.raise_signal({signal_number})"
    assert run_script(statements, cwd=tmp_path).returncode == 128 + signal_number
    assert not list(tmp_path.iterdir())


def test_run_cli_under_nohup_ignores_sighup():
    assert run_script("signal.raise_signal(signal.SIGHUP)", "SIG_IGN").returncode == 0


def test_run_cli_cp1252_stdout_escapes_emoji():
    process = run_script(
        "print('good \\U0001f600')", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert process.stdout == "good \\U0001f600\n"
