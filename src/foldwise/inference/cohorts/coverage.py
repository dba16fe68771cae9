"""Coverage: the fraction of a model's feature importance for which a sample has values."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.findings import Finding, Level
from foldwise.core.messages import UnscorableError, format_count, format_examples
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.inference.components import FeatureSchema

MIN_COVERAGE = 0.5
_SMALL_TABLE_SAMPLES = 10
_MAX_COVERAGE_LOSS = 0.2
"""A larger loss to absent features or missing values is a warning, not a note."""


@dataclass(frozen=True)
class Coverage:
    """The coverage of one model by one table."""

    importances: Array
    """Feature importances that sum to 1, shape (features,)."""
    absent_fraction: float
    """The importance of the features that the table does not list."""
    missing_fractions: Array
    """The importance of the listed features with missing values, shape (samples,)."""
    is_insufficient: Array
    """Marks samples whose coverage is too low for a meaningful prediction."""

    @property
    def by_sample(self) -> Array:
        return np.maximum(1 - self.absent_fraction - self.missing_fractions, 0)

    @property
    def mean(self) -> float:
        return float(self.by_sample.mean())


def compute_coverage(
    schema: FeatureSchema, importances: Array, x: Array, is_listed: Array, min_coverage: float
) -> Coverage:
    """Return the coverage of `x`, which has the columns of `schema` and zeros where not listed."""
    if not importances.any():
        importances = np.full(len(is_listed), 1 / len(is_listed))
    absent_fraction = float(importances @ ~is_listed)
    missing_fractions = np.concatenate(
        [np.isnan(x[rows]) @ importances for rows in iter_chunks(*x.shape)]
    )
    if schema.kind == "abundance":
        # An unlisted taxon is a measured zero, not a missing value.
        is_insufficient = 1 - missing_fractions < min_coverage
    elif schema.kind == "intensity":
        detected_fractions = np.concatenate(
            [(x[rows] > 0) @ importances for rows in iter_chunks(*x.shape)]
        )
        threshold = compute_detection_threshold(schema, importances, min_coverage)
        is_insufficient = detected_fractions < threshold - 1e-9
    else:
        is_insufficient = 1 - absent_fraction - missing_fractions < min_coverage
    return Coverage(importances, absent_fraction, missing_fractions, is_insufficient)


def compute_detection_threshold(
    schema: FeatureSchema, importances: Array, min_coverage: float
) -> float:
    """Return `min_coverage` of the training samples' mean detected importance, or a lower bound.

    An intensity is often missing because it is below the limit of detection. That is informative,
    and may be what distinguishes a class, so three standard deviations below the mean suffice too.
    """
    detection_rates = schema.prevalence.astype(np.float64)
    variance = importances**2 @ (detection_rates * (1 - detection_rates))
    mean = importances @ detection_rates
    return float(min(min_coverage * mean, mean - 3 * np.sqrt(variance)))


def _compute_listed_fraction(schema: FeatureSchema, coverage: Coverage, is_listed: Array) -> float:
    """Return the importance that the table lists, relative to what a table of its size should list.

    A table of taxa lists only those that occur in its samples.
    """
    if schema.kind != "abundance":
        return 1 - coverage.absent_fraction
    sample_count = len(coverage.missing_fractions)
    expected = 1 - (1 - schema.prevalence.astype(np.float64)) ** sample_count
    # A few samples need not contain any particular marker, or have the average richness.
    if sample_count < _SMALL_TABLE_SAMPLES:
        actual_amount = 2 * is_listed.sum()
        expected_amount = expected.sum()
    else:
        actual_amount = 1 - coverage.absent_fraction
        expected_amount = coverage.importances @ expected
    # An adapted model expects none of the taxa that its site's reference never had.
    return float(actual_amount / expected_amount) if expected_amount else 1.0


def check_absent_features(
    schema: FeatureSchema,
    coverage: Coverage,
    is_listed: Array,
    table_features: Array,
    min_coverage: float,
) -> list[Finding]:
    """Return a finding if the table lacks features, or raise below `min_coverage`."""
    absent = _sort_by_importance(schema, coverage, ~is_listed)
    if not is_listed.any() or _compute_listed_fraction(schema, coverage, is_listed) < min_coverage:
        raise UnscorableError(
            f"The table has {is_listed.sum():,} of the model's {len(is_listed):,} features, with "
            f"{max(1 - coverage.absent_fraction, 0):.0%} of the feature importance; the coverage "
            f"is too low. It lacks {format_examples(absent, 3)}, and has names such as "
            f"{format_examples(table_features[:3])}. Use the same identifiers and rank as in "
            "training, or give a mapping table."
        )
    # A count or abundance with zero importance still contributes to the sample's depth.
    if not absent or (coverage.absent_fraction == 0 and schema.kind not in COMPOSITIONAL_KINDS):
        return []
    treatment = "count as zero" if schema.kind == "abundance" else "take their training medians"
    text = (
        f"The model has {format_count(len(absent), 'feature')} absent from the table, with "
        f"{coverage.absent_fraction:.1%} of the feature importance. Absent features {treatment}."
    )
    level: Level = "warning" if coverage.absent_fraction > _MAX_COVERAGE_LOSS else "note"
    return [Finding("features-absent", level, text, absent)]


def check_missing_values(
    schema: FeatureSchema, coverage: Coverage, x: Array, ids: list[str], min_coverage: float
) -> list[Finding]:
    """Return findings for missing values, or raise if no sample reaches `min_coverage`."""
    has_missing = np.isnan(x).any(axis=0) & (coverage.importances > 0)
    incomplete_features = _sort_by_importance(schema, coverage, has_missing)
    if coverage.is_insufficient.all() and coverage.by_sample.max() < min_coverage:
        raise UnscorableError(
            f"No sample has values for {min_coverage:.0%} of the feature importance; the coverage "
            f"is too low. Values are missing for {format_examples(incomplete_features, 3)}. Fill "
            "them in, or lower `--min-coverage`."
        )
    findings, missing_fraction = [], float(coverage.missing_fractions.mean())
    if missing_fraction > 0:
        expected_fraction = 0.0
        if schema.kind == "intensity":
            expected_fraction = 1 - coverage.importances @ schema.prevalence
        is_excessive = missing_fraction > expected_fraction + _MAX_COVERAGE_LOSS
        level: Level = "warning" if is_excessive else "note"
        text = (
            f"Missing values account for {missing_fraction:.1%} of the feature importance in the "
            "average sample, and are imputed as in training."
        )
        findings.append(Finding("values-missing", level, text, incomplete_features))
    if coverage.is_insufficient.any():
        low_coverage_ids = [ids[row] for row in np.flatnonzero(coverage.is_insufficient)]
        text = (
            f"Coverage is too low in {format_count(len(low_coverage_ids), 'sample')}, whose "
            "predictions are uninformative and are flagged as outliers."
        )
        findings.append(Finding("low-coverage", "warning", text, low_coverage_ids))
    return findings


def _sort_by_importance(schema: FeatureSchema, coverage: Coverage, is_selected: Array) -> list[str]:
    """Return the features marked by `is_selected`, most important first."""
    order = np.argsort(-coverage.importances, kind="stable")
    return [schema.features[index] for index in order[is_selected[order]]]
