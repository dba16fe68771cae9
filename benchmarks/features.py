"""Time each product feature through each interface: five folds if small, one split otherwise.

python benchmarks/features.py [small] [wide] [narrow] [tall]
"""

import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from common import ROOT, StudyDirectory, print_table, run_benchmarks, time_call
from foresight import ESTIMATE_HEADER, measure_run
from studies import run_foldwise
from tables import simulate_table

from foldwise import load_model

GRADES = ["none", "mild", "moderate", "severe"]
HOLDOUT = {"scheme": "holdout"}
HEADER = [
    "`check`",
    "`run`",
    "Snakemake",
    "`predict`",
    "In Python",
    "`adapt`",
    "In Python",
    "With labels",
]


def write_files(directory, sample_count, feature_count, kind):
    """Write one table and its two halves as assays, and the same for half as many new samples."""
    table, sheet = simulate_table(
        sample_count + sample_count // 2, feature_count, kind, class_count=0, seed=7
    )
    rng, total_count = np.random.default_rng(7), len(sheet)
    latent = (sheet.y - 50) / 10 + rng.normal(0, 0.5, total_count)
    event_times = rng.exponential(24 * np.exp(-latent))
    censoring_times = rng.uniform(0, 90, total_count)
    sheet = sheet.assign(
        disease=np.where(latent > 0.3, "case", "control"),
        grade=pd.qcut(latent, 4, GRADES),
        months=np.minimum(event_times, censoring_times).round(1) + 0.1,
        status=np.where(event_times <= censoring_times, "dead", "alive"),
        age=(60 + 4 * latent + rng.normal(0, 10, total_count)).round(),
        site=rng.choice(["north", "south", "east", "west"], total_count),
        family=[f"f{number // 3}" for number in range(total_count)],
    )
    parts = {"table": table, "even": table.iloc[:, ::2], "odd": table.iloc[:, 1::2]}
    for target_directory, row_slice in (
        (directory, slice(sample_count)),
        (directory / "new", slice(sample_count, None)),
    ):
        target_directory.mkdir(exist_ok=True)
        sheet[row_slice].to_csv(target_directory / "samples.tsv", sep="\t")
        sheet[row_slice][["age", "site"]].to_csv(target_directory / "unlabelled.tsv", sep="\t")
        for name, part in parts.items():
            part[row_slice].T.to_csv(
                target_directory / f"{name}.tsv", sep="\t", index_label="feature"
            )


def build_variants(kind, split):
    """Return the study keys that each variant adds to a two-class study with default models."""
    assays = {name: {"table": f"{name}.tsv", "kind": kind} for name in ("even", "odd")}
    return {
        "Two classes": {},
        "Regression": {"outcome": {"column": "y", "task": "regression"}},
        "Ordered classes": {"outcome": {"column": "grade", "classes": GRADES, "ordered": True}},
        "Survival": {"outcome": {"column": "status", "positive": "dead", "time": "months"}},
        "Groups": {"split": split | {"group": "family"}},
        "Covariates and confounders": {"covariates": ["age"], "confounders": ["site"]},
        "Batches": {"batch": "site"},
        "Sites held out, and pairwise": {
            "split": {"scheme": "leave_group_out", "by": "site", "pairwise": True}
        },
        "An external cohort": {
            "cohorts": {"new": {"table": "new/table.tsv", "samples": "new/samples.tsv"}}
        },
        "Two assays": {"data": {"samples": "samples.tsv", "assays": assays}},
        "Two transforms": {"preprocess": {"transform": ["log", "rank"]}},
        "Selection": {"select": {"method": "univariate"}},
        "Signatures": {"panel": [5, 10]},
        "Learning curve": {"learning_curve": True},
        "Three permutations": {"permutations": 3},
    }


