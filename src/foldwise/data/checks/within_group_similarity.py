"""The similarity of samples within a level, in excess of others with the same outcome."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.checks import profiles
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.factors import (
    average_by_level,
    count_groups_per_level,
    cross_factors,
    draw_fixed_permutation,
    find_first_indices,
    sum_by_level,
)

MAX_SAMPLES = 600
_MIN_PER_LEVEL = 20
"""Subsampling drops entire levels before it reduces any level below this size."""
_LEVELS_PER_STRATUM = 4
_MIN_PREVALENCE = 0.02
_MAX_Z_SCORE = 3.0
"""Clipping prevents a single feature or pair of samples from dominating a level's similarity."""
_SPARSE_FEATURE_COUNT = 10
_MIN_CORRELATION_FEATURES = 20
"""In a few markers, the samples of a subtype are as alike as replicates."""
_ADJACENT_LEVEL_FACTOR = 1.5
"""The multiple of the similarity between adjacent levels that is subtracted.

Ages that differ by cohort, or the rows of a plate, are no more similar within a level than between
adjacent levels, except at a cohort boundary.
"""


@dataclass(frozen=True)
class Similarity:
    z: float = 0.0
    """The z-score of the similarity of pairs within a level, against other pairs."""
    identifiability: float = 0.0
    """A z-score of a sample's closeness to its level, against equally many other samples.

    A model can exploit this, and it grows with the level size.
    """
    correlation: float = 0.0
    """The mean excess cosine similarity of pairs within a level; 0 with too few features."""


def standardize_rows(study: CheckInputs, row_indices: Array) -> Array:
    z = profiles.standardize_profiles(
        profiles.subsample_features(study.x)[row_indices], study.kind, _MIN_PREVALENCE
    )
    return np.clip(z, -_MAX_Z_SCORE, _MAX_Z_SCORE)


