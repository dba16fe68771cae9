"""Cohorts, `predict`, `adapt` and the Python API validate a sheet against the study's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sheet_studies import DIAGNOSIS, NEW, SHEET, SURVIVAL, TABLE, TRAINING, SheetStudy, get_codes

from foldwise import UserError, load_model
from foldwise.cli import main
from foldwise.core.column_schema import COVARIATE, ColumnSchema
from foldwise.inference.persistence import save_model
from foldwise.io.sheets.quantities import Quantity
from foldwise.io.sheets.validation import compare_column

DATES = pd.Series(pd.date_range("2019-01-01", periods=120, freq="5D"), SHEET.index).sample(
    frac=1, random_state=0
)
FULL_SHEET = SHEET.assign(
    smoker=np.resize(["never", "former", "current"], 120), drawn=DATES.to_numpy()
)
COVARIATES = ["age", "bmi", "sex", "smoker", "drawn"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    study = SheetStudy(tmp_path_factory.mktemp("fitted"))
    study.fit(FULL_SHEET[:60], SURVIVAL, covariates=COVARIATES)
    return study


def replace_some(rng, cells, value):
    return cells.astype(object).mask(
        np.isin(np.arange(len(cells)), rng.choice(len(cells), 3)), value
    )


CHANGES = {
    "age in days": ("age", lambda rng, x: x * 365),
    "age in decades": ("age", lambda rng, x: x / 10),
    "age with a unit": ("age", lambda rng, x: x.map("{} years".format)),
    "age standardised": ("age", lambda rng, x: ((x - 60) / 10).round(2)),
    "age in words": ("age", lambda rng, x: np.where(x > 60, "old", "young")),
    "age code": ("age", lambda rng, x: replace_some(rng, x, rng.choice([-9, -1, 999]))),
    "bmi comma": ("bmi", lambda rng, x: x.astype(str).str.replace(".", ",")),
    "bmi factor": ("bmi", lambda rng, x: (x * rng.choice([0.45, 2.2, 703])).round(1)),
    "bmi code": ("bmi", lambda rng, x: replace_some(rng, x, rng.choice(["-99", "99", "?"]))),
    "sex shifted": ("sex", lambda rng, x: x + 1),
    "sex as floats": ("sex", lambda rng, x: x.astype(float)),
    "sex as letters": ("sex", lambda rng, x: x.map({0: "F", 1: "M"})),
    "smoker case": ("smoker", lambda rng, x: x.str.upper() + " "),
    "smoker initials": ("smoker", lambda rng, x: x.str[0]),
    "date locale": (
        "drawn",
        lambda rng, x: x.dt.strftime(str(rng.choice(["%d.%m.%Y", "%m/%d/%y"]))),
    ),
    "date as number": ("drawn", lambda rng, x: (x - pd.Timestamp("1899-12-30")).dt.days),
    "status shifted": ("status", lambda rng, x: x + 1),
    "status in words": ("status", lambda rng, x: x.map({0: "alive", 1: "dead"})),
    "status as boolean": ("status", lambda rng, x: x == 1),
    "time unit": ("days", lambda rng, x: (x / rng.choice([30.4, 365.25])).round(2)),
    "time thousands": ("days", lambda rng, x: x.map("{:,}".format)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_column_gives_the_same_predictions_or_is_named(fitted, capsys, change):
    column, apply_change = CHANGES[change]
    for seed in range(3):
        rng = np.random.default_rng(seed)
        sheet = FULL_SHEET[60:].sample(rng.choice([20, 40, 60]), random_state=seed)
        expected = fitted.predict(sheet)
        assert f"'{column}'" not in capsys.readouterr().out
        changed = sheet.assign(**{column: apply_change(rng, sheet[column])})
        exit_code = fitted.run_command("predict", changed)
        if f"'{column}'" not in "".join(capsys.readouterr()):
            assert exit_code == 0
            pd.testing.assert_frame_equal(fitted.predict(changed), expected)


DISTRIBUTIONS = {
    "normal": lambda rng, count: rng.normal(50, 15, count).round(),
    "lognormal": lambda rng, count: rng.lognormal(1, 1, count),
    "uniform": lambda rng, count: rng.uniform(18, 90, count),
    "zero-inflated": lambda rng, count: rng.exponential(20, count) * (rng.random(count) < 0.5),
    "counts": lambda rng, count: rng.poisson(4, count).astype(float),
}


def compute_stop_rate(name, draw_count):
    """Return the fraction of honest cohorts, shifted by up to two SD, that are stopped."""
    rng, simulate, stop_count = np.random.default_rng(0), DISTRIBUTIONS[name], 0
    std = simulate(rng, 10_000).std()
    for _ in range(draw_count):
        training = Quantity(simulate(rng, rng.choice([40, 100, 400]))).to_cells()
        schema = ColumnSchema("x", [COVARIATE]).with_cells(training, np.arange(len(training)))
        values = simulate(rng, rng.choice([1, 5, 30, 200]))
        shift = rng.choice([-2, -1, 1, 2])
        is_multiplicative = name == "lognormal"
        values = values * np.exp(shift) if is_multiplicative else values + np.trunc(shift * std)
        mismatch = compare_column(schema, Quantity(values).to_cells())
        stop_count += bool(mismatch and mismatch.is_error)
    return stop_count / draw_count


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_cohorts_shifted_by_two_standard_deviations_are_not_stopped(name):
    assert compute_stop_rate(name, 200) == 0


def test_a_shifted_cohort_is_scored(fitted):
    sheet = FULL_SHEET[60:].assign(age=NEW["age"] + 20, bmi=NEW["bmi"] - 8)
    assert fitted.predict(sheet)["risk"].notna().all()


@pytest.mark.parametrize("sample_count", [1, 20])
def test_another_unit_stops_unless_verified_and_then_is_an_outlier(fitted, capsys, sample_count):
    sheet = FULL_SHEET[60:][:sample_count].assign(age=NEW["age"] * 365)
    assert fitted.run_command("predict", sheet) == 1
    assert "--verified-columns" in capsys.readouterr().err
    assert fitted.predict(sheet, "--verified-columns", "age")["outlier"].all()
    model, frame = load_model(fitted.model_file), sheet[COVARIATES].join(TABLE)
    with pytest.raises(UserError, match=r"'age'.*verified_columns"):
        model.predict(frame)
    with pytest.warns(UserWarning, match="'age'"):
        assert model.predict(frame, verified_columns=["age"])["outlier"].all()


def test_a_declared_code_is_missing_in_new_sheets(fitted):
    sheet = FULL_SHEET[60:]
    coded, blank = (sheet.assign(age=NEW["age"].mask(NEW["sex"] == 1, x)) for x in (-9, np.nan))
    expected = fitted.predict(blank)
    assert fitted.run_command("predict", coded) == 1
    pd.testing.assert_frame_equal(fitted.predict(coded, "--missing-values", -9), expected)
    frame = load_model(fitted.model_file).predict(
        coded[COVARIATES].join(TABLE), missing_values=[-9]
    )
    np.testing.assert_allclose(frame["risk"], expected["risk"], atol=1e-5)


@pytest.mark.parametrize("has_schemas", [True, False])
@pytest.mark.parametrize("column", ["status", "sex", "age", "days"])
def test_adapt_refuses_another_coding_or_unit(study, capsys, has_schemas, column):
    model = study.fit(TRAINING, SURVIVAL, covariates=["age", "sex"])
    if not has_schemas:  # as in earlier formats
        save_model(replace(model, column_schemas={}), study.model_file)
    cells = NEW[column] + 1 if column in ("status", "sex") else NEW[column] * 30
    assert study.run_command("adapt", NEW.assign(**{column: cells})) == 1
    assert f"'{column}'" in capsys.readouterr().err
    assert not (study.directory / "site.foldwise").exists()


def test_a_cohort_can_name_another_event_label(study, fitted):
    recoded = FULL_SHEET[60:].assign(status=NEW["status"] + 1)
    with pytest.raises(UserError, match=r"cohorts\.new: 'status' has '2'.*outcome\.positive"):
        study.check_cohort(recoded, SURVIVAL)
    assert study.check_cohort(recoded, SURVIVAL, {"outcome": {"positive": 2}}).labelled_count == 60
    assert fitted.predict(recoded, "--event", 2)["event"].tolist() == NEW["status"].tolist()


def test_a_study_with_an_unusual_censoring_code_accepts_it_in_a_cohort(study):
    study.fit(TRAINING.assign(status=2 - TRAINING["status"]), SURVIVAL)
    scored = study.predict(NEW.assign(status=2 - NEW["status"]))
    assert scored["event"].tolist() == NEW["status"].tolist()


def test_a_censoring_indicator_does_not_stand_for_an_event_indicator(study):
    study.fit(TRAINING, SURVIVAL)
    sheet = NEW.assign(CNSR=1 - NEW["status"])
    assert study.run_command("predict", sheet, "--outcome", "CNSR") == 1
    scored = study.predict(sheet, "--outcome", "CNSR", "--event", 0)
    assert scored["event"].tolist() == NEW["status"].tolist()


def test_recoded_classes_stop_until_they_are_named(study, capsys):
    study.fit(TRAINING, {"column": "sex", "positive": 1})
    recoded = NEW.assign(sex=NEW["sex"] + 1)
    assert study.run_command("predict", recoded) == 1
    assert "--class" in capsys.readouterr().err
    scored = study.predict(recoded, "--class", "0=1", "--class", "1=2")
    assert scored["truth"].tolist() == NEW["sex"].tolist()


def test_check_validates_a_cohorts_covariates_with_the_studys_missing_values(study):
    keys = {"covariates": "age", "data": {"missing_values": -9}}
    coded = NEW.assign(age=NEW["age"].mask(NEW["sex"] == 1, -9))
    assert get_codes(study.check_cohort(coded, **keys).findings) == []
    with pytest.raises(UserError, match=r"cohorts\.new: 'age'"):
        study.check_cohort(NEW.assign(age=NEW["age"] * 12), **keys)


def test_batch_names_in_a_new_sheet_are_new_batches_unless_shared(study, capsys):
    study.fit(TRAINING, batch="plate")
    uncorrected = study.predict(NEW.assign(plate=NEW["plate"] + 2))
    capsys.readouterr()
    pd.testing.assert_frame_equal(study.predict(NEW), uncorrected)
    assert "[batch-unseen]" in capsys.readouterr().out
    corrected = study.predict(NEW, "--shared-batches")
    assert "[batch-unseen]" not in capsys.readouterr().out
    assert not np.allclose(corrected["p_case"], uncorrected["p_case"])
    study.fit(TRAINING, DIAGNOSIS, {"shared_batches": True}, batch="plate")
    pd.testing.assert_frame_equal(study.predict(NEW), corrected)


def test_predict_and_adapt_read_the_groups(study, capsys):
    patients = [f"P{index // 2}" for index in range(60)]
    study.fit(TRAINING.assign(patient=patients), split={"group": "patient"})
    for command in ("predict", "adapt"):
        assert study.run_command(command, NEW.assign(patient=patients)) == 0
        assert "[groups-in-training]" in capsys.readouterr().out
    widths = []
    for groups in (NEW.index, NEW["diagnosis"] + (np.arange(60) // 20).astype(str)):
        study.predict(NEW.assign(patient=groups))
        assert "[groups-in-training]" not in capsys.readouterr().out
        metrics = pd.read_csv(study.directory / "scored.metrics.tsv", sep="\t")
        row = metrics.query("metric == 'roc_auc' & subset == 'all'").iloc[0]
        widths.append(row["upper"] - row["lower"])
    assert widths[1] > widths[0]


def test_adapt_cross_validates_by_group(study):
    study.fit(TRAINING.assign(patient=TRAINING.index), split={"group": "patient"})
    model, frame = load_model(study.model_file), TABLE[60:]
    lower_limits = []
    for groups in (NEW.index, NEW["diagnosis"] + (np.arange(60) // 12).astype(str)):
        rows = model.adapt(frame.assign(patient=groups), NEW["diagnosis"]).performance
        lower_limits.append(next(row["lower"] for row in rows if row["metric"] == "accuracy"))
    assert lower_limits[1] < lower_limits[0]
    with pytest.raises(UserError, match="only 2 groups"):
        model.adapt(frame.assign(patient=NEW["diagnosis"]), NEW["diagnosis"])


def test_a_schema_reveals_no_single_participant(study):
    sheet = TRAINING.assign(
        patient=[f"P{index // 6}" for index in range(60)],
        ward=["rare"] * 6 + ["common"] * 54,
        marker=np.random.default_rng(0).normal(100, 15, 60),
    )
    model = study.fit(sheet, covariates=["marker", "ward"], split={"group": "patient"})
    schemas = model.column_schemas
    assert (schemas["patient"].levels, schemas["ward"].levels) == ([], ["common"])
    assert model.training_groups == sorted(set(sheet["patient"]))
    distribution = schemas["marker"].distribution
    assert sheet["marker"].min() + 1 < distribution.lower < distribution.mean
    assert distribution.mean < distribution.upper < sheet["marker"].max() - 1
    assert (distribution.mean, distribution.count) == (round(sheet["marker"].mean()), 10)


def test_predict_names_taxonomy_for_a_table_without_lineages(study, capsys):
    counts = (TABLE[:60] * 5 + 50).round().add_prefix("otu_")
    lineages = [f"k__Bacteria;p__P;c__C;o__O;f__F;g__G{index}" for index in range(6)]
    taxonomy, table = study.directory / "taxonomy.tsv", study.directory / "otus.tsv"
    pd.Series(lineages, counts.columns, name="taxonomy").rename_axis("otu").to_csv(
        taxonomy, sep="\t"
    )
    counts.to_csv(table, sep="\t")
    data = {"table": str(table), "kind": "abundance", "rank": "genus", "taxonomy": str(taxonomy)}
    study.fit(TRAINING, data=data)
    arguments = ["predict", str(study.model_file), str(table), "--out", f"{table}.scored.tsv"]
    assert main(arguments) == 1
    assert "--taxonomy" in capsys.readouterr().err
    assert main([*arguments, "--taxonomy", str(taxonomy)]) == 0
