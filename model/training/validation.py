"""Measures and calibrates a network on validation data."""

import math

import numpy as np
import torch
from pydantic import BaseModel
from torch.nn.functional import cross_entropy

from ..config import NUM_CLASSES
from ..engines.torch import compute_sorted_logits
from ..network import Network
from ..types import Float64Array
from .dataset import TokenizedDataset

_TEMPERATURES = np.exp(np.arange(-140, 141) / 100)  # The search grid, in steps of about 1%.
# A small validation set constrains the temperature weakly, so a prior holds it near 1.
_TEMPERATURE_PRIOR_WEIGHT = 10


class ValidationMetrics(BaseModel, frozen=True):
    """The metrics of an epoch's weights after temperature scaling."""

    epoch: int
    loss: float
    exact: float
    temperature: float


def evaluate_network(network: Network, dataset: TokenizedDataset, epoch: int) -> ValidationMetrics:
    outputs = compute_sorted_logits(network.eval(), dataset.tokens)
    network.train()
    logits = torch.from_numpy(outputs[:, :NUM_CLASSES])
    logit_offsets = torch.from_numpy(dataset.logit_offsets)
    labels = torch.from_numpy(dataset.labels)
    losses = [cross_entropy(logits / t + logit_offsets, labels).item() for t in _TEMPERATURES]
    penalties = _TEMPERATURE_PRIOR_WEIGHT * np.log(_TEMPERATURES) ** 2
    best_index = int(np.argmin(dataset.row_count * np.array(losses) + penalties))
    temperature = _TEMPERATURES[best_index]
    is_exact = (logits / temperature + logit_offsets).argmax(dim=1) == labels
    return ValidationMetrics(
        epoch=epoch,
        loss=losses[best_index],
        exact=is_exact.float().mean().item(),
        temperature=temperature,
    )


def is_above_chance(exact: float, dataset: TokenizedDataset, star_mix: Float64Array) -> bool:
    """Whether `exact` exceeds the accuracy of the prior alone by two standard errors."""
    predicted = (np.log(star_mix) + dataset.logit_offsets).argmax(axis=1)
    baseline = max(float(np.mean(predicted == dataset.labels)), 1 / NUM_CLASSES)
    return exact > baseline + 2 * math.sqrt(baseline * (1 - baseline) / dataset.row_count)
