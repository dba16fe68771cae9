"""Measure the error rates of the warnings `table-prefiltered` and `table-corrected`.

python benchmarks/supervised_processing.py [selected] [honest] [corrected]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from common import print_table, run_benchmarks
from processed_tables import (
    HONEST_DESIGNS,
    SELECTIONS,
    TASKS,
    collect_codes,
    draw_corrected_study,
    draw_honest_study,
    draw_selected_study,
)


def format_warning_rate(study_count, draw_study, *arguments):
    studies = (
        draw_study(np.random.default_rng([6, seed]), *arguments) for seed in range(study_count)
    )
    return f"{sum(bool(collect_codes(study)) for study in studies)} of {study_count}"


def benchmark_selected(directory):
    """Select the top features of 10,000 with no signal, in 30 to 120 samples."""
    top_counts = (20, 200, 2000)
    rows = (
        (
            selection,
            *(
                format_warning_rate(10, draw_selected_study, selection, count)
                for count in top_counts
            ),
        )
        for selection in SELECTIONS
    )
    print_table(["Selection", *(f"Top {count:,}" for count in top_counts)], rows)


def benchmark_honest(directory):
    """Simulate unfiltered tables of 10 to 200 features, in 24 to 200 samples."""
    rows = (
        (design, format_warning_rate(100, draw_honest_study, design)) for design in HONEST_DESIGNS
    )
    print_table(["Design", "Warned"], rows)


def benchmark_corrected(directory):
    """Correct 2 to 8 plates with and without the outcome in the design."""
    corrections = {
        "Linear, with the outcome": ("linear", True),
        "ComBat, with the outcome": ("combat", True),
        "Linear, without": ("linear", False),
        "ComBat, without": ("combat", False),
        "None": ("none", False),
    }
    rows = (
        (name, *(format_warning_rate(25, draw_corrected_study, *arguments, task) for task in TASKS))
        for name, arguments in corrections.items()
    )
    print_table(["Correction", *TASKS], rows)


if __name__ == "__main__":
    run_benchmarks(benchmark_selected, benchmark_honest, benchmark_corrected)
