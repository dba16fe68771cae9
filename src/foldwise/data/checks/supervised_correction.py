"""Detection of batch correction whose design matrix included the outcome.

Any correction leaves batches more alike than chance allows. One that ignores the outcome moves the
batch means together. One that includes it moves them to what the outcome's effect within batches
predicts, noise included (Nygaard et al. 2016, Biostatistics).
"""

import numpy as np

from foldwise.core.arrays import Array
from foldwise.data.checks.linear_model import (
    LinearModelInputs,
    compute_logarithms,
    compute_residuals,
    normalize_columns,
)
from foldwise.data.factors import centre_within_levels, sum_by_level

_MAX_F_STATISTIC = 0.6
"""Linear removal leaves a mean F statistic of 0, and ComBat's shrinkage about 0.25 at most."""
_DRAW_COUNT, _NULL_MARGIN = 200, 0.9
_MIN_CONFOUNDING, _MAX_CONFOUNDING = 0.005, 0.99
"""Bounds on the outcome's variance between batches. With none, both corrections are the same."""
_MIN_SLOPE_Z = 3.0
_MIN_DEGREES_OF_FREEDOM = 6


def find_corrected_columns(inputs: LinearModelInputs) -> list[str]:
    """Return the sheet columns whose effects were removed with the outcome in the design."""
    if not inputs.factors:
        return []
    x = inputs.x
    if inputs.kind != "continuous":
        x = compute_logarithms(x)
        x -= x.mean(axis=1, keepdims=True)
    x = x - x.mean(axis=0)
    residuals = x - inputs.targets @ (inputs.targets.T @ x)
    norms = np.linalg.norm(residuals, axis=0)
    is_noisy = norms > 1e-6 * np.linalg.norm(x, axis=0) + 1e-12
    if not is_noisy.any():
        return []
    x, residuals = x[:, is_noisy] / norms[is_noisy], normalize_columns(residuals[:, is_noisy])
    return [
        name
        for name, level_codes in inputs.factors.items()
        if _has_equalized_levels(residuals, level_codes, inputs)
        and _has_outcome_in_level_means(x, level_codes, inputs)
    ]


def _has_equalized_levels(residuals: Array, level_codes: Array, inputs: LinearModelInputs) -> bool:
    """Return True if the levels explain far less of the outcome's `residuals` than chance would.

    The null distribution flips the sign of whole groups, which preserves the correlation between
    features and within groups, and each sample's variance.
    """
    sizes = np.bincount(level_codes)[:, None]

    def compute_between_squares(values: Array) -> float:
        return float((sum_by_level(level_codes, values) ** 2 / sizes).sum())

    dimension_count = len(sizes) - 1 - compute_between_squares(inputs.targets)
    mean_square = residuals.shape[1] / (len(residuals) - 1 - inputs.targets.shape[1])
    observed = compute_between_squares(residuals)
    if observed >= _MAX_F_STATISTIC * dimension_count * mean_square:
        return False
    rng = np.random.default_rng(0)
    for _ in range(_DRAW_COUNT):
        flipped = residuals * rng.choice([-1, 1], inputs.groups.max() + 1)[inputs.groups, None]
        flipped -= flipped.mean(axis=0) + inputs.targets @ (inputs.targets.T @ flipped)
        if observed >= _NULL_MARGIN * compute_between_squares(flipped):
            return False
    return True


def _find_dominant_axes(residuals: Array) -> Array:
    """Return the principal axes of `residuals`, as rows, that correlate many features.

    Each acts as a single noisy feature with a large weight.
    """
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    noise_edge = residuals.std() * np.sqrt(residuals.shape).sum()  # Marchenko and Pastur's bound
    return axes[singular_values > 1.2 * noise_edge]


def _has_outcome_in_level_means(x: Array, level_codes: Array, inputs: LinearModelInputs) -> bool:
    """Return True if the outcome's effects between levels follow those within levels.

    Let s be the fraction of the within-level effects' variance that is real, and λ the fraction of
    the batch effect that was removed: 1 for linear removal, and at least 0.5 for ComBat. The slope
    of between-level on within-level effects is then λ + (1 - λ)s with the outcome in the design,
    and (1 - λ)s without it. The threshold lies halfway between the two at λ = 0.5.
    """
    within_targets = centre_within_levels(level_codes, inputs.targets)
    between_targets = inputs.targets - within_targets
    residuals, degrees_of_freedom = compute_residuals(x, inputs.targets, level_codes)
    confounding = (between_targets**2).sum(axis=0).mean()
    if (
        not _MIN_CONFOUNDING < confounding < _MAX_CONFOUNDING
        or degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM
    ):
        return False
    axes = _find_dominant_axes(residuals)
    x, residuals = (values - values @ axes.T @ axes for values in (x, residuals))
    estimator = np.linalg.pinv(within_targets, rcond=1e-6)
    within_effects, between_effects = estimator @ x, between_targets.T @ x
    between_gram = between_targets.T @ between_targets
    covariance = (within_effects * between_effects).sum()
    variance = (within_effects * (between_gram @ within_effects)).sum()
    noise_variance = (
        (estimator * (between_gram @ estimator)).sum() * (residuals**2).sum() / degrees_of_freedom
    )
    real_variance = max(variance - noise_variance, 0)
    influences = (estimator.T * (residuals @ between_effects.T)).sum(axis=1)
    standard_error = np.linalg.norm(np.bincount(inputs.groups, influences))
    return bool(covariance > real_variance / 2 + max(variance / 4, _MIN_SLOPE_Z * standard_error))
