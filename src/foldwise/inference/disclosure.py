"""The part of a model that may be shared, because it holds nothing of a single participant.

docs/sharing.md states what remains in it, and what can be inferred from that.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.names import COVARIATES, LINEAR, format_covariate_name
from foldwise.core.arrays import Array
from foldwise.core.column_schema import COVARIATE
from foldwise.core.scale_profile import compute_scale_profile
from foldwise.core.serializable import strip_private_fields
from foldwise.data.samples import SHEET_KIND
from foldwise.inference.components import (
    BaseLearner,
    FeatureSchema,
    FittedPipeline,
    OutlierDetector,
)
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.model import Model
from foldwise.preprocessing.aggregates import round_significant
from foldwise.preprocessing.batch_correction import FittedBatchCorrector


def find_disclosing_learners(model: Model) -> list[str]:
    """Return the base learners that only the training data file may contain."""
    return [name for name, learner in model.base_learners.items() if not learner.is_shareable]


def list_shareable_models(model: Model) -> list[str]:
    """Return the models that work without the training data file.

    The first is the primary model or, if that is not among them, its linear counterpart.
    """
    disclosing_learners = set(find_disclosing_learners(model))
    names = [
        name
        for name in model.names
        if model.get_fallback_models(name)
        and disclosing_learners.isdisjoint(model.get_base_learner_names(name))
    ]
    if names == [COVARIATES]:  # it is scored only together with a table
        return []
    preferred_names = [*model.names[:1], format_covariate_name(LINEAR), LINEAR]
    leading_names = [name for name in preferred_names if name in names]
    ordered_names = [*leading_names, *sorted(names, key=lambda name: name == COVARIATES)]
    return list(dict.fromkeys(ordered_names))


def build_shareable_model(model: Model, names: Sequence[str]) -> Model:
    """Return the shareable models `names`, with statistics of only the features that they use."""
    model = _restrict_pipelines(_select_models(model, names))
    schemas, pipelines, detectors = {}, dict[str, FittedPipeline](), {}
    for schema_name in model.feature_schemas:
        schemas[schema_name], schema_pipelines = _restrict_schema(model, schema_name)
        pipelines |= schema_pipelines
        if schemas[schema_name].kind != SHEET_KIND:
            detectors[schema_name] = _build_outlier_detector(model, schema_name)
    policy = make_decision_policy(model.outcome)
    rules = {
        name: policy.summarize_rule(rule, model.confidence)
        for name, rule in model.decision_rules.items()
    }
    model = replace(
        model,
        feature_schemas=schemas,
        pipelines=_restrict_batches(pipelines, model.batch_corrections),
        outlier_detectors=detectors,
        decision_rules=rules,
    )
    shareable_model: Model = strip_private_fields(model)
    return shareable_model


def _select_models(model: Model, names: Sequence[str]) -> Model:
    """Return `model` with only the models `names` and their dependencies."""
    fallbacks = [fallback for name in names for fallback in model.get_fallback_models(name)]
    required, pending = set(), list(fallbacks)
    while pending:
        component = pending.pop()
        required.add(component)
        if component in model.ensembles:
            pending.extend(model.ensembles[component].weights)
    learners = _select_keys(model.base_learners, required)
    pipelines = _select_keys(model.pipelines, (item.pipeline_name for item in learners.values()))
    schema_names = [pipeline.schema_name for pipeline in pipelines.values()]

    # A schema's main pipeline has the schema's name. If that one is unused, another replaces it.
    new_names: dict[str, str] = {}
    for name, pipeline in pipelines.items():
        has_main = pipeline.schema_name in (*pipelines, *new_names.values())
        new_names[name] = name if has_main else pipeline.schema_name
    return replace(
        model,
        feature_schemas=_select_keys(model.feature_schemas, schema_names),
        pipelines={new_names[name]: pipeline for name, pipeline in pipelines.items()},
        base_learners={
            name: replace(learner, pipeline_name=new_names[learner.pipeline_name])
            for name, learner in learners.items()
        },
        ensembles=_select_keys(model.ensembles, required),
        decision_rules=_select_keys(model.decision_rules, fallbacks),
        names=list(names),
        fallback_models=_select_keys(model.fallback_models, names),
        training_statistics={
            new_names[name]: replace(
                statistics, score_regressions=_select_keys(statistics.score_regressions, required)
            )
            for name, statistics in _select_keys(model.training_statistics, pipelines).items()
        },
        recalibration=_select_keys(model.recalibration, fallbacks),
        column_schemas={
            name: schema
            for name, schema in model.column_schemas.items()
            if COVARIATES in schema_names or schema.roles != [COVARIATE]
        },
        study_models=[],
        training_data_checksum="",
    )


def _restrict_pipelines(model: Model) -> Model:
    """Return `model` with pipelines that output only the columns that a base learner uses."""
    learners, pipelines = dict(model.base_learners), {}
    statistics = dict(model.training_statistics)
    for name, pipeline in model.pipelines.items():
        pipeline_learners = _get_pipeline_learners(model, name)
        column_indices = np.unique(
            np.concatenate([learner.used_columns for learner in pipeline_learners.values()])
        )
        pipelines[name] = pipeline.select_outputs(column_indices)
        for learner_name, learner in pipeline_learners.items():
            learners[learner_name] = learner.select_inputs(column_indices)
        if name in statistics:
            statistics[name] = statistics[name].select_columns(column_indices)
    return replace(
        model, base_learners=learners, pipelines=pipelines, training_statistics=statistics
    )


def _restrict_schema(
    model: Model, schema_name: str
) -> tuple[FeatureSchema, dict[str, FittedPipeline]]:
    """Return the schema of only the features that its pipelines read, and those, reindexed."""
    schema = model.feature_schemas[schema_name]
    pipelines = {
        name: pipeline
        for name, pipeline in model.pipelines.items()
        if pipeline.schema_name == schema_name
    }
    if schema.kind == SHEET_KIND:
        return schema, pipelines

    # The other features only enter a sample's normalisation, in which an absent taxon is zero.
    is_output = np.zeros(len(schema.features), bool)
    for pipeline in pipelines.values():
        is_output[pipeline.output_indices] = True
    schema = replace(schema, prevalence=schema.prevalence * is_output)
    if schema.kind == "abundance":
        schema = replace(schema, medians=schema.medians * is_output)

    profile = schema.scale_profile
    indices = np.unique(np.concatenate([item.input_indices for item in pipelines.values()]))
    if len(indices) < len(schema.input_columns):
        summary = _find_widest_learner(model, schema_name).input_summary
        profile = summary.scale_profile if summary else {"level": [], "negative": [1.0] * 3}
        schema = schema.restrict_features(indices)
        pipelines = {name: pipeline.reindex(indices) for name, pipeline in pipelines.items()}
    return replace(schema, scale_profile=_round_scale_profile(profile)), pipelines


def compute_input_profile(
    learner: BaseLearner, pipeline: FittedPipeline, x: Array, kind: str
) -> dict[str, list[float]]:
    """Return the scale profile of the columns of `x` that the shareable `learner` needs."""
    input_indices = pipeline.select_outputs(learner.used_columns).input_indices
    return _round_scale_profile(compute_scale_profile(x, input_indices, kind))


def _round_scale_profile(profile: Mapping[str, list[float]]) -> dict[str, list[float]]:
    """Return `profile` to two digits. Unrounded, a percentile can be one sample's value."""
    return {key: round_significant(np.array(values), 2).tolist() for key, values in profile.items()}


