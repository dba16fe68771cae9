"""Measure time and peak memory of large studies on two cores, against `foldwise check`'s estimates.

python benchmarks/scale.py [methylation] [tall] [many_folds] [features] [biobank]
    [biobank_survival] [approximations] [threads]
"""

import re
import sys
from contextlib import ExitStack
from unittest.mock import patch

import anndata
import pandas as pd
from common import print_table, run_benchmarks, time_call
from fits import SURVIVAL, time_fit, time_fit_in_r, write_study
from foresight import ESTIMATE_HEADER, measure_run
from studies import make_samples, predict
from tables import simulate_table

from foldwise.core.metrics import compute_macro_auc
from foldwise.inference.persistence import save_model
from foldwise.workflow.runner import paths

HEADER = [
    "Study",
    "Time",
    "CPU time",
    "Largest job",
    "Matrix",
    *ESTIMATE_HEADER,
    "Snakemake's fraction",
]


_APPROXIMATION_LIMITS = ("LARGE_SAMPLE_COUNT", "MAX_EXACT_SAMPLES", "SUFFICIENT_HELD_OUT_COUNT")


def measure_study(directory, title, sample_count, feature_count, kind, split, class_count=2):
    study = write_study(directory, sample_count, feature_count, kind, class_count, split=split)
    run = measure_run(study)
    last_log_line = (study.output_directory / paths.SNAKEMAKE_LOG).read_text().splitlines()[-1]
    snakemake_seconds, job_seconds = map(float, re.findall(r"\d+\.\d+", last_log_line))
    return [
        title,
        f"{run.seconds:,.0f} s",
        f"{run.cpu_seconds:,.0f} s",
        f"{run.peak_megabytes:,.0f} MB",
        f"{4 * sample_count * feature_count / 1e6:,.0f} MB",
        *run.estimate_cells,
        f"{snakemake_seconds / (snakemake_seconds + job_seconds):.1%}",
    ]


def benchmark_methylation(directory):
    print_table(
        HEADER,
        [measure_study(directory, "1,000 × 450,000", 1000, 450_000, "continuous", {"repeats": 1})],
    )


def benchmark_tall(directory):
    print_table(
        HEADER,
        [measure_study(directory, "10,000 × 2,000", 10_000, 2000, "continuous", {"repeats": 1})],
    )


def _measure_biobank(directory, outcome, class_count):
    title = f"50,000 × 3,000, {outcome}"
    print_table(
        HEADER,
        [measure_study(directory, title, 50_000, 3000, "continuous", {"repeats": 1}, class_count)],
    )
    megabytes = (directory / "results" / paths.TRAINING_DATA).stat().st_size / 1e6
    print(f"\nThe saved model has {megabytes:.0f} MB.", flush=True)
    values = anndata.read_h5ad(directory / "table.h5ad").X[:40_000]
    sheet = pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0)[:40_000]
    seconds = 6 / 2 * time_fit_in_r(directory, values, sheet, "lasso", splits=1)
    print(f"A glmnet loop's six fits would take {seconds:,.0f} s on two cores, from 1 of 36 paths.")


def benchmark_biobank(directory):
    _measure_biobank(directory, "two classes", 2)


def benchmark_biobank_survival(directory):
    _measure_biobank(directory, "survival", SURVIVAL)


def _find_modules_with(constant):
    """Return the imported foldwise modules that define or import `constant`."""
    modules = [
        module
        for name, module in sys.modules.items()
        if name.startswith("foldwise.") and constant in vars(module)
    ]
    if not modules:
        sys.exit(f"No foldwise module has {constant}. Update _APPROXIMATION_LIMITS.")
    return modules


def benchmark_approximations(_):
    """Compare a fit of 5,000 samples with and without approximations, on 20,000 test samples."""
    table, sheet = simulate_table(25_000, 1000, "continuous")
    training, new_samples = (table[:5000], sheet[:5000]), make_samples(table[5000:], sheet[5000:])
    fits = [time_fit(*training)]
    with ExitStack() as patches:
        for limit in _APPROXIMATION_LIMITS:
            for module in _find_modules_with(limit):
                patches.enter_context(patch.object(module, limit, 10**9))
        fits.append(time_fit(*training))
    scores = [predict(model, new_samples).scores for _, model in fits]
    rows = [
        [
            name,
            *(
                f"{compute_macro_auc(model_scores[name], new_samples.outcome.values):.4f}"
                for model_scores in scores
            ),
        ]
        for name in scores[0]
    ]
    rows.append(["CPU time", *(f"{seconds:.0f} s" for seconds, _ in fits)])
    print_table(["AUC at 5,000 × 1,000", "Approximated", "Exact"], rows)


def benchmark_threads(directory):
    data = simulate_table(400, 20_000, "continuous")

    def measure_row(thread_count):
        seconds, (_, model) = time_call(lambda: time_fit(*data, thread_count=thread_count))
        save_model(model, directory / str(thread_count))
        is_same = (directory / str(thread_count)).read_bytes() == (directory / "1").read_bytes()
        return [thread_count, f"{seconds:.1f} s", "yes" if is_same else "NO"]

    print_table(
        ["Threads, on one fit of 400 × 20,000", "Time", "Same bytes"], map(measure_row, (1, 2))
    )


def benchmark_features(directory):
    feature_counts = (2_000, 20_000, 200_000)
    print_table(
        HEADER,
        (
            measure_study(
                directory / str(feature_count),
                f"200 × {feature_count:,}",
                200,
                feature_count,
                "counts",
                {"repeats": 1},
            )
            for feature_count in feature_counts
        ),
    )


def benchmark_many_folds(directory):
    studies = {
        "300 × 300, leave one out": {"scheme": "loo"},
        "300 × 300, 10 × 100 folds": {"folds": 10, "repeats": 100},
    }
    print_table(
        HEADER,
        (
            measure_study(directory / str(len(title)), title, 300, 300, "continuous", split)
            for title, split in studies.items()
        ),
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_methylation,
        benchmark_tall,
        benchmark_many_folds,
        benchmark_features,
        benchmark_biobank,
        benchmark_biobank_survival,
        benchmark_approximations,
        benchmark_threads,
    )
