import gzip

import pytest

from starcast.app.tabular.options import MAX_ROW_CHARS
from tests.app.tabular.readers import (
    SHAPES_DIRECTORY,
    get_error_message,
    read_pairs,
    read_texts,
)


def test_open_input_named_encoding_decodes_file():
    assert read_pairs(SHAPES_DIRECTORY / "semicolon-cp1252.csv", encoding="cp1252") == read_pairs(
        SHAPES_DIRECTORY / "clean.csv"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_resolve_codec_byte_order_mark_selects_encoding(encoding, write_file):
    content = "\ufefftext\tstars\r\ncafé\t5\r\n".encode(encoding)
    assert (
        read_texts(write_file(content))
        == read_texts(write_file(gzip.compress(content), "a.txt.gz"))
        == ["café"]
    )


def test_open_input_misnamed_workbook_suggests_xlsx(write_file):
    assert "xlsx" in get_error_message(
        read_texts, write_file(b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xe9\xff")
    )


@pytest.mark.parametrize("name", ["in.csv.gz", "in.jsonl.gz", "in.json.gz"])
def test_iter_lines_decompression_bomb_raises_at_limit(name, write_file):
    member = gzip.compress(b"a" * (1 << 20))
    # The invalid tail gives another error if the reader continues past the limit.
    content = gzip.compress(b'{"text": "') + member * 70 + b"invalid"
    message = get_error_message(read_texts, write_file(content, name))
    assert f"line 1 exceeds the limit of {MAX_ROW_CHARS:,} characters" in message


def test_open_input_wrong_encoding_is_named_in_error(write_file):
    path = write_file("text\nfaçade\n".encode("mac_roman"))
    assert "is not cp1252 text" in get_error_message(read_texts, path, encoding="cp1252")
    assert "(got 'zip')" in get_error_message(read_texts, path, encoding="zip")


def test_open_input_suggested_encoding_reads_utf16_without_mark(write_file):
    path = write_file("text\ngood\n".encode("utf-16-le"))
    assert "--encoding utf-16-le" in get_error_message(read_texts, path)
    assert read_texts(path, encoding="utf-16-le") == ["good"]
