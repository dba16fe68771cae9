"""Join a table to its sample sheet by id, never by position."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.io.join.id_column import match_samples
from foldwise.io.join.repeated_rows import merge_repeated_rows
from foldwise.io.join.where import Where, evaluate_optional_where, evaluate_where
from foldwise.io.names import is_missing, match_name, normalize_name
from foldwise.io.sheets.labels import normalize_label
from foldwise.io.sheets.sheet import Columns, index_by_id
from foldwise.io.table import (
    SAMPLES_IN_ROWS,
    Table,
    assign_columns,
    build_findings,
    build_text_frame,
)


@dataclass(frozen=True)
class QCFilter:
    """The conditions that identify pooled QC samples in a sheet."""

    where: Where
    is_inherited: bool
    """True if the filter comes from the study, so an external cohort may have no QC samples."""


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: Columns
    id_column: str | None
    """The value of `data.id_column`."""
    id_candidates: list[str]
    """The columns that may contain the sample ids, most likely first."""
    is_inherited: bool
    """True for the study's sheet, which applies to a cohort only if it lists its samples."""
    qc_filter: QCFilter | None
    used_columns: Sequence[str] = ()
    """The columns that the study uses, in which a sample's repeated rows must agree."""


@dataclass(frozen=True)
class JoinedTable:
    """A table joined to its sheet, with masks over its samples."""

    table: Table
    """All samples of the table. `obs` is the sheet, indexed by the sheet's spelling of the ids."""
    sheet_path: Path
    is_listed: Array
    """True for the samples that the sheet lists."""
    is_selected: Array
    """True for the samples that satisfy `where` and are not QC samples."""
    is_qc: Array
    """True for the QC samples, regardless of `where`."""


def join_sheet(table: Table, sheet: Sheet, where: Where) -> JoinedTable:
    """Join `table` to a separate `sheet` by sample id, and evaluate `where`."""
    samples, columns, path = table.samples, sheet.columns, sheet.path
    id_column, matches, findings = match_samples(
        table, columns, sheet.id_column, sheet.id_candidates, path
    )
    if id_column in table.obs.index and id_column not in columns[id_column]:
        raise UserError(
            f"{path}: has no header; its first line starts with the sample id '{id_column}'. Add "
            "a header."
        )
    is_match = evaluate_where(columns, where, path, len(columns[id_column]))
    # An id may be duplicated in rows that `where` excludes, as in a sheet of several assays.
    selected_columns, merge_findings = merge_repeated_rows(
        {key: np.array(cells, object)[is_match].tolist() for key, cells in columns.items()},
        id_column,
        [*sheet.used_columns, *where, *(sheet.qc_filter.where if sheet.qc_filter else ())],
        path,
    )
    selected_rows = index_by_id(selected_columns, id_column, path)
    ids = [matches.get(sample, sample) for sample in samples]
    row_indices = selected_rows.index.get_indexer(pd.Index(ids, dtype=str))
    obs = {
        key: np.append(selected_rows[key].to_numpy(object), "")[row_indices]
        for key in selected_rows
    }
    obs |= {key: table.obs[key] for key in table.obs if not match_name(key, selected_rows)}
    repairs = [f"{sample} = {id}" for sample, id in matches.items() if sample != id]
    findings += [
        *merge_findings,
        *build_findings(
            "ids-repaired", repairs, "sample id", "Matched {} to the sheet after repair"
        ),
        *report_samples_without_data(set(selected_rows.index) - set(ids)),
    ]
    if unnamed_count := selected_columns[id_column].count(""):
        message = f"Excluded {unnamed_count:,} of the sheet's rows for having no id."
        findings.append(Finding("samples-left-out", "note", message))
    is_listed = np.array([sample in matches for sample in samples])
    table = replace(table, obs=build_text_frame(ids, obs)).add_findings(findings)
    is_selected = row_indices >= 0 if where else np.ones(len(ids), bool)
    is_qc = np.zeros(len(ids), bool)
    if sheet.qc_filter:
        is_qc_row = _flag_qc_rows(columns, sheet.qc_filter, path, len(is_match))
        is_qc = table.obs.index.isin(np.array(columns[id_column], object)[is_qc_row])
    table = _drop_sheet_copies(table, list(selected_rows))
    return _report_where_exclusions(
        JoinedTable(table, path, is_listed, is_selected & ~is_qc, is_qc), where
    )


