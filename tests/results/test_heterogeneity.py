"""Subgroups, and the random-effects summary of sites."""

import html
import json
from pathlib import Path

import numpy as np
import pytest
from in_process import assess_study
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from studies import StudyDirectory, simulate_data

from foldwise.core.messages import UserError
from foldwise.evaluation import meta_analysis
from foldwise.evaluation.estimate import Estimate

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "comparisons.json").read_text())


@pytest.mark.parametrize("sites", REFERENCE["sites"])
def test_random_effects_agree_with_metafor(sites):
    effects, variances = np.array(sites["effects"]), np.array(sites["variances"])
    fit = meta_analysis.fit_random_effects(effects, variances)
    mean, prediction = fit.mean, fit.prediction
    assert fit.tau == pytest.approx(sites["tau"], abs=1e-6)
    assert [mean.estimate, mean.lower, mean.upper] == pytest.approx(sites["mean"], abs=1e-5)
    assert [prediction.lower, prediction.upper] == pytest.approx(sites["prediction"], abs=1e-5)
    p_value = meta_analysis.compute_heterogeneity_p_value(effects, variances)
    assert p_value == pytest.approx(sites["p"], abs=1e-8)


def test_holm_agrees_with_r():
    p_values, expected = (np.array(values, float) for values in REFERENCE["holm"].values())
    np.testing.assert_allclose(meta_analysis.adjust_p_values(p_values), expected)


@pytest.mark.parametrize("site_count", [3, 10])
@pytest.mark.parametrize("tau", [0.2, 1.0])
def test_the_prediction_interval_covers_the_next_site(site_count, tau):
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        variances = rng.uniform(0.04, 0.2, site_count)
        effects = rng.normal(0, np.sqrt(variances + tau**2))
        interval = meta_analysis.fit_random_effects(effects, variances).prediction
        hits.append(np.diff(norm.cdf([interval.lower, interval.upper], scale=tau)))
    assert np.mean(hits) > 0.9


@pytest.mark.parametrize(
    ("metric", "values"), [("roc_auc", (0.8, 0.6, 0.9)), ("r2", (0.3, -0.1, 0.5))]
)
def test_an_effect_converts_back_to_its_metric(metric, values):
    effect, _ = meta_analysis.to_effect(Estimate(*values), metric)
    restored = meta_analysis.from_effect(Estimate(effect, effect, effect), metric)
    assert restored.estimate == pytest.approx(values[0])


def test_a_perfect_site_has_a_finite_effect_and_little_weight():
    effect, variance = meta_analysis.to_effect(Estimate(1.0, 0.9, 1.0), "roc_auc")
    assert 3 < effect < 6 and 2 < variance < 3


def write_study(directory, sample_count=240, **keys):
    """The signal is absent in women. `site` has three equal levels, and `rare` a small one."""
    table, sheet = simulate_data(sample_count, effect=1.2)
    rng = np.random.default_rng(0)
    sheet["sex"] = rng.choice(["F", "M"], sample_count)
    sheet["age"] = rng.integers(40, 90, sample_count).astype(float)
    sheet["site"] = np.repeat(["north", "south", "west"], sample_count // 3)
    sheet["rare"] = ["yes"] * 14 + ["secret"] * 2 + ["no"] * (sample_count - 16)
    sheet.loc[sheet.index[:3], "age"] = np.nan
    is_female = (sheet["sex"] == "F").to_numpy()
    table.iloc[is_female, :5] = rng.normal(0.6, 1, (is_female.sum(), 5))
    return StudyDirectory.write(directory, table, sheet, models=["ridge"], **keys), sheet


def test_subgroups_that_differ_are_detected_and_small_ones_are_withheld(tmp_path):
    study, sheet = write_study(tmp_path, subgroups={"sex": None, "age": [70, 55], "rare": None})
    assessment = assess_study(study.file)
    rows = assessment.subgroups.query("metric == 'roc_auc'").set_index(["by", "subset"])
    [finding] = [item for item in assessment.study_findings if item.code == "subgroups-differ"]
    assert "AUC differs between the levels of 'sex'" in finding.text
    assert rows.loc[("sex", "F"), "upper"] < rows.loc[("sex", "M"), "lower"]
    assert list(rows.loc["age"].index) == ["under 55", "55 to under 70", "70 or more", "(missing)"]
    middle = sheet.query("55 <= age < 70")
    counts = rows.loc[("age", "55 to under 70"), ["n", "events"]]
    assert list(counts) == [len(middle), (middle["y"] == "case").sum()]
    assert (
        np.isnan(rows.loc[("rare", "yes"), "estimate"]) and rows.loc[("rare", "yes"), "events"] == 7
    )
    assert rows.loc["rare", "p"].isna().all()


@pytest.mark.parametrize(
    ("subgroups", "message"),
    [({"sex": [1]}, "not a number"), (["y"], "lists the outcome"), ({"age": ["old"]}, "number")],
)
def test_unusable_subgroups_are_refused(tmp_path, subgroups, message):
    with pytest.raises(UserError, match=message):
        assess_study(write_study(tmp_path, 60, subgroups=subgroups)[0].file)


def test_a_run_summarises_its_sites_and_subgroups(tmp_path):
    split = {"scheme": "leave_group_out", "by": "site"}
    study, sheet = write_study(tmp_path, split=split, subgroups=["rare"])
    study.run()
    predictions = study.read_table("predictions").query("model == 'ridge'")
    predictions = predictions.join(sheet, on="sample")
    sites = study.read_table("tables/site_performance").query("model == 'ridge'")
    for row in sites.itertuples():
        site = predictions[predictions["site"] == row.site]
        if row.metric == "roc_auc":
            assert row.estimate == pytest.approx(roc_auc_score(site.y == "case", site.p_case))
        else:
            assert (row.predicted, row.observed) == pytest.approx(
                (site.p_case.mean(), 0.5), abs=1e-4
            )
    summary = study.read_table("tables/random_effects").iloc[0]
    aucs = sites.query("metric == 'roc_auc'")["estimate"]
    assert summary["sites"] == len(aucs) == 3 and aucs.min() < summary["estimate"] < aucs.max()
    assert summary["prediction_lower"] < summary["estimate_lower"]
    supplement = html.unescape((study.output_directory / "supplement.html").read_text())
    assert "At the next site, expect" in supplement and "yes (7/14)" in supplement
    assert "secret" not in supplement
