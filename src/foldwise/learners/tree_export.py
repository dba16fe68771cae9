"""Conversion of fitted scikit-learn trees to arrays, using only their public attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise.core.arrays import Array
from foldwise.learners.predictors import TreeEnsemble


def export_trees(
    estimators: Sequence[Any], values: Sequence[Array], intercepts: Array
) -> TreeEnsemble:
    """Return `estimators` as one ensemble. `values[i]` has the node scores of tree i."""
    trees = [estimator.tree_ for estimator in estimators]
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    node_indices = np.arange(len(children))[:, None]
    children = np.where(
        children < 0, node_indices, children + np.repeat(roots, node_counts)[:, None]
    )
    return TreeEnsemble(
        roots=roots.astype(np.int32),
        feature=np.concatenate([np.maximum(tree.feature, 0) for tree in trees]).astype(np.int32),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        children=children.astype(np.int32),
        values=np.vstack(values),
        intercepts=intercepts,
    )
