"""Filters, transforms and tuned transformers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.preprocessing import PolynomialFeatures
from studies import make_outcome, make_samples, make_settings, make_target, predict, simulate_data

from foldwise.config.names import OMICS
from foldwise.config.settings import DEFAULTS_BY_KIND, KINDS
from foldwise.core import column_statistics
from foldwise.core.arrays import compute_average_ranks
from foldwise.core.messages import UserError
from foldwise.data.samples import Assay
from foldwise.inference.components import FittedPipeline
from foldwise.learners.fold_data import FoldData
from foldwise.loaded_model import LoadedModel
from foldwise.preprocessing import correlation
from foldwise.preprocessing.base import FitMetadata, fit_pipeline
from foldwise.preprocessing.pipelines import build_transformers
from foldwise.tuning.fit import fit
from foldwise.tuning.tuned_transformers import (
    PCATransformer,
    PolynomialExpander,
    TransformedFold,
    iter_transformed_folds,
)


def fit_preprocessing(x, kind="continuous", classes=None, allowed=None, centred=True, **config):
    assay = Assay(np.array(x, np.float32), np.arange(x.shape[1]), kind, allowed)
    transformers = build_transformers(
        assay, replace(DEFAULTS_BY_KIND[kind], **config), classes is not None
    )
    metadata = FitMetadata(None if classes is None else make_outcome(classes))
    return fit_pipeline(assay.values, transformers if centred else transformers[:-1], metadata)


def apply_pipeline(state, x):
    return FittedPipeline(
        OMICS, state.input_indices, state.transformers, state.output_indices
    ).transform(x)


@pytest.mark.parametrize(
    ("n", "p", "cutoff"), [(20, 300, 0.5), (50, 1500, 0.9), (130, 4500, 0.9), (130, 4500, 0.6)]
)
def test_no_retained_pair_exceeds_the_cutoff_and_every_dropped_feature_has_a_proxy(n, p, cutoff):
    rng = np.random.default_rng(p)
    x = rng.normal(size=(n, p // 8))[:, rng.integers(p // 8, size=p)] * rng.choice([-1, 1], p)
    x = (x + rng.uniform(0, 1, p) * rng.normal(size=(n, p))).astype(np.float32)
    pairs = correlation.find_correlated_features(x, *column_statistics.compute_moments(x), cutoff)
    retained = np.setdiff1d(np.arange(p), pairs.dropped_indices)
    r = np.corrcoef(x.T, dtype=np.float32) - np.eye(p, dtype=np.float32)
    assert len(pairs.dropped_indices) > p / 10
    assert np.abs(r[np.ix_(retained, retained)]).max() <= cutoff + 1e-5
    assert np.isin(pairs.retained_indices, retained).all()
    np.testing.assert_allclose(
        r[pairs.dropped_indices, pairs.retained_indices], pairs.correlation, atol=1e-4
    )
    assert np.abs(pairs.correlation).min() > cutoff


@pytest.mark.parametrize("factor_strength", [0, 1, 4])
@pytest.mark.parametrize("cutoff", [0.8, 0.95])
def test_correlation_bounds_match_brute_force(factor_strength, cutoff):
    """`factor_strength` scales a latent factor on which all features load, with either sign."""
    rng, n, p = np.random.default_rng(factor_strength), 90, 3100
    x = rng.normal(size=(n, 900)) + factor_strength * np.outer(
        rng.normal(size=n), rng.normal(size=900)
    )
    x = x[:, rng.integers(900, size=p)] * rng.choice([-1, 1], p)
    x = (x + rng.uniform(0, 1, p) * rng.normal(size=(n, p))).astype(np.float32)
    mean, std = column_statistics.compute_moments(x)
    r, retained, expected = np.abs(np.corrcoef(x.T)), [], {}
    for feature in np.argsort(-std, kind="stable"):
        if r[feature, retained].max(initial=0) > cutoff:
            expected[feature] = retained[r[feature, retained].argmax()]
        else:
            retained.append(feature)
    pairs = correlation.find_correlated_features(x, mean, std, cutoff)
    assert len(expected) > 300
    assert dict(zip(pairs.dropped_indices, pairs.retained_indices, strict=True)) == expected


@pytest.mark.parametrize(("level", "unit"), [(0, 1), (1e6, 1), (0, 1e-25), (0, 1e17)])
@pytest.mark.parametrize("n", [3, 33, 20_000])
def test_float32_moments_match_float64(n, level, unit):
    x = np.random.default_rng(n).normal(level, unit, (n, 4))
    x[:, 1], x[1:, 2] = np.sort(x[:, 1]), level  # a trend, and a single outlier
    x = x.astype(np.float32)
    mean, std = column_statistics.compute_moments(x)
    np.testing.assert_allclose(mean, x.mean(axis=0, dtype=np.float64), rtol=0, atol=1e-6 * unit)
    np.testing.assert_allclose(std, x.std(axis=0, dtype=np.float64), rtol=2e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("transform", ["none", "rank", "clr", "log"])
def test_fitted_pipeline_reproduces_the_training_matrix_row_by_row(kind, transform):
    x = np.abs(simulate_data(40, 120, kind, seed=2)[0].to_numpy(np.float32, copy=True))
    x[np.random.default_rng(0).random(x.shape) < np.linspace(0, 0.5, 120)] = np.nan
    x[:, 3], x[:, 4], x[:, 5] = 0, 7, 2 * x[:, 6]
    original = x.copy()
    state = fit_preprocessing(x, kind, transform=transform, top_variance=50)
    np.testing.assert_array_equal(x, original)
    assert np.isfinite(state.x).all()
    np.testing.assert_array_equal(apply_pipeline(state, x), state.x)
    np.testing.assert_array_equal(apply_pipeline(state, x[9:10]), state.x[9:10])
    np.testing.assert_allclose(state.x.std(axis=0), 1, rtol=1e-4)
    assert state.feature_counts["top_variance"] == 50


def test_pipeline_without_normalisation_requires_only_selected_features():
    x = np.random.default_rng(0).normal(size=(30, 100)) * np.arange(1, 101) ** 3
    state = fit_preprocessing(x, top_variance=5)
    assert len(state.input_indices) == 5
    assert state.input_indices.min() > 80


def test_taxon_present_in_few_cases_is_retained():
    x = simulate_data(114, 30, "abundance")[0].to_numpy(copy=True)
    x[10:, 0] = 0
    assert 0 in fit_preprocessing(x, "abundance").output_indices
    assert 0 not in fit_preprocessing(x, "abundance", near_zero_variance=True).output_indices


def test_default_abundance_filter_skips_gene_family_tables():
    x = np.random.default_rng(0).lognormal(0, 0.5, (20, 3000))
    x[:, :5] *= 100
    assert fit_preprocessing(x, "abundance").feature_counts["prevalence"] == 3000
    assert (
        fit_preprocessing(x * (np.arange(3000) < 900), "abundance").feature_counts["abundance"]
        < 900
    )


def test_expression_filter_retains_rare_class_gene_and_drops_unexpressed_gene():
    x = simulate_data(100, 30, "counts")[0].to_numpy(copy=True)
    x[5:, 0], x[:, 1] = 0, np.arange(100) % 2
    assert {0, 1} & set(fit_preprocessing(x, "counts").output_indices) == {0}


def test_a_protein_missing_in_one_class_is_kept_and_imputed_low():
    x, classes = np.random.default_rng(0).lognormal(12, 0.3, (40, 30)), np.arange(40) % 2
    x[classes == 1, 0], x[:30, 1], x[classes == 1, 2] = 0, np.nan, np.nan
    x[classes == 0, 2] = 500
    state = fit_preprocessing(x, "intensity", classes, correlation=False, missingness=0.3)
    assert list(state.output_indices[:2]) == [0, 2]
    assert state.x[classes == 1, 0].max() < state.x[classes == 0, 0].min()


def test_a_seldom_detected_intensity_is_kept_unless_it_is_imputed_as_typical():
    x = np.random.default_rng(0).lognormal(12, 0.3, (200, 30))
    x[20:, 0], x[3:, 1] = np.nan, 0
    state = fit_preprocessing(x.copy(), "intensity")
    assert list(state.output_indices[:2]) == [0, 2]
    assert state.x[20:, 0].max() < state.x[:20, 0].min()
    settings = make_settings(preprocess={"impute": ["low", "median"]})
    alternatives = settings.build_alternatives("intensity").values()
    assert [alternative.missingness for alternative in alternatives] == [False, 0.3]


@pytest.mark.parametrize(("filters", "expected"), [({}, 0.3), ({"missingness": False}, False)])
def test_signatures_of_intensities_have_a_missingness_filter_by_default(filters, expected):
    preprocessing = make_settings(filters=filters).get_signature_preprocessing("intensity", OMICS)
    assert preprocessing.missingness == expected


def test_few_features_need_no_correlation_filter():
    x = np.random.default_rng(0).normal(size=(40, 5))
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    assert len(fit_preprocessing(x).output_indices) == 5
    assert len(fit_preprocessing(x, correlation=0.9).output_indices) == 4


def test_percentages_and_fractions_and_counts_give_the_same_abundances():
    x = simulate_data(30, 40, "abundance")[0].to_numpy(copy=True)
    fractions = x / x.sum(axis=1, keepdims=True)
    for other in (fractions, 100 * fractions):
        np.testing.assert_allclose(
            fit_preprocessing(other, "abundance").x, fit_preprocessing(x, "abundance").x, atol=1e-4
        )


def test_allowlisted_features_are_normalised_against_all_features():
    x = simulate_data(30, 40, "abundance")[0].to_numpy(copy=True)
    state = fit_preprocessing(
        x, "abundance", allowed=np.arange(40) == 3, transform="none", centred=False
    )
    np.testing.assert_allclose(state.x[:, 0], x[:, 3] / x.sum(axis=1), rtol=1e-5)


def test_transforms_follow_their_definitions():
    x = np.random.default_rng(0).uniform(0.01, 0.99, (12, 8)).astype(np.float32)
    for name, expected in {
        "log": np.log2(x),
        "clr": np.log2(x) - np.log2(x).mean(axis=1, keepdims=True),
        "rank": rankdata(x, axis=1) / 8,
        "arcsine": np.arcsin(np.sqrt(x)),
        "m_value": np.log2(x / (1 - x)),
    }.items():
        np.testing.assert_allclose(
            fit_preprocessing(x, transform=name, centred=False).x, expected, atol=1e-5
        )


@pytest.mark.parametrize("name", ["log", "arcsine", "m_value"])
def test_a_transform_refuses_values_outside_its_domain(name):
    with pytest.raises(UserError, match=f"preprocess.transform: {name} needs"):
        fit_preprocessing(simulate_data()[0], transform=name)


def test_error_names_the_filter_that_drops_all_features():
    with pytest.raises(UserError, match="no feature is left after 'abundance'"):
        fit_preprocessing(simulate_data(kind="abundance")[0], "abundance", abundance=0.99)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_and_medians_agree_with_scipy_and_numpy(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 6, rng.integers(2, 30, 2)).astype(np.float32)
    np.testing.assert_array_equal(compute_average_ranks(x), rankdata(x, axis=1))
    x[1:][rng.random(x[1:].shape) < 0.3] = np.nan
    np.testing.assert_array_equal(column_statistics.compute_medians(x), np.nanmedian(x, axis=0))


@pytest.mark.parametrize("p", [6, 60])
def test_components_and_their_products_agree_with_scikit_learn(p):
    x = fit_preprocessing(simulate_data(30, p)[0], correlation=False).x
    transformers = [PCATransformer([3]), PolynomialExpander(2)]
    target = make_target(np.arange(30) % 2, 2)
    [(_, transformed)] = iter_transformed_folds(
        TransformedFold(FoldData(x, x)), target, transformers, [{"components": 3}]
    )
    expected = PolynomialFeatures(2, include_bias=False).fit_transform(
        PCA(3).fit_transform(x.astype(float))
    )
    assert transformed.fold_data.feature_count == 9
    match = np.abs(np.corrcoef(transformed.fold_data.train.T, expected.T)[:9, 9:])
    np.testing.assert_allclose(match.max(axis=0), 1, atol=1e-4)


def test_a_quadratic_expansion_lets_a_linear_model_learn_an_interaction():
    table, sheet = simulate_data(150, 4, effect=0)
    samples = make_samples(
        table, sheet.assign(y=np.where(table.g0000 * table.g0001 > 0, "case", "control"))
    )
    model, _ = fit(
        samples.take(np.arange(100)),
        make_settings(models=["lasso"], preprocess={"polynomial": 2}),
        (1,),
    )
    predicted_labels = predict(model, samples.take(np.arange(100, 150))).predicted_labels["lasso"]
    assert (np.array(model.classes)[predicted_labels] == samples.outcome.labels[100:]).mean() > 0.85
    assert model.compute_feature_importances("lasso")[:2].sum() > 0.8


def test_too_large_an_expansion_is_refused():
    with pytest.raises(UserError, match="past the limit of 50,000"):
        fit(
            make_samples(*simulate_data(20, 400)), make_settings(preprocess={"polynomial": 2}), (1,)
        )


@pytest.mark.parametrize("method", ["univariate", "rfe"])
def test_selection_and_components_are_tuned_and_find_the_signal(method):
    samples = make_samples(*simulate_data(80, 200, effect=2, informative=4))
    config = {"select": {"method": method, "k": [4, 150, 9999]}, "preprocess": {"pca": [1, 3]}}
    model, record = fit(samples, make_settings(models=["lda"], **config), (1,))
    candidates = {
        (params["features"], params["components"]) for params in record.cv_results["lda"].params
    }
    assert candidates == {(k, n) for k in (4, 150, 200) for n in (1, 3)}
    assert set(np.argsort(-model.compute_feature_importances("lda"))[:3]) <= {0, 1, 2, 3}


def test_bray_curtis_neighbours_use_proportions():
    samples = make_samples(*simulate_data(40, 30, "abundance"), kind="abundance")
    model, _ = fit(samples, make_settings(models={"knn": {"distance": ["braycurtis"]}}), (1,))
    stored = model.base_learners["knn"].predictor.samples
    expected = samples.omics.values / samples.omics.values.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        stored[stored[:, 0].argsort()], expected[expected[:, 0].argsort()], rtol=1e-5
    )


def test_ordinary_samples_of_a_sparse_intensity_table_have_sufficient_coverage():
    """A sample's loading moves all its features across the detection limit together."""
    rng = np.random.default_rng(0)
    table, sheet = simulate_data(200, 200, effect=1)
    logs = table + rng.normal(0, 0.2, (200, 1))
    table = (1000 * np.exp(logs)).where(logs > 0)
    model, _ = fit(
        make_samples(table[:100], sheet[:100], "intensity"), make_settings(models=["ridge"]), (1,)
    )
    new_table = table[100:].copy()
    new_table.iloc[0, :160] = np.nan
    with pytest.warns(UserWarning, match="Coverage is too low in 1 sample"):
        LoadedModel(model).predict(new_table)
