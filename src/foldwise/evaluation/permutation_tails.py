"""P-values of the statistic Σ x y under permutation within strata, without drawing permutations.

The largest attainable statistic has its exact probability. Other tails use a saddlepoint
approximation, which follows the skewness and the bounded range that ties and small classes cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc

import numpy as np

from foldwise.core.arrays import Array, iter_chunks

type StrataScores = tuple[Array, Array]
"""The scores x and y in strata of equal size, each of shape (features, strata, size).

Both are NaN for a missing unit. If no unit is missing, y may have one row for all features.
"""

_MIN_SADDLEPOINT_Z = 1.5
"""Smaller continuity-corrected z-scores, whose p-values exceed 0.13, use the normal tail."""
_GRID_SIZE = 33
_MAX_ITERATIONS = 60
_NEWTON_TOLERANCE = 1e-3
_TIE_TOLERANCE = 1e-8


def compute_normal_tail(z: Array) -> Array:
    """Return the probability that a standard normal variable exceeds each of the vector `z`."""
    return np.fromiter(map(erfc, (z / np.sqrt(2)).tolist()), np.float64, len(z)) / 2


def centre_scores(scores: Array) -> Array:
    """Return `scores` minus their mean along the last axis, ignoring NaN."""
    means = scores.mean(axis=-1, keepdims=True)
    if np.isnan(means).any():
        counts = np.maximum((~np.isnan(scores)).sum(axis=-1, keepdims=True), 1)
        means = np.nansum(scores, axis=-1, keepdims=True) / counts
    return scores - means


def fill_missing(scores: Array) -> Array:
    """Return `scores` with 0 for NaN. Not a copy if there is no NaN."""
    is_missing = np.isnan(scores)
    return np.where(is_missing, 0, scores) if is_missing.any() else scores


def compute_permutation_p_values(strata: Sequence[StrataScores]) -> Array:
    """Return each feature's P(|T| ≥ |observed T|), where T is Σ x y centred in each stratum."""
    strata = [(centre_scores(x), centre_scores(y)) for x, y in strata]
    statistic, variance, span = np.zeros((3, len(strata[0][0])))
    for x, y in strata:
        spans = _compute_max_spacings(x) * _compute_max_spacings(y)
        degrees_of_freedom = np.maximum((~np.isnan(y)).sum(axis=-1) - 1, 1)
        x_filled, y_filled = fill_missing(x), fill_missing(y)
        variances = np.vecdot(x_filled, x_filled) * np.vecdot(y_filled, y_filled)
        variances *= (spans > 0) / degrees_of_freedom
        statistic += (np.vecdot(x_filled, y_filled) * (spans > 0)).sum(axis=1)
        variance += variances.sum(axis=1)
        span += (spans * variances).sum(axis=1)
    # T moves in steps of about `span`, such as one carrier of a sparse feature changing class.
    statistic, variance = np.abs(statistic), np.maximum(variance, 1e-300)
    span /= variance
    z = np.maximum(statistic - span / 2, 0) / np.sqrt(variance)
    p_values = 2 * compute_normal_tail(z)

    tail_indices = np.flatnonzero(z >= _MIN_SADDLEPOINT_Z)
    width = sum(x.shape[1] * max(x.shape[2], min(x.shape[2], _GRID_SIZE) ** 2) for x, _ in strata)
    for chunk in iter_chunks(len(tail_indices), width):
        indices = tail_indices[chunk]
        selected = [(x[indices], np.broadcast_to(y, x.shape)[indices]) for x, y in strata]
        # The lower tail is the upper tail for -y, so each feature has two rows.
        mirrored = [(np.concatenate([x, x]), np.concatenate([y, -y])) for x, y in selected]
        rows = np.tile(indices, 2)
        tails = _compute_upper_tails(mirrored, statistic[rows], variance[rows], span[rows])
        p_values[indices] = tails.reshape(2, -1).sum(axis=0)
    return np.minimum(p_values, 1)


def _compute_max_spacings(scores: Array) -> Array:
    """Return the largest difference of consecutive sorted `scores`, or 0 if all are tied."""
    spacings = np.fmax.reduce(np.diff(np.sort(scores)), axis=-1, initial=0)
    return np.where(spacings > _TIE_TOLERANCE, spacings, 0)


