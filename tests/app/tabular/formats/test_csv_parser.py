import re

import pytest

from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    get_error_message,
    read_texts,
)
from tests.factories import read_csv


def test_short_rows_and_repeated_headers_are_reported(write_file, capsys):
    assert len(read_texts(EXPORTS_DIRECTORY / "unquoted-line-break.csv")) == 3
    assert re.search(r"2 with fewer cells than the header.*\(row 2, 3\)", capsys.readouterr().err)
    assert read_texts(write_file("id,text\n1,good\nid,text\n2,bad\n")) == ["good", "bad"]
    assert "1 skipped for repeating the header (row 3)" in capsys.readouterr().err


@pytest.mark.parametrize("rows_above", [1, 40])
@pytest.mark.parametrize(
    ("header", "valid_row", "merged_rows"),
    [
        ("text,stars", "ok,3", '"Nice,5\nFine,4\nIt is 12",1'),
        ("id;text", "r1;ok", 'r2;"Nice, but small\r\nr3;It is 12"'),
        ("text,name,at", "ok,Al,2025-01-01", '"Nice,Bo,2025-01-02 10:30\nIt is 12",Cy,2025-01-03'),
    ],
)
def test_parse_rows_rejects_rows_merged_by_stray_quotes(
    header, valid_row, merged_rows, rows_above, write_file
):
    path = write_file("\n".join([header, *[valid_row] * rows_above, merged_rows, valid_row]))
    assert f"line {rows_above + 2} joins several lines" in get_error_message(read_texts, path)
    assert read_texts(path, quotes=False)[-2] == 'It is 12"'
    assert len(read_texts(path, quotes=True)) == rows_above + 2


@pytest.mark.parametrize(
    "text",
    ["Good, but small\nFine", "Good,cheap\nFine", "Paid 12,50\nFine", "Fine\nMay 4, 2021", "Ok\n"],
)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_parse_rows_accepts_multiline_review(text, name, write_file):
    for header, row in (["text", "stars"], [text, "4"]), (["stars", "text"], ["4", text]):
        delimiter = "," if name == "a.csv" else "\t"
        cells = [f'"{cell}"' for cell in row]
        assert read_texts(
            write_file(f"{delimiter.join(header)}\n{delimiter.join(cells)}\n", name)
        ) == [text]


def test_normalize_rows_single_column_blank_line_is_empty_review(write_file, run_predict_file):
    rows = read_csv(run_predict_file(write_file("review\ngood\n\npoor\n\n")))[1:]
    assert [(row[0], row[-1]) for row in rows] == [("good", ""), ("", "empty"), ("poor", "")]


def test_normalize_rows_single_column_keeps_trailing_empty_cells(write_file, run_predict_file):
    assert len(read_csv(run_predict_file(write_file('text\ngood\n""\n""\n')))) == 4


def test_normalize_rows_unnamed_index_column_suggests_header_fix(write_file):
    path = write_file('"text"\t"stars"\n"1"\t"Good"\t5\n', "in.tsv")
    assert "add the missing name to the header" in get_error_message(read_texts, path)


def test_parse_rows_multiline_row_over_limit_raises(write_file, monkeypatch):
    monkeypatch.setattr("starcast.app.tabular.formats.csv_parser.MAX_ROW_CHARS", 100)
    path = write_file("text\n" + "good\n" * 50 + '"' + "a\n" * 60)
    assert "the row on line 52 exceeds the limit" in get_error_message(read_texts, path)
