"""Detection of repeated subjects during ingest. benchmarks/subjects.py measures error rates."""

import numpy as np
import pandas as pd
import pytest
from designs import (
    KINDS,
    classify_ingest_result,
    collect_findings,
    collect_ingest_findings,
    simulate_batches,
    simulate_clusters,
    simulate_subjects,
)
from studies import StudyDirectory, simulate_data

from foldwise.core.messages import UserError
from foldwise.data.checks.duplicates import find_near_duplicates


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def verdict_getter(tmp_path):
    def get_verdict(table, sheet, kind="continuous", **split):
        return classify_ingest_result(
            StudyDirectory.write(tmp_path, table, sheet, kind, split=split)
        )

    return get_verdict


def get_finding(findings, code):
    (match,) = [finding for finding in findings if finding.code == code]
    return match


@pytest.mark.parametrize(
    ("column", "cells", "is_rejected"),
    [
        ("Patient ID", "1 1 2 2 3 3 4 4 5 5 6 6", True),
        ("subject", "P1 P2 P3 P4 P5 P6 P7 P8 P9 P10 P11 p1", True),
        ("source", "D1 D1 D2 D2 D3 D3 D4 D4 D5 D5 D6 D6".replace("D", "donor"), True),
        ("patient", "TODO " * 12, False),
        ("patient", "P1 P2 P3 P4 P5 P6 P7 P8 P9 TODO TODO TODO", False),
        ("patient", "yes no " * 6, False),
        ("plate_id", "P1 P1 P2 P2 P3 P3 P4 P4 P5 P5 P6 P6", False),
        ("age", "31 31 42 42 53 53 64 64 75 75 86 86", False),
    ],
)
def test_a_subject_column_name_stops_a_study_regardless_of_profiles(
    verdict_getter, column, cells, is_rejected
):
    table, sheet = simulate_data(12)
    sheet[column] = cells.split()
    assert verdict_getter(table, sheet) == ("stopped" if is_rejected else "passed")
    assert verdict_getter(table, sheet, group="None") == "passed"


def test_samples_of_one_tcga_patient_stop_a_study(verdict_getter):
    table, sheet = simulate_data(12)
    table.index = sheet.index = [f"TCGA-AB-00{max(i, 1):02}-{i:02}A" for i in range(12)]
    assert verdict_getter(table, sheet) == "stopped"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("level_count", "samples_per_level", "variance_fraction"),
    [(10, 2, 0.6), (40, 3, 0.2), (10, 70, 0.03)],
)
def test_subjects_are_detected_by_similarity(
    tmp_path, rng, kind, level_count, samples_per_level, variance_fraction
):
    table, sheet = simulate_subjects(
        rng, level_count, samples_per_level, variance_fraction, kind=kind, p=100
    )
    with pytest.raises(UserError, match="Set `group: level` under `split`"):
        collect_findings(tmp_path, table, sheet, kind)


