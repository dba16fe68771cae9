"""A run's model, sent to another site without its training data file."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from exported_files import run_r_script
from studies import StudyDirectory, read_tsv, simulate_data

from foldwise.cli import main


@pytest.mark.slow
def test_the_model_file_alone_predicts_adapts_and_exports(tmp_path, capsys, monkeypatch):
    table, sheet = simulate_data(80, 30, "counts")
    sheet = sheet.assign(age=40 + np.arange(80) % 23, patient=[f"P-{k // 2}" for k in range(80)])
    study = StudyDirectory.write(
        tmp_path / "study", table[:50], sheet[:50], "counts", covariates=["age"], panel=[3]
    )
    study.update(split=study.keys["split"] | {"group": "patient"}).run()
    assert study.get_metric("linear").estimate > 0.8
    assert study.get_metric("panel3+covariates").estimate > 0.8
    site = StudyDirectory.write(tmp_path / "site", table[50:], sheet[50:], "counts")
    shutil.copy(study.output_directory / "model.foldwise", site.directory)
    monkeypatch.chdir(site.directory)
    assert b"P-1" not in (site.directory / "model.foldwise").read_bytes()

    def predict(path, *options):
        inputs = ["table.tsv", "--samples", "samples.tsv", "--out", "scored.tsv"]
        if main(["predict", str(path), *inputs, *options]):
            return capsys.readouterr().err
        return read_tsv("scored.tsv")["p_case"]

    error = predict("model.foldwise")
    assert all(text in error for text in ("'combined'", "model.training_data", "--model linear"))
    for name in ("linear", "lasso", "panel3+covariates"):
        expected = predict(study.output_directory / "model.foldwise", "--model", name)
        np.testing.assert_allclose(predict("model.foldwise", "--model", name), expected, 1e-12)

    assert (
        main(
            [
                "adapt",
                "model.foldwise",
                "table.tsv",
                "--samples",
                "samples.tsv",
                "--out",
                "a.foldwise",
            ]
        )
        == 0
    )
    assert "adapted without" in predict("a.foldwise")
    expected = predict("a.foldwise", "--model", "linear+covariates")
    assert main(["export", "a.foldwise", "--model", "linear+covariates", "--out", "a.R"]) == 0
    process = run_r_script(site.directory / "a.R", {"omics": table[50:]}, sheet[50:])
    actual = pd.read_csv(io.StringIO(process.stdout))["p_case"]
    np.testing.assert_allclose(actual, expected, atol=1e-6, rtol=0)
