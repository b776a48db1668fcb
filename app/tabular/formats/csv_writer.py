"""Streams a table to CSV or TSV, escaping the cells that a spreadsheet would run as formulas."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...console import format_count, print_status
from ..table import CsvStyle, Table, cell_to_str
from . import get_format
from .text_stream import open_output

_FORMULA_PREFIX = re.compile(r"[\t\r\n]*[=+\-@]")
# These start like a formula, but a spreadsheet displays them as values.
_SIGNED_VALUE = re.compile(
    r"""
    [+-]
    | [+-](?=[.,]?\d)[\d.,]+(?:[eE][+-]?\d+)?%?
    | -[$€£]?\d(?:[\d.,]|[ \xa0\u202f](?=\d{3}))*(?:[ \xa0\u202f]?[$€£%])?  # Such as -1 234,50 €
    """,
    re.VERBOSE,
)
# A handle, a phone number or a bullet. It has no operator or parenthesis, so it can call nothing.
_PREFIXED_WORDS = re.compile(r"[+\-@][\w .,']*")


def write_table(path: Path, table: Table) -> None:
    style = table.csv_style or CsvStyle()
    delimiter = "\t" if get_format(path) == "tsv" else style.delimiter
    input_column_count = len(table.column_names) - table.added_column_count
    escaped_count = 0

    def escape_formulas(cells: Sequence[Any]) -> list[str]:
        nonlocal escaped_count
        texts = list(map(cell_to_str, cells))
        for index, text in enumerate(texts):
            if not _FORMULA_PREFIX.match(text) or _SIGNED_VALUE.fullmatch(text):
                continue
            if not (table.csv_style and _PREFIXED_WORDS.fullmatch(text)):
                texts[index] = "'" + text
                escaped_count += 1
        return texts

    with open_output(path, "utf-8-sig" if style.has_bom else "utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(escape_formulas(table.column_names))
        for chunk in table.chunks:
            input_columns = map(escape_formulas, map(chunk.get_cells, range(input_column_count)))
            writer.writerows(zip(*input_columns, *chunk.columns[input_column_count:], strict=True))
    if escaped_count:
        print_status(
            f"{path.name}: {format_count(escaped_count, 'cell')} starting with =, +, - or @ got a"
            " leading apostrophe, so that a spreadsheet will not run them as formulas. Output as"
            " xlsx, JSON or Parquet needs none"
        )
