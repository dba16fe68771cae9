"""Comparators: their scores, their paired differences and their conclusions."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conclusion_designs import DESIGNS
from in_process import assess_study, fit_study
from scipy.stats import t
from sklearn.metrics import r2_score, roc_auc_score
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.evaluation.results.comparators import ComparatorAnalysis, build_comparator_table
from foldwise.io.sheets.weights import read_weights

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "comparisons.json").read_text())
WEIGHTS = pd.Series({"g0000": 1.0, "g0001": 0.5, "g0030": -0.25}, name="weight")


def write_study(directory, comparators, classes=2, kind="continuous", columns=None, **keys):
    table, sheet = simulate_data(90, kind=kind, classes=classes, effect=0.8)
    rng = np.random.default_rng(1)
    sheet["score"] = (table.iloc[:, 0].rank() + rng.normal(0, 10, len(sheet))).round(1)
    sheet["sex"] = rng.choice(["F", "M"], len(sheet))
    sheet = sheet.assign(**columns or {})
    keys = {"models": ["ridge"], "comparators": comparators} | keys
    study = StudyDirectory.write(directory, table, sheet, kind, **keys)
    WEIGHTS.to_csv(directory / "weights.tsv", sep="\t", index_label="gene")
    return study, table, sheet


def ingest_study(study):
    return ingest_data(IngestConfig.from_study(load_study(study.file)))[1]


def analyse_study(study):
    config = load_study(study.file)
    return ComparatorAnalysis.from_outputs(fit_study(config), list(config.comparators))


@pytest.mark.parametrize("metric", ["roc_auc", "c_index"])
def test_a_paired_difference_in_a_cohort_agrees_with_r(tmp_path, metric):
    """The reference is DeLong's test in pROC, or the contrast of two survival::concordance fits."""
    sheet = pd.DataFrame({name: REFERENCE[name] for name in ("model", "stage", "time")})
    sheet["y"] = np.array(["control", "case"])[
        REFERENCE["is_case" if metric == "roc_auc" else "event"]
    ]
    sheet.index = pd.Index([f"s{index:03}" for index in sheet.index], name="sample")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(sheet), 8)), sheet.index)
    outcome = {"column": "y", "positive": "case"} | (
        {"time": "time"} if metric == "c_index" else {}
    )
    study = StudyDirectory.write(
        tmp_path,
        table.add_prefix("g"),
        sheet.drop(columns="time") if metric == "roc_auc" else sheet,
        outcome=outcome,
        models=["ridge"],
        comparators={name: {"column": name} for name in ("model", "stage")},
        cohorts={"same": {"table": "table.tsv", "samples": "samples.tsv"}},
    )
    result, expected = analyse_study(study).results["same"], REFERENCE[metric]
    estimates = [result.estimate_metric(name, metric).estimate for name in ("model", "stage")]
    difference, _ = result.compare_models("model", "stage", metric)
    standard_error = (difference.upper - difference.estimate) / t.ppf(0.975, len(sheet) - 1)
    assert estimates == pytest.approx(expected["estimates"], abs=1e-8)
    assert difference.estimate == pytest.approx(expected["difference"], abs=1e-8)
    assert standard_error == pytest.approx(expected["standard_error"], rel=0.01)


def test_a_column_is_scored_unchanged_on_the_samples_that_have_it(tmp_path):
    study, table, sheet = write_study(tmp_path, {"published": {"column": "score"}})
    sheet.loc[sheet.index[:9], "score"] = np.nan
    study.write_data(table, sheet)
    [row] = build_comparator_table(analyse_study(study)).to_dict("records")
    scored = sheet.dropna()
    assert row["n"] == 81
    assert row["comparator_pooled"] == pytest.approx(
        roc_auc_score(scored.y == "case", scored.score)
    )
    assert row["difference"] == pytest.approx(row["model_estimate"] - row["comparator_estimate"])


def test_a_reversed_score_is_never_flipped_and_never_beaten(tmp_path):
    study, table, sheet = write_study(tmp_path, {"published": {"column": "score"}})
    study.write_data(table, sheet.assign(score=-table.iloc[:, :2].sum(axis=1)))
    assessment = assess_study(study.file)
    comparison = assessment.comparators.comparisons["cv"]["published", "ridge"]
    assert comparison.comparator_estimate.upper < 0.5 and comparison.difference.lower > 0
    assert comparison.verdict == "not shown"
    assert "comparator-misapplied" in [finding.code for finding in assessment.study_findings]

    study.update(comparators={"published": {"column": "score", "reverse": True}})
    flipped = analyse_study(study).comparisons["cv"]["published", "ridge"].comparator_estimate
    assert flipped.estimate == pytest.approx(1 - comparison.comparator_estimate.estimate)


