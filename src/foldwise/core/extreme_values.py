"""Detection of values that are not measurements, such as typing errors and missing-value sentinels.

One such value dominates its feature's mean and variance, or its sample's depth. Values are reported
and never modified.
"""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count

_MAX_MAGNITUDE = 1e18
"""Far above any instrument's range, and just below where a square overflows float32."""
_ERROR_RATIO, _WARNING_RATIO = 1000, 30
"""Ratios to the next largest value at which a value causes an error and a warning."""
_MAX_TYPICAL_RATIO = 10_000
_MAX_CELLS, _TAIL_SIZE = 20, 100
_MIN_SAMPLES, _MIN_TAIL_SIZE = 8, 20


def check_extreme_values(
    x: Array, samples: Sequence[str], features: Sequence[str], typical_max: float | None = None
) -> list[Finding]:
    """Return a warning for extreme values in `x`, and raise `UserError` for implausible ones.

    `typical_max` is a large but ordinary value, if available. It allows checking a table of few
    samples.
    """
    column_maxima = np.nan_to_num(np.fmax(np.fmax.reduce(x, axis=0), -np.fmin.reduce(x, axis=0)))
    columns = np.sort(np.argsort(column_maxima)[-(_MAX_CELLS + _TAIL_SIZE) :])
    magnitudes = np.nan_to_num(np.abs(x[:, columns]))
    limit, is_error = _MAX_MAGNITUDE, True
    if typical_max:
        limit = min(limit, _MAX_TYPICAL_RATIO * typical_max)
    if magnitudes.max() < limit and len(x) >= _MIN_SAMPLES:
        limit, ratio = _find_outlier_threshold(magnitudes)
        is_error = ratio >= _ERROR_RATIO
    rows, column_indices = np.nonzero(magnitudes >= limit)
    if not len(rows):
        return []
    largest_indices = np.argsort(-magnitudes[rows, column_indices], kind="stable")[:_MAX_CELLS]
    cells = [
        f"feature '{features[column]}' of sample '{samples[row]}' is {x[row, column]:g}"
        for row, column in zip(
            rows[largest_indices], columns[column_indices[largest_indices]], strict=True
        )
    ]
    advice = "If that is an error, or a code for a missing value, correct it or write NA."
    if is_error:
        suffix = ", among others" if len(cells) > 3 else ""
        raise UserError(
            f"The value of {'; '.join(cells[:3])}{suffix}: far outside the range of the other "
            f"values, so it would dominate any model. {advice} If it is a real measurement, "
            "log-transform the table."
        )
    text = (
        f"Found {format_count(len(rows), 'value')} over {_WARNING_RATIO} times any other. {advice}"
    )
    return [Finding("extreme-values", "warning", text, cells)]


def _find_outlier_threshold(magnitudes: Array) -> tuple[float, float]:
    """Return the smallest outlying magnitude, and the ratio of the largest to the largest inlier.

    Heavy tails have large ratios between consecutive values, so a ratio counts only if its
    logarithm is three times the log range of the next 100 values, or if it exceeds 1e6. A feature
    in other units is large in most samples, so at most n_samples / 4 values can be outliers.
    """
    nonzero = magnitudes[magnitudes > 0]
    # A missing-value sentinel counts once, however many cells contain it.
    largest = magnitudes.max()
    top_values = np.append(
        largest, np.sort(nonzero[nonzero < largest])[::-1][: _MAX_CELLS + _TAIL_SIZE]
    )
    top_values = top_values.astype(np.float64)
    limit, max_ratio = np.inf, 1.0
    for outlier_count in range(
        1, min(_MAX_CELLS, len(magnitudes) // 4, len(top_values) - _MIN_TAIL_SIZE) + 1
    ):
        tail = top_values[outlier_count : outlier_count + _TAIL_SIZE]
        ratio = top_values[outlier_count - 1] / tail[0]
        required_ratio = min((tail[0] / tail[-1]) ** 3, _ERROR_RATIO**2)
        if ratio >= max(_WARNING_RATIO, required_ratio):
            limit, max_ratio = top_values[outlier_count - 1], top_values[0] / tail[0]
    return limit, max_ratio
