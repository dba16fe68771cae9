"""Support vector machines. Multiclass problems use one-vs-rest."""

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.config.tasks import CLASSIFICATION, REGRESSION
from foldwise.core.arrays import Array, compute_stride, matmul, matmul_float64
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
from foldwise.learners.predictors import KernelPredictor, compute_kernel
from foldwise.learners.solvers import svm_primal
from foldwise.learners.solvers.nystroem import get_nystroem_params
from foldwise.learners.solvers.svm_dual import (
    select_solvers,
    solve_classification,
    solve_regression,
)

COSTS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
GAMMAS = (0.03, 0.1, 0.3, 1.0)
EPSILON = 0.1
_MAX_GRADIENT_SAMPLES = 128


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    param_grid = []
    for kernel in options.get("kernel", ("linear", "rbf")):
        values: Options = {"kernel": [kernel]}
        if kernel != "linear":
            values["gamma"] = sorted(options.get("gamma", GAMMAS))
        if kernel == "polynomial":
            values["degree"] = sorted(options.get("degree", (2, 3)))
        if size.task == REGRESSION:
            values["epsilon"] = sorted(options.get("epsilon", [EPSILON]), reverse=True)
        param_grid += expand_grid(**values, C=sorted(options.get("C", COSTS)))
    return [params | get_nystroem_params(size.sample_count) for params in param_grid]


def describe_approximation(params: Params, sample_count: int) -> str:
    if "landmarks" not in params:
        return ""
    return (
        f"Where inner training sets exceeded {LARGE_SAMPLE_COUNT:,} samples, the SVM minimised a "
        f"squared loss, and a nonlinear kernel was approximated from {params['landmarks']:,} "
        "random training samples (Nyström's method)."
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = allocate_scores(fold_data, target, param_grid)
    for common_params, indices in group_params(param_grid, "C"):
        costs = [param_grid[index]["C"] for index in indices]
        if "landmarks" in common_params:
            scores[indices] = _predict_primal(fold_data, target, common_params, costs)
            continue
        weights, intercepts = _solve_dual(fold_data, target, common_params, costs)
        squared_norms = fold_data.test_squared_norms, fold_data.train_squared_norms
        values = compute_kernel(
            fold_data.cross_gram, *squared_norms, fold_data.feature_count, common_params
        )
        scores[indices] = values @ weights + intercepts[:, None]
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    if "landmarks" in params:
        return _fit_primal(fold_data, target, params)
    [weights], [intercepts] = _solve_dual(fold_data, target, params, [params["C"]])
    if params["kernel"] == "linear":
        return build_linear_model(
            fold_data,
            matmul_float64(weights.T, fold_data.train).T / fold_data.feature_count,
            intercepts,
        )
    return _build_kernel_model(fold_data, fold_data, weights, intercepts, params)


def _build_kernel_model(
    fold_data: FoldData, support: FoldData, weights: Array, intercepts: Array, params: Params
) -> FittedLearner:
    kernel_params: Params = {
        key: params[key] for key in ("kernel", "gamma", "degree") if key in params
    }
    predictor = KernelPredictor(support.train, weights, intercepts, kernel_params)
    return FittedLearner(
        predictor, compute_mean_gradient(support, weights, kernel_params) * fold_data.std
    )


def _predict_primal(
    fold_data: FoldData, target: Target, params: Params, costs: list[float]
) -> list[Array]:
    if params["kernel"] == "linear":
        costs = [cost / fold_data.feature_count for cost in costs]
    else:
        fold_data = svm_primal.compute_nystroem_features(fold_data, params).fold_data
    solutions = svm_primal.solve_primal(fold_data, target, params, costs)
    return [matmul(fold_data.test, weights) + intercepts for weights, intercepts in solutions]


def _fit_primal(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    if params["kernel"] == "linear":
        [solution] = svm_primal.solve_primal(
            fold_data, target, params, [params["C"] / fold_data.feature_count]
        )
        return build_linear_model(fold_data, *solution)
    features = svm_primal.compute_nystroem_features(fold_data, params)
    [solution] = svm_primal.solve_primal(features.fold_data, target, params, [params["C"]])
    support = FoldData(features.landmarks, features.landmarks[:0])
    return _build_kernel_model(fold_data, support, *features.to_landmark_weights(*solution), params)


def _solve_dual(
    fold_data: FoldData, target: Target, params: Params, costs: list[float]
) -> tuple[Array, Array]:
    """Return weights (n_costs, n_samples, n_columns) and intercepts for increasing `costs`."""
    squared_norms = fold_data.train_squared_norms
    kernel = compute_kernel(
        fold_data.gram, squared_norms, squared_norms, fold_data.feature_count, params
    )
    solvers = select_solvers(len(kernel), fold_data.feature_count, params["kernel"] == "linear")
    if target.task == CLASSIFICATION:
        signs = 2 * target.score_targets.T - 1
        solutions = [
            solve_classification(kernel, class_signs, target.sample_weights, costs, solvers)
            for class_signs in signs
        ]
    else:
        solutions = [solve_regression(kernel, target.values, params["epsilon"], costs, solvers)]
    weights, intercepts = zip(*solutions, strict=True)
    return np.stack(weights, axis=-1), np.stack(intercepts, axis=-1)


def compute_mean_gradient(fold_data: FoldData, weights: Array, kernel_params: Params) -> Array:
    """Return the scores' mean absolute derivative by each feature, up to a constant factor."""
    probe_indices = np.arange(
        0, len(fold_data.train), compute_stride(len(fold_data.train), _MAX_GRADIENT_SAMPLES)
    )
    is_rbf, squared_norms = kernel_params["kernel"] == "rbf", fold_data.train_squared_norms
    derivative_params = (
        kernel_params if is_rbf else kernel_params | {"degree": kernel_params["degree"] - 1}
    )
    values = compute_kernel(
        fold_data.gram[probe_indices],
        squared_norms[probe_indices],
        squared_norms,
        fold_data.feature_count,
        derivative_params,
    )
    total = np.zeros(fold_data.feature_count)
    for column in weights.T:
        coefficients = values * column
        if is_rbf:
            coefficients[np.arange(len(probe_indices)), probe_indices] -= coefficients.sum(axis=1)
        total += np.abs(coefficients.astype(np.float32) @ fold_data.train).mean(axis=0)
    return total
