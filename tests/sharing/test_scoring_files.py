"""Rscript and LibreOffice reproduce `predict` from exported files."""

import io
import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest
from exported_files import paste_values, recalculate_workbooks, run_r_script
from follow_up import make_competing_outcome
from studies import (
    make_multi_assay_samples,
    make_samples,
    make_settings,
    make_survival_outcome,
    simulate_data,
    to_text_array,
)

from foldwise.core.column_schema import COVARIATE, DATE, NUMERIC, ColumnSchema
from foldwise.core.messages import UserError
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.inference.export import description, workbook
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

TRAINING_COUNT, NEW_COUNT = 70, 8
AWKWARD_NAMES = ["=1+1", 'a"); stop("x', "β-cell\\", "a*", "ab", "AB", "1234", "@SUM(A1)", "x y"]
COVARIATES = ["age", "=smoking"]


@dataclass(frozen=True)
class Case:
    kind: str
    task: str
    model: str
    keys: tuple = ()
    is_adapted: bool = False
    assay_count: int = 1


CASES = {
    "tmm": Case("counts", "two", "linear+covariates"),
    "depth": Case("counts", "two", "panel3+covariates"),
    "classes": Case("abundance", "three", "linear+covariates"),
    "number": Case("continuous", "number", "linear+covariates"),
    "survival": Case("intensity", "survival", "linear+covariates"),
    "competing": Case("continuous", "competing", "linear+covariates", assay_count=2),
    "ordered": Case("continuous", "ordered", "linear"),
    "clr": Case("abundance", "two", "lasso", (("transform", ("clr", "arcsine")),)),
    "ranks": Case("intensity", "number", "linear", (("normalize", "pqn"), ("transform", "rank"))),
    "pca": Case("abundance", "two", "lda", (("transform", "m_value"), ("pca", 3))),
    "adapted": Case("intensity", "two", "lasso", is_adapted=True),
    "assays": Case("intensity", "three", "linear+covariates", assay_count=2),
}


@cache
def fit_case(name):
    """Return the model, and the new samples' tables and covariates."""
    case, rng, n = CASES[name], np.random.default_rng(1), TRAINING_COUNT + NEW_COUNT
    class_count = {"two": 2, "three": 3}.get(case.task, 0)
    table, sheet = simulate_data(n, 30, case.kind, effect=1, classes=class_count)
    table.columns = [*AWKWARD_NAMES, *table.columns[len(AWKWARD_NAMES) :]]
    if case.kind == "continuous":
        table += 100
    table = table.mask(rng.random(table.shape) < 0.05)
    signal = sheet["y"].rank() / n
    covariates = pd.DataFrame(
        {
            # The outcome is a U-shaped function of age, so that a spline is selected.
            "age": np.round(50 + 30 * signal * rng.choice([-1, 1], n) + rng.normal(0, 3, n), 2),
            "=smoking": np.where(signal + rng.normal(0, 0.3, n) > 0.6, "Now", "never"),
        }
    ).mask(rng.random((n, 2)) < 0.15)
    covariates.iloc[-2:] = [[np.nan, "now"], [120.5, np.nan]]
    samples = make_samples(
        table, sheet.join(covariates.astype(object).fillna("")), case.kind, covariates=COVARIATES
    )
    tables = {"omics": table}
    if case.assay_count == 2:
        tables = {"rna": table.iloc[:, ::2], "blood": table.iloc[:, 1::2].drop(table.index[-3::-7])}
        assays = make_multi_assay_samples(tables, sheet, case.kind).assays
        samples = replace(samples, assays=assays | {"covariates": samples.assays["covariates"]})
    outcome = samples.outcome
    if case.task == "survival":
        outcome = make_survival_outcome(sheet["y"])
    if case.task == "competing":
        outcome = make_competing_outcome(sheet["y"])
    if case.task == "ordered":
        grades = ["low", "middle", "high"]
        labels = to_text_array(pd.qcut(sheet["y"], 3, grades))
        outcome = OrdinalOutcome.from_labels(labels, None, grades)
    samples = replace(samples, design=replace(samples.design, outcome=outcome))
    preprocess = {key: list(value) if type(value) is tuple else value for key, value in case.keys}
    settings = make_settings(
        outcome.task.name,
        "case" if case.task == "two" else None,
        models=["lda" if outcome.classes else "ridge", "lasso", "rank_kernel"],
        preprocess=preprocess,
    )
    model, _ = fit(samples.take(np.arange(TRAINING_COUNT)), replace(settings, panel=[3]), (1,))
    loaded_model = LoadedModel(model)
    if case.is_adapted:
        tables = {"omics": 3 * table}
        reference = tables["omics"].join(covariates)[:TRAINING_COUNT]
        loaded_model = loaded_model.adapt(reference, sheet["y"][:TRAINING_COUNT])
    if case.kind == "abundance":  # an absent taxon is zero, also if a workbook has its empty row
        tables = {"omics": table.iloc[:, :-1]}
    new_ids = table.index[TRAINING_COUNT:]
    tables = {
        name: table[table.index.isin(new_ids)].sample(frac=1, axis=1, random_state=0)
        for name, table in tables.items()
    }
    return loaded_model, tables, covariates.loc[new_ids]


