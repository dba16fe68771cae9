"""Quadratic discriminant analysis, each covariance shrunk towards a multiple of the identity."""

from collections.abc import Iterator

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array, compute_stride
from foldwise.learners.base import FittedLearner, Target, TrainingSize, expand_grid
from foldwise.learners.fold_data import FoldData
from foldwise.learners.lda import SHRINKAGES, select_estimable_shrinkages
from foldwise.learners.predictors import (
    QuadraticPredictor,
    collapse_binary_scores,
    compute_log_density,
)


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    unshrunk = [0.0] if 2 * size.feature_count < size.min_class_count else []
    shrinkages = options.get("shrinkage", [*SHRINKAGES, *unshrunk])
    return expand_grid(
        shrinkage=select_estimable_shrinkages(
            shrinkages, "qda", size.feature_count, size.min_class_count - 1
        )
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = np.empty((len(param_grid), len(fold_data.test), target.class_count))
    for k, (_, class_data) in enumerate(_iter_class_data(fold_data, target)):
        for index, params in enumerate(param_grid):
            variances, residual_variance = _shrink_variances(
                class_data, fold_data, params["shrinkage"]
            )
            density = compute_log_density(
                class_data.basis.test,
                class_data.test_squared_norms,
                variances,
                residual_variance,
                fold_data.feature_count,
            )
            scores[index, :, k] = density
    return collapse_binary_scores(scores + np.log(target.priors))


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    means, axes, variances, residual_variances, gradients = [], [], [], [], []
    probes = fold_data.train[:: compute_stride(len(fold_data.train), 64)]
    for mean, class_data in _iter_class_data(fold_data, target):
        axis_variances, residual_variance = _shrink_variances(
            class_data, fold_data, params["shrinkage"]
        )
        means.append(mean)
        axes.append(class_data.basis.compute_axes(len(axis_variances)))
        variances.append(axis_variances)
        residual_variances.append(residual_variance)
        centred = probes - mean
        gradients.append(
            centred / residual_variance
            + (centred @ axes[-1] * (1 / axis_variances - 1 / residual_variance)) @ axes[-1].T
        )
    importances = np.abs(gradients - np.mean(gradients, axis=0)).mean(axis=(0, 1)) * fold_data.std
    return FittedLearner(
        QuadraticPredictor(means, axes, variances, residual_variances, np.log(target.priors)),
        importances,
    )


def _iter_class_data(fold_data: FoldData, target: Target) -> Iterator[tuple[Array, FoldData]]:
    """Yield each class's mean, and a `FoldData` of its training samples centred on that mean."""
    for k in range(target.class_count):
        class_samples = fold_data.train[target.values == k]
        mean = class_samples.mean(axis=0, dtype=np.float64).astype(np.float32)
        yield mean, FoldData(class_samples - mean, fold_data.test - mean)


def _shrink_variances(
    class_data: FoldData, fold_data: FoldData, shrinkage: float
) -> tuple[Array, float]:
    """Return the shrunken variances along the class's principal axes, and orthogonal to them."""
    overall_variance = fold_data.train_squared_norms.mean() / fold_data.feature_count
    mean_variance = max(
        class_data.basis.variances.sum() / fold_data.feature_count, 1e-3 * overall_variance
    )
    residual_variance = float(max(shrinkage, 1e-9) * mean_variance)
    return (1 - shrinkage) * class_data.basis.variances + residual_variance, residual_variance
