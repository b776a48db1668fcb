"""Runs a Typer application, and prints each user error as one line without a traceback."""

import io
import re
import signal
import sys
from collections import Counter
from types import FrameType
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from starcast.model.errors import ParameterError, StarcastError

from ..console import print_status

_PARAMETER_REFERENCE = re.compile(r"`(\w+)`")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Reject a repeated single-value option, of which Typer would silently keep the last."""
        _, _, parsed_options = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(parsed_options).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                flags = " or ".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{flags} is given {count} times, but takes one value.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Replace the parameter names in a `ParameterError` with this command's flags."""
        try:
            return super().invoke(ctx)
        except ParameterError as error:
            flags = {p.name: p.opts[0] for p in self.params if isinstance(p, TyperOption)}
            error.problem = _PARAMETER_REFERENCE.sub(lambda m: flags.get(m[1], m[0]), error.problem)
            default_flag = "--" + error.parameter.replace("_", "-")
            message = error.format_message(flags.get(error.parameter, default_flag))
            raise StarcastError(message) from error


def run_cli(cli: typer.Typer, *, expand_wildcards: bool = True) -> NoReturn:
    """Run `cli` and exit: with status 2 after a usage error, and 1 after any other user error."""
    for command in cli.registered_commands:
        command.cls = _Command
    _install_signal_handlers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # cp1252 cannot encode emoji.
    try:
        sys.exit(cli(standalone_mode=False, windows_expand_args=expand_wildcards))
    except typer.TyperException as error:
        print_status(f"starcast: {StarcastError(error.format_message())} See --help.")
        sys.exit(2)
    except (StarcastError, OSError) as error:
        print_status(f"starcast: {error}")
        sys.exit(1)


def _install_signal_handlers() -> None:
    """Exit through `SystemExit`, so that `finally` blocks remove temporary files."""

    def raise_system_exit(signal_number: int, _frame: FrameType | None) -> None:
        sys.exit(128 + signal_number)

    signal.signal(signal.SIGTERM, raise_system_exit)
    # `nohup` ignores SIGHUP, and that must stay in effect.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, raise_system_exit)
