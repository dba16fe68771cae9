"""Parsing of times and events in sample sheets, and detection of common mistakes."""

import numpy as np
import pandas as pd
import pytest
from follow_up import OUTCOME, simulate_survival
from studies import StudyDirectory, run_foldwise

from foldwise.cli import main
from foldwise.config import schema
from foldwise.config.load import validate_section
from foldwise.core.messages import UserError
from foldwise.data.checks.endpoints import find_endpoints
from foldwise.data.ingest.build_samples import build_samples
from foldwise.data.outcomes.horizons import choose_default_horizons
from foldwise.io.join.dataset import read_dataset

TABLE, SHEET = simulate_survival(60, 8)
DEAD, MONTHS = (SHEET["y"] == "dead").to_numpy(), SHEET["months"].to_numpy()
RELAPSED = DEAD | (np.arange(60) % 3 == 0)
PORTAL_COLUMNS = {
    "OS_STATUS": np.where(DEAD, "1:DECEASED", "0:LIVING"),
    "OS_MONTHS": MONTHS,
    "DFS_STATUS": RELAPSED.astype(int),
    "DFS_MONTHS": (MONTHS * np.linspace(0.5, 1, 60)).round(1),
}
OVERALL_SURVIVAL = {"column": "OS_STATUS", "time": "OS_MONTHS", "positive": 1}


def ingest_columns(directory, columns, outcome, table=TABLE, csv_options=None, **keys):
    table.to_csv(directory / "table.tsv", sep="\t")
    pd.DataFrame(columns, TABLE.index).to_csv(directory / "sheet.csv", **(csv_options or {}))
    files = {"table": str(directory / "table.tsv"), "samples": str(directory / "sheet.csv")}
    keys = {"data": files | {"kind": "continuous"}, "outcome": outcome} | keys
    study = validate_section(schema.StudyConfig, keys, "study")
    return build_samples(read_dataset(study), study)


def ingest_status(
    directory, status, positive, column="status", time=MONTHS, csv_options=None, **keys
):
    outcome = {"column": column, "time": "time", "positive": positive} | keys
    return ingest_columns(
        directory, {column: status, "time": time}, outcome, csv_options=csv_options
    )


def list_warning_codes(ingested):
    return [finding.code for finding in ingested.findings if finding.level == "warning"]


@pytest.mark.parametrize(
    ("event", "censored", "positive"),
    [
        ("1:DECEASED", "0:LIVING", "1:DECEASED"),
        ("1:DECEASED", "0:LIVING", 1),
        ("1:DECEASED", "0:LIVING", "deceased"),
        ("Dead ", "alive", "dead"),
        ("TRUE", "FALSE", True),
        ("TRUE", "FALSE", 1),
        (1.0, 0.0, 1),
        (2, 1, 2),
        ("1E+00", "0E+00", 1),
    ],
)
def test_common_event_encodings_are_parsed(tmp_path, event, censored, positive):
    csv_options = {"sep": ";", "decimal": ","}
    ingested = ingest_status(
        tmp_path, np.where(DEAD, event, censored), positive, csv_options=csv_options
    )
    assert np.array_equal(ingested.samples.outcome.events, DEAD)
    assert np.array_equal(ingested.samples.outcome.times, MONTHS)
    assert list_warning_codes(ingested) == []


def test_times_of_zero_are_kept_and_missing_ones_counted(tmp_path):
    status, time = DEAD.astype(int).astype(object), (MONTHS + 1).astype(object)
    status[:3], time[:5] = [0, 1, "NA"], [0, 0, 4, "", "[Not Available]"]
    ingested = ingest_status(tmp_path, status, 1, time=time)
    assert ingested.samples.outcome.labels[:2].tolist() == ["0+", "0"]
    assert len(ingested.samples) == 57
    messages = " ".join(map(str, ingested.findings))
    for part in ("1 sample with no usable status", "2 samples with no time", "which are kept: 2"):
        assert part in messages


@pytest.mark.parametrize(
    ("status", "positive", "keys", "message"),
    [
        (SHEET["y"], None, {}, "outcome.positive: is required.*'dead'"),
        (SHEET["y"], "deceased", {}, "no sample has status 'deceased'"),
        (np.arange(60) % 3, 2, {}, "besides the event, 'status' contains '0', '1'"),
        (DEAD, 1, {"time": MONTHS - 1}, "expected a non-negative time"),
        (DEAD, 1, {"time": np.where(DEAD, MONTHS, np.nan)}, "of the 14 censored samples"),
        (DEAD, 1, {"horizons": [1825]}, "1825 is outside the follow-up"),
    ],
)
def test_ambiguous_or_invalid_survival_columns_are_rejected(
    tmp_path, status, positive, keys, message
):
    with pytest.raises(UserError, match=message):
        ingest_status(tmp_path, status, positive, **keys)


@pytest.mark.parametrize(
    ("column", "event_label", "other_label", "should_warn"),
    [
        ("status", "0:LIVING", "1:DECEASED", True),
        ("status", "Alive", "Dead", True),
        ("status", "no relapse", "relapse", True),
        ("status", "DiseaseFree", "Recurred", True),
        ("status", "FALSE", "TRUE", True),
        ("status", "1", "2", True),
        ("censored", "1", "0", True),
        ("censored", "0", "1", False),
        ("status", "nodal relapse", "none", False),
    ],
)
def test_an_event_label_that_usually_means_censored_warns(
    tmp_path, column, event_label, other_label, should_warn
):
    ingested = ingest_status(
        tmp_path, np.where(DEAD, event_label, other_label), event_label, column
    )
    assert list_warning_codes(ingested) == ["event-label-doubtful"] * should_warn
    assert np.array_equal(ingested.samples.outcome.events, DEAD)


