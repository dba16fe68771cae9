"""Detection of features that were selected by their association with the outcome.

An observed association is the true one plus sampling noise, so however strong the true associations
are, the observed ones thin out gradually towards zero. Selection leaves a gap around zero with a
sharp edge. The statistic is the fraction of features that new noise would move into that gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.data.checks.linear_model import (
    LinearModelInputs,
    compute_basis,
    compute_logarithms,
    compute_residuals,
    normalize_columns,
)
from foldwise.data.factors import centre_within_levels

_EDGE_QUANTILES = (0.0, 0.1)
"""The second edge allows for added control features, and for selection by a similar statistic."""
_DRAW_COUNT, _NULL_QUANTILE = 400, 0.995
_MIN_EXCESS_FRACTION = 0.12
"""The least excess of the expected over the observed fraction of features in the gap."""
_NULL_MARGIN = 1.15
"""The factor by which the null quantile must be exceeded, since several statistics are tried."""
_MAX_RANK_SEPARATION = 0.85
"""Rank statistics pile up at their maximum, so they are not used beyond this fraction of it."""
_MIN_DEGREES_OF_FREEDOM = 6
_MAX_BLOCK_VARIANCE_RATIO = 0.85
"""A factor is a block if it reduces the features' residual variance to this fraction."""


@dataclass(frozen=True)
class SelectionGap:
    statistic: str
    """The plural name of the statistic that has the gap."""
    observed_fraction: float
    expected_fraction: float


@dataclass(frozen=True)
class _Associations:
    """Each feature's association with the outcome, by one statistic."""

    statistic: str
    x: Array
    """Centred values, scaled so that their projection on `targets` is the statistic."""
    targets: Array
    residuals: Array
    standard_errors: Array


def find_selection_gap(inputs: LinearModelInputs) -> SelectionGap | None:
    """Return a gap in the features' associations that sampling noise cannot explain, if any."""
    for associations in _iter_associations(inputs):
        scores = np.linalg.norm(associations.targets.T @ associations.x, axis=0)
        for quantile in _EDGE_QUANTILES:
            fraction = float(_compute_gap_fraction(scores, associations.standard_errors, quantile))
            if fraction < quantile + _MIN_EXCESS_FRACTION:
                continue
            if fraction > _NULL_MARGIN * _compute_null_fraction(associations, quantile):
                return SelectionGap(associations.statistic, quantile, fraction)
    return None


def _compute_gap_fraction(scores: Array, standard_errors: Array, quantile: float) -> Array:
    """Return the expected fraction of replicated `scores` below their `quantile` in magnitude.

    `scores` are non-negative, of shape (..., features).
    """
    edge = np.quantile(scores, quantile, axis=-1, keepdims=True, method="lower")
    probabilities = ndtr((edge - scores) / standard_errors) - ndtr(
        (-edge - scores) / standard_errors
    )
    return probabilities.mean(axis=-1)


def _compute_null_fraction(associations: _Associations, quantile: float) -> float:
    """Return an upper quantile of the gap fraction without selection, in the two worst cases.

    Equal, large effects give the sharpest edge that noise allows; the residuals supply the noise's
    correlation between features. No effects at all can give an edge where features are sparse.
    """
    rng, x, targets = np.random.default_rng(0), associations.x, associations.targets
    effects = targets.T @ x
    # Orient the features alike, so that noise which they share moves their scores together.
    leading_direction = np.linalg.svd(effects, full_matrices=False)[2][0]
    residuals = normalize_columns(associations.residuals) * np.where(leading_direction < 0, -1, 1)
    noise = rng.standard_normal((_DRAW_COUNT, len(x))) @ residuals
    equal_effect_scores = noise - noise.min() + 10
    permutations = np.array([rng.permutation(len(x)) for _ in range(_DRAW_COUNT)])
    permuted_scores = np.sqrt(sum((target[permutations] @ x) ** 2 for target in targets.T))
    # Real effects add to the variance of permuted scores, which must be that of noise.
    permuted_scores /= np.maximum(np.linalg.norm(x, axis=0), 1e-30) / np.sqrt(len(x) - 1)
    return max(
        float(np.quantile(_compute_gap_fraction(scores, np.ones(1), quantile), _NULL_QUANTILE))
        for scores in (equal_effect_scores, permuted_scores)
    )