def _compute_upper_tails(
    strata: Sequence[StrataScores], statistic: Array, variance: Array, span: Array
) -> Array:
    """Return P(T ≥ `statistic`) for each row of the centred `strata`."""
    maximum, log_probability = np.zeros((2, len(statistic)))
    sorted_strata = [(np.sort(x), np.sort(y)) for x, y in strata]
    for x, y in sorted_strata:
        maximum += np.vecdot(fill_missing(x), fill_missing(y)).sum(axis=1)
        # The hypergeometric probability of the contingency table that pairs the sorted scores.
        x_ties, y_ties = np.diff(x) <= _TIE_TOLERANCE, np.diff(y) <= _TIE_TOLERANCE
        log_probability += _sum_log_factorials(x_ties) + _sum_log_factorials(y_ties)
        log_probability -= _sum_log_factorials(x_ties & y_ties)
        log_probability -= _sum_log_factorials(~np.isnan(x[..., 1:]))
    tails = np.where(statistic <= maximum * (1 + 1e-10), np.exp(log_probability), 0)
    rows = np.flatnonzero(statistic < maximum * (1 - 1e-10))
    if len(rows):
        terms = [term for x, y in sorted_strata for term in _build_terms(x[rows], y[rows])]
        approximation = _compute_saddlepoint_tails(
            terms, statistic[rows], variance[rows], span[rows]
        )
        tails[rows] = np.maximum(tails[rows], approximation)
    return tails


def _sum_log_factorials(continues_run: Array) -> Array:
    """Return Σ log(run length!) by row. `continues_run` compares each unit with the previous."""
    indices = np.arange(1, continues_run.shape[-1] + 1)
    run_starts = np.maximum.accumulate(np.where(continues_run, 0, indices), axis=-1)
    return np.log(indices - run_starts + 1).sum(axis=(1, 2))


@dataclass(frozen=True)
class _IndependentSums:
    """One sum Σ coefficient × draw per stratum, with independent draws from its `support`."""

    rows: Array
    """The row of the statistic that each stratum belongs to."""
    coefficients: Array
    multiplicities: Array
    """The number of units with each coefficient."""
    support: Array
    moment_weights: Array
    """Shape (strata, support, 3): the probabilities times `support` to the powers 0, 1 and 2."""

    def compute_cumulants(self, tilt: Array, is_active: Array) -> Array:
        """Return the cumulant generating function at `tilt` and two derivatives, as (3, rows).

        Rows outside `is_active` get 0.
        """
        mask = is_active[self.rows]
        rows, coefficients, support = self.rows[mask], self.coefficients[mask], self.support[mask]
        slopes = tilt[rows, None] * coefficients
        offsets = np.maximum(
            slopes * support.min(axis=1, keepdims=True), slopes * support.max(axis=1, keepdims=True)
        )
        exponents = slopes[:, :, None] * support[:, None]
        exponents -= offsets[:, :, None]
        moments = np.exp(exponents, out=exponents) @ self.moment_weights[mask]
        total = moments[..., 0]
        means = moments[..., 1] / total
        variances = np.maximum(moments[..., 2] / total - means**2, 0)
        cumulants = (np.log(total) + offsets, coefficients * means, coefficients**2 * variances)
        sums = [np.vecdot(values, self.multiplicities[mask]) for values in cumulants]
        return np.array([np.bincount(rows, values, len(tilt)) for values in sums])


def _build_terms(x: Array, y: Array) -> list[_IndependentSums]:
    """Return sums of independent draws that approximate T in the strata of centred `x` and `y`.

    One score is held fixed and the other is drawn with replacement. To first order, that adds
    3 (kurtosis of the drawn score - 1) / size to the kurtosis of T. This is never negative, so it
    is conservative, and it is smallest if the score with the lower kurtosis is drawn.
    """
    is_informative = (_compute_max_spacings(x) > 0) & (_compute_max_spacings(y) > 0)
    rows, x, y = np.nonzero(is_informative)[0], x[is_informative], y[is_informative]
    x_squares, y_squares = fill_missing(x) ** 2, fill_missing(y) ** 2
    x_kurtosis = np.vecdot(x_squares, x_squares) / x_squares.sum(axis=1) ** 2
    y_kurtosis = np.vecdot(y_squares, y_squares) / y_squares.sum(axis=1) ** 2
    is_x_fixed = x_kurtosis > y_kurtosis * (1 + _TIE_TOLERANCE)
    return [
        _build_independent_sums(rows[mask], fixed[mask], drawn[mask])
        for mask, fixed, drawn in ((is_x_fixed, x, y), (~is_x_fixed, y, x))
        if mask.any()
    ]


