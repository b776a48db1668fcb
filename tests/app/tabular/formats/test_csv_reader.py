import pytest

from tests.app.tabular.readers import (
    get_error_message,
    read_pairs,
    read_texts,
)


@pytest.mark.parametrize(
    "content",
    [
        "TEXT|Stars\rgood, yes|4\rbad|1\r",
        '\n\nsep=;\nReview Text;Star Rating\n\n"good, yes";4,0\n;\nbad;1 star\n\n',
        'Reviews,\n,\ntext,rating\n"good, yes",4/5\nbad,★☆☆☆☆',
        "text;stars;Price, EUR\ngood, yes;4.0e+00;1\nbad;⭐\ufe0f;2\n",
        '"Order\nID";text;stars\n1;good, yes;4\n2;bad;1\n',
        'Exported,2024-03-01\n\ntext,stars\n"good, yes",4\nbad,1\n',
        'Answer,,,Other\ntext,stars,a,b\n"good, yes",4,,\nbad,1,,\n',
        '"text", "stars"\n"good, yes", 4\n"bad", 1',
        'text,stars,note\n"good, yes",Rated 4 out of 5\nbad,1,,,\n',
    ],
)
def test_read_table_common_variants_match_clean_file(content, write_file):
    assert read_pairs(write_file(content)) == [("good, yes", 4), ("bad", 1)]


def test_quotes_option_overrides_detection(write_file):
    path = write_file('text\tstars\n"Nice\t5\nIt is 12"\t1\n', "a.tsv")
    assert read_texts(path, quotes=False) == ['"Nice', 'It is 12"']
    assert read_texts(path, quotes=True) == ["Nice\t5\nIt is 12"]


@pytest.mark.parametrize("second_row", ['"Bad; very"', "Bad; very"])
def test_read_table_single_column_keeps_unquoted_commas(second_row, write_file, run_predict_file):
    path = write_file(f"review\nGood, cheap, quick\n{second_row}\nFine, I guess\n")
    expected = ["Good, cheap, quick", "Bad; very", "Fine, I guess"]
    assert read_texts(path) == expected
    assert read_texts(run_predict_file(path)) == expected


@pytest.mark.parametrize(
    "table",
    [
        "id,message\n1,Good\n",
        "id, message\n1, Good\n",
        "id;message\n1;Good\n",
        "Jan 4, 2024\nid,a,b\n1,Good,5\n",
    ],
)
def test_read_table_rejects_table_under_single_column_title(table, write_file):
    assert "cells and the header has 1" in get_error_message(
        read_texts, write_file(f"Reviews\n{table}")
    )


def test_read_table_quoted_tsv_header_enables_quoting(write_file):
    path = write_file('"text"\t"stars"\n"The \\"best\\" mug"\t5\n', "in.tsv")
    assert 'stray " mark' in get_error_message(read_texts, path)


def test_read_table_too_many_columns_raises(write_file):
    assert "limit of 100,000 columns" in get_error_message(
        read_texts, write_file("text" + "," * 100_000)
    )


def test_read_table_no_quotes_finds_header_below_title_with_quote_mark(write_file):
    path = write_file('"Best of 2024\n\ntext,stars\ngood,5\n')
    assert read_texts(path, quotes=False) == ["good"]
