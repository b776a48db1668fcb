import pytest

INFER_PATH = "/v2/models/starcast/infer"
STAR_MIX = {"star_mix": [10, 5, 8, 17, 60]}


def build_tensor(*texts):
    return {"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts}


def get_validation_error(response):
    assert response.status_code == 422
    return response.json()["error"]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/hf", {"inputs": "good", **STAR_MIX}, "star_mix"),
        ("/hf", {"inputs": "good", "parameters": STAR_MIX}, "parameters.star_mix"),
        ("/hf/predict", {"inputs": "good", **STAR_MIX}, "star_mix"),
        (
            INFER_PATH,
            {"inputs": [build_tensor("a")], "parameters": STAR_MIX},
            "parameters.star_mix",
        ),
        ("/explain", {"text": "good", **STAR_MIX}, "star_mix"),
    ],
)
def test_star_mix_outside_predict_is_rejected(server, path, body, field):
    error = get_validation_error(server.http.post(path, json=body))
    assert error == f"{field}: Only /predict takes `star_mix`"


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/predict", {"review": "good"}, "takes only `texts`, `text`, `star_mix`, `sentences`"),
        ("/explain", {"texts": ["good"]}, "takes only `text`"),
        ("/explain", {"inputs": "good"}, "/hf. This object takes only `text`"),
        ("/hf", {"inputs": "good", "options": {"gpu": 1}}, "only `wait_for_model`, `use_cache`"),
    ],
)
def test_unknown_key_error_lists_valid_keys(server, path, body, expected):
    assert get_validation_error(server.http.post(path, json=body)).endswith(expected)


def test_many_unknown_keys_give_one_short_error(server):
    parameters = {f"{index}{'k' * 100}": 1 for index in range(5000)}
    response = server.http.post("/hf", json={"inputs": "good", "parameters": parameters})
    [detail] = response.json()["detail"]
    assert detail["loc"] == ["body", "parameters", "0" + "k" * 39]


def test_request_schemas_allow_no_unknown_keys_at_any_depth(server):
    document = server.http.get("/openapi.json").json()

    def check_schema(node):
        if isinstance(node, dict):
            if "$ref" in node:
                node = document["components"]["schemas"][node["$ref"].split("/")[-1]]
                assert node.get("additionalProperties") is False or "properties" not in node
            node = list(node.values())
        if isinstance(node, list):
            for child in node:
                check_schema(child)

    bodies = [item["post"]["requestBody"] for item in document["paths"].values() if "post" in item]
    assert len(bodies) >= 6
    check_schema(bodies)


@pytest.mark.parametrize(
    ("url", "body", "status"),
    [
        ("/predict?sentences=true", {"text": "good"}, 422),
        ("/hf?top_k=1", {"inputs": "good"}, 422),
        ("/predict?gateway-token=1", {"text": "good"}, 200),
    ],
)
def test_query_parameter_is_rejected_if_it_names_a_field(server, url, body, status):
    assert server.http.post(url, json=body).status_code == status


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/hf", {"inputs": ["good", None]}, "inputs"),
        (INFER_PATH, {"inputs": [build_tensor("good", None)]}, "inputs.0.data"),
        ("/summarize", {"texts": ["good"], "groups": [True]}, "groups.0"),
    ],
)
def test_union_field_gives_one_message(server, path, body, field):
    error = get_validation_error(server.http.post(path, json=body))
    assert error.startswith(f"{field}: Send a ")
    assert ";" not in error


@pytest.mark.parametrize(("method", "path"), [("GET", "/predict"), ("POST", "/")])
def test_wrong_method_error_names_allowed_method(server, method, path):
    response = server.http.request(method, path)
    assert response.status_code == 405
    assert f"takes only {response.headers['allow']}" in response.json()["error"]
