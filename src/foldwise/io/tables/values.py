"""Check that a table's values are consistent with its `kind`."""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Array, compute_row_sums, iter_chunks
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.core.scale_profile import (
    COMPOSITIONAL_KINDS,
    MAX_LOG_VALUE,
    compute_scale_profile,
    is_mostly_fractional,
)
from foldwise.io.table import Table

_LOG_SCALE_HINT = (
    "If the values are already log-transformed or scaled, set `data.kind: continuous`."
)
_MIN_SAMPLES = 5


def _describe_first_cell(table: Table, mask: Array) -> str:
    row, column = np.unravel_index(np.argmax(mask), mask.shape)
    return (
        f"{table.path}: feature '{table.var.index[column]}' of sample '{table.obs.index[row]}' "
        f"is {table.values[row, column]:g}"
    )


def check_values(table: Table) -> list[Finding]:
    """Raise `UserError` for values that are impossible for `table.kind`.

    Warn about unusual ones.
    """
    values, kind = table.values, table.kind
    minimum = np.fmin.reduce(values, axis=None)
    maximum = np.fmax.reduce(values, axis=None)
    if np.isinf([minimum, maximum]).any():
        raise UserError(
            f"{_describe_first_cell(table, np.isinf(values))}; expected a finite number or NA."
        )
    if kind is None or kind == "continuous":
        return []
    if minimum < 0:
        raise UserError(
            f"{_describe_first_cell(table, values < 0)}, but {kind} cannot be negative. "
            f"{_LOG_SCALE_HINT}"
        )
    # Estimated counts are fractional too, but some of them exceed `MAX_LOG_VALUE`.
    if kind == "counts" and maximum < MAX_LOG_VALUE and is_mostly_fractional(values):
        raise UserError(
            f"{_describe_first_cell(table, values % 1 > 0)}, and no value exceeds {maximum:g}, so "
            f"these are not counts. {_LOG_SCALE_HINT} For proportions, set `abundance`."
        )
    return check_scale_and_missing(values, kind, table.samples)


def check_scale_and_missing(values: Array, kind: str, samples: Sequence[str]) -> list[Finding]:
    """Return warnings about log-scaled or missing `values`, which has shape (samples, features)."""
    if kind == "continuous":
        return []
    findings, maximum = [], np.fmax.reduce(values, axis=None)
    if kind == "intensity" and maximum < MAX_LOG_VALUE:
        message = f"The largest intensity is only {maximum:g}. {_LOG_SCALE_HINT}"
        findings.append(Finding("looks-logged", "warning", message))
    if kind == "abundance" and 1 < maximum < MAX_LOG_VALUE and _is_log_abundance(values):
        message = (
            "The abundances appear log-transformed: they are not proportions, and none exceeds "
            f"{maximum:g}. {_LOG_SCALE_HINT}"
        )
        findings.append(Finding("looks-logged", "warning", message))
    if kind in COMPOSITIONAL_KINDS:
        findings += _check_missing_counts(values, samples)
    return findings


def _is_log_abundance(values: Array) -> bool:
    """Return True if small `values` are logarithms rather than percentages or shallow counts."""
    subsample = np.nan_to_num(values[:: max(1, len(values) // 100)]).astype(np.float64)
    subsample = subsample[subsample.any(axis=1)]
    if not len(subsample) or not is_mostly_fractional(subsample):
        return False
    sums = subsample.sum(axis=1)
    if np.allclose(sums, 100, rtol=0.02) or _is_nearly_constant(sums):
        return False
    for base in (2, np.e, 10):
        linear_values = base**subsample - 1
        if _is_nearly_constant(linear_values.sum(axis=1)) or _is_count_like(linear_values):
            return True
    # In a community, the dominant taxon is many times as abundant as the typical one.
    profile = compute_scale_profile(subsample, np.arange(subsample.shape[1]), "abundance")
    level_range = profile["level"]
    is_flat = bool(level_range) and level_range[1] < np.log(3)
    return len(subsample) >= _MIN_SAMPLES and bool(np.median(sums) > 105 or is_flat)


def _is_nearly_constant(sums: Array) -> bool:
    is_near_median = np.isclose(sums, np.median(sums), rtol=0.005)
    return len(sums) >= _MIN_SAMPLES and bool(is_near_median.mean() > 0.8)


def _is_count_like(values: Array) -> bool:
    """Return True if the small values are near-integers; they tolerate rounded logarithms."""
    small_values = values[(values > 0.5) & (values < 10)]
    return (
        len(small_values) >= 20
        and (np.abs(small_values - small_values.round()) < 0.1).mean() > 0.95
    )


def _check_missing_counts(values: Array, samples: Sequence[str]) -> list[Finding]:
    """Warn about missing counts.

    Counting tools write zeros, so these usually come from an outer join.
    """
    missing_counts = np.concatenate(
        [np.isnan(values[row_slice]).sum(axis=1) for row_slice in iter_chunks(*values.shape)]
    )
    if not missing_counts.any():
        return []
    message = (
        f"Found {format_count(int(missing_counts.sum()), 'blank or NA cell')} among the counts or "
        "abundances. They are read as missing, and imputed from the training samples. If a blank "
        "means not detected, write 0."
    )
    affected_samples = sorted(samples[row] for row in np.flatnonzero(missing_counts).tolist())
    return [Finding("blank-cells", "warning", message, affected_samples)]


def compute_depths(table: Table) -> tuple[Array, Array]:
    """Return each sample's sum, and a mask of the samples with a non-zero, non-missing value."""
    values = table.values
    sums = compute_row_sums(values)
    minima = np.fmin.reduce(values, axis=1)
    maxima = np.fmax.reduce(values, axis=1)
    # With few continuous features, a valid sample can be all zeros.
    is_zero_informative = table.kind == "continuous" and values.shape[1] < 20
    return sums, ~np.isnan(maxima) & ((minima != 0) | (maxima != 0) | is_zero_informative)
