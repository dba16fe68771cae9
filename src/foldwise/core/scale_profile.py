"""Per-sample statistics that detect tables on different scales, such as logged and raw.

Pooling and prediction both use them to compare two tables on their common features.
"""

import math
from itertools import permutations

import numpy as np

from foldwise.core.arrays import Array, compute_stride
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError

COMPOSITIONAL_KINDS = ("counts", "abundance")
"""Data kinds that are normalised by depth, so that only relative values are comparable."""
MAX_LOG_VALUE = 35
"""Upper bound of logged counts and intensities. Nearly every raw table exceeds it."""

type ScaleProfile = dict[str, list[float]]
"""The 5th, 50th and 95th percentiles of `level`, `spread` and `negative`.

Stored in saved models. Those of formats 1 and 2 have no `spread`.
"""

_MAX_SAMPLES, _MAX_FEATURES = 200, 5000
_MIN_NONZERO, _MIN_SAMPLES_FOR_MEDIAN = 10, 10
MAGNITUDE_RATIO, RANGE_RATIO = 5, 3
_LOG_BASES = {"log2": 2, "ln": math.e, "log10": 10}
_BASE_TOLERANCE = 1.12


def compute_scale_profile(x: Array, column_indices: Array, kind: str) -> ScaleProfile:
    """Return percentiles over samples of the fraction of negative values, `level` and `spread`.

    The level is the magnitude of a sample's values or, for a compositional `kind`, the log ratio of
    its largest to its median nonzero value. Its list is empty if no sample has a level. The spread
    is the interdecile range of a sample's nonzero values, for the continuous `kind` only.
    """
    x = _subsample_matrix(x, column_indices)
    levels = []
    for row in np.abs(x):
        nonzero = np.sort(row[row > 0])
        if kind in COMPOSITIONAL_KINDS and len(nonzero) >= _MIN_NONZERO:
            levels.append(np.log(nonzero[-1] / nonzero[(len(nonzero) - 1) // 2]))
        elif kind not in COMPOSITIONAL_KINDS and len(nonzero):
            levels.append(nonzero[int(0.9 * len(nonzero))])
    summaries = {"level": np.array(levels, np.float64), "negative": (x < 0).mean(axis=1)}
    if kind == "continuous":
        summaries["spread"] = _compute_spreads(x)
    return {
        name: np.percentile(values, [5, 50, 95]).tolist() if len(values) else []
        for name, values in summaries.items()
    }


def _compute_spreads(x: Array) -> Array:
    """Return the interdecile range of each row of `x` that has enough nonzero values."""
    rows = (np.sort(row[np.abs(row) > 0]) for row in x)
    spreads = [
        float(row[-1 - len(row) // 10]) - float(row[len(row) // 10])
        for row in rows
        if len(row) >= _MIN_NONZERO
    ]
    return np.array(spreads, np.float64)


def is_mostly_fractional(values: Array) -> bool:
    """Return True if more than half of the positive `values` are not integers."""
    return bool(2 * (values % 1 > 0).sum() > (values > 0).sum())


def _subsample_matrix(x: Array, column_indices: Array) -> Array:
    """Return evenly spaced rows and `column_indices` of `x`, to bound the cost of sorting."""
    return x[:: compute_stride(len(x), _MAX_SAMPLES)][:, _subsample_features(column_indices)]


def _subsample_features(feature_values: Array) -> Array:
    return feature_values[:: compute_stride(len(feature_values), _MAX_FEATURES)]


def validate_same_scale(
    reference: ScaleProfile, new: ScaleProfile, kind: str, table_names: tuple[str, str]
) -> None:
    """Raise `UserError` if the profiles `reference` and `new` indicate different scales."""
    if difference := describe_scale_difference(reference, new, kind, table_names):
        raise UserError(f"{difference} Convert both to the same scale.")


def describe_scale_difference(
    reference: ScaleProfile, new: ScaleProfile, kind: str, table_names: tuple[str, str]
) -> str:
    """Return a message if only one of the two tables appears logged or centred, or else ""."""
    reference_name, new_name = table_names
    # Normalised continuous data can contain a few negative values.
    max_negative_fraction = 0.1 if kind == "continuous" else 0
    if reference["negative"][2] == 0 and new["negative"][1] > max_negative_fraction:
        return (
            f"There are negative values in {new_name}, and none in {reference_name}. Is only one "
            "of the two logged or centred?"
        )
    if not reference["level"] or not new["level"]:
        return ""
    (low, median, high), level = reference["level"], new["level"][1]
    if kind in COMPOSITIONAL_KINDS:
        ratio, min_level = RANGE_RATIO, 1.0  # a range within a factor of e is uninformative
        comparison = (
            f"span a factor of {np.exp(level):.3g} in {new_name}, against {np.exp(median):.3g}"
        )
    else:
        ratio, min_level = MAGNITUDE_RATIO, 0.0
        comparison = f"reach about {level:.3g} in {new_name}, against {median:.3g}"
    if low > max(ratio * level, min_level) or level > max(ratio * high, min_level):
        return (
            f"One table is on another scale: a sample's values {comparison} in {reference_name}. "
            "Is only one of the two logged?"
        )
    return ""


def check_log_base(
    reference: ScaleProfile,
    x: Array,
    column_indices: Array,
    is_measured: Array,
    kind: str,
    table_names: tuple[str, str],
) -> list[Finding]:
    """Return a warning if a change of log base would bring `x` to the level of `reference`.

    A base scales the spread of the values as well as their level; another platform's background or
    normalisation does not.

    `is_measured` marks the columns present in the table; the rest were imputed at the reference
    level.
    """
    if kind != "continuous" or not reference["level"] or reference["level"][1] > MAX_LOG_VALUE:
        return []
    x, is_measured = _subsample_matrix(x, column_indices), _subsample_features(is_measured)
    low, median, high = reference["level"]

    def compute_converted_profile(factor: float) -> ScaleProfile:
        converted = np.where(is_measured, x * np.float32(factor), x)
        return compute_scale_profile(converted, np.arange(x.shape[1]), kind)

    def compute_level(factor: float) -> float:
        levels = compute_converted_profile(factor)["level"]
        return levels[1] if levels else median

    # A few samples may all lie at one end of the reference range; the median of many does not.
    if len(x) >= _MIN_SAMPLES_FOR_MEDIAN:
        low = high = median
    if low / _BASE_TOLERANCE**2 <= compute_level(1) <= high * _BASE_TOLERANCE**2:
        return []
    factors = {
        (new_base, reference_base): math.log(_LOG_BASES[new_base], _LOG_BASES[reference_base])
        for new_base, reference_base in permutations(_LOG_BASES, 2)
    }
    log_errors = {
        bases: abs(math.log(compute_level(factor) / median)) for bases, factor in factors.items()
    }
    new_base, reference_base = min(log_errors, key=log_errors.__getitem__)
    if log_errors[new_base, reference_base] > math.log(_BASE_TOLERANCE):
        return []
    factor = factors[new_base, reference_base]
    spreads = compute_converted_profile(factor)["spread"]
    if (
        spreads
        and reference.get("spread")
        and _is_overcorrected(spreads, reference["spread"], factor)
    ):
        return []
    reference_name, new_name = table_names
    text = (
        f"The values appear to use another log base: {new_base} in {new_name}, and "
        f"{reference_base} in {reference_name}. If so, multiply those in {new_name} by "
        f"{factor:.4f}; otherwise the results are invalid."
    )
    return [Finding("log-base", "warning", text)]


def _is_overcorrected(spreads: list[float], reference_spreads: list[float], factor: float) -> bool:
    """Return True if `spreads`, after conversion by `factor`, are further from the reference."""
    low, _, high = reference_spreads
    if factor > 1:
        return spreads[1] > high * math.sqrt(factor)
    return spreads[1] < low * math.sqrt(factor)
