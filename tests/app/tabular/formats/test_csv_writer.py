import csv
import re

import openpyxl
from hypothesis import given
from hypothesis import strategies as st

from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    SHAPES_DIRECTORY,
    read_texts,
)
from tests.factories import read_csv, write_csv


def test_write_table_escapes_formulas(tmp_path, run_predict_file):
    cells = ["=1+1", "+ good!", "-2+3", "@SUM(A1)", "\t=A1", "-5", "+1.5e3", "-1,240.50", "a=b"]
    input_path = write_csv(tmp_path / "in.csv", [[cell, "x"] for cell in cells], ["text", "=head"])
    header, *rows = read_csv(run_predict_file(input_path, "out.tsv"), delimiter="\t")
    assert header[1] == "'=head"
    assert [row[0] for row in rows] == [f"'{cell}" for cell in cells[:5]] + cells[5:]
    column = openpyxl.load_workbook(run_predict_file(input_path, "out.xlsx")).active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in column] == [(cell, "s") for cell in cells]


def test_write_table_tsv_cell_with_tabs_round_trips(tmp_path, run_predict_file):
    cell = "a\tb\tc\td\te\nf"
    assert read_texts(
        run_predict_file(write_csv(tmp_path / "in.csv", [[cell]], ["text"]), "out.tsv")
    ) == [cell]


def test_write_table_preserves_delimiter_and_byte_order_mark(run_predict_file):
    output = run_predict_file(EXPORTS_DIRECTORY / "semicolon-bom.csv").read_text("utf-8")
    assert output.startswith("\ufeffid;preis;text;predicted_stars;")
    assert "\n1;9,50;Loved it café" in output
    for input_path, options in [
        (EXPORTS_DIRECTORY / "play-console.csv", {}),
        (SHAPES_DIRECTORY / "semicolon-cp1252.csv", {"encoding": "cp1252"}),
    ]:
        assert run_predict_file(input_path, **options).read_text("utf-8").startswith("\ufeff")
    assert (
        run_predict_file(SHAPES_DIRECTORY / "clean.csv")
        .read_text("utf-8")
        .startswith("text,stars,")
    )


def test_write_table_reports_escaped_cell_count(run_predict_file, capsys):
    run_predict_file(EXPORTS_DIRECTORY / "goodreads.csv")
    assert re.search("5 cells starting with =.*xlsx, JSON or Parquet", capsys.readouterr().err)


def test_write_table_leaves_signed_amounts_unescaped(tmp_path, run_predict_file):
    cells = ["-", "-$5.00", "-5,00 €", "-1 234,50", "-1\u202f234,50\xa0€"]
    path = write_csv(tmp_path / "in.csv", [["Good", cell] for cell in cells])
    assert [row[1] for row in read_csv(run_predict_file(path))[1:]] == cells


def test_write_table_handles_and_bullets_are_unescaped_only_from_csv(
    tmp_path, write_file, run_predict_file
):
    safe_cells = ["@anna_b", "+44 20 7946 0958", "- Great battery, isn't it.", "-Größe"]
    unsafe_cells = ["=anna", "-A1+B1", "@SUM(A1)", "+cmd|' /C calc'!A0", "\t@anna", "- a\n=b"]
    rows = [["good", cell] for cell in safe_cells + unsafe_cells]
    output_rows = read_csv(run_predict_file(write_csv(tmp_path / "in.csv", rows)))[1:]
    assert [row[1] for row in output_rows] == safe_cells + [f"'{cell}" for cell in unsafe_cells]
    json_path = write_file('{"text": "good", "user": "@anna"}', "in.jsonl")
    assert read_csv(run_predict_file(json_path))[1][1] == "'@anna"


CELLS = st.text(st.sampled_from(" a0,;|\t'\"\n\r\\=@\u2028\ufeff\0é😀")).filter(
    lambda cell: not cell.lstrip("\t\r\n").startswith(("=", "@"))
)


@given(
    rows=st.lists(
        st.tuples(st.sampled_from(["007", "1,50", "-5", "@anna"]), CELLS, CELLS),
        min_size=1,
        max_size=6,
    ),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_ending=st.sampled_from(["\r\n", "\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_write_table_any_cell_round_trips(
    rows, delimiter, encoding, line_ending, quoting, run_predict_file, tmp_path_factory
):
    rows = [("id", "text", "note"), *rows]
    input_path = tmp_path_factory.mktemp("input") / "in.csv"
    with input_path.open("w", encoding=encoding, newline="") as file:
        csv.writer(
            file, delimiter=delimiter, lineterminator=line_ending, quoting=quoting
        ).writerows(rows)
    output_path = run_predict_file(input_path, text="text", quotes=True)
    with output_path.open(encoding="utf-8-sig", newline="") as file:
        assert [tuple(row[:3]) for row in csv.reader(file, delimiter=delimiter)] == rows
