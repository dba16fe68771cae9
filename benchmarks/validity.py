"""Measure interval coverage, test size and flag rates in simulations with known truth.

python benchmarks/validity.py [coverage] [regression] [noise] [permutations] [units] [flags]
    [associations]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from common import print_table, run_benchmarks
from held_out_sites import BLOOD_BANK, SINGLE_CLASS_SITES, compute_site_p_value, estimate_site_auc
from simulated_associations import DESIGNS, compute_discovery_rate, compute_power
from simulation import (
    SCHEMES,
    compute_coverage_and_width,
    compute_flag_rates,
    compute_intervals_and_true_values,
    compute_null_aucs,
    compute_permutation_p_value,
    draw_regression_samples,
)
from studies import make_settings

STUDY_COUNT = 400
REPEATS = 5
# Intervals depend only on predictions, so two fast families replace the defaults.
FAST_SETTINGS = make_settings(models={"lda": None, "knn": {"k": [5, 9, 15]}})
POPULATIONS = {
    "No signal": {"n": 60},
    "Moderate signal": {"n": 60, "effect": 0.8},
    "Grouped, 30 × 3": {"n": 90, "effect": 0.8, "per_group": 3},
    "10% positives": {"n": 100, "effect": 0.8, "positives": 0.1},
    "150 features": {"n": 60, "effect": 1.6, "p": 150},
    "Strong signal": {"n": 48, "effect": 1.8},
}


def iter_coverage_rows(populations, fit_settings, metrics):
    for folds in (3, 5):
        for name, population in populations.items():
            results = [
                compute_intervals_and_true_values(seed, fit_settings, folds, REPEATS, **population)
                for seed in range(STUDY_COUNT)
            ]
            row = [folds, name]
            for metric in metrics:
                coverage, width = compute_coverage_and_width([study[metric] for study in results])
                row += [f"{coverage:.1%}", width]
            yield row


def benchmark_coverage(_):
    header = ["Folds", "Studies", "AUC covered", "Width", "Accuracy covered", "Width"]
    print_table(header, iter_coverage_rows(POPULATIONS, FAST_SETTINGS, ("roc_auc", "accuracy")))


def benchmark_regression(_):
    fit_settings = make_settings(
        "regression", None, models={"ridge": None, "knn": {"k": [5, 9, 15]}}
    )
    populations = {"Moderate signal": {"n": 60, "effect": 0.5, "source": draw_regression_samples}}
    header = ["Folds", "Studies", "R² covered", "Width", "RMSE covered", "Width"]
    print_table(header, iter_coverage_rows(populations, fit_settings, ("r2", "rmse")))


def benchmark_noise(_):
    models = ["ensemble", "knn", "lda", "svm", "lasso"]

    def iter_rows():
        for offset, name in enumerate(SCHEMES):
            study_count = 300 if name == "holdout" else 120  # one small test set is noisier
            fit_settings = make_settings(models=models[1:])
            results = [
                compute_null_aucs(name, 1000 * offset + seed, fit_settings)
                for seed in range(study_count)
            ]
            yield (
                name,
                study_count,
                *(np.mean([aucs[model] for aucs in results]) for model in models),
            )

    print_table(["Scheme", "Studies", *models], iter_rows())


def benchmark_permutations(_):
    def iter_rows():
        for name, population in (
            ("Single samples", {}),
            ("Groups of 2", {"n": 48, "per_group": 2}),
        ):
            p_values = np.array(
                [
                    compute_permutation_p_value(seed, FAST_SETTINGS, **population)
                    for seed in range(STUDY_COUNT)
                ]
            )
            yield name, *(f"{np.mean(p_values <= level + 1e-9):.1%}" for level in (0.05, 0.1))

    print_table(["Noise", "p ≤ 0.05", "p ≤ 0.1"], iter_rows())


def benchmark_units(_):
    settings, seeds = make_settings(models={"ridge": {"penalty": 1}}), range(100)
    designs = {
        "Two hospitals and a site of controls": BLOOD_BANK,
        "Eight sites of one class each": SINGLE_CLASS_SITES,
    }

    def iter_rows():
        for name, class_counts in designs.items():
            for effect in (0, 2):
                aucs = [estimate_site_auc(class_counts, seed, settings, effect) for seed in seeds]
                mean_auc = np.mean([auc.estimate for auc in aucs])
                yield name, effect, mean_auc, sum(auc.lower > 0.5 for auc in aucs)

    print_table(["Design", "Effect", "Mean AUC", "Intervals above 0.5"], iter_rows())
    p_values = np.array([compute_site_p_value(BLOOD_BANK, seed, settings) for seed in seeds])
    print(f"Permutation tests with p ≤ 0.05, with no effect: {np.sum(p_values <= 0.05 + 1e-9)}")


def benchmark_flags(_):
    def iter_rows():
        for kind in ("continuous", "counts", "abundance", "intensity"):
            rates = np.mean(
                [compute_flag_rates(seed, kind, make_settings()) for seed in range(40)], axis=0
            )
            yield kind, *(f"{rate:.1%}" for rate in rates)

    header = [
        "Kind",
        "Controls covered",
        "Cases covered",
        "Ordinary flagged",
        "Other tissue flagged",
    ]
    print_table(header, iter_rows())


def benchmark_associations(_):
    def iter_rows():
        for name, design in DESIGNS.items():
            rates = [compute_discovery_rate(design, is_sparse, 100) for is_sparse in (True, False)]
            powers = [compute_power(design, is_sparse, 10) for is_sparse in (True, False)]
            yield name, *(f"{rate:.0%}" for rate in rates + powers)

    header = ["Design", "Null, sparse", "Null, dense", "Power, sparse", "Power, dense"]
    print_table(header, iter_rows())


if __name__ == "__main__":
    run_benchmarks(
        benchmark_coverage,
        benchmark_regression,
        benchmark_noise,
        benchmark_permutations,
        benchmark_units,
        benchmark_flags,
        benchmark_associations,
    )
