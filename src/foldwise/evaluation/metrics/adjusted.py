"""Concordance adjusted for other variables, such as confounders. docs/methods.md has the formulas.

Two adjustments are combined, and either alone removes a score's dependence on the variables if its
model is right. The score is replaced by its residual from a regression on them. And each pair of
samples is weighted by the probability, given the variables, of the opposite order of their
outcomes, so that both orders have the same expected weight.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.factors import draw_fixed_permutation, sum_by_level
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.ranking import compute_newcombe_size
from foldwise.evaluation.metrics.result import (
    MetricResult,
    UndefinedMetricError,
    build_metric_result,
)

_MAX_BLOCK_SIZE = 400
"""Larger folds are compared in random blocks, which keeps the time linear in the sample count."""
_MAX_FITTED_FRACTION = 0.5
"""The largest fraction of the degrees of freedom that the adjustment may use."""

type OrderLogOdds = Callable[[Array, Array], Array]
"""Given the variables, the log-odds of the observed order, for broadcastable sample indices."""


@dataclass(frozen=True)
class Adjustment:
    """The variables to adjust for. Both arrays have one row per sample of the data set."""

    basis: Array
    scores: Array
    """The outcome's scores as predicted from `basis`."""

    def compute_residuals(self, held_out: HeldOutPredictions, values: Array) -> tuple[Array, float]:
        """Return the residuals of `values` (samples, columns), and their standard error's factor.

        The factor restores the degrees of freedom that the regression used, between groups or
        between samples.
        """
        basis = self.basis[held_out.row_indices]
        axes = compute_orthonormal_axes(basis - basis.mean(axis=0))
        groups = encode_labels(held_out.groups)
        between_groups = (sum_by_level(groups, axes) ** 2 / np.bincount(groups)[:, None]).sum()
        fitted_fraction = max(between_groups / (groups.max() + 1), axes.shape[1] / len(axes))
        centred = values - values.mean(axis=0)
        return centred - axes @ (axes.T @ centred), compute_inflation(fitted_fraction)


def compute_orthonormal_axes(basis: Array) -> Array:
    """Return orthonormal columns that span those of `basis`."""
    axes, singular_values, _ = np.linalg.svd(basis, full_matrices=False)
    return axes[:, singular_values > 1e-6]


def compute_inflation(fitted_fraction: float) -> float:
    """Return a standard error's factor after `fitted_fraction` of the degrees of freedom."""
    if fitted_fraction >= _MAX_FITTED_FRACTION:
        raise UndefinedMetricError("too few samples or groups were tested to adjust for it")
    return float(1 - fitted_fraction) ** -0.5


def standardize_within_folds(held_out: HeldOutPredictions, scores: Array) -> Array:
    """Return `scores` (samples, columns) standardised in each fold, whose model has its scale."""
    standardized = np.empty(scores.shape)
    for indices in held_out.fold_indices:
        centred = scores[indices] - scores[indices].mean(axis=0)
        standardized[indices] = centred / np.maximum(centred.std(axis=0), 1e-9)
    return standardized


@dataclass(frozen=True)
class Ranking:
    """Scores, and the order that they should reproduce. Each array has one entry per sample."""

    scores: Array
    order_keys: Array
    is_leading: Array
    """A sample in this mask should outscore every sample with a larger key."""


def compute_adjusted_concordance(
    held_out: HeldOutPredictions,
    rankings: Sequence[Ranking],
    compute_order_log_odds: OrderLogOdds,
    adjustment: Adjustment,
) -> MetricResult:
    """Return the mean adjusted concordance of `rankings`. Only pairs within a fold count."""
    scores = np.column_stack([ranking.scores for ranking in rankings])
    scores = standardize_within_folds(held_out, scores)
    residuals, inflation = adjustment.compute_residuals(held_out, scores)
    results = [
        _compute_weighted_concordance(
            held_out, replace(ranking, scores=column), compute_order_log_odds
        )
        for ranking, column in zip(rankings, np.round(residuals.T, 9), strict=True)
    ]
    defined = [result for result in results if result]
    if not defined:
        raise UndefinedMetricError("no fold has a comparable pair of samples")
    estimate = float(np.mean([result.estimate for result in defined]))
    influence = inflation * np.mean([result.influence for result in defined], axis=0)
    size = max(1, len(defined) - 1) / np.mean([1 / result.effective_size for result in defined])
    # Both samples of a pair carry its deviation, so a fold's influences sum to twice the fold's.
    result = build_metric_result(held_out, estimate, influence / 2, float(size) / inflation**2)
    return replace(result, influence=influence)


def _compute_weighted_concordance(
    held_out: HeldOutPredictions, ranking: Ranking, compute_order_log_odds: OrderLogOdds
) -> MetricResult | None:
    """Return the weighted concordance of `ranking`, or None if it has no comparable pair."""
    # By sample: the weight of its pairs as the first and as the second, and of the concordant ones.
    first_weights, second_weights, concordant_weights = np.zeros((3, len(held_out)))
    for second in _iter_blocks(held_out):
        first = second[ranking.is_leading[second]]
        is_comparable = ranking.order_keys[first, None] < ranking.order_keys[second]
        log_odds = compute_order_log_odds(first[:, None], second)
        # Dividing by the size makes a block's total weight proportional to its sample count.
        weights = is_comparable * np.exp(-np.logaddexp(0, log_odds)) / len(second)
        concordant = (
            weights * (np.sign(ranking.scores[first, None] - ranking.scores[second]) + 1) / 2
        )
        first_weights[first], second_weights[second] = weights.sum(axis=1), weights.sum(axis=0)
        concordant_weights[first] += concordant.sum(axis=1)
        concordant_weights[second] += concordant.sum(axis=0)
    total = first_weights.sum()
    if not total:
        return None
    estimate = float(concordant_weights.sum() / (2 * total))
    influence = (concordant_weights - estimate * (first_weights + second_weights)) / total
    first_count, second_count = (
        total**2 / (np.bincount(held_out.groups, weights) ** 2).sum()
        for weights in (first_weights, second_weights)
    )
    size = compute_newcombe_size(estimate, first_count, second_count)
    return MetricResult(estimate, influence, np.zeros(0), size)


def _iter_blocks(held_out: HeldOutPredictions) -> Iterator[Array]:
    for indices in held_out.fold_indices:
        if len(indices) <= _MAX_BLOCK_SIZE:
            yield indices
        else:
            shuffled = indices[draw_fixed_permutation(len(indices))]
            yield from np.array_split(shuffled, -(-len(indices) // _MAX_BLOCK_SIZE))