def test_a_prediction_of_a_number_keeps_its_r2_and_is_not_beaten_for_its_scale(tmp_path):
    comparators = {name: {"column": name} for name in ("clock", "rescaled")}
    study, table, sheet = write_study(tmp_path, comparators, classes=0)
    clock = (sheet["y"] + np.random.default_rng(0).normal(0, 4, len(sheet))).round(2)
    study.write_data(table, sheet.assign(clock=clock, rescaled=clock / 10))
    comparisons = analyse_study(study).comparisons["cv"]
    estimate = comparisons["clock", "ridge"].comparator_estimate.estimate
    assert estimate == pytest.approx(r2_score(sheet["y"], clock))
    assert comparisons["rescaled", "ridge"].verdict == "not shown"
    assert "scale" in comparisons["rescaled", "ridge"].reservation


@pytest.mark.parametrize("classes", [2, 3, 0])
def test_a_fitted_comparator_equals_the_covariates_model_of_the_fit_jobs(tmp_path, classes):
    """Those jobs never receive their test samples, so this also shows that nothing leaks."""
    columns = ["score", "sex"]
    study, *_ = write_study(
        tmp_path,
        {"clinical": {"covariates": columns}},
        classes,
        covariates=columns,
        split={"folds": 3, "repeats": 2},
        cohorts={"same": {"table": "table.tsv", "samples": "samples.tsv"}},
    )
    for result in analyse_study(study).results.values():
        fitted, expected = result.pool_repeats("clinical"), result.pool_repeats("covariates")
        np.testing.assert_allclose(fitted.scores, expected.scores, atol=1e-5)
        np.testing.assert_allclose(fitted.prediction_sets, expected.prediction_sets, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "transform", "function"),
    [
        ("continuous", None, lambda x: x),
        ("counts", None, lambda x: np.log2(1e6 * x.div(x.sum(axis=1), axis=0) + 1)),
        ("counts", "none", lambda x: x),
        ("abundance", None, lambda x: x.div(x.sum(axis=1), axis=0)),
        ("counts", "log2", lambda x: np.log2(x + 1)),
    ],
)
def test_weights_apply_to_the_scale_of_the_kind_or_of_transform(
    tmp_path, kind, transform, function
):
    section = {"weights": "weights.tsv", "transform": transform}
    study, table, _ = write_study(tmp_path, {"signature": section}, kind=kind)
    scores = ingest_study(study).evaluation_columns.scores["signature"]
    np.testing.assert_allclose(scores, function(table)[WEIGHTS.index] @ WEIGHTS, atol=1e-5)


