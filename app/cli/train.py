"""`starcast train`, which is also `python -m starcast.model.train`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from starcast.model.errors import ParameterError, StarcastError

from ..console import print_status
from ..tabular.options import ReadOptions
from .output_path import check_output_path
from .read_options import add_read_options


@add_read_options(labelled=True)
def train(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Files of reviews with their ratings.")
    ],
    output_path: Annotated[Path, Option("--out", metavar="FILE", help="The checkpoint to write.")],
    preset: Annotated[
        Literal["default", "classic"] | None,
        Option(help="The architecture and the hyperparameters."),
    ] = None,
    glove: Annotated[
        str | None,
        Option(metavar="6B|FILE", help="The initial word vectors. The default downloads GloVe 6B."),
    ] = None,
    source: Annotated[
        str | None, Option("--from", metavar="CHECKPOINT|shipped", help="Fine-tune this model.")
    ] = None,
    validation_path: Annotated[
        Path | None,
        Option("--validation", metavar="FILE", help="Validate on this file, not a held-out split."),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="The number of passes over the data.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="The same seed gives the same model.")] = 0,
    resume: Annotated[bool, Option("--resume", help="Resume an interrupted run.")] = False,
    stop_words: Annotated[
        Path | None,
        Option("--stopwords", metavar="FILE", help="Words to ignore, instead of the preset's."),
    ] = None,
    prior: Annotated[
        Literal["keep", "uniform"],
        Option(help="Learn the files' distribution of stars, or assume a uniform one."),
    ] = "keep",
    group_column: Annotated[
        str | None,
        Option(metavar="NAME", help="Apply --prior uniform separately to each value of a column."),
    ] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda|cuda:N", help="Where to train.")] = "auto",
    *,
    read_options: ReadOptions,
) -> None:
    """Train a model on rated reviews, or fine-tune one."""
    if not all(map(find_spec, ["torch", "torchtext", "huggingface_hub"])):
        raise StarcastError('training requires the train extra: pip install ".[train]"')
    if group_column and prior != "uniform":
        raise ParameterError("group_column", None, "requires `prior` uniform")
    input_paths = [*files, validation_path, stop_words, glove]
    check_output_path(output_path, "checkpoint", input_paths)
    from starcast.model.training.dataset import LabelledTexts
    from starcast.model.training.pipeline import TrainingOptions, train_model

    from ..tabular.dataset_reader import read_reviews

    def read_labelled_texts(paths: list[Path]) -> LabelledTexts:
        reviews = read_reviews(paths, replace(read_options, group=group_column))
        texts = reviews.join_title_and_text()
        return LabelledTexts(texts, reviews.stars, reviews.titles, reviews.groups)

    options = TrainingOptions(
        output_path,
        preset=preset,
        glove=glove,
        source=source,
        epochs=epochs,
        seed=seed,
        resume=resume,
        stop_words=_read_stop_words(stop_words) if stop_words else None,
        prior=prior,
        device=device,
    )
    check_output_path(options.resume_path, "checkpoint", input_paths)
    data = read_labelled_texts(files)
    validation_data = read_labelled_texts([validation_path]) if validation_path else None
    with _show_progress() as on_step:
        result = train_model(data, options, validation_data, on_step)

    metadata = result.checkpoint.metadata
    epoch = result.best_metrics.epoch if result.best_metrics else metadata.training["epochs"]
    if not epoch:
        print_status("Fine-tuning raised the validation loss, so the initial weights are kept")
    print_status(f"Wrote {output_path} with the weights of epoch {epoch}")
    if result.may_be_at_chance and not source:
        evidence = "On the validation reviews it is" if result.best_metrics else "It may be"
        print_status(
            f"{evidence} no better than chance, within sampling error. Add more reviews, or"
            " fine-tune the shipped model with --from shipped"
        )


def _read_stop_words(path: Path) -> tuple[str, ...]:
    try:
        return tuple(path.read_text("utf-8-sig").lower().split())
    except UnicodeDecodeError as error:
        raise ParameterError("stop_words", str(path), "must be a UTF-8 file") from error


@contextmanager
def _show_progress() -> Iterator[Callable[[int, int], None]]:
    """Print the training log, and yield a callback that draws a progress bar on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    logger = logging.getLogger("starcast.model.training")
    logger.setLevel(logging.INFO)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Training", total=None)
        handler = logging.StreamHandler()  # After `Progress`, which replaces `sys.stderr`.
        logger.addHandler(handler)
        try:
            yield lambda step, total_steps: progress.update(task, completed=step, total=total_steps)
        finally:
            logger.removeHandler(handler)
