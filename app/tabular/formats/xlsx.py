"""Reads and writes Excel workbooks. A sheet is loaded whole."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa
import xlsxwriter
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum
from xlsxwriter.exceptions import FileCreateError

from starcast.model.errors import StarcastError

from ..header import (
    HEAD_ROW_COUNT,
    check_header,
    find_header_index,
    format_header_hint,
    match_sheet,
    select_sheet,
    skip_extra_headers,
)
from ..options import ReadOptions
from ..table import Chunk, ErrorCell, RowWarnings, Table, cell_to_str, infer_arrow_type, iter_chunks
from .xlsx_archive import SheetLocation, WorkbookArchive
from .xlsx_patcher import write_patched_workbook

_MAX_ROW_COUNT = 1_048_576
_MAX_COLUMN_COUNT = 16_384
_MAX_CELL_CHARS = 32_767
_MAX_DIGITS = 15  # The precision of a spreadsheet's numbers.
_TEMPORAL_FORMAT_CODES = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_ZERO_PADDED_FORMAT = re.compile(r"0(?:[- ]?0)+")  # For identifiers, such as 00000-0000.


def read_table(path: Path, options: ReadOptions) -> Table:
    with WorkbookArchive(path) as archive, CalamineWorkbook.from_path(path) as workbook:
        names = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None:
            names = [match_sheet(options.sheet, workbook.sheet_names)]
        extents = archive.measure_sheets(names)
        sheets = {n: workbook.get_sheet_by_name(n, load_merged_cells=False) for n in extents}
        heads = {
            name: [list(map(cell_to_str, row)) for row in _read_rows(sheet, HEAD_ROW_COUNT)]
            for name, sheet in sheets.items()
        }
        sheet_name = _select_sheet(heads, options)
        rows = _read_rows(sheets[sheet_name])
        conversion_warnings = _apply_number_formats(archive, sheet_name, rows)
        totals_row_numbers = archive.find_totals_rows(sheet_name)

    head = heads[sheet_name]
    header_index = find_header_index(head, options)
    check_header(head, header_index, options)
    header = head[header_index]
    row_warnings = RowWarnings()
    numbered_rows = []
    data_rows = enumerate(rows[header_index + 1 :], header_index + 2)
    for row_number, row in skip_extra_headers(data_rows, header, row_warnings):
        if row_number in totals_row_numbers:
            row_warnings.add("skipped as the totals row of an Excel table", row_number)
        # In a single column, an empty cell is an empty review.
        elif len(header) == 1 or any(cell_to_str(cell).strip() for cell in row):
            numbered_rows.append((row_number, row))
    column_types = [
        infer_arrow_type({type(row[index]) for _, row in numbered_rows})
        for index in range(len(header))
    ]
    # A merged title above the header does not displace the added columns.
    widths = [width for width, last_row in extents[sheet_name].items() if last_row > header_index]
    column_count = max([len(header), *widths])
    return Table(
        header,
        column_types,
        iter_chunks(numbered_rows),
        f"sheet {sheet_name!r}",
        format_header_hint(head, header_index, options),
        row_warnings,
        sheet=SheetLocation(path, sheet_name, header_index + 1, column_count, conversion_warnings),
    )


def write_table(path: Path, table: Table) -> None:
    column_count = len(table.column_names)
    if table.sheet:
        column_count = table.sheet.used_column_count + table.added_column_count
    if column_count > _MAX_COLUMN_COUNT:
        raise StarcastError(f"xlsx holds only {_MAX_COLUMN_COUNT:,} columns: write CSV or Parquet")
    if table.sheet:
        write_patched_workbook(path, table, table.sheet)
    else:
        _write_new_workbook(path, table)


def _select_sheet(heads: dict[str, list[list[str]]], options: ReadOptions) -> str:
    """Return the name of the sheet that holds the reviews, given each sheet's first rows."""
    tables = {
        name: head[find_header_index(head, options) :]
        for name, head in heads.items()
        if any(cell.strip() for row in head for cell in row)
    }
    return select_sheet(tables, options)


def _read_rows(sheet: CalamineSheet, row_count: int | None = None) -> list[list[Any]]:
    rows: list[Any] = sheet.to_python(False, row_count, preserve_errors=True, empty_as_none=True)
    for row in rows:
        for index, cell in enumerate(row):
            if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
                row[index] = int(cell)  # A workbook stores every number as a float.
            elif type(cell) is CellError:
                row[index] = ErrorCell(cell.value)
            elif cell == "":
                row[index] = None
    return rows


