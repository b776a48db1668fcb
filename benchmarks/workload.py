"""The reviews, checkpoints and options of a benchmark run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from starcast import Predictor
from starcast.app.tabular.dataset_reader import Reviews, read_reviews
from starcast.app.tabular.options import ReadOptions
from starcast.model.checkpoint import SHIPPED_CHECKPOINT_PATH


@dataclass(frozen=True)
class Workload:
    reviews_path: Path
    temp_directory: Path
    seconds: float  # The duration of each measurement.
    device: str = "cpu"
    checkpoint_path: Path = SHIPPED_CHECKPOINT_PATH
    classic_checkpoint_path: Path | None = None
    evaluation_paths: tuple[Path, ...] = ()  # More files for the accuracy benchmark.
    training_paths: tuple[Path, ...] = ()  # fastText's training data.

    @cached_property
    def reviews(self) -> Reviews:
        return read_untitled_reviews(self.reviews_path)

    @property
    def texts(self) -> list[str]:
        return self.reviews.texts

    @property
    def checkpoint_paths(self) -> dict[str, Path]:
        """The path of each preset's checkpoint."""
        paths = {"default": self.checkpoint_path, "classic": self.classic_checkpoint_path}
        return {preset: path for preset, path in paths.items() if path}

    def sample_indices(self, count: int) -> list[int]:
        """Sample up to `count` rows with a fixed seed. A file may be sorted by source or stars."""
        return [int(i) for i in np.random.default_rng(0).permutation(len(self.texts))[:count]]

    def sample_texts(self, count: int) -> list[str]:
        return [self.texts[index] for index in self.sample_indices(count)]

    def load_predictor(self) -> Predictor:
        return Predictor.load(self.checkpoint_path, self.device)


def read_untitled_reviews(*paths: Path) -> Reviews:
    return read_reviews(paths, ReadOptions(title="none"))


def split_full_batches[Item](items: Sequence[Item], batch_size: int) -> list[Sequence[Item]]:
    """Slice a list or a string, and drop the remainder, so that every request has one size."""
    starts = range(0, len(items) - batch_size + 1, batch_size)
    return [items[start : start + batch_size] for start in starts]
