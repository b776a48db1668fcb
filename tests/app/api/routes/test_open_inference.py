import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

TEXTS = ["Excellent", "", "Terrible café"]


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def build_input(texts, is_binary=True):
    array = np.array(texts, object)
    tensor = triton.InferInput("text", list(array.shape), "BYTES")
    return tensor.set_data_from_numpy(array, binary_data=is_binary)


def test_triton_client_reads_health_metadata_and_config(client, shipped_predictor):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("starcast")
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("starcast", shipped_predictor.id)
    config = client.get_model_config("starcast", shipped_predictor.id)
    assert config["input"] == [{"name": "text", "data_type": "TYPE_STRING", "dims": [-1]}]
    assert [(each["name"], each["dims"]) for each in config["output"]] == [
        (each["name"], each["shape"]) for each in metadata["outputs"]
    ]


@pytest.mark.parametrize("is_binary_input", [True, False])
@pytest.mark.parametrize("is_binary_output", [True, False])
def test_infer_matches_predictor_and_marks_unrated_text(
    client, shipped_predictor, is_binary_input, is_binary_output
):
    names = ["reason", "stars", "expected_stars", "confidence", "probabilities"]
    outputs = [triton.InferRequestedOutput(name, is_binary_output) for name in names]
    result = client.infer("starcast", [build_input(TEXTS, is_binary_input)], outputs=outputs)
    assert ("data" not in result.get_output("stars")) == is_binary_output
    assert result.as_numpy("stars").tolist() == [5, -(2**31), 1]
    assert result.as_numpy("reason").astype(str).tolist() == ["", "empty", ""]
    batch = shipped_predictor.predict_batch(TEXTS)
    for name in names[2:]:
        assert result.as_numpy(name)[::2] == pytest.approx(getattr(batch, name)[::2])
        assert np.isnan(result.as_numpy(name)[1]).all()


@pytest.mark.parametrize("texts", [TEXTS, [[text] for text in TEXTS], []])
def test_infer_with_client_defaults_returns_all_outputs_as_binary(client, texts):
    result = client.infer("starcast", [build_input(texts)], request_id="7")
    assert result.get_response()["id"] == "7"
    assert result.as_numpy("probabilities").shape == (len(texts), 5)
    assert ["data" in output for output in result.get_response()["outputs"]] == [False] * 5


def test_infer_accepts_gzip_and_mixed_output_formats(client):
    outputs = [triton.InferRequestedOutput("reason", False), triton.InferRequestedOutput("stars")]
    result = client.infer(
        "starcast",
        [build_input(["Excellent"])],
        outputs=outputs,
        request_compression_algorithm="gzip",
    )
    assert (result.as_numpy("stars").tolist(), result.as_numpy("reason").tolist()) == ([5], [""])
    assert result.as_numpy("confidence") is None


@pytest.mark.parametrize(
    ("model_name", "texts", "options", "expected"),
    [
        ("other", TEXTS, {}, "one model"),
        ("starcast", TEXTS, {"model_version": "1"}, "one version"),
        ("starcast", TEXTS, {"priority": 1}, "parameters.priority"),
        (
            "starcast",
            TEXTS,
            {"outputs": [triton.InferRequestedOutput("stars", True, 2)]},
            "classif",
        ),
        ("starcast", [""] * 5000, {}, "at most 1024 texts"),
        ("starcast", [b"\xff"], {}, "not UTF-8"),
    ],
    ids=["model", "version", "priority", "classification", "count", "encoding"],
)
def test_infer_error_reaches_triton_client(client, model_name, texts, options, expected):
    with pytest.raises(InferenceServerException, match=expected):
        client.infer(model_name, [build_input(texts)], **options)


@pytest.mark.parametrize(
    ("data", "declared_size", "json_length", "status"),
    [
        (b"\x04\0\0\0good", 8, None, 200),
        (b"\x04\0\0\0good", 7, None, 400),
        (b"\x05\0\0\0good", 8, None, 400),
        (b"\x04\0\0\0good\0", 9, None, 400),
        (b"\x04\0\0\0good\0\0\0\0", 12, None, 422),
        (b"\x04\0\0\0good", 8, "-8", 400),
        (b"\x04\0\0\0good", 8, "9999", 400),
        (b"\x04\0\0\0good", 8, "many", 400),
    ],
)
def test_infer_validates_binary_framing(server, data, declared_size, json_length, status):
    parameters = {"binary_data_size": declared_size}
    tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "parameters": parameters}
    header = json.dumps({"model_name": "starcast", "inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": json_length or str(len(header))}
    response = server.http.post("/v2/models/starcast/infer", content=header + data, headers=headers)
    assert response.status_code == status


def test_infer_accepts_mlserver_request_content_type(server):
    tensor = {"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["Excellent"]}
    body = {"inputs": [tensor], "parameters": {"content_type": "str"}}
    response = server.http.post("/v2/models/starcast/infer", json=body)
    assert response.json()["outputs"][0]["data"] == [5]
