"""Exact Shapley values of a tree ensemble against one reference (Lundberg et al. 2020)."""

from math import comb

import numpy as np

from foldwise.core.arrays import Array
from foldwise.learners.predictors import TreeEnsemble


def explain_trees(predictor: TreeEnsemble, x: Array, reference: Array, weights: Array) -> Array:
    """Return the Shapley values of each row's `predictor.predict(x) @ weights`."""
    return np.array(
        [
            _explain_sample(predictor, values, reference[0], row_weights)
            for values, row_weights in zip(x, weights, strict=True)
        ]
    )


def _explain_sample(
    predictor: TreeEnsemble, values: Array, reference: Array, weights: Array
) -> Array:
    """Descend all trees level by level, down both branches where the two inputs part.

    A row of `paths` lists the features at which they parted, as index + 1: positive where the path
    followed `values`, negative where it followed `reference`, and 0 for any other level.
    """
    contributions = np.zeros(len(values))
    nodes, paths = predictor.roots, np.zeros((len(predictor.roots), 0), int)
    while len(nodes):
        is_leaf = predictor.children[nodes, 0] == nodes
        leaf_scores = predictor.values[nodes[is_leaf]] @ weights
        contributions += _divide_leaf_scores(leaf_scores, paths[is_leaf], len(values))
        nodes, paths = nodes[~is_leaf], paths[~is_leaf]

        features, thresholds = predictor.feature[nodes].astype(int), predictor.threshold[nodes]
        sample_children = predictor.children[nodes, (values[features] > thresholds).astype(int)]
        reference_children = predictor.children[
            nodes, (reference[features] > thresholds).astype(int)
        ]
        codes = features[:, None] + 1
        follows_reference = (paths == -codes).any(axis=1)
        is_decided = follows_reference | (paths == codes).any(axis=1)
        is_fork = ~is_decided & (sample_children != reference_children)
        children = np.where(follows_reference, reference_children, sample_children)
        nodes = np.concatenate([children, reference_children[is_fork]])
        paths = np.block([[paths, codes * is_fork[:, None]], [paths[is_fork], -codes[is_fork]]])
    return contributions


def _divide_leaf_scores(leaf_scores: Array, paths: Array, feature_count: int) -> Array:
    """Return the features' Shapley values for reaching the leaves at the end of `paths`.

    A leaf is reached by the coalitions that have `a` given features and lack `b` others. Each of
    the former gets 1 / (a × C(a + b, a)) of its score, and each of the latter −1 / (b × C(…)).
    """
    member_counts, excluded_counts = (paths > 0).sum(axis=1), (paths < 0).sum(axis=1)
    counts = zip((member_counts + excluded_counts).tolist(), member_counts.tolist(), strict=True)
    scaled_scores = leaf_scores / np.array([comb(*pair) for pair in counts], np.float64)
    rows, levels = np.nonzero(paths)
    codes = paths[rows, levels]
    divisors = np.where(codes > 0, member_counts[rows], -excluded_counts[rows])
    return np.bincount(np.abs(codes) - 1, scaled_scores[rows] / divisors, feature_count)
