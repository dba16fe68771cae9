"""The transformer interfaces, and the fitting of a pipeline on one training set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.core import column_statistics
from foldwise.core.arrays import (
    Array,
    iter_chunks,
)
from foldwise.core.messages import UserError
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.base import Outcome
from foldwise.preprocessing.correlation import CorrelatedFeatures


@dataclass(frozen=True)
class FitMetadata:
    """Metadata of the training samples. A transformer receives only the fields that it requests."""

    outcome: Outcome | None = None
    sheet: Mapping[str, Array] = field(default_factory=dict)
    groups: Array = field(default_factory=lambda: np.zeros(0))
    """For transformers that estimate a null distribution, or that count participants."""


class Transformer:
    """An unfitted preprocessing step. docs/architecture.md shows how to add one."""

    @property
    def uses_labels(self) -> bool:
        """Whether `fit` receives the outcome. If so, it is refitted for every label permutation."""
        return False

    @property
    def uses_groups(self) -> bool:
        """Whether `fit` receives the samples' groups."""
        return self.uses_labels

    @property
    def uses_sheet(self) -> bool:
        """Whether `fit` receives the sample sheet's columns."""
        return False

    @property
    def requires_missing_values(self) -> bool:
        """Whether the transformer is a no-op on data without missing values."""
        return False

    def fit(self, state: PipelineState, metadata: FitMetadata) -> str:
        """Fit on `state.x` and update `state`. Return a sentence for the methods text, or ""."""
        raise NotImplementedError


class FittedTransformer(Serializable, serialized_name="FittedStep"):
    """A fitted transformation that treats each sample independently and may overwrite its input."""

    def transform(self, x: Array) -> Array:
        raise NotImplementedError

    def transform_with_sheet(self, x: Array, sheet: Mapping[str, Array]) -> Array:
        """Transform `x` given the samples' `sheet` columns, which most transformers ignore."""
        return self.transform(x)

    def select_columns(self, column_indices: Array) -> FittedTransformer | None:
        """Return a transformer for only `column_indices`, or None if it combines features."""
        return None

    def backpropagate_importances(self, importances: Array) -> Array:
        """Return the input columns' importances, given the output columns' `importances`."""
        return importances


class ElementwiseTransformer(FittedTransformer, serialized_name="_EachValue"):
    """A transformer that applies the same function to every value."""

    def select_columns(self, column_indices: Array) -> FittedTransformer:
        return self


@dataclass(frozen=True)
class ColumnSelector(
    FittedTransformer,
    serialized_name="Keep",
    serialized_fields={"column_indices": "columns", "input_count": "width"},
):
    column_indices: Array
    input_count: int

    def transform(self, x: Array) -> Array:
        row_count, column_count = len(x), len(self.column_indices)
        if column_count * 2 < self.input_count or not x.flags.c_contiguous:
            return x.take(self.column_indices, axis=1)
        # reuses the start of the buffer of `x`
        packed = x.reshape(-1)[: row_count * column_count].reshape(row_count, column_count)
        for rows in iter_chunks(row_count, self.input_count):
            packed[rows] = x[rows].take(self.column_indices, axis=1)
        return packed

    def backpropagate_importances(self, importances: Array) -> Array:
        return np.bincount(self.column_indices, importances, self.input_count)


def apply_transformers(
    transformers: Iterable[FittedTransformer], x: Array, sheet: Mapping[str, Array] | None = None
) -> Array:
    for transformer in transformers:
        x = transformer.transform_with_sheet(x, sheet or {})
    return x


@dataclass
class PipelineState:
    """The training matrix during the fitting of a pipeline, and the transformers fitted so far."""

    x: Array
    input_indices: Array
    """Indices of the features passed to the first fitted transformer."""
    output_indices: Array
    """The feature index of each column of `x`."""
    transformers: list[FittedTransformer] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    """Sentences for the methods text."""
    feature_counts: dict[str, int] = field(default_factory=dict)
    """Number of features remaining after each filter."""
    mean_depth: float = 1.0
    """Mean row sum before normalisation, or 1 without normalisation."""
    median_depth: float | None = None
    """Median row sum before total-sum scaling, or None without it."""
    correlated_features: CorrelatedFeatures | None = None
    batch_corrected_indices: Array = field(default_factory=lambda: np.zeros(0, int))
    """Indices of the features whose batches were aligned before the transform."""
    is_standardised: bool = False
    _moments: tuple[Array, Array] | None = None

    @property
    def moments(self) -> tuple[Array, Array]:
        """Mean and standard deviation of each column, cached across successive filters."""
        if self._moments is None:
            self._moments = column_statistics.compute_moments(self.x)
        return self._moments

    def add_transformer(
        self, transformer: FittedTransformer, sheet: Mapping[str, Array] | None = None
    ) -> None:
        """Apply the fitted `transformer` to `x` and append it to the pipeline."""
        self.x, self._moments = transformer.transform_with_sheet(self.x, sheet or {}), None
        self.is_standardised = False
        self.transformers.append(transformer)

    def select_features(self, filter_name: str, is_selected: Array) -> None:
        """Drop the columns that are not `is_selected`, and record the count under `filter_name`."""
        selected_indices = np.flatnonzero(is_selected)
        self.feature_counts[filter_name] = len(selected_indices)
        if not len(selected_indices):
            raise UserError(
                f"filters: no feature is left after '{filter_name}' in a training set of "
                f"{len(self.x)} samples. Relax that filter or set it to `false`, and check "
                "`data.kind`."
            )
        if len(selected_indices) == len(is_selected):
            return
        selector = ColumnSelector(selected_indices, len(is_selected))
        self.x = selector.transform(self.x)
        self.output_indices = self.output_indices[selected_indices]
        if self._moments is not None:
            self._moments = self._moments[0][selected_indices], self._moments[1][selected_indices]
        self.input_indices = push_down_selector(self.transformers, self.input_indices, selector)


def push_down_selector(
    transformers: list[FittedTransformer], input_indices: Array, selector: ColumnSelector
) -> Array:
    """Apply `selector` as early as possible in `transformers`, which are modified in place.

    Return the `input_indices` that they still need.
    """
    for index, previous in reversed(list(enumerate(transformers))):
        if isinstance(previous, ColumnSelector):
            transformers[index] = ColumnSelector(
                previous.column_indices[selector.column_indices], previous.input_count
            )
            return input_indices
        restricted = previous.select_columns(selector.column_indices)
        if restricted is None:
            transformers.insert(index + 1, selector)
            return input_indices
        transformers[index] = restricted
    return input_indices[selector.column_indices]


def fit_pipeline(
    x: Array,
    transformers: Sequence[Transformer],
    metadata: FitMetadata,
    has_missing_values: bool = True,
) -> PipelineState:
    """Fit `transformers` in sequence on the training matrix `x`, which is overwritten."""
    all_indices = np.arange(x.shape[1])
    state = PipelineState(x, all_indices, all_indices)
    del x  # otherwise the unfiltered matrix stays in memory
    for transformer in transformers:
        requested = FitMetadata()
        if transformer.uses_labels:
            requested = replace(requested, outcome=metadata.outcome)
        if transformer.uses_groups:
            requested = replace(requested, groups=metadata.groups)
        if transformer.uses_sheet:
            requested = replace(requested, sheet=metadata.sheet)
        description = transformer.fit(state, requested)
        if description and (has_missing_values or not transformer.requires_missing_values):
            state.descriptions.append(description)
    if state.x.base is not None:
        state.x = state.x.copy()  # releases the larger buffer that `state.x` is a view of
    return state
