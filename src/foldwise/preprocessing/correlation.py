"""The correlation filter, computed without the full correlation matrix.

Features are processed by decreasing variance. A feature is dropped if its absolute correlation with
an earlier retained feature exceeds the cutoff, so each dropped feature has a retained proxy.

Centred and normalised features are unit vectors, and r is the cosine of their angle. Two exact
bounds on r avoid most inner products in a wide table.
"""

from dataclasses import dataclass
from math import acos, ceil, pi

import numpy as np

from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.serializable import Serializable

_TILE_SIZE = 384
_MIN_FEATURES_FOR_BOUNDS = 3000
"""With fewer features, computing the bounds costs more than it saves."""
_SINGLE_PAIR_COST = 30
"""Cost of a single correlation relative to one entry of a matrix product."""
_TOLERANCE = 1e-4
_ANGLE_TOLERANCE = 5e-3


@dataclass(frozen=True)
class CorrelatedFeatures(
    Serializable,
    serialized_name="StandIns",
    serialized_fields={"dropped_indices": "dropped", "retained_indices": "kept"},
):
    """Pairs of a dropped and a retained feature, with their correlation."""

    dropped_indices: Array
    retained_indices: Array
    correlation: Array


def find_correlated_features(
    x: Array, mean: Array, std: Array, cutoff: float
) -> CorrelatedFeatures:
    """Return the columns of `x` to drop at `cutoff`, each with its retained proxy."""
    order = np.argsort(-std, kind="stable")
    search = _CorrelationSearch(_build_unit_vectors(x, mean, std, order), cutoff)
    search.filter_features(np.arange(len(order)))
    dropped = np.flatnonzero(search.proxy_indices >= 0)
    retained, correlations = search.proxy_indices[dropped], search.correlations[dropped]
    return CorrelatedFeatures(order[dropped], order[retained], np.clip(correlations, -1, 1))


def _build_unit_vectors(x: Array, mean: Array, std: Array, order: Array) -> Array:
    unit_vectors, inverse_order = np.empty(x.shape[::-1], np.float32), np.argsort(order)
    mean, norms = mean.astype(np.float32), (std * np.sqrt(len(x))).astype(np.float32)
    # transposing is slow unless the tile fits in the CPU cache
    for rows in iter_chunks(len(x), 1, 512):
        for columns in iter_chunks(len(order), 1, 256):
            chunk = x[rows, columns] - mean[columns]
            chunk /= norms[columns]
            unit_vectors[inverse_order[columns], rows] = chunk.T
    return unit_vectors


@dataclass(frozen=True)
class _FeatureSketches:
    """Features sorted by their angle to the first axis, with their sketches if computed."""

    features: Array
    angles: Array
    sketches: Array

    def __getitem__(self, chunk: slice) -> _FeatureSketches:
        return _FeatureSketches(self.features[chunk], self.angles[chunk], self.sketches[chunk])


