"""Ensembles over several assays and listed choices, within one fit."""

from dataclasses import replace

import numpy as np
import pytest
from simulation import cross_validate, make_scheme
from studies import (
    make_multi_assay_samples,
    make_samples,
    make_settings,
    make_survival_outcome,
    simulate_data,
)

from foldwise.core.messages import UserError
from foldwise.core.metrics import compute_macro_auc
from foldwise.inference.prediction import predict_samples
from foldwise.tuning.ensemble import compute_shrinkage_factors
from foldwise.tuning.fit import fit

FAST_SETTINGS = make_settings(models=["lda", "ridge"])


def simulate_two_assays(n, seed=0, effect=0.7, classes=2):
    """Return two tables with independent noise, so that each adds to the other, and the sheet."""
    (a, sheet), (b, _) = (
        simulate_data(n, 10, effect=effect, classes=classes, seed=2 * seed + k) for k in (0, 1)
    )
    return {"a": a, "b": b}, sheet


def fit_and_predict(samples, n, settings=FAST_SETTINGS):
    model, _ = fit(samples.take(np.arange(n)), settings, (1,))
    new_samples = samples.take(np.arange(n, len(samples)))
    return model, predict_samples(model, new_samples), new_samples


def test_two_independent_assays_significantly_outperform_each_single_assay():
    samples = make_multi_assay_samples(*simulate_two_assays(300))
    resample_result, _ = cross_validate(samples, FAST_SETTINGS, make_scheme("kfold", samples, 1))
    for assay in ("a", "b"):
        gain, p = resample_result.compare_models("ensemble", assay, "roc_auc")
        assert gain.lower > 0 and p < 0.05
        assert gain.estimate == pytest.approx(0.94 - 0.866, abs=0.04)  # Φ(d / √2) of each


def test_a_wide_noise_assay_gets_little_weight_and_does_not_lower_the_auc():
    tables, sheet = simulate_two_assays(1100)
    tables["b"] = simulate_data(1100, 2000, effect=0, seed=9)[0]
    model, predictions, new_samples = fit_and_predict(make_multi_assay_samples(tables, sheet), 100)
    ensemble_auc, single_assay_auc = (
        compute_macro_auc(predictions.scores[name], new_samples.outcome.values)
        for name in ("ensemble", "a")
    )
    assert ensemble_auc > single_assay_auc - 0.01
    weights = model.get_base_learner_weights("ensemble")
    assert sum(weight for name, weight in weights.items() if name.startswith("a/")) > 0.75


def test_an_assay_loses_weight_only_beside_a_clearly_informative_one():
    beside_strong, both_weak = (compute_shrinkage_factors(np.array([0, gain])) for gain in (20, 2))
    assert beside_strong == pytest.approx([1 / (1 + np.e**2), 1], abs=1e-3)
    assert both_weak.min() > 0.8 * both_weak.max()


def test_samples_without_an_assay_get_calibrated_probabilities_and_prediction_sets():
    tables, sheet = simulate_two_assays(4400)
    tables["b"] = tables["b"][np.random.default_rng(0).random(4400) > 0.3]
    _, predictions, new_samples = fit_and_predict(make_multi_assay_samples(tables, sheet), 400)
    truth, is_missing_assay = new_samples.outcome.values, ~new_samples.assays["b"].is_measured
    assert np.array_equal(predictions.is_scored("b"), ~is_missing_assay)
    assert np.array_equal(
        predictions.scores["ensemble"][is_missing_assay], predictions.scores["a"][is_missing_assay]
    )
    for mask in (is_missing_assay, ~is_missing_assay):
        covered = predictions.prediction_sets["ensemble"][mask, truth[mask]]
        assert covered.mean() == pytest.approx(0.9, abs=0.035)
        confidence = np.exp(predictions.scores["ensemble"][mask].max(axis=1))
        assert confidence.mean() == pytest.approx(
            (predictions.predicted_labels["ensemble"] == truth)[mask].mean(), abs=0.04
        )


