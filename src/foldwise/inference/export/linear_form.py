"""A linear model as constants, with its calibration and ensembles folded into the coefficients."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from foldwise.config.names import COVARIATES
from foldwise.core.arrays import Array, expand_binary_scores
from foldwise.core.messages import UserError
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS, MAGNITUDE_RATIO, RANGE_RATIO
from foldwise.data.outcomes.ordinal import RANK_ENCODING
from foldwise.inference.cohorts.coverage import MIN_COVERAGE, compute_detection_threshold
from foldwise.inference.components import FeatureSchema
from foldwise.inference.export.covariate_terms import CovariateTerm, build_covariate_terms
from foldwise.inference.export.terms import TableTerm, build_table_term
from foldwise.inference.model import Model
from foldwise.inference.postprocessing import DecisionRule
from foldwise.learners.predictors import LinearPredictor, collapse_binary_scores

FLOAT32_SPLITTER = 2**29 + 1
"""With s for this, x·s − (x·s − x) is x in single precision, as foldwise reads it (Dekker 1971)."""


@dataclass(frozen=True)
class TableInput:
    """A table that the model reads, with what decides whether a sample's values are usable."""

    schema: FeatureSchema
    importances: Array
    min_coverage: float
    level_bounds: tuple[float, float]
    """A sample whose level, as in `compute_scale_profile`, is outside them has another scale."""


@dataclass(frozen=True)
class Fallback:
    """The scores of a sample that has the tables `table_indices`."""

    table_indices: list[int]
    term_weights: Array
    covariate_weight: float
    intercepts: Array
    rule: DecisionRule


@dataclass(frozen=True)
class LinearForm:
    """A model with one score for two classes, a number or a risk, and otherwise one per class."""

    model: Model
    tables: list[TableInput]
    terms: list[TableTerm]
    covariates: list[CovariateTerm]
    fallbacks: list[Fallback]
    """In order of preference."""


def build_linear_form(model: Model) -> LinearForm:
    """Return the form of the only model in `model`, a result of `build_shareable_model`."""
    [name] = model.names
    fallback_names = model.get_fallback_models(name)
    expansions = [_expand_model(model, fallback) for fallback in fallback_names]
    intercepts = np.array([offsets for _, offsets in expansions])
    schema_names = model.get_omics_schema_names(name)
    terms, term_weights = list[TableTerm](), []
    covariates, covariate_weights = list[CovariateTerm](), np.zeros(len(expansions))
    for pipeline_name, pipeline in model.pipelines.items():
        weights, coefficients, constants = _merge_learners(
            model, pipeline_name, [learner_weights for learner_weights, _ in expansions]
        )
        if pipeline.schema_name == COVARIATES:
            covariates, baseline = build_covariate_terms(model, coefficients)
            covariate_weights = weights
        else:
            table_index = schema_names.index(pipeline.schema_name)
            feature_count = len(model.feature_schemas[pipeline.schema_name].features)
            terms.append(build_table_term(pipeline, coefficients, table_index, feature_count))
            term_weights.append(weights)
            baseline = terms[-1].intercepts
        intercepts += np.outer(weights, constants + baseline)
    fallbacks = [
        Fallback(
            [schema_names.index(item) for item in model.get_omics_schema_names(fallback)],
            np.array(term_weights)[:, index],
            float(covariate_weights[index]),
            intercepts[index],
            model.decision_rules[fallback],
        )
        for index, fallback in enumerate(fallback_names)
    ]
    tables = [_build_table_input(model, schema_name) for schema_name in schema_names]
    return LinearForm(model, tables, terms, covariates, fallbacks)


def _expand_model(model: Model, name: str) -> tuple[dict[str, float], Array]:
    """Return the base learners' weights in the model `name`, and its offsets.

    Normalising log-probabilities adds one constant to all classes, so it can be done last.
    """
    weights, offsets = defaultdict[str, float](float), np.zeros(max(len(model.classes), 1))
    pending = [(name, 1.0)]
    if recalibration := model.recalibration.get(name):
        pending, offsets = [(name, recalibration.weights[name])], offsets + recalibration.offsets
    while pending:
        component, weight = pending.pop()
        if component in model.base_learners:
            weights[component] += weight
            continue
        ensemble = model.ensembles[component]
        offsets = offsets + weight * ensemble.offsets
        pending += [(part, weight * value) for part, value in ensemble.weights.items()]
    return weights, collapse_binary_scores(offsets)


def _merge_learners(
    model: Model, pipeline_name: str, fallback_weights: list[dict[str, float]]
) -> tuple[Array, Array, Array]:
    """Return a pipeline's weight in each fallback, and its learners' coefficients and intercepts.

    Every fallback weights the learners of one assay in the same proportions.
    """
    names = [
        name
        for name, learner in model.base_learners.items()
        if learner.pipeline_name == pipeline_name
    ]
    weights = np.array([[item.get(name, 0.0) for name in names] for item in fallback_weights])
    totals = weights.sum(axis=1)
    proportions = weights[totals.argmax()] / (totals.max() or 1)
    merged = np.tensordot(proportions, [_calibrate_learner(model, name) for name in names], 1)
    return totals, merged[:-1], merged[-1]


def _calibrate_learner(model: Model, name: str) -> Array:
    """Return a base learner's calibrated coefficients, with its intercepts as the last row."""
    learner = model.base_learners[name]
    predictor, calibrator = learner.predictor, learner.calibrator
    assert isinstance(predictor, LinearPredictor)
    is_nonlinear = bool(learner.transformers) and learner.pipeline_name != COVARIATES
    if is_nonlinear or calibrator.scale == "share":
        raise UserError(
            f"'{name}' is not linear in its features, because of `polynomial` or `calibrate: "
            "false`, so it has no form in R or in a workbook. Export a .foldwise file instead."
        )
    rows = np.vstack([predictor.coefficients, predictor.intercepts])
    if calibrator.scale == RANK_ENCODING:
        rows = rows * np.arange(len(model.classes))
    elif calibrator.scale == "logit":
        rows = expand_binary_scores(rows)
    rows = calibrator.slope * rows
    rows[-1] += calibrator.offsets
    return collapse_binary_scores(rows)


def _build_table_input(model: Model, schema_name: str) -> TableInput:
    schema = model.feature_schemas[schema_name]
    importances = model.compute_feature_importances(model.primary_model, schema_name)
    if not importances.any():
        importances = np.full(len(importances), 1 / len(importances))
    min_coverage = MIN_COVERAGE
    if schema.kind == "intensity":
        min_coverage = compute_detection_threshold(schema, importances, min_coverage) - 1e-9
    bounds = (0.0, np.inf)
    if schema.scale_profile["level"] and not schema.has_depth:
        low, _, high = schema.scale_profile["level"]
        ratio = RANGE_RATIO if schema.kind in COMPOSITIONAL_KINDS else MAGNITUDE_RATIO
        bounds = (low / ratio, high * ratio)
    return TableInput(schema, importances, min_coverage, bounds)
