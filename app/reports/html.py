"""Renders a template from the `templates` directory as one self-contained HTML file."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from starcast.model.runtime.atomic_file import atomic_write


def write_html(path: Path, template_name: str, /, **context: object) -> None:
    """Render a template that extends base.html. Every value in `context` is HTML-escaped."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {"percent": format_percent, "thousands": "{:,}".format}
    html = environment.get_template(template_name).render(context)
    with atomic_write(path) as temp_path:
        temp_path.write_text(html, encoding="utf-8", errors="replace")


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    """Format a fraction. None, for a zero denominator, becomes "n/a" and not 0%."""
    return "n/a" if fraction is None else f"{fraction:.{decimals}%}"