def assert_equal_to_predict(name, actual):
    loaded_model, tables, covariates = fit_case(name)
    model_name = CASES[name].model
    if model_name.endswith("covariates"):
        tables = {assay: table.join(covariates) for assay, table in tables.items()}
    with warnings.catch_warnings(action="ignore"):
        expected = loaded_model.predict(tables, model_name)
    expected = expected.filter(regex="^(?!doubt|outlier)").reset_index(drop=True)
    assert len(expected) == NEW_COUNT and expected.select_dtypes("number").std().min() > 1e-3
    pd.testing.assert_frame_equal(
        actual.drop(columns="note"), expected, rtol=0, atol=1e-6, check_dtype=False
    )


def score_in_r(name, directory, tables=None, covariates=None):
    loaded_model, default_tables, default_covariates = fit_case(name)
    loaded_model.export(CASES[name].model, directory / "score.R")
    if covariates is None:
        covariates = default_covariates[::-1]
    return run_r_script(directory / "score.R", tables or default_tables, covariates)


@pytest.mark.parametrize("name", CASES)
def test_r_function_reproduces_predict(name, tmp_path):
    process = score_in_r(name, tmp_path)
    assert process.returncode == 0, process.stderr
    assert_equal_to_predict(name, pd.read_csv(io.StringIO(process.stdout)))


def test_the_cases_include_a_spline_of_a_covariate():
    knot_counts = [
        fit_case(name)[0].model.base_learners["covariates"].params["knots"]
        for name in ("tmm", "number", "survival")
    ]
    assert knot_counts == [3, 3, 3]


def make_faulty_inputs():
    """Return the inputs of the case `tmm`, with a different fault in each of the first samples."""
    _, tables, covariates = fit_case("tmm")
    table, covariates = tables["omics"].astype(object), covariates.copy()
    table.iloc[0, 1:] = np.nan
    table.iloc[1] = np.log2(table.iloc[1].astype(float) + 2)
    covariates.iloc[2, 1] = "formerly"
    return table, covariates


EXPECTED_NOTES = [
    description.LOW_COVERAGE_NOTE,
    description.SCALE_NOTE,
    description.COVARIATE_NOTE,
    "",
]


def test_r_function_notes_doubtful_samples_and_rejects_invalid_tables(tmp_path):
    table, covariates = make_faulty_inputs()
    process = score_in_r("tmm", tmp_path, {"omics": table}, covariates)
    assert (
        pd.read_csv(io.StringIO(process.stdout))["note"].fillna("")[:4].tolist() == EXPECTED_NOTES
    )
    for faulty_table, faulty_covariates, cause in [
        (table.drop(columns="ab"), covariates, "'ab'"),
        (table.assign(ab="<LOD"), covariates, "<LOD"),
        (table.assign(ab=-1), covariates, "negative"),
        (table, covariates[1:], covariates.index[0]),
        (table, covariates.drop(columns="age"), "'age'"),
    ]:
        process = score_in_r("tmm", tmp_path, {"omics": faulty_table}, faulty_covariates)
        assert process.returncode == 1 and cause in process.stderr


@cache
def fit_dated_model():
    """Return a model with a date and a missing code, new inputs, and their probabilities."""
    table, sheet = simulate_data(64, 10, effect=0.5)
    days = 19_000 + 200 * (sheet["y"] == "case") + 7 * np.arange(64)
    sheet = sheet.assign(visit=days, dose=20.5 + np.arange(64) % 9 + (sheet["y"] == "case"))
    samples = make_samples(table, sheet, covariates=["visit", "dose"]).take(np.arange(60))
    schemas = {
        name: ColumnSchema(name, [COVARIATE], column_type, missing_values=["-9"]).with_values(
            sheet[name].to_numpy(float)[:60], np.arange(60)
        )
        for name, column_type in (("visit", DATE), ("dose", NUMERIC))
    }
    model, _ = fit(samples, make_settings(models=["lda", "lasso"]), (1,))
    loaded_model = LoadedModel(replace(model, column_schemas=schemas))
    covariates = pd.DataFrame({"visit": pd.to_datetime(days[60:], unit="D")})
    covariates["dose"] = [22, -9, 25.5, 60]
    with warnings.catch_warnings(action="ignore"):
        expected = loaded_model.predict(
            table[60:].join(covariates), "linear+covariates", verified_columns=["dose"]
        )
    return loaded_model, {"omics": table[60:]}, covariates, expected["p_case"]


