import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starcast.app.tabular.io import read_table
from starcast.app.tabular.options import ReadOptions
from starcast.app.tabular.table import MAX_CHUNK_BYTES
from tests.app.tabular.readers import (
    ADDED_COLUMNS,
    get_error_message,
    read_texts,
)
from tests.factories import read_csv


def test_write_table_preserves_metadata_and_out_of_range_values(tmp_path, run_predict_file):
    times = pa.array([[2**62]], pa.list_(pa.timestamp("us")))
    input_path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"text": ["good"], "seen": times}, metadata={"shop": "7"}), input_path)
    assert pq.read_schema(run_predict_file(input_path, "out.parquet")).metadata[b"shop"] == b"7"
    assert "only as Parquet" in get_error_message(run_predict_file, input_path, "out.jsonl")


def test_write_table_preserves_column_types(tmp_path, run_predict_file):
    table = pa.table(
        {
            "text": pa.array(["good", None]).dictionary_encode(),
            "at": pa.array([1, 2], pa.timestamp("ns", "UTC")),
            "n": pa.array([[1], []], pa.list_(pa.int8())),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    output = pq.read_table(run_predict_file(tmp_path / "in.parquet", "out.parquet"))
    assert output.drop_columns(ADDED_COLUMNS) == pq.read_table(tmp_path / "in.parquet")
    assert (
        read_csv(run_predict_file(tmp_path / "in.parquet"))[1][1]
        == "1970-01-01 00:00:00.000000001Z"
    )


def test_duration_column_keeps_unit_in_csv(tmp_path, run_predict_file):
    durations = pa.array([3_600_000], pa.duration("ms"))
    pq.write_table(pa.table({"text": ["Good"], "waited": durations}), tmp_path / "in.parquet")
    assert read_csv(run_predict_file(tmp_path / "in.parquet"))[1][1] == "1:00:00"


@pytest.mark.parametrize(
    "timestamps",
    [
        pa.array([datetime(9999, 12, 31), datetime(1, 1, 1), None]),
        pa.array([1_000_000_001, -1, None], pa.timestamp("ns")),
    ],
    ids=["far", "nanoseconds"],
)
def test_int96_timestamps_are_unchanged(timestamps, tmp_path, run_predict_file):
    nested = pa.ListArray.from_arrays([0, 1, 2, 3], timestamps)
    table = pa.table({"text": ["good"] * 3, "at": timestamps, "history": nested})
    pq.write_table(
        table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    output = pq.read_table(run_predict_file(tmp_path / "in.parquet", "out.parquet"))
    assert output["at"] == table["at"]
    assert output["history"].combine_chunks().flatten() == timestamps


def test_write_table_extends_spark_schema_and_keeps_field_properties(tmp_path, run_predict_file):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    spark_field = {
        "name": "text",
        "type": "string",
        "nullable": False,
        "metadata": {"comment": "a"},
    }
    field = pa.field("text", pa.string(), False, {"PARQUET:field_id": "7", "unit": "prose"})
    schema = pa.schema([field], {key: json.dumps({"type": "struct", "fields": [spark_field]})})
    pq.write_table(pa.table([["good"]], schema=schema), tmp_path / "in.parquet")
    output_path = run_predict_file(tmp_path / "in.parquet", "out.parquet")
    assert pq.read_schema(output_path).field(0).equals(field, check_metadata=True)
    first_field, *added_fields = json.loads(pq.read_metadata(output_path).metadata[key])["fields"]
    assert first_field == spark_field
    assert [item["name"] for item in added_fields] == ADDED_COLUMNS
    assert [item["type"] for item in added_fields] == ["long", "double", "double", "string"]


def create_repeated_text(count):
    return pa.DictionaryArray.from_arrays([0] * count, ["a" * 1_000_000])


@pytest.mark.parametrize(
    "write_options",
    [
        {"store_schema": True},
        {"store_schema": False},
        {"use_dictionary": False},
    ],
)
def test_read_table_repeated_long_text_is_chunked_by_bytes(write_options, tmp_path):
    pq.write_table(
        pa.table({"text": create_repeated_text(40)}), tmp_path / "in.parquet", **write_options
    )
    with read_table(tmp_path / "in.parquet", ReadOptions()) as table:
        row_counts = [len(chunk.row_numbers) for chunk in table.chunks]
    assert sum(row_counts) == 40
    assert (max(row_counts) - 1) * 1_000_000 < MAX_CHUNK_BYTES


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_read_table_delta_encoded_long_text_is_split(encoding, tmp_path):
    path = tmp_path / "in.parquet"
    table = pa.table({"text": create_repeated_text(40)})
    pq.write_table(table, path, use_dictionary=False, column_encoding=encoding, store_schema=False)
    with read_table(path, ReadOptions()) as table:
        row_counts = [len(chunk.row_numbers) for chunk in table.chunks]
    assert max(row_counts) < sum(row_counts) == 40


def test_read_table_row_over_limit_raises(tmp_path):
    cells = pa.ListArray.from_arrays([0, 5000], create_repeated_text(5000))
    pq.write_table(
        pa.table({"text": ["good"], "notes": cells}), tmp_path / "in.parquet", store_schema=False
    )
    assert "exceed the limit" in get_error_message(read_texts, tmp_path / "in.parquet")


INT64 = st.integers(-(2**63), 2**63 - 1)
VALUES_BY_TYPE = {
    pa.int64(): INT64,
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.binary(): st.binary(),
    pa.large_string(): st.text(),
    pa.string_view(): st.text(),
    pa.dictionary(pa.int8(), pa.string()): st.text(),
    pa.null(): st.none(),
    pa.uuid(): st.binary(min_size=16, max_size=16),
    pa.json_(): st.just("{}"),
    pa.decimal128(20, 2): st.decimals(-(10**17), 10**17, places=2),
    pa.date32(): st.dates(),
    pa.timestamp("ns", "Europe/Paris"): INT64,
    pa.duration("us"): INT64,
    pa.list_(pa.string()): st.lists(st.text(), max_size=2),
    pa.map_(pa.string(), pa.int64()): st.dictionaries(st.text(), INT64, max_size=2),
    pa.struct({"a": pa.string(), "b": pa.bool_()}): st.fixed_dictionaries(
        {"a": st.text(), "b": st.booleans()}
    ),
}


@settings(max_examples=20)
@given(
    rows=st.lists(
        st.tuples(*(st.none() | values for values in VALUES_BY_TYPE.values())),
        min_size=2,
        max_size=3,
    ),
    row_group_size=st.integers(1, 3),
)
def test_write_table_any_cell_round_trips(rows, row_group_size, run_predict_file, tmp_path_factory):
    columns = zip(VALUES_BY_TYPE, zip(*rows, strict=True), strict=True)
    arrays = {
        f"column{index}": pa.array(cells, dtype) for index, (dtype, cells) in enumerate(columns)
    }
    input_path = tmp_path_factory.mktemp("input") / "in.parquet"
    pq.write_table(pa.table({"text": ["good"] * len(rows), **arrays}), input_path, row_group_size)
    expected = pq.read_table(input_path).unify_dictionaries()
    output = pq.read_table(run_predict_file(input_path, "out.parquet")).unify_dictionaries()
    assert output.drop_columns(ADDED_COLUMNS) == expected


def test_write_table_row_groups_with_distinct_dictionaries_round_trip(tmp_path, run_predict_file):
    schema = pa.schema({"text": pa.dictionary(pa.int8(), pa.string())})
    texts = [f"good {'very ' * index}" for index in range(200)]
    with pq.ParquetWriter(tmp_path / "in.parquet", schema) as writer:
        for group in texts[:100], [], texts[100:]:
            writer.write_table(pa.table({"text": group}, schema))
    output = pq.read_table(run_predict_file(tmp_path / "in.parquet", "out.parquet"))
    assert output["text"].to_pylist() == texts
