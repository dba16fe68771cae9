"""Few replicated units are subjects; sets, time points and gradients are not."""

import string

import numpy as np
import pytest
from designs import (
    classify_ingest_result,
    collect_findings,
    simulate_cell_lines,
    simulate_sets,
    simulate_subjects,
    simulate_time_course,
)
from processed_tables import make_check_inputs
from studies import StudyDirectory, make_outcome

from foldwise.core.messages import UserError
from foldwise.data.checks.clusters import find_tight_clusters
from foldwise.data.checks.subjects import check_repeated_subjects
from foldwise.data.outcomes.survival import SurvivalOutcome


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def classify_study(directory, table, sheet, **split):
    return classify_ingest_result(StudyDirectory.write(directory, table, sheet, split=split))


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("line_count", [4, 8])
def test_units_that_determine_a_numeric_outcome_need_a_group(tmp_path, rng, line_count, noise):
    table, sheet = simulate_cell_lines(rng, line_count, noise=noise)
    with pytest.raises(UserError, match="`group: level`"):
        collect_findings(tmp_path, table, sheet)
    assert classify_study(tmp_path, table, sheet, group="none") == "warned"
    assert classify_study(tmp_path, table, sheet, group="level") == "passed"


def test_units_that_determine_censored_survival_need_a_group(rng):
    table, sheet = simulate_cell_lines(rng, 6, 12)
    times = sheet["y"].to_numpy()
    outcome = SurvivalOutcome(np.where(rng.random(72) < 0.3, -times * rng.random(72), times))
    study = make_check_inputs(table.to_numpy(), outcome, line=sheet["level"])
    with pytest.raises(UserError, match="`group: line`"):
        check_repeated_subjects(study, None, None)


@pytest.mark.parametrize(
    ("name", "variance_fraction", "expected"),
    [("level", 0.6, "warned"), ("level", 0.1, "passed"), ("subtype", 0.6, "passed")],
)
def test_few_units_of_one_class_warn_unless_they_are_subtypes(
    tmp_path, rng, name, variance_fraction, expected
):
    table, sheet = simulate_subjects(rng, 4, 12, variance_fraction)
    assert classify_study(tmp_path, table, sheet.rename(columns={"level": name})) == expected


def test_batches_that_determine_a_numeric_outcome_warn(tmp_path, rng):
    table, sheet = simulate_cell_lines(rng, 5)
    assert classify_study(tmp_path, table, sheet.rename(columns={"level": "plate"})) == "warned"


@pytest.mark.parametrize("name", ["level", "set_id"])
@pytest.mark.parametrize(
    "set_outcomes", [["case", "control"] * 2, ["case", "control", "control"]], ids=["2+2", "1+2"]
)
def test_balanced_sets_are_not_subjects(tmp_path, rng, name, set_outcomes):
    table, sheet = simulate_sets(rng, 20, set_outcomes)
    assert classify_study(tmp_path, table, sheet.rename(columns={"level": name})) == "passed"
    assert classify_study(tmp_path, table, sheet.rename(columns={"level": "donor"})) == "stopped"


def test_one_sample_of_each_of_three_classes_is_a_subject(tmp_path, rng):
    assert classify_study(tmp_path, *simulate_sets(rng, 20, ["a", "b", "c"])) == "stopped"


@pytest.mark.parametrize(
    ("hours", "labels"),
    [
        (range(0, 48, 4), [f"{hour}h" for hour in range(0, 48, 4)]),
        (range(0, 48, 4), list(string.ascii_lowercase[:12])),
        ([0, 6, 24, 72], ["T1", "T2", "T3", "T4"]),
        (
            [0, 0.25, 0.5, 1, 2, 6, 24, 48],
            ["start", "15min", "30min", "1h", "2h", "6h", "1d", "2d"],
        ),
    ],
)
def test_time_points_are_not_subjects(tmp_path, rng, hours, labels):
    table, sheet = simulate_time_course(rng, hours, labels)
    assert classify_study(tmp_path, table, sheet) == "passed"
    assert classify_study(tmp_path, table, sheet, group="none") == "passed"


@pytest.mark.parametrize("seed", range(3))
def test_time_points_are_not_clusters_of_subjects(tmp_path, seed):
    table, sheet = simulate_time_course(np.random.default_rng(seed), range(12), range(12))
    assert classify_study(tmp_path, table, sheet[["y"]]) == "passed"


def test_a_nonlinear_signal_hides_no_subjects(tmp_path, rng):
    table, sheet = simulate_subjects(rng, 30, 3, 0.5, numeric=True)
    table += 0.3 * np.outer(((sheet["y"] - 50) / 10) ** 2, rng.normal(size=200))
    assert classify_study(tmp_path, table, sheet) == "stopped"


def test_a_continuum_is_not_cut_into_clusters(rng):
    positions, peaks = rng.uniform(0, 8, (300, 1, 2)), rng.uniform(0, 8, (400, 2))
    x = rng.normal(size=(300, 400)) + 6 * np.exp(-((positions - peaks) ** 2).sum(axis=2))
    outcome = make_outcome(np.resize(["case", "control"], 300))
    assert find_tight_clusters(make_check_inputs(x, outcome)) is None
