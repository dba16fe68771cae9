"""Marking and imputation of missing values."""

from dataclasses import dataclass

import numpy as np

from foldwise.core import column_statistics
from foldwise.core.arrays import Array, iter_chunks
from foldwise.preprocessing import aggregates
from foldwise.preprocessing.base import (
    ElementwiseTransformer,
    FitMetadata,
    FittedTransformer,
    PipelineState,
    Transformer,
)

_IMPUTATION_DESCRIPTIONS = {
    "median": "the feature's median, smoothed over its five central values",
    "mean": "the feature's mean",
    "low": "half of the geometric mean of the feature's five lowest values",
    "zero": "zero",
}


class ZeroToMissing(Transformer):
    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        state.add_transformer(ZeroMasker())
        return "Zeros were treated as missing."


@dataclass(frozen=True)
class ZeroMasker(ElementwiseTransformer, serialized_name="ZeroIsMissing"):
    """Replaces non-positive values with NaN."""

    def transform(self, x: Array) -> Array:
        for rows in iter_chunks(*x.shape):
            np.putmask(x[rows], x[rows] <= 0, np.nan)
        return x


@dataclass(frozen=True)
class Imputer(Transformer):
    method: str

    @property
    def requires_missing_values(self) -> bool:
        return True

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        state.add_transformer(FittedImputer(compute_fill_values(state.x, self.method)))
        return f"Missing values were replaced by {_IMPUTATION_DESCRIPTIONS[self.method]}."


@dataclass(frozen=True)
class FittedImputer(
    FittedTransformer, serialized_name="Impute", serialized_fields={"fill_values": "fill"}
):
    fill_values: Array

    def transform(self, x: Array) -> Array:
        for rows in iter_chunks(*x.shape):
            is_missing = np.isnan(x[rows])
            if is_missing.any():
                np.copyto(x[rows], self.fill_values, where=is_missing)
        return x

    def select_columns(self, column_indices: Array) -> FittedTransformer:
        return FittedImputer(self.fill_values[column_indices])


def compute_fill_values(x: Array, method: str) -> Array:
    """Return the imputed value of each column of `x` by `method`: low, zero, mean or median."""
    if method == "low":  # below the limit of detection
        minimum = aggregates.compute_smoothed_minima(x)
        fill_values = np.where(minimum > 0, minimum / 2, minimum)
    elif method == "zero":
        fill_values = np.zeros(x.shape[1])
    elif method == "mean":
        counts = len(x) - column_statistics.count_matches(x, np.isnan)
        means = column_statistics.compute_means(x)
        fill_values = aggregates.coarsen_sparse_estimates(means, counts, len(x))
    else:
        fill_values = aggregates.compute_smoothed_medians(x)
    return fill_values.astype(np.float32)
