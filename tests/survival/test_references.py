"""Survival statistics agree with R, and ordinal metrics with scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from foldwise.config.decision import DecisionSettings
from foldwise.core.metrics import compute_concordance
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.risk_sets import fit_cox
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.metrics.survival import compute_hazard_ratio
from foldwise.inference.decisions import make_decision_policy
from foldwise.learners import get_learner
from foldwise.learners.base import Target
from foldwise.learners.fold_data import FoldData

R_RESULTS = json.loads((Path(__file__).parents[1] / "reference" / "survival.json").read_text())
OUTCOME = SurvivalOutcome(
    np.copysign(R_RESULTS["time"], np.array(R_RESULTS["event"]) - 0.5), R_RESULTS["horizons"]
)
RISKS = np.array(R_RESULTS["rough"], float)[:, None]


def build_held_out(truth, scores, folds=1, predicted_labels=0, prediction_sets=0):
    row_indices, zeros = np.arange(len(truth)), np.zeros(len(truth), int)
    return HeldOutPredictions(
        row_indices,
        zeros + folds,
        row_indices,
        truth,
        scores,
        zeros + predicted_labels,
        zeros[:, None] + prediction_sets,
    )


def test_the_reference_has_every_kind_of_tie_and_times_of_zero():
    events, censored = OUTCOME.times[OUTCOME.events], OUTCOME.times[~OUTCOME.events]
    assert len(set(events)) < len(events)
    assert 0 in set(events) & set(censored)
    assert set(R_RESULTS["horizons"]) & set(events)
    assert set(R_RESULTS["horizons"]) & set(censored)


@pytest.mark.parametrize("expected", R_RESULTS["glmnet"], ids=["lasso", "elastic net", "ridge"])
def test_cox_coefficients_agree_with_glmnet(expected):
    x, alpha = np.array(R_RESULTS["x"]), expected["alpha"]
    z = ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)
    for penalty, expected_weights in zip(
        R_RESULTS["penalties"], np.array(expected["coefficients"]), strict=True
    ):
        params = {"lambda": penalty, "l1_ratio": alpha} if alpha else {"penalty": penalty}
        fitted = get_learner("lasso" if alpha else "ridge").fit(
            FoldData(z, z), Target(OUTCOME), params
        )
        weights = fitted.predictor.coefficients[:, 0] / x.std(axis=0)
        np.testing.assert_allclose(weights, expected_weights, atol=5e-4)
        assert np.array_equal(weights != 0, expected_weights != 0)


def test_survival_probabilities_agree_with_a_cox_model():
    [[slope]] = fit_cox(RISKS.T[None], OUTCOME.risk_sets)
    assert slope == pytest.approx(R_RESULTS["slope"], abs=1e-6)
    decision_rule = make_decision_policy(OUTCOME).fit_rule(
        slope * RISKS, np.zeros((0, 0)), DecisionSettings()
    )
    _, survival = make_decision_policy(OUTCOME).apply_rule(decision_rule, slope * RISKS, 0.9)
    np.testing.assert_allclose(survival, R_RESULTS["survival"], atol=1e-6)


def test_the_indices_aucs_and_brier_scores_agree():
    held_out = build_held_out(
        OUTCOME.values, RISKS, prediction_sets=np.array(R_RESULTS["survival"])
    )
    metric_functions = dict(make_evaluator(OUTCOME).iter_metric_functions(conformal=False))
    harrell = metric_functions["c_index"](held_out)
    assert harrell.estimate == pytest.approx(R_RESULTS["harrell"])
    assert np.linalg.norm(harrell.influence) == pytest.approx(R_RESULTS["harrell_error"])
    assert metric_functions["uno_c_index"](held_out).estimate == pytest.approx(R_RESULTS["uno"])
    for horizon, auc, (null, brier) in zip(
        R_RESULTS["horizons"], R_RESULTS["auc"], R_RESULTS["brier"], strict=True
    ):
        assert metric_functions[f"roc_auc:{horizon:g}"](held_out).estimate == pytest.approx(auc)
        metric_function = metric_functions[f"brier:{horizon:g}"]
        assert metric_function(held_out).estimate == pytest.approx(brier)
        assert metric_function(
            make_evaluator(OUTCOME).predict_baseline(held_out)
        ).estimate == pytest.approx(null)


def test_the_kaplan_meier_curve_and_its_limits_agree():
    curve = OUTCOME.fit_curve()
    columns = curve.times, curve.at_risk, curve.events, curve.survival, *curve.compute_interval()
    for actual, expected in zip(columns, R_RESULTS["curve"].values(), strict=True):
        np.testing.assert_allclose(actual, np.array(expected, float), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "larger"), [("alone", "naive"), ("adjusted", "naive"), ("misfit", "robust")]
)
def test_the_hazard_ratio_agrees_and_has_the_larger_of_its_two_errors(name, larger):
    covariates = np.array(R_RESULTS["x"])[:, 1:3] if name == "adjusted" else None
    risks, event_count = RISKS.copy(), OUTCOME.events.sum()
    if name == "misfit":
        risks[OUTCOME.times.argmax()] = 4
    held_out = build_held_out(OUTCOME.values, risks, np.array(R_RESULTS["fold"]))
    result = compute_hazard_ratio(held_out, covariates)
    assert result.estimate == pytest.approx(R_RESULTS[name]["log_ratio"], abs=1e-5)
    error = np.linalg.norm(result.influence) * np.sqrt((event_count - 3) / event_count)
    assert error == pytest.approx(R_RESULTS[name][larger], abs=1e-5)


def test_concordance_over_several_blocks_counts_every_pair():
    rng = np.random.default_rng(0)
    order_keys, scores, weights = rng.integers(0, 40, (3, 700)).astype(float)
    pair_weights = weights[:, None] * (order_keys[:, None] < order_keys)
    concordant = (np.sign(scores[:, None] - scores) + 1) / 2
    assert compute_concordance(order_keys, scores, weights)[0] == pytest.approx(
        np.average(concordant, None, pair_weights)
    )


def test_weighted_kappa_agrees_with_scikit_learn_and_its_error_with_the_jackknife():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 150)
    predicted_labels = np.clip(truth + rng.integers(-1, 3, 150), 0, 3)
    metric_functions = dict(
        make_evaluator(OrdinalOutcome(truth, list("abcd"))).iter_metric_functions(conformal=False)
    )
    held_out = build_held_out(truth, np.zeros((150, 4)), predicted_labels=predicted_labels)
    kappa = metric_functions["weighted_kappa"](held_out)
    assert kappa.estimate == pytest.approx(
        cohen_kappa_score(truth, predicted_labels, weights="quadratic")
    )
    leave_one_out = [
        metric_functions["weighted_kappa"](held_out.take(held_out.row_indices != row))
        for row in held_out.row_indices
    ]
    jackknife = np.std([result.estimate for result in leave_one_out]) * np.sqrt(149)
    assert np.linalg.norm(kappa.influence) == pytest.approx(jackknife, rel=0.03)
    assert metric_functions["step_error"](held_out).estimate == pytest.approx(
        np.abs(truth - predicted_labels).mean()
    )
