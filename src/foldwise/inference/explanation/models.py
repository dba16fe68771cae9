"""The contributions to a model's score: the weighted sum of those of its base learners."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.samples import Samples
from foldwise.inference.explanation.base_learners import (
    ENUMERATION_BUDGET,
    MAX_SAMPLED_FEATURES,
    LearnerExplainer,
)
from foldwise.inference.model import Model
from foldwise.inference.prediction import combine_scores, iter_pipeline_outputs

type FeatureKey = tuple[str, str]
"""The name of a table, or `covariates`, and a feature's id in it."""


@dataclass(frozen=True)
class Explanation:
    """`base` plus a row of `contributions` is that sample's score. Both are NaN if it has none."""

    features: list[FeatureKey]
    contributions: Array
    """Shape (samples, features)."""
    base: Array
    """The score at the training mean, by the fallback model that scored each sample."""


def explain_aligned(
    model: Model,
    name: str,
    samples: Samples,
    contrasts: Array,
    enumeration_budget: int = ENUMERATION_BUDGET,
) -> Explanation:
    """Explain each sample's scores by model `name`, multiplied by its row of `contrasts`.

    `samples` are as for `predict_aligned`. With classes, each contrast must sum to zero: (−1, 1)
    gives the log-odds of the second class. Otherwise `contrasts` has one column.
    """
    explainers = _build_explainers(model, name)
    _validate_sampling_cost(explainers, enumeration_budget)
    reference_scores = combine_scores(
        model, {key: explainer.reference_scores for key, explainer in explainers.items()}
    )
    base = np.full(len(samples), np.nan)
    learner_weights = {key: np.zeros(len(samples)) for key in explainers}
    for fallback in model.get_fallback_models(name):
        is_scored = np.isnan(base) & _has_assays(model, fallback, samples)
        base[is_scored] = contrasts[is_scored] @ reference_scores[fallback][0]
        recalibration = model.recalibration.get(fallback)
        slope = recalibration.weights[fallback] if recalibration else 1.0
        for learner_name, weight in _iter_learner_weights(model, fallback, slope):
            learner_weights[learner_name][is_scored] += weight

    features, columns_by_schema = _index_features(model, name)
    contributions = np.zeros((len(samples), len(features)))
    learners = {key: model.base_learners[key] for key in explainers}
    for output in iter_pipeline_outputs(model, samples, learners):
        pipeline, rows = model.pipelines[output.pipeline_name], output.row_indices
        sums = np.zeros(output.values.shape)
        for learner_name in output.learner_names:
            explainer = explainers[learner_name]
            weighted_contrasts = learner_weights[learner_name][rows, None] * contrasts[rows]
            if weighted_contrasts.any():
                values = explainer.explain(output.values, weighted_contrasts, enumeration_budget)
                _add_columns(sums, np.arange(len(rows)), explainer.column_indices, values)
        columns = columns_by_schema[pipeline.schema_name][pipeline.output_indices]
        _add_columns(contributions, rows, columns, sums)
    contributions[np.isnan(base)] = np.nan
    return Explanation(features, contributions, base)


def needs_sampling(model: Model, name: str, enumeration_budget: int) -> bool:
    """Return True if a base learner of model `name` has only the slow, general method."""
    explainers = _build_explainers(model, name).values()
    return any(explainer.needs_sampling(enumeration_budget) for explainer in explainers)


def build_contrasts(class_count: int, class_indices: Array, versus_indices: Array) -> Array:
    """Return each sample's contrast for the log-odds of one class against another."""
    indicators = np.eye(class_count)
    return indicators[class_indices] - indicators[versus_indices]


def find_rival_classes(scores: Array, class_indices: Array) -> Array:
    """Return the most probable class of each row of `scores`, apart from its `class_indices`."""
    is_excluded = np.arange(scores.shape[1]) == class_indices[:, None]
    return np.where(is_excluded, -np.inf, scores).argmax(axis=1)


def _build_explainers(model: Model, name: str) -> dict[str, LearnerExplainer]:
    learners = {key: model.base_learners[key] for key in model.get_base_learner_names(name)}
    return {
        key: LearnerExplainer.from_learner(learner, model.pipelines[learner.pipeline_name])
        for key, learner in learners.items()
    }


def _validate_sampling_cost(explainers: dict[str, LearnerExplainer], budget: int) -> None:
    for name, explainer in explainers.items():
        feature_count = len(explainer.column_indices)
        if feature_count > MAX_SAMPLED_FEATURES and explainer.needs_sampling(budget):
            raise UserError(
                f"'{name}' can be explained only by sampling, and its {feature_count:,} features "
                f"exceed that method's limit of {MAX_SAMPLED_FEATURES:,}. Select another model "
                "with --model (in Python, model=), or fit it to fewer features with `select`."
            )


def _has_assays(model: Model, name: str, samples: Samples) -> Array:
    """Return a mask of the `samples` that have every assay that model `name` reads."""
    has_all = np.ones(len(samples), bool)
    for schema_name in model.get_schema_names(name):
        has_all &= schema_name in samples.assays and samples.assays[schema_name].is_measured
    return has_all


def _iter_learner_weights(model: Model, name: str, weight: float) -> Iterator[tuple[str, float]]:
    """Yield the base learners of `name` with the slopes of `weight` × its scores in theirs."""
    if name in model.base_learners:
        yield name, weight
        return
    for component, component_weight in model.ensembles[name].weights.items():
        yield from _iter_learner_weights(model, component, weight * component_weight)


def _index_features(model: Model, name: str) -> tuple[list[FeatureKey], dict[str, Array]]:
    """Return the distinct features that model `name` reads, and each schema's indices in them."""
    indices: dict[FeatureKey, int] = {}
    indices_by_schema = {}
    for schema_name in model.get_schema_names(name):
        schema = model.feature_schemas[schema_name]
        indices_by_schema[schema_name] = np.array(
            [indices.setdefault((schema.table, key), len(indices)) for key in schema.features]
        )
    return list(indices), indices_by_schema


def _add_columns(sums: Array, row_indices: Array, column_indices: Array, values: Array) -> None:
    """Add `values` to these rows and columns of `sums`. `column_indices` may repeat."""
    for row, row_values in zip(row_indices.tolist(), values, strict=True):
        sums[row] += np.bincount(column_indices, row_values, sums.shape[1])
