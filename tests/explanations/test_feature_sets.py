"""Feature sets: reading and matching them, the test of enrichment, and the workflow."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from feature_set_studies import fit_folds, rank_sets
from studies import StudyDirectory, make_samples, make_settings, simulate_data

from foldwise import UserError, load_model
from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.data.feature_sets import FeatureSets
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.evaluation.associations import compute_fdr
from foldwise.evaluation.set_enrichment import (
    HeldOutCovariances,
    compute_set_statistics,
    find_representatives,
)
from foldwise.io.gmt import NamedSet, read_gmt

GMT = "cycle, mitotic\tGO:1\tCDK1\tCCNB1\tPLK1\nrepair\t\tTP53\tATM\n"
SETS = [
    NamedSet("cycle, mitotic", "GO:1", frozenset({"CDK1", "CCNB1", "PLK1"})),
    NamedSet("repair", "", frozenset({"TP53", "ATM"})),
]


@pytest.mark.parametrize(
    "content",
    [
        GMT.encode(),
        gzip.compress(GMT.encode()),
        GMT.replace("\n", "\t\t\r\n\r\n").encode("utf-16"),
        f"My sets\n# name\tsource\tgenes\nempty\tNA\n{GMT}repair\tNA\t TP53 \n".encode(),
        GMT.replace("\t", ";").encode(),
        b'repair,,TP53,ATM,\n"cycle, mitotic",GO:1,CDK1,CCNB1,PLK1',
        GMT.replace("ATM", "ATM,1.0").encode(),
    ],
    ids=["plain", "gzip", "utf-16", "untidy", "semicolons", "commas", "weights"],
)
def test_a_gmt_file_reads_the_same_however_it_is_saved(tmp_path, content):
    (tmp_path / "sets.gmt").write_bytes(content)
    assert read_gmt(tmp_path / "sets.gmt") == SETS


def read_sets(directory, features, source, gmt="", kind="continuous", **data_keys):
    """Return the ids of each set's members, as ingest matches them."""
    table, sheet = simulate_data(20, len(features), kind)
    study = StudyDirectory.write(directory, table.set_axis(features, axis=1), sheet, kind)
    (directory / "sets.gmt").write_text(gmt)
    study.update(data=study.keys["data"] | data_keys, feature_sets=source)
    _, ingested = ingest_data(IngestConfig.from_study(load_study(study.file)))
    [feature_sets], ids = ingested.feature_sets.values(), ingested.samples.omics.features
    return {
        name: set(ids[indices])
        for name, indices in zip(feature_sets.names, feature_sets.members, strict=True)
    }


def test_members_match_ids_without_case_or_version(tmp_path):
    features = ["Cdk1", "Plk1", "Tp53", "ENSG00000000001.7", "ENSG00000000002.1"]
    gmt = GMT + "ensembl\tNA\tENSG00000000001\tENSG00000000002\n"
    expected = {"cycle, mitotic": set(features[:2]), "ensembl": set(features[3:])}
    assert read_sets(tmp_path, features, "sets.gmt", gmt) == expected


def test_members_match_labels_and_not_outdated_ids(tmp_path):
    labels = {"probe1": "CDK1", "probe2": "CDK1", "probe3": "TP53", "probe4": "ATM", "PLK1": "NEW"}
    pd.Series(labels, name="symbol").to_csv(tmp_path / "labels.tsv", sep="\t", index_label="id")
    feature_sets = read_sets(tmp_path, list(labels), "sets.gmt", GMT, annotation="labels.tsv")
    assert feature_sets == {"cycle, mitotic": {"probe1", "probe2"}, "repair": {"probe3", "probe4"}}


def test_a_rank_groups_lineages_from_ids_or_from_the_taxonomy(tmp_path):
    families = ["Lachnospiraceae", "Lachnospiraceae", "Rikenellaceae", "Rikenellaceae", "Lone"]
    lineages = [f"k__Bacteria|f__{name}|g__G{index}" for index, name in enumerate(families)]
    feature_sets = read_sets(tmp_path, lineages, "family", kind="abundance")
    assert feature_sets == {families[0]: set(lineages[:2]), families[2]: set(lineages[2:4])}
    ids = [f"asv{index}" for index in range(5)]
    taxonomy = pd.DataFrame({"Feature ID": ids, "Taxon": lineages})
    taxonomy.to_csv(tmp_path / "taxonomy.tsv", sep="\t", index=False)
    feature_sets = read_sets(tmp_path, ids, "Family", kind="abundance", taxonomy="taxonomy.tsv")
    assert feature_sets == {families[0]: set(ids[:2]), families[2]: set(ids[2:4])}


