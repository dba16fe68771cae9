"""The inner-loop audit passes leak-free fits and detects each type of injected leak."""

from dataclasses import replace

import numpy as np
import pytest
from studies import make_samples, make_settings, simulate_data

from foldwise.learners.base import Target
from foldwise.preprocessing import filters, scaling
from foldwise.preprocessing.scaling import Scaler
from foldwise.tuning import fit as fitting
from foldwise.tuning import inner_cv
from foldwise.workflow.audit.inner_cv import find_inner_cv_leak

SEED = (1, 1, 1)


def make_study(kind="continuous", classes=2, **config):
    table, sheet = simulate_data(45, 40, kind, classes=classes)
    table.iloc[::7, 3] = np.nan
    sheet = sheet.assign(age=np.arange(45) % 13, site=np.resize(list("abb"), 45))
    task = "classification" if classes else "regression"
    config = {"models": ["knn", "lasso"], "split": {"inner_folds": 3}} | config
    return make_samples(table, sheet, kind, covariates=["age", "site"]), make_settings(
        task, **config
    )


def find_leak(samples, fit_settings):
    return find_inner_cv_leak(
        samples, fit_settings, SEED, fitting.fit(samples, fit_settings, SEED)[1]
    )


@pytest.mark.parametrize(
    "config",
    [
        {"kind": "counts", "models": None},
        {"kind": "intensity", "classes": 3, "class_weights": "balanced"},
        {"kind": "abundance", "preprocess": {"transform": "arcsine"}},
        {"kind": "abundance", "models": {"knn": {"distance": "braycurtis"}}},
        {"classes": 0, "select": {"k": [5, 20]}, "preprocess": {"pca": 3, "polynomial": 2}},
        {"split": {"scheme": "holdout", "fractions": [0.5, 0.25, 0.25]}},
        {"select": {"method": "rfe", "k": 5}, "models": [{"random_forest": {"trees": 3}}]},
    ],
)
def test_leak_free_inner_loop_passes(config):
    assert find_leak(*make_study(**config)) is None


def capture_outer_training_set(monkeypatch):
    """Return a dict that receives the outer training set, for use by an injected transformer."""
    captured, original = {}, inner_cv.InnerCV.prepare_fold

    def capture_and_prepare(self, fold_id, outcome):
        captured.update(x=np.nan_to_num(self.samples.omics.values), y=outcome.values)
        return original(self, fold_id, outcome)

    monkeypatch.setattr(inner_cv.InnerCV, "prepare_fold", capture_and_prepare)
    return captured


def test_scaling_on_the_outer_training_set_is_detected(monkeypatch):
    captured, original_fit = capture_outer_training_set(monkeypatch), scaling.Standardiser.fit

    def fit_with_leak(self, state, metadata):
        if len(state.input_indices) == 2:  # the covariates
            return original_fit(self, state, metadata)
        return state.add_transformer(
            Scaler(state.x.mean(axis=0), captured["x"].std(axis=0)[state.output_indices])
        )

    monkeypatch.setattr(scaling.Standardiser, "fit", fit_with_leak)
    assert "held-out samples changed the scores" in find_leak(*make_study())


@pytest.mark.parametrize("uses_labels", [False, True])
def test_filtering_on_the_outer_training_set_is_detected(monkeypatch, uses_labels):
    captured = capture_outer_training_set(monkeypatch)

    def fit_with_leak(self, state, metadata):
        x, y = captured["x"], captured["y"]
        scores = np.abs((y - y.mean()) @ x) if uses_labels else x.std(axis=0)
        return state.select_features(
            "top_variance", (scores > np.median(scores))[state.output_indices]
        )

    monkeypatch.setattr(filters.TopVarianceFilter, "fit", fit_with_leak)
    assert "held-out samples changed the scores" in find_leak(*make_study())


def test_class_weights_from_the_outer_training_set_are_detected(monkeypatch):
    def select_with_leak(self, row_indices):
        subset = replace(self, outcome=self.outcome.take(row_indices))
        weights = self.sample_weights[row_indices]
        subset.__dict__["sample_weights"] = weights / weights.mean()
        return subset

    monkeypatch.setattr(Target, "take", select_with_leak)
    assert "held-out samples changed the scores" in find_leak(*make_study(class_weights="balanced"))


def test_scaling_before_the_inner_loop_is_detected():
    samples, fit_settings = make_study(preprocess={"scale": False})
    x = samples.omics.values
    _, record = fitting.fit(samples.with_values(x / np.nanstd(x, axis=0)), fit_settings, SEED)
    assert "does not reproduce the recorded scores" in find_inner_cv_leak(
        samples, fit_settings, SEED, record
    )
