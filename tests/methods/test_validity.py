"""Quick, seeded versions of benchmarks/validity.py."""

from dataclasses import replace

import numpy as np
import pytest
from simulation import (
    SCHEMES,
    compute_coverage_and_width,
    compute_flag_rates,
    compute_intervals_and_true_values,
    compute_null_aucs,
    compute_permutation_p_value,
    draw_classification_samples,
    draw_regression_samples,
)
from studies import make_samples, make_settings, simulate_data

from foldwise.data.splitting.resample import merge_blocks_to_folds
from foldwise.evaluation import refits
from foldwise.tuning.fit import fit_inner_cvs
from foldwise.tuning.inner_cv import build_inner_cvs

pytestmark = pytest.mark.slow

LDA = make_settings(models={"lda": {"shrinkage": [0.2, 0.9]}}, split={"inner_folds": 3})


@pytest.mark.parametrize(
    ("population", "max_width"),
    [
        ({"n": 50}, 0.40),
        ({"n": 50, "effect": 0.8}, 0.34),
        ({"n": 75, "effect": 0.8, "per_group": 3}, 0.40),
        ({"n": 100, "effect": 0.8, "positives": 0.1}, 0.38),
    ],
    ids=["no signal", "signal", "grouped", "rare"],
)
def test_narrow_intervals_cover_the_fold_models_true_performance(population, max_width):
    results = [
        compute_intervals_and_true_values(seed, LDA, 3, 2, **population) for seed in range(40)
    ]
    for metric in ("roc_auc", "accuracy"):
        coverage, width = compute_coverage_and_width([study[metric] for study in results])
        assert coverage >= 0.9
        assert width < max_width


def test_intervals_of_a_regression_cover_the_true_errors():
    ridge = make_settings("regression", None, models=["ridge"], split={"inner_folds": 3})
    results = [
        compute_intervals_and_true_values(
            seed, ridge, 3, 2, 60, draw_regression_samples, effect=0.5
        )
        for seed in range(30)
    ]
    for metric, max_width in (("r2", 0.45), ("rmse", 2.3)):
        coverage, width = compute_coverage_and_width([study[metric] for study in results])
        assert coverage >= 0.9
        assert width < max_width


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_auc_on_noise_is_a_half(scheme):
    results = [
        compute_null_aucs(scheme, seed, LDA)["lda"]
        for seed in range(150 if scheme == "holdout" else 50)
    ]
    assert np.mean(results) == pytest.approx(0.5, abs=0.05)


def test_the_permutation_test_is_uniform_on_noise_and_rejects_a_signal():
    p = np.array([compute_permutation_p_value(seed, LDA, 9) for seed in range(40)])
    assert np.mean(p) == pytest.approx(0.55, abs=0.1)
    assert np.mean(p <= 0.1) <= 0.2
    assert compute_permutation_p_value(0, LDA, 19, effect=2) == 0.05


@pytest.mark.parametrize("kind", ["counts", "intensity"])
def test_fold_cache_does_not_change_permutation_results(kind):
    samples = make_samples(*simulate_data(48, 60, kind, effect=0.5), kind=kind)
    samples.omics.values[np.random.default_rng(0).random(samples.omics.values.shape) < 0.3] = 0
    filters = {"missingness": 0.3} if kind == "intensity" else {}  # it depends on the labels
    fit_settings = make_settings(models=["knn", "lda"], select={"k": [5, 20]}, filters=filters)
    folds = merge_blocks_to_folds(np.arange(48) // 16)
    [cached] = build_inner_cvs(samples, fit_settings, folds, cache_folds=True)
    for seed in range(3):
        outcome = samples.outcome.take(np.random.default_rng(seed).permutation(48))
        models = (
            fit_inner_cvs([inner_cv], outcome, (1,))[0]
            for inner_cv in (cached, replace(cached, fold_cache=None))
        )
        first, second = (
            refits.compute_refit_statistics(model, samples, outcome) for model in models
        )
        assert first == second
    assert bool(cached.fold_cache) == (kind == "counts")


@pytest.mark.parametrize("kind", ["continuous", "counts"])
def test_conformal_sets_cover_each_class_and_outliers_are_detected(kind):
    *coverage, inlier_flag_rate, outlier_flag_rate = np.mean(
        [compute_flag_rates(seed, kind, make_settings()) for seed in range(15)], axis=0
    )
    assert coverage == pytest.approx([0.9, 0.9], abs=0.04)
    assert inlier_flag_rate <= 0.05
    assert outlier_flag_rate >= 0.9


def test_a_learning_curve_rises_and_skips_sizes_that_are_too_small():
    rng = np.random.default_rng(0)
    train = draw_classification_samples(rng, 200, 0.6, p=60)
    test = draw_classification_samples(rng, 500, 0.6, p=60)
    rows = refits.compute_learning_curve(train, test, LDA, (1, 1, 1), [0.01, 0.1, 1])
    assert [row["n"] for row in rows] == [20, 200]
    assert rows[1]["value"] > rows[0]["value"] + 0.05
