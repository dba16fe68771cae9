"""Merge the rows of a sheet that repeat a sample, as a database export has one per treatment."""

from collections.abc import Sequence
from pathlib import Path

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.io.names import (
    SUBJECT_COLUMN,
    find_duplicates,
    is_missing,
    match_name,
    normalize_name,
    to_alphanumeric,
)
from foldwise.io.sheets.sheet import Columns, is_sample_header


def merge_repeated_rows(
    columns: Columns, id_column: str, used_columns: Sequence[str], path: Path
) -> tuple[Columns, list[Finding]]:
    """Return `columns` with one row per id, without the columns that differ within an id.

    Raises `UserError` if such a column is in `used_columns`, or identifies samples or subjects.
    """
    ids = columns[id_column]
    repeated_ids = find_duplicates(filter(None, ids))
    if not repeated_ids:
        return columns, []
    indices_by_id: dict[str, list[int]] = {id: [] for id in repeated_ids}
    retained_indices = []
    for index, id in enumerate(ids):
        if not indices_by_id.get(id):
            retained_indices.append(index)
        if id in indices_by_id:
            indices_by_id[id].append(index)

    merged_columns, varying_columns = {}, []
    for name, cells in columns.items():
        merged_cells, conflicting_ids = _merge_cells(cells, indices_by_id)
        if not conflicting_ids:
            merged_columns[name] = [merged_cells[index] for index in retained_indices]
        elif _is_required(name, used_columns):
            raise UserError(
                f"{path}: column '{id_column}' repeats the sample id "
                f"{format_examples(conflicting_ids)}, with different values of '{name}'. Give "
                "each sample one row, select rows with `data.where`, or set `data.id_column` to "
                "the id column."
            )
        else:
            varying_columns.append(name)
    text = f"Merged the repeated rows of {format_count(len(repeated_ids), 'sample')} in the sheet"
    if not varying_columns:
        return merged_columns, [Finding("rows-merged", "note", text, repeated_ids)]
    text += f", and dropped {format_count(len(varying_columns), 'column')} in which they differ"
    return merged_columns, [Finding("rows-merged", "note", text, sorted(varying_columns))]


def _merge_cells(
    cells: list[str], indices_by_id: dict[str, list[int]]
) -> tuple[list[str], list[str]]:
    """Return `cells` with each id's value in its first row, and the ids with several values."""
    merged_cells, conflicting_ids = list(cells), []
    for id, indices in indices_by_id.items():
        values = {cells[index] for index in indices if not is_missing(cells[index])}
        if len(set(map(normalize_name, values))) > 1:
            conflicting_ids.append(id)
        elif values:
            merged_cells[indices[0]] = min(values)
    return merged_cells, conflicting_ids


def _is_required(name: str, used_columns: Sequence[str]) -> bool:
    is_id = is_sample_header(name) or SUBJECT_COLUMN.fullmatch(to_alphanumeric(name))
    return bool(is_id or match_name(name, used_columns))
