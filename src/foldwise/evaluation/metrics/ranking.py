"""Ranking metrics, averaged over folds so that only one model's scores are compared.

Harrell's and Uno's C, the time-dependent AUC and the ordinal C-index are all concordance indices,
and differ only in their pair weights. A value below chance is never flipped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.core.metrics import compute_auc_from_ranks, compute_concordance
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.result import MetricResult, UndefinedMetricError

_NEWCOMBE_MARGIN = 1.25


@dataclass(frozen=True)
class _FoldStatistic:
    """A ranking metric in one fold. Each array has an entry for each of `row_indices`."""

    row_indices: Array
    value: float
    influence: Array
    weights: Array
    """Each sample's weight in the fold's deviation from the mean over folds."""


def _average_folds(sample_count: int, folds: list[_FoldStatistic]) -> tuple[MetricResult, Array]:
    """Return the mean of `folds`, without its effective size, and a mask of the samples used."""
    fold_values = np.array([fold.value for fold in folds])
    estimate = float(fold_values.mean())
    influence, is_used = np.zeros(sample_count), np.zeros(sample_count, bool)
    for fold in folds:
        # With few cases or events per fold, the within-fold influence underestimates the variance.
        between_folds = (fold.value - estimate) * fold.weights
        influence[fold.row_indices] = (fold.influence + between_folds) / len(folds)
        is_used[fold.row_indices] = True
    return MetricResult(estimate, influence, fold_values, np.nan), is_used


def compute_mean_concordance(
    held_out: HeldOutPredictions,
    order_keys: Array,
    scores: Array,
    weights: Array,
    mask: Array | None = None,
    later_weights: Array | None = None,
) -> MetricResult:
    """Return the mean of `compute_concordance` over folds, for the samples in `mask` or all."""
    folds = []
    for indices in held_out.fold_indices:
        if mask is not None:
            indices = indices[mask[indices]]
        if len(indices) < 2:
            continue
        fold_weights = weights[indices]
        c_index, influence = compute_concordance(
            order_keys[indices],
            scores[indices],
            fold_weights,
            None if later_weights is None else later_weights[indices],
        )
        if not np.isnan(c_index):
            normalized_weights = fold_weights / fold_weights.sum()
            folds.append(_FoldStatistic(indices, c_index, influence, normalized_weights))
    if not folds:
        raise UndefinedMetricError("no fold has a comparable pair of samples")
    result, is_used = _average_folds(len(held_out), folds)
    earlier_count = held_out.count_groups(is_used & (weights > 0))
    later_count = held_out.count_groups(is_used & (order_keys > order_keys[is_used].min()))
    effective_size = compute_newcombe_size(result.estimate, earlier_count, later_count)
    return replace(result, effective_size=effective_size)


def compute_roc_auc(held_out: HeldOutPredictions, class_index: int | None) -> MetricResult:
    """Return the one-vs-rest AUC of `class_index`, or the macro average if it is None."""
    return _average_one_vs_rest(held_out, class_index, _compute_fold_auc, compute_newcombe_size)


def compute_average_precision(
    held_out: HeldOutPredictions, class_index: int | None
) -> MetricResult:
    """Return the average precision of `class_index`, or the macro average if it is None."""
    result = _average_one_vs_rest(
        held_out,
        class_index,
        _compute_fold_average_precision,
        lambda estimate, positive_count, negative_count: positive_count,
    )
    # The bias from small folds vanishes only near a perfect score.
    bias = min(1, 2 * (1 - result.estimate)) * _compute_small_fold_bias(held_out)
    return replace(result, bias=bias)


def find_observed_classes(held_out: HeldOutPredictions) -> Array:
    """Return the true class indices in `held_out`. Raise `UndefinedMetricError` if only one."""
    observed = np.unique(held_out.truth)
    if len(observed) < 2:
        raise UndefinedMetricError("all samples are of one class")
    return observed


def _average_one_vs_rest(
    held_out: HeldOutPredictions,
    class_index: int | None,
    statistic: Callable[[Array, Array], tuple[float, Array]],
    compute_size: Callable[[float, int, int], float],
) -> MetricResult:
    """Return the mean of `statistic` over folds, for `class_index` or over all classes.

    `statistic` returns a value and its influences from log-odds and a mask of the positives.
    `compute_size` returns one class's effective sample size from the estimate and the numbers of
    positive and negative groups.
    """
    classes = find_observed_classes(held_out)
    if class_index is not None:
        classes = np.intersect1d(classes, class_index)
    folds = []
    for indices in held_out.fold_indices:
        values, influences, weights = [], [], []
        for k in classes:
            is_positive = held_out.truth[indices] == k
            if is_positive.all() or not is_positive.any():
                continue
            value, influence = statistic(held_out.log_odds[indices, k], is_positive)
            values.append(value)
            influences.append(influence)
            weights.append(1 / np.where(is_positive, is_positive.sum(), (~is_positive).sum()))
        if values:
            means = np.mean(influences, axis=0), np.mean(weights, axis=0)
            folds.append(_FoldStatistic(indices, float(np.mean(values)), *means))
    if not folds:
        raise UndefinedMetricError("no fold has both positive and negative samples")

    result, is_used = _average_folds(len(held_out), folds)
    sizes = []
    for k in classes:
        is_positive = held_out.truth == k
        positive_count = held_out.count_groups(is_used & is_positive)
        negative_count = held_out.count_groups(is_used & ~is_positive)
        if not (positive_count and negative_count):
            continue
        sizes.append(compute_size(result.estimate, positive_count, negative_count))
        if class_index is not None and 1 < positive_count < negative_count:
            # Bessel's correction for the minority class. The interval assumes balanced classes.
            half = (positive_count + negative_count) / 2
            correction = positive_count / (positive_count - 1) * (half - 1) / half
            result.influence[is_positive] *= np.sqrt(correction)
    effective_size = max(1, len(sizes) - 1) * len(sizes) / sum(1 / size for size in sizes)
    return replace(result, effective_size=effective_size)


def _compute_fold_auc(scores: Array, is_positive: Array) -> tuple[float, Array]:
    """Return the AUC and each sample's influence, from DeLong's placement values."""
    ranks, influence = compute_average_ranks(scores), np.empty(len(scores))
    for mask, sign in ((~is_positive, -1), (is_positive, 1)):
        placements = (ranks[mask] - compute_average_ranks(scores[mask])) / (~mask).sum()
        influence[mask] = sign * (placements - placements.mean()) / mask.sum()
    return compute_auc_from_ranks(ranks, is_positive).item(), influence


def _compute_fold_average_precision(scores: Array, is_positive: Array) -> tuple[float, Array]:
    """Return the average precision and each sample's influence."""
    thresholds = scores[is_positive]
    predicted_counts = len(scores) - np.sort(scores).searchsorted(thresholds)
    true_positive_counts = len(thresholds) - np.sort(thresholds).searchsorted(thresholds)
    precisions = true_positive_counts / predicted_counts
    # A sample affects the precision at each positive that it outranks, and a positive also
    # contributes its precision term.
    order = np.argsort(thresholds)
    outranked = thresholds[order].searchsorted(scores, "right")
    gains = np.cumsum([0, *(1 / predicted_counts)[order]])[outranked]
    losses = np.cumsum([0, *(precisions / predicted_counts)[order]])[outranked]
    influence = np.where(is_positive, gains, 0) - losses
    influence[is_positive] += precisions - precisions.mean()
    return float(precisions.mean()), influence / is_positive.sum()


def _compute_small_fold_bias(held_out: HeldOutPredictions) -> float:
    """Return (E[AP] − prevalence) / (1 − E[AP]) for a random ranking, averaged over folds.

    Both terms are proportional to the fraction of negatives, so only the fold sizes matter.
    """
    sizes = [len(row_indices) for row_indices in held_out.fold_indices if len(row_indices) > 1]
    harmonic = np.array([(1 / np.arange(1, size + 1)).sum() for size in sizes])
    return float(np.mean((harmonic - 1) / (sizes - harmonic)))


def compute_newcombe_size(auc: float, m: float, n: float) -> float:
    """Return the effective sample size of `auc` for classes of size `m` and `n`.

    It is AUC (1 − AUC) over Hanley and McNeil's variance in Newcombe's (2006) form, with a safety
    margin.
    """
    variance_factor = 1 + ((m + n) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return m * n / variance_factor / _NEWCOMBE_MARGIN
