"""Prediction with a fitted model. Each sample is scored independently of the other samples."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from foldwise.config.names import COVARIATES, get_assay_name
from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.messages import UserError
from foldwise.data.samples import SHEET_KIND, Samples
from foldwise.inference.calibration import make_calibration
from foldwise.inference.components import BaseLearner
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.model import Model
from foldwise.inference.postprocessing import Predictions

_CHUNK_SIZE = 1 << 23
"""The maximum number of values transformed at once."""
_MIN_ROW_SIZE = 8192
"""Bounds the rows per chunk of a narrow table, whose kernel matrices can be much wider."""


def predict_samples(
    model: Model, samples: Samples, names: Iterable[str] | None = None
) -> Predictions:
    """Predict `samples` that have all features of the training data, such as a test fold."""
    return predict_aligned(model, model.select_features(samples), names)


def predict_aligned(
    model: Model,
    samples: Samples,
    names: Iterable[str] | None = None,
    confidence: float | None = None,
) -> Predictions:
    """Return predictions of the models in `names` (default: all). All prediction uses this.

    `samples` must have one assay per feature schema, under the schema's name. A schema that no
    sample has may be omitted. `confidence` overrides the model's level for prediction sets.
    """
    names = list(names or model.names)
    _validate_covariates(model, samples, names)
    base_scores, outlier_flags = _predict_base_learners(model, samples, names)
    scores = combine_scores(model, base_scores)

    assay_outliers = _select_assay_flags(model, outlier_flags)
    predictions = Predictions({}, {}, {}, {}, assay_outliers=assay_outliers)
    for name in names:
        predictions.scores[name] = _allocate_scores(model, samples)
        _fill_predictions(model, name, scores, confidence or model.confidence, predictions)
        for schema_name in model.get_omics_schema_names(name):
            predictions.is_outlier[name] |= outlier_flags[schema_name] == 1
    return predictions


def combine_scores(model: Model, base_scores: Mapping[str, Array]) -> dict[str, Array]:
    """Return the final scores of every model that can be computed from `base_scores`."""
    scores = model.add_ensemble_scores(base_scores)
    for name in model.recalibration.keys() & scores.keys():
        recalibrated = model.recalibration[name].apply(scores)
        scores[name] = make_calibration(model.outcome).normalize_scores(recalibrated)
    return scores


def _validate_covariates(model: Model, samples: Samples, names: list[str]) -> None:
    if COVARIATES in samples.assays:
        return
    if any(COVARIATES in model.get_schema_names(name) for name in names):
        columns = ", ".join(model.feature_schemas[COVARIATES].features)
        raise UserError(
            f"This model needs the sheet's {columns}. Pass a sheet with these columns, or select "
            "an omics-only model with --model."
        )


def _predict_base_learners(
    model: Model, samples: Samples, names: list[str]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return scores by base learner and 0/1 outlier flags by schema; NaN if not measured."""
    base_learners = {
        learner_name: model.base_learners[learner_name]
        for name in names
        for learner_name in model.get_base_learner_names(name)
    }
    checked_schemas = {
        schema_name for name in names for schema_name in model.get_omics_schema_names(name)
    }
    scores = {name: _allocate_scores(model, samples) for name in base_learners}
    outlier_flags = {
        schema_name: np.full(len(samples), np.nan)
        for schema_name in model.outlier_detectors
        if schema_name in checked_schemas
    }

    for output in iter_pipeline_outputs(model, samples, base_learners, checked_schemas):
        for name in output.learner_names:
            scores[name][output.row_indices] = base_learners[name].predict(output.values)
        if output.pipeline_name in outlier_flags and output.is_first:
            detector = model.outlier_detectors[output.pipeline_name]
            is_outlier = detector.compute_distances(output.values) > detector.threshold
            outlier_flags[output.pipeline_name][output.row_indices] = is_outlier
    return scores, outlier_flags


@dataclass(frozen=True)
class PipelineOutput:
    """Some samples' preprocessed values, in the precision that `learner_names` use."""

    pipeline_name: str
    row_indices: Array
    values: Array
    learner_names: list[str]
    is_first: bool
    """False if these rows of the pipeline were already yielded in another precision."""


