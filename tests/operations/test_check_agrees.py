"""`check` and `run` accept and reject the same studies."""

import pytest
from operations.runs import find_refitted_jobs, prepend_python_path
from studies import StudyDirectory, simulate_data

from foldwise.cli import main

ESTIMATORS = """
import threading

import numpy as np
from sklearn.naive_bayes import GaussianNB

class Unsavable(GaussianNB):
    def fit(self, x, y):
        self.lock_ = threading.Lock()
        return super().fit(x, y)

class Crashing(GaussianNB):
    def fit(self, x, y):
        raise RuntimeError("no licence")

class NotFinite(GaussianNB):
    def predict_proba(self, x):
        return np.full((len(x), 2), np.nan)
"""
KNN = "sklearn.neighbors.KNeighborsClassifier"
REJECTED = {
    "regressor": (2, {"estimator": "sklearn.linear_model.Ridge"}, "needs a classifier"),
    "classifier": (0, {"estimator": "sklearn.naive_bayes.GaussianNB"}, "Choose a regressor"),
    "unknown-parameter": (2, {"estimator": KNN, "params": {"k": 3}}, "unexpected keyword"),
    "bad-grid-value": (2, {"estimator": KNN, "grid": {"n_neighbors": [3, -1]}}, "n_neighbors"),
    "too-few-samples": (2, {"estimator": KNN, "params": {"n_neighbors": 22}}, "n_neighbors"),
    "pairwise-scores": (
        4,
        {"estimator": "sklearn.svm.SVC", "params": {"decision_function_shape": "ovo"}},
        "wrong number of columns",
    ),
    "missing-module": (2, {"estimator": "absent_module.Model"}, "No module named"),
    "broken-module": (2, {"estimator": "broken_module.Model"}, "SyntaxError"),
    "unsavable": (2, {"estimator": "faulty_estimators.Unsavable"}, "by skops"),
    "crashing": (2, {"estimator": "faulty_estimators.Crashing"}, "no licence"),
    "not-finite": (2, {"estimator": "faulty_estimators.NotFinite"}, "NaN or infinite"),
}


def write_rejected_study(directory, case):
    (directory / "faulty_estimators.py").write_text(ESTIMATORS)
    (directory / "broken_module.py").write_text("class Model(:\n")
    class_count, options, message = REJECTED[case]
    data = simulate_data(n=36, p=12, classes=class_count)
    return StudyDirectory.write(directory / "study", *data, models={"mine": options}), message


@pytest.mark.parametrize("case", REJECTED)
def test_check_rejects_unusable_estimator(tmp_path, monkeypatch, capsys, case):
    study, message = write_rejected_study(tmp_path, case)
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["check", str(study.file)]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("case", REJECTED)
def test_run_rejects_unusable_estimator_with_same_message(tmp_path, case):
    study, message = write_rejected_study(tmp_path, case)
    assert message in study.run(expect_success=False, env=prepend_python_path(tmp_path))


@pytest.mark.parametrize(
    ("class_count", "estimator"), [(2, KNN), (3, "sklearn.svm.SVC"), (0, "sklearn.svm.SVR")]
)
def test_check_accepts_a_usable_estimator(tmp_path, class_count, estimator):
    data = simulate_data(n=36, p=12, classes=class_count)
    models = {"mine": {"estimator": estimator}, "lasso": {}}
    study = StudyDirectory.write(tmp_path, *data, models=models, select={"k": [3, 6]}, panel=[2])
    assert main(["check", str(study.file)]) == 0


def test_confounder_in_combined_table_and_sheet_is_not_a_feature(tmp_path, capsys):
    table, sheet = simulate_data(n=36, p=12)
    study = StudyDirectory.write(
        tmp_path, table, sheet, split={"folds": 2, "repeats": 1}, models=["ridge"]
    )
    sheet.join(table).to_csv(tmp_path / "table.csv")
    study.update(data={"table": "table.csv", "kind": "continuous"}, confounders=["g0007"])
    assert main(["check", str(study.file)]) == 0
    assert ["features", "11"] in map(str.split, capsys.readouterr().out.splitlines())
    assert "11 features" in study.run()


@pytest.mark.slow
def test_adding_a_confounder_refits_only_if_it_was_a_feature(tmp_path):
    table, sheet = simulate_data(n=36, p=12)
    study = StudyDirectory.write(
        tmp_path, table, sheet, split={"folds": 2, "repeats": 1}, models=["ridge"]
    )
    sheet.assign(site=["a", "b", "c"] * 12).join(table).to_csv(tmp_path / "table.csv")
    study.update(data={"table": "table.csv", "kind": "continuous"}).run()
    assert not find_refitted_jobs(study.update(confounders=["site"]), StudyDirectory.run)
    assert find_refitted_jobs(study.update(confounders=["site", "g0007"]), StudyDirectory.run)


@pytest.mark.slow
def test_learning_curve_omits_fraction_too_small_for_estimator(tmp_path):
    models = {"mine": {"estimator": KNN, "params": {"n_neighbors": 15}}}
    study = StudyDirectory.write(
        tmp_path, *simulate_data(n=60, p=12), models=models, learning_curve=[0.3, 1]
    )
    assert main(["check", str(study.file)]) == 0
    study.run()
    assert set(study.read_table("tables/learning_curve")["share"]) == {1}
