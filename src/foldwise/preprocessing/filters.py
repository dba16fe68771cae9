"""Transformers that drop features."""

from dataclasses import dataclass

import numpy as np

from foldwise.core import column_statistics
from foldwise.core.arrays import Array, compute_row_sums, iter_chunks
from foldwise.preprocessing.base import FitMetadata, PipelineState, Transformer
from foldwise.preprocessing.correlation import CorrelatedFeatures, find_correlated_features

FREQUENCY_RATIO, UNIQUE_FRACTION = 19, 0.1
"""caret's `freqCut` and `uniqueCut` thresholds, the latter as a fraction."""
MIN_EXPRESSED_FRACTION = 0.02
DEFAULT_MIN_ABUNDANCE = 0.001
MAX_RICHNESS = 1000
"""Above this median count of nonzero features, the abundance filter runs only if configured.

In such tables, as of gene families, few features can reach the default abundance.
"""
DEFAULT_CORRELATION_CUTOFF = 0.9
SMALL_TABLE_FEATURE_COUNT = 20
"""With at most this many features, the correlation filter runs only if configured."""


class PresenceFilter(Transformer):
    """Drops features that are zero or missing in all training samples, as in merged tables."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        low, high = column_statistics.compute_min_max(state.x)
        state.select_features("present", (low < 0) | (high > 0))
        return ""


@dataclass(frozen=True)
class MissingnessFilter(Transformer):
    max_fraction: float
    by_category: bool
    """Whether a feature is retained if it passes in at least one class."""

    @property
    def uses_labels(self) -> bool:
        return self.by_category

    @property
    def requires_missing_values(self) -> bool:
        return True

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        if metadata.outcome is None:
            scope, is_selected = "samples", self._compute_mask(state.x)
        else:
            categories = metadata.outcome.categories
            category_masks = [
                self._compute_mask(state.x[categories == k]) for k in np.unique(categories)
            ]
            scope, is_selected = "the samples of every class", np.any(category_masks, axis=0)
        state.select_features("missingness", is_selected)
        return (
            f"Features missing in more than {100 * self.max_fraction:g}% of {scope} were dropped."
        )

    def _compute_mask(self, x: Array) -> Array:
        return column_statistics.count_matches(x, np.isnan) <= self.max_fraction * len(x) + 1e-9


@dataclass(frozen=True)
class LowExpressionFilter(Transformer):
    """Drops low-count features, without using labels.

    It requires so few samples that a gene expressed in one rare class passes.
    """

    min_count: float

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        depths = compute_row_sums(state.x)
        median_depth = state.median_depth or np.median(depths) or 1
        sample_counts = _count_samples_above(state.x, self.min_count * depths / median_depth)
        state.select_features(
            "low_expression", sample_counts >= max(2, MIN_EXPRESSED_FRACTION * len(state.x))
        )
        return (
            f"We kept features that reached a count of {self.min_count:g}, scaled to the median "
            f"depth, in {MIN_EXPRESSED_FRACTION:.0%} of samples (at least two)."
        )


@dataclass(frozen=True)
class AbundanceFilter(Transformer):
    min_abundance: float | None
    """None selects the default."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        min_abundance = self.min_abundance
        if min_abundance is None:
            if np.median([np.count_nonzero(row > 0) for row in state.x]) > MAX_RICHNESS:
                return ""
            min_abundance = DEFAULT_MIN_ABUNDANCE
        state.select_features(
            "abundance",
            _count_samples_above(state.x, min_abundance * compute_row_sums(state.x)) > 0,
        )
        return (
            f"We kept features that reached a relative abundance of {100 * min_abundance:g}% in "
            "some sample."
        )


def _count_samples_above(x: Array, thresholds: Array) -> Array:
    """Return per feature the number of positive values that reach their sample's threshold."""
    thresholds = np.maximum(thresholds * (1 - 1e-6), np.finfo(np.float32).tiny).astype(np.float32)
    counts = np.zeros(x.shape[1], int)
    for rows in iter_chunks(*x.shape):
        counts += column_statistics.count_matches(x[rows], np.greater_equal, thresholds[rows, None])
    return counts


@dataclass(frozen=True)
class PrevalenceFilter(Transformer):
    min_prevalence: float

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        nonzero_counts = column_statistics.count_matches(state.x, np.greater, 0)
        state.select_features(
            "prevalence", nonzero_counts >= self.min_prevalence * len(state.x) - 1e-9
        )
        return (
            f"Features found in fewer than {100 * self.min_prevalence:g}% of samples were dropped."
        )


