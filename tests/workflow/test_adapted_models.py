"""Every model is adapted, warned about, and scored wherever its inputs allow."""

import warnings

import numpy as np
import pandas as pd
import pytest
from follow_up import OUTCOME, simulate_survival
from in_process import fit_study
from sheet_studies import NEW, TABLE, TRAINING, SheetStudy, get_codes
from studies import (
    StudyDirectory,
    make_multi_assay_samples,
    make_samples,
    make_settings,
    read_tsv,
    run_foldwise,
    simulate_data,
)

from foldwise import UserError, load_model
from foldwise.cli import main
from foldwise.config.adapted_names import build_adapted_names, get_frozen_name
from foldwise.config.load import load_study
from foldwise.inference.cohorts.cohort_scoring import score_with_adaptation
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit


def predict_quietly(loaded_model, table, name=None):
    with warnings.catch_warnings(action="ignore"):
        return loaded_model.predict(table, name)


def test_adapted_names_are_distinct_from_the_studys_and_reversible():
    models = ["combined", "ensemble", "lasso", "covariates", "panel5", "adapted_lasso"]
    names = build_adapted_names(models)
    assert names == {
        "combined": "adapted",
        "ensemble": "adapted_omics",
        "covariates": "adapted_covariates",
        "panel5": "adapted_panel5",
        "adapted_lasso": "adapted_adapted_lasso",
    }
    assert [get_frozen_name(name, models) for name in names.values()] == list(names)
    assert get_frozen_name("adapted_lasso", models) == "adapted_lasso"
    assert build_adapted_names(["ensemble", "adapted"]) == {}


@pytest.fixture(scope="module", params=[2, 0], ids=["classes", "numbers"])
def signature_model(request):
    """A model with signatures of 1 and 3 of 200 features, and 600 new samples with their sheet."""
    table, sheet = simulate_data(680, 200, classes=request.param, informative=3)
    task = ("classification", "case") if request.param else ("regression", None)
    settings = make_settings(*task, models=["ridge"])
    settings.panel.extend([1, 3])
    model, _ = fit(make_samples(table[:80] + 9, sheet[:80]), settings, (1,))
    return LoadedModel(model), table[80:] + 9, sheet[80:]


@pytest.mark.parametrize("name", ["panel1", "panel3"])
def test_a_shifted_signature_is_reported_and_adapted(signature_model, name):
    loaded_model, table, _ = signature_model
    shifted = table[:60].copy()
    shifted[loaded_model.model.feature_schemas[name].features] += 5
    findings = predict_quietly(loaded_model, shifted, name).attrs["findings"]
    assert "site-shifted" in get_codes(findings)
    findings = predict_quietly(loaded_model.adapt(shifted), shifted, name).attrs["findings"]
    assert "site-shifted" not in get_codes(findings)


@pytest.mark.parametrize("name", ["panel1", "panel3"])
def test_a_signature_takes_the_sites_outcome_distribution_from_its_table(signature_model, name):
    loaded_model, table, _ = signature_model
    shifted = table + 1  # alone, the markers would suggest a higher outcome
    expected = predict_quietly(loaded_model, table, name).select_dtypes("number").iloc[:, 0]
    actual = predict_quietly(loaded_model.adapt(shifted), shifted, name)[expected.name]
    assert actual.mean() == pytest.approx(expected.mean(), abs=0.3 * expected.std())


@pytest.mark.parametrize("name", ["ridge", "panel1", "panel3"])
def test_sampling_error_and_another_outcome_distribution_are_no_shift(signature_model, name):
    loaded_model, table, sheet = signature_model
    ordered = table.iloc[np.argsort(sheet["y"].to_numpy(), kind="stable")]
    batches = [table[start : start + 15] for start in range(0, 600, 15)]
    for batch in (*batches, ordered[:100], ordered[-100:]):
        findings = predict_quietly(loaded_model, batch, name).attrs["findings"]
        assert "site-shifted" not in get_codes(findings)


def test_an_assay_on_the_training_scale_keeps_its_frozen_predictions():
    table, sheet = simulate_data(80, 20)
    tables = {"rna": table + 9, "protein": simulate_data(80, 20, seed=1)[0] + 9}
    training = make_multi_assay_samples({key: x[:50] for key, x in tables.items()}, sheet[:50])
    model, _ = fit(training, make_settings(models=["lda"]), (1,))
    new_tables = {"rna": tables["rna"][50:], "protein": 2 ** tables["protein"][50:]}
    scored = score_with_adaptation(
        model, make_multi_assay_samples(new_tables, sheet[50:]), [], None, {}
    )
    assert scored.model_names[0] == "adapted"
    assert {"rna", "adapted_rna", "adapted_protein"} <= set(scored.model_names)
    assert {"protein", "ensemble"}.isdisjoint(scored.model_names)


