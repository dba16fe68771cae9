"""95% confidence intervals for the mean performance of the fold models on new samples.

The variance is estimated from each test group's influence on the estimate, so the degrees of
freedom follow the number of groups, not of folds. docs/methods.md has the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from foldwise.core.arrays import Array, encode_labels
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.result import (
    MetricFunction,
    MetricResult,
    Scale,
    UndefinedMetricError,
)

_CV_VARIANCE_FACTOR = 1.65
"""The variance inflation from each test sample also training the other folds' models.

It ranges from 1 (a stable model) to 2 (a model fitted to noise). This and the next two constants
are set by simulation.
"""
_REPEATED_CV_VARIANCE_FACTOR = 1.25
"""The limit of that factor with many repeats, for counts and ranks. It does not apply to losses."""
_PRIOR_GROUP_COUNT = 2
"""The weight, in groups, of a proportion's closed-form variance against the observed variance."""

_SCALE_BOUNDS = {"proportion": (0, 1), "signed": (-1, 1), "correlation": (-1, 1)}
_UNBOUNDED_SCALES = ("unbounded", "log")


@dataclass(frozen=True)
class _Uncertainty:
    """The variance of an estimate, and its degrees of freedom."""

    variance: float
    degrees_of_freedom: float
    inflation_factor: float
    """The variance inflation due to overlapping training sets."""
    effective_group_count: float
    """The effective number of groups that contribute to the variance; 0 for a perfect score."""

    @property
    def t_quantile(self) -> float:
        return float(stdtrit(self.degrees_of_freedom, 0.975))


def estimate_metric(
    metric_function: MetricFunction, repeats: Sequence[HeldOutPredictions], test_train_ratio: float
) -> Estimate:
    """Return the metric over `repeats`, with its confidence interval.

    `test_train_ratio` is test size over training size, or 0 for an external cohort.
    """
    try:
        defined_repeats, results = _evaluate_repeats(metric_function, repeats)
    except UndefinedMetricError as error:
        return Estimate(note=str(error))
    fold_values = np.concatenate([result.fold_values for result in results])
    scale = results[0].scale
    uncertainty = _estimate_uncertainty(
        defined_repeats,
        [result.influence for result in results],
        fold_values,
        test_train_ratio,
        scale,
    )
    if scale in _SCALE_BOUNDS:
        centre = float(np.clip(fold_values.mean(), *_SCALE_BOUNDS[scale]))
        bounds = _compute_wilson_interval(centre, results, uncertainty)
    elif scale in _UNBOUNDED_SCALES:
        centre = float(fold_values.mean())
        bounds = centre + uncertainty.t_quantile * np.sqrt(uncertainty.variance) * np.array([-1, 1])
    else:
        centre = max(float(fold_values.mean()), 0)
        bounds = _compute_loss_interval(centre, results[0].resolution, uncertainty)
    lower, upper = sorted(_to_reported_scale(bound, scale) for bound in bounds)
    fold_count, note = sum(len(held_out.fold_indices) for held_out in repeats if len(held_out)), ""
    if len(fold_values) < fold_count:
        note = f"defined in {len(fold_values)} of {fold_count} folds"
    return Estimate(_to_reported_scale(centre, scale), lower, upper, note)


def estimate_difference(
    metric_function: MetricFunction,
    first: Sequence[HeldOutPredictions],
    second: Sequence[HeldOutPredictions],
    test_train_ratio: float,
    second_function: MetricFunction | None = None,
) -> tuple[Estimate, float]:
    """Return `first` minus `second`, paired by fold and sample, and the two-sided p-value.

    `second_function`, if set, replaces `metric_function` for `second`.
    """
    try:
        defined_repeats, first_results = _evaluate_repeats(metric_function, first)
        _, second_results = _evaluate_repeats(second_function or metric_function, second)
    except UndefinedMetricError as error:
        return Estimate(note=str(error)), np.nan
    scale = first_results[0].scale
    a, b = (
        np.concatenate([result.fold_values for result in results])
        for results in (first_results, second_results)
    )
    influences = [
        first_result.influence - second_result.influence
        for first_result, second_result in zip(first_results, second_results, strict=True)
    ]
    uncertainty = _estimate_uncertainty(defined_repeats, influences, a - b, test_train_ratio, scale)
    # Two models that agree on every test sample may still differ on a new one.
    resolution = first_results[0].resolution or 1 / first_results[0].effective_size
    standard_error = max(float(np.sqrt(uncertainty.variance)), resolution)
    min_value, _ = _SCALE_BOUNDS.get(scale, (0, 1))
    mean_a, mean_b = (
        _to_reported_scale(max(side_values.mean(), min_value), scale) for side_values in (a, b)
    )
    if scale == "root" and mean_a + mean_b > 0:
        standard_error /= mean_a + mean_b  # √a − √b = (a − b) / (√a + √b)
    if scale == "correlation":  # a² − b² = (a − b) (a + b)
        standard_error *= max(abs(a.mean()) + abs(b.mean()), standard_error)
    difference, half_width = mean_a - mean_b, uncertainty.t_quantile * standard_error
    p_value = 2 * stdtr(uncertainty.degrees_of_freedom, -abs(difference) / standard_error)
    return Estimate(difference, difference - half_width, difference + half_width), float(p_value)


