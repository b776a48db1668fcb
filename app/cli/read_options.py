"""The options shared by every command that reads files of reviews."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from ..tabular.options import ReadOptions, Scale

Command = Callable[..., None]


def add_read_options(*, labelled: bool = False) -> Callable[[Command], Command]:
    """Add the file options to a command, which receives them as `read_options: ReadOptions`.

    A `labelled` command also reads the reviewers' ratings, and so has `--scale`.
    """

    def decorate_command(command: Command) -> Command:
        shared_parameters = dict(inspect.signature(_build_read_options).parameters)
        if not labelled:
            del shared_parameters["scale"]
            # Accepted, so that a script can pass the same column options to every command.
            shared_parameters["stars_column"] = shared_parameters["stars_column"].replace(
                annotation=Annotated[str | None, Option(hidden=True)]
            )
        command_parameters = dict(inspect.signature(command).parameters)
        del command_parameters["read_options"]

        @wraps(command)
        def call_command(**kwargs: Any) -> None:
            shared_kwargs = {name: kwargs.pop(name) for name in shared_parameters}
            command(**kwargs, read_options=_build_read_options(**shared_kwargs))

        # Typer derives a command's options from its signature and annotations.
        parameters = [*command_parameters.values(), *shared_parameters.values()]
        call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return call_command

    return decorate_command


def _create_option(metavar: str | None, help_text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help_text, rich_help_panel="Reading files")


def _build_read_options(
    *,
    text_column: Annotated[
        list[str] | None,
        _create_option("NAME", "The column with the review's text. Repeat it to join several."),
    ] = None,
    title_column: Annotated[
        str | None,
        _create_option("NAME", "The column with the review's title, or `none` for no title."),
    ] = None,
    stars_column: Annotated[
        str | None, _create_option("NAME", "The column with the reviewer's rating.")
    ] = None,
    scale: Annotated[
        str | None,
        _create_option("LOW-HIGH", "The range of the ratings, such as 0-10. Others are skipped."),
    ] = None,
    sheet: Annotated[
        str | None, _create_option("NAME", "The sheet of a workbook, or the array in a JSON file.")
    ] = None,
    encoding: Annotated[
        str, _create_option("NAME", "The encoding of text with no byte-order mark, such as cp1252.")
    ] = ReadOptions.encoding,
    quotes: Annotated[
        bool | None,
        _create_option(None, "Whether quote marks delimit cells.", "--quotes/--no-quotes"),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        text=tuple(text_column) if text_column else None,
        title=title_column,
        stars=stars_column,
        scale=None if scale is None else Scale.parse(scale),
        sheet=sheet,
        encoding=encoding,
        quotes=quotes,
    )
