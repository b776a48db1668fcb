"""A training run from labelled texts to a checkpoint file. Status messages go to `logging`."""

import hashlib
import logging
import os
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from ..checkpoint import UNIFORM_STAR_MIX, Checkpoint, resolve_checkpoint_path
from ..config import NUM_CLASSES
from ..engines import resolve_device
from ..engines.torch import get_torch_device
from ..errors import ParameterError, StarcastError
from ..network import Network
from ..runtime.hardware import get_cpu_count
from ..runtime.malloc import keep_freed_memory
from ..text.tokenizer import Tokenizer
from .dataset import LabelledTexts, RowMask, TokenizedDataset, compute_log_priors, estimate_star_mix
from .glove import GLOVE_6B
from .initialization import init_from_checkpoint, init_from_glove
from .no_opinion import refit_no_opinion_output
from .presets import PRESETS, TrainingConfig
from .train_step import TrainStep
from .trainer import ProgressCallback, Trainer, TrainerState
from .validation import ValidationMetrics, is_above_chance

_MAX_VALIDATION_SIZE = 8000
_MIN_UNVALIDATED_SIZE = 2000  # With fewer training texts, an unvalidated model gets a warning.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingOptions:
    """None selects the default, which for `epochs` and `stop_words` is the preset's."""

    output_path: Path
    preset: str | None = None
    glove: str | None = None
    source: str | Path | None = None  # The checkpoint to fine-tune, or `shipped`.
    epochs: int | None = None
    seed: int = 0
    resume: bool = False
    stop_words: tuple[str, ...] | None = None
    prior: Literal["keep", "uniform"] = "keep"
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.preset not in (None, *PRESETS):
            raise ParameterError("preset", self.preset, f"must be {' or '.join(PRESETS)}")
        if self.prior not in ("keep", "uniform"):
            raise ParameterError("prior", self.prior, "must be keep or uniform")
        if self.epochs is not None and self.epochs < 1:
            raise ParameterError("epochs", self.epochs, "must be at least 1")
        if self.source and (self.preset or self.glove or self.stop_words is not None):
            problem = "determines `preset`, `glove` and `stop_words`: omit those"
            raise ParameterError("source", None, problem)
        if not self.output_path.parent.is_dir():
            problem = "must be in an existing directory"
            raise ParameterError("output_path", str(self.output_path), problem)
        if self.resume and not self.resume_path.exists():
            problem = f"requires {self.resume_path}, which does not exist"
            raise ParameterError("resume", None, problem)

    @property
    def resume_path(self) -> Path:
        return self.output_path.with_name(f"{self.output_path.name}.resume")


@dataclass(frozen=True)
class TrainingResult:
    checkpoint: Checkpoint
    best_metrics: ValidationMetrics | None  # None without validation data.
    may_be_at_chance: bool  # Too little evidence that the model beats the prior alone.


def train_model(
    data: LabelledTexts,
    options: TrainingOptions,
    validation_data: LabelledTexts | None = None,
    on_step: ProgressCallback | None = None,
) -> TrainingResult:
    """Train or fine-tune a model, calibrate it, and write it to `options.output_path`."""
    device = configure_torch(options.device, options.seed)
    source = Checkpoint.load(resolve_checkpoint_path(options.source)) if options.source else None
    preset, config = _select_preset(options, source)
    validation_fraction = 0 if validation_data else config.validation_fraction
    training_mask = _draw_training_mask(len(data.texts), validation_fraction, options.seed)
    texts = list(compress(data.texts, training_mask))
    config = config.scale_to_dataset(len(texts))
    config = replace(config, epochs=options.epochs or config.epochs)

    star_mix = np.array(UNIFORM_STAR_MIX)
    if options.prior == "keep":
        star_mix = estimate_star_mix(list(compress(data.stars, training_mask)))
    glove = options.glove or GLOVE_6B
    if source:
        checkpoint = init_from_checkpoint(source, config, texts, star_mix)
    else:
        checkpoint = init_from_glove(config, texts, glove, star_mix)
    tokenizer = Tokenizer(checkpoint.metadata.text, checkpoint.words)
    tokenize_split = partial(_tokenize_split, tokenizer, options.prior)
    training_set = tokenize_split("training", data, training_mask)
    validation_set = None
    if validation_data:
        all_rows = np.ones(len(validation_data.texts), bool)
        validation_set = tokenize_split("validation", validation_data, all_rows)
    elif validation_fraction:
        validation_set = tokenize_split("validation", data, ~training_mask)
    logger.info(f"Training the {preset} preset on {device}, with {len(checkpoint.words):,} words")

    summary = checkpoint.metadata.training | {
        "preset": preset,
        "from": source and source.id,
        "vectors": source.metadata.training.get("vectors") if source else Path(glove).name,
        "prior": options.prior,
        "reviews": training_set.row_count,
        "epochs": config.epochs,
        "seed": options.seed,
        "validation": None,
    }
    run_digest = _compute_run_digest(checkpoint, summary, training_set, validation_set)
    network = Network.from_weights(checkpoint.metadata.shape, checkpoint.weights, config.dropout)
    trainer = Trainer(
        TrainStep(network.to(device), config),
        training_set,
        validation_set,
        options.seed,
        options.resume_path,
        TrainerState(run_digest=run_digest),
    )
    if options.resume:
        trainer.load_state()
    elif source:
        trainer.validate_epoch(0)
    weights = trainer.run_epochs(on_step)
    if validation_set and network.config.outputs > NUM_CLASSES:
        refit_no_opinion_output(checkpoint, weights, tokenizer, validation_set.tokens)
    if not config.frozen_embedding:
        weights["embedding"] = weights["embedding"].astype(np.float16)

    metrics = trainer.state.best_metrics
    may_be_at_chance = len(texts) < _MIN_UNVALIDATED_SIZE
    if metrics and validation_set:
        may_be_at_chance = not is_above_chance(metrics.exact, validation_set, star_mix)
        summary["validation"] = {"reviews": validation_set.row_count, **metrics.model_dump()}
    update = {"training": summary, "temperature": metrics.temperature if metrics else 1.0}
    metadata = checkpoint.metadata.model_copy(update=update)
    checkpoint = replace(checkpoint, metadata=metadata, weights=weights)
    checkpoint.save(options.output_path)
    options.resume_path.unlink(missing_ok=True)
    return TrainingResult(checkpoint, metrics, may_be_at_chance)


