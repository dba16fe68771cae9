"""Match the features of new samples to a model's feature schemas."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.names import prefix_errors
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UnscorableError, UserError, format_examples
from foldwise.data.samples import Assay, Samples
from foldwise.inference.cohorts.requirements import list_assays
from foldwise.inference.model import Model
from foldwise.io.join.feature_mapping import (
    FeatureMapping,
    combine_columns,
    describe_mapping,
    group_columns,
    resolve_mapping,
)
from foldwise.io.join.feature_matching import match_features


@dataclass(frozen=True)
class FeatureAlignment:
    """New samples in the columns of a model's feature schemas.

    Adaptation does not change a model's features, so an adapted model uses the same alignment.
    All dictionaries are keyed by schema name.
    """

    source: Samples
    """The samples as read and then mapped, with assays keyed by table name."""
    samples: Samples
    """One assay per schema. Absent features are zero."""
    column_indices: dict[str, Array]
    """Each feature's column in its source table, or -1 if it is absent."""
    findings: dict[str, list[Finding]]
    errors: dict[str, str]
    """Why an optional schema could not be aligned."""
    mappings: dict[str, FeatureMapping]
    """By table name, the mapping that renamed its features."""

    def get_listed_values(self, schema_name: str) -> Array:
        """Return the values that the source table provided: measured samples × listed features."""
        listed_indices = np.flatnonzero(self.column_indices[schema_name] >= 0)
        return self.samples.assays[schema_name].measured_values[:, listed_indices]


def align_features(
    model: Model, model_names: Sequence[str], samples: Samples, mapping: Mapping[str, str]
) -> FeatureAlignment:
    """Align `samples` to every schema that one of `model_names` reads.

    `mapping` renames features of `samples`. If it is empty, the model's own does, where it applies.
    Only a table required by the first model raises.
    """
    first_model = model_names[0]
    required_schemas = model.get_omics_schema_names(first_model)
    if not any(model.feature_schemas[name].table in samples.assays for name in required_schemas):
        raise UnscorableError(
            f"The model '{first_model}' reads {format_examples(list_assays(model, first_model))}, "
            "which is not among the input tables."
        )
    used_schemas = {name for used in model_names for name in model.get_omics_schema_names(used)}
    samples, mappings, mapping_findings = _map_tables(model, samples, mapping)
    assays, column_indices, findings = {}, {}, {}
    errors: dict[str, str] = {}
    for name, schema in model.feature_schemas.items():
        if name not in used_schemas or schema.table not in samples.assays:
            continue
        table = samples.assays[schema.table]
        with collect_errors(model, first_model, name, errors):
            if not table.is_measured.any() or not len(table.features):
                raise UserError("The table has no samples, or no numeric column.")
            new_names = set(mappings.get(schema.table, {}).values())
            indices, match_findings = match_features(
                schema.features, table.features.tolist(), new_names, schema.labels
            )
            findings[name] = [*mapping_findings.get(schema.table, ()), *match_findings]
            values = table.values.take(np.maximum(indices, 0), axis=1)
            values[:, indices < 0] = 0
            features = np.array(schema.features, object)
            assays[name] = Assay(values, features, schema.kind, measured_mask=table.measured_mask)
            column_indices[name] = indices
    aligned = replace(samples, assays=assays)
    return FeatureAlignment(samples, aligned, column_indices, findings, errors, mappings)


def _map_tables(
    model: Model, samples: Samples, mapping: Mapping[str, str]
) -> tuple[Samples, dict[str, FeatureMapping], dict[str, list[Finding]]]:
    """Return `samples` with renamed features and, by table, the mapping used and its note."""
    assays, mappings, findings = dict(samples.assays), {}, {}
    for name, table in samples.assays.items():
        table_mapping = dict(mapping or model.feature_mappings.get(name, {}))
        feature_ids = table.features.tolist()
        renamings = resolve_mapping(feature_ids, table_mapping, is_inherited=not mapping)
        if not renamings:
            continue
        indices_by_name = group_columns(feature_ids, renamings)
        assays[name] = replace(
            table,
            values=combine_columns(table.values, list(indices_by_name.values()), table.kind),
            features=np.array(list(indices_by_name), object),
        )
        mappings[name], findings[name] = table_mapping, [describe_mapping(renamings, table.kind)]
    return replace(samples, assays=assays), mappings, findings


@contextmanager
def collect_errors(
    model: Model, model_name: str, schema_name: str, errors: dict[str, str]
) -> Iterator[None]:
    """Store a `UserError` in `errors`, or raise it if `model_name` requires `schema_name`."""
    try:
        with prefix_errors(model.feature_schemas[schema_name].table):
            yield
    except UserError as error:
        if schema_name in model.get_omics_schema_names(model_name):
            raise
        errors[schema_name] = str(error)
