"""Reproduction of published results on public data."""

import numpy as np
import pytest
from studies import get_public_study_keys, make_settings, make_target, predict

from foldwise.config.names import OMICS
from foldwise.config.schema import StudyConfig
from foldwise.data.ingest.build_samples import build_samples
from foldwise.data.samples import Assay, Samples
from foldwise.data.splitting.assign import draw_folds
from foldwise.io.join.dataset import read_dataset
from foldwise.learners.fold_data import FoldData
from foldwise.tuning.fit import fit
from foldwise.tuning.tuned_transformers import (
    FeatureSelector,
    TransformedFold,
    iter_transformed_folds,
)

NO_FILTERS = dict.fromkeys(("correlation", "near_zero_variance", "abundance", "prevalence"), False)


def load_samples(shared, name, **data):
    config = get_public_study_keys(shared / "data", name)
    study = StudyConfig(**config | {"data": config["data"] | data, "split": {"group": "none"}})
    dataset = read_dataset(study)
    return build_samples(dataset, study).samples.with_values(dataset.adata.X)


def predict_labels(model, samples):
    predicted_labels = predict(model, samples).predicted_labels[model.primary_model]
    return np.array(model.classes)[predicted_labels]


@pytest.mark.parametrize(("keep", "error_count"), [(["sspg", "glucose"], 26), (None, 14)])
def test_lda_error_count_on_diabetes_matches_holmes_and_huber(shared, keep, error_count):
    samples = load_samples(shared, "diabetes", features={"keep": keep})
    fit_settings = make_settings(positive=None, models={"lda": {"shrinkage": [0]}}, calibrate=False)
    assert (
        predict_labels(fit(samples, fit_settings, (1, 0, 0))[0], samples) != samples.outcome.labels
    ).sum() == error_count


def test_lasso_predictions_on_zeller_match_holmes_and_huber(shared):
    samples = load_samples(shared, "zeller-metaphlan-fr", rank="all")
    fit_settings = make_settings(
        positive="cancer",
        models={"lasso": {"lambda": [0.04]}},
        preprocess={"normalize": False, "transform": "none"},
        filters=NO_FILTERS,
        calibrate=False,
    )
    truth = samples.outcome.labels
    is_correct = predict_labels(fit(samples, fit_settings, (1, 0, 0))[0], samples) == truth
    assert (is_correct[truth == "cancer"].sum(), is_correct[truth == "n"].sum()) == (51, 61)


def test_selection_bias_matches_ambroise_and_mclachlan(shared):
    samples = load_samples(shared, "alon-colon")
    svm = {"models": {"svm": {"kernel": ["linear"], "C": [16]}}, "calibrate": False}
    config = svm | {"positive": "t", "filters": NO_FILTERS, "split": {"inner_folds": 2}}
    nested_settings = make_settings(select={"method": "rfe", "k": [16]}, **config)

    def select_with_leak(samples):
        """Return `samples` with genes selected before splitting, which leaks labels."""
        z = np.log2(samples.omics.values)
        z = (z - z.mean(axis=0)) / z.std(axis=0)
        target = make_target(samples.outcome.values, 2)
        [(_, transformed)] = iter_transformed_folds(
            TransformedFold(FoldData(z, z[:0])),
            target,
            [FeatureSelector("rfe", [16])],
            [{"features": 16}],
        )
        genes = transformed.transformers[0].column_indices
        omics = samples.omics
        selected = Assay(omics.values[:, genes], omics.features[genes], omics.kind)
        return Samples(samples.design, {OMICS: selected})

    def compute_error_rate(samples, fit_settings, seed):
        folds = draw_folds(samples.design, 10, True, np.random.default_rng(seed))
        models = {
            k: fit(samples.take(folds != k), fit_settings, (seed, 1, k))[0] for k in range(1, 11)
        }
        tests = {k: samples.take(folds == k) for k in models}
        return (
            sum((predict_labels(models[k], t) != t.outcome.labels).sum() for k, t in tests.items())
            / 62
        )

    assert (
        compute_error_rate(select_with_leak(samples), make_settings(**config), 0) < 0.04
    )  # published: 0.5%
    assert np.mean(
        [compute_error_rate(samples, nested_settings, seed) for seed in range(3)]
    ) == pytest.approx(0.19, abs=0.06)
    errors = []
    for seed in range(4):
        np.random.default_rng(seed).shuffle(samples.outcome.values)
        shuffled = samples.take(np.arange(62))
        errors.append(
            [
                compute_error_rate(select_with_leak(shuffled), make_settings(**config), seed),
                compute_error_rate(shuffled, nested_settings, seed),
            ]
        )
    np.testing.assert_allclose(np.mean(errors, axis=0), [0.09, 0.43], atol=0.08)
