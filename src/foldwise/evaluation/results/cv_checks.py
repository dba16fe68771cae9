"""Checks of the cross-validation result. Each check returns findings."""

import math
from collections import Counter

import pandas as pd

from foldwise.config.tasks import METRICS, format_metric_name
from foldwise.core.findings import Finding
from foldwise.core.messages import format_count
from foldwise.evaluation.metrics.result import UndefinedMetricError
from foldwise.evaluation.metrics.survival import compute_proportionality_p_value
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.decisions import make_decision_policy

_MIN_CLASS_COUNT = 10
_SIGNIFICANCE_LEVEL = 0.05
_PROPORTIONALITY_LEVEL = 0.01


def check_cv_result(outputs: StudyOutputs, permutations: pd.DataFrame) -> list[Finding]:
    decision_rule = outputs.model.get_decision_rule(outputs.model.primary_model)
    policy = make_decision_policy(outputs.outcome)
    return [
        *check_job_inputs(outputs),
        *check_chance_level(outputs, permutations),
        *check_permutation_folds(outputs, permutations),
        *check_sample_count(outputs),
        *check_fit_warnings(outputs),
        *check_extra_folds(outputs),
        *check_undefined_metric(outputs),
        *check_excluded_folds(outputs),
        *check_proportional_hazards(outputs),
        *policy.check_conformal_limits(decision_rule, outputs.settings.confidence),
    ]


def check_permutation_folds(outputs: StudyOutputs, permutations: pd.DataFrame) -> list[Finding]:
    """Warn if the table `permutations` lacks some of the folds of the test, or all of them."""
    fold_count = len(outputs.permutations)
    skipped_count = (
        fold_count if permutations.empty else sum(not fold for fold in outputs.permutations)
    )
    if not skipped_count:
        return []
    text = (
        f"The permutation test could not fit or measure {skipped_count} of its {fold_count} folds, "
        f"so it {'gives no p-value' if permutations.empty else 'uses the others'}."
    )
    return [Finding("permutations-incomplete", "warning", text)]


def check_job_inputs(outputs: StudyOutputs) -> list[Finding]:
    """Return a warning if any job recorded its held-out block among its inputs."""
    jobs = [
        f"repeat {repeat} fold {fold}"
        for (repeat, fold), job_inputs in outputs.job_inputs.items()
        if fold in job_inputs.block_numbers
    ]
    if not jobs:
        return []
    text = "These jobs received their held-out block as input, so do not use the results"
    return [Finding("held-out-given", "warning", text, jobs)]


def check_chance_level(outputs: StudyOutputs, permutations: pd.DataFrame) -> list[Finding]:
    """Test the primary model against chance, and the omics model, as covariates may dominate."""
    noise = "so the features listed may be noise"
    if is_consistent_with_chance(outputs, outputs.model.primary_model, permutations):
        return [
            Finding("chance", "warning", f"The result is not distinguishable from chance, {noise}.")
        ]
    if is_consistent_with_chance(outputs, outputs.omics_model, permutations):
        text = (
            f"The omics alone is not distinguishable from chance, {noise}. The covariates may "
            "explain the whole result."
        )
        return [Finding("omics-chance", "warning", text)]
    return []


def is_consistent_with_chance(
    outputs: StudyOutputs, model: str, permutations: pd.DataFrame
) -> bool:
    """Test by the confidence interval, and by a permutation test that has enough runs."""
    estimate = outputs.cv_result.estimate_metric(model, outputs.cv_result.main_metric)
    if math.isnan(estimate.estimate):  # see `check_undefined_metric`
        return False
    if not estimate.lower > outputs.outcome.task.chance_level:
        return True
    return any(
        test.model == model and 1 / (test.permutations + 1) <= _SIGNIFICANCE_LEVEL < test.p
        for test in permutations.itertuples()
    )


def check_sample_count(outputs: StudyOutputs) -> list[Finding]:
    min_count, shortage = outputs.design.find_rarest_category()
    if min_count >= _MIN_CLASS_COUNT:
        return []
    text = f"{shortage[0].upper()}{shortage[1:]}, so estimates are imprecise."
    return [Finding("few-samples", "warning", text)]


def check_fit_warnings(outputs: StudyOutputs) -> list[Finding]:
    """Return the warnings that solvers and third-party estimators issued."""
    records = [fold.record for _, fold in outputs.iter_folds()] + [outputs.record]
    findings = []
    counts = Counter(message for record in records for message in record.warnings)
    for message, count in counts.items():
        text = f"In {count} of {format_count(len(records), 'fit')}, {message.rstrip('.:')}."
        findings.append(Finding("fit-warning", "warning", text))
    return findings


def check_proportional_hazards(outputs: StudyOutputs) -> list[Finding]:
    """Warn if the hazard ratio of the primary model's held-out risk changes with time."""
    if not outputs.outcome.horizons:
        return []
    source = outputs.cv_result.get_metric_source(outputs.cv_result.main_metric)
    p_value = compute_proportionality_p_value(source.repeats[outputs.model.primary_model][0])
    if not p_value < _PROPORTIONALITY_LEVEL:
        return []
    text = (
        f"The hazard ratio of the held-out risk changes with time (p = {p_value:.1g}), whereas the "
        "model assumes that it is constant. The C-index and the hazard ratio are averages over the "
        "follow-up; judge each horizon by its AUC and its calibration."
    )
    return [Finding("hazards-not-proportional", "warning", text)]


def check_extra_folds(outputs: StudyOutputs) -> list[Finding]:
    if not outputs.extra_repeat:
        return []
    metric = format_metric_name(outputs.cv_result.main_metric)
    text = (
        f"Some folds have no comparable pair of samples, so the {metric} comes from additional "
        "folds."
    )
    return [Finding("extra-folds", "note", text)]


def check_undefined_metric(outputs: StudyOutputs) -> list[Finding]:
    """Warn if the main metric is NA for the primary model or the omics model."""
    result = outputs.cv_result
    for model in (outputs.model.primary_model, outputs.omics_model):
        estimate = result.estimate_metric(model, result.main_metric)
        if math.isnan(estimate.estimate):
            text = (
                f"The {format_metric_name(result.main_metric)} of the model '{model}' is NA, as "
                f"{estimate.note}. The study does not show whether it predicts the outcome: other "
                "metrics and the features listed may reflect differences between the folds."
            )
            return [Finding("metric-undefined", "warning", text)]
    return []


def check_excluded_folds(outputs: StudyOutputs) -> list[Finding]:
    """Name the held-out units or predefined folds that the mean of the main metric omits."""
    result, scheme = outputs.cv_result, outputs.ingested.scheme
    metric = result.main_metric
    if scheme.held_out_units is None or outputs.extra_repeat or not METRICS[metric].is_ranking:
        return []
    names, fold_count, unit_names = [], 0, scheme.unit_names
    for repeat, held_out in zip(
        outputs.repeats, result.repeats[outputs.model.primary_model], strict=True
    ):
        for indices in filter(len, held_out.fold_indices):
            fold_count += 1
            try:
                result.metric_functions[metric](held_out.take(indices))
            except UndefinedMetricError:
                fold = int(held_out.folds[indices[0]])
                names.append(unit_names[fold - 1] if unit_names else f"repeat {repeat} fold {fold}")
    if len(names) in (0, fold_count):
        return []
    text = (
        f"The {format_metric_name(metric)} is the mean over {fold_count - len(names)} of "
        f"{fold_count} folds. Metrics that pool the folds may reflect differences between them. "
        "These have no comparable pair of samples, and are excluded from the mean"
    )
    return [Finding("folds-excluded", "note", text, names)]