def test_absent_and_missing_features_of_a_signature(tmp_path):
    study, table, sheet = write_study(tmp_path, {"signature": {"weights": "weights.tsv"}})
    table.iloc[0, 1] = np.nan
    study.write_data(table.drop(columns="g0030"), sheet)
    ingested = ingest_study(study)
    expected = table["g0000"] + 0.5 * table["g0001"].fillna(table["g0001"].median())
    np.testing.assert_allclose(ingested.evaluation_columns.scores["signature"], expected, atol=1e-5)
    assert {item.code: item.names for item in ingested.findings}["comparator-incomplete"] == [
        "g0030"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a\t1.234\nb\t-20\n(Intercept)\t3\nc\t0\n",
        ",weight,gene\n,1.234,a\n,-20,b\n,3,constant\n",
        "gene;coef\r\na;1,234\r\nb;-20\r\nintercept;3\r\n\r\n",
        '"","symbol","se","beta"\n"a","A",0.1,1.234\n"b","B",0.2,−2e1\n"Intercept","",1,3\n',
    ],
)
def test_weights_are_read_as_saved(tmp_path, text):
    (tmp_path / "weights.csv").write_text(text)
    weights = read_weights(tmp_path / "weights.csv")
    assert (weights.features, list(weights.weights), weights.intercept) == (
        ["a", "b"],
        [1.234, -20],
        3,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,weight\na,1\nb,NA\n", "'b' with the weight 'NA'"),
        ("a,1\na,2\n", "'a' twice"),
        ("gene,hr,p\na,1.2,0.1\n", "2 columns of numbers"),
        ("gene,weight\na,0\n", "other than 0"),
    ],
)
def test_unusable_weights_are_refused(tmp_path, text, message):
    (tmp_path / "weights.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_weights(tmp_path / "weights.csv")


def test_a_cohort_has_the_studys_missing_codes_and_other_column_names(tmp_path):
    study, _, sheet = write_study(tmp_path, {"published": {"column": "score"}}, subgroups=["sex"])
    sheet.loc[sheet.index[:4], "score"] = -999
    sheet.rename(columns={"score": "RS", "sex": "Gender"}).to_csv(tmp_path / "new.tsv", sep="\t")
    columns = {"score": "RS", "sex": "Gender"}
    study.update(
        data=study.keys["data"] | {"missing_values": {"score": [-999]}},
        cohorts={"new": {"table": "table.tsv", "samples": "new.tsv", "columns": columns}},
    )
    assessment = assess_study(study.file)
    assert assessment.comparators.comparisons["new"]["published", "ridge"].sample_count == 86
    assert set(assessment.subgroups.query("cohort == 'new'")["subset"]) == {"F", "M"}


def test_text_needs_its_levels(tmp_path):
    stages = np.resize(["IIA", "I", "iia", "III", ""], 90)
    study, *_ = write_study(tmp_path, {"stage": {"column": "stage"}}, columns={"stage": stages})
    with pytest.raises(UserError, match=r"comparators\.stage\.levels"):
        ingest_study(study)
    study.update(comparators={"stage": {"column": "stage", "levels": ["I", "IIA"]}})
    with pytest.raises(UserError, match="lacks 'III'"):
        ingest_study(study)
    study.update(comparators={"stage": {"column": "stage", "levels": ["I", "IIA", "III"]}})
    scores = ingest_study(study).evaluation_columns.scores["stage"]
    np.testing.assert_array_equal(scores, np.resize([1, 0, 1, 2, np.nan], 90))


@pytest.mark.parametrize(
    ("comparators", "classes", "message"),
    [
        ({"ridge": {"column": "score"}}, 2, "cannot name a comparator"),
        ({"a": {"column": "Y"}}, 2, "lists the outcome"),
        ({"a": {"column": "score", "covariates": "sex"}}, 2, "exactly one"),
        ({"a": {"covariates": "sex", "reverse": True}}, 2, "does not apply"),
        ({"a": {"covariates": "sexx"}}, 2, "Did you mean 'sex'"),
        ({"a": {"column": "score"}}, 3, "3 unordered classes"),
        ({"a": {"weights": "weights.tsv", "assay": "rna"}}, 2, "there is no 'rna'"),
    ],
)
def test_an_unusable_comparator_is_refused(tmp_path, comparators, classes, message):
    with pytest.raises(UserError, match=message):
        ingest_study(write_study(tmp_path, comparators, classes)[0])


def test_check_refuses_a_column_that_no_sheet_has(tmp_path):
    study, *_ = write_study(tmp_path, {"a": {"column": "scoer"}})
    output = run_foldwise("check", study.file, expect_success=False)
    assert "comparators.a: the sheet lacks 'scoer'" in output and "'score'" in output


@pytest.mark.slow
def test_a_run_reports_comparators_and_adding_one_refits_nothing(tmp_path):
    study = DESIGNS["copied-stage"](np.random.default_rng(0), False).write(tmp_path)
    comparators = study.keys["comparators"] | {"clinical": {"covariates": "stage"}}
    study.update(comparators=None, split={"folds": 3, "repeats": 1}).run()
    fit_directories = set(study.output_directory.glob(".foldwise/jobs/fi*/*/"))
    study.update(comparators=comparators, subgroups={"stage": [3]}).run()
    assert len(fit_directories) == 4 and all(path.is_dir() for path in fit_directories)

    metrics = study.read_table("metrics").query("model == 'stage'")
    assert set(metrics["metric"]) == {"c_index", "uno_c_index", "roc_auc:36"}
    assert study.get_metric("clinical", "brier:36", "new")["estimate"] < 0.25
    comparisons = study.read_table("comparisons").query("model == 'ridge' and versus == 'stage'")
    paired = study.read_table("tables/comparators").query(
        "model == 'ridge' and comparator == 'stage'"
    )
    assert list(comparisons["cohort"]) == ["cv", "new"]
    np.testing.assert_allclose(comparisons["difference"], paired["difference"])
    conclusions = json.loads((study.output_directory / "summary.json").read_text())["conclusions"]
    texts = {item["id"]: item["text"] for item in conclusions if item["status"] != "supported"}
    for page in ("report.html", "supplement.html"):
        content = html.unescape((study.output_directory / page).read_text())
        assert texts["adds_to:stage"] in content and texts["adds_to:clinical:new"] in content
        assert "The comparator stage was the column ‘stage’, used as given." in content
        assert "3 or more (" in content
