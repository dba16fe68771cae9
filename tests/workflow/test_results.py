"""The result files of each kind of study."""

import json
import re

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from studies import StudyDirectory, get_public_study_keys, run_foldwise, simulate_data

from foldwise import load_model


def read_summary_json(study):
    return json.loads((study.output_directory / "summary.json").read_text())


def read_warning_text(study):
    return " ".join(
        finding["text"]
        for finding in read_summary_json(study)["findings"]
        if finding["level"] == "warning"
    )


@pytest.fixture(scope="module")
def full_study(tmp_path_factory):
    """A finished study that enables nearly every option."""
    table, sheet = simulate_data(72, 60, "counts")
    rng, is_case = np.random.default_rng(0), sheet["y"] == "case"
    table["twin"] = 2 * table["g0000"]
    sheet = sheet.assign(
        patient=np.arange(72) // 2,
        age=rng.normal(50, 8, 72).round() + 6 * is_case,
        site=np.arange(72) // 36,
    )
    study = StudyDirectory.write(
        tmp_path_factory.mktemp("full"),
        table,
        sheet,
        "counts",
        split={"folds": 3, "repeats": 2, "group": "patient", "stratify": ["y", "site"]},
        covariates=["age"],
        confounders=["site"],
        permutations=9,
        learning_curve=[0.5, 1],
    )
    study.run()
    return study


class TestFullStudy:
    def test_tables_start_with_documented_columns(self, full_study):
        for name, columns in {
            "metrics": "cohort model metric estimate lower upper n subset",
            "predictions": "sample repeat fold model truth predicted p_control p_case",
            "tuning": "repeat fold model params score chosen",
            "features": "feature model importance kept selected",
            "folds": "sample repeat1 repeat2",
        }.items():
            assert list(full_study.read_table(name))[: len(columns.split())] == columns.split()
        assert anndata.read_h5ad(full_study.output_directory / "dataset.h5ad").shape == (72, 61)

    def test_metrics_match_predictions(self, full_study):
        predictions = full_study.read_table("predictions")
        assert set(predictions.model) == {
            "knn",
            "lasso",
            "ensemble",
            "linear",
            "covariates",
            "combined",
            "linear+covariates",
        }
        for model, model_rows in predictions.groupby("model"):
            assert (model_rows.groupby("sample").size() == 2).all()
            aucs = [
                roc_auc_score(fold_rows.truth == "case", fold_rows.p_case)
                for _, fold_rows in model_rows.groupby(["repeat", "fold"])
            ]
            assert full_study.get_metric(model).estimate == pytest.approx(np.mean(aucs))
            assert full_study.get_metric(model, "accuracy").estimate == pytest.approx(
                (model_rows.truth == model_rows.predicted).mean()
            )
        assert full_study.get_metric("baseline", "accuracy").estimate == 0.5
        is_overall = (full_study.read_table("metrics").subset == "all").to_numpy()
        assert is_overall[: is_overall.sum()].all()

    def test_saved_fold_model_reproduces_fold_predictions(self, full_study):
        expected = full_study.read_table("predictions").query(
            "repeat == 2 & fold == 3 & model == 'combined'"
        )
        data = anndata.read_h5ad(full_study.output_directory / "dataset.h5ad")[
            expected["sample"].to_numpy()
        ]
        actual = load_model(
            full_study.output_directory / "folds/repeat2/fold3/model.foldwise"
        ).predict(data)
        np.testing.assert_allclose(actual.p_case, expected.p_case, atol=1e-9)

    def test_one_candidate_is_selected_per_fold_and_model(self, full_study):
        assert (
            full_study.read_table("tuning").groupby(["repeat", "fold", "model"]).chosen.sum() == 1
        ).all()

    def test_features_are_ranked_with_direction_correlated_features_and_signature(self, full_study):
        signal = {f"g000{j}" for j in range(5)} | {"twin"}
        lasso = full_study.read_table("features").query("model == 'lasso'").head(3)
        assert set(lasso.feature) <= signal
        assert set(lasso.direction) == {"higher in case"}
        assert (lasso.coefficient > 0).all() and (lasso.selected > 0.8).all()
        assert set(full_study.read_table("tables/stand_ins").iloc[0, :2]) == {"twin", "g0000"}
        assert full_study.read_table("signature").feature[0] in signal
        assert set(full_study.read_table("associations").query("fdr < 0.05").feature[:6]) == signal

    def test_reports_gain_over_covariates_and_checks_confounders(self, full_study):
        added = full_study.read_table("comparisons").query(
            "model == 'combined' & versus == 'covariates' & metric == 'roc_auc'"
        )
        assert added.lower.item() > 0
        verdicts = full_study.read_table("tables/confounders").set_index("confounder").verdict
        assert verdicts.to_dict() == dict.fromkeys(
            ["site", "sequencing depth", "all together"], "unrelated"
        )
        assert full_study.get_metric("combined", subset="0").n == 36
        assert read_warning_text(full_study) == ""

    def test_the_permutation_test_and_the_learning_curve_cover_every_fold(self, full_study):
        assert full_study.read_table("permutations").set_index("model").p["combined"] == 0.1
        assert full_study.read_table("tables/permutation_null").value.mean() == pytest.approx(
            0.5, abs=0.1
        )
        curve = full_study.read_table("tables/learning_curve").query("model == 'combined'")
        assert sorted(curve.n) == [24] * 3 + [48] * 3


