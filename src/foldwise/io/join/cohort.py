"""Read an external cohort. Unlike a study, it retains unlabelled samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.data import OutcomeSection, RowSelection, SourceSection
from foldwise.config.names import OMICS, prefix_errors
from foldwise.core.arrays import Array
from foldwise.core.column_schema import OUTCOME, STATUS, TIME, ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.io.join import assays, selection
from foldwise.io.join.cohort_table import read_cohort_table
from foldwise.io.join.column_names import add_verified_names, rename_columns, validate_cohort_names
from foldwise.io.join.dataset import Dataset
from foldwise.io.join.feature_lists import list_names
from foldwise.io.join.sheet import JoinedTable
from foldwise.io.join.sources import TableSource
from foldwise.io.names import is_missing
from foldwise.io.sheets.missing_codes import blank_missing_values
from foldwise.io.sheets.outcome import build_outcome_parser, is_labelled
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.table import build_findings
from foldwise.io.tables.features import match_feature_names


def read_cohort(
    sources: Mapping[str, TableSource],
    outcome: OutcomeSection | None,
    *,
    classes: list[str],
    feature_ids: Sequence[str],
    sheet_columns: Sequence[str] = (),
    read_as: Mapping[str, str | None] | None = None,
    schemas: Sequence[ColumnSchema] = (),
) -> Dataset:
    """Return every sample of an external cohort, with its label if it has a usable one.

    `sheet_columns` lists the other required sheet columns, for a table that embeds its sheet.
    `read_as` maps each table to the study's `ReadAs` as JSON, from its dataset or its model.
    `schemas` describe the study's sheet columns. The result's sheet has the study's names for a
    source's `columns`, and its features those of its `mapping`.
    """
    outcome_columns = outcome.required_columns if outcome else []
    first_source = next(iter(sources.values()))
    inherited_codes = collect_missing_values(schemas, outcome)
    joined_by_name = {}
    for name, source in sources.items():
        study_read_as = RowSelection.model_validate_json((read_as or {}).get(name) or "{}")
        with prefix_errors(name):
            joined_by_name[name] = read_cohort_table(
                source, [*outcome_columns, *sheet_columns], feature_ids, study_read_as
            )
    cohort_columns = [str(name) for joined in joined_by_name.values() for name in joined.table.obs]
    validate_cohort_names(first_source.columns, cohort_columns)
    for name, source in sources.items():
        with prefix_errors(name):
            joined_by_name[name] = _prepare_table(joined_by_name[name], source, inherited_codes)
    if list(joined_by_name) == [OMICS]:
        joined = joined_by_name[OMICS]
        tables = assays.wrap_single_table(joined.table, {})
        is_selected = joined.is_selected
        is_listed = joined.is_listed
    else:
        selected_tables = {
            name: joined.table.take(joined.is_selected) for name, joined in joined_by_name.items()
        }
        tables = assays.combine_tables(
            selected_tables, {name: {} for name in selected_tables}, outcome_columns
        )
        unlisted_ids = {
            id
            for joined in joined_by_name.values()
            for id in joined.table.obs.index[~joined.is_listed]
        }
        is_listed = ~tables.table.obs.index.isin(unlisted_ids)
        is_selected = np.ones(len(is_listed), bool)

    row_indices = selection.sort_rows_by_id(tables.table, is_selected)
    findings = list(tables.table.findings)
    adata, sheet = tables.to_anndata(row_indices)
    values = np.full(len(row_indices), np.nan, object)
    sheet_options: dict[str, SourceSection] = {
        "": add_verified_names(first_source, first_source.columns)
    }
    if outcome:
        sheet_name = next(iter(joined_by_name.values())).sheet_path.name
        values, label_findings = _parse_labels(
            SheetReader(sheet, sheet_options),
            sheet_name,
            is_listed[row_indices],
            outcome,
            classes,
            schemas,
        )
        findings += label_findings
    return Dataset(
        adata,
        values,
        sheet,
        findings,
        sheet_options=sheet_options,
        value_columns=outcome.value_columns if outcome else [],
    )


def collect_missing_values(
    schemas: Sequence[ColumnSchema], outcome: OutcomeSection | None
) -> SourceSection:
    """Return the study's codes for a missing value, by a cohort's names for the columns."""
    codes = {schema.name: schema.missing_values for schema in schemas}
    for schema in schemas:
        if outcome and {OUTCOME, STATUS} & set(schema.roles):
            codes[outcome.column] = schema.missing_values
        if outcome and TIME in schema.roles:
            codes |= dict.fromkeys(outcome.value_columns, schema.missing_values)
    return SourceSection(missing_values=codes)


def _prepare_table(
    joined: JoinedTable, source: TableSource, inherited_codes: SourceSection
) -> JoinedTable:
    """Return `joined` with the study's column names, and without the features to drop."""
    # The cohort's codes may be listed under either name of a column.
    obs = rename_columns(blank_missing_values(joined.table.obs, source), source.columns)
    table = replace(joined.table, obs=blank_missing_values(obs, source, inherited_codes))
    if not joined.is_selected.any():
        raise UserError(f"{table.path}: contains none of the samples that `where` selects.")
    unlisted_ids = table.obs.index[~joined.is_listed & joined.is_selected]
    findings = build_findings("samples-unlabelled", unlisted_ids, "sample", "The sheet lacks {}")
    dropped_names = list_names(source.features.drop, source.encoding, table.var)
    dropped_ids = set().union(*match_feature_names(table.var, dropped_names).values())
    table = table.filter_features(~table.var.index.isin(dropped_ids))
    if not len(table.var):
        raise UserError(
            f"{table.path}: `features.drop` removes every feature. List fewer features."
        )
    unusable_by_reason = selection.flag_unusable_samples(table, source.min_depth or -np.inf)
    for reason, is_unusable in unusable_by_reason.items():
        template = f"Predictions are unreliable for {{}} {reason}"
        ids = table.obs.index
        findings += build_findings(
            "samples-empty", ids[is_unusable & joined.is_selected], "sample", template, "warning"
        )
    return replace(joined, table=table.add_findings(findings))


