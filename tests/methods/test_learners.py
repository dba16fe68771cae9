"""Common checks for every learner family."""

from dataclasses import replace

import numpy as np
import pytest
from studies import make_samples, make_settings, predict, simulate_data

from foldwise.config.families import DISTANCES, FAMILIES
from foldwise.core.metrics import compute_macro_auc
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.inference.persistence import read_model, save_model
from foldwise.learners import get_learner
from foldwise.learners.base import Target, TrainingSize
from foldwise.learners.fold_data import FoldData
from foldwise.tuning.fit import fit

FAST_OPTIONS = {
    "random_forest": {"trees": [5, 20]},
    "boosting": {"trees": [5, 20], "depth": [2], "learning_rate": [0.3]},
    "elastic_net": {"path_length": 10},
    "mlp": {"penalty": [3]},
}
VARIANTS = {
    name: {"family": name} | FAST_OPTIONS.get(name, {}) for name in FAMILIES if name != "estimator"
}
VARIANTS |= {f"knn-{d}": {"family": "knn", "distance": [d]} for d in DISTANCES if d != "braycurtis"}
VARIANTS["knn-votes"] = {"family": "knn", "votes": ["distance"]}
VARIANTS["svm-polynomial"] = {"family": "svm", "kernel": ["polynomial"], "gamma": [0.3]}
SURVIVAL = -1
TASKS = {2: "classification", 3: "classification", 0: "regression", SURVIVAL: "survival"}
"""By class count; 0 denotes regression and `SURVIVAL` survival."""
CASES = [
    pytest.param(options, classes, id=f"{name}-{classes}")
    for name, options in VARIANTS.items()
    for classes, task in TASKS.items()
    if task in FAMILIES[options["family"]].tasks
]
SHAPES = {"tall": (90, 6), "wide": (40, 80)}


def make_task_settings(options, classes, **config):
    unfiltered = {"filters": {"correlation": False}, "split": {"inner_folds": 3}}
    return make_settings(TASKS[classes], "case", models={"model": options}, **unfiltered, **config)


def make_degenerate_samples(n, p, classes, effect=3):
    """Return training and test samples with a constant, a duplicated and a negated feature."""
    table, sheet = simulate_data(n + 150, p, classes=max(classes, 0), effect=effect, informative=3)
    if classes <= 0:  # all features correlate weakly with the outcome, as on real arrays
        table += 0.03 * (sheet[["y"]].to_numpy() - 50)
    table = table.assign(constant=1.0, copy=table["g0000"], negative=-table["g0000"])
    samples = make_samples(table, sheet)
    if classes == SURVIVAL:  # a high value is an early event; a quarter are censored
        times = np.exp(-sheet["y"].to_numpy() / 50) * np.where(np.arange(n + 150) % 4, 1, -0.8)
        samples = replace(samples, design=replace(samples.design, outcome=SurvivalOutcome(times)))
    return samples.take(np.arange(n)), samples.take(np.arange(n, n + 150))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("options", "classes"), CASES)
def test_fit_is_accurate_deterministic_and_serializable(options, classes, shape, tmp_path):
    effect, config = 3, {}
    if options.get("distance") == ["maximum"]:
        # Only the greatest difference counts, so the signal must stay larger than all the noise.
        effect, config = 9, {"preprocess": {"scale": False}}
    train, test = make_degenerate_samples(*SHAPES[shape], classes, effect)
    paths = tmp_path / "first", tmp_path / "second"
    for path in paths:
        model, record = fit(train, make_task_settings(options, classes, **config), (1, 1, 1))
        save_model(model, path)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert not record.warnings

    scores = predict(model, test).scores["model"]
    assert np.array_equal(scores, predict(read_model(paths[0]), test).scores["model"])
    single_scores = predict(model, test.take(np.array([7]))).scores["model"]
    np.testing.assert_allclose(single_scores, scores[7:8], atol=1e-6)
    if classes == SURVIVAL:
        assert np.corrcoef(scores[:, 0], np.log(test.outcome.times))[0, 1] < -0.6
    elif classes:
        np.testing.assert_allclose(np.exp(scores).sum(axis=1), 1)
        assert compute_macro_auc(scores, test.outcome.values) > 0.75
    else:
        assert np.corrcoef(scores[:, 0], test.outcome.values)[0, 1] > 0.6
    assert model.compute_feature_importances("model").sum() == pytest.approx(1)


