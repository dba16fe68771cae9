"""Above 4,000 standardised features, products use float32 without changing results."""

import numpy as np
import pytest
from studies import make_samples, make_settings, make_target, simulate_data

from foldwise.learners import get_learner
from foldwise.learners.base import TrainingSize
from foldwise.learners.fold_data import LARGE_FEATURE_COUNT, FoldData
from foldwise.tuning import outliers
from foldwise.tuning.fit import fit

N, P = 60, LARGE_FEATURE_COUNT + 500


@pytest.fixture(scope="module")
def precision_pair():
    """The same data in float32 and float64 mode, with latent factors and a duplicate sample."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(N + 40, 3)) @ rng.normal(size=(3, P)) + rng.normal(size=(N + 40, P))
    x[1::2, :300] += 1
    x[2] = x[0]
    x = ((x - x[:N].mean(axis=0)) / x[:N].std(axis=0)).astype(np.float32)
    return [FoldData(x[:N], x[N:], is_standardised) for is_standardised in (True, False)]


@pytest.mark.parametrize("family", ["knn", "lda", "svm", "ridge"])
def test_float32_scores_match_float64(family, precision_pair):
    target = make_target(np.arange(N) % 2, 2)
    param_grid = get_learner(family).build_param_grid(
        {"family": family}, TrainingSize(N, P, target.task, 2, N // 2)
    )
    assert [fold_data.allows_float32 for fold_data in precision_pair] == [True, False]
    single, double = (
        get_learner(family).predict_grid(fold_data, target, param_grid)
        for fold_data in precision_pair
    )
    for actual, expected in zip(single, double, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_rounding_error_adds_no_principal_axis(precision_pair):
    assert [len(fold_data.basis.variances) for fold_data in precision_pair] == [N - 2, N - 2]


def test_feature_subsampling_preserves_outlier_distances(precision_pair):
    np.testing.assert_allclose(*map(outliers.compute_test_distances, precision_pair), rtol=0.02)


@pytest.mark.parametrize("scale", [True, False])
def test_only_a_standardised_table_gets_single_precision(scale, monkeypatch):
    captured = []
    monkeypatch.setattr(
        outliers,
        "compute_test_distances",
        lambda fold_data: captured.append(fold_data) or np.ones(len(fold_data.test)),
    )
    fit_settings = make_settings(
        models=["lda"], preprocess={"scale": scale}, filters={"correlation": False}
    )
    _, record = fit(make_samples(*simulate_data(20, P)), fit_settings, (1,))
    assert ("single precision" in " ".join(record.preprocessing["omics"].descriptions)) == scale
    assert {fold_data.allows_float32 for fold_data in captured} == {scale}
