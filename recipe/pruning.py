"""Structured pruning of the LSTM's hidden units, and the addition of the `no_opinion` output."""

from dataclasses import replace

import numpy as np

from starcast.model.checkpoint import FORMAT_VERSION, Checkpoint
from starcast.model.config import NUM_CLASSES

_INITIAL_NO_OPINION_LOGIT = np.float32(-3)


def prune_checkpoint(base: Checkpoint, hidden_size: int) -> Checkpoint:
    """Keep, in each direction, the `hidden_size` units with the largest outgoing weights.

    `base` has one LSTM layer and the `pool` read-out. The result has six outputs.
    """
    config = base.metadata.shape
    weights = {name: array.astype(np.float32) for name, array in base.weights.items()}
    # (dense unit, direction, maximum or mean, hidden unit)
    dense = weights["head.0.weight"].reshape(-1, config.directions, 2, config.hidden)
    dense_blocks = []
    for direction in range(config.directions):
        prefix = f"stacks.{direction}."
        recurrent = weights[prefix + "weight_hh_l0"]
        norms = np.square(dense[:, direction]).sum(axis=(0, 1)) + np.square(recurrent).sum(axis=0)
        units = np.sort(np.argsort(-norms)[:hidden_size])
        gate_rows = (config.hidden * np.arange(4)[:, None] + units).ravel()
        weights[prefix + "weight_hh_l0"] = recurrent[:, units]
        for name in ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"):
            weights[prefix + name] = weights[prefix + name][gate_rows]
        dense_blocks.append(dense[:, direction][..., units])
    weights["head.0.weight"] = np.stack(dense_blocks, axis=1).reshape(len(dense), -1)

    prefix = f"head.{len(config.dense)}."
    if config.outputs == NUM_CLASSES:
        weights[prefix + "weight"] = np.pad(weights[prefix + "weight"], [(0, 1), (0, 0)])
        weights[prefix + "bias"] = np.append(weights[prefix + "bias"], _INITIAL_NO_OPINION_LOGIT)
    changes = {
        "format": FORMAT_VERSION,
        "shape": replace(config, hidden=hidden_size, outputs=6),
    }
    return replace(base, metadata=base.metadata.model_copy(update=changes), weights=weights)
