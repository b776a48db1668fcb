import json
import subprocess
import sys
from dataclasses import asdict, astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast import Predictor
from starcast.model.errors import ParameterError
from starcast.model.explain import BUDGET_CHARS
from starcast.model.predictions import PredictionBatch
from starcast.model.text.sentences import find_sentence_spans
from tests import factories

REVIEW = "Dr. Lee was wonderful. 😀 The wait was terrible!\nN/A"


@given(texts=st.lists(st.none() | st.text() | st.just("not so good"), max_size=5))
def test_predict_returns_consistent_rating_or_reason(shipped_predictor, texts):
    predictions = shipped_predictor.predict(texts)
    assert len(predictions) == len(texts)
    for prediction in predictions:
        assert (prediction.stars is None) == (prediction.reason is not None)
        if probabilities := prediction.probabilities:
            assert sum(probabilities) == pytest.approx(1, abs=1e-5)
            assert (
                prediction.confidence == max(probabilities) == probabilities[prediction.stars - 1]
            )
            assert prediction.expected_stars == pytest.approx(
                np.dot(probabilities, range(1, 6)), abs=1e-4
            )


def test_predict_reports_reason_for_each_abstention(shipped_predictor):
    texts = [None, "", " \n", "<br />", "-", " ... ", "这个产品很好", "a " * 25_001, "a " * 25_000]
    reasons = [prediction.reason for prediction in shipped_predictor.predict(texts)]
    assert reasons == [*["empty"] * 6, "unknown_words", "too_long", None]


def test_predict_does_not_truncate_long_text(shipped_predictor):
    filler = "we went there on a day in may and sat down " * 227
    good, bad = shipped_predictor.predict(
        [f"{filler}{middle} {filler}" for middle in ("superb", "disgusting")]
    )
    assert good.expected_stars > bad.expected_stars


def test_load_applies_star_mix_as_prior(shipped_predictor):
    weighted = np.array(shipped_predictor.predict(["It is fine"])[0].probabilities) * [
        10,
        5,
        8,
        17,
        60,
    ]
    [shifted] = Predictor.load(device="cpu", star_mix="10,5,8,17,60").predict(["It is fine"])
    assert shifted.probabilities == pytest.approx(weighted / weighted.sum(), abs=1e-4)


@pytest.mark.parametrize("mix", ["10,5,8,17,60", [0.3, 0.1, 0.1, 0.2, 0.3], "1,1,1,1,1"])
def test_with_star_mix_matches_predictor_loaded_with_mix(mix, tmp_path):
    checkpoint = factories.create_random_checkpoint()
    calibration = {"temperature": 1.37, "star_mix": (0.1, 0.1, 0.2, 0.25, 0.35)}
    path = tmp_path / "calibration.safetensors"
    replace(checkpoint, metadata=checkpoint.metadata.model_copy(update=calibration)).save(path)
    texts = [None, *(text for text, _ in factories.generate_reviews(40))]
    predictor = Predictor.load(path, "cpu", star_mix="5,4,3,2,1")
    batch = PredictionBatch.from_chunks(
        [predictor.predict_batch(texts[:7]), predictor.predict_batch(texts)[7:]]
    )

    expected = Predictor.load(path, "cpu", star_mix=mix).predict_batch(texts)
    assert batch.with_star_mix(mix).table.tobytes() == expected.table.tobytes()
    assert batch.with_star_mix(mix).reasons == expected.reasons
    uniform = batch.with_star_mix([1] * 5).probabilities
    np.testing.assert_allclose(batch.uniform_probabilities, uniform, rtol=0, atol=1e-6)


@pytest.mark.parametrize("mix", ["1,2,3", "a,b,c,d,e", "0,1,1,1,1", "1,1,1,1,inf", "1,1,1,1,nan"])
def test_load_rejects_invalid_star_mix(mix, small_checkpoint_path):
    with pytest.raises(ParameterError, match=f"`star_mix` must be 5 positive numbers.*{mix}"):
        Predictor.load(small_checkpoint_path, "cpu", star_mix=mix)


def test_predict_rejects_non_string_input(shipped_predictor):
    with pytest.raises(TypeError, match="list of texts"):
        shipped_predictor.predict("Loved it")
    with pytest.raises(TypeError, match="text 1 is float"):
        shipped_predictor.predict(["good", 4.5])


def test_predict_batch_matches_cli_and_http(shipped_predictor, run_command, server):
    texts = ["Loved it", "", "Too small, and it broke."]
    cli_lines = run_command("predict", *texts, "--device", "cpu").stdout.splitlines()
    http_result = server.predict(*texts).json()["predictions"]
    assert (
        http_result
        == list(map(json.loads, cli_lines))
        == shipped_predictor.predict_batch(texts).to_rows()
    )


