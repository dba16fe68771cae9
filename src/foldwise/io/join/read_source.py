"""Read one table and its sheet according to a source's study keys."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from foldwise.config.data import RowSelection, SourceSection
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.io import row_sums
from foldwise.io.join.feature_lists import list_candidate_names
from foldwise.io.join.row_grouping import MissingGroupColumnError, RowGrouper, summarize_groups
from foldwise.io.join.sheet import JoinedTable, QCFilter, Sheet, join_embedded_sheet, join_sheet
from foldwise.io.join.sources import TableSource
from foldwise.io.join.where import Where
from foldwise.io.names import match_name, normalize_name
from foldwise.io.sheets.affixes import NoCommonIdsError
from foldwise.io.sheets.ids import match_ids
from foldwise.io.sheets.sheet import (
    CLS_POSITION_COLUMN,
    rank_id_columns,
    read_columns,
    transpose_sheet,
)
from foldwise.io.table import ReadOptions, Table
from foldwise.io.tables.annotation import AnnotationMismatchError, apply_annotation
from foldwise.io.tables.read import load_table

_READ_OPTION_KEYS = {"format", "kind", "rank", "taxonomy", "orientation", "decimal", "layer"}
_READ_OPTION_KEYS |= {"annotation_worksheet", "encoding"}
_GARBLED_LABEL = re.compile(
    "(?<![A-Za-z])([À-ÿ]{3,}|[¡-ÿ]{4,})(?![A-Za-z])|Ã[¡-¿]|[A-Za-z][ƒ†‡ˆ‰Š‹ŒŽ•˜™›Ÿ][a-z]"
)
"""Cyrillic, Greek or Chinese, or an accent in UTF-8 or Mac Roman, when read as Windows-1252."""


def read_joined_table(
    source: SourceSection,
    sheet_columns: Sequence[str],
    feature_ids: Collection[str],
    study_read_as: RowSelection | None = None,
) -> JoinedTable:
    """Return the table of `source` joined to its sheet.

    `sheet_columns` lists the required sheet columns, outcome first, for a table that embeds them.
    `study_read_as` is set if and only if `source` is an external cohort.
    """
    if source.table is None:
        raise UserError("data.table: this key is required.")
    options = ReadOptions(
        **source.model_dump(include=_READ_OPTION_KEYS),
        preferred_layer=source.preferred_layer if isinstance(source, TableSource) else None,
        feature_ids=frozenset(feature_ids),
        dropped_features=frozenset(list_candidate_names(source.features.drop, source.encoding)),
        is_cohort=study_read_as is not None,
    )
    reader = _SourceReader(
        source, source.table, options, sheet_columns, study_read_as or RowSelection()
    )
    joined = _read_with_sheet(reader)
    if source.encoding is None:
        _reject_garbled_labels(joined, sheet_columns)
    return joined


def annotate_mapped_table(table: Table, source: SourceSection) -> Table:
    """Return `table` with the labels of an annotation that lists the new names of `mapping`."""
    if source.annotation is None or source.mapping is None or table.is_annotated:
        return table
    options = ReadOptions(**source.model_dump(include=_READ_OPTION_KEYS), is_cohort=True)
    try:
        return apply_annotation(table, source.annotation, options)
    except AnnotationMismatchError:
        if _is_annotation_inherited(source):
            return table
        raise


def _is_annotation_inherited(source: SourceSection) -> bool:
    return isinstance(source, TableSource) and "annotation" in source.inherited_keys


def _reject_garbled_labels(joined: JoinedTable, sheet_columns: Sequence[str]) -> None:
    obs = joined.table.obs
    for name in [match for column in sheet_columns for match in match_name(column, obs)]:
        if label := next(filter(_GARBLED_LABEL.search, obs[name]), None):
            raise UserError(
                f"{joined.sheet_path}: column '{name}' has the value '{label[:40]}', which looks "
                "like another encoding read as Windows-1252. Save the file as UTF-8, or set "
                "`data.encoding`, such as cp1251 for Cyrillic or gbk for Chinese."
            )


def _read_with_sheet(reader: _SourceReader) -> JoinedTable:
    """Join the table to its sheet, which is transposed if its header has the sample ids."""
    sheet = reader.read_sheet()
    try:
        return reader.read_joined(sheet)
    except NoCommonIdsError as error:
        assert sheet is not None
        header = list(sheet.columns)[1:]
        match_count = max(len(match_ids(header, axis)) for axis in error.axes)
        if 2 * match_count <= min(len(header), *map(len, error.axes)):
            raise
    columns = transpose_sheet(sheet.columns, sheet.path)
    candidates = rank_id_columns(columns, reader.source.id_column, sheet.path)
    joined = reader.read_joined(replace(sheet, columns=columns, id_candidates=candidates))
    message = (
        f"Read the columns of {sheet.path.name} as samples, because its header contains their ids."
    )
    return _add_finding(joined, Finding("table-layout", "note", message))


def _add_finding(joined: JoinedTable, finding: Finding) -> JoinedTable:
    return replace(joined, table=joined.table.add_findings([finding]))


@dataclass(frozen=True)
class _SourceReader:
    source: SourceSection
    path: Path
    options: ReadOptions
    sheet_columns: Sequence[str]
    study_read_as: RowSelection

    @property
    def qc_filter(self) -> QCFilter | None:
        if self.source.qc:
            return QCFilter(self.source.qc.where, is_inherited=False)
        return QCFilter(self.study_read_as.qc, is_inherited=True) if self.study_read_as.qc else None

    def read_sheet(self) -> Sheet | None:
        source, path = self.source, self.source.samples
        if path is None or (path == source.table and source.worksheet in (None, source.layer)):
            return None
        columns = read_columns(path, source.worksheet, source.encoding)
        candidates = rank_id_columns(columns, source.id_column, path)
        is_inherited = isinstance(source, TableSource) and source.is_sheet_inherited
        return Sheet(
            path,
            columns,
            source.id_column,
            candidates,
            is_inherited,
            self.qc_filter,
            used_columns=[*self.sheet_columns, *filter(None, [source.sum_by])],
        )

    def read_joined(self, sheet: Sheet | None) -> JoinedTable:
        group_column = self.source.sum_by or self.study_read_as.sum_by
        if not group_column:
            return self._read_unaggregated(sheet)
        try:
            return self._read_aggregated(group_column, sheet)
        except MissingGroupColumnError:
            message = (
                f"The study summed rows by {group_column}, but this table has no such column, so "
                "each row is scored as a sample. If the rows are cells or replicates, set "
                "`sum_by`."
            )
            return _add_finding(
                self._read_unaggregated(sheet), Finding("summed-otherwise", "warning", message)
            )

    def _read_unaggregated(self, sheet: Sheet | None) -> JoinedTable:
        if sheet is None or sheet.is_inherited:
            table = self._load_table(self._build_embedded_options(sheet))
        elif CLS_POSITION_COLUMN in sheet.columns:
            table = self._load_table(self.options)
        else:
            table = self._load_table(self._build_sheet_options(sheet))
        return self._join_table(table, sheet, self.source.where)

    def _read_aggregated(self, group_column: str, sheet: Sheet | None) -> JoinedTable:
        source, is_inherited = self.source, self.source.sum_by is None
        grouper = RowGrouper(
            group_column,
            is_inherited,
            source.where,
            self.study_read_as.where,
            self.sheet_columns,
            source.kind,
            sheet,
        )
        embedded_options = self._build_embedded_options(
            sheet, group_column, *self.study_read_as.where
        )
        embedded_options = replace(embedded_options, group_rows=grouper.group_rows)
        if sheet is None or sheet.is_inherited or not match_name(group_column, sheet.columns):
            table = self._load_table(embedded_options)
        else:
            try:
                table = self._load_table(
                    replace(self._build_sheet_options(sheet), group_rows=grouper.group_rows)
                )
            except NoCommonIdsError:  # the sheet may list groups, whose ids are a table column
                table = self._load_table(embedded_options)
        if table.aggregation is None:  # only large-matrix readers sum while reading
            row_groups = grouper.group_rows(table)
            row_table = row_groups.row_table
            table = row_groups.build_table(
                row_sums.sum_dense_rows(row_table.values, len(row_table.var), row_groups),
                row_table.var,
            )
        table = table.add_findings([summarize_groups(table, group_column)])
        assert table.aggregation is not None
        if table.aggregation.sheet_filter is None:
            return join_embedded_sheet(table, {}, None)
        return self._join_table(table, sheet, table.aggregation.sheet_filter)

    def _load_table(self, options: ReadOptions) -> Table:
        table = load_table(self.path, options)
        if self.source.annotation is None:
            return table
        try:
            return apply_annotation(table, self.source.annotation, options)
        except AnnotationMismatchError:
            if self.source.mapping or _is_annotation_inherited(self.source):
                return table  # see `annotate_mapped_table`
            raise

    def _build_embedded_options(self, sheet: Sheet | None, *extra_columns: str) -> ReadOptions:
        names = [
            *self.sheet_columns,
            *self.source.where,
            *(self.qc_filter.where if self.qc_filter else ()),
            *extra_columns,
        ]
        id_column = None if sheet else self.source.id_column
        return replace(
            self.options, sheet_columns=set(map(normalize_name, names)), id_column=id_column
        )

    def _build_sheet_options(self, sheet: Sheet) -> ReadOptions:
        return replace(
            self.options, sample_ids=[sheet.columns[name] for name in sheet.id_candidates]
        )

    def _join_table(self, table: Table, sheet: Sheet | None, where: Where) -> JoinedTable:
        if sheet is None or (sheet.is_inherited and not self._needs_inherited_sheet(sheet, table)):
            return join_embedded_sheet(table, where, self.qc_filter)
        if CLS_POSITION_COLUMN in sheet.columns:
            sheet = _assign_cls_ids(table, sheet)
        return join_sheet(table, sheet, where)

    def _needs_inherited_sheet(self, sheet: Sheet, table: Table) -> bool:
        """Return True if `table` has no outcome column and `sheet` lists most of its samples."""
        columns = [sheet.columns[name] for name in sheet.id_candidates]
        match_count = max(len(match_ids(table.samples, ids)) for ids in columns)
        return 2 * match_count > len(table.obs) and not match_name(self.sheet_columns[0], table.obs)


def _assign_cls_ids(table: Table, sheet: Sheet) -> Sheet:
    """Give a CLS sheet the ids of its GCT table by position.

    This is the only exception to joining by id.
    """
    if table.format != "gct" or len(table.obs) != len(sheet.columns[CLS_POSITION_COLUMN]):
        raise UserError(
            f"{sheet.path}: a CLS file has no ids, so it requires a GCT table with its "
            f"{len(sheet.columns[CLS_POSITION_COLUMN])} samples. Use a sheet with an id column."
        )
    columns = {"sample": table.samples, "class": sheet.columns["class"]}
    return replace(sheet, columns=columns, id_candidates=["sample"])
