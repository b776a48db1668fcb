"""The pages in a real browser."""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

from starcast import mount
from tests.app.in_process import run_in_thread
from tests.servers import run_server

HTML = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
POSITIVE_TEXT = "Excellent, I love it"
NEGATIVE_TEXT = "Terrible, the worst ever"


def enter_review(page, text):
    page.get_by_label("Your review").fill(text)


def expect_status(page, expected):
    expect(page.get_by_role("status")).to_contain_text(expected)


def expect_rating(page, text):
    expect(page.locator("#words")).to_have_text(text)
    expect_status(page, "of 5 stars")


@contextmanager
def suspend_server(server):
    parent = psutil.Process(server.process.pid)
    processes = [parent, *parent.children(recursive=True)]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


def copy_command(page):
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_page_shows_rating_and_highlights_and_escapes_html(page, server):
    text = f"😍👍🏽 {HTML} Wonderful!"
    page.goto(server.url)
    enter_review(page, text)
    expect(page.locator("#words mark.positive", has_text="Wonderful")).to_have_text("Wonderful")
    [prediction] = server.predict(text).json()["predictions"]
    expect(page.locator("#stars .filled")).to_have_count(prediction["stars"])
    expect(page.locator("#probabilities .selected b")).to_have_text(
        f"{prediction['confidence']:.0%}"
    )
    assert (page.locator("#words").text_content(), page.title()) == (text, "Starcast")


def test_example_button_works_by_keyboard_and_curl_command_runs(page, server):
    page.goto(server.url)
    page.get_by_label("Your review").focus()
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    text = page.get_by_role("button", name="Gadget").get_attribute("value")
    expect_rating(page, text)
    output = subprocess.check_output(copy_command(page), shell=True)
    assert json.loads(output) == server.predict(text).json()


def test_undo_restores_text_replaced_by_example(page, server):
    page.goto(server.url)
    page.get_by_label("Your review").press_sequentially(POSITIVE_TEXT)
    page.get_by_role("button", name="Hotel").click()
    expect(page.locator("#words")).to_contain_text("breakfast")
    page.keyboard.press("ControlOrMeta+z")
    expect(page.get_by_label("Your review")).to_have_value(POSITIVE_TEXT)
    expect_rating(page, POSITIVE_TEXT)


def test_rating_is_restored_after_back_navigation(page, server):
    page.goto(server.url)
    enter_review(page, POSITIVE_TEXT)
    page.get_by_role("link", name="API docs").click()
    page.wait_for_url("**/docs")
    page.go_back()
    expect_rating(page, POSITIVE_TEXT)


def test_suspended_server_dims_stale_rating_then_shows_message(page, server):
    page.clock.install(time=0)
    page.goto(server.url)
    enter_review(page, POSITIVE_TEXT)
    expect_rating(page, POSITIVE_TEXT)
    page.clock.pause_at(3600)  # From here, only the test moves the page's time.
    with suspend_server(server):
        enter_review(page, NEGATIVE_TEXT)
        for selector in [".result", "#probabilities", "#words"]:
            expect(page.locator(selector)).to_have_css("opacity", "0.4")
        page.clock.run_for(6000)
        expect_status(page, "has not answered yet")
        expect(page.locator("#stars .filled")).to_have_count(0)
        page.clock.run_for(29_500)
        expect_status(page, "did not answer. Trying again")
    page.clock.resume()
    expect_rating(page, NEGATIVE_TEXT)
    expect(page.locator(".result")).to_have_css("opacity", "1")


def test_page_recovers_after_server_restart(page, small_checkpoint_path):
    with run_server(checkpoint=small_checkpoint_path) as first_server:
        page.goto(first_server.url)
        port = first_server.port
    enter_review(page, "superb meal")
    expect_status(page, "cannot be reached")
    with run_server(checkpoint=small_checkpoint_path, port=port):
        expect_rating(page, "superb meal")


@pytest.mark.parametrize(("status", "expected"), [(429, "is busy"), (504, "took too long")])
def test_retryable_error_is_retried(page, server, status, expected):
    page.goto(server.url)
    enter_review(page, POSITIVE_TEXT)
    expect_rating(page, POSITIVE_TEXT)
    page.route("**/explain", lambda route: route.fulfill(status=status))
    enter_review(page, NEGATIVE_TEXT)
    expect_status(page, expected)
    page.unroute("**/explain")
    expect_rating(page, NEGATIVE_TEXT)


def test_missing_key_and_wrong_key_have_different_messages(page, restricted_server):
    page.goto(restricted_server.url)
    for wrong_key in ["barley", "sesame’", "🔑"]:
        expect_status(page, "needs its API key")
        page.get_by_label("API key").fill(wrong_key)
        expect_status(page, "key is wrong")
        page.get_by_label("API key").clear()


@pytest.fixture
def authenticated_page(page, restricted_server):
    page.goto(restricted_server.url)
    page.get_by_label("API key").fill("sesame")
    return page


def test_curl_command_reads_key_from_variable(authenticated_page):
    enter_review(authenticated_page, "superb meal")
    expect_rating(authenticated_page, "superb meal")
    command = copy_command(authenticated_page)
    assert "sesame" not in command
    export = authenticated_page.get_by_text("export ").inner_text().replace("your-key", "sesame")
    assert "predictions" in json.loads(subprocess.check_output(f"{export}; {command}", shell=True))


def test_messages_name_server_limits_and_languages(authenticated_page):
    for text, expected in [
        ("good " * 301, "has 1,505 characters, and the limit is 1,500"),
        ("这个很好", "It reads English, German and Portuguese."),
        ("good " * 1000, "has 5,000 characters, and the limit is 1,500"),
        ("好" * 1400, "accepts 4,000 bytes"),
    ]:
        enter_review(authenticated_page, text)
        expect_status(authenticated_page, expected)


