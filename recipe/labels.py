"""Labels reviews and their excerpts with the teacher, in shards. A stopped run resumes."""

import random
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from recipe.corpus import (
    ALL_DOMAIN_WEIGHTS,
    compute_sampling_weights,
    is_held_out,
    read_corpus,
    sample_excerpt,
    sample_indices,
)
from recipe.quantized_teacher import QuantizedTeacher
from starcast.model.runtime.atomic_file import atomic_write

_SHARD_REVIEWS = 3000
_MAX_REVIEW_CHARS = 750


def label_reviews(
    files: Annotated[list[Path], typer.Argument(help="English reviews, as Parquet.")],
    work: Annotated[Path, typer.Option(help="The directory that holds teacher.pt.")],
    shards: Annotated[int, typer.Option(help="The number of shards to label.")] = 80,
) -> None:
    """Write `text`, the review's `stars` and the teacher's `logits` to labels/SHARD.parquet."""
    corpus = read_corpus(files)
    corpus = corpus[(corpus["text"].str.len() <= _MAX_REVIEW_CHARS) & ~is_held_out(corpus)]
    weights = compute_sampling_weights(corpus, ALL_DOMAIN_WEIGHTS)
    indices = sample_indices(weights, shards * _SHARD_REVIEWS, np.random.default_rng(1))
    teacher = QuantizedTeacher(work / "teacher.pt", corpus["text"].iloc[indices].tolist())
    (work / "labels").mkdir(exist_ok=True)
    for shard_index, start in enumerate(range(0, len(indices), _SHARD_REVIEWS)):
        path = work / "labels" / f"{shard_index:03}.parquet"
        if path.exists():
            continue
        reviews = corpus.iloc[indices[start : start + _SHARD_REVIEWS]][["text", "stars"]]
        rng = random.Random(shard_index)
        excerpts = reviews.assign(text=[sample_excerpt(text, rng) for text in reviews["text"]])
        shard = pd.concat([reviews, excerpts])
        logits = teacher.compute_logits(shard["text"].tolist())
        with atomic_write(path) as temp_path:
            shard.assign(logits=list(logits)).to_parquet(temp_path)
        print(f"Labelled shard {shard_index}", flush=True)


if __name__ == "__main__":
    typer.run(label_reviews)