@pytest.mark.parametrize(
    ("source", "gmt", "message"),
    [
        ("sets.gmt", "a\tNA\tX\tY\n", "data.annotation"),
        ("sets.gmt", "a\tTP53\nb\tATM\n", "no set with a member"),
        ("sets.gmt", "a\tTP53\tATM\tCDK1\n", "second column"),
        ("sets.gmt", GMT + "\tNA\tATM\n", "line 3"),
        ("absent.gmt", GMT, "no such file"),
        ("famly", GMT, "not a taxonomic rank"),
        ("family", GMT, "data.taxonomy"),
    ],
)
def test_unusable_sets_are_refused_with_the_cause(tmp_path, source, gmt, message):
    with pytest.raises(UserError, match=message):
        read_sets(tmp_path, ["TP53", "ATM", "CDK1"], source, gmt)


def simulate_covariances(rng):
    """Return held-out covariances of noise, in which blocks of 20 features correlate at 0.5."""
    x = rng.normal(size=(40, 400)) + rng.normal(size=(40, 20)).repeat(20, axis=1)
    residuals, folds = np.tile([-1.0, 1.0], 20), np.arange(40) % 5
    weights = (residuals * (folds[:, None] != folds)) @ x
    return HeldOutCovariances(weights * x * residuals[:, None], np.ones(40), np.ones(40))


def test_correlated_sets_are_rarely_discovered_in_noise():
    rng, feature_sets = np.random.default_rng(0), list(np.arange(400).reshape(20, 20))
    results = [
        compute_set_statistics(simulate_covariances(rng), np.arange(400), feature_sets)
        for _ in range(200)
    ]
    assert np.mean([compute_fdr(result.p_values).min() <= 0.1 for result in results]) <= 0.1
    assert np.mean([result.inflation_factors for result in results]) > 3


def test_replicates_of_a_group_do_not_change_the_test():
    samples = make_samples(*simulate_data(30, 100, informative=10))
    feature_sets = FeatureSets.from_members(
        {(str(k), ""): range(10 * k, 10 * k + 10) for k in range(10)}
    )
    settings = make_settings(split={"inner_folds": 2}, models={"lda": {"shrinkage": 1}})
    folds = fit_folds(samples, settings, 0)
    replicated_folds = [(model, np.r_[rows, rows + 30]) for model, rows in folds]
    replicated, _ = rank_sets(samples.take(np.arange(60) % 30), feature_sets, replicated_folds)
    pd.testing.assert_frame_equal(replicated, rank_sets(samples, feature_sets, folds)[0], rtol=1e-3)


def test_one_dominant_feature_does_not_make_a_set_enriched():
    products = np.zeros((100, 1000))
    products[:, :3] = np.random.default_rng(0).normal([9, 1, 1], 1, (100, 3))
    covariances = HeldOutCovariances(products, np.ones(100), np.ones(100))
    statistics = compute_set_statistics(covariances, np.arange(1000), [np.r_[0, 10:59]])
    assert statistics.p_values[0] > 0.02  # a random set of 50 has that feature 5% of the time


