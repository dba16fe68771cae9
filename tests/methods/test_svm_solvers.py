"""The built-in SVM solvers, verified by the duality gap, which is zero only at the optimum."""

import numpy as np
import pytest

from foldwise.learners.predictors import compute_kernel
from foldwise.learners.solvers import svm_dual
from foldwise.learners.svm import COSTS


def make_problem(seed):
    """Return a problem of random shape, sometimes with duplicate samples or rounded values."""
    rng = np.random.default_rng(seed)
    n, p = int(rng.choice([4, 9, 40, 120])), int(rng.choice([1, 3, 20, 300]))
    x = rng.normal(size=(n, p))
    if rng.random() < 0.3:
        x = np.round(x)
    if rng.random() < 0.3:
        x = x[rng.integers(n, size=n)]
    x -= x.mean(axis=0)
    params = {"kernel": rng.choice(["linear", "rbf"]), "gamma": rng.choice([0.03, 1])}
    squared_norms = (x**2).sum(axis=1)
    kernel = compute_kernel(x @ x.T, squared_norms, squared_norms, p, params)
    values = x[:, 0] + rng.choice([0.1, 2]) * rng.normal(size=n)
    solvers = svm_dual.select_solvers(n, p, params["kernel"] == "linear")
    return rng, kernel, (values - values.mean()) / values.std(), solvers


@pytest.fixture(autouse=True)
def disabled_libsvm(monkeypatch):
    monkeypatch.setattr(
        svm_dual, "_solve_with_libsvm", lambda *_, **__: pytest.fail("libsvm was called")
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_classifier_is_optimal(seed):
    rng, kernel, values, solvers = make_problem(seed)
    signs = np.where(values > np.quantile(values, rng.choice([0.5, 0.8])), 1.0, -1.0)
    sample_weights = np.where(signs > 0, rng.choice([1, 3]), 1.0)
    solutions = svm_dual.solve_classification(kernel, signs, sample_weights, list(COSTS), solvers)
    for cost, weights, offset in zip(COSTS, *solutions, strict=True):
        assert abs(weights.sum()) < 1e-5 * cost
        assert (np.abs(signs * weights / (cost * sample_weights) - 0.5) < 0.5 + 1e-3).all()
        scores = kernel @ weights
        loss = cost * sample_weights @ np.maximum(1 - signs * (scores + offset), 0)
        assert abs(weights @ scores + loss - signs @ weights) < 2e-5 * cost * sample_weights.sum()


@pytest.mark.parametrize("seed", range(60))
def test_a_regression_is_optimal(seed):
    rng, kernel, values, solvers = make_problem(seed)
    epsilon = rng.choice([0, 0.1, 1, 5])
    solutions = svm_dual.solve_regression(kernel, values, epsilon, list(COSTS), solvers)
    for cost, weights, offset in zip(COSTS, *solutions, strict=True):
        assert abs(weights.sum()) < 1e-5 * cost
        assert np.abs(weights).max() < cost * (1 + 1e-3)
        scores = kernel @ weights
        loss = cost * np.maximum(np.abs(values - scores - offset) - epsilon, 0).sum()
        gap = weights @ scores + loss - values @ weights + epsilon * np.abs(weights).sum()
        assert abs(gap) < 2e-5 * cost * len(values)
