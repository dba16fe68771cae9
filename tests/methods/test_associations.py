"""The tails of the univariate tests, against exact and sampled permutation distributions."""

from dataclasses import replace
from math import comb

import numpy as np
import pytest
from scipy import stats
from simulated_associations import (
    DESIGNS,
    AssociationDesign,
    compute_design_associations,
    compute_power,
    draw_values,
    make_classes,
)
from studies import StudyDirectory, simulate_data

from foldwise.evaluation.metrics import make_evaluator


def compute_p_values(design, values):
    return compute_design_associations(design, values)["p"]


def test_carriers_in_a_small_class_have_their_exact_probability():
    values = np.triu(np.arange(1.0, 11)[:, None] * np.ones(10))
    actual = compute_p_values(DESIGNS["190 and 10"], np.vstack([np.zeros((190, 10)), values]))
    np.testing.assert_allclose(actual, [comb(10, k) / comb(200, k) for k in range(1, 11)])


@pytest.mark.parametrize(("counts", "max_ratio"), [((25, 25), 1.1), ((57, 3), 3), ((190, 10), 3)])
def test_dense_features_agree_with_the_exact_wilcoxon_test(counts, max_ratio):
    outcome = make_classes(*counts)
    is_case = outcome.values == 1
    values = np.random.default_rng(0).normal(size=(len(outcome), 60))
    values[is_case] += np.linspace(0, 3, 60)
    expected = stats.mannwhitneyu(values[is_case], values[~is_case], method="exact").pvalue
    ratios = compute_p_values(AssociationDesign(outcome), values) / expected
    assert ratios.min() > 0.9 and ratios[expected > 1e-8].max() < max_ratio


def test_binary_features_agree_with_the_hypergeometric_tail():
    case_carriers, indices = np.arange(4, 10), np.arange(200)[:, None]
    values = (indices < 20 - case_carriers) | (indices >= 200 - case_carriers)
    expected = stats.hypergeom.sf(case_carriers - 1, 200, 10, 20)
    ratios = compute_p_values(DESIGNS["190 and 10"], values) / expected
    assert ratios.min() > 0.95 and ratios.max() < 7


def test_matched_sets_agree_with_the_binomial_tail():
    design, case_carriers = DESIGNS["30 sets of 4 and 1"], np.arange(13, 31)
    carrier_indices = np.where(np.arange(30)[:, None] < case_carriers, 4, 0)
    values = carrier_indices[design.groups] == (np.arange(150) % 5)[:, None]
    expected = stats.binom.sf(case_carriers - 1, 30, 0.2)
    as_batches = AssociationDesign(design.outcome, batches=design.groups)
    np.testing.assert_allclose(compute_p_values(as_batches, values), expected, rtol=0.1)
    assert (compute_p_values(design, values) > 0.9 * expected).all()


def test_duplicates_within_groups_do_not_change_p_values():
    single = AssociationDesign(make_classes(50, 10))
    values = draw_values(single, 0, True, 0.8, 100)
    actual = compute_p_values(DESIGNS["50 and 10 subjects × 3"], values.repeat(3, axis=0))
    np.testing.assert_allclose(actual, compute_p_values(single, values), rtol=1e-6)


@pytest.mark.parametrize("name", ["Ordinal", "Numbers, 90% tied", "Survival, 15 events"])
def test_sparse_features_are_not_below_their_sampled_permutation_tail(name):
    design = DESIGNS[name]
    values = draw_values(design, 1, True, 0.3, 300).astype(np.float32)
    target = make_evaluator(design.outcome).rank_test_targets[:, 0]
    ranks = stats.rankdata(values, axis=0) - (len(values) + 1) / 2
    permuted = np.random.default_rng(0).permuted(np.tile(target, (20_000, 1)), axis=1)
    expected = (np.abs(permuted @ ranks) >= np.abs(target @ ranks) - 1e-6).mean(axis=0)
    is_in_tail = (expected > 0.003) & (expected < 0.05)
    ratios = compute_p_values(design, values)[is_in_tail] / expected[is_in_tail]
    assert ratios.min() > 0.7 and 1 < np.median(ratios) < 2