def _iter_associations(inputs: LinearModelInputs) -> Iterator[_Associations]:
    """Yield the statistics by which features are commonly selected, on each plausible scale."""
    tables = [inputs.x]
    if inputs.kind in COMPOSITIONAL_KINDS:
        tables.append(inputs.x / np.maximum(inputs.totals, 1e-30))
    for x in tables:
        scaled = compute_logarithms(x) if inputs.kind != "continuous" else x
        blocks = _find_blocks(scaled, inputs)
        yield from _iter_scaled_associations("t statistics", scaled, inputs, blocks)
        yield from _iter_scaled_associations("fold changes", scaled, inputs, blocks, False)
        if inputs.kind != "continuous":
            yield from _iter_scaled_associations("t statistics", x, inputs, blocks)
        ranks = compute_average_ranks(x.T).T
        if not _is_saturated(ranks, inputs.targets):
            yield from _iter_scaled_associations("rank statistics", ranks, inputs, blocks)


def _iter_scaled_associations(
    statistic: str, x: Array, inputs: LinearModelInputs, blocks: Array, is_studentized: bool = True
) -> Iterator[_Associations]:
    """Yield the associations of `x` with the outcome, ignoring `blocks` and within them."""
    residuals, degrees_of_freedom = compute_residuals(x, inputs.targets, blocks)
    if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
        return
    noise_norms = np.linalg.norm(residuals, axis=0)
    is_noisy = noise_norms > 1e-6 * np.linalg.norm(x - x.mean(axis=0), axis=0) + 1e-12
    if 2 * is_noisy.sum() < len(is_noisy):
        return
    x, residuals = x[:, is_noisy], residuals[:, is_noisy]
    standard_errors = noise_norms[is_noisy] / np.sqrt(degrees_of_freedom)
    for level_codes in [np.zeros_like(blocks), blocks] if blocks.any() else [blocks]:
        targets = compute_basis(centre_within_levels(level_codes, inputs.targets))
        centred = centre_within_levels(level_codes, x)
        scales = np.ones(x.shape[1])
        if is_studentized:
            scales = np.linalg.norm(centred - targets @ (targets.T @ centred), axis=0)
        yield _Associations(
            statistic, centred / scales, targets, residuals, standard_errors / scales
        )


def _find_blocks(x: Array, inputs: LinearModelInputs) -> Array:
    """Return the factor within which outcomes are compared most precisely, or a single level.

    Pairs and balanced batches add variance to the features, but no noise to their associations.
    """

    def compute_variances(level_codes: Array) -> Array:
        residuals, degrees_of_freedom = compute_residuals(x, inputs.targets, level_codes)
        return (residuals**2).sum(axis=0) / max(degrees_of_freedom, 1) + 1e-30

    blocks, min_ratio = np.zeros(len(x), int), _MAX_BLOCK_VARIANCE_RATIO
    variances = compute_variances(blocks)
    for level_codes in (inputs.groups, *inputs.factors.values()):
        within_fraction = (
            (centre_within_levels(level_codes, inputs.targets) ** 2).sum(axis=0).mean()
        )
        if within_fraction < 0.5 or len(x) - level_codes.max() < 2 * _MIN_DEGREES_OF_FREEDOM:
            continue
        ratio = float(np.median(compute_variances(level_codes) / variances))
        if ratio < min_ratio:
            blocks, min_ratio = level_codes, ratio
    return blocks


def _is_saturated(ranks: Array, targets: Array) -> bool:
    """Return True if a typical feature's ranks follow the outcome almost perfectly."""
    ranks = normalize_columns(ranks - ranks.mean(axis=0))
    fitted = targets @ (targets.T @ ranks)
    maxima = (np.sort(normalize_columns(fitted), axis=0) * np.sort(ranks, axis=0)).sum(axis=0)
    separations = np.linalg.norm(fitted, axis=0) / np.maximum(maxima, 1e-30)
    return bool(np.median(separations) > _MAX_RANK_SEPARATION)