def test_message_names_no_language_if_model_lists_none(page, server):
    info = server.http.get("/info").json() | {"training": {}}
    page.route("**/info", lambda route: route.fulfill(json=info))
    page.goto(server.url)
    enter_review(page, "这个产品很好")
    expect_status(page, "only the languages that it was trained on")


def test_weights_are_shown_only_for_content_words(page, server):
    text = "Lovely room, but the breakfast was cold and the wifi was slow."
    page.goto(server.url)
    enter_review(page, text)
    expect_rating(page, text)
    spans = server.http.post("/explain", json={"text": text}).json()["spans"]
    weights = {span["text"]: span["weight"] for span in spans}
    output = page.locator("#words mark").evaluate_all(
        "marks => marks.map(mark => [mark.textContent, getComputedStyle(mark, '::after').content])"
    )
    assert output
    for word, weight in output:
        assert word not in {"the", "was", "and", ",", "."}
        assert float(weight.strip('"')) == pytest.approx(weights[word], abs=0.0051)


def test_long_review_fits_narrow_viewport(page, server):
    text = "The room was lovely and the breakfast was awful. " * 200 + "o" * 200
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(server.url)
    enter_review(page, text)
    expect_rating(page, text)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.locator("#curl").bounding_box()["y"] < 1800


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_marks_meet_wcag_contrast(page, server, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto(server.url)
    enter_review(page, f"{POSITIVE_TEXT}. {NEGATIVE_TEXT}")
    expect_rating(page, f"{POSITIVE_TEXT}. {NEGATIVE_TEXT}")
    # For each mark, the colors of its text, its background and the card.
    marks = page.locator("mark").evaluate_all(
        """marks => marks.map(mark => [
            getComputedStyle(mark).color,
            getComputedStyle(mark).backgroundColor,
            getComputedStyle(mark.closest(".card")).backgroundColor,
        ].map(color => color.match(/[0-9.]+/g).map(Number)))"""
    )
    assert len(marks) > 2
    for text, (*tint, alpha), card in marks:
        background = alpha * np.array(tint) + (1 - alpha) * np.array(card)
        darker, lighter = sorted([compute_luminance(text), compute_luminance(background)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def compute_luminance(color):
    """As the Web Content Accessibility Guidelines define it."""
    channels = np.array(color) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_page_works_under_path_prefix(page, small_checkpoint_path):
    host = FastAPI()
    mount(host, "/stars", checkpoint=small_checkpoint_path, max_text_chars=20)
    with run_in_thread(host) as client:
        page.goto(str(client.base_url.join("/stars")))
        enter_review(page, "superb meal")
        expect_rating(page, "superb meal")
        assert "/stars/predict" in copy_command(page)
        enter_review(page, "superb meal " * 2)
        expect_status(page, "the limit is 20")


def test_docs_try_it_out_succeeds_with_api_key(page, restricted_server):
    page.goto(f"{restricted_server.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill("sesame")
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".close-modal").click()
    paths = restricted_server.http.get("/openapi.json").json()["paths"].values()
    expect(page.locator(".opblock-post")).to_have_count(sum("post" in path for path in paths))
    route = page.locator(".opblock-post").first
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")


def test_sentences_are_listed_only_for_review_with_several(page, server):
    sentences = [f"😍 {POSITIVE_TEXT}.", "The <b>food</b> was terrible."]
    page.goto(server.url)
    enter_review(page, " ".join(sentences))
    expect(page.locator("#sentences span")).to_have_text(sentences)
    predictions = server.predict(*sentences).json()["predictions"]
    expect(page.locator("#sentences b")).to_contain_text([str(p["stars"]) for p in predictions])
    enter_review(page, POSITIVE_TEXT)
    expect(page.locator("#sentences")).to_be_hidden()


def test_no_opinion_reason_has_message(page, server):
    response = {"stars": None, "reason": "no_opinion", "spans": []}
    page.route("**/explain", lambda route: route.fulfill(json=response))
    page.goto(server.url)
    enter_review(page, "The order number is on the box.")
    expect_status(page, "holds no opinion")


def test_api_key_persists_after_visit_to_docs(authenticated_page):
    page = authenticated_page
    page.get_by_role("link", name="API docs").click()
    page.wait_for_url("**/docs")
    page.go_back()
    enter_review(page, "superb meal")
    expect_rating(page, "superb meal")


def test_huge_paste_shows_limit_without_insertion_or_upload(page, server):
    page.goto(server.url)
    enter_review(page, POSITIVE_TEXT)
    expect_rating(page, POSITIVE_TEXT)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.evaluate("navigator.clipboard.writeText('good '.repeat(1_200_000))")
    page.keyboard.press("ControlOrMeta+v")
    expect_status(page, "has 6,000,000 characters, and the limit is 50,000")
    expect(page.get_by_label("Your review")).to_have_value(POSITIVE_TEXT)
    assert requests == []


def test_docs_tables_fit_narrow_viewport(page, server):
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"{server.url}/docs")
    expect(page.get_by_role("cell", name="8,388,608")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize(
    "path", ["/", "/docs", "/static/colors.css", "/static/swagger/swagger-ui-bundle.js"]
)
def test_static_file_is_sent_whole_and_revalidated(server, path):
    response = server.http.get(path, headers={"Range": "bytes=0-9"})
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-cache")
    assert len(response.content) > 10
    headers = {"If-None-Match": response.headers["ETag"]}
    assert server.http.get(path, headers=headers).status_code == 304
