"""The error rates of comparators, of subgroup tests and of the prediction interval for a site.

Usage: python benchmarks/comparators.py [equal] [sites]
"""

import os
from dataclasses import replace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from common import print_table, run_benchmarks
from scipy.optimize import brentq

# isort: split
from conclusion_designs import (
    SURVIVAL_OUTCOME,
    SimulatedStudy,
    draw_profiles,
    draw_survival,
    format_levels,
    to_columns,
)
from in_process import fit_study
from studies import make_outcome

from foldwise.config.load import load_study
from foldwise.data.evaluation_columns import EvaluationColumns, Factor
from foldwise.data.samples import Assay, Design, Samples
from foldwise.evaluation.comparators import compare_with_comparator, predict_fixed
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.results.random_effects import build_random_effects_tables
from foldwise.evaluation.results.subgroups import build_subgroup_table, check_subgroups
from foldwise.inference.prediction import predict_samples

STUDY_COUNT = int(os.environ.get("STUDY_COUNT", "200"))
SAMPLE_COUNT, FEATURE_COUNT, SITE_SIZE = 160, 50, 80


def draw_cohort(rng, task):
    """Return profiles and columns. The omics measures one of two factors of the true risk."""
    measured, other = rng.normal(size=(2, SAMPLE_COUNT))
    risk = 1.2 * measured + 1.2 * other
    columns = {
        "two classes": lambda: to_columns(rng.logistic(size=SAMPLE_COUNT) < risk),
        "survival": lambda: draw_survival(rng, 0.7 * risk),
        "regression": lambda: {"y": (risk + rng.normal(size=SAMPLE_COUNT)).round(3)},
    }[task]()
    for name, factor in {"other": other, "measured": measured}.items():
        columns[name] = factor.round(4)
    return draw_profiles(rng, measured, FEATURE_COUNT), columns


def fit_simulated_study(directory, task, seed):
    rng = np.random.default_rng([seed, *task.encode()])
    keys = {"comparators": {name: {"column": name} for name in ("other", "measured")}}
    keys |= {"outcome": SURVIVAL_OUTCOME} if task == "survival" else {}
    cohorts = {"new": draw_cohort(rng, task)}
    study = SimulatedStudy("", *draw_cohort(rng, task), keys=keys, cohorts=cohorts)
    return fit_study(load_study(study.write(directory).file))


def replace_columns(outputs, build_columns):
    """Return `outputs` with `build_columns(cohort)` as the evaluation columns of each cohort."""
    ingested = replace(outputs.ingested, evaluation_columns=build_columns("cv"))
    cohort = replace(outputs.cohorts["new"], evaluation_columns=build_columns("new"))
    return replace(outputs, ingested=ingested, cohorts={"new": cohort})


def compare_with_noisy_factor(outputs, cohort, seed, factor, noise_std):
    """Compare the omics with the best prediction from `factor` plus noise."""
    result = outputs.cv_result if cohort == "cv" else outputs.cohort_results[cohort]
    values = outputs.get_evaluation_columns(cohort).scores[factor]
    noisy = values + np.random.default_rng(seed).normal(0, noise_std, len(values))
    scores = 1.2 * noisy / (1 + noise_std**2)
    held_out = predict_fixed(scores, result.outcome, result.first_model_repeats[0])
    result = replace(result.with_models({"score": [held_out]}), fixed_models={"score"})
    return compare_with_comparator(result, "ridge", "score", None)


def measure_beaten_rate(studies, factor, cohort):
    """Return how often a comparator with the omics' mean performance is beaten, and a weak one."""

    def compare(noise_std):
        return [
            compare_with_noisy_factor(outputs, cohort, seed, factor, noise_std)
            for seed, outputs in enumerate(studies)
        ]

    def compute_mean_difference(noise_std):
        return np.mean([item.difference.estimate for item in compare(noise_std)])

    noise_std = brentq(compute_mean_difference, 0, 1.5, xtol=0.01)
    return [
        f"{np.mean([item.verdict == 'better' for item in compare(std)]):.1%}"
        for std in (noise_std, 3)
    ]