def _build_independent_sums(rows: Array, fixed: Array, drawn: Array) -> _IndependentSums:
    # A shift of `fixed` leaves T unchanged. This one gives the independent sum the variance of T,
    # and exactly its distribution if all units but one are tied, as in pairs and matched sets.
    counts, filled = (~np.isnan(fixed)).sum(axis=1), fill_missing(fixed)
    squares = np.vecdot(filled, filled)
    is_left_skewed = np.vecdot(filled * filled, filled) < -_TIE_TOLERANCE * squares**1.5
    shifts = np.where(is_left_skewed, -1, 1) * np.sqrt(squares / (counts * (counts - 1)))
    coefficients, multiplicities = _bin_scores(fixed + shifts[:, None])
    support, frequencies = _bin_scores(drawn)
    weights = frequencies / counts[:, None]
    moment_weights = np.stack([weights, weights * support, weights * support**2], axis=-1)
    return _IndependentSums(rows, coefficients, multiplicities, support, moment_weights)


def _bin_scores(scores: Array) -> tuple[Array, Array]:
    """Return at most `_GRID_SIZE` values and their frequencies for each row of `scores`.

    Linear binning keeps the mean and the range, and can only increase the generating function.
    """
    is_observed = ~np.isnan(scores)
    lower = np.fmin.reduce(scores, axis=1, keepdims=True)
    scores = np.where(is_observed, scores, lower)
    if scores.shape[1] <= _GRID_SIZE:
        return scores, is_observed.astype(np.float64)
    step = (scores.max(axis=1, keepdims=True) - lower) / (_GRID_SIZE - 1)
    positions = (scores - lower) / step
    bins = np.minimum(positions.astype(int), _GRID_SIZE - 2)
    fractions = (positions - bins).ravel()
    bins = (bins + _GRID_SIZE * np.arange(len(scores))[:, None]).ravel()
    frequencies = np.bincount(bins, is_observed.ravel() - fractions, len(scores) * _GRID_SIZE)
    frequencies += np.bincount(bins + 1, fractions, len(frequencies))
    frequencies = frequencies.reshape(-1, _GRID_SIZE)
    grid_indices = np.flatnonzero(frequencies.any(axis=0))
    return lower + step * grid_indices, frequencies[:, grid_indices]


def _compute_saddlepoint_tails(
    terms: Sequence[_IndependentSums], statistic: Array, variance: Array, span: Array
) -> Array:
    """Return Barndorff-Nielsen's r* tail, with the continuity correction for a lattice `span`."""
    threshold = statistic - span / 2
    tilt = threshold / variance
    lower, upper = np.zeros(len(tilt)), np.full(len(tilt), np.inf)
    cumulants, is_active = np.zeros((3, len(tilt))), np.ones(len(tilt), bool)
    for iteration in range(1, _MAX_ITERATIONS + 1):
        updated = np.sum([term.compute_cumulants(tilt, is_active) for term in terms], axis=0)
        cumulants[:, is_active] = updated[:, is_active]
        curvature = np.maximum(cumulants[2], 1e-30 * variance)
        step = (threshold - cumulants[1]) / curvature
        is_active &= np.abs(step) > _NEWTON_TOLERANCE * tilt
        if not is_active.any() or iteration == _MAX_ITERATIONS:
            break
        # Newton's method, with bisection where a step leaves the bracket of the root.
        lower, upper = np.where(step > 0, tilt, lower), np.where(step > 0, upper, tilt)
        proposal = np.minimum(tilt + step, 4 * tilt)
        is_bracketed = (lower < proposal) & (proposal < upper)
        tilt = np.where(is_active, np.where(is_bracketed, proposal, (lower + upper) / 2), tilt)
    signed_root = np.sqrt(2 * np.maximum(tilt * threshold - cumulants[0], 1e-12))
    # The logarithm of 2 sinh(tilt × span / 2) / span × sqrt(curvature).
    log_score = tilt * span / 2 + np.log(-np.expm1(-tilt * span) / span * np.sqrt(curvature))
    return compute_normal_tail(signed_root + (log_score - np.log(signed_root)) / signed_root)
