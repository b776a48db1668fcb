import json
import re
import shlex

import pytest

from tests.app.tabular.readers import (
    get_error_message,
    read_pairs,
    read_texts,
)
from tests.factories import read_csv

REVIEWS = [{"text": "Loved it", "stars": 5}, {"text": "Awful thing", "stars": 1}]
EXPECTED_PAIRS = [("Loved it", 5), ("Awful thing", 1)]


@pytest.mark.parametrize(
    "document",
    [
        {"data": {"reviews": [{"text": "good"}, {"text": "bad"}], "link": [{"href": "a"}]}},
        {"text": {"0": "good", "1": "bad"}, "stars": {"0": 5, "1": 1}},
        {"0": {"text": "good"}, "1": {"text": "bad"}},
        [{"text": "good", "reply": None}, {"text": "bad", "reply": {"text": "Sorry"}}],
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_find_arrays_locates_nested_records(document, indent, write_file):
    assert read_texts(write_file(json.dumps(document, indent=indent), "a.json")) == ["good", "bad"]


def test_multiple_arrays_require_sheet_option(write_file):
    path = write_file(
        json.dumps({"ios": [{"text": "good"}], "android": [{"text": "bad"}]}), "a.json"
    )
    assert "'ios', 'android': name one with --sheet" in get_error_message(read_texts, path)
    assert read_texts(path, sheet="android") == ["bad"]


@pytest.mark.parametrize(
    "document",
    [
        {"text": ["Loved it", "Awful thing"], "stars": [5, 1]},
        {"columns": ["text", "stars"], "index": [0, 1], "data": EXPECTED_PAIRS},
        {
            "data": [
                {"attributes": {"body": text, "rating": stars}} for text, stars in EXPECTED_PAIRS
            ]
        },
    ],
)
def test_find_arrays_reads_pandas_and_app_store_layouts(document, write_file):
    assert read_pairs(write_file(json.dumps(document), "in.json")) == EXPECTED_PAIRS


def test_find_arrays_keeps_pandas_index(write_file, run_predict_file):
    path = write_file(json.dumps({"text": {"801": "Good", "17": "Bad"}}), "in.json")
    assert [row[:2] for row in read_csv(run_predict_file(path))[1:]] == [
        ["801", "Good"],
        ["17", "Bad"],
    ]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([{"reviews": [review]} for review in REVIEWS]),
        json.dumps({"products": [{"reviews": [review]} for review in REVIEWS]}),
        "\n".join(json.dumps({"reviews": page}) for page in [[], REVIEWS[:1], REVIEWS[1:]]),
    ],
)
def test_nested_reviews_are_read_with_suggested_sheet(content, write_file):
    path = write_file(content, "in.json")
    [sheet] = shlex.split(re.search(r"--sheet ('.*?')", get_error_message(read_pairs, path))[1])
    assert read_pairs(path, sheet=sheet) == EXPECTED_PAIRS


def test_top_level_text_beside_array_requires_sheet_option(write_file):
    document = {"text": "All our reviews", "items": [{"message": "Awful thing"}] * 2}
    assert "name one with --sheet" in get_error_message(
        read_texts, write_file(json.dumps(document), "in.json")
    )


@pytest.mark.parametrize(
    "document", [[REVIEWS[:1], [], REVIEWS[1:]], [[REVIEWS]], {"pages": [REVIEWS[:1], REVIEWS[1:]]}]
)
def test_find_arrays_flattens_array_of_arrays(document, write_file):
    assert read_pairs(write_file(json.dumps(document), "in.json")) == EXPECTED_PAIRS


def test_find_arrays_reads_records_keyed_by_ids_when_some_have_no_digit(write_file):
    document = {key: {"text": key} for key in ["-Nx7aB", "-NqWeR", "-Nz42c"]}
    assert read_texts(write_file(json.dumps(document), "in.json")) == list(document)
