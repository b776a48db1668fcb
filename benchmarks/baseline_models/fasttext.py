"""A fastText classifier, trained on the files of `--train`."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import fasttext
import numpy as np

from benchmarks.baseline_models import BaselineModel, build_cached_directory
from benchmarks.timing import measure_median_seconds
from benchmarks.workload import read_untitled_reviews
from starcast.model.config import NUM_CLASSES
from starcast.model.runtime.hardware import get_cpu_count
from starcast.model.training.dataset import estimate_star_mix
from starcast.model.types import Float32Array

# The most accurate of nine settings on the model card's dev and unseen sets, after training on a
# million reviews. They spanned 8 to 32 dimensions, n-grams of 1 to 4 words, 2 to 5 epochs and
# learning rates of 0.04 to 0.15. A much smaller training set may need more epochs.
_HYPERPARAMETERS = {"dim": 16, "wordNgrams": 3, "epoch": 5, "lr": 0.05}
# With fewer threads, fastText leaves some weights uninitialized, and training can produce NaN.
_TRAINING_THREAD_COUNT = 11
_SEPARATORS = b'\n.,:;"()[]/*-'
_SEPARATOR_TO_SPACE = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))


def train_model(training_paths: Sequence[Path]) -> Path:
    """Return the directory of a model trained on `training_paths`, which is cached."""

    def write_model(directory: Path) -> None:
        reviews = read_untitled_reviews(*training_paths)
        corpus_path = directory / "corpus.txt"
        with corpus_path.open("w", encoding="utf-8") as file:
            for row in np.random.default_rng(0).permutation(len(reviews)):
                file.write(f"__label__{reviews.stars[row]} {_normalize_text(reviews.texts[row])}\n")
        model = fasttext.train_supervised(
            str(corpus_path), thread=_TRAINING_THREAD_COUNT, verbose=0, **_HYPERPARAMETERS
        )
        model.save_model(str(directory / "model.bin"))
        np.save(directory / "log_prior.npy", np.log(estimate_star_mix(reviews.stars)))
        corpus_path.unlink()

    file_versions = [(path.resolve(), path.stat().st_mtime_ns) for path in training_paths]
    return build_cached_directory("fasttext", (_HYPERPARAMETERS, file_versions), write_model)


@cache
def load_model(model_directory: Path) -> BaselineModel:
    """The training set's prior is subtracted from the logits, as it is for Starcast."""
    model = fasttext.load_model(str(model_directory / "model.bin"))
    log_prior = np.load(model_directory / "log_prior.npy")

    def compute_logits(texts: list[str]) -> Float32Array:
        labels, probabilities = model.predict(list(map(_normalize_text, texts)), k=NUM_CLASSES)
        star_probabilities = np.take_along_axis(np.array(probabilities), np.argsort(labels), axis=1)
        return np.asarray(np.log(star_probabilities) - log_prior, np.float32)

    return compute_logits


@contextmanager
def start_process_pool(
    model_directory: Path, texts: list[str], seconds: float
) -> Iterator[Callable[[], float]]:
    """Yield a function that measures the total reviews a second of all cores.

    fastText holds the GIL, so each core runs a process with its own copy of `texts`.
    """
    process_count = get_cpu_count()
    measure = partial(_measure_process_throughput, model_directory, texts)
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(measure, [1] * process_count))  # Each process loads the model.
        yield lambda: sum(pool.map(measure, [seconds] * process_count))


def _measure_process_throughput(model_directory: Path, texts: list[str], seconds: float) -> float:
    model = load_model(model_directory)
    return len(texts) / measure_median_seconds(lambda: model(texts), seconds)


def _normalize_text(text: str) -> str:
    """Separate tokens with spaces. `bytes.translate` is much faster than a regular expression."""
    encoded = text.lower().encode(errors="replace").translate(_SEPARATOR_TO_SPACE)
    return encoded.replace(b"!", b" ! ").replace(b"?", b" ? ").decode()
