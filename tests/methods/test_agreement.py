"""Numerical agreement with R and scikit-learn."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import discriminant_analysis as da
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.feature_selection import f_classif
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from studies import make_samples, make_settings, make_target, simulate_data

from foldwise.core.arrays import expand_binary_scores
from foldwise.data.samples import Assay
from foldwise.learners import get_learner, random_forest
from foldwise.learners.base import ConvergenceWarning, compute_r_squared
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import TreeEnsemble
from foldwise.learners.solvers import lasso_path, svm_dual
from foldwise.preprocessing.base import FitMetadata, apply_transformers, fit_pipeline
from foldwise.preprocessing.filters import compute_variance_mask
from foldwise.preprocessing.normalisation import TMMScaler
from foldwise.preprocessing.pipelines import build_transformers
from foldwise.tuning.fit import fit


def make_problem(n, p, classes, seed=0):
    table, sheet = simulate_data(n + 30, p, classes=classes, effect=0.8, informative=2, seed=seed)
    x = table.to_numpy(np.float32, copy=True)
    x -= x[:n].mean(axis=0)
    values = np.arange(n) % classes if classes else sheet["y"].to_numpy()[:n]
    return FoldData(x[:n], x[n:]), make_target(values, classes, seed=5)


def predict_foldwise(family, fold_data, target, **params):
    return get_learner(family).predict_grid(fold_data, target, [params])[0]


def predict_sklearn(estimator, fold_data, target, method):
    estimator.fit(fold_data.train.astype(float), target.values)
    return getattr(estimator, method)(fold_data.test.astype(float)).reshape(len(fold_data.test), -1)


def to_probabilities(scores):
    return softmax(expand_binary_scores(scores), axis=1)


@pytest.mark.parametrize("case", range(9))
def test_coefficients_agree_with_glmnet(reference, case):
    glmnet, x = reference["glmnet"][case], np.array(reference["x"])
    y, alpha = np.array(reference["outcomes"][glmnet["family"]]), glmnet["alpha"]
    target = make_target(y, 0 if glmnet["family"] == "gaussian" else y.max() + 1)
    z = ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)
    for index, penalty in enumerate(reference["penalties"]):
        params = {"lambda": penalty, "l1_ratio": alpha} if alpha else {"penalty": penalty}
        predictor = (
            get_learner("lasso" if alpha else "ridge").fit(FoldData(z, z), target, params).predictor
        )
        expected = np.array(glmnet["coefficients"])[:, index].T
        weights = predictor.coefficients / x.std(axis=0)[:, None]
        np.testing.assert_allclose(weights, expected[1:], atol=5e-4)
        assert np.array_equal(weights != 0, expected[1:] != 0)
        scores = expected[0] + x @ expected[1:]
        if target.class_count:
            np.testing.assert_allclose(
                to_probabilities(predictor.predict(z)), to_probabilities(scores), atol=5e-4
            )
        else:
            np.testing.assert_allclose(predictor.predict(z), scores, atol=5e-4)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("use_owlqn", [False, True])
def test_lasso_satisfies_kkt_conditions_on_ill_conditioned_problems(seed, use_owlqn, monkeypatch):
    if use_owlqn:
        monkeypatch.setattr(lasso_path, "MAX_NEWTON_COEFFICIENTS", -1)
    rng = np.random.default_rng(seed)
    n, p, classes = rng.integers(12, 60), rng.integers(2, 150), rng.choice([0, 2, 2, 4])
    x = rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + rng.choice([0.05, 1]) * rng.normal(
        size=(n, p)
    )
    x = np.hstack([x, x[:, :2], x[:, :1] > 1])
    x = (x - x.mean(axis=0)).astype(np.float32)
    values = (
        np.argsort(np.argsort(x[:, 0])) * classes // n if classes else x[:, 0] + rng.normal(size=n)
    )
    target = make_target(values, classes)
    for penalty in (0.1, 0.002):
        predictor = get_learner("lasso").fit(FoldData(x, x), target, {"lambda": penalty}).predictor
        scores = predictor.predict(x)
        means = to_probabilities(scores)[:, -scores.shape[1] :] if classes else scores
        gradients, signs = x.T @ (target.score_targets - means) / n, np.sign(predictor.coefficients)
        tolerance = 3e-3 if use_owlqn else 1e-3  # a large problem is solved in single precision
        assert np.abs(gradients).max() <= penalty * (1 + tolerance)
        np.testing.assert_allclose(
            gradients[signs != 0], penalty * signs[signs != 0], rtol=tolerance
        )


def test_solver_warns_when_not_converged(monkeypatch):
    monkeypatch.setattr("foldwise.learners.solvers.lasso_path.MAX_ITERATIONS", 1)
    _, record = fit(make_samples(*simulate_data()), make_settings(models=["lasso"]), (1, 1, 1))
    assert record.warnings == ["the lasso's solver did not reach its tolerance"]
    monkeypatch.setattr("foldwise.learners.svm.select_solvers", lambda *_: [])
    monkeypatch.setattr(svm_dual, "_MAX_LIBSVM_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning):
        predict_foldwise("svm", *make_problem(40, 5, 0), kernel="linear", C=10, epsilon=0.1)


def test_tmm_and_log_cpm_agree_with_edger(reference):
    counts = np.array(reference["counts"], np.float32)
    config = make_settings(
        filters={"low_expression": False, "correlation": False}
    ).get_first_alternative("counts")
    transformers = build_transformers(
        Assay(counts, np.arange(counts.shape[1]), "counts"), config, by_category=False
    )
    state = fit_pipeline(counts.copy(), transformers[:-1], FitMetadata())
    # edgeR got the mean profile of every gene, where the pipeline replaces that of a rare one.
    depths, is_common = counts.sum(axis=1, keepdims=True), (counts > 0).sum(axis=0) >= 4
    profile = (counts / depths).mean(axis=0) * depths.mean()
    scaler, *transformers = state.transformers
    np.testing.assert_allclose(scaler.reference[is_common], profile[is_common], rtol=1e-5)
    np.testing.assert_allclose(scaler.compute_factors(counts, depths[:, 0]), reference["tmm"], 3e-3)
    scaler = TMMScaler(profile)
    factors = scaler.compute_factors(counts, depths[:, 0])
    np.testing.assert_allclose(factors, reference["tmm"], rtol=1e-5)
    log_cpm = apply_transformers([scaler, *transformers], counts.copy())
    np.testing.assert_allclose(log_cpm[:, :20], reference["log_cpm"], atol=2e-3)


def test_near_zero_variance_agrees_with_caret(reference):
    dropped = ~compute_variance_mask(np.array(reference["sparse"], np.float32))
    assert dropped.tolist() == reference["near_zero"]
    assert 5 < dropped.sum() < len(dropped) - 5


@pytest.mark.parametrize("family", ["lda", "qda"])
def test_unshrunk_discriminants_agree_with_mass(reference, family):
    x, y = np.array(reference["x"])[:, :4], np.array(reference["outcomes"]["multinomial"])
    x = (x - x.mean(axis=0)).astype(np.float32)
    scores = predict_foldwise(family, FoldData(x, x), make_target(y, 3), shrinkage=0)
    np.testing.assert_allclose(to_probabilities(scores), reference[family], atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("p", "shrinkage"), [(6, 0.0), (6, 0.3), (90, 0.1), (90, 0.9), (90, 1.0)])
def test_discriminants_agree_with_scikit_learn(classes, p, shrinkage):
    case = make_problem(50, p, classes)
    for family, estimator in (
        ("lda", da.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage)),
        ("qda", da.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=shrinkage)),
    ):
        actual = to_probabilities(predict_foldwise(family, *case, shrinkage=shrinkage))
        np.testing.assert_allclose(
            actual, predict_sklearn(estimator, *case, "predict_proba"), atol=1e-4
        )


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("votes", ["uniform", "distance"])
@pytest.mark.parametrize(
    "distance", ["euclidean", "manhattan", "maximum", "mahalanobis", "weighted", "braycurtis"]
)
def test_neighbours_agree_with_scikit_learn(classes, votes, distance):
    fold_data, target = make_problem(60, 8, classes)
    if distance == "braycurtis":
        fold_data = FoldData(np.abs(fold_data.train), np.abs(fold_data.test))
    metric = {
        "maximum": {"metric": "chebyshev"},
        "mahalanobis": {
            "metric": distance,
            "metric_params": {"VI": np.linalg.inv(np.cov(fold_data.train.T))},
        },
        "weighted": {
            "metric": "seuclidean",
            "metric_params": {"V": 1 / compute_r_squared(fold_data, target)},
        },
    }.get(distance, {"metric": distance})
    estimator_class = neighbors.KNeighborsClassifier if classes else neighbors.KNeighborsRegressor
    expected = predict_sklearn(
        estimator_class(7, weights=votes, **metric),
        fold_data,
        target,
        "predict_proba" if classes else "predict",
    )
    actual = predict_foldwise("knn", fold_data, target, k=7, distance=distance, votes=votes)
    np.testing.assert_allclose(actual, expected[:, -actual.shape[1] :], atol=1e-4)


@pytest.mark.parametrize("use_builtin_solver", [True, False])
@pytest.mark.parametrize(("classes", "p"), [(2, 4), (2, 100), (3, 30)])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "polynomial"])
def test_svm_agrees_with_scikit_learn(classes, p, kernel, use_builtin_solver, monkeypatch):
    if not use_builtin_solver:
        monkeypatch.setattr("foldwise.learners.svm.select_solvers", lambda *_: [])
    fold_data, target = make_problem(61, p, classes)
    costs = [0.1, 1, 10, 100]
    param_grid = [{"kernel": kernel, "gamma": 0.5, "degree": 2, "C": cost} for cost in costs]
    for cost, actual in zip(
        costs, get_learner("svm").predict_grid(fold_data, target, param_grid), strict=True
    ):
        estimator = svm.SVC(
            kernel=kernel.removesuffix("nomial"), gamma=0.5 / p, degree=2, coef0=1, tol=1e-8
        )
        estimator.set_params(C=cost / p if kernel == "linear" else cost)
        expected = predict_sklearn(
            OneVsRestClassifier(estimator), fold_data, target, "decision_function"
        )
        np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_high_dimensional_svr_is_solved_exactly_without_libsvm(seed, monkeypatch):
    monkeypatch.setattr(
        svm_dual, "_solve_with_libsvm", lambda *_, **__: pytest.fail("libsvm was called")
    )
    rng, p = np.random.default_rng(seed), 200
    factors = rng.normal(size=(110, 3))
    x = (factors @ rng.normal(size=(3, p)) / 2 + rng.normal(size=(110, p)) / 2).astype(np.float32)
    fold_data = FoldData(x[:80], x[80:])
    target = make_target(factors[:80, 0] + rng.normal(size=80), 0)
    gamma, epsilon, std = [0.03, 1][seed % 2], [0.1, 0, 0.8][seed % 3], target.values.std()
    param_grid = [
        {"kernel": "rbf", "gamma": gamma, "epsilon": epsilon, "C": C} for C in (0.1, 1, 30)
    ]
    for params, actual in zip(
        param_grid, get_learner("svm").predict_grid(fold_data, target, param_grid), strict=True
    ):
        estimator = svm.SVR(gamma=gamma / p, C=params["C"] * std, epsilon=epsilon * std)
        expected = predict_sklearn(estimator.set_params(tol=1e-9), fold_data, target, "predict")
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_class_weights_and_regression_agree_with_scikit_learns_svm():
    fold_data, target = make_problem(61, 20, 2)
    weights = {"c0": 0.4, "c1": 1.6}
    mean = np.where(target.values, 1.6, 0.4).mean()
    actual = predict_foldwise(
        "svm", fold_data, make_target(target.values, 2, weights), kernel="rbf", gamma=1, C=1
    )
    estimator = svm.SVC(gamma=1 / 20, class_weight={0: 0.4 / mean, 1: 1.6 / mean}, tol=1e-8)
    np.testing.assert_allclose(
        actual, predict_sklearn(estimator, fold_data, target, "decision_function"), atol=1e-4
    )
    fold_data, target = make_problem(60, 20, 0)
    std = target.values.std()
    expected = predict_sklearn(
        svm.SVR(gamma=1 / 20, C=3 * std, epsilon=0.1 * std), fold_data, target, "predict"
    )
    actual = predict_foldwise("svm", fold_data, target, kernel="rbf", gamma=1, C=3, epsilon=0.1)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("p", [8, 120])
def test_least_squares_and_centroids_agree_with_scikit_learn(p):
    case = make_problem(60, p, 3)
    expected = predict_sklearn(
        linear_model.RidgeClassifier(alpha=60 * 0.5), *case, "decision_function"
    )
    np.testing.assert_allclose(
        2 * predict_foldwise("least_squares", *case, penalty=0.5) - 1, expected, atol=1e-5
    )
    centroids = neighbors.NearestCentroid(shrink_threshold=0.5).fit(case[0].train, case[1].values)
    std = centroids.within_class_std_dev_ + np.median(centroids.within_class_std_dev_)
    actual = get_learner("shrunken_centroids").fit(*case, {"threshold": 0.5}).predictor.coefficients
    np.testing.assert_allclose(actual.T * std**2, centroids.centroids_, atol=1e-5)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("n", [150, 3000])
def test_tree_splits_match_scikit_learn_on_the_same_bootstrap(classes, n):
    fold_data, target = make_problem(n, 6, classes)
    fold_data.train[:, 0] = fold_data.train[:, 0].round()
    rng = np.random.default_rng(0)
    counts = rng.multinomial(n, np.full(n, 1 / n), 3)
    params = {"max_features": 1.0, "min_leaf": n // 10}
    batch = random_forest.create_forest_builder(fold_data, target, params).grow_trees(counts, rng)
    for root, weights in enumerate(counts):
        estimator_class = tree.DecisionTreeClassifier if classes else tree.DecisionTreeRegressor
        estimator = estimator_class(min_samples_leaf=n // 10).fit(
            fold_data.train, target.values, weights
        )
        nodes = batch.feature, batch.threshold, batch.children, batch.means
        actual = TreeEnsemble(np.array([root]), *nodes, np.zeros(1)).predict(fold_data.train)
        scores = (estimator.predict_proba if classes else estimator.predict)(
            fold_data.train
        ).reshape(n, -1)
        np.testing.assert_allclose(actual[weights > 0], scores[weights > 0, -actual.shape[1] :])
        gains = np.bincount(
            batch.feature, batch.gain * (batch.tree_indices == root), fold_data.feature_count
        )
        np.testing.assert_allclose(gains / gains.sum(), estimator.feature_importances_, atol=1e-5)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_forest_agrees_with_scikit_learns(classes):
    case = make_problem(80, 9, classes)
    forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    expected = predict_sklearn(
        forest(300, max_features=3, random_state=5),
        *case,
        "predict_proba" if classes else "predict",
    )
    actual = predict_foldwise("random_forest", *case, trees=1000, min_leaf=1)
    assert np.abs(actual - expected[:, -actual.shape[1] :]).mean() < 0.15 * expected.std()


@pytest.mark.parametrize("classes", [2, 0])
@pytest.mark.parametrize("n", [80, 700])
def test_the_rank_kernel_agrees_with_scikit_learns_kernel_ridge(classes, n):
    """700 samples trigger the Nyström approximation."""
    fold_data, target = make_problem(n, 5, classes)
    quantiles = np.sort(fold_data.train, axis=0)[((np.arange(16) + 0.5) / 16 * n).astype(int)]
    train, test = (
        np.sign(x[:, None] - quantiles).sum(axis=1) for x in (fold_data.train, fold_data.test)
    )
    targets = target.score_targets[:, 0]
    factors = np.abs(np.corrcoef(train.T, targets)[-1, :-1])
    gamma = 1 / (2 * (train * factors).var(axis=0).sum())
    ridge = KernelRidge(alpha=0.3, kernel="rbf", gamma=gamma)
    expected = (
        ridge.fit(train * factors, targets - targets.mean()).predict(test * factors)
        + targets.mean()
    )
    actual = predict_foldwise("rank_kernel", fold_data, target, focus=1.0, penalty=0.3)
    np.testing.assert_allclose(
        actual[:, 0], expected, atol=(1e-4 if n < 600 else 0.02) * targets.std()
    )


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_exported_trees_match_scikit_learn_predictions(classes):
    case = make_problem(60, 9, classes)
    boosting = (
        ensemble.GradientBoostingClassifier if classes else ensemble.GradientBoostingRegressor
    )
    estimator = boosting(n_estimators=15, max_depth=2, max_features=9, random_state=5)
    expected = predict_sklearn(estimator, *case, "predict_proba" if classes else "predict")
    actual = predict_foldwise("boosting", *case, trees=15, depth=2, learning_rate=0.1)
    np.testing.assert_allclose(to_probabilities(actual) if classes else actual, expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_exported_mlp_matches_scikit_learn_predictions(classes):
    fold_data, target = make_problem(60, 9, classes)
    network = MLPClassifier([4], alpha=10, solver="lbfgs", max_iter=500, random_state=5)
    expected = network.fit(fold_data.basis.train, target.values, np.ones(60)).predict_proba(
        fold_data.basis.test
    )
    predictor = get_learner("mlp").fit(fold_data, target, {"units": 4, "penalty": 10}).predictor
    np.testing.assert_allclose(
        to_probabilities(predictor.predict(fold_data.test)), expected, atol=1e-6
    )


def test_univariate_selection_ranks_as_the_f_statistic():
    fold_data, target = make_problem(60, 50, 3)
    expected = f_classif(fold_data.train.astype(float), target.values)[0]
    assert np.array_equal(np.argsort(compute_r_squared(fold_data, target)), np.argsort(expected))
