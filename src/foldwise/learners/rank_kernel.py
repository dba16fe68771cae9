"""Kernel ridge regression on each feature's ranks among the training samples.

Ranks are robust to skew and outliers. Each feature is weighted by its correlation with the outcome
to the power `focus`: 0 weights all equally, and larger values favour the strongest.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import (
    Array,
    compute_inner_products,
    compute_squared_norms,
    iter_chunks,
    sample_row_indices,
)
from foldwise.core.column_statistics import iter_sorted_columns
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    allocate_scores,
    compute_r_squared,
    expand_grid,
    group_params,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import KernelPredictor, compute_kernel
from foldwise.learners.solvers.nystroem import add_jitter, get_nystroem_params
from foldwise.learners.svm import compute_mean_gradient
from foldwise.preprocessing.base import ColumnSelector, FittedTransformer
from foldwise.preprocessing.scaling import Scaler
from foldwise.preprocessing.transforms import QuantileRanker

FOCUSES = (0.0, 1.0, 2.0)
PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
MAX_FEATURES = 4000
"""With more features, only this many are used, chosen by R² with the outcome."""
QUANTILE_COUNT = 16
MAX_EXACT_SAMPLES, DEFAULT_LANDMARK_COUNT = 600, 400
"""Above `MAX_EXACT_SAMPLES` training samples, the kernel uses the Nyström approximation."""
_ROW_CHUNK_SIZE = 2048
_KERNEL_PARAMS: Params = {"kernel": "rbf", "gamma": 1.0}


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    penalties = sorted(options.get("penalty", PENALTIES), reverse=True)
    param_grid = expand_grid(focus=sorted(options.get("focus", FOCUSES)), penalty=penalties)
    return [params | get_nystroem_params(size.sample_count) for params in param_grid]


def describe_approximation(params: Params, sample_count: int) -> str:
    if sample_count <= MAX_EXACT_SAMPLES:
        return ""
    return (
        f"In training sets of more than {MAX_EXACT_SAMPLES} samples, the rank kernel was "
        f"approximated from {params.get('landmarks', DEFAULT_LANDMARK_COUNT):,} random training "
        "samples (Nyström's method)."
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = allocate_scores(fold_data, target, param_grid)
    ranked = _get_ranked_fold(fold_data, target)
    for common_params, indices in group_params(param_grid, "penalty"):
        kernel = _build_kernel(ranked, target, common_params)
        values = kernel.compute_values(ranked.fold_data.test)
        penalties = [param_grid[index]["penalty"] for index in indices]
        solutions = _solve_path(ranked.fold_data.train, kernel, target, penalties)
        scores[indices] = [values @ weights + intercepts for weights, intercepts in solutions]
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    ranked = _get_ranked_fold(fold_data, target)
    kernel = _build_kernel(ranked, target, params)
    landmarks, factors = kernel.landmarks, kernel.feature_weights
    [(weights, intercepts)] = _solve_path(
        ranked.fold_data.train, kernel, target, [params["penalty"]]
    )
    importances = compute_mean_gradient(FoldData(landmarks, landmarks[:0]), weights, _KERNEL_PARAMS)
    importances *= ranked.fold_data.std * factors
    for transformer in ranked.transformers:
        importances = transformer.backpropagate_importances(importances)
    transformers = [*ranked.transformers, Scaler(ranked.centre, 1 / factors)]
    return FittedLearner(
        KernelPredictor(landmarks, weights, intercepts, _KERNEL_PARAMS), importances, transformers
    )


@dataclass(frozen=True)
class _RankedFold:
    transformers: list[FittedTransformer]
    centre: Array
    fold_data: FoldData
    """The centred ranks."""

    def compute_feature_weights(self, target: Target, focus: float) -> Array:
        """Return weights under which the mean squared distance equals the feature count."""
        factors = np.maximum(compute_r_squared(self.fold_data, target), 1e-6) ** (focus / 2)
        mean_square = 2 * np.mean((factors * self.fold_data.std) ** 2)
        return (factors / np.sqrt(mean_square or 1)).astype(np.float32)


def _get_ranked_fold(fold_data: FoldData, target: Target) -> _RankedFold:
    if fold_data.feature_count > MAX_FEATURES:
        selected_indices = np.sort(
            np.argsort(-compute_r_squared(fold_data, target), kind="stable")[:MAX_FEATURES]
        )
        train, test = (x.take(selected_indices, axis=1) for x in (fold_data.train, fold_data.test))
        return _rank_features(
            train, test, [ColumnSelector(selected_indices, fold_data.feature_count)]
        )
    if "ranks" not in fold_data.cache:
        fold_data.cache["ranks"] = _rank_features(fold_data.train.copy(), fold_data.test.copy(), [])
    return fold_data.cache["ranks"]


def _rank_features(train: Array, test: Array, transformers: list[FittedTransformer]) -> _RankedFold:
    quantile_indices = ((np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT * len(train)).astype(int)
    quantiles = np.concatenate([block[:, quantile_indices] for block in iter_sorted_columns(train)])
    transformer = QuantileRanker(np.ascontiguousarray(quantiles.T))
    train, test = transformer.transform(train), transformer.transform(test)
    centre = train.mean(axis=0, dtype=np.float64).astype(np.float32)
    train -= centre
    test -= centre
    return _RankedFold([*transformers, transformer], centre, FoldData(train, test))


@dataclass(frozen=True)
class _RankKernel:
    feature_weights: Array
    landmarks: Array
    """The landmarks' ranks, multiplied by `feature_weights`."""

    def compute_values(self, ranks: Array) -> Array:
        return self._compute_from_weighted(ranks * self.feature_weights)

    def compute_landmark_kernel(self) -> Array:
        return self._compute_from_weighted(self.landmarks)

    def _compute_from_weighted(self, x: Array) -> Array:
        products = compute_inner_products(x, self.landmarks, use_float32=True)
        squared_norms = compute_squared_norms(x), compute_squared_norms(self.landmarks)
        return compute_kernel(products, *squared_norms, x.shape[1], _KERNEL_PARAMS)


