"""Group a table's rows for `data.sum_by`, and derive the sheet of the groups, such as donors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.io.join.sheet import Sheet, join_sheet
from foldwise.io.join.where import Where, evaluate_where
from foldwise.io.names import find_duplicates, match_name, normalize_name, resolve_name
from foldwise.io.sheets.labels import unify_spellings
from foldwise.io.sheets.sheet import to_text_cells
from foldwise.io.table import Aggregation, RowGroups, Table, build_findings, build_text_frame

ROW_COUNT_COLUMN = "rows summed"
_MAX_SPELLINGS = 10
"""A column with more distinct values than this per group varies in more than spelling."""


class MissingGroupColumnError(UserError):
    """An external cohort lacks the study's `sum_by` column."""


@dataclass(frozen=True)
class RowGrouper:
    """Assigns a table's rows to the groups of `data.sum_by`."""

    group_column: str
    is_inherited: bool
    """True if `group_column` comes from the study, so an external cohort may lack it."""
    where: Where
    inherited_where: Where
    """The study's filter on rows within a group, which also applies to an external cohort."""
    sheet_columns: Sequence[str]
    """The columns that must be constant within each group."""
    kind: str | None
    sheet: Sheet | None

    def group_rows(self, table: Table) -> RowGroups:
        """Return the row groups.

        `table.obs` may have any dtype: a million rows are too large as text.
        """
        kind = self.kind or table.kind
        if kind not in (None, *COMPOSITIONAL_KINDS):
            raise UserError(
                f"data.sum_by: only counts and abundances can be summed, but the kind is {kind}. "
                "To keep replicates in one fold, set `split.group` to their column."
            )
        is_listed, group_sheet = np.ones(len(table.obs), bool), self.sheet
        if self.sheet and self._is_row_sheet(self.sheet, table):
            table, is_listed = _join_row_sheet(table, self.sheet)
            group_sheet = None
        if self.is_inherited and not match_name(self.group_column, table.obs):
            raise MissingGroupColumnError
        group_column = resolve_name(
            self.group_column, table.obs, "data.sum_by", f"a column of {table.path.name}"
        )
        cells = to_text_cells(table.obs[group_column])
        ids = np.array(unify_spellings(cells), object)
        codes, group_ids = pd.factorize(ids, sort=True)
        has_group = is_listed & (ids != "")

        where, sheet_filter, findings = self._split_filters(table, group_sheet)
        is_retained, row_filter = has_group, {}
        for name, values in where.items():
            columns = {
                column: to_text_cells(table.obs[column]) for column in match_name(name, table.obs)
            }
            filter_columns = columns or {column: [] for column in table.obs}
            is_match = evaluate_where(filter_columns, {name: values}, table.path, len(ids))
            if np.intersect1d(codes[has_group & is_match], codes[has_group & ~is_match]).size:
                row_filter[name] = list(values)
            is_retained = is_retained & is_match
        if not is_retained.any():
            raise UserError(
                f"data.sum_by: no row that `where` selects has a value in '{group_column}'."
            )

        present_codes, group_sizes = np.unique(codes[is_retained], return_counts=True)
        empty_groups = set(group_ids) - {"", *group_ids[present_codes]}
        codes = np.where(is_retained, present_codes.searchsorted(codes), -1)
        obs, varying_columns = self._aggregate_columns(
            table.obs, codes, group_ids[present_codes].tolist(), group_sheet
        )
        obs[group_column] = group_ids[present_codes]
        obs[ROW_COUNT_COLUMN] = list(map(str, group_sizes))
        findings += _report_exclusions(
            group_column, int((~has_group).sum()), empty_groups, varying_columns
        )
        spellings = (
            set(cells) - set(group_ids) - {cells[index] for index in np.flatnonzero(ids == "")}
        )
        findings += build_findings(
            "spellings-merged", spellings, "other spelling", f"Merged {{}} of {group_column}"
        )
        aggregation = Aggregation(
            group_column, row_filter, None if group_sheet is None else sheet_filter
        )
        return RowGroups(
            table.add_findings(findings),
            codes,
            build_text_frame(group_ids[present_codes], obs),
            kind,
            aggregation,
        )

    def _is_row_sheet(self, sheet: Sheet, table: Table) -> bool:
        """Return True if `sheet` has one row per table row, rather than one per group."""
        ids = table.obs.index
        match_count = max(ids.isin(sheet.columns[name]).sum() for name in sheet.id_candidates)
        lists_most_rows = bool(2 * match_count > len(ids))
        if sheet.is_inherited:
            return lists_most_rows and not match_name(self.sheet_columns[0], table.obs)
        if lists_most_rows or not match_name(self.group_column, table.obs):
            return True
        # A sheet of groups has each group only once.
        group_columns = match_name(self.group_column, sheet.columns)
        if not group_columns:
            return False
        return bool(find_duplicates(filter(None, sheet.columns[group_columns[0]])))

    def _split_filters(
        self, table: Table, group_sheet: Sheet | None
    ) -> tuple[Where, Where, list[Finding]]:
        """Return the filter on the table's rows, the filter on `group_sheet`, and findings."""
        sheet_filter = {
            name: values
            for name, values in self.where.items()
            if group_sheet and not match_name(name, table.obs)
        }
        where = {name: values for name, values in self.where.items() if name not in sheet_filter}
        absent_columns = []
        for name, values in self.inherited_where.items():
            if not match_name(name, table.obs):
                absent_columns.append(name)
            elif not match_name(name, where):
                where[name] = values
        template = (
            "The table lacks {} by which the study filtered the rows to sum, so all rows may be "
            "summed"
        )
        return (
            where,
            sheet_filter,
            build_findings("summed-otherwise", absent_columns, "column", template, "warning"),
        )

    def _aggregate_columns(
        self, obs: pd.DataFrame, codes: Array, group_ids: list[str], group_sheet: Sheet | None
    ) -> tuple[dict[str, Sequence[str] | Array], list[str]]:
        """Return the columns that are constant within each group, and the others' names."""
        required_columns = {normalize_name(name) for name in self.sheet_columns}
        if group_sheet and not group_sheet.is_inherited:
            required_columns -= set(map(normalize_name, group_sheet.columns))
        columns: dict[str, Sequence[str] | Array] = {}
        varying_columns, is_retained = [], codes >= 0
        for name in obs:
            cells, mixed_groups = _aggregate_column(
                obs[name][is_retained], codes[is_retained], len(group_ids)
            )
            if not len(mixed_groups):
                columns[name] = cells
            elif normalize_name(name) in required_columns:
                raise UserError(
                    f"data.sum_by: '{name}' differs among the rows of "
                    f"{format_examples([group_ids[index] for index in mixed_groups], 3)}; "
                    "expected one value per group. Sum by a sample column and set `split.group` "
                    "to the donor column, or select rows with `data.where`."
                )
            else:
                varying_columns.append(name)
        return columns, varying_columns


