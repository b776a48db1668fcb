"""Hugging Face's text-classification formats, with the labels of the nlptown model.

`POST /hf` has the Inference API's format, and the routes under it have that of
text-embeddings-inference (TEI).
"""

from importlib.metadata import version
from typing import Annotated, Any, Literal, Self

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, model_validator
from pydantic_core import PydanticCustomError

from ...core.admission import REQUEST_OVERHEAD_BYTES
from ...core.exceptions import AuthenticationError, BodyTooLargeError, UnavailableError
from ...core.request_context import RequestContext
from ..auth import authenticate_request
from ..errors import build_error_responses
from ..inference_route import InferenceRoute
from ..schemas import RequestModel, Strings, merge_union_errors
from . import monitoring

_LABELS = ["1 star", "2 stars", "3 stars", "4 stars", "5 stars"]
_TRUNCATE_DESCRIPTION = "Cut a text to `max_text_chars`. By default a longer text is not rated."

type _LabelScores = list[dict[str, Any]]


def _coerce_integral_float(value: object) -> object:
    """JSON Schema counts 2.0 as an integer, and strict pydantic does not."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


class ClassificationParameters(RequestModel):
    top_k: Annotated[PositiveInt, BeforeValidator(_coerce_integral_float)] | None = Field(
        default=None, description="How many labels to return for each text. By default all five."
    )
    return_all_scores: bool | None = Field(default=None, description="`false` is `top_k: 1`.")
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = Field(
        default=None, description="Applied to the calibrated logits. By default `softmax`."
    )
    raw_scores: bool | None = Field(default=None, description="`true` returns the logits.")
    truncation: bool | None = Field(default=None, description=_TRUNCATE_DESCRIPTION)

    @model_validator(mode="after")
    def _resolve_aliases(self) -> Self:
        if self.return_all_scores is not None:
            top_k = len(_LABELS) if self.return_all_scores else 1
            if min(self.top_k or top_k, len(_LABELS)) != top_k:
                raise PydanticCustomError("conflict", "`return_all_scores` contradicts `top_k`")
            self.top_k = top_k
        if self.raw_scores:
            if self.function_to_apply not in (None, "none"):
                raise PydanticCustomError(
                    "conflict", "`raw_scores` contradicts `function_to_apply`"
                )
            self.function_to_apply = "none"
        return self


class ClassificationOptions(RequestModel):
    """Either value of each is satisfied: the model is always loaded, and there is no cache."""

    wait_for_model: bool | None = None
    use_cache: bool | None = None


class ClassificationRequest(RequestModel):
    inputs: Annotated[str | Strings, merge_union_errors("Send a string or a list of strings")]
    parameters: ClassificationParameters | None = None
    options: ClassificationOptions | None = None


_SingleInput = Annotated[Strings, Field(min_length=1, max_length=1)]


class TeiRequest(RequestModel):
    inputs: Annotated[
        str | _SingleInput | Annotated[list[_SingleInput], Field(min_length=1, fail_fast=True)],
        merge_union_errors(
            'Send a string, or a batch such as [["first"], ["second"]]. A list of two strings is '
            "a text pair, which this model does not take"
        ),
    ]
    raw_scores: bool | None = Field(None, description="`true` returns the calibrated logits.")
    truncate: bool | None = Field(None, description=_TRUNCATE_DESCRIPTION)
    # Client generators fail on an enum whose members differ only in case.
    truncation_direction: str | None = Field(
        None, pattern="^([Ll]eft|[Rr]ight)$", description="The end to cut. By default `Right`."
    )


class LabelScore(BaseModel):
    label: str
    score: float


async def classify_texts(
    body: ClassificationRequest, context: RequestContext
) -> list[_LabelScores]:
    """Hugging Face's text classification: each input's labels, from most to least probable.

    A text that is not rated gets the one label `no rating: REASON`, with a score of 0.
    """
    texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    parameters = body.parameters or ClassificationParameters()
    if parameters.truncation:
        texts = [text[: context.predictor.max_text_chars] for text in texts]
    return await _score_labels(texts, context, parameters.function_to_apply, parameters.top_k)


async def predict_tei(body: TeiRequest, context: RequestContext) -> object:
    """TEI's `/predict`: a list of labels, or for a batch one such list for each text.

    A text that is not rated gets the one label `no rating: REASON`, with a score of 0.
    """
    inputs = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    texts = [item if isinstance(item, str) else item[0] for item in inputs]
    if len(texts) > context.max_texts:  # TEI's status for this is 413.
        raise BodyTooLargeError(f"inputs: Send at most {context.max_texts} texts in a request")
    if body.truncate:
        max_chars = context.predictor.max_text_chars
        is_left = body.truncation_direction in ("Left", "left")
        texts = [text[-max_chars:] if is_left else text[:max_chars] for text in texts]
    scores = await _score_labels(texts, context, "none" if body.raw_scores else "softmax")
    return scores[0] if isinstance(inputs[0], str) else scores


async def _score_labels(
    texts: list[str], context: RequestContext, function: str | None, top_k: int | None = None
) -> list[_LabelScores]:
    batch = await context.predict_texts(texts, "inputs")
    scores = batch.probabilities
    if function in ("none", "sigmoid"):
        # The logits are calibrated, so that their softmax equals the probabilities.
        shift = batch.calibration.compute_shift(context.predictor.star_mix)
        logits = batch.logits / batch.calibration.temperature + shift
        sigmoid = (1 + np.tanh(logits / 2)) / 2  # This form cannot overflow.
        scores = np.round(logits if function == "none" else sigmoid, 6)
    rankings = (-scores).argsort(kind="stable")[:, :top_k].tolist()
    return [
        [{"label": f"no rating: {reason}", "score": 0.0}]
        if reason
        else [{"label": _LABELS[index], "score": row[index]} for index in ranking]
        for row, ranking, reason in zip(scores.tolist(), rankings, batch.reasons, strict=True)
    ]


_router = APIRouter(prefix="/hf", tags=["Other clients"])
_HEALTH_RESPONSES = build_error_responses(UnavailableError, path="/hf/health")


@_router.get("/health", response_class=Response, responses=_HEALTH_RESPONSES)
async def check_tei_health(request: Request) -> None:
    """The readiness probe, with an empty body."""
    await monitoring.check_readiness(request)


@_router.get("/info", responses=build_error_responses(AuthenticationError, path="/hf/info"))
async def get_tei_info(request: Request) -> dict[str, Any]:
    """The model and the limits, under TEI's keys. Lengths are in characters, not tokens."""
    service = authenticate_request(request.scope)
    predictor = service.reloader.predictor
    classifier = {
        "id2label": {str(index): label for index, label in enumerate(_LABELS)},
        "label2id": {label: index for index, label in enumerate(_LABELS)},
    }
    return {
        "model_id": "starcast",
        "model_sha": predictor.id,
        "model_dtype": "float32",
        "model_type": {"classifier": classifier},
        "max_concurrent_requests": service.settings.max_queue_bytes // REQUEST_OVERHEAD_BYTES,
        "max_input_length": predictor.max_text_chars,
        "max_batch_tokens": service.batch_chars,
        "max_client_batch_size": service.settings.max_texts,
        "auto_truncate": False,
        "tokenization_workers": predictor.threads,
        "version": version("starcast"),
        "max_batch_requests": None,
        "sha": None,
        "docker_label": None,
    }


routes = [
    InferenceRoute("/hf", classify_texts, ClassificationRequest, list[list[LabelScore]]),
    InferenceRoute(
        "/hf/predict", predict_tei, TeiRequest, list[LabelScore] | list[list[LabelScore]]
    ),
    *_router.routes,
]
