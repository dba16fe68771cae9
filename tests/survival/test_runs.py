"""Survival and ordinal studies, run through the workflow."""

import json

import numpy as np
import pandas as pd
import pytest
from follow_up import GRADES, OUTCOME, simulate_grades, simulate_survival
from sklearn.metrics import cohen_kappa_score
from studies import StudyDirectory, read_tsv, run_foldwise

from foldwise import UserError, load_model


def compute_harrell_c(frame):
    """Compute Harrell's C from its definition, for the prediction table `frame`."""
    time, event, risk = (frame[name].to_numpy(float)[:, None] for name in ("time", "event", "risk"))
    pairs = (event == 1) & ((time < time.T) | ((time == time.T) & (event.T == 0)))
    return np.mean((np.sign(risk - risk.T)[pairs] + 1) / 2)


def list_horizon_columns(frame):
    return [name for name in frame if name.startswith("survival_")]


@pytest.mark.slow
def test_scrambled_held_out_times_change_default_horizons_but_not_the_fold_model(tmp_path):
    table, sheet = simulate_survival(50, 12)
    is_held_out = np.arange(50) < 25
    split = {"scheme": "given", "file": "folds.tsv"}
    study = StudyDirectory.write(tmp_path, table, sheet, outcome=OUTCOME, split=split, models=None)
    pd.Series(2 - is_held_out, table.index, name="repeat1").to_csv(tmp_path / "folds.tsv", sep="\t")
    models, horizons = [], []
    for _ in range(2):
        study.run()
        directories = [study.output_directory / "folds" / "repeat1" / f"fold{k}" for k in (1, 2)]
        models.append([(directory / "model.foldwise").read_bytes() for directory in directories])
        horizons.append(list_horizon_columns(study.read_table("predictions")))
        sheet.loc[is_held_out, "y"] = np.roll(sheet.loc[is_held_out, "y"], 1)
        sheet.loc[is_held_out, "months"] = np.arange(200.0, 700, 20)
        study.write_data(table, sheet)
    assert horizons[0] != horizons[1]
    assert models[0][0] == models[1][0]
    assert models[0][1] != models[1][1]
    by_fold = study.read_table("predictions").query("model == 'ensemble'").groupby("fold")
    c_index = np.mean([compute_harrell_c(predictions) for _, predictions in by_fold])
    assert study.get_metric("ensemble", "c_index")["estimate"] == pytest.approx(c_index)


@pytest.fixture(scope="module")
def full_study(tmp_path_factory):
    """A study with every option, and three cohorts: unchanged, in days, and without events."""
    table, sheet = simulate_survival(200, 12, effect=1.2)
    rng = np.random.default_rng(1)
    sheet = sheet.assign(
        age=(60 + 5 * sheet.pop("risk") + rng.normal(0, 10, 200)).round(),
        site=rng.choice(["a", "b"], 200),
        family=np.arange(200) // 2,
    )
    directory, later_cohort = tmp_path_factory.mktemp("survival"), sheet.iloc[100:]
    cohorts = {
        "later": later_cohort,
        "days": later_cohort.assign(months=30 * later_cohort["months"]),
        "living": later_cohort[later_cohort["y"] == "alive"],
    }
    for name, cohort_sheet in cohorts.items():
        cohort_sheet.join(table).to_csv(directory / f"{name}.tsv", sep="\t")
    study = StudyDirectory.write(directory, table.iloc[:100], sheet.iloc[:100], models=None).update(
        outcome=OUTCOME | {"horizons": [6, 24]},
        split={"folds": 3, "repeats": 1, "group": "family"},
        covariates=["age"],
        confounders=["site"],
        batch="site",
        panel=3,
        permutations=9,
        cohorts={name: {"table": f"{name}.tsv", "shared_batches": True} for name in cohorts}
        | {"days": {"table": "days.tsv", "verified_columns": "months"}},
    )
    study.run()
    return study, later_cohort.join(table)


@pytest.mark.slow
def test_a_study_with_every_option_finds_the_signal_and_passes_the_audit(full_study):
    study, _ = full_study
    for cohort in ("cv", "later"):
        assert study.get_metric("combined", "c_index", cohort)["lower"] > 0.55
        brier = {
            model: study.get_metric(model, "brier:24", cohort) for model in ("combined", "baseline")
        }
        assert brier["combined"]["estimate"] < brier["baseline"]["estimate"]
    signature = study.read_table("signature").query("model == 'panel3'")
    assert set(signature["feature"]) == {"g0000", "g0001", "g0002", "(intercept)"}
    assert study.read_table("permutations").set_index("model").loc["ensemble", "p"] == 0.1
    ratios = study.read_table("tables/hazard_ratios").query("cohort == 'cv' & model == 'ensemble'")
    assert ratios["adjusted"].tolist() == ["no", "covariates"]
    assert (ratios["hazard_ratio_lower"] > 1).all()
    curves = study.read_table("tables/risk_groups").query("cohort == 'cv' & model == 'combined'")
    assert curves.groupby("risk_group")["at_risk"].max().sum() == 100
    one_year_survival = curves.query("time <= 12").groupby("risk_group")["survival"].min()
    assert one_year_survival["high"] < one_year_survival["intermediate"] < one_year_survival["low"]
    assert "The audit found no leak" in run_foldwise("audit", study.output_directory, "--folds", 1)


