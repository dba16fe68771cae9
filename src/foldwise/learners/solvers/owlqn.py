"""Lasso solver for problems with too many coefficients or samples to form a Hessian.

Orthant-wise limited-memory quasi-Newton (OWL-QN, after Andrew and Gao 2007): L-BFGS on the free
coefficients, none of which may change sign within a step.
"""

from collections import deque
from typing import Any

import numpy as np

from foldwise.core.arrays import Array, matmul, transposed_matmul
from foldwise.learners.solvers.losses import Loss

MAX_ITERATIONS = 5000
_HISTORY_SIZE = 6


def minimise_owlqn(
    feature_rows: Array, beta: Array, loss: Loss, l1: float, l2: float, tolerance: float
) -> tuple[Array, Any, bool]:
    """Return the coefficients, the loss state, and whether `tolerance` was reached.

    `feature_rows` is the transposed design matrix, with the intercept's row first.
    """
    shape, column_count = beta.shape, beta.shape[1]
    flat_beta, scores = beta.ravel(), transposed_matmul(feature_rows, beta)
    mean_squares = np.repeat(
        np.einsum("ij,ij->i", feature_rows, feature_rows) / feature_rows.shape[1], column_count
    )

    def compute_objective(flat_beta: Array, scores: Array) -> tuple[float, Any]:
        value, state = loss.compute_loss(scores)
        penalised = flat_beta[column_count:]
        return value + l1 * np.abs(penalised).sum() + l2 * (penalised @ penalised) / 2, state

    def compute_smooth_gradient(flat_beta: Array, state: Any) -> Array:
        gradient = matmul(feature_rows, loss.compute_gradient(state)).ravel()
        gradient[column_count:] += l2 * flat_beta[column_count:]
        return gradient

    value, state = compute_objective(flat_beta, scores)
    gradient = compute_smooth_gradient(flat_beta, state)
    diagonal = (
        mean_squares * np.tile(loss.compute_hessian_diagonal(state).sum(axis=0), shape[0])
        + l2
        + 1e-30
    )
    history: deque[tuple[Array, Array]] = deque(maxlen=_HISTORY_SIZE)
    for _ in range(MAX_ITERATIONS):
        is_free = (flat_beta != 0) | (np.abs(gradient) > l1)
        is_free[:column_count] = True
        free_indices = np.flatnonzero(is_free)
        start = flat_beta[free_indices]
        signs = np.sign(np.where(start != 0, start, -gradient[free_indices]))
        signs[:column_count] = 0
        pseudo_gradient = gradient[free_indices] + l1 * signs
        if np.abs(pseudo_gradient).max() <= tolerance * l1:
            return flat_beta.reshape(shape), state, True
        step = _compute_direction(
            pseudo_gradient,
            diagonal[free_indices],
            [(s[free_indices], y[free_indices]) for s, y in history],
        )
        for _ in range(50):
            full_step = np.zeros(len(flat_beta))
            projected_step = np.where(signs * (start + step) < 0, -start, step)
            full_step[free_indices] = projected_step
            directional_derivative = pseudo_gradient @ projected_step
            if directional_derivative < 0:
                trial = flat_beta + full_step
                trial_scores = scores + transposed_matmul(feature_rows, full_step.reshape(shape))
                trial_value, trial_state = compute_objective(trial, trial_scores)
                if trial_value <= value + 1e-4 * directional_derivative + 1e-15 * abs(value):
                    break
            step /= 2
        else:
            break
        flat_beta, scores, value, state = trial, trial_scores, trial_value, trial_state
        gradient, previous_gradient = compute_smooth_gradient(flat_beta, state), gradient
        history.append((full_step, gradient - previous_gradient))
    return flat_beta.reshape(shape), state, False


def _compute_direction(
    gradient: Array, diagonal: Array, history: list[tuple[Array, Array]]
) -> Array:
    """Return the L-BFGS direction by the two-loop recursion (Nocedal 1980) over `history`."""
    pairs = [(s, y, curvature) for s, y in history if (curvature := s @ y) > 0]
    direction, alphas = -gradient, []
    for s, y, curvature in reversed(pairs):
        alphas.append(s @ direction / curvature)
        direction -= alphas[-1] * y
    direction /= diagonal
    if pairs:
        _, y, curvature = pairs[-1]
        direction *= curvature / (y @ (y / diagonal))
    for (s, y, curvature), alpha in zip(pairs, reversed(alphas), strict=True):
        direction += (alpha - y @ direction / curvature) * s
    return direction
