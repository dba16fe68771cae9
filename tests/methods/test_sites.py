"""Batch correction, adaptation and uncertainty flags, on simulations with known results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from shifts import (
    add_site_effects,
    compute_adaptation_loss,
    compute_batch_aucs,
    compute_rates_after_adapting,
    compute_recalls,
    make_model_and_site,
    simulate_population,
)
from studies import make_samples, make_settings, simulate_data, to_text_array

from foldwise import load_model
from foldwise.config.names import OMICS
from foldwise.core.messages import UserError
from foldwise.inference.adaptation.adapt import adapt_with_labels
from foldwise.inference.adaptation.site import Site
from foldwise.inference.prediction import predict_samples
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def site():
    """A model and a site whose shift makes the model's predicted labels inaccurate."""
    loaded_model, table, labels = make_model_and_site(
        0, 1.5, 1, site_count=400, models=["knn", "lda", "lasso"]
    )
    table.iloc[:, :10] += 3
    return loaded_model, table, labels


def test_correcting_confounded_batches_creates_no_signal():
    _, uncorrected, aligned = np.mean(
        [compute_batch_aucs(seed, 0, 1, 0.8, True) for seed in range(3)], 0
    )
    assert uncorrected[0] > 0.7
    assert aligned == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize("skew", [0.5, 0.8])
def test_a_signal_hidden_by_batches_is_recovered(skew):
    clean, _, aligned = np.mean(
        [compute_batch_aucs(seed, 1.2, 2, skew, False) for seed in range(2)], 0
    )
    assert (aligned > clean - 0.03).all()


def test_fully_confounded_batches_leave_no_signal():
    rng, batch = np.random.default_rng(0), np.arange(400) % 4
    table, sheet = simulate_population(rng, batch % 2 == 1, 0)
    samples = make_samples(add_site_effects(rng, table, batch, 1), sheet)
    samples = replace(samples, sheet={"run": to_text_array(batch)})
    model, _ = fit(samples.take(np.arange(80)), replace(make_settings(), batch="run"), (0,))
    new = samples.take(np.arange(80, 400))
    is_correct = (
        predict_samples(model, new).predicted_labels[model.primary_model] == new.outcome.values
    )
    assert is_correct.mean() < 0.6


def test_adaptation_restores_recall(site):
    loaded_model, table, labels = site
    test_set = table[60:], labels[60:]
    assert compute_recalls(loaded_model, *test_set).mean() < 0.65
    assert compute_recalls(loaded_model.adapt(table[:60]), *test_set).min() > 0.85


def test_prevalence_or_labelled_controls_adapt_to_a_screening_site(site):
    loaded_model, table, labels = site
    reference = table.loc[[*labels.index[:108:2], *labels.index[1:12:2]]]
    partial_labels = ["control"] * 20 + [None] * 40
    for adapted in (
        loaded_model.adapt(reference, prevalence=0.1),
        loaded_model.adapt(reference, partial_labels),
    ):
        assert compute_recalls(adapted, table[120:], labels[120:]).min() > 0.8


@pytest.mark.parametrize("majority_class", ["case", "control"])
def test_adaptation_is_harmless_under_prior_shift(majority_class):
    rng = np.random.default_rng(0)
    site = make_model_and_site(1, site_count=400, models=["lda", "lasso"])
    assert (
        np.mean([compute_adaptation_loss(rng, *site, 30, majority_class) for _ in range(4)]) < 0.02
    )


def test_labelled_controls_reset_the_threshold():
    _, specificity, _ = np.mean([compute_rates_after_adapting(seed, 0.9) for seed in range(6)], 0)
    assert specificity == pytest.approx(0.9, abs=0.06)


def test_adaptation_reports_out_of_sample_performance():
    """The site's labels are random, and 20 samples are few enough to overfit."""
    loaded_model, table, _ = make_model_and_site(0, shift=1, site_count=400, models=["lda"])
    rng, estimates = np.random.default_rng(0), []
    for start in range(0, 400, 40):
        labels = rng.permutation(["case", "control"] * 10)
        rows = pd.DataFrame(loaded_model.adapt(table[start : start + 20], labels).performance)
        estimates.append(
            rows.set_index(["model", "metric"])["estimate"]["lda", "balanced_accuracy"]
        )
    assert np.mean(estimates) < 0.55


def test_saved_adapted_model_scores_samples_independently(site, tmp_path):
    loaded_model, table, labels = site
    adapted = loaded_model.adapt(table[:40], labels[:40])
    assert adapted.model.adaptation.renewed == ["calibration", "conformal sets"]
    adapted.save(tmp_path / "site.foldwise")
    single_prediction = load_model(tmp_path / "site.foldwise").predict(table[50:51])
    pd.testing.assert_frame_equal(single_prediction, adapted.predict(table[50:90])[:1], atol=1e-5)


def test_the_order_of_the_reference_does_not_matter(site, tmp_path):
    loaded_model, table, labels = site
    loaded_model.adapt(table[:30], labels[:30]).save(tmp_path / "a")
    loaded_model.adapt(table.iloc[29::-1, ::-1], labels[:30][::-1]).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_labels_in_a_series_are_matched_by_id(site):
    loaded_model, table, labels = site
    adapted = loaded_model.adapt(table[:30], labels[::-1])
    assert adapted.performance == loaded_model.adapt(table[:30], list(labels[:30])).performance


@pytest.mark.parametrize("kind", ["continuous", "counts"])
def test_a_model_of_logs_adapts_to_raw_values(kind):
    table, sheet = simulate_data(300, 80, informative=10)
    table += np.random.default_rng(0).uniform(6, 10, 80)
    model, _ = fit(make_samples(table[:80], sheet[:80]), make_settings(models=["lda", "knn"]), (0,))
    raw = (3 * 2 ** table[80:]).round()
    with pytest.raises(UserError, match="foldwise adapt"):
        LoadedModel(model).predict(raw)
    adapted = LoadedModel(model).adapt(raw[:40], kind=kind)
    assert compute_recalls(adapted, raw[40:], sheet["y"][120:]).min() > 0.85


