"""The single entry point for fitting: outer folds, the final model, the audit and estimators."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.names import (
    COVARIATES,
    format_covariate_name,
    format_signature_name,
    prefix_errors,
)
from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Samples
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.inference.components import OutlierDetector
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.feature_schemas import build_feature_schemas
from foldwise.inference.model import Model
from foldwise.inference.postprocessing import DecisionRule
from foldwise.inference.training_statistics import TrainingStatistics
from foldwise.learners.base import Target
from foldwise.learners.fold_data import FoldData
from foldwise.tuning import outliers
from foldwise.tuning.ensemble import (
    EnsembleBuilder,
    add_covariate_ensembles,
    add_linear_ensemble,
    build_ensembles,
)
from foldwise.tuning.fitted_search import FittedSearch, fit_search_space
from foldwise.tuning.inner_cv import InnerCV, build_inner_cvs
from foldwise.tuning.input_summaries import add_input_summary
from foldwise.tuning.record import FitRecord
from foldwise.tuning.signatures import extract_signature
from foldwise.tuning.training_statistics import compute_training_statistics


def fit(
    samples: Samples,
    settings: FitSettings,
    seed: Sequence[int],
    explain: bool = False,
    thread_count: int = 1,
) -> tuple[Model, FitRecord]:
    """Tune and fit all models on `samples`.

    With `explain`, the record also contains training scores and regularisation paths.
    """
    fold_ids = draw_inner_folds(samples.design, seed, settings.inner)
    inner_cvs = build_inner_cvs(samples, settings, fold_ids, explain, thread_count=thread_count)
    return fit_inner_cvs(inner_cvs, samples.outcome, seed)


def fit_inner_cvs(
    inner_cvs: list[InnerCV], outcome: Outcome, seed: Sequence[int]
) -> tuple[Model, FitRecord]:
    """Fit all models on `outcome`: that of the samples in `inner_cvs`, or a permutation."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model, record = _fit_model(inner_cvs, build_target(outcome, inner_cvs[0].settings, seed))
    relevant = (
        warning for warning in caught if issubclass(warning.category, UserWarning | RuntimeWarning)
    )
    first_lines = {str(warning.message).split("\n")[0] for warning in relevant}
    return model, replace(record, warnings=sorted(first_lines))


def build_target(outcome: Outcome, settings: FitSettings, seed: Sequence[int]) -> Target:
    learner_seed = int(np.random.default_rng([*seed, 2]).integers(2**31))
    return Target(outcome.restrict_to_observed(), settings.class_weights, learner_seed)


def _fit_model(inner_cvs: list[InnerCV], target: Target) -> tuple[Model, FitRecord]:
    samples, settings, fold_ids = inner_cvs[0].samples, inner_cvs[0].settings, inner_cvs[0].fold_ids
    outcome = target.outcome
    costs = make_decision_policy(outcome).build_cost_matrix(
        settings.decision, settings.class_weights, settings.calibrate
    )
    all_searches = []
    for inner_cv in select_fittable(inner_cvs, outcome):
        with prefix_errors(inner_cv.search_space.name):
            all_searches.append(fit_search_space(inner_cv, target, costs))
    for search in all_searches:
        table = samples.assays[search.search_space.table_name]
        for name, base_learner in search.base_learners.items():
            search.base_learners[name] = add_input_summary(base_learner, search, table)
    searches = [search for search in all_searches if not search.search_space.is_signature]

    search_spaces = [
        inner_cv.search_space for inner_cv in inner_cvs if not inner_cv.search_space.is_signature
    ]
    oof_predictions = {
        name: scores for search in all_searches for name, scores in search.oof_predictions.items()
    }
    validation_indices = np.flatnonzero(fold_ids > 0)
    builder, names = build_ensembles(search_spaces, oof_predictions, outcome, validation_indices)
    linear_name = add_linear_ensemble(builder, search_spaces, names, settings, validation_indices)
    fitted_pipelines = {
        name: pipeline for search in searches for name, pipeline in search.pipelines.items()
    }
    feature_schemas, pipelines = build_feature_schemas(samples, fitted_pipelines)
    model = Model(
        outcome=outcome.take(np.zeros(0, int)),
        feature_schemas=feature_schemas,
        pipelines=pipelines,
        base_learners={
            name: base_learner
            for search in searches
            for name, base_learner in search.base_learners.items()
        },
        ensembles=builder.ensembles,
        decision_rules={},
        names=names,
        outlier_detectors={
            search.search_space.table_name: search.outlier_detector
            for search in searches
            if search.outlier_detector
        },
        settings=settings.to_dict(),
        read_options={},
        fallback_models=builder.fallback_models,
    )
    record = _build_record(all_searches, int(fold_ids.max()))
    for search in searches:
        if search.search_space.table_name != COVARIATES:
            model.training_statistics[search.search_space.name] = _build_training_statistics(
                search, search.fold_data, builder, _list_search_models(model, search)
            )
    signature_names = [format_signature_name(size) for size in settings.panel]
    for name in signature_names:
        _add_signature(name, model, record, all_searches, builder, samples)
    if COVARIATES in samples.assays:
        for name in filter(None, [linear_name, *signature_names]):
            model.names.append(format_covariate_name(name))
            add_covariate_ensembles(builder, model.names[-1], name, validation_indices)

    fallback_names = [
        fallback for name in model.names for fallback in model.get_fallback_models(name)
    ]
    for name in dict.fromkeys(fallback_names):
        model.decision_rules[name] = fit_decision_rule(
            name, builder, validation_indices, costs, settings
        )
    return model, record


