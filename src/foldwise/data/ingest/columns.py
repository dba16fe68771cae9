"""Read the sheet columns that a study uses, and describe each with a `ColumnSchema`."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foldwise.config.data import list_time_columns
from foldwise.config.ingest_config import DataSettings
from foldwise.core.arrays import Array
from foldwise.core.column_schema import BATCH, COVARIATE, DATE, GROUP, MATCHED, TIME, ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.join.dataset import Dataset
from foldwise.io.names import match_name
from foldwise.io.sheets.missing_codes import validate_no_missing_codes
from foldwise.io.sheets.quantities import is_bare_number, is_quantity_like
from foldwise.io.sheets.reader import COHORT_COLUMN, SheetReader

MAX_CATEGORIES = 200
_FEW_LEVELS = 10
_ROUNDED_ID = re.compile(r"\d(?:\.(\d+))?[eE]\+(\d\d)")


def read_required_column(dataset: Dataset, name: str, key: str) -> Array:
    """Return the text of a column that must have a value for every sample."""
    cells = dataset.get_column(name, key)
    if (is_empty := cells == "").any():
        raise UserError(
            f"{key}: '{name}' is empty for {format_examples(dataset.adata.obs_names[is_empty])}. "
            "Fill it in, with a unique value for a sample that shares none."
        )
    return cells


def read_batches(dataset: Dataset, name: str) -> Array:
    """Return each sample's batch, such as `north: 1` where cohorts have separate sheets."""
    cells = read_required_column(dataset, name, "batch")
    for cell in sorted(set(cells)):
        match = _ROUNDED_ID.fullmatch(cell)
        if match and len(match[1] or "") < int(match[2]) and not dataset.reader.is_verified(name):
            raise UserError(
                f"batch: '{name}' has '{cell}', which looks like a long id that a spreadsheet "
                "rounded, so different batches may have become one. Restore the ids as text. If "
                "the batches are still distinct, list the column in `data.verified_columns`."
            )
    if dataset.sheet_names is None or match_name(name, [COHORT_COLUMN]):
        return cells
    return np.array(
        [f"{sheet}: {cell}" for sheet, cell in zip(dataset.sheet_names, cells, strict=True)], object
    )


def read_covariate(sheet: SheetReader, name: str) -> tuple[Array, ColumnSchema, list[Finding]]:
    """Return the canonical cells of a covariate, its schema, and a note if it was converted."""
    cells, schema = sheet.read_text(name, "covariates"), ColumnSchema(name, [COVARIATE])
    if (cells == "").all():
        raise UserError(f"covariates: '{name}' is empty for every sample. Remove it.")
    quantity = sheet.read_quantity(name, "covariates")
    if quantity is None:
        _validate_categories(name, cells[cells != ""], sheet.is_verified(name))
        return cells, schema, []
    if quantity.type != DATE and not sheet.is_verified(name):
        validate_no_missing_codes(quantity.values, f"covariates: '{name}'")
    findings = []
    if quantity.type == DATE or quantity.unit:
        meaning = f"numbers with the unit '{quantity.unit}'" if quantity.unit else "dates, in days"
        findings.append(Finding("column-converted", "note", f"Read '{name}' as {meaning}."))
    return quantity.to_cells(), replace(schema, type=quantity.type, unit=quantity.unit), findings


def _validate_categories(name: str, cells: Array, is_verified: bool) -> None:
    """Reject a text column that is mostly numbers, or that has a level for nearly every sample."""
    levels = sorted(set(cells))
    if is_verified and len(levels) <= MAX_CATEGORIES:
        return
    for is_number in (is_quantity_like, is_bare_number):
        text_levels = [level for level in levels if not is_number(level)]
        if text_levels and len(levels) - len(text_levels) > max(_FEW_LEVELS, 2 * len(text_levels)):
            raise UserError(
                f"covariates: '{name}' holds numbers, and also {format_examples(text_levels)}. "
                "Replace those with numbers, or list them in `data.missing_values`; otherwise "
                "every value becomes a category."
            )
    if len(levels) > MAX_CATEGORIES:
        raise UserError(
            f"covariates: '{name}' has {len(levels):,} categories, above the limit of "
            f"{MAX_CATEGORIES}. Merge some, or remove it."
        )
    if len(levels) > _FEW_LEVELS and (
        len(levels) > len(cells) / 3 or all(map(is_quantity_like, levels))
    ):
        raise UserError(
            f"covariates: '{name}' has {len(levels):,} different texts in {len(cells):,} samples, "
            f"such as {format_examples(levels, 3)}. Write numbers in one unit and dates as "
            "2021-05-24, or merge levels. To use each as a category, list the column in "
            "`data.verified_columns`."
        )


def describe_columns(
    dataset: Dataset, study: DataSettings, covariates: Mapping[str, ColumnSchema]
) -> list[ColumnSchema]:
    """Return the schema of each column that a model uses, without any summary of its values."""
    schemas = {schema.name: schema for schema in dataset.outcome_schemas} | dict(covariates)
    split = study.split
    for name, role in ((study.batch, BATCH), (split.group_column, GROUP), (split.matched, MATCHED)):
        if name:
            schema = schemas.get(name, ColumnSchema(name))
            schemas[name] = replace(schema, roles=[*schema.roles, role])
    sources = dataset.sheet_options.values()
    if study.batch and any(source.shared_batches for source in sources):
        schemas[study.batch] = replace(schemas[study.batch], is_shared=True)
    for name, schema in schemas.items():
        columns = list_time_columns(study.outcome.time) if TIME in schema.roles else [name]
        codes = {
            code
            for source in sources
            for column in columns
            for code in source.get_missing_values(column)
        }
        is_verified = any(map(dataset.reader.is_verified, columns))
        schemas[name] = replace(schema, missing_values=sorted(codes), allows_codes=is_verified)
    return list(schemas.values())


def validate_column_keys(sheet: SheetReader) -> None:
    """Raise if `verified_columns` or `missing_values` names a column that the sheet lacks."""
    for source in sheet.options.values():
        for name in source.verified_columns:
            sheet.resolve_column(name, "data.verified_columns")
        if isinstance(source.missing_values, dict):
            for name in source.missing_values:
                sheet.resolve_column(name, "data.missing_values")
