"""Conversions between lines, rows and cells."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, time

from foldwise.io.names import clean_text

type Rows = list[list[str]]
type RawRow = str | Sequence[object]
"""A tab-separated line of a text file, or the typed cells of an Excel, Parquet or R row."""
type NumberedRow = tuple[int, RawRow]
"""A row's 1-based line number in the file, and its content."""


def to_line(row: RawRow) -> str:
    """Return `row` as tab-separated text."""
    if isinstance(row, str):
        return row
    return join_cells([format_cell(cell) for cell in row])


def split_cells(row: RawRow) -> list[str]:
    """Return the cells of `row` as cleaned text."""
    return [clean_text(cell) for cell in to_line(row).split("\t")]


def join_cells(cells: list[str]) -> str:
    """Join `cells` with tabs, replacing tabs and line breaks inside a cell with a space."""
    line = "\t".join(cells)
    if line.count("\t") >= len(cells) or "\n" in line:
        return "\t".join(re.sub(r"[\t\r\n]+", " ", cell) for cell in cells)
    return line


def format_cell(cell: object) -> str:
    """Return a typed cell as a spreadsheet displays it; "" for None and NaN."""
    if cell is None:
        return ""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(cell)


def is_comment(row: list[str]) -> bool:
    """Return True for a comment row. A row such as `#12` followed by further cells is data."""
    if row[0].startswith(("!series_", "#q2:", "```")):
        return True
    return row[0].startswith("#") and not any(row[1:])
