"""The two presets: hyperparameters of one network class and one training loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from ..config import NUM_CLASSES, ModelConfig
from ..text.tokenizer_config import TokenizerConfig


@dataclass(frozen=True)
class TrainingConfig:
    model: ModelConfig  # Word vectors of a higher dimension are reduced to its `width`.
    tokenizer: TokenizerConfig
    loss: Callable[[Tensor, Tensor], Tensor]
    epochs: int
    batch_size: int
    learning_rate: float  # For Adam.
    # Zero disables each of the following.
    muon_learning_rate: float = 0.0  # Muon replaces Adam for the hidden layers' matrices.
    embedding_learning_rate: float = 0.0
    decay_fraction: float = 0.0  # The final fraction of steps, in which the rates decay to zero.
    max_gradient_norm: float = 0.0
    adversarial_step: float = 0.0  # The norm of each word vector's adversarial perturbation.
    dropout: float = 0.0
    word_dropout: float = 0.0  # The probability that a token is replaced by the unknown id.
    title_dropout: float = 0.0  # The probability that a review's title is omitted.
    max_tokens: int = 0  # A longer review is truncated in the middle.
    max_vocab_size: int = 0
    validation_fraction: float = 0.0
    min_steps: int = 0  # A small dataset gets smaller batches and more epochs, to reach this.

    @property
    def frozen_embedding(self) -> bool:
        return not self.embedding_learning_rate

    def scale_to_dataset(self, text_count: int) -> TrainingConfig:
        """Return a copy whose `batch_size` and `epochs` suit `text_count` training texts."""
        if not self.min_steps:
            return self
        batch_size = min(self.batch_size, max(32, text_count * self.epochs // self.min_steps))
        epochs = min(2 * self.epochs, max(self.epochs, self.min_steps * batch_size // text_count))
        return replace(self, batch_size=batch_size, epochs=epochs)

    def derive_fine_tuning_config(self) -> TrainingConfig:
        """Return a copy with a validation split and learning rates for fine-tuning."""
        config = replace(self, epochs=3, min_steps=0, batch_size=32, validation_fraction=0.15)
        if self.frozen_embedding:
            return config
        return replace(
            config, learning_rate=3e-4, muon_learning_rate=1e-3, embedding_learning_rate=1e-2
        )


def compute_distance_weighted_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The `classic` loss: binary cross-entropy, plus squared error weighted by star distance."""
    probabilities = logits.softmax(dim=1)
    targets = functional.one_hot(labels, NUM_CLASSES).to(probabilities.dtype)
    distances = (torch.arange(NUM_CLASSES, device=labels.device) - labels[:, None]).abs()
    squared_error = ((distances + 1) * (probabilities - targets)).square().mean()
    return functional.binary_cross_entropy(probabilities, targets) + squared_error


DEFAULT = TrainingConfig(
    ModelConfig(width=96, hidden=96, layers=1, directions=2, readout="pool", dense=(128,)),
    TokenizerConfig("reviews"),
    functional.cross_entropy,
    epochs=5,
    batch_size=128,
    learning_rate=2e-3,
    muon_learning_rate=1e-2,
    embedding_learning_rate=4e-3,
    decay_fraction=2 / 3,
    max_gradient_norm=1.0,
    adversarial_step=0.13,
    dropout=0.1,
    word_dropout=0.06,
    title_dropout=0.5,
    max_tokens=256,
    max_vocab_size=50_000,
    validation_fraction=0.1,
    min_steps=1000,
)

_CLASSIC_STOP_WORDS = Path(__file__).with_name("classic_stop_words.txt").read_text().split()
CLASSIC = TrainingConfig(
    ModelConfig(width=300, hidden=625, layers=2, directions=1, readout="last", dense=(125, 25)),
    TokenizerConfig("spaces", tuple(_CLASSIC_STOP_WORDS)),
    compute_distance_weighted_loss,
    epochs=14,
    batch_size=32,
    learning_rate=1e-4,
)

PRESETS = {"default": DEFAULT, "classic": CLASSIC}
