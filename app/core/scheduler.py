"""Decides which texts go into the next batch. It is thread-safe."""

import asyncio
import bisect
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Sequence
from itertools import accumulate, count
from operator import attrgetter
from typing import NamedTuple

from starcast.model.predictions import PredictionBatch
from starcast.model.predictor import Predictor
from starcast.model.text.tokenizer import estimate_cost

# virtual_finish_time = virtual_time + _SIZE_WEIGHT * cost. A weight above 1 lets small jobs
# preempt a partly processed large job.
_SIZE_WEIGHT = 4
# While a batch runs, less pending work than this costs less than waking another thread.
_MIN_PARALLEL_BATCH_CHARS = 1 << 16
_MIN_JOB_LIMIT = 8  # The lower bound of the limit on jobs in a batch.
_PEAK_DECAY = 0.98  # The factor by which each batch reduces `_peak_job_count`.
_get_priority = attrgetter("priority")


class Job:
    """One request's texts. It keeps its predictor across a reload."""

    def __init__(
        self,
        predictor: Predictor,
        texts: Sequence[str | None],
        future: asyncio.Future[PredictionBatch],
    ) -> None:
        self.predictor = predictor
        self.texts = texts
        self.future = future
        self.enqueue_time = time.monotonic()
        self.cost_offsets = [0, *accumulate(map(estimate_cost, texts))]  # In characters.
        self.priority = (0.0, 0)  # (virtual_finish_time, arrival_index). The lowest is first.
        self.next_text_index = 0  # The texts before it have been scheduled.
        self._results: dict[int, PredictionBatch] = {}  # By `JobSlice.start`.
        self._result_count = 0

    def add_result(self, start: int, batch: PredictionBatch) -> None:
        """Resolve `future` once every text has a prediction."""
        self._results[start] = batch
        self._result_count += len(batch.reasons)
        if self._result_count == len(self.texts):
            chunks = [self._results[index] for index in sorted(self._results)]
            self.future.set_result(PredictionBatch.from_chunks(chunks))


class JobSlice(NamedTuple):
    """The texts of one job that are in one batch."""

    job: Job
    start: int
    texts: Sequence[str | None]


class Scheduler:
    """Fills half of each batch by fair queueing, and half in FIFO order.

    Fair queueing lets a small job overtake large ones. The FIFO half prevents starvation: a job
    takes at most about twice as long as it would under pure FIFO.

    When many jobs wait, a batch takes at most half of them. The engine then runs one half while
    the event loop sends the responses of the other, so neither is idle. Unless `has_spare_cpu`,
    both share a core, and smaller batches would only add overhead.
    """

    def __init__(self, has_spare_cpu: bool) -> None:
        self.is_closed = False
        self._min_job_limit = _MIN_JOB_LIMIT if has_spare_cpu else math.inf
        self._jobs_by_priority: list[Job] = []
        self._jobs_by_arrival: OrderedDict[Job, None] = OrderedDict()
        self._arrival_counter = count()
        self._virtual_time = 0.0  # The characters that each job would get from an equal split.
        self._peak_job_count = 0.0
        self._pending_chars = 0
        self._busy_thread_count = 0
        self._lock = threading.Lock()
        self._waiters: list[threading.Condition] = []  # One for each idle thread.

    def add_job(self, job: Job) -> bool:
        """Return False if the scheduler is closed."""
        cost = job.cost_offsets[-1]
        with self._lock:
            if not self.is_closed:
                job.priority = self._virtual_time + _SIZE_WEIGHT * cost, next(self._arrival_counter)
                bisect.insort(self._jobs_by_priority, job, key=_get_priority)
                self._jobs_by_arrival[job] = None
                self._pending_chars += cost
                self._wake_thread_if_needed()
            return not self.is_closed

    def take_batch(self, char_budget: int) -> list[JobSlice]:
        """Block until there is work, and take about `char_budget` of it. Empty once closed."""
        starts: dict[Job, int] = {}  # Each job in the batch, with the index of its first text.
        with self._lock:
            while not (self._has_batch() or self.is_closed):
                self._waiters.append(threading.Condition(self._lock))
                self._waiters[-1].wait()
                self._busy_thread_count -= 1  # `_wake_thread_if_needed` counted this thread.
            job_count = len(self._jobs_by_priority)
            self._peak_job_count = max(job_count, _PEAK_DECAY * self._peak_job_count)
            max_job_count = max(self._peak_job_count / 2, self._min_job_limit)
            self._fill_batch(starts, self._jobs_by_priority, char_budget / 2, max_job_count / 2)
            self._fill_batch(starts, self._jobs_by_arrival, char_budget / 2, max_job_count)
            self._busy_thread_count += 1
            self._wake_thread_if_needed()
            return [
                JobSlice(job, start, job.texts[start : job.next_text_index])
                for job, start in starts.items()
            ]

    def finish_batch(self) -> None:
        """Mark the calling thread as idle. It must call `take_batch` next: no other is woken."""
        with self._lock:
            self._busy_thread_count -= 1

    def cancel_job(self, job: Job) -> None:
        """Drop the job's unscheduled texts."""
        with self._lock:
            if job in self._jobs_by_arrival:
                self._remove_job(job)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._jobs_by_priority.clear()
            self._jobs_by_arrival.clear()
            while self._waiters:
                self._waiters.pop().notify()

    def _wake_thread_if_needed(self) -> None:
        """Threads wake in LIFO order, because the last to sleep has the warmest CPU cache."""
        if self._waiters and self._has_batch():
            self._busy_thread_count += 1  # Otherwise the next job would wake a second thread.
            self._waiters.pop().notify()

    def _has_batch(self) -> bool:
        return bool(self._jobs_by_priority) and (
            not self._busy_thread_count or self._pending_chars >= _MIN_PARALLEL_BATCH_CHARS
        )

    def _fill_batch(
        self,
        starts: dict[Job, int],
        jobs: Collection[Job],
        char_budget: float,
        max_job_count: float,
    ) -> None:
        while jobs and char_budget > 0 and len(starts) < max_job_count:
            job = next(iter(jobs))
            starts.setdefault(job, job.next_text_index)
            offset = job.cost_offsets[job.next_text_index]
            # The text that crosses the budget is included.
            job.next_text_index = bisect.bisect_left(
                job.cost_offsets, offset + char_budget, hi=len(job.texts)
            )
            cost = job.cost_offsets[job.next_text_index] - offset
            char_budget -= cost
            self._virtual_time += cost / len(jobs)
            self._pending_chars -= cost
            if job.next_text_index == len(job.texts):
                self._remove_job(job)

    def _remove_job(self, job: Job) -> None:
        index = bisect.bisect_left(self._jobs_by_priority, job.priority, key=_get_priority)
        del self._jobs_by_priority[index]
        del self._jobs_by_arrival[job]
        self._pending_chars -= job.cost_offsets[-1] - job.cost_offsets[job.next_text_index]
