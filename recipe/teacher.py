"""Fine-tunes RoBERTa on a balanced sample of reviews. A stopped run resumes."""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from recipe.corpus import (
    ALL_DOMAIN_WEIGHTS,
    compute_sampling_weights,
    is_held_out,
    read_corpus,
    sample_indices,
)
from starcast.model.runtime.atomic_file import atomic_write
from starcast.model.training.precision import enable_mixed_precision

BASE_MODEL = "FacebookAI/roberta-base"
_FROZEN_LAYERS = 4
_BATCH_SIZE = 32
_LEARNING_RATE = 5e-5
_HEAD_LEARNING_RATE = 1e-3
_WARM_UP_STEPS = 40
_MAX_CHARS = 480
_MAX_TOKENS = 128
_SAVE_SECONDS = 180


class Teacher(nn.Module):
    """RoBERTa's states, averaged over the text, and one linear layer to five logits."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(BASE_MODEL, add_pooling_layer=False)
        self.head = nn.Linear(self.encoder.config.hidden_size, 5)
        for module in [self.encoder.embeddings, *self.encoder.encoder.layer[:_FROZEN_LAYERS]]:
            module.requires_grad_(False)
        self.eval()  # No dropout: one pass over the reviews does not overfit.

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.encoder(input_ids, attention_mask).last_hidden_state  # (text, token, width)
        mask = attention_mask[..., None]
        logits: Tensor = self.head((states * mask).sum(dim=1) / mask.sum(dim=1))
        return logits.float()


def train_teacher(
    files: Annotated[list[Path], typer.Argument(help="English reviews, as Parquet.")],
    work: Annotated[Path, typer.Option(help="The output directory.")],
    reviews: Annotated[int, typer.Option(help="The size of the sample.")] = 44_800,
) -> None:
    """Fine-tune the teacher, and write teacher.pt."""
    corpus = read_corpus(files)
    corpus = corpus[corpus["text"].str.len().between(15, _MAX_CHARS) & ~is_held_out(corpus)]
    rng = np.random.default_rng(0)
    sample = corpus.iloc[
        sample_indices(compute_sampling_weights(corpus, ALL_DOMAIN_WEIGHTS), reviews, rng)
    ]
    tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
    ids = tokenizer(sample["text"].tolist(), truncation=True, max_length=_MAX_TOKENS).input_ids
    labels = torch.tensor(sample["stars"].to_numpy(np.int64) - 1)
    del corpus, sample
    by_length = np.argsort([len(tokens) for tokens in ids], kind="stable")
    full_batches = by_length[len(ids) % _BATCH_SIZE :].reshape(-1, _BATCH_SIZE)
    batches = rng.permutation(full_batches)

    torch.manual_seed(0)
    teacher = Teacher()
    encoder_weights = [weight for weight in teacher.encoder.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(
        [{"params": encoder_weights}, {"params": list(teacher.head.parameters())}], fused=True
    )
    state_path = work / "teacher-progress.pt"
    completed_steps = 0
    if state_path.exists():
        weights, optimizer_state, completed_steps = torch.load(state_path)
        teacher.load_state_dict(weights)
        optimizer.load_state_dict(optimizer_state)

    save_time = time.monotonic()
    losses = []
    for step, rows in enumerate(batches[completed_steps:], completed_steps + 1):
        factor = min(step / _WARM_UP_STEPS, 1 - (step - 1) / len(batches))
        optimizer.param_groups[0]["lr"] = factor * _LEARNING_RATE
        optimizer.param_groups[1]["lr"] = factor * _HEAD_LEARNING_RATE
        batch = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
        with enable_mixed_precision():
            loss = nn.functional.cross_entropy(teacher(**batch), labels[rows])
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(encoder_weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if time.monotonic() > save_time + _SAVE_SECONDS:
            with atomic_write(state_path) as temp_path:
                torch.save((teacher.state_dict(), optimizer.state_dict(), step), temp_path)
            print(f"Step {step:,}/{len(batches):,}: loss {np.mean(losses):.4f}", flush=True)
            save_time = time.monotonic()
            losses = []
    torch.save(teacher.state_dict(), work / "teacher.pt")


if __name__ == "__main__":
    typer.run(train_teacher)
