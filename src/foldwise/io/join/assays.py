"""Concatenate several tables of the same samples column-wise, into one table and one AnnData."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from foldwise.config.names import OMICS, get_assay_name, merge_assay_findings
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.join.selection import sort_features_by_id
from foldwise.io.join.sheet import report_samples_without_data
from foldwise.io.names import SUBJECT_COLUMN, match_name, to_alphanumeric
from foldwise.io.sheets.labels import normalize_label
from foldwise.io.sheets.sheet import is_sample_header
from foldwise.io.table import Table, build_text_frame
from foldwise.io.tables.read import get_table_metadata, to_anndata

_HAS_TABLE_KEY = "measured"
_WITHOUT_DATA_CODE = "samples-without-data"


@dataclass(frozen=True)
class CombinedTables:
    """The tables of a study or a cohort, concatenated.

    A sample has NaN in a table that it lacks.
    """

    table: Table
    column_order: list[int]
    """Column indices sorted by table, then by feature name."""
    metadata: dict[str, dict[str, str]]
    """How each table was read, by table name."""
    has_table: Array | None = None
    """A mask of shape (samples, tables); None if the study has a single unnamed table."""

    def to_anndata(self, row_indices: Array) -> tuple[AnnData, pd.DataFrame]:
        """Return the AnnData and the sheet of the samples at `row_indices`."""
        table = self.table.take(row_indices, self.column_order)
        adata = to_anndata(table)
        if self.has_table is None:
            adata.uns.update(self.metadata[OMICS])
        else:
            adata.uns = {"assays": json.dumps(self.metadata)}
            adata.obsm[_HAS_TABLE_KEY] = self.has_table[row_indices]
        return adata, table.obs


def split_tables(adata: AnnData) -> dict[str, AnnData]:
    """Return each table of `adata` by name, restricted to the samples that have it."""
    if "assays" not in adata.uns:
        return {OMICS: adata}
    tables = {}
    for index, (name, metadata) in enumerate(json.loads(adata.uns["assays"]).items()):
        row_mask = np.asarray(adata.obsm[_HAS_TABLE_KEY])[:, index]
        column_mask = (adata.var["assay"] == name).to_numpy()
        var = build_text_frame(
            adata.var["feature"][column_mask], {"label": adata.var["label"][column_mask]}
        )
        values = get_matrix(adata)[np.ix_(row_mask, column_mask)]
        tables[name] = AnnData(values, build_text_frame(adata.obs_names[row_mask]), var, metadata)
    return tables


def wrap_single_table(table: Table, read_as: Mapping[str, str]) -> CombinedTables:
    return CombinedTables(
        table, sort_features_by_id(table), {OMICS: get_table_metadata(table) | dict(read_as)}
    )


def combine_tables(
    tables: Mapping[str, Table],
    read_as: Mapping[str, Mapping[str, str]],
    outcome_columns: list[str],
) -> CombinedTables:
    """Concatenate `tables` over the union of their samples.

    Sheets must agree in `outcome_columns`.
    """
    _validate_distinct_tables(tables)
    tables = _unify_sample_ids(tables)
    sheet = _merge_sheets(tables, outcome_columns)
    has_table = np.column_stack([sheet.index.isin(table.obs.index) for table in tables.values()])
    feature_count = sum(len(table.var) for table in tables.values())
    values = np.full((len(sheet), feature_count), np.nan, np.float32)
    var_frames, start = [], 0
    for name, table in tables.items():
        table = table.take(columns=sort_features_by_id(table))
        row_indices = sheet.index.get_indexer(table.obs.index)
        values[row_indices, start : start + len(table.var)] = table.values
        start += len(table.var)
        annotations = {"assay": [name] * len(table.var), "feature": table.features}
        ids = (f"{name}:{feature}" for feature in table.features)
        var_frames.append(build_text_frame(ids, annotations | {"label": table.var["label"]}))
    findings = _merge_findings(tables)
    first_table = next(iter(tables.values()))
    joined = Table(first_table.path, values, sheet, pd.concat(var_frames), findings=tuple(findings))
    metadata = {
        name: get_table_metadata(table) | dict(read_as[name]) for name, table in tables.items()
    }
    return CombinedTables(joined, list(range(start)), metadata, has_table)


def _merge_findings(tables: Mapping[str, Table]) -> list[Finding]:
    """Merge the tables' findings. A sample is reported as excluded only if every table lacks it."""
    absent_ids, other_findings = [], {}
    for name, table in tables.items():
        absent_ids.append(
            {
                id
                for finding in table.findings
                if finding.code == _WITHOUT_DATA_CODE
                for id in finding.names
            }
        )
        other_findings[name] = [
            finding for finding in table.findings if finding.code != _WITHOUT_DATA_CODE
        ]
    findings = merge_assay_findings(other_findings)
    return findings + report_samples_without_data(
        set.intersection(*absent_ids), "Every table lacks"
    )


