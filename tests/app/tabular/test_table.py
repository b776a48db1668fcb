import gzip
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.app.tabular.dataset_reader import iter_review_batches
from starcast.app.tabular.io import read_table
from starcast.app.tabular.options import ReadOptions
from starcast.app.tabular.table import MAX_CHUNK_BYTES, MAX_CHUNK_ROWS, Table


@pytest.mark.parametrize(
    ("name", "header", "row_template"),
    [("in.csv.gz", "text\n", "{}\n"), ("in.jsonl.gz", "", '{{"text": "{}"}}\n')],
)
def test_chunks_of_long_rows_are_bounded_in_bytes(name, header, row_template, write_file):
    text = "a" * 100_000
    content = header + row_template.format(text) * 200
    with read_table(write_file(gzip.compress(content.encode(), 1), name), ReadOptions()) as table:
        row_counts = [len(chunk.row_numbers) for chunk in table.chunks]
    assert sum(row_counts) == 200
    assert (max(row_counts) - 1) * len(text) < MAX_CHUNK_BYTES


def test_chunks_of_padded_wide_rows_are_bounded_in_cells(write_file):
    path = write_file("text" + ",a" * 2000 + "\n" + "good,1\n" * 600)
    with read_table(path, ReadOptions()) as table:
        assert len(next(table.chunks).row_numbers) < 300


@given(names=st.lists(st.sampled_from(["a", "a_2", "a_3", "a_2_2", "b", ""])))
def test_get_unique_names_renames_only_duplicates(names):
    unique_names = Table(names, [], iter([])).get_unique_names()
    assert len(set(unique_names)) == len(names)
    assert all(unique_names[names.index(name)] == name for name in names)


def test_get_unique_names_many_duplicates_hash_linearly():
    class CountingName(str):
        hash_count = 0

        def __hash__(self):
            CountingName.hash_count += 1
            return super().__hash__()

    names = [CountingName("note")] * 2000
    assert Table(names, [], iter([])).get_unique_names()[-1] == "note_2000"
    assert CountingName.hash_count < 20 * len(names)


def test_read_table_first_rows_are_released_while_streaming(write_file):
    path = write_file("id,text\n" + "1,Loved it\n" * 3 * MAX_CHUNK_ROWS)
    batches = iter_review_batches([path], ReadOptions())
    first_texts = next(batches).texts[:2]
    next(batches)
    next(batches)
    # The references are those of `first_texts` and of the call's argument.
    assert list(map(sys.getrefcount, first_texts)) == [2, 2]