def _evaluate_repeats(
    metric_function: MetricFunction, repeats: Sequence[HeldOutPredictions]
) -> tuple[list[HeldOutPredictions], list[MetricResult]]:
    """Return the `repeats` in which the metric is defined, and its result in each."""
    defined_repeats = []
    results = []
    last_error = UndefinedMetricError("there are no labelled samples")
    for held_out in filter(len, repeats):
        try:
            results.append(metric_function(held_out))
            defined_repeats.append(held_out)
        except UndefinedMetricError as error:
            last_error = error
    if not results:
        raise last_error
    return defined_repeats, results


def _estimate_uncertainty(
    defined_repeats: list[HeldOutPredictions],
    influences: list[Array],
    fold_values: Array,
    test_train_ratio: float,
    scale: Scale,
) -> _Uncertainty:
    """Estimate the variance from each repeat's per-sample `influences`, and `fold_values`."""
    repeat_count = len(defined_repeats)
    group_codes = encode_labels(np.concatenate([held_out.groups for held_out in defined_repeats]))
    repeat_indices = np.repeat(
        np.arange(repeat_count), [len(held_out) for held_out in defined_repeats]
    )
    group_count = int(group_codes.max()) + 1
    sums = np.bincount(
        repeat_indices * group_count + group_codes,
        np.concatenate(influences),
        repeat_count * group_count,
    )
    group_influences = sums.reshape(repeat_count, group_count)
    degrees_of_freedom = max(group_count - 1, 1)
    single_repeat_variance = (
        float((group_influences**2).sum()) / repeat_count * group_count / degrees_of_freedom
    )
    squares = group_influences.mean(axis=0) ** 2

    factor = 1.0
    if test_train_ratio and len(fold_values) > 1:
        factor = _CV_VARIANCE_FACTOR
        if scale in _SCALE_BOUNDS:
            factor = (
                _REPEATED_CV_VARIANCE_FACTOR
                + (_CV_VARIANCE_FACTOR - _REPEATED_CV_VARIANCE_FACTOR) / repeat_count
            )
    if squares.sum() < 1e-24:
        return _Uncertainty(
            single_repeat_variance, degrees_of_freedom, factor, effective_group_count=0
        )
    variance = max(
        single_repeat_variance, factor * float(squares.sum()) * group_count / degrees_of_freedom
    )
    effective_group_count = float(squares.sum() ** 2 / (squares**2).sum())

    # Folds that are cohorts can vary more than sampling explains. That excess is estimated from the
    # folds, and its degrees of freedom are combined with the groups' by Satterthwaite's formula.
    excess = 0.0
    if len(fold_values) > repeat_count:
        between_folds = float(fold_values.var(ddof=1)) * repeat_count / len(fold_values)
        excess = max(between_folds - _CV_VARIANCE_FACTOR * single_repeat_variance, 0)
    total = variance + excess
    satterthwaite = total**2 / (
        variance**2 / degrees_of_freedom + excess**2 / max(len(fold_values) - 1, 1)
    )
    return _Uncertainty(
        total,
        min(satterthwaite, degrees_of_freedom),
        variance / single_repeat_variance,
        effective_group_count,
    )


def _compute_wilson_interval(
    centre: float, results: list[MetricResult], uncertainty: _Uncertainty
) -> Array:
    """Return Wilson's interval, with the effective sample size that the variance implies.

    Near a perfect score few groups contribute to the observed variance, and it collapses. A
    variance below the closed-form one is therefore shrunk towards it, more so the fewer those
    groups are.
    """
    min_value, max_value = _SCALE_BOUNDS[results[0].scale]
    proportion = (centre - min_value) / (max_value - min_value)
    # Both are variances divided by p (1 − p), which is the inverse of an effective sample size.
    mean_size = float(np.mean([result.effective_size for result in results]))
    closed_form = uncertainty.inflation_factor / mean_size
    observed = 0.0
    if 0 < proportion < 1:
        observed = (
            uncertainty.variance / (max_value - min_value) ** 2 / (proportion * (1 - proportion))
        )
    weight = _PRIOR_GROUP_COUNT / (_PRIOR_GROUP_COUNT + uncertainty.effective_group_count)
    effective_size = 1 / max(observed, weight * closed_form + (1 - weight) * observed)

    t, n = uncertainty.t_quantile, effective_size
    middle = proportion + t**2 / (2 * n)
    half_width = t * np.sqrt(proportion * (1 - proportion) / n + (t / (2 * n)) ** 2)
    bounds = np.array([middle - half_width, middle + half_width]) / (1 + t**2 / n)
    bounds[0] -= np.mean([result.bias for result in results])
    return min_value + (max_value - min_value) * np.clip(bounds, [0, proportion], [proportion, 1])


def _compute_loss_interval(loss: float, resolution: float, uncertainty: _Uncertainty) -> Array:
    """Return a score interval for `loss`, assuming a variance proportional to the mean."""
    dispersion = max(uncertainty.variance / loss, resolution) if loss else resolution
    shift = uncertainty.t_quantile**2 * dispersion / 2
    half_width = np.sqrt(2 * loss * shift + shift**2)
    return np.maximum(loss + shift + np.array([-half_width, half_width]), 0)


def _to_reported_scale(value: float, scale: Scale) -> float:
    if scale == "root":
        return float(np.sqrt(value))
    if scale == "log":
        return float(np.exp(min(value, 700)))
    if scale == "correlation":
        return float(value * abs(value))
    if scale == "complement":
        return float(1 - value)
    return float(value)
