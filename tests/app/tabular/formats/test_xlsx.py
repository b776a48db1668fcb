import re
from datetime import date, datetime, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from tests.app.tabular.readers import (
    ADDED_COLUMNS,
    EXPORTS_DIRECTORY,
    SHAPES_DIRECTORY,
    get_error_message,
    read_texts,
)
from tests.factories import read_csv

COLUMN_VALUES = st.sampled_from(
    [
        st.text(st.characters(codec="utf-8"), min_size=1)
        | st.sampled_from(["=1+1", "007", " a ", "</row>", '<c r="Z9"><v>', "_x0041_", "<r>a</r>"]),
        st.integers(-(10**15) + 1, 10**15 - 1),
        st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
        st.booleans(),
        st.dates(date(1900, 3, 1)),
    ]
).flatmap(lambda values: st.lists(values, min_size=3, max_size=3))


@pytest.fixture
def input_path(tmp_path):
    return tmp_path / "in.xlsx"


def write_workbook(path, **rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def read_cells(path):
    return {
        (sheet.title, cell.coordinate): (cell.value, cell.number_format)
        for sheet in openpyxl.load_workbook(path)
        for row in sheet.iter_rows()
        for cell in row
        if cell.value is not None
    }


def read_part(path, name):
    with ZipFile(path) as archive:
        return archive.read(name).decode()


def load_sheet(path):
    return openpyxl.load_workbook(path).active


@settings(max_examples=30)
@given(st.lists(COLUMN_VALUES, min_size=1, max_size=4))
@example([["<r>a</r>", "_x0041_", "a\r\n\0"]])
def test_xlsx_round_trip_keeps_every_cell(tmp_path_factory, run_predict_file, columns):
    """Parquet to xlsx covers the writer, xlsx to xlsx the patcher, and back the reader."""
    expected = {"text": ["good", "bad", "fine"]}
    expected |= {f"column_{index}": column for index, column in enumerate(columns)}
    parquet_path = tmp_path_factory.mktemp("input") / "in.parquet"
    pq.write_table(pa.table(expected), parquet_path)
    written_path = run_predict_file(parquet_path, "written.xlsx")
    patched_path = run_predict_file(written_path, "patched.xlsx")
    actual = pq.read_table(run_predict_file(patched_path, "out.parquet")).to_pydict()
    assert {name: actual[name] for name in expected} == expected
    assert actual["predicted_stars_2"] == actual["predicted_stars"]


def test_read_table_skips_title_rows_and_keeps_cells(input_path, run_predict_file):
    rows = [["Reviews"], [], ["id", "Review", "day", "n"], ["007", "good", date(2024, 3, 1), 3]]
    write_workbook(input_path, About=[["About this export"]], March=rows)
    output_path = run_predict_file(input_path, "out.xlsx")
    *_, header, row = openpyxl.load_workbook(output_path)["March"].values
    assert list(header[4:]) == ADDED_COLUMNS
    assert (row[0], row[2].date(), row[3]) == ("007", date(2024, 3, 1), 3)


def test_read_table_ambiguous_sheets_requires_sheet_option(input_path):
    path = EXPORTS_DIRECTORY / "notes-sheet.xlsx"
    assert re.search("'Sheet', 'Notes'.*--sheet", get_error_message(read_texts, path))
    assert "'Data'" in get_error_message(read_texts, path, sheet="Data")
    assert read_texts(path, sheet="sheet", text="What did you think?") == ["Loved it", "Awful"]
    notes = [["who", "comment"], ["Ann", "check"]]
    write_workbook(input_path, Notes=notes, Answers=[["id", "Q1"], [1, "Loved it"]])
    assert "--sheet" in get_error_message(read_texts, input_path)


def test_read_table_repeated_header_is_skipped(input_path):
    write_workbook(input_path, Sheet=[["id", "text"], [1, "Good"], ["id", "text"], [2, "Bad"]])
    assert read_texts(input_path) == ["Good", "Bad"]


def test_read_table_missing_header_fails(input_path):
    write_workbook(input_path, Sheet=[[1, "Good"], [2, "Bad"]])
    assert "add a header row" in get_error_message(read_texts, input_path, text="#2")


def test_read_table_error_cell_is_empty_text_or_null_number(input_path, run_predict_file):
    write_workbook(input_path, Sheet=[["text", "n"], ["#NAME?", 1], ["good", "#N/A"]])
    assert read_texts(input_path) == ["", "good"]
    assert pq.read_table(run_predict_file(input_path, "out.parquet"))["n"].to_pylist() == [1, None]


@pytest.mark.parametrize("reference", ["Z1048576", "XFD1048576"])
def test_read_table_distant_cell_fails_with_its_reference(reference, input_path):
    with xlsxwriter.Workbook(input_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["text", "good"])
        sheet.write(reference, "x")
    assert f"extends to {reference}: delete" in get_error_message(read_texts, input_path)


def test_read_table_repeated_shared_string_fails_before_loading(input_path, monkeypatch):
    with xlsxwriter.Workbook(input_path) as workbook:
        workbook.add_worksheet().write_column("A1", ["text", *["a" * 32_000] * 10_000])
    monkeypatch.delattr(CalamineWorkbook, "get_sheet_by_name")
    assert "expands to over 256 MiB" in get_error_message(read_texts, input_path)


def test_read_table_highly_compressed_part_fails(input_path, monkeypatch):
    monkeypatch.setattr("starcast.app.tabular.formats.xlsx_archive.MAX_EXPANDED_BYTES", 0)
    write_workbook(input_path, Sheet=[["text"], ["good"]])
    assert read_texts(input_path) == ["good"]
    with ZipFile(input_path, "a", ZIP_DEFLATED) as archive:
        archive.writestr("padding.xml", " " * 1_000_000)
    assert "30 times its file size" in get_error_message(read_texts, input_path)


def test_read_table_totals_row_is_skipped(input_path, run_predict_file):
    with xlsxwriter.Workbook(input_path) as workbook:
        columns = [{"header": "text", "total_string": "Total"}, {"header": "n"}]
        table = {"columns": columns, "data": [["good", 1], ["bad", 2]], "total_row": True}
        workbook.add_worksheet().add_table("A1:B4", table)
    assert read_texts(input_path) == ["good", "bad"]
    sheet = load_sheet(run_predict_file(input_path, "out.xlsx"))
    assert [cell.value for cell in sheet[4]] == ["Total", *[None] * 5]
    assert (sheet.tables["Table1"].ref, sheet.tables["Table1"].autoFilter.ref) == ("A1:F4", "A1:F3")


@pytest.mark.parametrize(
    ("value", "format_code", "expected"),
    [
        (2134, "00000", "02134"),
        (1234567, "00000", "1234567"),
        (21340001, r"00000\-0000", "02134-0001"),
        (1020304, '00" "00" "00" "00', "01 02 03 04"),
    ],
)
def test_convert_zero_padded_number_keeps_displayed_value(
    value, format_code, expected, input_path, run_predict_file
):
    with xlsxwriter.Workbook(input_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["text", "postcode"])
        sheet.write_row(
            "A2", ["good", value, None], workbook.add_format({"num_format": format_code})
        )
    assert read_csv(run_predict_file(input_path, "out.csv"))[1][:2] == ["good", expected]


def test_convert_counts_cells_that_differ_from_display(input_path, run_predict_file, capsys):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "discount", "double", "day"])
    for row_number in (2, 3):
        workbook.active.append(["good", 0.5, f"=B{row_number}*2", date(2024, 3, 1)])
    workbook.active["B3"].number_format = "0%"
    workbook.save(input_path)
    run_predict_file(input_path, "out.xlsx")
    assert "stored" not in capsys.readouterr().err
    run_predict_file(input_path, "out.csv")
    stderr = capsys.readouterr().err
    assert re.search(r"\b1 .*without the display format \(row 3\)", stderr)
    assert re.search(r"\b2 .*no stored result \(rows? 2, 3\)", stderr)


