"""Refits of a large study use the same reduced set of inner folds as its main fits."""

import numpy as np
import pytest
from studies import make_samples, make_settings, simulate_data

from foldwise.evaluation import refits
from foldwise.tuning.fit import fit
from foldwise.tuning.inner_cv import InnerCV


@pytest.fixture
def large_split():
    samples = make_samples(*simulate_data(6000, 5, effect=0.3))
    return samples.take(np.arange(5000)), samples.take(np.arange(5000, 6000))


def test_last_learning_curve_point_matches_the_fold_model(large_split):
    (train, test), fit_settings = large_split, make_settings(models=["lda"])
    [row] = refits.compute_learning_curve(train, test, fit_settings, (1, 1, 1), [1.0])
    model, _ = fit(train, fit_settings, (1, 1, 1))
    assert row["value"] == refits.compute_refit_statistics(model, test, test.outcome)["lda"]


def test_permutations_use_the_reduced_inner_folds(large_split, monkeypatch):
    held_out, original = set(), InnerCV.prepare_fold
    monkeypatch.setattr(
        InnerCV,
        "prepare_fold",
        lambda inner_cv, k, outcome: held_out.add(k) or original(inner_cv, k, outcome),
    )
    (train, test), blocks = large_split, np.arange(5000) // 1250
    statistics = refits.compute_permutation_statistics(
        train, blocks, test, make_settings(models=["lda"]), (1, 1, 1), 3
    )
    assert {fold_id for fold_id in held_out if fold_id > 0} == {1, 2}
    assert statistics["lda"][0] > statistics["lda"][1:].max()
