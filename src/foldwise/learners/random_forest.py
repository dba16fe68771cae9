"""Random forests. Out-of-bag predictions are never used."""

import numpy as np

from foldwise.config.settings import Options, Params
from foldwise.config.tasks import CLASSIFICATION, REGRESSION
from foldwise.core.arrays import Array, compute_average_ranks, iter_chunks
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    allocate_scores,
    expand_grid,
    group_params,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import TreeEnsemble
from foldwise.learners.solvers.forest import ForestBuilder, TreeBatch

TREE_COUNT = 500
_MIN_LEAF = {CLASSIFICATION: 1, REGRESSION: 5}
_MAX_BATCH_TREES, _MAX_BATCH_ROWS = 50, 1 << 18


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    feature_fractions = (
        {"max_features": sorted(options["max_features"])} if "max_features" in options else {}
    )
    leaf_sizes = sorted(options.get("min_leaf", [_MIN_LEAF[size.task]]), reverse=True)
    return expand_grid(
        **feature_fractions, min_leaf=leaf_sizes, trees=sorted(options.get("trees", [TREE_COUNT]))
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    """Return scores for all candidates. A smaller forest is a prefix of the largest."""
    scores = allocate_scores(fold_data, target, param_grid)
    for _, indices in group_params(param_grid, "trees"):
        batches = _grow_batches(fold_data, target, param_grid[indices[-1]])
        for index in indices:
            predictor = _build_ensemble(batches, param_grid[index]["trees"])
            scores[index] = predictor.predict(fold_data.test)
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    """Fit a forest. A feature's importance is the total impurity decrease at its splits."""
    batches = _grow_batches(fold_data, target, params)
    importances = np.zeros(fold_data.feature_count)
    for first_tree, batch in batches.items():
        is_used = first_tree + batch.tree_indices < params["trees"]
        importances += np.bincount(
            batch.feature[is_used], batch.gain[is_used], fold_data.feature_count
        )
    return FittedLearner(_build_ensemble(batches, params["trees"]), importances)


def create_forest_builder(fold_data: FoldData, target: Target, params: Params) -> ForestBuilder:
    sample_count, feature_count = fold_data.train.shape
    if "max_features" in params:
        max_features = int(params["max_features"] * feature_count)
    elif target.task == CLASSIFICATION:
        max_features = int(feature_count**0.5)
    else:  # the conventional third of the features takes hours on a wide table
        max_features = min(feature_count // 3, int(3 * feature_count**0.5))
    if "integer_ranks" not in fold_data.cache:
        ranks = np.empty((feature_count, sample_count), np.min_scalar_type(sample_count))
        for chunk in iter_chunks(feature_count, sample_count):
            ranks[chunk] = compute_average_ranks(fold_data.train[:, chunk].T)
        fold_data.cache["integer_ranks"] = ranks
    ranks = fold_data.cache["integer_ranks"]
    return ForestBuilder(
        fold_data.train, ranks, target.score_targets, max(max_features, 1), params["min_leaf"]
    )


def _grow_batches(fold_data: FoldData, target: Target, params: Params) -> dict[int, TreeBatch]:
    """Return full batches of trees by first tree index, from a sample-weighted bootstrap."""
    sample_count = len(fold_data.train)
    rng = np.random.default_rng(target.seed)
    builder = create_forest_builder(fold_data, target, params)
    batch_size = int(np.clip(_MAX_BATCH_ROWS // sample_count, 1, _MAX_BATCH_TREES))
    probabilities = target.sample_weights / target.sample_weights.sum()
    return {
        first_tree: builder.grow_trees(
            rng.multinomial(sample_count, probabilities, batch_size), rng
        )
        for first_tree in range(0, params["trees"], batch_size)
    }


def _build_ensemble(batches: dict[int, TreeBatch], tree_count: int) -> TreeEnsemble:
    batch_arrays, start = [], 0
    for first_tree, batch in batches.items():
        is_used = first_tree + batch.tree_indices < tree_count
        node_indices = start + np.cumsum(is_used) - 1
        roots = node_indices[np.unique(batch.tree_indices[is_used])]
        nodes = (
            batch.feature[is_used],
            batch.threshold[is_used],
            node_indices[batch.children[is_used]],
        )
        batch_arrays.append((roots, *nodes, batch.means[is_used] / tree_count))
        start += int(is_used.sum())
    roots, feature, threshold, children, values = map(
        np.concatenate, zip(*batch_arrays, strict=True)
    )
    roots, feature, children = (array.astype(np.int32) for array in (roots, feature, children))
    return TreeEnsemble(roots, feature, threshold, children, values, np.zeros(values.shape[1]))
