"""Nearest shrunken centroids: Tibshirani, Hastie, Narasimhan and Chu 2002, PNAS 99:6567."""

from collections.abc import Iterator

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array, matmul_float64
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    build_linear_model,
    expand_grid,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import collapse_binary_scores

THRESHOLDS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8)


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    return expand_grid(threshold=sorted(options.get("threshold", THRESHOLDS), reverse=True))


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    coefficients, intercepts = zip(*_solve_path(fold_data, target, param_grid), strict=True)
    scores = matmul_float64(fold_data.test, np.hstack(coefficients)) + np.concatenate(intercepts)
    return np.array(np.hsplit(scores, len(param_grid)))


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    return build_linear_model(fold_data, *next(_solve_path(fold_data, target, [params])))


def _solve_path(
    fold_data: FoldData, target: Target, param_grid: list[Params]
) -> Iterator[tuple[Array, Array]]:
    n, class_counts = len(fold_data.train), target.indicators.sum(axis=0)
    means = matmul_float64(target.indicators.T, fold_data.train).T / class_counts
    scatter = np.maximum(n * fold_data.std**2 - means**2 @ class_counts, 0)
    within_std = np.sqrt(scatter / max(n - len(class_counts), 1))
    std = np.maximum(within_std + np.median(within_std), 1e-6)[:, None]
    standard_errors = std * np.sqrt(1 / class_counts - 1 / n)
    for params in param_grid:
        centroids = np.sign(means) * np.maximum(
            np.abs(means) - params["threshold"] * standard_errors, 0
        )
        coefficients = centroids / std**2
        intercepts = np.log(target.priors) - (centroids * coefficients).sum(axis=0) / 2
        yield collapse_binary_scores(coefficients), collapse_binary_scores(intercepts)
