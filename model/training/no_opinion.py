"""Restores the `no_opinion` output after fine-tuning.

Users' data has no examples for it, so fine-tuning leaves its weights unchanged while its input
features drift. Ridge regression then fits it to the initial model's logit again, on the user's
texts and on short model-written texts with and without an opinion. A distillation loss during
training keeps less, since dropout and the adversarial step shrink the logit towards its mean.
"""

from pathlib import Path

import numpy as np
import torch

from ..checkpoint import Checkpoint
from ..engines.torch import compute_sorted_logits
from ..network import Network
from ..text.tokenizer import Tokenizer
from ..text.tokens import Tokens
from ..types import Float32Array, Weights

_REFERENCE_TEXTS_PATH = Path(__file__).with_name("reference_texts.txt")
_RIDGE_PENALTY = 10.0
_MAX_RATED_LOGIT = -1.0  # A text that the user has rated counts as an opinion.


def refit_no_opinion_output(
    initial: Checkpoint, weights: Weights, tokenizer: Tokenizer, rated_tokens: Tokens
) -> None:
    """Update the sixth row of the output layer in the fine-tuned `weights`."""
    config = initial.metadata.shape
    teacher = Network.from_weights(config, initial.weights)
    student = Network.from_weights(config, weights)
    reference_tokens = tokenizer.encode(_REFERENCE_TEXTS_PATH.read_text("utf-8").splitlines())
    inputs = []
    residuals = []
    for tokens, max_logit in [(reference_tokens, np.inf), (rated_tokens, _MAX_RATED_LOGIT)]:
        features, logits = _trace_output_layer(student, tokens)
        targets = _trace_output_layer(teacher, tokens)[1].clip(max=max_logit)
        # The user's texts together weigh no more than the reference texts.
        scale = min(1, len(reference_tokens) / len(tokens)) ** 0.5
        inputs.append(scale * np.pad(features, [(0, 0), (0, 1)], constant_values=1))
        residuals.append(scale * (targets - logits))
    x = np.vstack(inputs, dtype=np.float64)
    gram = x.T @ x + _RIDGE_PENALTY * np.eye(x.shape[1])
    update = np.linalg.solve(gram, x.T @ np.concatenate(residuals))
    weights[f"head.{len(config.dense)}.weight"][-1] += update[:-1]
    weights[f"head.{len(config.dense)}.bias"][-1] += update[-1]


def _trace_output_layer(network: Network, tokens: Tokens) -> tuple[Float32Array, Float32Array]:
    """Return the output layer's inputs and last logit, in an order that only `tokens` decides."""
    calls = []
    with network.head[-1].register_forward_hook(lambda _, x, y: calls.append((x[0], y[:, -1]))):
        compute_sorted_logits(network, tokens)
    features, logits = (torch.cat(tensors).numpy() for tensors in zip(*calls, strict=True))
    return features, logits
