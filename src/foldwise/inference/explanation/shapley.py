"""Shapley values of any function against one reference, by enumeration or by sampling."""

from collections.abc import Callable
from math import comb

import numpy as np

from foldwise.core.arrays import Array, iter_chunks

type ScoreFunction = Callable[[Array], Array]
"""Maps values of shape (samples, features) to scores of shape (samples, columns)."""

PERMUTATION_COUNT = 64
_MIN_ROW_SIZE = 512
"""Bounds the coalitions per call on a narrow table, whose kernel matrices can be much wider."""


def enumerate_shapley_values(
    predict: ScoreFunction, x: Array, reference: Array, contrasts: Array
) -> Array:
    """Return the exact Shapley values of each row's `predict(x) @ contrast`, in the shape of `x`.

    `reference` has shape (1, features), and `contrasts` (samples, score columns).
    """
    feature_count = x.shape[1]
    is_member = (np.arange(2**feature_count)[:, None] >> np.arange(feature_count)) & 1 == 1
    other_counts = is_member.sum(axis=1, keepdims=True) - is_member
    size_weights = 1 / np.array([comb(feature_count - 1, size) for size in range(feature_count)])
    weights = np.where(is_member, 1, -1) * size_weights[other_counts] / feature_count
    values = np.empty(x.shape)
    for row, contrast in enumerate(contrasts):
        values[row] = _score_coalitions(predict, x[row], reference, is_member) @ contrast @ weights
    return values


def sample_shapley_values(
    predict: ScoreFunction,
    x: Array,
    reference: Array,
    contrasts: Array,
    permutation_count: int = PERMUTATION_COUNT,
) -> Array:
    """Return estimates of `enumerate_shapley_values` from orders of the features.

    Every sample gets the same orders. Each is also reversed, which makes pairwise interactions
    exact (Mitchell et al. 2022).
    """
    feature_count, rng = x.shape[1], np.random.default_rng(0)
    values = np.zeros(x.shape)
    for _ in range(permutation_count // 2):
        drawn_positions = rng.permutation(feature_count)
        for positions in (drawn_positions, feature_count - 1 - drawn_positions):
            is_member = positions < np.arange(feature_count + 1)[:, None]
            for row, contrast in enumerate(contrasts):
                scores = _score_coalitions(predict, x[row], reference, is_member) @ contrast
                values[row] += np.diff(scores)[positions]
    return values / permutation_count


def _score_coalitions(
    predict: ScoreFunction, values: Array, reference: Array, is_member: Array
) -> Array:
    """Return a score per row of `is_member`, which selects between `values` and `reference`."""
    chunks = iter_chunks(len(is_member), max(len(values), _MIN_ROW_SIZE))
    return np.concatenate(
        [predict(np.where(is_member[chunk], values, reference)) for chunk in chunks]
    )
