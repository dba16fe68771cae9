"""The test of feature sets in one process, for checks that need many studies."""

import numpy as np
from simulation import make_scheme

from foldwise.config.names import OMICS
from foldwise.evaluation.importance import ImportanceAccumulator, compute_fold_importance
from foldwise.evaluation.results.feature_set_table import rank_feature_sets
from foldwise.evaluation.set_enrichment import HeldOutCovariances
from foldwise.tuning.fit import fit


def fit_folds(samples, settings, seed, folds=5):
    """Return each fold's model with the row indices of its test samples."""
    fold_numbers = make_scheme("kfold", samples, seed, folds).split(samples.design, 1)
    return [
        (
            fit(samples.take(fold_numbers != fold), settings, (seed, 1, fold))[0],
            np.flatnonzero(fold_numbers == fold),
        )
        for fold in range(1, folds + 1)
    ]


def rank_sets(samples, feature_sets, fold_models, name=None, batches=None):
    """Return the rows of feature_sets.tsv for model `name`, and the covariances behind them."""
    name = name or fold_models[0][0].primary_model
    importance = sum(
        (compute_fold_importance(model, samples) for model, _ in fold_models),
        ImportanceAccumulator(0, {}),
    )
    covariances = HeldOutCovariances.from_folds(fold_models, name, samples, batches)
    is_kept = importance.find_kept_features(name)
    return rank_feature_sets({OMICS: feature_sets}, samples, covariances, is_kept), covariances
