"""Two solvers for the SVM dual problem. Each returns None if it does not converge."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array

_MAX_ACTIVE_SET_ITERATIONS, _MAX_NEWTON_ITERATIONS = 15, 400
_SLACK = 1e-6
_BOUND_TOLERANCE = 1e-9
_TOLERANCE = 1e-5
"""Tolerance of the KKT conditions, in units of the margin and of the cost. libsvm uses 1e-3."""
_INITIAL_PROXIMAL_WEIGHT, _PROXIMAL_DECAY = 1.0, 4
_STEP_SIZES = np.append(0, 2.0 ** np.arange(-24, 1))

type Solution = tuple[Array, float]
"""The samples' signed dual weights, and the intercept."""


@dataclass(frozen=True)
class DualProblem:
    """Minimise w'Kw / 2 − targets'w + epsilon ‖w‖₁, subject to sum(w) = 0."""

    kernel: Array
    targets: Array
    epsilon: float
    low: Array
    high: Array
    """`low` and `high` are the bounds of each weight at a cost of 1."""


def compute_initial_weights(dual: DualProblem) -> Array:
    """Return the low-cost limit, in which the highest targets have weights at the upper bound."""
    order = np.argsort(-dual.targets, kind="stable")
    ranges = (dual.high - dual.low)[order]
    weights = dual.low.copy()
    weights[order] += np.clip(-dual.low.sum() - (np.cumsum(ranges) - ranges), 0, ranges)
    return weights


def solve_active_set(dual: DualProblem, cost: float, start: Array) -> Solution | None:
    """Solve by the primal-dual active-set method (Hintermüller, Ito and Kunisch 2002).

    Each iteration fixes weights at a bound or at zero, solves for the free weights and updates the
    active set. It can cycle on a singular kernel, and then returns None.
    """
    kernel, low, high = dual.kernel, cost * dual.low, cost * dual.high
    tolerance, status = _BOUND_TOLERANCE * cost, _compute_bound_status(dual, cost, start)
    ridge = 1e-11 * (1 + kernel.diagonal().max())  # regularises duplicate samples
    for _ in range(_MAX_ACTIVE_SET_ITERATIONS):
        free_indices = np.flatnonzero(np.abs(status) == 1)
        weights = np.where(status == 2, high, np.where(status == -2, low, 0))
        residuals, excess = dual.targets - kernel @ weights, weights.sum()
        if len(free_indices):
            rhs = residuals[free_indices] - dual.epsilon * status[free_indices]
            weights[free_indices], offset, fitted = _solve_free_weights(
                kernel, free_indices, rhs, excess, ridge
            )
            residuals -= fitted
        is_infeasible = (
            (status * weights < -tolerance)
            | (weights > high + tolerance)
            | (weights < low - tolerance)
        )
        is_vertex = (
            not is_infeasible.any()
            and not (np.abs(_compute_bound_status(dual, cost, weights)) == 1).any()
        )
        if is_vertex:
            status = _compute_bound_status(dual, cost, weights)
        lower_offsets, upper_offsets = _compute_offset_bounds(dual, status, residuals)
        # free the weight closest to entering, to restore the sum constraint
        if not len(free_indices) and abs(excess) > tolerance:
            entering_index = upper_offsets.argmin() if excess > 0 else lower_offsets.argmax()
            status[entering_index] -= np.sign(excess)
            continue
        if is_vertex:
            offset = _compute_midpoint_offset(lower_offsets, upper_offsets)
        status_changes = np.zeros(len(status))
        status_changes[lower_offsets > offset + _SLACK] = 1
        status_changes[upper_offsets < offset - _SLACK] = -1
        status_changes[np.abs(status) == 1] = 0
        status_changes[is_infeasible] = np.sign(weights[is_infeasible])
        if not status_changes.any():
            return weights, float(offset)
        status += status_changes
    return None