@pytest.mark.slow
def test_cohorts_in_another_time_unit_or_without_events_are_reported(full_study):
    study, later_cohort = full_study
    findings = json.loads((study.output_directory / "summary.json").read_text())["findings"]
    [warning] = [finding["text"] for finding in findings if finding["code"] == "time-unit"]
    assert "'days'" in warning
    c_index = study.get_metric("combined", "c_index", "living")
    assert np.isnan(c_index["estimate"])
    assert c_index["n"] == (later_cohort["y"] == "alive").sum()


@pytest.mark.slow
def test_cli_and_python_predictions_agree_and_adapt_to_a_higher_hazard(full_study, tmp_path):
    study, later_cohort = full_study
    path, cohort_path = study.output_directory / "model.foldwise", study.directory / "later.tsv"
    run_foldwise("predict", path, cohort_path, "--shared-batches", "--out", tmp_path / "scored.tsv")
    predictions, model = read_tsv(tmp_path / "scored.tsv"), load_model(path)
    assert compute_harrell_c(predictions) == pytest.approx(
        study.get_metric("combined", "c_index", "later").estimate
    )
    columns = ["risk", "survival_6", "survival_24"]
    np.testing.assert_allclose(
        model.predict(later_cohort, shared_batches=True)[columns], predictions[columns], atol=1e-6
    )

    high_hazard = later_cohort.assign(months=later_cohort["months"] / 3)
    labels = pd.DataFrame({"time": high_hazard["months"], "event": high_hazard["y"] == "dead"})
    adapted = model.adapt(later_cohort, labels).predict(later_cohort, shared_batches=True)
    true_survival = np.mean(
        np.exp(-3 * 6 / 24 * np.exp(simulate_survival(200, 12, effect=1.2)[1]["risk"][100:]))
    )
    assert predictions["survival_6"].mean() > true_survival + 0.15
    assert adapted["survival_6"].mean() == pytest.approx(true_survival, abs=0.08)
    high_hazard.to_csv(tmp_path / "sooner.tsv", sep="\t")
    run_foldwise("adapt", path, tmp_path / "sooner.tsv", "--out", tmp_path / "site.foldwise")
    from_file = load_model(tmp_path / "site.foldwise").predict(later_cohort, shared_batches=True)
    np.testing.assert_allclose(from_file[columns], adapted[columns], atol=1e-5)
    with pytest.raises(UserError, match="another unit"):
        model.adapt(later_cohort, labels.assign(time=365 * labels["time"]))


@pytest.mark.slow
@pytest.mark.parametrize("split", [{"scheme": "loo"}, {"scheme": "leave_group_out", "by": "site"}])
def test_folds_without_comparable_pairs_still_give_a_c_index(tmp_path, split):
    table, sheet = simulate_survival(30, 6, effect=2)
    no_events = (sheet["y"] == "alive") & (np.arange(30) < 15)
    sheet["site"] = np.where(no_events, "c", np.resize(["a", "b"], 30))
    study = StudyDirectory.write(
        tmp_path, table, sheet, outcome=OUTCOME, split=split, models=["ridge"]
    )
    study.run()
    c_index = study.get_metric("ridge", "c_index")
    assert c_index["estimate"] > 0.65
    assert "fold" in c_index["note"]


@pytest.mark.slow
def test_ordinal_classes_keep_their_order_and_kappa_matches_scikit_learn(tmp_path):
    outcome = {"column": "y", "classes": GRADES, "ordered": True}
    study = StudyDirectory.write(tmp_path, *simulate_grades(80, 10), outcome=outcome)
    study.run()
    predictions = study.read_table("predictions").query("model == 'ensemble'")
    assert [name[2:] for name in predictions if name.startswith("p_")] == GRADES
    kappa = cohen_kappa_score(
        predictions["truth"], predictions["predicted"], labels=GRADES, weights="quadratic"
    )
    assert study.get_metric("ensemble", "weighted_kappa")["estimate"] == pytest.approx(kappa)
    assert kappa > 0.5
    assert "The audit found no leak" in run_foldwise("audit", study.output_directory, "--folds", 1)