@dataclass(frozen=True)
class NearZeroVarianceFilter(Transformer):
    is_missing_informative: bool
    """Whether missing counts as a value, as it does after imputation with a low value."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        is_selected = compute_variance_mask(state.x)
        if self.is_missing_informative:
            missing_counts = column_statistics.count_matches(state.x, np.isnan)
            is_selected |= missing_counts * FREQUENCY_RATIO >= len(state.x)
        state.select_features("near_zero_variance", is_selected)
        return "Nearly constant features were dropped."


def compute_variance_mask(x: Array) -> Array:
    """Return a mask of the columns that pass caret's near-zero-variance rule.

    Missing values count towards the number of samples only.
    """
    # Most continuous features have enough unique values within the first few samples.
    sorted_blocks = column_statistics.iter_sorted_columns(
        x[: int(1.5 * UNIQUE_FRACTION * len(x)) + 3]
    )
    increase_counts = np.concatenate(
        [(block[:, 1:] > block[:, :-1]).sum(axis=1) for block in sorted_blocks]
    )
    is_selected = increase_counts > UNIQUE_FRACTION * len(x)
    undecided_indices = np.flatnonzero(~is_selected)
    for chunk in iter_chunks(len(undecided_indices), len(x)):
        is_selected[undecided_indices[chunk]] = _apply_caret_rule(
            x.take(undecided_indices[chunk], axis=1)
        )
    return is_selected


def _apply_caret_rule(x: Array) -> Array:
    masks = []
    for block in column_statistics.iter_sorted_columns(x):
        is_run_end = np.isfinite(block)  # the last of a run of equal values
        is_run_end[:, :-1] &= block[:, :-1] != block[:, 1:]
        unique_counts = is_run_end.sum(axis=1)
        is_selected = unique_counts > 1
        candidate_indices = np.flatnonzero(
            is_selected & (unique_counts <= UNIQUE_FRACTION * len(x) + 1e-9)
        )
        if len(candidate_indices):
            run_ends = np.where(is_run_end[candidate_indices], np.arange(1, len(x) + 1), 0)
            run_lengths = np.diff(np.maximum.accumulate(run_ends, axis=1), axis=1, prepend=0)
            run_lengths.sort(axis=1)
            is_selected[candidate_indices] = (
                run_lengths[:, -1] <= FREQUENCY_RATIO * run_lengths[:, -2]
            )
        masks.append(is_selected)
    return np.concatenate(masks)


@dataclass(frozen=True)
class AllowlistFilter(Transformer):
    is_allowed: Array
    """Mask over the assay's features."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        state.select_features("listed", self.is_allowed[state.output_indices])
        return "Only the features of a fixed list were used."


class ConstantFilter(Transformer):
    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        low, high = column_statistics.compute_min_max(state.x)
        state.select_features("constant", high > low)
        return ""


@dataclass(frozen=True)
class TopVarianceFilter(Transformer):
    feature_count: int

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        _, std = state.moments
        is_selected = np.zeros(len(std), bool)
        is_selected[np.argsort(-std, kind="stable")[: self.feature_count]] = True
        state.select_features("top_variance", is_selected)
        if len(is_selected) < self.feature_count:
            return ""
        return f"The {self.feature_count:,} most variable features were kept."


@dataclass(frozen=True)
class CorrelationFilter(Transformer):
    cutoff: float | None
    """None selects the default."""

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        if self.cutoff is None and state.feature_counts["present"] <= SMALL_TABLE_FEATURE_COUNT:
            return ""
        cutoff = self.cutoff or DEFAULT_CORRELATION_CUTOFF
        is_selected = np.ones(len(state.output_indices), bool)
        if cutoff >= 1:
            state.select_features("correlation", is_selected)
            return ""
        pairs = find_correlated_features(state.x, *state.moments, cutoff)
        is_selected[pairs.dropped_indices] = False
        features = state.output_indices
        state.correlated_features = CorrelatedFeatures(
            features[pairs.dropped_indices], features[pairs.retained_indices], pairs.correlation
        )
        state.select_features("correlation", is_selected)
        return f"Features were thinned until no two had an absolute correlation above {cutoff:g}."
