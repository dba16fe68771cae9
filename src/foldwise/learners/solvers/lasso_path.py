"""The lasso and elastic net regularisation path, by an active-set Newton method.

Minimises mean loss + λ (α ‖β‖₁ + (1 − α) ‖β‖² / 2), as glmnet does. Each penalty is warm-started
from the previous solution, uses the features that pass the sequential strong rule (Tibshirani et
al. 2012), and ends only when the KKT conditions hold for all features. Large problems use `owlqn`.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from foldwise.core.arrays import Array, iter_chunks
from foldwise.learners.base import ConvergenceWarning
from foldwise.learners.fold_data import LARGE_SAMPLE_COUNT
from foldwise.learners.solvers import owlqn
from foldwise.learners.solvers.losses import Loss

TOLERANCE = 1e-4
"""Maximum violation of the KKT conditions, relative to the penalty."""
TUNING_TOLERANCE = 1e-2
"""Tolerance for large problems during tuning: a tenth of the step between consecutive penalties."""
MAX_ITERATIONS = 300
MAX_NEWTON_COEFFICIENTS = 250
"""With more nonzero coefficients, or with many samples, a problem counts as large."""


def compute_max_penalty(x: Array, loss: Loss) -> float:
    """Return the smallest lasso penalty at which all coefficients are zero."""
    _, state = loss.compute_loss(np.tile(loss.compute_null_intercepts(), (len(x), 1)))
    return float(_compute_gradient_norms(x, loss, state).max())


def solve_lasso_path(
    x: Array, loss: Loss, penalties: Array, l1_ratio: float, is_final: bool = False
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the working set, its coefficients and the intercepts for decreasing `penalties`.

    With `is_final`, the last solution meets `TOLERANCE` even for a large problem.
    """
    working_set, is_large = np.empty(0, int), len(x) > LARGE_SAMPLE_COUNT
    # transposed design matrix of the working set, intercept first
    feature_rows = np.ones((1, len(x)))
    beta = previous_beta = loss.compute_null_intercepts()[None]
    gradient_norms = _compute_gradient_norms(x, loss, loss.compute_loss(feature_rows.T @ beta)[1])
    previous_l1 = float(gradient_norms.max())
    for index, penalty in enumerate(penalties):
        l1, l2 = penalty * l1_ratio, penalty * (1 - l1_ratio)
        is_large = is_large or int(np.count_nonzero(beta)) > MAX_NEWTON_COEFFICIENTS
        is_strict = not is_large or (is_final and index == len(penalties) - 1)
        tolerance = TOLERANCE if is_strict else TUNING_TOLERANCE
        if is_large:
            feature_rows = feature_rows.astype(np.float32, copy=False)
        is_strong = gradient_norms > min(2 * l1 - previous_l1, l1)
        is_retained = np.append(True, beta[1:].any(axis=1) | is_strong[working_set])
        beta, previous_beta = _extrapolate_start(beta, previous_beta, penalties[: index + 1]), beta
        if is_retained.sum() < 0.8 * len(is_retained):
            working_set = working_set[is_retained[1:]]
            feature_rows = feature_rows[is_retained]
            beta = beta[is_retained]
            previous_beta = previous_beta[is_retained]
        entering_indices = _find_entering_features(is_strong, working_set, gradient_norms)
        while True:
            if len(entering_indices):
                working_set = np.append(working_set, entering_indices)
                feature_rows = _append_features(feature_rows, x, entering_indices)
                zeros = np.zeros((len(entering_indices), beta.shape[1]))
                beta, previous_beta = np.vstack([beta, zeros]), np.vstack([previous_beta, zeros])
            if is_large:
                beta, state, has_converged = owlqn.minimise_owlqn(
                    feature_rows, beta, loss, l1, l2, tolerance
                )
            else:
                beta, state, has_converged = _minimise_newton(feature_rows, beta, loss, l1, l2)
            if not has_converged:
                message = "the lasso's solver did not reach its tolerance"
                warnings.warn(message, ConvergenceWarning, stacklevel=1)
            gradient_norms = _compute_gradient_norms(x, loss, state)
            entering_indices = _find_entering_features(
                gradient_norms > l1 * (1 + tolerance), working_set, gradient_norms
            )
            if not len(entering_indices):
                break
        previous_l1 = l1
        if beta.shape[1] > 1:  # softmax is invariant to a common shift of the intercepts
            beta[0] -= beta[0].mean()
        yield working_set, beta[1:], beta[0]


def _extrapolate_start(beta: Array, previous_beta: Array, penalties: Array) -> Array:
    """Return a warm start for the last penalty, extrapolated from the previous two solutions."""
    if len(penalties) < 3 or penalties[-3] <= penalties[-2]:
        return beta
    previous_step, current_step = np.diff(np.log(penalties[-3:]))
    start = beta + (beta - previous_beta) * min(current_step / previous_step, 1)
    start[1:][start[1:] * beta[1:] <= 0] = 0
    return start


def _append_features(feature_rows: Array, x: Array, entering_indices: Array) -> Array:
    extended = np.empty((len(feature_rows) + len(entering_indices), len(x)), feature_rows.dtype)
    extended[: len(feature_rows)] = feature_rows
    # transposing is slow unless the chunk fits in the CPU cache
    for chunk in iter_chunks(len(x), 1, 512):
        extended[len(feature_rows) :, chunk] = x[chunk].take(entering_indices, axis=1).T
    return extended


def _compute_gradient_norms(x: Array, loss: Loss, state: Any) -> Array:
    """Return each feature's largest absolute gradient over score columns, computed in float32."""
    return np.abs(loss.compute_gradient(state).T.astype(np.float32) @ x).max(axis=0)


