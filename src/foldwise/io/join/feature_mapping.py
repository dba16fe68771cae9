"""Rename features by a mapping, which may be many to one. Prediction imports it, so only numpy."""

from collections.abc import Mapping, Sequence

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import format_count
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.io.join.feature_matching import match_features

type FeatureMapping = dict[str, str]
"""The study's feature name for each of a table's names."""


def resolve_mapping(
    feature_ids: Sequence[str], mapping: Mapping[str, str], is_inherited: bool = False
) -> FeatureMapping:
    """Return the new name of each of `feature_ids` that `mapping` lists.

    An inherited mapping was written for another table. It does not apply, and the result is empty,
    if more of `feature_ids` are among its new names than among its old ones.
    """
    if not mapping:
        return {}
    distinct_ids, old_names = list(dict.fromkeys(feature_ids)), list(mapping)
    column_indices, _ = match_features(old_names, distinct_ids, ())
    renamings = {
        distinct_ids[column]: mapping[name]
        for name, column in zip(old_names, column_indices.tolist(), strict=True)
        if column >= 0
    }
    if is_inherited and len(renamings) < len(set(mapping.values()).intersection(distinct_ids)):
        return {}
    return renamings


def group_columns(feature_ids: Sequence[str], renamings: Mapping[str, str]) -> dict[str, list[int]]:
    """Return the column indices of each name after `renamings`. Other features keep their ids."""
    indices_by_name: dict[str, list[int]] = {}
    for index, feature_id in enumerate(feature_ids):
        indices_by_name.setdefault(renamings.get(feature_id, feature_id), []).append(index)
    return indices_by_name


def combine_columns(values: Array, column_groups: Sequence[list[int]], kind: str | None) -> Array:
    """Return one column of `values` per group of column indices.

    Counts and abundances are parts of a total, so they are summed, and a missing part makes the
    sum missing. Other values measure one quantity repeatedly, so the observed ones are averaged.
    """
    combined = values.take([group[0] for group in column_groups], axis=1)
    for index, group in enumerate(column_groups):
        if len(group) == 1:
            continue
        # Sorted, so that rounding does not depend on the order of the file.
        members = np.sort(values[:, group].astype(np.float64), axis=1)
        if kind in COMPOSITIONAL_KINDS:
            combined[:, index] = members.sum(axis=1)
        else:
            observed_counts = (~np.isnan(members)).sum(axis=1)
            divisors = np.where(observed_counts, observed_counts, np.nan)
            combined[:, index] = np.nansum(members, axis=1) / divisors
    return combined


def describe_mapping(renamings: Mapping[str, str], kind: str | None) -> Finding:
    """Return the note that says how `renamings` changed a table of `kind`."""
    name_count = len(set(renamings.values()))
    text = f"Mapped {format_count(len(renamings), 'feature')} to {format_count(name_count, 'name')}"
    if name_count < len(renamings):
        verb = "summed" if kind in COMPOSITIONAL_KINDS else "averaged"
        text += f", and {verb} those with the same name"
    return Finding("feature-names", "note", f"{text}.")
