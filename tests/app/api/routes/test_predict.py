import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from starcast import Predictor
from tests.factories import generate_reviews


def test_predict_returns_predictions_in_order_with_model_id(server, shipped_predictor):
    response = server.predict("Loved it", "", None, "Terrible")
    positive, empty, null, negative = response.json()["predictions"]
    assert response.json()["model"] == response.headers["x-starcast-model"] == shipped_predictor.id
    assert list(positive) == ["stars", "expected_stars", "confidence", "probabilities"]
    assert empty == null == {"stars": None, "reason": "empty"}
    assert positive["stars"] > 3 > negative["stars"]
    assert server.predict().json()["predictions"] == []


def test_predict_accepts_curl_without_content_type(server):
    command = ["curl", "-s", f"{server.url}/predict", "-d", '{"text": "Loved it"}']
    assert json.loads(subprocess.check_output(command)) == server.predict("Loved it").json()


def test_predict_concurrent_requests_match_unbatched_predictions(server, shipped_predictor):
    requests = [[text for text, _ in generate_reviews(seed % 9, seed)] for seed in range(200)]
    requests += [["great"], ["great", "it was poor " * 133], ["a long good stay " * 20] * 1024]
    with ThreadPoolExecutor(16) as executor:
        responses = list(executor.map(lambda texts: server.predict(*texts), requests))
    assert [response.json()["predictions"] for response in responses] == [
        [shipped_predictor.predict_batch([text]).to_rows()[0] for text in texts]
        for texts in requests
    ]


def test_predict_star_mix_matches_predictor_loaded_with_that_mix(server, shipped_predictor):
    star_mixes = [None, [10, 5, 8, 17, 60], [0.7, 0.1, 0.1, 0.05, 0.05]]
    texts = [text for text, _ in generate_reviews(30)] + ["", "It was fine"]
    predictors = [Predictor.load(device="cpu", star_mix=star_mix) for star_mix in star_mixes[1:]]
    expected = [each.predict_batch(texts).to_rows() for each in [shipped_predictor, *predictors]]
    assert expected[0] != expected[1] != expected[2]

    def fetch_predictions(star_mix):
        response = server.http.post("/predict", json={"texts": texts, "star_mix": star_mix})
        return response.json()["predictions"]

    with ThreadPoolExecutor(12) as executor:
        assert list(executor.map(fetch_predictions, star_mixes * 12)) == expected * 12


@pytest.mark.parametrize("star_mix", [None, [10, 5, 8, 17, 60]])
def test_predict_sentences_match_predictions_of_their_spans(server, star_mix):
    def fetch_predictions(texts, **fields):
        body = {"texts": texts, "star_mix": star_mix, **fields}
        return server.http.post("/predict", json=body).json()["predictions"]

    sentences = ["😀 Dr. Lee was wonderful.", "The 2.5 hour wait was awful!"]
    # The long texts spread the request over several chunks.
    texts = [" ".join(sentences), None, "Loved it", "The bed was fine. " * 40, "ab " * 20_000] * 4
    predictions = fetch_predictions(texts, sentences=True)
    spans = [
        (text, each)
        for text, row in zip(texts, predictions, strict=True)
        for each in row.pop("sentences")
    ]
    assert predictions == fetch_predictions(texts)
    sentence_texts = [text[span.pop("start") : span.pop("end")] for text, span in spans]
    assert sentence_texts == [*sentences, "Loved it", *["The bed was fine."] * 40] * 4
    assert [span for _, span in spans] == fetch_predictions(sentence_texts)
    assert fetch_predictions([], sentences=True) == []


def test_predict_rejects_too_many_sentences(server):
    body = {"texts": ["Bad! " * 10_000] * 11, "sentences": True}
    response = server.http.post("/predict", json=body)
    assert response.json()["error"] == "texts: Send at most 100000 sentences in a request"


def test_explain_weight_is_change_in_expected_stars_without_word(server):
    text = "😀 Lovely room, but the breakfast wasn't hot &amp; the tea was disgusting"
    explanation = server.http.post("/explain", json={"text": text}).json()
    assert server.predict(text).json()["predictions"][0].items() <= explanation.items()
    assert all(text[span["start"] : span["end"]] == span["text"] for span in explanation["spans"])
    weights = {span["text"]: span["weight"] for span in explanation["spans"]}
    assert weights["Lovely"] > 0 > weights["disgusting"]
    [ablated] = server.predict(text.replace("wasn't", "")).json()["predictions"]
    expected = explanation["expected_stars"] - ablated["expected_stars"]
    assert weights["wasn't"] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(
    ("text", "reason"),
    [("...", "empty"), ("ห้อง สะอาด มาก", "unknown_words"), ("ab " * 20_000, "too_long")],
    ids=lambda value: value[:13],
)
def test_explain_unrated_text_has_no_spans(server, text, reason):
    response = server.http.post("/explain", json={"text": text}).json()
    assert (response["stars"], response["reason"], response["spans"]) == (None, reason, [])