def iter_pipeline_outputs(
    model: Model,
    samples: Samples,
    base_learners: Mapping[str, BaseLearner],
    other_pipelines: Iterable[str] = (),
) -> Iterator[PipelineOutput]:
    """Yield chunks of the pipelines of `base_learners` and of `other_pipelines`."""
    learner_pipelines = {base_learner.pipeline_name for base_learner in base_learners.values()}
    for pipeline_name in sorted({*other_pipelines, *learner_pipelines}):
        pipeline = model.pipelines[pipeline_name]
        if pipeline.schema_name not in samples.assays:
            continue
        assay = samples.assays[pipeline.schema_name]
        measured_indices = np.flatnonzero(assay.is_measured)
        names_by_precision = _group_by_precision(base_learners, pipeline_name)
        row_size = max(len(pipeline.input_indices), _MIN_ROW_SIZE)
        for chunk in iter_chunks(len(measured_indices), row_size, _CHUNK_SIZE):
            row_indices = measured_indices[chunk]
            sheet = {column: text[row_indices] for column, text in samples.sheet.items()}
            values = assay.values[row_indices]
            for is_float64, learner_names in names_by_precision.items():
                if is_float64 and assay.kind != SHEET_KIND:
                    values = values.astype(np.float64)
                transformed = pipeline.transform(values, sheet)
                is_first = is_float64 == min(names_by_precision)
                yield PipelineOutput(
                    pipeline_name, row_indices, transformed, learner_names, is_first
                )


def _group_by_precision(
    base_learners: Mapping[str, BaseLearner], pipeline_name: str
) -> dict[bool, list[str]]:
    """Return the base learners of a pipeline by whether they use float64, those that do not first.

    A shareable learner does, so that its exported scoring functions agree with it. Another needs
    the training's float32, in which a value can equal a stored one.
    """
    groups: dict[bool, list[str]] = {}
    for name, base_learner in base_learners.items():
        if base_learner.pipeline_name == pipeline_name:
            groups.setdefault(base_learner.input_summary is not None, []).append(name)
    return dict(sorted(groups.items())) or {False: []}


def _fill_predictions(
    model: Model,
    name: str,
    scores: Mapping[str, Array],
    confidence: float,
    predictions: Predictions,
) -> None:
    """Store model `name` in `predictions`, using each sample's first available fallback."""
    model_scores = predictions.scores[name]
    row_groups, rule_score_pairs = [], []
    for fallback in model.get_fallback_models(name):
        is_pending = np.isnan(model_scores[:, 0])
        row_indices = np.flatnonzero(is_pending & ~np.isnan(scores[fallback][:, 0]))
        if len(row_indices):
            model_scores[row_indices] = scores[fallback][row_indices]
            row_groups.append(row_indices)
            rule_score_pairs.append((model.decision_rules[fallback], model_scores[row_indices]))
    # Samples without any assay get placeholder labels.
    unscored_indices = np.flatnonzero(np.isnan(model_scores[:, 0]))
    placeholder_scores = np.zeros((len(unscored_indices), model_scores.shape[1]))
    row_groups.append(unscored_indices)
    rule_score_pairs.append((model.get_decision_rule(model.primary_model), placeholder_scores))

    policy = make_decision_policy(model.outcome)
    labels, prediction_sets, nonconforming, point_labels = [], [], [], []
    for rule, group_scores in rule_score_pairs:
        group_labels, group_sets = policy.apply_rule(rule, group_scores, confidence)
        labels.append(group_labels)
        prediction_sets.append(group_sets)
        nonconforming.append(policy.find_nonconforming(rule, group_scores))
        group_point_labels = policy.predict_operating_points(rule, group_scores)
        if group_point_labels is not None:
            point_labels.append(group_point_labels)

    inverse_order = np.argsort(np.concatenate(row_groups))
    predictions.predicted_labels[name] = np.concatenate(labels)[inverse_order]
    predictions.prediction_sets[name] = np.concatenate(prediction_sets)[inverse_order]
    predictions.is_outlier[name] = np.concatenate(nonconforming)[inverse_order]
    if len(point_labels) == len(rule_score_pairs):
        predictions.operating_point_labels[name] = np.concatenate(point_labels)[inverse_order]


def _allocate_scores(model: Model, samples: Samples) -> Array:
    """Return NaN scores with one column per class, or one for an outcome without classes."""
    return np.full((len(samples), max(len(model.classes), 1)), np.nan)


def _select_assay_flags(model: Model, outlier_flags: Mapping[str, Array]) -> dict[str, Array]:
    """Return the flags of a multi-assay study's assays, without extra ranks and signatures."""
    if len(model.assay_names) < 2:
        return {}
    return {
        name: flags
        for name, flags in outlier_flags.items()
        if name == get_assay_name(model.feature_schemas[name].table)
    }
