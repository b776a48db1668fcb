"""Opens the files of the text formats, which may be gzip-compressed."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO, cast

import webencodings  # type: ignore[import-untyped]

from starcast.model.errors import StarcastError

from ..options import MAX_ROW_CHARS


def _open_file(path: Path, mode: str, **kwargs: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return cast(IO[Any], opener(path, mode, **kwargs))


def open_output(path: Path, encoding: str = "utf-8") -> IO[str]:
    # JSON input can hold a lone surrogate, which UTF-8 cannot encode. It is written as an escape.
    return _open_file(path, "wt", encoding=encoding, errors="backslashreplace", newline="")


def resolve_codec(prefix: bytes, encoding: str) -> str:
    """Return the codec for a stream's first bytes. A byte-order mark overrides `encoding`."""
    try:
        " ".encode(encoding)  # Also rejects binary codecs, such as zip.
    except (LookupError, UnicodeError) as error:
        raise StarcastError(
            f"--encoding must name a text encoding, such as cp1252 or utf-16 (got {encoding!r})"
        ) from error
    fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
    _, resolved = webencodings.decode(prefix[:3], fallback, errors="ignore")
    if resolved is fallback:
        return codecs.lookup(encoding).name
    return "utf-8-sig" if resolved is webencodings.UTF8 else "utf-16"  # Both strip the mark.


@contextmanager
def open_input(path: Path, encoding: str, newline: str | None = "") -> Iterator[TextIO]:
    try:
        with _open_file(path, "rb") as file:
            encoding = resolve_codec(file.read(3), encoding)
        with _open_file(path, "rt", encoding=encoding, newline=newline) as file:
            yield cast(TextIO, file)
    except UnicodeError as error:
        raise StarcastError(
            f"the file is not {encoding.removesuffix('-sig')} text: pass its encoding, such as"
            " --encoding cp1252 or --encoding utf-16-le. If it is a workbook, rename it to .xlsx"
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise StarcastError(f"the file is corrupt or truncated ({error})") from error


def iter_lines(path: Path, encoding: str, max_line_chars: int = MAX_ROW_CHARS) -> Iterator[str]:
    """Yield the lines of `path` with their line endings."""
    with open_input(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, max_line_chars + 1), ""), 1):
            if number == 1 and "\0" in line:
                raise UnicodeError("line 1 contains NUL")
            if len(line) > max_line_chars:
                raise StarcastError(
                    f"line {number} exceeds the limit of {max_line_chars:,} characters"
                )
            yield line
