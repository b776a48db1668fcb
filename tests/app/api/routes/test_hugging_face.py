import numpy as np
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError


@pytest.fixture
def client(server):
    return InferenceClient(f"{server.url}/hf", provider="hf-inference", token="unused")


def sort_scores_by_label(labels):
    return np.array([each["score"] for each in sorted(labels, key=lambda each: each["label"])])


def post_tei(server, inputs, **fields):
    return server.http.post("/hf/predict", json={"inputs": inputs, **fields})


def test_inference_client_gets_labels_by_descending_score(client, shipped_predictor):
    labels = client.text_classification("Terrible")
    probabilities = shipped_predictor.predict(["Terrible"])[0].probabilities
    assert labels[0].label == "1 star"
    assert [label.score for label in labels] == sorted(probabilities, reverse=True)
    assert [each.label for each in client.text_classification("Excellent", top_k=1)] == ["5 stars"]


def test_inference_client_function_to_apply_transforms_logits(client):
    def fetch_scores(function):
        return sort_scores_by_label(client.text_classification("Fine", function_to_apply=function))

    odds = np.exp(fetch_scores("none"))
    assert fetch_scores("softmax") == pytest.approx(odds / odds.sum(), abs=1e-5)
    assert fetch_scores("sigmoid") == pytest.approx(odds / (1 + odds), abs=1e-5)


@pytest.mark.parametrize(
    ("path", "top_k", "expected"), [("/hf", 0, "top_k: Input should be"), ("/predict", 1, "to /hf")]
)
def test_inference_client_error_shows_cause(server, path, top_k, expected):
    with pytest.raises(HfHubHTTPError, match=expected):
        InferenceClient(server.url + path, token="unused").text_classification("good", top_k=top_k)


def test_inference_client_reads_tei_health_and_info(client, shipped_predictor):
    assert client.health_check()
    info = client.get_endpoint_info()
    assert (info["model_sha"], info["max_client_batch_size"]) == (shipped_predictor.id, 1024)
    assert info["model_type"]["classifier"]["id2label"]["4"] == "5 stars"


def test_classify_unrated_text_gets_reason_label(server):
    rated, unrated = server.http.post("/hf", json={"inputs": ["Excellent", ""]}).json()
    assert (len(rated), unrated) == (5, [{"label": "no rating: empty", "score": 0}])


@pytest.mark.parametrize(
    ("parameters", "equivalent"),
    [
        ({"return_all_scores": False}, {"top_k": 1}),
        ({"return_all_scores": True}, {}),
        ({"raw_scores": True}, {"function_to_apply": "none"}),
        ({"raw_scores": False, "top_k": None}, {}),
    ],
)
def test_classify_alias_parameter_matches_its_equivalent(server, parameters, equivalent):
    def fetch_labels(parameters):
        body = {"inputs": "Fine", "parameters": parameters, "options": {"wait_for_model": True}}
        return server.http.post("/hf", json=body).raise_for_status().json()

    assert fetch_labels(parameters) == fetch_labels(equivalent)


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": {"return_all_scores": False, "top_k": 3}},
        {"parameters": {"raw_scores": True, "function_to_apply": "softmax"}},
        {"parameters": {"max_length": 512}},
        {"raw_scores": True},
    ],
)
def test_classify_rejects_unsupported_or_contradictory_parameter(server, fields):
    assert server.http.post("/hf", json={"inputs": "good", **fields}).status_code == 422


def test_tei_response_nesting_follows_input(server):
    positive, negative = server.http.post("/hf", json={"inputs": ["Great", "Awful"]}).json()
    assert post_tei(server, "Great").json() == post_tei(server, ["Great"]).json() == positive
    assert post_tei(server, [["Great"]]).json() == [positive]
    assert post_tei(server, [["Great"], ["Awful"]]).json() == [positive, negative]


def test_tei_raw_scores_are_logits_of_scores(server):
    odds = np.exp(sort_scores_by_label(post_tei(server, "Fine", raw_scores=True).json()))
    scores = sort_scores_by_label(post_tei(server, "Fine").json())
    assert scores == pytest.approx(odds / odds.sum(), abs=1e-5)


def test_long_text_is_truncated_only_on_request(restricted_server):
    server = restricted_server
    text = "superb meal " * 100 + "awful room " * 100
    head_labels = post_tei(server, text[:1500]).json()
    tail_labels = post_tei(server, text[-1500:]).json()
    assert head_labels != tail_labels
    assert post_tei(server, text).json() == [{"label": "no rating: too_long", "score": 0}]
    assert post_tei(server, text, truncate=True).json() == head_labels
    assert post_tei(server, text, truncate=True, truncation_direction="Left").json() == tail_labels
    body = {"inputs": text, "parameters": {"truncation": True}}
    assert server.http.post("/hf", json=body).json() == [head_labels]


@pytest.mark.parametrize(
    ("inputs", "status", "error_type"),
    [
        (["a text", "pair"], 422, "Validation"),
        ([["a text", "pair"]], 422, "Validation"),
        ([], 422, "Validation"),
        ([["good"]] * 1025, 413, "Validation"),
        ("RAISE", 424, "Backend"),
    ],
    ids=["pair", "batch of pairs", "empty", "too many", "engine error"],
)
def test_tei_errors_have_tei_format(faulty_server, inputs, status, error_type):
    response = post_tei(faulty_server, inputs)
    assert (response.status_code, response.json()["error_type"]) == (status, error_type)
    assert response.json().keys() == {"error", "error_type"}
