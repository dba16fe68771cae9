"""The scores of fixed comparators: a sheet column, or a weighted sum of features."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from foldwise.config.comparators import ComparatorSection
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array, compute_row_sums
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.io.join.feature_matching import match_features
from foldwise.io.names import index_by_unique_key
from foldwise.io.sheets.labels import normalize_label
from foldwise.io.sheets.missing_codes import validate_no_missing_codes
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.weights import FeatureWeights

MIN_WEIGHT_COVERAGE = 0.5
"""Of the absolute weights, the fraction that a table must have to be scored."""
_DEFAULT_TRANSFORMS = {
    "continuous": "none",
    "counts": "log2_cpm",
    "intensity": "log2",
    "abundance": "fraction",
}
_TRANSFORM_DESCRIPTIONS = {
    "log2": "log2(value + 1)",
    "log2_cpm": "log2(counts per million + 1)",
    "fraction": "fractions of each sample's total",
}


def read_column_scores(sheet: SheetReader, section: ComparatorSection, key: str) -> Array:
    """Return the numbers in `section.column`, or the index of each cell in `section.levels`."""
    assert section.column
    column = section.column
    if section.levels:
        ranks = {normalize_label(level): rank for rank, level in enumerate(section.levels)}
        cells = sheet.read_text(column, key)
        unlisted = [
            cell for cell in sorted(set(cells) - {""}) if normalize_label(cell) not in ranks
        ]
        if unlisted:
            raise UserError(
                f"{key}.levels: lacks {format_examples(unlisted)}, which '{column}' has. Add each "
                "at its rank, or list it in `missing_values`."
            )
        return np.array([ranks[normalize_label(cell)] if cell else np.nan for cell in cells], float)
    expected = f"a score, or text whose order is in `{key}.levels`"
    scores = sheet.require_quantity(column, key, expected).values
    if not sheet.is_verified(column):
        validate_no_missing_codes(scores, f"{key}: '{column}'")
    return scores


def find_weighted_features(table: AnnData, names: Sequence[str]) -> Array:
    """Return the column of `table` with each of `names` as its id or label, or -1."""
    columns, _ = match_features(names, list(table.var_names), ())
    if "label" in table.var:
        column_by_label = index_by_unique_key(range(table.n_vars), list(table.var["label"]))
        for index in np.flatnonzero(columns < 0).tolist():
            columns[index] = column_by_label.get(names[index], -1)
    return columns


def compute_weight_coverage(weights: FeatureWeights, columns: Array) -> float:
    return float(np.average(columns >= 0, weights=np.abs(weights.weights)))


def compute_weighted_scores(
    table: AnnData, weights: FeatureWeights, columns: Array, transform: str | None, name: str
) -> tuple[Array, list[Finding]]:
    """Return the weighted sum of `columns` for each row of `table`, and the findings of `name`.

    An absent feature is omitted, and a missing value takes its feature's median in `table`.
    """
    is_present, findings = columns >= 0, []
    if not is_present.all():
        text = (
            f"The table has {compute_weight_coverage(weights, columns):.0%} of the absolute "
            f"weights of the comparator '{name}', which may weaken it. It lacks "
            f"{format_count(int((~is_present).sum()), 'feature')}"
        )
        absent_names = [weights.features[index] for index in np.flatnonzero(~is_present)]
        findings.append(Finding("comparator-incomplete", "warning", text, absent_names))
    applied_transform = transform or _DEFAULT_TRANSFORMS[str(table.uns["kind"])]
    if not transform and applied_transform != "none":
        text = (
            f"The weights of the comparator '{name}' were applied to "
            f"{_TRANSFORM_DESCRIPTIONS[applied_transform]}. If they were published for another "
            "scale, set its `transform`."
        )
        findings.append(Finding("comparator-transformed", "note", text))
    values = _transform_values(get_matrix(table), columns[is_present], applied_transform, name)
    is_missing = np.isnan(values)
    medians = np.ma.median(np.ma.masked_array(values, is_missing), axis=0).filled(0)
    scores = np.where(is_missing, medians, values) @ weights.weights[is_present] + weights.intercept
    return np.where(is_missing.all(axis=1), np.nan, scores), findings


def _transform_values(x: Array, columns: Array, transform: str, name: str) -> Array:
    values = x[:, columns].astype(np.float64)
    if transform == "none":
        return values
    if (values < 0).any():
        raise UserError(
            f"comparators.{name}.transform: {transform} needs values of at least 0, but the table "
            "has negative ones. Set `transform: none`."
        )
    if transform == "log2":
        return np.log2(values + 1)
    totals = compute_row_sums(x)
    fractions = values / np.where(totals > 0, totals, np.nan)[:, None]
    return fractions if transform == "fraction" else np.log2(1e6 * fractions + 1)
