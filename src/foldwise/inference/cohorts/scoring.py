"""Predict new samples. The Python API, the command line and the workflow all use this module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.names import (
    COVARIATES,
    get_assay_name,
    is_signature_name,
    merge_assay_findings,
)
from foldwise.core.arrays import Array, compute_stride
from foldwise.core.findings import Finding, Level
from foldwise.core.messages import UnscorableError, UserError, format_count
from foldwise.data.samples import Samples
from foldwise.inference.adaptation.location_scale import compute_shift
from foldwise.inference.adaptation.site import MIN_REFERENCE_SAMPLES
from foldwise.inference.cohorts.sheet import add_covariates, flag_covariate_outliers, match_batches
from foldwise.inference.cohorts.table_validation import (
    TableReport,
    ValidatedSamples,
    reject_scale_mismatches,
)
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.matched_probabilities import check_matched_probabilities
from foldwise.inference.model import Model
from foldwise.inference.postprocessing import Predictions
from foldwise.inference.prediction import predict_aligned

SHIFT_WARNING_THRESHOLD = 0.5
"""In training standard deviations. Samples from the training distribution stay far below it."""
_MAX_SHIFT_SAMPLES = 60


@dataclass(frozen=True)
class ScoredSamples:
    predictions: Predictions
    schema_names: list[str]
    """The omics schemas whose tables passed validation."""
    coverage: dict[str, float]
    """The first model's mean coverage, by assay."""
    findings: list[Finding]
    covariates: Array | None


def score_samples(
    model: Model,
    model_names: list[str],
    validated: ValidatedSamples,
    read_findings: Sequence[Finding] = (),
    confidence: float | None = None,
) -> ScoredSamples:
    """Predict `validated` with each of `model_names`. Errors and findings refer to the first.

    `read_findings`, from reading the samples, are included in the result's findings.
    """
    if confidence is not None and not 0 < confidence < 1:
        raise UserError(f"confidence: expected a number between 0 and 1, got {confidence:g}.")
    first_model = model_names[0]
    samples, covariate_findings = add_covariates(model, first_model, validated.samples)
    validated = reject_scale_mismatches(model, first_model, replace(validated, samples=samples))
    sheet, batch_findings = match_batches(model, samples)
    samples = replace(validated.samples, sheet=sheet)
    first_schemas = model.get_omics_schema_names(first_model)
    reports = {name: report for name, report in validated.reports.items() if name in first_schemas}

    usable, exclusion_findings = _exclude_unusable_assays(samples, reports, first_model)
    predictions = predict_aligned(model, usable, model_names, confidence)
    if not predictions.is_scored(first_model).any():
        raise UnscorableError(f"No sample has the assays that '{first_model}' needs.")
    for model_name in model_names:
        _flag_unusable_samples(model, model_name, usable, validated.reports, predictions)
        if COVARIATES in model.get_schema_names(model_name):
            predictions.is_outlier[model_name] |= flag_covariate_outliers(model, samples)

    policy, decision_rule = (
        make_decision_policy(model.outcome),
        model.get_decision_rule(first_model),
    )
    findings = [
        *merge_assay_findings({name: report.findings for name, report in reports.items()}),
        *read_findings,
        *_check_missing_assays(samples, first_schemas),
        *exclusion_findings,
        *validated.build_error_findings(model),
        *covariate_findings,
        *batch_findings,
        *check_matched_probabilities(model),
        *policy.check_conformal_limits(decision_rule, confidence or model.confidence),
        *merge_assay_findings({name: _check_site_shift(model, name, samples) for name in reports}),
        *_check_outliers(predictions.is_outlier[first_model], samples.design.ids),
    ]
    coverage = {
        get_assay_name(model.feature_schemas[name].table): report.mean_coverage[first_model]
        for name, report in reports.items()
        if name == get_assay_name(name)
    }
    covariates = samples.assays[COVARIATES].values if COVARIATES in samples.assays else None
    return ScoredSamples(predictions, list(validated.reports), coverage, findings, covariates)


