"""Detection of tight clusters of profiles, without the sample sheet."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.checks import profiles
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.within_group_similarity import MAX_SAMPLES, standardize_rows
from foldwise.data.factors import draw_fixed_permutation, find_first_indices

_MIN_SAMPLES = 12
_MIN_FEATURES = 20
_MIN_NEIGHBOUR_EXCESS, _MIN_WHITENED_EXCESS = 4.5, 6.0
"""The excess similarity of a close neighbour, without and with whitening.

Whitening exposes weaker similarity, such as that of a common plate, so its threshold is higher.
"""
_MERGE_FRACTIONS = (2 / 3, 1 / 2)
"""Clusters are merged while their mean excess is at least such a fraction of that threshold."""
_MAX_OUTSIDE_RATIO = 2 / 3
"""The most that a sample's greatest excess outside its cluster may be, relative to that inside."""


def find_tight_clusters(study: CheckInputs) -> Array | None:
    """Return each sample's cluster, or None unless most samples have a close neighbour.

    Samples that were not compared get -1.

    Each group is represented by one sample.
    """
    row_indices = find_first_indices(study.design.group_codes)
    row_indices = np.sort(row_indices[draw_fixed_permutation(len(row_indices))[:MAX_SAMPLES]])
    if len(row_indices) < _MIN_SAMPLES:
        return None
    z = standardize_rows(study, row_indices)
    strata = encode_labels(study.compute_strata(1)[row_indices])
    if z.shape[1] < _MIN_FEATURES:
        return None
    raw_similarity = profiles.compute_cosine_similarity(z, whiten=False)
    whitened_similarity = profiles.compute_cosine_similarity(
        profiles.remove_outcome_effect(z, strata, study.encoded_targets[row_indices]), whiten=True
    )
    clusterings = []
    for similarity, threshold in (
        (raw_similarity, _MIN_NEIGHBOUR_EXCESS),
        (whitened_similarity, _MIN_WHITENED_EXCESS),
    ):
        excess = _compute_excess_similarity(similarity)
        if np.median(excess.max(axis=1)) <= threshold:
            continue
        for fraction in _MERGE_FRACTIONS:
            labels = _cluster_by_average_linkage(excess, fraction * threshold)
            if _are_separated(excess, labels):
                clusterings.append(labels)
                break
    # With fewer than two clusters per class, the clusters are just the classes.
    clusterings = [
        labels
        for labels in clusterings
        if (np.bincount(labels) > 1).sum() >= 2 * (strata.max() + 1)
    ]
    if not clusterings:
        return None
    cluster_labels = np.full(len(study.x), -1)
    cluster_labels[row_indices] = min(clusterings, key=np.max)
    return cluster_labels


def _are_separated(excess: Array, labels: Array) -> bool:
    """Return True unless the clusters are arbitrary cuts of a continuum, such as a gradient."""
    is_same_cluster = labels[:, None] == labels
    inside = np.where(is_same_cluster, excess, -np.inf).max(axis=1)
    outside = np.where(is_same_cluster, -np.inf, excess).max(axis=1)
    is_clustered = inside > 0
    return bool(np.median(outside[is_clustered] / inside[is_clustered]) <= _MAX_OUTSIDE_RATIO)


def _compute_excess_similarity(cosines: Array) -> Array:
    """Return the robust z-score of each pair's Fisher-transformed similarity."""
    similarity = np.arctanh(np.clip(cosines, -0.999, 0.999))
    pairs = similarity[np.triu_indices(len(similarity), 1)]
    median = np.median(pairs)
    robust_std = max(1.4826 * np.median(np.abs(pairs - median)), 1e-6)
    excess = (similarity - median) / robust_std
    np.fill_diagonal(excess, -np.inf)
    return excess


def _cluster_by_average_linkage(excess: Array, min_excess: float) -> Array:
    """Return cluster labels from 0, merging while the mean `excess` reaches `min_excess`."""
    # Deferred: the import takes longer than all checks together, and few studies need it.
    from scipy.cluster.hierarchy import fcluster, linkage

    pairs = excess[np.triu_indices(len(excess), 1)]
    tree = linkage(pairs.max() - pairs, "average")
    return encode_labels(fcluster(tree, pairs.max() - min_excess, "distance"))
