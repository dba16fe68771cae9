"""Read the sheet of new samples, and validate it against the study's column schemas.

External cohorts, `check`, `predict`, `adapt` and the Python API all use this module.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.config.names import DEPTH_FEATURE
from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.column_schema import (
    BATCH,
    CATEGORICAL,
    COVARIATE,
    DATE,
    GROUP,
    MATCHED,
    NUMERIC,
    OUTCOME,
    TIME,
    ColumnSchema,
)
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.data.matching import MATCHED_SETS_KEY
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.cohorts.sheet import format_covariate_key
from foldwise.io.names import match_name
from foldwise.io.sheets.missing_codes import validate_no_missing_codes
from foldwise.io.sheets.quantities import Quantity, is_bare_number, is_quantity_like
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.validation import compare_column


@dataclass(frozen=True)
class NewSheet:
    """The canonical columns of new samples."""

    columns: dict[str, Array]
    """For `Samples.sheet`: the covariates by `format_covariate_key`, the batch and the depth."""
    groups: Array
    """An ungrouped sample has a name that no sheet can contain."""
    findings: list[Finding]


def read_new_sheet(sheet: SheetReader, schemas: Sequence[ColumnSchema]) -> NewSheet:
    """Return those columns of `schemas` that `sheet` has, in the study's units.

    Raises `UserError` if one cannot be in the study's unit or coding.
    """
    columns, findings = {}, []
    groups: Array = "\t" + sheet.ids.astype(object)
    for schema in schemas:
        name = schema.name
        if not sheet.has_column(name):
            continue
        if COVARIATE in schema.roles:
            columns[format_covariate_key(name)], covariate_findings = _read_covariate(sheet, schema)
            findings += covariate_findings
        if BATCH in schema.roles and (schema.is_shared or sheet.options[""].shared_batches):
            columns[name] = sheet.read_text(name, "batch")
        if GROUP in schema.roles:
            cells = sheet.read_text(name, "split.group")
            groups = np.where(cells == "", groups, cells)
        if MATCHED in schema.roles:
            columns[MATCHED_SETS_KEY] = sheet.read_text(name, "split.matched")
    if sheet.has_column(DEPTH_FEATURE):
        columns[DEPTH_FEATURE] = sheet.read_text(DEPTH_FEATURE, DEPTH_FEATURE)
    return NewSheet(columns, groups, findings)


def _read_covariate(sheet: SheetReader, schema: ColumnSchema) -> tuple[Array, list[Finding]]:
    name, is_verified = schema.name, sheet.is_verified(schema.name)
    if schema.type == CATEGORICAL:
        cells = sheet.read_text(name, "covariates")
    else:
        cells = _read_numbers(sheet, schema)
    if schema.type == NUMERIC and not (is_verified or schema.allows_codes):
        location, values = f"covariates: '{name}'", parse_numbers(cells)
        validate_no_missing_codes(values, location, schema.get_typical_values())
    mismatch = compare_column(schema, cells)
    return cells, [mismatch.to_finding(name, is_verified)] if mismatch else []


def _read_numbers(sheet: SheetReader, schema: ColumnSchema) -> Array:
    """Return a numeric or date covariate. Words stay, so that `add_covariates` reports them."""
    name, expected = schema.name, "dates" if schema.type == DATE else "numbers"
    cells = sheet.read_text(name, "covariates")
    is_text = np.array([not is_quantity_like(cell) and cell != "" for cell in cells], bool)
    quantity = sheet.blank_text_cells(name, "covariates").read_quantity(
        name, "covariates", schema.unit
    )
    has_numbers = quantity is not None and not np.isnan(quantity.values).all()
    is_other_type = quantity is None or (has_numbers and quantity.type != schema.type)
    if quantity is None or is_other_type or (not has_numbers and len(set(cells[is_text])) > 1):
        examples = sorted(set(cells) - {""}, key=lambda cell: (is_bare_number(cell), cell))
        raise UserError(
            f"covariates: '{name}' has {format_examples(examples, 3)}, but had {expected} in "
            "training. Write it as in the study's sheet, or list codes for missing in "
            "`missing_values` (--missing-values)."
        )
    return np.where(is_text, cells, quantity.to_cells())


def check_new_outcome(
    outcome: Outcome,
    schemas: Sequence[ColumnSchema],
    verified_columns: Sequence[str],
    columns: Sequence[str],
) -> list[Finding]:
    """Warn, or raise, if the times or numbers of `outcome` are in another unit than the study's.

    `columns` are the sheet's columns of those times or numbers, if they were read from it.
    """
    for schema in schemas:
        if schema.type != NUMERIC or not {TIME, OUTCOME} & set(schema.roles):
            continue
        names = [schema.name, *columns]
        is_verified = any(match_name(name, verified_columns) for name in names)
        if OUTCOME in schema.roles and not (is_verified or schema.allows_codes):
            location = f"The outcome '{names[-1]}'"
            validate_no_missing_codes(outcome.values, location, schema.get_typical_values())
        # Censored times are negative, and so are ignored.
        if mismatch := compare_column(schema, Quantity(outcome.values).to_cells()):
            return [mismatch.to_finding(names[-1], is_verified)]
    return []