def configure_torch(device: str, seed: int) -> torch.device:
    """Configure torch for a reproducible run, and return the device to train on."""
    torch_device = get_torch_device(resolve_device(device, "torch")[0])
    torch.set_num_threads(get_cpu_count())
    torch.manual_seed(seed)
    if torch_device.type == "cuda":
        # These settings make cuDNN's LSTM deterministic.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    keep_freed_memory()
    return torch_device


def _select_preset(
    options: TrainingOptions, source: Checkpoint | None
) -> tuple[str, TrainingConfig]:
    if source:
        name = str(source.metadata.training.get("preset"))
        if name not in PRESETS:
            problem = f"must be a checkpoint whose training.preset is {' or '.join(PRESETS)}"
            raise ParameterError("source", str(options.source), problem)
        return name, PRESETS[name].derive_fine_tuning_config()
    name = options.preset or "default"
    config = PRESETS[name]
    if options.stop_words is not None:
        config = replace(config, tokenizer=replace(config.tokenizer, stop_words=options.stop_words))
    return name, config


def _draw_training_mask(text_count: int, validation_fraction: float, seed: int) -> RowMask:
    """Hold out a random `validation_fraction` of the rows: at least one, unless it is 0."""
    held_out_count = 0
    if validation_fraction:
        held_out_count = min(_MAX_VALIDATION_SIZE, max(1, round(text_count * validation_fraction)))
    if text_count <= held_out_count:
        raise StarcastError(f"training and validation need 2 or more reviews, got {text_count}")
    mask = np.ones(text_count, bool)
    mask[np.random.default_rng(seed).permutation(text_count)[:held_out_count]] = False
    return mask


def _tokenize_split(
    tokenizer: Tokenizer, prior: str, name: str, data: LabelledTexts, row_mask: RowMask
) -> TokenizedDataset:
    """The priors come from every row of `data`, since a split may have few rows of a group."""
    logit_offsets = np.zeros((len(row_mask), NUM_CLASSES), np.float32)
    if prior == "uniform":
        logit_offsets = compute_log_priors(data.stars, data.groups)
    dataset = TokenizedDataset.from_texts(data, tokenizer, logit_offsets, row_mask)
    if not dataset.row_count:
        raise StarcastError(f"no {name} review has any token: check the texts and the stop words")
    logger.info(f"{dataset.row_count:,} reviews for {name}")
    if empty_count := row_mask.sum() - dataset.row_count:
        logger.info(f"{empty_count:,} more have no token and are skipped")
    return dataset


def _compute_run_digest(
    initial: Checkpoint, summary: dict[str, object], *datasets: TokenizedDataset | None
) -> str:
    """Hash the version, the options (which `summary` records) and the data."""
    identity = version("starcast"), summary, initial.metadata, initial.words
    digest = hashlib.sha256(repr(identity).encode())
    for dataset in filter(None, datasets):
        tokens = dataset.tokens
        for array in (tokens.ids, tokens.offsets, dataset.labels, dataset.logit_offsets):
            digest.update(array.data)
    return digest.hexdigest()