def test_overlapping_sets_fold_into_the_first():
    feature_sets = [
        range(10),
        range(4, 14),
        range(8, 18),
        range(100),
        range(12, 16),
        range(200, 202),
    ]
    assert find_representatives([np.array(item) for item in feature_sets]).tolist() == [
        0,
        0,
        2,
        0,
        2,
        5,
    ]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_planted_set_is_first_and_precedes_its_subset_and_superset(classes):
    table, sheet = simulate_data(90, 300, effect=0.8, classes=classes, informative=10)
    planted_count = 20 if classes == 3 else 10
    members = {(f"noise{start}", ""): range(start, start + 20) for start in range(40, 300, 20)}
    members |= {("planted", ""): range(planted_count), ("subset", ""): range(4)}
    members |= {("superset", ""): range(40)}
    samples = make_samples(table, sheet)
    task = "classification" if classes else "regression"
    settings = make_settings(task, None, {"inner_folds": 2}, models={"ridge": {"penalty": 1}})
    rows, _ = rank_sets(samples, FeatureSets.from_members(members), fit_folds(samples, settings, 0))
    assert rows["set"].iloc[0] == "planted" and rows["fdr"].iloc[0] < 0.1
    assert set(rows.loc[rows["folded_into"] == "planted", "set"]) == {"subset", "superset"}
    assert rows.loc[rows["set"].str.startswith("noise"), "fdr"].min() > 0.1


def test_a_set_that_only_marks_the_batch_is_not_enriched_within_batches():
    table, sheet = simulate_data(120, 200, effect=0)
    batches = ((sheet["y"] == "case") ^ (np.arange(120) % 5 == 0)).to_numpy(int)
    table.iloc[:, :20] += 1.5 * batches[:, None]
    samples = make_samples(table, sheet)
    feature_sets = FeatureSets.from_members(
        {(str(k), ""): range(20 * k, 20 * k + 20) for k in range(10)}
    )
    settings = make_settings(split={"inner_folds": 2}, models={"lda": {"shrinkage": 1}})
    folds = fit_folds(samples, settings, 0)
    assert rank_sets(samples, feature_sets, folds)[0]["fdr"].min() < 0.01
    assert rank_sets(samples, feature_sets, folds, batches=batches)[0]["fdr"].min() > 0.1


@pytest.mark.slow
def test_a_run_explains_held_out_samples_and_a_changed_gmt_file_refits_nothing(tmp_path):
    table, sheet = simulate_data(60, 100, effect=1.2, informative=10)
    sheet.loc["s000", "y"] = "case"  # mislabelled
    study = StudyDirectory.write(tmp_path, table, sheet, models=["lda", "rank_kernel"])
    names = ["<b>planted", *(f"noise{index}" for index in range(9))]

    def run_with_sets(set_names):
        members = ("\t".join(row) for row in table.columns.to_numpy().reshape(10, 10))
        lines = (f"{name}\tNA\t{text}\n" for name, text in zip(set_names, members, strict=True))
        (tmp_path / "sets.gmt").write_text("".join(lines))
        study.update(feature_sets="sets.gmt").run()
        manifests = study.output_directory.glob(".foldwise/jobs/fi*/*/manifest.json")
        return {path: path.stat().st_mtime_ns for path in manifests}

    fits = run_with_sets(names)
    top_set = study.read_table("tables/feature_sets").iloc[0]
    assert top_set["set"] == "<b>planted" and top_set["size"] == 10 and top_set["fdr"] < 0.01
    supplement = (study.output_directory / "supplement.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;planted" in supplement and str(tmp_path) not in supplement
    assert "surest mistakes" not in supplement
    summary = json.loads((study.output_directory / "summary.json").read_text())
    assert summary["study"]["feature_sets"] == "sets.gmt"

    mistake = study.read_table("tables/mistakes").iloc[0]
    predictions = study.read_table("predictions").set_index(["model", "sample"])
    prediction = predictions.loc["ensemble"].loc["s000"]
    assert mistake["sample"] == "s000" and mistake["contribution"] < 0
    log_odds = np.log(prediction["p_case"] / prediction["p_control"])
    assert mistake["score"] == pytest.approx(log_odds, abs=1e-3)
    [fold_file] = study.output_directory.glob(f"folds/*/*{prediction['fold']}/model.foldwise")
    expected = load_model(fold_file).explain(table).loc["s000"]
    rows = study.read_table("tables/contributions").query("sample == 's000'")
    np.testing.assert_allclose(rows["contribution"], expected[rows["feature"]], atol=1e-5)

    assert run_with_sets(["renamed", *names[1:]]) == fits and len(fits) == 4
    assert study.read_table("tables/feature_sets")["set"].iloc[0] == "renamed"
