import json
import os
import subprocess
import sys
from importlib.metadata import version
from types import SimpleNamespace

from tests import factories


def test_main_version_option_prints_version(run_command):
    assert run_command("--version").stdout == f"starcast {version('starcast')}\n"


def test_main_on_windows_expands_wildcards_except_for_predict(run_command, tmp_path, monkeypatch):
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        factories.write_csv(tmp_path / name, [("Excellent", 5)])
    assert len(run_command("predict", "*****").stdout.splitlines()) == 1
    assert json.loads(run_command("evaluate", "*.csv", "--json").stdout)["count"] == 2


def test_main_import_skips_large_libraries():
    script = (
        "import sys, starcast.app.cli.main, starcast.app.process.server;"
        "print(*{'numba', 'pyarrow', 'fastapi', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
