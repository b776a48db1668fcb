"""Formats a summary as plain text and as an HTML report."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from starcast.model.summary.mean_estimator import COVERAGE
from starcast.model.summary.summarizer import GroupSummary, Summary
from starcast.model.summary.themes import Theme
from starcast.model.summary.trends import Change, PeriodSummary

from ..console import format_count, format_table
from .html import write_html

RowFormatter = Callable[[Sequence[int]], str]  # From input indices to the files' row numbers.

_MAX_TABLE_ROWS = 60  # The JSON has every group and period.
_MAX_UNRANKED_ROWS = 10
_MIN_RANKED_REVIEWS = 5
_THEMES_PER_GROUP = 3
_TEXT_ROW_COUNT = 5
_MAX_NAME_CHARS = 32
_BAR_WIDTH = 30
_BLANK_NAME = "(blank)"
_HEADER = ("Reviews", "Mean", "Interval")
_PERIOD_NAME = re.compile(r"(?P<year>\d{4})(?:-(?P<month>\d\d)|-Q(?P<quarter>\d))?")


class GroupTable(NamedTuple):
    title: str
    groups: list[GroupSummary]
    note: str  # Says which groups are omitted, if any.


def format_summary(summary: Summary, format_rows: RowFormatter) -> str:
    counts = f"{format_count(summary.count, 'review')}, {summary.abstained:,} not rated"
    sections = [[counts, summary.format_mean(), _format_basis(summary)]]
    if summary.star_mix:
        rows = [
            ("*" * stars, f"{share:.0%}", "#" * round(_BAR_WIDTH * share))
            for stars, share in enumerate(summary.star_mix, 1)
        ]
        heading = f"Star mix, each within {100 * (summary.star_mix_margin or 0):.0f} points"
        sections.append([heading, *_format_lines(rows[::-1], ">><")])
    if summary.change:
        sections.append([f"Change: {_format_change(summary.change)}"])
    if summary.periods and not _has_period_groups(summary):
        periods = summary.periods[-_MAX_TABLE_ROWS:]
        sections.append(_format_lines([("Period", *_HEADER), *map(_format_cells, periods)], "<>><"))
    if changes := _rank_by_change(summary):
        sections.append(
            [changes.title, *_format_changes(changes.groups, format_rows), changes.note]
        )
    for title, themes in ("Complaints", summary.complaints), ("Praise", summary.praise):
        if summary.star_mix:
            heading = title if themes else f"{title}: none recurs"
            sections.append([heading, *_format_themes(themes, format_rows)])
    for table in _build_group_tables(summary):
        cells = [(*_format_cells(group), _join_complaints(group)) for group in table.groups]
        lines = _format_lines([("", *_HEADER, "Complaints"), *cells], "<>><<")
        sections.append([table.title, *lines, table.note])
    return "\n\n".join("\n".join(filter(None, lines)) for lines in sections)


def write_report(
    path: Path, summary: Summary, input_paths: Sequence[Path], format_rows: RowFormatter
) -> None:
    tables = _build_group_tables(summary)
    periods = [period for period in summary.periods[-_MAX_TABLE_ROWS:] if period.interval]
    changes = _rank_by_change(summary)
    write_html(
        path,
        "summary.html",
        summary=summary,
        file_names=[input_path.name for input_path in input_paths],
        basis=_format_basis(summary),
        coverage=COVERAGE,
        periods=periods,
        positions=_compute_positions([period.name for period in periods]),
        changes=changes,
        tables=tables,
        themes_per_group=_THEMES_PER_GROUP,
        blank_name=_BLANK_NAME,
        compute_ticks=_compute_ticks,
        format_change=_format_change,
        format_rows=format_rows,
    )


def _format_cells(row: GroupSummary | PeriodSummary) -> tuple[str, ...]:
    name = row.name if len(row.name) <= _MAX_NAME_CHARS else row.name[: _MAX_NAME_CHARS - 3] + "..."
    cells = name or _BLANK_NAME, f"{row.count:,}"
    if not row.interval:
        return *cells, "n/a", "none rated"
    return *cells, f"{row.mean_stars:.2f}", "{:.2f} to {:.2f}".format(*row.interval)


def _format_lines(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    return format_table([list(map(_sanitize_text, row)) for row in rows], alignment).splitlines()


def _sanitize_text(text: str) -> str:
    """Replace control characters, such as the escape codes that a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in text)


def _format_basis(summary: Summary) -> str:
    """Say which rows the mean and the trend describe."""
    usable_count = summary.count - summary.abstained
    sentences = []
    if summary.labeled:
        sentences.append(f"It uses the stars given in {format_count(summary.labeled, 'row')}.")
    if summary.abstained and usable_count:
        sentences.append(
            f"It is the mean of only the {usable_count:,} with a rated text"
            f"{' or stars' if summary.labeled else ''}: the other {summary.abstained:,} may differ."
        )
    undated_count = summary.count - sum(period.count for period in summary.periods)
    if summary.periods and undated_count:
        sentences.append(f"The trend excludes {format_count(undated_count, 'row')} with no date.")
    return " ".join(sentences)


