"""Test that the supplement has the report's results and no sample or subject ID."""

import base64
import gzip
import html
import re
from dataclasses import replace

import pandas as pd
import pytest
from studies import read_tsv

from foldwise.core.findings import Finding
from foldwise.report import page
from foldwise.report.elements import Table

SAMPLE_ID = r"\bs\d{3}\b"


def read_full_text(file):
    """Return the page's source with embedded downloads decompressed and PNG data removed."""
    text = re.sub(r'data:image/png;base64,[^"]*', "", file.read_text(encoding="utf-8"))

    def decompress(match):
        return gzip.decompress(base64.b64decode(match[1])).decode()

    return html.unescape(re.sub(r'data-packed="([^"]*)"', decompress, text))


def test_the_report_names_samples_and_the_supplement_none(any_study):
    report, supplement = map(read_full_text, (any_study.page, any_study.supplement))
    assert re.search(SAMPLE_ID, report) and "For the analyst" in report
    assert not re.findall(SAMPLE_ID, supplement)
    assert (
        str(any_study.output_directory.parent) not in supplement and "table.tsv" not in supplement
    )


def test_the_supplement_has_every_section_and_figure_but_no_table_of_samples(any_study):
    report, supplement = map(read_full_text, (any_study.page, any_study.supplement))
    sections, figures = "<h2>(.*)</h2>", 'id="figure-(.*?)"'
    assert re.findall(sections, supplement) == [
        *re.findall(sections, report),
        "TRIPOD+AI checklist",
    ]
    assert re.findall(figures, supplement) == re.findall(figures, report)
    for table in (any_study.output_directory / "figures").glob("*.tsv"):
        assert (f'data-save="{table.name}"' in supplement) == ("sample" not in read_tsv(table))


def test_figure_tables_have_the_original_sample_ids(study_run):
    study = study_run("regression")
    plotted = read_tsv(study.output_directory / "figures/predicted-observed.tsv").set_index(
        "sample"
    )["truth"]
    outcomes = read_tsv(study.output_directory / "tables/samples.tsv").set_index("sample")[
        "outcome"
    ]
    assert plotted.to_dict() == outcomes.to_dict()


def test_a_section_that_dumps_all_results_exposes_no_sample_or_group_id(
    study_run, report_writer, monkeypatch
):
    def dump_results(results):
        yield str(results.summary)
        for name, table in results.tables.items():
            yield Table(name, "", list(table), table.head(50).map(str).to_numpy().tolist())

    monkeypatch.setattr(page, "SECTIONS", {"Everything": dump_results})
    summary, tables = study_run("regression").read_report_inputs()
    tables["samples"]["group"] = "subject-" + pd.Series(tables["samples"]["sample"]).str[1:]
    findings = [
        Finding("new-check", "warning", "Look at s001 and 'subject-002'", ["gone-1"]),
        Finding("subjects-divided", "warning", "It repeats 'donor-7'."),
    ]
    checksums = [["s003.counts.txt", "0" * 64]]
    written = report_writer(replace(summary, study_findings=findings, checksums=checksums), tables)
    ids = rf"{SAMPLE_ID}|subject-\d+|gone-1|donor-7"
    assert {"s001", "gone-1", "donor-7"} <= set(re.findall(ids, read_full_text(written.page)))
    supplement = read_full_text(written.supplement)
    assert not re.findall(ids, supplement)
    assert "[new-check]" in supplement and "repeats of the same subjects" in supplement


def test_held_out_units_are_named_unless_they_are_the_groups(study_run, report_writer):
    study = study_run("regression")
    assert "Bergen" in read_full_text(study.supplement)
    summary, tables = study.read_report_inputs()
    summary.study.values["split"]["group"] = "centre"
    written = report_writer(summary, tables)
    assert "Bergen" in read_full_text(written.page)
    supplement = read_full_text(written.supplement)
    assert not re.findall("|".join(summary.units), supplement) and "no. 2 (n = 20)" in supplement


@pytest.mark.parametrize(
    ("name", "item", "expected"),
    [
        ("two_classes", "20a", "We excluded 24 samples"),
        ("two_classes", "4", "2 external cohorts"),
        ("regression", "13", "Does not apply"),
        ("regression", "12d", "examined by centre"),
        ("one_feature", "26", "warned of: chance"),
        ("one_feature", "17", "<td>—</td><td>The approving body"),
    ],
)
def test_the_checklist_has_27_items_with_answers_from_the_analysis(study_run, name, item, expected):
    checklist = study_run(name).supplement.read_text(encoding="utf-8").partition("<h2>TRIPOD")[2]
    rows = dict(re.findall(r"<tr><td>(\w+)</td>(.*?)</tr>", checklist, re.DOTALL))
    assert {int(number.rstrip("abcdefg")) for number in rows} == set(range(1, 28))
    assert expected in rows[item]


def test_inclusion_criteria_are_reported_unless_they_may_be_ids(study_run, report_writer):
    summary, tables = study_run("one_feature").read_report_inputs()
    criteria = {"tissue": ["colon", "ileum"], "tube": ["s001"], "patient": ["donor-7"]}
    summary.study.values["where"] = [criteria]
    supplement = read_full_text(report_writer(summary, tables).supplement)
    assert "included if tissue is colon or ileum, tube is among 1 listed value" in supplement
    assert not re.findall("s001|donor-7", supplement)
