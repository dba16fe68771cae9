"""A cohort or a held-out unit that lacks features of the model, through the real commands."""

import json

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, read_tsv, run_foldwise, simulate_data

from foldwise import load_model
from foldwise.inference.cohorts.coverage import check_absent_features, compute_coverage
from foldwise.inference.components import FeatureSchema

pytestmark = pytest.mark.slow

REMOVED_FEATURE = "g0001"


def write_cohort(directory, name, table, sheet):
    table.T.to_csv(directory / f"{name}.tsv", sep="\t", index_label="feature", na_rep="NA")
    sheet.to_csv(directory / f"{name}-samples.tsv", sep="\t")
    return {"table": f"{name}.tsv", "samples": f"{name}-samples.tsv"}


def simulate_site(prefix, seed):
    """Return a table with a per-feature shift, and its sheet."""
    table, sheet = simulate_data(40, 30, seed=seed)
    table += np.random.default_rng(seed).normal(0, 1, 30)
    return table.add_prefix(prefix, axis=0), sheet.add_prefix(prefix, axis=0)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("absent-features")
    table, sheet = simulate_site("v", seed=1)
    tables = {
        "complete": table,
        "absent": table.drop(columns=REMOVED_FEATURE),
        "blank": table.assign(**{REMOVED_FEATURE: np.nan}),
    }
    cohorts = {name: write_cohort(directory, name, part, sheet) for name, part in tables.items()}
    uninformative = table.drop(columns=table.columns[:5]).iloc[:, :16]
    cohorts["uncovered"] = write_cohort(directory, "uncovered", uninformative, sheet)
    split = {"folds": 2, "repeats": 1}
    study = StudyDirectory.write(
        directory, *simulate_data(60, 30), models=["ridge"], split=split, panel=[1]
    )
    study.update(cohorts=cohorts).run()
    return study


def get_probabilities(study, cohort, model):
    rows = study.read_table("tables/cohort_predictions").set_index(["cohort", "model"]).sort_index()
    return rows.loc[(cohort, model), "p_case"].to_numpy()


def adapt_to(study, cohort, directory, *options):
    path = directory / f"{cohort}.foldwise"
    table = study.directory / f"{cohort}.tsv"
    run_foldwise("adapt", study.output_directory / "model.foldwise", table, "--out", path, *options)
    return path


@pytest.mark.parametrize("model", ["ridge", "adapted"])
def test_absent_and_all_na_features_give_equal_predictions(study, model):
    absent, blank = (get_probabilities(study, cohort, model) for cohort in ("absent", "blank"))
    np.testing.assert_allclose(absent, blank, atol=1e-5)
    assert study.get_metric(model, cohort="absent").estimate > 0.9


def test_cohort_with_too_little_coverage_is_reported_and_not_scored(study):
    findings = json.loads((study.output_directory / "summary.json").read_text())["findings"]
    [text] = [finding["text"] for finding in findings if finding["code"] == "cohort-not-scored"]
    assert text.startswith("Cohort 'uncovered'") and "16 of the model's 30 features" in text
    assert "cohort-not-scored" in study.run()
    assert "uncovered" not in set(study.read_table("metrics")["cohort"])
    assert set(study.read_table("cohorts/uncovered/predictions")["left_out"]) == {"not scored"}


def test_adapting_leaves_other_features_as_in_a_complete_cohort(study, tmp_path):
    complete, absent = (
        load_model(adapt_to(study, cohort, tmp_path)).model for cohort in ("complete", "absent")
    )
    features = np.array(absent.primary_schema.features)[absent.pipelines["omics"].output_indices]
    is_measured = features != REMOVED_FEATURE
    expected, actual = (model.pipelines["omics"].transformers[-1] for model in (complete, absent))
    # Shrinkage pools the features, so that removing one moves the others slightly.
    np.testing.assert_allclose(actual.centre[is_measured], expected.centre[is_measured], atol=0.1)
    np.testing.assert_allclose(actual.scale[is_measured], expected.scale[is_measured], rtol=0.03)
    assert absent.adaptation.shift == pytest.approx(complete.adaptation.shift, rel=0.1)


def test_adapted_model_ignores_the_feature_that_its_reference_lacked(study, tmp_path):
    model_file = adapt_to(
        study, "blank", tmp_path, "--samples", study.directory / "blank-samples.tsv"
    )
    probabilities = []
    for cohort in ("absent", "complete"):
        path = tmp_path / f"{cohort}.tsv"
        run_foldwise("predict", model_file, study.directory / f"{cohort}.tsv", "--out", path)
        probabilities.append(read_tsv(path)["p_case"])
    np.testing.assert_allclose(*probabilities, atol=1e-5)


