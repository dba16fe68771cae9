"""Q-values of features and clusters, against enumeration, scikit-learn and planted signals."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest
from planted_biomarkers import (
    DESIGNS,
    PlantedStudy,
    draw_binary,
    draw_study,
    make_binary_outcome,
    score_clusters,
    score_selection,
    standardise,
)
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from studies import make_multi_assay_samples, make_samples, make_settings, simulate_data

from foldwise.data.matching import match_design
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.biomarkers import adjustment, sampler
from foldwise.evaluation.biomarkers.analysis import find_biomarkers
from foldwise.evaluation.biomarkers.q_values import compute_q_values, summarise_posterior


def simulate_correlated_features(sample_count, feature_count, seed=0):
    """Return blocks of five features with a correlation of one half."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(sample_count, feature_count // 5)).repeat(5, axis=1)
    return standardise(factors + rng.normal(size=(sample_count, feature_count)))


def simulate_sparse_features(sample_count, feature_count, seed=0):
    """Return heavy-tailed features, most of which few samples have."""
    rng = np.random.default_rng(seed)
    shape = sample_count, feature_count
    is_present = rng.random(shape) < np.geomspace(0.005, 0.3, feature_count)
    is_present[rng.integers(sample_count, size=feature_count), np.arange(feature_count)] = True
    return standardise(is_present * rng.lognormal(size=shape))


def build_regression(study):
    x, count = study.x.astype(np.float32), len(study.x)
    groups = np.arange(count) if study.groups is None else study.groups
    comparison = adjustment.choose_comparison(x, study.outcome, groups)
    return adjustment.build_regression(
        x, study.outcome, np.zeros((count, 0)), groups, np.zeros(count, int), comparison
    )


def fit_to_convergence(regression, effects):
    fit = regression.fit(effects, np.zeros(regression.nuisance_count + len(effects)))
    return regression.fit(effects, regression.fit(effects, fit.coefficients).coefficients)


def test_q_values_are_mean_local_rates_of_likely_hypotheses():
    actual = compute_q_values(np.array([0.9, 1.0, 0.2, 0.9, 0.7, 0.5]))
    np.testing.assert_allclose(actual, [0.2 / 3, 0, 0.8, 0.2 / 3, 0.125, 0.5], atol=1e-12)


def test_bayes_factor_agrees_with_numerical_integration():
    study = draw_study("binary", simulate_correlated_features(120, 5), 0, 1, 0.8)
    [index], regression = study.true_indices, build_regression(study)
    intercepts, slopes = np.linspace(-1.5, 1.5, 61)[:, None], np.linspace(-3, 3, 121)
    scores = intercepts[..., None] + slopes[:, None] * study.x[:, index]
    log_likelihoods = (study.outcome.values * scores - np.logaddexp(0, scores)).sum(axis=-1)
    log_joint = log_likelihoods * 119 / 120 - intercepts**2 / 50 - slopes**2 / 2
    expected = (
        logsumexp(log_joint) - logsumexp(log_joint[:, 60]) + np.log(0.05 / np.sqrt(2 * np.pi))
    )
    with_effect, without = (fit_to_convergence(regression, effects) for effects in ([index], []))
    actual = with_effect.log_marginal_likelihood - without.log_marginal_likelihood
    assert actual == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("design", ["binary", "survival", "three_classes"])
