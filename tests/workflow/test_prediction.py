"""Predictions and findings for a new table are identical in Python and from files."""

import warnings
from functools import cache
from itertools import permutations
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from studies import make_samples, make_settings, simulate_data

from foldwise import UserError
from foldwise.inference.cohorts import alignment
from foldwise.inference.cohorts.cohort_scoring import score_cohort, score_with_adaptation
from foldwise.inference.cohorts.cohort_validation import check_cohort
from foldwise.inference.cohorts.reading import build_cohort_samples
from foldwise.inference.cohorts.requirements import list_covariates
from foldwise.io.join.cohort import read_cohort
from foldwise.io.join.sources import TableSource
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

LOGARITHMS = {"log2": np.log2, "ln": np.log, "log10": np.log10}


def fit_model(table, sheet, kind="continuous", covariates=(), **options):
    samples = make_samples(table[:60], sheet[:60], kind, covariates=covariates)
    return LoadedModel(fit(samples, make_settings(**options), (1,))[0])


@cache
def get_lasso_example(kind):
    """Return a loaded model, 20 new samples, and the features with 90% of its importance."""
    table, sheet = simulate_data(80, 60, kind)
    loaded_model = fit_model(table, sheet, kind, models=["lasso"])
    importances = pd.Series(
        loaded_model.model.compute_feature_importances("lasso"), loaded_model.features
    ).sort_values()
    return loaded_model, table[60:].astype(float), importances[importances.cumsum() > 0.1]


@pytest.fixture
def file_reader(tmp_path):
    def read_via_file(table, kind="continuous", feature_ids=(), sheet_columns=()):
        table.to_csv(tmp_path / "new.tsv", sep="\t", na_rep="NA")
        source = TableSource(table=tmp_path / "new.tsv", kind=kind)
        return read_cohort(
            {"omics": source},
            None,
            classes=[],
            feature_ids=feature_ids,
            sheet_columns=sheet_columns,
        )

    return read_via_file


