"""Tables for two classes: performance at thresholds tuned in training, and decision curves."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from foldwise.config.adapted_names import add_adapted_names, get_frozen_name
from foldwise.config.names import COVARIATES
from foldwise.evaluation.diagnostic import derive_diagnostic_metrics, iter_net_benefits
from foldwise.evaluation.fold_results import FoldResult
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.columns import build_interval_columns
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.cohorts.scored_cohort import ScoredCohort
from foldwise.inference.decisions.costs import OPERATING_POINTS, compute_operating_thresholds
from foldwise.inference.model import Model


def build_operating_point_tables(outputs: StudyOutputs) -> dict[str, pd.DataFrame]:
    if len(outputs.outcome.classes) != 2:
        return {}
    models = _select_models(outputs)
    cv_models = _filter_models_with_points(outputs, models)
    rows: list[dict[str, object]] = []
    for point_index in range(len(OPERATING_POINTS)):
        repeats = [
            [_select_operating_point(fold, point_index) for fold in repeat.folds]
            for repeat in outputs.repeats.values()
        ]
        result = ResampleResult.from_folds(outputs.design, repeats, cv_models)
        result = replace(result, prevalence=outputs.prevalence)
        rows += _iter_rows(result, outputs.model, point_index)
    for name in outputs.cohort_results:
        rows += _iter_cohort_rows(
            name, outputs.cohorts[name], outputs.model, models, outputs.prevalence
        )
    curves = [
        {"cohort": resample_result.cohort, "model": model, **row}
        for resample_result in outputs.resample_results
        for model in models
        if model in resample_result.repeats
        for row in iter_net_benefits(resample_result.repeats[model], outputs.prevalence)
    ]
    return {"operating_points": pd.DataFrame(rows), "decision_curve": pd.DataFrame(curves)}


def _select_operating_point(fold: FoldResult, point_index: int) -> FoldResult:
    return replace(fold, predictions=fold.predictions.select_operating_point(point_index))


def _select_models(outputs: StudyOutputs) -> list[str]:
    """Return the models that are candidates for a diagnostic test, and the covariate model."""
    main_models = [outputs.model.primary_model, outputs.omics_model]
    lasso_models = [
        name for name, options in outputs.settings.models.items() if options["family"] == "lasso"
    ]
    other_models = [
        name
        for name in outputs.model.names
        if name in (COVARIATES, *lasso_models) or outputs.get_model_id(name).is_signature
    ]
    return add_adapted_names([*main_models, *other_models], outputs.model.names)


def _filter_models_with_points(outputs: StudyOutputs, models: list[str]) -> list[str]:
    return [
        model
        for model in models
        if all(model in fold.predictions.operating_point_labels for _, fold in outputs.iter_folds())
    ]


def _iter_cohort_rows(
    name: str, cohort: ScoredCohort, final_model: Model, models: list[str], prevalence: float | None
) -> Iterator[dict[str, object]]:
    scores = {
        model: cohort.predictions.scores[model]
        for model in models
        if model in cohort.predictions.operating_point_labels
    }
    for point_index in range(len(OPERATING_POINTS) if scores else 0):
        predictions = replace(cohort.predictions.select_operating_point(point_index), scores=scores)
        point_cohort = replace(cohort, predictions=predictions)
        if resample_result := ResampleResult.from_cohort(name, point_cohort, prevalence):
            yield from _iter_rows(resample_result, final_model, point_index)


def _iter_rows(
    resample_result: ResampleResult, final_model: Model, point_index: int
) -> Iterator[dict[str, object]]:
    """Yield a row per model. `threshold` is that of `final_model`, not of the fold models."""
    rate, target = OPERATING_POINTS[point_index]
    for model in resample_result.repeats:
        frozen_model = get_frozen_name(model, final_model.names)
        if frozen_model not in final_model.names:  # the baseline
            continue
        estimates = {
            metric: resample_result.estimate_metric(model, metric)
            for metric in ("sensitivity", "specificity", "precision", "npv")
        }
        estimates |= derive_diagnostic_metrics(
            estimates["sensitivity"], estimates["specificity"], resample_result.prevalence
        )
        row: dict[str, object] = {"cohort": resample_result.cohort, "model": model, "aim": rate}
        nonconformity = final_model.get_decision_rule(frozen_model).nonconformity
        threshold = compute_operating_thresholds(nonconformity)[point_index]
        row |= {"target": target, "threshold": threshold}
        for metric, estimate in estimates.items():
            row |= build_interval_columns(metric, estimate)
        yield row
