"""k-nearest neighbours. One partial sort serves all values of k."""

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array, compute_stride, iter_chunks, sample_row_indices
from foldwise.core.column_statistics import compute_principal_axes
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    allocate_scores,
    compute_r_squared,
    expand_grid,
    group_params,
)
from foldwise.learners.fold_data import (
    LARGE_SAMPLE_COUNT,
    MAX_PRINCIPAL_AXES,
    MAX_REFERENCES,
    FoldData,
)
from foldwise.learners.predictors import (
    KNNPredictor,
    compute_distances,
    compute_euclidean_distances,
    compute_votes,
    find_nearest_neighbours,
)
from foldwise.preprocessing.base import FittedTransformer, apply_transformers
from foldwise.preprocessing.feature_extraction import LinearProjection
from foldwise.preprocessing.scaling import Scaler

_NON_EUCLIDEAN_METRICS = ("manhattan", "maximum", "braycurtis")
_MAX_RELIEF_SAMPLES = 256


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    # With every training sample as a neighbour, all predictions would be the same.
    max_k = size.sample_count if "k" in options else size.sample_count - 1
    k_values = [k for k in options.get("k", range(3, 30, 2)) if k <= max_k] or [max(max_k, 1)]
    # With thousands of features, unweighted distances are mostly noise. Explicit options override
    # this default.
    if set(options) == {"family"}:
        options = {"distance": ["euclidean", "weighted"]}
    values: Options = {key: options[key] for key in ("distance", "votes") if key in options}
    if size.sample_count > LARGE_SAMPLE_COUNT:
        values["references"] = [max(MAX_REFERENCES, *k_values)]
    return expand_grid(**values, k=sorted(k_values, reverse=True))