def make_centred_fold(classes, shape):
    train, test = make_degenerate_samples(*SHAPES[shape], classes)
    x, new = train.omics.values[:, :-3], test.omics.values[:20, :-3]
    return FoldData(x - x.mean(axis=0), new - x.mean(axis=0)), train.outcome


def build_grid(options, fold_data, outcome):
    n, classes = len(outcome), len(outcome.classes)
    size = TrainingSize(
        n, fold_data.feature_count, outcome.task.name, classes, n // max(classes, 1)
    )
    return get_learner(options["family"]).build_param_grid(options, size)


CLASS_CASES = [case for case in CASES if case.values[1] > 0]
# Regression rejects `class_weights`, so only classification cases are weighted.
WEIGHTING_CASES = [pytest.param(*case.values, None, id=case.id) for case in CASES] + [
    pytest.param(*case.values, 3, id=f"{case.id}-weighted") for case in CLASS_CASES
]


@pytest.mark.filterwarnings("ignore:lbfgs failed to converge")  # the labels are noise
@pytest.mark.parametrize(("options", "classes"), CLASS_CASES)
def test_upweighted_class_scores_higher(options, classes):
    fold_data, outcome = make_centred_fold(classes, "tall")
    noise = outcome.take(np.random.default_rng(0).permutation(len(outcome)))
    param_grid, means = build_grid(options, fold_data, outcome), []
    for weights in (None, {outcome.classes[-1]: 5}):
        target = Target(noise, weights, seed=3)
        scores = get_learner(options["family"]).predict_grid(fold_data, target, param_grid)
        means.append((scores[..., -1] - scores[..., :-1].sum(axis=-1) / classes).mean())
    assert means[1] > means[0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("options", "classes", "weight"), WEIGHTING_CASES)
def test_fit_reproduces_predict_grid(options, classes, shape, weight):
    fold_data, outcome = make_centred_fold(classes, shape)
    weights = {outcome.classes[0]: weight} if weight else None
    target = Target(outcome, weights, seed=3)
    assert target.is_weighted == bool(weight)
    module, param_grid = get_learner(options["family"]), build_grid(options, fold_data, outcome)
    grid_scores = module.predict_grid(fold_data, target, param_grid)
    for index in {0, len(param_grid) // 2, len(param_grid) - 1}:
        fitted, x = module.fit(fold_data, target, param_grid[index]), fold_data.test.copy()
        for transformer in fitted.transformers:
            x = transformer.transform(x)
        tolerance = 5e-3 * max(np.abs(grid_scores[index]).max(), 1)
        np.testing.assert_allclose(fitted.predictor.predict(x), grid_scores[index], atol=tolerance)
        assert fitted.feature_importances.shape == (fold_data.feature_count,)
        assert fitted.feature_importances.min() >= 0


@pytest.mark.parametrize("name", VARIANTS)
def test_informative_features_have_the_highest_importance(name):
    samples = make_samples(*simulate_data(120, 25, effect=2, informative=3))
    model, _ = fit(samples, make_task_settings(VARIANTS[name], 2), (1, 1, 1))
    assert model.compute_feature_importances("model").argmax() < 3


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("p", [1, 30])
def test_four_samples_are_enough_to_fit(name, p):
    samples = make_samples(*simulate_data(4, p, effect=3))
    model, _ = fit(samples, make_settings(models={"model": VARIANTS[name]}), (1, 1, 1))
    assert np.isfinite(predict(model, samples).scores["model"]).all()


def test_default_grids_have_the_documented_sizes():
    shape = TrainingSize(100, 500, "classification", class_count=2, min_class_count=50)
    grids = {
        name: get_learner(name).build_param_grid({"family": name}, shape)
        for name in ("knn", "svm", "lasso", "lda")
    }
    assert {params["k"] for params in grids["knn"]} == set(range(3, 30, 2))
    assert len(grids["svm"]) >= 35
    assert {params["kernel"] for params in grids["svm"]} == {"linear", "rbf"}
    assert len(grids["lasso"]) >= 50
    assert {"shrinkage": 0} not in grids["lda"]
    assert {"shrinkage": 0} in get_learner("lda").build_param_grid(
        {}, TrainingSize(100, 5, "classification", 2, 50)
    )
