"""Construction of feature schemas from the training samples."""

from collections.abc import Mapping

import numpy as np

from foldwise.core import scale_profile
from foldwise.core.arrays import Array, iter_chunks
from foldwise.data.samples import SHEET_KIND, Assay, Samples
from foldwise.inference.components import FeatureSchema, FittedPipeline
from foldwise.preprocessing.aggregates import compute_smoothed_medians


def build_feature_schemas(
    samples: Samples, pipelines: Mapping[str, FittedPipeline]
) -> tuple[dict[str, FeatureSchema], dict[str, FittedPipeline]]:
    """Return each table's feature schema, and `pipelines` reindexed to those schemas."""
    inputs: dict[str, list[Array]] = {}
    for pipeline in pipelines.values():
        inputs.setdefault(pipeline.schema_name, []).append(pipeline.input_indices)
    feature_indices = {
        name: np.unique(np.concatenate(index_arrays)) for name, index_arrays in inputs.items()
    }
    schemas = {
        name: build_feature_schema(name, samples.assays[name], indices)
        for name, indices in feature_indices.items()
    }
    reindexed = {
        name: pipeline.reindex(feature_indices[pipeline.schema_name])
        for name, pipeline in pipelines.items()
    }
    return schemas, reindexed


def build_feature_schema(table_name: str, assay: Assay, feature_indices: Array) -> FeatureSchema:
    """Return the schema of the columns `feature_indices` of `assay`."""
    features = assay.features[feature_indices].tolist()
    if assay.kind == SHEET_KIND:
        return FeatureSchema(SHEET_KIND, features, np.zeros(0), np.zeros(0), {}, table_name)
    values = assay.measured_values
    medians, prevalence = [], []
    for chunk in iter_chunks(len(feature_indices), len(values)):
        x = values[:, feature_indices[chunk]]
        prevalence.append((np.abs(x) > 0).mean(axis=0, dtype=np.float32))
        if assay.kind == "intensity":
            x = np.fmax(x, 0)  # a missing intensity is below the limit of detection
        medians.append(compute_smoothed_medians(x))
    labels = assay.display_names[feature_indices].tolist()
    return FeatureSchema(
        assay.kind,
        features,
        np.concatenate(medians),
        np.concatenate(prevalence),
        scale_profile.compute_scale_profile(values, feature_indices, assay.kind),
        table_name,
        labels if labels != features else [],
    )
