"""`POST /predict` and `POST /explain`."""

import asyncio
from typing import Any

from fastapi import Response
from pydantic_core import to_json

from starcast.model.explain import Explanation
from starcast.model.text.tokenizer import split_by_chars

from ...core.exceptions import FieldError, RequestValidationError
from ...core.request_context import RequestContext
from .. import schemas
from ..inference_route import InferenceRoute

_MAX_SENTENCES = 100_000  # In a request. This bounds the response at about 20 MB.
_SENTENCE_BYTES = 256  # What one sentence adds to the response, rounded up.
_SENTENCE_CHUNK_CHARS = 1 << 15  # Split or serialized in one event loop iteration.


async def predict(body: schemas.PredictRequest, context: RequestContext) -> object:
    """Rate reviews from 1 to 5 stars: one prediction for each text, in order.

    Send `texts`, a list, or `text` for a single review. `stars` is the most probable rating, and
    `confidence` is its probability. `probabilities` are for 1 to 5 stars. `expected_stars` is the
    mean under those probabilities, which is the best number to rank reviews by.

    The optional `star_mix` says how common 1 to 5 stars are among reviews like yours. It replaces
    the server's mix, which `/info` shows, for this request.

    With `sentences: true`, each prediction also has `sentences`: a prediction for each sentence,
    with `start` and `end` in code points of the text as it was sent.
    """
    texts = body.texts if "texts" in body.model_fields_set else [body.text]
    if body.sentences:
        return await _predict_sentences(texts, body.star_mix, context)
    batch = await context.predict_texts(texts, "texts", body.star_mix)
    return {"model": context.predictor.id, "predictions": batch.to_rows()}


async def _predict_sentences(
    texts: list[str | None], star_mix: list[float] | None, context: RequestContext
) -> Response:
    context.check_text_count(texts, "texts")
    context.reserve_bytes(2 * sum(len(text) for text in texts if text))  # With their sentences.
    plans = []
    sentence_count = 0
    for chunk in split_by_chars(texts, _SENTENCE_CHUNK_CHARS):
        await context.yield_event_loop()
        plans.append(context.predictor.plan_sentences(chunk))
        chunk_sentence_count = sum(map(len, plans[-1].sentences))
        sentence_count += chunk_sentence_count
        if sentence_count > _MAX_SENTENCES:
            message = f"Send at most {_MAX_SENTENCES} sentences in a request"
            raise RequestValidationError(FieldError(("texts",), message, "too_long"))
        context.reserve_bytes(_SENTENCE_BYTES * chunk_sentence_count)
    batch = await context.predict_batch([text for plan in plans for text in plan.texts], star_mix)
    json_chunks = []
    for plan in plans:
        await context.yield_event_loop()
        text_count = len(plan.sentences)
        context.record_predictions(plan.texts[:text_count], batch[:text_count])
        json_chunks.append(to_json(plan.to_rows(batch[: len(plan.texts)]))[1:-1])
        batch = batch[len(plan.texts) :]
    model_id = to_json(context.predictor.id)
    content = b'{"model":%s,"predictions":[%s]}' % (model_id, b",".join(json_chunks))
    return Response(content, media_type="application/json")


async def explain(body: schemas.ExplainRequest, context: RequestContext) -> dict[str, Any]:
    """Rate one review, and return how much each word moved its rating.

    A word's `weight` is how far `expected_stars` falls when that word is left out. `start` and
    `end` count code points of the text as it was sent. A text that is not rated has no spans.
    """
    text = body.text or ""
    context.reserve_bytes(Explanation.estimate_cost(text))
    explanation = await asyncio.to_thread(context.predictor.plan_explanation, text)
    batch = await context.predict_batch(explanation.variants)
    text_batch = batch[:1]  # The first variant is the whole text.
    context.record_predictions([text], text_batch)
    spans = await asyncio.to_thread(explanation.compute_spans, batch)
    return {"model": context.predictor.id, **text_batch.to_rows()[0], "spans": spans}


routes = [
    InferenceRoute("/predict", predict, schemas.PredictRequest, schemas.PredictResponse),
    InferenceRoute("/explain", explain, schemas.ExplainRequest, schemas.ExplainResponse),
]
