"""The schemas of a model's sheet columns, including models that were saved without them."""

from dataclasses import replace

import numpy as np

from foldwise.config.data import format_time_name
from foldwise.core.column_schema import BATCH, COVARIATE, STATUS, TIME, ColumnSchema
from foldwise.inference.model import Model
from foldwise.preprocessing.covariates import Covariate, NumericCovariate

_QUANTILE_COUNT = 50


def list_column_schemas(model: Model) -> list[ColumnSchema]:
    """Return the schemas of `model`, or else what its fitted parts reveal about the columns."""
    if model.column_schemas:
        return list(model.column_schemas.values())
    schemas = [_describe_covariate(covariate) for covariate in model.covariates]
    if model.batch_corrections:
        # Such a model cannot tell whether its study's batches are shared; it always assumed so.
        schemas.append(ColumnSchema(model.batch_corrections[0].column, [BATCH], is_shared=True))
    baseline = model.get_decision_rule(model.primary_model).baseline_hazard
    if baseline is not None:
        outcome = model.read_options.get("outcome", {})
        times = baseline.times[(baseline.times > 0) & baseline.has_event_times].astype(np.float64)
        time_schema = ColumnSchema(format_time_name(outcome.get("time", TIME)), [TIME])
        schemas.append(time_schema.with_values(times, np.arange(len(times))))
        schemas.append(ColumnSchema(outcome.get("column", STATUS), [STATUS]))
    return schemas


def _describe_covariate(covariate: Covariate) -> ColumnSchema:
    schema = ColumnSchema(covariate.name, [COVARIATE])
    if not isinstance(covariate, NumericCovariate):
        return schema
    knots, probabilities = covariate.knots, (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    values = np.interp(probabilities, covariate.quantiles, knots)
    schema = schema.with_values(values, np.arange(_QUANTILE_COUNT))
    # A binary column has its two codes as knots, and at most one interpolated between them.
    if len(knots) <= 3 and knots[-1] - knots[0] == 1 and not knots[0] % 1:
        return replace(schema, levels=[f"{knots[0]:g}", f"{knots[-1]:g}"])
    return schema
