"""Result checks, on simulated predictions with known true performance."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from simulated_predictions import build_binary_result, build_result
from studies import make_settings

from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.evaluation.results import cohort_checks, cv_checks
from foldwise.evaluation.results.study_outputs import JobInputs
from foldwise.evaluation.transfer import assess_transfer


def simulate_binormal_result(
    rng, sample_count, auc, shift=0.0, fold_count=None, coverage=1.0, truth=None
):
    """Simulate scores with true AUC `auc`. `shift` changes the labels but not the ranking."""
    truth = np.arange(sample_count) % 2 if truth is None else truth
    effect = np.sqrt(2) * norm.ppf(auc)
    logits = rng.normal(size=sample_count) + effect * (truth - 0.5) + shift
    folds = np.arange(sample_count) // 2 % fold_count + 1 if fold_count else None
    return build_binary_result(truth, logits, folds, coverage, rng)


def simulate_regression_result(rng, sample_count, noise, fold_count=None):
    predicted = rng.normal(size=sample_count)
    outcome = RegressionOutcome.from_labels(predicted + rng.normal(0, noise, sample_count))
    intervals = predicted[:, None] + 1.645 * 0.5 * np.array([-1, 1])
    folds = np.arange(sample_count) % fold_count + 1 if fold_count else None
    return build_result(outcome, predicted[:, None], predicted, intervals, folds)


def collect_warning_codes(cohort_result, cv_result, task="classification", **keys):
    positive = "case" if task == "classification" else None
    findings = cohort_checks.check_cohort_result(
        cohort_result, "m", make_settings(task, positive, **keys), cv_result
    )
    assert all(finding.level == "warning" for finding in findings)
    return {finding.code for finding in findings}


@pytest.mark.parametrize("study_size", [30, 200])
@pytest.mark.parametrize("cohort_size", [20, 100, 4000])
def test_an_external_auc_of_056_is_a_warning_at_any_size(study_size, cohort_size):
    rng, checked_count = np.random.default_rng([study_size, cohort_size]), 0
    while checked_count < 10:
        cv_result = simulate_binormal_result(rng, study_size, 0.85, fold_count=3)
        cohort_result = simulate_binormal_result(rng, cohort_size, 0.56)
        is_accurate = cv_result.estimate_metric("m", "roc_auc").estimate > 0.75
        if is_accurate and cohort_result.estimate_metric("m", "roc_auc").estimate < 0.6:
            assert collect_warning_codes(cohort_result, cv_result) & {
                "cohort-worse",
                "cohort-chance",
            }
            checked_count += 1


def test_a_cohort_from_the_same_distribution_rarely_warns():
    rng = np.random.default_rng(0)
    warned = [
        bool(
            collect_warning_codes(
                simulate_binormal_result(rng, 80, 0.85, coverage=0.9),
                simulate_binormal_result(rng, 100, 0.85, fold_count=5),
            )
        )
        for _ in range(100)
    ]
    assert sum(warned) <= 8


def test_a_significant_but_small_drop_does_not_warn():
    rng = np.random.default_rng(0)
    cv_result = simulate_binormal_result(rng, 40_000, 0.9, fold_count=5)
    cohort_result = simulate_binormal_result(rng, 40_000, 0.885)
    assert (
        cohort_result.estimate_metric("m", "roc_auc").upper
        < cv_result.estimate_metric("m", "roc_auc").lower
    )
    assert collect_warning_codes(cohort_result, cv_result) == set()


def test_a_shifted_cohort_with_high_auc_is_worse_and_misses_its_target():
    rng = np.random.default_rng(0)
    cv_result = simulate_binormal_result(rng, 200, 0.95, fold_count=5)
    cohort_result = simulate_binormal_result(rng, 200, 0.95, shift=2.5)
    [finding] = cohort_checks.check_performance_drop(cohort_result, cv_result, "m")
    assert "balanced accuracy is 0.5" in finding.text
    assert "cohort-misses-target" in collect_warning_codes(
        cohort_result, cv_result, decision={"specificity": 0.8}
    )
    assert "cohort-misses-target" not in collect_warning_codes(
        cohort_result, cv_result, decision={"sensitivity": 0.8}
    )
    shifted_down = simulate_binormal_result(rng, 200, 0.95, shift=-2.5)
    assert "cohort-misses-target" in collect_warning_codes(
        shifted_down, cv_result, decision={"sensitivity": 0.8}
    )


def test_a_single_class_cohort_is_compared_by_sensitivity():
    rng = np.random.default_rng(0)
    cv_result, cases = simulate_binormal_result(rng, 200, 0.95, fold_count=5), np.ones(40, int)
    assert (
        collect_warning_codes(simulate_binormal_result(rng, 40, 0.95, truth=cases), cv_result)
        == set()
    )
    shifted_down = simulate_binormal_result(rng, 40, 0.95, shift=-2, truth=cases)
    [finding] = cohort_checks.check_cohort_result(
        shifted_down, "m", make_settings(decision={"specificity": 0.9}), cv_result
    )
    assert "sensitivity for 'case'" in finding.text


def test_coverage_is_checked_by_its_confidence_interval():
    rng = np.random.default_rng(0)
    assert collect_warning_codes(simulate_binormal_result(rng, 400, 0.95, coverage=0.8), None) == {
        "cohort-misses-coverage"
    }
    small_cohort = simulate_binormal_result(rng, 20, 0.999)
    small_cohort.repeats["m"][0].prediction_sets[:4] = False
    assert small_cohort.estimate_metric("m", "conformal_coverage").estimate == pytest.approx(0.8)
    assert collect_warning_codes(small_cohort, None) == set()


def test_a_numeric_cohort_with_larger_errors_is_worse_and_not_covered():
    rng = np.random.default_rng(0)
    cv_result = simulate_regression_result(rng, 200, 0.5, fold_count=5)
    assert (
        collect_warning_codes(simulate_regression_result(rng, 200, 0.5), cv_result, "regression")
        == set()
    )
    noisy = collect_warning_codes(
        simulate_regression_result(rng, 200, 1.0), cv_result, "regression"
    )
    assert noisy == {"cohort-worse", "cohort-misses-coverage"}


@pytest.mark.parametrize(
    ("permutations", "p", "warned"), [(99, 0.06, True), (19, 0.05, False), (9, 0.1, False)]
)
def test_a_failed_permutation_test_warns_if_it_had_enough_permutations(permutations, p, warned):
    cv_result = simulate_binormal_result(np.random.default_rng(0), 200, 0.9, fold_count=5)
    model = SimpleNamespace(primary_model="m")
    outputs = SimpleNamespace(
        cv_result=cv_result, outcome=cv_result.outcome, model=model, omics_model="m"
    )
    tests = pd.DataFrame({"model": ["m"], "p": [p], "permutations": [permutations]})
    assert bool(cv_checks.check_chance_level(outputs, tests)) == warned


def test_a_job_with_its_held_out_block_as_input_is_reported():
    job_inputs = {
        (1, 1): JobInputs(["block2", "blocks10-12"], 40, "block1", [2, 10, 11, 12]),
        (1, 11): JobInputs(["block2", "blocks10-12"], 40, "block11", [2, 10, 11, 12]),
    }
    [finding] = cv_checks.check_job_inputs(SimpleNamespace(job_inputs=job_inputs))
    assert finding.names == ["repeat 1 fold 11"]


@pytest.mark.parametrize(
    ("auc", "shift", "failure", "is_significant"),
    [
        (0.85, 0, None, False),
        (0.5, 0, "worse", True),
        (0.65, 0, "worse", True),
        (0.85, 1.5, "miscalibrated", True),
    ],
)
def test_transfer_needs_discrimination_and_calibration(auc, shift, failure, is_significant):
    rng = np.random.default_rng(0)
    cv_result = simulate_binormal_result(rng, 400, 0.85, fold_count=5)
    cohort_result = simulate_binormal_result(rng, 400, auc, shift)
    assessment = assess_transfer(cohort_result, "m", cv_result.estimate_metric("m", "roc_auc"))
    assert (assessment.failure, assessment.is_significant) == (failure, is_significant)
    codes = collect_warning_codes(cohort_result, cv_result)
    assert ("cohort-miscalibrated" in codes) == (failure == "miscalibrated")


def test_a_small_cohort_neither_confirms_nor_contradicts_a_transfer():
    rng = np.random.default_rng(1)
    cv_result = simulate_binormal_result(rng, 400, 0.75, fold_count=5)
    cohort_result = simulate_binormal_result(rng, 6, 0.75)
    assessment = assess_transfer(cohort_result, "m", cv_result.estimate_metric("m", "roc_auc"))
    assert (assessment.failure, assessment.is_significant) == ("chance", False)


def test_overconfident_probabilities_do_not_transfer_despite_their_ranking():
    rng, truth = np.random.default_rng(0), np.arange(2000) % 2
    cv_result = simulate_binormal_result(rng, 400, 0.7, fold_count=5)
    cohort_result = build_binary_result(truth, 20 * rng.normal(0.74 * (truth - 0.5)))
    assessment = assess_transfer(cohort_result, "m", cv_result.estimate_metric("m", "roc_auc"))
    assert assessment.failure == "baseline"