def assert_dated_results(actual):
    np.testing.assert_allclose(actual["p_case"], fit_dated_model()[-1], atol=1e-6, rtol=0)
    assert actual["note"].fillna("").tolist() == ["", "", "", description.COVARIATE_NOTE]


def test_r_function_reads_dates_and_missing_codes(tmp_path):
    loaded_model, tables, covariates, _ = fit_dated_model()
    loaded_model.export("linear+covariates", tmp_path / "score.R")
    process = run_r_script(tmp_path / "score.R", tables, covariates)
    assert_dated_results(pd.read_csv(io.StringIO(process.stdout)))


@pytest.mark.slow
def test_workbook_reads_dates_and_missing_codes(tmp_path):
    loaded_model, tables, covariates, _ = fit_dated_model()
    loaded_model.export("linear+covariates", tmp_path / "score.xlsx")
    paste_values(tmp_path / "score.xlsx", tables, covariates)
    assert_dated_results(*recalculate_workbooks([tmp_path / "score.xlsx"], tmp_path / "results"))


@pytest.fixture(scope="module")
def workbook_results(tmp_path_factory):
    """The results of every case, and of faulty inputs, from one start of LibreOffice."""
    directory = tmp_path_factory.mktemp("workbooks")
    inputs = {name: (name, *fit_case(name)[1:]) for name in CASES}
    table, covariates = make_faulty_inputs()
    table.iloc[4, 0] = "<LOD"
    inputs["faulty"] = "tmm", {"omics": table}, covariates.rename(index={table.index[5]: "other"})
    paths = [directory / f"{name}.xlsx" for name in inputs]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(workbook, "_MAX_SAMPLES", NEW_COUNT + 1)
        for path, (name, tables, covariates) in zip(paths, inputs.values(), strict=True):
            fit_case(name)[0].export(CASES[name].model, path)
            paste_values(path, tables, covariates[::-1])
    return dict(zip(inputs, recalculate_workbooks(paths, directory / "results"), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_workbook_reproduces_predict(name, workbook_results):
    assert_equal_to_predict(name, workbook_results[name])


@pytest.mark.slow
def test_workbook_notes_doubtful_samples_and_scores_no_invalid_one(workbook_results):
    results = workbook_results["faulty"]
    assert results["note"].fillna("")[:4].tolist() == EXPECTED_NOTES
    assert results["p_case"].isna().tolist() == [False] * 4 + [True] * 2 + [False] * 2
    assert results["note"][4:6].notna().all()


def test_names_are_text_in_a_workbook_and_never_part_of_a_formula(tmp_path):
    fit_case("number")[0].export("linear+covariates", tmp_path / "score.xlsx")
    sheets = openpyxl.load_workbook(tmp_path / "score.xlsx")
    cells = [cell for sheet in sheets for row in sheet.iter_rows() for cell in row]
    texts = {cell.value for cell in cells if cell.data_type == "s"}
    formulas = "\n".join(cell.value for cell in cells if cell.data_type == "f")
    assert texts >= {*AWKWARD_NAMES, *COVARIATES}
    assert not any(name in formulas for name in ("=1+1", "stop(", "@SUM", "smoking"))


def test_both_files_state_the_threshold_of_predict(tmp_path):
    settings = make_settings(models=["lasso"], decision={"threshold": 0.2345})
    loaded_model = LoadedModel(fit(make_samples(*simulate_data()), settings, (1,))[0])
    loaded_model.export("lasso", tmp_path / "score.R")
    loaded_model.export("lasso", tmp_path / "score.xlsx")
    about = pd.read_excel(tmp_path / "score.xlsx", "About", header=None, engine="openpyxl")
    assert about[0].str.contains("0.2345").any()
    assert "0.2345" in (tmp_path / "score.R").read_text().partition("score <-")[0]


def test_a_model_that_is_not_linear_in_its_features_is_refused(tmp_path):
    settings = make_settings(models=["knn", "ridge"], preprocess={"polynomial": 2})
    loaded_model = LoadedModel(fit(make_samples(*simulate_data(p=5)), settings, (1,))[0])
    for name in ("ensemble", "ridge"):
        with pytest.raises(UserError, match=f"'{name}' is not"):
            loaded_model.export(name, tmp_path / "score.R")
    assert not list(tmp_path.iterdir())
