"""Extraction of a signature as a standalone base learner whose pipeline reads only its markers."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, compute_row_sums
from foldwise.data.samples import Assay
from foldwise.inference.components import BaseLearner, FeatureSchema, FittedPipeline
from foldwise.inference.feature_schemas import build_feature_schema
from foldwise.learners.fold_data import FoldData
from foldwise.preprocessing.base import ColumnSelector, FittedTransformer
from foldwise.preprocessing.correlation import CorrelatedFeatures
from foldwise.preprocessing.normalisation import SignatureInput, TotalSumScaler
from foldwise.tuning.fitted_search import FittedSearch

MIN_PROXY_CORRELATION = 0.7
_MAX_PROXIES = 5


@dataclass(frozen=True)
class Signature:
    base_learner: BaseLearner
    pipeline: FittedPipeline
    feature_schema: FeatureSchema
    fold_data: FoldData
    """The preprocessed markers of the training samples."""
    correlated_features: CorrelatedFeatures


def extract_signature(
    name: str, search: FittedSearch, base_learner: BaseLearner, table: Assay
) -> Signature:
    """Return `base_learner` with a pipeline and a schema, called `name`, of its markers only."""
    pipeline = search.pipelines[base_learner.pipeline_name]
    column_indices = np.arange(len(pipeline.output_indices))
    for selector in base_learner.transformers:
        assert isinstance(selector, ColumnSelector)
        column_indices = column_indices[selector.column_indices]
    marker_indices = pipeline.output_indices[column_indices]
    output_indices = np.arange(len(column_indices))
    total, transformers = _restrict_transformers(pipeline.transformers, column_indices)
    input_indices = (
        output_indices if total is None else np.append(output_indices, len(output_indices))
    )
    return Signature(
        replace(
            base_learner,
            pipeline_name=name,
            transformers=[],
            feature_importances=base_learner.feature_importances[column_indices],
        ),
        FittedPipeline(name, input_indices, [SignatureInput(total), *transformers], output_indices),
        _build_signature_schema(
            search.search_space.table_name, table, marker_indices, total is not None
        ),
        FoldData(
            search.fold_data.train.take(column_indices, axis=1),
            search.fold_data.test[:, : len(output_indices)],
        ),
        _find_marker_proxies(search.fold_data, column_indices, pipeline.output_indices),
    )


def _restrict_transformers(
    transformers: list[FittedTransformer], column_indices: Array
) -> tuple[float | None, list[FittedTransformer]]:
    """Return the target of any total-sum scaling, and the other transformers, restricted."""
    total, restricted = None, list[FittedTransformer]()
    for transformer in reversed(transformers):
        if isinstance(transformer, ColumnSelector):
            column_indices = transformer.column_indices[column_indices]
        elif isinstance(transformer, TotalSumScaler):
            total = transformer.total
        else:
            restricted_transformer = transformer.select_columns(column_indices)
            assert restricted_transformer, "a signature's transformers must not combine features"
            restricted.insert(0, restricted_transformer)
    return total, restricted


def _build_signature_schema(
    name: str, table: Assay, marker_indices: Array, has_depth: bool
) -> FeatureSchema:
    """Return the markers' schema. With `has_depth`, its medians are fractions of the depth."""
    values = table.values[:, marker_indices]
    if has_depth:
        depths = np.maximum(compute_row_sums(table.values), 1e-30)
        values = (values / depths[:, None]).astype(np.float32)
    marker_table = replace(table, values=values, features=table.features[marker_indices])
    schema = build_feature_schema(
        name,
        replace(marker_table, labels=table.display_names[marker_indices]),
        np.arange(len(marker_indices)),
    )
    if not has_depth:
        return schema
    sums = compute_row_sums(values[table.is_measured])
    percentiles = np.percentile(sums[sums > 0], [5, 50, 95]).tolist()
    return replace(
        schema, scale_profile=schema.scale_profile | {"share": percentiles}, has_depth=True
    )


def _find_marker_proxies(
    fold_data: FoldData, marker_columns: Array, feature_indices: Array
) -> CorrelatedFeatures:
    """Return the non-marker features most correlated with each marker."""
    norms = np.maximum(fold_data.std, 1e-30) * np.sqrt(len(fold_data.train))
    correlations = (
        fold_data.train[:, marker_columns].T
        @ fold_data.train
        / np.outer(norms[marker_columns], norms)
    )
    correlations[:, marker_columns] = 0
    closest = np.argsort(-np.abs(correlations), axis=1, kind="stable")[:, :_MAX_PROXIES]
    values = np.take_along_axis(correlations, closest, axis=1)
    marker_indices, ranks = np.nonzero(np.abs(values) >= MIN_PROXY_CORRELATION)
    proxy_indices = feature_indices[closest[marker_indices, ranks]]
    return CorrelatedFeatures(
        proxy_indices,
        feature_indices[marker_columns[marker_indices]],
        values[marker_indices, ranks],
    )