def solve_newton(dual: DualProblem, cost: float, start: Array) -> Solution | None:
    """Solve by the semismooth Newton augmented Lagrangian method; the kernel may be singular.

    It needs several times the iterations of `solve_active_set`. A proximal term around the previous
    solution smooths the primal problem, and is reduced after each outer iteration.
    """
    kernel, low, high, epsilon = dual.kernel, cost * dual.low, cost * dual.high, dual.epsilon
    proximal_centre = weights = start
    proximal_weight, residuals = _INITIAL_PROXIMAL_WEIGHT / cost, dual.targets - kernel @ start
    offset = float(np.median(residuals))
    residuals = residuals - offset
    # smaller values are lost to rounding, as with unscaled counts
    min_proximal_weight = 1e-14 * kernel.diagonal().max()
    fixed_weights, fixed_scores = np.zeros(len(start)), np.zeros(len(start))

    def compute_implied_weights(residuals: Array) -> Array:
        """Return the weights implied by `residuals` under the proximal term."""
        shifted = residuals + proximal_weight * proximal_centre
        thresholded = shifted - np.minimum(np.maximum(shifted, -epsilon), epsilon)
        return np.minimum(np.maximum(thresholded / proximal_weight, low), high)

    for _ in range(_MAX_NEWTON_ITERATIONS):
        if proximal_weight < min_proximal_weight:
            return None
        trial = compute_implied_weights(residuals)
        free_indices = np.flatnonzero((trial > low) & (trial < high) & (trial != 0))
        signs = np.sign(trial[free_indices])
        trial[free_indices] = 0
        changed = np.flatnonzero(trial != fixed_weights)
        fixed_scores += (trial - fixed_weights)[changed] @ kernel[changed]
        fixed_weights = trial.copy()
        trial_residuals = dual.targets - fixed_scores
        excess = trial.sum()
        if len(free_indices):
            rhs = (
                trial_residuals[free_indices]
                + proximal_weight * proximal_centre[free_indices]
                - epsilon * signs
            )
            trial[free_indices], new_offset, fitted = _solve_free_weights(
                kernel, free_indices, rhs, excess, proximal_weight
            )
            trial_residuals -= fitted
        elif abs(excess) > 1e-9 * cost:  # only the offset can restore the sum
            new_offset = offset + np.sign(excess) * (
                np.ptp(residuals) + 2 * epsilon + proximal_weight * cost
            )
        else:
            new_offset = offset
        trial_residuals -= new_offset

        is_balanced = abs(trial.sum()) <= 1e-6 * cost
        if (
            is_balanced
            and np.abs(compute_implied_weights(trial_residuals) - trial).max() < _TOLERANCE * cost
        ):
            if proximal_weight * np.abs(trial - proximal_centre).max() < _TOLERANCE:
                status = _compute_bound_status(dual, cost, trial)
                return trial, _compute_midpoint_offset(
                    *_compute_offset_bounds(dual, status, trial_residuals + new_offset)
                )
            proximal_centre, weights, offset, residuals = trial, trial, new_offset, trial_residuals
            proximal_weight /= _PROXIMAL_DECAY
            continue
        # Exact line search: the directional derivative of the primal objective is piecewise linear.
        step = trial - weights
        shift = new_offset - offset
        residual_step = trial_residuals - residuals
        kernel_step = -residual_step - shift
        derivatives = (
            compute_implied_weights(residuals + _STEP_SIZES[:, None] * residual_step)
            @ residual_step
        )
        derivatives += weights @ kernel_step + _STEP_SIZES * (step @ kernel_step)
        step_size = np.interp(0, np.maximum.accumulate(derivatives), _STEP_SIZES)
        weights, offset = weights + step_size * step, offset + step_size * shift
        residuals = residuals + step_size * residual_step
    return None


def _compute_bound_status(dual: DualProblem, cost: float, weights: Array) -> Array:
    """Return ±2 for a weight at a bound, 0 for a zero weight and ±1 for a free weight."""
    scaled_weights = weights / cost
    signs = np.where(np.abs(scaled_weights) > _BOUND_TOLERANCE, np.sign(scaled_weights), 0)
    return np.where(
        (scaled_weights < dual.low + _BOUND_TOLERANCE)
        | (scaled_weights > dual.high - _BOUND_TOLERANCE),
        2 * signs,
        signs,
    )


def _compute_offset_bounds(
    dual: DualProblem, status: Array, residuals: Array
) -> tuple[Array, Array]:
    """Return the offsets below which each weight would increase, and above which decrease."""
    lower_offsets = residuals - np.where(status < 0, -dual.epsilon, dual.epsilon)
    upper_offsets = residuals - np.where(status > 0, dual.epsilon, -dual.epsilon)
    lower_offsets[(status == 2) | ((status == 0) & (dual.high == 0))] = -np.inf
    upper_offsets[(status == -2) | ((status == 0) & (dual.low == 0))] = np.inf
    return lower_offsets, upper_offsets


def _compute_midpoint_offset(lower_offsets: Array, upper_offsets: Array) -> float:
    """Return the midpoint of the optimal offsets, as libsvm does when no weight is free."""
    return float(lower_offsets.max() + upper_offsets.min()) / 2


def _solve_free_weights(
    kernel: Array, free_indices: Array, rhs: Array, excess: float, ridge: float
) -> tuple[Array, float, Array]:
    """Return weights (summing to −`excess`) and an offset that fit `rhs`, and their scores."""
    rows = kernel[free_indices]
    # The sum of the weights is fixed, so adding 1 shifts only the offset. It keeps the kernel of
    # centred samples from being singular.
    system = rows.take(free_indices, axis=1) + 1
    system.flat[:: len(free_indices) + 1] += ridge
    u, v = np.linalg.solve(system, np.array([rhs, np.ones(len(free_indices))]).T).T
    shift = (u.sum() + excess) / v.sum()
    weights = u - shift * v
    return weights, shift - excess, weights @ rows
