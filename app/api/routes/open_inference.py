"""`/v2`: the Open Inference Protocol over REST, as Triton and KServe implement it."""

import math
from importlib.metadata import version
from itertools import islice
from typing import Annotated, Any, Literal, get_args

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, NonNegativeInt
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.types import Scope

from starcast.model.config import NUM_CLASSES
from starcast.model.predictions import PredictionBatch

from ...core import exceptions
from ...core.request_context import RequestContext
from .. import binary_tensors, request_body
from ..auth import get_service
from ..inference_route import InferenceRoute
from ..schemas import RequestModel, Strings, merge_union_errors
from . import monitoring

_MODEL_NAME = "starcast"
_OutputName = Literal["stars", "expected_stars", "confidence", "probabilities", "reason"]
_OUTPUT_TYPES = {  # The datatype and the shape, in which -1 is the number of texts.
    "stars": ("INT32", [-1]),
    "expected_stars": ("FP32", [-1]),
    "confidence": ("FP32", [-1]),
    "probabilities": ("FP32", [-1, NUM_CLASSES]),
    "reason": ("BYTES", [-1]),
}
_CONFIG_TYPES = {"INT32": "TYPE_INT32", "FP32": "TYPE_FP32", "BYTES": "TYPE_STRING"}
# The NumPy dtype, and the value for an unrated text, which cannot pass unnoticed in a mean.
_NUMERIC_TYPES = {"INT32": ("<i4", np.iinfo(np.int32).min), "FP32": ("<f4", np.nan)}


class InputParameters(RequestModel):
    binary_data_size: NonNegativeInt | None = Field(None, description="Replaces `data`.")
    content_type: Literal["str"] | None = Field(None, description="As MLServer's codec sends it.")


class InputTensor(RequestModel):
    name: Literal["text"]
    datatype: Literal["BYTES"]
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=2, fail_fast=True)
    data: Annotated[
        Strings | Annotated[list[Strings], Field(fail_fast=True)],
        merge_union_errors("Send a list of strings, or a list of such lists"),
    ] = Field(default_factory=list[str])
    parameters: InputParameters | None = None


class OutputParameters(RequestModel):
    binary_data: bool | None = Field(None, description="Overrides `binary_data_output`.")


class RequestedOutput(RequestModel):
    name: _OutputName
    parameters: OutputParameters | None = None


class InferenceParameters(RequestModel):
    binary_data_output: bool | None = Field(None, description="Return binary tensors.")
    content_type: Literal["str"] | None = Field(None, description="As MLServer's codec sends it.")


