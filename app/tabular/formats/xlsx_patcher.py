"""Inserts the added columns into a copy of the input workbook.

A library that loads and saves a workbook drops what it does not model, such as charts and stored
formula results. So only the XML of the sheet and of its ranges is edited, and the rest is copied.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from xlsxwriter.utility import xl_col_to_name

from starcast.model.errors import StarcastError

from ..table import Table
from .xlsx_archive import CELL_REFERENCE, SheetLocation, WorkbookArchive, parse_column

# Some spreadsheets cannot open zip64, so it is used only for a part that might grow to need it.
_ZIP64_THRESHOLD_BYTES = 1 << 28

# An unclosed element matches up to the end of the input, which keeps matching linear.
_ROW = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)row\b(?P<attributes>[^<>]*?)"
    rb"(?:/>|>(?P<cells>.*?)(?:</(?P=prefix)row>|\Z))",
    re.DOTALL,
)
_CELL = re.compile(rb"<(?:\w+:)?c\b([^<>]*?)(?:/>|>.*?(?:</(?:\w+:)?c>|\Z))", re.DOTALL)
_TABLE_COLUMNS = re.compile(rb"(?s)<((?:\w+:)?)tableColumns\b[^<>]*>(.*?)(?:</\1tableColumns>|\Z)")
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")  # Optional, and stale once a row has grown.
_HIDDEN_COLUMNS = re.compile(rb"""<((?:\w+:)?)col(?>[^<>]*?\shidden=["'][1t])[^<>]*/>""")
_COLUMN_BOUND = re.compile(rb"""\s(min|max)=["'](\d+)["']""")
# A range such as A1:B4, $A:$B or A1, after the XML that introduces it.
_RANGE = rb"(?P<first>\$?[A-Z]+\$?\d*:)?(?P<last>(?P<anchor>\$?)(?P<column>[A-Z]+)(?P<row>\$?\d*))"
_RANGE_ATTRIBUTE = re.compile(
    rb"""(?P<tag><(?:\w+:)?(?:dimension|autoFilter|sortState|table)\b[^<>]*\sref=["'])""" + _RANGE
)
# The hidden name that holds a sheet's filter range. LibreOffice sorts this range.
_FILTER_NAME = re.compile(
    rb"""(?P<tag><(?:\w+:)?definedName(?=[^<>]*FilterData)(?=[^<>]*SheetId=["'](?P<sheet>\d+))"""
    rb"[^<]*!)" + _RANGE
)


def write_patched_workbook(path: Path, table: Table, location: SheetLocation) -> None:
    first_index = location.used_column_count
    columns = range(first_index, first_index + table.added_column_count)
    with (
        WorkbookArchive(location.workbook_path) as source,
        ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as target,
    ):
        sheet_part = source.sheet_parts[location.sheet_name]
        edited_parts = {
            part: _extend_excel_table(source.read(part), table, location, columns)
            for part in source.find_parts(sheet_part, "/table").values()
        }
        sheet_index = list(source.sheet_parts).index(location.sheet_name)
        edited_parts[source.workbook_part] = _FILTER_NAME.sub(
            lambda m: _widen_range(columns, m) if int(m["sheet"]) == sheet_index else m[0],
            source.read(source.workbook_part),
        )
        for part in source.infolist():
            is_large = part.file_size > _ZIP64_THRESHOLD_BYTES
            with target.open(part.filename, "w", force_zip64=is_large) as target_file:
                if part.filename == sheet_part:
                    target_file.writelines(_extend_sheet(source, table, location, columns))
                else:
                    target_file.write(edited_parts.get(part.filename) or source.read(part))


def _extend_sheet(
    source: WorkbookArchive, table: Table, location: SheetLocation, columns: range
) -> Iterator[bytes]:
    letters = list(map(xl_col_to_name, columns))
    added_rows = _iter_added_rows(table, location.header_row_number)
    pending_row = next(added_rows, None)
    row_number = 0

    def extend_row(match: re.Match[bytes]) -> bytes:
        nonlocal pending_row, row_number
        reference = CELL_REFERENCE.search(match["attributes"])
        row_number = int(reference[2]) if reference else row_number + 1
        prefix = match["prefix"]
        rows = {row_number: match[0]}
        while pending_row and pending_row[0] <= row_number:
            number, values = pending_row
            pending_row = next(added_rows, None)
            cells = _format_cells(prefix.decode(), number, letters, values)
            attributes = b' r="%d"' % number  # An empty review may have no row element.
            if number == row_number:
                attributes = _SPANS.sub(b"", match["attributes"])
                cells = _insert_cells(match["cells"] or b"", cells, columns)
            rows[number] = b"<%srow%s>%s</%srow>" % (prefix, attributes, cells, prefix)
        return b"".join(rows[number] for number in sorted(rows))

    for index, block in enumerate(source.iter_blocks(location.sheet_name)):
        xml = block if index else _unhide_columns(block, columns)
        if b"ref=" in xml:
            xml = _RANGE_ATTRIBUTE.sub(partial(_widen_range, columns), xml)
        yield _ROW.sub(extend_row, xml)
    # Only empty reviews at the end of a single column may lack a row element.
    if any(values[0] is not None for _, values in [*filter(None, [pending_row]), *added_rows]):
        raise StarcastError("the sheet's XML has an unsupported row layout: write CSV or Parquet")


def _iter_added_rows(table: Table, header_row_number: int) -> Iterator[tuple[int, Sequence[Any]]]:
    yield header_row_number, table.column_names[-table.added_column_count :]
    for chunk in table.chunks:
        rows = zip(*chunk.columns[-table.added_column_count :], strict=True)
        yield from zip(chunk.row_numbers, rows, strict=True)


def _unhide_columns(xml: bytes, columns: range) -> bytes:
    """Split each hidden column span around `columns`. The XML's bounds are one-based."""

    def split_span(match: re.Match[bytes]) -> bytes:
        bounds = {name: int(number) for name, number in _COLUMN_BOUND.findall(match[0])}
        low = bounds[b"min"]
        high = bounds[b"max"]
        hidden_tag = _COLUMN_BOUND.sub(b"", match[0]).removesuffix(b"/>")
        visible_tag = b'<%scol width="12" customWidth="1"' % match[1]
        spans = [
            (hidden_tag, low, min(high, columns.start)),
            (visible_tag, max(low, columns.start + 1), min(high, columns.stop)),
            (hidden_tag, max(low, columns.stop + 1), high),
        ]
        return b"".join(b'%s min="%d" max="%d"/>' % span for span in spans if span[1] <= span[2])

    return _HIDDEN_COLUMNS.sub(split_span, xml)


def _widen_range(columns: range, match: re.Match[bytes]) -> bytes:
    """Extend a range over `columns`, so that sorting moves a prediction with its row."""
    last_column = xl_col_to_name(max(parse_column(match["column"]), columns[-1])).encode()
    first_cell = match["first"] or match["last"] + b":"
    return b"".join([match["tag"], first_cell, match["anchor"], last_column, match["row"]])


def _extend_excel_table(xml: bytes, table: Table, location: SheetLocation, columns: range) -> bytes:
    """Append the added columns to an Excel table that adjoins them and shares their header row."""
    table_range = _RANGE_ATTRIBUTE.search(xml)
    column_list = _TABLE_COLUMNS.search(xml)
    if not table_range or not column_list:
        return xml
    if int(re.sub(rb"\D", b"", table_range["first"] or b"") or 0) != location.header_row_number:
        return xml
    is_adjacent = parse_column(table_range["column"]) == columns.start - 1
    # Columns cannot be appended to a table that a query fills, or that has no header.
    if not is_adjacent or re.search(rb'tableType=|headerRowCount="0"', xml):
        cause = "Excel table not extended over the predictions, so sorting it would not move them"
        table.row_warnings.add(cause, location.header_row_number)
        return xml
    prefix, elements = column_list.groups()
    column_ids = [int(number) for number in re.findall(rb"""\sid=["'](\d+)""", elements)]
    added_names = table.column_names[-table.added_column_count :]
    for column_id, name in enumerate(added_names, max(column_ids, default=0) + 1):
        elements += b'<%stableColumn id="%d" name="%s"/>' % (prefix, column_id, name.encode())
    count = len(column_ids) + len(added_names)
    new_list = b'<%stableColumns count="%d">%s</%stableColumns>' % (prefix, count, elements, prefix)
    return _RANGE_ATTRIBUTE.sub(
        partial(_widen_range, columns), xml.replace(column_list[0], new_list)
    )


def _insert_cells(row_xml: bytes, added_cells: bytes, columns: range) -> bytes:
    """Insert `added_cells` in column order. A cell that they replace has a style but no value."""
    last_reference = CELL_REFERENCE.search(row_xml, max(row_xml.rfind(b' r="'), 0))
    if last_reference and last_reference[1] and parse_column(last_reference[1]) < columns.start:
        return row_xml + added_cells
    left_cells = []
    right_cells = []
    column_index = -1
    for cell in _CELL.finditer(row_xml):
        reference = CELL_REFERENCE.search(cell[1])
        column_index = parse_column(reference[1]) if reference else column_index + 1
        if column_index < columns.start:
            left_cells.append(cell[0])
        elif column_index >= columns.stop and reference:
            right_cells.append(cell[0])
    return b"".join([*left_cells, added_cells, *right_cells])


def _format_cells(prefix: str, row_number: int, letters: list[str], values: Sequence[Any]) -> bytes:
    cells = []
    for letter, value in zip(letters, values, strict=True):
        if isinstance(value, str):
            content = f"<{prefix}is><{prefix}t>{escape(value)}</{prefix}t></{prefix}is>"
            cells.append(f'<{prefix}c r="{letter}{row_number}" t="inlineStr">{content}</{prefix}c>')
        elif value is not None:
            content = f"<{prefix}v>{value}</{prefix}v>"
            cells.append(f'<{prefix}c r="{letter}{row_number}">{content}</{prefix}c>')
    return "".join(cells).encode()
