from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from starcast import StarcastError
from starcast.model.summary import groups
from starcast.model.summary.dates import is_date_column
from starcast.model.summary.groups import MAX_GROUPS, GroupEncoder


def get_names(labels, column="", date_order=None, month_count=1, sources=None):
    """Return each label's group. Each label is a chunk of its own."""
    encoder = GroupEncoder("groups", is_date_column(column), date_order)
    pairs = zip(labels, sources or [""] * len(labels), strict=True)
    ids = [encoder.assign_ids([label], source)[0] for label, source in pairs]
    grouping = encoder.finalize_groups(month_count)
    return [grouping.names[label_id] for label_id in ids]


@pytest.mark.parametrize(
    "label",
    [
        *"2025-03-14|2025/3/14|2025-03-31T23:59:59.123-08:00|2025-03-14 10:00:00+0100".split("|"),
        *"14/03/2025|3/14/25 9:05 PM|14.03.2025|14-03-2025|03 14, 2025|14-Mar-25".split("|"),
        *"March 14, 2025|Mar. 14th 2025|Friday, March 14, 2025 at 9:05|14 March 2025".split("|"),
        *"14. März 2025|1er mars 2025|14 maart 2025|14 de março de 2025|Mar 2025|Mar-25".split("|"),
        "2025.03.14",
        "Fri, 14 Mar 2025 10:00:00 GMT",
        "Fri Mar 14 10:00:00 +0000 2025",
        "Reviewed in the United States on March 14, 2025",
        "Reviewed in India on 14 March 2025",
        "Publicada el 3 de marzo de 2025",
        "Rezension aus Deutschland vom 3. März 2025",
        date(2025, 3, 14),
        datetime(2025, 3, 14, 9, 5),
        pd.Timestamp("2025-03-14", tz="UTC"),
        np.datetime64("2025-03-14T09:05:00.000000000"),
    ],
)
def test_date_maps_to_month(label):
    assert get_names([label]) == ["2025-03"]


@pytest.mark.parametrize(
    "label", "45730 45730.5 1741946400 1741946400000 20250314 14.3.25 2025.3.1 03/2025".split()
)
def test_ambiguous_format_is_date_only_in_date_column(label):
    for column in "date", "unixReviewTime", "created_at", "Timestamp", "Bewertungsdatum":
        assert get_names([label], column) == ["2025-03"]
    for column in "zip", "product_id", "reviewCreatedVersion", "candidate", "":
        assert get_names([label], column) == [label]


@pytest.mark.parametrize(
    ("month_count", "expected"), [(3, ["2025-Q1", "2025-Q2"]), (12, ["2025", "2025"])]
)
def test_date_maps_to_longer_period(month_count, expected):
    assert get_names(["2025-03-31", "2025-04-01"], month_count=month_count) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["April", "January", "February"], ["January", "February", "April"]),
        ([10, 2, 1], ["1", "2", "10"]),
        (["Feb 2025", "Dec 2024"], ["2024-12", "2025-02"]),
        (["Q1 2025", "Q4 2024"], ["2024-Q4", "2025-Q1"]),
    ],
)
def test_periods_are_in_calendar_order(labels, expected):
    encoder = GroupEncoder("groups", is_date_column("month"), None)
    encoder.assign_ids(labels)
    grouping = encoder.finalize_groups(1)
    assert (list(grouping.periods), grouping.others) == (expected, {})


@pytest.mark.parametrize(
    "labels", [["15-10-24", "16-10-24", "A-1"], ["April", "Apr", "Tom"], ["3/4/25", "A", "B"]]
)
def test_labels_that_resemble_dates_stay_labels(labels):
    assert get_names(labels) == labels


def test_timestamps_in_unnamed_column_do_not_count_as_groups(monkeypatch):
    monkeypatch.setattr(groups, "_MAX_UNDECIDED_LABELS", 5)
    monkeypatch.setattr(groups, "MAX_GROUPS", 10)
    assert set(get_names([f"2025-03-14 10:{minute:02}" for minute in range(60)])) == {"2025-03"}


def test_date_order_is_detected_for_each_source():
    labels = ["03/04/2025", "04/25/2025", "03/04/2025", "25/04/2025"]
    sources = ["us", "us", "uk", "uk"]
    assert get_names(labels, sources=sources) == ["2025-03", "2025-04", "2025-04", "2025-04"]
    with pytest.raises(StarcastError, match=r"date_order.* in uk could be either"):
        get_names(labels[:3], sources=sources[:3])
    names = get_names(labels[:3], date_order="day-first", sources=sources[:3])
    assert names == ["2025-03", "2025-04", "2025-04"]


def test_conflicting_date_orders_raise():
    with pytest.raises(StarcastError, match="both day-first and month-first"):
        get_names(["25/04/2025", "04/25/2025"])
    with pytest.raises(StarcastError, match="not month-first"):
        get_names(["25/04/2025"], date_order="month-first")


def test_missing_labels_share_group_and_others_keep_theirs():
    labels = [None, float("nan"), pd.NA, pd.NaT, " ", "None", "2025-03-14"]
    assert get_names(labels) == [*[""] * 5, "None", "2025-03"]


def test_equivalent_labels_share_group():
    assert get_names(["Caf\u00e9", "Cafe\u0301", np.float32(7), "7 "]) == ["Café", "Café", "7", "7"]


def test_assign_ids_rejects_too_many_groups():
    with pytest.raises(StarcastError, match="more than 100,000 groups"):
        GroupEncoder("groups", False, None).assign_ids(range(MAX_GROUPS + 1))


def test_assign_ids_rejects_oversized_label():
    with pytest.raises(StarcastError, match="more than 1,000 characters"):
        get_names(["Reviewed" + " on May 4, 2025 10:00" * 5000 + "\nx"])


def test_bare_quarter_is_period_only_in_date_column():
    for column, expected in ("quarter", ["Q1", "Q3"]), ("question", []):
        encoder = GroupEncoder("groups", is_date_column(column), None)
        encoder.assign_ids(["Q3", "Q1"])
        grouping = encoder.finalize_groups(1)
        assert (grouping.names, list(grouping.periods)) == (["Q3", "Q1"], expected)


def test_coarse_date_joins_period_only_if_period_contains_it():
    encoder = GroupEncoder("dates", True, None)
    encoder.assign_ids(["2025-03-14", "2024", "2025-Q2"])
    assert list(encoder.finalize_groups(3).periods) == ["2025-Q1", "2025-Q2"]
    assert encoder.finalize_groups(12).periods == {"2024": [1], "2025": [0, 2]}
