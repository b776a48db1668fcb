"""The interface between a route's handler and the service."""

import asyncio
from collections.abc import Callable, Sequence

from starcast.model.predictions import PredictionBatch
from starcast.model.star_mix import StarMix

from .admission import Reservation
from .exceptions import FieldError, RequestValidationError
from .service import Service


class RequestContext:
    """One admitted request. A timeout or a disconnect cancels the handler at any `await`."""

    def __init__(self, service: Service, reservation: Reservation) -> None:
        self.predictor = service.reloader.predictor  # A reload does not affect this request.
        self.max_texts = service.settings.max_texts
        self.reserve_bytes = reservation.reserve_bytes  # For work beyond the size of the body.
        self.yield_event_loop = service.yield_event_loop
        self._service = service

    async def predict_texts(
        self, texts: Sequence[str | None], field: str, star_mix: StarMix | None = None
    ) -> PredictionBatch:
        """Validate, predict and record the texts that the client sent in `field`."""
        self.check_text_count(texts, field)
        batch = await self.predict_batch(texts, star_mix)
        self.record_predictions(texts, batch)
        return batch

    def check_text_count(self, texts: Sequence[str | None], field: str) -> None:
        if len(texts) > self.max_texts:
            message = f"Send at most {self.max_texts} texts in a request"
            raise RequestValidationError(FieldError((field,), message, "too_long"))

    async def predict_batch(
        self, texts: Sequence[str | None], star_mix: StarMix | None = None
    ) -> PredictionBatch:
        """Predict any texts, such as sentences, without recording them in the metrics."""
        batch = await self._service.batcher.predict_batch(self.predictor, texts)
        return batch if star_mix is None else batch.with_star_mix(star_mix)

    def record_predictions(self, texts: Sequence[str | None], batch: PredictionBatch) -> None:
        """`batch` has one row for each of `texts`."""
        self._service.metrics.record_predictions(self.predictor.id, texts, batch)

    def run_in_summary_thread[*Args, Result](
        self, func: Callable[[*Args], Result], *args: *Args
    ) -> asyncio.Future[Result]:
        """Calls run in order of submission. Cancellation drops a call that has not started."""
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._service.summary_executor, func, *args)
