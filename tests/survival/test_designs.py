"""Under competing events, delayed entry and strata, estimates have their known true values."""

from dataclasses import replace

import numpy as np
import pytest
from follow_up import build_cohort_predictions, predict_cohort
from scipy.stats import kstest
from simulation import compute_coverage_and_width
from sklearn.metrics import roc_auc_score
from studies import make_settings
from survival_designs import (
    DESIGNS,
    HORIZON,
    compute_design_intervals,
    simulate_population,
    simulate_samples,
)

from foldwise.config.decision import DecisionSettings
from foldwise.core.survival_labels import parse_survival_labels
from foldwise.data.outcomes.risk_sets import RiskSets
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.metrics.adjusted import Adjustment
from foldwise.evaluation.metrics.horizons import compute_net_benefits
from foldwise.evaluation.metrics.survival import compute_proportionality_p_value
from foldwise.inference.decisions import make_decision_policy
from foldwise.tuning.fit import fit

for_each_design = pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
UNPOOLED = {
    "censoring only": {},
    "competing events": {"has_competing": True},
    "delayed entry": {"has_entry": True},
    "both": {"has_competing": True, "has_entry": True},
}


def compute_estimates(held_out):
    functions = make_evaluator(held_out.outcome).iter_metric_functions(conformal=False)
    return {name.partition(":")[0]: function(held_out).estimate for name, function in functions}


@pytest.mark.parametrize("design", UNPOOLED.values(), ids=UNPOOLED)
def test_horizon_metrics_are_those_of_the_fully_observed_population(design):
    population = simulate_population(20_000, 0, **design)
    incidences, is_case = 1 - np.exp(-0.4 * np.exp(population.risks)), population.is_case
    held_out = build_cohort_predictions(
        population.outcome,
        population.risks[population.is_sampled],
        1 - incidences[population.is_sampled, None],
    )
    estimates = compute_estimates(held_out)
    assert estimates["roc_auc"] == pytest.approx(roc_auc_score(is_case, incidences), abs=0.015)
    assert estimates["brier"] == pytest.approx(np.mean((is_case - incidences) ** 2), abs=0.005)

    [model], [treat_all] = compute_net_benefits(held_out, HORIZON, 0, np.array([0.3]))
    benefits = np.where(is_case, 1, -0.3 / 0.7)
    assert model == pytest.approx(np.mean(benefits * (incidences >= 0.3)), abs=0.01)
    assert treat_all == pytest.approx(benefits.mean(), abs=0.015)

    evaluator, means = make_evaluator(population.outcome), [incidences.mean(), is_case.mean()]
    if not design.get("has_competing"):
        means = [1 - mean for mean in means]
    assert evaluator.compare_means(held_out)[1:] == pytest.approx(means, abs=0.012)
    expected_error = (means[0] - means[1]) / is_case.std()
    assert evaluator.compute_mean_error(held_out).estimate == pytest.approx(
        expected_error, abs=0.03
    )


@pytest.mark.parametrize("name", ["delayed entry", "pooled cohorts", "all three"])
def test_a_score_of_only_entry_and_cohort_is_at_chance(name):
    population = simulate_population(8000, 0, effect=0, **DESIGNS[name])
    outcome, scores = population.outcome, population.table.iloc[:, 3].to_numpy()
    held_out = build_cohort_predictions(outcome, scores[population.is_sampled])
    estimates = compute_estimates(held_out)
    no_adjustment = Adjustment(np.zeros((len(outcome), 0)), np.zeros((len(outcome), 1)))
    adjusted = make_evaluator(outcome).compute_adjusted_metric(held_out, no_adjustment).estimate
    for estimate in (
        estimates["c_index"],
        estimates["uno_c_index"],
        estimates["roc_auc"],
        adjusted,
    ):
        assert estimate == pytest.approx(0.5, abs=0.025)
    naive = replace(held_out, outcome=replace(outcome, entries=None, strata=None))
    assert abs(compute_estimates(naive)["c_index"] - 0.5) > 0.03


@for_each_design
def test_mean_predicted_incidence_is_the_true_one_in_each_cohort(design):
    settings = make_settings("survival", "dead", models=["ridge"])
    model, _ = fit(simulate_samples(2500, 0, **design), settings, (0,))
    # Without delayed entry, everyone is sampled.
    design = design | {"has_entry": False}
    new_samples = simulate_samples(3000, 1, **design)
    is_case = simulate_population(9000, 1, **design).is_case[:3000]
    incidences = 1 - predict_cohort(model, new_samples).prediction_sets[:, 0]
    for rows, _ in new_samples.outcome.iter_strata():
        assert incidences[rows].mean() == pytest.approx(is_case[rows].mean(), abs=0.035)


@pytest.mark.parametrize("has_competing", [False, True])
def test_samples_that_enter_later_than_the_study_are_calibrated_and_adapted_to(has_competing):
    population = simulate_population(3000, 0, 0.5, has_competing, has_entry=True)
    outcome = population.outcome.restrict_to_observed()
    scores, is_late = population.risks[population.is_sampled, None], outcome.times > 15
    rule = make_decision_policy(outcome).fit_rule(scores, None, None)
    late = replace(outcome, entries=np.maximum(outcome.entries, 15)).take(is_late)
    late_scores = scores[is_late]
    policy, evaluator = make_decision_policy(late), make_evaluator(late)
    survival = policy.apply_rule(rule, late_scores, 0.9)[1]
    held_out = build_cohort_predictions(late, late_scores[:, 0], survival)
    assert abs(survival.mean() - late.fit_curve().evaluate(HORIZON)) > 0.08
    for predictions in (held_out, evaluator.predict_baseline(held_out)):
        _, predicted, observed = evaluator.compare_means(predictions)
        assert predicted == pytest.approx(observed, abs=0.015)
    refitted = policy.refit_rule(rule, late_scores, None, np.array([True]))
    np.testing.assert_allclose(
        policy.apply_rule(refitted, late_scores, 0.9)[1], survival, atol=0.06
    )


