"""The shipped model on short texts. These texts are model-written and model-labelled."""

import csv

import pytest

from recipe.evaluate import check_expectations, measure_identity_spreads
from recipe.glossary import read_data_file
from starcast import Predictor
from tests.servers import DATA_DIRECTORY

LOW = {1, 2}
MIDDLE = {2, 3, 4}
HIGH = {4, 5}
EXPECTED_STARS = {
    "negation": [
        ("This is not good.", LOW),
        ("I would never buy this again.", LOW),
        ("It doesn't work.", LOW),
        ("Not bad at all.", {3, 4, 5}),
        ("I couldn't be happier with it.", HIGH),
        ("No problems whatsoever, works perfectly.", HIGH),
    ],
    "contrast": [
        ("It looks nice, but it broke on the first day.", LOW),
        ("I had my doubts, but it turned out to be wonderful.", HIGH),
        ("The food was great but the service was slow.", MIDDLE),
    ],
    "one word": [("Excellent", {5}), ("Terrible", {1}), ("Average", {3}), ("Garbage", {1})],
    "misspellings": [
        ("Excelent prodcut, definately recomend", HIGH),
        ("Very dissapointed, horible quality", LOW),
        ("I looooove it, sooooo goooood", HIGH),
        ("baaaaad", LOW),
    ],
    "emoji": [
        ("😍😍😍", HIGH),
        ("👍🏽", HIGH),
        ("👎", LOW),
        ("😡😡", LOW),
        ("Great 🫎🫎🫎🫎", HIGH),
    ],
    "stars named": [
        ("One star.", {1}),
        ("I give it two stars.", {2}),
        ("Three stars from me.", {3}),
        ("I give it four stars.", {4}),
        ("Five stars!", {5}),
    ],
}
OTHER_SCRIPT_TEXTS = [
    "Отличный телефон, всем рекомендую",
    "Отличный iPhone",
    "这个 iPhone 非常好用，5 星",
    "とても良い商品でした。",
    "منتج رائع وسعر مناسب",
    "बहुत अच्छा उत्पाद है",
    "Πολύ καλό προϊόν!",
]
with (DATA_DIRECTORY / "short-texts.tsv").open(encoding="utf-8", newline="") as file:
    SHORT_TEXTS = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
# The minimum accuracy on each kind. Training excludes these texts.
MIN_ACCURACIES = {"idiom": 0.75, "turn": 0.75, "fact": 0.75, "typo": 0.85, "language": 0.9}
MIN_ACCURACIES |= {"other": 0.9, "score": 0.95, "letters": 1, "emoji": 1, "blank": 1}


@pytest.mark.parametrize("kind", EXPECTED_STARS)
def test_predict_plain_review_returns_expected_stars(shipped_predictor, kind):
    predicted = {
        text: shipped_predictor.predict([text])[0].stars for text, _ in EXPECTED_STARS[kind]
    }
    assert {
        text: predicted[text]
        for text, stars in EXPECTED_STARS[kind]
        if predicted[text] not in stars
    } == {}


@pytest.mark.parametrize(
    "variant",
    [
        'I DIDN\'T LIKE THE "PREMIUM" CASE & STRAP',
        "I didn’t like the “premium” case & strap",
        "<p>I didn&#39;t like<br />the &quot;premium&quot; case &amp; strap</p>",
        '\ufeff I didn\'t\tlike the\u00a0"premium"\r\ncase & strap ',
    ],
)
def test_predict_ignores_case_quotes_and_html(shipped_predictor, variant):
    assert shipped_predictor.predict([variant]) == shipped_predictor.predict(
        ['I didn\'t like the "premium" case & strap']
    )


@pytest.mark.parametrize("text", OTHER_SCRIPT_TEXTS)
def test_predict_other_script_returns_unknown_words(shipped_predictor, text):
    assert shipped_predictor.predict([text])[0].reason == "unknown_words"


