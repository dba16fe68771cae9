"""Read the cells and the merged ranges of a worksheet."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from foldwise.core.messages import UserError, format_examples
from foldwise.io import limits
from foldwise.io.names import resolve_name
from foldwise.io.text.compression import convert_parse_errors, detect_container

_WORKBOOK_MEMBER = "xl/workbook.xml"
_DECLARED_END = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')

type _Position = tuple[int, int]
"""A cell's row index and column index."""


@dataclass(frozen=True)
class Worksheet:
    rows: list[list[Any]]
    """The typed cells, from A1."""
    merged_ranges: list[tuple[_Position, _Position]]
    """The first and the last cell of each range. Only the first contains the value."""
    first_column: int = 0

    def fill_merged_cells(self, start_row: int) -> None:
        """Copy the value of each range that begins at or below `start_row` to its other cells."""
        for (top, left), (bottom, right) in self.merged_ranges:
            if not start_row <= top < len(self.rows) or left >= len(self.rows[top]):
                continue
            # A range that extends rightwards from the first column is a caption or a note.
            end = left + 1 if left <= self.first_column else min(right + 1, len(self.rows[top]))
            value = self.rows[top][left]
            for row in self.rows[top : bottom + 1]:
                row[left:end] = [value] * (end - left)


def list_worksheets(path: Path) -> list[str]:
    """Return the worksheet names of a workbook, or [] for any other file."""
    if detect_container(path) != "excel":
        return []
    from python_calamine import CalamineWorkbook

    with convert_parse_errors(path, "Excel workbook"), path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file).sheet_names


def read_worksheet(path: Path, name: str | None, key: str) -> Worksheet:
    """Return the worksheet `name`, or the only one with a table. `key` is its study key."""
    from python_calamine import CalamineWorkbook

    with convert_parse_errors(path, "Excel workbook"), path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        if name:
            names = [resolve_name(name, names, key, f"a worksheet of {path.name}")]
        has_merges = {name: _inspect_worksheet(path, name) for name in names}
        worksheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=has_merges[name]) for name in names
        ]
        # A single-column worksheet contains notes, not a table.
        tables = [worksheet for worksheet in worksheets if worksheet.width > 1] or worksheets[:1]
        if len(tables) > 1:
            worksheet_names = format_examples((worksheet.name for worksheet in tables), 20)
            raise UserError(f"{path}: has the worksheets {worksheet_names}. Select one in `{key}`.")
        if not tables:
            return Worksheet([], [])
        [table] = tables
        _, first_column = table.start or (0, 0)
        rows = table.to_python(skip_empty_area=False)
        return Worksheet(
            rows, table.merged_cell_ranges if has_merges[table.name] else [], first_column
        )


def _inspect_worksheet(path: Path, name: str) -> bool:
    """Validate the area of worksheet `name`, and return True if it may have merged cells.

    calamine allocates the whole area before it reports its size, and parses a worksheet a second
    time to find merged cells.
    """
    if not zipfile.is_zipfile(path):
        return True  # an .xls file, which has at most 65,536 rows and 256 columns
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_MEMBER not in archive.namelist():
            return "xl/workbook.bin" in archive.namelist()  # calamine has none for OpenDocument
        content = archive.read(_find_worksheet_member(archive, name))
    _validate_area(path, name, content)
    # The ranges are listed after the cells.
    return b"mergeCell" in content[max(content.rfind(b"sheetData"), 0) :]


def _find_worksheet_member(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK_MEMBER)).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == name)
    relation_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relations if item.get("Id") == relation_id)
    member = "xl/" + target.lstrip("/").removeprefix("xl/")
    return next(other for other in archive.namelist() if other.casefold() == member.casefold())


def _validate_area(path: Path, name: str, content: bytes) -> None:
    """Reject a worksheet whose XML, `content`, has a stray cell far outside its table."""
    # A filled cell takes many bytes, so an area with more cells than bytes is mostly empty.
    max_area = max(limits.MAX_SPARSE_WORKSHEET_CELLS, len(content))
    declared_end = _DECLARED_END.search(content, 0, 4096)
    if declared_end and _parse_column_number(declared_end[1]) * int(declared_end[2]) <= max_area:
        return
    # The declared range is optional, and includes cells that are only formatted.
    columns, last_row = {b"A"}, b"1"
    for cell in _FILLED_CELL.finditer(content):
        columns.add(cell[1])
        last_row = cell[2]
    last_column = max(columns, key=_parse_column_number)
    if _parse_column_number(last_column) * int(last_row) > max_area:
        raise UserError(
            f"{path}: the worksheet '{name}' is mostly empty, but has content as far as row "
            f"{int(last_row):,} and column {last_column.decode()}. The limit for such a worksheet "
            f"is {limits.MAX_SPARSE_WORKSHEET_CELLS:,} cells. Delete the rows and columns outside "
            "the table; they may contain only a space."
        )


def _parse_column_number(letters: bytes) -> int:
    """Return 1 for column A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
