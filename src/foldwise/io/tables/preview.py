"""Classify a column from the preview rows of a file."""

import re

from foldwise.io.names import is_missing, normalize_name
from foldwise.io.table import ReadOptions
from foldwise.io.tables.metadata_columns import is_metadata_name
from foldwise.io.text.cells import Rows
from foldwise.io.text.numbers import is_number_like


def get_nonmissing_cells(preview: Rows, column_index: int) -> list[str]:
    return [
        row[column_index]
        for row in preview
        if column_index < len(row) and not is_missing(row[column_index])
    ]


def is_text_column(preview: Rows, column_index: int) -> bool:
    """Return True if at most 10% of the cells are numeric. Text in any other column is an error."""
    cells = get_nonmissing_cells(preview, column_index)
    return bool(cells) and sum(map(is_number_like, cells)) <= 0.1 * len(cells)


def is_in_series(name: str, names: list[str]) -> bool:
    """Return True if another of `names` differs from `name` only in its digits, like S1 and S2."""
    stems = [re.sub(r"\d+", "0", other_name) for other_name in names[:50]]
    return stems.count(re.sub(r"\d+", "0", name)) > 1


def is_sheet_column(name: str) -> bool:
    """Return True for a metadata name, or a leading underscore (OmicLearn's convention)."""
    return name.startswith("_") or is_metadata_name(name)


def is_sample_metadata(
    header: list[str], preview: Rows, column_index: int, options: ReadOptions
) -> bool:
    """Return True if the column implies that rows are samples and the table embeds its sheet."""
    if normalize_name(header[column_index]) in options.sheet_columns:
        return True
    if not (is_sheet_column(header[column_index]) and is_text_column(preview, column_index)):
        return False
    return "phylum" not in map(normalize_name, header)  # `Class` is also a rank
