"""Shortcuts for reading a file in a test."""

import pytest

from starcast.app.tabular.dataset_reader import iter_review_batches, read_reviews
from starcast.app.tabular.options import ReadOptions
from starcast.model.errors import StarcastError
from tests.servers import DATA_DIRECTORY

SHAPES_DIRECTORY = DATA_DIRECTORY / "shapes"  # The same eight reviews in many layouts.
EXPORTS_DIRECTORY = DATA_DIRECTORY / "exports"  # Synthetic rows in the layouts of real exports.
ADDED_COLUMNS = [
    "predicted_stars",
    "predicted_expected_stars",
    "predicted_confidence",
    "predicted_reason",
]


def read_texts(path, **options):
    """Return each row's text as the model receives it."""
    batches = iter_review_batches([path], ReadOptions(**options))
    return [text for batch in batches for text in batch.texts]


def read_pairs(path, **options):
    """Return `(text, stars)` for each row that is usable for training."""
    reviews = read_reviews([path], ReadOptions(**options))
    return list(zip(reviews.join_title_and_text(), reviews.stars, strict=True))


def get_error_message(func, *args, **kwargs):
    with pytest.raises(StarcastError) as error_info:
        func(*args, **kwargs)
    return str(error_info.value)
