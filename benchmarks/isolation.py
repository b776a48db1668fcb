"""Runs a function in a new process, for libraries that read their environment only at import."""

import multiprocessing
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch


def run_in_subprocess[Result](
    variables: Mapping[str, str], func: Callable[..., Result], *args: object
) -> Result:
    """Return `func(*args)`, computed with `variables` added to the environment."""
    context = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, variables), ProcessPoolExecutor(1, context) as pool:
        return pool.submit(func, *args).result()
