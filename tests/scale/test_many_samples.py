"""Approximations for large training sets, compared with the exact methods."""

import tracemalloc

import numpy as np
import pytest
from sklearn import svm
from studies import make_samples, make_settings, make_target, predict, simulate_data

from foldwise.config.settings import InnerSplit
from foldwise.core.metrics import compute_binary_auc
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.inference.persistence import save_model
from foldwise.learners import get_learner, knn, lasso
from foldwise.learners.base import Target, TrainingSize
from foldwise.learners.fold_data import LARGE_SAMPLE_COUNT, FoldData
from foldwise.learners.solvers import lasso_path, nystroem
from foldwise.preprocessing.base import apply_transformers
from foldwise.tuning.fit import fit

N = LARGE_SAMPLE_COUNT + 100
SURVIVAL = -1


def make_problem(classes, n=N, p=80, weights=None):
    """Return data with three latent factors and an outcome driven by the first five features."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n + 1000, 3)) @ rng.normal(size=(3, p)) + rng.normal(size=(n + 1000, p))
    x = ((x - x[:n].mean(axis=0)) / x[:n].std(axis=0)).astype(np.float32)
    signal = x[:, :5].sum(axis=1) + rng.normal(size=len(x))
    if classes == SURVIVAL:
        times = rng.exponential(np.exp(-signal[:n] / 3))
        target = Target(SurvivalOutcome(np.where(rng.random(n) < 0.5, times, -times)))
    elif classes:
        target = make_target(np.digitize(signal[:n], np.arange(1, classes)), classes, weights)
    else:
        target = make_target(1e-4 * signal[:n], 0)
    return FoldData(x[:n], x[n:]), target, signal[n:] > 1


def build_grid(family, fold_data, target, **options):
    size = TrainingSize(
        len(fold_data.train), fold_data.feature_count, target.task, target.class_count, 100
    )
    return get_learner(family).build_param_grid({"family": family} | options, size)


@pytest.mark.parametrize(
    ("family", "classes"),
    [
        ("lda", 2),
        ("lda", 3),
        ("least_squares", 3),
        *(("ridge", classes) for classes in (2, 3, 0, SURVIVAL)),
    ],
)
def test_conjugate_gradients_match_the_pca_basis_solution(family, classes, monkeypatch):
    fold_data, target, _ = make_problem(classes, weights="balanced")
    param_grid = build_grid(family, fold_data, target)
    actual = get_learner(family).predict_grid(fold_data, target, param_grid)
    refitted = (
        get_learner(family).fit(fold_data, target, param_grid[-1]).predictor.predict(fold_data.test)
    )
    assert "basis" not in vars(fold_data)
    monkeypatch.setattr(FoldData, "has_many_samples", False)
    exact = get_learner(family).predict_grid(fold_data, target, param_grid)
    np.testing.assert_allclose(actual, exact, atol=0.02 * exact.std())
    np.testing.assert_allclose(refitted, exact[-1], atol=0.02 * exact.std())


@pytest.mark.parametrize("classes", [2, 3, 0, SURVIVAL])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_owlqn_matches_newton(classes, l1_ratio, monkeypatch):
    fold_data, target, _ = make_problem(classes, p=40)
    param_grid = [{"fraction": fraction, "l1_ratio": l1_ratio} for fraction in (0.5, 0.1, 0.02)]
    actual = lasso.predict_grid(fold_data, target, param_grid)
    refitted = lasso.fit(fold_data, target, param_grid[-1])
    monkeypatch.setattr(lasso_path, "LARGE_SAMPLE_COUNT", 10**9)
    exact = lasso.predict_grid(fold_data, target, param_grid)
    np.testing.assert_allclose(actual, exact, atol=0.1 * exact.std())
    scores = refitted.predictor.predict(fold_data.test)
    np.testing.assert_allclose(scores, exact[-1], atol=2e-3 * exact.std())


def test_the_path_ends_only_after_its_best_penalty(monkeypatch):
    fold_data, target, truth = make_problem(2, p=600)
    param_grid = build_grid("lasso", fold_data, target, path_length=25)
    stopped = lasso.predict_grid(fold_data, target, param_grid)
    monkeypatch.setattr(FoldData, "has_many_samples", False)
    full_path = lasso.predict_grid(fold_data, target, param_grid)
    losses = np.logaddexp(0, -np.where(truth, 1, -1) * full_path[..., 0]).mean(axis=1)
    assert np.array_equal(stopped[-1], stopped[-3])
    assert np.array_equal(stopped[: losses.argmin() + 2], full_path[: losses.argmin() + 2])


@pytest.mark.parametrize("classes", [2, 0])
def test_the_linear_svm_agrees_with_liblinear(classes):
    fold_data, target, _ = make_problem(classes)
    [params] = build_grid("svm", fold_data, target, kernel=["linear"], C=[3])
    sklearn_params = {
        "C": 3 / fold_data.feature_count,
        "dual": False,
        "intercept_scaling": 100,
        "tol": 1e-10,
    }
    if classes:
        expected = (
            svm.LinearSVC(**sklearn_params)
            .fit(fold_data.train, target.values)
            .decision_function(fold_data.test)
        )
    else:
        epsilon = 0.1 * target.values.std()
        estimator = svm.LinearSVR(
            epsilon=epsilon, loss="squared_epsilon_insensitive", **sklearn_params
        )
        expected = estimator.fit(fold_data.train, target.values).predict(fold_data.test)
    actual = get_learner("svm").predict_grid(fold_data, target, [params])[0, :, 0]
    np.testing.assert_allclose(actual, expected, atol=0.01 * expected.std())


APPROXIMATED = [
    ("svm", {"kernel": ["rbf"], "gamma": [0.3], "C": [1]}),
    ("svm", {"kernel": ["polynomial"], "gamma": [0.1], "degree": [2], "C": [1]}),
    ("rank_kernel", {"focus": [1], "penalty": [1]}),
    ("knn", {"distance": ["euclidean"], "k": [29]}),
    ("knn", {"distance": ["weighted"], "k": [29]}),
]


@pytest.mark.parametrize(("family", "options"), APPROXIMATED)
def test_an_approximation_ranks_as_well_and_is_refitted_as_tuned(family, options, monkeypatch):
    monkeypatch.setattr(nystroem, "LANDMARK_COUNT", 400)
    fold_data, target, truth = make_problem(2)
    [params] = build_grid(family, fold_data, target, **options)
    [actual] = get_learner(family).predict_grid(fold_data, target, [params])
    fitted = get_learner(family).fit(fold_data, target, params)
    refitted = fitted.predictor.predict(
        apply_transformers(fitted.transformers, fold_data.test.copy())
    )
    np.testing.assert_allclose(refitted, actual, atol=0.01)
    assert fitted.feature_importances.shape == (fold_data.feature_count,)

    monkeypatch.setattr("foldwise.learners.rank_kernel.MAX_EXACT_SAMPLES", 10**9)
    exact_params = {key: params[key] for key in options}
    assert exact_params != params
    [exact] = get_learner(family).predict_grid(fold_data, target, [exact_params])
    assert compute_binary_auc(actual[:, 0], truth) > compute_binary_auc(exact[:, 0], truth) - 0.003


def test_nystroem_svm_learns_a_nonlinear_boundary(monkeypatch):
    monkeypatch.setattr(nystroem, "LANDMARK_COUNT", 200)
    x = np.random.default_rng(0).standard_normal((N + 500, 4), np.float32)
    fold_data, y = FoldData(x[:N], x[N:]), x[:, 0] * x[:, 1] > 0
    target = make_target(y[:N].astype(int), 2)
    param_grid = build_grid("svm", fold_data, target, kernel=["rbf"], gamma=[1])
    assert (
        compute_binary_auc(
            get_learner("svm").predict_grid(fold_data, target, param_grid)[-1, :, 0], y[N:]
        )
        > 0.99
    )


@pytest.mark.parametrize(
    ("n", "cases", "requested_count", "expected_count"),
    [
        (2400, 1200, None, 5),
        (5000, 2500, None, 2),
        (12000, 6000, None, 1),
        (12000, 300, None, 5),
        (12000, 6000, 5, 5),
    ],
)
def test_only_the_inner_folds_that_are_needed_are_fitted(n, cases, requested_count, expected_count):
    table, sheet = simulate_data(n, 1)
    sheet["y"] = np.where(np.arange(n) < cases, "case", "control")
    folds = draw_inner_folds(
        make_samples(table, sheet).design, (1,), InnerSplit(requested_count, None, True)
    )
    assert np.bincount(folds)[-expected_count:].tolist() == [n // 5] * expected_count
    assert np.count_nonzero(folds) == expected_count * n // 5


def test_large_fit_uses_subquadratic_memory_and_reports_approximations(monkeypatch, tmp_path):
    monkeypatch.setattr(nystroem, "LANDMARK_COUNT", 50)
    monkeypatch.setattr(knn, "MAX_REFERENCES", 500)
    samples = make_samples(*simulate_data(10_000, 12, effect=0.5))
    tracemalloc.start()
    model, record = fit(samples, make_settings(), (1, 1, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8000**2
    assert not record.warnings
    save_model(model, tmp_path / "model")
    assert (tmp_path / "model.training_data").stat().st_size < samples.omics.values.nbytes
    methods = " ".join(record.preprocessing["omics"].descriptions)
    for phrase in ("inner folds", "neighbours", "SVM", "AIC", "rank kernel"):
        assert phrase in methods
    new = make_samples(*simulate_data(2000, 12, effect=0.5, seed=1))
    best = compute_binary_auc(new.omics.values[:, :5].sum(axis=1), new.outcome.values == 1)
    actual = compute_binary_auc(
        predict(model, new).scores["ensemble"][:, 1], new.outcome.values == 1
    )
    assert actual > best - 0.005


def test_a_small_fit_approximates_nothing():
    _, record = fit(make_samples(*simulate_data()), make_settings(), (1, 1, 1))
    assert "training set" not in " ".join(record.preprocessing["omics"].descriptions)


def test_randomised_pca_matches_exact_pca(monkeypatch):
    monkeypatch.setattr("foldwise.learners.fold_data.LARGE_SAMPLE_COUNT", 50)
    fold_data, _, _ = make_problem(2, n=200)
    actual = fold_data.compute_basis(3)
    assert "basis" not in vars(fold_data)
    np.testing.assert_allclose(actual.variances[:3], fold_data.basis.variances[:3], rtol=1e-4)
    np.testing.assert_allclose(abs(actual.test[:, :3]), abs(fold_data.basis.test[:, :3]), atol=1e-3)
