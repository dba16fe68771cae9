"""Columns and features that reveal the outcome, tested through ingest."""

import numpy as np
import pytest
from designs import collect_findings, simulate_subjects
from scipy import stats
from studies import make_samples, simulate_data

from foldwise.data.checks.explained_variance import compute_adjusted_r2
from foldwise.data.checks.variables import Variable


def summarize_findings(findings):
    return [(finding.code, finding.level, finding.names) for finding in findings]


def test_adjusted_r2_matches_anova():
    rng = np.random.default_rng(0)
    level = rng.integers(6, size=80)
    y = level + rng.normal(0, 2, 80)
    f = stats.f_oneway(*(y[level == code] for code in range(6))).statistic
    assert compute_adjusted_r2(level, y[:, None]) == pytest.approx(5 * (f - 1) / (5 * f + 74))


def test_random_columns_rarely_predict_the_outcome():
    rng, design = np.random.default_rng(0), make_samples(*simulate_data(classes=3)).design
    variables = [Variable.from_numbers("x", rng.random(60), design) for _ in range(500)]
    assert np.mean([variable.is_predictive for variable in variables]) < 0.02


@pytest.mark.parametrize(
    ("name", "case", "control", "level"),
    [
        ("batch", "A", "B", "warning"),
        ("xq", "1", "2", "warning"),
        ("collection site", "Oslo", "", "warning"),
        ("storage_condition", "frozen", "ambient", "warning"),
        ("storage_condition", "1", "2", "warning"),
        ("sample_status", "fresh", "thawed", "warning"),
        ("antibiotics", "yes", "no", "warning"),
        ("run", "case_run", "control_run", "warning"),
        ("study_condition", "CRC", "control", "note"),
        ("disease", "CRC", "none", "note"),
        ("Dx_Bin", "1", "0", "note"),
        ("xq", "Cases", "Controls", "note"),
        ("location", "left", "", "note"),
    ],
)
def test_a_separating_column_is_a_warning_unless_it_restates_the_outcome(
    tmp_path, name, case, control, level
):
    table, sheet = simulate_data()
    sheet[name] = np.where(sheet["y"] == "case", case, control)
    (finding,) = collect_findings(tmp_path, table, sheet)
    assert finding.level == level
    assert ("separates the classes perfectly" in finding.text) == (level == "warning")
    assert f"'{name}'" in str(finding)


def test_a_covariate_that_restates_the_outcome_is_a_warning(tmp_path):
    table, sheet = simulate_data()
    sheet["stage"] = np.where(sheet["y"] == "case", "II", "0")
    (finding,) = collect_findings(tmp_path, table, sheet, covariates=["stage"])
    assert (finding.level, "`covariates`" in finding.text) == ("warning", True)


def test_weaker_columns_are_listed_in_one_note_by_decreasing_r2(tmp_path):
    table, sheet = simulate_data(100)
    is_case, row_indices = (sheet["y"] == "case").to_numpy(), np.arange(100)
    sheet = sheet.assign(
        a=is_case ^ (row_indices < 20), b=is_case ^ (row_indices < 6), c=row_indices < 50
    )
    assert summarize_findings(collect_findings(tmp_path, table, sheet)) == [
        ("column-predicts-outcome", "note", ["b (77%)", "a (35%)"])
    ]


def test_a_column_can_predict_a_number(tmp_path):
    table, sheet = simulate_data(classes=0)
    (finding,) = collect_findings(tmp_path, table, sheet.assign(site=sheet["y"] > 50))
    assert (finding.code, finding.names[0][:4]) == ("column-predicts-outcome", "site")


@pytest.mark.parametrize(
    ("restate", "expected"),
    [
        (lambda y: y * 12, "column-restates-outcome"),
        (lambda y: np.log2(y).round(4), "column-restates-outcome"),
        (lambda y: (y // 10 * 10).map("{:.0f}s".format), "column-restates-outcome"),
        (lambda y: y.rank(), "column-predicts-outcome"),
        (lambda y: np.where(y > 50, "north", "south"), "column-predicts-outcome"),
    ],
)
def test_a_number_is_restated_in_another_unit_or_in_intervals(tmp_path, restate, expected):
    table, sheet = simulate_data(classes=0)
    (finding,) = collect_findings(tmp_path, table, sheet.assign(xq=restate(sheet["y"])))
    assert finding.code == expected


def test_a_subject_level_trait_is_tested_on_the_subject_count(tmp_path):
    table, sheet = simulate_subjects(np.random.default_rng(0), 12, 10, 0.3)
    sheet["sex"] = np.repeat(list("fmfmfmfmmfmf"), 10)
    assert collect_findings(tmp_path, table, sheet, split={"group": "level"}) == []


@pytest.mark.parametrize("classes", [2, 3])
def test_a_feature_that_separates_the_classes_is_a_warning(tmp_path, classes):
    table, sheet = simulate_data(classes=classes, effect=0)
    table["g0007"] = sheet["y"].rank(method="first")
    table.iloc[5, 7] = np.nan
    assert summarize_findings(collect_findings(tmp_path, table, sheet)) == [
        ("feature-separates-classes", "warning", ["g0007"])
    ]


def test_many_separating_features_are_a_note(tmp_path):
    (finding,) = collect_findings(tmp_path, *simulate_data(effect=10, informative=12))
    assert (finding.level, len(finding.names)) == ("note", 12)


def test_a_separation_explained_by_chance_gives_no_finding(tmp_path):
    table, sheet = simulate_data(10, 1000, effect=0)
    is_case = sheet["y"] == "case"
    assert (table[is_case].min() > table[~is_case].max()).any()
    assert collect_findings(tmp_path, table, sheet) == []
