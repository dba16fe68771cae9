"""Summarise a training set's sheet columns. Fit jobs import this, so it needs only numpy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.names import COVARIATES
from foldwise.core.column_schema import (
    COVARIATE,
    GROUP,
    MIN_PARTICIPANTS,
    NUMERIC,
    OUTCOME,
    STATUS,
    TIME,
    ColumnSchema,
)
from foldwise.data.samples import Samples

COLUMNS_KEY = "columns"
"""The entry of `IngestResult.origin` with each column's schema, which has no summary yet."""
MAPPINGS_KEY = "mappings"
"""The key of the study's feature mappings, by table."""


def summarize_columns(schemas: Sequence[ColumnSchema], samples: Samples) -> dict[str, ColumnSchema]:
    """Return `schemas` by name, with the levels and distributions of `samples`."""
    return {schema.name: _summarize_column(schema, samples) for schema in schemas}


def list_groups(schemas: Sequence[ColumnSchema], samples: Samples) -> list[str]:
    """Return the sorted groups of `samples`, or [] if the study has no `split.group`."""
    if not any(GROUP in schema.roles for schema in schemas):
        return []
    return sorted(set(samples.design.subjects))


def _summarize_column(schema: ColumnSchema, samples: Samples) -> ColumnSchema:
    groups, values = samples.design.groups, samples.outcome.values
    if COVARIATE in schema.roles:
        return schema.with_cells(
            samples.assays[COVARIATES].select_features([schema.name])[:, 0], groups
        )
    if TIME in schema.roles:  # censored times are negative
        return schema.with_values(values[values > 0], groups[values > 0])
    if STATUS in schema.roles and len(set(groups[np.signbit(values)])) < MIN_PARTICIPANTS:
        return replace(schema, levels=[])
    if OUTCOME in schema.roles and schema.type == NUMERIC:
        return schema.with_values(values, groups)
    return schema
