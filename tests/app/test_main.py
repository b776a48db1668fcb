"""`starcast.app.main:app` under plain uvicorn."""

import os
import re
import subprocess
import sys

import httpx
import pytest

from starcast import StarcastError
from starcast.app import main
from tests.servers import wait_until

UVICORN_COMMAND = [sys.executable, "-m", "uvicorn", "starcast.app.main:app", "--port", "0"]


def test_uvicorn_serves_app_with_settings_from_environment(small_checkpoint_path, tmp_path):
    log_path = tmp_path / "log"
    env = os.environ | {
        "STARCAST_CHECKPOINT": str(small_checkpoint_path),
        "STARCAST_API_KEY": "sesame",
        "STARCAST_ACCESS_LOG": "true",
    }
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(UVICORN_COMMAND, env=env, stderr=log_file) as process,
    ):
        try:
            url = wait_until(lambda: re.search(r"http://127.0.0.1:\d+", log_path.read_text()))[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                assert client.post("/predict", json={"text": "good"}).status_code == 401
                client.headers["Authorization"] = "Bearer sesame"
                assert client.post("/predict", json={"text": "good"}).status_code == 200
        finally:
            process.terminate()
    assert log_path.read_text().count('"logger": "starcast.access"') == 2


def test_app_is_built_on_access_and_not_on_import(monkeypatch):
    assert "app" not in vars(main)
    monkeypatch.setenv("STARCAST_MAX_TEXTS", "many")
    with pytest.raises(StarcastError, match="STARCAST_MAX_TEXTS"):
        _ = main.app
