"""Estimate the location and scale that map a site's features to the training data's.

A site with a different prevalence also has a different feature mean, which centring would erase.
Label shift moves the mean only along the outcome's effects, whereas a site effect moves it in all
directions. The site effect is therefore estimated from the other directions, and only that much is
removed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, sample_row_indices
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.calibration import make_calibration
from foldwise.inference.training_statistics import ScoreRegression, TrainingStatistics
from foldwise.preprocessing.shrinkage import compute_shrinkage_factors, estimate_std_ratios

_TARGET_MEAN_PRIOR_VARIANCE = 1 / 3
"""Relative to one sample's variance; for two balanced classes, a uniform prior on prevalence."""
_MAX_TARGET_CHANGE = 2.0
"""In standard deviations, the largest plausible change in the mean of a number or of a risk."""
_NEWTON_STEPS = 2
_MAX_NEWTON_SAMPLES = 200
"""A shift of the mean changes all scores similarly, so a subsample suffices to measure it."""


@dataclass(frozen=True)
class LocationScale:
    """The map of a preprocessed value `x` to `(x - centre) / ratio + mean`."""

    centre: Array
    ratio: Array
    mean: Array
    target_mean: Array
    """The site's assumed mean of the encoded targets."""
    shift: float


def fit_location_scale(
    x: Array,
    is_anchor: Array,
    target_mean: Array | None,
    statistics: TrainingStatistics,
    model_name: str,
    outcome: Outcome,
    compute_mean_score: Callable[[Array, Array], Array],
    is_measured: Array,
    unit_shift: Array,
) -> LocationScale:
    """Fit the map from a site's preprocessed values `x` to the training distribution.

    `x` has shape (samples, `is_measured` columns). All rows determine the scale, and the rows
    marked by `is_anchor` the location. `target_mean` is their mean of the encoded targets, or None
    to estimate it. `compute_mean_score(values, row_indices)` returns the mean score of
    `model_name`. `unit_shift` is each column's change when all values increase by 1 before scaling.
    """
    std, effects = statistics.std[is_measured], statistics.effects[:, is_measured]
    statistics = replace(statistics, std=std, effects=effects)  # the columns of `x`
    # The change in a feature's standard deviation that label shift alone can explain.
    explained_variance = ((statistics.target_covariance @ effects) * effects).sum(axis=0) / std**2
    log_ratio_tolerance = -np.log(np.clip(1 - explained_variance, 0.01, 1)) / 2
    degrees_of_freedom = 1 / (1 / (len(x) - 1) + 1 / statistics.sample_count)
    deviations = (x - x.mean(axis=0)) / std * np.sqrt(degrees_of_freedom / (len(x) - 1))
    ratio = estimate_std_ratios(deviations, degrees_of_freedom, log_ratio_tolerance)

    centre = x[is_anchor].mean(axis=0, dtype=np.float64)
    centred = (x[is_anchor] - centre) / ratio
    sampling_variance = 1 / len(centred) + 1 / statistics.sample_count
    regression = statistics.score_regressions[model_name]
    anchor_indices = np.flatnonzero(is_anchor)
    observed_score = compute_mean_score(centred + centre, anchor_indices)
    subsample = np.sort(sample_row_indices(len(anchor_indices), _MAX_NEWTON_SAMPLES))
    subsample_x, subsample_rows = centred[subsample], anchor_indices[subsample]
    subsample_offset = np.zeros(len(observed_score))
    if len(subsample) < len(anchor_indices):
        subsample_offset = observed_score - compute_mean_score(subsample_x + centre, subsample_rows)

    def compute_score_at_mean(mean: Array) -> Array:
        return compute_mean_score(subsample_x + mean, subsample_rows) + subsample_offset

    if target_mean is None:
        shift_variance = _estimate_shift_variance(centre / std, effects / std, sampling_variance)
        offset = unit_shift * _estimate_common_offset(
            centre / std, effects / std, unit_shift / std, sampling_variance
        )
        corrected_difference = compute_score_at_mean(centre - offset) - regression.mean
        target_mean = _estimate_target_mean(
            corrected_difference, shift_variance, sampling_variance, statistics, regression, outcome
        )
    target_change = target_mean - statistics.target_mean
    score_difference = observed_score - regression.mean - target_change @ regression.slopes
    shift = centre - target_change @ effects
    feature_variance = np.mean((shift / std) ** 2)
    shift_variance = max(
        feature_variance - sampling_variance,
        _compute_standardized_square(score_difference, regression) - 4 * sampling_variance,
        0,
    )

    shift *= compute_shrinkage_factors(shift / (std * np.sqrt(sampling_variance)))
    total_variance = shift_variance + sampling_variance
    target_score = observed_score - score_difference * shift_variance / total_variance
    mean = _solve_feature_mean(
        centre - shift, effects, target_score, compute_score_at_mean, statistics
    )
    return LocationScale(centre, ratio, mean, target_mean, compute_shift(x, statistics))


