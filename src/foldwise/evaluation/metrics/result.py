"""The result of a metric on one repeat, and its constructors for ratios and proportions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldwise.core.arrays import Array
from foldwise.evaluation.held_out import HeldOutPredictions

type Scale = Literal[
    "proportion", "signed", "correlation", "loss", "root", "complement", "unbounded", "log"
]
"""The range of a metric, which determines the form of its confidence interval.

`proportion` is in [0, 1], `signed` in [-1, 1], and `loss` is non-negative. `root` and `complement`
are losses that are reported as √loss and 1 − loss. `log` is reported as a ratio, and
`correlation` as its square with its sign.
"""


class UndefinedMetricError(Exception):
    """A metric cannot be computed. The message gives the reason."""


@dataclass(frozen=True)
class MetricResult:
    """A metric on one repeat, with the statistics that its confidence interval needs."""

    estimate: float
    influence: Array
    """Each sample's influence on the estimate. The values sum to zero."""
    fold_values: Array
    """Each fold's value, or its jackknife pseudo-value."""
    effective_size: float
    """The effective number of independent observations, by the metric's closed-form variance."""
    scale: Scale = "proportion"
    resolution: float = 0.0
    """For a loss: the minimum increase from one more badly predicted sample."""
    bias: float = 0.0
    """The upward bias that small folds may give the estimate."""


type MetricFunction = Callable[[HeldOutPredictions], MetricResult]


def build_metric_result(
    held_out: HeldOutPredictions, estimate: float, influence: Array, effective_size: float
) -> MetricResult:
    """Return `estimate` with jackknife pseudo-values per fold, computed from `influence`."""
    fold_sums = np.array([influence[row_indices].sum() for row_indices in held_out.fold_indices])
    return MetricResult(estimate, influence, estimate + len(fold_sums) * fold_sums, effective_size)


def compute_ratio(
    held_out: HeldOutPredictions, numerators: Array, denominators: Array, undefined_reason: str = ""
) -> MetricResult:
    """Return sum(`numerators`) / sum(`denominators`); a zero sum raises with `undefined_reason`."""
    total = denominators.sum()
    if not total:
        raise UndefinedMetricError(undefined_reason)
    estimate = float(numerators.sum() / total)
    influence = (numerators - estimate * denominators) / total
    group_count = held_out.count_groups(denominators > 0)
    return build_metric_result(held_out, estimate, influence, group_count)


def compute_mean(held_out: HeldOutPredictions, values: Array) -> MetricResult:
    """Return the mean of `values`, which has one number or Boolean per sample."""
    return compute_ratio(held_out, values.astype(float), np.ones(len(held_out)))


def compute_proportion(
    held_out: HeldOutPredictions, is_hit: Array, mask: Array, undefined_reason: str
) -> MetricResult:
    """Return the proportion of samples with `is_hit`, among those in `mask`."""
    hits = (is_hit & mask).astype(float)
    return compute_ratio(held_out, hits, mask.astype(float), undefined_reason)


def standardize_error(result: MetricResult, variance: float) -> MetricResult:
    """Return `result`, a mean error, in standard deviations of an outcome with `variance`."""
    if not variance:
        raise UndefinedMetricError("the outcome is constant")
    std = np.sqrt(variance)
    return MetricResult(
        result.estimate / std,
        result.influence / std,
        result.fold_values / std,
        result.effective_size,
        "unbounded",
    )
