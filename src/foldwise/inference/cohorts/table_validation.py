"""Check the coverage and scale of aligned samples for a model, and impute absent features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.names import is_signature_name
from foldwise.core import scale_profile
from foldwise.core.arrays import Array, compute_row_sums, scatter_rows
from foldwise.core.extreme_values import check_extreme_values
from foldwise.core.findings import Finding
from foldwise.core.messages import UnscorableError
from foldwise.data.samples import Assay, Samples
from foldwise.inference.cohorts.alignment import FeatureAlignment, collect_errors
from foldwise.inference.cohorts.coverage import (
    check_absent_features,
    check_missing_values,
    compute_coverage,
)
from foldwise.inference.cohorts.depth import compute_depths
from foldwise.inference.components import FeatureSchema
from foldwise.inference.model import Model
from foldwise.io.join.feature_matching import check_databases

TABLE_DESCRIPTIONS = ("the training table", "the new table")
MIN_MATCHED_ABUNDANCE = 0.2


@dataclass(frozen=True)
class TableReport:
    """The result of the checks of one aligned table. Masks have one entry per sample."""

    mean_coverage: dict[str, float]
    """By model name."""
    has_low_coverage: dict[str, Array]
    """By model name."""
    is_unrecognized: Array
    """Marks samples that are empty, or consist mostly of taxa absent from the training data."""
    findings: list[Finding]
    scale_mismatch: str
    """A description of how the scale differs from the training data's; empty if it does not."""

    def find_unusable_rows(self, model_name: str) -> Array:
        """Return a mask of the samples that have the table, but too few values for `model_name`."""
        return self.is_unrecognized | self.has_low_coverage[model_name]


@dataclass(frozen=True)
class ValidatedSamples:
    """Samples that are ready for `predict_aligned`. Dictionaries are keyed by schema name."""

    samples: Samples
    reports: dict[str, TableReport]
    errors: dict[str, str]
    """Why an optional schema was dropped."""

    def build_error_findings(self, model: Model) -> list[Finding]:
        return [
            Finding("features-absent", "note", f"'{name}' cannot be scored. {self.errors[name]}")
            for name in model.feature_schemas
            if name in self.errors
        ]


def validate_tables(
    model: Model, model_names: Sequence[str], alignment: FeatureAlignment, min_coverage: float
) -> ValidatedSamples:
    """Check each table that one of `model_names` reads, and drop optional ones that fail.

    Errors and findings refer to the first model that reads the table. A scale mismatch is only
    recorded, because adaptation can correct it; see `reject_scale_mismatches`.
    """
    assays, reports = {}, {}
    errors: dict[str, str] = {}
    for schema_name in model.feature_schemas:
        dependent_models = [
            name for name in model_names if schema_name in model.get_omics_schema_names(name)
        ]
        if not dependent_models:
            continue
        if schema_name in alignment.errors:
            errors[schema_name] = alignment.errors[schema_name]
        elif schema_name in alignment.samples.assays:
            with collect_errors(model, model_names[0], schema_name, errors):
                assays[schema_name], reports[schema_name] = _validate_table(
                    model, dependent_models, schema_name, alignment, min_coverage
                )
    return ValidatedSamples(replace(alignment.samples, assays=assays), reports, errors)


def reject_scale_mismatches(
    model: Model, model_name: str, validated: ValidatedSamples
) -> ValidatedSamples:
    """Drop the tables that are not on the training scale, or raise if `model_name` needs one."""
    errors = dict(validated.errors)
    for schema_name, report in validated.reports.items():
        with collect_errors(model, model_name, schema_name, errors):
            if report.scale_mismatch:
                raise UnscorableError(
                    f"{report.scale_mismatch} Convert it to the training scale, or use "
                    "`foldwise adapt`."
                )
    reports = {name: report for name, report in validated.reports.items() if name not in errors}
    assays = {name: assay for name, assay in validated.samples.assays.items() if name not in errors}
    return ValidatedSamples(replace(validated.samples, assays=assays), reports, errors)


