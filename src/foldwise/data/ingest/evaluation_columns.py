"""Read the comparators and subgroups of a study or of a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foldwise.config.comparators import ComparatorSection
from foldwise.config.ingest_config import DataSettings
from foldwise.config.names import get_assay_name
from foldwise.config.tasks import CLASSIFICATION
from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples, suggest_name
from foldwise.data.evaluation_columns import EvaluationColumns, Factor
from foldwise.data.ingest import fixed_scores
from foldwise.data.ingest.columns import read_covariate
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay, Design
from foldwise.data.splitting.levels import MAX_LEVELS, to_levels
from foldwise.io.join.dataset import Dataset
from foldwise.io.sheets.missing_codes import validate_no_missing_codes
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.weights import read_weights


def read_study_columns(
    dataset: Dataset, study: DataSettings, design: Design
) -> tuple[EvaluationColumns, list[Finding]]:
    """Return the columns of the study's samples, and the findings from reading them."""
    cells, schemas, findings = {}, {}, []
    for name, section in study.comparators.items():
        _validate_comparator(name, section, dataset, study, design.outcome)
        for column in section.covariates:
            dataset.reader.resolve_column(column, f"comparators.{name}.covariates")
            cells[column], schema, notes = read_covariate(dataset.reader, column)
            schemas[column] = schema.with_cells(cells[column], design.groups)
            if column not in study.covariates:
                findings += notes
    columns, column_findings = read_columns(dataset, study, cells, {})
    return replace(columns, schemas=list(schemas.values())), findings + column_findings


def _validate_comparator(
    name: str, section: ComparatorSection, dataset: Dataset, study: DataSettings, outcome: Outcome
) -> None:
    if section.assay:
        assays = dict.fromkeys(map(get_assay_name, dataset.tables))
        if section.assay not in assays:
            hint = suggest_name(section.assay, assays)
            raise UserError(f"comparators.{name}.assay: there is no '{section.assay}'. {hint}")
    if not section.is_fixed or outcome.task.name != CLASSIFICATION:
        return
    if len(outcome.classes) > 2:
        raise UserError(
            f"comparators.{name}: one score cannot rank {len(outcome.classes)} unordered classes. "
            "List its column under `covariates`, or set `outcome.ordered`."
        )
    if not study.outcome.positive:
        raise UserError(
            f"comparators.{name}: needs `outcome.positive`, the class that a higher score means."
        )


def read_columns(
    dataset: Dataset,
    study: DataSettings,
    covariate_cells: Mapping[str, Array],
    feature_ids: Mapping[str, Sequence[str]],
) -> tuple[EvaluationColumns, list[Finding]]:
    """Return the columns of `dataset`, given the canonical cells of the comparators' covariates.

    `feature_ids` are those of the study's `EvaluationColumns`, or empty for the study itself.
    """
    sheet, columns, findings = dataset.reader, EvaluationColumns(), []
    for name, section in study.comparators.items():
        if absent_names := [column for column in section.columns if not _has_values(sheet, column)]:
            columns.absence_reasons[name] = f"the sheet lacks {format_examples(absent_names)}"
        elif section.covariates:
            cells = {column: covariate_cells[column] for column in section.covariates}
            columns.covariates[name] = Assay.from_sheet(cells)
        elif section.column:
            key = f"comparators.{name}"
            columns.scores[name] = fixed_scores.read_column_scores(sheet, section, key)
        else:
            findings += _add_weighted_scores(
                columns, dataset, name, section, feature_ids.get(name), study.data[0].encoding
            )
        if section.reverse and name in columns.scores:
            columns.scores[name] *= -1
    for name, cut_points in study.subgroups.items():
        if _has_values(sheet, name):
            columns.subgroups[name] = _read_subgroups(sheet, name, cut_points)
    return columns, findings


def _has_values(sheet: SheetReader, column: str) -> bool:
    return sheet.has_column(column) and any(sheet.read_text(column, "data"))


def _add_weighted_scores(
    columns: EvaluationColumns,
    dataset: Dataset,
    name: str,
    section: ComparatorSection,
    feature_ids: Sequence[str] | None,
    encoding: str | None,
) -> list[Finding]:
    """Add the comparator `name` to `columns`, from the table that has most of its weights."""
    assert section.weights
    weights = read_weights(section.weights, encoding)
    matches = {
        table_name: fixed_scores.find_weighted_features(table, feature_ids or weights.features)
        for table_name, table in dataset.tables.items()
        if section.assay in (None, get_assay_name(table_name))
    }
    coverages = {
        table_name: fixed_scores.compute_weight_coverage(weights, indices)
        for table_name, indices in matches.items()
    }
    usable_tables = [key for key in matches if coverages[key] >= fixed_scores.MIN_WEIGHT_COVERAGE]
    if not usable_tables:
        columns.absence_reasons[name] = (
            f"no table has {fixed_scores.MIN_WEIGHT_COVERAGE:.0%} of the weights of its features, "
            f"such as {format_examples(weights.features, 3)}"
        )
        return []
    if len(assays := set(map(get_assay_name, usable_tables))) > 1:
        raise UserError(
            f"comparators.{name}: the assays {format_examples(sorted(assays))} all have its "
            "features. Set its `assay`."
        )
    table_name = max(usable_tables, key=coverages.__getitem__)
    table, indices = dataset.tables[table_name], matches[table_name]
    scores, findings = fixed_scores.compute_weighted_scores(
        table, weights, indices, section.transform, name
    )
    columns.scores[name] = np.full(dataset.adata.n_obs, np.nan)
    columns.scores[name][dataset.has_table(table_name)] = scores
    columns.feature_ids[name] = [
        str(table.var_names[index]) if index >= 0 else feature
        for index, feature in zip(indices, weights.features, strict=True)
    ]
    return findings


def _read_subgroups(sheet: SheetReader, name: str, cut_points: Sequence[float]) -> Factor:
    """Return the intervals between `cut_points`, or else the column's levels or quartiles."""
    key = f"subgroups.{name}"
    if cut_points:
        numbers = sheet.require_quantity(name, key, "a number to cut").values
        if not sheet.is_verified(name):
            validate_no_missing_codes(numbers, f"{key}: '{name}'")
        cuts = [f"{cut:g}" for cut in cut_points]
        inner_levels = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        levels = [f"under {cuts[0]}", *inner_levels, f"{cuts[-1]} or more"]
        codes = np.searchsorted(cut_points, numbers, "right")
        return Factor(levels, np.where(np.isnan(numbers), -1, codes))
    cells = sheet.read_text(name, key)
    names = to_levels(cells)
    levels = sorted(set(names[cells != ""]))
    if len(levels) > MAX_LEVELS:
        raise UserError(
            f"{key}: has {len(levels):,} levels, above the limit of {MAX_LEVELS}. Merge some, or "
            "give cut points for numbers."
        )
    if not np.isnan(numbers := parse_numbers(levels)).any():
        levels = [levels[index] for index in np.argsort(numbers)]
    code_by_level = {level: code for code, level in enumerate(levels)}
    return Factor(levels, np.array([code_by_level.get(level, -1) for level in names], int))
