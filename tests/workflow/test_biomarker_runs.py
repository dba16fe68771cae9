"""The biomarkers job, its table and its part of the report, through the real workflow."""

import numpy as np
import pytest
from operations.runs import find_executed_jobs
from studies import StudyDirectory, simulate_data


def read_page(study):
    return (study.output_directory / "report.html").read_text()


@pytest.mark.slow
def test_biomarkers_are_reported_and_reproducible_and_optional(tmp_path):
    table, sheet = simulate_data(n=80, p=20, effect=2, informative=2)
    table["<b>twin"] = table["g0001"]
    study = StudyDirectory.write(tmp_path / "first", table, sheet, models=["lasso"])
    study.run("--cores", 1)
    rows = study.read_table("tables/biomarkers")
    assert sorted(rows["feature"]) == sorted(table.columns)
    assert rows.query("q_value <= 0.1")["feature"].tolist() == ["g0000"]
    assert set(rows.query("cluster_q_value <= 0.1")["feature"]) == {"g0001", "<b>twin"}
    page = read_page(study)
    assert page.index("Biomarkers: features") < page.index("Biomarkers: clusters")
    assert page.index("Biomarkers: clusters") < page.index("top features of")
    assert "<b>twin" not in page and "spike-and-slab" in page

    reordered = StudyDirectory.write(
        tmp_path / "second", table.iloc[::-1, ::-1], sheet.iloc[::-1], models=["lasso"]
    )
    reordered.run("--cores", 2)
    first, second = (run.output_directory / "tables/biomarkers.tsv" for run in (study, reordered))
    assert first.read_bytes() == second.read_bytes()

    predictions = (study.output_directory / "predictions.tsv").read_bytes()
    executed_jobs = find_executed_jobs(study.update(biomarkers=False), StudyDirectory.run)
    assert not any(job.startswith(("fit", "final", "biomarkers")) for job in executed_jobs)
    assert (study.output_directory / "predictions.tsv").read_bytes() == predictions
    assert not first.exists() and "spike-and-slab" not in read_page(study)


@pytest.mark.slow
def test_report_says_when_there_is_no_biomarker(tmp_path):
    study = StudyDirectory.write(tmp_path, *simulate_data(effect=0), models=["lda"])
    study.run()
    assert np.all(study.read_table("tables/biomarkers")["q_value"] > 0.1)
    assert "none is shown to matter" in read_page(study)
    assert "Biomarkers: " not in read_page(study)