def _apply_number_formats(
    archive: WorkbookArchive, sheet_name: str, rows: list[list[Any]]
) -> RowWarnings:
    """Restore leading zeros in `rows`, and count the other cells that differ from their display."""
    warnings = RowWarnings()
    for row_index, column_index, format_code in archive.iter_formatted_cells(sheet_name):
        row = rows[row_index] if row_index < len(rows) else []
        value = row[column_index] if column_index < len(row) else None
        if type(value) is int and value >= 0 and _ZERO_PADDED_FORMAT.fullmatch(format_code):
            digits = str(value).zfill(format_code.count("0"))
            split_index = len(digits) - format_code.count("0")
            template = format_code.replace("0", "{}")
            row[column_index] = digits[:split_index] + template.format(*digits[split_index:])
        elif type(value) in (int, float):
            warnings.add("written as the stored number, without the display format", row_index + 1)
    for row_number in archive.iter_unevaluated_rows(sheet_name):
        warnings.add("left empty, since the formula has no stored result", row_number)
    return warnings


def _write_new_workbook(path: Path, table: Table) -> None:
    # After a failed write to a file, XlsxWriter leaves its archive open, which prints a traceback
    # at exit. So the compressed archive is built in memory.
    buffer = BytesIO()
    settings = {"constant_memory": True, "use_zip64": True, "remove_timezone": True}
    workbook = xlsxwriter.Workbook(buffer, {**settings, "tmpdir": path.parent})
    sheet = workbook.add_worksheet()
    formats = {
        cell_type: workbook.add_format({"num_format": code})
        for cell_type, code in _TEMPORAL_FORMAT_CODES.items()
    }
    try:
        _write_row(sheet, 0, table.column_names, formats)
        row_index = 1
        for chunk in table.chunks:
            columns = [_get_typed_cells(chunk, index) for index in range(len(chunk.columns))]
            for row in zip(*columns, strict=True):
                _write_row(sheet, row_index, row, formats)
                row_index += 1
        workbook.close()
    except FileCreateError as error:
        raise OSError(*error.args[0].args) from error
    finally:
        with suppress(OSError):  # After an error, `workbook.close()` would compress every row.
            sheet.row_data_fh.close()
    path.write_bytes(buffer.getbuffer())


def _write_row(sheet: Any, row_index: int, row: Sequence[Any], formats: dict[type, Any]) -> None:
    for column_index, cell in enumerate(row):
        if _is_representable_number(cell):
            error_code = sheet.write(row_index, column_index, cell)
        elif type(cell) in formats and getattr(cell, "year", 1900) >= 1900:
            error_code = sheet.write_datetime(row_index, column_index, cell, formats[type(cell)])
        else:
            # JSON can hold a lone surrogate, which UTF-8 cannot encode.
            text = cell_to_str(cell).encode(errors="backslashreplace").decode()
            error_code = text and sheet.write_string(row_index, column_index, text)
        if error_code:
            raise StarcastError(
                f"review {row_index:,} does not fit in xlsx, which holds {_MAX_ROW_COUNT:,} rows"
                f" and {_MAX_CELL_CHARS:,} characters in a cell: write CSV or Parquet"
            )


def _is_representable_number(cell: Any) -> bool:
    """A number that would lose digits, such as a long id, must be written as text."""
    if isinstance(cell, Decimal):
        return len(cell.normalize().as_tuple().digits) <= _MAX_DIGITS
    if isinstance(cell, float):
        return math.isfinite(cell)
    return isinstance(cell, int) and abs(cell) < 10**_MAX_DIGITS


def _get_typed_cells(chunk: Chunk, column_index: int) -> Sequence[Any]:
    """Return a column's cells, with Arrow's temporal values as `datetime` objects."""
    column = chunk.columns[column_index]
    if not isinstance(column, pa.Array) or not pa.types.is_temporal(column.type):
        return chunk.get_cells(column_index)
    if getattr(column.type, "unit", "") == "ns":  # `datetime` has microsecond resolution.
        if pa.types.is_timestamp(column.type):
            target_type = pa.timestamp("us", column.type.tz)
        else:
            target_type = pa.time64("us") if pa.types.is_time(column.type) else pa.duration("us")
        column = column.cast(target_type, safe=False)
    try:
        return list(column.to_pylist())
    except OverflowError, ValueError:  # A year outside the range of `datetime`.
        return chunk.get_cells(column_index)
