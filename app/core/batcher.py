"""Dynamic batching: runs the model on its own threads, over the texts of all waiting requests.

The requests that arrive during one batch form the next. There is no batching delay, so an idle
server predicts at once. Under load each thread has its own batch, so that one batch is tokenized
while the engine runs another.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Sequence

from starcast.model.predictions import PredictionBatch
from starcast.model.predictor import Predictor
from starcast.model.runtime.hardware import get_cpu_count

from ..metrics import Metrics
from ..settings import Settings
from .exceptions import UnavailableError
from .scheduler import Job, JobSlice, Scheduler

logger = logging.getLogger(__name__)

type _Result = tuple[list[JobSlice], PredictionBatch | Exception]


class Batcher:
    """Call the public methods on the event loop."""

    def __init__(
        self, thread_count: int, batch_chars: int, settings: Settings, metrics: Metrics
    ) -> None:
        self._batch_chars = batch_chars
        self._stall_seconds = settings.stall_seconds
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._scheduler = Scheduler(thread_count > 1 and get_cpu_count() > (settings.workers or 1))
        self._active_jobs: set[Job] = set()
        self._batch_start_times: dict[int, float] = {}  # By thread id, while a batch runs.
        for _ in range(thread_count):
            threading.Thread(target=self._run_thread, name="batcher", daemon=True).start()

    @property
    def alive(self) -> bool:
        """False after `close` or an engine failure, and while a batch exceeds `stall_seconds`."""
        start_time = min(self._batch_start_times.copy().values(), default=math.inf)
        is_stalled = time.monotonic() - start_time > self._stall_seconds
        return not (self._scheduler.is_closed or is_stalled)

    async def predict_batch(
        self, predictor: Predictor, texts: Sequence[str | None]
    ) -> PredictionBatch:
        """Cancellation drops the texts that have not been scheduled."""
        job = Job(predictor, texts, self._loop.create_future())
        if not self._scheduler.add_job(job):
            raise UnavailableError
        self._active_jobs.add(job)
        self._metrics.record_queue_depth(len(self._active_jobs))
        try:
            return await job.future
        finally:
            self._active_jobs.remove(job)
            self._metrics.record_queue_depth(len(self._active_jobs))
            if job.next_text_index < len(texts):
                self._scheduler.cancel_job(job)

    def close(self) -> None:
        self._scheduler.close()
        for job in self._active_jobs:
            if not job.future.done():
                job.future.set_exception(UnavailableError())

    def _run_thread(self) -> None:
        try:
            # No variable holds a batch, so its texts are freed while the thread is idle.
            while self._run_batch(self._scheduler.take_batch(self._batch_chars)):
                pass
        except BaseException:
            logger.exception("The engine failed, and cannot serve further requests")
            self._loop.call_soon_threadsafe(self.close)

    def _run_batch(self, slices: list[JobSlice]) -> bool:
        if not slices:
            return False
        start_time = time.monotonic()
        self._batch_start_times[threading.get_ident()] = start_time
        results = self._predict_slices(slices)
        del self._batch_start_times[threading.get_ident()]
        self._scheduler.finish_batch()
        duration = time.monotonic() - start_time
        self._loop.call_soon_threadsafe(self._finish_batch, results, start_time, duration)
        return True

    def _predict_slices(self, slices: list[JobSlice]) -> list[_Result]:
        predictor = slices[0].job.predictor
        # Just after a reload, a batch may have jobs for the old and the new model.
        if other_slices := [each for each in slices if each.job.predictor is not predictor]:
            own_slices = [each for each in slices if each.job.predictor is predictor]
            return self._predict_slices(other_slices) + self._predict_slices(own_slices)
        try:
            texts = [text for job_slice in slices for text in job_slice.texts]
            return [(slices, predictor.predict_batch(texts))]
        except Exception as error:  # noqa: BLE001 - it is raised again in the request's task.
            if len(slices) > 1:  # Retry each job alone, so that only the faulty one fails.
                return [result for each in slices for result in self._predict_slices([each])]
            self._scheduler.cancel_job(slices[0].job)
            predictor.warm_up()  # If this raises too, the engine has failed and the thread ends.
            return [(slices, error)]

    def _finish_batch(self, results: list[_Result], start_time: float, duration: float) -> None:
        """Runs on the event loop. The slices of a large job may arrive in any order."""
        slices = [job_slice for group, _ in results for job_slice in group]
        queue_seconds = [start_time - job.enqueue_time for job, start, _ in slices if start == 0]
        self._metrics.record_batch(sum(len(each.texts) for each in slices), queue_seconds, duration)
        for group, batch in results:
            end = 0
            for job, start, texts in group:
                end += len(texts)
                if job.future.done():
                    continue
                if isinstance(batch, Exception):
                    job.future.set_exception(batch)
                else:
                    job.add_result(start, batch[end - len(texts) : end])
