"""Benchmark survival and ordinal outcomes: accuracy, validity and speed.

python benchmarks/survival.py [accuracy] [noise] [coverage] [calibration] [competing] [designs]
    [speed] [ordered]

`speed` needs Debian's r-cran-glmnet and r-cran-survival, and an otherwise idle machine.
"""

import os
import subprocess

import numpy as np
import pandas as pd
from common import (
    DATA,
    ROOT,
    SINGLE_THREAD_ENV,
    StudyDirectory,
    get_predefined_split,
    print_table,
    run_benchmarks,
    time_call,
)
from follow_up import (
    compute_intervals_and_true_values,
    compute_ordinal_metrics,
    compute_predicted_and_true_survival,
    cross_validate_survival,
)
from simulation import compute_coverage_and_width
from sklearn.metrics import cohen_kappa_score
from survival_designs import DESIGNS, compute_design_intervals, simulate_samples

DATASETS = ("desmedt-breast-gse7390", "lenz-dlbcl", "tcga-ovarian-mirna", "vandevijver-breast")
MODELS = ("ensemble", "ridge", "lasso", "rank_kernel")
SURVIVAL = {"column": "event", "positive": 1, "time": "time"}
CENSORED_FRACTIONS = (0.3, 0.7)


def create_study(directory, name, outcome=SURVIVAL, kind="continuous"):
    files = {
        "table": next((DATA / name).glob("matrix.tsv*")),
        "samples": DATA / name / "samples.tsv",
    }
    data = {key: str(path) for key, path in files.items()} | {"kind": kind}
    split = get_predefined_split(name)
    directory.mkdir(exist_ok=True)
    return StudyDirectory(directory, {}).update(data=data, outcome=outcome, split=split)


def benchmark_accuracy(directory):
    def measure_c_indices(study, cohort="cv"):
        study.run()
        return [study.get_metric(model, "c_index", cohort)["estimate"] for model in MODELS]

    rows = {name: measure_c_indices(create_study(directory / name, name)) for name in DATASETS}
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    study = create_study(directory / "transfer", "lenz-dlbcl")
    study.update(data=study.keys["data"] | {"where": {"cohort": "CHOP"}}, split={"repeats": 1})
    study.update(cohorts={"later": {"where": {"cohort": "R-CHOP"}}})
    rows["lenz-dlbcl, from CHOP to R-CHOP"] = measure_c_indices(study, "later")
    print_table(["Data", *MODELS], ([name, *row] for name, row in rows.items()))


def benchmark_noise(_):
    def measure_row(censored_fraction):
        population = {"n": 100, "p": 200, "effect": 0, "censored": censored_fraction}
        studies = (cross_validate_survival(seed, **population)[0] for seed in range(60))
        c_indices = np.array(
            [
                [result.estimate_metric(model, "c_index").estimate for model in MODELS]
                for result in studies
            ]
        )
        errors = c_indices.std(axis=0, ddof=1) / np.sqrt(len(c_indices))
        cells = (
            f"{mean:.3f} ± {error:.3f}"
            for mean, error in zip(c_indices.mean(0), errors, strict=True)
        )
        return [f"{censored_fraction:.0%}", *cells]

    print_table(["Censored", *MODELS], map(measure_row, CENSORED_FRACTIONS))


def benchmark_coverage(_):
    def measure_row(censored_fraction, effect, repeats, study_count):
        population = {"n": 100, "p": 10, "effect": effect, "censored": censored_fraction}
        results = [
            compute_intervals_and_true_values(seed, ["ridge"], repeats, **population)
            for seed in range(study_count)
        ]
        coverages = [
            compute_coverage_and_width([result[metric] for result in results])[0]
            for metric in results[0]
        ]
        true_c_index = np.mean([result["c_index"][1] for result in results])
        return [
            f"{censored_fraction:.0%}",
            f"{true_c_index:.2f}",
            repeats,
            study_count,
            *(f"{coverage:.1%}" for coverage in coverages),
        ]

    designs = ((0, 1, 400), (1, 1, 400), (0.6, 5, 150))
    header = ["Censored", "True index", "Repeats", "Studies"]
    header += ["Harrell's", "Uno's", "AUC", "Brier score", "Hazard ratio"]
    print_table(
        header,
        (
            measure_row(censored_fraction, *design)
            for censored_fraction in CENSORED_FRACTIONS
            for design in designs
        ),
    )


def benchmark_calibration(_):
    def measure_row(censored_fraction):
        population = {"n": 150, "p": 100, "censored": censored_fraction}
        results = [compute_predicted_and_true_survival(seed, **population) for seed in range(60)]
        predicted, true = np.hstack(results)
        quintiles = np.array_split(np.argsort(predicted), 5)
        cells = (
            f"{predicted[indices].mean():.3f}, {true[indices].mean():.3f}" for indices in quintiles
        )
        return [f"{censored_fraction:.0%}", *cells]

    header = ["Censored", "Lowest fifth: predicted, true", "Second", "Third", "Fourth", "Highest"]
    print_table(header, map(measure_row, CENSORED_FRACTIONS))