def _parse_labels(
    sheet: SheetReader,
    sheet_name: str,
    is_listed: Array,
    outcome: OutcomeSection,
    classes: list[str],
    schemas: Sequence[ColumnSchema],
) -> tuple[Array, list[Finding]]:
    parser = build_outcome_parser(outcome)
    schema_by_role = {role: schema for schema in schemas for role in schema.roles}
    if absent_columns := [name for name in outcome.required_columns if not sheet.has_column(name)]:
        message = f"{sheet_name} has no column '{absent_columns[0]}', so no sample has a label."
        empty_sheet = SheetReader(
            sheet.frame[[]].assign(**dict.fromkeys(outcome.required_columns, ""))
        )
        empty_labels = parser.parse_cohort_labels(empty_sheet, classes, schema_by_role)
        return empty_labels, [Finding("samples-unlabelled", "note", message)]
    values = parser.parse_cohort_labels(sheet, classes, schema_by_role)
    cells, *time_cells = (sheet.get_raw_cells(name, "outcome") for name in outcome.required_columns)
    missing_ids, unknown_labels = [], []
    for index in np.flatnonzero(~is_labelled(values) & is_listed):
        if any(is_missing(column[index]) for column in (cells, *time_cells)):
            missing_ids.append(sheet.ids[index])
        else:
            unknown_labels.append(f"{sheet.ids[index]} ({cells[index]})")
    column_names = " or ".join(outcome.columns)
    return values, [
        *build_findings(
            "samples-unlabelled", missing_ids, "sample", f"Found {{}} with no {column_names}"
        ),
        *build_findings(
            "samples-unlabelled",
            unknown_labels,
            "sample",
            "Found {} with a label that is not valid for the model",
        ),
    ]
