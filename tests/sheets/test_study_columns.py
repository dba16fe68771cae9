"""A study's sheet is read as it is meant, or the study stops and names the key that settles it."""

import numpy as np
import pandas as pd
import pytest
import yaml
from sheet_studies import DIAGNOSIS, NEW, SURVIVAL, TABLE, TRAINING, get_codes
from studies import run_foldwise

from foldwise import UserError
from foldwise.cli import main
from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.data.ingest.build_samples import ingest_data

IS_DEAD = TRAINING["status"] == 1
START = pd.Series(pd.date_range("2010-01-13", periods=len(TRAINING), freq="17D"), TRAINING.index)
END = START + pd.to_timedelta(TRAINING["days"], unit="D")
EXCEL_EPOCH = pd.Timestamp("1899-12-30")
TWO_COLUMNS = TRAINING[["status"]].assign(
    days_to_death=TRAINING["days"].where(IS_DEAD),
    days_to_last_follow_up=TRAINING["days"].mask(IS_DEAD, TRAINING["days"] // 2),
)


def assert_true_follow_up(ingested):
    assert ingested.samples.outcome.times.tolist() == TRAINING["days"].tolist()
    assert ingested.samples.outcome.events.tolist() == IS_DEAD.tolist()


def get_covariate(ingested):
    return ingested.samples.assays["covariates"].values[:, 0]


def test_covariates_with_units_and_dates_become_numbers(study):
    sheet = TRAINING.assign(age=TRAINING["age"].map("{} yrs".format), drawn=START)
    ingested = study.ingest(sheet, covariates=["age", "drawn"])
    age, drawn = ingested.samples.assays["covariates"].values.astype(float).T
    assert age.tolist() == TRAINING["age"].tolist()
    assert set(np.diff(drawn)) == {17}
    assert get_codes(ingested.findings, "note").count("column-converted") == 2
    assert ingested.sheet["age"].astype(float).tolist() == age.tolist()


@pytest.mark.parametrize(
    ("cells", "key"),
    [
        ([f"ward {index % 40}" for index in range(60)], "verified_columns"),
        (["unknown", *(f"{age}Y" for age in range(20, 79))], "missing_values"),
    ],
)
def test_a_text_covariate_with_many_levels_stops(study, cells, key):
    with pytest.raises(UserError, match=f"'x'.*{key}"):
        study.ingest(TRAINING.assign(x=cells), covariates="x")
    data = {key: "x" if key == "verified_columns" else "unknown"}
    assert (
        len(get_covariate(study.ingest(TRAINING.assign(x=cells), data=data, covariates="x"))) == 60
    )


@pytest.mark.parametrize("codes", [[-9], {"bmi": -9, "sex": ["-9"]}])
@pytest.mark.parametrize(
    ("column", "outcome", "covariates", "sample_count"),
    [
        ("bmi", {"column": "bmi", "task": "regression"}, [], 54),
        ("sex", {"column": "sex", "positive": 1}, [], 54),
        ("bmi", DIAGNOSIS, ["bmi"], 60),
    ],
)
def test_a_missing_code_is_never_fitted(study, codes, column, outcome, covariates, sample_count):
    sheet = TRAINING.assign(**{column: TRAINING[column].mask(np.arange(60) < 6, -9)})
    with pytest.raises(UserError, match=rf"'{column}' is -9 in 6 .*missing_values: \[-9\]"):
        study.ingest(sheet, outcome, covariates=covariates)
    ingested = study.ingest(sheet, outcome, {"missing_values": codes}, covariates=covariates)
    assert len(ingested.samples) == sample_count
    assert not any(cell.startswith("-") for cell in ingested.sheet[column])


def test_thousands_points_follow_the_declared_or_the_sheets_decimal_mark(study):
    sheet = TRAINING.assign(days=[f"{days:,}".replace(",", ".") for days in TRAINING["days"]])
    german = sheet.assign(bmi=sheet["bmi"].astype(str).str.replace(".", ","))
    assert_true_follow_up(study.ingest(german, SURVIVAL))
    with pytest.raises(UserError, match=r"'days'.*data\.decimal"):
        study.ingest(sheet.drop(columns="bmi"), SURVIVAL)
    assert_true_follow_up(study.ingest(sheet.drop(columns="bmi"), SURVIVAL, {"decimal": "comma"}))


def test_the_time_of_events_can_have_a_separate_column(study):
    with pytest.raises(UserError, match=r"time: \[days_to_death, days_to_last_follow_up\]"):
        study.ingest(TWO_COLUMNS, SURVIVAL | {"time": "days_to_last_follow_up"})
    time = ["days_to_death", "days_to_last_follow_up"]
    assert_true_follow_up(study.ingest(TWO_COLUMNS, SURVIVAL | {"time": time}))
    mixed = TWO_COLUMNS.assign(days_to_last_follow_up=(TRAINING["days"] / 30.4).round(1))
    with pytest.raises(UserError, match="expected one unit"):
        study.ingest(mixed, SURVIVAL | {"time": time})


def test_a_merged_time_in_another_unit_is_accepted(study):
    sheet = TWO_COLUMNS.assign(follow_up_months=(TRAINING["days"] / 30.4).round())
    assert len(study.ingest(sheet, SURVIVAL | {"time": "follow_up_months"}).samples) == 60


@pytest.mark.parametrize(
    "format_dates",
    [
        lambda dates: dates,
        lambda dates: dates.dt.strftime("%m/%d/%Y"),
        lambda dates: (dates - EXCEL_EPOCH).dt.days,
        lambda dates: dates.dt.strftime("%Y%m%d"),
    ],
)
def test_dates_are_no_durations_but_their_difference_is(study, format_dates):
    sheet = TRAINING.assign(first=format_dates(START), last=format_dates(END))
    with pytest.raises(UserError, match=r"'last'.*dates.*start: COLUMN"):
        study.ingest(sheet, SURVIVAL | {"time": "last"})
    time = {"start": "first", "end": "last"}
    assert_true_follow_up(study.ingest(sheet, SURVIVAL | {"time": time}))
    with pytest.raises(UserError, match="non-negative"):
        study.ingest(sheet, SURVIVAL | {"time": {"start": "last", "end": "first"}})


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        (TWO_COLUMNS, ["days_to_death", "days_to_last_follow_up"]),
        (
            TRAINING[[]].assign(dead=IS_DEAD, diagnosis_date=START, last_contact=END),
            {"start": "diagnosis_date", "end": "last_contact"},
        ),
        (
            TRAINING[[]].assign(
                dead=IS_DEAD, surgery=START, death_date=END[IS_DEAD], last_seen=END[~IS_DEAD]
            ),
            {"start": "surgery", "end": ["death_date", "last_seen"]},
        ),
    ],
)
def test_init_proposes_two_columns_or_two_dates(study, sheet, expected):
    sheet = sheet.rename(columns={"status": "vital_status"})
    source = study.write_source("study", sheet)
    assert main(["init", source["table"], source["samples"], "--out", str(study.file)]) == 0
    outcome = yaml.safe_load(study.file.read_text())["outcome"]
    assert outcome["time"] == expected
    assert_true_follow_up(study.ingest(sheet, outcome | {"positive": 1}))


