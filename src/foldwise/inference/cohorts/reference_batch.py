"""Build a site's reference batch from validated samples."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.names import merge_assay_findings
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.data.samples import Assay
from foldwise.inference.adaptation.site import MIN_REFERENCE_SAMPLES, Site
from foldwise.inference.cohorts.alignment import FeatureAlignment
from foldwise.inference.cohorts.table_validation import ValidatedSamples
from foldwise.inference.model import Model


@dataclass(frozen=True)
class ReferenceBatch:
    """The samples of a site that a model is adapted on."""

    site: Site
    row_indices: Array
    """The rows of the new samples that are in the batch."""
    findings: list[Finding]


def build_reference_batch(
    model: Model, alignment: FeatureAlignment, validated: ValidatedSamples
) -> ReferenceBatch:
    """Return the samples that have enough values for the primary model, sorted by id."""
    reports, ids = validated.reports, validated.samples.design.ids
    assays = {name: _build_site_assay(model, name, alignment, validated) for name in reports}
    scale_mismatches = {name: report.scale_mismatch for name, report in reports.items()}
    site = Site.from_samples(replace(validated.samples, assays=assays), scale_mismatches)
    site = replace(site, mappings=alignment.mappings)

    primary_schemas = model.get_omics_schema_names(model.primary_model)
    table_findings = {name: reports[name].findings for name in primary_schemas if name in reports}
    findings = validated.build_error_findings(model)
    findings += [
        finding
        for finding in merge_assay_findings(table_findings)
        if finding.code not in ("log-base", "low-coverage")
    ]
    is_usable = np.any([assays[name].is_measured for name in table_findings], axis=0)
    if unusable_ids := ids[~is_usable].tolist():
        count_text = format_count(len(unusable_ids), "sample")
        text = f"Excluded {count_text} with too few values from the reference batch."
        findings.append(Finding("samples-empty", "warning", text, unusable_ids))
    small_tables = [name for name in primary_schemas if name not in site.large_tables]
    if 0 < len(small_tables) < len(primary_schemas):
        text = f"These assays have fewer than {MIN_REFERENCE_SAMPLES} samples and were not adapted"
        findings.append(Finding("assay-not-adapted", "warning", text, small_tables))

    # Sort by id, so that the adapted model does not depend on the row order of the file.
    order = np.argsort(ids, kind="stable")
    row_indices = order[is_usable[order]]
    return ReferenceBatch(site.take(row_indices), row_indices, findings)


def _build_site_assay(
    model: Model, schema_name: str, alignment: FeatureAlignment, validated: ValidatedSamples
) -> Assay:
    """Return an assay with NaN for absent features, and with unusable samples unmeasured.

    The table's declared kind replaces the model's only if its values are on a different scale.
    """
    assay, report = validated.samples.assays[schema_name], validated.reports[schema_name]
    values, kind = assay.values, assay.kind
    if report.scale_mismatch:
        kind = alignment.source.assays[model.feature_schemas[schema_name].table].kind
    absent_indices = np.flatnonzero(alignment.column_indices[schema_name] < 0)
    is_absent_zero = kind == "abundance" and not report.scale_mismatch
    if len(absent_indices) and not is_absent_zero:
        values = values.copy()
        values[np.ix_(assay.is_measured, absent_indices)] = np.nan
    first_model = next(iter(report.mean_coverage))
    is_usable = assay.is_measured & ~report.find_unusable_rows(first_model)
    return replace(assay, values=values, kind=kind, measured_mask=is_usable)


def record_provenance(
    model: Model, site: Site, source: str, labelled_hashes: Iterable[str] = ()
) -> Model:
    """Return the adapted `model` with its batch's name, checksum, labelled samples and mapping."""
    assert model.adaptation
    checksum = hashlib.sha256()
    for table in site.samples.tables.values():
        checksum.update(table.values.tobytes())
    adaptation = replace(
        model.adaptation,
        source=source,
        checksum=checksum.hexdigest(),
        labelled_sample_hashes=sorted(labelled_hashes),
    )
    mappings = model.feature_mappings | site.mappings
    return replace(model, adaptation=adaptation, feature_mappings=mappings)


def compute_target_mean(model: Model, prevalence: float | None) -> Array | None:
    """Return the class fractions `[1 - prevalence, prevalence]`, or None."""
    if prevalence is None:
        return None
    if len(model.classes) != 2:
        raise UserError("prevalence: needs a model of two classes. Give some labels instead.")
    if not 0 <= prevalence <= 1:
        raise UserError(
            f"prevalence: expected the fraction of '{model.classes[1]}', from 0 to 1, got "
            f"{prevalence:g}."
        )
    return np.array([1 - prevalence, prevalence])