@pytest.fixture
def study(tmp_path):
    return SheetStudy(tmp_path)


def test_a_cohort_without_a_covariate_is_scored_by_the_other_models(study):
    keys = {"covariates": ["age", "sex"]}
    summary = study.check_cohort(NEW.drop(columns="age"), **keys)
    assert get_codes(summary.findings) == ["covariate-absent"]
    cohorts = {
        "whole": study.write_source("whole", NEW),
        "incomplete": study.write_source("incomplete", NEW.drop(columns="age")),
        "renamed": study.write_source(
            "renamed", NEW.rename(columns={"age": "AGE_AT_DX"}), columns={"age": "AGE_AT_DX"}
        ),
    }
    scored = fit_study(study.write(TRAINING, cohorts=cohorts, **keys)).cohorts
    whole, incomplete, renamed = (scored[name] for name in cohorts)
    assert incomplete.model_names == ["ridge", "adapted_omics"]
    assert renamed.model_names == whole.model_names
    assert {"adapted", "adapted_omics", "adapted_covariates"} < set(whole.model_names)
    for cohort in (incomplete, renamed):
        for name, scores in cohort.predictions.scores.items():
            np.testing.assert_array_equal(scores, whole.predictions.scores[name])


def test_a_key_of_columns_must_be_a_column_of_the_study(study):
    study.check_cohort(NEW, cohort_keys={"columns": {"bmi": "age"}})
    with pytest.raises(UserError, match="the study's sheet has no column 'agee'"):
        study.check_cohort(NEW, cohort_keys={"columns": {"agee": "age"}})


def test_a_covariate_may_fill_in_the_training_sets_stages_but_not_shift_them(study):
    training = TRAINING.assign(stage=np.resize([1, 3], 60))
    study.fit(training, covariates=["stage"])
    assert study.run_command("predict", NEW.assign(stage=np.resize([1, 2, 3, 4], 60))) == 0
    assert study.run_command("predict", NEW.assign(stage=np.resize([0, 2], 60))) == 1


def test_predict_and_adapt_take_other_column_names(study):
    study.fit(TRAINING, covariates=["age"])
    renamed = NEW.rename(columns={"age": "AGE_AT_DX", "diagnosis": "dx"})
    options = ["--column", "age=AGE_AT_DX", "--column", "diagnosis=dx"]
    expected = study.predict(NEW)
    pd.testing.assert_frame_equal(study.predict(renamed, *options), expected)
    assert study.run_command("adapt", renamed, *options) == 0
    assert load_model(study.directory / "site.foldwise").model.adaptation.labelled == 60
    frame = TABLE.loc[NEW.index].join(renamed["AGE_AT_DX"])
    actual = load_model(study.model_file).predict(frame, columns={"age": "AGE_AT_DX"})
    np.testing.assert_allclose(actual["p_case"], expected["p_case"], atol=1e-6)


def split_into_probes(table):
    """Return two probes per feature whose mean is that feature, and their mapping."""
    probes = pd.concat([(table + 1).add_suffix("_a"), (table - 1).add_suffix("_b")], axis=1)
    return probes, pd.Series({probe: probe[:-2] for probe in probes}, name="gene")


@pytest.mark.parametrize("is_shared_alone", [False, True])
def test_an_adapted_model_remembers_its_mapping(study, tmp_path, is_shared_alone):
    study.fit(TRAINING)
    genes = TABLE.loc[NEW.index]
    probes, mapping = split_into_probes(genes)
    probes.T.to_csv(tmp_path / "probes.tsv", sep="\t")
    mapping.to_csv(tmp_path / "map.tsv", sep="\t", index_label="probe")
    table, site, out = (str(tmp_path / name) for name in ("probes.tsv", "s.foldwise", "p.tsv"))
    options = ["--mapping", str(tmp_path / "map.tsv"), "--out", site]
    assert main(["adapt", str(study.model_file), table, *options]) == 0
    if is_shared_alone:
        (tmp_path / "s.training_data").unlink()
    assert main(["predict", site, table, "--out", out]) == 0
    original = load_model(study.model_file)
    expected = original.adapt(genes).predict(genes)["p_case"]
    for actual in (
        read_tsv(out),
        load_model(site).predict(genes),
        original.adapt(probes, mapping=mapping.to_dict()).predict(probes),
    ):
        np.testing.assert_allclose(actual["p_case"], expected, atol=1e-4)