def test_cdisc_censoring_is_not_the_event(study):
    sheet = TRAINING[[]].assign(AVAL=TRAINING["days"], CNSR=1 - TRAINING["status"])
    outcome = {"column": "CNSR", "time": "AVAL"}
    with pytest.raises(UserError, match=r"positive: 0.*event-label-doubtful"):
        study.ingest(sheet, outcome | {"positive": 1})
    ingested = study.ingest(sheet, outcome | {"positive": 0})
    assert_true_follow_up(ingested)
    assert get_codes(ingested.findings) == []


@pytest.mark.parametrize(
    "cells",
    [
        np.where(IS_DEAD, np.resize(["tumour", "other"], 60), "none"),
        TRAINING["age"].where(IS_DEAD & (np.arange(60) % 4 > 0)),
        TRAINING["bmi"].mask(IS_DEAD),
    ],
)
def test_a_covariate_that_follows_from_the_event_stops(study, cells):
    sheet = TRAINING.assign(x=cells)
    with pytest.raises(UserError, match=r"'x'.*endpoint-as-input"):
        study.ingest(sheet, SURVIVAL, covariates=["age", "x"])
    ingested = study.ingest(sheet, SURVIVAL, {"verified_columns": "x"}, covariates="x")
    assert "endpoint-as-input" in get_codes(ingested.findings)


