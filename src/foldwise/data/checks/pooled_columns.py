"""Checks that pooled cohorts write each column in the same unit and coding."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from foldwise.config.names import COVARIATES
from foldwise.core.arrays import Array
from foldwise.core.column_schema import CATEGORICAL, COVARIATE, NUMERIC, OUTCOME, TIME, ColumnSchema
from foldwise.core.findings import Finding
from foldwise.data.samples import Samples
from foldwise.io.sheets.quantities import Quantity
from foldwise.io.sheets.reader import SheetPart, SheetReader
from foldwise.io.sheets.validation import Mismatch, compare_column


def check_pooled_columns(
    schemas: Sequence[ColumnSchema], samples: Samples, sheet: SheetReader, time_columns: list[str]
) -> list[Finding]:
    """Return at most one warning per column, or raise if two cohorts cannot mean the same by it."""
    findings = []
    for schema in schemas:
        cells = _get_cells(schema, samples)
        if cells is None:
            continue
        mismatches = [
            mismatch
            for pair in combinations(sheet.parts, 2)
            if (mismatch := _compare_cohorts(schema, cells, samples.design.groups, pair))
        ]
        if mismatches:
            mismatch = max(mismatches, key=lambda mismatch: mismatch.is_error)
            columns = time_columns if TIME in schema.roles else [schema.name]
            findings.append(mismatch.to_finding(columns[-1], any(map(sheet.is_verified, columns))))
    return findings


def _get_cells(schema: ColumnSchema, samples: Samples) -> Array | None:
    values = samples.outcome.values
    if COVARIATE in schema.roles:
        return samples.assays[COVARIATES].select_features([schema.name])[:, 0]
    if TIME in schema.roles:
        return Quantity(np.where(values > 0, values, np.nan)).to_cells()
    if OUTCOME in schema.roles:
        return Quantity(values).to_cells() if schema.type == NUMERIC else samples.outcome.labels
    return None


def _compare_cohorts(
    schema: ColumnSchema, cells: Array, groups: Array, pair: tuple[SheetPart, SheetPart]
) -> Mismatch | None:
    """Return a mismatch that holds in both directions; a narrow cohort may lie in a wide one."""
    mismatches, types = [], set()
    for reference, other in (pair, pair[::-1]):
        rows = reference.row_indices
        expected = schema.with_cells(cells[rows], groups[rows])
        types.add(expected.type)
        if OUTCOME in schema.roles and schema.type == CATEGORICAL:
            if expected.type == CATEGORICAL:  # cohorts may have different classes
                return None
            expected = replace(expected, distribution=None)
        names = f"cohort '{reference.name}'", f"cohort '{other.name}'"
        mismatches.append(compare_column(expected, cells[other.row_indices], names))
    first, second = mismatches
    if first is None or second is None:
        return None
    # Each cohort may have its own levels, such as its hospitals.
    return replace(first, is_error=first.is_error and second.is_error and CATEGORICAL not in types)
