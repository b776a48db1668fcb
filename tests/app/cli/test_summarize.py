"""`starcast summarize`, from files to JSON, text and HTML."""

import json
from dataclasses import asdict
from itertools import pairwise

import pandas as pd
import pytest

from starcast.model.summary.summarizer import summarize

POSITIVE_TEXT = "Excellent, I love the sturdy handle!"
NEGATIVE_TEXT = "Terrible, the zipper broke and I hate it."
MARKUP = "<img src=x>\x1b[2J"


@pytest.fixture
def frame():
    """The duffel gets worse in March."""
    rows = [
        (NEGATIVE_TEXT if product == "Duffel" and month >= 3 else POSITIVE_TEXT, product, date)
        for product in ("Tote", "Duffel")
        for month in (1, 2, 3, 4)
        for date in [f"2025-{month:02}-20"] * 5
    ]
    return pd.DataFrame([*rows, ("", "Satchel", None)], columns=["review", "product", "date"])


@pytest.fixture
def csv_path(frame, tmp_path):
    frame.to_csv(tmp_path / "bags.csv", index=False)
    return tmp_path / "bags.csv"


@pytest.mark.parametrize("columns", [("product", "date"), ("date", "product")])
def test_json_matches_library(run_command, shipped_predictor, frame, csv_path, columns):
    result = run_command("summarize", csv_path, "--by", columns[0], "--by", columns[1], "--json")
    summary = json.loads(result.stdout)
    texts = list(frame["review"])
    expected = summarize(shipped_predictor, texts, frame["product"], dates=frame["date"])
    assert summary == asdict(expected)
    assert (summary["model"], summary["count"], summary["abstained"]) == (expected.model, 41, 1)
    [complaint] = summary["complaints"]
    assert (complaint["phrase"], complaint["rows"]) == ("zipper broke", list(range(30, 40)))
    duffel, satchel, tote = summary["groups"]
    assert (duffel["change"]["since"], tote["change"]["stars"]) == ("2025-03", 0)
    assert (satchel["abstained"], satchel["mean_stars"], satchel["change"]) == (1, None, None)


def test_text_leads_with_declining_group_and_file_rows(run_command, csv_path):
    text = run_command("summarize", csv_path, "--by", "product", "--by", "date").stdout
    group_line, complaint_line = text.split("What is getting worse\n")[1].splitlines()[:2]
    assert group_line.startswith("Duffel")
    assert group_line.endswith(", worse")
    assert "zipper broke (50.0%, +100.0 points; rows 32, 33, 34, 35, 36, ...)" in complaint_line
    assert "the mean of only the 40 with a rated text" in text


def test_mean_matches_predict(run_command, csv_path, tmp_path):
    mean_line = run_command("summarize", csv_path).stdout.splitlines()[1]
    assert mean_line.startswith("Mean ")
    result = run_command("predict", "--input", csv_path, "--output", tmp_path / "output.csv")
    assert mean_line in result.stderr


def test_stars_column_gives_exact_mean_and_keeps_complaints(run_command, frame, csv_path):
    frame.assign(score=[10] * 40 + [0]).to_csv(csv_path, index=False)
    options = "--stars-column", "score", "--scale", "0-10", "--json"
    summary = json.loads(run_command("summarize", csv_path, *options).stdout)
    assert (summary["mean_stars"], summary["labeled"], summary["abstained"]) == (4.9, 41, 0)
    assert summary["complaints"][0]["phrase"] == "zipper broke"


def test_typed_dates_of_several_files_share_periods(run_command, frame, csv_path, tmp_path):
    frame["date"] = pd.to_datetime(frame["date"])
    frame.to_excel(tmp_path / "bags.xlsx", index=False)
    frame.to_parquet(tmp_path / "bags.parquet")
    arguments = "summarize", csv_path, tmp_path / "bags.xlsx", tmp_path / "bags.parquet"
    result = run_command(*arguments, "--by", "date", "--period", "quarter", "--json")
    counts = [(group["name"], group["count"]) for group in json.loads(result.stdout)["groups"]]
    assert counts == [("2025-Q1", 90), ("2025-Q2", 30), ("", 3)]
    assert "bags.csv rows 32, 33" in run_command(*arguments).stdout