def test_convert_keeps_dates_and_numbers(run_predict_file):
    parquet_path = run_predict_file(EXPORTS_DIRECTORY / "typed.xlsx", "out.parquet")
    expected = {
        "pct": 1,
        "when": datetime(2024, 1, 3),
        "day": date(2024, 3, 5),
        "dur": timedelta(minutes=5),
        "t": time(0),
        "big": 1e17,
        "err": "#DIV/0!",
        "flag": False,
    }
    assert expected.items() <= pq.read_table(parquet_path).to_pylist()[1].items()
    header, _, row = load_sheet(run_predict_file(parquet_path, "out.xlsx")).values
    expected["day"] = datetime(2024, 3, 5)
    assert expected.items() <= dict(zip(header, row, strict=True)).items()


def test_write_table_large_sheet_uses_zip64(run_predict_file, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 1000)
    path = SHAPES_DIRECTORY / "clean.csv"
    assert read_texts(run_predict_file(path, "out.xlsx")) == read_texts(path)


def test_write_table_oversized_cell_fails(write_file, tmp_path, run_failing_command):
    options = "--input", write_file("text\n" + "a" * 40_000), "--output", tmp_path / "out.xlsx"
    assert "32,767" in run_failing_command("predict", *options)


@pytest.mark.parametrize("name", ["typed.xlsx", "sheets.xlsx"])
def test_write_patched_workbook_keeps_cells_and_appends_columns(
    name, run_predict_file, shipped_predictor
):
    output_path = run_predict_file(EXPORTS_DIRECTORY / name, "out.xlsx")
    assert read_cells(EXPORTS_DIRECTORY / name).items() <= read_cells(output_path).items()
    header, first_row, *_ = openpyxl.load_workbook(output_path)["Sheet"].values
    assert list(header[-4:]) == ADDED_COLUMNS
    assert first_row[-4] == shipped_predictor.predict_batch(["Loved it"]).stars[0]


