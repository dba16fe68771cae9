"""A linear spline basis, with which a linear model can fit a U-shaped or a threshold effect."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.core.arrays import Array, parse_numbers
from foldwise.preprocessing.base import FittedTransformer

_MIN_DISTINCT_VALUES = 4
_KNOT_RANGE = 2.0
"""The outer knots, in standard deviations. Beyond them only the linear term remains."""
_HEIGHT = 3.0
"""Gives a basis function about unit variance, so that one ridge penalty suits all columns."""


@dataclass(frozen=True)
class SplineBasis(FittedTransformer, serialized_name="SplineBasis"):
    """Appends centred hat functions of some standardised columns."""

    column_indices: Array
    """The input column of each appended column."""
    knots: Array
    knot_values: Array
    """Shape (appended columns, knots): each function's values, which are interpolated."""

    @classmethod
    def from_columns(cls, x: Array, knot_count: int) -> Self:
        """Fit `knot_count` functions for each continuous column of the standardised matrix `x`."""
        continuous_indices = np.flatnonzero(
            [len(np.unique(column)) >= _MIN_DISTINCT_VALUES for column in x.T]
        )
        knots = np.linspace(-_KNOT_RANGE, _KNOT_RANGE, knot_count + 2)
        hats = np.tile(_HEIGHT * np.eye(len(knots))[1:-1], (len(continuous_indices), 1))
        uncentred = cls(np.repeat(continuous_indices, knot_count), knots, hats)
        means = uncentred.transform(x)[:, x.shape[1] :].mean(axis=0, dtype=np.float64)
        return cls(uncentred.column_indices, knots, hats - means[:, None])

    def transform(self, x: Array) -> Array:
        columns = [
            np.interp(x[:, index], self.knots, values)
            for index, values in zip(self.column_indices, self.knot_values, strict=True)
        ]
        return np.column_stack([x, *columns]).astype(x.dtype)

    def backpropagate_importances(self, importances: Array) -> Array:
        input_count = len(importances) - len(self.column_indices)
        appended = np.bincount(self.column_indices, importances[input_count:], input_count)
        return importances[:input_count] + appended


def has_continuous_column(text: Array) -> bool:
    """Return True if a column of `text` (samples, covariates) has several distinct numbers."""
    distinct_values = (sorted(set(column) - {""}) for column in text.T)
    return any(
        len(values) >= _MIN_DISTINCT_VALUES and not np.isnan(parse_numbers(values)).any()
        for values in distinct_values
    )