def report_samples_without_data(
    ids: Iterable[str], message_prefix: str = "The table lacks"
) -> list[Finding]:
    return build_findings(
        "samples-without-data", ids, "sample", f"{message_prefix} {{}} of the sheet"
    )


def join_embedded_sheet(table: Table, where: Where, qc_filter: QCFilter | None) -> JoinedTable:
    """Evaluate `where` and `qc_filter` on the sheet that `table` embeds in `obs`."""
    if (
        table.orientation == SAMPLES_IN_ROWS
        and table.id_header
        and table.id_header not in table.obs
    ):
        table = replace(table, obs=assign_columns(table.obs, {table.id_header: table.samples}))
    columns = {name: table.obs[name].tolist() for name in table.obs}
    row_count = len(table.obs)
    is_qc = np.zeros(row_count, bool)
    if qc_filter:
        is_qc = _flag_qc_rows(columns, qc_filter, table.path, row_count)
    is_selected = evaluate_where(columns, where, table.path, row_count) & ~is_qc
    return _report_where_exclusions(
        JoinedTable(table, table.path, np.ones(row_count, bool), is_selected, is_qc), where
    )


def _flag_qc_rows(columns: Columns, qc_filter: QCFilter, path: Path, row_count: int) -> Array:
    if qc_filter.is_inherited:
        return evaluate_optional_where(columns, qc_filter.where, row_count)
    return evaluate_where(columns, qc_filter.where, path, row_count, "data.qc.where")


def _report_where_exclusions(joined: JoinedTable, where: Where) -> JoinedTable:
    obs = joined.table.obs
    excluded_ids = obs.index[joined.is_listed & ~joined.is_selected & ~joined.is_qc]
    findings = build_findings("samples-left-out", excluded_ids, "sample", "Excluded {} by `where`")
    findings += build_findings(
        "samples-left-out", obs.index[joined.is_qc], "QC sample", "Excluded {}"
    )
    for name, values in where.items():
        spellings = set(obs[match_name(name, obs)[0]][joined.is_selected]) - set(values)
        findings += build_findings(
            "spellings-merged", spellings, "other spelling", f"`where` also matched {{}} of {name}"
        )
    return replace(joined, table=joined.table.add_findings(findings))


def _drop_sheet_copies(table: Table, sheet_columns: list[str]) -> Table:
    """Drop features that duplicate a sheet column.

    A feature with only the same name is retained.
    """
    column_by_key = {normalize_name(name): name for name in sheet_columns}
    copies: list[str] = []
    name_collisions: list[str] = []
    for index, feature in enumerate(table.features):
        if name := column_by_key.get(feature.casefold()):
            cell_values = zip(table.obs[name], table.values[:, index], strict=True)
            pairs = {
                (normalize_label(cell), x)
                for cell, x in cell_values
                if not (np.isnan(x) or is_missing(cell))
            }
            is_one_to_one = len(pairs) == len(dict(pairs)) == len({x for _, x in pairs})
            if is_one_to_one:
                copies.append(feature)
            else:
                name_collisions.append(feature)
    dropped_template = "Dropped {} of the table for duplicating a column of the sheet"
    retained_template = "Kept {} named like a column of the sheet"
    return table.filter_features(~table.var.index.isin(copies)).add_findings(
        build_findings("features-left-out", copies, "feature", dropped_template)
        + build_findings(
            "features-suspect", name_collisions, "feature", retained_template, "warning"
        )
    )
