"""Small simulated studies, in memory and on disk, and helpers that run them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from foldwise.config.names import COVARIATES, OMICS
from foldwise.config.schema import MethodConfig, SplitSection
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.data.samples import Assay, Design, Samples
from foldwise.inference.prediction import predict_samples
from foldwise.learners.base import Target


def to_text_array(values):
    return np.array([str(value) for value in values], dtype=object)


def simulate_data(n=60, p=40, kind="continuous", effect=1.5, classes=2, informative=5, seed=0):
    """Return a table of shape (n, p) and a sheet. With `classes=0`, the outcome `y` is numeric.

    The first `informative` features carry the signal. Two classes are named `case` and `control`.
    """
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=(n, p)), np.arange(n) % max(classes, 1)
    if classes:
        for k in range(1, classes):
            x[np.ix_(codes == k, (np.arange(informative) + (k - 1) * informative) % p)] += effect
        names = ["control", "case"] if classes == 2 else [f"c{k}" for k in range(classes)]
        y = np.array(names)[codes]
    else:
        y = 50 + 4 * (effect * x[:, :informative].sum(axis=1) + rng.normal(size=n))
    if kind != "continuous":
        x = np.exp(0.5 * x + rng.normal(5, 1, p) + rng.normal(0, 0.2, (n, 1)))
        x = rng.poisson(x) if kind != "intensity" else np.where(x < 30, 0, 100 * x)
    ids = pd.Index([f"s{i:03}" for i in range(n)], name="sample")
    table = pd.DataFrame(np.round(x, 4), ids, [f"g{j:04}" for j in range(p)])
    return table, pd.DataFrame({"y": y}, ids)


def make_outcome(labels):
    labels = np.asarray(labels)
    if labels.dtype.kind == "f":
        return RegressionOutcome.from_labels(labels)
    return ClassificationOutcome.from_labels(to_text_array(labels), "case")


def make_samples(table, sheet, kind="continuous", group=None, covariates=()):
    groups = to_text_array(sheet[group] if group else table.index)
    design = Design(
        to_text_array(table.index),
        make_outcome(sheet["y"]),
        groups,
        to_text_array([""] * len(table)),
    )
    assays = {
        OMICS: Assay(np.array(table, np.float32, order="C"), to_text_array(table.columns), kind)
    }
    if covariates:
        assays[COVARIATES] = Assay.from_sheet(
            {name: to_text_array(sheet[name]) for name in covariates}
        )
    return Samples(design, assays)


def make_multi_assay_samples(tables, sheet, kind="continuous"):
    """Return samples with one assay per entry of `tables`, each of which may lack some samples."""
    samples, assays = make_samples(sheet[[]], sheet), {}
    for name, table in tables.items():
        values = np.array(table.reindex(sheet.index), np.float32, order="C")
        assays[name] = Assay(
            values, to_text_array(table.columns), kind, measured_mask=sheet.index.isin(table.index)
        )
    return Samples(samples.design, assays)


def make_survival_outcome(risks, seed=0):
    """Return survival times that decrease with `risks`; about a third are censored."""
    rng, risks = np.random.default_rng(seed), np.asarray(risks)
    times = rng.exponential(10 * np.exp(-2 * (risks - risks.mean()) / risks.std()))
    censoring_times = rng.exponential(30, len(times))
    return SurvivalOutcome(np.where(times <= censoring_times, times, -censoring_times))


def make_target(values, classes, weights=None, seed=0):
    """Return a learner's target from class indices or, with `classes=0`, from numeric `values`."""
    outcome = (
        ClassificationOutcome(values, [f"c{k}" for k in range(classes)])
        if classes
        else RegressionOutcome(values)
    )
    return Target(outcome, weights, seed)


def predict(model, samples, names=None):
    return predict_samples(model, samples, names)


def make_settings(task="classification", positive="case", split=None, **keys):
    """Return the fit settings that the study-file `keys` describe."""
    return MethodConfig(**keys).build_fit_settings(task, positive, SplitSection(**(split or {})))


