"""Adjusted metrics and the verdicts on confounders, on scores with a known dependence."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_softmax
from simulated_predictions import build_binary_result, build_result
from sklearn.metrics import roc_auc_score
from studies import make_outcome, make_survival_outcome, to_text_array

from foldwise.data.checks.target_leakage import screen_columns
from foldwise.data.checks.variables import Variable
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.samples import Design
from foldwise.evaluation.confounding import assess_confounders, estimate_adjusted_metric
from foldwise.evaluation.metrics.adjusted import Adjustment


def assess(result, *columns):
    ids = to_text_array(range(len(result.outcome)))
    design = Design(ids, result.outcome, ids, ids)
    variables = [Variable.from_cells("x", to_text_array(column), design) for column in columns]
    return assess_confounders(result, ["m"], variables)["m"]


def build_task_result(task, rng, liability, scores):
    """Return a result of five folds whose outcome increases with `liability`."""
    folds, placeholder = np.arange(len(scores)) % 5 + 1, np.zeros((len(scores), 3))
    noisy = liability + rng.logistic(size=len(scores))
    if task == "binary":
        return build_binary_result((noisy > 0).astype(int), scores, folds)
    if task in ("multiclass", "ordinal"):
        outcome_type = OrdinalOutcome if task == "ordinal" else ClassificationOutcome
        outcome = outcome_type(np.digitize(noisy, [-1, 1]), ["a", "b", "c"])
        columns = log_softmax(np.outer(scores, [-1, 0, 1]), axis=1)
    elif task == "survival":
        outcome = make_survival_outcome(noisy, rng.integers(2**32)).restrict_to_observed()
        columns = scores[:, None]
    else:
        outcome, columns = RegressionOutcome(noisy), scores[:, None]
    return build_result(outcome, columns, outcome.values, placeholder, folds)


def test_without_variables_the_adjusted_auc_is_scikit_learns():
    rng, truth = np.random.default_rng(0), np.arange(90) % 3 // 2
    logits = rng.normal(truth).round(1)
    adjustment = Adjustment(np.zeros((90, 0)), np.zeros((90, 2)))
    adjusted = estimate_adjusted_metric(build_binary_result(truth, logits), "m", adjustment)
    assert adjusted.estimate == pytest.approx(roc_auc_score(truth, logits))


def test_the_adjusted_r2_is_the_squared_partial_correlation():
    rng, batch = np.random.default_rng(0), np.arange(200) // 50
    signal = rng.normal(size=200)
    result = build_task_result("regression", rng, 2 * batch + signal, 2 * batch + signal)
    outcome, scores = (
        values - np.bincount(batch, values)[batch] / 50
        for values in (result.outcome.values, signal)
    )
    expected = stats.pearsonr(outcome, scores).statistic ** 2
    assert assess(result, batch).adjusted.estimate == pytest.approx(expected)


def test_the_adjusted_auc_is_that_at_equal_values_of_the_confounder():
    """The folds are large enough to be compared in blocks."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=10_000)
    truth = (rng.random(10_000) < expit(2 * age)).astype(int)
    logits = 2 * age + rng.normal(np.sqrt(2) * stats.norm.ppf(0.75) * truth)
    assessment = assess(build_binary_result(truth, logits, np.arange(10_000) % 5 + 1), age)
    assert assessment.adjusted.estimate == pytest.approx(0.75, abs=0.02)
    assert assessment.verdict == "related"


@pytest.mark.parametrize("task", ["binary", "multiclass", "ordinal", "survival", "regression"])
def test_a_score_of_confounders_alone_is_rarely_above_chance_after_adjustment(task):
    """The confounders are skewed, U-shaped in their effect, and categorical."""
    rng, assessments = np.random.default_rng(1), []
    for _ in range(20):
        log_crp, bmi = rng.normal(size=(2, 300))
        site = rng.integers(4, size=300)
        liability = log_crp + 1.5 * (np.abs(bmi) - 0.8) + (site - 1.5) / 2
        result = build_task_result(task, rng, liability, liability + rng.normal(0, 0.5, 300))
        assessments.append(assess(result, np.exp(log_crp), bmi, site))
    chance_level = result.outcome.task.chance_level
    assert sum(item.adjusted.lower > chance_level for item in assessments) <= 1
    assert sum(item.verdict == "explains" for item in assessments) >= 15