def _format_change(change: Change) -> str:
    low, high = change.interval
    verdict = "worse" if change.is_decline else "better" if low > 0 else "no clear change"
    return f"{change.stars:+z.2f} since {change.since} ({low:+z.2f} to {high:+z.2f}), {verdict}"


def _format_changes(groups: list[GroupSummary], format_rows: RowFormatter) -> Iterator[str]:
    rows = [
        (*_format_cells(group)[:2], _format_change(group.change))
        for group in groups
        if group.change
    ]
    for group, line in zip(groups, _format_lines(rows, "<><"), strict=True):
        yield line
        if group.change and group.change.is_decline:
            lines = _format_themes(group.complaints[:_THEMES_PER_GROUP], format_rows)
            yield from (f"    {line}" for line in lines)


def _format_themes(themes: list[Theme], format_rows: RowFormatter) -> list[str]:
    rows = []
    for theme in themes:
        growth = "" if theme.growth is None else f", {100 * theme.growth:+z.1f} points"
        details = f"{theme.share:.1%}{growth}; {format_rows(theme.rows[:_TEXT_ROW_COUNT])}"
        ellipsis = ", ..." if theme.count > _TEXT_ROW_COUNT else ""
        rows.append((f"{theme.count:,}", f"{theme.phrase} ({details}{ellipsis})"))
        rows.append(("", f'  "{theme.quote}"'))
    return _format_lines(rows, "><")


def _join_complaints(group: GroupSummary) -> str:
    return ", ".join(theme.phrase for theme in group.complaints[:_THEMES_PER_GROUP])


def _has_period_groups(summary: Summary) -> bool:
    period_names = [period.name for period in summary.periods]
    group_names = [group.name for group in summary.groups[: len(period_names)]]
    return bool(period_names) and group_names == period_names


def _rank_by_change(summary: Summary) -> GroupTable | None:
    """Rank the significant declines first."""
    ranked = sorted(
        (not group.change.is_decline, group.change.stars, index)
        for index, group in enumerate(summary.groups)
        if group.name and group.change
    )
    groups = [summary.groups[index] for *_, index in ranked[:_MAX_TABLE_ROWS]]
    note = _format_omission("first", len(groups), len(ranked))
    return GroupTable("What is getting worse", groups, note) if groups else None


def _build_group_tables(summary: Summary) -> list[GroupTable]:
    """Return the periods in order or the groups by mean, and then any that cannot be ranked."""
    if _has_period_groups(summary):
        ranked = summary.groups[: len(summary.periods)]
        shown = ranked[-_MAX_TABLE_ROWS:]
        table = GroupTable("By period", shown, _format_omission("latest", len(shown), len(ranked)))
    else:
        ranked = [
            group
            for group in summary.groups
            if group.name and group.count - group.abstained >= _MIN_RANKED_REVIEWS
        ]
        ranked.sort(key=lambda group: -(group.mean_stars or 0))
        half = _MAX_TABLE_ROWS // 2
        shown = ranked[:half] + ranked[half:][-half:]
        note = _format_omission("best and worst", len(shown), len(ranked))
        table = GroupTable("From best to worst", shown, note)
    ranked_names = {group.name for group in ranked}
    others = [group for group in summary.groups if group.name not in ranked_names]
    others.sort(key=lambda group: (-group.count, group.mean_stars or math.inf))
    shown = others[: _MAX_UNRANKED_ROWS if ranked else _MAX_TABLE_ROWS]
    note = _format_omission("largest", len(shown), len(others))
    unranked = GroupTable("Not ranked: too few reviews, or no label", shown, note)
    return [item for item in (table, unranked) if item.groups]


def _format_omission(selection: str, shown_count: int, total_count: int) -> str:
    if shown_count == total_count:
        return ""
    return f"These are the {selection} {shown_count} of {total_count:,}: --json gives them all."


def _compute_positions(names: list[str]) -> dict[str, float]:
    """Position each period on a calendar axis from 0 to 1. Bare months are evenly spaced."""
    months = [
        12 * int(match["year"]) + int(match["month"] or 3 * int(match["quarter"] or 0))
        if (match := _PERIOD_NAME.fullmatch(name))
        else index
        for index, name in enumerate(names)
    ]
    return {
        name: (month - months[0]) / (months[-1] - months[0] or 1)
        for name, month in zip(names, months, strict=True)
    }


def _compute_ticks(rows: Sequence[GroupSummary | PeriodSummary]) -> list[float]:
    """Return up to five half or whole stars that span the intervals of `rows`."""
    bounds = [bound for row in rows for bound in row.interval or []] or [1, 5]
    step = 0.5 if max(bounds) - min(bounds) < 1.5 else 1
    first = min(math.floor(min(bounds) / step), math.ceil(max(bounds) / step) - 1)
    return [index * step for index in range(first, math.ceil(max(bounds) / step) + 1)]
