"""Studies with `split.matched`, from the study file to the pages and the saved model."""

import html
import json

import numpy as np
import pandas as pd
import pytest
from in_process import assess_study, fit_study
from matched_studies import simulate_matched_data
from studies import StudyDirectory, read_tsv, run_foldwise

from foldwise import load_model
from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.data.ingest.repeats import draw_repeats
from foldwise.inference.matched_probabilities import MATCHED_PROBABILITY_TEXT

SPLIT = {"folds": 3, "repeats": 1, "matched": "pair"}


def write_study(directory, table, sheet, **keys):
    return StudyDirectory.write(
        directory, table, sheet, **{"split": SPLIT, "models": ["ridge"]} | keys
    )


def write_cohort(directory, name, table, sheet):
    table.to_csv(directory / f"{name}.tsv", sep="\t")
    sheet.to_csv(directory / f"{name}_samples.tsv", sep="\t")
    return {"table": f"{name}.tsv", "samples": f"{name}_samples.tsv"}


def ingest_study(study):
    return ingest_data(IngestConfig.from_study(load_study(study.file)))[1]


def get_findings(study):
    return {finding.code: finding for finding in ingest_study(study).findings}


def compute_pair_concordance(predictions, sheet):
    rows = predictions.join(sheet["pair"], on="sample")
    cases, controls = (rows[rows["truth"] == name] for name in ("case", "control"))
    pairs = cases.merge(controls, on="pair")
    return (np.sign(pairs["p_case_x"] - pairs["p_case_y"]).mean() + 1) / 2


def test_groups_with_both_classes_get_the_suggestion_and_others_do_not(tmp_path):
    table, sheet = simulate_matched_data()
    study = write_study(tmp_path, table, sheet, split={"group": "pair"})
    assert "matched: pair" in get_findings(study)["groups-look-matched"].text
    assert "groups-look-matched" not in get_findings(study.update(split=SPLIT))
    sheet.loc[sheet["pair"] == "s-set0", "y"] = "case"
    study = write_study(tmp_path, table, sheet, split={"group": "pair"})
    assert "groups-look-matched" not in get_findings(study)


def test_a_set_that_loses_its_case_is_reported_and_still_trained_on(tmp_path):
    table, sheet = simulate_matched_data(control_counts=(2,))
    is_in_set = sheet["pair"] == "s-set3"
    study = write_study(tmp_path, table, sheet[~is_in_set | (sheet["y"] == "control")])
    finding = get_findings(study)["matched-sets-incomplete"]
    assert finding.names == list(sheet.index[is_in_set & (sheet["y"] == "control")])
    assert (finding.level, len(ingest_study(study).samples)) == ("note", 89)


@pytest.mark.parametrize(
    ("edit_sheet", "cause"),
    [
        (lambda sheet: sheet.assign(y=np.resize(["a", "b", "c"], len(sheet))), "there are 3"),
        (lambda sheet: sheet.assign(y=np.arange(len(sheet)) / 7), "'regression'"),
        (lambda sheet: sheet.assign(pair=sheet["pair"] + sheet["y"]), "no value of 'pair'"),
        (lambda sheet: sheet.assign(pair=["", *sheet["pair"][1:]]), "is empty"),
    ],
)
def test_a_study_that_cannot_be_matched_is_rejected(tmp_path, edit_sheet, cause):
    table, sheet = simulate_matched_data()
    with pytest.raises(UserError, match=f"split.matched.*{cause}"):
        ingest_study(write_study(tmp_path, table, edit_sheet(sheet)))


def test_folds_divide_neither_a_set_nor_a_subject_that_is_in_two_sets(tmp_path):
    table, sheet = simulate_matched_data(40)
    set_numbers = sheet["pair"].str.removeprefix("s-set").astype(int)
    sheet["subject"] = sheet["y"] + np.where(
        sheet["y"] == "case", set_numbers, set_numbers // 2
    ).astype(str)
    study = write_study(tmp_path, table, sheet, split=SPLIT | {"group": "subject", "repeats": 3})
    ingested = ingest_study(study)
    folds = pd.DataFrame(draw_repeats(ingested, load_study(study.file))[1], sheet.index)
    assert ingested.samples.design.group_count == 20
    for column in ("pair", "subject"):
        assert (folds.groupby(sheet[column]).nunique() == 1).all(axis=None)


@pytest.mark.parametrize(("is_pooled_by_class", "set_count"), [(False, 30), (True, 15)])
def test_pooled_sheets_have_common_sets_only_if_each_has_one_class(
    tmp_path, is_pooled_by_class, set_count
):
    parts = [simulate_matched_data(15, seed=seed, prefix=name) for seed, name in enumerate("ab")]
    parts = [(table, sheet.assign(pair=sheet["pair"].str[2:])) for table, sheet in parts]
    study = write_study(tmp_path, *parts[0])
    if is_pooled_by_class:
        parts = [
            (table[sheet["y"] == name], sheet[sheet["y"] == name])
            for (table, sheet), name in zip(parts, ("case", "control"), strict=True)
        ]
    data = [
        write_cohort(tmp_path, name, *part) | {"name": name, "kind": "continuous"}
        for name, part in zip("ab", parts, strict=True)
    ]
    outcome = ingest_study(study.update(data=data)).samples.outcome
    assert (len(set(outcome.set_ids)), outcome.is_comparable.all()) == (set_count, True)


