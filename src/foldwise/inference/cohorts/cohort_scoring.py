"""Score an external cohort, for the workflow and for `foldwise predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foldwise.config.names import ADAPTED, ADAPTED_OMICS
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.data.samples import Samples
from foldwise.inference.adaptation.adapt import adapt_without_labels, can_adapt
from foldwise.inference.cohorts.alignment import FeatureAlignment, align_features
from foldwise.inference.cohorts.cohort_validation import build_scale_finding
from foldwise.inference.cohorts.coverage import MIN_COVERAGE
from foldwise.inference.cohorts.overlap import (
    check_shared_groups,
    compute_sample_hashes,
    find_training_samples,
)
from foldwise.inference.cohorts.reference_batch import build_reference_batch
from foldwise.inference.cohorts.scored_cohort import (
    IN_REFERENCE,
    IN_TRAINING,
    NO_LABEL,
    ScoredCohort,
)
from foldwise.inference.cohorts.scoring import ScoredSamples, score_samples
from foldwise.inference.cohorts.table_validation import validate_tables
from foldwise.inference.model import Model
from foldwise.io.table import build_findings


def score_cohort(
    model: Model,
    model_name: str,
    samples: Samples,
    read_findings: Sequence[Finding],
    training_path: Path | None,
    mapping: Mapping[str, str],
    confidence: float | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> ScoredCohort:
    """Predict `samples` with `model_name`, and mark those that are excluded from the metrics.

    `training_path` is the study's dataset.h5ad, or None if it is unavailable.
    """
    alignment = align_features(model, [model_name], samples, mapping)
    validated = validate_tables(model, [model_name], alignment, min_coverage)
    scored = score_samples(model, [model_name], validated, read_findings, confidence)
    return _build_cohort(model, alignment, scored, training_path)


def score_with_adaptation(
    model: Model,
    samples: Samples,
    read_findings: Sequence[Finding],
    training_path: Path | None,
    mapping: Mapping[str, str],
) -> ScoredCohort:
    """Predict `samples` with every frozen model and, if possible, the adapted models."""
    alignment = align_features(model, model.names, samples, mapping)
    validated = validate_tables(model, model.names, alignment, MIN_COVERAGE)
    site = build_reference_batch(model, alignment, validated).site
    if not can_adapt(model, site) or ADAPTED in model.names:
        scored = score_samples(model, model.names, validated, read_findings)
        return _build_cohort(model, alignment, scored, training_path)

    primary_model, adapted_model = model.primary_model, adapt_without_labels(model, site)
    assert adapted_model.adaptation
    names = list(dict.fromkeys([primary_model, model.omics_model]))
    revalidated = validate_tables(adapted_model, names, alignment, MIN_COVERAGE)
    adapted = score_samples(adapted_model, names, revalidated, read_findings)
    adapted_predictions = adapted.predictions.select_model(primary_model, ADAPTED)
    if model.omics_model != primary_model:
        adapted_predictions |= adapted.predictions.select_model(model.omics_model, ADAPTED_OMICS)
    if scale_mismatch := site.get_scale_mismatch(model):
        findings = [build_scale_finding(scale_mismatch), *adapted.findings]
        scored = replace(adapted, predictions=adapted_predictions, findings=findings)
        shift = np.nan
    else:
        scored = score_samples(model, model.names, validated, read_findings)
        scored = replace(scored, predictions=scored.predictions | adapted_predictions)
        shift = adapted_model.adaptation.shift
    return replace(_build_cohort(model, alignment, scored, training_path), shift=shift)


def _build_cohort(
    model: Model, alignment: FeatureAlignment, scored: ScoredSamples, training_path: Path | None
) -> ScoredCohort:
    design, findings = alignment.samples.design, list(scored.findings)
    is_labelled = design.outcome.is_labelled
    exclusion_reasons = np.where(is_labelled, "", NO_LABEL).astype(object)

    def exclude_samples(is_seen: Array, reason: str, template: str) -> list[Finding]:
        exclusion_reasons[is_seen & is_labelled] = reason
        excluded_ids = design.ids[is_seen & is_labelled]
        return build_findings("cohort-in-training", excluded_ids, "sample", template, "warning")

    if training_path and is_labelled.any():
        findings += exclude_samples(
            find_training_samples(training_path, model, alignment, scored.schema_names),
            IN_TRAINING,
            "Excluded {} from the metrics for being in the training set, by id or by values.",
        )
    if model.adaptation and model.adaptation.labelled_sample_hashes:
        reference_hashes = set(model.adaptation.labelled_sample_hashes)
        sample_hashes = compute_sample_hashes(alignment, scored.schema_names)
        findings += exclude_samples(
            np.array([sample_hash in reference_hashes for sample_hash in sample_hashes]),
            IN_REFERENCE,
            "Excluded {} from the metrics, because the model was adapted to their labels.",
        )
    findings += check_shared_groups(model, design.subjects[exclusion_reasons == ""])
    return ScoredCohort(
        design.ids,
        design.outcome,
        design.groups,
        exclusion_reasons,
        scored.predictions,
        scored.coverage,
        findings,
        covariates=scored.covariates,
    )
