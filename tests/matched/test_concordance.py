"""Concordance, permutations and groups in matched sets."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from matched_studies import (
    make_matched_samples,
    measure_concordance_interval,
    simulate_matched_data,
)
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from studies import make_settings, to_text_array

from foldwise.core.arrays import encode_labels, log_softmax
from foldwise.data.checks.matched_sets import compute_within_set_association
from foldwise.data.checks.variables import Variable
from foldwise.data.matching import match_design, merge_groups
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.samples import Design
from foldwise.data.splitting.resample import draw_permutation
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.metrics.result import UndefinedMetricError
from foldwise.evaluation.refits import compute_permutation_statistics
from foldwise.evaluation.variable_models import fit_adjustment

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "matched.json").read_text())


def build_design(set_ids, is_case, subjects=None):
    ids, set_ids = to_text_array(range(len(set_ids))), to_text_array(set_ids)
    outcome = ClassificationOutcome(np.asarray(is_case, int), ["control", "case"])
    groups = set_ids if subjects is None else to_text_array(subjects)
    return match_design(Design(ids, outcome, groups, np.full(len(ids), "", object)), set_ids)


def build_held_out(design, log_odds, fold_count=1):
    scores = log_softmax(np.column_stack([np.zeros(len(design)), log_odds]))
    groups, truth = design.group_codes, design.outcome.values
    return HeldOutPredictions(
        np.arange(len(design)), groups % fold_count, groups, truth, scores, truth, scores < 0
    )


@pytest.mark.parametrize("fold_count", [1, 5])
def test_concordance_equals_that_of_r_with_strata(fold_count):
    design = build_design(REFERENCE["set"], REFERENCE["case"])
    evaluator = make_evaluator(design.outcome)
    held_out = build_held_out(design, REFERENCE["score"], fold_count)
    [expected] = REFERENCE["concordance"]
    result = evaluator.compute_concordance(held_out)
    assert [result.estimate, result.fold_values.mean()] == pytest.approx([expected] * 2, abs=1e-12)
    assert evaluator.compute_refit_statistic(held_out.scores) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_concordance_of_any_subset_equals_the_mean_over_its_pairs(seed):
    rng = np.random.default_rng(seed)
    set_ids, is_case, scores = (
        rng.integers(12, size=80),
        rng.random(80) < 0.4,
        rng.integers(4, size=80),
    )
    design, indices = build_design(set_ids, is_case), rng.permutation(80)[:50]
    held_out, evaluator = (
        build_held_out(design, scores).take(indices),
        make_evaluator(design.outcome),
    )
    pairs = [
        (np.sign(scores[case] - scores[control]) + 1) / 2
        for case, control in product(indices[is_case[indices]], indices[~is_case[indices]])
        if set_ids[case] == set_ids[control]
    ]
    no_adjustment = fit_adjustment(np.zeros((80, 1)), design.outcome)
    no_adjustment = replace(no_adjustment, scores=np.zeros((80, 2)))
    adjusted = evaluator.compute_adjusted_metric(held_out, no_adjustment)
    assert evaluator.compute_concordance(held_out).estimate == pytest.approx(np.mean(pairs))
    assert adjusted.estimate == pytest.approx(np.mean(pairs))


def test_samples_without_sets_have_no_concordance_and_lead_with_the_auc():
    design = build_design(range(10), np.arange(10) % 2)
    evaluator = make_evaluator(design.outcome)
    assert evaluator.summary_metrics[0] == "roc_auc"
    with pytest.raises(UndefinedMetricError):
        evaluator.compute_concordance(build_held_out(design, np.arange(10)))


@pytest.mark.parametrize("set_size", [2, 5, 1000])
def test_adjustment_removes_a_confounder_within_sets_and_keeps_a_signal(set_size):
    rng, sample_count = np.random.default_rng(0), 4000
    set_ids, is_case = np.arange(sample_count) // set_size, np.arange(sample_count) % 2 == 0
    confounder = 10 * rng.normal(size=sample_count)[set_ids] + rng.normal(is_case, 1)
    design = build_design(set_ids, is_case)
    adjustment = fit_adjustment(confounder[:, None] / 10, design.outcome)
    estimates = [
        make_evaluator(design.outcome)
        .compute_adjusted_metric(build_held_out(design, confounder + signal, 2), adjustment)
        .estimate
        for signal in (rng.normal(0, 0.3, sample_count), rng.normal(is_case, 0.3))
    ]
    assert estimates[0] == pytest.approx(0.5, abs=0.04)
    assert estimates[1] > 0.9


def test_association_within_pairs_equals_mcnemars_test_in_r():
    design = build_design(np.arange(160) // 2, np.arange(160) % 2)
    _, p_value = compute_within_set_association(design, to_text_array(REFERENCE["exposed"]), None)
    assert [p_value] == pytest.approx(REFERENCE["mcnemar_p"])


def test_a_small_difference_within_sets_is_predictive_and_noise_is_not():
    rng, set_ids, is_case = np.random.default_rng(0), np.arange(120) // 3, np.arange(120) % 3 == 0
    design, set_values = build_design(set_ids, is_case), 100 * rng.normal(size=40)[set_ids]
    variables = [
        Variable.from_numbers("x", set_values + rng.normal(shift * is_case, 1), design)
        for shift in [2] + [0] * 200
    ]
    assert variables[0].is_predictive
    assert sum(variable.is_predictive for variable in variables[1:]) <= 5


@pytest.mark.parametrize("seed", range(5))
def test_merged_groups_are_the_connected_components_of_subjects_and_sets(seed):
    subjects, set_ids = np.random.default_rng(seed).integers(40, size=(2, 50))
    graph = coo_array((np.ones(50), (subjects, 40 + set_ids)), shape=(80, 80))
    expected = connected_components(graph, directed=False)[1][subjects]
    actual = encode_labels(merge_groups(to_text_array(subjects), to_text_array(set_ids)))
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def test_permutations_stay_within_sets_even_of_one_class():
    design = build_design(REFERENCE["set"], REFERENCE["case"])
    permutations = np.array([draw_permutation(design, (seed,)) for seed in range(20)])
    assert (design.outcome.set_ids[permutations] == design.outcome.set_ids).all()
    assert len(np.unique(design.outcome.values[permutations], axis=0)) == 20


def test_permutations_exchange_whole_subjects_within_a_set():
    subjects = np.arange(90) // 3
    design = build_design(subjects // 3, subjects % 3 == 0, subjects)
    labels = np.array([design.outcome.values[draw_permutation(design, (k,))] for k in range(300)])
    by_subject = labels.reshape(300, 10, 3, 3)
    assert (by_subject == by_subject[..., :1]).all()
    assert (by_subject[..., 0].sum(axis=2) == 1).all()
    np.testing.assert_allclose(labels.mean(axis=0), 1 / 3, atol=0.1)


def test_the_permutation_statistic_is_the_concordance_within_sets():
    samples = make_matched_samples(*simulate_matched_data(40, effect=3))
    blocks = samples.design.group_codes % 4 + 1
    train, test, settings = (
        samples.take(blocks > 1),
        samples.take(blocks == 1),
        make_settings(models=["lda"]),
    )
    statistics = compute_permutation_statistics(
        train, blocks[blocks > 1], test, settings, (1, 1, 1), 19
    )
    tenths = 10 * statistics["lda"]  # ten pairs
    np.testing.assert_allclose(tenths, tenths.round())
    assert tenths[0] == 10
    assert 3.5 < tenths[1:].mean() < 6.5


@pytest.mark.slow
@pytest.mark.parametrize(("control_counts", "effect"), [((1,), 0), ((1, 2, 4), 1)])
def test_intervals_cover_the_true_concordance(control_counts, effect):
    """A true rate of 95% gives fewer than 89 of 100 once in 200; the benchmark measures it."""
    results = [
        measure_concordance_interval(seed, 40, control_counts, effect) for seed in range(100)
    ]
    assert sum(estimate.lower <= value <= estimate.upper for estimate, value in results) >= 89