def create_study(directory, kind, split, keys):
    base_keys = {
        "data": {"table": "table.tsv", "samples": "samples.tsv", "kind": kind},
        "outcome": {"column": "disease", "positive": "case"},
        "split": split,
    }
    shutil.rmtree(directory / "results", ignore_errors=True)
    return StudyDirectory(directory, base_keys).update(**keys)


def run_snakemake(study):
    shutil.rmtree(study.output_directory)
    arguments = ["-s", ROOT / "workflow/Snakefile", "--cores", "2", "--configfile", study.file]
    command = [sys.executable, "-m", "snakemake", *arguments]
    subprocess.run(command, cwd=study.directory, capture_output=True, check=True)


def time_python_api(model, files, sheet, covariates):
    """Return the seconds to load the model and predict, and to load and adapt, from data frames."""
    warnings.simplefilter("ignore")
    tables = {name: pd.read_csv(file, sep="\t", index_col=0).T for name, file in files.items()}
    for name in covariates:
        tables["table"][name] = pd.read_csv(sheet, sep="\t", index_col=0)[name]
    new_data = tables.get("table", tables)
    return [
        time_call(lambda operation=operation: operation(load_model(model), new_data))[0]
        for operation in (_predict, _adapt)
    ]


def _predict(model, new):
    return model.predict(new)


def _adapt(model, new):
    return model.adapt(new)


def time_inference(study):
    new_directory, model = study.directory / "new", study.output_directory / "model.foldwise"
    names = list(study.keys["data"].get("assays", ["table"]))
    files = {name: new_directory / f"{name}.tsv" for name in names}
    tables = [f"{name}={file}" for name, file in files.items()] if names[1:] else files.values()

    def time_command(command, sheet, output_name):
        arguments = [
            model,
            *tables,
            "--samples",
            new_directory / sheet,
            "--out",
            study.output_directory / output_name,
        ]
        return time_call(run_foldwise, command, *arguments)[0]

    predict_seconds = time_command("predict", "samples.tsv", "scored.tsv")
    adapt_seconds = time_command("adapt", "unlabelled.tsv", "site.foldwise")
    labelled_seconds = time_command("adapt", "samples.tsv", "labelled.foldwise")
    # A separate process keeps later jobs from inheriting this peak memory.
    with ProcessPoolExecutor(1) as executor:
        covariates = study.keys.get("covariates", [])
        python_seconds = executor.submit(
            time_python_api, model, files, new_directory / "samples.tsv", covariates
        ).result()
    return [predict_seconds, python_seconds[0], adapt_seconds, python_seconds[1], labelled_seconds]


def measure_row(name, study):
    check_seconds, _ = time_call(run_foldwise, "check", study.file)
    run = measure_run(study)
    seconds = [
        check_seconds,
        run.seconds,
        time_call(run_snakemake, study)[0],
        *time_inference(study),
    ]
    return [name, *(f"{duration:.1f}" for duration in seconds), *run.estimate_cells]


def measure_variants(directory, sample_count, feature_count, kind, split):
    with ProcessPoolExecutor(1) as executor:
        executor.submit(write_files, directory, sample_count, feature_count, kind).result()
    rows = (
        measure_row(name, create_study(directory, kind, split, keys))
        for name, keys in build_variants(kind, split).items()
    )
    print_table(
        [f"{sample_count:,} × {feature_count:,}, {kind}; seconds", *HEADER, *ESTIMATE_HEADER], rows
    )


def benchmark_small(directory):
    measure_variants(directory, 120, 700, "abundance", {"repeats": 1})


def benchmark_wide(directory):
    measure_variants(directory, 300, 12_000, "counts", HOLDOUT)


def benchmark_narrow(directory):
    measure_variants(directory, 1500, 150, "intensity", HOLDOUT)


def benchmark_tall(directory):
    measure_variants(directory, 6000, 400, "intensity", HOLDOUT)


if __name__ == "__main__":
    run_benchmarks(benchmark_small, benchmark_wide, benchmark_narrow, benchmark_tall)
