"""The lasso: logistic, multinomial, least squares or Cox."""

from collections.abc import Iterator

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.config.tasks import REGRESSION
from foldwise.core.arrays import Array, matmul
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    allocate_scores,
    build_linear_model,
    expand_grid,
    group_params,
)
from foldwise.learners.fold_data import LARGE_SAMPLE_COUNT, FoldData
from foldwise.learners.solvers.lasso_path import compute_max_penalty, solve_lasso_path
from foldwise.learners.solvers.losses import Loss, build_loss

PATH_LENGTH = 50
_MIN_PENALTY_RATIO = 0.8
_ZERO_GRADIENT_TOLERANCE = 1e-5
type Solution = tuple[Array, Array, Array]
"""Indices of the working set, its coefficients, and the intercepts."""


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    """Return fractions of each fold's maximum penalty, or the values of `lambda` if configured."""
    if "lambda" in options:
        return expand_grid(**{"lambda": sorted(options["lambda"], reverse=True)})
    min_fraction = 0.01 if size.feature_count >= size.sample_count else 0.001
    fractions = np.geomspace(1, min_fraction, options.get("path_length", PATH_LENGTH))
    return expand_grid(fraction=[float(f"{fraction:.4g}") for fraction in fractions])


def describe_approximation(params: Params, sample_count: int) -> str:
    if sample_count <= LARGE_SAMPLE_COUNT or "lambda" in params:
        return ""
    return (
        f"In training sets of more than {LARGE_SAMPLE_COUNT:,} samples, a path of penalties ended "
        "once the training samples' AIC had clearly passed its minimum."
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = allocate_scores(fold_data, target, param_grid)
    for _, indices in group_params(param_grid, "fraction", "lambda"):
        solutions = compute_path(fold_data, target, [param_grid[index] for index in indices])
        for index, (working_set, coefficients, intercepts) in zip(indices, solutions, strict=True):
            scores[index] = _compute_scores(fold_data.test, working_set, coefficients) + intercepts
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    [(working_set, working_coefficients, intercepts)] = compute_path(
        fold_data, target, [params], is_final=True
    )
    coefficients = np.zeros((fold_data.feature_count, len(intercepts)))
    coefficients[working_set] = working_coefficients
    return build_linear_model(fold_data, coefficients, intercepts)


def compute_path(
    fold_data: FoldData, target: Target, param_grid: list[Params], is_final: bool = False
) -> list[Solution]:
    """Return solutions for `param_grid`, whose penalties must decrease.

    Intermediate penalties are inserted to provide warm starts.
    """
    loss, l1_ratio = build_loss(target), param_grid[0].get("l1_ratio", 1.0)
    max_penalty = compute_max_penalty(fold_data.train, loss)
    typical_scale = float(fold_data.train[:, :100].std() * target.score_targets.std())
    # If no feature correlates with the outcome, raise the penalties so that none is selected.
    if max_penalty < _ZERO_GRADIENT_TOLERANCE * typical_scale:
        max_penalty = typical_scale
    max_penalty = max(max_penalty, 1e-12) / l1_ratio
    penalties, grid_indices = [max_penalty], []
    for params in param_grid:
        penalty = params["lambda"] if "lambda" in params else params["fraction"] * max_penalty
        while penalty < penalties[-1] * _MIN_PENALTY_RATIO:
            penalties.append(penalties[-1] * _MIN_PENALTY_RATIO)
        grid_indices.append(len(penalties) - 1)
        penalties.append(penalty)
    solution_iterator = solve_lasso_path(
        fold_data.train, loss, np.array(penalties[1:]), l1_ratio, is_final
    )
    if fold_data.has_many_samples and "fraction" in param_grid[0] and not is_final:
        solution_iterator = _stop_path_by_aic(solution_iterator, fold_data, target, loss, l1_ratio)
    solutions = list(solution_iterator)
    return [solutions[min(index, len(solutions) - 1)] for index in grid_indices]


def _stop_path_by_aic(
    solutions: Iterator[Solution], fold_data: FoldData, target: Target, loss: Loss, l1_ratio: float
) -> Iterator[Solution]:
    """Yield `solutions` until the training AIC is clearly past its minimum. Uses no test samples.

    The lasso's degrees of freedom equal its nonzero coefficients (Zou et al. 2007). The elastic net
    has fewer; an underestimate only lengthens the path.
    """
    min_aic, n = np.inf, len(fold_data.train)
    for working_set, coefficients, intercepts in solutions:
        yield working_set, coefficients, intercepts
        loss_value, _ = loss.compute_loss(
            _compute_scores(fold_data.train, working_set, coefficients) + intercepts
        )
        deviance = (
            n * np.log(loss_value + 1e-300) if target.task == REGRESSION else 2 * n * loss_value
        )
        dof = l1_ratio * np.count_nonzero(coefficients)
        min_aic = min(min_aic, deviance + 2 * dof)
        if deviance + 2 * dof > min_aic + 20 + 5 * np.sqrt(dof):
            return


def _compute_scores(x: Array, working_set: Array, working_coefficients: Array) -> Array:
    if len(x) <= LARGE_SAMPLE_COUNT:
        return x.take(working_set, axis=1) @ working_coefficients
    # With many rows, a dense product is faster than gathering columns.
    coefficients = np.zeros((x.shape[1], working_coefficients.shape[1]))
    coefficients[working_set] = working_coefficients
    return matmul(x, coefficients)
