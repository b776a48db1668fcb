"""One optimization step, and the state that it updates."""

import torch
from torch import Tensor

from ..network import Network
from .dataset import Batch
from .muon import Muon
from .precision import enable_mixed_precision
from .presets import TrainingConfig


class TrainStep:
    """A network with its optimizers: Muon for hidden matrices, and Adam for the other weights."""

    def __init__(self, network: Network, config: TrainingConfig) -> None:
        self.network = network
        self.config = config
        hidden_weights = {*network.stacks.parameters(), *network.head[:-1].parameters()}
        muon_weights: list[Tensor] = []
        adam_weights: list[Tensor] = []
        for weight in network.parameters():
            uses_muon = config.muon_learning_rate and weight in hidden_weights and weight.ndim == 2
            (muon_weights if uses_muon else adam_weights).append(weight)
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(adam_weights, config.learning_rate, fused=True)
        ]
        if muon_weights:
            self._optimizers.append(Muon(muon_weights, config.muon_learning_rate))
        if not config.frozen_embedding:
            # Disabled is the default, but torch 2.11 warns unless it is set explicitly.
            torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
            # A batch uses a few percent of the rows, and this optimizer updates only those.
            self._optimizers.append(
                torch.optim.SparseAdam([network.embedding], config.embedding_learning_rate)
            )

    def step(self, batch: Batch, schedule_factor: float) -> float:
        """Train on `batch`, with each learning rate times `schedule_factor`. Return the loss."""
        embedding = self.network.embedding
        ids, lengths, labels, logit_offsets = (
            torch.from_numpy(array).to(embedding.device)
            for array in (batch.ids, batch.lengths, batch.labels, batch.logit_offsets)
        )
        rows, ids = torch.unique(ids, return_inverse=True)
        vectors = embedding[rows].requires_grad_(not self.config.frozen_embedding)

        def accumulate_gradients(vectors: Tensor) -> float:
            with enable_mixed_precision():
                logits = self.network(ids, lengths, vectors)
            # An output without a column in `logit_offsets` is not trained.
            loss = self.config.loss(logits[:, : logit_offsets.shape[1]] + logit_offsets, labels)
            torch.autograd.backward(loss)
            return loss.item()

        loss = accumulate_gradients(vectors)
        if vectors.grad is not None:
            if self.config.adversarial_step:
                # Repeat the batch with each word vector perturbed along its gradient. The network
                # then cannot rely on fine details, which do not generalize to new sources.
                direction = torch.nn.functional.normalize(vectors.grad)
                accumulate_gradients(vectors + self.config.adversarial_step * direction)
            embedding.grad = torch.sparse_coo_tensor(
                rows[None], vectors.grad, embedding.shape, is_coalesced=True
            )

        if self.config.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.config.max_gradient_norm)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = schedule_factor * optimizer.defaults["lr"]
            optimizer.step()
            optimizer.zero_grad()
        return loss

    def state_dict(self) -> dict[str, Tensor]:
        """Return the weights and the optimizers' state, under flat keys."""
        state = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for optimizer_index, optimizer in enumerate(self._optimizers):
            for weight_index, values in optimizer.state_dict()["state"].items():
                for name, value in values.items():
                    state[f"{optimizer_index}/{weight_index}/{name}"] = torch.as_tensor(value)
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict(filter_by_prefix(state, "network/"))
        for optimizer_index, optimizer in enumerate(self._optimizers):
            optimizer_state = optimizer.state_dict()
            optimizer_state["state"] = {
                weight_index: filter_by_prefix(state, f"{optimizer_index}/{weight_index}/")
                for weight_index in optimizer_state["param_groups"][0]["params"]
            }
            optimizer.load_state_dict(optimizer_state)
            if isinstance(optimizer, torch.optim.SparseAdam):  # Its step count is a plain integer.
                for values in optimizer.state.values():
                    values["step"] = int(values["step"])


def filter_by_prefix(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the entries whose keys start with `prefix`, without that prefix."""
    return {
        key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)
    }
