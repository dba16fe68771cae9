"""Batch correction and site adaptation through the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from shifts import add_site_effects, simulate_population
from sparse_batches import simulate_tied_table
from studies import StudyDirectory, read_tsv, run_foldwise

from foldwise import load_model

pytestmark = pytest.mark.slow


def write_cohort(directory, name, table, sheet):
    table.T.to_csv(directory / f"{name}.tsv", sep="\t")
    sheet.to_csv(directory / f"{name}-samples.tsv", sep="\t")
    return {"table": f"{name}.tsv", "samples": f"{name}-samples.tsv"}


@pytest.fixture(scope="module")
def site_study(tmp_path_factory):
    """Three held-out sites, one shifted cohort, and one cohort that is not log-transformed."""
    directory, rng = tmp_path_factory.mktemp("sites"), np.random.default_rng(0)
    site = np.arange(200) // 40
    table, sheet = simulate_population(rng, np.arange(200) % 2 == 1, 1.5, 60)
    table = add_site_effects(rng, table, site, 0.5) + rng.uniform(7, 11, 60)
    table.iloc[site == 3, :10] += 4
    sheet["site"] = np.array(list("abcde"))[site]
    sheet["mouse"] = np.arange(200) // 4 * 2 + np.arange(200) % 2
    cohorts = {
        "shifted": write_cohort(directory, "shifted", table[site == 3], sheet[site == 3]),
        "raw": write_cohort(directory, "raw", 2 ** table[site == 4], sheet[site == 4]),
    }
    split = {"scheme": "leave_group_out", "by": "site", "group": "mouse"}
    study = StudyDirectory.write(directory, table[:120], sheet[:120], split=split, batch="site")
    study.update(cohorts=cohorts).run()
    return study


def test_sites_and_cohorts_are_scored_by_frozen_and_adapted_models(site_study):
    assert (
        json.loads((site_study.output_directory / "summary.json").read_text())["headline"]
        == "ensemble"
    )
    assert site_study.get_metric("adapted", subset="a").estimate > 0.9
    assert site_study.get_metric("ensemble", "balanced_accuracy", "shifted").estimate < 0.65
    assert site_study.get_metric("adapted", "balanced_accuracy", "shifted").estimate > 0.85
    assert site_study.get_metric("adapted", cohort="shifted", subset="per subject")["n"] == 20
    sites = site_study.read_table("tables/sites").query("model == 'adapted'").set_index("site")
    assert sites["transfers"]["shifted"] == "after adapting"
    # All sites rank well once adapted, so calibration decides.
    is_calibrated = (sites["predicted"] - sites["observed"]).abs() <= 0.125
    assert list(sites["transfers"] != "not shown") == list(is_calibrated)
    assert "only after adaptation" in (site_study.output_directory / "report.html").read_text(
        encoding="utf-8"
    )


def test_a_cohort_on_another_scale_is_only_adapted(site_study):
    metrics = site_study.read_table("metrics")
    assert set(metrics["model"][metrics["cohort"] == "raw"]) == {
        "adapted",
        "adapted_knn",
        "adapted_lasso",
        "adapted_linear",
        "baseline",
    }
    assert site_study.get_metric("adapted", "balanced_accuracy", "raw").estimate > 0.85
    page = " ".join(
        (site_study.output_directory / "report.html").read_text(encoding="utf-8").split()
    )
    assert "applied unchanged to 1 external cohort (shifted)" in page
    assert "1 cohort on another scale (raw)" in page
    assert "[cohort-other-scale]" in run_foldwise("check", site_study.file)


def test_the_audit_passes_with_batches(site_study):
    assert "FAIL" not in run_foldwise("audit", site_study.output_directory, "--folds", 1)


def test_adapt_command_without_labels_reproduces_workflow_predictions(site_study, tmp_path):
    model, table = (
        site_study.output_directory / "model.foldwise",
        site_study.directory / "shifted.tsv",
    )
    assert "foldwise adapt" in run_foldwise(
        "predict", model, table, "--out", tmp_path / "frozen.tsv"
    )
    run_foldwise("adapt", model, table, "--out", tmp_path / "site.foldwise")
    run_foldwise("predict", tmp_path / "site.foldwise", table, "--out", tmp_path / "scored.tsv")
    rows = site_study.read_table("tables/cohort_predictions")
    rows = rows[(rows["cohort"] == "shifted") & (rows["model"] == "adapted")]
    actual = read_tsv(tmp_path / "scored.tsv")["p_case"]
    np.testing.assert_allclose(actual, rows["p_case"], atol=1e-5)
    assert load_model(tmp_path / "site.foldwise").model.adaptation.source == "shifted.tsv"
    second_output = run_foldwise(
        "adapt", model, table, "--out", tmp_path / "site.foldwise", expect_success=False
    )
    assert "exists already" in second_output


def test_adapt_accepts_labels_for_controls_only(site_study, tmp_path):
    sheet = pd.read_csv(site_study.directory / "shifted-samples.tsv", sep="\t")
    sheet[sheet["y"] == "control"].to_csv(tmp_path / "controls.csv", index=False)
    files = site_study.output_directory / "model.foldwise", site_study.directory / "shifted.tsv"
    output = run_foldwise(
        "adapt", *files, "--samples", tmp_path / "controls.csv", "--out", tmp_path / "m"
    )
    assert "Adapted to 40 samples, 20 labelled" in output
    assert "adapted without it" in output
    labels = site_study.directory / "shifted-samples.tsv"
    run_foldwise(
        "predict", tmp_path / "m", files[1], "--samples", labels, "--out", tmp_path / "p.tsv"
    )
    scored = read_tsv(tmp_path / "p.tsv")
    assert list(scored["left_out"] == "in the reference") == list(scored["truth"] == "control")


def test_training_samples_cannot_calibrate_or_test_an_adapted_model(site_study, tmp_path):
    files = site_study.directory / "table.tsv", "--samples", site_study.directory / "samples.tsv"
    output = run_foldwise(
        "adapt",
        site_study.output_directory / "model.foldwise",
        *files,
        "--out",
        tmp_path / "m",
        expect_success=False,
    )
    assert "are in the training set" in output


def test_batch_column_name_ignores_whitespace_differences(tmp_path):
    table, sheet = simulate_population(np.random.default_rng(0), np.arange(40) % 2 == 1, 1, 20)
    sheet["Seq run"] = np.arange(40) // 20
    study = StudyDirectory.write(tmp_path, table, sheet, batch="seq  run", models=["lda"])
    study.run()
    assert list(study.read_table("tables/confounders")["source"]).count("listed") == 1


def test_aligning_sparse_noise_creates_no_signal(tmp_path):
    table, sheet = simulate_tied_table(0, "taxa", 240)
    keys = {"batch": "run", "models": ["rank_kernel"], "panel": [3]}
    study = StudyDirectory.write(tmp_path, table, sheet, "abundance", **keys)
    study.run()
    assert study.get_metric("rank_kernel").estimate == pytest.approx(0.5, abs=0.1)


def test_batches_confounded_with_outcome_are_reported(tmp_path):
    table, sheet = simulate_population(np.random.default_rng(0), np.arange(40) % 2 == 1, 1, 20)
    study = StudyDirectory.write(tmp_path, table, sheet.assign(run=np.arange(40) % 4), batch="run")
    assert "[batch-inseparable]" in run_foldwise("check", study.file)
    assert "'run'" in run_foldwise("check", study.update(batch="rum").file, expect_success=False)
