"""Prunes a base model and trains it on rounds of the mixture. A stopped run resumes."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import safetensors.torch
import torch
import typer
from torch import Tensor
from torch.nn import functional
from typer import Argument, Option

from recipe.calibration import calibrate_checkpoint
from recipe.corpus import is_held_out, read_corpus
from recipe.glossary import read_tsv
from recipe.mixture import Mixture
from recipe.pruning import prune_checkpoint
from recipe.soft_labels import NO_OPINION_TARGET, NO_OPINION_WEIGHT, LabelledTexts
from recipe.tied_words import build_tied_id_map
from starcast import Predictor
from starcast.model.checkpoint import Checkpoint
from starcast.model.config import NUM_CLASSES
from starcast.model.network import Network
from starcast.model.runtime.atomic_file import atomic_write
from starcast.model.runtime.malloc import keep_freed_memory
from starcast.model.text.tokens import UNKNOWN_ID, Tokens
from starcast.model.training.dataset import Batch
from starcast.model.training.presets import DEFAULT
from starcast.model.training.train_step import TrainStep
from starcast.model.types import Float32Array

logger = logging.getLogger(__name__)

_LEARNING_RATE_FACTOR = 0.35  # Relative to the default preset.
_WARM_UP_FRACTION = 0.005
_DECAY_FRACTION = 0.85
# The last steps also train on perturbed word vectors, which generalizes better at twice the cost.
_ADVERSARIAL_FRACTION = 0.11
_ADVERSARIAL_STEP = 0.08
_BATCH_TOKENS = 6000
_MAX_BATCH_TEXTS = 320
_WORD_DROPOUT = 0.01
_NO_OPINION_LOSS_WEIGHT = 0.3
_PUNCTUATION = re.compile(r"[\s.,!?'\"]+")


def compute_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on the stars, plus binary cross-entropy on the no-opinion output."""
    star_loss = functional.cross_entropy(logits[:, :NUM_CLASSES], labels[:, :NUM_CLASSES])
    no_opinion_loss = functional.binary_cross_entropy_with_logits(
        logits[:, NUM_CLASSES], labels[:, NO_OPINION_TARGET], labels[:, NO_OPINION_WEIGHT]
    )
    return star_loss + _NO_OPINION_LOSS_WEIGHT * no_opinion_loss