@pytest.mark.parametrize("classes", [2, 0])
def test_having_an_assay_is_not_used_to_predict(classes):
    tables, sheet = simulate_two_assays(3300, effect=0, classes=classes)
    is_high = (sheet["y"] == "case") if classes else sheet["y"] > 50
    tables["b"] = tables["b"][np.random.default_rng(0).random(3300) < np.where(is_high, 0.9, 0.25)]
    settings = make_settings("classification" if classes else "regression", models=["ridge"])
    _, predictions, new_samples = fit_and_predict(
        make_multi_assay_samples(tables, sheet), 300, settings
    )
    means = [
        predictions.scores["ensemble"][new_samples.assays["b"].is_measured == has_assay, -1].mean()
        for has_assay in (0, 1)
    ]
    # With the assay, the true log-probability is 0.45 higher, and the numeric outcome 1.8.
    assert means[1] == pytest.approx(means[0], abs=0.08 if classes else 0.3)


def test_three_assays_get_a_leave_one_assay_out_model_each_for_survival():
    table, sheet = simulate_data(120, 12, classes=0, informative=12)
    tables = {name: table.iloc[4 * k :, 4 * k : 4 * k + 4] for k, name in enumerate("abc")}
    samples = make_multi_assay_samples(tables, sheet)
    samples = replace(
        samples, design=replace(samples.design, outcome=make_survival_outcome(sheet["y"]))
    )
    model, _ = fit(samples, make_settings("survival", models=["ridge"]), (1,))
    assert model.names == ["ensemble", *"abc", "without_a", "without_b", "without_c", "linear"]
    assert model.get_schema_names("without_b") == ["a", "c"]
    predictions = predict_samples(model, samples)
    assert predictions.is_scored("ensemble").all()
    assert predictions.is_scored("without_a").sum() == 116


def test_an_assay_with_too_few_training_samples_is_excluded_with_a_warning():
    tables, sheet = simulate_two_assays(80)
    tables["b"] = tables["b"][58:]
    samples = make_multi_assay_samples(tables, sheet)
    model, record = fit(samples.take(np.arange(60)), FAST_SETTINGS, (1,))
    assert record.warnings == ["too few training samples had the assay 'b', so it was left out"]
    predictions = predict_samples(model, samples)
    assert np.array_equal(predictions.scores["ensemble"], predictions.scores["a"])
    assert not predictions.is_scored("b").any()
    with pytest.raises(UserError, match="every assay has too few samples"):
        fit(
            make_multi_assay_samples({"a": tables["a"][:2], "b": tables["b"][:2]}, sheet),
            FAST_SETTINGS,
            (1,),
        )


def test_each_alternative_equals_its_single_fit_and_the_better_has_more_weight():
    table, sheet = simulate_data(80, 20, effect=1.2)
    samples = make_samples(np.exp(3 * table), sheet)
    settings = make_settings(models=["lda", "ridge"], preprocess={"transform": ["none", "log"]})
    model, _ = fit(samples, settings, (1,))
    assert model.names == ["ensemble", "transform=none", "transform=log", "lda", "ridge", "linear"]
    single, _ = fit(samples, replace(settings, preprocess={"transform": "log"}), (1,))
    np.testing.assert_allclose(
        predict_samples(model, samples).scores["transform=log"],
        predict_samples(single, samples).scores["ensemble"],
    )
    assert list(model.get_base_learner_weights("ridge")) == ["transform=log/ridge"]
    weights = model.get_base_learner_weights("ensemble")
    assert weights["transform=log/lda"] + weights["transform=log/ridge"] > 0.7


@pytest.mark.slow
def test_noise_with_ten_alternatives_and_a_signature_scores_at_chance():
    keys = {"preprocess": {"transform": ["log", "clr", "rank", "arcsine", "none"]}}
    settings = make_settings(models=["lda", "knn"], filters={"top_variance": [20, 200]}, **keys)
    aucs = []
    for seed in range(20):
        samples = make_samples(
            *simulate_data(60, 100, "abundance", effect=0, seed=seed), "abundance"
        )
        scheme = make_scheme("kfold", samples, seed, 3)
        resample_result, _ = cross_validate(samples, replace(settings, panel=[5]), scheme)
        aucs.append(
            [
                resample_result.estimate_metric(name, "roc_auc").estimate
                for name in ("ensemble", "panel5")
            ]
        )
    np.testing.assert_allclose(np.mean(aucs, axis=0), 0.5, atol=0.045)
