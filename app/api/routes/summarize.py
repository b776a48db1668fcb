"""`POST /summarize`: the mean, trend, complaints and praise of a set of reviews."""

from typing import Annotated

from pydantic import Field

from starcast.model.summary.dates import DateOrder, Period
from starcast.model.summary.summarizer import Summarizer, Summary

from ...core.request_context import RequestContext
from ..inference_route import InferenceRoute
from ..schemas import RequestModel, Texts, merge_union_errors

_Label = Annotated[str | int | float | None, merge_union_errors("Send a string, a number or null")]
_Labels = Annotated[list[_Label], Field(fail_fast=True)]
# Bounds the memory of the clauses, and the work that a timeout or a disconnect wastes.
_CHUNK_CHARS = 1 << 17


class SummarizeRequest(RequestModel):
    texts: Texts = Field(description="The reviews to summarize.")
    groups: _Labels | None = Field(
        None,
        description="A label for each text, such as its product, to summarize each group too. "
        "Dates such as `2025-03-31` are grouped by `period`.",
    )
    dates: _Labels | None = Field(None, description="A date for each text, for the trend.")
    period: Period = "month"
    date_order: DateOrder | None = Field(
        None,
        description="How to read dates such as `03/04/2025`. Without `dates`, either value also "
        "makes Unix times and forms such as `20250331` in `groups` count as dates.",
    )
    stars: Annotated[list[float | None], Field(fail_fast=True)] | None = Field(
        None,
        description="Each reviewer's own 1 to 5 stars, or null. They replace the prediction, and "
        "correct the model's bias on the other texts.",
    )


async def summarize(body: SummarizeRequest, context: RequestContext) -> Summary:
    """Estimate the mean rating of reviews and its trend, and list the complaints and praise.

    | Key | Meaning |
    | --- | --- |
    | `count`, `abstained`, `labeled` | The reviews: all, left out, and with `stars` |
    | `mean_stars`, `interval` | The estimated mean of the reviewers' stars, and its 90% interval |
    | `star_mix`, `star_mix_margin` | The shares of 1 to 5 stars, and their margin of error |
    | `periods`, `change` | With dates: each period's mean, and the later mean minus the earlier |
    | `complaints`, `praise` | Recurring phrases, each with its count, quotes and input indices |
    | `groups` | The same for each label in the request's `groups` |

    The estimates are null if no text was rated. For more reviews than fit in a request, run
    `starcast summarize` on a file.
    """
    context.check_text_count(body.texts, "texts")
    context.reserve_bytes(2 * sum(len(text) for text in body.texts if text))  # With their clauses.
    run = context.run_in_summary_thread
    summarizer = Summarizer(
        context.predictor,
        has_dates=body.dates is not None,
        period=body.period,
        date_order=body.date_order,
        chunk_chars=_CHUNK_CHARS,
    )
    try:
        chunks = await run(summarizer.plan_chunks, body.texts, body.groups, body.dates, body.stars)
        await run(summarizer.finalize_labels)  # Rejects ambiguous dates before any text is rated.
        while chunk := await run(next, chunks, None):
            batch = await context.predict_batch(chunk.texts)
            review_count = len(chunk.clauses)
            context.record_predictions(chunk.texts[:review_count], batch[:review_count])
            await run(summarizer.add, chunk, batch)
        return await run(summarizer.build_summary)
    finally:
        run(summarizer.close)  # After any step that is still running.


routes = [InferenceRoute("/summarize", summarize, SummarizeRequest, Summary)]
