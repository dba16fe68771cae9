"""A cohort's `columns`: its own names for the study's sheet columns."""

from collections.abc import Iterable, Mapping

import pandas as pd

from foldwise.config.data import RowSelection, SourceSection
from foldwise.io.names import match_name, resolve_name
from foldwise.io.table import build_text_frame

type ColumnNames = Mapping[str, str]
"""The cohort's name for each of the study's names."""


def get_cohort_name(study_name: str, columns: ColumnNames) -> str:
    """Return the cohort's name for the study's column `study_name`."""
    matches = match_name(study_name, columns)
    return columns[matches[0]] if matches else study_name


def add_verified_names(source: SourceSection, columns: ColumnNames) -> SourceSection:
    """Return `source` with its `verified_columns` under the study's names too."""
    verified = source.verified_columns
    names = [name for name, cohort_name in columns.items() if match_name(cohort_name, verified)]
    return source.model_copy(update={"verified_columns": [*verified, *names]})


def translate_row_selection(selection: RowSelection, columns: ColumnNames) -> RowSelection:
    """Return the study's `selection` with the cohort's names for its columns."""
    return RowSelection(
        sum_by=selection.sum_by and get_cohort_name(selection.sum_by, columns),
        where={get_cohort_name(name, columns): cells for name, cells in selection.where.items()},
        qc={get_cohort_name(name, columns): cells for name, cells in selection.qc.items()},
    )


def rename_columns(sheet: pd.DataFrame, columns: ColumnNames) -> pd.DataFrame:
    """Return `sheet` with a copy of each of `columns` that it has, under the study's name.

    A column that already has that name means something else, and is removed. The originals stay,
    because the cohort's other keys may name them.
    """
    if not columns:
        return sheet
    cells_by_name = {str(name): sheet[name] for name in sheet if not match_name(str(name), columns)}
    for study_name, cohort_name in columns.items():
        if match_name(cohort_name, sheet):
            key = f"columns.{study_name}"
            cells_by_name[study_name] = sheet[resolve_name(cohort_name, sheet, key, "a column")]
    return build_text_frame(sheet.index, cells_by_name)


def validate_cohort_names(columns: ColumnNames, sheet_columns: Iterable[str]) -> None:
    """Raise if one of the cohort's names in `columns` is not among its `sheet_columns`."""
    distinct_columns = list(dict.fromkeys(sheet_columns))
    for study_name, cohort_name in columns.items():
        if not match_name(cohort_name, distinct_columns):
            key = f"columns.{study_name}"
            resolve_name(cohort_name, distinct_columns, key, "a column of the new samples' sheet")
