"""`starcast predict`."""

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from starcast.model.errors import ParameterError, StarcastError

from ..console import print_status
from ..tabular.columns import shell_quote
from ..tabular.formats import EXTENSION_ERROR, has_format
from ..tabular.options import ReadOptions
from .line_reader import iter_line_batches
from .model_options import (
    CheckpointOption,
    DeviceOption,
    EngineOption,
    StarMixOrAutoOption,
    load_predictor,
    read_model_settings,
)
from .output_path import check_output_path
from .read_options import add_read_options

_FILE_USAGE = "--input FILE --output FILE"
# The first line of a JSON object or array: `{"key": ...`, `["text", ...` or brackets alone.
_JSON_START = re.compile(r'[\[\s]*+\{\s*+(?:"[^"]*+"\s*+:|$)|\s*+\[[\[\s]*+(?:".*"\s*+[\],]\s*+)?$')


@add_read_options()
def predict(
    texts: Annotated[list[str] | None, Argument(metavar="TEXT...", help="Reviews to rate.")] = None,
    input_path: Annotated[
        Path | None, Option("--input", metavar="FILE", help="A file of reviews to rate.")
    ] = None,
    output_path: Annotated[
        Path | None,
        Option("--output", metavar="FILE", help="Where to write its rows with their ratings."),
    ] = None,
    include_sentences: Annotated[
        bool, Option("--sentences", help="Also rate each sentence of a text or an input line.")
    ] = False,
    include_probabilities: Annotated[
        bool, Option("--probabilities", help="Add each star's probability to the --output file.")
    ] = False,
    checkpoint: CheckpointOption = None,
    star_mix: StarMixOrAutoOption = None,
    device: DeviceOption = None,
    engine: EngineOption = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Rate some texts, each line of standard input, or a whole file.

    For texts and for standard input, it prints one line of JSON for each review.
    """
    if input_path or output_path:
        from .predict_file import estimate_star_mix, predict_file

        if str(input_path) == "-":
            raise StarcastError("to rate each line of standard input, omit --input and --output")
        if texts or not input_path or not output_path:
            raise StarcastError(f"to rate a file, give {_FILE_USAGE} and no TEXT")
        if not has_format(output_path):
            raise StarcastError(f"{output_path}: {EXTENSION_ERROR}")
        if include_sentences:
            problem = "applies to TEXT and standard input, not to --input: omit it"
            raise ParameterError("include_sentences", None, problem)
        check_output_path(output_path, "table", [input_path, checkpoint])
        predictor = load_predictor(checkpoint, device, engine, star_mix, allow_auto=True)
        estimated_mix = None
        if read_model_settings(star_mix=star_mix).star_mix == "auto":
            estimated_mix = estimate_star_mix(predictor, input_path, read_options)
        predict_file(
            predictor,
            input_path,
            output_path,
            read_options,
            estimated_mix,
            include_probabilities=include_probabilities,
        )
        return

    _validate_texts(texts or [], read_options)
    predictor = load_predictor(checkpoint, device, engine, star_mix)
    for batch in [texts] if texts else _read_stdin(read_options.encoding, predictor.max_text_chars):
        if include_sentences:
            plan = predictor.plan_sentences(batch)
            rows = plan.to_rows(predictor.predict_batch(plan.texts))
        else:
            rows = predictor.predict_batch(batch).to_rows()
        print("\n".join(map(json.dumps, rows)), flush=True)


def _validate_texts(texts: list[str], read_options: ReadOptions) -> None:
    """Reject arguments that indicate that the user meant to rate a file."""
    for text in texts:
        is_file = os.path.isfile(text)  # noqa: PTH113 - Path.is_file raises for a long text.
        is_file_name = has_format(Path(text)) and len(text.split()) == 1
        if is_file_name or (is_file and ("." in text or "/" in text)):
            raise StarcastError(
                f"{shell_quote(text)} looks like a file, not a review: to rate its rows, give"
                f" --input {shell_quote(text)} --output FILE"
            )
        _reject_json(text, "TEXT")
    if replace(read_options, encoding=ReadOptions.encoding) != ReadOptions():
        raise StarcastError(
            f"the options for columns, sheets and quotes require a file: give {_FILE_USAGE}"
        )


def _read_stdin(encoding: str, max_chars: int) -> Iterator[list[str]]:
    if sys.stdin is None:
        raise StarcastError(f"standard input is closed: give some TEXT, or {_FILE_USAGE}")
    if sys.stdin.isatty():
        eof_key = "Ctrl+Z" if os.name == "nt" else "Ctrl+D"
        print_status(f"Type one review on each line. {eof_key} ends the input.")
    # Only the first non-blank line is checked, so a review that resembles JSON cannot end a stream.
    first_line = ""
    try:
        for lines in iter_line_batches(cast(BufferedIOBase, sys.stdin.buffer), encoding, max_chars):
            if not first_line:
                first_line = next(filter(str.strip, lines), "")
                _reject_json(first_line, "standard input")
            yield lines
    except UnicodeError as error:
        problem = f"does not match standard input ({error}): try cp1252 or utf-16-le"
        raise ParameterError("encoding", encoding, problem) from error


def _reject_json(text: str, source_name: str) -> None:
    if _JSON_START.match(text):
        raise StarcastError(
            f"{source_name} is JSON, not the text of a review: save it as a .json or .jsonl file,"
            f" and give {_FILE_USAGE}"
        )