def build_batches(tokens: Tokens, labels: Float32Array, rng: np.random.Generator) -> list[Batch]:
    """Group texts of similar length into batches of about `_BATCH_TOKENS`, in random order."""
    lengths = tokens.lengths
    order = np.argsort(lengths * np.exp(rng.normal(0, 0.03, len(lengths))))
    order = order[lengths[order] > 0]
    costs = np.maximum(lengths[order], _BATCH_TOKENS / _MAX_BATCH_TEXTS).cumsum()
    batches = []
    for rows in np.split(order, np.flatnonzero(np.diff(costs // _BATCH_TOKENS)) + 1):
        steps = np.minimum(np.arange(lengths[rows].max())[:, None], lengths[rows] - 1)
        ids = tokens.ids[tokens.offsets[rows] + steps].astype(np.int64)
        ids[rng.random(ids.shape) < _WORD_DROPOUT] = UNKNOWN_ID
        offsets = np.zeros((len(rows), NUM_CLASSES + 1), np.float32)
        batches.append(Batch(ids, lengths[rows], labels[rows], offsets))
    return [batches[index] for index in rng.permutation(len(batches))]


def remove_excluded(examples: LabelledTexts, excluded_texts: list[str]) -> LabelledTexts:
    """Drop each text that equals an excluded one, apart from case and punctuation."""

    def normalize_text(text: str) -> str:
        return _PUNCTUATION.sub(" ", text.lower()).strip()

    excluded = set(map(normalize_text, excluded_texts))
    max_chars = 2 * max(map(len, excluded), default=0)
    return examples.select(
        [len(text) > max_chars or normalize_text(text) not in excluded for text in examples.texts]
    )


def create_train_step(student: Checkpoint) -> TrainStep:
    config = replace(
        DEFAULT,
        loss=compute_loss,
        adversarial_step=0.0,
        learning_rate=_LEARNING_RATE_FACTOR * DEFAULT.learning_rate,
        embedding_learning_rate=0.6 * DEFAULT.embedding_learning_rate,
        muon_learning_rate=_LEARNING_RATE_FACTOR * DEFAULT.muon_learning_rate,
    )
    return TrainStep(Network.from_weights(student.metadata.shape, student.weights), config)


def train_round(
    train_step: TrainStep, batches: list[Batch], round_index: int, round_count: int
) -> float:
    """Take one step for each batch, with a linear warm-up and decay. Return the mean loss."""
    losses = []
    for step, batch in enumerate(batches):
        progress = (round_index + (step + 0.5) / len(batches)) / round_count
        factor = min(1, progress / _WARM_UP_FRACTION, (1 - progress) / _DECAY_FRACTION)
        if 1 - progress < _ADVERSARIAL_FRACTION:
            train_step.config = replace(train_step.config, adversarial_step=_ADVERSARIAL_STEP)
        losses.append(train_step.step(batch, factor))
    return float(np.mean(losses))


def train_student(
    files: Annotated[list[Path], Argument(help="Reviews in any language, as Parquet.")],
    no_opinion: Annotated[Path, Option(help="Texts with no opinion, as Parquet.")],
    validation: Annotated[list[Path], Option(help="Star-balanced reviews to calibrate on.")],
    base: Annotated[Path, Option(help="The checkpoint to prune and distil.")],
    work: Annotated[Path, Option(help="The output directory.")],
    second_model: Annotated[Path | None, Option(help="Also distil this checkpoint.")] = None,
    exclude: Annotated[list[Path] | None, Option(help="TSV files of texts to leave out.")] = None,
    hidden: Annotated[int, Option(help="The LSTM units to keep.")] = 64,
    rounds: Annotated[int, Option(help="The number of samples of the mixture.")] = 32,
    scale: Annotated[float, Option(help="1 gives 9 million tokens a round.")] = 1.0,
    author_weight: Annotated[float, Option(help="The weight of a review's own stars.")] = 0.05,
    threads: Annotated[int, Option(help="The CPU threads to use.")] = 1,
) -> None:
    """Write student.safetensors after each round. Teacher labels in WORK/labels are used too."""
    torch.set_num_threads(threads)
    keep_freed_memory()
    reviews = read_corpus(files)
    reviews = reviews[~is_held_out(reviews)]
    mixture = Mixture(
        reviews,
        pd.read_parquet(no_opinion),
        Predictor.load(base, "cpu", threads=threads),
        Predictor.load(second_model, "cpu", threads=threads) if second_model else None,
        pd.read_parquet(work / "labels") if (work / "labels").exists() else None,
        author_weight,
    )
    excluded_texts = [text for path in exclude or [] for text in read_tsv(path)["text"]]
    student = prune_checkpoint(Checkpoint.load(base), hidden)
    training = {
        "preset": "default",
        "prior": "uniform",
        "from": mixture.base.id,
        "reviews": len(reviews),
    }
    training |= {"languages": student.metadata.training.get("languages")}
    student = replace(student, metadata=student.metadata.model_copy(update={"training": training}))
    id_map = build_tied_id_map(student.words)
    train_step = create_train_step(student)
    state_path = work / "state.safetensors"
    completed_rounds = 0
    if state_path.exists():
        state = safetensors.torch.load_file(state_path)
        completed_rounds = int(state["round"])
        train_step.load_state_dict(state)

    for round_index in range(completed_rounds, rounds):
        examples = remove_excluded(mixture.draw_round(scale, round_index), excluded_texts)
        tokens = mixture.base.tokenizer.encode(examples.texts)
        tokens = Tokens(id_map[tokens.ids], tokens.offsets)
        batches = build_batches(tokens, examples.labels, np.random.default_rng(round_index))
        loss = train_round(train_step, batches, round_index, rounds)
        logger.info("Round %d: %d tokens, loss %.4f", round_index + 1, len(tokens.ids), loss)
        weights = train_step.network.export_weights()
        weights["embedding"] = weights["embedding"][id_map].astype(np.float16)
        trained = calibrate_checkpoint(replace(student, weights=weights), read_corpus(validation))
        trained.save(work / "student.safetensors")
        with atomic_write(state_path) as temp_path:
            state = train_step.state_dict() | {"round": torch.tensor(round_index + 1)}
            safetensors.torch.save_file(state, temp_path)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    typer.run(train_student)
