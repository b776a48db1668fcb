"""The network in torch, for training and for the GPU."""

import torch
from torch import Tensor, nn

from .config import ModelConfig
from .types import Weights

_CUDNN_MAX_STEPS = 65_535  # cuDNN rejects a longer sequence, so one is run in chunks.


class Network(nn.Module):
    """Each direction is a unidirectional LSTM over right-padded texts.

    The backward direction receives each text reversed, with its padding still on the right, so
    padding never affects a state in the readout. On a CPU this is several times faster than
    torch's packed sequences.
    """

    embedding: Tensor

    def __init__(self, config: ModelConfig, embedding: Tensor, dropout: float = 0.0) -> None:
        super().__init__()
        self.config = config
        # A buffer and not a parameter, since training updates only the rows that a batch uses.
        self.register_buffer("embedding", embedding)
        self.stacks = nn.ModuleList(
            nn.LSTM(config.width, config.hidden, config.layers) for _ in range(config.directions)
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.ModuleList(nn.Linear(*sizes) for sizes in config.head_sizes)

    @classmethod
    def from_weights(cls, config: ModelConfig, weights: Weights, dropout: float = 0.0) -> Network:
        network = cls(config, torch.empty(weights["embedding"].shape), dropout)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network

    def export_weights(self) -> Weights:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def forward(
        self, ids: Tensor, lengths: Tensor | None = None, vectors: Tensor | None = None
    ) -> Tensor:
        """Return logits for (step, text) `ids`, which index `vectors` or else the embedding.

        Omit `lengths` when no text is padded, which saves a third of the torch calls.
        """
        vectors = self.embedding if vectors is None else vectors
        # The number of tokens that follow each (step, text). It is negative in padding.
        remaining_steps = None
        if lengths is not None:
            remaining_steps = (
                lengths - torch.arange(1, ids.shape[0] + 1, device=ids.device)[:, None]
            )
        outputs = []
        for direction, stack in enumerate(self.stacks):
            ordered_ids = _reverse_texts(ids, remaining_steps) if direction else ids
            outputs.append(_run_lstm(stack, nn.functional.embedding(ordered_ids, vectors)))
        features = self._compute_readout(outputs, remaining_steps, lengths)
        with torch.autocast("cpu", enabled=False):  # The head is cheap, so it keeps full precision.
            x: Tensor = self.dropout(torch.cat(features, dim=1).to(self.head[0].weight.dtype))  # type: ignore[arg-type]
            for depth, layer in enumerate(self.head):
                x = layer(x.relu() if depth else x)
        return x

    def _compute_readout(
        self, outputs: list[Tensor], remaining_steps: Tensor | None, lengths: Tensor | None
    ) -> list[Tensor]:
        """Reduce each direction's (step, text, hidden) states to (text, hidden) features."""
        if self.config.readout == "last":
            if lengths is None:
                return [states[-1] for states in outputs]
            last_indices = lengths - 1, torch.arange(lengths.shape[0], device=lengths.device)
            return [states[last_indices] for states in outputs]
        if remaining_steps is None or lengths is None:
            return [pooled for states in outputs for pooled in (states.amax(0), states.mean(0))]
        mask = (remaining_steps >= 0).to(outputs[0].dtype)[..., None]  # (step, text, 1)
        padding_penalty = 4 * (1 - mask)  # States lie in (-1, 1), so padding is never the maximum.
        token_counts = lengths[:, None]
        features = []
        for states in outputs:
            features.append(_compute_step_max(states - padding_penalty))
            features.append(_compute_step_sum(states * mask) / token_counts)
        return features


def _reverse_texts(ids: Tensor, remaining_steps: Tensor | None) -> Tensor:
    return ids.flip(0) if remaining_steps is None else ids.gather(0, remaining_steps.clamp(min=0))


def _run_lstm(stack: nn.Module, inputs: Tensor) -> Tensor:
    """Return the top layer's states, as (step, text, hidden)."""
    state = None
    if inputs.shape[0] <= _CUDNN_MAX_STEPS:
        outputs: Tensor = stack(inputs, state)[0]
        return outputs
    output_chunks = []
    for chunk in torch.split(inputs, _CUDNN_MAX_STEPS):
        outputs, state = stack(chunk, state)
        output_chunks.append(outputs)
    return torch.cat(output_chunks)


def _compute_step_max(states: Tensor) -> Tensor:
    """`max` also returns indices, which is slower than `amax` but speeds up the backward pass."""
    return states.max(dim=0).values if torch.is_grad_enabled() else states.amax(dim=0)


def _compute_step_sum(states: Tensor) -> Tensor:
    """Accumulate float16 in float32, since a long text's sum can exceed 65,504."""
    return states.sum(dim=0, dtype=torch.float32 if states.dtype == torch.float16 else None)