def _build_outlier_detector(model: Model, schema_name: str) -> OutlierDetector:
    """Return a detector without axes, on the columns of the schema's widest base learner."""
    learner = _find_widest_learner(model, schema_name)
    threshold = learner.input_summary.outlier_threshold if learner.input_summary else np.inf
    column_indices = learner.used_columns
    return OutlierDetector.without_axes(len(column_indices), threshold, column_indices)


def _find_widest_learner(model: Model, pipeline_name: str) -> BaseLearner:
    learners = _get_pipeline_learners(model, pipeline_name).values()
    return max(learners, key=lambda learner: len(learner.used_columns))


def _get_pipeline_learners(model: Model, pipeline_name: str) -> dict[str, BaseLearner]:
    return {
        name: learner
        for name, learner in model.base_learners.items()
        if learner.pipeline_name == pipeline_name
    }


def _restrict_batches(
    pipelines: Mapping[str, FittedPipeline], correctors: Sequence[FittedBatchCorrector]
) -> dict[str, FittedPipeline]:
    """Return `pipelines`, to which a batch is unknown unless all its `correctors` are shareable."""
    batch_sets = [set(corrector.shareable_batches) for corrector in correctors]
    batches = sorted(set.intersection(*batch_sets)) if batch_sets else []
    restricted = {}
    for name, pipeline in pipelines.items():
        transformers = [
            item.select_batches(batches) if isinstance(item, FittedBatchCorrector) else item
            for item in pipeline.transformers
        ]
        restricted[name] = replace(pipeline, transformers=transformers)
    return restricted


def _select_keys[T](items: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    selected = set(names)
    return {name: item for name, item in items.items() if name in selected}
