"""Detect which worksheets contain the values, the sheet and the annotation, for `foldwise init`.

A study run never uses this detection: the study file specifies the worksheets.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from foldwise.config.data import SourceSection
from foldwise.core.messages import UserError
from foldwise.io.join.read_source import read_joined_table
from foldwise.io.join.sheet import JoinedTable
from foldwise.io.names import SUBJECT_COLUMN, match_name, to_alphanumeric
from foldwise.io.sheets.sheet import is_sample_header, read_worksheets
from foldwise.io.text.cells import Rows
from foldwise.io.text.excel import list_worksheets
from foldwise.io.text.numbers import is_number_like

_SAMPLE_WORKSHEET = re.compile("(?i)sample|meta|pheno|clinic|patient|subject|design")
_FEATURE_WORKSHEET = re.compile("(?i)feature|peak|metabol|compound|gene|protein|tax")
_PROBE_ROWS = 100


def read_with_detected_worksheets(
    source: SourceSection, sheet_columns: Sequence[str]
) -> tuple[SourceSection, JoinedTable]:
    """Return `source` with the detected worksheet keys set, and its joined table."""
    workbook = _read_workbook(source.table)
    if len(workbook) > 1 and not source.layer:
        layer = max(workbook, key=lambda name: _estimate_numeric_cells(workbook[name]))
        source = source.model_copy(update={"layer": layer})
    value_worksheets = match_name(source.layer or "", workbook)
    other_worksheets = {
        name: rows
        for name, rows in workbook.items()
        if value_worksheets and name not in value_worksheets
    }

    is_single_file = source.samples in (None, source.table)
    candidates = other_worksheets if is_single_file else _read_workbook(source.samples)
    if is_single_file or len(candidates) > 1:
        for name in sorted(candidates, key=lambda name: not _SAMPLE_WORKSHEET.search(name)):
            has_same_header = (
                value_worksheets
                and len(set(candidates[name][0]) & set(workbook[value_worksheets[0]][0]) - {""}) > 1
            )
            if has_same_header or not _is_sample_sheet(name, candidates[name]):
                continue
            keys = {"samples": source.samples or source.table, "worksheet": name}
            try:
                joined = read_joined_table(source.model_copy(update=keys), sheet_columns, ())
            except UserError:  # it lists other samples, or none
                continue
            other_worksheets.pop(name, None)
            return _add_detected_annotation(
                source.model_copy(update=keys), joined, other_worksheets, sheet_columns
            )
    return _add_detected_annotation(
        source, read_joined_table(source, sheet_columns, ()), other_worksheets, sheet_columns
    )


def _read_workbook(path: Path | None) -> dict[str, Rows]:
    """Return the rows of each worksheet with a table; {} unless `path` has several worksheets."""
    if path is None or not path.is_file():
        return {}
    names = list_worksheets(path)
    if len(names) < 2:
        return {}
    rows_by_name, _ = read_worksheets(path, names, "data.layer")
    return rows_by_name


def _estimate_numeric_cells(rows: Rows) -> float:
    """Estimate the number of numeric cells from the first rows."""
    probe_rows = rows[:_PROBE_ROWS]
    numeric_count = sum(is_number_like(cell) for row in probe_rows for cell in row)
    return numeric_count * len(rows) / len(probe_rows)


def _is_sample_sheet(name: str, rows: Rows) -> bool:
    """Return True for a sample sheet, but not for a second value table (another ion mode)."""
    cell_count = len(rows) * len(rows[0])
    if _FEATURE_WORKSHEET.search(name) or _estimate_numeric_cells(rows) > 0.8 * cell_count:
        return False
    has_ids = any(
        is_sample_header(cell) or SUBJECT_COLUMN.fullmatch(to_alphanumeric(cell))
        for cell in rows[0]
    )
    return has_ids or bool(_SAMPLE_WORKSHEET.search(name))


def _add_detected_annotation(
    source: SourceSection,
    joined: JoinedTable,
    other_worksheets: dict[str, Rows],
    sheet_columns: Sequence[str],
) -> tuple[SourceSection, JoinedTable]:
    features = set(joined.table.features)
    for name, rows in other_worksheets.items():
        if _is_feature_annotation(rows, features):
            keys = {"annotation": source.table, "annotation_worksheet": name}
            source = source.model_copy(update=keys)
            return source, read_joined_table(source, sheet_columns, ())
    return source, joined


def _is_feature_annotation(rows: Rows, features: Collection[str]) -> bool:
    """Return True if one column lists most of `features` and another contains text."""
    columns = list(zip(*rows[1:], strict=True))
    text_columns = [
        cells for cells in columns if not all(is_number_like(cell) or not cell for cell in cells)
    ]
    id_columns = [cells for cells in columns if 2 * len(set(cells) & set(features)) > len(features)]
    return bool(id_columns) and any(cells is not id_columns[0] for cells in text_columns)
