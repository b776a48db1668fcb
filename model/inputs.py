"""Converts iterables and pandas, polars, Arrow or NumPy columns to lists."""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def read_texts(texts: Iterable[Any]) -> list[str | None]:
    """Return the strings of a column, with None for each missing value."""
    values = _read_column(texts, "texts")
    for index, value in enumerate(values):
        if not isinstance(value, str):
            values[index] = read_text(value, f"text {index}")
    return values


def read_text(value: object, name: str) -> str | None:
    """Return `value` if it is a string, or None if it is missing. `name` is for the error."""
    if isinstance(value, str):
        return value
    if _is_missing(value):
        return None
    raise TypeError(f"{name} is {type(value).__name__}, not a string or None")


def read_labels(column: Iterable[Any], name: str) -> list[Any]:
    """Return the values of a column of labels, dates or stars. `name` is for the errors."""
    if isinstance(column, str):
        raise TypeError(f'{name} takes a value for each text: pass a column, as data["{column}"]')
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        column = column.astype("datetime64[D]")  # `tolist` converts nanosecond dates to integers.
    return _read_column(column, name)


def _read_column(column: Iterable[Any], name: str) -> list[Any]:
    """Reject an iterable that does not yield one value for each text, in order."""
    type_name = type(column).__name__
    if isinstance(column, str | bytes):
        raise TypeError(f"{name} is one string: pass a list of {name}, with one for each review")
    if isinstance(column, set | frozenset):
        raise TypeError(f"{name} is a {type_name}, which has no order: pass a list")
    # Iterating over a table or a dict would yield its column names.
    # The class is inspected, because a lazy frame would run its query to resolve its columns.
    has_columns = any(hasattr(type(column), key) for key in ("columns", "column_names"))
    if has_columns or isinstance(column, Mapping) or getattr(column, "ndim", 1) > 1:
        raise TypeError(f'{name} is a whole {type_name}: pass one column of it, as data["name"]')
    # Arrow, polars and pandas convert a whole column much faster than they iterate over it.
    for method in "to_pylist", "to_list", "tolist":
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(column)


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")  # Not a dependency, but the caller may have imported it.
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