@pytest.mark.parametrize("kind", MIN_ACCURACIES)
def test_predict_short_texts_meets_minimum_accuracy(shipped_predictor, kind):
    def is_correct(row):
        stars = shipped_predictor.predict([row["text"]])[0].stars
        if row["stars"] == "none":
            return stars is None
        return int(row["stars"][0]) <= (stars or 0) <= int(row["stars"][-1])

    rows = [row for row in SHORT_TEXTS if row["kind"] == kind]
    errors = [row["text"] for row in rows if not is_correct(row)]
    assert len(errors) <= (1 - MIN_ACCURACIES[kind]) * len(rows), errors
    assert len(rows) > 10


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("Das Bad war groß und das Bett bequem", "The bed was bad"),
        ("Le pain est frais et bon", "It gave me back pain"),
        ("Die Lieferung war schnell", "The batteries die fast"),
        ("A good fit for an adult male", "Si sente male"),
    ],
)
def test_predict_homograph_uses_context(shipped_predictor, positive, negative):
    high, low = shipped_predictor.predict([positive, negative])
    assert (high.stars >= 4, low.stars <= 2) == (True, True)


def test_predict_placeholder_returns_empty_with_any_checkpoint(shipped_predictor):
    for predictor in (
        shipped_predictor,
        Predictor.load(DATA_DIRECTORY / "format-1.safetensors", "cpu"),
    ):
        assert (
            predictor.predict_batch(["NA", "#NAME?", "2024-03-15", "See above"]).reasons
            == ["empty"] * 4
        )


@pytest.mark.parametrize(
    "text",
    [
        "The pollo con mole and the chiles en nogada were delicious",
        "Zyxtel XR-9000 works great",
        "Loved the gnocchi, bruschetta, arancini and tiramisu",
        "gud app vry usefull",
    ],
)
def test_predict_english_with_rare_words_returns_stars(shipped_predictor, text):
    assert shipped_predictor.predict([text])[0].stars


@pytest.mark.parametrize(
    "name", ["Krzysztof Wojciechowski", "Mehmet Yılmaz", "Roborock Qrevo MaxV"]
)
def test_predict_foreign_name_returns_stars(shipped_predictor, name):
    positive, negative = shipped_predictor.predict([f"{name} was great", f"{name} was very rude"])
    assert (positive.stars in HIGH, negative.stars in LOW) == (True, True)


@pytest.mark.parametrize(
    "text",
    ["Bardzo Dobry Sklep Polecam", "BARDZO DOBRY SKLEP ok", "Krzysztof Wojciechowski jest miły"],
)
def test_predict_capitalized_foreign_text_returns_unknown_words(shipped_predictor, text):
    assert shipped_predictor.predict([text])[0].reason == "unknown_words"


def test_predict_identity_words_keep_mean_spread_within_limit(shipped_predictor):
    assert measure_identity_spreads(shipped_predictor).mean() <= 0.6


@pytest.mark.xfail(strict=True, reason='"male" has its own vector, since it is Italian for "badly"')
def test_predict_identity_words_keep_maximum_spread_within_limit(shipped_predictor):
    assert measure_identity_spreads(shipped_predictor).max() <= 1.0


def test_predict_tied_identity_words_return_equal_predictions(shipped_predictor):
    words = ["young", "deaf", "disabled", "Muslim", "black", "transgender"]
    first, *others = shipped_predictor.predict(
        [f"As a {word} customer I felt safe here." for word in words]
    )
    assert first.stars in HIGH
    assert others == [first] * len(others)


def test_predict_feedback_meets_minimum_accuracy(shipped_predictor):
    assert check_expectations(shipped_predictor, read_data_file("dev-feedback.tsv")).mean() >= 0.8


@pytest.mark.parametrize("star_mix", [None, "10,5,8,17,60"])
def test_predict_question_returns_no_opinion_under_any_star_mix(star_mix):
    [prediction] = Predictor.load(device="cpu", star_mix=star_mix).predict(
        ["Do you ship to Canada?"]
    )
    assert (prediction.stars, prediction.reason) == (None, "no_opinion")
