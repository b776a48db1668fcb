from tests.app.tabular.readers import (
    ADDED_COLUMNS,
    get_error_message,
)
from tests.factories import read_csv


def test_predict_file_name_collision_preserves_input_columns(write_file, run_predict_file):
    header, row = read_csv(
        run_predict_file(write_file("id,text,predicted_stars,id\n007,good,mine,1.50\n"))
    )
    assert header == [
        "id",
        "text",
        "predicted_stars",
        "id",
        "predicted_stars_2",
        *ADDED_COLUMNS[1:],
    ]
    assert row[:4] == ["007", "good", "mine", "1.50"]


def test_predict_file_unknown_stars_column_raises(write_file, run_predict_file):
    path = write_file("text,stars\ngood,5\n")
    assert "no column 'rating'" in get_error_message(run_predict_file, path, stars="rating")
    assert len(read_csv(run_predict_file(path, stars="stars"))) == 2


def test_predict_file_include_probabilities_adds_five_columns(
    write_file, run_predict_file, shipped_predictor
):
    path = write_file("id,text\n1,Loved it\n2,\n")
    header, rated_row, unrated_row = read_csv(run_predict_file(path, include_probabilities=True))
    [prediction] = shipped_predictor.predict(["Loved it"])
    assert header[2:] == ADDED_COLUMNS + [f"predicted_probability_{stars}" for stars in range(1, 6)]
    assert list(map(float, rated_row[-5:])) == list(prediction.probabilities)
    assert unrated_row[-6:] == ["empty", "", "", "", "", ""]