@pytest.fixture
def predictor(file_reader):
    """A function that predicts in Python and asserts the same results and warnings via a file."""

    def predict_both_ways(loaded_model, table, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            frame = loaded_model.predict(table, **options)
        name = loaded_model.models[0]
        dataset = file_reader(
            table,
            loaded_model.model.primary_schema.kind,
            loaded_model.features,
            list_covariates(loaded_model.model, name),
        )
        model = loaded_model.model
        samples, findings = build_cohort_samples(dataset, model, name)
        scored = score_cohort(model, name, samples, findings, None, {}, **options)
        file_frame = pd.DataFrame(scored.to_table(name), frame.index)
        pd.testing.assert_frame_equal(file_frame[frame.columns], frame, check_dtype=False)
        assert scored.coverage["omics"] == frame.attrs["coverage"]
        warning_findings = [finding for finding in scored.findings if finding.level == "warning"]
        assert warning_findings == [
            finding for finding in frame.attrs["findings"] if finding.level == "warning"
        ]
        assert [str(warning.message) for warning in caught] == [
            str(finding) for finding in warning_findings if finding.code != "outliers"
        ]
        return frame, {finding.code: finding for finding in scored.findings}

    return predict_both_ways


@pytest.mark.parametrize("kind", ["continuous", "counts", "abundance", "intensity"])
def test_listed_feature_with_missing_values_reduces_coverage(predictor, kind):
    loaded_model, new_table, importances = get_lasso_example(kind)
    incomplete = new_table.assign(**dict.fromkeys(importances.index, np.nan))
    with pytest.raises(UserError, match=f"coverage is too low.*'{importances.index[-1]}'"):
        loaded_model.predict(incomplete)
    frame, findings = predictor(loaded_model, incomplete, min_coverage=0)
    assert frame.attrs["coverage"] == pytest.approx(1 - importances.sum())
    assert findings["values-missing"].level == "warning"


@pytest.mark.parametrize("kind", ["continuous", "counts", "abundance", "intensity"])
def test_only_low_coverage_samples_are_flagged(predictor, kind):
    loaded_model, new_table, importances = get_lasso_example(kind)
    incomplete, low_coverage_ids = new_table.copy(), ["s061", "s070"]
    incomplete.loc[low_coverage_ids, importances.index] = np.nan
    complete, (frame, findings) = (
        loaded_model.predict(new_table),
        predictor(loaded_model, incomplete),
    )
    assert findings["low-coverage"].names == low_coverage_ids
    assert frame.loc[low_coverage_ids, ["doubt", "outlier"]].all(axis=None)
    pd.testing.assert_frame_equal(frame.drop(low_coverage_ids), complete.drop(low_coverage_ids))
    assert frame.attrs["coverage"] == pytest.approx(1 - importances.sum() * 2 / 20)


def test_low_coverage_regression_interval_is_unbounded(predictor):
    table, sheet = simulate_data(80, 20, classes=0)
    loaded_model = fit_model(table, sheet, task="regression", positive=None, models=["lasso"])
    new_table = table[60:].copy()
    new_table.iloc[0, :5] = np.nan
    frame, _ = predictor(loaded_model, new_table)
    assert np.isinf(frame.upper - frame.lower).tolist() == [True] + [False] * 19


def test_protein_undetected_in_one_class_does_not_reduce_coverage(predictor):
    table, sheet = simulate_data(80, 30, "intensity", effect=0)
    table["g0000"] = np.where(sheet["y"] == "case", 1e6 + table["g0000"], np.nan)
    table.loc["s000", "g0000"] = 10
    frame, findings = predictor(fit_model(table, sheet, "intensity", models=["lasso"]), table[60:])
    assert frame.predicted.tolist() == sheet["y"][60:].tolist()
    assert "low-coverage" not in findings
    assert findings["values-missing"].level == "note"


def test_covariates_are_parsed_identically_from_frame_and_file(predictor):
    table, sheet = simulate_data(80, 10, effect=0)
    sheet["therapy"] = np.where(
        sheet["y"] == "case", "none", np.resize(["1", "1", "old", "old"], 80)
    )
    sheet["crp"] = np.arange(80) % 7 + 0.5
    loaded_model = fit_model(table, sheet, covariates=["therapy", "crp"], models=["lda"])
    cells = ["none", " None ", "1", 1.0, None, "N/A", "new"]
    replicates = table.iloc[[60] * 7].set_axis(pd.Index(list("abcdefg"), name="sample"))
    frame, findings = predictor(loaded_model, replicates.assign(Therapy=cells, crp=2.5))
    p = frame.p_case
    assert p["a"] == p["b"] > p["e"] == p["f"] == p["g"] > p["c"] == p["d"]
    assert findings["covariate-unseen"].names == ["new"]
    with pytest.raises(UserError, match=r"lacks 'therapy'.*--model lda"):
        loaded_model.predict(replicates.assign(crp=1))


def test_frame_feature_is_parsed_for_any_dtype():
    loaded_model, new_table, importances = get_lasso_example("continuous")
    name = importances.index[0]
    new_table = new_table.assign(**{name: [np.nan, *new_table[name][1:]]})
    for column in new_table[name].astype("Float64"), new_table[name].astype(object).fillna("NA"):
        actual = loaded_model.predict(new_table.assign(**{name: column}))
        pd.testing.assert_frame_equal(actual, loaded_model.predict(new_table))
    with pytest.raises(UserError, match=f"'{name}' contains '<LOD'"):
        loaded_model.predict(new_table.assign(**{name: "<LOD"}))


@pytest.mark.parametrize(("training_base", "new_base"), list(permutations(LOGARITHMS, 2)))
def test_different_log_base_is_reported_once(predictor, training_base, new_base):
    table, sheet = simulate_data(80, 60, "counts")
    table += 1
    loaded_model = fit_model(LOGARITHMS[training_base](table), sheet, models=["lda"])
    assert "log-base" not in predictor(loaded_model, LOGARITHMS[training_base](table[60:]))[1]
    for new_table in table[60:], table[60:61], table[60:].iloc[:, :45]:
        frame, findings = predictor(loaded_model, LOGARITHMS[new_base](new_table))
        assert (
            f"{new_base} in the new table, and {training_base} in the" in findings["log-base"].text
        )
        assert sum("log base" in text for text in frame.attrs["notes"]) == 1


@pytest.mark.parametrize("sample_count", [1, 20])
@pytest.mark.parametrize(
    ("kind", "value"),
    [("continuous", -1e9), ("intensity", 1e15), ("counts", 1e30), ("abundance", 1e12)],
)
def test_extreme_value_is_reported_unless_feature_is_unused(kind, value, sample_count):
    loaded_model, new_table, importances = get_lasso_example(kind)
    new_table, name = new_table[:sample_count].copy(), importances.index[0]
    assert loaded_model.predict(new_table.assign(other=value)).p_case.equals(
        loaded_model.predict(new_table).p_case
    )
    new_table.loc["s060", name] = value
    with pytest.raises(UserError, match=f"feature '{name}' of sample 's060'"):
        loaded_model.predict(new_table)


def test_unscorable_cohort_is_rejected_before_fitting(file_reader):
    table = np.log2(simulate_data(60, 200, "counts")[0] + 1)
    training, new_table = file_reader(table[:40]), table[40:]

    def get_finding_codes(cohort):
        return [finding.code for finding in check_cohort(training.adata, file_reader(cohort).adata)]

    assert get_finding_codes(new_table) == []
    # a targeted assay, which may suit a lasso
    assert get_finding_codes(new_table.iloc[:, :10]) == ["features-absent"]
    assert get_finding_codes(new_table / np.log2(10)) == ["log-base"]
    assert get_finding_codes(np.exp2(new_table)) == ["cohort-other-scale"]
    with pytest.raises(UserError, match="another scale"):
        get_finding_codes(np.exp2(new_table[:14]))  # too few to adapt to
    for shared_count in 0, 10:
        names = {name: name.replace("g", "probe") for name in table.columns[shared_count:]}
        with pytest.raises(UserError, match=f"has {shared_count} of the study's 200 features"):
            get_finding_codes(new_table.rename(columns=names))


def test_frozen_and_adapted_models_reuse_one_feature_alignment(file_reader, monkeypatch):
    loaded_model, new_table, importances = get_lasso_example("continuous")
    model, incomplete = loaded_model.model, new_table.drop(columns=importances.index[0])
    samples, _ = build_cohort_samples(file_reader(incomplete), model, "lasso")
    match_features = Mock(wraps=alignment.match_features)
    monkeypatch.setattr(alignment, "match_features", match_features)

    scored = score_with_adaptation(model, samples, [], None, {})

    assert match_features.call_count == 1
    with warnings.catch_warnings(action="ignore"):
        expected_models = {"lasso": loaded_model, "adapted": loaded_model.adapt(incomplete)}
        for name, expected_model in expected_models.items():
            expected = expected_model.predict(incomplete).p_case
            np.testing.assert_allclose(scored.to_table(name)["p_case"], expected, atol=1e-6)
