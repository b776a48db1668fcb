"""Prometheus metrics. No label value comes from a request, so the number of series is bounded.

An update in prometheus_client takes a lock and may write to a shared file, and a request would
need a dozen. So observations are buffered, and applied in bulk on a timer and before a scrape.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from starcast.model.config import NUM_CLASSES
from starcast.model.predictions import PredictionBatch, Reason
from starcast.model.types import Float64Array, Int64Array

from .settings import MULTIPROC_DIR_ENV

MAX_MODEL_LABELS = 4  # Each reload adds a label value, so only the latest models are reported.
_FLUSH_DELAY_SECONDS = 0.1
_MODEL_START_TIME = "starcast_model_start_time_seconds"
_LATENCY_BUCKETS = (5e-4, 1e-3, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_CONFIDENCE_BUCKETS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)

type _ReloadOutcome = Literal["loaded", "failed"]


class _BulkHistogram(Histogram):
    def observe_values(self, values: list[float] | Float64Array) -> None:
        """Equivalent to `observe` for each value."""
        counts = np.bincount(np.searchsorted(self._upper_bounds, values))
        for bucket, count in zip(self._buckets, counts.tolist(), strict=False):
            bucket.inc(count)
        self._sum.inc(float(np.sum(values)))


class Metrics(Collector):
    """`record_model`, `record_reload` and `collect` are thread-safe. The rest need the loop."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        create_counter = partial(Counter, namespace="starcast", registry=registry)
        create_gauge = partial(Gauge, namespace="starcast", registry=registry)
        create_histogram = partial(
            _BulkHistogram, namespace="starcast", registry=registry, buckets=_LATENCY_BUCKETS
        )
        self._requests = create_counter("requests", "Responses sent.", ["route", "status"])
        self._request_seconds = create_histogram("request_seconds", "Request latency.", ["route"])
        self._queue_seconds = create_histogram("queue_seconds", "Wait for the first batch.")
        self._compute_seconds = create_histogram("compute_seconds", "Duration of a batch.")
        self._batch_texts = create_histogram(
            "batch_texts", "Texts in a batch.", buckets=[2**power for power in range(13)]
        )
        self._text_chars = create_histogram(
            "text_chars", "Characters in a text.", buckets=[2**power for power in range(4, 17)]
        )
        self._confidence = create_histogram(
            "confidence", "Confidence of a rating.", ["model"], buckets=_CONFIDENCE_BUCKETS
        )
        self._ratings = create_counter("ratings", "Texts rated.", ["model", "stars"])
        self._abstentions = create_counter("abstentions", "Texts not rated.", ["model", "reason"])
        self._reloads = create_counter("reloads", "Changes of the checkpoint file.", ["outcome"])
        self._queue_depth = create_gauge(
            "queue_depth", "Requests that are queued or in a batch.", multiprocess_mode="livesum"
        )
        self._start_time = create_gauge(
            "model_start_time_seconds", "Unix time of a load.", ["model"], multiprocess_mode="max"
        )
        for outcome in get_args(_ReloadOutcome.__value__):
            self._reloads.labels(outcome)
        self._registry = registry

        self._flush_timer: asyncio.TimerHandle | None = None
        self._pending_latencies = defaultdict[tuple[str, int], list[float]](list)
        self._pending_observations = defaultdict[_BulkHistogram, list[float]](list)
        self._pending_predictions = defaultdict[str, list[PredictionBatch]](list)
        self._pending_queue_depth = 0

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._pending_latencies[route, status].append(seconds)
        self._schedule_flush()

    def record_batch(self, text_count: int, queue_seconds: list[float], seconds: float) -> None:
        self._pending_observations[self._batch_texts].append(text_count)
        self._pending_observations[self._queue_seconds] += queue_seconds
        self._pending_observations[self._compute_seconds].append(seconds)
        self._schedule_flush()

    def record_queue_depth(self, request_count: int) -> None:
        self._pending_queue_depth = request_count
        self._schedule_flush()

    def record_predictions(
        self, model_id: str, texts: Sequence[str | None], batch: PredictionBatch
    ) -> None:
        self._pending_predictions[model_id].append(batch)
        self._pending_observations[self._text_chars] += [len(text or "") for text in texts]
        self._schedule_flush()

    def record_reload(self, outcome: _ReloadOutcome) -> None:
        self._reloads.labels(outcome).inc()

    def record_model(self, model_id: str) -> None:
        """Mark `model_id` as the latest model, and create its counters at 0."""
        self._start_time.labels(model_id).set(time.time())
        self._count_predictions(model_id, np.zeros(0, np.int64), [])

    def flush(self) -> None:
        self._flush_timer = None
        self._queue_depth.set(self._pending_queue_depth)
        for (route, status), latencies in self._pending_latencies.items():
            self._requests.labels(route, status).inc(len(latencies))
            self._request_seconds.labels(route).observe_values(latencies)
        for histogram, values in self._pending_observations.items():
            histogram.observe_values(values)
        for model_id, chunks in self._pending_predictions.items():
            batch = PredictionBatch.from_chunks(chunks)
            self._count_predictions(model_id, batch.stars, batch.reasons)
            self._confidence.labels(model_id).observe_values(batch.confidence[batch.rated])
        self._pending_latencies.clear()
        self._pending_observations.clear()
        self._pending_predictions.clear()

    def collect(self) -> Iterator[Metric]:
        """Yield Starcast's metrics, summed over the workers, for the latest models."""
        metrics = {each.name: each for each in self._registry.collect()}
        if MULTIPROC_DIR_ENV in os.environ:
            # Under `mount`, the directory also holds the metrics of the host app.
            collector: Collector = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
            metrics = {each.name: each for each in collector.collect() if each.name in metrics}
        start_times = sorted(metrics[_MODEL_START_TIME].samples, key=lambda sample: sample.value)
        model_ids = {None, *(each.labels["model"] for each in start_times[-MAX_MODEL_LABELS:])}
        for metric in metrics.values():
            metric.samples = [s for s in metric.samples if s.labels.get("model") in model_ids]
            yield metric

    def _schedule_flush(self) -> None:
        if not self._flush_timer:
            loop = asyncio.get_running_loop()
            self._flush_timer = loop.call_later(_FLUSH_DELAY_SECONDS, self.flush)

    def _count_predictions(
        self, model_id: str, stars: Int64Array, reasons: list[Reason | None]
    ) -> None:
        for rating in range(1, NUM_CLASSES + 1):
            self._ratings.labels(model_id, rating).inc(int(np.count_nonzero(stars == rating)))
        for reason in get_args(Reason):
            self._abstentions.labels(model_id, reason).inc(reasons.count(reason))
