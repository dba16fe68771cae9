"""Write a model of every serialized type in the current format, with inputs and predictions.

Run it for a new version or type: PYTHONPATH=tests python tests/stored/make_models.py
The files of a released version are never rewritten; they prove that it still loads.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sparse_batches import simulate_tied_table
from studies import (
    make_multi_assay_samples,
    make_samples,
    make_settings,
    make_survival_outcome,
    simulate_data,
    to_text_array,
)

from foldwise.core.archive import FORMAT_VERSION
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.inference.persistence import save_model
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

TREES = {"trees": [3]}
STUDIES = {
    "counts": ("counts", 2, {"models": ["knn", "lda", "lasso", {"svm": {"kernel": "rbf"}}]}),
    "taxa": (
        "abundance",
        3,
        {
            "preprocess": {"transform": "clr"},
            "select": {"k": 6},
            "models": [
                "qda",
                {"knn": {"distance": "braycurtis"}},
                {"mlp": {"units": 2, "penalty": 1}},
            ],
        },
    ),
    "proteins": (
        "intensity",
        0,
        {
            "preprocess": {"transform": "rank", "pca": 2, "polynomial": 2},
            "models": ["ridge", {"boosting": TREES}],
        },
    ),
    "arcsine": (
        "abundance",
        2,
        {"preprocess": {"transform": "arcsine"}, "models": [{"random_forest": TREES}]},
    ),
    "batches": ("continuous", 2, {"models": ["lda"]}),
    "m-values": ("abundance", 2, {"preprocess": {"transform": "m_value"}, "models": ["lda"]}),
    "quotients": ("intensity", 2, {"preprocess": {"normalize": "pqn"}, "models": ["lda"]}),
}

directory = Path(__file__).parent / f"format{FORMAT_VERSION}"
directory.mkdir(exist_ok=True)


def write_model_files(name, loaded_model, new_table, tables=None):
    save_model(loaded_model.model, directory / f"{name}.foldwise")
    new_table.to_csv(directory / f"{name}.input.tsv", sep="\t")
    expected = pd.concat(
        loaded_model.predict(tables or new_table, model).assign(model=model)
        for model in loaded_model.models
    )
    expected.to_csv(directory / f"{name}.expected.tsv", sep="\t", index=False)


for name, (kind, classes, keys) in STUDIES.items():
    if (directory / f"{name}.foldwise").exists():
        continue
    table, sheet = simulate_data(34, 12, kind, classes=classes, informative=3)
    covariates = (
        {
            "age": 50 + np.resize([0, 20, 0, -20], 34) + np.arange(34) % 11,
            "sex": np.resize(list("ffm"), 34),
        }
        if name == "counts"
        else {}
    )
    samples = make_samples(table, sheet.assign(**covariates), kind, covariates=covariates)
    runs = to_text_array(np.resize(list("aabb"), 34))
    samples = replace(samples, sheet={"run": runs})
    settings = make_settings(
        "classification" if classes else "regression", "case" if classes == 2 else None, **keys
    )
    if name == "batches":
        settings = replace(settings, batch="run")
    loaded_model = LoadedModel(fit(samples.take(np.arange(30)), settings, (1,))[0])
    new_table = table.assign(**covariates)[30:]
    if settings.batch:
        write_model_files(
            "adapted", loaded_model.adapt(table[:30] + 2, sheet["y"][:30]), new_table + 2
        )
        new_table = new_table.assign(run=runs[30:])
    write_model_files(name, loaded_model, new_table)


def write_outcome_model(name, task, outcome, table):
    samples = make_samples(table, sheet)
    samples = replace(samples, design=replace(samples.design, outcome=outcome))
    settings = replace(make_settings(task, None, models=["lasso", "rank_kernel"]), panel=[2])
    write_model_files(
        name, LoadedModel(fit(samples.take(np.arange(30)), settings, (1,))[0]), table[30:]
    )


if not (directory / "survival.foldwise").exists():
    table, sheet = simulate_data(34, 12, classes=0, informative=3)
    write_outcome_model("survival", "survival", make_survival_outcome(sheet["y"]), table)
    grades = pd.qcut(sheet["y"], 3, ["low", "middle", "high"])
    write_outcome_model(
        "ordered",
        "ordered",
        OrdinalOutcome.from_labels(to_text_array(grades), None, list(grades.cat.categories)),
        table,
    )

if not (directory / "assays.foldwise").exists():
    table, sheet = simulate_data(34, 12, "counts", informative=8)
    tables = {"rna": table.iloc[:, :6], "protein": table.iloc[4:, 6:]}
    samples = make_multi_assay_samples(tables, sheet, "counts").take(np.arange(30))
    settings = replace(
        make_settings(models=["lda"], preprocess={"transform": ["log", "clr"]}), panel=[2]
    )
    loaded_model = LoadedModel(fit(samples, settings, (1,))[0])
    write_model_files("assays", loaded_model, table[30:], dict.fromkeys(tables, table[30:]))

if not (directory / "tied-batches.foldwise").exists():
    table, sheet = simulate_tied_table(0, "rarefied", 64, shift=1, detection=1, p=30)
    runs = to_text_array(sheet["run"].map({0: "a", 1: "b"}))
    samples = replace(make_samples(table, sheet, "abundance"), sheet={"run": runs})
    settings = replace(make_settings(models=["lda"]), batch="run", panel=[2])
    loaded_model = LoadedModel(fit(samples.take(np.arange(60)), settings, (1,))[0])
    write_model_files("tied-batches", loaded_model, table.assign(run=runs)[60:])
