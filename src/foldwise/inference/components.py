"""Components of a fitted model: feature schemas, base learners and outlier detectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import dropwhile, takewhile

import numpy as np

from foldwise.config.names import DEPTH_FEATURE, OMICS
from foldwise.config.settings import Params
from foldwise.core.arrays import Array, compute_row_sums, compute_squared_norms, matmul_float64
from foldwise.core.serializable import Serializable
from foldwise.data.samples import Assay
from foldwise.inference.postprocessing import Calibrator
from foldwise.learners.predictors import LinearPredictor, Predictor
from foldwise.preprocessing.base import (
    ColumnSelector,
    FittedTransformer,
    apply_transformers,
    push_down_selector,
)
from foldwise.preprocessing.feature_extraction import LinearProjection
from foldwise.preprocessing.normalisation import PQNScaler, compute_dilution_factors


@dataclass(frozen=True)
class FeatureSchema(
    Serializable,
    serialized_name="Reference",
    serialized_fields={"medians": "typical", "scale_profile": "profile"},
):
    """The features that a model reads from one assay, with their training statistics.

    The statistics are empty for covariates.
    """

    kind: str
    features: list[str]
    medians: Array
    """Training median of each raw feature, used to impute features that a new table lacks."""
    prevalence: Array
    scale_profile: dict[str, list[float]]
    """Percentiles used to detect a table on a different scale."""
    table: str = OMICS
    """Name of the source table in the study. Each signature has a separate schema."""
    labels: list[str] = field(default_factory=list)
    """Display names of the features; empty if all equal their ids."""
    has_depth: bool = False
    """Whether the input has an extra last column with each sample's total over the full table."""
    is_subset: bool = False
    """Whether a shared model omits most of the features that passed the filters."""

    @property
    def input_columns(self) -> list[str]:
        """The columns of an aligned assay."""
        return [*self.features, DEPTH_FEATURE] if self.has_depth else self.features

    def select_features(self, table: Assay) -> Assay:
        """Return the columns of `table` that are `input_columns`, computing the depth."""
        values = table.select_features(self.features)
        if self.has_depth:
            values = np.column_stack([values, compute_row_sums(table.values)])
        features = np.array(self.input_columns, object)
        return Assay(values, features, self.kind, measured_mask=table.measured_mask)

    def restrict_features(self, feature_indices: Array) -> FeatureSchema:
        """Return the schema of only `feature_indices`. Its `scale_profile` is not updated."""
        return replace(
            self,
            features=[self.features[index] for index in feature_indices],
            medians=self.medians[feature_indices],
            prevalence=self.prevalence[feature_indices],
            labels=[self.labels[index] for index in feature_indices] if self.labels else [],
            is_subset=self.is_subset or 2 * len(feature_indices) < len(self.features),
        )

    def impute_absent_features(self, x: Array, is_present: Array, pipeline: FittedPipeline) -> None:
        """Fill the columns of `x` that are not `is_present`, in place.

        Abundances become zero. Other features get their training median, scaled to the sample's
        depth.
        """
        absent_indices = np.flatnonzero(~is_present)
        x[:, absent_indices] = 0
        if self.kind == "abundance" or not len(absent_indices):
            return
        depths = np.ones(len(x))
        if self.has_depth:
            depths = x[:, -1]
        elif self.kind == "counts":
            depths = compute_row_sums(x) / (self.medians[is_present].sum(dtype=np.float64) or 1)
        elif any(isinstance(transformer, PQNScaler) for transformer in pipeline.transformers):
            depths = compute_dilution_factors(x, np.where(is_present, self.medians, 0))
        x[:, absent_indices] = depths[:, None] * self.medians[absent_indices]


@dataclass(frozen=True)
class FittedPipeline(
    Serializable,
    serialized_name="Preparation",
    serialized_fields={
        "schema_name": "assay",
        "input_indices": "inputs",
        "transformers": "steps",
        "output_indices": "outputs",
    },
):
    """The fitted preprocessing of one assay, shared by several base learners."""

    schema_name: str
    """Name of the feature schema that the pipeline reads."""
    input_indices: Array
    """Indices of the features passed to the first transformer."""
    transformers: list[FittedTransformer]
    output_indices: Array
    """The feature index of each output column."""

    def transform(self, values: Array, sheet: Mapping[str, Array] | None = None) -> Array:
        return apply_transformers(self.transformers, values.take(self.input_indices, axis=1), sheet)

    def select_outputs(self, column_indices: Array) -> FittedPipeline:
        """Return a pipeline with only the sorted output `column_indices`, and the fewest inputs."""
        if len(column_indices) == len(self.output_indices):
            return self
        transformers = list(self.transformers)
        selector = ColumnSelector(column_indices, len(self.output_indices))
        input_indices = push_down_selector(transformers, self.input_indices, selector)
        return FittedPipeline(
            self.schema_name, input_indices, transformers, self.output_indices[column_indices]
        )

    def reindex(self, feature_indices: Array) -> FittedPipeline:
        """Return the pipeline for a schema of only the sorted `feature_indices`."""
        return replace(
            self,
            input_indices=feature_indices.searchsorted(self.input_indices),
            output_indices=feature_indices.searchsorted(self.output_indices),
        )


