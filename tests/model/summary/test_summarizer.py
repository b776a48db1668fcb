"""The arguments of `summarize`."""

from decimal import Decimal

import pandas as pd
import pytest

from starcast.model.errors import ParameterError
from starcast.model.summary import summarizer
from starcast.model.summary.summarizer import summarize
from tests.model.summary.test_themes import StubPredictor

TEXTS = ["Good!", "Bad.", "Good!"]


@pytest.mark.parametrize(
    ("kwargs", "parameter"),
    [
        ({"groups": ["a"]}, "groups"),
        ({"dates": ["soon", "later", None]}, "dates"),
        ({"dates": ["03/04/2025"] * 3}, "date_order"),
        ({"groups": ["03/04/2025"] * 3}, "date_order"),
        ({"date_order": "dmy"}, "date_order"),
        ({"period": "week"}, "period"),
        ({"stars": [1, 2]}, "stars"),
        ({"stars": [1, 2, 4.5]}, "stars"),
        ({"stars": [0, 2, 10]}, "stars"),
    ],
)
def test_summarize_invalid_argument_names_parameter(kwargs, parameter):
    with pytest.raises(ParameterError) as error:
        summarize(StubPredictor(), TEXTS, **kwargs)
    assert error.value.parameter == parameter


def test_summarize_periods_exclude_undated_reviews():
    dates = ["03/04/2025", "unknown", "2024-12-31"]
    summary = summarize(StubPredictor(), TEXTS, [45730] * 3, dates=dates, date_order="day-first")
    [group] = summary.groups
    assert [(period.name, period.count) for period in group.periods] == [
        ("2024-12", 1),
        ("2025-04", 1),
    ]
    assert (group.name, group.periods, group.change) == ("45730", summary.periods, None)


def test_summarize_accepts_stars_with_gaps():
    summary = summarize(StubPredictor(), [*TEXTS, "?"], stars=pd.Series([4, 2, 5, None]))
    assert (summary.mean_stars, summary.labeled, summary.abstained) == (3.67, 3, 1)


def test_summarize_group_without_labels_uses_overall_bias():
    stars = [4] * 100 + [None] * 100
    summary = summarize(StubPredictor(), ["Good!"] * 200, ["a"] * 100 + ["b"] * 100, stars=stars)
    assert [group.mean_stars for group in summary.groups] == pytest.approx([4, 4], abs=0.15)


def test_stars_accept_float_formatted_text(shipped_predictor):
    summary = summarize(shipped_predictor, ["", "", ""], stars=["5.0", "2", ""])
    assert (summary.labeled, summary.mean_stars) == (2, 3.5)


def test_summarize_accepts_decimal_stars():
    stars = [Decimal("4.00"), Decimal("1.00"), None]
    assert summarize(StubPredictor(), ["?"] * 3, stars=stars).mean_stars == 2.5


def test_summarize_bias_correction_keeps_unlabeled_mean_within_scale():
    summary = summarize(
        StubPredictor(), ["Good!"] * 50 + ["Bad."] * 50, stars=[3] * 50 + [None] * 50
    )
    assert summary.mean_stars == 2


def test_summarize_change_interval_stays_within_scale():
    dates = ["2025-01"] * 20 + ["2025-02"] * 20
    change = summarize(StubPredictor(), ["?"] * 40, dates=dates, stars=[5] * 20 + [1] * 20).change
    assert change.stars == change.interval[0] == -4


def test_summarize_too_many_group_periods_raises(monkeypatch):
    monkeypatch.setattr(summarizer, "_MAX_GROUP_PERIODS", 2)
    dates = ["2025-01", "2025-02", "2025-02"]
    assert summarize(StubPredictor(), TEXTS, ["a", "b", "b"], dates=dates).groups
    with pytest.raises(ParameterError, match="over 2 periods"):
        summarize(StubPredictor(), TEXTS, ["a", "a", "b"], dates=dates)
