"""Findings are consistent from `check` to the report, and their codes are documented."""

import ast
import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.evaluation.results.summary import read_summary, write_summary

ROOT = Path(__file__).parents[2]


def read_summary_json(study):
    return json.loads((study.output_directory / "summary.json").read_text())


def read_findings_by_code(study):
    return {finding["code"]: finding for finding in read_summary_json(study)["findings"]}


def read_report_header(study):
    page = (study.output_directory / "report.html").read_text(encoding="utf-8")
    header = re.search("<header.*</header>", page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", header)).split())


def format_finding(finding):
    return f"{finding['level'].capitalize()}: {finding['text']} [{finding['code']}]"


@pytest.fixture(scope="module")
def confounded_study(tmp_path_factory):
    """Age predicts the outcome, the omics encode only the batch, and a cohort has no signal."""
    table, sheet = simulate_data(200, 20, effect=0)
    rng, is_cohort = np.random.default_rng(0), np.arange(200) >= 120
    is_case = (sheet["y"] == "case").to_numpy()
    is_second_batch = is_case ^ (np.arange(200) % 7 == 0)
    table.loc[is_second_batch & ~is_cohort, table.columns[:8]] += 2
    sheet = sheet.assign(
        age=(rng.normal(50, 5, 200) + np.where(is_cohort, 6, 12 * is_case)).round(),
        batch=np.where(is_second_batch, "b2", "b1"),
        set=np.where(is_cohort, "new", "study"),
    )
    study = StudyDirectory.write(
        tmp_path_factory.mktemp("confounded"), table, sheet, models=["lda"]
    )
    study.update(
        data=study.keys["data"] | {"where": {"set": "study"}},
        covariates=["age"],
        confounders=["batch"],
        decision={"specificity": 0.9},
        cohorts={"new": {"where": {"set": "new"}}},
    )
    return study, run_foldwise("check", study.file), study.run()


def test_check_run_summary_and_report_header_show_same_findings(confounded_study):
    study, check_output, run_output = confounded_study
    lines = [format_finding(finding) for finding in read_summary_json(study)["findings"]]
    assert sorted(re.findall("^(?:Note|Warning): .*", run_output, re.MULTILINE)) == sorted(lines)
    check_lines = re.findall("^(?:Note|Warning): .*", check_output, re.MULTILINE)
    assert any("Cohort 'new': " in line for line in check_lines) and set(check_lines) < set(lines)
    header = read_report_header(study)
    assert all(line.replace("`", "") in header for line in lines)
    assert "No check raised a warning" not in header


def test_cohort_without_signal_warns(confounded_study):
    study = confounded_study[0]
    assert study.get_metric("combined").estimate > 0.9
    assert study.get_metric("combined", cohort="new").estimate < 0.65
    for code in ("cohort-worse", "cohort-chance"):
        assert read_findings_by_code(study)[code]["level"] == "warning"
        assert read_findings_by_code(study)[code]["text"].startswith("Cohort 'new': ")


def test_covariate_does_not_mask_batch_confounding_of_omics(confounded_study):
    study = confounded_study[0]
    row = study.read_table("tables/confounders").set_index("confounder").loc["batch"]
    assert (row.verdict, row.omics_verdict) == ("related", "explains")
    assert (
        "'batch' explains most of the result of the omics"
        in read_findings_by_code(study)["confounder-explains"]["text"]
    )


def test_summary_keeps_notes_and_round_trips(confounded_study, tmp_path):
    study = confounded_study[0]
    [note] = [entry for entry in read_summary_json(study)["notes"] if "`where`" in entry["text"]]
    assert set(note) == {"level", "text", "names"}
    assert note["level"] == "info" and len(note["names"]) == 80
    write_summary(tmp_path / "again.json", read_summary(study.output_directory / "summary.json"))
    assert (tmp_path / "again.json").read_text() == (
        study.output_directory / "summary.json"
    ).read_text()


def test_single_class_batches_are_excluded_and_covariate_does_not_mask_noise(tmp_path):
    table, sheet = simulate_data(160, 10, effect=0)
    table -= table.groupby(sheet["y"]).transform("mean")  # remove chance differences too
    is_case, batch = (sheet["y"] == "case").to_numpy(), np.arange(160) // 40
    sheet = sheet.assign(
        batch=[f"b{k}" for k in np.where(batch < 2, is_case, batch)],
        age=(np.random.default_rng(0).normal(50, 5, 160) + 18 * is_case).round(),
    )
    split = {"scheme": "leave_group_out", "by": "batch"}
    options = {"split": split, "confounders": ["batch"], "covariates": ["age"], "models": ["lda"]}
    study = StudyDirectory.write(tmp_path, table, sheet, **options)
    study.run()
    assert {"folds-excluded", "omics-chance"} <= set(read_findings_by_code(study))
    assert {item["status"] for item in read_summary_json(study)["conclusions"]} == {"not_shown"}
    assert "chance" not in read_findings_by_code(study)


def test_report_handles_filter_that_runs_only_in_final_fit(tmp_path):
    """The correlation filter needs more than 20 features, and each fold lacks one of the 21."""
    table, sheet = simulate_data(24, 21, "abundance")
    folds = np.arange(24) // 8 + 1
    for fold in (1, 2, 3):
        table.iloc[folds != fold, -fold] = 0
    sheet[[]].assign(repeat1=folds).to_csv(tmp_path / "given.tsv", sep="\t")
    split = {"scheme": "given", "file": "given.tsv"}
    study = StudyDirectory.write(tmp_path, table, sheet, "abundance", split=split, models=["lda"])
    study.run()
    assert "correlation" not in set(study.read_table("tables/filters")["filter"])
    page = (study.output_directory / "report.html").read_text(encoding="utf-8")
    assert "ran in 0 of 3 folds and in the final fit" in page


def collect_finding_codes():
    """Return the literal first arguments of all calls that create a `Finding`."""
    codes = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.Call) or not node.args:
                continue
            function_name = ast.unparse(node.func).rpartition(".")[2]
            if function_name in ("Finding", "build_findings") and isinstance(
                node.args[0], ast.Constant
            ):
                codes.add(node.args[0].value)
    return codes


def test_manual_documents_exactly_the_codes_in_source():
    page = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    documented = re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)
    assert sorted(documented) == sorted(collect_finding_codes())
