"""Linear discriminant analysis, with the covariance shrunk towards a multiple of the identity.

The within-class covariance is the total covariance, which is diagonal in the PCA basis, minus a
low-rank matrix of class means. The Woodbury identity inverts it for any shrinkage by solving an
(n_classes, n_classes) system. With many samples, conjugate gradients replace the PCA basis.
"""

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array, matmul, transposed_matmul
from foldwise.core.messages import UserError
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    build_model_from_solution,
    expand_grid,
    predict_linear_solutions,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import collapse_binary_scores
from foldwise.learners.solvers.newton_cg import build_approximate_inverse, solve_conjugate_gradient

SHRINKAGES = (1.0, 0.99, 0.95, 0.9, 0.75, 0.5, 0.25, 0.1, 0.01)


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    dof = size.sample_count - size.class_count
    unshrunk = [0.0] if 2 * size.feature_count <= dof else []
    shrinkages = options.get("shrinkage", [*SHRINKAGES, *unshrunk])
    return expand_grid(
        shrinkage=select_estimable_shrinkages(shrinkages, "lda", size.feature_count, dof)
    )


def select_estimable_shrinkages(
    shrinkages: list[float], family: str, feature_count: int, dof: int
) -> list[float]:
    """Return `shrinkages` in decreasing order, without 0 if `feature_count` exceeds `dof`."""
    usable = [value for value in shrinkages if value > 0 or feature_count <= dof]
    if not usable:
        raise UserError(
            f"models: {family} with shrinkage 0 supports at most {max(dof, 0)} features on this "
            f"training set, but there are {feature_count:,}. Set a positive `shrinkage`, or use "
            "`select`."
        )
    return sorted(usable, reverse=True)


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    return predict_linear_solutions(
        fold_data,
        (_solve_discriminant(fold_data, target, params["shrinkage"]) for params in param_grid),
    )


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    return build_model_from_solution(
        fold_data, *_solve_discriminant(fold_data, target, params["shrinkage"])
    )


def _solve_discriminant(
    fold_data: FoldData, target: Target, shrinkage: float
) -> tuple[Array, Array]:
    class_counts = target.indicators.sum(axis=0)
    if fold_data.has_many_samples:
        means = transposed_matmul(fold_data.train, target.indicators) / class_counts
        total_variance = (fold_data.std**2).sum()
    else:
        means = fold_data.basis.train.T @ target.indicators / class_counts
        total_variance = fold_data.basis.variances.sum()
    sqrt_priors = np.sqrt(class_counts / class_counts.sum())
    within_variance = max(
        total_variance - ((means * sqrt_priors) ** 2).sum(), 1e-6 * total_variance
    )
    shrinkage = max(shrinkage, 1e-10)  # a feature may be constant within every class
    scale, shift = 1 - shrinkage, shrinkage * within_variance / fold_data.feature_count
    if fold_data.has_many_samples:
        coefficients = _solve_covariance_system(fold_data, means, class_counts, scale, shift)
    else:
        coefficients = means / (scale * fold_data.basis.variances + shift)[:, None]
    sqrt_priors *= np.sqrt(scale)
    between, solved_between = means * sqrt_priors, coefficients * sqrt_priors
    capacitance = np.eye(len(class_counts)) - between.T @ solved_between
    coefficients += (
        solved_between @ np.linalg.pinv(capacitance, hermitian=True) @ (between.T @ coefficients)
    )
    intercepts = np.log(target.priors) - (means * coefficients).sum(axis=0) / 2
    return collapse_binary_scores(coefficients), collapse_binary_scores(intercepts)


def _solve_covariance_system(
    fold_data: FoldData, means: Array, class_counts: Array, scale: float, shift: float
) -> Array:
    """Solve (`scale` × covariance + `shift` × I) w = `means` by conjugate gradients.

    The samples are centred, so the last class's column is a linear combination of the rest.
    """
    x = fold_data.train
    # above float32 rounding error
    shift = max(shift, 1e-5 * float(np.median(fold_data.std)) ** 2)

    def matvec(direction: Array) -> Array:
        return scale / len(x) * transposed_matmul(x, matmul(x, direction)) + shift * direction

    solved = solve_conjugate_gradient(
        matvec, means[:, :-1], build_approximate_inverse(fold_data, scale, shift), 1e-7
    )
    return np.column_stack([solved, -solved @ class_counts[:-1] / class_counts[-1]])
