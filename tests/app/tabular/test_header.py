import pytest

from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    get_error_message,
    read_texts,
)
from tests.factories import write_csv


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("data-row-like-a-header.csv", "'message', 'type': name one with --text-column"),
        ("lines.txt", "run: starcast predict < "),
        ("lines.txt", "The header has 'Loved it':"),
        ("no-header.txt", "The header has 'Lovely soup.', '1':"),
    ],
)
def test_find_header_index_no_text_column_lists_first_row(name, message):
    assert message in get_error_message(read_texts, EXPORTS_DIRECTORY / name)


@pytest.mark.parametrize(
    "content",
    [
        ",message\n0,review\n1,Awful\n",
        ",message,type\na,Loved it,review\nb,Awful,question\n",
        "message,type\n\nLoved it,review\n\nAwful,review\n",
        "Loved it\n\nContent.\nAwful\n",
        "id,message,\n7,Loved it,comment\n8,Awful,x\n",
    ],
)
def test_find_header_index_never_selects_data_row(content, write_file):
    assert "no text column was detected" in get_error_message(read_texts, write_file(content))


@pytest.mark.parametrize(
    "head",
    [
        [["StartDate", "Q1"], ["Start Date", "Any problems?"], ['{"ImportId":"startDate"}', "{}"]],
        [["Respondent ID", "Q1"], ["", "Open-Ended Response"]],
    ],
)
def test_skip_extra_headers_drops_survey_rows(head, tmp_path, capsys):
    path = write_csv(tmp_path / "survey.csv", [*head[1:], ["1", "Loved it"]], head[0])
    assert read_texts(path, text="Q1") == ["Loved it"]
    assert "part of a survey's header (row 2" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["#3", "Loved it a lot"])
def test_check_header_rejects_headerless_file(name, write_file):
    path = write_file('"5","Great","Loved it a lot"\n"1","Bad","Awful thing"\n')
    assert "add a header row" in get_error_message(read_texts, path, text=name)


@pytest.mark.parametrize("header", ["0,1,2", "id,7,Tell us more", "1,2,review"])
def test_check_header_accepts_numeric_column_names(header, write_file):
    assert read_texts(write_file(f"{header}\n4,5,Loved it\n"), text="#3") == ["Loved it"]


def test_skip_extra_headers_drops_qualtrics_rows_with_any_first_column(tmp_path):
    rows = [["ResponseId", "Q2"], ["Response ID", "Tell us more"], ['{"ImportId":"a"}', "b"]]
    path = tmp_path / "in.csv"
    path.write_text("".join("\t".join(row) + "\n" for row in [*rows, ["R_1", "Loved it"]]))
    assert read_texts(path, text="Q2") == ["Loved it"]


@pytest.mark.parametrize("header", ["id,review", '"id","review"'])
def test_skip_extra_headers_drops_repeated_header_after_byte_order_mark(header, write_file):
    path = write_file(f"\ufeff{header}\n1,Good\n\ufeff{header}\n2,Awful\n")
    assert read_texts(path) == ["Good", "Awful"]
