"""Errors in a study file produce short messages that name the key."""

import numpy as np
import pytest
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.cli import main
from foldwise.config.load import load_study
from foldwise.core.messages import UserError

BASE = "data: {table: t.tsv, samples: s.tsv}\noutcome: {column: y}\n"


def load_study_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_text(text, encoding=encoding)
    return load_study(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("splt: {}", "unknown key 'splt'. Did you mean 'split'?"),
        (
            "filters: {corelation: 0.9}",
            "filters: unknown key 'corelation'. Did you mean 'correlation'?",
        ),
        ("filters: {missingness: 30}", "filters.missingness: should be less than or equal to 1"),
        ("filters: {correlation: true}", "expected a value or `false`"),
        ("models: [lasoo]", "Did you mean 'lasso'?"),
        ("models: {knn: {k: [0]}}", "knn.k"),
        ("models: {svm: {c: 1}}", "Did you mean 'C'?"),
        ("models: [knn, knn]", "listed twice"),
        ("models: {baseline: {family: knn}}", "cannot name a model"),
        ("split: {scheme: loo, repeats: 3}", "`repeats` belongs to scheme kfold or holdout"),
        ("split: {scheme: holdout, fractions: [0.5, 0.3]}", "must sum to 1"),
        ("split: {scheme: leave_group_out}", "needs `by` or `group`"),
        ("split: {folds: 1000, repeats: 1000}", "exceeds the limit"),
        ("metric: rmse", "does not measure classification"),
        ("covariates: [Y]", "lists the outcome"),
        ("decision: {specificity: 0.9, sensitivity: 0.9}", "set only one"),
        ("cohorts: {../up: {}}", "cannot name a cohort"),
        ("seed: 1\nseed: 2", "line 4: the key 'seed' is given twice"),
        ("split:\n\tfolds: 3", "line 4"),
        ("seed: nan", "seed: should be a valid integer"),
    ],
)
def test_validation_error_names_the_key(tmp_path, line, message):
    with pytest.raises(UserError, match=r"study\.yaml") as caught:
        load_study_text(tmp_path, BASE + line)
    assert message in str(caught.value)
    assert len(str(caught.value).splitlines()) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_scalars_are_parsed_by_field_type(tmp_path, encoding):
    text = (
        "data: {table: données/t.tsv, where: {id: 007}}\r\n"
        "outcome: {column: 1, classes: [yes, no], positive: yes}\r\n"
        "preprocess: {pseudocount: 1e-6, scale: no}\r\n"
        "filters: {missingness: 0, correlation: off}\r\n"
        "split:\r\n"
    )
    study = load_study_text(tmp_path, text, encoding)
    assert study.data[0].table == tmp_path / "données" / "t.tsv"
    assert (study.data[0].where, study.outcome.positive) == ({"id": ["007"]}, "yes")
    preprocess = study.to_fit_settings().preprocess
    assert preprocess == {
        "pseudocount": 1e-6,
        "scale": False,
        "missingness": 0,
        "correlation": False,
    }
    assert preprocess["missingness"] is not False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": {"folds": 30}}, "30 folds are too many, as class 'case' has only 12 samples"),
        ({"split": {"group": "incomplete"}}, "split.group: 'incomplete' is empty for 's000'"),
        ({"confounders": ["sitte"]}, "Did you mean 'site'?"),
        ({"covariates": ["crp"]}, "holds numbers, and also '<5'"),
        ({"class_weights": {"ill": 2}}, "'ill' is not a class"),
        ({"models": {"x": {"estimator": "os.system"}}}, "cannot use the estimator os.system"),
        ({"cohorts": {"new": {"where": {"sitte": 1}}}}, "Did you mean 'site'?"),
        ({"cohorts": {"new": {"table": "nowhere.tsv"}}}, "nowhere.tsv: no such file"),
    ],
)
def test_check_and_run_stop_before_anything_is_fitted(tmp_path, capsys, options, message):
    table, sheet = simulate_data(24, 10)
    sheet = sheet.assign(
        site=np.arange(24) % 2,
        incomplete=["", *map(str, range(23))],
        crp=["<5", *map(str, range(7, 30))],
    )
    study = StudyDirectory.write(tmp_path, table, sheet, **options)
    assert main(["check", str(study.file)]) == 1
    assert message in capsys.readouterr().err
    assert message in study.run(expect_success=False)
    assert not list(study.output_directory.glob(".foldwise/jobs/fi*"))


def test_identical_profiles_stop_a_run_unless_they_are_allowed(tmp_path, capsys):
    table, sheet = simulate_data(24, 40)
    table.iloc[7] = table.iloc[3]
    study = StudyDirectory.write(tmp_path, table, sheet)
    assert main(["check", str(study.file)]) == 1
    assert "'s003 = s007'" in capsys.readouterr().err
    assert main(["check", str(study.update(allow_duplicates=True).file)]) == 0
    assert "Warning: Found 1 pair of identical samples" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fold_count", "expected_text"), [(3, "3 folds"), (2, "marked 0 are only trained on")]
)
def test_zero_based_predefined_folds_are_kept_or_reported(
    tmp_path, capsys, fold_count, expected_text
):
    table, sheet = simulate_data(24, 10)
    study = StudyDirectory.write(
        tmp_path, table, sheet, split={"scheme": "given", "file": "folds.tsv"}
    )
    sheet.assign(y=np.arange(24) // 2 % fold_count).to_csv(tmp_path / "folds.tsv", sep="\t")
    assert main(["check", str(study.file)]) == 0
    assert expected_text in capsys.readouterr().out


def test_init_output_passes_check_after_setting_positive_class(tmp_path):
    StudyDirectory.write(tmp_path, *simulate_data(30, 25, "counts")).file.unlink()
    run_foldwise("init", "table.tsv", "samples.tsv", cwd=tmp_path)
    assert "outcome.positive" in run_foldwise(
        "check", "study.yaml", cwd=tmp_path, expect_success=False
    )
    file = tmp_path / "study.yaml"
    file.write_text(file.read_text().replace("positive: ", "positive: case"))
    output = run_foldwise("check", "study.yaml", cwd=tmp_path)
    assert "case (positive) 15, control 15" in output
    assert "of which 25 fit an outer fold" in output