@pytest.mark.slow
def test_results_are_invariant_to_row_and_column_order_with_reused_folds(tmp_path):
    table, sheet = simulate_data(30, 25)
    table.index = sheet.index = pd.Index(
        ["=1+1", "007", "NA", "-x", *table.index[4:]], name="sample"
    )
    first = StudyDirectory.write(tmp_path / "a", table, sheet)
    first.run()
    shuffled = table.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    split = {"scheme": "given", "file": str(first.output_directory / "folds.tsv")}
    second = StudyDirectory.write(tmp_path / "b", shuffled, sheet[::-1], split=split)
    second.run()
    for name in ("predictions.tsv", "metrics.tsv", "features.tsv", "model.foldwise"):
        assert (first.output_directory / name).read_bytes() == (
            second.output_directory / name
        ).read_bytes()
    assert "\n'=1+1\t" in (first.output_directory / "predictions.tsv").read_text()


def test_leave_one_out_reports_auc_from_extra_folds(tmp_path):
    study = StudyDirectory.write(
        tmp_path, *simulate_data(10, 8, effect=3), split={"scheme": "loo"}, models=["lda"]
    )
    assert "AUC comes from additional folds" in " ".join(study.run().split())
    assert len(study.read_table("predictions")) == 10
    assert "additional" in study.get_metric("lda").note
    assert study.get_metric("lda", "accuracy").note == ""


def test_a_holdout_with_a_validation_set_and_several_classes(tmp_path):
    split = {"scheme": "holdout", "fractions": [0.5, 0.25, 0.25]}
    study = StudyDirectory.write(
        tmp_path, *simulate_data(96, 30, classes=3, effect=2), split=split, models=None
    )
    study.run()
    assert study.read_table("folds").repeat1.value_counts().to_dict() == {0: 72, 1: 24}
    assert study.read_table("tables/jobs").inner_folds.item() == 1
    auc = study.get_metric("ensemble")
    assert auc.n == 24 and 0.6 < auc.lower < auc.estimate
    assert study.read_table("confusion").query("model == 'ensemble'")["count"].sum() == 24


def test_pooled_cohorts_support_leave_one_cohort_out_and_pairwise_transfer(tmp_path):
    table, sheet = simulate_data(72, 30, "abundance", effect=2)
    parts = []
    for number, name in enumerate(["north", "south", "west"]):
        rows = slice(24 * number, 24 * number + 24)
        StudyDirectory.write(
            tmp_path / name, table[rows].drop(columns=f"g002{number}"), sheet[rows]
        )
        parts.append(
            {
                "name": name,
                "table": f"{name}/table.tsv",
                "samples": f"{name}/samples.tsv",
                "kind": "abundance",
            }
        )
    split = {"scheme": "leave_group_out", "by": "cohort", "pairwise": True}
    study = StudyDirectory.write(tmp_path, table, sheet, data=parts, split=split, models=["lasso"])
    study.run()
    cohort_aucs = [study.get_metric("lasso", subset=part["name"]).estimate for part in parts]
    assert study.get_metric("lasso").estimate == pytest.approx(np.mean(cohort_aucs))
    matrix = study.read_table("tables/transfer").pivot(
        index="trained", columns="tested", values="value"
    )
    assert matrix.notna().to_numpy().tolist() == (np.eye(3) == 0).tolist()
    assert np.nanmin(matrix) > 0.8


