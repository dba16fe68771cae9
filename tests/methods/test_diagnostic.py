"""Diagnostic accuracy metrics, compared with scikit-learn and a published table."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from simulation import compute_achieved_rates
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import class_likelihood_ratios, precision_score
from studies import make_settings

from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.evaluation.diagnostic import iter_net_benefits
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.resampling import ResampleResult, iter_metric_rows
from foldwise.inference.decisions.costs import OPERATING_POINTS

RNG = np.random.default_rng(0)
LOG_ODDS = RNG.normal(0, 2, 400)
TRUTH = (RNG.random(400) < expit(0.6 * LOG_ODDS - 0.5)).astype(int)


def make_predictions(truth, log_odds):
    rows, scores = np.arange(len(truth)), np.log(expit(np.column_stack([-log_odds, log_odds])))
    prediction_sets = np.ones((len(truth), 2), bool)
    return HeldOutPredictions(
        rows,
        np.ones(len(truth), int),
        rows,
        truth,
        scores,
        (log_odds > 0).astype(int),
        prediction_sets,
    )


def compute_metrics(truth, log_odds, prevalence=None):
    outcome = ClassificationOutcome(truth, ["no", "yes"])
    repeats = {"test": [make_predictions(truth, log_odds)]}
    rows = iter_metric_rows(ResampleResult("new", outcome, repeats, prevalence=prevalence))
    return {row["metric"]: (row["estimate"], row["lower"], row["upper"]) for row in rows}


def compute_metrics_from_counts(
    true_positives, false_negatives, false_positives, true_negatives, prevalence=None
):
    counts = [true_positives, false_negatives, false_positives, true_negatives]
    return compute_metrics(
        np.repeat([1, 1, 0, 0], counts), np.repeat([1.0, -1, 1, -1], counts), prevalence
    )


def test_predictive_values_ratios_and_calibration_agree_with_other_libraries():
    metrics, predicted_labels = compute_metrics(TRUTH, LOG_ODDS), LOG_ODDS > 0
    positive, negative = class_likelihood_ratios(TRUTH, predicted_labels)
    regression = LogisticRegression(alpha=1e-12, tol=1e-10).fit(LOG_ODDS[:, None], TRUTH)
    expected = {
        "npv": precision_score(TRUTH, predicted_labels, pos_label=0),
        "positive_lr": positive,
        "negative_lr": negative,
        "calibration_slope": regression.coef_[0, 0],
        "calibration_intercept": brentq(lambda a: expit(LOG_ODDS + a).sum() - TRUTH.sum(), -5, 5),
    }
    assert {name: metrics[name][0] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert metrics["calibration_slope"][1] < 0.6 < metrics["calibration_slope"][2] < 1


def test_predictive_values_match_altman_and_bland():
    """BMJ 1994, 309:102: the predictive values at a prevalence of 0.25 are 0.45 and 0.95."""
    metrics = compute_metrics_from_counts(231, 27, 32, 54, prevalence=0.25)
    assert metrics["ppv_at_prevalence"][0] == pytest.approx(0.45, abs=0.006)
    assert metrics["npv_at_prevalence"][0] == pytest.approx(0.95, abs=0.005)
    error = np.sqrt(1 / 231 - 1 / 258 + 1 / 32 - 1 / 86)  # of the logarithm (Simel et al. 1991)
    expected = metrics["positive_lr"][0] * np.exp([0, -1.96 * error, 1.96 * error])
    assert metrics["positive_lr"] == pytest.approx(expected, rel=0.03)


def test_positive_likelihood_ratio_is_unbounded_without_false_positives():
    metrics = compute_metrics_from_counts(15, 5, 0, 30, prevalence=0.01)
    estimate, lower, upper = metrics["positive_lr"]
    assert estimate == upper == np.inf and 4 < lower < 8
    assert metrics["ppv_at_prevalence"][0] == 1 and metrics["ppv_at_prevalence"][1] < 0.1


def test_net_benefit_is_true_positives_less_weighted_false_ones():
    curve = {
        row["threshold"]: row
        for row in iter_net_benefits([make_predictions(TRUTH, LOG_ODDS)], None)
    }
    treated = expit(LOG_ODDS) >= 0.2
    expected = (treated & (TRUTH == 1)).mean() - (treated & (TRUTH == 0)).mean() / 4
    assert curve[0.2]["net_benefit"] == pytest.approx(expected)
    assert curve[0.2]["treat_all"] == pytest.approx(TRUTH.mean() - (1 - TRUTH.mean()) / 4)


def test_thresholds_chosen_in_training_reach_their_targets_on_new_samples():
    fit_settings = make_settings(models=["lda"])
    achieved = np.mean(
        [compute_achieved_rates(seed, fit_settings, 100, effect=0.9) for seed in range(60)], axis=0
    )
    np.testing.assert_allclose(achieved, [target for _, target in OPERATING_POINTS], atol=0.03)
