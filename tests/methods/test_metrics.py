"""Metrics, their intervals, feature associations and duplicate detection."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax
from sklearn import metrics as sk
from studies import make_samples, make_target, simulate_data

from foldwise.data.checks import duplicates
from foldwise.evaluation.associations import compute_associations
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.importance import compute_stability
from foldwise.evaluation.resampling import ResampleResult, iter_comparison_rows, iter_metric_rows


def make_predictions(k, n=90, folds=1, seed=0, margin=1.0, per_group=1):
    """Return predictions with rounded scores, so that they contain ties."""
    rng, rows = np.random.default_rng(seed), np.arange(n)
    if k:
        truth = np.maximum(rows % (k + 1) - 1, 0)
        scores = log_softmax(
            np.round(rng.normal(size=(n, k)) + margin * np.eye(k)[truth], 1), axis=1
        )
        scores = np.round(scores, 12)
    else:
        truth = np.linspace(0, 10, n)
        scores = truth[:, None] + rng.normal(size=(n, 1))
    prediction_sets = np.ones((n, max(k, 2)), bool)
    return HeldOutPredictions(
        rows,
        rows * folds // n + 1,
        rows // per_group,
        truth,
        scores,
        scores.argmax(axis=1),
        prediction_sets,
    )


def make_outcome(predictions):
    return make_target(
        predictions.truth, 0 if predictions.truth.dtype.kind == "f" else predictions.scores.shape[1]
    ).outcome


def make_resample_result(repeats, overlap=0.25, **other_models):
    return ResampleResult(
        "cv", make_outcome(repeats[0]), {"model": repeats} | other_models, overlap
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [0, 2, 4])
def test_every_metric_agrees_with_scikit_learn(k, seed):
    predictions = make_predictions(k, seed=seed)
    y = predictions.truth
    predicted_labels = predictions.predicted_labels
    p = np.exp(predictions.scores)
    if k:
        average = {"average": "binary" if k == 2 else "macro"}
        targets, odds = (
            (y, predictions.log_odds[:, 1]) if k == 2 else (np.eye(k)[y], predictions.log_odds)
        )
        specificities = [
            sk.recall_score(y != c, predicted_labels != c) for c in ([1] if k == 2 else range(k))
        ]
        expected = {
            "roc_auc": sk.roc_auc_score(targets, odds),
            "average_precision": sk.average_precision_score(targets, odds),
            "accuracy": sk.accuracy_score(y, predicted_labels),
            "misclassification_rate": sk.zero_one_loss(y, predicted_labels),
            "balanced_accuracy": sk.balanced_accuracy_score(y, predicted_labels),
            "sensitivity": sk.recall_score(y, predicted_labels, **average),
            "specificity": np.mean(specificities),
            "precision": sk.precision_score(y, predicted_labels, **average),
            "f1": sk.f1_score(y, predicted_labels, **average),
            "mcc": sk.matthews_corrcoef(y, predicted_labels),
            "log_loss": sk.log_loss(y, p),
            "brier": sk.brier_score_loss(y, p),
            "sensitivity:c0": sk.recall_score(y == 0, predicted_labels == 0),
            "precision:c1": sk.precision_score(y == 1, predicted_labels == 1),
        }
    else:
        metric_functions = {
            "r2": sk.r2_score,
            "rmse": sk.root_mean_squared_error,
            "mae": sk.mean_absolute_error,
        }
        expected = {
            name: metric_function(y, predictions.scores)
            for name, metric_function in metric_functions.items()
        }
    actual = {
        row["metric"]: row["estimate"]
        for row in iter_metric_rows(make_resample_result([predictions]))
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_the_auc_is_the_mean_over_folds_and_is_never_flipped():
    predictions = make_predictions(2, folds=3, margin=-1)
    predictions = replace(
        predictions,
        scores=log_softmax(predictions.scores + np.outer(predictions.folds, [0, 3]), axis=1),
    )
    expected = np.mean(
        [
            sk.roc_auc_score(predictions.truth[rows], predictions.log_odds[rows, 1])
            for rows in predictions.fold_indices
        ]
    )
    assert make_resample_result([predictions]).estimate_metric(
        "model", "roc_auc"
    ).estimate == pytest.approx(expected)
    assert expected < 0.3


@pytest.mark.parametrize(("k", "margin"), [(2, 1000), (2, -1000), (3, 1000), (3, 1), (0, 0)])
@pytest.mark.parametrize("folds", [1, 5])
def test_every_interval_contains_its_estimate_and_has_positive_width(k, margin, folds):
    repeats = [make_predictions(k, folds=folds, margin=margin, seed=seed) for seed in range(2)]
    if not k:
        repeats = [
            replace(predictions, scores=predictions.truth[:, None]) for predictions in repeats
        ]
    result = make_resample_result(repeats, twin=repeats).with_baseline(make_outcome(repeats[0]))
    for row in iter_metric_rows(result):
        if np.isnan(row["estimate"]):
            assert row["note"]
        else:
            assert row["lower"] <= row["estimate"] <= row["upper"], row
            assert row["lower"] < row["upper"], row
    for row in iter_comparison_rows(result):
        assert row["lower"] < row["difference"] < row["upper"], row


def test_an_interval_counts_groups_and_is_not_narrowed_by_repeats():
    def compute_width(repeats):
        actual = make_resample_result(repeats).estimate_metric("model", "accuracy")
        return actual.upper - actual.lower

    single = compute_width([make_predictions(2, folds=5, margin=99)] * 5)
    assert compute_width([make_predictions(2, folds=5, margin=99, per_group=6)] * 5) > 3 * single
    assert compute_width([make_predictions(2, folds=5, margin=99)] * 100) > 0.85 * single


def test_one_test_set_gets_wilsons_interval():
    predictions = make_predictions(2, n=3000)
    expected = stats.binomtest(
        int((predictions.predicted_labels == predictions.truth).sum()), 3000
    ).proportion_ci(method="wilson")
    actual = make_resample_result([predictions]).estimate_metric("model", "accuracy")
    assert (actual.lower, actual.upper) == pytest.approx(expected, abs=1e-4)


def test_single_class_reports_only_defined_metrics():
    predictions = make_predictions(2)
    rows = {
        row["metric"]: row
        for row in iter_metric_rows(
            make_resample_result([predictions.take(predictions.truth == 1)])
        )
    }
    assert 0 < rows["sensitivity"]["estimate"] < 1
    for name in ("roc_auc", "specificity", "balanced_accuracy"):
        assert np.isnan(rows[name]["estimate"])
        assert "class" in rows[name]["note"]


def compute_sample_associations(samples):
    return compute_associations(samples.omics, samples.design)


def test_associations_agree_with_scipy():
    table, sheet = simulate_data(50, 30, effect=1)
    table, case = table.round(1), sheet["y"] == "case"
    actual = compute_sample_associations(make_samples(table, sheet))
    expected = stats.mannwhitneyu(table[case], table[~case])
    np.testing.assert_allclose(actual["effect"], 2 * expected.statistic / 625 - 1, atol=1e-9)
    np.testing.assert_allclose(actual["fdr"], stats.false_discovery_control(actual["p"]), rtol=1e-6)
    np.testing.assert_allclose(actual["prevalence_case"], (table[case] != 0).mean())
    table = simulate_data(50, 30, effect=1)[0]  # scipy's exact test does not allow for ties
    expected = stats.mannwhitneyu(table[case], table[~case], method="exact")
    actual = compute_sample_associations(make_samples(table, sheet))
    np.testing.assert_allclose(actual["p"], expected.pvalue, rtol=0.04)
    table, sheet = simulate_data(50, 5, classes=0)
    expected = [stats.spearmanr(table[name], sheet["y"]).statistic for name in table]
    np.testing.assert_allclose(
        compute_sample_associations(make_samples(table, sheet))["effect"], expected
    )


def test_repeated_samples_do_not_inflate_associations():
    table, sheet = simulate_data(200, 400, effect=0)
    groups = np.arange(200) % 40
    table += 2 * np.random.default_rng(1).normal(size=(40, 400))[groups]
    actual = compute_sample_associations(make_samples(table, sheet.assign(g=groups), group="g"))
    assert 0.02 < (actual["p"] < 0.05).mean() < 0.08


def test_stability_is_one_for_agreement_and_zero_for_chance():
    assert compute_stability(np.array([10, 10, 0, 0, 0]), 10) == 1
    assert abs(compute_stability(np.random.default_rng(0).binomial(25, 0.1, 2000), 25)) < 0.02


@pytest.mark.parametrize("kind", ["continuous", "counts", "intensity"])
def test_duplicates_are_detected_only_across_groups(kind):
    x, groups = simulate_data(40, 200, kind)[0].to_numpy(np.float32, copy=True), np.arange(40)
    assert (
        duplicates.find_identical_pairs(x, groups)
        == duplicates.find_near_duplicates(x, groups, kind)
        == []
    )
    x[5], x[9] = x[2], x[7] * np.random.default_rng(0).normal(1, 0.03, 200)
    assert duplicates.find_identical_pairs(x, groups) == [(2, 5)]
    assert duplicates.find_near_duplicates(x, groups, kind) == [(2, 5), (7, 9)]
    groups[5] = 2
    assert duplicates.find_identical_pairs(x, groups) == []


def test_low_entropy_profiles_are_not_duplicates():
    rng = np.random.default_rng(0)
    for x in (rng.integers(3, size=(200, 4)), rng.random((200, 60)) < 0.02):
        assert len(np.unique(x, axis=0)) < 200
        assert duplicates.find_identical_pairs(x.astype(np.float32), np.arange(200)) == []