def _validate_table(
    model: Model,
    model_names: Sequence[str],
    schema_name: str,
    alignment: FeatureAlignment,
    min_coverage: float,
) -> tuple[Assay, TableReport]:
    """Return the imputed assay of `schema_name`, with its depth column if any, and its report."""
    schema, assay = model.feature_schemas[schema_name], alignment.samples.assays[schema_name]
    source = alignment.source.assays[schema.table]
    column_indices = alignment.column_indices[schema_name]
    is_listed = column_indices >= 0
    row_indices = np.flatnonzero(assay.is_measured)
    x, ids = assay.measured_values, alignment.samples.design.ids[row_indices].tolist()

    coverages = {}
    for name in model_names:
        importances = model.compute_feature_importances(name, schema_name)
        coverages[name] = compute_coverage(schema, importances, x, is_listed, min_coverage)
    coverage = coverages[model_names[0]]
    findings = [
        *alignment.findings[schema_name],
        *check_absent_features(schema, coverage, is_listed, source.features, min_coverage),
        *check_missing_values(schema, coverage, x, ids, min_coverage),
        *check_databases([model.get_read_options(schema.table).get("database"), source.database]),
    ]

    if schema.has_depth:
        depths, depth_findings = compute_depths(schema, alignment.source, column_indices)
        findings += depth_findings
        is_unrecognized = ~(depths > 0)
        x = np.column_stack([x, depths])
        assay = replace(assay, features=np.array(schema.input_columns, object))
    else:
        magnitude = _estimate_typical_magnitude(schema, x)
        findings += check_extreme_values(x, ids, schema.features, magnitude)
        is_unrecognized = _find_unrecognized_rows(schema, x, is_listed, source)

    if not is_listed.all():
        x = x.copy()  # another model may reuse the alignment, with other medians
        schema.impute_absent_features(x, is_listed, model.pipelines[schema_name])

    scale_mismatch = ""
    if not schema.has_depth:
        scale_mismatch, scale_findings = _check_scale(schema_name, schema, x, is_listed)
        findings += scale_findings

    def expand_rows(values: Array) -> Array:
        return scatter_rows(len(alignment.samples), row_indices, values)

    report = TableReport(
        {name: coverages[name].mean for name in model_names},
        {name: expand_rows(coverages[name].is_insufficient) for name in model_names},
        expand_rows(is_unrecognized),
        findings,
        scale_mismatch,
    )
    return replace(assay, values=expand_rows(x), kind=schema.kind), report


def _check_scale(
    schema_name: str, schema: FeatureSchema, x: Array, is_listed: Array
) -> tuple[str, list[Finding]]:
    """Return how the scale of `x` differs from training's, or "", and log base findings."""
    all_columns = np.arange(x.shape[1])
    profile = scale_profile.compute_scale_profile(x, all_columns, schema.kind)
    scale_mismatch = scale_profile.describe_scale_difference(
        schema.scale_profile, profile, schema.kind, TABLE_DESCRIPTIONS
    )
    if is_signature_name(schema_name):  # a few markers vary too much to reveal a log base
        return scale_mismatch, []
    return scale_mismatch, scale_profile.check_log_base(
        schema.scale_profile, x, all_columns, is_listed, schema.kind, TABLE_DESCRIPTIONS
    )


def _estimate_typical_magnitude(schema: FeatureSchema, x: Array) -> float:
    """Return an upper bound for ordinary values, loose enough to admit a scale mismatch."""
    if schema.kind in scale_profile.COMPOSITIONAL_KINDS:
        # Depth is arbitrary, so the bound comes from `x`. One taxon may have nearly all reads.
        is_below_max = x < np.fmax.reduce(x, axis=None)
        return 1000 * float(np.max(x, where=is_below_max, initial=0))
    profile = scale_profile.compute_scale_profile(x, np.arange(x.shape[1]), schema.kind)
    levels = [*schema.scale_profile["level"], *profile["level"][1:2]]
    return float(max([np.abs(schema.medians).max(), *levels]))


def _find_unrecognized_rows(
    schema: FeatureSchema, x: Array, is_listed: Array, source: Assay
) -> Array:
    """Return a mask of the rows of `x` that are empty or consist mostly of unmatched taxa."""
    has_value = ~np.isnan(x) & is_listed if schema.kind == "continuous" else np.abs(x) > 0
    is_unrecognized: Array = has_value.sum(axis=1) == 0
    if schema.kind == "abundance":
        totals = compute_row_sums(source.measured_values)
        is_unrecognized |= compute_row_sums(x) < MIN_MATCHED_ABUNDANCE * totals
    return is_unrecognized
