"""Markdown tables, which are the output format of every benchmark."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Flush each row, since `rows` may be a generator that measures it."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_format_cell, row))} |", flush=True)


def parse_table_rows(markdown: str) -> Iterator[dict[str, str]]:
    """Yield the cells of every table row, by column name."""
    for is_table, lines in groupby(markdown.splitlines(), lambda line: line.startswith("|")):
        if is_table:
            header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
            yield from (dict(zip(header, row, strict=False)) for row in rows)


def format_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """Format the median and the range of the paired ratios, such as "2.1 (1.9 to 2.4)"."""
    ratios = np.divide(numerators, denominators)
    median, minimum, maximum = map(_format_cell, np.percentile(ratios, [50, 0, 100]))
    return f"{median} ({minimum} to {maximum})"


def _format_cell(cell: object) -> str:
    if isinstance(cell, float | int):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return str(cell)
