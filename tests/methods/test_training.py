"""Calibration, decision rules, ensembles and covariates."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from simulation import draw_classification_samples
from studies import make_samples, make_settings, predict, simulate_data

from foldwise.core.arrays import expand_binary_scores
from foldwise.core.messages import UserError
from foldwise.core.metrics import compute_macro_auc
from foldwise.inference.platt import fit_platt_scaling
from foldwise.inference.prediction import predict_aligned
from foldwise.tuning.fit import fit


def predict_new_samples(seed=0, n=300, positives=0.1, effect=0.8, **config):
    rng = np.random.default_rng(seed)
    train, new = (draw_classification_samples(rng, size, effect, positives) for size in (n, 4000))
    model, _ = fit(train, make_settings(**{"models": ["lda", "lasso"]} | config), (seed,))
    predictions, truth = predict(model, new), new.outcome.values
    predicted_labels = predictions.predicted_labels[model.primary_model]
    return np.exp(predictions.scores[model.primary_model][:, 1]), predicted_labels, truth


def test_calibration_matches_platt_scaling():
    rng = np.random.default_rng(0)
    scores = 30 * rng.normal(size=80) + 5
    y = (rng.random(80) < expit(scores / 20 - 1)).astype(int)
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((1 - y).sum() + 2))

    def compute_loss(theta):
        logits = theta[0] * scores + theta[1]
        return -(targets * log_expit(logits) + (1 - targets) * log_expit(-logits)).sum()

    [[slope]], [offsets] = fit_platt_scaling(expand_binary_scores(scores[None, None, :, None]), y)
    expected = minimize(
        compute_loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12}
    ).x
    assert [slope, offsets[1] - offsets[0]] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("scale", [0, 1e-9, 1e-3, 1, 1e6])
def test_calibration_never_reverses_or_flattens_a_ranking(scale):
    y = np.arange(40) % 2
    scores = scale * (np.random.default_rng(0).normal(size=40) - 2 * y)
    slopes, offsets = fit_platt_scaling(expand_binary_scores(scores[None, None, :, None]), y)
    assert 0 < slopes[0, 0] <= 0.011
    assert np.isfinite(offsets).all()


@pytest.mark.parametrize(
    "config", [{"models": ["svm"]}, {"models": ["knn"]}, {"class_weights": "balanced"}, {}]
)
def test_probabilities_are_calibrated_on_new_samples(config):
    p, _, truth = predict_new_samples(n=400, positives=0.3, **config)
    for bin_indices in np.array_split(np.argsort(p, kind="stable"), 4):
        assert truth[bin_indices].mean() == pytest.approx(p[bin_indices].mean(), abs=0.09)


def test_default_rule_detects_rare_positives():
    _, predicted_labels, truth = predict_new_samples(effect=0.6)
    assert predicted_labels[truth == 1].mean() > 0.5
    assert (1 - predicted_labels[truth == 0]).mean() > 0.5
    _, predicted_labels, truth = predict_new_samples(effect=0.6, decision={"rule": "most_probable"})
    assert predicted_labels[truth == 1].mean() < 0.2


def test_balanced_classes_predict_the_most_probable_class():
    p, predicted_labels, _ = predict_new_samples(positives=0.45)
    assert np.array_equal(predicted_labels, p > 0.5)


@pytest.mark.parametrize(("key", "class_index"), [("specificity", 0), ("sensitivity", 1)])
def test_a_tuned_threshold_reaches_its_target_on_new_samples(key, class_index):
    results = [predict_new_samples(seed, 200, 0.4, decision={key: 0.9}) for seed in range(8)]
    assert np.mean(
        [
            (predicted_labels[y == class_index] == class_index).mean()
            for _, predicted_labels, y in results
        ]
    ) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    "config",
    [
        {"decision": {"costs": {"case": {"control": 4}}}},
        {"decision": {"threshold": 0.2}},
        {"class_weights": {"Case": 4}},
    ],
)
def test_fourfold_false_negative_cost_gives_threshold_0_2(config):
    p, predicted_labels, _ = predict_new_samples(positives=0.5, **config)
    assert np.array_equal(predicted_labels, p > 0.2)


def test_a_misspelt_class_in_the_costs_is_named():
    with pytest.raises(
        UserError, match=r"decision.costs: 'cse' is not a class. Did you mean 'case'"
    ):
        predict_new_samples(decision={"costs": {"cse": {"control": 4}}})


def test_ensemble_favours_the_better_family_and_requires_two():
    table, sheet = simulate_data(200, 3, effect=0)
    ring = make_samples(
        table, sheet.assign(y=np.where((table**2).sum(axis=1) > 2.4, "case", "control"))
    )
    model, _ = fit(ring, make_settings(models=["svm", "lasso"]), (1,))
    assert model.primary_model == "ensemble"
    assert model.ensembles["ensemble"].weights["svm"] > 0.95
    assert fit(ring, make_settings(models=["lda"]), (1,))[0].names == ["lda"]


def test_one_family_can_be_compared_with_itself():
    models = {name: {"family": "svm", "kernel": name} for name in ("linear", "rbf")}
    model, _ = fit(make_samples(*simulate_data()), make_settings(models=models), (1,))
    assert {
        name: base_learner.params["kernel"] for name, base_learner in model.base_learners.items()
    } == {
        "linear": "linear",
        "rbf": "rbf",
    }


@pytest.mark.parametrize(
    "metric", ["roc_auc", "brier", "accuracy", "balanced_accuracy", "log_loss"]
)
def test_tuning_chooses_the_best_inner_score(metric):
    _, record = fit(make_samples(*simulate_data(effect=0.7)), make_settings(metric=metric), (1,))
    for cv_results in record.cv_results.values():
        best = (
            cv_results.scores.min() if metric in ("brier", "log_loss") else cv_results.scores.max()
        )
        assert cv_results.scores[cv_results.best_index] == pytest.approx(best)


def test_the_one_standard_error_rule_gives_a_shorter_signature():
    models = {"best": {"family": "lasso"}, "short": {"family": "lasso", "rule": "one_se"}}
    model, _ = fit(
        make_samples(*simulate_data(100, 200, effect=0.8)), make_settings(models=models), (1,)
    )
    assert (
        0
        < np.count_nonzero(model.compute_feature_importances("short"))
        < np.count_nonzero(model.compute_feature_importances("best"))
    )


@pytest.mark.parametrize("effect", [0, 1])
def test_combined_model_retains_covariate_and_omics_signal(effect):
    table, sheet = simulate_data(1150, 1000, effect=effect)
    rng, case = np.random.default_rng(1), (sheet["y"] == "case").to_numpy()
    marker = np.exp(2 * rng.normal(size=1150) + 3 * case).astype(str)
    marker[rng.random(1150) < 0.05] = ""
    sheet = sheet.assign(marker=marker, sex=rng.choice(["f", "m", ""], 1150))
    samples = make_samples(table, sheet, covariates=["marker", "sex"])
    model, _ = fit(samples.take(np.arange(150)), make_settings(models=["lda", "lasso"]), (1,))
    new = samples.take(np.arange(150, 1150))
    scores_by_model = predict(model, new).scores
    auc = {
        name: compute_macro_auc(scores, case[150:].astype(int))
        for name, scores in scores_by_model.items()
    }
    assert model.primary_model == "combined"
    assert auc["covariates"] > 0.8
    assert auc["combined"] > max(auc["covariates"], auc["ensemble"]) + (0.02 if effect else -0.01)


def test_covariates_combine_in_regression_too():
    table, sheet = simulate_data(400, 20, classes=0, effect=1)
    age = np.random.default_rng(1).normal(size=400)
    samples = make_samples(
        table, sheet.assign(y=sheet["y"] + 10 * age, age=age), covariates=["age"]
    )
    model, _ = fit(
        samples.take(np.arange(200)),
        make_settings("regression", None, models=["ridge"]),
        (1,),
    )
    new = samples.take(np.arange(200, 400))
    predictions = predict(model, new)
    errors = {
        name: np.std(scores[:, 0] - new.outcome.values)
        for name, scores in predictions.scores.items()
    }
    assert errors["combined"] < 0.8 * min(errors["covariates"], errors["ridge"])
    lower, upper = predictions.prediction_sets["combined"].T
    assert ((lower < new.outcome.values) & (new.outcome.values < upper)).mean() == pytest.approx(
        0.9, abs=0.07
    )
    with pytest.raises(UserError, match="needs the sheet's age"):
        predict_aligned(model, model.build_samples({"omics": new.omics.values}))