def compute_shift(x: Array, statistics: TrainingStatistics) -> float:
    """Return the shift of preprocessed `x` from the training data, as in `Adaptation.shift`."""
    mean, std = x.mean(axis=0, dtype=np.float64), statistics.std
    sampling_variance = 1 / len(x) + 1 / statistics.sample_count
    shifts = np.abs(_remove_effects(mean / std, statistics.effects / std))
    # Cap the largest shifts: a few failed probes are not a site effect.
    capped = np.minimum(shifts, np.quantile(shifts, 0.95))
    return float(np.sqrt(max(np.mean(capped**2) - sampling_variance, 0)))


def _estimate_target_mean(
    score_difference: Array,
    shift_variance: float,
    sampling_variance: float,
    statistics: TrainingStatistics,
    regression: ScoreRegression,
    outcome: Outcome,
) -> Array:
    """Apportion `score_difference` to label shift and site effect by their variances."""
    # A residual that no feasible target mean explains is a lower bound on the site effect.
    feasible_mean = clip_target_mean(
        statistics.target_mean + score_difference @ np.linalg.pinv(regression.slopes, 1e-8),
        statistics,
        outcome,
    )
    residual = score_difference - (feasible_mean - statistics.target_mean) @ regression.slopes
    shift_variance = max(
        shift_variance, _compute_standardized_square(residual, regression) - 4 * sampling_variance
    )
    prior = _TARGET_MEAN_PRIOR_VARIANCE * statistics.target_covariance @ regression.slopes
    total = (
        regression.slopes.T @ prior
        + (shift_variance + sampling_variance) * regression.residual_covariance
    )
    estimate = statistics.target_mean + prior @ _invert_covariance(total) @ score_difference
    return clip_target_mean(estimate, statistics, outcome)


def clip_target_mean(mean: Array, statistics: TrainingStatistics, outcome: Outcome) -> Array:
    """Return the plausible mean of a site's encoded targets that is nearest to `mean`."""
    if outcome.classes:
        return make_calibration(outcome).clip_prior(mean)
    limit = _MAX_TARGET_CHANGE * np.sqrt(np.diag(statistics.target_covariance))
    return np.clip(mean, statistics.target_mean - limit, statistics.target_mean + limit)


def _compute_standardized_square(score_difference: Array, regression: ScoreRegression) -> float:
    """Return the mean square of `score_difference`, whitened by the residual covariance."""
    rank = max(int(np.linalg.matrix_rank(regression.residual_covariance, 1e-9)), 1)
    precision = _invert_covariance(regression.residual_covariance)
    return float(score_difference @ precision @ score_difference) / rank


def _estimate_common_offset(
    mean: Array, effects: Array, unit_shift: Array, sampling_variance: float
) -> float:
    """Return the offset common to all features, as from another gain; 0 if not significant."""
    orthogonal_shift = _remove_effects(unit_shift, effects)
    squared_norm = float(orthogonal_shift @ orthogonal_shift)
    if squared_norm < 0.25 * float(unit_shift @ unit_shift):  # confounded with the outcome's effect
        return 0.0
    offset = float(orthogonal_shift @ mean) / squared_norm
    return offset if offset**2 * np.mean(unit_shift**2) > 4 * sampling_variance else 0.0


def _invert_covariance(covariance: Array) -> Array:
    return np.linalg.pinv(covariance, rcond=1e-8, hermitian=True)


def _estimate_shift_variance(mean: Array, effects: Array, sampling_variance: float) -> float:
    """Return the mean squared feature shift orthogonal to `effects`, minus `sampling_variance`."""
    residual, rank = _remove_effects(mean, effects), int(np.linalg.matrix_rank(effects, rtol=1e-5))
    return max(float(residual @ residual) / max(len(mean) - rank, 1) - sampling_variance, 0.0)


def _remove_effects(shift: Array, effects: Array) -> Array:
    """Return the component of `shift` orthogonal to `effects`, which label shift cannot cause."""
    return shift - np.linalg.lstsq(effects.T, shift, rcond=1e-5)[0] @ effects


def _solve_feature_mean(
    mean: Array,
    effects: Array,
    target_score: Array,
    compute_mean_score: Callable[[Array], Array],
    statistics: TrainingStatistics,
) -> Array:
    """Move `mean` along `effects` by Newton's method until the mean score equals `target_score`.

    The effects were estimated on the training samples, so the model responds to them more strongly
    than to real label shift. Only its out-of-fold scores give the unbiased response.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(statistics.target_covariance)
    is_nonzero = eigenvalues > 1e-8 * eigenvalues.max()
    directions = 0.2 * (eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])).T @ effects
    for _ in range(_NEWTON_STEPS):
        current_score = compute_mean_score(mean)
        slopes = np.array(
            [compute_mean_score(mean + direction) - current_score for direction in directions]
        )
        steps = np.linalg.lstsq(slopes.T, target_score - current_score, rcond=1e-3)[0]
        mean = mean + np.clip(steps, -5, 5) @ directions
    return mean