def describe_approximation(params: Params, sample_count: int) -> str:
    if "references" not in params:
        return ""
    return (
        f"Where inner training sets exceeded {LARGE_SAMPLE_COUNT:,} samples, neighbours were "
        f"sought among at most {params['references']:,} random training samples, and Euclidean "
        f"distances were measured along at most {MAX_PRINCIPAL_AXES} principal axes."
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = allocate_scores(fold_data, target, param_grid)
    for common_params, indices in group_params(param_grid, "k"):
        k_values = np.array([param_grid[index]["k"] for index in indices])
        if "references" in common_params:
            votes = _predict_each_k_in_chunks(
                fold_data, target, common_params | {"k": int(k_values.max())}
            )
        else:
            neighbours = _find_neighbours(
                fold_data, target, common_params.get("distance", "euclidean"), k_values.max()
            )
            votes = compute_votes(
                *neighbours,
                target.score_targets,
                target.sample_weights,
                common_params.get("votes", "uniform"),
            )
        scores[indices] = votes[:, k_values - 1].swapaxes(0, 1)
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    transformers, predictor = _fit_predictor(fold_data, target, params)
    importances = _compute_relief_importances(fold_data, predictor)
    for transformer in reversed(transformers):
        importances = transformer.backpropagate_importances(importances)
    return FittedLearner(predictor, importances, transformers)


def _fit_predictor(
    fold_data: FoldData, target: Target, params: Params
) -> tuple[list[FittedTransformer], KNNPredictor]:
    metric, vote_weighting = params.get("distance", "euclidean"), params.get("votes", "uniform")
    references, targets, weights = fold_data.train, target.score_targets, target.sample_weights
    if "references" in params:
        row_indices = np.sort(sample_row_indices(len(references), params["references"]))
        references = references[row_indices]
        targets = targets[row_indices]
        weights = weights[row_indices]
    if (
        "references" in params
        and fold_data.feature_count > MAX_PRINCIPAL_AXES
        and metric not in _NON_EUCLIDEAN_METRICS
    ):
        transformers = _build_truncated_projection(fold_data, target, metric, references)
    else:
        transformers = _build_metric_transformers(fold_data, target, metric)
    if transformers:
        references = apply_transformers(transformers, references.copy())
    predictor = KNNPredictor(
        references, targets, weights, params["k"], _get_base_metric(metric), vote_weighting
    )
    return transformers, predictor


def _get_base_metric(metric: str) -> str:
    """Return the metric to use after `_build_metric_transformers`."""
    return metric if metric in _NON_EUCLIDEAN_METRICS else "euclidean"


def _predict_each_k_in_chunks(fold_data: FoldData, target: Target, params: Params) -> Array:
    transformers, predictor = _fit_predictor(fold_data, target, params)
    test = apply_transformers(transformers, fold_data.test.copy())
    row_chunks = iter_chunks(len(test), len(predictor.samples), 1 << 21)
    return np.concatenate([predictor.predict_each_k(test[rows]) for rows in row_chunks])


def _build_truncated_projection(
    fold_data: FoldData, target: Target, metric: str, references: Array
) -> list[FittedTransformer]:
    if metric == "weighted":
        transformers = _build_metric_transformers(fold_data, target, metric)
        axes, _ = compute_principal_axes(
            apply_transformers(transformers, references.copy()), MAX_PRINCIPAL_AXES
        )
    else:
        transformers, (axes, variances) = [], fold_data.truncated_pca
        if metric == "mahalanobis":
            axes = axes / np.sqrt(variances)
    return [*transformers, LinearProjection(axes)] if axes.size else transformers


def _find_neighbours(
    fold_data: FoldData, target: Target, metric: str, k: int
) -> tuple[Array, Array]:
    key = ("neighbours", metric, k)
    if key in fold_data.cache:
        return fold_data.cache[key]
    if metric == "euclidean":
        distances = compute_euclidean_distances(
            fold_data.cross_gram, fold_data.test_squared_norms, fold_data.train_squared_norms
        )
    else:
        transformers = _build_metric_transformers(fold_data, target, metric)
        test, train = (
            apply_transformers(transformers, x.copy()) for x in (fold_data.test, fold_data.train)
        )
        base_metric = _get_base_metric(metric)
        distances = compute_distances(test, train, base_metric, fold_data.allows_float32)
    neighbours = find_nearest_neighbours(distances, k)
    # The weighted metric depends on labels, so it must not be cached.
    if metric != "weighted":
        fold_data.cache[key] = neighbours
    return neighbours


def _build_metric_transformers(
    fold_data: FoldData, target: Target, metric: str
) -> list[FittedTransformer]:
    """Return transformers after which the weighted or Mahalanobis `metric` is Euclidean."""
    if metric == "weighted":  # each squared difference is weighted by the feature's R²
        weights = np.sqrt(np.maximum(compute_r_squared(fold_data, target), 1e-12))
        return [
            Scaler(np.zeros(fold_data.feature_count, np.float32), (1 / weights).astype(np.float32))
        ]
    if metric == "mahalanobis":
        # Whitening n samples in n dimensions makes them all equidistant, so shrink the covariance
        # unless samples are plentiful.
        variances = fold_data.basis.variances
        if len(fold_data.train) < 5 * fold_data.feature_count:
            variances = (variances + variances.mean()) / 2
        return [LinearProjection(fold_data.basis.to_features(np.diag(variances**-0.5)))]
    return []


def _compute_relief_importances(fold_data: FoldData, predictor: KNNPredictor) -> Array:
    """Return how much more each feature differs between discordant than concordant neighbours.

    Based on Kira and Rendell's Relief, on at most `_MAX_RELIEF_SAMPLES` evenly spaced training
    samples.
    """
    x = predictor.samples
    probe_indices = np.arange(0, len(x), compute_stride(len(x), _MAX_RELIEF_SAMPLES))
    distances = compute_distances(x[probe_indices], x, predictor.metric, fold_data.allows_float32)
    distances[np.arange(len(probe_indices)), probe_indices] = np.inf
    neighbour_indices, _ = find_nearest_neighbours(distances, min(max(predictor.k, 10), len(x) - 1))
    disagreement = np.abs(
        predictor.targets[neighbour_indices] - predictor.targets[probe_indices, None]
    ).sum(axis=2)
    pair_weights: Array = np.zeros(distances.shape, np.float32)
    np.put_along_axis(pair_weights, neighbour_indices, disagreement - disagreement.mean(), axis=1)
    # Σ weight × (a − b)², expanded to avoid forming pairwise differences.
    square_weights = pair_weights.sum(axis=0)
    square_weights[probe_indices] += pair_weights.sum(axis=1)
    chunk_importances = [
        square_weights @ x[:, chunk] ** 2
        - 2 * np.einsum("ij,ij->j", x[probe_indices, chunk], pair_weights @ x[:, chunk])
        for chunk in iter_chunks(x.shape[1], len(x))
    ]
    importances = np.maximum(np.concatenate(chunk_importances), 0).astype(np.float64)
    return importances if importances.any() else np.ones(x.shape[1])
