"""Finds the arrays of records in a JSON document, in the layouts that programs export."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ..columns import deduplicate_name
from ..table import cell_to_str

Record = dict[str, Any]
KeyPath = tuple[str, ...]

ROOT_NAME = "top level"
MAX_DEPTH = 8


def find_arrays(value: Any, key_path: KeyPath = ()) -> Iterator[tuple[str, list[Any]]]:
    """Yield each array of records in `value` with its dotted name."""
    name = ".".join(key_path) or ROOT_NAME
    while value and isinstance(value, list) and all(isinstance(item, list) for item in value):
        value = list(chain.from_iterable(value))  # An array of pages, each an array of records.
    if is_object_array(value):
        yield name, value
    elif isinstance(value, dict) and value and len(key_path) < MAX_DEPTH:
        if not key_path and (records := _parse_list_orient(value) or _parse_columns_orient(value)):
            yield name, records
        elif _is_keyed_by_id(value):
            id_name = deduplicate_name("key", set(chain.from_iterable(value.values())))
            yield name, [{id_name: key, **item} for key, item in value.items()]
        else:
            for key, item in value.items():
                yield from find_arrays(item, (*key_path, key))


def find_nested_arrays(arrays: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Return the arrays inside the records of `arrays`, concatenating those with one name."""
    nested_arrays: dict[str, list[Any]] = {}
    for outer_name, records in arrays.items():
        key_path = () if outer_name == ROOT_NAME else (outer_name,)
        for record in records:
            for name, array in find_arrays(record, key_path):
                if name != outer_name:
                    nested_arrays.setdefault(name, []).extend(array)
    return nested_arrays


def is_object_array(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _is_keyed_by_id(value: Record) -> bool:
    """Whether `value` maps ids to records. Most ids contain a digit, but a random one may not."""
    id_count = sum(any(map(str.isdigit, key)) for key in value)
    return 2 * id_count > len(value) and all(isinstance(item, dict) for item in value.values())


def _parse_list_orient(document: Record) -> list[Record]:
    """Parse `{"text": [...], "stars": [...]}`. The orient names are those of pandas."""
    columns = list(document.values())
    if not all(isinstance(cells, list) and not is_object_array(cells) for cells in columns):
        return []
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
        return _parse_split_orient(document)
    if len(set(map(len, columns))) > 1 or any(map(is_object_array, columns[0])):
        return []
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def _parse_split_orient(document: Record) -> list[Record]:
    """Parse `{"columns": [...], "data": [[...], ...]}`."""
    names = list(map(cell_to_str, document["columns"]))
    rows = document["data"]
    index = document.get("index", range(len(rows)))
    is_rectangular = all(isinstance(row, list) and len(row) == len(names) for row in rows)
    if not is_rectangular or len(index) != len(rows) or len(set(names)) < len(names):
        return []
    return _add_index_column([dict(zip(names, row, strict=True)) for row in rows], index)


def _parse_columns_orient(document: Record) -> list[Record]:
    """Parse `{"text": {"0": ..., "1": ...}, ...}`."""
    columns = list(document.values())
    if not all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns):
        return []
    index = columns[0]
    if not all(map(str.isdigit, index)) or all(isinstance(cell, dict) for cell in index.values()):
        return []
    records = [{name: cells[key] for name, cells in document.items()} for key in index]
    return _add_index_column(records, index)


def _add_index_column(records: list[Record], index: Iterable[Any]) -> list[Record]:
    """Add a pandas index as the column `key`, unless it is 0, 1, 2, ..."""
    if all(str(key) == str(position) for position, key in enumerate(index)):
        return records
    name = deduplicate_name("key", records[0])
    return [{name: key, **record} for key, record in zip(index, records, strict=True)]