def has_different_subgroups(outputs, seed, level_counts):
    rng = np.random.default_rng(seed)

    def build_columns(cohort):
        factors = {
            f"column {index}": Factor(list("abcd"[:count]), rng.integers(count, size=SAMPLE_COUNT))
            for index, count in enumerate(level_counts)
        }
        return EvaluationColumns(subgroups=factors)

    table = build_subgroup_table(replace_columns(outputs, build_columns))
    tests = table.query("model == 'ridge'").drop_duplicates(["cohort", "by", "metric"])
    return bool(check_subgroups(table)), (tests["p"].dropna() < 0.05).mean()


def benchmark_equal(directory):
    beaten_rows, subgroup_rows = [], []
    for task in ("two classes", "survival", "regression"):
        studies = [fit_simulated_study(directory, task, seed) for seed in range(STUDY_COUNT)]
        for factor in ("other", "measured"):
            rates = [measure_beaten_rate(studies, factor, cohort) for cohort in ("cv", "new")]
            beaten_rows.append([task, factor, *rates[0], *rates[1]])
        for level_counts in ([2], [2, 3, 4]):
            results = [
                has_different_subgroups(outputs, seed, level_counts)
                for seed, outputs in enumerate(studies)
            ]
            rates = [f"{rate:.1%}" for rate in np.mean(results, axis=0)]
            subgroup_rows.append([task, level_counts, *rates])
    header = ["Outcome", "Factor", "CV: equal beaten", "weak beaten", "Cohort: equal", "weak"]
    print_table(header, beaten_rows)
    print_table(["Outcome", "Levels", "Studies with a finding", "Raw p < 0.05"], subgroup_rows)


def draw_site(rng, effect_std, sample_count):
    """Return the profiles and classes of a site whose effect size is drawn around 1.2."""
    is_case = np.arange(sample_count) % 2 == 1
    factor = rng.normal(size=sample_count) + rng.normal(1.2, effect_std) * (is_case - 0.5)
    return draw_profiles(rng, factor, FEATURE_COUNT), is_case


def compute_site_auc(model, values, is_case):
    ids = np.arange(len(values)).astype(str).astype(object)
    outcome = make_outcome(to_columns(is_case)["y"])
    features = np.array([f"f{index:04}" for index in range(FEATURE_COUNT)], object)
    assays = {"omics": Assay(values.astype(np.float32), features, "continuous")}
    scores = predict_samples(model, Samples(Design(ids, outcome, ids, ids), assays)).scores
    return make_evaluator(outcome).compute_refit_statistic(scores["ridge"])


def measure_coverage(directory, site_count, effect_std, seed):
    """Return the fraction of ten new sites whose true AUC is covered, and the interval's width."""
    rng = np.random.default_rng([seed, site_count, round(100 * effect_std)])
    sites = [draw_site(rng, effect_std, SITE_SIZE) for _ in range(site_count)]
    values, is_case = map(np.concatenate, zip(*sites, strict=True))
    columns = to_columns(is_case, site=format_levels("site", np.arange(len(values)) // SITE_SIZE))
    keys = {"split": {"scheme": "leave_group_out", "by": "site"}}
    study = SimulatedStudy("", values, columns, keys=keys).write(directory)
    outputs = fit_study(load_study(study.file), fits_final_model=True)
    summary = build_random_effects_tables(outputs)["random_effects"].iloc[0]
    lower, upper = summary["prediction_lower"], summary["prediction_upper"]
    aucs = [compute_site_auc(outputs.model, *draw_site(rng, effect_std, 2000)) for _ in range(10)]
    return np.mean([lower <= auc <= upper for auc in aucs]), upper - lower


def benchmark_sites(directory):
    def iter_rows():
        for site_count in (3, 5, 8):
            for effect_std in (0.2, 0.5):
                results = [
                    measure_coverage(directory, site_count, effect_std, seed)
                    for seed in range(STUDY_COUNT // 4)
                ]
                coverage, width = np.mean(results, axis=0)
                yield [site_count, str(effect_std), f"{coverage:.1%}", f"{width:.2f}"]

    print_table(["Sites", "SD of the effect", "Coverage", "Mean width"], iter_rows())


if __name__ == "__main__":
    run_benchmarks(benchmark_equal, benchmark_sites)
