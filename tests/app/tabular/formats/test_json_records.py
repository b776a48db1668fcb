import gzip
import json
import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starcast.app.cli.predict_file import predict_file
from starcast.app.tabular.options import ReadOptions
from tests.app.tabular.readers import (
    ADDED_COLUMNS,
    EXPORTS_DIRECTORY,
    get_error_message,
    read_texts,
)

JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.sampled_from(["NaN", "\ud83d", 10**40]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
JSON_NUMBERS = st.from_regex(
    r"-?[1-9][0-9]{0,25}(\.[0-9]{1,25})?([eE][+-]?[0-9]{1,3})?", fullmatch=True
)


def test_write_table_preserves_source_records(write_file, run_predict_file):
    records = [
        {"text": "=good \ud83d", "id": 2**70, "tags": ["a", {"b": None}]},
        {"id": "007", "text": None, "late": 1.5},
    ]
    input_path = write_file("\n".join(map(json.dumps, records)), "in.jsonl")
    output = json.loads(run_predict_file(input_path, "out.json").read_text())
    assert [{k: v for k, v in row.items() if k not in ADDED_COLUMNS} for row in output] == records
    assert pq.read_table(run_predict_file(input_path, "out.parquet"))["id"].to_pylist() == [
        str(2**70),
        "007",
    ]


def test_nested_keys_stay_nested_in_json_and_are_dotted_in_parquet(run_predict_file):
    input_path = EXPORTS_DIRECTORY / "takeout.json"
    output = json.loads(run_predict_file(input_path, "out.json").read_text())
    input_records = [
        {key: value for key, value in row.items() if key not in ADDED_COLUMNS} for row in output
    ]
    assert input_records == json.loads(input_path.read_text())["features"]
    assert pq.read_table(run_predict_file(input_path, "out.parquet"))[
        "properties.Star Rating"
    ].to_pylist() == [
        5,
        1,
        3,
    ]


def test_write_table_non_finite_numbers_give_valid_json(tmp_path, run_predict_file):
    row = {"text": "good", "a": math.inf, "b": [-math.inf, math.nan], "c": Decimal("9.50")}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "in.parquet")
    line = run_predict_file(tmp_path / "in.parquet", "out.jsonl").read_text()
    output = json.loads(line, parse_constant=pytest.fail)
    assert (output["a"], output["b"], output["c"]) == ("Infinity", ["-Infinity", None], 9.5)


@settings(max_examples=20)
@given(values=st.lists(JSON_VALUES, min_size=5, max_size=8))
def test_write_table_any_json_value_round_trips(values, shipped_predictor, tmp_path_factory):
    directory = tmp_path_factory.mktemp("values")
    records = [{"text": "good", "value": [value]} for value in values]
    (directory / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    predict_file(shipped_predictor, directory / "in.jsonl", directory / "out.json", ReadOptions())
    output = json.loads((directory / "out.json").read_bytes())
    assert repr([record["value"][0] for record in output]) == repr(values)


def test_write_table_nan_literal_becomes_null(write_file, run_predict_file):
    input_path = write_file(
        '{"text": "good", "a": NaN}\n{"text": "bad", "a": -Infinity}\n', "in.jsonl"
    )
    output = json.loads(
        run_predict_file(input_path, "out.json").read_text(), parse_constant=pytest.fail
    )
    assert [record["a"] for record in output] == [None, "-Infinity"]


@settings(max_examples=20)
@given(
    numbers=st.lists(JSON_NUMBERS, min_size=4, max_size=8),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_ending=st.sampled_from(["\n", "\r\n"]),
)
def test_write_table_any_number_literal_round_trips(
    numbers, encoding, line_ending, run_predict_file, tmp_path_factory
):
    prefixes = [f'{{"text":"good","a":{number},"b":{{"c":[{number}]}}' for number in numbers]
    input_path = tmp_path_factory.mktemp("input") / "in.jsonl"
    input_path.write_bytes(
        "".join(f"{prefix}}}{line_ending}" for prefix in prefixes).encode(encoding)
    )
    lines = run_predict_file(input_path, "out.jsonl").read_text().splitlines()
    assert [line.partition(',"predicted_stars"')[0] for line in lines] == prefixes


def test_numbers_beyond_float64_become_strings_in_parquet(write_file, run_predict_file):
    path = write_file(
        '{"text": "good", "a": 12345678901234567.89, "b": 1e400, "c": 9.50}', "in.jsonl"
    )
    [row] = pq.read_table(run_predict_file(path, "out.parquet")).to_pylist()
    assert (row["a"], row["b"], row["c"]) == ("12345678901234567.89", "1e400", 9.5)


def test_write_table_preserves_object_under_prediction_key(write_file, run_predict_file):
    path = write_file('{"text": "Loved it", "predicted_stars": {"old": 2}}', "in.jsonl")
    record = json.loads(run_predict_file(path, "out.jsonl").read_text())
    assert (record["predicted_stars"], record["predicted_stars_2"]) == ({"old": 2}, 5)


def test_read_table_compressed_document_over_limit_raises(write_file):
    content = gzip.compress(b"[\n") + gzip.compress(b'{"text": "good"},\n' * 100_000) * 40
    assert "decompress the file" in get_error_message(read_texts, write_file(content, "in.json.gz"))


def test_read_table_deep_nesting_raises(write_file):
    path = write_file('{"text": "good", "a": ' + "[" * 500_000, "in.jsonl")
    assert "recursion limit" in get_error_message(read_texts, path)
