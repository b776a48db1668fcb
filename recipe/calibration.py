"""Fits a trained student's temperature and output biases on validation reviews."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recipe.soft_labels import compute_softmax
from starcast.model.checkpoint import Checkpoint
from starcast.model.config import NUM_CLASSES
from starcast.model.engines import create_engine
from starcast.model.text.tokenizer import Tokenizer
from starcast.model.types import Float64Array, Int64Array

_TEMPERATURES = np.exp(np.arange(-70, 71) / 100)
_BIAS_ITERATIONS = 50
_OFFSET_SHRINKAGE = 0.75  # The full offsets overcorrect the domains that need none.
_MAX_NO_OPINION_FRACTION = 0.002  # Of the validation reviews.


def calibrate_checkpoint(checkpoint: Checkpoint, validation: pd.DataFrame) -> Checkpoint:
    """Minimize the log loss, and lower the no-opinion bias if too many reviews are unrated."""
    metadata = checkpoint.metadata
    tokens = Tokenizer(metadata.text, checkpoint.words).encode(validation["text"].tolist())
    engine = create_engine(metadata.shape, checkpoint.weights, "cpu", "auto", 1)
    logits = engine.compute_logits(tokens).astype(np.float64)
    star_logits = logits[:, :NUM_CLASSES]
    labels = validation["stars"].to_numpy(np.int64) - 1
    losses = [
        -np.log(compute_softmax(star_logits / temperature)[np.arange(len(labels)), labels]).mean()
        for temperature in _TEMPERATURES
    ]
    temperature = _TEMPERATURES[np.argmin(losses)]
    bias_name = f"head.{len(metadata.shape.dense)}.bias"
    bias = checkpoint.weights[bias_name].copy()
    bias[:NUM_CLASSES] += temperature * _fit_class_offsets(star_logits / temperature, labels)
    bias[NUM_CLASSES] -= max(np.quantile(logits[:, NUM_CLASSES], 1 - _MAX_NO_OPINION_FRACTION), 0)
    return replace(
        checkpoint,
        metadata=metadata.model_copy(update={"temperature": temperature}),
        weights=checkpoint.weights | {bias_name: bias},
    )


def _fit_class_offsets(logits: Float64Array, labels: Int64Array) -> Float64Array:
    """Return the offsets under which each class's probabilities sum to its count in `labels`."""
    class_counts = np.bincount(labels, minlength=NUM_CLASSES)
    offsets = np.zeros(NUM_CLASSES)
    for _ in range(_BIAS_ITERATIONS):
        offsets += np.log(class_counts / compute_softmax(logits + offsets).sum(axis=0))
    return _OFFSET_SHRINKAGE * offsets