def _build_kernel(ranked: _RankedFold, target: Target, params: Params) -> _RankKernel:
    factors, ranks = ranked.compute_feature_weights(target, params["focus"]), ranked.fold_data.train
    if len(ranks) > MAX_EXACT_SAMPLES:
        landmark_count = params.get("landmarks", DEFAULT_LANDMARK_COUNT)
        ranks = ranks[sample_row_indices(len(ranks), landmark_count)]
    return _RankKernel(factors, ranks * factors)


def _solve_path(
    ranks: Array, kernel: _RankKernel, target: Target, penalties: list[float]
) -> Iterator[tuple[Array, Array]]:
    """Yield the landmarks' dual coefficients and the intercepts for each of `penalties`."""
    intercepts = target.sample_weights @ target.score_targets / len(ranks)
    sqrt_weights = np.sqrt(target.sample_weights)[:, None]
    targets = sqrt_weights * (target.score_targets - intercepts)
    landmark_kernel = kernel.compute_landmark_kernel()
    if len(ranks) <= MAX_EXACT_SAMPLES:
        eigenvalues, eigenvectors = np.linalg.eigh(sqrt_weights * landmark_kernel * sqrt_weights.T)
        projections = eigenvectors.T @ targets
        for penalty in penalties:
            scaled = projections / (np.maximum(eigenvalues, 0) + penalty)[:, None]
            yield sqrt_weights * (eigenvectors @ scaled), intercepts
        return
    scatter = np.zeros_like(landmark_kernel)
    rhs = np.zeros((len(landmark_kernel), targets.shape[1]))
    for rows in iter_chunks(len(ranks), 1, _ROW_CHUNK_SIZE):
        kernel_chunk = kernel.compute_values(ranks[rows]) * sqrt_weights[rows]
        scatter += kernel_chunk.T @ kernel_chunk
        rhs += kernel_chunk.T @ targets[rows]
    landmark_kernel = add_jitter(landmark_kernel)
    for penalty in penalties:
        yield np.linalg.solve(scatter + penalty * landmark_kernel, rhs), intercepts
