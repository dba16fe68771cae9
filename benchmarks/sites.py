"""Benchmark the transfer of models to other batches and sites.

python benchmarks/sites.py [cohorts] [harm] [controls] [batches] [ties] [ambiguity]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import warnings

import numpy as np
import pandas as pd
from common import DATA, create_public_study, print_table, run_benchmarks
from shifts import (
    compute_adaptation_loss,
    compute_batch_aucs,
    compute_rates_after_adapting,
    make_model_and_site,
)
from sparse_batches import compute_tied_aucs
from studies import StudyDirectory, read_tsv

from foldwise import load_model

COHORTS = [
    ("bladder-stage-cohorts", "matrix", "continuous", "stage", "invasive", "cohort"),
    ("surinova-crc-cohorts", "matrix", "continuous", "status", "CRC", "cohort"),
    ("crc-wirbel-motu", "matrix", "abundance", "Group", "CRC", "Study"),
    ("franzosa-ibd-multiomics", "species", "abundance", "status", "IBD", "cohort"),
    ("franzosa-ibd-multiomics", "metabolites", "intensity", "status", "IBD", "cohort"),
    ("hapmap-sex-rnaseq", "matrix", "counts", "sex", "male", "cohort"),
]


def create_study(directory, name, table, kind, column, positive):
    directory.mkdir()
    files = {"table": DATA / name / f"{table}.tsv.gz", "samples": DATA / name / "samples.tsv"}
    data = {key: str(path) for key, path in files.items()} | {"kind": kind}
    return StudyDirectory(
        directory, {"data": data, "outcome": {"column": column, "positive": positive}}
    )


def benchmark_cohorts(directory):
    """Hold out each cohort in turn, with `batch` set if the training set has several cohorts."""
    rows = []
    for name, table, kind, column, positive, cohort_column in COHORTS:
        study = create_study(directory / f"{name}-{table}", name, table, kind, column, positive)
        units = read_tsv(DATA / name / "samples.tsv")[cohort_column].unique()
        split = {"scheme": "leave_group_out", "by": cohort_column}
        study.update(split=split, batch=cohort_column if len(units) > 2 else None).run()
        scores = np.array(
            [
                [
                    study.get_metric(model, "balanced_accuracy", subset=unit).estimate
                    for unit in units
                ]
                for model in ("ensemble", "adapted")
            ]
        )
        label = name if table == "matrix" else f"{name}, {table}"
        rows.append((label, *scores.mean(axis=1), (scores[1] - scores[0]).min()))
    means = np.array([row[1:3] for row in rows]).mean(axis=0)
    print_table(["Set", "Frozen", "Adapted", "Worst change"], [*rows, ("Mean", *means, "")])


def benchmark_harm(directory):
    """Measure the cost of adapting without a shift, to a reference that is 90% one class."""
    rng, rows = np.random.default_rng(0), []
    for effect in (0.5, 1):
        sites = [make_model_and_site(seed, effect) for seed in range(10)]
        for size in (20, 50):
            costs = (
                np.mean(
                    [compute_adaptation_loss(rng, *site, size, majority_class) for site in sites]
                )
                for majority_class in ("control", "case")
            )
            rows.append((f"Simulated, effect {effect}", size, *costs))

    name, table, kind, column, positive, _ = COHORTS[-1]
    study = create_study(directory / name, name, table, kind, column, positive)
    counts = pd.read_csv(study.keys["data"]["table"], sep="\t", index_col=0).T
    sheet = pd.read_csv(study.keys["data"]["samples"], sep="\t", index_col=0)
    costs = []
    for _ in range(5):
        training_sheet = sheet.groupby([column, "cohort"]).sample(frac=0.5, random_state=rng)
        training_sheet.to_csv(study.directory / "samples.tsv", sep="\t")
        data = study.keys["data"] | {"samples": "samples.tsv"}
        study.update(data=data, split={"folds": 2, "repeats": 1}).run()
        model = load_model(study.output_directory / "model.foldwise")
        labels = sheet[column].drop(training_sheet.index)
        site = model, counts.loc[labels.index], labels
        costs += [
            [
                compute_adaptation_loss(rng, *site, 20, majority_class)
                for majority_class in ("female", "male")
            ]
            for _ in range(4)
        ]
    rows.append((f"{name}, random halves", 20, *np.mean(costs, axis=0)))
    print_table(["Site", "Reference", "Cost with 10% cases", "Cost with 90%"], rows)


def benchmark_controls(directory):
    rows = (
        (
            target,
            *np.mean([compute_rates_after_adapting(seed, target) for seed in range(100)], axis=0),
        )
        for target in (0.8, 0.9, 0.95)
    )
    print_table(["Target", "Specificity, frozen", "Adapted", "Sensitivity, adapted"], rows)


def benchmark_batches(directory):
    designs = {
        "Noise, batches 80% one class": (0, 1, 0.8, False),
        "Noise, batches 80% one class, correlated": (0, 1, 0.8, True),
        "A masked signal, equal batches": (0.8, 2, 0.5, False),
        "A masked signal, equal batches, correlated": (0.8, 2, 0.5, True),
        "A masked signal, batches 80% one class": (0.8, 2, 0.8, False),
        "A masked signal, batches 80% one class, correlated": (0.8, 2, 0.8, True),
        "A stronger signal, batches 80% one class": (1.2, 2, 0.8, False),
    }

    def iter_rows():
        for name, design in designs.items():
            aucs = np.mean([compute_batch_aucs(seed, *design) for seed in range(20)], axis=0)
            yield name, *(f"{overall:.3f} ({within:.3f})" for overall, within in aucs)

    print_table(["AUC (within batches)", "No batch effect", "Not aligned", "Aligned"], iter_rows())


def benchmark_ties(directory):
    """Align two batches of tables with tied values, with the default models."""
    batch_effect = {"shift": 0.7, "detection": 0.7}
    designs = [
        *(("taxa", name, {}) for name in ("log", "clr", "rank", "arcsine", "m_value", "none")),
        *((source, "log", {}) for source in ("rarefied", "proteins")),
        *((source, "none", {}) for source in ("missing", "discrete")),
        ("taxa", "log", {"shift": 0.25, "detection": 0.25}),
        ("taxa", "log", batch_effect),
        ("taxa", "clr", batch_effect),
        ("proteins", "log", batch_effect),
        ("discrete", "none", batch_effect),
        ("taxa", "log", {"effect": 1}),
        ("taxa", "log", batch_effect | {"effect": 1}),
    ]

    def format_aucs(source, transform, design, is_aligned):
        keys, seeds = {"preprocess": {"transform": transform}}, range(100, 108)
        aucs = sum(compute_tied_aucs(seed, source, keys, is_aligned, **design) for seed in seeds)
        aucs /= len(seeds)
        overall, within = aucs["ensemble"]
        lowest, highest = aucs.loc["overall"].agg(["min", "max"])
        return f"{overall:.3f} ({within:.3f})", f"{lowest:.3f} to {highest:.3f}"

    rows = (
        (
            f"{source}, {transform}",
            design.get("shift", 0),
            design.get("effect", 0),
            format_aucs(source, transform, design, False)[0] if design else "",
            *format_aucs(source, transform, design, True),
        )
        for source, transform, design in designs
    )
    print_table(["Table", "Batch effect", "Signal", "Not aligned", "Aligned", "All models"], rows)


def benchmark_ambiguity(directory):
    """Count flagged samples in khan-srbct's test set, which has five tumours of unseen classes."""
    study = create_public_study(directory, "khan-srbct")
    sheet = pd.read_csv(study.keys["data"]["samples"], sep="\t", index_col=0)
    table = pd.read_csv(study.keys["data"]["table"], sep="\t", index_col=0)
    sheet[sheet["split"] == "train"].to_csv(directory / "samples.tsv", sep="\t")
    test_labels = sheet["class"][sheet["split"] != "train"]
    is_foreign, rows = (test_labels == "non-SRBCT").to_numpy(), []
    for seed in range(1, 7):
        study.update(data=study.keys["data"] | {"samples": "samples.tsv"}, seed=seed)
        study.update(split={"folds": 2, "repeats": 1}).run()
        predictions = load_model(study.output_directory / "model.foldwise").predict(
            table.loc[test_labels.index]
        )
        is_flagged = (predictions["doubt"] | predictions["outlier"]).to_numpy()
        is_correct = predictions["predicted"].to_numpy() == test_labels.to_numpy()
        rows.append(
            (seed, is_flagged[is_foreign].sum(), is_flagged[~is_foreign].sum(), is_correct.sum())
        )
    print_table(["Seed", "Flagged, of 5 foreign", "Of 20 others", "Correct, of 20"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_benchmarks(
        benchmark_cohorts,
        benchmark_harm,
        benchmark_controls,
        benchmark_batches,
        benchmark_ties,
        benchmark_ambiguity,
    )
