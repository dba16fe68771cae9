"""Statuses of competing events and times of entry, in a study's sheet and in a cohort's."""

import numpy as np
import pandas as pd
import pytest
from in_process import fit_study
from studies import StudyDirectory, simulate_data

from foldwise.cli import main
from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.evaluation.results.cv_checks import check_proportional_hazards
from foldwise.loaded_model import LoadedModel

TABLE = simulate_data(90, 6, effect=0)[0]
RNG = np.random.default_rng(0)
CODES = np.arange(90) % 3
STATUS = np.array(["alive", "died of disease", "died of other cause"])[CODES]
YEARS, ENTRIES = RNG.exponential(8, 90).round(1) + 0.5, RNG.uniform(45, 75, 90).round(1)
COLUMNS = {"status": STATUS, "years": YEARS}
AGES = {"status": STATUS, "age_entry": ENTRIES, "age_exit": ENTRIES + YEARS}
OUTCOME = {"column": "status", "time": "years", "positive": "died of disease"}
COMPETING = OUTCOME | {"competing": ["died of other cause"]}
DELAYED = COMPETING | {"time": "age_exit", "entry": "age_entry"}
MERGED = OUTCOME | {
    "positive": "event",
    "classes": {"event": ["died of disease"], "censored": ["alive"]},
}


def write_study(directory, columns, outcome, table=TABLE, **data_keys):
    study = StudyDirectory(directory, {})
    study.write_data(table, pd.DataFrame(columns, table.index))
    data = {"table": "table.tsv", "samples": "samples.tsv", "kind": "continuous"} | data_keys
    return study.update(data=data, outcome=outcome, models=["ridge"], split={"repeats": 1})


def ingest(directory, columns, outcome, **data_keys):
    study = write_study(directory, columns, outcome, **data_keys)
    return ingest_data(IngestConfig.from_study(load_study(study.file)))[1]


def list_warning_codes(ingested):
    return [finding.code for finding in ingested.findings if finding.level == "warning"]


def read_cohort_outcome(directory, columns, outcome, cohort_columns, cohort_outcome):
    study = write_study(directory, columns, outcome)
    table = simulate_data(90, 6, effect=0, seed=1)[0].rename(index="new{}".format)
    table.to_csv(directory / "new.tsv", sep="\t")
    pd.DataFrame(cohort_columns, table.index).to_csv(directory / "new_sheet.tsv", sep="\t")
    cohort = {"table": "new.tsv", "samples": "new_sheet.tsv", "outcome": cohort_outcome}
    return fit_study(load_study(study.update(cohorts={"new": cohort}).file)).cohorts["new"].outcome


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (STATUS, COMPETING),
        (STATUS, OUTCOME | {"competing": "Died of other cause"}),
        (STATUS, MERGED | {"competing": ["died of other cause"]}),
        (CODES * 1.0, OUTCOME | {"positive": 1, "competing": [2]}),
        (
            np.array(["0:LIVING", "1:DOD", "2:DOC"])[CODES],
            OUTCOME | {"positive": 1, "competing": 2},
        ),
        (
            STATUS,
            MERGED
            | {"classes": MERGED["classes"] | {"other": ["died of other cause"]}}
            | {"competing": ["other"]},
        ),
    ],
)
def test_competing_statuses_are_read(tmp_path, status, outcome):
    ingested = ingest(tmp_path, COLUMNS | {"status": status}, outcome)
    assert np.array_equal(ingested.samples.outcome.events, CODES == 1)
    assert np.array_equal(ingested.samples.outcome.is_competing, CODES == 2)
    assert list_warning_codes(ingested) == []


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (OUTCOME, "outcome.competing"),
        (MERGED, "'died of other cause', which is in no class"),
        (OUTCOME | {"classes": sorted(set(STATUS.tolist()))}, "outcome.competing"),
        (OUTCOME | {"competing": ["other"]}, "no sample has status 'other'"),
        (OUTCOME | {"competing": ["died of disease"]}, "is also the event"),
        ({"column": "status", "competing": ["alive"]}, "needs `time`"),
    ],
)
def test_a_status_without_one_role_stops_the_study(tmp_path, outcome, message):
    with pytest.raises(UserError, match=message):
        ingest(tmp_path, COLUMNS, outcome)


