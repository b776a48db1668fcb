import re

import pytest

from starcast.app.tabular.options import Scale
from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    get_error_message,
    read_pairs,
)

EXPECTED_PAIRS = [("Loved it", 5), ("Awful thing", 1)]


def write_ratings(write_file, ratings, column_name="rating"):
    return write_file(f"text;{column_name}\n" + "".join(f"fine;{rating}\n" for rating in ratings))


@pytest.mark.parametrize(
    "name", ["polarity-1-2.csv", "zero-to-four-rare-zero.csv", "goodreads.csv"]
)
def test_check_scale_rejects_exports_on_other_scales(name):
    assert "--scale" in get_error_message(read_pairs, EXPORTS_DIRECTORY / name)


@pytest.mark.parametrize(
    "ratings",
    [[1, 2], [1, 2, 3], [1, 2, 3, 4] * 20, [0] + [4] * 200, [-1, 1], ["7/10"], [0.2, 0.9]],
)
def test_check_scale_rejects_non_star_ratings(ratings, write_file):
    assert "--scale" in get_error_message(read_pairs, write_ratings(write_file, ratings))


def test_check_scale_accepts_low_ratings_in_stars_column(write_file):
    assert [stars for _, stars in read_pairs(write_ratings(write_file, [1, 2], "Stars"))] == [1, 2]


@pytest.mark.parametrize(
    ("scale", "ratings", "stars"),
    [
        ("1-2", [1, 2], [1, 5]),
        ("0-1", [0, "TRUE", "false"], [1, 5, 1]),
        ("0-4", [0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5]),
        ("0-10", [0, "2,9", 5, "7/10", 9.6, 11], [1, 2, 3, 4, 5]),
        ("0.5-5", [0, 0.5, 2, 3, 3.5, 5], [1, 2, 3, 4, 5]),
        ("-1-1", [-1, 0, 1], [1, 3, 5]),
        (
            "1-5",
            ["ONE", "2 - Poor", "3,0 von 5 Sternen", "4,0 sur 5 étoiles", "Like"],
            [1, 2, 3, 4],
        ),
    ],
)
def test_parse_stars_maps_scale_linearly(scale, ratings, stars, write_file):
    assert [
        actual
        for _, actual in read_pairs(write_ratings(write_file, ratings), scale=Scale.parse(scale))
    ] == stars


@pytest.mark.parametrize(
    "words",
    [("positive", "negative"), ("Recommended", "Not Recommended"), ("Yes", "No"), (True, False)],
)
def test_parse_stars_reads_binary_words_with_suggested_scale(words, write_file):
    path = write_file(f"text,label\nLoved it,{words[0]}\nAwful thing,{words[1]}\n")
    assert "--scale 0-1" in get_error_message(read_pairs, path)
    assert read_pairs(path, scale=Scale(0, 1)) == EXPECTED_PAIRS


@pytest.mark.parametrize(
    "cell", ["4 star rating", "4 of 5 bubbles", "4*", "****", "4 ⭐", "Good (4)"]
)
def test_parse_stars_reads_common_notations(cell, write_file):
    assert read_pairs(write_file(f"text,stars\nFine,{cell}\n")) == [("Fine", 4)]


@pytest.mark.parametrize(
    "words",
    [
        "Ja/Nein",
        "Empfohlen/Nicht empfohlen",
        "Oui/Non",
        "Recommandé/Non recommandé",
        "Sí/No",
        "Recomendado/No recomendado",
        "Sì/No",
        "Consigliato/Sconsigliato",
        "Ja/Nee",
        "Aanbevolen/Niet aanbevolen",
        "Sim/Não",
        "Recomendado/Não recomendado",
        "VRAI/FAUX",
    ],
)
def test_parse_stars_reads_binary_words_in_each_language(words, write_file):
    path = write_ratings(write_file, words.split("/"), "Recomendación")
    assert read_pairs(path, scale=Scale(0, 1)) == [("fine", 5), ("fine", 1)]


@pytest.mark.parametrize(
    "ratings", [["7/10", "2/10"], ["1/1"], [0, 4], [-1, 1], [0.2, 0.9], ["yes", "no"]]
)
def test_suggested_scale_reads_every_row(ratings, write_file):
    path = write_ratings(write_file, ratings)
    scale = re.search(r"--scale (-?[\d.]+-[\d.]+)", get_error_message(read_pairs, path))[1]
    assert len(read_pairs(path, scale=Scale.parse(scale))) == len(ratings)


def test_no_usable_review_error_omits_scale_already_given(write_file):
    path = write_ratings(write_file, ["perhaps"])
    assert "--scale 0-1" not in get_error_message(read_pairs, path, scale=Scale(0, 1))
