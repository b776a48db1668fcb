"""The bodies of Starcast's own routes. Their docstrings and descriptions are shown in `/docs`."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError, core_schema

from starcast.model.config import NUM_CLASSES, ModelConfig
from starcast.model.predictions import Reason

Texts = Annotated[list[str | None], Field(fail_fast=True)]
Strings = Annotated[list[str], Field(fail_fast=True)]
_MAX_KEY_CHARS = 40  # In an error's `loc`.
# Outside this range, normalizing a mix could overflow, or round a weight to zero.
_MIN_WEIGHT = 1e-100
_MAX_WEIGHT = 1e100


def merge_union_errors(message: str) -> GetPydanticSchema:
    """Report one error for a union. By default, pydantic reports one for each member."""
    return GetPydanticSchema(
        lambda source_type, handler: core_schema.custom_error_schema(
            handler(source_type), "union_type", custom_error_message=message
        )
    )


def _validate_weight(weight: float) -> float:
    """pydantic's own message for these bounds would print 100 digits."""
    if not _MIN_WEIGHT <= weight <= _MAX_WEIGHT:
        raise PydanticCustomError("weight", f"Send a number above zero, up to {_MAX_WEIGHT}")
    return weight


_Weight = Annotated[
    float,
    AfterValidator(_validate_weight),
    Field(json_schema_extra={"minimum": _MIN_WEIGHT, "maximum": _MAX_WEIGHT}),
]
StarMix = Annotated[
    list[_Weight], Field(min_length=NUM_CLASSES, max_length=NUM_CLASSES, fail_fast=True)
]


class RequestModel(BaseModel, extra="forbid", strict=True):
    """The base of every object in a request body. A key is either used or rejected."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_key(cls, data: object) -> object:
        """Report only the first. pydantic would build an error for each of any number of keys."""
        fields = cls.__pydantic_fields__
        if not isinstance(data, dict) or data.keys() <= fields.keys():
            return data
        key = next(key for key in data if key not in fields)
        message = "This object takes only " + ", ".join(f"`{name}`" for name in fields)
        if key == "star_mix":
            message = "Only /predict takes `star_mix`"
        elif key == "inputs":  # The usual cause is a Hugging Face client with the wrong URL.
            message = f"Send Hugging Face's format to /hf. {message}"
        loc = (key[:_MAX_KEY_CHARS].encode(errors="replace").decode(),)
        error_type = PydanticCustomError("extra_forbidden", message)
        raise ValidationError.from_exception_data(
            cls.__name__, [{"type": error_type, "loc": loc, "input": None}]
        )


# Exactly one of the keys. With the equivalent `oneOf`, generated clients would have no body type.
_ONE_TEXT_KEY_SCHEMA: dict[str, Any] = {
    "if": {"required": ["text"]},
    "then": {"not": {"required": ["texts"]}},
    "else": {"required": ["texts"]},
}


class PredictRequest(RequestModel):
    """Send `texts` or `text`. Put a review's title before its text, joined by ". "."""

    model_config = ConfigDict(json_schema_extra=_ONE_TEXT_KEY_SCHEMA)

    texts: Texts = Field(default_factory=list, description="The reviews to rate.")
    text: str | None = Field(None, description="One review, instead of `texts`.")
    star_mix: StarMix | None = Field(
        None,
        description="How common 1 to 5 stars are among reviews like these: five weights "
        "above zero, such as `[10, 5, 8, 17, 60]`. By default the server's mix.",
    )
    sentences: bool | None = Field(None, description="Also rate each sentence of each text.")

    @model_validator(mode="after")
    def _require_one_text_key(self) -> Self:
        keys = self.model_fields_set
        if ("texts" in keys) == ("text" in keys):
            raise PydanticCustomError("one_of", "Send exactly one of `texts` and `text`")
        return self


class Rating(BaseModel):
    stars: int = Field(ge=1, le=5, description="The most probable rating.")
    expected_stars: float = Field(description="The mean under `probabilities`, to rank reviews by.")
    confidence: float = Field(description="The probability of `stars`.")
    probabilities: list[float] = Field(min_length=5, max_length=5, description="For 1 to 5 stars.")


class Abstention(BaseModel):
    """The prediction for a text that is not rated."""

    stars: None
    reason: Reason = Field(description="See the table of unrated texts in the API's description.")


class _Offsets(BaseModel):
    start: int = Field(description="In code points of the text as it was sent.")
    end: int = Field(description="Exclusive.")


class SentenceRating(_Offsets, Rating):
    pass


class SentenceAbstention(_Offsets, Abstention):
    pass


class _Sentences(BaseModel):
    sentences: list[SentenceRating | SentenceAbstention] = Field(
        default_factory=list, description="Present if the request has `sentences: true`."
    )


class TextRating(_Sentences, Rating):
    pass


class TextAbstention(_Sentences, Abstention):
    pass


class PredictResponse(BaseModel):
    model: str = Field(description="An id derived from the checkpoint's content.")
    predictions: list[TextRating | TextAbstention] = Field(description="One for each text.")


class ExplainRequest(RequestModel):
    text: str | None = Field(description="The review to rate and explain.")


class Span(_Offsets):
    text: str
    weight: float = Field(description="The stars that this word adds to `expected_stars`.")


class _Explanation(BaseModel):
    model: str
    spans: list[Span]


class ExplainedRating(_Explanation, Rating):
    pass


class ExplainedAbstention(_Explanation, Abstention):
    pass


ExplainResponse = ExplainedRating | ExplainedAbstention


class LivenessResponse(BaseModel):
    status: Literal["live"] = "live"
    live: Literal[True] = True  # KServe's client reads this key.


class ReadinessResponse(BaseModel):
    status: Literal["ready"] = "ready"
    ready: Literal[True] = True  # KServe's client reads this key.


class InfoResponse(BaseModel):
    model: str = Field(description="An id derived from the checkpoint's content.")
    version: str = Field(description="Starcast's version.")
    device: str = Field(description="Where the network runs.", examples=["cpu"])
    engine: str = Field(description="What runs the network.", examples=["kernel"])
    threads: int = Field(description="This worker's compute threads.", examples=[4])
    network: ModelConfig
    words: int = Field(description="The size of the vocabulary.", examples=[50_000])
    star_mix: list[float] = Field(description="The prior of 1 to 5 stars.", examples=[[0.2] * 5])
    training: dict[str, Any] = Field(description="What the checkpoint records of its training.")
    limits: dict[str, int | float] = Field(examples=[{"max_texts": 1024}])