def test_a_status_can_be_censored_with_a_warning_or_left_out(tmp_path):
    classes = MERGED["classes"] | {"censored": ["alive", "died of other cause"]}
    censored = ingest(tmp_path, COLUMNS, MERGED | {"classes": classes})
    assert (len(censored.samples), list_warning_codes(censored)) == (90, ["competing-censored"])
    left_out = ingest(tmp_path, COLUMNS, MERGED, missing_values={"status": ["died of other cause"]})
    assert len(left_out.samples) == 60


@pytest.mark.parametrize("is_in_first_column", [True, False])
def test_a_competing_event_has_its_time_in_either_column(tmp_path, is_in_first_column):
    is_first = (CODES == 1) | ((CODES == 2) & is_in_first_column)
    times = {"first": np.where(is_first, YEARS, np.nan), "last": np.where(is_first, 0.1, YEARS)}
    ingested = ingest(tmp_path, {"status": STATUS} | times, COMPETING | {"time": ["first", "last"]})
    assert np.array_equal(ingested.samples.outcome.times, YEARS)


def test_samples_without_an_entry_or_without_time_at_risk_are_counted(tmp_path):
    entries = ENTRIES.copy()
    entries[:2] = np.nan, AGES["age_exit"][1]
    ingested = ingest(tmp_path, AGES | {"age_entry": entries}, DELAYED)
    assert np.array_equal(ingested.samples.outcome.entries, ENTRIES[2:])
    excluded = [item.names for item in ingested.findings if item.code == "samples-left-out"]
    assert excluded == [[TABLE.index[0]], [TABLE.index[1]]]


def test_entry_is_converted_to_the_unit_and_origin_of_the_time(tmp_path):
    days = np.round(YEARS * 365).astype(int)
    offsets = {"diagnosed": 0, "sampled": days // 2 - 200, "ended": days}
    dates = {
        name: (11_000 + np.arange(90) + offset).astype("datetime64[D]")
        for name, offset in offsets.items()
    }
    outcome = COMPETING | {"time": {"start": "diagnosed", "end": "ended"}, "entry": "sampled"}
    entries = ingest(tmp_path, {"status": STATUS} | dates, outcome).samples.outcome.entries
    assert np.array_equal(entries, np.maximum(days // 2 - 200, 0))

    texts = {"years": [f"{value} years" for value in YEARS], "sampled": "3 months"}
    ingested = ingest(tmp_path, COLUMNS | texts, COMPETING | {"entry": "sampled"})
    np.testing.assert_allclose(ingested.samples.outcome.entries, 0.25, rtol=1e-3)


@pytest.mark.parametrize(
    ("entries", "message"),
    [(ENTRIES, "one origin and one unit"), (-9, "missing_values"), ("2020-01-15", "has dates")],
)
def test_an_impossible_entry_stops_the_study(tmp_path, entries, message):
    with pytest.raises(UserError, match=message):
        ingest(tmp_path, COLUMNS | {"sampled": entries}, COMPETING | {"entry": "sampled"})


@pytest.mark.parametrize(
    ("entry_name", "time_name", "entries", "times"),
    [
        ("age_entry", "age_exit", ENTRIES, ENTRIES + YEARS),
        ("Eintritt", "Austritt", ENTRIES * 365, (ENTRIES + YEARS) * 365),
        ("AgeAtSampling", "AgeAtLastVisit", ENTRIES / 75, ENTRIES / 75 + YEARS),
        ("months_to_enrolment", "months", ENTRIES - 45, ENTRIES - 45 + YEARS),
    ],
)
def test_an_ignored_entry_stops_the_study(tmp_path, entry_name, time_name, entries, times):
    columns = {"status": STATUS, entry_name: entries.round(2), time_name: times.round(2)}
    outcome = COMPETING | {"time": time_name}
    with pytest.raises(UserError, match=f"outcome.entry: {entry_name}"):
        ingest(tmp_path, columns, outcome)
    verified = ingest(tmp_path, columns, outcome, verified_columns=[time_name])
    assert "entry-ignored" in list_warning_codes(verified)


@pytest.mark.parametrize("factor", [1, 12, 365])
def test_a_duration_beside_an_age_or_an_earlier_endpoint_is_accepted(tmp_path, factor):
    times = (YEARS + 3) * factor
    columns = {"status": STATUS, "years": times, "age_at_entry": ENTRIES, "stage": CODES + 1}
    columns["to_relapse"] = np.where(CODES == 0, times, 0.8 * times)
    assert len(ingest(tmp_path, columns, COMPETING).samples) == 90


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["alive", "died of disease", "died of other cause"], '["died of other cause"]'),
        (["censored", "relapse", "non-relapse mortality"], '["non-relapse mortality"]'),
        (["censored", "progression", "death"], "[death]"),
        ([0, 1, 2], '["2"]'),
        (["alive", "dead", "lost"], None),
    ],
)
def test_init_proposes_competing_events_and_entry(tmp_path, statuses, expected):
    study = StudyDirectory(tmp_path, {})
    columns = {"event": np.array(statuses)[CODES], "age_in": ENTRIES, "age_out": AGES["age_exit"]}
    study.write_data(TABLE, pd.DataFrame(columns, TABLE.index))
    files = (str(tmp_path / name) for name in ("table.tsv", "samples.tsv"))
    main(["init", *files, "--out", str(study.file)])
    lines = [line.partition("   #")[0].strip() for line in study.file.read_text().splitlines()]
    keys = dict(line.split(": ", 1) for line in lines if ": " in line)
    assert (keys["time"], keys["entry"], keys.get("competing")) == ("age_out", "age_in", expected)


