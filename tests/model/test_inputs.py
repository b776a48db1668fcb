"""pandas, polars, Arrow and NumPy columns as the input and output of a `Predictor`."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

TEXTS = [None, "Loved it", "It broke in a day", None, "Loved it"]
COLUMN_FACTORIES = {
    "generator": lambda: (text for text in TEXTS),
    "list with NaN and NA": lambda: [np.float32("nan"), *TEXTS[1:3], pd.NA, TEXTS[4]],
    "numpy": lambda: np.array(TEXTS),
    "numpy of strings": lambda: np.array([text or "" for text in TEXTS]),
    "pandas": lambda: pd.Series(TEXTS, index=[9, 3, 3, 0, 1]),
    "pandas object": lambda: pd.Series([np.nan, *TEXTS[1:3], pd.NaT, TEXTS[4]], dtype=object),
    "pandas string": lambda: pd.Series(TEXTS, dtype="string"),
    "pandas arrow": lambda: pd.Series(TEXTS, dtype=pd.ArrowDtype(pa.string())),
    "pandas categorical": lambda: pd.Series(TEXTS, dtype="category"),
    "pandas index": lambda: pd.Index(TEXTS),
    "polars": lambda: pl.Series(TEXTS),
    "polars categorical": lambda: pl.Series(TEXTS, dtype=pl.Categorical),
    "arrow": lambda: pa.array(TEXTS, pa.large_string()),
    "arrow chunks": lambda: pa.chunked_array([TEXTS[:2], [], TEXTS[2:]], pa.string()),
    "arrow dictionary": lambda: pa.array(TEXTS).dictionary_encode(),
}


@pytest.mark.parametrize("column", COLUMN_FACTORIES.values(), ids=COLUMN_FACTORIES)
def test_predict_accepts_column_types(shipped_predictor, column):
    expected = shipped_predictor.predict(TEXTS)
    assert [prediction.reason for prediction in expected] == ["empty", None, None, "empty", None]
    assert shipped_predictor.predict(column()) == expected


def predict_with_pandas(predictor, texts):
    frame = pd.DataFrame({"review": texts}, index=range(len(texts), 0, -1))
    frame = frame.assign(**predictor.predict_columns(frame["review"]))
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def predict_with_polars(predictor, texts):
    frame = pl.DataFrame({"review": texts}, {"review": pl.String})
    result = frame.with_columns(**predictor.predict_columns(frame["review"]))
    assert result.dtypes[1:] == [pl.Int64, pl.Float64, pl.Float64, pl.String]
    assert result.equals(frame.with_columns(**predictor.predict_columns(texts)))
    return result.to_dicts()


def predict_with_arrow(predictor, texts):
    column = pa.array(texts, pa.string())
    table = pa.table({"review": column, **predictor.predict_columns(column)})
    assert table.schema.types[1:] == [pa.int64(), pa.float64(), pa.float64(), pa.string()]
    return table.to_pylist()


@pytest.mark.parametrize("predict", [predict_with_pandas, predict_with_polars, predict_with_arrow])
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[1:3], [None], []], ids=str)
def test_predict_columns_marks_abstentions_as_missing(shipped_predictor, predict, texts):
    assert predict(shipped_predictor, texts) == [
        {
            "review": text,
            "predicted_stars": prediction.stars,
            "predicted_expected_stars": prediction.expected_stars,
            "predicted_confidence": prediction.confidence,
            "predicted_reason": prediction.reason,
        }
        for text, prediction in zip(texts, shipped_predictor.predict(texts), strict=True)
    ]


@pytest.mark.parametrize(
    "table", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch]
)
def test_predict_rejects_whole_table(shipped_predictor, table):
    for predict in (shipped_predictor.predict, shipped_predictor.predict_columns):
        with pytest.raises(TypeError, match="pass one column"):
            predict(table({"good": ["Loved it"]}))


@pytest.mark.parametrize("column", [pd.Series, pl.Series, pa.array, np.array])
def test_summarize_accepts_column_types(shipped_predictor, column):
    for groups, expected_names in [
        (["tea", "mug", None, "tea", "mug"], ["mug", "tea", ""]),
        ([datetime(2025, month, 9) for month in (3, 3, 4, 4, 3)], ["2025-03", "2025-04"]),
    ]:
        summary = shipped_predictor.summarize(column(TEXTS), column(groups))
        assert summary == shipped_predictor.summarize(TEXTS, groups)
        assert [group.name for group in summary.groups] == expected_names
        assert summary.abstained == 2
    with pytest.raises(TypeError, match="groups is a whole dict"):
        shipped_predictor.summarize(["Loved it"], {"product": ["tea"]})


@pytest.mark.parametrize(
    ("groups", "expected_names"),
    [
        (np.ma.array(["a", "b"], mask=[False, True]), ["a", ""]),
        (pa.array([7.0, None]), ["7", ""]),
        (np.array(["2025-03-31T23:59", "NaT"], "datetime64[ns]"), ["2025-03", ""]),
    ],
)
def test_summarize_names_groups_by_column_values(shipped_predictor, groups, expected_names):
    assert [
        group.name for group in shipped_predictor.summarize(["Good", "Bad"], groups).groups
    ] == expected_names


def test_summarize_rejects_column_name_as_groups(shipped_predictor):
    with pytest.raises(TypeError, match=r'data\["shop"\]'):
        shipped_predictor.summarize(["Good", "Bad"], "shop")


def test_predict_columns_with_probabilities_adds_five_columns(shipped_predictor):
    rows = pa.table(shipped_predictor.predict_columns(TEXTS[:2], probabilities=True)).to_pylist()
    actual = [[row[f"predicted_probability_{stars}"] for stars in range(1, 6)] for row in rows]
    assert actual == [[None] * 5, shipped_predictor.predict(TEXTS[1:2])[0].probabilities]
