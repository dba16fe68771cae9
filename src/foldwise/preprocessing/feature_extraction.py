"""Linear projections and polynomial products of features.

Their sizes are tuned with the learner, so `tuning.tuned_transformers` builds them.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, matmul_float64
from foldwise.preprocessing.base import (
    FittedTransformer,
)


@dataclass(frozen=True)
class LinearProjection(FittedTransformer, serialized_name="Project", is_private=True):
    """Private, because training samples lie closer to their principal axes than other samples."""

    axes: Array

    def transform(self, x: Array) -> Array:
        return matmul_float64(x, self.axes).astype(x.dtype)

    def backpropagate_importances(self, importances: Array) -> Array:
        squared_loadings = np.square(self.axes, dtype=np.float64)
        return squared_loadings @ (importances / squared_loadings.sum(axis=0))


@dataclass(frozen=True)
class PolynomialFeatures(
    FittedTransformer, serialized_name="Polynomial", serialized_fields={"input_count": "width"}
):
    factors: Array
    """Column indices of shape (n_terms, degree); `input_count` denotes the constant 1."""
    input_count: int

    def transform(self, x: Array) -> Array:
        padded = np.hstack([x, np.ones((len(x), 1), np.float32)])
        terms = padded.take(self.factors[:, 0], axis=1)
        for column_indices in self.factors.T[1:]:
            terms *= padded.take(column_indices, axis=1)
        return terms

    def backpropagate_importances(self, importances: Array) -> Array:
        is_feature = self.factors < self.input_count
        contributions = np.where(is_feature, (importances / is_feature.sum(axis=1))[:, None], 0)
        return np.bincount(self.factors.ravel(), contributions.ravel(), self.input_count + 1)[:-1]
