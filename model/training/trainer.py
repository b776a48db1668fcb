"""The training loop: epochs, validation, best-weight selection and resumption."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from ..errors import ParameterError, StarcastError
from ..runtime.atomic_file import atomic_write
from ..runtime.malloc import release_freed_memory
from ..types import Weights
from .dataset import TokenizedDataset
from .train_step import TrainStep, filter_by_prefix
from .validation import ValidationMetrics, evaluate_network

_SAVE_INTERVAL_SECONDS = 60
_MALLOC_TRIM_INTERVAL_STEPS = 40
_WARM_UP_STEPS = 100

ProgressCallback = Callable[[int, int], None]  # Receives the completed and the total step count.

logger = logging.getLogger(__name__)


class TrainerState(BaseModel):
    run_digest: str  # Identifies the data, the options and the version.
    step: int = 0
    best_metrics: ValidationMetrics | None = None


@dataclass
class Trainer:
    train_step: TrainStep
    training_set: TokenizedDataset
    validation_set: TokenizedDataset | None
    seed: int
    resume_path: Path
    state: TrainerState
    best_weights: Weights = field(default_factory=dict)

    def run_epochs(self, on_step: ProgressCallback | None = None) -> Weights:
        """Return the weights with the lowest validation loss or, without validation, the last."""
        config = self.train_step.config
        steps_per_epoch = math.ceil(self.training_set.row_count / config.batch_size)
        total_steps = config.epochs * steps_per_epoch
        first_step = self.state.step
        start_time = time.monotonic()
        last_save_time = start_time
        losses = []
        for epoch, loss in self._iter_steps(steps_per_epoch):
            step = self.state.step
            losses.append(loss)
            if on_step:
                on_step(step, total_steps)
            now = time.monotonic()
            is_epoch_end = step % steps_per_epoch == 0
            if not is_epoch_end and now < last_save_time + _SAVE_INTERVAL_SECONDS:
                continue
            seconds_left = round((now - start_time) / (step - first_step) * (total_steps - step))
            logger.info(
                f"Epoch {epoch}/{config.epochs}, step {step:,}/{total_steps:,}:"
                f" loss {np.mean(losses):.4f}; {seconds_left // 60}:{seconds_left % 60:02} left"
            )
            if is_epoch_end:
                self.validate_epoch(epoch)
            self._save_state()
            last_save_time = now
            losses = []
        return self.best_weights or self.train_step.network.export_weights()

    def _iter_steps(self, steps_per_epoch: int) -> Iterator[tuple[int, float]]:
        """Run each remaining step, and yield its epoch and its loss."""
        config = self.train_step.config
        total_steps = config.epochs * steps_per_epoch
        for epoch in range(self.state.step // steps_per_epoch + 1, config.epochs + 1):
            plan = self.training_set.plan_epoch(config, np.random.default_rng([self.seed, epoch]))
            for rows, starts in plan[self.state.step % steps_per_epoch :]:
                self.state.step += 1
                step = self.state.step
                # Each step is seeded separately, so a resumed run equals an uninterrupted one.
                rng = np.random.default_rng([self.seed, epoch, step])
                torch.manual_seed(int(rng.integers(1 << 62)))
                batch = self.training_set.build_batch(rows, starts, config, rng)
                factor = compute_schedule_factor(step, total_steps, config.decay_fraction)
                loss = self.train_step.step(batch, factor)
                if not math.isfinite(loss):
                    raise StarcastError(
                        f"the loss is {loss} at step {step}: check the word vectors or the source"
                        " checkpoint, or change the seed"
                    )
                if step % _MALLOC_TRIM_INTERVAL_STEPS == 0:
                    release_freed_memory()
                yield epoch, loss

    def validate_epoch(self, epoch: int) -> None:
        """Log the validation metrics, and keep the weights if their loss is the lowest so far."""
        if self.validation_set is None:
            return
        metrics = evaluate_network(self.train_step.network, self.validation_set, epoch)
        label = f"Epoch {epoch}" if epoch else "Initial model"
        logger.info(f"{label}: validation loss {metrics.loss:.4f}, {metrics.exact:.1%} exact")
        if self.state.best_metrics is None or metrics.loss < self.state.best_metrics.loss:
            self.state.best_metrics = metrics
            self.best_weights = self.train_step.network.export_weights()

    def _save_state(self) -> None:
        tensors = {key: value.cpu().clone() for key, value in self.train_step.state_dict().items()}
        for name, array in self.best_weights.items():
            tensors[f"best/{name}"] = torch.from_numpy(array)
        with atomic_write(self.resume_path) as temp_path:
            safetensors.torch.save_file(tensors, temp_path, {"state": self.state.model_dump_json()})

    def load_state(self) -> None:
        try:
            with safe_open(self.resume_path, "pt") as file:
                state = TrainerState.model_validate_json(file.metadata()["state"])
            tensors = safetensors.torch.load_file(self.resume_path)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            problem = f"cannot parse {self.resume_path}: omit it to start again"
            raise ParameterError("resume", None, problem) from error
        if state.run_digest != self.state.run_digest:
            problem = (
                f"found {self.resume_path} from other data or options, or another version of"
                " Starcast: repeat that run exactly, or omit `resume` to start again"
            )
            raise ParameterError("resume", None, problem)
        self.train_step.load_state_dict(tensors)
        self.state = state
        best_tensors = filter_by_prefix(tensors, "best/")
        self.best_weights = {name: value.numpy() for name, value in best_tensors.items()}
        logger.info(f"Resuming after step {state.step:,}")


def compute_schedule_factor(step: int, total_steps: int, decay_fraction: float) -> float:
    """The learning rate schedule: linear warm-up, a plateau, and linear decay."""
    if not decay_fraction:
        return 1.0
    warm_up_factor = step / min(_WARM_UP_STEPS, total_steps / 10)
    decay_factor = (total_steps - step + 1) / total_steps / decay_fraction
    return min(1.0, warm_up_factor, decay_factor)
