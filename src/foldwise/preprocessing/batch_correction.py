"""Batch correction. docs/methods.md explains how it avoids introducing a spurious signal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.core.arrays import Array, encode_labels, iter_chunks
from foldwise.core.column_schema import MIN_PARTICIPANTS
from foldwise.core.column_statistics import compute_principal_axes
from foldwise.preprocessing.base import (
    FitMetadata,
    FittedTransformer,
    PipelineState,
    Transformer,
)
from foldwise.preprocessing.shrinkage import compute_shrinkage_factors, estimate_std_ratios

_NULL_DRAWS = 30
_MAX_AXES = 10
_AXIS_MARGIN = 1.3
_AXIS_THRESHOLD = 3.0
_NULL_MARGIN = 2.5
"""Standard deviations by which an outcome effect must exceed the null mean to be preserved."""


@dataclass(frozen=True)
class BatchCorrector(Transformer):
    """Aligns the batches of the sheet's `column` in location and scale, given the outcome.

    It skips the features that `TiedBatchCorrector` has aligned.
    """

    column: str

    @property
    def uses_labels(self) -> bool:
        return True

    @property
    def uses_sheet(self) -> bool:
        return True

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        assert metadata.outcome is not None
        batch_names, batch_indices = np.unique(metadata.sheet[self.column], return_inverse=True)
        is_selected = ~np.isin(state.output_indices, state.batch_corrected_indices)
        if not is_selected.any():
            return ""
        x = state.x if is_selected.all() else state.x.compress(is_selected, axis=1)
        batch_means, std_ratios, corrected_means = _estimate_batch_effects(
            x, batch_indices, metadata.outcome.encoded_targets, metadata.groups
        )
        factors = np.ones((len(batch_names), len(is_selected)), np.float32)
        offsets = np.zeros_like(factors)
        factors[:, is_selected] = 1 / std_ratios
        offsets[:, is_selected] = corrected_means - batch_means / std_ratios
        shareable_batches = [
            name
            for code, name in enumerate(batch_names.tolist())
            if len(set(metadata.groups[batch_indices == code])) >= MIN_PARTICIPANTS
        ]
        corrector = FittedBatchCorrector(
            self.column, batch_names.tolist(), factors, offsets, shareable_batches=shareable_batches
        )
        state.add_transformer(corrector, metadata.sheet)
        if not is_selected.all():
            return "The other features were aligned between batches in location and scale."
        return (
            f"The batches in {self.column} were aligned in location and scale, with empirical "
            "Bayes shrinkage and allowing for their differing outcomes. Held-out samples got "
            "their batch's correction from training."
        )


@dataclass(frozen=True)
class FittedBatchCorrector(FittedTransformer, serialized_name="AlignedBatches"):
    """Applies a factor and an offset per batch and feature. Unseen batches are unchanged."""

    column: str
    batches: list[str]
    factors: Array
    offsets: Array
    shareable_batches: list[str] = field(default_factory=list, kw_only=True)
    """The batches with enough participants for their correction to be in a shared model."""

    def transform(self, x: Array) -> Array:
        return x

    def transform_with_sheet(self, x: Array, sheet: Mapping[str, Array]) -> Array:
        if self.column not in sheet:
            return x
        for batch, factors, offsets in zip(self.batches, self.factors, self.offsets, strict=True):
            rows = np.flatnonzero(sheet[self.column] == batch)
            x[rows] = x[rows] * factors + offsets
        return x

    def select_columns(self, column_indices: Array) -> FittedTransformer:
        return replace(
            self, factors=self.factors[:, column_indices], offsets=self.offsets[:, column_indices]
        )

    def select_batches(self, batches: list[str]) -> FittedBatchCorrector:
        """Return a location and scale correction to which only `batches` are known."""
        indices = [self.batches.index(batch) for batch in batches]
        factors, offsets = self.factors[indices], self.offsets[indices]
        return FittedBatchCorrector(
            self.column, batches, factors, offsets, shareable_batches=batches
        )


def _estimate_batch_effects(
    x: Array, batch_indices: Array, targets: Array, groups: Array
) -> tuple[Array, Array, Array]:
    """Return batch means, std ratios and corrected means, of shape (n_batches, n_features)."""
    batch_rows = [np.flatnonzero(batch_indices == code) for code in range(batch_indices.max() + 1)]
    sizes = np.bincount(batch_indices)
    batch_means = np.array([x[rows].mean(axis=0, dtype=np.float64) for rows in batch_rows])
    target_means = np.array([targets[rows].mean(axis=0) for rows in batch_rows])
    std_ratios = np.ones_like(batch_means)
    if len(batch_rows) in (1, len(x)):
        return batch_means, std_ratios, batch_means

    # Within a batch, the outcome effect is not confounded with the batch effect.
    centred_targets = targets - target_means[batch_indices]
    centred = x - batch_means.astype(np.float32)[batch_indices]
    pseudoinverse = np.linalg.pinv(centred_targets, rcond=1e-8).astype(np.float32)
    dof_fraction = 1 - np.linalg.matrix_rank(centred_targets, 1e-8) / (len(x) - len(batch_rows) + 1)
    residuals = _compute_residuals(centred, centred_targets, pseudoinverse @ centred)
    std = np.sqrt(_sum_column_squares(residuals) / ((len(x) - len(batch_rows)) * dof_fraction))
    # Lower bound for features that vary only between batches, whose residual std is zero.
    std = np.maximum(std, 1e-6 * np.abs(batch_means).max(axis=0) + 1e-30).astype(np.float32)
    for code, rows in enumerate(batch_rows):
        std_ratios[code] = estimate_std_ratios(
            residuals[rows] / std, (len(rows) - 1) * dof_fraction
        )
        centred[rows] /= std_ratios[code] * std
    del residuals

    effects = estimate_outcome_effects(centred, pseudoinverse, groups) * std
    # Each batch gets the mean expected from its outcome distribution. The shift is not shrunk: any
    # remainder would reveal the batch, and hence its class proportions, to a model.
    expected = sizes @ batch_means / len(x) + (target_means - targets.mean(axis=0)) @ effects
    return batch_means, std_ratios, expected


def _compute_residuals(x: Array, regressors: Array, coefficients: Array) -> Array:
    residuals = x.copy()
    for rows in iter_chunks(*x.shape):
        residuals[rows] -= regressors[rows].astype(np.float32) @ coefficients
    return residuals


def _sum_column_squares(x: Array) -> Array:
    return np.einsum("ij,ij->j", x, x, dtype=np.float64)


def _find_significant_axes(x: Array) -> Array:
    """Return the principal axes whose variance exceeds the Marchenko-Pastur bound.

    A noise axis would absorb part of the outcome effect.
    """
    n, p = x.shape
    axes, sums_of_squares = compute_principal_axes(x, min(_MAX_AXES, n // 10, p // 10))
    noise = (_sum_column_squares(x).sum() - sums_of_squares.sum()) / (
        (n - len(sums_of_squares)) * (p - len(sums_of_squares))
    )
    return axes[:, sums_of_squares > _AXIS_MARGIN * noise * (np.sqrt(n) + np.sqrt(p)) ** 2]


def estimate_outcome_effects(centred: Array, pseudoinverse: Array, groups: Array) -> Array:
    """Return the shrunken outcome effects, of shape (n_targets, n_features).

    Preserving a noisy effect would encode each batch's class proportions in its samples, including
    test samples, which leaks labels. The null distribution comes from sign flips of entire groups.
    Most noise lies along a few principal axes, so those are tested separately.
    """
    axes = _find_significant_axes(centred)
    projections = centred @ axes
    residuals = _compute_residuals(centred, projections, axes.T)
    std = np.sqrt(np.maximum(_sum_column_squares(residuals) / len(residuals), 1e-12))
    group_indices = encode_labels(groups)
    group_signs = np.random.default_rng(0).choice([-1, 1], (_NULL_DRAWS, group_indices.max() + 1))
    signs = group_signs[:, group_indices]
    effects = np.zeros((len(pseudoinverse), centred.shape[1]))
    for row, weights in enumerate(pseudoinverse):
        weight_norm = np.linalg.norm(weights)
        if weight_norm < 1e-9:  # no batch contains both this class and another
            continue
        flipped = (signs * weights).astype(np.float32)
        null_statistics = np.square(flipped @ residuals / (weight_norm * std)).mean(axis=1)
        standard_errors = (
            weight_norm
            * std
            * np.sqrt(max(null_statistics.mean() + _NULL_MARGIN * null_statistics.std(), 1))
        )
        estimates = weights @ residuals
        effects[row] = estimates * compute_shrinkage_factors(estimates / standard_errors)

        estimates = weights @ projections
        variance = np.maximum(
            np.square(flipped @ projections).mean(axis=0), weight_norm**2 * projections.var(axis=0)
        )
        is_significant = estimates**2 > _AXIS_THRESHOLD**2 * variance
        effects[row] += axes[:, is_significant] @ (
            estimates[is_significant] - variance[is_significant] / estimates[is_significant]
        )
    return effects