def test_a_studys_mapping_serves_its_cohorts_and_its_model(tmp_path):
    table, sheet = simulate_data(80, 20)
    probes, mapping = split_into_probes(table)
    study = StudyDirectory.write(tmp_path, probes[:50], sheet[:50], models=["lda"])
    mapping.to_csv(tmp_path / "map.tsv", sep="\t", index_label="probe")
    cohorts = {}
    for name, values in (("probes", probes), ("genes", table)):
        StudyDirectory.write(tmp_path / name, values[50:], sheet[50:])
        cohorts[name] = {"table": f"{name}/table.tsv", "samples": f"{name}/samples.tsv"}
    study.update(data=study.keys["data"] | {"mapping": "map.tsv"}, cohorts=cohorts)
    assert main(["check", str(study.file)]) == 0
    outputs = fit_study(load_study(study.file))
    expected = outputs.cohorts["genes"].to_table("lda")["p_case"]
    for actual in (
        outputs.cohorts["probes"].to_table("lda"),
        LoadedModel(outputs.model).predict(probes[50:]),
    ):
        np.testing.assert_allclose(actual["p_case"], expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["survival", "classification", "regression"])
def test_every_main_model_has_adapted_rows_and_figures(tmp_path, task):
    rng = np.random.default_rng(0)
    if task == "survival":
        table, sheet = simulate_survival(240, 20)
        sheet, keys = sheet.drop(columns="risk"), {"outcome": OUTCOME}
    else:
        table, sheet = simulate_data(240, 20, classes=2 if task == "classification" else 0)
        keys = {}
    sheet = sheet.assign(age=rng.normal(60, 9, 240).round(), site=np.arange(240) // 40)
    table += 9 + rng.normal(0, 1, (6, 20))[sheet["site"]]
    cohorts = {}
    for name, rows, values, columns in (
        ("shifted", slice(120, 160), table + 5, []),
        ("raw", slice(160, 200), 2**table, []),
        ("ageless", slice(200, 240), table.drop(columns=table.columns[-1]), ["age"]),
    ):
        StudyDirectory.write(tmp_path / name, values[rows], sheet[rows].drop(columns=columns))
        cohorts[name] = {"table": f"{name}/table.tsv", "samples": f"{name}/samples.tsv"}
    keys |= {"covariates": ["age"], "panel": [3], "models": ["ridge"], "cohorts": cohorts}
    split = {"scheme": "leave_group_out", "by": "site"}
    study = StudyDirectory.write(tmp_path, table[:120], sheet[:120], split=split, **keys)
    study.update(data=study.keys["data"] | {"features": {"shared": True}}).run()

    assert len(load_model(study.output_directory / "model.foldwise").features) <= 19
    adapted = {"adapted", "adapted_omics", "adapted_covariates", "adapted_panel3"}
    every_model = adapted | {"combined", "ridge", "covariates", "panel3"}
    expected = {
        "cv": every_model,
        "shifted": every_model,
        "raw": adapted | {"covariates"},
        "ageless": {"ridge", "panel3", "adapted_omics", "adapted_panel3"},
    }
    tables = ["metrics", "tables/sites"] + ["tables/risk_groups"] * (task == "survival")
    for name in tables:
        models = study.read_table(name).groupby("cohort")["model"].agg(set)
        assert {cohort: models[cohort] & every_model for cohort in expected} == expected
    figures = [path.stem for path in (study.output_directory / "figures").glob("*.svg")]
    for stem in ("sites", "cohort-1-shifted", "cohort-2-raw", "cohort-3-ageless"):
        for model in ("2-ridge", "4-panel3"):
            assert any(name.startswith(f"{stem}-model-{model}-adapted") for name in figures)
    if task == "survival":
        rows = study.read_table("tables/risk_groups").query("cohort == 'shifted'")
        assert set(rows.groupby("model")["risk_group"].nunique()[list(adapted)]) == {3}
        assert "FAIL" not in run_foldwise("audit", study.output_directory, "--folds", 1)
