"""Reads a stream line by line, in batches of the lines that have already arrived."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from itertools import chain

from ..tabular.formats.text_stream import resolve_codec

_BLOCK_BYTES = 1 << 20
_NEWLINE = re.compile(r"\r\n?|\n")


def iter_line_batches(stream: BufferedIOBase, encoding: str, max_chars: int) -> Iterator[list[str]]:
    """Yield each batch without waiting for more input. A line ends in LF, CR LF or CR.

    A line over `max_chars` may be truncated, but stays longer than `max_chars`.
    """
    partial_line = ""
    previous_text = ""
    # `webencodings.iter_decode` would wait for three bytes, and so stall on a short first line.
    first_block = stream.read1(_BLOCK_BYTES)
    blocks = chain([first_block], iter(partial(stream.read1, _BLOCK_BYTES), b""))
    for text in codecs.iterdecode(blocks, resolve_codec(first_block, encoding)):
        if not previous_text and "\0" in text.partition("\n")[0]:
            raise UnicodeError("line 1 contains NUL")
        # A CR ends its line at once, and the LF of a CR LF may arrive in the next block.
        new_text = text.removeprefix("\n") if previous_text.endswith("\r") else text
        previous_text = text
        *lines, partial_line = _NEWLINE.split(partial_line + new_text)
        partial_line = partial_line[: max_chars + 1]
        if lines:
            yield lines
    if partial_line:
        yield [partial_line]
