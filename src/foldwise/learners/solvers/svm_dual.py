"""The SVM dual problem for an increasing sequence of costs.

A sample's weight is its dual coefficient times its sign. libsvm is used except in two cases. On a
small training set, importing scikit-learn takes several times longer than fitting the fold. With a
linear kernel and few features, libsvm is up to twenty times slower.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from foldwise.core.arrays import Array
from foldwise.learners.base import ConvergenceWarning
from foldwise.learners.solvers.svm_solvers import (
    DualProblem,
    Solution,
    compute_initial_weights,
    solve_active_set,
    solve_newton,
)

_MAX_ACTIVE_SET_SAMPLES = 600
_MAX_LIBSVM_ITERATIONS = 10_000_000


type Solver = Callable[[DualProblem, float, Array], Solution | None]


def select_solvers(sample_count: int, feature_count: int, is_linear: bool) -> list[Solver]:
    """Return the solvers to try in order before falling back to libsvm."""
    if is_linear and feature_count < sample_count:  # the kernel is singular
        return [solve_newton]
    if sample_count <= _MAX_ACTIVE_SET_SAMPLES or (
        is_linear and feature_count < 1.5 * sample_count
    ):
        return [solve_active_set, solve_newton]
    return []


def solve_classification(
    kernel: Array, signs: Array, sample_weights: Array, costs: list[float], solvers: list[Solver]
) -> tuple[Array, Array]:
    """Return weights (n_costs, n_samples) and intercepts. `sample_weights` multiply each cost."""
    bounds = signs * sample_weights
    dual = DualProblem(kernel, signs, 0, np.minimum(bounds, 0), np.maximum(bounds, 0))
    return _solve_cost_path(
        dual, costs, solvers, partial(_solve_with_libsvm, "SVC", kernel, signs, sample_weights)
    )


def solve_regression(
    kernel: Array, values: Array, epsilon: float, costs: list[float], solvers: list[Solver]
) -> tuple[Array, Array]:
    """Return weights and intercepts. `epsilon` and `costs` are relative to `values.std()`."""
    mean, std = values.mean(), values.std() or 1.0
    targets, sample_weights = (values - mean) / std, np.ones(len(values))
    dual = DualProblem(kernel, targets, epsilon, -sample_weights, sample_weights)
    libsvm = partial(_solve_with_libsvm, "SVR", kernel, targets, sample_weights, epsilon=epsilon)
    weights, intercepts = _solve_cost_path(dual, costs, solvers, libsvm)
    return weights * std, intercepts * std + mean


def _solve_cost_path(
    dual: DualProblem, costs: list[float], solvers: list[Solver], libsvm: Callable[..., Solution]
) -> tuple[Array, Array]:
    weights, intercepts = np.zeros((len(costs), len(dual.targets))), np.zeros(len(costs))
    bounds = np.maximum(dual.high, -dual.low)
    for i, cost in enumerate(costs):
        if i and (np.abs(weights[i - 1]) < costs[i - 1] * bounds * (1 - 1e-9)).all():
            # No weight is at its bound, so a larger cost has the same solution.
            weights[i], intercepts[i] = weights[i - 1], intercepts[i - 1]
            continue
        if i == 0:
            start = cost * compute_initial_weights(dual)
        else:
            start = weights[i - 1] * (cost / costs[i - 1])
        solutions = (solver(dual, cost, start) for solver in solvers)
        weights[i], intercepts[i] = next(filter(None, solutions), None) or libsvm(C=cost)
    return weights, intercepts


def _solve_with_libsvm(
    class_name: str, kernel: Array, targets: Array, sample_weights: Array, **options: Any
) -> Solution:
    import sklearn.svm

    estimator = getattr(sklearn.svm, class_name)(
        kernel="precomputed", max_iter=_MAX_LIBSVM_ITERATIONS, **options
    )
    # `catch_warnings` would also silence the other threads.
    warnings.filterwarnings("ignore", "Solver terminated early")
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        estimator.fit(kernel, targets, sample_weight=sample_weights)
    if estimator.fit_status_:
        warnings.warn("libsvm did not reach its tolerance", ConvergenceWarning, stacklevel=1)
    weights = np.zeros(len(targets))
    weights[estimator.support_] = estimator.dual_coef_[0]
    return weights, float(estimator.intercept_[0])