def test_a_grouped_study_has_no_finding_and_group_none_has_a_warning(tmp_path, rng):
    table, sheet = simulate_subjects(rng, 24, 3, 0.7)
    sheet["age"] = np.repeat(np.arange(24) // 2 + 40, 3)
    assert collect_findings(tmp_path, table, sheet, split={"group": "Level"}) == []
    findings = collect_findings(tmp_path, table, sheet, split={"group": "none"})
    assert "`group: level`" in get_finding(findings, "subjects-divided").text


def test_single_outcome_levels_without_similarity_pass(verdict_getter, rng):
    assert verdict_getter(*simulate_subjects(rng, 20, 4, variance_fraction=0)) == "passed"


def test_subjects_that_differ_in_a_few_features_are_detected(verdict_getter, rng):
    assert verdict_getter(*simulate_subjects(rng, 20, 3, 0.9, p=2000, affected=0.003)) == "stopped"


def test_subjects_are_detected_despite_stronger_sample_level_factors(verdict_getter, rng):
    assert verdict_getter(*simulate_subjects(rng, 20, 2, 0.2, factors=5)) == "stopped"


def test_numeric_codes_missing_cells_and_a_numeric_outcome_hide_no_subjects(verdict_getter, rng):
    table, sheet = simulate_subjects(rng, 16, 4, 0.4, numeric=True)
    sheet["level"] = sheet["level"].str[1:].astype(int) * 37.0 + 1000
    sheet.iloc[::9, 1] = np.nan
    assert verdict_getter(table.mask(rng.random(table.shape) < 0.2), sheet) == "stopped"


def test_time_points_of_a_numeric_outcome_are_not_subjects(verdict_getter, rng):
    day = np.repeat(np.arange(15), 6)
    table, sheet = simulate_clusters(rng, day, day.astype(float), variance_fraction=0)
    table += np.outer(np.log1p(day), rng.normal(size=table.shape[1]))
    assert verdict_getter(table, sheet) == "passed"


def test_a_few_repeated_subjects_among_singletons_are_detected(verdict_getter, rng):
    assert verdict_getter(*simulate_subjects(rng, 60, [2] * 7 + [1] * 53, 0.6)) == "stopped"


def test_visits_nested_in_subjects_stop_a_study(verdict_getter, rng):
    table, sheet = simulate_subjects(rng, 10, 12, 0.2)
    sheet["level"] += [f"-visit{number // 3 % 4}" for number in range(120)]
    assert verdict_getter(table, sheet) == "stopped"


def test_numbered_subjects_are_detected_within_stronger_batches(verdict_getter, rng):
    table, sheet = simulate_subjects(rng, 24, 3, 0.3)
    table += rng.normal(size=(3, 200))[np.arange(72) // 24]
    assert verdict_getter(table, sheet.assign(level=np.arange(72) // 3)) == "stopped"


def test_pairs_are_detected(verdict_getter, rng):
    pairs = simulate_clusters(rng, np.arange(30) // 2, np.resize(["case", "control"], 30), 0.4)
    assert verdict_getter(*pairs) == "stopped"


@pytest.mark.parametrize("id_format", ["{subject}_rep{n}", "x.{subject}.{n}", "AACG{n}T-{subject}"])
def test_subjects_are_detected_in_a_part_of_the_ids(tmp_path, rng, id_format):
    table, sheet = simulate_subjects(rng, 12, 3, 0.4)
    numbers = enumerate(sheet.pop("level").str[1:])
    table.index = sheet.index = [
        id_format.format(subject=subject, n=index) for index, subject in numbers
    ]
    with pytest.raises(UserError, match=r"a part of the sample ids .* Add a column"):
        collect_findings(tmp_path, table, sheet)


@pytest.mark.parametrize("name", ["orig.ident", "BioReplicate", "characteristics[individual]"])
def test_a_subject_like_name_lowers_the_required_subject_count(verdict_getter, rng, name):
    table, sheet = simulate_subjects(rng, 6, 20, 0.2)
    assert verdict_getter(table, sheet.rename(columns={"level": name})) == "stopped"


def test_a_group_that_divides_subjects_is_stopped(tmp_path, rng):
    table, sheet = simulate_subjects(rng, 12, 4, 0.5)
    sheet = sheet.assign(visit=np.arange(48) // 2, tray=np.arange(48) % 8)
    for group in ("visit", "tray"):
        with pytest.raises(UserError, match=f"'{group}' does not keep .* `group: level`"):
            collect_findings(tmp_path, table, sheet, split={"group": group})


def test_one_of_two_crossed_columns_can_be_the_group(verdict_getter, rng):
    cell_kind, donor = np.arange(240) % 12, np.arange(240) // 24
    table, sheet = simulate_clusters(
        rng, cell_kind, np.where(cell_kind < 6, "case", "control"), 0.3
    )
    table += 0.5 * rng.normal(size=(10, 200))[donor]
    sheet["donor"] = donor
    assert verdict_getter(table, sheet, group="level") == "stopped"
    assert verdict_getter(table, sheet, group="donor") == "warned"
    assert (
        verdict_getter(table, sheet.rename(columns={"level": "cell_type"}), group="donor")
        == "passed"
    )


@pytest.mark.parametrize(
    ("level_count", "sample_count"), [(2, 40), (6, 60), (10, 40), (10, 150), (25, 200)]
)
def test_batches_are_not_subjects(verdict_getter, rng, level_count, sample_count):
    assert (
        verdict_getter(
            *simulate_batches(rng, level_count, sample_count, 0.8, imbalance=0.3, effect=1)
        )
        == "passed"
    )


@pytest.mark.parametrize(
    ("name", "level_count", "subject_codes"),
    [("level", 6, ["subjects-divided"]), ("batch", 10, [])],
)
def test_batches_of_one_class_are_a_confounder(tmp_path, rng, name, level_count, subject_codes):
    table, sheet = simulate_subjects(rng, level_count, 8, 0.5)
    findings = collect_findings(tmp_path, table, sheet.rename(columns={"level": name}))
    assert [(finding.code, finding.level) for finding in findings] == [
        (code, "warning") for code in [*subject_codes, "column-separates-outcome"]
    ]


def test_ages_that_differ_by_cohort_are_not_subjects(verdict_getter, rng):
    cohort = np.arange(120) // 40
    table, sheet = simulate_clusters(rng, cohort, np.resize(["case", "control"], 120), 0.5)
    assert verdict_getter(
        table, sheet.assign(level=20 + 15 * cohort + rng.integers(15, size=120))
    ) == ("passed")


def test_the_units_that_are_held_out_in_turn_need_no_group(verdict_getter, rng):
    assert (
        verdict_getter(*simulate_subjects(rng, 12, 5, 0.5), scheme="leave_group_out", by="level")
        == "passed"
    )


@pytest.mark.parametrize(
    ("level_count", "samples_per_level", "variance_fraction"),
    [(15, 3, 0.8), (10, 30, 0.5), (6, 20, 0.6)],
)
def test_clusters_that_no_column_explains_are_counted(
    tmp_path, rng, level_count, samples_per_level, variance_fraction
):
    table, sheet = simulate_subjects(rng, level_count, samples_per_level, variance_fraction)
    finding = get_finding(collect_findings(tmp_path, table, sheet[["y"]]), "tight-clusters")
    assert (
        f"{level_count} independent units instead of {level_count * samples_per_level}"
        in finding.text
    )
    assert (finding.level, len(finding.names)) == ("warning", level_count)


def test_clusters_with_both_classes_are_batches(verdict_getter, rng):
    table, sheet = simulate_batches(rng, 8, 120, 0.8)
    assert verdict_getter(table, sheet[["y"]]) == "passed"


def test_classes_are_not_clusters_of_subjects(verdict_getter):
    assert (
        verdict_getter(*simulate_data(120, 200, classes=12, effect=4, informative=15)) == "passed"
    )


def test_the_order_of_rows_and_columns_changes_no_finding(tmp_path, rng):
    table, sheet = simulate_subjects(rng, 12, 60, 0.5, p=60)
    sheet["twin"] = "t" + sheet["level"]
    split = {"group": "none"}
    first = collect_findings(tmp_path, table, sheet, split=split)
    assert "subjects-divided" in [finding.code for finding in first]
    assert (
        collect_findings(tmp_path, table.iloc[::-1, ::-1], sheet.iloc[::-1, ::-1], split=split)
        == first
    )


def test_pairs_survive_the_subsample_of_a_large_study(verdict_getter, rng):
    assert verdict_getter(*simulate_subjects(rng, 1500, 2, 0.5, p=30)) == "stopped"


def test_public_subjects_are_detected_under_another_name(shared, tmp_path):
    directory = shared / "data" / "mars-ibs"
    sheet = pd.read_csv(directory / "samples.tsv", sep="\t", dtype=str)
    sheet["xq"] = pd.factorize(sheet.pop("subject"))[0]
    sheet.to_csv(tmp_path / "samples.tsv", sep="\t", index=False)
    data = {"table": str(next(directory.glob("matrix.*"))), "samples": "samples.tsv"}
    keys = {
        "data": data | {"kind": "abundance"},
        "outcome": {"column": "status", "positive": "IBS"},
    }
    with pytest.raises(UserError, match="`group: xq`"):
        collect_ingest_findings(StudyDirectory(tmp_path, keys).update())
    assert (
        classify_ingest_result(StudyDirectory(tmp_path, keys).update(split={"group": "xq"}))
        == "passed"
    )


def test_near_duplicates_are_detected_among_many_samples(rng):
    x = rng.normal(size=(4200, 30)).astype(np.float32)
    x[-20:] = x[:20] + rng.normal(0, 0.01, (20, 30))
    pairs = find_near_duplicates(x, np.arange(4200), "continuous")
    assert pairs == [(row, 4180 + row) for row in range(20)]