def _exclude_unusable_assays(
    samples: Samples, reports: Mapping[str, TableReport], model_name: str
) -> tuple[Samples, list[Finding]]:
    """Mark an assay as unmeasured where a sample has too few values in it and another is usable."""
    is_unusable = {get_assay_name(name): np.zeros(len(samples), bool) for name in reports}
    for name, report in reports.items():
        is_unusable[get_assay_name(name)] |= report.find_unusable_rows(model_name)
    has_usable_assay = np.zeros(len(samples), bool)
    for name in reports:
        has_usable_assay |= samples.assays[name].is_measured & ~is_unusable[get_assay_name(name)]
    is_excluded = {assay: mask & has_usable_assay for assay, mask in is_unusable.items()}

    assays = dict(samples.assays)
    for name in reports:
        is_measured = assays[name].is_measured & ~is_excluded[get_assay_name(name)]
        assays[name] = replace(assays[name], measured_mask=is_measured)
    findings = []
    for assay, mask in is_excluded.items():
        if excluded_ids := samples.design.ids[mask].tolist():
            count_text = format_count(len(excluded_ids), "sample")
            text = f"{assay}: Not used for {count_text} with too few values"
            findings.append(Finding("assay-lacking", "warning", text, excluded_ids))
    return replace(samples, assays=assays), findings


def _flag_unusable_samples(
    model: Model,
    model_name: str,
    samples: Samples,
    reports: Mapping[str, TableReport],
    predictions: Predictions,
) -> None:
    """Mark samples with too few values as outliers, with uninformative prediction sets."""
    full_set = make_decision_policy(model.outcome).full_prediction_set
    for name in reports.keys() & model.get_omics_schema_names(model_name):
        report, is_used = reports[name], samples.assays[name].is_measured
        predictions.is_outlier[model_name] |= report.find_unusable_rows(model_name) & is_used
        if model.compute_feature_importances(model_name, name).any():
            has_low_coverage = report.has_low_coverage[model_name] & is_used
            predictions.prediction_sets[model_name][has_low_coverage] = full_set


def _check_missing_assays(samples: Samples, schema_names: Sequence[str]) -> list[Finding]:
    findings = []
    for name in schema_names:
        if name != get_assay_name(name):  # an additional rank, which its assay's finding covers
            continue
        missing_count, missing_ids = len(samples), []
        if name in samples.assays:
            missing_ids = samples.design.ids[~samples.assays[name].is_measured].tolist()
            missing_count = len(missing_ids)
        if missing_count:
            text = (
                f"{name}: Missing for {format_count(missing_count, 'sample')} of {len(samples):,}."
            )
            findings.append(Finding("assay-lacking", "note", text, missing_ids))
    return findings


def _check_site_shift(model: Model, schema_name: str, samples: Samples) -> list[Finding]:
    """Return a warning if the mean of the table `schema_name` is far from the training mean."""
    if schema_name not in model.training_statistics or is_signature_name(schema_name):
        return []
    assay = samples.assays[schema_name]
    row_indices = np.flatnonzero(assay.is_measured)
    if len(row_indices) < MIN_REFERENCE_SAMPLES:
        return []
    row_indices = row_indices[:: compute_stride(len(row_indices), _MAX_SHIFT_SAMPLES)]
    sheet = {column: cells[row_indices] for column, cells in samples.sheet.items()}
    transformed = model.pipelines[schema_name].transform(assay.values[row_indices], sheet)
    shift = compute_shift(transformed, model.training_statistics[schema_name])
    if shift < SHIFT_WARNING_THRESHOLD:
        return []
    text = (
        f"The table is shifted from the training data by {shift:.1f} standard deviations per "
        "feature, which suggests another site or platform. Predicted labels may be biased even if "
        "the ranking of samples holds. `foldwise adapt` adapts the model to such a site."
    )
    return [Finding("site-shifted", "warning", text)]


def _check_outliers(is_outlier: Array, ids: Array) -> list[Finding]:
    outlier_ids = ids[is_outlier].tolist()
    if not outlier_ids:
        return []
    level: Level = "warning" if len(outlier_ids) > max(2, 0.2 * len(ids)) else "note"
    text = (
        f"Flagged {len(outlier_ids):,} of {len(ids):,} samples as outliers relative to the "
        "training data."
    )
    return [Finding("outliers", level, text, outlier_ids)]
