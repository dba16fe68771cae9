"""Validate an external cohort against the training data, before any model is fitted."""

from collections.abc import Collection, Sequence

import numpy as np
from anndata import AnnData

from foldwise.config.schema import StudyConfig
from foldwise.core import scale_profile
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.extreme_values import check_extreme_values
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.inference.adaptation.site import MIN_REFERENCE_SAMPLES
from foldwise.inference.cohorts.table_validation import TABLE_DESCRIPTIONS
from foldwise.io.join.feature_matching import check_databases, match_features

_ERROR_OVERLAP, _WARNING_OVERLAP = 0.1, 0.5
_MIN_TARGETED_FEATURES = 5


def check_cohort(
    training: AnnData, cohort: AnnData, allowed_features: Collection[str] | None = None
) -> list[Finding]:
    """Return findings about `cohort`, or raise if no model fitted on `training` could score it.

    `allowed_features` names the features that a model may use; None allows all.
    """
    features, kind = list(training.var_names), str(training.uns["kind"])
    labels = list(training.var["label"])
    column_indices, findings = match_features(features, list(cohort.var_names), (), labels)
    findings += _check_feature_overlap(training, cohort, column_indices >= 0, allowed_features)
    findings += check_databases([training.uns.get("database"), cohort.uns.get("database")])

    shared_indices = np.flatnonzero(column_indices >= 0)
    x = get_matrix(cohort).take(column_indices[shared_indices], axis=1)
    all_columns = np.arange(len(shared_indices))
    findings += check_extreme_values(
        x, list(cohort.obs_names), [features[index] for index in shared_indices]
    )
    training_profile = scale_profile.compute_scale_profile(
        get_matrix(training), shared_indices, kind
    )
    cohort_profile = scale_profile.compute_scale_profile(x, all_columns, kind)
    if len(x) < MIN_REFERENCE_SAMPLES:
        scale_profile.validate_same_scale(
            training_profile, cohort_profile, kind, TABLE_DESCRIPTIONS
        )
    elif scale_mismatch := scale_profile.describe_scale_difference(
        training_profile, cohort_profile, kind, TABLE_DESCRIPTIONS
    ):
        return [*findings, build_scale_finding(scale_mismatch)]
    is_listed = np.ones(len(shared_indices), bool)
    return findings + scale_profile.check_log_base(
        training_profile, x, all_columns, is_listed, kind, TABLE_DESCRIPTIONS
    )


def build_scale_finding(scale_mismatch: str) -> Finding:
    """Return the warning for a cohort that only an adapted model can score."""
    text = (
        f"{scale_mismatch} The frozen model cannot score it, so it is scored only as `adapted`, "
        "by models that were adapted to its values."
    )
    return Finding("cohort-other-scale", "warning", text)


def filter_cohort_findings(
    study: StudyConfig, name: str, findings: Sequence[Finding]
) -> list[Finding]:
    """Drop the `numbered-ids` finding for a cohort with a mapping, or from the study's files."""
    cohort = study.cohorts[name]
    training_files = {
        source.table for data in study.data for source in (data, *data.assays.values())
    }
    sources = (cohort, *cohort.assays.values())
    is_same_run = all(source.table in (None, *training_files) for source in sources)
    if is_same_run or any(source.mapping for source in sources):
        return [finding for finding in findings if finding.code != "numbered-ids"]
    return list(findings)


def _check_feature_overlap(
    training: AnnData, cohort: AnnData, is_listed: Array, allowed_features: Collection[str] | None
) -> list[Finding]:
    """Warn or raise if few features are shared. A targeted assay may still suit a sparse model."""
    overlap = _compute_overlap(training, is_listed, cohort.n_obs, allowed_features)
    shared_count = int(is_listed.sum())
    is_targeted = shared_count >= _MIN_TARGETED_FEATURES and 2 * shared_count > cohort.n_vars
    summary = f"The table has {shared_count:,} of the study's {len(is_listed):,} features"
    if not shared_count or (overlap < _ERROR_OVERLAP and not is_targeted):
        raise UserError(
            f"{summary}; the overlap is too low for any model to score it. It has names such as "
            f"{format_examples(cohort.var_names[:3])}, and lacks "
            f"{format_examples(training.var_names[~is_listed], 3)}. Use the same identifiers and "
            "rank as in training, or give a `mapping`."
        )
    if overlap >= _WARNING_OVERLAP:
        return []
    text = f"{summary}. It will be scored only if they have half of the feature importance."
    return [Finding("features-absent", "warning", text)]


def _compute_overlap(
    training: AnnData, is_listed: Array, sample_count: int, allowed_features: Collection[str] | None
) -> float:
    """Return the listed fraction of the features expected in a table of `sample_count` samples."""
    x = get_matrix(training)
    prevalence = np.zeros(x.shape[1])
    for rows in iter_chunks(*x.shape):
        prevalence += (np.abs(x[rows]) > 0).sum(axis=0) / len(x)
    expected = prevalence * (1 - (1 - prevalence) ** sample_count)
    if allowed_features is not None:
        expected = expected * training.var_names.isin(allowed_features)
    return float(expected @ is_listed / (expected.sum() or 1))