def run_foldwise(*arguments, expect_success=True, cwd=None, env=None):
    """Run the command line in a subprocess and return its stdout and stderr.

    With `expect_success=False` it must exit non-zero. It must never print a traceback.
    """
    command = [sys.executable, "-m", "foldwise.cli", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
    assert (process.returncode == 0) == expect_success, process.stdout + process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process.stdout + process.stderr


@dataclass
class StudyDirectory:
    """A study on disk, by default with three folds, one repeat and two fast models."""

    directory: Path
    keys: dict

    @classmethod
    def write(cls, directory, table, sheet, kind="continuous", **keys):
        directory.mkdir(parents=True, exist_ok=True)
        labels = set(sheet["y"])
        outcome = {"column": "y"} | ({"positive": "case"} if labels == {"case", "control"} else {})
        outcome |= {"task": "regression"} if sheet["y"].dtype.kind == "f" else {}
        data = {"table": "table.tsv", "samples": "samples.tsv", "kind": kind}
        defaults = {"split": {"folds": 3, "repeats": 1}, "models": ["knn", "lasso"]}
        study = cls(directory, {"data": data, "outcome": outcome} | defaults)
        study.write_data(table, sheet)
        return study.update(**keys)

    def write_data(self, table, sheet):
        table.T.to_csv(self.directory / "table.tsv", sep="\t", index_label="feature", na_rep="NA")
        sheet.to_csv(self.directory / "samples.tsv", sep="\t")

    def update(self, **keys):
        """Replace top-level keys; `None` removes one."""
        self.keys = {key: value for key, value in (self.keys | keys).items() if value is not None}
        self.file.write_text(yaml.safe_dump(self.keys, sort_keys=False))
        return self

    @property
    def file(self):
        return self.directory / "study.yaml"

    @property
    def output_directory(self):
        return self.directory / "results"

    def run(self, *arguments, **options):
        return run_foldwise("run", self.file, "--out", self.output_directory, *arguments, **options)

    def read_table(self, name):
        return read_tsv(self.output_directory / f"{name}.tsv")

    def get_metric(self, model, metric="roc_auc", cohort="cv", subset="all"):
        metrics = self.read_table("metrics").set_index(["cohort", "model", "metric", "subset"])
        return metrics.sort_index().loc[cohort, model, metric, subset]


def read_tsv(path):
    ids = dict.fromkeys(("sample", "feature", "subset"), str)
    return pd.read_csv(path, sep="\t", dtype=ids, keep_default_na=False, na_values=["NA"])


_PUBLIC_STUDIES = {
    "alon-colon": ("intensity", "class", "t", {"group": "patient"}),
    "alzheimer-csf-proteomics": (
        "intensity",
        "_primary biochemical AD classification",
        "biochemical AD",
        {},
    ),
    "baxter-16s": ("abundance", "dx", ["cancer", "normal"], {}),
    "crc-wirbel-motu": ("abundance", "Group", "CRC", {}),
    "diabetes": ("continuous", "group", None, {}),
    "golub": ("continuous", "ALL.AML", "AML", {}),
    "hiiragi-6probes": ("continuous", "Embryonic.day", None, {}),
    "khan-srbct": ("continuous", "class", None, {}),
    "methylation-age-brain": ("continuous", "Age", None, {}),
    "mirna-cervical": ("counts", "class", "T", {"group": "pair"}),
    "singh-prostate": ("continuous", "class", "Tumor", {}),
    "zeller-metaphlan-de": ("abundance", "label", ["cancer", "n"], {}),
    "zeller-metaphlan-fr": ("abundance", "label", ["cancer", "n"], {}),
    "zeller-siamcat": ("abundance", "Group", "CRC", {}),
}


def get_public_study_keys(data_directory, name):
    """Return the study-file keys of the public data set `name` in `data_directory`."""
    kind, column, positive, split = _PUBLIC_STUDIES[name]
    outcome = {"column": column} | ({"task": "regression"} if column == "Age" else {})
    if isinstance(positive, list):
        outcome |= {"classes": positive, "positive": positive[0]}
    elif positive:
        outcome |= {"positive": positive}
    files = {
        "table": next((data_directory / name).glob("matrix.tsv*")),
        "samples": data_directory / name / "samples.tsv",
    }
    source = {key: str(path) for key, path in files.items()} | {"kind": kind}
    return {"data": source, "outcome": outcome, "split": split}
