"""CPU time of the stages around the engine. It limits a worker's throughput on any device."""

import json
import time

import numpy as np
from pydantic_core import to_json

from benchmarks.load import build_batch_requests
from benchmarks.tables import print_table
from benchmarks.workload import Workload
from starcast import Predictor
from starcast.app.api.request_body import parse_body
from starcast.app.api.schemas import PredictRequest
from starcast.model.checkpoint import Checkpoint
from starcast.model.engines import ShareArray
from starcast.model.engines.batching import PADDED_CHUNK_CHARS
from starcast.model.text.tokens import Tokens
from starcast.model.types import Float32Array, Float64Array

_TEXT_COUNT = 8000
_BATCH_SIZE = 1000
_PASS_COUNT = 7
_STAGES = ["Parsing", "Tokenization, language check and calibration", "Serialization"]


class _ConstantEngine:
    """An `Engine` that computes nothing. Its `no_opinion` logit is 0, which does not abstain."""

    name = "constant"
    device = "cpu"
    chunk_chars = PADDED_CHUNK_CHARS  # The same as a GPU's.
    max_concurrency = 1

    def __init__(self, output_count: int) -> None:
        self._output_count = output_count

    def compute_logits(self, tokens: Tokens) -> Float32Array:
        return np.zeros((len(tokens), self._output_count), np.float32)

    def share_arrays(self, share: ShareArray) -> None:
        """It has no arrays."""


def benchmark_host_time(workload: Workload) -> None:
    checkpoint = Checkpoint.load(workload.checkpoint_path)
    predictor = Predictor(checkpoint, _ConstantEngine(checkpoint.metadata.shape.outputs))
    predictor.warm_up()
    requests = build_batch_requests(workload.sample_texts(_TEXT_COUNT), _BATCH_SIZE)
    bodies = [bytearray(json.dumps(request).encode()) for request in requests]
    stage_seconds = np.array(  # (pass, request, stage)
        [[_measure_stage_seconds(predictor, body) for body in bodies] for _ in range(_PASS_COUNT)]
    )
    microseconds = 1e6 * np.median(stage_seconds.mean(axis=1), axis=0) / _BATCH_SIZE
    print_table(
        f"Host time for a review, in requests of {_BATCH_SIZE:,}",
        ["Stage", "Microseconds"],
        [*zip(_STAGES, microseconds, strict=True), ("Total", microseconds.sum())],
    )


def _measure_stage_seconds(predictor: Predictor, body: bytearray) -> Float64Array:
    """Process one `POST /predict` body, and return the CPU time of each of `_STAGES`."""
    timestamps = [time.process_time()]
    request = parse_body(body, PredictRequest, _BATCH_SIZE)
    timestamps.append(time.process_time())
    batch = predictor.predict_batch(request.texts)
    timestamps.append(time.process_time())
    to_json({"model": predictor.id, "predictions": batch.to_rows()})
    timestamps.append(time.process_time())
    return np.diff(timestamps)
