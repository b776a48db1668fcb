"""Streams Parquet files, preserving their schema."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from starcast.model.errors import StarcastError

from ..options import MAX_ROW_CHARS, ReadOptions
from ..table import (
    CELL_OVERHEAD_BYTES,
    MAX_CHUNK_BYTES,
    MAX_CHUNK_ROWS,
    Chunk,
    ErrorCell,
    Table,
    batch_by_size,
    cell_to_str,
)

# Arrow decompresses a page whole. The metadata gives the size of a row group, but not of a page.
_MAX_COMPRESSION_RATIO = 100
_MAX_BYTES_AT_ANY_RATIO = 1 << 29
_MAX_ASSUMED_DELTA_BYTES = 1 << 18  # Arrow cannot read a delta-encoded column as a dictionary.
_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_TYPES = {pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}

_open_parquet = partial(pq.ParquetFile, pre_buffer=False, buffer_size=1 << 20)


def read_table(path: Path, _options: ReadOptions) -> Table:
    file = _open_parquet(path, coerce_int96_timestamp_unit=_select_int96_unit(path))

    def iter_chunks() -> Iterator[Chunk]:
        row_number = 1
        try:
            with file:
                for group_index in range(file.num_row_groups):
                    if not file.metadata.row_group(group_index).num_rows:
                        continue
                    row_bytes = _estimate_row_bytes(path, file.metadata, group_index)
                    row_count = min(MAX_CHUNK_BYTES // row_bytes + 1, MAX_CHUNK_ROWS)
                    for batch in file.iter_batches(row_count, [group_index], use_threads=False):
                        yield Chunk(range(row_number, row_number + len(batch)), batch.columns)
                        row_number += len(batch)
        except OSError as error:
            raise StarcastError(f"corrupt data after row {row_number - 1} ({error})") from error

    schema = file.schema_arrow
    return Table(schema.names, schema.types, iter_chunks(), parquet_schema=schema)


def write_table(path: Path, table: Table) -> None:
    schema = _build_schema(table)
    arrays = (map(_to_array, chunk.columns, schema.types, strict=True) for chunk in table.chunks)
    batches = (pa.record_batch(list(columns), schema) for columns in arrays)
    row_groups = batch_by_size(batches, pa.RecordBatch.get_total_buffer_size)
    # Merging the dictionaries of several batches could overflow their index type.
    if any("dictionary<" in str(dtype) for dtype in schema.types):
        row_groups = ([batch] for batch in batches)
    with pq.ParquetWriter(path, schema, write_statistics=False) as writer:
        for row_group in row_groups:
            writer.write_table(pa.Table.from_batches(row_group))


def _select_int96_unit(path: Path) -> str:
    """Return "ns" only if INT96 timestamps need it: int64 nanoseconds span just 1677 to 2262."""
    with (
        _open_parquet(path, coerce_int96_timestamp_unit="us") as us_file,
        _open_parquet(path, coerce_int96_timestamp_unit="ns") as ns_file,
    ):
        names = [column.path for column in us_file.schema if column.physical_type == "INT96"]
        if not names:
            return "us"
        us_batches = us_file.iter_batches(MAX_CHUNK_ROWS, columns=names)
        ns_batches = ns_file.iter_batches(MAX_CHUNK_ROWS, columns=names)
        try:
            pairs = zip(us_batches, ns_batches, strict=True)
            is_exact = [us_batch.cast(ns_batch.schema) == ns_batch for us_batch, ns_batch in pairs]
        except pa.ArrowInvalid:  # The cast overflowed.
            return "us"
        return "us" if all(is_exact) else "ns"


def _estimate_row_bytes(path: Path, metadata: pq.FileMetaData, group_index: int) -> int:
    """Estimate the decoded size of a row in a row group, and reject a group over the limits."""
    group = metadata.row_group(group_index)
    columns = list(map(group.column, range(group.num_columns)))
    total_bytes = sum(column.total_uncompressed_size for column in columns)
    compressed_bytes = sum(column.total_compressed_size for column in columns)
    if total_bytes > max(_MAX_BYTES_AT_ANY_RATIO, _MAX_COMPRESSION_RATIO * compressed_bytes):
        raise StarcastError(
            f"row group {group_index + 1} decompresses to over {_MAX_BYTES_AT_ANY_RATIO:,} bytes"
            f" and over {_MAX_COMPRESSION_RATIO} times its size: write smaller row groups"
        )
    # Dictionary and delta encodings store a repeated value once, so add the longest for each cell.
    # Reading one row as a dictionary array loads the whole dictionary.
    dictionary_indices = [
        index
        for index, column in enumerate(columns)
        if column.physical_type == "BYTE_ARRAY" and "DELTA" not in str(column.encodings)
    ]
    total_bytes += CELL_OVERHEAD_BYTES * sum(column.num_values for column in columns)
    _check_row_bytes(total_bytes // group.num_rows)
    with _open_parquet(path, metadata=metadata, read_dictionary=dictionary_indices) as file:
        first_row = next(file.iter_batches(1, [group_index], use_threads=False))
    for index, leaf in enumerate(_iter_leaf_arrays(first_row.to_struct_array())):
        value_bytes = max(metadata.schema.column(index).length, 0)  # Of a fixed-length type.
        if isinstance(leaf, pa.DictionaryArray):
            value_bytes = pc.max(pc.binary_length(leaf.dictionary)).as_py() or 0
        elif "DELTA_BYTE_ARRAY" in columns[index].encodings:
            value_bytes = min(columns[index].total_uncompressed_size, _MAX_ASSUMED_DELTA_BYTES)
        total_bytes += value_bytes * columns[index].num_values
    _check_row_bytes(total_bytes // group.num_rows)
    return int(total_bytes // group.num_rows + 1)


def _check_row_bytes(row_bytes: int) -> None:
    if row_bytes > MAX_ROW_CHARS:
        raise StarcastError(f"the rows exceed the limit of {MAX_ROW_CHARS:,} bytes each")


def _iter_leaf_arrays(array: pa.Array) -> Iterator[pa.Array]:
    array = getattr(array, "storage", array)  # Unwraps an extension type.
    if not array.type.num_fields:
        yield array
        return
    for child in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
        yield from _iter_leaf_arrays(child)


def _build_schema(table: Table) -> pa.Schema:
    """Extend the input's schema, so that nullability, field ids and metadata are preserved."""
    input_schema = table.parquet_schema or pa.schema([])
    names = table.get_unique_names()
    fields = list(map(pa.Field.with_name, input_schema, names, strict=False))
    added_fields = list(map(pa.field, names, table.column_types, strict=True))[len(fields) :]
    metadata = input_schema.metadata or {}
    # Spark prefers its own copy of the schema to Parquet's, unless the copy is missing or invalid.
    with suppress(KeyError, ValueError, TypeError):
        spark_schema = json.loads(metadata[_SPARK_SCHEMA_KEY])
        spark_schema["fields"] += [
            {"name": field.name, "type": _SPARK_TYPES[field.type], "nullable": True, "metadata": {}}
            for field in added_fields
        ]
        metadata[_SPARK_SCHEMA_KEY] = json.dumps(spark_schema)
    return pa.schema(fields + added_fields, metadata or None)


def _to_array(cells: Any, column_type: pa.DataType) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    if column_type == pa.string():
        encode = partial(str.encode, errors="backslashreplace")  # Escapes lone surrogates.
        cells = [None if cell is None else encode(cell_to_str(cell)) for cell in cells]
    elif pa.types.is_timestamp(column_type):  # The xlsx reader returns midnight as a date.
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return pa.array([None if type(cell) is ErrorCell else cell for cell in cells], column_type)