def test_signal_explained_by_batch_warns(tmp_path):
    table, sheet = simulate_data(120, 40, effect=0)
    batch = (sheet["y"] == "case") ^ (np.arange(120) % 7 == 0)
    table.loc[batch, table.columns[:10]] += 2
    sheet = sheet.assign(
        batch=np.where(batch, "b2", "b1"), hospital=sheet["y"].str[:2], coin=np.arange(120) % 3
    )
    study = StudyDirectory.write(tmp_path, table, sheet, confounders=["batch", "hospital", "coin"])
    check_output = run_foldwise("check", study.file)
    assert re.search(r"'hospital' separates .*\[column-separates-outcome\]", check_output)
    assert "'batch (" in check_output and "'coin" not in check_output
    assert not study.output_directory.exists()
    study.run()
    assert study.get_metric("ensemble").estimate > 0.75
    assert "'batch' explains most of the result" in read_warning_text(study)
    assert "'hospital' is fully confounded" in read_warning_text(study)
    assert "coin" not in read_warning_text(study)


def test_regression_gives_errors_and_intervals_also_for_a_cohort(tmp_path):
    table, sheet = simulate_data(200, 20, classes=0)
    sheet["set"] = np.where(np.arange(200) < 90, "train", "test")
    study = StudyDirectory.write(
        tmp_path,
        table,
        sheet,
        models=None,
        cohorts={"new": {"where": {"set": "test"}}},
        permutations=4,
    )
    study.update(data=study.keys["data"] | {"where": {"set": "train"}}).run()
    for cohort in ("cv", "new"):
        assert study.get_metric("ensemble", "r2", cohort).estimate > 0.8
        assert 3 < study.get_metric("ensemble", "rmse", cohort).estimate < 6
    scored = study.read_table("cohorts/new/predictions")
    assert scored.truth.between(scored.lower, scored.upper).mean() == pytest.approx(0.9, abs=0.08)
    assert study.read_table("permutations").p[0] == 0.2
    assert "found no leak" in run_foldwise("audit", study.output_directory, "--folds", 1)


@pytest.mark.slow
def test_any_estimator_runs_and_is_loaded_only_on_request(tmp_path):
    bayes = {
        "estimator": "sklearn.naive_bayes.GaussianNB",
        "grid": {"var_smoothing": ["1e-9", 0.1]},
    }
    study = StudyDirectory.write(
        tmp_path,
        *simulate_data(40, 10),
        models={"bayes": bayes, "lda": None},
        split={"folds": 2, "repeats": 1},
    )
    study.run()
    assert study.get_metric("bayes").estimate > 0.85
    arguments = [
        "predict",
        study.output_directory / "model.foldwise",
        tmp_path / "table.tsv",
        "--out",
        tmp_path / "new.tsv",
    ]
    assert "--load-estimators" in run_foldwise(*arguments, expect_success=False)
    assert "40 samples with lda" in run_foldwise(*arguments, "--model", "lda")
    assert "40 samples with ensemble" in run_foldwise(*arguments, "--load-estimators")


@pytest.mark.parametrize("name", ["hiiragi-6probes", "diabetes"])
def test_lda_and_qda_run_on_small_public_tables(tmp_path, shared, name):
    study = StudyDirectory(tmp_path, get_public_study_keys(shared / "data", name)).update(
        models=["lda", "qda"], split={"folds": 3, "repeats": 1}
    )
    study.run()
    assert min(study.get_metric(model).estimate for model in ("lda", "qda")) > 0.8