class _CorrelationSearch:
    """State of the greedy filter. Features are indexed in processing order."""

    def __init__(self, unit_vectors: Array, cutoff: float) -> None:
        self.proxy_indices = np.full(len(unit_vectors), -1)
        """Each dropped feature's most correlated earlier retained feature; -1 if retained."""
        self.correlations = np.zeros(len(unit_vectors), np.float32)
        self._unit_vectors, self._cutoff = unit_vectors, cutoff
        self._sketches = _compute_sketches(unit_vectors, cutoff)
        self._angles = np.zeros(len(unit_vectors))
        if self._sketches.size:
            self._angles = np.arccos(np.minimum(self._sketches[:, 0], 1))
        self._max_angle = acos(cutoff) + _ANGLE_TOLERANCE

    def filter_features(self, features: Array) -> None:
        """Filter consecutive `features`, already compared with all earlier retained ones."""
        if len(features) <= _TILE_SIZE // 2:
            self._filter_sequentially(features)
            return
        earlier, later = np.array_split(features, 2)
        self.filter_features(earlier)
        self._compare_features(
            self._get_sketches(later), self._get_sketches(earlier[self.proxy_indices[earlier] < 0])
        )
        self.filter_features(later)

    def _filter_sequentially(self, features: Array) -> None:
        unit_vectors = self._unit_vectors[features[0] : features[-1] + 1]
        r = unit_vectors @ unit_vectors.T
        for later in np.flatnonzero(np.tril(np.abs(r) > self._cutoff, -1).any(axis=1)):
            magnitudes = np.where(
                self.proxy_indices[features[:later]] < 0, np.abs(r[later, :later]), 0
            )
            best, feature = magnitudes.argmax(), features[later]
            if magnitudes[best] > max(self._cutoff, abs(self.correlations[feature])):
                self.proxy_indices[feature] = features[best]
                self.correlations[feature] = r[later, best]

    def _get_sketches(self, features: Array) -> _FeatureSketches:
        features = features[np.argsort(self._angles[features], kind="stable")]
        return _FeatureSketches(features, self._angles[features], self._sketches[features])

    def _compare_features(self, later: _FeatureSketches, retained: _FeatureSketches) -> None:
        """Compare `later` with `retained`, skipping pairs excluded by the angle bound."""
        for rows in (later[chunk] for chunk in iter_chunks(len(later.features), 1, _TILE_SIZE)):
            limits = rows.angles[0] - self._max_angle, rows.angles[-1] + self._max_angle
            candidates = retained[slice(*retained.angles.searchsorted(limits))]
            unit_vectors = self._unit_vectors[rows.features]
            for columns in (
                candidates[chunk] for chunk in iter_chunks(len(candidates.features), 1, _TILE_SIZE)
            ):
                i, j, r = self._find_pairs_above_cutoff(unit_vectors, rows, columns)
                if len(r):
                    self._update_proxies(rows.features[i], columns.features[j], r)

    def _update_proxies(self, later: Array, retained: Array, r: Array) -> None:
        order = np.argsort(-np.abs(r), kind="stable")
        best = order[np.unique(later[order], return_index=True)[1]]
        best = best[np.abs(r[best]) > np.abs(self.correlations[later[best]])]
        self.proxy_indices[later[best]], self.correlations[later[best]] = retained[best], r[best]

    def _find_pairs_above_cutoff(
        self, unit_vectors: Array, rows: _FeatureSketches, columns: _FeatureSketches
    ) -> tuple[Array, Array, Array]:
        """Return the rows, columns and r of a tile's pairs; `unit_vectors` are of `rows`."""
        column_count = len(columns.features)
        if self._sketches.size:
            candidate_indices = np.flatnonzero(
                self._compute_upper_bound(rows, columns) > self._cutoff - _TOLERANCE
            )
            if len(candidate_indices) * _SINGLE_PAIR_COST < len(unit_vectors) * column_count:
                i, j = np.divmod(candidate_indices, column_count)
                r = np.vecdot(unit_vectors[i], self._unit_vectors[columns.features[j]])
                is_above = np.abs(r) > self._cutoff
                return i[is_above], j[is_above], r[is_above]
        r = unit_vectors @ self._unit_vectors[columns.features].T
        i, j = np.divmod(np.flatnonzero(np.abs(r) > self._cutoff), column_count)
        return i, j, r[i, j]

    def _compute_upper_bound(self, rows: _FeatureSketches, columns: _FeatureSketches) -> Array:
        """Return a bound on |r|: |product of projections| + product of residual norms."""
        left, right = rows.sketches, columns.sketches
        if rows.angles[-1] + columns.angles[-1] + self._max_angle < pi:
            # both are close enough to the first axis that r > −cutoff
            return left @ right.T
        bound = left[:, :-1] @ right[:, :-1].T
        np.abs(bound, out=bound)
        bound += left[:, -1:] * right[:, -1].copy()
        return bound


def _compute_sketches(unit_vectors: Array, cutoff: float) -> Array:
    """Return each feature's projections on the leading axes, followed by its residual norm.

    The bounds hold for any orthonormal axes, and are tightest for the principal axes. Signs make
    the first projection non-negative. The result has no columns if the bounds would not save time.
    """
    feature_count, sample_count = unit_vectors.shape
    # Uncorrelated features need a fraction 1 − cutoff of their squared norm in these axes, plus a
    # margin.
    axis_count = ceil((1 - cutoff) * sample_count * (1.2 + 10 / sample_count**0.5))
    if feature_count < _MIN_FEATURES_FOR_BOUNDS or axis_count > min(
        sample_count / 2, feature_count / 10
    ):
        return unit_vectors[:, :0]
    subsample = unit_vectors[:: feature_count // max(_MIN_FEATURES_FOR_BOUNDS // 2, axis_count)]
    axes = subsample[:axis_count].T
    for _ in range(2):
        axes = np.linalg.qr(subsample.T @ (subsample @ axes))[0]
    subsample_projections = subsample @ axes
    projections = unit_vectors @ (
        axes @ np.linalg.eigh(subsample_projections.T @ subsample_projections)[1][:, ::-1]
    )
    projections[projections[:, 0] < 0] *= -1
    residual_norms = np.sqrt(np.maximum(1 + _TOLERANCE - np.vecdot(projections, projections), 0))
    return np.hstack([projections, residual_norms[:, None]])
