"""Warn if new samples are shifted from the training data: a whole table, or a model's features."""

from collections.abc import Sequence

import numpy as np

from foldwise.config.names import is_signature_name, merge_assay_findings
from foldwise.core.arrays import Array, compute_stride
from foldwise.core.findings import Finding
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Samples
from foldwise.inference.adaptation.location_scale import clip_target_mean, compute_shift
from foldwise.inference.adaptation.site import MIN_REFERENCE_SAMPLES
from foldwise.inference.model import Model
from foldwise.inference.training_statistics import TrainingStatistics

SHIFT_WARNING_THRESHOLD = 0.5
"""In training standard deviations. Samples from the training distribution stay far below it."""
_MAX_SHIFT_SAMPLES = 60
_LOG_TAIL_PROBABILITY = -5.0
"""Bounds the probability that sampling error alone is reported as a shift."""
_MAX_NAMED_MODELS = 6
_ADVICE = (
    "Predicted labels may be biased even if the ranking of samples holds. `foldwise adapt` adapts "
    "the model to such a site."
)


def check_shifts(model: Model, model_names: Sequence[str], samples: Samples) -> list[Finding]:
    """Return a warning for each shifted table, and one for other models whose features are shifted.

    A signature or a sparse model can depend on a few shifted features of an unshifted table.
    """
    table_findings: dict[str, list[Finding]] = {}
    shift_by_model: dict[str, float] = {}
    first_schemas = model.get_omics_schema_names(model_names[0])
    for schema_name, statistics in model.training_statistics.items():
        if schema_name not in samples.assays:
            continue
        row_indices = np.flatnonzero(samples.assays[schema_name].is_measured)
        if len(row_indices) < MIN_REFERENCE_SAMPLES:
            continue
        row_indices = row_indices[:: compute_stride(len(row_indices), _MAX_SHIFT_SAMPLES)]
        sheet = {column: cells[row_indices] for column, cells in samples.sheet.items()}
        pipeline = model.pipelines[schema_name]
        x = pipeline.transform(samples.assays[schema_name].values[row_indices], sheet)
        if schema_name in first_schemas and not is_signature_name(schema_name):
            table_findings[schema_name] = _check_table_shift(compute_shift(x, statistics))
            if table_findings[schema_name]:
                continue
        mean = x.mean(axis=0, dtype=np.float64)
        group_count = len(set(samples.design.groups[row_indices]))
        for name in model_names:
            weights = model.compute_feature_importances(name, schema_name)[pipeline.output_indices]
            if weights.any():
                shift = compute_weighted_shift(
                    mean, group_count, weights / weights.sum(), statistics, model.outcome
                )
                shift_by_model[name] = max(shift, shift_by_model.get(name, 0))
    return merge_assay_findings(table_findings) + _check_model_shifts(shift_by_model)


def compute_weighted_shift(
    mean: Array, sample_count: int, weights: Array, statistics: TrainingStatistics, outcome: Outcome
) -> float:
    """Return the mean absolute shift of the preprocessed `mean`, in standard deviations.

    `weights` sum to 1. What a plausible outcome distribution explains is removed, and the result is
    0 if sampling error could explain the rest.
    """
    scale = np.sqrt(weights) / statistics.std
    change = np.linalg.lstsq((statistics.effects * scale).T, mean * scale, rcond=1e-5)[0]
    target_mean = clip_target_mean(statistics.target_mean + change, statistics, outcome)
    change = target_mean - statistics.target_mean
    residuals = (mean - change @ statistics.effects) / statistics.std
    sampling_variance = 1 / sample_count + 1 / statistics.sample_count
    # The tail of a weighted sum of chi-squared variables: Laurent and Massart 2000, lemma 1.
    exponent = -_LOG_TAIL_PROBABILITY
    bound = 1 + 2 * np.sqrt(exponent * weights @ weights) + 2 * exponent * weights.max()
    if weights @ residuals**2 <= bound * sampling_variance:
        return 0.0
    # Absolute values, because a score changes linearly: a large shift needs a large weight too.
    squared_shift = (weights @ np.abs(residuals)) ** 2 - 2 / np.pi * sampling_variance
    return float(np.sqrt(max(squared_shift, 0)))


def _check_table_shift(shift: float) -> list[Finding]:
    if shift < SHIFT_WARNING_THRESHOLD:
        return []
    text = (
        f"The table is shifted from the training data by {shift:.1f} standard deviations per "
        f"feature, which suggests another site or platform. {_ADVICE}"
    )
    return [Finding("site-shifted", "warning", text)]


def _check_model_shifts(shift_by_model: dict[str, float]) -> list[Finding]:
    names = [name for name, shift in shift_by_model.items() if shift >= SHIFT_WARNING_THRESHOLD]
    if not names:
        return []
    names.sort(key=lambda name: -shift_by_model[name])
    parts = [f"{shift_by_model[name]:.1f} for '{name}'" for name in names[:_MAX_NAMED_MODELS]]
    if len(names) > _MAX_NAMED_MODELS:
        parts.append(f"less for {len(names) - _MAX_NAMED_MODELS} more")
    text = (
        "The features that a model relies on are shifted from the training data, in standard "
        f"deviations, by {', '.join(parts)}. {_ADVICE}"
    )
    return [Finding("site-shifted", "warning", text)]
