"""Preprocessed training and test matrices, with cached label-free computations for all learners."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import (
    Array,
    compute_gram,
    compute_inner_products,
    compute_squared_norms,
    matmul,
    matmul_float64,
    sample_row_indices,
)
from foldwise.core.column_statistics import compute_moments, compute_principal_axes

LARGE_SAMPLE_COUNT = 2000
"""Above this, the default learners allocate no array of shape (n_samples, n_samples)."""
LARGE_FEATURE_COUNT = 4000
MAX_PRINCIPAL_AXES = 64
MAX_REFERENCES = 10_000
"""Maximum number of training samples used for the truncated PCA or as neighbours."""
_RANK_TOLERANCE, _FLOAT32_RANK_TOLERANCE = 1e-11, 1e-6
"""Eigenvalues below this fraction of the largest are treated as rounding error."""


@dataclass(frozen=True)
class PCABasis:
    """The principal axes of the training samples, by decreasing variance."""

    train: Array
    test: Array
    """`train` and `test` are the samples' coordinates on the axes."""
    variances: Array
    vectors: Array
    samples: Array | None
    """If set, the axes are `samples.T @ vectors`, computed on demand; otherwise `vectors`."""

    def to_features(self, coefficients: Array) -> Array:
        """Convert `coefficients` of the leading axes to coefficients of the features."""
        combined = self.vectors[:, : len(coefficients)] @ coefficients
        return combined if self.samples is None else matmul_float64(combined.T, self.samples).T

    def compute_axes(self, axis_count: int) -> Array:
        return self.to_features(np.eye(min(axis_count, len(self.variances))))


@dataclass(frozen=True)
class FoldData:
    """Label-free float32 matrices (n_samples, n_features), centred on the training mean."""

    train: Array
    test: Array
    is_standardised: bool = False
    """Whether every column of `train` is guaranteed to have a standard deviation of 1."""
    cache: dict[Hashable, Any] = field(default_factory=dict)
    """Label-free intermediate results of learners, reused across label permutations."""

    @property
    def feature_count(self) -> int:
        return self.train.shape[1]

    @property
    def has_many_samples(self) -> bool:
        return len(self.train) > LARGE_SAMPLE_COUNT

    @property
    def allows_float32(self) -> bool:
        """Whether float32 products suffice: with many standardised features, none dominates."""
        is_wide = self.feature_count > max(LARGE_FEATURE_COUNT, len(self.train))
        return self.is_standardised and is_wide

    @cached_property
    def truncated_pca(self) -> tuple[Array, Array]:
        """The leading principal axes and their variances, from at most `MAX_REFERENCES` samples."""
        subsample = self.train
        if len(subsample) > MAX_REFERENCES:
            subsample = subsample[np.sort(sample_row_indices(len(subsample), MAX_REFERENCES))]
        axes, sums_of_squares = compute_principal_axes(subsample, MAX_PRINCIPAL_AXES)
        return axes, sums_of_squares / len(subsample)

    @cached_property
    def std(self) -> Array:
        if self.is_standardised:
            return np.ones(self.feature_count)
        return compute_moments(self.train)[1]

    @cached_property
    def gram(self) -> Array:
        return compute_inner_products(self.train, self.train, self.allows_float32)

    @cached_property
    def cross_gram(self) -> Array:
        """Inner products of shape (n_test, n_train)."""
        return compute_inner_products(self.test, self.train, self.allows_float32)

    @cached_property
    def train_squared_norms(self) -> Array:
        return compute_squared_norms(self.train, self.allows_float32)

    @cached_property
    def test_squared_norms(self) -> Array:
        return compute_squared_norms(self.test, self.allows_float32)

    @property
    def needs_randomised_pca(self) -> bool:
        return min(self.train.shape) > LARGE_SAMPLE_COUNT

    def compute_basis(self, min_axis_count: int) -> PCABasis:
        """Return the exact basis, or an estimate of the leading axes if `needs_randomised_pca`."""
        if not self.needs_randomised_pca:
            return self.basis
        # oversampled, since the last axes are least accurate
        axes, sums_of_squares = compute_principal_axes(self.train, 2 * min_axis_count)
        train, test = matmul(self.train, axes), matmul(self.test, axes)
        return PCABasis(train, test, sums_of_squares / len(train), axes, None)

    @cached_property
    def basis(self) -> PCABasis:
        """The exact PCA basis, from the smaller of the Gram matrix and the scatter matrix."""
        n, is_wide = len(self.train), self.feature_count > len(self.train)
        eigenvalues, vectors = np.linalg.eigh(self.gram if is_wide else compute_gram(self.train.T))
        tolerance = _FLOAT32_RANK_TOLERANCE if self.allows_float32 else _RANK_TOLERANCE
        retained_indices = np.flatnonzero(eigenvalues > tolerance * eigenvalues[-1])[::-1][: n - 1]
        eigenvalues, vectors = eigenvalues[retained_indices], vectors[:, retained_indices]
        if not is_wide:
            train, test = matmul_float64(self.train, vectors), matmul_float64(self.test, vectors)
            return PCABasis(train, test, eigenvalues / n, vectors, None)
        weights = vectors / np.sqrt(eigenvalues)
        return PCABasis(
            weights * eigenvalues, self.cross_gram @ weights, eigenvalues / n, weights, self.train
        )
