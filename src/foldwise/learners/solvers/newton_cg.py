"""Ridge-penalised linear models by the Newton conjugate gradient method.

Small training sets are fitted in the PCA basis, where the Hessian is nearly diagonal. Large ones
are fitted on the features, using only matrix-vector products.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np

from foldwise.core.arrays import Array, matmul, transposed_matmul
from foldwise.learners.base import ConvergenceWarning
from foldwise.learners.fold_data import FoldData
from foldwise.learners.solvers.losses import Loss

MAX_ITERATIONS = 100
_MAX_CG_ITERATIONS = 500
type Operator = Callable[[Array], Array]


class DesignMatrix(Protocol):
    """The training matrix with a leading column of ones for the intercept."""

    column_count: int
    tolerance: float
    """Convergence threshold on the squared Newton decrement."""

    def multiply(self, beta: Array) -> Array: ...

    def multiply_transposed(self, sample_values: Array) -> Array: ...

    def build_preconditioner(self, hessian_diagonal: Array, ridge: Array) -> Operator:
        """Return an operator that approximates the inverse Hessian."""


class PCADesignMatrix:
    tolerance = 1e-12

    def __init__(self, fold_data: FoldData) -> None:
        self._x = np.hstack([np.ones((len(fold_data.train), 1)), fold_data.basis.train])
        self._squares = self._x**2
        self.column_count = self._x.shape[1]

    def multiply(self, beta: Array) -> Array:
        return self._x @ beta

    def multiply_transposed(self, sample_values: Array) -> Array:
        return self._x.T @ sample_values

    def build_preconditioner(self, hessian_diagonal: Array, ridge: Array) -> Operator:
        diagonal = self._squares.T @ hessian_diagonal + ridge + 1e-300
        return lambda values: values / diagonal


class FeatureDesignMatrix:
    tolerance = 1e-7

    def __init__(self, fold_data: FoldData) -> None:
        self._fold_data, self.column_count = fold_data, fold_data.feature_count + 1

    def multiply(self, beta: Array) -> Array:
        return matmul(self._fold_data.train, beta[1:]) + beta[0]

    def multiply_transposed(self, sample_values: Array) -> Array:
        return np.vstack(
            [sample_values.sum(axis=0), transposed_matmul(self._fold_data.train, sample_values)]
        )

    def build_preconditioner(self, hessian_diagonal: Array, ridge: Array) -> Operator:
        totals = hessian_diagonal.sum(axis=0) + 1e-12
        precondition = build_approximate_inverse(
            self._fold_data, float(totals.mean()), float(ridge[-1, 0])
        )
        return lambda values: np.vstack([values[0] / totals, precondition(values[1:])])


def build_approximate_inverse(fold_data: FoldData, scale: float, shift: float) -> Operator:
    """Return a low-rank plus diagonal approximation of (`scale` × covariance + `shift` × I)⁻¹."""
    axes, variances = fold_data.truncated_pca
    factors, feature_variances = axes * np.sqrt(scale * variances), scale * fold_data.std**2
    residual_variances = np.maximum(
        feature_variances - (factors**2).sum(axis=1), 1e-2 * feature_variances
    )
    diagonal = (residual_variances + shift + 1e-30)[:, None]
    scaled = factors / diagonal
    # The Woodbury identity reduces the inversion to a matrix of shape (n_axes, n_axes).
    inverse_capacitance = np.linalg.inv(np.eye(len(variances)) + factors.T @ scaled)
    return lambda values: values / diagonal - scaled @ (inverse_capacitance @ (scaled.T @ values))


def solve_ridge_path(
    design: DesignMatrix, loss: Loss, penalties: Iterable[float]
) -> Iterator[tuple[Array, Array]]:
    """Yield the (coefficients, intercepts) that minimise `loss` + penalty × ‖β‖² / 2.

    `penalties` should decrease, since each solution is the next one's warm start.
    """
    intercepts = loss.compute_null_intercepts()
    beta = np.zeros((design.column_count, len(intercepts)))
    beta[0] = intercepts
    for penalty in penalties:
        ridge = np.full((len(beta), 1), penalty)
        ridge[0] = 0
        beta = _minimise_newton_cg(design, beta, loss, ridge)
        yield beta[1:], beta[0]


def _minimise_newton_cg(design: DesignMatrix, beta: Array, loss: Loss, ridge: Array) -> Array:
    def compute_objective(beta: Array, scores: Array) -> tuple[float, Any]:
        value, state = loss.compute_loss(scores)
        return value + float((ridge * beta**2).sum()) / 2, state

    def multiply_hessian(state: Any, direction: Array) -> Array:
        return (
            design.multiply_transposed(loss.multiply_hessian(state, design.multiply(direction)))
            + ridge * direction
        )

    scores = design.multiply(beta)
    value, state = compute_objective(beta, scores)
    for _ in range(MAX_ITERATIONS):
        gradient = design.multiply_transposed(loss.compute_gradient(state)) + ridge * beta
        precondition = design.build_preconditioner(loss.compute_hessian_diagonal(state), ridge)
        if np.vdot(gradient, precondition(gradient)) < design.tolerance:
            return beta
        step = solve_conjugate_gradient(
            partial(multiply_hessian, state), -gradient, precondition, 3e-3
        )
        score_step = design.multiply(step)
        trial_value, state = compute_objective(beta + step, scores + score_step)
        while trial_value > value + 1e-4 * np.vdot(gradient, step) + 1e-15:
            step, score_step = step / 2, score_step / 2
            trial_value, state = compute_objective(beta + step, scores + score_step)
        beta, scores, value = beta + step, scores + score_step, trial_value
    warnings.warn("the ridge solver did not reach its tolerance", ConvergenceWarning, stacklevel=1)
    return beta


def solve_conjugate_gradient(
    matvec: Operator, rhs: Array, precondition: Operator, tolerance: float
) -> Array:
    """Solve `matvec(solution) = rhs` to a relative squared residual of `tolerance`."""
    solution, residual = np.zeros_like(rhs), rhs.copy()
    direction = precondition(residual)
    residual_norm = initial_norm = np.vdot(residual, direction)
    for _ in range(_MAX_CG_ITERATIONS):
        if residual_norm <= tolerance * initial_norm:
            break
        product = matvec(direction)
        step_size = residual_norm / np.maximum(np.vdot(direction, product), 1e-12 * residual_norm)
        solution += step_size * direction
        residual -= step_size * product
        preconditioned = precondition(residual)
        residual_norm, previous_norm = np.vdot(residual, preconditioned), residual_norm
        direction = preconditioned + residual_norm / previous_norm * direction
    return solution