def test_app_import_is_lazy_and_cpu_inference_skips_torch():
    script = (
        "import sys, starcast.app.cli.main, starcast.app.process.server, starcast.app.main;"
        "starcast.app.main.create_app();"
        "assert not {'starcast.model.engines.kernel', 'torch'} & set(sys.modules);"
        "from starcast import Predictor; Predictor.load(device='cpu').predict(['good']);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("unit", ["good ", "a!", "x" * 99 + " ", "😀"])
def test_plan_explanation_stays_within_budget(shipped_predictor, unit):
    plan = shipped_predictor.plan_explanation(unit * (50_000 // len(unit)))
    assert sum(map(len, plan.variants)) < 1.2 * BUDGET_CHARS
    assert (
        len(plan.compute_spans(shipped_predictor.predict_batch(plan.variants)))
        == sum(map(len, plan.passages))
        > 0
    )


@pytest.mark.parametrize(
    "text", ["Lovely room, but don't eat there 😀", "", "a " * 25_001], ids=len
)
def test_explain_matches_http(shipped_predictor, server, text):
    http_result = server.http.post("/explain", json={"text": text}).json()
    explained = {
        key: value
        for key, value in asdict(shipped_predictor.explain(text)).items()
        if value is not None
    }
    assert http_result == {"model": shipped_predictor.id, "stars": None} | explained


def test_explain_accepts_only_text_or_missing_value(shipped_predictor):
    assert (
        shipped_predictor.explain(float("nan"))
        == shipped_predictor.explain(None)
        == shipped_predictor.explain("")
    )
    with pytest.raises(TypeError, match="the text is list"):
        shipped_predictor.explain(["Loved it"])


@given(texts=st.lists(st.none() | st.text(".! \na😀") | st.just(REVIEW), max_size=4))
def test_predict_with_sentences_rates_each_span_as_text(shipped_predictor, texts):
    predictions = shipped_predictor.predict(texts, sentences=True)
    plain_predictions = shipped_predictor.predict(texts)
    for text, prediction, expected in zip(texts, predictions, plain_predictions, strict=True):
        assert astuple(prediction)[:5] == astuple(expected)
        spans = [(sentence.start, sentence.end) for sentence in prediction.sentences]
        assert spans == find_sentence_spans(text or "")
        expected_sentences = shipped_predictor.predict([text[start:end] for start, end in spans])
        actual_fields = [astuple(sentence)[:5] for sentence in prediction.sentences]
        assert actual_fields == list(map(astuple, expected_sentences))


def test_sentence_plan_rows_match_predictions(shipped_predictor):
    texts = [REVIEW, " Loved it ", "Bad. " * 10_001]
    plan = shipped_predictor.plan_sentences(texts)
    review, single, too_long = plan.to_rows(shipped_predictor.predict_batch(plan.texts))
    assert len(plan.texts) == len(texts) + 3  # A text of one sentence is not rated twice.
    praise, complaint, placeholder = review["sentences"]
    assert praise["stars"] > 3 > complaint["stars"]
    assert placeholder == {"stars": None, "reason": "empty", "start": 48, "end": 51}
    assert single.pop("sentences") == [single | {"start": 1, "end": 9}]
    assert too_long == {"stars": None, "reason": "too_long", "sentences": []}


class NoOpinionEngine:
    """Predicts 5 stars for a text with `superb`, and no opinion at 3 stars for any other."""

    name = "mock"
    device = "cpu"
    chunk_chars = (1 << 14, 1 << 18)

    def compute_logits(self, tokens):
        superb_id = factories.VOCABULARY.index("superb")
        rows = [[0, 0, 0, 0, 9, -1] if superb_id in ids else [0, 0, 9, 0, 0, 1] for ids in tokens]
        return np.array(rows, np.float32)


@pytest.mark.parametrize("star_mix", [None, "1,1,1,1,1000000"])
def test_predict_reports_no_opinion_after_other_reasons(star_mix):
    predictor = Predictor(factories.create_random_checkpoint(), NoOpinionEngine(), star_mix, 20)
    batch = predictor.predict_batch(["superb room", "the room", "", "xqzj", "room " * 5])
    assert batch.reasons == [None, "no_opinion", "empty", "unknown_words", "too_long"]
    assert batch.logits.shape == (5, 5)


def test_explain_uses_star_logits_of_no_opinion_variant():
    predictor = Predictor(factories.create_random_checkpoint(), NoOpinionEngine())
    weights = [span.weight for span in predictor.explain("superb room").spans]
    assert weights == pytest.approx([2, 0], abs=0.01)
    assert predictor.explain("the room").spans == []