@dataclass(frozen=True)
class InputSummary(Serializable, serialized_name="InputSummary"):
    """What a base learner needs to check new samples on its own features alone."""

    outlier_threshold: float
    """For the mean square of its preprocessed features."""
    scale_profile: dict[str, list[float]]


@dataclass(frozen=True)
class BaseLearner(
    Serializable,
    serialized_name="Member",
    serialized_fields={
        "params": "setting",
        "pipeline_name": "branch",
        "transformers": "steps",
        "calibrator": "link",
        "feature_importances": "importance",
    },
):
    """One tuned and calibrated learner, refitted on the full training set."""

    family: str
    params: Params
    pipeline_name: str
    transformers: list[FittedTransformer]
    predictor: Predictor
    calibrator: Calibrator
    feature_importances: Array
    """Normalised importance of each output column of the pipeline."""
    input_summary: InputSummary | None = None
    """Set if the learner is shareable, except in format versions 1 and 2."""
    uses_rare_features: bool = False
    """Whether a linear learner has a coefficient for a feature with too few carriers."""

    @property
    def is_shareable(self) -> bool:
        """Whether it holds nothing of a single participant, once `select_inputs` has folded it."""
        if self.predictor.is_private or self.uses_rare_features:
            return False
        transformers, _ = self.fold_transformers()
        return not any(transformer.is_private for transformer in transformers)

    @property
    def used_columns(self) -> Array:
        """The sorted indices of the pipeline's output columns that it uses; at least one."""
        indices = np.arange(len(self.feature_importances))
        transformers, coefficients = self.fold_transformers()
        if not transformers and coefficients.any():
            return indices[coefficients.any(axis=1)]
        for transformer in takewhile(_is_selector, self.transformers):
            indices = transformer.transform(indices[None].copy())[0]
        return indices if transformers else indices[:1]

    def select_inputs(self, column_indices: Array) -> BaseLearner:
        """Return this shareable learner for a pipeline with only the sorted `column_indices`."""
        assert isinstance(self.predictor, LinearPredictor)
        transformers, coefficients = self.fold_transformers()
        if transformers:
            used_indices = column_indices.searchsorted(self.used_columns)
            selector = ColumnSelector(used_indices, len(column_indices))
            transformers = [selector, *dropwhile(_is_selector, transformers)]
        else:
            coefficients = coefficients[column_indices]
        return replace(
            self,
            transformers=transformers,
            predictor=LinearPredictor(coefficients, self.predictor.intercepts),
            feature_importances=self.feature_importances[column_indices],
        )

    def fold_transformers(self) -> tuple[list[FittedTransformer], Array]:
        """Return the transformers up to the last nonlinear one, and the coefficients after it."""
        assert isinstance(self.predictor, LinearPredictor)
        transformers, coefficients = list(self.transformers), self.predictor.coefficients
        while transformers:
            transformer = transformers[-1]
            if isinstance(transformer, LinearProjection):
                coefficients = transformer.axes @ coefficients
            elif isinstance(transformer, ColumnSelector):
                expanded = np.zeros((transformer.input_count, coefficients.shape[1]))
                expanded[transformer.column_indices] = coefficients
                coefficients = expanded
            else:
                break
            transformers.pop()
        return transformers, coefficients

    def predict(self, x: Array) -> Array:
        """Return calibrated scores for `x`, the output of the pipeline."""
        if self.transformers:
            # other base learners use the same input
            x = apply_transformers(self.transformers, x.copy())
        return self.calibrator.apply(self.predictor.predict(x))


def _is_selector(transformer: FittedTransformer) -> bool:
    return isinstance(transformer, ColumnSelector)


@dataclass(frozen=True)
class OutlierDetector(
    Serializable, serialized_name="Novelty", serialized_fields={"threshold": "limit"}
):
    """Distance from the training distribution under probabilistic PCA.

    The training samples lie closer to the axes than others do, so a shared detector has none.
    """

    axes: Array
    discounts: Array
    threshold: float
    column_indices: Array | None = None
    """The columns that it reads, or None for all."""

    @classmethod
    def without_axes(
        cls, column_count: int, threshold: float, column_indices: Array | None = None
    ) -> OutlierDetector:
        """Return a detector whose distance is the mean square of `column_count` columns."""
        return cls(np.zeros((column_count, 0), np.float32), np.zeros(0), threshold, column_indices)

    def compute_distances(self, x: Array) -> Array:
        if self.column_indices is not None:
            x = x.take(self.column_indices, axis=1)
        projections = matmul_float64(x, self.axes)
        return (compute_squared_norms(x) - projections**2 @ self.discounts) / x.shape[1]
