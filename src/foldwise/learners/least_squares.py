"""Least squares on class indicators or on a number, with a ridge penalty."""

from collections.abc import Iterator

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    build_model_from_solution,
    expand_grid,
    predict_linear_solutions,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.solvers.losses import SquaredLoss
from foldwise.learners.solvers.newton_cg import FeatureDesignMatrix, solve_ridge_path


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    """Return decreasing penalties, scaled by the typical variance along a principal axis."""
    scale = max(1.0, size.feature_count / size.sample_count)
    default = [float(f"{value:.3g}") for value in scale * np.logspace(2, -4, 19)]
    return expand_grid(penalty=sorted(options.get("penalty", default), reverse=True))


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    return predict_linear_solutions(fold_data, solve_path(fold_data, target, param_grid))


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    return build_model_from_solution(fold_data, *next(solve_path(fold_data, target, [params])))


def solve_path(
    fold_data: FoldData, target: Target, param_grid: list[Params]
) -> Iterator[tuple[Array, Array]]:
    """Yield the (coefficients, intercepts) that minimise MSE / 2 + penalty × ‖β‖² / 2."""
    sample_weights = target.sample_weights / len(target.sample_weights)
    if fold_data.has_many_samples:
        target_std = target.score_targets.std() or 1.0  # the solver's tolerance is absolute
        loss = SquaredLoss(target.score_targets / target_std, sample_weights[:, None])
        penalties = [params["penalty"] for params in param_grid]
        for coefficients, intercepts in solve_ridge_path(
            FeatureDesignMatrix(fold_data), loss, penalties
        ):
            yield coefficients * target_std, intercepts * target_std
        return
    centre, mean = sample_weights @ fold_data.basis.train, sample_weights @ target.score_targets
    x, variances, rotation = fold_data.basis.train - centre, fold_data.basis.variances, None
    if target.is_weighted:  # sample weights rotate the principal axes
        variances, rotation = np.linalg.eigh(x.T @ (x * sample_weights[:, None]))
        x = x @ rotation
    covariances = x.T @ (sample_weights[:, None] * (target.score_targets - mean))
    for params in param_grid:
        coefficients = covariances / (variances + params["penalty"])[:, None]
        if rotation is not None:
            coefficients = rotation @ coefficients
        yield coefficients, mean - centre @ coefficients