def test_a_cohort_overrides_the_labels_and_the_entry_column(tmp_path):
    columns = {"status": CODES + 1, "age_exit": AGES["age_exit"], "joined": ENTRIES}
    keys = {"positive": 2, "competing": [3], "entry": "joined"}
    outcome = read_cohort_outcome(tmp_path, AGES, DELAYED, columns, keys)
    assert np.array_equal(outcome.events + 2 * outcome.is_competing, CODES)
    assert np.array_equal(outcome.entries, ENTRIES)


@pytest.mark.parametrize(
    ("status", "keys"),
    [(CODES + 1, {"positive": 2}), (CODES % 2 + 1, {}), (np.where(CODES == 2, 3, CODES), {})],
    ids=["no competing code", "coded 1 and 2", "another competing code"],
)
def test_a_cohort_in_another_coding_is_rejected(tmp_path, status, keys):
    outcome = OUTCOME | {"positive": 1, "competing": [2]}
    study_columns, columns = COLUMNS | {"status": CODES}, COLUMNS | {"status": status}
    with pytest.raises(UserError, match="coded differently"):
        read_cohort_outcome(tmp_path, study_columns, outcome, columns, keys)


def test_adapting_in_python_takes_entries_and_competing_events(tmp_path):
    outcome = DELAYED | {"horizons": [70]}
    model = LoadedModel(fit_study(load_study(write_study(tmp_path, AGES, outcome).file)).model)
    site_codes = np.where(np.arange(90) % 2, 1, CODES)
    labels = pd.DataFrame({"entry": ENTRIES, "time": AGES["age_exit"], "event": site_codes})
    adapted = model.adapt(TABLE, labels.set_index(TABLE.index))
    expected = ingest(tmp_path, AGES | {"status": STATUS[site_codes]}, outcome).samples.outcome
    assert adapted.predict(TABLE)["incidence_70"].mean() == pytest.approx(
        1 - expected.fit_curve().evaluate(70), abs=0.04
    )
    with pytest.raises(UserError, match=r"\(entry, time, event\)"):
        model.adapt(TABLE, labels.set_index(TABLE.index).drop(columns="entry"))


@pytest.mark.parametrize(("later_effect", "expected"), [(0, ["hazards-not-proportional"]), (2, [])])
def test_an_effect_that_ends_is_a_warning(tmp_path, later_effect, expected):
    table, rng = simulate_data(300, 4, effect=0)[0], np.random.default_rng(0)
    early, late = (rng.exponential(np.exp(-k * table.iloc[:, 0])) for k in (2, later_effect))
    columns = {"status": "dead", "years": np.where(early < 0.4, early, 0.4 + late)}
    study = write_study(tmp_path, columns, OUTCOME | {"positive": "dead"}, table)
    findings = check_proportional_hazards(fit_study(load_study(study.file)))
    assert [finding.code for finding in findings] == expected
