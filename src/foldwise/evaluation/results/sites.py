"""Results per site (an external cohort or a held-out unit): its shift, and the adapted models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from foldwise.config.adapted_names import add_adapted_names, build_adapted_names, list_main_models
from foldwise.evaluation import estimate, resampling
from foldwise.evaluation.estimate import CV, MetricRow
from foldwise.evaluation.fold_results import FoldResult
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.transfer import TransferAssessment, assess_transfer


@dataclass(frozen=True)
class _Site:
    name: str
    cohort: str
    """`cv` for a held-out unit."""
    resample_result: ResampleResult
    shift: float


def _find_adapted_folds(outputs: StudyOutputs) -> list[FoldResult]:
    return [fold for _, fold in outputs.iter_folds() if fold.shift is not None]


def _build_resample_result(
    outputs: StudyOutputs, folds: list[FoldResult], models: list[str]
) -> ResampleResult:
    """Return the result of `models` in `folds`, with the test-train ratio of the whole study."""
    result = ResampleResult.from_folds(outputs.design, [folds], models)
    return replace(result, test_train_ratio=outputs.cv_result.test_train_ratio)


def build_adapted_results(outputs: StudyOutputs) -> list[ResampleResult]:
    """Return the result of each adapted model, over the held-out units at which it was adapted."""
    return [
        _build_resample_result(outputs, folds, [adapted_model])
        for _, adapted_model, folds in _iter_adapted_models(outputs)
    ]


def _iter_adapted_models(outputs: StudyOutputs) -> Iterator[tuple[str, str, list[FoldResult]]]:
    """Yield each frozen model, its adapted name, and the folds that have predictions of that."""
    all_folds = _find_adapted_folds(outputs)
    for frozen_model, adapted_model in build_adapted_names(outputs.model.names).items():
        if folds := [fold for fold in all_folds if adapted_model in fold.predictions.scores]:
            yield frozen_model, adapted_model, folds


def build_adapted_metric_rows(outputs: StudyOutputs) -> list[MetricRow]:
    return [
        row
        for result in build_adapted_results(outputs)
        for row in resampling.iter_metric_rows(result)
    ]


def build_adapted_unit_rows(outputs: StudyOutputs, column: str | None) -> list[MetricRow]:
    units = outputs.ingested.scheme.unit_names
    return [
        row
        for _, adapted_model, folds in _iter_adapted_models(outputs)
        for fold in folds
        for row in resampling.iter_metric_rows(
            _build_resample_result(outputs, [fold], [adapted_model]),
            units[fold.fold - 1],
            column or "",
        )
    ]


def build_adapted_comparison_rows(outputs: StudyOutputs) -> list[dict[str, object]]:
    """Return the difference between each adapted model and its frozen form."""
    return [
        row
        for frozen_model, adapted_model, folds in _iter_adapted_models(outputs)
        for row in resampling.iter_comparison_rows(
            _build_resample_result(outputs, folds, [adapted_model, frozen_model])
        )
    ]


def list_site_models(outputs: StudyOutputs) -> list[str]:
    """Return the main models, each followed by its adapted counterpart."""
    models = outputs.model.names
    return add_adapted_names(list_main_models(models, outputs.settings), models)


def _iter_sites(outputs: StudyOutputs) -> Iterator[_Site]:
    for fold in _find_adapted_folds(outputs):
        assert fold.shift is not None
        predictions = fold.predictions
        models = [
            model
            for model in list_site_models(outputs)
            if model in predictions.scores and predictions.is_scored(model).any()
        ]
        result = _build_resample_result(outputs, [fold], models)
        site_outcome = outputs.outcome.take(outputs.get_row_indices(fold.ids))
        result = replace(result, test_train_ratio=0).with_baseline(site_outcome)
        yield _Site(outputs.ingested.scheme.unit_names[fold.fold - 1], CV, result, fold.shift)
    for name, resample_result in outputs.cohort_results.items():
        shift = outputs.cohorts[name].shift
        if shift is not None:
            yield _Site(name, name, resample_result, shift)


def assess_site(outputs: StudyOutputs, site_result: ResampleResult) -> list[TransferAssessment]:
    """Assess the frozen omics model and then the adapted one, as far as they scored the site."""
    models = add_adapted_names([outputs.omics_model], outputs.model.names)
    cv_estimate = outputs.cv_result.estimate_metric(outputs.omics_model, site_result.main_metric)
    return [
        assess_transfer(site_result, model, cv_estimate)
        for model in models
        if model in site_result.repeats
    ]


def _get_verdict(assessments: list[TransferAssessment], frozen_model: str) -> str:
    if all(assessment.failure == "undefined" for assessment in assessments):
        return estimate.TRANSFER_NOT_TESTABLE
    passed_models = [assessment.model for assessment in assessments if not assessment.failure]
    if frozen_model in passed_models:
        return estimate.TRANSFERS_UNCHANGED
    return estimate.TRANSFERS_AFTER_ADAPTATION if passed_models else estimate.TRANSFER_NOT_SHOWN


def build_site_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return a row for each main model, frozen and adapted, at each site."""
    rows = []
    for site in _iter_sites(outputs):
        verdict = _get_verdict(assess_site(outputs, site.resample_result), outputs.omics_model)
        for model in list_site_models(outputs):
            if model in site.resample_result.repeats:
                site_columns = {
                    "site": site.name,
                    "cohort": site.cohort,
                    "n": site.resample_result.count_samples(model),
                }
                row = site_columns | {"shift": site.shift, "transfers": verdict, "model": model}
                rows.append(row | _build_calibration_columns(outputs, site.resample_result, model))
    return pd.DataFrame(rows)


def _build_calibration_columns(
    outputs: StudyOutputs, resample_result: ResampleResult, model: str
) -> dict[str, object]:
    """Return the mean prediction and the mean outcome of the worst-calibrated target."""
    [held_out] = resample_result.repeats[model]
    name, predicted, observed = make_evaluator(outputs.outcome).compare_means(held_out)
    return {"class": name, "predicted": predicted, "observed": observed}
