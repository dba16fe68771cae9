"""Long tables that stack several assays, which MOFA calls views."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from foldwise.io import limits
from foldwise.io.formats.base import find_matching_columns
from foldwise.io.formats.registry import detect_format_from_header
from foldwise.io.names import VIEW_COLUMN, clean_text
from foldwise.io.text.cells import NumberedRow, RawRow, to_line
from foldwise.io.text.raw_table import RawTable, open_raw_table


def list_views(path: Path, worksheet: str | None, encoding: str | None) -> list[str]:
    """Return the sorted views of a long table, or [] unless a sample has several."""
    status = path.stat()
    return list(_scan_views(path, worksheet, encoding, (status.st_mtime_ns, status.st_size)))


@lru_cache(maxsize=16)
def _scan_views(
    path: Path, worksheet: str | None, encoding: str | None, version: tuple[int, int]
) -> tuple[str, ...]:
    """Scan the file once per `version`, although each of its assays needs the result."""
    with open_raw_table(path, worksheet, max_lines=limits.MAX_LONG_ROWS, encoding=encoding) as raw:
        format, view_index = detect_format_from_header(raw), find_view_column(raw)
        if view_index is None or format.long is None or not format.is_generic:
            return ()
        sample_index = format.long.find_id_columns(raw.header)[0][0]
        pairs = {(_get_cell(row, sample_index), _get_cell(row, view_index)) for _, row in raw.rows}
    pairs = {(sample, view) for sample, view in pairs if view not in ("", raw.header[view_index])}
    # A column that is constant within each sample describes the samples.
    if len(pairs) == len({sample for sample, _ in pairs}):
        return ()
    return tuple(sorted({view for _, view in pairs}))


def find_view_column(raw: RawTable) -> int | None:
    return next(iter(find_matching_columns(VIEW_COLUMN, raw.header)), None)


def select_view(raw: RawTable, view: str) -> RawTable:
    """Return `raw` with only the rows of `view`."""
    view_index = find_view_column(raw)
    assert view_index is not None
    rows: Iterator[NumberedRow] = (row for row in raw.rows if _get_cell(row[1], view_index) == view)
    return replace(raw, rows=rows)


def _get_cell(row: RawRow, index: int) -> str:
    cells = row.split("\t") if isinstance(row, str) else row
    return clean_text(to_line(cells[index : index + 1]))
