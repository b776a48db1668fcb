from starcast.app.tabular.dataset_reader import iter_review_batches, read_reviews
from starcast.app.tabular.options import ReadOptions, Scale
from tests.app.tabular.readers import (
    EXPORTS_DIRECTORY,
    get_error_message,
    read_pairs,
    read_texts,
)


def test_read_reviews_reports_skipped_rows_and_generated_titles(write_file, capsys):
    rows = "good,Nice,5\n" * 200 + "fine,,3.5\nok,,Like\n,,4\nbad,One Star,1\n"
    pairs = read_pairs(write_file(f"text,headline,stars\n{rows}"))
    assert (len(pairs), pairs[0], pairs[-1]) == (201, ("Nice. good", 5), ("bad", 1))
    stderr = capsys.readouterr().err
    assert "title from 'headline'" in stderr
    assert "2 skipped for a rating that is not a whole number from 1 to 5 (row 202, 203)" in stderr
    assert "1 skipped for an empty text (row 204)" in stderr
    assert "1 titles such as 'Four Stars' dropped" in stderr


def test_read_reviews_records_row_numbers_and_skip_counts():
    path = EXPORTS_DIRECTORY / "goodreads.csv"
    reviews = read_reviews([path], ReadOptions(scale=Scale(1, 5)))
    assert (reviews.stars, reviews.row_numbers, reviews.paths) == ([5, 1, 4], [4, 5, 6], [path] * 3)
    assert reviews.skipped_counts == {"a rating that is not a number from 1 to 5": 2}


def test_iter_review_batches_streams_groups_stars_and_row_numbers(write_file, capsys):
    paths = [
        write_file("text,shop,day,mark\ngood,A,2025-01-02,\n\n,B,,4\nok,B,,many\n"),
        write_file('{"Shop": 7, "review": "bad", "day": null, "mark": 1}', "b.jsonl"),
    ]
    first, second = iter_review_batches(paths, ReadOptions(group=("shop", "day"), stars="mark"))
    assert (first.path, list(first.row_numbers)) == (paths[0], [2, 4, 5])
    assert (first.texts, first.stars) == (["good", "", "ok"], [None, 4, None])
    assert first.group_columns == [["A", "B", "B"], ["2025-01-02", "", ""]]
    assert (second.path, second.group_columns, second.stars) == (paths[1], [["7"], [""]], [1])
    assert (
        "1 with a rating that is not a whole number from 1 to 5 (row 5)" in capsys.readouterr().err
    )


def test_iter_review_batches_stars_on_other_scale_raise(write_file):
    path = write_file("text,mark\ngood,9\nbad,2\n")
    assert "--scale" in get_error_message(read_texts, path, stars="mark")
    [batch] = iter_review_batches([path], ReadOptions(stars="mark", scale=Scale(1, 10)))
    assert batch.stars == [5, 1]


def test_read_reviews_suggests_binary_scale_only_for_unparsed_ratings(write_file):
    assert "--scale 0-1" in get_error_message(read_pairs, write_file("text,stars\ngood,yes\n"))
    for content in ["text,stars\n", "text,stars\n,5\n"]:
        assert "--scale 0-1" not in get_error_message(read_pairs, write_file(content))
