"""Select and order the features and samples of a study or a cohort."""

from collections.abc import Mapping, Sequence

import numpy as np

from foldwise.config.data import FeatureFile, SourceSection
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples, suggest_name
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.io.join.feature_lists import check_unmatched_names, list_names
from foldwise.io.names import match_name
from foldwise.io.table import Table, build_findings
from foldwise.io.tables.features import match_feature_names
from foldwise.io.tables.values import compute_depths


def select_features(
    table: Table,
    sources: Sequence[SourceSection],
    renamed: Mapping[str, str],
    allowed_ids: set[str],
) -> tuple[Table, list[str] | None]:
    """Apply `features.drop` and `features.keep`, and keep only `allowed_ids`.

    Returns the table and, for compositional data, the features to keep only after normalisation.
    """
    dropped_ids, keep_ids, findings = set[str](), set[str](), list[Finding]()
    for source in sources:
        for key, ids in (("drop", dropped_ids), ("keep", keep_ids)):
            source_ids, source_findings = _resolve_list(table, source, key, renamed)
            ids |= source_ids
            findings += [finding for finding in source_findings if finding not in findings]
    remaining_ids = set(table.features) - dropped_ids
    listed_ids = keep_ids - dropped_ids if keep_ids else remaining_ids
    if not listed_ids:
        raise UserError("data.features.drop: removes every feature. List fewer features.")
    selected_ids = listed_ids & allowed_ids
    if not selected_ids:
        raise UserError(
            "data.features: `mapping` or `shared` excludes every feature that `keep` and `drop` "
            f"leave, such as {format_examples(sorted(listed_ids), 3)}."
        )
    template = "Dropped {} by `features.drop`"
    findings += build_findings("features-left-out", dropped_ids, "feature", template)
    table = table.add_findings(findings)
    if table.kind not in COMPOSITIONAL_KINDS:
        return table.filter_features(table.var.index.isin(selected_ids)), None
    table = table.filter_features(table.var.index.isin(remaining_ids))
    return table, sorted(selected_ids) if keep_ids or selected_ids != remaining_ids else None


def _resolve_list(
    table: Table, source: SourceSection, key: str, renamed: Mapping[str, str]
) -> tuple[set[str], list[Finding]]:
    """Return the ids that `source` lists under `features.<key>`, and findings about its file."""
    feature_list, full_key = getattr(source.features, key), f"data.features.{key}"
    names = [
        renamed.get(name, name) for name in list_names(feature_list, source.encoding, table.var)
    ]
    matches = match_feature_names(table.var, names)
    unmatched_names = [name for name in names if name not in matches]
    if key == "drop":  # a column that was moved to the sheet is already dropped
        unmatched_names = [name for name in unmatched_names if not match_name(name, table.obs)]
    findings = []
    if isinstance(feature_list, FeatureFile):
        path = feature_list.file
        findings = check_unmatched_names(path, names, unmatched_names, full_key, table.var)
    elif unmatched_names:
        hint = suggest_name(unmatched_names[0], table.var["label"].iloc[:50_000])
        raise UserError(f"{full_key}: '{unmatched_names[0]}' is not a feature of the table. {hint}")
    return set().union(*matches.values()), findings


def flag_unusable_samples(table: Table, min_depth: Array | float) -> dict[str, Array]:
    """Return masks of the empty and the shallow samples, keyed by a reason for messages."""
    sums, has_values = compute_depths(table)
    rank_suffix = f" at rank {table.rank}" if table.rank not in (None, "all") else ""
    return {
        f"with only zeros or missing values{rank_suffix}": ~has_values,
        "with a sum below `min_depth`": has_values & (sums < min_depth),
    }


def sort_rows_by_id(table: Table, mask: Array) -> Array:
    """Return the indices of the rows in `mask`, sorted by sample id."""
    return np.array(sorted(np.flatnonzero(mask), key=table.samples.__getitem__), int)


def sort_features_by_id(table: Table) -> list[int]:
    """Return the column indices sorted by feature id."""
    return sorted(range(len(table.var)), key=table.features.__getitem__)