def test_date_order_is_required_for_each_ambiguous_file(
    run_command, run_failing_command, frame, tmp_path
):
    frame.assign(date="03/25/2025").to_csv(tmp_path / "us.csv")
    frame.assign(date="03/04/2025").to_csv(tmp_path / "uk.csv")
    arguments = "summarize", tmp_path / "us.csv", tmp_path / "uk.csv", "--by", "date"
    error = run_failing_command(*arguments)
    assert "--date-order" in error
    assert "uk.csv" in error
    summary = json.loads(run_command(*arguments, "--date-order", "day-first", "--json").stdout)
    assert [period["name"] for period in summary["periods"]] == ["2025-03", "2025-04"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--by colour", "--by"),
        ("--by product --by review", "the date column 'review' has no dates"),
        ("--by product --by date --by review", "at most"),
        ("--period year", "--by"),
        ("--scale 0-10", "--stars-column"),
    ],
)
def test_invalid_options_give_remedy(run_failing_command, csv_path, options, expected):
    assert expected in run_failing_command("summarize", csv_path, *options.split())


def test_file_without_rated_text_has_no_mean(run_command, frame, csv_path, tmp_path):
    frame.assign(review="").to_csv(csv_path, index=False)
    result = run_command("summarize", csv_path, "--by", "date", "--report", tmp_path / "a.html")
    assert "No mean" in result.stdout
    assert "--text-column" in result.stderr
    assert "No review could be rated" in (tmp_path / "a.html").read_text("utf-8")


def test_ranking_shows_worst_group_and_omits_tiny_ones(run_command, csv_path):
    rows = [(POSITIVE_TEXT, f"shop {index}") for index in range(70)] * 8
    rows += [(NEGATIVE_TEXT, "worst")] * 5 + [(NEGATIVE_TEXT, "tiny"), (NEGATIVE_TEXT, None)]
    pd.DataFrame(rows, columns=["review", "shop"]).to_csv(csv_path, index=False)
    ranked, unranked = run_command("summarize", csv_path, "--by", "shop").stdout.split("Not ranked")
    last_row, note = ranked.strip().splitlines()[-2:]
    assert last_row.startswith("worst ")
    assert "best and worst 60 of 71" in note
    assert [line.split()[0] for line in unranked.splitlines()[2:]] == ["tiny", "(blank)"]


@pytest.mark.parametrize("width", [320, 1000])
def test_report_fits_viewport_and_escapes_text(run_command, page, frame, csv_path, tmp_path, width):
    replacements = {"Duffel": MARKUP + "w" * 200, NEGATIVE_TEXT: f"{MARKUP} {NEGATIVE_TEXT}"}
    frame.replace(replacements).to_csv(csv_path, index=False)
    report_path = tmp_path / "report.html"
    options = "--by", "product", "--by", "date", "--report", report_path
    assert "\x1b" not in run_command("summarize", csv_path, *options).stdout
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report_path.as_uri())
    page.locator("summary").first.click()
    assert page.locator(".rows").first.inner_text().startswith("rows 32, 33")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("img").count() == 0
    assert "<img src=x>" in page.locator("blockquote").first.inner_text()
    assert (page.locator(".sparkline").count(), page.locator(".plot .point").count()) == (2, 4)
    assert page.locator(".changes p").first.bounding_box()["width"] > 200
    labels = [label.bounding_box() for label in page.locator(".period:visible").all()]
    assert len(labels) >= 2
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(labels))


def test_period_without_dates_is_reported(run_command, csv_path):
    result = run_command("summarize", csv_path, "--by", "product", "--period", "year")
    assert "No trend: column 'product' has no dates" in result.stderr


def test_group_column_named_like_date_stays_group(run_command, frame, csv_path):
    frame.rename(columns={"product": "add_on", "date": "reviewed"}).to_csv(csv_path, index=False)
    result = run_command("summarize", csv_path, "--by", "add_on", "--by", "reviewed", "--json")
    assert json.loads(result.stdout)["groups"][0]["name"] == "Duffel"
