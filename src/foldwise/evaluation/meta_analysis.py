"""Heterogeneity between independent estimates, and their random-effects summary."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, expit, logit, ndtr, ndtri, stdtrit

from foldwise.config.tasks import METRICS
from foldwise.core.arrays import Array
from foldwise.evaluation.estimate import Estimate

MIN_SITE_COUNT = 3
_Z_QUANTILE = float(ndtri(0.975))
_GRID_SIZE, _QUANTILE_COUNT = 60, 100


@dataclass(frozen=True)
class RandomEffects:
    """A random-effects model of effects, on their scale."""

    mean: Estimate
    prediction: Estimate
    """The mean, with the 95% interval for the true effect at a new site."""
    tau: float
    """The standard deviation of the true effects."""


def to_effect(estimate: Estimate, metric: str) -> tuple[float, float]:
    """Return `estimate` on an unbounded scale, and the variance that its interval implies there.

    A ranking metric becomes its logit, and R² becomes −log(1 − R²).
    """
    values = np.array([estimate.estimate, estimate.lower, estimate.upper])
    if METRICS[metric].is_ranking:
        if min(values[0], 1 - values[0]) < 1e-9:
            return _to_corrected_logit(estimate)
        values = logit(values.clip(1e-9, 1 - 1e-9))
    elif metric == "r2":
        values = -np.log(np.maximum(1 - values, 1e-9))
    effect, lower, upper = values.tolist()
    return effect, max(((upper - lower) / (2 * _Z_QUANTILE)) ** 2, 1e-12)


def _to_corrected_logit(estimate: Estimate) -> tuple[float, float]:
    """Return the logit of an estimate of 0 or 1, with half an observation added to each side."""
    width = estimate.upper - estimate.lower
    effective_size = _Z_QUANTILE**2 * (1 - width) / width  # Wilson's interval, solved for n
    effect = math.copysign(math.log(2 * effective_size + 1), estimate.estimate - 0.5)
    return effect, 2 + 1 / (effective_size + 0.5)


def from_effect(effect: Estimate, metric: str) -> Estimate:
    """Return `effect` on the scale of `metric`; the inverse of `to_effect`."""
    values = np.array([effect.estimate, effect.lower, effect.upper])
    if METRICS[metric].is_ranking:
        values = expit(values)
    elif metric == "r2":
        values = 1 - np.exp(-values)
    estimate, lower, upper = values.tolist()
    return Estimate(estimate, lower, upper)


def compute_heterogeneity_p_value(effects: Array, variances: Array) -> float:
    """Return the p-value of Cochran's Q for equal true effects; NaN for fewer than two."""
    if len(effects) < 2:
        return math.nan
    return float(chdtrc(len(effects) - 1, _compute_q(effects, variances)))


def _compute_q(effects: Array, variances: Array) -> float:
    mean = np.average(effects, weights=1 / variances)
    return float(((effects - mean) ** 2 / variances).sum())


def fit_random_effects(effects: Array, variances: Array) -> RandomEffects:
    """Fit by restricted maximum likelihood, to at least `MIN_SITE_COUNT` effects.

    The mean's standard error is Knapp and Hartung's (2003), never below the unadjusted one.
    """
    degrees_of_freedom, tau = len(effects) - 1, _estimate_tau(effects, variances)
    total_variances = variances + tau**2
    mean = float(np.average(effects, weights=1 / total_variances))
    inflation = max(_compute_q(effects, total_variances) / degrees_of_freedom, 1)
    standard_error = np.sqrt(inflation / (1 / total_variances).sum())
    half_width = float(stdtrit(degrees_of_freedom, 0.975) * standard_error)
    lower, upper = _compute_prediction_limits(effects, variances)
    return RandomEffects(
        Estimate(mean, mean - half_width, mean + half_width),
        Estimate(mean, lower, upper),
        tau,
    )


def _compute_prediction_limits(effects: Array, variances: Array) -> list[float]:
    """Return the 2.5% and 97.5% quantiles of a new site's true effect.

    Its normal distribution is mixed over the confidence distribution of tau, from the Q-profile
    (Viechtbauer 2007). With tau's estimate plugged in, which is often 0, coverage falls to 85%.
    """
    from scipy.optimize import brentq  # slow import, which most studies do not need

    def solve_tau_squared(q: float) -> float:
        if _compute_q(effects, variances) <= q:
            return 0.0
        limit = 2 * len(effects) * effects.var() / q
        return float(brentq(lambda value: _compute_q(effects, variances + value) - q, 0, limit))

    probabilities = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    tau_squared = np.array([solve_tau_squared(q) for q in chdtri(len(effects) - 1, probabilities)])
    weights = 1 / (variances + tau_squared[:, None])
    means = weights @ effects / weights.sum(axis=1)
    stds = np.sqrt(tau_squared + 1 / weights.sum(axis=1))

    def solve_quantile(probability: float) -> float:
        bounds = means.min() - 3 * stds.max(), means.max() + 3 * stds.max()
        return float(brentq(lambda x: ndtr((x - means) / stds).mean() - probability, *bounds))

    return [solve_quantile(0.025), solve_quantile(0.975)]


def _estimate_tau(effects: Array, variances: Array) -> float:
    from scipy.optimize import minimize_scalar

    def compute_deviance(tau: float) -> float:
        total_variances = variances + tau**2
        determinant_terms = np.log(total_variances).sum() + np.log((1 / total_variances).sum())
        return float(determinant_terms + _compute_q(effects, total_variances))

    # The likelihood can have several maxima, so a grid brackets the highest.
    grid = np.linspace(0, np.ptp(effects), _GRID_SIZE)
    best = int(np.argmin([compute_deviance(tau) for tau in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, _GRID_SIZE - 1)]
    result = minimize_scalar(compute_deviance, bounds=bounds, options={"xatol": 1e-9})
    return float(min(0.0, result.x, key=compute_deviance))


def adjust_p_values(p_values: Array) -> Array:
    """Return Holm's adjustment of `p_values`. A NaN stays, and does not count as a test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
