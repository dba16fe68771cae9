"""Time each command, learner and transformer on a small and a large input. See also reading.py.

python benchmarks/commands.py [commands] [learners] [steps]
"""

import json
import os
import subprocess
import sys
from dataclasses import replace

# One thread, as in a job. `ENV` restores all cores for commands.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from common import StudyDirectory, print_table, run_benchmarks, time_call
from studies import make_samples, make_settings, run_foldwise
from tables import simulate_table

from foldwise.config.families import FAMILIES
from foldwise.config.settings import PreprocessingSettings
from foldwise.preprocessing.base import FitMetadata, fit_pipeline
from foldwise.preprocessing.pipelines import build_transformers
from foldwise.tuning.fit import fit
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.output_directory import read_published_plan
from foldwise.workflow.runner.store import Manifest

ENV = {key: value for key, value in os.environ.items() if key != "OPENBLAS_NUM_THREADS"}


def time_and_format(function, *arguments):
    return f"{time_call(function, *arguments)[0]:.2f} s"


def time_commands(directory, sample_count, feature_count):
    table, sheet = simulate_table(2 * sample_count + sample_count, feature_count)
    new_table = (
        StudyDirectory.write(
            directory / "new", table[sample_count:], sheet[sample_count:]
        ).directory
        / "table.tsv"
    )
    study = StudyDirectory.write(
        directory,
        table[:sample_count],
        sheet[:sample_count],
        "counts",
        split={"repeats": 1},
        models=None,
    )
    run = ["run", study.file, "--out", study.output_directory]
    timings = {
        name: time_and_format(lambda arguments=arguments: run_foldwise(*arguments, env=ENV))
        for name, arguments in {
            "`--help`": ["--help"],
            "`init`": [
                "init",
                directory / "table.tsv",
                directory / "samples.tsv",
                "--out",
                directory / "new.yaml",
            ],
            "`check`": ["check", study.file],
            "`run`, one repeat": run,
            "`run`, nothing to do": run,
            "`predict`, twice as many samples": [
                "predict",
                study.output_directory / paths.MODEL,
                new_table,
                "--out",
                directory / "p.tsv",
            ],
            "`audit`": ["audit", study.output_directory],
        }.items()
    }
    read_script = f"import pandas; pandas.read_csv({str(new_table)!r}, sep='\\t', index_col=0)"
    timings["pandas reading that table"] = time_and_format(
        subprocess.check_call, [sys.executable, "-c", read_script]
    )
    for job in ("evaluate", "report"):
        manifest = Manifest.read(
            study.output_directory / read_published_plan(study.output_directory).get_directory(job)
        )
        timings[f"The job `{job}`"] = f"{manifest.seconds:.2f} s"
    return timings


def benchmark_commands(directory):
    small = time_commands(directory / "small", 80, 1000)
    large = time_commands(directory / "large", 500, 20_000)
    print_table(
        ["Command", "80 × 1,000", "500 × 20,000"],
        ([name, small[name], large[name]] for name in small),
    )


def benchmark_learners(_):
    shapes = [
        (sample_count, feature_count, class_count)
        for sample_count, feature_count in ((80, 500), (300, 5000))
        for class_count in (2, 4, 0)
    ]
    datasets = [
        make_samples(*simulate_table(sample_count, feature_count, "continuous", class_count))
        for sample_count, feature_count, class_count in shapes
    ]

    def time_fit(name, samples):
        task = samples.outcome.task.name
        if task not in FAMILIES[name].tasks:
            return ""
        fit_settings = make_settings(task, None, models=[name], filters={"correlation": False})
        return time_and_format(fit, samples, fit_settings, (1,))

    header = [
        f"{sample_count} × {feature_count:,}, "
        f"{f'{class_count} classes' if class_count else 'numbers'}"
        for sample_count, feature_count, class_count in shapes
    ]
    names = [name for name in FAMILIES if name != "estimator"]
    print_table(
        ["One fold", *header],
        ([name, *(time_fit(name, samples) for samples in datasets)] for name in names),
    )


def benchmark_steps(_):
    no_filters = dict.fromkeys(
        ("missingness", "near_zero_variance", "top_variance", "correlation"), False
    )
    variants = [
        {},
        {"missingness": 0.3},
        {"near_zero_variance": True},
        {"low_expression": 10},
        {"abundance": 1e-5},
    ]
    variants += [
        {"prevalence": 0.02},
        {"top_variance": 500},
        {"correlation": 0.9},
        {"normalize": "tmm"},
    ]
    variants += [
        {"normalize": "total", "transform": name}
        for name in ("log", "clr", "rank", "arcsine", "m_value")
    ]
    tuned_variants = [{"select": {"method": name}} for name in ("univariate", "rfe")]
    tuned_variants += [
        {"preprocess": {"pca": [5, 20]}},
        {"preprocess": {"pca": 20, "polynomial": 2}},
    ]
    datasets = [
        make_samples(*simulate_table(sample_count, feature_count))
        for sample_count, feature_count in ((80, 1000), (400, 20_000))
    ]
    header = ["80 × 1,000", "400 × 20,000"]

    def time_preprocessing(samples, keys):
        assay = replace(samples.omics, kind="abundance")
        transformers = build_transformers(
            assay, PreprocessingSettings(**no_filters | keys), by_category=False
        )
        elapsed, _ = time_call(fit_pipeline, assay.values.copy(), transformers, FitMetadata())
        return f"{1000 * elapsed:,.0f} ms"

    def time_fold(samples, keys):
        return time_and_format(
            fit,
            samples,
            make_settings(models=["lda"], filters={"correlation": False}, **keys),
            (1,),
        )

    print_table(
        ["Imputing and scaling once, plus", *header],
        (
            [json.dumps(keys), *(time_preprocessing(samples, keys) for samples in datasets)]
            for keys in variants
        ),
    )
    print_table(
        ["One fold of LDA, plus", *header],
        (
            [json.dumps(keys), *(time_fold(samples, keys) for samples in datasets)]
            for keys in [{}, *tuned_variants]
        ),
    )


if __name__ == "__main__":
    run_benchmarks(benchmark_commands, benchmark_learners, benchmark_steps)
