"""Held-out sites that lack an assay or a class, and tied permutations, through the real command."""

import numpy as np
import pytest
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.evaluation.refits import compute_permutation_p_value

pytestmark = pytest.mark.slow

BY_SITE = {"scheme": "leave_group_out", "by": "site", "group": "none", "inner_folds": 2}
RIDGE = {"ridge": {"penalty": 1}}


def simulate_sites(**options):
    table, sheet = simulate_data(72, 12, **options)
    return table, sheet.assign(site=np.repeat(list("abc"), 24))


def test_assay_of_one_site_is_left_out_of_that_fold(tmp_path):
    table, sheet = simulate_sites()
    study = StudyDirectory.write(tmp_path, table, sheet, models=RIDGE, split=BY_SITE)
    proteins = simulate_sites(seed=1)[0][:24].add_prefix("p")
    proteins.T.to_csv(tmp_path / "proteins.tsv", sep="\t", index_label="feature")
    assays = {"protein": {"table": "proteins.tsv"}, "rna": {"table": "table.tsv"}}
    study.update(data={"samples": "samples.tsv", "kind": "continuous", "assays": assays})
    assert "ready to run" in run_foldwise("check", study.file)
    assert "had the assay 'protein', so it was left out" in study.run()
    assert (
        study.get_metric("ensemble", subset="a").estimate
        == study.get_metric("rna", subset="a").estimate
    )


def test_audit_accepts_scrambled_labels_that_leave_an_assay_few_cases(tmp_path):
    table, sheet = simulate_sites()
    study = StudyDirectory.write(tmp_path, table, sheet, models=RIDGE, split=BY_SITE)
    # Scrambling the labels of site `a` turns the five cases that have proteins into controls.
    is_case, is_first_site = sheet["y"] == "case", sheet["site"] == "a"
    ids = [*sheet.index[is_case & is_first_site][:5], *sheet.index[~is_case & ~is_first_site]]
    proteins = simulate_sites(seed=1)[0].loc[ids].add_prefix("p")
    proteins.T.to_csv(tmp_path / "proteins.tsv", sep="\t", index_label="feature")
    assays = {"protein": {"table": "proteins.tsv"}, "rna": {"table": "table.tsv"}}
    study.update(data={"samples": "samples.tsv", "kind": "continuous", "assays": assays}).run()
    assert "The audit found no leak" in run_foldwise("audit", study.output_directory, "--folds", 1)


@pytest.mark.parametrize(
    "keys",
    [{"class_weights": {"C2": 3}}, {"decision": {"costs": {"c2": {"c0": 3}, "c0": {"c2": 2}}}}],
    ids=["class_weights", "costs"],
)
def test_site_that_lacks_a_named_class_is_trained_on_alone(tmp_path, keys):
    table, sheet = simulate_sites(classes=3, effect=3)
    sheet = sheet[(sheet["site"] != "c") | (sheet["y"] != "c2")]
    split = BY_SITE | {"pairwise": True}
    study = StudyDirectory.write(
        tmp_path, table.loc[sheet.index], sheet, models=RIDGE, split=split, **keys
    )
    study.run()
    transfers = study.read_table("tables/transfer")
    assert len(transfers) == 6
    assert transfers["value"].min() > 0.9


def test_permutations_that_tie_give_a_report_and_p_of_one(tmp_path):
    table, sheet = simulate_sites(classes=0)
    sheet["y"] *= 1e6 / 7
    intercept_only = {"lasso": {"lambda": 1e11}}
    study = StudyDirectory.write(tmp_path, table, sheet, models=intercept_only, split=BY_SITE)
    study.update(permutations=5).run()
    assert study.read_table("permutations")["p"].tolist() == [1]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e9])
def test_rounding_does_not_break_a_tie_between_permutations(scale):
    statistics = scale * np.array([1, 1 + 1e-14, 1 + 2e-14, 1.001])
    assert compute_permutation_p_value(statistics, higher_is_better=False) == 0.75
