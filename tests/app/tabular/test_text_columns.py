import json

import pytest

from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    get_error_message,
    read_pairs,
    read_texts,
)
from tests.factories import write_csv


@pytest.mark.parametrize("cells", [("1,204 reviews", "(7)"), ("1.2K", "NA"), ("TRUE", "false")])
def test_text_detection_rejects_counts_and_flags(cells, write_file, tmp_path):
    rows = list(zip(cells, ["Loved it", "Awful"], strict=True))
    assert read_texts(write_csv(tmp_path / "a.csv", rows, ["reviews", "comment"])) == [
        "Loved it",
        "Awful",
    ]
    ambiguous_path = write_csv(tmp_path / "b.csv", rows, ["reviews", "answer"])
    assert "'reviews' holds numbers" in get_error_message(read_texts, ambiguous_path)


def test_bare_title_column_is_read_only_when_named(capsys):
    assert read_texts(EXPORTS_DIRECTORY / "goodreads.csv")[:2] == ["", ""]
    assert "add --title-column 'Title'" in capsys.readouterr().err
    assert read_texts(EXPORTS_DIRECTORY / "product-title.csv", title="title")[2] == "Terrible Two"
    assert "is not read" not in capsys.readouterr().err


def test_get_texts_joins_columns_in_order_without_placeholders(write_file):
    path = write_file("a,b,c\nKind staff,Nothing,Slow lift\nNA, ,Fine\n")
    assert read_texts(path, text=("c", "b", "a")) == ["Slow lift. Kind staff", "Fine"]


def test_get_texts_labels_pros_and_cons_exports():
    texts = read_texts(
        EXPORTS_DIRECTORY / "booking.csv", text=("Positive_Review", "Negative_Review")
    )
    assert texts[1:] == ["Pros: Lovely staff and a quiet room", "Cons: Broken shower"]
    names = "pros", "cons", "advice_to_management"
    assert read_texts(EXPORTS_DIRECTORY / "pros-cons.csv", text=names)[1:] == [
        "Pros: Wonderful team, I love working here\nCons: Parking is tight",
        "Pros: Good location\nCons: Poor pay and no training\nTo improve: Listen to staff",
    ]


def test_labelled_texts_are_identical_for_prediction_and_training(write_file, capsys):
    path = write_file(
        "headline,pros,cons,notes,stars\n,Nothing,Everything,,1\n"
        "Wow,Everything,None,Bought in May,5\n"
    )
    names = "pros", "cons", "notes"
    expected = [
        "Pros: Nothing\nCons: Everything",
        "Wow. Pros: Everything\nCons: None\nBought in May",
    ]
    assert read_texts(path, text=names) == expected
    assert "labels 'Pros:', 'Cons:', ''" in capsys.readouterr().err
    assert [text for text, _ in read_pairs(path, text=names)] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cons", ["Cons: Everything", "Cons: Nothing", ""]),
        ("pros", ["Pros: Everything", "Pros: Nothing", ""]),
        ("suggestions", ["Everything", "Nothing", "NA"]),
    ],
)
def test_get_texts_single_column_is_labelled_only_as_pros_or_cons(name, expected, write_file):
    path = write_file(f"id,{name}\n1,Everything\n2,Nothing\n3,NA\n")
    assert read_texts(path, text=name) == expected


def test_get_texts_labels_nested_answers_by_key(write_file):
    record = {"answers": [{"Gut": "Tolle Kollegen"}, {"Schlecht": "Nichts"}, {"Gehalt": "Fair"}]}
    path = write_file(json.dumps([record]), "in.json")
    assert read_texts(path, text="answers") == ["Pros: Tolle Kollegen\nCons: Nichts\nFair"]


def test_text_column_is_not_reused_as_title(write_file):
    assert read_texts(write_file("summary,note\nGood,fine\n"), text=("summary", "note")) == [
        "Good. fine"
    ]


@pytest.mark.parametrize(
    "cell", ["Approved", "Positive", "2024-01-01T10:00:00Z", "R2X9AB12QK", "gid://shop/Review/1"]
)
def test_text_detection_rejects_labels_timestamps_and_ids(cell, write_file):
    assert read_texts(write_file(f"Review,Comments\n{cell},Awful thing\n")) == ["Awful thing"]


def test_summary_column_is_read_only_when_named(write_file, capsys):
    path = write_file("book,summary,review\nDust,A war ruins a family,Loved it\n")
    assert read_texts(path) == ["Loved it"]
    assert "add --title-column 'summary'" in capsys.readouterr().err
    assert read_texts(path, title="summary") == ["A war ruins a family. Loved it"]


@pytest.mark.parametrize(
    "cell",
    [
        ["Kind staff", "NA", "Slow lift"],
        [{"Team": "Kind staff"}, {"Building": "Slow lift", "score": 2}],
        [{"id": "a1", "text": "Kind staff"}, {"id": "a2", "text": "Slow lift"}],
    ],
)
def test_get_texts_joins_list_cells_only_when_column_is_named(cell, write_file):
    path = write_file(json.dumps([{"comments": cell}, {"comments": []}]), "in.json")
    assert "pass --text-column 'comments'" in get_error_message(read_texts, path)
    assert read_texts(path, text="comments") == ["Kind staff. Slow lift", ""]


def test_get_texts_joined_list_columns_keep_labelled_placeholder(write_file):
    record = {"pros": ["Battery", "Screen"], "cons": ["Nothing"], "notes": "Fine"}
    path = write_file(json.dumps([record]), "in.json")
    expected = "Pros: Battery\nPros: Screen\nCons: Nothing\nFine"
    assert read_texts(path, text=tuple(record)) == [expected]


@pytest.mark.parametrize("key", ["answer", "Value", "respuesta", "text"])
def test_get_texts_question_labels_its_answer_and_is_not_rated(key, write_file):
    answers = [
        {"id": "q1", "question": "What did you like?", key: "Nothing"},
        {"id": "q2", "question": "Was the service terrible?", key: "It was slow"},
        {"id": "q3", "question": "How likely are you to recommend us?", key: 2},
    ]
    path = write_file(json.dumps([{"answers": answers}]), "in.json")
    assert read_texts(path, text="answers") == ["Pros: Nothing\nIt was slow"]


def test_get_texts_answer_key_without_question_keeps_every_string(write_file):
    path = write_file('[{"answers": [{"cons": "Noisy", "value": "Too dear"}]}]', "in.json")
    assert read_texts(path, text="answers") == ["Cons: Noisy\nToo dear"]
