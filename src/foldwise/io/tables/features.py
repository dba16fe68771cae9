"""Feature names: summary rows, duplicates, labels and lookup."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.io.names import find_duplicates, is_missing, normalize_name, to_alphanumeric
from foldwise.io.table import Table, assign_columns, build_findings, build_text_frame
from foldwise.io.text.cells import format_cell

SUMMARY_ROW = re.compile(
    r"(?i)(reads_)?unmapped|unintegrated|ungrouped|unclassified|unknown|unassigned(;__)*|uniref\d+_unknown"
    r"|(x?__)?(no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(grand )?total"
)
_COLLAPSE_RATIO = 3
"""The mean number of features per name from which duplicates are rejected, not averaged."""
_MIN_COLLAPSED_FEATURES = 6
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"(?i)\d\d?[-. ]+{_MONTH}t?(-\d+)?|{_MONTH}[- ]\d\d"
    r"|\d{4}-\d\d-\d\d( .*)?|\d\d?/\d\d?/\d{2,4}"
)
LABEL_COLUMN = re.compile(
    "label|(gene|hugo|prgene|externalgene|hgnc|feature)?(name|symbol)s?|genes"
)


@lru_cache(maxsize=2)
def _find_full_matches(pattern: re.Pattern[str], names: tuple[str, ...]) -> frozenset[str]:
    """Return the `names` that match `pattern`.

    Cached, as per-sample files often have the same names.
    """
    return frozenset(filter(pattern.fullmatch, names))


def move_summary_rows(table: Table, extra_names: Collection[str] = ()) -> Table:
    """Move rows such as UNMAPPED to the sheet.

    They describe the sample and can encode its batch.
    """
    names = _find_full_matches(SUMMARY_ROW, tuple(table.features)) | set(extra_names)
    summary_names = set(table.var.index[table.var.index.isin(names)])
    return move_to_sheet(table, summary_names).add_findings(
        build_findings("set-aside", summary_names, "summary row", "Moved {} to the sheet")
    )


def move_to_sheet(table: Table, names: Collection[str]) -> Table:
    """Return `table` with the features `names` moved to columns of `obs`."""
    if not names:
        return table
    is_moved = table.var.index.isin(names)
    # Converting through `str` gives the shortest float32 form: 0.1, not 0.10000000149.
    columns = {
        table.var.index[index]: [format_cell(float(str(value))) for value in table.values[:, index]]
        for index in np.flatnonzero(is_moved)
    }
    return replace(table, obs=assign_columns(table.obs, columns)).filter_features(~is_moved)


def aggregate_features(
    table: Table, keys: Sequence[str], aggregate: Callable[..., np.ndarray]
) -> Table:
    """Return one feature per distinct value of `keys`.

    `aggregate` maps (samples, members) to (samples,). Its input is sorted along the members, so the
    result does not depend on the order of the file.
    """
    indices_by_key: dict[str, list[int]] = {}
    for index, key in enumerate(keys):
        indices_by_key.setdefault(key, []).append(index)
    result = table.take(columns=[group[0] for group in indices_by_key.values()])
    for index, group in enumerate(indices_by_key.values()):
        if len(group) > 1:
            result.values[:, index] = aggregate(
                np.sort(table.values[:, group].astype(float), axis=1)
            )
    groups = list(indices_by_key.values())
    columns = {
        name: [min(cells[index] for index in group) for group in groups]
        for name, cells in ((name, table.var[name].tolist()) for name in table.var)
    }
    return replace(result, var=build_text_frame(indices_by_key, columns))


def _compute_nanmean(values: np.ndarray) -> np.ndarray:
    observed_counts = (~np.isnan(values)).sum(axis=1)
    return np.nansum(values, axis=1) / np.where(observed_counts, observed_counts, np.nan)


def deduplicate_features(table: Table) -> Table:
    """Make the feature names unique.

    Duplicates are averaged for every kind, so that a cohort of unspecified kind is processed like
    the study. A duplicated date such as `1-Mar` is dropped: it represents two genes that only row
    order distinguishes.
    """
    features = table.features
    duplicates = set(find_duplicates(features)) if table.var.index.has_duplicates else set()
    dates = set(_find_full_matches(_DATE, tuple(features)))
    unusable = (dates & duplicates) | {name for name in duplicates if is_missing(name)} | {""}
    is_usable = ~table.var.index.isin(unusable)
    unnamed_count = int(table.var.index[~is_usable].isin(unusable - dates).sum())
    table = table.filter_features(is_usable)
    if duplicates - unusable:
        _reject_collapsing_names(table)
        table = aggregate_features(table, table.features, _compute_nanmean)
    findings = []
    if unnamed_count:
        text = f"Dropped {unnamed_count:,} of the features for having no name."
        findings.append(Finding("features-left-out", "note", text))
    duplicate_noun = "repeated feature name"
    date_reason = "may have been converted to a date by Excel, as MARCH1 is"
    findings += build_findings(
        "feature-names", duplicates - unusable, duplicate_noun, "Averaged the values of {}"
    )
    findings += build_findings(
        "feature-names", dates - duplicates, "feature name", f"Kept {{}} that {date_reason}"
    )
    findings += build_findings(
        "features-left-out", dates & duplicates, duplicate_noun, f"Dropped {{}} that {date_reason}"
    )
    return table.add_findings(findings)


def _reject_collapsing_names(table: Table) -> None:
    """Reject names that label groups of features, such as a panel or the protein of peptides."""
    counts = Counter(table.features)
    [(name, max_count)] = counts.most_common(1)
    feature_count = len(table.var)
    has_few_names = feature_count >= max(_MIN_COLLAPSED_FEATURES, _COLLAPSE_RATIO * len(counts))
    has_dominant_name = max_count >= _MIN_COLLAPSED_FEATURES and 2 * max_count > feature_count
    if has_few_names or has_dominant_name:
        raise UserError(
            f"{table.path}: its {feature_count:,} features have only "
            f"{format_count(len(counts), 'distinct name')}; {max_count:,} are named '{name}'. Put "
            "a unique id for each feature in the first column or the header, or combine the "
            "features first."
        )


def assign_labels(table: Table, labels: Sequence[str] | None = None) -> Table:
    """Set `var["label"]` from `labels`, else from the file's label column, else from the id."""
    label_columns = [name for name in table.var if LABEL_COLUMN.fullmatch(to_alphanumeric(name))]
    resolved_labels = table.features
    if label_columns:
        resolved_labels = _fill_missing_labels(
            table.var["label" if "label" in label_columns else label_columns[0]], resolved_labels
        )
    if labels is not None:
        resolved_labels = _fill_missing_labels(labels, resolved_labels)
    return replace(table, var=assign_columns(table.var, {"label": resolved_labels}))


def _fill_missing_labels(names: Iterable[str], fallbacks: list[str]) -> list[str]:
    pairs = zip(names, fallbacks, strict=True)
    return [fallback if is_missing(name) else name for name, fallback in pairs]


def match_feature_names(var: pd.DataFrame, names: Iterable[str]) -> dict[str, set[str]]:
    """Return the feature ids that each of `names` matches, omitting a name that matches none.

    A name matches by id, else by label or last lineage element.
    """
    names = list(names)
    matches = {name: {name} for name in names if name in var.index}
    if unmatched_names := [name for name in names if name not in matches]:
        ids_by_alias: dict[str, set[str]] = {}
        for id, label in zip(var.index, var["label"], strict=True):
            for alias in {id, label, re.split(r"[|;]\s*(?=[a-z]_)", id)[-1]}:
                ids_by_alias.setdefault(normalize_name(alias), set()).add(id)
        for name in unmatched_names:
            if ids := ids_by_alias.get(normalize_name(name)):
                matches[name] = ids
    return matches