@pytest.mark.parametrize(
    ("outcome", "keys", "expected"),
    [
        (OVERALL_SURVIVAL, {}, []),
        ({"column": "os_status", "positive": "1:DECEASED"}, {}, ["censoring-ignored"]),
        ({"column": "OS_MONTHS", "task": "regression"}, {}, ["censoring-ignored"]),
        (OVERALL_SURVIVAL | {"time": "DFS_MONTHS"}, {}, ["endpoint-mismatched"]),
        (OVERALL_SURVIVAL, {"covariates": ["dfs_months"]}, ["endpoint-as-input"]),
    ],
)
def test_a_misused_endpoint_is_a_warning(tmp_path, outcome, keys, expected):
    assert list_warning_codes(ingest_columns(tmp_path, PORTAL_COLUMNS, outcome, **keys)) == expected


def test_an_endpoint_among_the_features_is_a_warning(tmp_path):
    names = ["albumin", "crp", "tumour_size", "nodes", "ldh", "platelets", "TIMELESS", "OS9"]
    table = TABLE.set_axis(names, axis=1).assign(relapse=RELAPSED * 1, relapse_weeks=MONTHS * 3)
    ingested = ingest_columns(tmp_path, PORTAL_COLUMNS, OVERALL_SURVIVAL, table)
    [warning] = [finding for finding in ingested.findings if finding.code == "endpoint-as-input"]
    assert ": 'relapse', 'relapse_weeks'." in warning.text


@pytest.mark.parametrize(
    ("time", "status", "states", "is_endpoint"),
    [
        ("time", "status", "12", True),
        ("futime", "fustat", "012", True),
        ("OS.time", "OS", ["1,0", "0,0"], True),
        ("t.rfs", "e.rfs", "01", True),
        ("days_to_relapse", "event", "01", True),
        ("survival_days", "censored", "yn", True),
        ("months", "status", ["dead", "alive"], True),
        ("follow up (months)", "vital_status", ["Dead", "Alive"] * 5 + ["unknown"], True),
        ("overall survival (months):ch1", "event (death, any cause):ch1", ["death", "no"], True),
        ("disease_duration_years", "disease_status", "01", False),
        ("day", "status", "01", False),
        ("gestational_weeks", "status", "01", False),
        ("day", "adverse_event", "01", False),
        ("time", "er_status", "01", False),
        ("time", "status", ["case", "control"], False),
    ],
)
def test_endpoints_are_distinguished_from_similar_columns(time, status, states, is_endpoint):
    times = [str(months).replace(".", ",") for months in MONTHS[1:]] + ["-1"]
    detected = find_endpoints({time: times, status: np.resize(list(states), 60).tolist()})
    assert detected == [(time, status)] * is_endpoint


def test_the_public_sheets_have_no_endpoints_but_the_real_ones(shared):
    data_sets = pd.read_csv(shared / "data" / "sets.tsv", sep="\t", index_col=0)
    for path in (shared / "data").glob("*/samples.tsv"):
        sheet = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        is_survival = data_sets["task"].get(path.parent.name) == "survival"
        assert find_endpoints(dict(sheet.items())) == [("time", "event")] * is_survival, path


@pytest.mark.parametrize("is_single_file", [False, True])
def test_init_proposes_overall_survival_and_leaves_positive_unset(tmp_path, is_single_file):
    columns = dict(reversed((PORTAL_COLUMNS | {"OS_STATUS": DEAD * 1}).items()))
    study = StudyDirectory(tmp_path, {})
    study.write_data(
        TABLE, pd.DataFrame(columns, TABLE.index).join(TABLE if is_single_file else [])
    )
    files = ["samples.tsv"] if is_single_file else ["table.tsv", "samples.tsv"]
    main(["init", *(str(tmp_path / name) for name in files), "--out", str(study.file)])
    lines = [line.partition("   #")[0] for line in study.file.read_text().splitlines()]
    first = lines.index("outcome:") + 1
    assert lines[first : first + 3] == ["  column: OS_STATUS", "  time: OS_MONTHS", "  positive:"]
    assert lines[first + 3] == "  # column: DFS_STATUS, with time: DFS_MONTHS"


def test_too_few_events_are_rejected(tmp_path):
    sheet = SHEET.assign(y=np.where(np.arange(60) < 6, "dead", "alive"))
    study = StudyDirectory.write(tmp_path, TABLE, sheet, outcome=OUTCOME, models=None)
    assert "there are events in only 4 samples" in run_foldwise(
        "check", study.file, expect_success=False
    )


@pytest.mark.parametrize("unit", [0.001, 1, 30.4])
def test_default_horizons_lie_within_the_follow_up(unit):
    times = MONTHS * unit
    horizons = choose_default_horizons(np.copysign(times, DEAD - 0.5))
    assert len(horizons) == 3
    assert np.any(times[DEAD] <= horizons[0])
    assert np.mean(times >= horizons[-1]) >= 0.15
