"""Terminal output. Status messages go to standard error, and results to standard output."""

import sys
from collections.abc import Iterable, Sequence
from io import StringIO

_BAR_WIDTH = 30
_MAX_TABLE_WIDTH = 10_000  # Large enough that rich never wraps a cell.


def print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as `1 row` or `1,204 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_table(rows: Iterable[Sequence[object]], alignment: str) -> str:
    """Align cells in columns. `alignment` has "<" (left) or ">" (right) for each column."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for symbol in alignment:
        table.add_column(justify="left" if symbol == "<" else "right")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # Text disables rich's markup.
    buffer = StringIO()
    Console(file=buffer, width=_MAX_TABLE_WIDTH, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def format_histogram(labels: Sequence[str], counts: Sequence[int]) -> str:
    """Format one line for each label, with its count, its percentage and a bar."""
    total = max(sum(counts), 1)
    rows = [
        (label, f"{count:,}", f"{count / total:.1%}", "#" * (_BAR_WIDTH * count // total))
        for label, count in zip(labels, counts, strict=True)
    ]
    return format_table(rows, ">>><")