def test_sampler_agrees_with_enumeration(design, monkeypatch):
    monkeypatch.setattr(sampler, "_EPOCH_COUNT", 400)
    x = simulate_correlated_features(60, 5)[:, : 2 if design == "three_classes" else 5]
    regression = build_regression(draw_study(design, x, 1, 2, 1.2))
    count = regression.effect_count
    models = [model for size in range(count + 1) for model in combinations(range(count), size)]
    log_posteriors = np.array(
        [
            fit_to_convergence(regression, model).log_marginal_likelihood
            + np.log(0.5 ** len(model) / comb(count, len(model)))
            for model in models
        ]
    )
    posteriors = np.exp(log_posteriors - logsumexp(log_posteriors))
    is_included = [
        [feature in np.array(model) // regression.column_count for model in models]
        for feature in range(x.shape[1])
    ]
    expected = is_included @ posteriors
    assert ((expected > 0.15) & (expected < 0.85)).any()
    sample = sampler.sample_posterior(regression, np.random.default_rng(0))
    actual = summarise_posterior(regression, sample).probabilities
    np.testing.assert_allclose(actual, expected, atol=0.05)


def test_pairs_are_fitted_by_conditional_logistic_regression():
    rng, x = np.random.default_rng(0), simulate_correlated_features(400, 5)
    differences = x[::2] - x[1::2]
    is_first_case = differences[:, 0] + rng.logistic(size=200) > 0
    outcome = make_binary_outcome(np.column_stack([is_first_case, ~is_first_case]).ravel())
    regression = build_regression(PlantedStudy(x, outcome, np.arange(400) // 2))
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(differences, is_first_case)
    actual = fit_to_convergence(regression, range(5)).coefficients[1:]
    np.testing.assert_allclose(actual, expected.coef_[0], atol=1e-3)


@pytest.mark.parametrize("design", DESIGNS)
def test_planted_features_are_selected_without_their_neighbours(design):
    x = simulate_correlated_features(300, 100)
    studies = [draw_study(design, x, seed, 3, 2.5) for seed in range(3)]
    scores = [score_selection(study.analyse()["q_value"], study.true_indices) for study in studies]
    _, false_proportion, power = np.mean(scores, axis=0)
    assert false_proportion <= 0.1
    assert power >= 0.85


@pytest.mark.parametrize("design", DESIGNS)
def test_null_studies_of_sparse_features_seldom_have_a_discovery(design):
    x, discovery_count = simulate_sparse_features(150, 100), 0
    for seed in range(10):
        study = draw_study(design, x, seed, std=0)
        columns = study.analyse()
        cluster_count, _ = score_clusters(columns, study.true_indices)
        discovery_count += bool(cluster_count or (columns["q_value"] <= 0.1).any())
    assert discovery_count <= 1


@pytest.mark.parametrize(
    ("design", "omitted"),
    [
        ("confounded_batches", {"batches": None}),
        ("many_batches", {"batches": None}),
        ("confounding_covariate", {"covariates": {}}),
    ],
)
def test_confounder_gives_discoveries_only_if_it_is_omitted(design, omitted):
    study = draw_study(design, simulate_correlated_features(1000, 20), 1, std=0)
    assert study.analyse()["q_value"].min() > 0.1
    assert replace(study, **omitted).analyse()["q_value"].min() <= 0.1


def test_copies_of_a_sample_change_no_probability():
    study = draw_study("survival", simulate_correlated_features(60, 20), 0, 2, 2)
    groups = np.arange(60).repeat(4)
    copied = PlantedStudy(study.x[groups], study.outcome.take(groups), groups)
    np.testing.assert_allclose(
        copied.analyse()["probability"], study.analyse()["probability"], atol=0.15
    )


def test_duplicate_features_form_one_cluster():
    rng, x = np.random.default_rng(0), simulate_correlated_features(200, 50)
    x[:, [10, 20, 30]] = x[:, [0]] * [1, -1, 1] + [0, 0, 0.02] * rng.normal(size=(200, 3))
    columns = draw_binary(x, 2 * x[:, 0] - 2 * x[:, 45], rng).analyse()
    assert np.flatnonzero(columns["q_value"] <= 0.1).tolist() == [45]
    assert np.flatnonzero(columns["cluster_q_value"] <= 0.1).tolist() == [0, 10, 20, 30]
    assert set(columns["cluster"][[0, 10, 20, 30]]) == {1}
    assert columns["direction"][[0, 20, 45]].tolist() == ["higher in case", *["lower in case"] * 2]


def test_signal_of_a_large_module_is_not_hidden():
    rng, x = np.random.default_rng(0), simulate_correlated_features(150, 600)
    x[:, :300] = x[:, [0]] + 0.05 * rng.normal(size=(150, 300))
    columns = draw_binary(x, 2 * x[:, 17], rng).analyse()
    members = np.flatnonzero(columns["cluster_q_value"] <= 0.1)
    assert columns["q_value"].min() > 0.1
    assert 17 in members and members.max() < 300


def test_feature_that_equals_the_outcome_is_the_only_discovery():
    x = simulate_correlated_features(80, 30)
    for outcome in (
        RegressionOutcome(1e6 * x[:, 7]),
        SurvivalOutcome(np.exp(x[:, 7])),
        make_binary_outcome(x[:, 7] > 0),
    ):
        q_values = PlantedStudy(x, outcome).analyse()["q_value"]
        assert np.flatnonzero(q_values <= 0.1).tolist() == [7]


def test_outcome_that_the_batches_determine_is_not_tested():
    x = simulate_correlated_features(60, 10)
    is_case = x[:, 0] > 0
    columns = PlantedStudy(x, make_binary_outcome(is_case), batches=is_case.astype(int)).analyse()
    assert np.isnan(columns["q_value"]).all()


def test_each_assay_is_analysed_on_its_measured_samples():
    first, sheet = simulate_data(n=90, p=12, effect=2.5, informative=1)
    second = simulate_data(n=90, p=8, effect=2.5, informative=1, seed=1)[0].assign(constant=1.0)
    tables = {"a": first, "b": second[30:], "controls": first[sheet["y"] == "control"]}
    result = find_biomarkers(make_multi_assay_samples(tables, sheet), None, make_settings(), 0)
    is_selected = result.features["q_value"] <= 0.1
    assert sorted(result.features["assay"][is_selected]) == ["a", "b"]
    assert set(result.features["feature"][is_selected]) == {"g0000"}
    assert result.analyses["tested"].tolist() == [12, 8, 0]


def test_the_matching_factor_is_no_biomarker():
    """The sets' fraction of cases follows the first feature, and most sets have one class."""
    rng, set_codes = np.random.default_rng(0), np.arange(400) // 4
    table, sheet = simulate_data(400, 20, effect=0)
    factors = rng.normal(size=(100, 20))[set_codes]
    table[:] = factors + 0.3 * table
    sheet["y"] = np.where(rng.logistic(size=400) < 6 * factors[:, 0], "case", "control")
    samples = make_samples(table, sheet.assign(subject=set_codes), group="subject")
    matched = replace(samples, design=match_design(samples.design, samples.design.groups))
    grouped_q_values, matched_q_values = (
        find_biomarkers(item, None, make_settings(), 0).features["q_value"]
        for item in (samples, matched)
    )
    assert np.nanmin(grouped_q_values) < 0.1 < np.nanmin(matched_q_values)
