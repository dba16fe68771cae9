"""Checks of a model's performance in an external cohort. Each check returns findings.

A small cohort can underperform by chance, so a shortfall counts only beyond its 95% interval.
"""

import math

from foldwise.config.adapted_names import get_frozen_name
from foldwise.config.names import BASELINE
from foldwise.config.settings import FitSettings
from foldwise.config.tasks import format_metric_name, get_metric_info
from foldwise.core.findings import Finding
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.formatting import format_significant
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.transfer import (
    estimate_mean_error,
    is_significantly_miscalibrated,
    is_significantly_worse,
)


def check_cohort_result(
    cohort_result: ResampleResult,
    model: str,
    settings: FitSettings,
    cv_result: ResampleResult | None = None,
) -> list[Finding]:
    """Run every check on `cohort_result`, and compare it with `cv_result` if that is set."""
    drop_findings = check_performance_drop(cohort_result, cv_result, model) if cv_result else []
    return [
        *drop_findings,
        *check_chance_level(cohort_result, model),
        *check_calibration(cohort_result, model),
        *check_target_rate(cohort_result, model, settings),
        *check_conformal_coverage(cohort_result, model, settings),
    ]


def check_performance_drop(
    cohort_result: ResampleResult, cv_result: ResampleResult, model: str
) -> list[Finding]:
    cv_model = get_frozen_name(model, list(cv_result.repeats))
    for metric in _select_compared_metrics(cohort_result, model):
        cohort_estimate = cohort_result.estimate_metric(model, metric)
        cv_estimate = cv_result.estimate_metric(cv_model, metric)
        baseline = cv_result.estimate_metric(BASELINE, metric).estimate
        if is_significantly_worse(
            metric, cohort_estimate, cv_estimate, baseline, metric == cohort_result.main_metric
        ):
            text = (
                "The model performs clearly worse than in cross-validation: its "
                f"{_format_estimate(metric, cohort_estimate)}, against "
                f"{_format_value(metric, cv_estimate.estimate)}. Do not expect the cross-validated "
                "result in this population."
            )
            return [Finding("cohort-worse", "warning", text)]
    return []


def _select_compared_metrics(cohort_result: ResampleResult, model: str) -> list[str]:
    """Return the first two summary metrics: a model can rank a cohort well but mislabel it.

    Neither is defined for a cohort of one class, which is compared by sensitivity instead.
    """
    metrics = cohort_result.evaluator.summary_metrics[:2]
    if math.isnan(cohort_result.estimate_metric(model, cohort_result.main_metric).estimate):
        metrics += [f"sensitivity:{name}" for name in cohort_result.outcome.classes]
    return metrics


def check_chance_level(cohort_result: ResampleResult, model: str) -> list[Finding]:
    metric = cohort_result.main_metric
    estimate = cohort_result.estimate_metric(model, metric)
    if math.isnan(estimate.estimate) or estimate.lower > cohort_result.outcome.task.chance_level:
        return []
    text = (
        "The result is not distinguishable from chance: the model's "
        f"{_format_estimate(metric, estimate)}. These samples do not confirm the model."
    )
    return [Finding("cohort-chance", "warning", text)]


def check_calibration(cohort_result: ResampleResult, model: str) -> list[Finding]:
    if not is_significantly_miscalibrated(estimate_mean_error(cohort_result, model)):
        return []
    text = (
        f"The model is miscalibrated: {describe_mean_prediction(cohort_result, model)}. "
        "Recalibrate it with `foldwise adapt` before using its predictions in this population."
    )
    return [Finding("cohort-miscalibrated", "warning", text)]


def describe_mean_prediction(cohort_result: ResampleResult, model: str) -> str:
    """Return a clause that compares the mean prediction of `model` with the observed mean."""
    [held_out] = cohort_result.repeats[model]
    name, predicted, observed = cohort_result.evaluator.compare_means(held_out)
    target = f"probability of '{name}'" if cohort_result.outcome.classes else name or "value"
    means = [format_significant(mean, keep_zeros=True) for mean in (predicted, observed)]
    return f"the mean predicted {target} is {means[0]}, and the observed one is {means[1]}"


def check_target_rate(
    cohort_result: ResampleResult, model: str, settings: FitSettings
) -> list[Finding]:
    """Return a warning if the specificity or sensitivity that `decision` targets is not reached."""
    decision, findings = settings.decision, []
    targets = {"specificity": decision.specificity, "sensitivity": decision.sensitivity}
    for metric, target in targets.items():
        if target is None:
            continue
        estimate = cohort_result.estimate_metric(model, metric)
        if estimate.upper < target:
            text = (
                f"The model misses its target {metric} of {target:g}: its "
                f"{_format_estimate(metric, estimate)}. The threshold does not transfer to these "
                "samples."
            )
            findings.append(Finding("cohort-misses-target", "warning", text))
    return findings


def check_conformal_coverage(
    cohort_result: ResampleResult, model: str, settings: FitSettings
) -> list[Finding]:
    metric = "conformal_coverage"
    if metric not in cohort_result.metric_functions:
        return []
    estimate = cohort_result.estimate_metric(model, metric)
    if not estimate.upper < settings.confidence:
        return []
    text = (
        f"The model misses its confidence of {settings.confidence:g}: its "
        f"{_format_estimate(metric, estimate)}. It is overconfident on these samples."
    )
    return [Finding("cohort-misses-coverage", "warning", text)]


def _format_value(metric: str, value: float) -> str:
    return f"{value:.3g}" if get_metric_info(metric).in_outcome_units else f"{value:.2f}"


def _format_estimate(metric: str, estimate: Estimate) -> str:
    """Return text such as `AUC is 0.56 (95% CI 0.45 to 0.66)`."""
    name = format_metric_name(metric)
    if label := metric.partition(":")[2]:
        name += f" at {label}" if metric.startswith("brier") else f" for '{label}'"
    numbers = (
        _format_value(metric, value)
        for value in (estimate.estimate, estimate.lower, estimate.upper)
    )
    return "{} is {} (95% CI {} to {})".format(name, *numbers)