def _join_row_sheet(table: Table, sheet: Sheet) -> tuple[Table, Array]:
    """Return `table` with the columns of `sheet` prepended, and a mask of the listed rows."""
    ids = table.obs.index.astype(str)
    if ids.has_duplicates:
        raise UserError(
            f"{table.path}: repeats the id {format_examples(find_duplicates(ids))}, so its rows "
            f"cannot be matched to {sheet.path.name}. Give each row a unique id."
        )
    # Id repair is slow on a million ids, and unnecessary if a column matches most exactly.
    for name in sheet.id_candidates:
        if 2 * ids.isin(sheet.columns[name]).sum() > min(len(ids), len(sheet.columns[name])):
            sheet = replace(sheet, id_candidates=[name])
            break
    joined = join_sheet(replace(table, obs=build_text_frame(ids)), sheet, {})
    table_only_obs = table.obs[[name for name in table.obs if not match_name(name, sheet.columns)]]
    obs = pd.concat([joined.table.obs, table_only_obs.set_axis(joined.table.obs.index)], axis=1)
    return replace(joined.table, obs=obs), joined.is_listed


def _aggregate_column(
    column: pd.Series, group_codes: Array, group_count: int
) -> tuple[Array, Array]:
    """Return each group's value, and the indices of groups with several.

    Missing values are ignored.
    """
    codes, levels = pd.factorize(column)
    cells = np.full(group_count, "", object)
    if len(levels) <= _MAX_SPELLINGS * group_count:
        spellings = [cell or None for cell in unify_spellings(to_text_cells(pd.Series(levels)))]
        merged_codes, levels = pd.factorize(np.array([*spellings, None], object))
        codes = merged_codes[codes]
    is_observed = codes >= 0
    code_by_group = np.full(group_count, -1)
    code_by_group[group_codes[is_observed]] = codes[is_observed]
    mixed_groups = np.unique(group_codes[is_observed & (codes != code_by_group[group_codes])])
    if not len(mixed_groups):
        cells[code_by_group >= 0] = levels[code_by_group[code_by_group >= 0]]
    return cells, mixed_groups


def summarize_groups(table: Table, group_column: str) -> Finding:
    group_sizes = table.obs[ROW_COUNT_COLUMN].to_numpy(int)
    message = (
        f"Summed {format_count(int(group_sizes.sum()), 'row')} by {group_column}, to "
        f"{format_count(len(group_sizes), 'sample')} of {group_sizes.min():,} to "
        f"{group_sizes.max():,} rows."
    )
    return Finding("rows-summed", "note", message)


def _report_exclusions(
    group_column: str, unassigned_count: int, empty_groups: set[str], varying_columns: list[str]
) -> list[Finding]:
    findings = []
    if unassigned_count:
        text = (
            f"Excluded {format_count(unassigned_count, 'row')} with no {group_column}, or that "
            "the sheet lacks."
        )
        findings.append(Finding("samples-left-out", "note", text))
    findings += build_findings(
        "samples-left-out", empty_groups, "sample", "Excluded {} with no row to sum"
    )
    text = f"Dropped {{}} of the sheet for varying within one {group_column}"
    return findings + build_findings("rows-summed", varying_columns, "column", text)