@pytest.mark.parametrize("name", ["os", "PFS", "fu"])
def test_classifying_a_status_beside_a_bare_time_warns(study, name):
    sheet = TRAINING[[]].assign(status=np.where(IS_DEAD, "dead", "alive"), **{name: TRAINING.days})
    ingested = study.ingest(sheet, {"column": "status", "positive": "dead"})
    assert get_codes(ingested.findings) == ["censoring-ignored"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("2.05E+11", "rounded"), (np.resize(["2.05E+11", "2.06E+11"], 60), "rounded"), (1, "Remove")],
)
def test_batches_that_cannot_be_aligned_stop(study, cells, message):
    with pytest.raises(UserError, match=f"batch: 'plate'.*{message}"):
        study.ingest(TRAINING.assign(plate=cells), batch="plate")


@pytest.mark.parametrize(("is_shared", "batch_count"), [(False, 4), (True, 2)])
def test_pooled_sheets_have_distinct_batches_unless_shared(study, is_shared, batch_count):
    data = {"shared_batches": is_shared}
    ingested = study.ingest({"a": TRAINING, "b": NEW}, data=data, batch="plate")
    assert len(set(ingested.samples.sheet["plate"])) == batch_count
    assert len(set(ingested.sheet["plate"])) == batch_count


@pytest.mark.parametrize(
    ("column", "cells", "code"),
    [
        ("days", (NEW["days"] / 30.4).round(1), "time-unit"),
        ("age", NEW["age"] * 12, "column-shifted"),
        ("sex", NEW["sex"] + 1, "covariate-unseen"),
    ],
)
def test_pooled_cohorts_in_other_units_stop(study, column, cells, code):
    sheets, keys = (
        {"a": TRAINING, "b": NEW.assign(**{column: cells})},
        {"covariates": ["age", "sex"]},
    )
    assert get_codes(study.ingest({"a": TRAINING, "b": NEW}, SURVIVAL, **keys).findings) == []
    with pytest.raises(UserError, match=f"'{column}'.*cohort 'b'.*cohort 'a'.*{code}"):
        study.ingest(sheets, SURVIVAL, **keys)
    ingested = study.ingest(sheets, SURVIVAL, {"verified_columns": column}, **keys)
    assert code in get_codes(ingested.findings)


def test_pooled_class_codes_must_agree(study):
    with pytest.raises(UserError, match="'sex' has '2' in cohort 'b'"):
        study.ingest({"a": TRAINING, "b": NEW.assign(sex=NEW["sex"] + 1)}, {"column": "sex"})


def test_a_confounder_can_be_a_column_of_a_table_that_embeds_its_sheet(study):
    source = study.write_source("study", TRAINING[["diagnosis"]].join(TABLE))
    content = {"data": {"table": source["samples"], "kind": "continuous"}, "outcome": DIAGNOSIS}
    study.file.write_text(yaml.safe_dump(content | {"confounders": "g0005"}))
    ingested = ingest_data(IngestConfig.from_study(load_study(study.file)))[1]
    assert ingested.sheet["g0005"].astype(float).tolist() == TABLE["g0005"][:60].tolist()
    assert "g0005" not in ingested.samples.omics.features


def test_check_prints_how_each_column_was_read(study, capsys):
    sheet = TRAINING.assign(drawn=START.mask(np.arange(60) > 57))
    study.write(sheet, covariates="drawn", batch="plate")
    assert main(["check", str(study.file)]) == 0
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "drawn covariate date 2 2010-01-13 to 2012-09-08" in rows
    assert "plate batch categorical 0 1 (30), 2 (30)" in rows


@pytest.mark.slow
def test_a_pooled_study_with_converted_columns_runs_and_passes_the_audit(study):
    sheet = TRAINING.assign(first=START, last=END, age=TRAINING["age"].map("{}Y".format))
    sheet = sheet.assign(family=np.arange(60) // 2, bmi=sheet["bmi"].mask(np.arange(60) < 4, -9))
    study.write(
        {"a": sheet[:30], "b": sheet[30:]},
        SURVIVAL | {"time": {"start": "first", "end": "last"}},
        {"missing_values": -9},
        covariates=["age", "first", "bmi", "plate"],
        batch="plate",
        split={"folds": 2, "repeats": 1, "group": "family"},
    )
    run_foldwise("run", study.file, "--out", study.directory / "results", "--cores", 1)
    assert "no leak" in run_foldwise("audit", study.directory / "results", "--folds", 1)
