"""Measure the sensitivity and specificity of the checks for subjects, duplicates and log bases.

python benchmarks/subjects.py [repeated] [batches] [units] [duplicates] [log_base] [panel]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from common import DATA, print_table, run_benchmarks
from designs import (
    KINDS,
    classify_ingest_result,
    draw_batch_study,
    draw_name,
    draw_subject_study,
    simulate_cell_lines,
    simulate_dominated_communities,
    simulate_sets,
    simulate_subjects,
    simulate_time_course,
)
from simulation import compute_ungrouped_auc
from studies import StudyDirectory

from foldwise.core.scale_profile import check_log_base, compute_scale_profile
from foldwise.data.checks.duplicates import find_near_duplicates

STUDY_COUNT, DESIGN_STUDY_COUNT = 300, 40
VARIANCE_FRACTION_BINS = {"under 0.1": (0, 0.1), "0.1 to 0.3": (0.1, 0.3), "over 0.3": (0.3, 1)}


def format_rate(hits):
    return f"{np.sum(hits)} of {len(hits)} ({np.mean(hits):.1%})"


def benchmark_repeated(directory):
    """Simulate no signal and 10 to 40 subjects of 2 to 100 samples, in a randomly named column."""
    studies = []
    for seed in range(STUDY_COUNT):
        rng, kind = np.random.default_rng([1, seed]), KINDS[seed % len(KINDS)]
        table, sheet, variance_fraction = draw_subject_study(rng, kind)
        sheet = sheet.rename(columns={"level": draw_name(rng)})
        is_stopped = (
            classify_ingest_result(StudyDirectory.write(directory, table, sheet, kind)) == "stopped"
        )
        auc = compute_ungrouped_auc(table, sheet, kind, seed)
        studies.append(
            {
                "kind": kind,
                "variance_fraction": variance_fraction,
                "stopped": is_stopped,
                "inflated": auc > 0.7,
            }
        )
    results = pd.DataFrame(studies)
    subsets = {"All": results} | dict(list(results.groupby("kind")))
    for name, bounds in VARIANCE_FRACTION_BINS.items():
        subsets[f"Variance explained by subjects {name}"] = results[
            results["variance_fraction"].between(*bounds)
        ]
    rows = (
        (name, format_rate(subset["stopped"][subset["inflated"]]), format_rate(subset["stopped"]))
        for name, subset in subsets.items()
    )
    print_table(["Studies", "Stopped, of those with an ungrouped AUC over 0.7", "Of all"], rows)


def benchmark_batches(directory):
    """Simulate independent samples in 2 to 10 batches, in a randomly named column."""

    def iter_rows():
        for name, imbalance in (("Classes at random", 0), ("From 20% to 80% cases", 0.3)):
            verdicts = []
            for seed in range(STUDY_COUNT):
                rng, kind = np.random.default_rng([2, seed]), KINDS[seed % len(KINDS)]
                table, sheet = draw_batch_study(rng, kind, imbalance)
                sheet = sheet.rename(columns={"level": draw_name(rng)})
                verdicts.append(
                    classify_ingest_result(StudyDirectory.write(directory, table, sheet, kind))
                )
            yield (
                name,
                *(
                    format_rate(np.array(verdicts) == expected)
                    for expected in ("stopped", "warned")
                ),
            )

    print_table(["Batches", "Stopped", "Warned of subjects"], iter_rows())


def draw_time_course(rng):
    hours = 4 * np.arange(rng.integers(4, 16))
    labels = [[f"{hour}h" for hour in hours], [f"T{hour // 4 + 1}" for hour in hours]]
    return simulate_time_course(rng, hours, labels[rng.integers(2)])


def benchmark_units(directory):
    """Simulate few replicated units, and valid designs that resemble subjects."""
    designs = {
        "4 to 9 cell lines, numeric outcome": lambda rng: simulate_cell_lines(
            rng, rng.integers(4, 10), rng.integers(5, 13), rng.uniform(0.2, 0.8)
        ),
        "4 to 9 cell lines, two classes": lambda rng: simulate_subjects(
            rng, rng.integers(4, 10), rng.integers(5, 13), rng.uniform(0.2, 0.8)
        ),
        "10 to 30 balanced sets of 4": lambda rng: simulate_sets(
            rng, rng.integers(10, 31), ["case", "control"] * 2, rng.uniform(0.2, 0.8)
        ),
        "4 to 15 time points": draw_time_course,
    }

    def iter_rows():
        for name, draw_study in designs.items():
            studies = (
                draw_study(np.random.default_rng([3, seed])) for seed in range(DESIGN_STUDY_COUNT)
            )
            verdicts = np.array(
                [
                    classify_ingest_result(StudyDirectory.write(directory, *study))
                    for study in studies
                ]
            )
            yield name, format_rate(verdicts == "stopped"), format_rate(verdicts == "warned")

    print_table(["Design", "Stopped", "Warned of subjects"], iter_rows())


def benchmark_duplicates(directory):
    """Simulate 100 independent samples, then replace one by another with 5% noise."""

    def iter_rows():
        for name in (*KINDS, "dominated by one taxon"):
            has_false_pair, is_detected = [], []
            for seed in range(DESIGN_STUDY_COUNT):
                rng, kind = np.random.default_rng([4, seed]), name if name in KINDS else "abundance"
                x = simulate_subjects(rng, 100, 1, 0, kind=kind, p=rng.integers(30, 300))[0]
                if name not in KINDS:
                    x = simulate_dominated_communities(rng, 100)
                x, groups = np.array(x, np.float32), np.arange(100)
                has_false_pair.append(bool(find_near_duplicates(x, groups, kind)))
                x[1] = x[0] * rng.normal(1, 0.05, x.shape[1])
                is_detected.append((0, 1) in find_near_duplicates(x, groups, kind))
            yield name, format_rate(has_false_pair), format_rate(is_detected)

    print_table(["Table", "False pair", "Duplicate found"], iter_rows())


def benchmark_log_base(directory):
    """Compare 1 to 50 new samples with a log2 reference, after another base or background."""
    conversions = {
        "ln": lambda x: x * np.log(2),
        "log10": lambda x: x * np.log10(2),
        "log2, 3 lower": lambda x: x - 3,
        "log2, 4 higher": lambda x: x + 4,
    }

    def iter_rows():
        for name, convert in conversions.items():
            is_warned = []
            for seed in range(DESIGN_STUDY_COUNT):
                rng = np.random.default_rng([5, seed])
                columns = np.arange(rng.integers(50, 2000))
                x = rng.normal(rng.normal(9, 1.5, len(columns)), 0.7, (100, len(columns)))
                reference = compute_scale_profile(x[:50], columns, "continuous")
                new = convert(x[50 : rng.integers(51, 101)])
                findings = check_log_base(
                    reference, new, columns, columns >= 0, "continuous", ("a", "b")
                )
                is_warned.append(bool(findings))
            yield name, format_rate(is_warned)

    print_table(["New table", "Warned"], iter_rows())


def create_public_study(directory, dataset, sheet, group):
    classes = [dataset.positive, dataset.negative]
    table = next((DATA / dataset.set).glob("matrix.tsv*"))
    sheet.to_csv(directory / "samples.tsv", sep="\t", index=False)
    keys = {
        "data": {"table": str(table), "samples": "samples.tsv", "kind": dataset.kind},
        "outcome": {"column": dataset.outcome, "classes": classes, "positive": classes[0]},
        "split": {"group": group or None},
    }
    return StudyDirectory(directory, keys).update()


def benchmark_panel(directory):
    """Check each public data set as declared, then ungrouped with its subject column renamed."""

    def read_strings(path):
        return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)

    def iter_rows():
        for dataset in read_strings(DATA / "panel.tsv").itertuples():
            sheet, group = read_strings(DATA / dataset.set / "samples.tsv"), dataset.group
            row = [
                dataset.set,
                classify_ingest_result(create_public_study(directory, dataset, sheet, group)),
                "",
            ]
            if group:
                sheet["xq"] = pd.factorize(sheet.pop(group))[0]
                row[-1] = classify_ingest_result(
                    create_public_study(directory, dataset, sheet, None)
                )
            yield row

    print_table(["Set", "As declared", "Subjects renamed, no group"], iter_rows())


if __name__ == "__main__":
    run_benchmarks(
        benchmark_repeated,
        benchmark_batches,
        benchmark_units,
        benchmark_duplicates,
        benchmark_log_base,
        benchmark_panel,
    )
