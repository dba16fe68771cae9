"""Several assays and listed choices through the real workflow."""

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, read_tsv, run_foldwise, simulate_data

from foldwise import load_model

pytestmark = pytest.mark.slow

N = 72
TAXA, SHEET = simulate_data(N + 30, 24, "abundance", effect=1.2)
TAXA.columns = [f"k__Bacteria|g__G{j // 3}|s__G{j // 3}_sp{j}" for j in range(24)]
PROTEIN = simulate_data(N + 30, 8, effect=1, seed=1)[0][np.arange(N + 30) % 7 > 0]
SHEET = SHEET.assign(age=40 + np.arange(N + 30) % 23, site=["old"] * N + ["new"] * 30)
FOLDS = pd.Series(np.arange(N) // 24 + 1, SHEET.index[:N], name="repeat1")


def write_study(directory, taxa=TAXA, protein=PROTEIN, sheet=SHEET, **keys):
    study = StudyDirectory.write(
        directory, taxa, sheet, models=["lda", "lasso"], covariates="age", panel=3
    )
    protein.to_csv(directory / "protein.csv")
    FOLDS.to_csv(directory / "folds.tsv", sep="\t")
    gut = {"table": "table.tsv", "kind": "abundance", "rank": ["species", "genus"]}
    assays = {
        "gut": gut | {"preprocess": {"transform": ["log", "clr"]}},
        "protein": {"table": "protein.csv", "kind": "continuous"},
    }
    data = {"samples": "samples.tsv", "where": {"site": "old"}, "assays": assays}
    return study.update(data=data, split={"scheme": "given", "file": "folds.tsv"}, **keys)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    cohorts = {"new": {"where": {"site": "new"}}, "blood": {"assays": {"protein": {}}}}
    cohorts["blood"]["where"] = {"site": "new"}
    study = write_study(tmp_path_factory.mktemp("assays"), cohorts=cohorts, permutations=2)
    study.run()
    return study


def test_the_results_give_each_assay_each_choice_and_what_each_assay_adds(study):
    has_protein = PROTEIN.index.isin(FOLDS.index).sum()
    assert (study.get_metric("ensemble").n, study.get_metric("protein").n) == (N, has_protein)
    assays = study.read_table("tables/assays").set_index("assay")
    assert assays.loc["gut", "alone"] == study.get_metric("gut").estimate
    gain = study.get_metric("ensemble").estimate - study.get_metric("gut").estimate
    comparisons = study.read_table("comparisons").set_index(["cohort", "model", "versus", "metric"])
    assert comparisons["difference"]["cv", "ensemble", "gut", "roc_auc"] == pytest.approx(gain)
    assert assays["compared"].tolist() == [has_protein] * 2
    choices = study.read_table("tables/alternatives")
    assert choices["model"].tolist() == [
        f"gut/rank={rank},transform={transform}"
        for rank in ("species", "genus")
        for transform in ("log", "clr")
    ]
    assert choices["weight"].sum() == pytest.approx(1)
    features = study.read_table("features").query("model == 'combined'")
    assert set(features["assay"]) == {"gut", "gut/genus", "protein", "covariates"}
    assert {"gut", "protein"} <= set(study.read_table("permutations")["model"])
    assert (
        study.get_metric("adapted", cohort="blood").n == study.get_metric("protein", cohort="new").n
    )


def test_predict_takes_some_or_all_assays_as_cohorts_and_python_do(study):
    model, output_path = study.output_directory / "model.foldwise", study.directory / "scored.tsv"
    tables = {"gut": study.directory / "table.tsv", "protein": study.directory / "protein.csv"}
    for cohort, assays in (("new", ["gut", "protein"]), ("blood", ["protein"])):
        arguments = [f"{name}={tables[name]}" for name in assays]
        run_foldwise(
            "predict",
            model,
            *arguments,
            "--samples",
            study.directory / "samples.tsv",
            "--out",
            output_path,
        )
        expected = study.read_table(f"cohorts/{cohort}/predictions").set_index("sample")
        actual = read_tsv(output_path).set_index("sample").loc[expected.index]
        np.testing.assert_allclose(actual["p_case"], expected["p_case"], atol=1e-6)
        assert actual["outlier_gut"].isna().all() == (cohort == "blood")
    loaded_model, frame = load_model(model), PROTEIN.join(SHEET["age"]).loc[expected.index]
    np.testing.assert_allclose(
        loaded_model.predict({"protein": frame})["p_case"], expected["p_case"], atol=1e-6
    )
    output = run_foldwise(
        "predict", model, tables["gut"], "--out", output_path, expect_success=False
    )
    assert "`gut=FILE`" in output


def test_held_out_samples_leave_their_model_byte_identical_and_the_audit_passes(study, tmp_path):
    held_out, rng = FOLDS.index[FOLDS == 1], np.random.default_rng(0)
    taxa, sheet = TAXA.copy(), SHEET.copy()
    taxa.loc[held_out] = rng.permuted(taxa.loc[held_out], axis=1)
    sheet.loc[held_out, "y"] = rng.permutation(sheet.loc[held_out, "y"])
    protein = PROTEIN.drop(held_out[::2], errors="ignore")
    protein.loc[protein.index.isin(held_out)] *= 3
    changed = write_study(tmp_path, taxa, protein, sheet)
    changed.run()
    original_paths, changed_paths = (
        sorted(variant.output_directory.glob("folds/*/*/model.foldwise"))
        for variant in (study, changed)
    )
    is_identical = [
        a.read_bytes() == b.read_bytes() for a, b in zip(original_paths, changed_paths, strict=True)
    ]
    assert is_identical == [True, False, False]
    assert "DIFFERENT" not in run_foldwise("audit", study.output_directory, "--folds", 1)
