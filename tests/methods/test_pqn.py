"""Probabilistic quotient normalisation, against its definition and a known dilution."""

import numpy as np

from foldwise.preprocessing.base import FitMetadata, apply_transformers, fit_pipeline
from foldwise.preprocessing.normalisation import PQNNormaliser

RNG = np.random.default_rng(0)
PROFILE = RNG.lognormal(6, 1.5, 101)


def apply_pqn(train, new):
    state = fit_pipeline(train.astype(np.float32), [PQNNormaliser()], FitMetadata())
    return apply_transformers(state.transformers, new.astype(np.float32))


def test_pqn_matches_its_definition_with_a_training_reference():
    x = PROFILE * RNG.lognormal(0, 0.4, (40, 101)) * RNG.lognormal(0, 1, (40, 1))
    x[RNG.random(x.shape) < 0.1] = np.nan
    train, new = x[:30], x[30:]
    totals = np.nansum(train, axis=1, keepdims=True)
    columns = [np.sort(column[column > 0]) for column in (train / totals * np.median(totals)).T]
    # The smoothed median: the mean of the five or six central values.
    trim_counts = [(len(column) - 5) // 2 for column in columns]
    reference = [column[k:-k].mean() for column, k in zip(columns, trim_counts, strict=True)]
    expected = new / np.nanmedian(new / reference, axis=1, keepdims=True)
    np.testing.assert_allclose(apply_pqn(train, new), expected, rtol=1e-5)
    np.testing.assert_array_equal(apply_pqn(train, new[:1]), apply_pqn(train, new)[:1])


def test_pqn_corrects_dilution_despite_changes_in_large_peaks():
    train = PROFILE * RNG.lognormal(0, 1, (20, 1))
    new = PROFILE * np.array([[0.1], [1], [7]])
    peaks = np.argsort(PROFILE)[-5:]
    new[1, peaks] *= 50
    actual = np.delete(apply_pqn(train, new), peaks, axis=1)
    np.testing.assert_allclose(actual, np.tile(actual[0], (3, 1)), rtol=1e-5)
