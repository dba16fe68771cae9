"""Ridge regression: logistic, multinomial, least squares or Cox."""

from collections.abc import Iterator

from foldwise.config.settings import Params
from foldwise.config.tasks import REGRESSION
from foldwise.core.arrays import Array
from foldwise.learners import least_squares
from foldwise.learners.base import (
    FittedLearner,
    Target,
    build_model_from_solution,
    predict_linear_solutions,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.solvers.losses import build_loss
from foldwise.learners.solvers.newton_cg import (
    FeatureDesignMatrix,
    PCADesignMatrix,
    solve_ridge_path,
)

build_param_grid = least_squares.build_param_grid


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    return predict_linear_solutions(fold_data, _solve_path(fold_data, target, param_grid))


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    return build_model_from_solution(fold_data, *next(_solve_path(fold_data, target, [params])))


def _solve_path(
    fold_data: FoldData, target: Target, param_grid: list[Params]
) -> Iterator[tuple[Array, Array]]:
    if target.task == REGRESSION:
        yield from least_squares.solve_path(fold_data, target, param_grid)
        return
    design = (
        FeatureDesignMatrix(fold_data) if fold_data.has_many_samples else PCADesignMatrix(fold_data)
    )
    penalties = [params["penalty"] for params in param_grid]
    for coefficients, intercepts in solve_ridge_path(design, build_loss(target), penalties):
        if len(intercepts) > 1:  # softmax is invariant to a common shift of the intercepts
            intercepts = intercepts - intercepts.mean()
        yield coefficients, intercepts
