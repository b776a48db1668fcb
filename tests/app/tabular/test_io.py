import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starcast.app.tabular.io import read_table
from starcast.app.tabular.options import ReadOptions
from tests.app.tabular.readers import (
    ADDED_COLUMNS,
    EXPORTS_DIRECTORY,
    SHAPES_DIRECTORY,
    get_error_message,
    read_pairs,
    read_texts,
)
from tests.factories import read_csv, write_csv

EXPECTED_REVIEWS = json.loads((SHAPES_DIRECTORY / "expected.json").read_text())
APP_REVIEWS = ["Simple and quick.", "Crashes every time.", "Does the job."]


@pytest.mark.parametrize("path", sorted(SHAPES_DIRECTORY.glob("*")), ids=lambda path: path.name)
def test_read_table_each_layout_returns_same_reviews_or_raises(path, run_predict_file):
    expected_errors = {
        "ambiguous-two-texts": "'pros', 'cons', 'rating': name one with --text-column",
        "ambiguous-zero-to-four": "from 0 to 4",
        "ambiguous-ten-point": "to 10",
        "semicolon-cp1252": "--encoding cp1252",
    }
    if path.stem in expected_errors:
        assert expected_errors[path.stem] in get_error_message(read_pairs, path)
        return
    assert read_pairs(path) == [
        (row["text"], row["stars"]) for row in EXPECTED_REVIEWS if row["text"]
    ]
    header, *rows = read_csv(run_predict_file(path))
    assert header[-4:] == ADDED_COLUMNS
    assert all(
        row[-1] == "empty"
        for row, review in zip(rows, EXPECTED_REVIEWS, strict=True)
        if not review["text"]
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "the file is empty"),
        ("a.csv", "Details,Values\ntext,stars\ngood,5\n", "If row 2 is the header"),
        ("a.csv", "text,review\na,b\n", "could each be the text"),
        ("a.csv", "id,answer\n1,Awful\n2,Content.\n3,fine\n", "no text column was detected"),
        ("a.tsv", 'Nice 12" pan\t5\nBad\t1\n', "add a header row"),
        ("a.tsv", 'text\tstars\n"Nice\t5\nIt is 12"\t1\n', "line 2 joins several lines"),
        ("a.csv", 'text,stars\nfine,3\n"Nice,5\nBad,1\n', 'line 3 has a stray "'),
        ("a.csv", "text,stars\nNice, but small,4\n", "row 2 has 3 cells"),
        ("a.csv", b"text\n" + b"good\n" * 9000 + b"caf\xe9\n", "is not utf-8 text"),
        ("a.csv", "text\ngood\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"good\n" * 9000)[:-9], "truncated"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": \n', "line 3 is not valid JSON"),
        ("a.json", '["good"]', "row 1 is not a JSON object"),
        ("a.json", '[{"text": ["good"]}]', "lists or objects"),
        ("a.parquet", "text\ngood\n", "another format"),
        ("a.xlsx", "text\ngood\n", "another format"),
        ("a.pdf", "text\ngood\n", "unsupported file extension"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_predict_file_invalid_input_raises_and_preserves_output(
    name, content, cause, write_file, run_predict_file
):
    existing_path = write_file("earlier", "out.csv")
    assert cause in get_error_message(run_predict_file, write_file(content, name), existing_path)
    assert existing_path.read_text() == "earlier"
    assert not list(existing_path.parent.glob(".starcast*"))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "data-row-like-a-header.csv",
            {"text": "message"},
            ["Loved it", "Awful", "Great", "Broke at once"],
        ),
        ("product-title.csv", {}, ["Good book", "Did not work", ""]),
        ("review-count.csv", {}, ["Loved it", "Awful"]),
        ("play-console.csv", {}, ["Simple and quick.", "Crashes every time I open it.", ""]),
        (
            "play-console.csv",
            {"encoding": "cp1252"},
            ["Simple and quick.", "Crashes every time I open it.", ""],
        ),
        ("starts-with-a-quote.tsv", {}, ['"Great" is not the word, it is awful', "Fine"]),
        ("app-store.json", {}, APP_REVIEWS),
        ("app-store.json", {"text": "content.label"}, APP_REVIEWS),
        ("takeout.json", {}, APP_REVIEWS),
        ("steam.json", {}, APP_REVIEWS),
    ],
)
def test_read_table_real_export_returns_reviews(name, options, expected):
    assert read_texts(EXPORTS_DIRECTORY / name, **options) == expected


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.json", "out.parquet", "out.xlsx"])
@pytest.mark.parametrize(
    "input_path", ["tab-in-a-cell.csv", "starts-with-a-quote.tsv", "takeout.json"]
)
def test_write_table_output_is_readable(input_path, name, run_predict_file):
    assert read_texts(run_predict_file(EXPORTS_DIRECTORY / input_path, name)) == read_texts(
        EXPORTS_DIRECTORY / input_path
    )


def test_write_table_follows_symbolic_link(write_file, run_predict_file, tmp_path):
    target = write_file("earlier", "latest")
    (tmp_path / "out.csv").symlink_to(target)
    assert run_predict_file(write_file("text\ngood\n"), tmp_path / "out.csv").is_symlink()
    assert target.read_text().startswith("text,predicted_stars")


def test_read_table_unknown_extension_names_file_once(write_file):
    message = get_error_message(read_texts, write_file(b"", "old.xls"))
    assert message.count("old.xls") == 1
    assert "save it as" in message


def test_read_table_named_pipe_raises_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "in.csv")
    assert "a pipe" in get_error_message(read_texts, tmp_path / "in.csv")


@pytest.mark.parametrize(
    "name", ["out.csv", "out.tsv.gz", "out.json", "out.jsonl.gz", "out.parquet"]
)
@settings(max_examples=20)
@given(
    texts=st.lists(st.text(" ab,;\t'\"\n\r\u2028é😀\\").map("x".__add__), min_size=4, max_size=12)
)
def test_write_table_each_format_keeps_rows_aligned(
    name, texts, shipped_predictor, run_predict_file, tmp_path_factory
):
    input_path = write_csv(
        tmp_path_factory.mktemp("input") / "in.csv", enumerate(texts), ["id", "text"]
    )
    expected_stars = shipped_predictor.predict_batch(texts).stars.tolist()
    with read_table(run_predict_file(input_path, name), ReadOptions()) as table:
        [chunk] = table.chunks
        assert list(chunk.get_cells(1)) == texts
        assert [int(stars or 0) for stars in chunk.get_cells(2)] == expected_stars


@pytest.mark.parametrize(
    ("name", "marker", "offset"),
    [
        ("table.parquet", b"PAR1", -4),  # The length of the footer.
        ("workbook.xlsx", b"PK\x01\x02", 6),  # The zip version that a member needs.
    ],
)
def test_read_table_corrupt_metadata_names_file(name, marker, offset, write_file):
    content = bytearray((SHAPES_DIRECTORY / name).read_bytes())
    content[content.rindex(marker) + offset] ^= 0x70
    path = write_file(bytes(content), name)
    assert get_error_message(read_texts, path).startswith(str(path))
