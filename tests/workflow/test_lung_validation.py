"""The manual's validation, on three published lung cancer cohorts from different platforms."""

import html
import re

import pytest
import yaml
from manual import get_code_blocks
from studies import StudyDirectory

pytestmark = pytest.mark.slow

STUDY_FILE = get_code_blocks("docs/new-cohorts.md", "Validate on published cohorts")[0]
HARVARD_RIDGE_C_INDEX = 0.571
"""Of glmnet 4.1.6's Cox ridge on all of Michigan, with each cohort standardised on its own."""


def switch_to_probes(text):
    """Return the study file for Michigan's probes, whose sheet has other column names."""
    for old, new in (
        (
            "table: michigan.tsv.gz",
            "table: michigan-probes.tsv.gz\n  mapping: probe-to-unigene.tsv",
        ),
        ("michigan-samples.tsv", "michigan-probes-samples.tsv"),
        ("TIME..months.", "os"),
        ("death", "status"),
    ):
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module", params=["genes", "probes"])
def lung_study(request, shared, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lung")
    for path in (shared / "data" / "validation" / "lung-three-platforms").iterdir():
        (directory / path.name).symlink_to(path)
    text = STUDY_FILE if request.param == "genes" else switch_to_probes(STUDY_FILE)
    assert len(text.splitlines()) < 30
    study = StudyDirectory(directory, yaml.safe_load(text))
    study.file.write_text(text)
    study.run()
    return study


def test_the_adapted_omics_matches_the_reference_ridge_in_harvard(lung_study):
    c_index = lung_study.get_metric("adapted", "c_index", "harvard")
    assert c_index.n == 125
    assert c_index.estimate >= HARVARD_RIDGE_C_INDEX - 0.02


def test_stanfords_log_ratios_are_scored_after_adaptation(lung_study):
    c_index = lung_study.get_metric("adapted", "c_index", "stanford")
    assert c_index.n == 22
    assert c_index.lower < 0.646 < c_index.upper  # the reference ridge


def test_adapted_models_divide_harvard_into_three_risk_groups(lung_study):
    rows = lung_study.read_table("tables/risk_groups").query("cohort == 'harvard'")
    group_counts = rows.groupby("model")["risk_group"].nunique()
    assert group_counts["ensemble"] < 3
    assert group_counts["adapted"] == group_counts["adapted_panel5"] == 3


@pytest.mark.parametrize(("cohort", "expected"), [("harvard", 0.675), ("stanford", 0.682)])
def test_the_stage_has_its_reference_index_and_is_not_beaten(lung_study, cohort, expected):
    """The sheet of Michigan's probes has no stage, so there only the cohorts compare with it."""
    estimate = lung_study.get_metric("stage", "c_index", cohort).estimate
    assert estimate == pytest.approx(expected, abs=5e-4)
    page = html.unescape((lung_study.output_directory / "report.html").read_text())
    text = re.search(f'data-id="adds_to:stage:{cohort}">(.*?)</li>', page)[1]
    assert "is not shown to add to 'stage'" in text and "It does not beat" in text
