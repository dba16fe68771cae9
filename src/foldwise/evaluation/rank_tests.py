"""Linear rank tests of features against an outcome, within batches and with groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks, encode_labels
from foldwise.evaluation.permutation_tails import (
    StrataScores,
    centre_scores,
    compute_normal_tail,
    compute_permutation_p_values,
    fill_missing,
)


class Partition:
    """A partition of the last axis of arrays, with one part per distinct value of `labels`."""

    def __init__(self, labels: Array) -> None:
        self.codes = encode_labels(labels)
        self.sizes = np.bincount(self.codes)
        self._order = np.argsort(self.codes, kind="stable")
        self._starts = np.cumsum(self.sizes) - self.sizes
        self.index_matrices = [
            self._order[self._starts[self.sizes == size, None] + np.arange(size)]
            for size in np.unique(self.sizes)
        ]
        """For each size of part, the members' indices, of shape (parts, size)."""

    def compute_sums(self, values: Array) -> Array:
        """Return the sum of `values` in each part, of shape (rows, parts)."""
        return np.add.reduceat(values.take(self._order, axis=1), self._starts, axis=1)

    def split_scores(self, x: Array, y: Array) -> list[StrataScores]:
        """Return `x` and `y`, of shape (rows, members), with the parts as strata."""
        return [
            (x.take(indices, axis=1), y.take(indices, axis=1)) for indices in self.index_matrices
        ]


@dataclass(frozen=True)
class RankTest:
    """Wilcoxon's, Spearman's or the log-rank score test, stratified with van Elteren's weights."""

    batches: Partition
    groups: Partition
    is_class_indicator: bool
    """Whether targets are 0 or 1. The effect is then Cliff's delta, and otherwise a correlation."""

    def test_features(self, values: Array, targets: Array) -> tuple[Array, Array]:
        """Return effects and p-values of shape (features, targets).

        `values` has shape (features, samples), with NaN if missing; `targets` (samples, targets).
        """
        ranks, rank_ranges = self._compute_ranks(values)
        is_missing, x = np.isnan(ranks), fill_missing(ranks)
        effects, p_values = np.empty((2, len(values), targets.shape[1]))
        for k, target in enumerate(targets.T):
            scores = np.where(is_missing, np.nan, target) if is_missing.any() else target[None]
            centred = np.empty(scores.shape)
            for indices in self.batches.index_matrices:
                centred[:, indices] = centre_scores(scores.take(indices, axis=1))
            y = fill_missing(centred)
            if self.is_class_indicator:
                max_rank_sum = np.vecdot(rank_ranges, y * y) / 2
            else:
                max_rank_sum = np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
            effect = np.vecdot(x, y) / np.maximum(max_rank_sum, 1e-300)
            effects[:, k] = np.where(np.abs(effect) > 1e-12, effect, 0)
            if self.groups.sizes.max() > 1:
                p_values[:, k] = self._compute_grouped_p_values(ranks, centred)
            else:
                p_values[:, k] = self._compute_ungrouped_p_values(ranks, centred)
        return effects, np.where(effects == 0, 1, p_values)

    def _compute_ranks(self, values: Array) -> tuple[Array, Array]:
        """Return weighted, centred ranks within batches, and each batch's weighted sample count."""
        ranks, rank_ranges = np.empty((2, *values.shape))
        total_counts = (~np.isnan(values)).sum(axis=1)[:, None, None]
        for indices in self.batches.index_matrices:
            batch_values = values.take(indices, axis=1)
            is_missing = np.isnan(batch_values)
            counts = indices.shape[1] - is_missing.sum(axis=2, keepdims=True)
            batch_values[is_missing] = np.inf
            weights = (total_counts + 1) / (counts + 1)
            batch_ranks = (compute_average_ranks(batch_values) - (counts + 1) / 2) * weights
            batch_ranks[is_missing] = np.nan
            ranks[:, indices], rank_ranges[:, indices] = batch_ranks, counts * weights
        return ranks, rank_ranges

    def _compute_ungrouped_p_values(self, ranks: Array, scores: Array) -> Array:
        return compute_permutation_p_values(self.batches.split_scores(ranks, scores))

    def _compute_grouped_p_values(self, ranks: Array, scores: Array) -> Array:
        """Return p-values for permuting both the samples within groups and whole groups."""
        x, y = fill_missing(ranks), fill_missing(scores)
        counts = self.groups.compute_sums((~np.isnan(scores)).astype(np.float64))
        observed_counts = np.where(counts > 0, counts, np.nan)
        rank_sums = _standardise_group_sums(self.groups.compute_sums(x), observed_counts, x)
        mean_scores = self.groups.compute_sums(y) / observed_counts
        strata = Partition(self._group_batches).split_scores(rank_sums, mean_scores)
        p_values = compute_permutation_p_values(strata + self.groups.split_scores(ranks, scores))

        # Groups of equal size, each with one outcome and one batch, are exchangeable.
        between_fraction = np.nansum(counts * mean_scores**2, axis=1)
        between_fraction /= np.maximum(np.vecdot(y, y), 1e-300)
        has_equal_sizes = np.fmin.reduce(observed_counts, axis=1) == counts.max(axis=1)
        is_nested = self._group_batches.min() >= 0
        is_exchangeable = has_equal_sizes & (between_fraction > 1 - 1e-9) & is_nested

        # Otherwise serial correlation, or sizes that depend on the outcome, may invalidate the
        # permutations. The sandwich variance allows for both, so its p-value is a lower limit.
        terms = self.groups.compute_sums(x * y)
        z = np.abs(terms.sum(axis=1)) / np.sqrt(np.maximum(np.vecdot(terms, terms), 1e-300))
        limits = 2 * compute_normal_tail(z)

        # That limit is too low for sparse features. Where the outcome varies mainly between groups,
        # they cannot be stronger evidence than as many independent samples, which is a second one.
        is_between_groups = ~is_exchangeable & (between_fraction > 0.5 + 1e-9)
        if is_between_groups.any():
            ungrouped = self._compute_ungrouped_p_values(ranks, scores)
            limits = np.where(is_between_groups, np.maximum(limits, ungrouped), limits)
        return np.where(is_exchangeable, p_values, np.maximum(p_values, limits))

    @cached_property
    def _group_batches(self) -> Array:
        """Each group's batch code, or -1 for all groups if any spans several batches."""
        codes = np.empty(len(self.groups.sizes), int)
        for indices in self.groups.index_matrices:
            batches = self.batches.codes[indices]
            if (batches != batches[:, :1]).any():
                return np.full(len(codes), -1)
            codes[self.groups.codes[indices[:, 0]]] = batches[:, 0]
        return codes


def _standardise_group_sums(sums: Array, counts: Array, ranks: Array) -> Array:
    """Return the groups' `sums` of `ranks`, scaled to one variance whatever their sample `counts`.

    The scale follows each feature's intraclass correlation, which does not use the outcome.
    """
    squares = np.vecdot(ranks, ranks)
    pair_counts = np.nansum(counts * (counts - 1), axis=1)
    covariance = (np.vecdot(sums, sums) - squares) / np.maximum(pair_counts, 1)
    variance = np.maximum(squares, 1e-12) / np.maximum(np.nansum(counts, axis=1), 1)
    correlation = np.clip(covariance / variance, 0, 1)[:, None]
    deviations = np.sqrt(counts * (1 + (counts - 1) * correlation))
    group_counts = np.maximum((~np.isnan(counts)).sum(axis=1, keepdims=True), 1)
    return sums * (np.nansum(deviations, axis=1, keepdims=True) / group_counts / deviations)