@pytest.mark.parametrize("is_sparse", [True, False])
@pytest.mark.parametrize("name", DESIGNS)
def test_null_p_values_are_not_too_small(name, is_sparse):
    values = draw_values(DESIGNS[name], 0, is_sparse, feature_count=2000)
    p_values = compute_p_values(DESIGNS[name], values)
    assert (p_values <= 0.05).mean() < 0.065 and (p_values <= 0.005).mean() < 0.01
    assert np.nanmin(p_values) > 5e-6


@pytest.mark.parametrize("name", DESIGNS)
def test_missing_values_equal_removed_samples_in_any_order(name):
    design, rng = DESIGNS[name], np.random.default_rng(0)
    values = np.hstack([draw_values(design, 0, sparse, 0.5, 25) for sparse in (True, False)])
    values[:, -1], values[:, -2] = np.nan, 1
    values[::7, ::2] = np.nan

    def select_rows(indices):
        groups, batches = (v if v is None else v[indices] for v in (design.groups, design.batches))
        return AssociationDesign(design.outcome.take(indices), groups, batches)

    expected, order = compute_p_values(design, values), rng.permutation(len(values))
    actual = compute_p_values(select_rows(order), values[order, ::-1])[::-1]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    assert np.isnan(expected[-1]) and expected[-2] == 1
    if design.outcome.classes and name != "Ordinal":  # other scores depend on all samples
        observed = np.flatnonzero(np.arange(len(values)) % 7)
        actual = compute_p_values(select_rows(observed), values[observed, ::2])
        np.testing.assert_allclose(actual, expected[::2], rtol=1e-6)


@pytest.mark.parametrize("name", ["30 and 30", "190 and 10", "30 pairs", "Two unbalanced batches"])
def test_dense_associations_are_detected(name):
    assert compute_power(DESIGNS[name], False, 3) > 0.55


def test_effect_is_the_mean_cliffs_delta_of_equal_batches():
    design = DESIGNS["Two unbalanced batches"]
    values, is_case = draw_values(design, 0, False, 0.3, 30), design.outcome.values == 1
    deltas = [
        2 * stats.mannwhitneyu(values[mask & is_case], values[mask & ~is_case]).statistic / 675 - 1
        for mask in (design.batches == 0, design.batches == 1)
    ]
    actual = compute_design_associations(design, values)["effect"]
    np.testing.assert_allclose(actual, np.mean(deltas, axis=0), atol=1e-9)
    confounded = compute_design_associations(replace(design, batches=is_case), values)
    assert (confounded["effect"] == 0).all() and (confounded["p"] == 1).all()


@pytest.mark.slow
def test_workflow_tests_within_batches_and_pooled_cohorts(tmp_path):
    table, sheet = simulate_data(120, 40, effect=0)
    indices = np.arange(120)
    cohort, run = indices // 60, indices // 30 % 2
    is_case = indices % 30 < np.array([3, 15, 15, 27])[indices // 30]
    table.iloc[:, :3] += 2.0 * is_case[:, None]
    table.iloc[:, 3:10] += 3.0 * cohort[:, None]
    table.iloc[:, 10:17] += 3.0 * run[:, None]
    sheet = sheet.assign(y=np.where(is_case, "case", "control"), run=run)
    study = StudyDirectory.write(tmp_path, table, sheet, models=["lda"], batch="run")
    sources = []
    for code, name in enumerate(["first", "second"]):
        table[cohort == code].T.to_csv(tmp_path / f"{name}.tsv", sep="\t", index_label="feature")
        sources.append(study.keys["data"] | {"table": f"{name}.tsv"})
    study.update(data=sources).run()
    discoveries = study.read_table("associations").query("fdr < 0.05")
    assert set(discoveries.feature) == {"g0000", "g0001", "g0002"}
