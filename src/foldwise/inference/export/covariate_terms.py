"""The terms of a linear model that its covariates contribute."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.config.names import COVARIATES
from foldwise.core.arrays import Array
from foldwise.core.column_schema import DATE, ColumnSchema
from foldwise.inference.cohorts.schemas import list_column_schemas
from foldwise.inference.model import Model
from foldwise.preprocessing.base import FittedTransformer, apply_transformers
from foldwise.preprocessing.covariates import CategoricalCovariate
from foldwise.preprocessing.splines import SplineBasis

_FAR_MARGIN = 1e4
"""In ranges of a covariate's knots: further than any knot of a spline."""


@dataclass(frozen=True)
class CovariateTerm:
    """A covariate's contribution relative to a missing value, with a column per score.

    A level contributes its row of `coefficients`. A number x contributes `intercepts`, plus x
    times the first row, plus max(x - knot, 0) times a further row for each of `knots`.
    """

    schema: ColumnSchema
    levels: list[str]
    """Empty for a numeric covariate."""
    knots: Array
    coefficients: Array
    intercepts: Array

    @property
    def name(self) -> str:
        return self.schema.name

    @property
    def is_date(self) -> bool:
        return self.schema.type == DATE


def build_covariate_terms(model: Model, coefficients: Array) -> tuple[list[CovariateTerm], Array]:
    """Return a term per covariate, and the scores of a sample whose covariates are all missing.

    `coefficients` apply after the transformers of the covariates' base learner. That function is
    additive, and linear between knots, so its values at every level and knot determine it.
    """
    [learner] = (item for item in model.base_learners.values() if item.pipeline_name == COVARIATES)
    schemas = {schema.name: schema for schema in list_column_schemas(model)}

    def encode_values(
        column: int, values: list[Any], transformers: list[FittedTransformer]
    ) -> Array:
        cells = np.full((len(values), len(model.covariates)), "", object)
        cells[:, column] = list(map(str, values))
        return apply_transformers(transformers, model.pipelines[COVARIATES].transform(cells))

    def compute_effects(column: int, values: list[Any]) -> Array:
        return encode_values(column, values, learner.transformers) @ coefficients - baseline

    [baseline], terms = encode_values(0, [""], learner.transformers) @ coefficients, []
    for column, covariate in enumerate(model.covariates):
        schema, zeros = schemas[covariate.name], np.zeros(len(baseline))
        if isinstance(covariate, CategoricalCovariate):
            effects = compute_effects(column, covariate.levels)
            terms.append(CovariateTerm(schema, covariate.levels, zeros[:0], effects, zeros))
            continue
        knots = covariate.knots.astype(np.float64)
        for index, transformer in enumerate(learner.transformers):
            if isinstance(transformer, SplineBasis):
                points = _extend_knots(knots, _FAR_MARGIN)
                inputs = encode_values(column, points.tolist(), learner.transformers[:index])
                knots = _add_spline_knots(knots, transformer, points, inputs)
        points = _extend_knots(knots, 1)
        effects = compute_effects(column, points.tolist())
        slopes = np.diff(effects, axis=0) / np.diff(points)[:, None]
        intercepts = effects[0] - slopes[0] * points[0]
        slope_changes = np.diff(slopes, axis=0, prepend=0)
        terms.append(CovariateTerm(schema, [], knots, slope_changes, intercepts))
    return terms, baseline


def _extend_knots(knots: Array, margin: float) -> Array:
    distance = margin * (np.ptp(knots) or abs(knots[0]) or 1)
    return np.array([knots[0] - distance, *knots, knots[-1] + distance])


def _add_spline_knots(knots: Array, spline: SplineBasis, points: Array, inputs: Array) -> Array:
    """Return `knots` and the values at which a column of `inputs` reaches a knot of `spline`.

    `inputs` has a row for each of `points`. Its columns increase with them, or are constant.
    """
    all_knots = [knots]
    for values in inputs.T[np.unique(spline.column_indices)]:
        is_reached = (values[0] < spline.knots) & (spline.knots < values[-1])
        all_knots.append(np.interp(spline.knots[is_reached], values, points))
    knots = np.unique(np.concatenate(all_knots))
    # A slope between two nearly equal knots would be rounding error.
    return knots[np.diff(knots, prepend=-np.inf) > 1e-9 * np.ptp(knots)]