def _build_record(all_searches: list[FittedSearch], inner_fold_count: int) -> FitRecord:
    """Return the diagnostics of `all_searches`. `_add_signature` adds the signatures' results."""
    record = FitRecord({}, {}, {}, {}, inner_fold_count)
    for search in all_searches:
        search_space = search.search_space
        record.preprocessing[search_space.name] = search.preprocessing
        if search_space.is_signature:
            continue
        record.cv_results.update(search.cv_results)
        record.paths.update(search.paths)
        # Only a table's first search space has an outlier detector.
        if search.outlier_detector and search.correlated_features:
            record.correlated_features[search_space.table_name] = search.correlated_features
    return record


def _list_search_models(model: Model, search: FittedSearch) -> list[str]:
    """Return the base learners of `search`, then the ensembles of only those, smallest first."""
    ensemble_names = [
        name
        for name in model.ensembles
        if search.base_learners.keys() >= model.get_base_learner_weights(name).keys()
    ]
    ensemble_names.sort(key=lambda name: len(model.get_base_learner_weights(name)))
    return [*search.base_learners, *ensemble_names]


def fit_decision_rule(
    name: str,
    builder: EnsembleBuilder,
    validation_indices: Array,
    costs: Array,
    settings: FitSettings,
) -> DecisionRule:
    """Return the decision rule of model `name`, fitted on its out-of-fold predictions."""
    row_indices = builder.get_scored_indices([name])
    scores = builder.oof_predictions[name][row_indices]
    policy = make_decision_policy(builder.outcome.take(row_indices))
    rule = policy.fit_rule(scores, costs, settings.decision)
    if len(row_indices) < len(validation_indices):
        return policy.adjust_rule_prior(builder.outcome.take(validation_indices), rule, scores)
    return rule


def select_fittable(inner_cvs: list[InnerCV], outcome: Outcome) -> list[InnerCV]:
    """Return `inner_cvs` without the assays that too few training samples have, warning of each."""
    sparse_assays = {
        inner_cv.search_space.assay for inner_cv in inner_cvs if not inner_cv.can_fit(outcome)
    }
    if sparse_assays >= set(inner_cvs[0].samples.assay_names):
        raise UserError(
            "data.assays: in a training set, every assay has too few samples of some class to "
            "tune on. Add samples, or use more folds so that training sets are larger."
        )
    for assay in sorted(sparse_assays):
        message = f"too few training samples had the assay '{assay}', so it was left out"
        warnings.warn(message, stacklevel=1)
    return [inner_cv for inner_cv in inner_cvs if inner_cv.search_space.assay not in sparse_assays]


def _build_training_statistics(
    search: FittedSearch, fold_data: FoldData, builder: EnsembleBuilder, models: list[str]
) -> TrainingStatistics:
    assert search.search_space.preprocessing
    row_indices = builder.get_scored_indices(models)
    oof_predictions = {name: builder.oof_predictions[name][row_indices] for name in models}
    train_outcome, validation_outcome = (
        builder.outcome.take(indices) for indices in (search.row_indices, row_indices)
    )
    return compute_training_statistics(
        fold_data,
        train_outcome,
        oof_predictions,
        validation_outcome,
        search.search_space.preprocessing.impute,
    )


def _add_signature(
    name: str,
    model: Model,
    record: FitRecord,
    searches: list[FittedSearch],
    builder: EnsembleBuilder,
    samples: Samples,
) -> None:
    """Add the best table's signature `name` to `model`; a clinical test uses one platform."""
    search_by_learner = {
        learner_name: search
        for search in searches
        for learner_name, spec in search.search_space.learner_specs.items()
        if spec.marker_count and spec.model_name == name
    }
    best = max(search_by_learner, key=builder.compute_gain)
    search = search_by_learner[best]
    signature = extract_signature(
        name, search, search.base_learners[best], samples.assays[search.search_space.table_name]
    )
    builder.oof_predictions[name] = builder.oof_predictions[best]
    model.names.append(name)
    model.base_learners[name], model.pipelines[name] = signature.base_learner, signature.pipeline
    model.feature_schemas[name] = signature.feature_schema
    markers = signature.fold_data
    model.outlier_detectors[name] = OutlierDetector.without_axes(
        markers.feature_count, outliers.fit_marginal_threshold(markers.train, markers.std)
    )
    model.training_statistics[name] = _build_training_statistics(
        search, signature.fold_data, builder, [name]
    )
    record.cv_results[name] = search.cv_results[best]
    record.correlated_features[name] = signature.correlated_features