def benchmark_competing(directory):
    def measure_row(name, event, horizons):
        outcome = {"column": "status", "positive": event, "competing": ["other_death"]}
        outcome |= {"time": "time", "horizons": horizons}
        (directory / "validation").mkdir(exist_ok=True)
        study = create_study(directory / "validation" / name, f"validation/{name}", outcome)
        study.run()
        predictions = study.read_table("predictions").query("model == 'ensemble'")
        metrics = ("c_index", "cause_specific_c_index")
        c_indices = (study.get_metric("ensemble", metric)["estimate"] for metric in metrics)
        return [name, predictions[f"incidence_{horizons[-1]}"].mean(), *c_indices]

    rows = [
        measure_row("dyrskjot-bladder-competing", "progression", [24, 60]),
        measure_row("tcga-kidney-rppa-competing", "cancer_death", [730, 1825]),
    ]
    print_table(["Set", "Mean five-year incidence", "C-index", "Cause-specific"], rows)


def benchmark_designs(_):
    def measure_row(name, effect):
        design = DESIGNS[name] | {"effect": effect}
        new_samples = simulate_samples(2000, 10**6, **design)
        results = [
            compute_design_intervals(150, seed, new_samples, **design) for seed in range(120)
        ]
        coverages = (
            compute_coverage_and_width([result[metric] for result in results])[0]
            for metric in results[0]
        )
        true_c_index = np.mean([result["c_index"][1] for result in results])
        return [name, f"{true_c_index:.2f}", *(f"{coverage:.1%}" for coverage in coverages)]

    header = ["Design", "True index", "Harrell's", "Uno's", "AUC", "Brier score", "Hazard ratio"]
    print_table(header, (measure_row(name, effect) for name in DESIGNS for effect in (0, 1)))


def _time_with_cpu(function):
    """Return the wall-clock seconds, child processes' CPU seconds and result of `function`."""
    before = os.times()
    seconds, result = time_call(function)
    after = os.times()
    cpu = after.children_user + after.children_system
    return seconds, cpu - before.children_user - before.children_system, result


def benchmark_speed(directory):
    study = create_study(directory, "vandevijver-breast")
    study.update(split=None, models=["lasso"], filters={"correlation": False})
    *timings, _ = _time_with_cpu(lambda: study.run("--cores", 2))
    files = [
        study.keys["data"]["table"],
        study.keys["data"]["samples"],
        study.output_directory / "folds.tsv",
    ]
    command = ["Rscript", ROOT / "benchmarks/peers/cox_loop.R", *files]
    *peer_timings, peer_c_index = _time_with_cpu(
        lambda: subprocess.check_output(command, env=SINGLE_THREAD_ENV)
    )
    rows = [
        [
            "foldwise",
            *(f"{seconds:.0f} s" for seconds in timings),
            study.get_metric("lasso", "c_index")["estimate"],
        ],
        ["cv.glmnet loop", *(f"{seconds:.0f} s" for seconds in peer_timings), float(peer_c_index)],
        ["Ratio", *(f"{a / b:.2f}" for a, b in zip(timings, peer_timings, strict=True)), ""],
    ]
    print_table(["Cox lasso", "Wall time", "CPU time", "Harrell's index"], rows)


def _measure_nugent(directory, is_ordered):
    classes = ["low", "intermediate", "high"]
    outcome = {"column": "nugent", "classes": classes, "ordered": is_ordered}
    study = create_study(directory / str(is_ordered), "ravel-nugent", outcome, "abundance")
    study.run()
    predictions = study.read_table("predictions").query("model == 'ensemble'")
    class_indices = predictions[["truth", "predicted"]].map(classes.index)
    by_repeat = [
        [cohen_kappa_score(truth, predicted, weights="quadratic"), np.abs(truth - predicted).mean()]
        for truth, predicted in (
            repeat_rows.to_numpy().T
            for _, repeat_rows in class_indices.groupby(predictions["repeat"])
        )
    ]
    return [study.get_metric("ensemble", "log_loss")["estimate"], *np.mean(by_repeat, axis=0)]


def benchmark_ordered(directory):
    rows = [
        ["ravel-nugent", str(is_ordered).lower(), *_measure_nugent(directory, is_ordered)]
        for is_ordered in (False, True)
    ]
    nominal, ordinal = (
        pd.DataFrame(compute_ordinal_metrics(seed, is_ordered) for seed in range(30))
        for is_ordered in (False, True)
    )
    differences = zip((ordinal - nominal).mean(), (ordinal - nominal).sem(), strict=True)
    rows += [
        ["Simulated", "false", *nominal.mean()],
        ["Simulated", "true", *ordinal.mean()],
        ["Simulated", "difference", *(f"{mean:+.3f} ± {error:.3f}" for mean, error in differences)],
    ]
    print_table(
        ["Data", "`ordered`", "Log loss", "Weighted kappa", "Mean absolute rank error"], rows
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_accuracy,
        benchmark_noise,
        benchmark_coverage,
        benchmark_calibration,
        benchmark_competing,
        benchmark_designs,
        benchmark_speed,
        benchmark_ordered,
    )
