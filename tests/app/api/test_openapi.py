import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from starcast.app.main import create_app
from starcast.app.settings import Settings
from starcast.model.predictions import Reason


def get_key_structure(value):
    """Return the keys of a JSON value at every depth. A list is represented by its first item."""
    if isinstance(value, dict):
        # Whether these lists are empty depends on the model.
        keys = value.keys() - {"complaints", "praise"}
        return {key: get_key_structure(value[key]) for key in keys}
    return [get_key_structure(item) for item in value[:1]] if isinstance(value, list) else None


def test_description_lists_languages_reasons_and_configured_limits():
    app = create_app(Settings(max_texts=77, max_text_chars=1234))
    description = app.openapi()["info"]["description"]
    for expected in ["English", "Portuguese", "| 77 |", "1,234", "8,388,608", *get_args(Reason)]:
        assert expected in description


def test_operations_suit_client_generators(server):
    document = server.http.get("/openapi.json").json()
    ids = [each["operationId"] for item in document["paths"].values() for each in item.values()]
    assert len(set(ids)) == len(ids)
    assert {"predict", "explain", "summarize", "get_info"} <= set(ids)
    for schema in document["components"]["schemas"].values():
        assert not ("properties" in schema and schema.keys() & {"oneOf", "anyOf"})


def test_example_responses_match_responses_to_example_requests(server):
    document = server.http.get("/openapi.json").json()
    operations = {path: item["post"] for path, item in document["paths"].items() if "post" in item}
    examples = {}
    for path, operation in operations.items():
        request = operation["requestBody"]["content"]["application/json"]["example"]
        examples[path] = operation["responses"]["200"]["content"]["application/json"]["example"]
        actual = server.http.post(path, json=request).json()
        assert get_key_structure(examples[path]) == get_key_structure(actual)

    *ratings, abstention = examples["/predict"]["predictions"]
    assert abstention == {"stars": None, "reason": "empty"}
    for rating in [*ratings, examples["/explain"]]:
        assert sum(rating["probabilities"]) == pytest.approx(1)
        assert rating["probabilities"][rating["stars"] - 1] == rating["confidence"]
    summary = examples["/summarize"]
    assert np.dot(summary["star_mix"], range(1, 6)) == pytest.approx(summary["mean_stars"])


def test_schemathesis_finds_no_error_or_schema_mismatch(server, tmp_path):
    # These routes have constraints between fields, such as between a tensor's shape and its data,
    # which their schemas do not express.
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-path = ["/v2/models/starcast/infer", "/summarize", "/hf"]\n'
        "checks.positive_data_acceptance.enabled = false\n"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    options = ["--seed", "1", "--max-examples", "25", "--suppress-health-check", "too_slow"]
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
