"""With competing events, delayed entry and strata, survival statistics agree with R."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from follow_up import build_cohort_predictions

from foldwise.config.decision import DecisionSettings
from foldwise.data.outcomes.risk_sets import RiskSets, fit_cox
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.metrics.survival import (
    compute_hazard_ratio,
    compute_proportionality_p_value,
)
from foldwise.inference.decisions import make_decision_policy
from foldwise.learners import get_learner
from foldwise.learners.base import Target
from foldwise.learners.fold_data import FoldData

R = json.loads((Path(__file__).parents[1] / "reference" / "follow_up.json").read_text())
STATUS, RISKS, HORIZONS = np.array(R["status"]), np.array(R["risk"]), R["horizons"]
BOTH = SurvivalOutcome(
    np.copysign(R["time"], np.where(STATUS == 1, 1, -1)),
    HORIZONS,
    np.array(R["entry"], float),
    STATUS == 2,
)
COMPETING = replace(BOTH, entries=None)
UNTIED = replace(COMPETING, values=BOTH.values - np.sign(BOTH.values) * np.arange(1, 201) / 800)
DELAYED = replace(BOTH, is_competing=None, strata=np.array(R["cohort"], object))


def fit_probabilities(outcome):
    """Return the Cox slope of `RISKS`, the decision rule and its survival at each horizon."""
    [[slope]] = fit_cox(RISKS[None, None], outcome.risk_sets)
    policy, scores = make_decision_policy(outcome), slope * RISKS[:, None]
    rule = policy.fit_rule(scores, np.zeros((0, 0)), DecisionSettings())
    return slope, rule, policy.apply_rule_by_stratum(rule, scores, 0.9, outcome)[1]


def compute_metrics(held_out):
    functions = make_evaluator(held_out.outcome).iter_metric_functions(conformal=False)
    return {name: function(held_out) for name, function in functions}


@pytest.mark.parametrize("expected", R["glmnet"], ids=["lasso", "ridge"])
def test_coefficients_with_entry_and_strata_agree_with_glmnet(expected):
    x, alpha = np.array(R["x"]), expected["alpha"]
    z = ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)
    for penalty, coefficients in zip(R["penalties"], expected["coefficients"], strict=True):
        params = {"lambda": penalty, "l1_ratio": alpha} if alpha else {"penalty": penalty}
        learner = get_learner("lasso" if alpha else "ridge")
        predictor = learner.fit(FoldData(z, z), Target(DELAYED), params).predictor
        np.testing.assert_allclose(
            predictor.coefficients[:, 0] / x.std(axis=0), coefficients, atol=5e-4
        )


def test_each_stratum_has_the_baseline_hazard_of_coxph():
    slope, _, survival = fit_probabilities(DELAYED)
    assert slope == pytest.approx(R["delayed"]["slope"], abs=1e-6)
    np.testing.assert_allclose(survival, R["delayed"]["survival"], atol=1e-6)


def test_metrics_with_entry_and_strata_agree():
    held_out, expected = build_cohort_predictions(DELAYED, RISKS), R["delayed"]
    harrell = compute_metrics(held_out)["c_index"]
    assert harrell.estimate == pytest.approx(expected["harrell"])
    assert np.linalg.norm(harrell.influence) == pytest.approx(expected["harrell_error"], rel=1e-5)
    assert compute_hazard_ratio(held_out).estimate == pytest.approx(expected["log_ratio"], abs=1e-5)
    p_value = compute_proportionality_p_value(held_out)
    assert p_value == pytest.approx(expected["proportionality_p"], abs=1e-4)


def test_the_kaplan_meier_curve_with_entry_agrees():
    curve = DELAYED.fit_curve()
    steps = curve.times.searchsorted(HORIZONS) - 1
    columns = np.array([curve.survival, *curve.compute_interval()])[:, steps]
    np.testing.assert_allclose(columns, list(R["delayed"]["curve"].values()), atol=1e-6)


def test_the_aalen_johansen_curve_and_its_error_agree():
    curve = COMPETING.fit_curve()
    np.testing.assert_allclose(1 - curve.evaluate(HORIZONS), R["competing"]["cuminc"], atol=1e-7)
    errors = np.sqrt(curve.compute_variance())[curve.times.searchsorted(HORIZONS) - 1]
    np.testing.assert_allclose(errors, R["competing"]["cuminc_error"], atol=1e-7)


def test_the_aalen_johansen_curve_with_entry_and_its_influences_agree():
    curve = BOTH.fit_curve()
    np.testing.assert_allclose(1 - curve.evaluate(HORIZONS), R["both"]["cuminc"], atol=1e-7)
    influence = curve.compute_influence(
        BOTH.times, BOTH.events, BOTH.is_competing, BOTH.entries, HORIZONS[1]
    )
    np.testing.assert_allclose(influence, R["both"]["influence"], atol=1e-7)


@pytest.mark.parametrize(("outcome", "name"), [(UNTIED, "competing"), (BOTH, "both")])
def test_predicted_incidence_agrees_with_cause_specific_cox_models(outcome, name):
    """The competing slope is slightly shrunk, and the hazards are merged into a few steps."""
    slope, _, survival = fit_probabilities(outcome)
    assert slope == pytest.approx(R[name]["slope"], abs=1e-6)
    errors = np.abs(1 - survival - R[name]["incidence"])
    assert errors.mean() < 0.004
    assert errors.max() < 0.02


def test_without_shrinkage_or_merging_the_incidence_is_that_of_survfit(monkeypatch):
    monkeypatch.setattr("foldwise.inference.decisions.survival._COMPETING_PRIOR_PRECISION", 1e-8)
    monkeypatch.setattr("foldwise.inference.baseline_hazard.STEPS_PER_HORIZON", 15)
    monkeypatch.setattr("foldwise.inference.baseline_hazard.MIN_PARTICIPANTS", 1)
    np.testing.assert_allclose(1 - fit_probabilities(BOTH)[2], R["both"]["incidence"], atol=1e-6)


def test_metrics_with_competing_events_agree():
    expected = R["competing"]
    held_out = build_cohort_predictions(COMPETING, RISKS, 1 - np.array(expected["incidence"]))
    metrics = compute_metrics(held_out)
    null_metrics = compute_metrics(make_evaluator(COMPETING).predict_baseline(held_out))
    assert metrics["c_index"].estimate == pytest.approx(expected["wolbers"])
    assert metrics["cause_specific_c_index"].estimate == pytest.approx(expected["harrell"])
    assert metrics["uno_c_index"].estimate == pytest.approx(expected["uno"])
    for index, horizon in enumerate(HORIZONS):
        assert metrics[f"roc_auc:{horizon}"].estimate == pytest.approx(expected["auc"][index])
        assert metrics[f"brier:{horizon}"].estimate == pytest.approx(expected["brier"][index])
        null_brier = null_metrics[f"brier:{horizon}"].estimate
        assert null_brier == pytest.approx(expected["null_brier"][index])


def test_a_stratum_with_tiny_hazards_keeps_its_residuals():
    risks = RISKS - 60 * DELAYED.stratum_codes
    risk_sets = RiskSets(DELAYED.values, DELAYED.stratum_codes, DELAYED.entries)
    np.testing.assert_allclose(
        risk_sets.evaluate_cox(risks).residuals, risk_sets.evaluate_cox(RISKS).residuals, atol=1e-9
    )
