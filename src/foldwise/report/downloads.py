"""Serialize the tables that are embedded in a page for offline download."""

import base64
import gzip
from collections.abc import Sequence

import pandas as pd

from foldwise.io.tsv import format_table
from foldwise.report.elements import Cell, Table


def _to_columns(table: Table) -> dict[str, list[object]]:
    """Return the unrounded columns of `table`, with an extra column where cells have a `detail`."""
    columns: dict[str, list[object]] = {}
    for column_index, name in enumerate(table.header):
        cells = _to_cells([row[column_index] for row in table.rows])
        columns[name] = [cell.text if cell.value is None else cell.value for cell in cells]
        if any(cell.detail for cell in cells):
            columns[f"{name} (detail)"] = [cell.detail.replace("−", "-") for cell in cells]
    return columns


def _to_cells(items: Sequence[Cell | str]) -> list[Cell]:
    return [Cell(item) if isinstance(item, str) else item for item in items]


def to_tsv(table: pd.DataFrame | Table) -> str:
    return format_table(_to_columns(table) if isinstance(table, Table) else table)


def compress_text(text: str) -> str:
    """Return `text` gzipped and Base64-encoded, with a zero timestamp for reproducible bytes."""
    return base64.b64encode(gzip.compress(text.encode(), 3, mtime=0)).decode()
