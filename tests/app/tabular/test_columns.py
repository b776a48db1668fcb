import re
import shlex

import pytest

from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    get_error_message,
    read_pairs,
    read_texts,
)
from tests.factories import write_csv


def test_find_columns_named_columns_override_detection(write_file):
    path = write_file("answer,title,text,mark\nquiet,Fan,x,4\n")
    assert read_pairs(path, text="answer", title="none", stars="MARK") == [("quiet", 4)]


def test_format_column_names_output_is_accepted_as_arguments(tmp_path):
    names = [
        "Is there anything else " * 5,
        "What's\nnew?",
        "a\xa0b",
        'It\'s "$5"',
        "Q",
        "Q",
        "",
        "?",
    ]
    answers = [f"answer {letter}" for letter in "abcdefgh"]
    path = write_csv(tmp_path / "survey.csv", [answers], names)
    name_list = re.search(r"header has (.*): name one", get_error_message(read_texts, path))[1]
    arguments = [name.removesuffix(",") for name in shlex.split(re.sub(r" \(.*?\)", "", name_list))]
    assert [read_texts(path, text=name)[0] for name in arguments] == answers


def test_detect_columns_score_beside_rating_column_is_ambiguous(write_file):
    assert read_pairs(EXPORTS_DIRECTORY / "score-is-not-stars.csv")[:2] == [
        ("Awful", 1),
        ("Loved it", 5),
    ]
    for other_name in ("starsGiven", "product_rating", "label"):
        assert "could each be the stars" in get_error_message(
            read_pairs, write_file(f"text,score,{other_name}\nAwful,3,1\n")
        )
    assert read_pairs(
        write_file("text,score,start_date,predicted_stars\nGood,5,2024-01-02,4\n")
    ) == [("Good", 5)]


@pytest.mark.parametrize("other_name", ["Review Body Text", "feedback", "Customer Feedback"])
def test_detect_columns_comment_beside_review_column_is_ambiguous(other_name, write_file):
    path = write_file(f"Comment,{other_name}\nThank you so much,Awful thing\n")
    assert "could each be the text" in get_error_message(read_texts, path)


def test_detect_columns_selects_comment_beside_flags_and_replies(write_file):
    header = "Feedback,Comment,Reviewer Name,Reply to review"
    assert read_texts(write_file(f"{header}\nNegative,Awful thing,Al Roe,So sorry\n")) == [
        "Awful thing"
    ]


@pytest.mark.parametrize(
    "header",
    [
        "Bewertung;Sterne",
        "Kommentar;Bewertung",
        "commentaire;Note",
        "Texte de l'avis;Étoiles",
        "Reseña;Puntuación",
        "Comentario;Estrellas",
        "Recensione;Valutazione",
        "Recensie;Beoordeling",
        "Comentário;Avaliação",
        "Avaliação;Nota",
    ],
)
def test_detect_columns_reads_names_in_each_language(header, write_file):
    path = write_file(f"{header}\nLoved it;5\nAwful thing;1\n")
    assert read_pairs(path) == [("Loved it", 5), ("Awful thing", 1)]


def test_detect_columns_translated_name_has_lower_priority(write_file):
    assert read_pairs(write_file("texte,text,note,stars\nBien,Good,1,5\n")) == [("Good", 5)]
