"""Whether a set's features matter more to held-out predictions than the table's other features.

A feature's importance is the covariance of its held-out contributions with the outcome. Folds
share training samples, so its null distribution is wider than the held-out samples alone suggest.
The other features went through the same folds, and serve as the null distribution instead. As in
CAMERA (Wu and Smyth 2012), correlation within a set reduces its effective size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from foldwise.core.arrays import Array
from foldwise.data.samples import Design, Samples
from foldwise.evaluation.held_out_contributions import FoldModel, iter_held_out_contributions

_MAX_CLUSTER_COUNT = 200
"""Further groups are merged, which bounds the memory and leaves the clusters independent."""
_TILTS = np.geomspace(0.02, 200, 100)
"""In units of one over the largest value."""


@dataclass(frozen=True)
class HeldOutCovariances:
    """Sums over the held-out samples of each cluster: one group, or several."""

    products: Array
    """Contribution × the outcome's residual, of shape (clusters, features)."""
    squares: Array
    """The squared residual, of shape (clusters,)."""
    counts: Array
    """The number of held-out predictions, of shape (clusters,)."""

    @classmethod
    def from_folds(
        cls, folds: Iterable[FoldModel], name: str, samples: Samples, batches: Array | None = None
    ) -> Self:
        """Sum the contributions to model `name`. Outcomes are compared only within `batches`."""
        residuals = _compute_residuals(samples.design, batches)
        clusters = samples.design.group_codes % _MAX_CLUSTER_COUNT
        feature_count = sum(len(assay.features) for assay in samples.assays.values())
        products = np.zeros((clusters.max() + 1, feature_count), np.float32)
        squares, counts = np.zeros((2, len(products)))
        for chunk in iter_held_out_contributions(folds, name, samples, residuals):
            rows = chunk.row_indices
            for cluster, values in zip(clusters[rows], chunk.values, strict=True):
                products[cluster] += values
            np.add.at(squares, clusters[rows], np.square(residuals[rows]).sum(axis=1))
            np.add.at(counts, clusters[rows], 1)
        return cls(products, squares, counts)


def _compute_residuals(design: Design, batches: Array | None) -> Array:
    """Return the targets minus their batch's mean, scaled so that they are contrasts of size 1."""
    residuals = np.array(design.outcome.encoded_targets, np.float64)
    labels = np.zeros(len(design), int) if batches is None else batches
    for label in np.unique(labels):
        residuals[labels == label] -= residuals[labels == label].mean(axis=0)
    # For two classes, (−r, r) then gives the log-odds × the standardised indicator.
    mean_square = np.square(residuals).sum(axis=1).mean() / min(residuals.shape[1], 2)
    return residuals / (np.sqrt(mean_square) or 1)


@dataclass(frozen=True)
class SetStatistics:
    feature_importances: Array
    """For each of the tested columns."""
    importances: Array
    """The sum over each set's features. This and the other fields have one value per set."""
    inflation_factors: Array
    z_scores: Array
    p_values: Array


def compute_set_statistics(
    covariances: HeldOutCovariances, column_indices: Array, set_members: Sequence[Array]
) -> SetStatistics:
    """Test each of `set_members`, which index `column_indices`, against all of those columns."""
    # A copy, of shape (features, clusters).
    terms = covariances.products.T[column_indices].astype(np.float64)
    totals = terms.sum(axis=1)
    importances = totals / max(covariances.counts.sum(), 1)
    # Remove the signal, which correlates features only through the outcome, and what all share.
    terms -= totals[:, None] * (covariances.squares / (covariances.squares.sum() or 1))
    terms -= terms.mean(axis=0)
    variances = np.vecdot(terms, terms)
    inflation_factors = np.array(
        [
            max(np.square(terms[indices].sum(axis=0)).sum() / (variances[indices].sum() or 1), 1)
            for indices in set_members
        ]
    )

    # An importance is quadratic in the feature's effect. The root stops one feature from deciding.
    scores = np.sign(importances) * np.sqrt(np.abs(importances))
    means = np.array([scores[indices].mean() for indices in set_members])
    sizes = np.array([len(indices) for indices in set_members])
    z_scores = _compute_unit_deviates(scores, means) * np.sqrt(sizes / inflation_factors)
    set_importances = np.array([importances[indices].sum() for indices in set_members])
    # Being less harmful than the other features is no evidence.
    z_scores = np.where(set_importances > 0, z_scores, np.minimum(z_scores, 0))
    degrees_of_freedom = max(np.count_nonzero(covariances.squares) - 2, 1)
    p_values = special.stdtr(degrees_of_freedom, -z_scores)
    return SetStatistics(importances, set_importances, inflation_factors, z_scores, p_values)


def _compute_unit_deviates(scores: Array, means: Array) -> Array:
    """Return z such that the mean of m random `scores` exceeds each of `means` as N(0, 1) does z√m.

    It is the signed root of the saddlepoint approximation. A sparse model's scores are mostly 0,
    and a normal approximation would call any set that has one of its features.
    """
    deviations, excesses = scores - scores.mean(), means - scores.mean()
    largest = deviations.max()
    if largest <= 1e-12 * np.abs(scores).max():
        return np.zeros(len(means))
    tilted_means, deviates = [0.0], [0.0]
    for tilt in _TILTS / largest:
        weights = np.exp(tilt * (deviations - largest))
        tilted_means.append(weights @ deviations / weights.sum())
        rate = tilt * (tilted_means[-1] - largest) - np.log(weights.mean())
        deviates.append(np.sqrt(2 * max(rate, 0)))
    upper_deviates = np.interp(excesses, tilted_means, deviates)
    return np.where(excesses > 0, upper_deviates, excesses / deviations.std())


def find_representatives(set_members: Sequence[Array]) -> Array:
    """Return, for each of `set_members` (best first), the index of the set it is folded into.

    That is the first unfolded set with which it shares over half of the smaller one, or itself.
    """
    sizes = np.array([len(indices) for indices in set_members])
    features = np.concatenate(set_members)
    order = np.argsort(features, kind="stable")
    owners = np.repeat(np.arange(len(set_members)), sizes)[order]
    starts = features[order].searchsorted(np.arange(features.max() + 2))
    representatives = np.full(len(set_members), -1)
    for index, members in enumerate(set_members):
        if representatives[index] < 0:
            neighbours = [owners[starts[member] : starts[member + 1]] for member in members]
            shared_counts = np.bincount(np.concatenate(neighbours), minlength=len(set_members))
            is_overlapping = 2 * shared_counts > np.minimum(sizes, len(members))
            representatives[is_overlapping & (representatives < 0)] = index
    return representatives
