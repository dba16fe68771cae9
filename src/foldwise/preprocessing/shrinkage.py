"""Empirical Bayes shrinkage of many noisy estimates, such as one shift per feature."""

import numpy as np

from foldwise.core.arrays import Array, compute_stride

_MAX_ESTIMATES = 2000
_ITERATIONS = 60
_NULL_PSEUDOCOUNT = 0.01
"""Prior weight of the null component per estimate. Breaks near ties towards no effect."""


def compute_shrinkage_factors(z: Array) -> Array:
    """Return the ratio of posterior mean to estimate for each z-score in `z`.

    The prior is a mixture of a point mass at zero and zero-mean normal distributions of increasing
    variance, with fitted weights (Stephens 2017). Sparse large effects are preserved, dense small
    effects are shrunk, and pure noise is shrunk to zero.
    """
    squares = np.square(z, dtype=np.float64)
    component_count = max(int(np.log(max(squares.max(), 1)) / np.log(4)) + 2, 2)
    variances = np.append(1, 1 + 4.0 ** np.arange(component_count) / 2)

    def compute_likelihoods(squares: Array) -> Array:
        log_likelihoods = -(squares[:, None] / variances + np.log(variances)) / 2
        return np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))

    subsample = compute_likelihoods(
        np.sort(squares)[:: -compute_stride(len(squares), _MAX_ESTIMATES)]
    )
    weights = np.full(len(variances), 1 / len(variances))
    for _ in range(_ITERATIONS):
        weights = weights * (subsample.T @ (1 / (subsample @ weights))) + 1e-12
        weights[0] += _NULL_PSEUDOCOUNT * len(subsample)
        weights /= weights.sum()
    posterior = compute_likelihoods(squares) * weights
    return posterior @ (1 - 1 / variances) / posterior.sum(axis=1)


def estimate_std_ratios(deviations: Array, dof: float, extra_error: Array | float = 0.0) -> Array:
    """Return each feature's standard deviation relative to 1, shrunk towards a common factor.

    `deviations` is centred, of shape (n_samples, n_features), with `dof` degrees of freedom.
    `extra_error` is an additional standard error of each log ratio.
    """
    squares = np.square(deviations, dtype=np.float64)
    variances = squares.sum(axis=0) / max(dof, 1)
    is_variable = variances > 1e-12
    if dof < 2 or not is_variable.any():
        return np.ones(deviations.shape[1])
    squares, variances = squares[:, is_variable], variances[is_variable]
    median_variance = np.median(variances)
    common_log_ratio = (
        np.log(np.clip(variances, median_variance / 10, median_variance * 10).mean()) / 2
    )
    # Variance differs between samples, so samples are the units for the common factor's standard
    # error.
    sample_variances = (squares / variances).mean(axis=1)
    common_error = sample_variances.std() / sample_variances.mean() / np.sqrt(dof) / 2
    common_error = max(common_error, 1 / np.sqrt(2 * dof * len(variances)))
    common_log_ratio *= max(0.0, 1 - (2 * common_error) ** 2 / max(common_log_ratio**2, 1e-12))

    kurtosis = np.square(squares).mean(axis=0) / squares.mean(axis=0) ** 2
    errors = np.sqrt((np.maximum(kurtosis, 3) - 1) / dof) / 2
    errors = np.hypot(errors, np.broadcast_to(extra_error, len(is_variable))[is_variable])
    feature_log_ratios = np.log(variances) / 2 - common_log_ratio
    log_ratios = np.full(len(is_variable), common_log_ratio)
    log_ratios[is_variable] += feature_log_ratios * compute_shrinkage_factors(
        feature_log_ratios / errors
    )
    return np.exp(log_ratios)
