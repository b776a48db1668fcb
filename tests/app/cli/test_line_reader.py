import io

import pytest

from starcast.app.cli.line_reader import iter_line_batches


class ShortReadStream(io.BytesIO):
    """A stream that returns at most `block_size` bytes from each read."""

    def __init__(self, content, block_size):
        super().__init__(content)
        self.block_size = block_size

    def read1(self, _size):
        return super().read1(self.block_size)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("block_size", [3, 4, 5, 1000])
def test_iter_line_batches_any_newline_yields_same_lines(newline, encoding, block_size):
    expected = ["good", "", "", "café\u2028😀", "bad"]
    for terminator in "", newline:
        stream = ShortReadStream((newline.join(expected) + terminator).encode(encoding), block_size)
        batches = iter_line_batches(stream, "utf-8", 99)
        assert [line for batch in batches for line in batch] == expected


def test_iter_line_batches_carriage_return_yields_without_reading_ahead():
    stream = ShortReadStream(b"good\rbad\r", 5)
    assert next(iter_line_batches(stream, "utf-8", 99)) == ["good"]
    assert stream.tell() == 5
