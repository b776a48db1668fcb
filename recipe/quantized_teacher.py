"""Runs the teacher in 8-bit integers, which is faster than bfloat16 and rarely changes a star."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor, nn
from transformers import AutoTokenizer

from recipe.corpus import read_corpus
from recipe.teacher import BASE_MODEL, Teacher
from starcast.model.config import NUM_CLASSES
from starcast.model.types import Float32Array

_MAX_TOKENS = 192
_BATCH_TOKENS = 1024
_SAMPLE_TEXTS = 24


class Int8Linear(nn.Module):
    """A linear layer with a scale for each token and for each output.

    A few of RoBERTa's channels are far larger than the rest, and would use up the 8 bits. So each
    channel is first centred, and some of its magnitude is moved into the weights (SmoothQuant).
    """

    def __init__(self, layer: nn.Linear, sample_inputs: Tensor) -> None:
        super().__init__()
        self.mean = sample_inputs.mean(dim=0)
        magnitudes = (sample_inputs - self.mean).abs().amax(dim=0).clamp(min=1e-3)
        self.smoothing = (layer.weight.abs().amax(dim=0) / magnitudes).sqrt()
        weight = layer.weight / self.smoothing
        self.scales = weight.abs().amax(dim=1) / 127
        self.weight = (weight.T / self.scales).round().to(torch.int8).contiguous()
        self.bias = layer(self.mean)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = (inputs.flatten(0, 1) - self.mean) * self.smoothing
        scales = rows.abs().amax(dim=1, keepdim=True) / 127
        sums = torch._int_mm((rows * (1 / scales)).round().to(torch.int8), self.weight)
        outputs: Tensor = sums * scales * self.scales + self.bias
        return outputs.reshape(*inputs.shape[:2], -1)


class QuantizedTeacher:
    @torch.no_grad()
    def __init__(self, weights: Path, texts: list[str]) -> None:
        """The first few of `texts` show the range of each layer's inputs."""
        self._tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
        self._teacher = Teacher()
        self._teacher.load_state_dict(torch.load(weights))
        layers = self._teacher.encoder.encoder.layer
        names = {
            module: name for name, module in layers.named_modules() if isinstance(module, nn.Linear)
        }
        sample = self._tokenizer(
            texts[:_SAMPLE_TEXTS], truncation=True, padding=True, return_tensors="pt"
        )
        inputs: dict[nn.Module, Tensor] = {}
        for module in names:
            module.register_forward_pre_hook(lambda module, args: inputs.update({module: args[0]}))
        self._teacher(**sample)
        for module, name in names.items():
            tokens = inputs.pop(module)[sample.attention_mask.bool()]
            layers.set_submodule(name, Int8Linear(module, tokens))
        for layer in layers:
            layer.compile(dynamic=True)

    @torch.no_grad()
    def compute_logits(self, texts: Sequence[str]) -> Float32Array:
        """Only texts of one length share a batch, so nothing is padded."""
        ids = self._tokenizer(list(texts), truncation=True, max_length=_MAX_TOKENS).input_ids
        lengths = np.array(list(map(len, ids)))
        logits = np.empty((len(ids), NUM_CLASSES), np.float32)
        for length in np.unique(lengths):
            indices = np.flatnonzero(lengths == length)
            for rows in np.array_split(indices, -(-len(indices) * length // _BATCH_TOKENS)):
                batch = torch.tensor([ids[row] for row in rows])
                logits[rows] = self._teacher(batch, torch.ones_like(batch))
        return logits


def measure_teacher(
    file: Annotated[Path, typer.Argument(help="Reviews with their stars, as Parquet.")],
    work: Annotated[Path, typer.Option(help="The directory that holds teacher.pt.")],
) -> None:
    """Print the teacher's exact accuracy."""
    reviews = read_corpus([file])
    texts = reviews["text"].tolist()
    stars = reviews["stars"].to_numpy()
    predicted = (
        QuantizedTeacher(work / "teacher.pt", texts).compute_logits(texts).argmax(axis=1) + 1
    )
    print(f"{np.mean(predicted == stars):.1%} exact")


if __name__ == "__main__":
    typer.run(measure_teacher)