class InferenceRequest(RequestModel):
    id: str | None = Field(None, max_length=256)
    model_name: Literal["starcast"] | None = None  # KServe's client repeats it from the path.
    inputs: list[InputTensor] = Field(min_length=1, max_length=1, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(
        None, max_length=len(_OUTPUT_TYPES), fail_fast=True
    )
    parameters: InferenceParameters | None = None


class OutputTensor(BaseModel):
    name: _OutputName
    datatype: str
    shape: list[int]
    data: list[float | str | None]


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


class TensorRoute(InferenceRoute):
    def parse_body(self, content: bytearray, scope: Scope, context: RequestContext) -> BaseModel:
        """Check the model in the path, and decode a binary input tensor into its `data`."""
        _check_model_path(scope, context.predictor.id)
        json_length = Headers(scope=scope).get(binary_tensors.JSON_LENGTH_HEADER)
        content, binary_data = binary_tensors.split_body(content, json_length)
        body = request_body.parse_body(content, InferenceRequest, context.max_texts)
        [tensor] = body.inputs
        binary_size = tensor.parameters.binary_data_size if tensor.parameters else None
        if (binary_size or 0) != len(binary_data) or (binary_data and tensor.data):
            raise exceptions.BadRequestError(
                "Send either `data`, or a `binary_data_size` that equals the number of bytes "
                f"after {binary_tensors.JSON_LENGTH_HEADER}."
            )
        if binary_data:  # One text above the limit is enough for the handler to reject it.
            texts = binary_tensors.decode_strings(binary_data)
            tensor.data = list(islice(texts, context.max_texts + 1))
        return body


async def infer(body: InferenceRequest, context: RequestContext) -> object:
    """Rate the BYTES tensor `text`, which may be JSON or binary.

    A text that is not rated has a `reason`. Its `stars` is -2147483648, and its other outputs are
    NaN, which is null in JSON.
    """
    [tensor] = body.inputs
    texts = [text for row in tensor.data for text in ([row] if isinstance(row, str) else row)]
    context.check_text_count(texts, "inputs")
    if math.prod(tensor.shape) != len(texts):
        message = "`shape` must match the number of texts"
        field_error = exceptions.FieldError(("inputs", 0), message, "shape")
        raise exceptions.RequestValidationError(field_error)
    batch = await context.predict_texts(texts, "inputs")
    outputs = []
    buffers: list[bytes] = []
    for requested in body.outputs or [RequestedOutput(name=n) for n in get_args(_OutputName)]:
        is_binary = requested.parameters.binary_data if requested.parameters else None
        if is_binary is None and body.parameters:
            is_binary = body.parameters.binary_data_output
        datatype, shape = _OUTPUT_TYPES[requested.name]
        output = {"name": requested.name, "datatype": datatype, "shape": [len(texts), *shape[1:]]}
        data = _encode_output(batch, requested.name, bool(is_binary))
        if isinstance(data, bytes):
            buffers.append(data)
            outputs.append({**output, "parameters": {"binary_data_size": len(data)}})
        else:
            outputs.append({**output, "data": data})
    response = {"model_name": _MODEL_NAME, "model_version": context.predictor.id}
    if body.id is not None:
        response["id"] = body.id
    header = to_json({**response, "outputs": outputs}, inf_nan_mode="null")
    if not buffers:
        return Response(header, media_type="application/json")
    headers = {binary_tensors.JSON_LENGTH_HEADER: str(len(header))}
    return Response(b"".join([header, *buffers]), 200, headers, "application/octet-stream")


def _encode_output(batch: PredictionBatch, name: str, is_binary: bool) -> bytes | list[Any]:
    if name == "reason":
        reasons = [reason or "" for reason in batch.reasons]
        return binary_tensors.encode_strings(reasons) if is_binary else reasons
    dtype, fill_value = _NUMERIC_TYPES[_OUTPUT_TYPES[name][0]]
    values = np.array(getattr(batch, name))
    values[~batch.rated] = fill_value
    return values.astype(dtype).tobytes() if is_binary else list(values.ravel().tolist())


def _check_model_path(scope: Scope, model_id: str) -> None:
    """Raise if the path names another model, or a version that is not being served."""
    expected = {"model": _MODEL_NAME, "version": model_id}
    if not scope.get("path_params", {}).items() <= expected.items():
        raise exceptions.ModelNotFoundError


def _get_model_id(request: Request) -> str:
    model_id = get_service(request.scope).reloader.predictor.id
    _check_model_path(request.scope, model_id)
    return model_id


_router = APIRouter(prefix="/v2", tags=["Other clients"])


@_router.get("")
async def get_server_metadata() -> dict[str, Any]:
    """The server's name, version and protocol extensions."""
    extensions = ["binary_tensor_data", "model_configuration"]
    return {"name": _MODEL_NAME, "version": version("starcast"), "extensions": extensions}


@_router.get("/models/{model}/versions/{version}", include_in_schema=False)
@_router.get("/models/{model}", include_in_schema=False)
@_router.get(f"/models/{_MODEL_NAME}")
async def get_model_metadata(request: Request) -> dict[str, Any]:
    """The model's version, and its input and output tensors."""
    return {
        "name": _MODEL_NAME,
        "versions": [_get_model_id(request)],
        "platform": _MODEL_NAME,
        "inputs": [{"name": "text", "datatype": "BYTES", "shape": [-1]}],
        "outputs": [
            {"name": name, "datatype": datatype, "shape": shape}
            for name, (datatype, shape) in _OUTPUT_TYPES.items()
        ],
    }


@_router.get("/models/{model}/versions/{version}/config", include_in_schema=False)
@_router.get("/models/{model}/config", include_in_schema=False)
@_router.get(f"/models/{_MODEL_NAME}/config")
async def get_model_config(request: Request) -> dict[str, Any]:
    """The same tensors as Triton's model configuration. The batch dimension is explicit."""
    _get_model_id(request)
    return {
        "name": _MODEL_NAME,
        "platform": _MODEL_NAME,
        "backend": _MODEL_NAME,
        "max_batch_size": 0,
        "input": [{"name": "text", "data_type": "TYPE_STRING", "dims": [-1]}],
        "output": [
            {"name": name, "data_type": _CONFIG_TYPES[datatype], "dims": shape}
            for name, (datatype, shape) in _OUTPUT_TYPES.items()
        ],
    }


@_router.get("/models/{model}/versions/{version}/ready", include_in_schema=False)
@_router.get("/models/{model}/ready", include_in_schema=False)
@_router.get(f"/models/{_MODEL_NAME}/ready", responses=monitoring.PROBE_RESPONSES)
async def check_model_readiness(request: Request) -> dict[str, Any]:
    """Succeeds while the server is ready."""
    _get_model_id(request)
    await monitoring.check_readiness(request)
    return {"name": _MODEL_NAME, "ready": True}


routes = [
    TensorRoute(f"/v2/models/{_MODEL_NAME}/infer", infer, InferenceRequest, InferenceResponse),
    TensorRoute("/v2/models/{model}/infer", infer, InferenceRequest),
    TensorRoute("/v2/models/{model}/versions/{version}/infer", infer, InferenceRequest),
    *_router.routes,
]
