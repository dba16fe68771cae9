"""Concordance within matched sets. docs/matched-sets.md has the definitions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.tasks import CLASSIFICATION, MATCHED_CONCORDANCE, TASKS
from foldwise.core.arrays import Array, compute_average_ranks, encode_labels
from foldwise.core.metrics import compute_log_odds
from foldwise.data.factors import centre_within_levels, cross_factors, draw_fixed_permutation
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import (
    Adjustment,
    compute_inflation,
    compute_orthonormal_axes,
    standardize_within_folds,
)
from foldwise.evaluation.metrics.classification import ClassificationEvaluator
from foldwise.evaluation.metrics.result import (
    MetricFunction,
    MetricResult,
    UndefinedMetricError,
    compute_ratio,
)

_UNDEFINED_REASON = "no matched set has both classes"
_TIE_DECIMALS = 9
"""Samples with equal inputs, such as the matching variables, must tie despite rounding errors."""
_MAX_BLOCK_SIZE = 100
"""The adjustment compares larger sets in random blocks, which keeps the pair count linear."""


@dataclass(frozen=True)
class MatchedEvaluator(ClassificationEvaluator):
    outcome: MatchedOutcome

    def iter_metric_functions(self, conformal: bool) -> Iterator[tuple[str, MetricFunction]]:
        yield MATCHED_CONCORDANCE, self.compute_concordance
        yield from super().iter_metric_functions(conformal)

    @property
    def summary_metrics(self) -> list[str]:
        """Those of an unmatched study if the samples have no sets, as a cohort may not."""
        if len(self.outcome) and not self.outcome.is_comparable.any():
            return list(TASKS[CLASSIFICATION].summary_metrics)
        return super().summary_metrics

    def compute_concordance(self, held_out: HeldOutPredictions) -> MetricResult:
        """Return the fraction of concordant pairs of a case and a control, over all sets."""
        if not self.outcome.is_comparable.any():  # `held_out` may then have a row per subject
            raise UndefinedMetricError(_UNDEFINED_REASON)
        concordant_counts, pair_counts = count_concordant_pairs(
            self._encode_sets(held_out), held_out.log_odds[:, 1], held_out.truth == 1
        )
        return compute_ratio(held_out, concordant_counts, pair_counts, _UNDEFINED_REASON)

    def compute_refit_statistic(self, scores: Array) -> float:
        is_labelled = self.outcome.is_labelled
        concordant_counts, pair_counts = count_concordant_pairs(
            self.outcome.set_codes[is_labelled],
            compute_log_odds(scores[is_labelled])[:, 1],
            self.outcome.values[is_labelled] == 1,
        )
        return float(concordant_counts.sum() / pair_counts.sum()) if pair_counts.any() else np.nan

    def compute_adjusted_metric(
        self, held_out: HeldOutPredictions, adjustment: Adjustment
    ) -> MetricResult:
        """Apply both adjustments of `metrics.adjusted` to the differences within sets."""
        if not self.outcome.is_comparable.any():
            return super().compute_adjusted_metric(held_out, adjustment)
        set_codes = self._encode_sets(held_out)
        scores = standardize_within_folds(held_out, held_out.log_odds[:, 1:])
        scores = centre_within_levels(set_codes, scores)[:, 0]
        basis = centre_within_levels(set_codes, adjustment.basis[held_out.row_indices])
        axes = compute_orthonormal_axes(basis)
        inflation = compute_inflation(axes.shape[1] / max(len(held_out) - set_codes.max() - 1, 1))
        residuals = np.round(scores - axes @ (axes.T @ scores), _TIE_DECIMALS)

        cases, controls = _list_pairs(set_codes, held_out.truth == 1)
        log_odds = compute_log_odds(adjustment.scores[held_out.row_indices])[:, 1]
        # A logistic regression on centred variables overstates the conditional log-odds by about
        # size / (size − 1), and by exactly 2 for pairs.
        log_odds *= 1 - 1 / np.bincount(set_codes)[set_codes]
        weights = np.exp(-np.logaddexp(0, log_odds[cases] - log_odds[controls]))
        concordance = (np.sign(residuals[cases] - residuals[controls]) + 1) / 2
        result = compute_ratio(
            held_out,
            np.bincount(cases, weights * concordance, len(held_out)),
            np.bincount(cases, weights, len(held_out)),
            _UNDEFINED_REASON,
        )
        size = weights.sum() ** 2 / (np.bincount(held_out.groups[cases], weights) ** 2).sum()
        return replace(
            result,
            influence=inflation * result.influence,
            effective_size=float(size) / inflation**2,
        )

    @property
    def rank_test_targets(self) -> Array:
        """The class, centred within sets, so that their fractions of cases are no evidence."""
        return centre_within_levels(self.outcome.set_codes, self.outcome.target_matrix)

    def _encode_sets(self, held_out: HeldOutPredictions) -> Array:
        """Return the set codes of `held_out`, consecutive from 0."""
        return encode_labels(self.outcome.set_codes[held_out.row_indices])


def count_concordant_pairs(set_codes: Array, scores: Array, is_case: Array) -> tuple[Array, Array]:
    """Return each case's concordant pairs and all its pairs with the controls of its set.

    Both are 0 for a control. A tie counts as 0.5.
    """
    keys = cross_factors(set_codes, encode_labels(np.round(scores, _TIE_DECIMALS)))
    control_counts = np.bincount(set_codes, ~is_case)
    # A case's rank among all samples, less that among cases, counts the controls before it.
    preceding_counts = np.zeros(len(keys))
    preceding_counts[is_case] = compute_average_ranks(keys)[is_case]
    preceding_counts[is_case] -= compute_average_ranks(keys[is_case])
    in_earlier_sets = (np.cumsum(control_counts) - control_counts)[set_codes]
    return (preceding_counts - in_earlier_sets) * is_case, control_counts[set_codes] * is_case


def _list_pairs(set_codes: Array, is_case: Array) -> tuple[Array, Array]:
    """Return the indices of the case and of the control in each pair within a set."""
    order = np.lexsort((draw_fixed_permutation(len(set_codes)), is_case, set_codes))
    block_counts = -(-np.bincount(set_codes) // _MAX_BLOCK_SIZE)
    blocks = cross_factors(set_codes, np.argsort(order) % block_counts[set_codes])
    cases, controls = np.flatnonzero(is_case), np.flatnonzero(~is_case)
    controls = controls[np.argsort(blocks[controls], kind="stable")]
    starts = blocks[controls].searchsorted(blocks[cases])
    counts = blocks[controls].searchsorted(blocks[cases], "right") - starts
    offsets = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return np.repeat(cases, counts), controls[offsets + np.arange(counts.sum())]
