"""Detect new samples that a model was trained on or adapted to."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.data.checks.duplicates import hash_rows, is_distinctive
from foldwise.inference.cohorts.alignment import FeatureAlignment
from foldwise.inference.model import Model


def compute_sample_hashes(alignment: FeatureAlignment, schema_names: Sequence[str]) -> Array:
    """Return a hash per sample that identifies it without revealing its id or values.

    It covers the id and the sample's values in the first of `schema_names` that it has.
    """
    ids = alignment.samples.design.ids
    hashes = np.full(len(ids), "", object)
    for name in reversed(schema_names):
        row_indices = np.flatnonzero(alignment.samples.assays[name].is_measured)
        row_hashes = hash_rows(alignment.get_listed_values(name))
        for row, row_hash in zip(row_indices, row_hashes, strict=True):
            hashes[row] = hashlib.sha256(ids[row].encode() + row_hash).hexdigest()[:16]
    return hashes


def find_training_samples(
    training_path: Path, model: Model, alignment: FeatureAlignment, schema_names: Iterable[str]
) -> Array:
    """Return a mask of the samples in the dataset.h5ad at `training_path`.

    A sample matches by id, or by its values in any of `schema_names`.
    """
    import anndata

    from foldwise.io.join.assays import split_tables

    training = anndata.read_h5ad(training_path)
    tables = split_tables(training)
    is_in_training = np.isin(alignment.samples.design.ids, list(training.obs_names))
    for name in schema_names:
        schema = model.feature_schemas[name]
        table = tables.get(schema.table)
        if table is None or not set(schema.features) <= set(table.var_names):
            raise UserError(
                f"{training_path}: is not the data that this model was trained on. Move it out of "
                "the model's directory."
            )
        training_columns = table.var_names.get_indexer(schema.features)
        is_listed = alignment.column_indices[name] >= 0
        x = get_matrix(table).take(training_columns[is_listed], axis=1)
        row_by_hash = {row_hash: row for row, row_hash in enumerate(hash_rows(x))}
        new_hashes = hash_rows(alignment.get_listed_values(name).astype(np.float32, copy=False))
        is_in_training[alignment.samples.assays[name].is_measured] |= [
            row_hash in row_by_hash and is_distinctive(x, row_by_hash[row_hash])
            for row_hash in new_hashes
        ]
    return is_in_training


def check_shared_groups(model: Model, groups: Array) -> list[Finding]:
    """Return a warning if one of `groups` is also the name of a training group.

    Those samples are not excluded, because cohorts may number their subjects independently.
    """
    from foldwise.io.sheets.labels import normalize_label

    training_keys = set(map(normalize_label, model.training_groups))
    named_groups = (group for group in set(groups) if not group.startswith("\t"))
    shared_groups = sorted(
        group for group in named_groups if normalize_label(group) in training_keys
    )
    if not shared_groups:
        return []
    text = (
        f"The training set has {format_count(len(shared_groups), 'group')} of the same name. If "
        "they are the same subjects, this cohort is not an independent test set."
    )
    return [Finding("groups-in-training", "warning", text, shared_groups)]


def validate_not_in_training(
    training_path: Path, model: Model, alignment: FeatureAlignment
) -> None:
    """Raise if a labelled sample is in the training set.

    Labelled samples calibrate and test an adapted model, so they must be independent of it.
    """
    samples = alignment.samples
    if not samples.outcome.is_labelled.any():
        return
    primary_schemas = model.get_omics_schema_names(model.primary_model)
    schema_names = [name for name in primary_schemas if name in samples.assays]
    is_in_training = find_training_samples(training_path, model, alignment, schema_names)
    if training_ids := samples.design.ids[is_in_training & samples.outcome.is_labelled].tolist():
        raise UserError(
            f"{format_examples(training_ids)} are in the training set, by id or by values, and "
            "would make the adapted model overconfident. Remove their labels or, if they are "
            "different samples, change their ids."
        )
