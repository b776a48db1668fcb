import gzip

import pytest

from starcast import StarcastError
from starcast.app.cli.output_path import check_output_path
from starcast.model.checkpoint import SHIPPED_CHECKPOINT_PATH
from tests import factories
from tests.servers import DATA_DIRECTORY

# Each output's kind and file name, with the content of a previous output.
OUTPUTS = [
    ("report", "out.html", b"<!doctype html>\n<html>"),
    ("checkpoint", "out.safetensors", b"\x02\0\0\0\0\0\0\0{}"),
    ("table", "out.csv", b"text\ngood\n"),
    ("table", "out.csv.gz", gzip.compress(b"text\ngood\n", mtime=0)),
    ("table", "out.parquet", b"PAR1\x15\x04"),
    ("table", "out.xlsx", (DATA_DIRECTORY / "exports/typed.xlsx").read_bytes()),
]


@pytest.mark.parametrize(("kind", "name", "own_content"), OUTPUTS, ids=[o[1] for o in OUTPUTS])
def test_check_output_path_accepts_only_empty_or_same_type(kind, name, own_content, tmp_path):
    path = tmp_path / name
    for content in [b"", *(content for _, _, content in OUTPUTS)]:
        path.write_bytes(content)
        if content in (b"", own_content):
            check_output_path(path, kind)
        else:
            with pytest.raises(StarcastError, match="not in the output's format"):
                check_output_path(path, kind)


@pytest.mark.parametrize(
    "command", ["summarize --report", "evaluate --report", "train --from shipped --out"]
)
def test_command_with_reviews_as_output_keeps_them(command, reviews_path, run_failing_command):
    other_path = factories.write_csv(reviews_path.with_name("other.csv"), [("Good", 4)])
    assert "exists and is not" in run_failing_command(*command.split(), other_path, reviews_path)
    assert factories.read_csv(other_path)[1] == ["Good", "4"]


@pytest.mark.parametrize("command", ["summarize --report", "evaluate --report"])
def test_command_with_configured_checkpoint_as_output_fails(
    command, small_checkpoint_path, reviews_path, run_failing_command, monkeypatch
):
    monkeypatch.setenv("STARCAST_CHECKPOINT", str(small_checkpoint_path))
    message = run_failing_command(*command.split(), small_checkpoint_path, reviews_path)
    assert "exists and is not" in message


def test_predict_output_linked_to_input_fails(reviews_path, run_failing_command):
    link_path = reviews_path.with_name("link.csv")
    link_path.symlink_to(reviews_path)
    options = "--input", reviews_path, "--output", link_path
    assert "also an input" in run_failing_command("predict", *options)


def test_evaluate_report_over_baseline_fails(
    reviews_path, small_checkpoint_path, run_failing_command
):
    options = "--against", small_checkpoint_path, "--report", small_checkpoint_path
    assert "also an input" in run_failing_command("evaluate", reviews_path, *options)


def test_evaluate_replaces_previous_report(reviews_path, run_command):
    report_path = reviews_path.with_name("report")
    for _ in range(2):
        assert "Wrote" in run_command("evaluate", reviews_path, "--report", report_path).stderr


def test_check_output_path_shipped_checkpoint_fails():
    with pytest.raises(StarcastError):
        check_output_path(SHIPPED_CHECKPOINT_PATH, "checkpoint")


@pytest.mark.parametrize(
    ("name", "expected"), [("", "not a regular file"), ("absent/out.csv", "create the directory")]
)
def test_check_output_path_unwritable_location_fails(name, expected, tmp_path):
    with pytest.raises(StarcastError, match=expected):
        check_output_path(tmp_path / name, "table")
