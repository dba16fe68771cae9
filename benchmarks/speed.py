"""Time foldwise against other tools: complete processes, same data and outer folds, two cores.

python benchmarks/speed.py [small] [wide] [lasso] [samples] [classes] [forest] [elastic_net]
    [rank_kernel] [permutations]

The R peers need Debian's r-cran-caret, -kernlab, -glmnet, -ranger, -data.table and -jsonlite.
"""

import json
import subprocess
import sys

import numpy as np
from common import (
    ROOT,
    SINGLE_THREAD_ENV,
    StudyDirectory,
    create_public_study,
    print_table,
    run_benchmarks,
    time_call,
)
from fits import time_fit, time_fit_in_r, write_study
from foresight import ESTIMATE_HEADER, measure_run
from sklearn.metrics import roc_auc_score
from tables import simulate_table

FIT_COUNT = 26  # 5 × 5 folds, and the final fit
FOUR_FAMILIES = ["knn", "lda", "svm", "lasso"]
CPU_HEADER = ["Study", "Against", "CPU time", "The other's", "Ratio"]
HEADER = ["Study", "Peer", "foldwise", "Peer's time", "Ratio", "AUC: foldwise, peer"]
RUN_HEADER = ["Study", "CPU time", "Against the first", *ESTIMATE_HEADER]


def compare_with_peer(study, run, title, peer, script, fit_count=FIT_COUNT):
    """Return a table row that compares `run` with the peer's `script`.

    If `fit_count` is below `FIT_COUNT`, the peer's time is extrapolated and the AUCs cover those
    folds.
    """
    data, outcome = study.keys["data"], study.keys["outcome"]
    files = [
        study.directory / data["table"],
        study.directory / data["samples"],
        study.output_directory / "folds.tsv",
    ]
    command = ["Rscript" if script.endswith(".R") else sys.executable, script, *files]
    command += [data["kind"], outcome["column"], outcome["positive"], str(fit_count)]
    peer_seconds, output = time_call(
        lambda: subprocess.check_output(
            command, cwd=ROOT / "benchmarks/peers", env=SINGLE_THREAD_ENV
        )
    )
    peer_result = json.loads(output.splitlines()[-1])
    peer_seconds += peer_result["seconds"] * (FIT_COUNT / fit_count - 1)
    held_out = study.read_table("predictions").query("5 * (repeat - 1) + fold <= @fit_count")
    aucs = []
    for model in sorted({"lasso", "svm"} & set(peer_result)):
        folds = held_out[held_out.model == model].groupby(["repeat", "fold"])
        positive = outcome["positive"]
        auc = np.mean(
            [
                roc_auc_score(fold_rows.truth == positive, fold_rows[f"p_{positive}"])
                for _, fold_rows in folds
            ]
        )
        aucs.append(f"{model} {auc:.3f}, {peer_result[model]:.3f}")
    extrapolation_note = "" if fit_count == FIT_COUNT else f", from {fit_count} of {FIT_COUNT} fits"
    return [
        title,
        peer,
        f"{run.seconds:.1f} s",
        f"{peer_seconds:,.0f} s{extrapolation_note}",
        f"{peer_seconds / run.seconds:.1f}×",
        "; ".join(aucs),
        *run.estimate_cells,
    ]


def benchmark_small(directory):
    study, title = create_public_study(directory, "zeller-siamcat"), "zeller-siamcat, defaults"
    run = measure_run(study)
    peers = (("scikit-learn", "sklearn_search.py", FIT_COUNT), ("caret", "caret_train.R", 4))
    print_table(
        HEADER + ESTIMATE_HEADER, (compare_with_peer(study, run, title, *peer) for peer in peers)
    )


def benchmark_wide(directory):
    study = write_study(
        directory, 500, 20_000, "counts", as_text=True, split=None, models=FOUR_FAMILIES
    )
    title = "500 × 20,000 counts, four families"
    row = compare_with_peer(
        study, measure_run(study), title, "scikit-learn", "sklearn_search.py", 2
    )
    print_table(HEADER + ESTIMATE_HEADER, [row])


def benchmark_lasso(directory):
    keys = {"split": None, "models": ["lasso"], "filters": {"correlation": False}}
    study = write_study(directory, 500, 20_000, as_text=True, **keys)
    title = "500 × 20,000, lasso only"
    row = compare_with_peer(study, measure_run(study), title, "glmnet loop", "glmnet_loop.R")
    print_table(HEADER + ESTIMATE_HEADER, [row])