def compute_within_level_similarity(
    study: CheckInputs, level_codes: Array, groups: Array, is_ordered: bool
) -> Similarity:
    """Return the strongest similarity within levels: raw, whitened, or in a few features.

    `level_codes` numbers a column's sorted values, with -1 for missing. Pairs within one of
    `groups` are ignored, because the split already keeps them together. If `is_ordered`, as for
    numbers and id parts, similarity to adjacent levels is subtracted.
    """
    row_indices = _subsample_levels(level_codes, groups)
    bin_count = np.clip(len(np.unique(level_codes[row_indices])) // _LEVELS_PER_STRATUM, 1, 10)
    level_codes, groups, strata = (
        encode_labels(factor[row_indices])
        for factor in (level_codes, groups, study.compute_strata(bin_count))
    )
    # The samples of a group are not independent, so they are averaged.
    units = cross_factors(cross_factors(level_codes, groups), strata)
    z = profiles.remove_outcome_effect(
        standardize_rows(study, row_indices), strata, study.encoded_targets[row_indices]
    )
    z = average_by_level(units, z)
    level_codes, groups, strata = (
        factor[find_first_indices(units)] for factor in (level_codes, groups, strata)
    )
    results = [
        _compare_pairs(
            profiles.compute_cosine_similarity(z, whiten), level_codes, groups, strata, is_ordered
        )
        for whiten in (False, True)
    ]
    if z.shape[1] > 2 * _SPARSE_FEATURE_COUNT:
        results.append(_compute_sparse_similarity(z, level_codes, groups, strata, is_ordered))
    correlation = results[0].correlation if z.shape[1] >= _MIN_CORRELATION_FEATURES else 0.0
    return replace(max(results, key=lambda result: result.z), correlation=correlation)


def _subsample_levels(level_codes: Array, groups: Array) -> Array:
    """Return at most `MAX_SAMPLES` rows of repeated levels, sampled by level to preserve pairs."""
    row_indices = draw_fixed_permutation(len(level_codes))
    row_indices = row_indices[level_codes[row_indices] >= 0]
    is_repeated = count_groups_per_level(level_codes, groups) > 1
    row_indices = row_indices[is_repeated[level_codes[row_indices]]]
    if len(row_indices) <= MAX_SAMPLES:
        return np.sort(row_indices)
    row_indices = row_indices[np.argsort(level_codes[row_indices], kind="stable")]
    sorted_codes = level_codes[row_indices]
    index_in_level = np.arange(len(row_indices)) - sorted_codes.searchsorted(sorted_codes)
    max_per_level = max(_MIN_PER_LEVEL, MAX_SAMPLES // int(is_repeated.sum()))
    row_indices = row_indices[index_in_level < max_per_level]
    level_priorities = draw_fixed_permutation(len(is_repeated))
    order = np.argsort(level_priorities[level_codes[row_indices]], kind="stable")
    return np.sort(row_indices[order[:MAX_SAMPLES]])


def _compare_pairs(
    similarity: Array, level_codes: Array, groups: Array, strata: Array, is_ordered: bool
) -> Similarity:
    """Compare the `similarity` of pairs within a level with all pairs of the same `strata`."""
    is_between_groups = groups[:, None] != groups
    is_within_level = is_between_groups & (level_codes[:, None] == level_codes)
    pair_count = is_within_level.sum() / 2
    if not 0 < 2 * pair_count < is_between_groups.sum():
        return Similarity()
    one_hot = np.eye(strata.max() + 1)[strata]
    totals = one_hot.T @ np.where(is_between_groups, similarity, 0) @ one_hot
    expected = totals / np.maximum(one_hot.T @ is_between_groups @ one_hot, 1)
    excess = similarity - expected[np.ix_(strata, strata)]
    std = excess[is_between_groups].std()
    if std < 1e-6:
        return Similarity()
    correlation = float(excess[is_within_level].mean())
    excess = np.clip(excess / std, -_MAX_Z_SCORE, _MAX_Z_SCORE)
    level_ranks = encode_labels(level_codes)
    adjacent = excess[is_between_groups & (level_ranks[:, None] == level_ranks + 1)]
    mean_excess = excess[is_within_level].mean()
    if is_ordered and adjacent.sum() > 2 * np.sqrt(adjacent.size):  # two standard errors
        mean_excess -= _ADJACENT_LEVEL_FACTOR * adjacent.mean()
    z = float(mean_excess * np.sqrt(pair_count))
    return Similarity(z, z * float(np.sqrt(2 / is_within_level.any(axis=1).sum())), correlation)


def _compute_sparse_similarity(
    z: Array, level_codes: Array, groups: Array, strata: Array, is_ordered: bool
) -> Similarity:
    """Return similarity in a few features, such as polymorphic genes, that a lasso could use.

    Features are selected on half of the levels and tested on the other half, and vice versa.
    """
    size_ranks = np.argsort(np.argsort(-np.bincount(level_codes), kind="stable"))
    is_even = size_ranks[level_codes] % 2 == 0
    if is_even.all():
        return Similarity()
    results = []
    for is_train, is_test in ((is_even, ~is_even), (~is_even, is_even)):
        squares = (z[is_train] ** 2).sum(axis=0)
        level_sums = sum_by_level(encode_labels(level_codes[is_train]), z[is_train])
        within_levels = (level_sums**2).sum(axis=0)
        ranked_features = np.argsort(
            -within_levels / (squares + squares.mean() / 10 + 1e-12), kind="stable"
        )
        similarity = profiles.compute_cosine_similarity(
            z[np.ix_(is_test, ranked_features[:_SPARSE_FEATURE_COUNT])], whiten=False
        )
        results.append(
            _compare_pairs(
                similarity, level_codes[is_test], groups[is_test], strata[is_test], is_ordered
            )
        )
    first, second = results
    return Similarity(
        (first.z + second.z) / 2, (first.identifiability + second.identifiability) / 2
    )
