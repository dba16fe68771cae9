"""Fixtures: small studies, each run once through the workflow, and a headless browser."""

import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from studies import StudyDirectory, simulate_data

from foldwise.core.archive import read_archive
from foldwise.report.page import write_report
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.output_directory import read_published_plan

CASE, CONTROL = "<b>case</b> & $x$", "con\"trol' 対照 ../x"
SPECIAL_FEATURE_NAMES = [
    "<script>alert(1)</script>",
    "$\\frac{a$ 遺伝子 Ω",
    "bell\x07 </text></svg> {{ 7 * 7 }}",
    "W" * 149 + "1",
    "=cmd() -- _x",
]
SITE_COLUMN = "<i>site</i>/%"
GRADES = ["mild", "moderate", "critical"]
CENTRES = ["Aarhus", "Bergen", "Cadiz"]


def write_two_classes(directory):
    """Write a study with every optional analysis, and special characters in every name."""
    table, sheet = simulate_data(n=72, p=30, kind="counts", effect=1.0)
    table.columns = [*SPECIAL_FEATURE_NAMES, *table.columns[5:]]
    table.index = sheet.index = pd.Index([f"<u>{name}" for name in table.index], name="sample")
    rng = np.random.default_rng(1)
    part = np.array(["study"] * 48 + ["new"] * 16 + ["unknown", "cases"] * 4)
    sheet = sheet.assign(
        y=np.where(part == "unknown", "", np.where(sheet["y"] == "case", CASE, CONTROL)),
        age=rng.integers(20, 80, 72),
        part=part,
        **{SITE_COLUMN: rng.choice(["<a>", "$b$", "c" * 150], 72)},
    )
    study = StudyDirectory.write(directory, table, sheet, "counts")
    return study.update(
        data=study.keys["data"] | {"where": {"part": "study"}},
        outcome={"column": "y", "positive": CASE},
        split={"folds": 3, "repeats": 2},
        covariates=["age"],
        confounders=[SITE_COLUMN],
        permutations=3,
        learning_curve=[0.5, 1],
        cohorts={name: {"where": {"part": name}} for name in ("new", "cases", "unknown")},
        report={"title": "</title><h1>Trial & error", "top_features": 35},
    )


def write_twelve_classes(directory):
    table, sheet = simulate_data(n=96, p=60, kind="intensity", classes=12, effect=2.5)
    sheet["y"] = [name.ljust(150, "m") for name in sheet["y"]]
    table.columns = [name.rjust(150, "n") for name in table.columns]
    return StudyDirectory.write(
        directory, table, sheet, "intensity", models={"lda": {}, "lasso": {"path_length": 6}}
    )


def write_one_feature(directory):
    """Write a study whose lasso penalty is so large that no feature is selected."""
    table, sheet = simulate_data(n=24, p=1, effect=0, informative=1)
    return StudyDirectory.write(
        directory, table, sheet, models={"lasso": {"lambda": [50]}}, split={"scheme": "holdout"}
    )


def write_regression(directory):
    table, sheet = simulate_data(n=75, p=25, classes=0)
    sheet = sheet.assign(
        y=sheet["y"] * 1e4, centre=CENTRES * 25, part=["study"] * 60 + ["new"] * 15
    )
    study = StudyDirectory.write(
        directory, table, sheet, models={"knn": {}, "lasso": {"path_length": 8}}
    )
    return study.update(
        data=study.keys["data"] | {"where": {"part": "study"}},
        split={"scheme": "leave_group_out", "by": "centre", "pairwise": True},
        select={"k": [5, 10]},
        learning_curve=[0.6, 1],
        cohorts={"new": {"where": {"part": "new"}}},
    )