def _find_entering_features(
    is_candidate: Array, working_set: Array, gradient_norms: Array
) -> Array:
    """Return the candidates outside `working_set`, limited to those with the largest gradients."""
    is_candidate[working_set] = False
    candidate_indices, max_entering = np.flatnonzero(is_candidate), max(200, len(working_set))
    if len(candidate_indices) <= max_entering:
        return candidate_indices
    order = np.argsort(-gradient_norms[candidate_indices], kind="stable")
    return candidate_indices[order[:max_entering]]


def _minimise_newton(
    feature_rows: Array, beta: Array, loss: Loss, l1: float, l2: float
) -> tuple[Array, Any, bool]:
    """Return the optimum over the working set, the loss state, and whether it converged."""
    column_count, shape = beta.shape[1], beta.shape
    flat_beta = beta.ravel().copy()
    l1_weights = np.full(len(flat_beta), l1)
    l1_weights[:column_count] = 0
    l2_weights = l1_weights * (l2 / l1)

    def compute_objective(flat_beta: Array) -> tuple[float, Any]:
        value, state = loss.compute_loss(feature_rows.T @ flat_beta.reshape(shape))
        l1_penalty = l1_weights @ np.abs(flat_beta)
        l2_penalty = l2_weights @ (flat_beta * flat_beta) / 2
        return value + l1_penalty + l2_penalty, state

    value, state = compute_objective(flat_beta)
    for _ in range(MAX_ITERATIONS):
        gradient = (feature_rows @ loss.compute_gradient(state)).ravel() + l2_weights * flat_beta
        is_free = flat_beta != 0
        is_free[:column_count] = True
        signs = np.sign(np.where(is_free, flat_beta, -gradient))
        signs[:column_count] = 0
        gradient += l1_weights * signs
        violation = np.where(is_free, np.abs(gradient), -signs * gradient)
        if violation.max() <= TOLERANCE * l1:
            return flat_beta.reshape(shape), state, True
        # Activate only the largest violators: correlated features entering together would
        # overshoot.
        violator_indices = np.flatnonzero(~is_free & (violation > TOLERANCE * l1))
        max_entering = 8 + np.count_nonzero(is_free) // 16
        order = np.argsort(-violation[violator_indices], kind="stable")
        is_free[violator_indices[order[:max_entering]]] = True
        active_indices = np.flatnonzero(is_free)
        hessian = _compute_hessian(
            feature_rows, active_indices, column_count, loss, state, l2_weights[active_indices]
        )
        step = _compute_sign_constrained_step(
            hessian, gradient[active_indices], flat_beta[active_indices], signs[active_indices]
        )
        directional_derivative = gradient[active_indices] @ step
        for _ in range(40):
            trial = flat_beta.copy()
            trial[active_indices] += step
            trial_value, trial_state = compute_objective(trial)
            if trial_value <= value + 1e-4 * directional_derivative + 1e-15 * abs(value):
                break
            step, directional_derivative = step / 2, directional_derivative / 2
        flat_beta, value, state = trial, trial_value, trial_state
    return flat_beta.reshape(shape), state, False


def _compute_hessian(
    feature_rows: Array,
    active_indices: Array,
    column_count: int,
    loss: Loss,
    state: Any,
    l2_weights: Array,
) -> Array:
    feature, column = np.divmod(active_indices, column_count)
    hessian = loss.compute_hessian(state, feature_rows[feature], column)
    # Duplicate features and a common shift of all class scores make the Hessian singular.
    diagonal = hessian.reshape(-1)[:: len(active_indices) + 1]
    diagonal += l2_weights + np.abs(diagonal) * 1e-9 + 1e-14
    return hessian


def _compute_sign_constrained_step(
    hessian: Array, gradient: Array, flat_beta: Array, signs: Array
) -> Array:
    """Return a step that decreases the quadratic model and changes no coefficient's sign."""

    def solve_step(is_fixed: Array) -> Array:
        """Return the Newton step subject to the `is_fixed` coefficients becoming zero."""
        step, free_indices = np.where(is_fixed, -flat_beta, 0), np.flatnonzero(~is_fixed)
        hessian_rows = hessian[free_indices]
        step[free_indices] = np.linalg.solve(
            hessian_rows[:, free_indices], -gradient[free_indices] - hessian_rows @ step
        )
        return step

    is_fixed = np.zeros(len(flat_beta), bool)
    step = np.linalg.solve(hessian, -gradient)
    # Newly activated coefficients that would move against their sign stay at zero.
    while (has_wrong_sign := (flat_beta == 0) & (signs * step < 0)).any():
        is_fixed |= has_wrong_sign
        step = solve_step(is_fixed)
    is_crossing = signs * (flat_beta + step) < 0
    if not is_crossing.any():
        return step
    # Truncating the step at the first zero crossing always decreases the objective.
    step_limits = np.where(is_crossing, flat_beta / np.where(is_crossing, -step, 1), np.inf)
    truncated_step = step * step_limits.min()
    truncated_step[step_limits == step_limits.min()] = -flat_beta[step_limits == step_limits.min()]
    # Fixing all crossing coefficients at zero and solving again usually decreases it more.
    while is_crossing.any():
        is_fixed |= is_crossing
        step = solve_step(is_fixed)
        is_crossing = signs * (flat_beta + step) < 0
    return min(
        step, truncated_step, key=lambda candidate: candidate @ (gradient + hessian @ candidate / 2)
    )
