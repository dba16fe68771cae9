"""Pseudobulk aggregation, pooled QC samples and per-subject results through the command line."""

import json
import zipfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from studies import StudyDirectory, read_tsv, run_foldwise, simulate_data

from foldwise import UserError, load_model


@pytest.fixture(scope="module")
def urine_study(tmp_path_factory):
    """Three diluted samples per subject, and six QC pools in which g0029 has a high RSD."""
    table, sheet = simulate_data(126, 30, "intensity", effect=0.7)
    rng = np.random.default_rng(1)
    table = (table + 1000) * rng.lognormal(0, 0.5, (126, 1))
    table.iloc[120:] = table.mean().to_numpy() * rng.normal(1, 0.03, (6, 30))
    table.iloc[120:, -1] *= [0.2, 2] * 3
    sheet["patient"] = [f"p{i // 6}{'ab'[i % 2]}" for i in range(126)]
    sheet["type"] = ["urine"] * 120 + ["QC"] * 6
    study = StudyDirectory.write(tmp_path_factory.mktemp("urine"), table, sheet, "intensity")
    study.update(
        data=study.keys["data"] | {"qc": {"where": {"type": "QC"}}},
        split={"folds": 3, "repeats": 1, "group": "patient"},
        preprocess={"normalize": "pqn"},
        decision={"threshold": 0.6},
        models=["lda"],
    )
    study.run()
    return study, table, sheet


def test_per_subject_metrics_match_averaged_predictions(urine_study):
    study, _, sheet = urine_study
    rows = study.read_table("predictions").query("model == 'lda'")
    rows = rows.assign(odds=logit(rows["p_case"]), case=rows["truth"] == "case")
    patients = sheet["patient"][rows["sample"]].to_numpy()
    subjects = rows.groupby(patients)[["odds", "case", "fold"]].mean()
    accuracy = ((expit(subjects["odds"]) > 0.6) == subjects["case"]).mean()
    folds = [fold_rows for _, fold_rows in subjects.groupby("fold")]
    auc = np.mean([roc_auc_score(fold_rows["case"], fold_rows["odds"]) for fold_rows in folds])
    actual = study.get_metric("lda", "accuracy", subset="per subject")
    assert (actual["estimate"], actual["n"]) == (pytest.approx(accuracy, abs=1e-5), 40)
    actual = study.get_metric("lda", subset="per subject")["estimate"]
    assert actual == pytest.approx(auc, abs=1e-5)
    assert actual > study.get_metric("lda")["estimate"]
    assert "Per patient" in (study.output_directory / "report.html").read_text(encoding="utf-8")


def test_qc_pools_are_excluded_from_training_and_prediction(urine_study):
    study, table, _ = urine_study
    assert set(study.read_table("predictions")["sample"]) == set(table.index[:120])
    model, output_path = study.output_directory / "model.foldwise", study.directory / "new.tsv"
    assert load_model(model).features == table.columns[:-1].tolist()
    files = study.directory / "table.tsv", "--samples", study.directory / "samples.tsv"
    run_foldwise("predict", model, *files, "--out", output_path)
    assert read_tsv(output_path)["sample"].tolist() == table.index[:120].tolist()


@pytest.mark.filterwarnings("ignore:.*absent from the table")
def test_predictions_are_invariant_to_dilution_with_absent_features(urine_study):
    study, table, _ = urine_study
    model, subset = load_model(study.output_directory / "model.foldwise"), table.iloc[:20, :20]
    np.testing.assert_allclose(
        model.predict(subset)["p_case"], model.predict(3 * subset)["p_case"], atol=1e-4
    )


@pytest.mark.slow
def test_audit_passes_with_qc_pools_and_pqn(urine_study):
    assert "the same, byte for byte" in run_foldwise(
        "audit", urine_study[0].output_directory, "--folds", 1
    )


@pytest.mark.slow
def test_cohorts_and_predict_sum_the_cell_type_that_the_study_summed(tmp_path):
    rng = np.random.default_rng(0)
    donor, is_t = np.repeat(np.arange(48), 40), rng.random(1920) < 0.5
    rates = np.tile(rng.lognormal(1, 0.5, 40), (1920, 1)) * rng.lognormal(0, 0.1, (48, 40))[donor]
    rates[is_t == (donor % 2 == 1), :5] *= 2  # no signal when cell types are pooled
    obs = pd.DataFrame(
        {
            "donor": [f"d{i:02}" for i in donor],
            "y": np.where(donor % 2, "case", "control"),
            "type": np.where(is_t, "T", "B"),
            "set": np.where(donor < 32, "old", "new"),
        },
        [f"c{i}" for i in range(1920)],
    )
    x, var = sparse.csr_matrix(rng.poisson(rates)), pd.DataFrame(index=[f"g{j}" for j in range(40)])
    anndata.AnnData(x, obs, var).write_h5ad(tmp_path / "cells.h5ad")
    data = {"table": "cells.h5ad", "kind": "counts", "sum_by": "donor"}
    study = StudyDirectory(
        tmp_path, {"models": ["lda"], "split": {"folds": 3, "repeats": 1}}
    ).update(
        data=data | {"where": {"type": "T", "set": "old"}},
        outcome={"column": "y", "positive": "case"},
        cohorts={"new": {"where": {"set": "new"}}},
    )
    study.run()
    assert study.get_metric("lda", cohort="new")[["estimate", "n"]].tolist() == [1, 16]
    output_path = tmp_path / "all.tsv"
    run_foldwise(
        "predict",
        study.output_directory / "model.foldwise",
        tmp_path / "cells.h5ad",
        "--out",
        output_path,
    )
    cohort = study.read_table("tables/cohort_predictions").query("model == 'lda'")
    np.testing.assert_allclose(read_tsv(output_path)["p_case"][32:], cohort["p_case"], rtol=1e-5)
    with pytest.raises(UserError, match="one donor has several"):
        load_model(study.output_directory / "model.foldwise").predict(anndata.AnnData(x, obs, var))


@pytest.mark.parametrize(
    "alter",
    [
        lambda model: model.update(headline="other"),
        lambda model: model["rules"].clear(),
        lambda model: model["branches"].clear(),
        lambda model: model["settings"].pop("confidence"),
        lambda model: model["assays"]["omics"]["features"].pop(),
        lambda model: model.update({"$type": "Other"}),
        lambda model: model.pop("members"),
    ],
)
def test_inconsistent_model_file_is_rejected(tmp_path, alter):
    original_path, path = (
        Path(__file__).parents[1] / "stored/format2/counts.foldwise",
        tmp_path / "m",
    )
    with zipfile.ZipFile(original_path) as original, zipfile.ZipFile(path, "w") as modified:
        index = json.loads(original.read("index.json"))
        alter(index["content"])
        for name in original.namelist():
            modified.writestr(
                name, json.dumps(index) if name == "index.json" else original.read(name)
            )
    with pytest.raises(UserError, match=r"is damaged, or is not a file that foldwise wrote\. Copy"):
        load_model(path)