def format_cpu_row(title, peer, seconds, peer_seconds):
    return [
        title,
        peer,
        f"{seconds:.1f} s",
        f"{peer_seconds:.1f} s",
        f"{seconds / peer_seconds:.2f}",
    ]


def compare_shapes(directory, *shapes):
    """Time complete runs of one repeat; each shape is the sample, feature and class count."""
    runs = [
        measure_run(
            write_study(
                directory / f"{sample_count}-{class_count}",
                sample_count,
                feature_count,
                class_count=class_count,
            )
        )
        for sample_count, feature_count, class_count in shapes
    ]
    rows = (
        [
            f"{sample_count:,} × {feature_count:,} in {class_count} classes",
            f"{run.cpu_seconds:.1f} s",
            f"{run.cpu_seconds / runs[0].cpu_seconds:.1f}×",
            *run.estimate_cells,
        ]
        for (sample_count, feature_count, class_count), run in zip(shapes, runs, strict=True)
    )
    print_table(RUN_HEADER, rows)


def benchmark_samples(directory):
    compare_shapes(directory, (1000, 2000, 2), (4000, 2000, 2))


def benchmark_classes(directory):
    compare_shapes(directory, (300, 200, 2), (300, 200, 30))
    compare_shapes(directory, (400, 5000, 2), (400, 5000, 10))


def compare_single_fold(directory, family, method, peer, class_count):
    table, sheet = simulate_table(240, 5000, "continuous", class_count)
    seconds, _ = time_fit(table, sheet, models=[family], filters={"correlation": False})
    title = f"One fold of 300 × 5,000 in {class_count} classes, {family}"
    row = format_cpu_row(title, peer, seconds, time_fit_in_r(directory, table, sheet, method))
    keys = {"models": [family], "filters": {"correlation": False}}
    run = measure_run(
        write_study(directory / "complete", 300, 5000, class_count=class_count, **keys)
    )
    print_table(CPU_HEADER + ESTIMATE_HEADER, [row + run.estimate_cells])


def benchmark_forest(directory):
    compare_single_fold(directory, "random_forest", "forest", "ranger", 2)


def benchmark_elastic_net(directory):
    compare_single_fold(directory, "elastic_net", "elastic_net", "glmnet", 5)


def benchmark_rank_kernel(_):
    def measure_row(sample_count, feature_count):
        data = simulate_table(sample_count, feature_count, "continuous")
        time_fit(*simulate_table(700, 20, "continuous"))  # warm-up: excludes import time
        seconds = (time_fit(*data, models=models)[0] for models in (None, FOUR_FAMILIES))
        return format_cpu_row(
            f"One fit of {sample_count:,} × {feature_count:,}, defaults",
            "without rank_kernel",
            *seconds,
        )

    shapes = (100, 1000), (400, 20_000), (800, 2000), (8000, 1000)
    print_table(CPU_HEADER, (measure_row(*shape) for shape in shapes))


def benchmark_permutations(directory):
    data = ROOT / "resources" / "leukaemia"
    files = {"table": str(data / "expression.tsv.gz"), "samples": str(data / "samples.tsv")}
    keys = {"data": files | {"kind": "continuous"}, "split": {"repeats": 1}}
    keys["outcome"] = {"column": "subtype", "positive": "BCR/ABL"}
    runs = [measure_run(StudyDirectory(directory, keys).update(seed=seed)) for seed in (2, 3, 4)]
    separate_seconds = 200 * np.mean([run.seconds for run in runs])
    seconds = measure_run(StudyDirectory(directory, keys).update(permutations=200)).seconds
    row = ["The example, 200 permutations", "200 separate runs", f"{seconds:.1f} s"]
    print_table(
        HEADER,
        [
            [
                *row,
                f"{separate_seconds:,.0f} s, from 3 runs",
                f"{separate_seconds / seconds:.1f}×",
                "",
            ]
        ],
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small,
        benchmark_wide,
        benchmark_lasso,
        benchmark_samples,
        benchmark_classes,
        benchmark_forest,
        benchmark_elastic_net,
        benchmark_rank_kernel,
        benchmark_permutations,
    )
