"""Evaluate `where` conditions on the rows of a sheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, suggest_name
from foldwise.io.names import match_name, resolve_name
from foldwise.io.sheets.labels import normalize_label
from foldwise.io.sheets.sheet import Columns

type Where = Mapping[str, Sequence[str]]


def evaluate_where(
    columns: Columns, where: Where, path: Path, row_count: int, key: str = "data.where"
) -> Array:
    """Return a mask of the rows that satisfy `where`.

    An absent column or value, or an empty selection, raises `UserError` for the study key `key`.
    """
    is_selected = np.ones(row_count, bool)
    for name, values in where.items():
        cells = columns[resolve_name(name, columns, key, f"a column of {path.name}")]
        keys = set(map(normalize_label, set(cells)))
        for value in values:
            if normalize_label(value) not in keys:
                hint = suggest_name(value, sorted(set(cells)))
                raise UserError(f"{key}: no row of {path.name} has {name} '{value}'. {hint}")
        is_selected &= match_cells(cells, values)
    if not is_selected.any():
        raise UserError(
            f"{key}: no row of {path.name} meets all the conditions. Remove or relax a condition."
        )
    return is_selected


def evaluate_optional_where(columns: Columns, where: Where, row_count: int) -> Array:
    """Return a mask of the rows that satisfy `where`; all False if the sheet lacks a column."""
    is_selected = np.ones(row_count, bool)
    for name, values in where.items():
        matches = match_name(name, columns)
        is_selected &= match_cells(columns[matches[0]], values) if matches else False
    return is_selected


def match_cells(cells: Sequence[str], values: Sequence[str]) -> Array:
    """Return a mask of the `cells` that equal one of `values` after `normalize_label`."""
    expected_keys = set(map(normalize_label, values))
    spellings = {cell for cell in set(cells) if normalize_label(cell) in expected_keys}
    return np.array([cell in spellings for cell in cells], bool)