def test_the_sets_change_no_prediction(tmp_path):
    study, scores = write_study(tmp_path, *simulate_matched_data()), []
    for split in (SPLIT, {"folds": 3, "repeats": 1, "group": "pair"}):
        result = fit_study(load_study(study.update(split=split).file)).cv_result
        scores.append(result.first_model_repeats[0].scores)
    np.testing.assert_array_equal(*scores)


def test_a_cohort_is_judged_within_its_sets_whatever_its_ratio_or_else_by_the_auc(tmp_path):
    study = write_study(tmp_path, *simulate_matched_data(60, effect=1.5))
    cohorts = {
        "wide": simulate_matched_data(40, (6,), 1.5, seed=1, prefix="w"),
        "plain": simulate_matched_data(60, (1,), 1.5, seed=2, prefix="p"),
    }
    del cohorts["plain"][1]["pair"]
    study.update(
        cohorts={name: write_cohort(tmp_path, name, *data) for name, data in cohorts.items()}
    )
    conclusions = {item.id: item for item in assess_study(study.file).conclusions}
    for name, metric in (("wide", "matched concordance"), ("plain", "AUC")):
        assert conclusions[f"transfers:{name}"].is_supported
        assert f"its {metric} is" in conclusions[f"transfers:{name}"].text


@pytest.mark.slow
def test_a_matched_study_runs_through_every_command(tmp_path):
    table, sheet = simulate_matched_data(36, (1, 2), effect=1.5)
    new_table, new_sheet = simulate_matched_data(30, effect=1.5, seed=1, prefix="n")
    keys = {"covariates": ["age"], "panel": [3], "permutations": 3, "learning_curve": [0.5, 1.0]}
    study = write_study(tmp_path, table, sheet, **keys)
    cohorts = {
        "paired": write_cohort(tmp_path, "paired", new_table, new_sheet),
        "plain": write_cohort(tmp_path, "plain", new_table, new_sheet.drop(columns="pair")),
    }
    study.update(cohorts=cohorts).run()

    predictions = study.read_table("predictions").query("model == 'ridge'")
    estimate = study.get_metric("ridge", "matched_concordance").estimate
    assert estimate == pytest.approx(compute_pair_concordance(predictions, sheet), abs=1e-4)
    assert estimate > study.get_metric("ridge").estimate
    assert study.get_metric("covariates", "matched_concordance").estimate == 0.5
    assert np.isnan(study.get_metric("ridge", "matched_concordance", "plain").estimate)
    for name in ("permutations", "tables/learning_curve"):
        assert set(study.read_table(name)["metric"]) == {"matched_concordance"}
    conclusions = json.loads((study.output_directory / "summary.json").read_text())["conclusions"]
    statuses = {item["id"]: item["status"] for item in conclusions}
    assert statuses["predicts"] == statuses["adds_to_covariates"] == "supported"
    pages = list(study.output_directory.glob("*.html"))
    assert len(pages) == 2
    assert all(MATCHED_PROBABILITY_TEXT in html.unescape(page.read_text()) for page in pages)
    assert "found no leak" in run_foldwise("audit", study.output_directory, "--folds", 1)

    model_file = study.output_directory / "model.foldwise"
    arguments = model_file, tmp_path / "paired.tsv", "--samples", tmp_path / "paired_samples.tsv"
    output = run_foldwise("predict", *arguments, "--out", tmp_path / "scored.tsv")
    assert "matched-probabilities" in output
    assert study.get_metric("combined", "matched_concordance", "paired").estimate == pytest.approx(
        compute_pair_concordance(read_tsv(tmp_path / "scored.tsv"), new_sheet), abs=1e-4
    )
    run_foldwise("export", model_file, "--model", "panel3", "--out", tmp_path / "scorer.R")
    assert "probabilities belong to the matched" in (tmp_path / "scorer.R").read_text()

    model, data = load_model(model_file), new_table.join(new_sheet[["pair", "age"]])
    together, alone = model.predict(data), model.predict(data.iloc[:1].drop(columns="pair"))
    assert together["p_case"].iloc[0] == pytest.approx(alone["p_case"].iloc[0], abs=1e-9)
    assert "matched-probabilities" in {finding.code for finding in alone.attrs["findings"]}
    performance = pd.DataFrame(model.adapt(data, labels=new_sheet["y"]).performance)
    assert performance.query("metric == 'matched_concordance'")["estimate"].iloc[0] > 0.75


@pytest.mark.slow
def test_changing_held_out_samples_and_their_sets_leaves_their_model_byte_identical(tmp_path):
    table, sheet = simulate_matched_data(24)
    is_test = sheet["pair"].str.removeprefix("s-set").astype(int) < 8
    is_test.astype(int).to_csv(tmp_path / "folds.tsv", sep="\t", header=["fold"])
    split = {"scheme": "given", "file": "folds.tsv", "matched": "pair"}
    study, rng, models = (
        write_study(tmp_path, table, sheet, split=split),
        np.random.default_rng(0),
        [],
    )
    for _ in range(2):
        study.run()
        [path] = (study.output_directory / "folds").rglob("*.foldwise")
        models.append(path.read_bytes())
        table.loc[is_test] = rng.normal(8, 2, table[is_test].shape)
        for column in ("y", "pair"):
            sheet.loc[is_test, column] = rng.permutation(sheet.loc[is_test, column].to_numpy())
        study.write_data(table, sheet)
    assert models[0] == models[1]