def write_survival(directory):
    table, sheet = simulate_data(n=110, p=20, classes=0)
    rng = np.random.default_rng(2)
    times = rng.exponential(30 * np.exp((50 - sheet["y"]) / 14))
    censoring_times = rng.uniform(5, 90, 110)
    sheet = sheet.assign(
        y=np.where(times < censoring_times, "dead", "alive"),
        months=np.minimum(times, censoring_times).round(1),
        age=rng.integers(20, 80, 110),
        part=["study"] * 80 + ["new"] * 30,
    )
    study = StudyDirectory.write(
        directory, table, sheet, models=["ridge", "rank_kernel"], panel=[3]
    )
    return study.update(
        data=study.keys["data"] | {"where": {"part": "study"}},
        outcome={"column": "y", "time": "months", "positive": "dead", "horizons": [12, 36]},
        covariates=["age"],
        cohorts={"new": {"where": {"part": "new"}}},
    )


def write_ordered(directory):
    """Write an ordinal study whose class order is not alphabetical."""
    table, sheet = simulate_data(n=60, p=20, classes=0)
    sheet["y"] = pd.qcut(sheet["y"], 3, GRADES).astype(str)
    outcome = {"column": "y", "ordered": True, "classes": GRADES}
    return StudyDirectory.write(directory, table, sheet, outcome=outcome, models=["lda", "ridge"])


def write_assays(directory):
    """Write a study of two assays with overlapping feature names, and two samples per subject.

    A fifth of the samples lack the noise assay.
    """
    table, sheet = simulate_data(n=80, p=25, kind="counts", effect=2)
    noise, _ = simulate_data(n=80, p=10, effect=0, seed=1)
    sheet["subject"] = [f"s{900 + 2 * (k // 4) + k % 2}" for k in range(80)]
    study = StudyDirectory.write(
        directory, table, sheet, models={"lda": {}, "lasso": {"path_length": 6}}
    )
    noise.iloc[16:].T.to_csv(directory / "noise.tsv", sep="\t", index_label="feature")
    genes = {"table": "table.tsv", "kind": "counts", "preprocess": {"transform": ["log", "clr"]}}
    tables = {"genes": genes, "noise": {"table": "noise.tsv", "kind": "continuous"}}
    return study.update(
        data={"samples": "samples.tsv", "assays": tables},
        outcome={"column": "y", "positive": "case", "classes": ["case", "control"]},
        split={"folds": 3, "repeats": 1, "group": "subject"},
        panel=[1, 4],
        prevalence=0.02,
        report={"top_features": 35},
        decision={"specificity": 0.9},
    )


STUDY_WRITERS = {
    write_study.__name__.removeprefix("write_"): write_study
    for write_study in (
        write_two_classes,
        write_twelve_classes,
        write_one_feature,
        write_regression,
        write_survival,
        write_ordered,
        write_assays,
    )
}


@dataclass(frozen=True)
class StudyRun:
    """The output directory of a finished study."""

    output_directory: Path

    @property
    def page(self):
        return self.output_directory / paths.REPORT

    @property
    def supplement(self):
        return self.output_directory / paths.SUPPLEMENT

    def read_report_inputs(self):
        """Return a fresh copy of the summary and tables, which a test may modify."""
        plan = read_published_plan(self.output_directory)
        archive, biomarker_tables = (
            read_archive(self.output_directory / plan.get_directory(rule) / paths.JOB_ARCHIVE)
            for rule in ("evaluate", "biomarkers")
        )
        return archive["summary"], archive["tables"] | biomarker_tables


@pytest.fixture(scope="session")
def study_run(tmp_path_factory):
    """A function that returns a study's run by name. Parallel workers reuse the same runs."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def get_run(name):
        directory = root / f"report-{name}"
        with (root / f"report-{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (directory / "results" / paths.REPORT).exists():
                STUDY_WRITERS[name](directory).run()
        return StudyRun(directory / "results")

    return get_run


@pytest.fixture(params=STUDY_WRITERS)
def any_study(request, study_run):
    return study_run(request.param)


@pytest.fixture
def special_names():
    return {
        "classes": [CONTROL, CASE],
        "features": SPECIAL_FEATURE_NAMES,
        "confounder": SITE_COLUMN,
    }


@pytest.fixture
def report_writer(tmp_path):
    def write(summary, tables):
        (tmp_path / "figures").mkdir(exist_ok=True)
        write_report(summary, tables, tmp_path.joinpath)
        return StudyRun(tmp_path)

    return write


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium or not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    disabled_features = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in disabled_features)]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session
