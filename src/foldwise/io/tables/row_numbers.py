"""Replace a table's row numbers with the column that contains the real ids."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from foldwise.core.findings import Finding
from foldwise.io.names import FEATURE_COLUMN, is_id_header, normalize_name, to_alphanumeric
from foldwise.io.sheets.ids import are_plain_integers, is_row_numbering, match_ids
from foldwise.io.sheets.sheet import is_sample_header
from foldwise.io.table import ReadOptions, Table, build_text_frame
from foldwise.io.tables.features import LABEL_COLUMN
from foldwise.io.tables.id_column import ROW_NUMBER_HEADER
from foldwise.io.text.numbers import is_number_like

_AUTO_NUMBERING_FORMATS = ("table", "h5ad", "h5mu", "r")
"""The formats in which pandas, anndata and R write row numbers where no ids were set."""


def replace_row_numbers(table: Table, options: ReadOptions) -> Table:
    """Return `table` with each unnamed axis of row numbers indexed by its id column, if any."""
    if table.format not in _AUTO_NUMBERING_FORMATS or table.aggregation:
        return table
    is_unnamed = ROW_NUMBER_HEADER.fullmatch(to_alphanumeric(table.id_header))
    names = []
    if is_unnamed and (name := _find_real_ids(table.obs, options)):
        table = replace(table, obs=_index_by_column(table.obs, name), id_header=name)
        names.append(name)
    if name := _find_real_ids(table.var, options):
        table = replace(table, var=_index_by_column(table.var, name))
        names.append(name)
    return table.add_findings(
        Finding("table-layout", "note", f"Read '{name}' as the ids, instead of the row numbers.")
        for name in names
    )


def _index_by_column(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    return build_text_frame(frame[name], dict(frame.items()))


def _find_real_ids(frame: pd.DataFrame, options: ReadOptions) -> str | None:
    """Return the column of `frame` that should replace its index, or None."""
    if frame.columns.empty or not are_plain_integers(ids := frame.index.tolist()):
        return None
    columns = {
        name: frame[name].tolist()
        for name in sorted(frame, key=lambda name: not is_sample_header(name))
        if frame[name].nunique() > 0.9 * len(ids)
        and (is_id_header(name) or not is_number_like(frame[name].iloc[0]))
    }
    # Sparse numbers may be real ids, such as Entrez ids, or remain from a much larger table.
    is_dense = is_row_numbering(ids)
    expected_features = sorted(options.feature_ids) if options.is_cohort else []
    for expected_ids in [*options.sample_ids, expected_features]:
        counts = {name: _count_matches(cells, expected_ids) for name, cells in columns.items()}
        best_name = max(counts, key=counts.__getitem__, default=None)
        if best_name is None or 2 * counts[best_name] <= min(len(ids), len(expected_ids)):
            continue
        if is_dense or counts[best_name] > _count_matches(ids, expected_ids):
            return best_name
    for name, cells in columns.items():
        key = to_alphanumeric(name)
        if is_sample_header(name) and is_dense and not options.sample_ids and frame[name].is_unique:
            return name
        # `target` and `protein` also name outcomes.
        is_variable = is_number_like(cells[0]) or normalize_name(name) in options.sheet_columns
        is_feature_id = FEATURE_COLUMN.fullmatch(key) and not is_variable
        if is_feature_id and (is_dense or not LABEL_COLUMN.fullmatch(key)):
            return None if set(ids).intersection(expected_features) else name
    return None


def _count_matches(ids: Sequence[str], expected_ids: Sequence[str]) -> int:
    return len(match_ids(ids, expected_ids))