def test_regression_model_is_adapted():
    table, sheet = simulate_data(300, 30, classes=0)
    fit_settings = make_settings("regression", None, models=["ridge"])
    loaded_model = LoadedModel(fit(make_samples(table[:100], sheet[:100]), fit_settings, (0,))[0])
    new, truth = table[100:] + 2, sheet["y"][100:]

    def compute_bias(loaded_model):
        return abs((loaded_model.predict(new[50:])["predicted"] - truth[50:]).mean())

    assert compute_bias(loaded_model) > 30
    assert compute_bias(loaded_model.adapt(new[:50])) < 6
    assert compute_bias(loaded_model.adapt(new[:50], truth[:50])) < 2


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (14, {}, "too small"),
        (20, {"labels": ["case"] * 5 + [None] * 15}, "Label at least 10"),
        (20, {"labels": ["case"] * 5}, "5"),
        (20, {"labels": ["tumour"] * 20}, "tumour"),
        (20, {"prevalence": 10}, "from 0 to 1"),
        (20, {"labels": ["case"] * 20, "prevalence": 0.5}, "cannot be combined with labels"),
        (20, {"kind": "count"}, "counts"),
    ],
)
def test_invalid_reference_is_rejected(site, size, options, message):
    with pytest.raises(UserError, match=message):
        site[0].adapt(site[1][:size], **options)


def test_site_shift_is_reported_until_the_model_is_adapted(site):
    loaded_model, table, _ = site

    def get_finding_codes(loaded_model):
        return [finding.code for finding in loaded_model.predict(table[60:]).attrs["findings"]]

    adapted = loaded_model.adapt(table[:60])
    assert "site-shifted" in get_finding_codes(loaded_model)
    assert "site-shifted" not in get_finding_codes(adapted)
    with pytest.raises(UserError, match="adapted to a site already"):
        adapted.adapt(table[:60])


def test_rare_class_adds_no_ambiguity_and_intermediate_samples_are_outliers():
    table, sheet = simulate_data(360, 60, effect=3, classes=3, informative=10)
    is_train = (np.arange(360) < 90) & ((sheet["y"] != "c2") | (np.arange(360) < 18))
    fit_settings = make_settings(positive=None, models=["lda", "lasso"])
    loaded_model = LoadedModel(
        fit(make_samples(table[is_train], sheet[is_train]), fit_settings, (0,))[0]
    )
    assert loaded_model.predict(table[90:])["doubt"].mean() < 0.1
    intermediate = (table[90::3] + table[91::3].to_numpy()) / 2
    assert loaded_model.predict(intermediate)["outlier"].mean() > 0.6


def test_subsampling_a_large_reference_gives_the_same_adaptation(site, monkeypatch):
    loaded_model, table, _ = site
    subsampled = loaded_model.adapt(table).predict(table).p_case
    monkeypatch.setattr(
        "foldwise.inference.adaptation.location_scale._MAX_NEWTON_SAMPLES", len(table)
    )
    np.testing.assert_allclose(
        subsampled, loaded_model.adapt(table).predict(table).p_case, atol=0.01
    )


def test_held_out_reference_fold_does_not_influence_its_model(site):
    loaded_model, table, labels = site
    model, x = loaded_model.model, table[:60][loaded_model.features].to_numpy(np.float32, copy=True)
    truth = model.outcome.encode_labels(to_text_array(labels[:60]))

    def adapt_to(x):
        return adapt_with_labels(model, Site.from_samples(model.build_samples({OMICS: x})), truth)

    before = adapt_to(x.copy())
    x[before.fold_indices[0][1:]] += 5
    first, second = (
        result.predictions[0].scores[model.primary_model] for result in (before, adapt_to(x))
    )
    np.testing.assert_allclose(first[0], second[0], atol=1e-9)
    assert not np.allclose(first[1], second[1])


def test_adaptation_imputes_absent_features_at_the_sample_dilution():
    table, sheet = simulate_data(60, 40, "intensity")
    fit_settings = make_settings(models=["lda"], preprocess={"normalize": "pqn"})
    model, _ = fit(make_samples(table, sheet, "intensity"), fit_settings, (1,))
    schema = model.feature_schemas[OMICS]
    x = schema.medians * np.array([[1], [4]], np.float32)
    x[:, :5] = np.nan
    incomplete = Site.from_samples(model.build_samples({OMICS: x}))
    filled = incomplete.impute_samples(model).assays[OMICS].values
    np.testing.assert_allclose(filled, [schema.medians, 4 * schema.medians], rtol=1e-5)


def test_absent_marker_is_imputed_at_its_median_fraction_of_depth():
    table, sheet = simulate_data(60, 40, "intensity")
    fit_settings = replace(
        make_settings(models=["lda"], preprocess={"normalize": "total"}), panel=[10]
    )
    model, _ = fit(make_samples(table, sheet, "intensity"), fit_settings, (1,))
    schema = model.feature_schemas["panel10"]
    weakest_index = model.compute_feature_importances("panel10", "panel10").argmin()
    marker, complete = schema.features[weakest_index], table.astype(float)
    incomplete = complete.drop(columns=marker)
    complete[marker] = schema.medians[weakest_index] * incomplete.sum(axis=1)
    actual, expected = (
        LoadedModel(model).predict(new_table, "panel10").p_case
        for new_table in (incomplete, complete)
    )
    np.testing.assert_allclose(actual, expected, atol=0.02)