def _validate_distinct_tables(tables: Mapping[str, Table]) -> None:
    for (name, table), (other_name, other) in combinations(tables.items(), 2):
        is_same_source = (table.path, table.layer) == (other.path, other.layer)
        if is_same_source and table.features == other.features:
            raise UserError(
                f"data: '{name}' and '{other_name}' would be the same table of {table.path.name}. "
                "Give each a different `table`, `layer` or `rank`."
            )


def _unify_sample_ids(tables: Mapping[str, Table]) -> Mapping[str, Table]:
    """Re-index the tables by a common column if the sheet has an id column for each assay."""
    sheets = [table.obs for table in tables.values()]
    id_columns = [
        {name for name in sheet if (sheet[name] == sheet.index).all()} for sheet in sheets
    ]
    if all(id_columns) and not set.intersection(*id_columns):
        for name in sheets[0]:
            is_candidate = name == sheets[0].columns[0] or is_sample_header(name)
            is_candidate |= bool(SUBJECT_COLUMN.fullmatch(to_alphanumeric(name)))
            if is_candidate and all(_is_unique_id_column(sheet, name) for sheet in sheets):
                return {
                    key: replace(
                        table, obs=build_text_frame(table.obs[name], dict(table.obs.items()))
                    )
                    for key, table in tables.items()
                }
    return tables


def _is_unique_id_column(sheet: pd.DataFrame, column: str) -> bool:
    return column in sheet and sheet[column].is_unique and bool((sheet[column] != "").all())


def _merge_sheets(tables: Mapping[str, Table], outcome_columns: list[str]) -> pd.DataFrame:
    """Merge the tables' sheets. Each cell comes from the first sheet in which it is non-empty."""
    ids = build_text_frame(
        sorted({sample for table in tables.values() for sample in table.samples})
    ).index
    columns: dict[str, Array] = {}
    for table_name, table in tables.items():
        for name, series in table.obs.reindex(ids, fill_value="").items():
            name = next(iter(match_name(name, columns)), name)
            cells = series.to_numpy(object)
            merged_cells = columns.setdefault(name, cells)
            if match_name(name, outcome_columns):
                _validate_equal_labels(
                    ids,
                    merged_cells,
                    cells,
                    f"'{name}' differs in the sheet of {table_name}",
                )
            columns[name] = np.where(merged_cells == "", cells, merged_cells)
    return build_text_frame(ids, columns)


def _validate_equal_labels(
    ids: pd.Index, expected_cells: Array, cells: Array, problem: str
) -> None:
    row_indices = np.flatnonzero((expected_cells != cells) & (expected_cells != "") & (cells != ""))
    if conflicting_ids := [
        ids[row]
        for row in row_indices
        if normalize_label(expected_cells[row]) != normalize_label(cells[row])
    ]:
        raise UserError(
            f"data.assays: for {format_examples(conflicting_ids)}, {problem}. Use one sheet."
        )


def validate_sample_overlap(tables: CombinedTables) -> None:
    """Reject an assay with no sample in common with the others, which suggests mismatched ids."""
    if tables.has_table is None:
        return
    assays = np.array([get_assay_name(name) for name in tables.metadata])
    for assay in dict.fromkeys(assays):
        has_assay, has_other_assay = (
            tables.has_table[:, mask].any(axis=1) for mask in (assays == assay, assays != assay)
        )
        if has_other_assay.any() and not (has_assay & has_other_assay).any():
            raise UserError(
                f"data.assays: no sample of '{assay}' has another assay. Use the same sample ids "
                "in all tables, or one sheet row per sample with an id column for each assay."
            )
