"""Training sets that cannot be fitted: `check` rejects them, and optional refits skip them."""

import numpy as np
import pytest
from studies import StudyDirectory, make_samples, make_settings, simulate_data

from foldwise.cli import main
from foldwise.evaluation import refits

BY_SITE = {"scheme": "leave_group_out", "by": "site", "group": "none"}
SITES = np.repeat(list("abc"), 20)


def get_check_error(study, capsys):
    assert main(["check", str(study.file)]) == 1
    return capsys.readouterr().err


def simulate_missing_values_at_first_site():
    """Return a table whose features are each missing in half of the samples of site `a`."""
    table, sheet = simulate_data(60, 12)
    is_missing = (np.arange(60)[:, None] // 2 + np.arange(12)) % 2 == 0
    return table.mask(is_missing & (SITES == "a")[:, None]), sheet.assign(site=SITES)


def test_check_tries_the_filters_in_every_fold(tmp_path, capsys):
    table, sheet = simulate_missing_values_at_first_site()
    study = StudyDirectory.write(
        tmp_path, table, sheet, split=BY_SITE, filters={"missingness": 0.22}
    )
    error = get_check_error(study, capsys)
    assert "no feature is left after 'missingness'" in error
    assert "fold 2 of repeat1" in error


def test_check_rejects_a_grid_with_no_estimable_setting(tmp_path, capsys):
    study = StudyDirectory.write(tmp_path, *simulate_data(30, 40), models={"lda": {"shrinkage": 0}})
    assert "lda with shrinkage 0" in get_check_error(study, capsys)


def test_check_rejects_a_training_set_without_any_usable_assay(tmp_path, capsys):
    table, sheet = simulate_data(60, 12)
    sheet["site"] = np.where(np.arange(60) < 30, "a", "b")
    study = StudyDirectory.write(tmp_path, table, sheet, split=BY_SITE)
    # At site `b`, the cases have only the first assay and the controls only the second.
    for name, label in (("first", "case"), ("second", "control")):
        rows = table[(sheet["site"] == "a") | (sheet["y"] == label)].add_prefix(name)
        rows.T.to_csv(tmp_path / f"{name}.tsv", sep="\t", index_label="feature")
    assays = {name: {"table": f"{name}.tsv"} for name in ("first", "second")}
    study.update(data={"samples": "samples.tsv", "kind": "continuous", "assays": assays})
    assert "data.assays: in a training set" in get_check_error(study, capsys)


def test_check_rejects_a_target_rate_that_the_validation_set_cannot_tune(tmp_path, capsys):
    table, sheet = simulate_data(60, 12)
    sheet["y"] = np.where(np.arange(60) < 8, "case", "control")
    split = {"scheme": "holdout", "fractions": [0.8, 0.04, 0.16], "stratify": False, "repeats": 5}
    study = StudyDirectory.write(tmp_path, table, sheet, split=split, decision={"sensitivity": 0.8})
    assert "decision.sensitivity=0.8: the validation" in get_check_error(study, capsys)


@pytest.mark.parametrize(("site", "row_count"), [("a", 0), ("b", 2)])
def test_transfer_skips_a_unit_whose_features_are_all_filtered(site, row_count):
    samples = make_samples(*simulate_missing_values_at_first_site())
    is_unit = site == SITES
    unit, others = samples.take(is_unit), samples.take(~is_unit)
    blocks = np.repeat([2, 3], 20)
    rows = refits.compute_transfer_rows(
        unit, others, blocks, make_settings(models="ridge"), (1, 1, 1)
    )
    assert len(rows) == row_count


def test_permutation_folds_that_cannot_be_fitted_are_reported(tmp_path):
    table, sheet = simulate_missing_values_at_first_site()
    keys = {"split": BY_SITE, "filters": {"missingness": 0.45}, "models": {"ridge": {"penalty": 1}}}
    study = StudyDirectory.write(tmp_path, table, sheet, permutations=2, **keys)
    assert "could not fit or measure 2 of its 3 folds, so it uses the others" in study.run()
    assert study.read_table("permutations")["p"].item() == pytest.approx(1 / 3, abs=1e-3)
