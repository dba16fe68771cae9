"""Numeric encoding of sample sheet columns, which are strings with "" for a missing value."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks, parse_numbers
from foldwise.core.serializable import Serializable
from foldwise.preprocessing import aggregates
from foldwise.preprocessing.base import FitMetadata, FittedTransformer, PipelineState, Transformer

_KNOT_COUNT = 21


@dataclass(frozen=True)
class CovariateEncoder(Transformer):
    names: list[str]

    @property
    def uses_groups(self) -> bool:
        return True

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        groups = metadata.groups if len(metadata.groups) else np.arange(len(state.x))
        columns = zip(self.names, state.x.T, strict=True)
        encoder = FittedCovariateEncoder(
            [_fit_covariate(name, text[text != ""], groups[text != ""]) for name, text in columns]
        )
        state.add_transformer(encoder)
        state.x = state.x.astype(np.float32)
        state.output_indices = encoder.output_indices
        return (
            "A numeric covariate entered as its value and its training quantile, and any other as "
            "an indicator per level that at least five participants had."
        )


@dataclass(frozen=True)
class FittedCovariateEncoder(FittedTransformer, serialized_name="Encode"):
    """Encodes one string column per covariate as numeric columns."""

    covariates: list[Covariate]

    @property
    def output_indices(self) -> Array:
        """The covariate index of each encoded column."""
        return np.repeat(
            np.arange(len(self.covariates)),
            [covariate.column_count for covariate in self.covariates],
        )

    def transform(self, x: Array) -> Array:
        encoded = [
            covariate.encode(x[:, column]) for column, covariate in enumerate(self.covariates)
        ]
        return np.hstack(encoded)


@dataclass(frozen=True)
class NumericCovariate(
    Serializable, serialized_name="Numeric", serialized_fields={"fill_value": "fill"}
):
    """Encodes a number as its value and its training quantile, which is robust to skew."""

    name: str
    fill_value: float
    knots: Array
    quantiles: Array

    @property
    def column_count(self) -> int:
        return 2

    def encode(self, text: Array) -> Array:
        values = parse_numbers(text)
        values[np.isnan(values)] = self.fill_value
        return np.stack([values, np.interp(values, self.knots, self.quantiles)], axis=1)


@dataclass(frozen=True)
class CategoricalCovariate(
    Serializable, serialized_name="Categorical", serialized_fields={"frequencies": "shares"}
):
    """One-hot encoding. A missing, rare or unseen level is encoded as the training frequencies."""

    name: str
    levels: list[str]
    frequencies: Array

    @property
    def column_count(self) -> int:
        return len(self.levels)

    def encode(self, text: Array) -> Array:
        casefolded = np.array([value.casefold() for value in text], dtype=object)
        indicators = (casefolded[:, None] == np.array(self.levels, dtype=object)).astype(np.float64)
        indicators[~indicators.any(axis=1)] = self.frequencies
        return indicators


type Covariate = NumericCovariate | CategoricalCovariate


def _fit_covariate(name: str, text: Array, groups: Array) -> Covariate:
    numbers = parse_numbers(text)
    if len(text) and not np.isnan(numbers).any():
        smoothed = aggregates.smooth_untied_values(numbers)
        knots = np.unique(np.quantile(smoothed, np.linspace(0, 1, _KNOT_COUNT)))
        order = np.argsort(numbers)
        quantiles = np.interp(
            knots, numbers[order], compute_average_ranks(numbers)[order] / len(numbers)
        )
        [median] = aggregates.compute_smoothed_medians(numbers[:, None]).tolist()
        return NumericCovariate(name, median, knots, quantiles)
    cells = [value.casefold() for value in text]
    sample_counts = Counter(cells)
    group_counts = Counter(cell for cell, _ in set(zip(cells, groups.tolist(), strict=True)))
    min_samples, min_groups = map(aggregates.get_min_count, (len(cells), len(set(groups))))
    common_cells = [
        cell
        for cell in cells
        if sample_counts[cell] >= min_samples and group_counts[cell] >= min_groups
    ]
    levels, counts = np.unique(common_cells or [""], return_counts=True)
    return CategoricalCovariate(name, levels.tolist(), counts / counts.sum())