def test_adapting_succeeds_without_any_marker_of_a_signature(study):
    loaded_model = load_model(study.output_directory / "model.foldwise")
    table, _ = simulate_site("v", seed=1)
    table = table.drop(columns=loaded_model.model.feature_schemas["panel1"].features)
    expected = loaded_model.adapt(table).predict(table)["p_case"]
    blank = table.reindex(columns=loaded_model.model.primary_schema.features)
    pd.testing.assert_series_equal(loaded_model.adapt(blank).predict(table)["p_case"], expected)


def test_held_out_pooled_cohort_may_lack_a_feature(tmp_path):
    data = []
    for seed, name in enumerate("abc"):
        table, sheet = simulate_site(name, seed)
        table = table.drop(columns=REMOVED_FEATURE) if name == "c" else table
        data.append(write_cohort(tmp_path, name, table, sheet) | {"kind": "continuous"})
    study = StudyDirectory.write(tmp_path, *simulate_data(), models=["ridge"])
    study.update(data=data, split={"scheme": "leave_group_out", "by": "cohort"}).run()
    assert study.get_metric("adapted", "balanced_accuracy", subset="c").estimate > 0.8


def test_taxonomy_option_skips_an_assay_without_taxa(tmp_path):
    table, sheet = simulate_data(40, 12)
    split = {"folds": 2, "repeats": 1}
    study = StudyDirectory.write(tmp_path, table, sheet, models=["ridge"], split=split)
    taxa = simulate_data(40, 12, kind="abundance", seed=1)[0].add_prefix("taxon")
    write_cohort(tmp_path, "taxa", taxa, sheet)
    ranks = {"Kingdom": "Bacteria", "Genus": [f"Gen{letter}ella" for letter in "aabbccddeeff"]}
    taxonomy_file = tmp_path / "taxonomy.tsv"
    pd.DataFrame(ranks, taxa.columns).to_csv(taxonomy_file, sep="\t", index_label="feature")
    assays = {
        "rna": {"table": "table.tsv", "kind": "continuous"},
        "gut": {"table": "taxa.tsv", "kind": "abundance", "taxonomy": "taxonomy.tsv"},
    }
    assays["gut"]["rank"] = "genus"
    study.update(data={"samples": "samples.tsv", "assays": assays}).run()
    arguments = [f"{name}={tmp_path / keys['table']}" for name, keys in assays.items()]
    arguments += ["--taxonomy", taxonomy_file, "--out", tmp_path / "scored.tsv"]
    output = run_foldwise("predict", study.output_directory / "model.foldwise", *arguments)
    assert "rna covers 100.0%" in output and "gut covers 100.0%" in output


@pytest.mark.parametrize("sample_count", [1, 20])
def test_taxa_that_a_site_never_had_are_not_expected_in_its_tables(sample_count):
    schema = FeatureSchema("abundance", ["a", "b"], np.zeros(2), np.zeros(2), {})
    is_listed, values = np.array([True, False]), np.zeros((sample_count, 2))
    coverage = compute_coverage(schema, np.array([0.5, 0.5]), values, is_listed, 0.5)
    [finding] = check_absent_features(schema, coverage, is_listed, np.array(["a"]), 1.0)
    assert (finding.code, finding.names) == ("features-absent", ["b"])


def test_mapped_cohort_need_not_match_the_annotation(tmp_path):
    study = StudyDirectory.write(tmp_path, *simulate_data(40, 30))
    table, sheet = simulate_site("v", seed=1)
    aliases = pd.Index([f"probe{index}" for index in range(30)], name="theirs")
    pd.DataFrame({"ours": table.columns}, aliases).to_csv(tmp_path / "mapping.tsv", sep="\t")
    symbols = pd.DataFrame({"symbol": [f"SYM{index}" for index in range(30)]}, table.columns)
    symbols.to_csv(tmp_path / "annotation.tsv", sep="\t", index_label="feature")
    cohort = write_cohort(tmp_path, "mapped", table.set_axis(aliases, axis=1), sheet)
    study.update(
        data=study.keys["data"] | {"annotation": "annotation.tsv"},
        cohorts={"mapped": cohort | {"mapping": "mapping.tsv"}},
    )
    assert "Read 40 samples (40 labelled) and 30 features" in run_foldwise("check", study.file)