def build_batches(case_fractions, size=40):
    """Return each sample's batch and class, with `case_fractions` of cases per batch."""
    batch = np.repeat(np.arange(len(case_fractions)), size)
    is_case = [np.arange(size) < fraction * size for fraction in case_fractions]
    return batch, np.concatenate(is_case).astype(int)


@pytest.mark.parametrize(
    ("case_fractions", "holds_out_levels", "source", "expected"),
    [
        ([0.5, 0.5, 0.5, 0.5], True, "class", "unrelated"),
        ([0.2, 0.2, 0.8, 0.8], True, "class", "related"),
        ([1.0, 0.5, 0.5, 0.5], True, "class", "related"),
        ([0, 0, 0, 1, 1, 1], True, "batch", "inseparable"),
        ([0.5, 0.5, 0.5, 0.5], False, "class", "unrelated"),
        ([0.1, 0.1, 0.9, 0.9], False, "class", "related"),
        ([0.1, 0.1, 0.9, 0.9], False, "batch", "explains"),
        ([0, 0, 1, 1], False, "batch", "inseparable"),
    ],
)
def test_the_verdict_depends_on_the_batch_design(
    case_fractions, holds_out_levels, source, expected
):
    batch, truth = build_batches(case_fractions)
    signal = truth if source == "class" else np.array(case_fractions)[batch]
    logits = 3 * (signal - 0.5) + np.random.default_rng(0).normal(size=len(truth))
    folds = batch % 3 + 1 if holds_out_levels else np.arange(len(truth)) % 3 + 1
    assert assess(build_binary_result(truth, logits, folds), batch).verdict == expected


def test_a_confounder_rarely_explains_a_real_signal_in_a_small_study():
    rng, (sex, truth) = np.random.default_rng(0), build_batches([0.2, 0.8], 20)
    verdicts = [
        assess(
            build_binary_result(truth, rng.normal(1.5 * truth), np.arange(40) % 5 + 1), sex
        ).verdict
        for _ in range(60)
    ]
    assert verdicts.count("explains") <= 3


def test_a_result_at_chance_is_not_explained():
    batch, truth = build_batches([0.2, 0.8])
    result = build_binary_result(
        truth, 0.3 * batch - 0.1 * truth + np.sin(np.arange(80)), np.arange(80) % 5 + 1
    )
    assert assess(result, batch).verdict == "related"


def test_a_variable_with_as_many_levels_as_groups_is_not_testable():
    batch, truth = build_batches([0.5] * 10, 8)
    result = build_binary_result(truth, truth + np.sin(np.arange(80)), batch % 5 + 1)
    repeats = {"m": [replace(result.repeats["m"][0], groups=batch)]}
    assert assess(replace(result, repeats=repeats), batch).verdict == "not testable"


def test_a_held_out_site_that_shifts_a_number_explains_the_pooled_r2():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(4), 30)
    predicted = 3.0 * site + rng.normal(0, 0.3, 120)
    outcome = RegressionOutcome.from_labels(3.0 * site + rng.normal(size=120))
    result = build_result(outcome, predicted[:, None], predicted, np.zeros((120, 2)), site + 1)
    assert assess(result, site).verdict == "explains"


def test_a_random_column_is_rarely_predictive_in_groups_of_a_case_and_its_controls():
    rng, ids = np.random.default_rng(0), to_text_array(range(240))
    outcome = make_outcome(np.resize(["case", "control", "control", "control"], 240))
    design = Design(ids, outcome, to_text_array(np.arange(240) // 4), ids)
    columns = (rng.choice(["a", "b", "c"], 240, p=[0.7, 0.2, 0.1]) for _ in range(200))
    p_values = [Variable.from_categories("x", cells, design).p_value for cells in columns]
    assert np.mean(np.less(p_values, 0.05)) < 0.08


def test_a_cause_of_death_is_no_confounder_of_another_event():
    rng, ids = np.random.default_rng(0), to_text_array(range(200))
    outcome = make_survival_outcome(rng.normal(size=200))
    has_died = rng.random(200) < np.where(outcome.events, 0.6, 0.1)
    columns = {
        "cause": np.where(has_died, "cancer", "Alive").astype(object),
        "ward": np.where(has_died, "east", "west").astype(object),
    }
    confounders, restatements = screen_columns(columns, Design(ids, outcome, ids, ids), "y")
    assert [variable.name for variable in (*confounders, *restatements)] == ["ward", "cause"]
    assert len(restatements) == 1
