"""The HTML evaluation report, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.factories import generate_reviews, write_csv

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


@pytest.fixture
def open_report(page, run_command, tmp_path):
    def evaluate_and_open(rows, *options):
        input_path = write_csv(tmp_path / f"{'long_name' * 9}.csv", rows)
        run_command("evaluate", input_path, "--report", tmp_path / "report.html", *options)
        page.goto((tmp_path / "report.html").as_uri())

    return evaluate_and_open


def test_report_lists_errors_and_escapes_reviews(open_report, page):
    rows = [("Excellent", 5), ("", 3), ("Excellent, I love it", 2), (f"The worst {MARKUP}", 5)]
    open_report(rows)
    for expected in ["Rows used: 3 of 4", "1 skipped for an empty text", "--star-mix", "2 of 2"]:
        expect(page.locator("main")).to_contain_text(expected)
    expect(page.get_by_role("row", name="3★ 0 n/a n/a")).to_be_visible()
    expect(page.locator(".quotes li")).to_have_count(2)
    expect(page.locator(".quotes li", has_text="row 5")).to_contain_text(MARKUP)
    assert page.title() == "Starcast evaluation"


def test_report_lists_unrated_rows(open_report, page):
    open_report([("Terrible, the worst ever", 1), ("这个很好", 5)])
    for expected in ["True 5★, not rated", "unknown_words", "row 3", "这个很好"]:
        expect(page.locator(".quotes li")).to_contain_text(expected)
    expect(page.locator("main")).not_to_contain_text("Every rating is right")


def test_report_with_comparison_fits_320_pixels(open_report, page, small_checkpoint_path):
    page.set_viewport_size({"width": 320, "height": 700})
    rows = [*generate_reviews(200), (f"Terrible, the worst ever {'o' * 300}", 5), ("这个很好", 1)]
    open_report(rows, "--against", small_checkpoint_path)
    expect(page.locator(".verdict")).to_contain_text("The new model is better")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    overflows = "elements => elements.map(element => element.scrollWidth - element.clientWidth)"
    assert not any(page.locator(".card, .card > div").evaluate_all(overflows))