def test_a_cohort_that_ends_before_the_horizon_takes_no_part_in_its_metrics():
    outcome = simulate_population(600, 0, is_pooled=True).outcome
    is_south, risks = outcome.is_in_stratum("south"), np.random.default_rng(0).normal(size=600)
    values = np.where(is_south & (outcome.times > 20), -20, outcome.values)
    held_out = build_cohort_predictions(replace(outcome, values=values), risks, 0.7)
    pooled, north = compute_estimates(held_out), compute_estimates(held_out.take(~is_south))
    assert (pooled["roc_auc"], pooled["brier"]) == pytest.approx((north["roc_auc"], north["brier"]))


def test_an_event_of_the_first_entrant_does_not_end_the_curve():
    entries = np.append(0, np.linspace(2, 10, 40))
    outcome = SurvivalOutcome(np.append(1, np.full(40, -20.0)), [15], entries)
    policy, scores = make_decision_policy(outcome), np.zeros((41, 1))
    rule = policy.fit_rule(scores, None, DecisionSettings())
    assert outcome.fit_curve().evaluate(15) == policy.apply_rule(rule, scores, 0.9)[1].min() == 1


def test_a_rule_fitted_on_a_subset_is_adjusted_to_the_incidence_of_each_cohort():
    population = simulate_population(2000, 0, effect=0.5, has_competing=True, is_pooled=True)
    outcome, is_early = population.outcome, population.outcome.times < 25
    subset, scores = outcome.take(is_early), population.risks[is_early, None]
    policy = make_decision_policy(subset)
    rule = policy.adjust_rule_prior(outcome, policy.fit_rule(scores, None, None), scores)
    _, survival = policy.apply_rule_by_stratum(rule, scores, 0.9, subset)
    for name in ("north", "south"):
        expected = outcome.take(outcome.is_in_stratum(name)).fit_curve().evaluate(HORIZON)
        assert survival[subset.is_in_stratum(name)].mean() == pytest.approx(expected, abs=0.02)


@for_each_design
def test_labels_and_blocks_keep_the_whole_outcome(design):
    outcome = simulate_population(50, 0, **design).outcome
    half = np.arange(len(outcome)) < 20
    joined = outcome.take(half).concatenate([outcome.take(~half)])
    restored = SurvivalOutcome.from_labels(joined.labels)
    for name in ("values", "entries", "is_competing", "strata"):
        np.testing.assert_array_equal(getattr(restored, name), getattr(outcome, name))


def test_a_label_whose_entry_is_not_before_its_time_is_invalid():
    follow_up = parse_survival_labels(["(2,2]", "(3,2+]", "(x,2]", "(1,2*] in a in b"])
    np.testing.assert_array_equal(follow_up.signed_times, [np.nan, np.nan, np.nan, -2])
    assert follow_up.strata[-1] == "a in b"


@pytest.mark.parametrize("copies", [1, 3])
def test_the_proportionality_test_is_uniform_for_a_constant_ratio(copies):
    p_values = []
    for seed in range(100):
        population = simulate_population(200, seed, **DESIGNS["all three"])
        held_out = build_cohort_predictions(
            population.outcome, population.risks[population.is_sampled]
        )
        repeated = held_out.concatenate([held_out] * copies)
        p_values.append(compute_proportionality_p_value(repeated))
    assert kstest(p_values, "uniform").pvalue > 0.01


def test_the_proportionality_test_detects_an_effect_that_ends():
    rng = np.random.default_rng(0)
    risks = rng.normal(size=300)
    early_times = rng.exponential(np.exp(-1.5 * risks))
    times = np.where(early_times < 0.4, early_times, 0.4 + rng.exponential(1, 300))
    held_out = build_cohort_predictions(SurvivalOutcome(times), risks)
    assert compute_proportionality_p_value(held_out) < 1e-6
    assert np.isnan(compute_proportionality_p_value(held_out.take(slice(0))))


@pytest.mark.slow
@for_each_design
def test_intervals_have_nominal_coverage(design):
    """With 25 studies only a gross failure is detected; benchmarks/survival.py runs hundreds."""
    new_samples = simulate_samples(2000, 10**6, **design)
    results = [compute_design_intervals(150, seed, new_samples, **design) for seed in range(25)]
    for metric in results[0]:
        assert compute_coverage_and_width([result[metric] for result in results])[0] > 0.8, metric


@pytest.mark.parametrize("sample_count", [1, 2, 7, 64, 65, 300])
def test_risk_set_sums_with_entry_are_exact_for_hazards_of_any_size(sample_count):
    rng = np.random.default_rng(sample_count)
    entries, strata = rng.integers(0, 40, sample_count), rng.integers(0, 2, sample_count)
    times = entries + rng.integers(1, 15, sample_count) * 1.0
    values = np.exp(rng.uniform(-200, 0, (2, 3, sample_count)))
    is_at_risk = (
        (entries < times[:, None]) & (times[:, None] <= times) & (strata == strata[:, None])
    )
    risk_sets = RiskSets(times, strata, entries)
    np.testing.assert_allclose(risk_sets.sum_at_risk(values), values @ is_at_risk.T, rtol=1e-12)
    np.testing.assert_allclose(risk_sets.sum_up_to(values), values @ is_at_risk, rtol=1e-12)
