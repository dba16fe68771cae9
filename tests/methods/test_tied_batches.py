"""Batch correction of features with tied values, on simulations with known results."""

from dataclasses import replace

import numpy as np
import pytest
from sparse_batches import compute_tied_aucs, simulate_tied_table
from studies import make_outcome, make_samples, make_settings, to_text_array

from foldwise.loaded_model import LoadedModel
from foldwise.preprocessing.base import FitMetadata, apply_transformers, fit_pipeline
from foldwise.preprocessing.batch_correction import BatchCorrector
from foldwise.preprocessing.tied_batch_correction import TiedBatchCorrector
from foldwise.tuning.fit import fit

BATCH_EFFECT = {"shift": 0.7, "detection": 0.7}
CORRECTORS = (TiedBatchCorrector("run", "none"), BatchCorrector("run"))


def fit_correctors(x, batch, is_case=None, correctors=CORRECTORS):
    is_case = np.arange(len(x)) // 2 % 2 == 1 if is_case is None else is_case
    outcome = make_outcome(np.where(is_case, "case", "control"))
    metadata = FitMetadata(outcome, {"run": to_text_array(batch)}, np.arange(len(x)))
    return fit_pipeline(np.array(x, np.float32, order="C"), correctors, metadata)


def compute_mean_aucs(source, transform, models=("lda", "rank_kernel"), **options):
    keys = {"preprocess": {"transform": transform}, "models": list(models)}
    return sum(compute_tied_aucs(seed, source, keys, **options) for seed in range(3)) / 3


@pytest.mark.parametrize(
    ("source", "transform"),
    [
        *(("taxa", name) for name in ("log", "clr", "rank", "arcsine", "m_value", "none")),
        ("rarefied", "log"),
        ("proteins", "log"),
        ("missing", "none"),
        ("discrete", "none"),
        ("skewed", "none"),
    ],
)
def test_aligning_tied_noise_creates_no_signal(source, transform):
    aucs = compute_mean_aucs(source, transform)
    assert aucs.loc["overall"].to_numpy() == pytest.approx(0.5, abs=0.03)


def test_trees_cannot_predict_the_batch_from_aligned_noise():
    aucs = compute_mean_aucs("taxa", "log", [{"random_forest": {"trees": [50]}}])
    assert aucs.loc["overall"].to_numpy() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("source", "transform"),
    [("taxa", "log"), ("taxa", "clr"), ("proteins", "log"), ("missing", "none")],
)
def test_a_batch_effect_on_tied_features_is_removed(source, transform):
    uncorrected = compute_mean_aucs(source, transform, is_aligned=False, **BATCH_EFFECT)
    aligned = compute_mean_aucs(source, transform, **BATCH_EFFECT)
    assert uncorrected.loc["overall"].min() > 0.65
    assert aligned.loc["overall"].to_numpy() == pytest.approx(0.5, abs=0.03)


def test_a_signal_in_sparse_features_is_retained():
    clean = compute_mean_aucs("taxa", "log", is_aligned=False, effect=1)
    aligned = compute_mean_aucs("taxa", "log", effect=1, **BATCH_EFFECT)
    assert (aligned.loc["within"] > clean.loc["within"] - 0.03).all()


def test_a_gain_under_a_detection_limit_is_inverted():
    rng, batch = np.random.default_rng(0), np.arange(4000) % 2
    true_values = rng.lognormal(size=(4000, 20))
    measured = true_values * np.where(batch, 3, 1)[:, None]
    corrected = fit_correctors(measured * (measured > 1), batch).x
    assert np.mean((corrected > 0) == (true_values > 1)) > 0.98
    is_detected = (corrected > 0) & (true_values > 1)
    ratios = np.where(is_detected, corrected / true_values, np.nan)
    assert np.nanmedian(ratios[batch == 1]) == pytest.approx(np.nanmedian(ratios[batch == 0]), 0.03)


def test_detection_rates_that_the_outcome_explains_are_retained():
    rng, batch = np.random.default_rng(0), np.arange(2000) % 2
    is_case = rng.random(2000) < np.where(batch, 0.8, 0.2)
    is_detected = rng.random((2000, 30)) < np.where(is_case, 0.7, 0.2)[:, None]
    corrected = fit_correctors(is_detected * rng.lognormal(size=(2000, 30)), batch, is_case).x
    assert np.mean((corrected > 0) == is_detected) > 0.99


def test_discrete_features_keep_their_levels():
    table, sheet = simulate_tied_table(0, "discrete", 120, shift=0.7)
    state = fit_correctors(table, sheet["run"], sheet["y"] == "case", CORRECTORS[:1])
    is_discrete = np.isfinite(state.transformers[0].levels[0])
    assert is_discrete.mean() > 0.9
    assert np.array_equal(state.x[:, is_discrete], np.round(state.x[:, is_discrete]))


def test_features_without_ties_get_only_the_location_and_scale_correction():
    batch = np.arange(120) % 2
    x = np.random.default_rng(0).normal(size=(120, 50)) + batch[:, None]
    expected = fit_correctors(x, batch, correctors=CORRECTORS[1:])
    assert np.array_equal(fit_correctors(x, batch).x, expected.x)


def test_correction_is_per_sample_and_skips_unseen_batches():
    table, sheet = simulate_tied_table(0, "rarefied", 80, p=40, **BATCH_EFFECT)
    state, runs = fit_correctors(table, sheet["run"]), to_text_array(sheet["run"])
    x = table.to_numpy(np.float32)[:, state.input_indices]
    for row in range(4):
        actual = apply_transformers(state.transformers, x[[row]], {"run": runs[[row]]})
        assert np.array_equal(actual, state.x[[row]])
    unseen = {"run": to_text_array(["other"] * 80)}
    assert np.array_equal(apply_transformers(state.transformers, x.copy(), unseen), x)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_adaptation_replaces_the_correction_of_tied_features():
    table, sheet = simulate_tied_table(0, "taxa", 120, p=60, effect=2, **BATCH_EFFECT)
    samples = make_samples(table, sheet, "abundance")
    samples = replace(samples, sheet={"run": to_text_array(sheet["run"])})
    settings = replace(make_settings(models=["lda"]), batch="run", panel=[3])
    model, _ = fit(samples.take(np.arange(80)), settings, (0,))
    adapted = LoadedModel(model).adapt(table[80:])
    assert model.batch_corrections
    assert not adapted.model.batch_corrections
    predicted_labels = adapted.predict(table[80:])["predicted"].to_numpy()
    assert np.mean(predicted_labels == sheet["y"][80:].to_numpy()) > 0.8


def test_degenerate_tables_and_batches_give_finite_values():
    rng = np.random.default_rng(0)
    for _ in range(150):
        n, p = rng.choice([4, 7, 30]), rng.choice([1, 2, 12])
        batch = rng.integers(rng.choice([1, 2, 3, 20]), size=n)
        x = rng.choice([0, 1]) * rng.normal(size=(n, p)) + rng.choice([0, 5]) * batch[:, None]
        x = np.round(x, rng.choice([0, 6])) * (rng.random((n, p)) < rng.choice([0.1, 0.6, 1], p))
        x = (np.abs(x) if rng.random() < 0.5 else x) * rng.choice([1e-9, 1, 1e9])
        assert np.isfinite(fit_correctors(x, batch).x).all()
