"""Simulations of chance level, interval coverage, survival calibration and ordinal gains."""

import numpy as np
import pandas as pd
import pytest
from follow_up import (
    OUTCOME,
    compute_intervals_and_true_values,
    compute_ordinal_metrics,
    compute_predicted_and_true_survival,
    cross_validate_survival,
    simulate_survival,
)
from simulation import compute_coverage_and_width
from studies import StudyDirectory

from foldwise.config.decision import DecisionSettings
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.inference.decisions import make_decision_policy


def test_predicted_survival_is_calibrated():
    results = [
        compute_predicted_and_true_survival(seed, ["ridge"], n=200, p=10) for seed in range(5)
    ]
    predicted, true = np.hstack(results)
    for tertile in np.array_split(np.argsort(predicted), 3):
        assert predicted[tertile].mean() == pytest.approx(true[tertile].mean(), abs=0.03)


def test_a_rule_fitted_on_a_subset_is_adjusted_to_the_full_survival_curve():
    rng = np.random.default_rng(0)
    risks = rng.normal(size=(600, 1))
    full_outcome = SurvivalOutcome(rng.exponential(np.exp(-risks[:, 0])), [0.3, 1, 2])
    row_indices = np.argsort(full_outcome.times)[:300]
    subset = full_outcome.take(row_indices)
    decision_rule = make_decision_policy(subset).adjust_rule_prior(
        full_outcome,
        make_decision_policy(subset).fit_rule(risks[row_indices], None, DecisionSettings()),
        risks[row_indices],
    )
    _, survival = make_decision_policy(subset).apply_rule(decision_rule, risks[row_indices], 0.9)
    expected = full_outcome.fit_curve().evaluate(full_outcome.horizons)
    np.testing.assert_allclose(survival.mean(axis=0), expected, atol=0.002)


@pytest.mark.slow
def test_assay_availability_does_not_predict_survival(tmp_path):
    table, sheet = simulate_survival(120, 10, effect=0)
    is_measured = (sheet["months"] < 12) | (np.arange(120) % 5 == 0)
    table[is_measured].iloc[:, 5:].to_csv(tmp_path / "extra.tsv", sep="\t")
    assays = {"main": {"table": "table.tsv"}, "extra": {"table": "extra.tsv"}}
    study = StudyDirectory.write(tmp_path, table.iloc[:, :5], sheet, models=["ridge"]).update(
        data={"samples": "samples.tsv", "kind": "continuous", "assays": assays},
        outcome=OUTCOME | {"horizons": [12]},
    )
    study.run()
    predictions = study.read_table("predictions").query("model == 'ensemble'").set_index("sample")
    assert np.ptp(predictions["survival_12"].groupby(is_measured).mean()) < 0.03


@pytest.mark.slow
def test_the_c_index_is_at_chance_on_noise():
    studies = [
        cross_validate_survival(seed, ["ridge"], n=150, p=50, effect=0)[0] for seed in range(40)
    ]
    indices = [result.estimate_metric("ridge", "c_index").estimate for result in studies]
    assert np.mean(indices) == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("censored", [0.3, 0.7])
def test_intervals_have_nominal_coverage(censored):
    """With 30 studies only a gross failure is detected; benchmarks/survival.py runs thousands."""
    results = [
        compute_intervals_and_true_values(seed, ["ridge"], 1, 100, p=10, censored=censored)
        for seed in range(30)
    ]
    for metric in results[0]:
        assert compute_coverage_and_width([result[metric] for result in results])[0] > 0.85, metric


@pytest.mark.slow
def test_ordinal_modelling_lowers_the_loss_and_raises_kappa():
    ordinal, nominal = (
        pd.DataFrame(compute_ordinal_metrics(seed, ordered, ["lasso"]) for seed in range(4)).mean()
        for ordered in (True, False)
    )
    log_loss, kappa, step_error = ordinal - nominal
    assert log_loss < 0 < kappa
    assert step_error < 0
