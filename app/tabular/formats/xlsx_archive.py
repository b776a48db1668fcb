"""Reads from a workbook's XML what calamine does not expose: extents, formats and Excel tables.

XML escapes every `<` in text, so regular expressions match the tags reliably.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol

from starcast.model.errors import StarcastError

from ..table import RowWarnings

# Memory grows with the expanded size: the XML, plus a copy of a shared string for each reference.
# A workbook is refused only if it exceeds both limits.
MAX_EXPANDED_BYTES = 256 << 20
MAX_EXPANSION_RATIO = 30
# calamine allocates 40 bytes for every cell in the bounding box of a sheet's values.
_MAX_CELL_COUNT = 5_000_000
_MAX_CELLS_PER_VALUE = 50
_BLOCK_BYTES = 1 << 20
_PLAIN_FORMAT_IDS = {"0", "1", "49"}  # General, integer and text.

CELL_REFERENCE = re.compile(rb"""\sr=["']([A-Z]*)(\d+)["']""")
_COMPLETE_ROWS = re.compile(rb".*</(?:\w+:)?row>", re.DOTALL)
# A cell's start tag with a given attribute. The atomic group keeps matching linear.
_CELL_TAG = rb"<(?:\w+:)?c(?>[^<>]*?\s%s)[^<>]*+>\s*<(?:\w+:)?"
_FILLED_CELL = re.compile(_CELL_TAG % rb"""r=["']([A-Z]+)(\d+)""" + rb"(?:v>|is>|f\b)")
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si\b|\Z")
_SHARED_STRING_INDEX = re.compile(_CELL_TAG % rb"""t=["']s["']""" + rb"v\b[^<>]*+>\s*(\d+)")
_STYLED_CELL = re.compile(rb"""<(?:\w+:)?c(?=[^<>]*?\ss=["'](\d+))[^<>]*?\sr=["']([A-Z]+)(\d+)""")
_MERGE_END = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["'][A-Z]+\d+:([A-Z]+)(\d+)""")
# A formula with no value. With t="str", the stored result is the empty string.
_UNEVALUATED_CELL = re.compile(
    rb"""<(?:\w+:)?c(?![^<>]*\st=["']str)(\s[^<>]*+)>\s*"""
    rb"<(?:\w+:)?f\b[^<]*+(?:</?(?:\w+:)?[fv]\s*/?>\s*+)*+</(?:\w+:)?c>"
)

# Maps the column count of a sheet's values, and of each merged range, to its last row number.
SheetExtent = dict[int, int]


@dataclass(frozen=True)
class SheetLocation:
    """The position of a `Table` in the workbook that it was read from."""

    workbook_path: Path
    sheet_name: str
    header_row_number: int
    used_column_count: int  # Includes merged cells and formulas with no stored result.
    conversion_warnings: RowWarnings  # Applies only if the output is not xlsx.


class WorkbookArchive(ZipFile):
    """An xlsx file as a zip archive of parts, which are linked by relationships."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._part_names = {name.lower(): name for name in self.namelist()}
        self._max_bytes = max(MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO * path.stat().st_size)
        self._expanded_bytes = 0
        try:
            self._add_expanded_bytes(sum(part.file_size for part in self.infolist()))
            [self.workbook_part] = self.find_parts("", "officeDocument").values()
            parts = self.find_parts(self.workbook_part, "")
            self.sheet_parts = {
                sheet.attrib["name"]: parts.get(value, "")
                for sheet in self._parse_part(self.workbook_part).iterfind("{*}sheets/{*}sheet")
                for attribute, value in sheet.attrib.items()
                if attribute.endswith("}id")
            }
        except (KeyError, ValueError) as error:
            raise StarcastError("it is not an xlsx workbook: save it as one") from error

    def find_parts(self, source_part: str, relationship_type: str) -> dict[str, str]:
        """Map relationship ids to the parts of one type that `source_part` links to."""
        directory, name = posixpath.split(source_part)
        list_part = self._part_names.get(posixpath.join(directory, "_rels", f"{name}.rels").lower())
        parts = {}
        for link in self._parse_part(list_part) if list_part else []:
            target = posixpath.normpath(posixpath.join(directory, link.get("Target", "")))
            part = self._part_names.get(target.lstrip("/").lower())
            if part and link.get("Type", "").endswith(relationship_type):
                parts[link.get("Id", "")] = part
        return parts

    def iter_blocks(self, sheet_name: str) -> Iterator[bytes]:
        """Yield a sheet's XML in blocks that do not split a row."""
        if not self.sheet_parts.get(sheet_name):
            raise StarcastError(f"the sheet {sheet_name!r} is damaged: save the workbook again")
        pending_blocks: list[bytes] = []
        with self.open(self.sheet_parts[sheet_name]) as file:
            while block := file.read(_BLOCK_BYTES):
                if match := _COMPLETE_ROWS.match(block):
                    yield b"".join([*pending_blocks, match[0]])
                    pending_blocks.clear()
                    block = block[match.end() :]
                pending_blocks.append(block)
        yield b"".join(pending_blocks)

    def measure_sheets(self, sheet_names: list[str]) -> dict[str, SheetExtent]:
        """Raise `StarcastError` if loading these sheets would take disproportionate memory."""
        string_sizes = [
            end.start() - start.start()
            for part in self.find_parts(self.workbook_part, "/sharedStrings").values()
            for start, end in pairwise(_SHARED_STRING.finditer(self.read(part)))
        ]
        return {name: self._measure_sheet(name, string_sizes) for name in sheet_names}

    def find_totals_rows(self, sheet_name: str) -> set[int]:
        """Return the row numbers of the totals rows of a sheet's Excel tables."""
        parts = self.find_parts(self.sheet_parts[sheet_name], "/table").values()
        return {
            int(match[1])
            for table in map(self._parse_part, parts)
            if table.get("totalsRowCount", "0") != "0"
            and (match := re.search(r":[A-Z]+(\d+)", table.get("ref", "")))
        }

    def iter_unevaluated_rows(self, sheet_name: str) -> Iterator[int]:
        """Yield the row number of each formula that has no stored result."""
        for block in self.iter_blocks(sheet_name):
            for attributes in _UNEVALUATED_CELL.findall(block) if b"f>" in block else []:
                if reference := CELL_REFERENCE.search(attributes):
                    yield int(reference[2])

    def iter_formatted_cells(self, sheet_name: str) -> Iterator[tuple[int, int, str]]:
        """Yield (row index, column index, format code). A built-in format's code is ""."""
        format_codes = self._read_format_codes()
        for block in self.iter_blocks(sheet_name) if format_codes else []:
            for style_id, letters, row_number in _STYLED_CELL.findall(block):
                if style_id in format_codes:
                    yield int(row_number) - 1, parse_column(letters), format_codes[style_id]

    def _read_format_codes(self) -> dict[bytes, str]:
        """Map the ids of the cell styles that have a number format to its code."""
        format_codes = {}
        for part in self.find_parts(self.workbook_part, "/styles").values():
            styles = self._parse_part(part)
            custom_codes = {
                element.get("numFmtId"): element.get("formatCode", "")
                for element in styles.iterfind("{*}numFmts/{*}numFmt")
            }
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                format_id = style.get("numFmtId", "0")
                code = custom_codes.get(format_id, "")
                if format_id not in _PLAIN_FORMAT_IDS and code.lower() != "general":
                    format_codes[b"%d" % index] = re.sub(r'[\\"]', "", code)  # Unquoted literals.
        return format_codes

    def _measure_sheet(self, sheet_name: str, string_sizes: list[int]) -> SheetExtent:
        extent: SheetExtent = {}
        value_count = 0
        bottom_cell = rightmost_cell = (b"A", b"1")  # (column letters, row number)
        for block in self.iter_blocks(sheet_name):
            indices = map(int, _SHARED_STRING_INDEX.findall(block))
            self._add_expanded_bytes(sum(string_sizes[i] for i in indices if i < len(string_sizes)))
            cells = _FILLED_CELL.findall(block)
            value_count += len(cells)
            bottom_cell = cells[-1] if cells else bottom_cell
            rightmost_cell = max(
                [rightmost_cell, *dict(cells).items()], key=lambda cell: parse_column(cell[0])
            )
            for letters, row_number in _MERGE_END.findall(block) if b"mergeCell" in block else []:
                count = parse_column(letters) + 1
                extent[count] = max(int(row_number), extent.get(count, 0))
        column_count = parse_column(rightmost_cell[0]) + 1
        cell_count = int(bottom_cell[1]) * column_count
        if cell_count > max(_MAX_CELL_COUNT, _MAX_CELLS_PER_VALUE * value_count):
            names = dict.fromkeys(b"".join(cell).decode() for cell in (bottom_cell, rightmost_cell))
            raise StarcastError(
                f"the sheet {sheet_name!r} is nearly empty but extends to {' and '.join(names)}:"
                " delete the stray cell, or select another sheet with --sheet"
            )
        return extent | {column_count: int(bottom_cell[1])}

    def _add_expanded_bytes(self, byte_count: int) -> None:
        self._expanded_bytes += byte_count
        if self._expanded_bytes > self._max_bytes:
            raise StarcastError(
                f"it expands to over {MAX_EXPANDED_BYTES >> 20} MiB and over {MAX_EXPANSION_RATIO}"
                " times its file size: save it as CSV, which is streamed"
            )

    def _parse_part(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.read(part))


@lru_cache(maxsize=1 << 14)
def parse_column(letters: bytes) -> int:
    """Return the zero-based index of a column such as `b"AB"`."""
    return int(xl_cell_to_rowcol(f"{letters.decode() or 'A'}1")[1])