def test_write_patched_workbook_keeps_charts_styles_and_results_and_extends_table(
    input_path, run_predict_file
):
    with xlsxwriter.Workbook(input_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.add_table("A1:B3", {"columns": [{"header": "n"}, {"header": "text"}]})
        sheet.write_row("A2", [1, "<row> & </row> good"])
        sheet.write_formula("B3", '="aw"&"ful"', None, "awful")
        for reference in ("D2", "J2"):
            sheet.write_blank(reference, None, workbook.add_format({"bold": True}))
        chart = workbook.add_chart({"type": "bar"})
        chart.add_series({"values": "=Sheet1!$A$2:$A$3"})
        sheet.insert_chart("L1", chart)
    output_path = run_predict_file(input_path, "out.xlsx")
    assert read_texts(output_path) == ["<row> & </row> good", "awful"]
    chart_part = "xl/charts/chart1.xml"
    assert read_part(output_path, chart_part) == read_part(input_path, chart_part)
    sheet_xml = read_part(output_path, "xl/worksheets/sheet1.xml")
    assert re.findall(r'<c r="([A-Z]+)2"', sheet_xml) == list("ABCDEJ")
    sheet = load_sheet(output_path)
    assert sheet["J2"].font.bold
    table = sheet.tables["Table1"]
    assert (table.ref, table.autoFilter.ref) == ("A1:F3", "A1:F3")
    assert table.column_names == ["n", "text", *ADDED_COLUMNS]


def test_write_patched_workbook_table_not_adjacent_warns(input_path, run_predict_file, capsys):
    with xlsxwriter.Workbook(input_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.add_table("A1:A2", {"columns": [{"header": "text"}], "data": [["good"]]})
        sheet.write("C1", "checked")
    assert load_sheet(run_predict_file(input_path, "out.xlsx")).tables["Table1"].ref == "A1:A2"
    assert "Excel table not extended" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("last_column", "expected"), [("A", "F"), ("B", "F"), ("D", "F"), ("H", "H")]
)
def test_write_patched_workbook_widens_filter_and_its_defined_name(
    last_column, expected, input_path, run_predict_file
):
    with xlsxwriter.Workbook(input_path) as workbook:
        workbook.add_worksheet("Other").autofilter("A1:B4")
        sheet = workbook.add_worksheet("Q1! reviews")
        sheet.write_column("A1", ["text", "good", "bad", "fine"])
        sheet.write_column("B1", ["id", 1, 2, 3])
        sheet.autofilter(f"A1:{last_column}4")
    output_path = run_predict_file(input_path, "out.xlsx")
    filters = [sheet.auto_filter.ref for sheet in openpyxl.load_workbook(output_path)]
    assert filters == ["A1:B4", f"A1:{expected}4"]
    defined_names = re.findall(
        r">([^<>]+)</definedName>", read_part(output_path, "xl/workbook.xml")
    )
    assert defined_names == ["Other!$A$1:$B$4", f"'Q1! reviews'!$A$1:${expected}$4"]


def test_write_patched_workbook_single_column_adds_row_for_empty_review(
    input_path, run_predict_file
):
    with xlsxwriter.Workbook(input_path) as workbook:
        workbook.add_worksheet().write_column("A1", ["text", "good", None, "bad"])
    rows = load_sheet(run_predict_file(input_path, "out.xlsx")).values
    assert [row[-1] for row in rows] == ["predicted_reason", None, "empty", None]


def test_write_patched_workbook_appends_after_merged_cells_but_not_merged_title(
    input_path, run_predict_file
):
    with xlsxwriter.Workbook(input_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("A1:Z1", "Export")
        for row_number, row in enumerate([("id", "text"), (1, "good"), (2, "bad")], 3):
            sheet.write(f"A{row_number}", row[0])
            sheet.merge_range(f"B{row_number}:F{row_number}", row[1], workbook.add_format())
    sheet = load_sheet(run_predict_file(input_path, "out.xlsx"))
    assert sheet["G3"].value == "predicted_stars"
    assert sheet["G4"].value > sheet["G5"].value


def test_write_patched_workbook_supports_prefixed_tags_without_references(
    input_path, tmp_path, run_predict_file
):
    rows = [["id", "text"], [1, "good"], [2, "bad"]]
    plain_path = write_workbook(tmp_path / "plain.xlsx", Sheet=rows)
    with ZipFile(plain_path) as source, ZipFile(input_path, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            if name.endswith("sheet1.xml"):
                xml = re.sub(r"<(/?)(?=\w)", r"<\1x:", re.sub(r' r="\w+"', "", xml))
                xml = xml.replace("xmlns=", "xmlns:x=")
            target.writestr(name, xml)
    expected, actual = (
        read_csv(run_predict_file(run_predict_file(path, "out.xlsx"), "out.csv"))
        for path in (plain_path, input_path)
    )
    assert actual == expected
    assert actual[0][2:6] == ADDED_COLUMNS


def test_write_patched_workbook_keeps_formula_without_stored_result(input_path, run_predict_file):
    write_workbook(input_path, Reviews=[["text", "stars"], ["Good", 5, "=B2*2"]])
    cells = read_cells(run_predict_file(input_path, "out.xlsx"))
    assert cells.items() >= read_cells(input_path).items()
    assert cells["Reviews", "D1"][0] == "predicted_stars"


def test_write_patched_workbook_unhides_added_columns(input_path, run_predict_file):
    with xlsxwriter.Workbook(input_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["text", "Good"])
        sheet.write_column("B1", ["secret", "x"])
        sheet.set_column("B:XFD", options={"hidden": True})
    dimensions = load_sheet(run_predict_file(input_path, "out.xlsx")).column_dimensions
    spans = [(span.min, span.max, span.hidden) for span in dimensions.values()]
    assert spans == [(2, 2, True), (3, 6, False), (7, 16384, True)]
