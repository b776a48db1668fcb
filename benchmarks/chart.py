"""Accuracy against throughput. `python -m benchmarks.chart` redraws it from the docs' tables."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.server_launcher import PROJECT_ROOT
from benchmarks.tables import parse_table_rows

_MODEL_NAMES = "Starcast", "BERT", "fastText"


def draw_chart(
    output_path: Path, throughputs: Mapping[str, float], accuracies: Mapping[str, float]
) -> None:
    """Plot each model that is in both mappings. An accuracy is a fraction."""
    figure = Figure(figsize=(7, 3.2), dpi=130, layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Reviews a second", ylabel="Exact accuracy")
    for name in sorted(throughputs.keys() & accuracies.keys()):
        point = throughputs[name], accuracies[name]
        axes.scatter(*point, s=110, c="#c77700" if name == "Starcast" else "#5b6472", zorder=2)
        label = f"{name}\n{accuracies[name]:.1%} at {throughputs[name]:,.0f}/s"
        axes.annotate(label, point, (0, 10), textcoords="offset points", ha="center")
    axes.margins(x=0.16, y=0.4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
    axes.grid(color="#e6e8eb")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output_path)


def _read_model_values(markdown_path: Path, column: str) -> dict[str, float]:
    """Return each model's first value of `column`, in the tables that have a Model column."""
    rows = list(parse_table_rows(markdown_path.read_text(encoding="utf-8")))
    values = {}
    for name in _MODEL_NAMES:
        cells = [row[column] for row in rows if row.get("Model") == name and column in row]
        if not cells:
            raise SystemExit(f"{markdown_path} has no table with the Model {name} and {column!r}")
        number = float(cells[0].replace(",", "").removesuffix("%"))
        values[name] = number / 100 if cells[0].endswith("%") else number
    return values


if __name__ == "__main__":
    draw_chart(
        PROJECT_ROOT / "docs/chart.png",
        _read_model_values(PROJECT_ROOT / "docs/benchmarks.md", "Reviews a second"),
        _read_model_values(PROJECT_ROOT / "docs/model-card.md", "Exact"),
    )
