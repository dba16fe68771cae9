"""Detection of features whose values are tied, nearly tied or discrete."""

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.column_statistics import compute_moments, iter_sorted_columns

_TIED_FRACTION, _MIN_TIED_COUNT = 0.05, 3
_DISCRETE_FRACTION = 0.02
_LEVEL_COUNT = 32
_MIN_INTERVAL_COUNT = 15
_MAX_INTERVAL_WIDTH = 0.25
"""In standard deviations. A quarter of a normal distribution spans at least 0.64."""


def find_tied_columns(x: Array) -> Array:
    """Return a mask of the columns in which one value has 5% of the rows, and at least three."""
    return _compute_shortest_intervals(x, _compute_min_tied_count(len(x))) == 0


def find_concentrated_columns(x: Array, batch_rows: list[Array]) -> Array:
    """Return a mask of the columns with a quarter of their values in a narrow interval.

    The unit is the standard deviation within batches. Such a column is very skewed, or had ties
    before a transform such as the centred log-ratio.
    """
    variances = np.zeros(x.shape[1])
    for rows in batch_rows:
        variances += compute_moments(x[rows])[1] ** 2 * len(rows) / len(x)
    widths = _compute_shortest_intervals(x, max(len(x) // 4, _MIN_INTERVAL_COUNT))
    return widths < _MAX_INTERVAL_WIDTH * np.sqrt(variances)


def describe_ties(x: Array) -> tuple[Array, Array, Array]:
    """Return each column's fixed value or NaN, whether that is its floor, and its levels.

    The fixed value is a minimum that is zero or tied, or else the only tied value, such as an
    imputed median. A column with further ties is discrete, and its levels are quantiles of its
    other values. The levels have shape (n_levels, n_columns), with NaN for other columns.
    """
    blocks = [_describe_sorted_columns(block) for block in iter_sorted_columns(x)]
    fixed_values, is_floor, levels = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    level_count = 0 if np.isnan(levels).all() else _LEVEL_COUNT
    return fixed_values, is_floor, np.ascontiguousarray(levels.T[:level_count])


def round_to_levels(x: Array, levels: Array) -> Array:
    """Replace each value of `x`, in place, by its column's nearest level, if it has levels."""
    if not len(levels):
        return x
    columns = np.flatnonzero(~np.isnan(levels[0]))
    values, levels = x[:, columns], levels[:, columns]
    indices = np.zeros(values.shape, np.uint8)
    # Slightly off centre, so that rounding error cannot decide a value midway between levels.
    for boundary in levels[:-1] + 0.501 * np.diff(levels, axis=0):
        indices += values > boundary
    x[:, columns] = np.take_along_axis(levels, indices, axis=0)
    return x


def _compute_min_tied_count(row_count: int) -> int:
    return max(int(np.ceil(_TIED_FRACTION * row_count)), _MIN_TIED_COUNT)


def _compute_shortest_intervals(x: Array, count: int) -> Array:
    """Return per column the width of the shortest interval that contains `count` values."""
    return np.concatenate(
        [
            (block[:, count - 1 :] - block[:, : 1 - count]).min(axis=1, initial=np.inf)
            for block in iter_sorted_columns(x)
        ]
    )


def _describe_sorted_columns(block: Array) -> tuple[Array, Array, Array]:
    """Return the results of `describe_ties` for `block`, whose rows are sorted columns."""
    rows, sample_count = np.arange(len(block)), block.shape[1]
    indices, min_tied_count = np.arange(sample_count), _compute_min_tied_count(sample_count)
    is_run_start = np.ones(block.shape, bool)
    is_run_start[:, 1:] = block[:, 1:] != block[:, :-1]
    run_lengths = indices + 1 - np.maximum.accumulate(is_run_start * indices, axis=1)
    floor_counts = (block == block[:, :1]).sum(axis=1)
    is_floor = (floor_counts >= min_tied_count) | (block[:, 0] == 0)
    modes = np.where(is_floor, block[:, 0], block[rows, run_lengths.argmax(axis=1)])
    other_counts = np.where(block == modes[:, None], 0, run_lengths).max(axis=1)
    is_discrete = other_counts >= max(_DISCRETE_FRACTION * sample_count, _MIN_TIED_COUNT)
    is_fixed = is_floor | (~is_discrete & (run_lengths.max(axis=1) >= min_tied_count))
    starts = np.minimum(is_floor * floor_counts, sample_count - 1)[:, None]
    level_indices = starts + np.linspace(0, 1, _LEVEL_COUNT) * (sample_count - 1 - starts)
    levels = np.take_along_axis(block, np.rint(level_indices).astype(int), axis=1)
    levels[~is_discrete] = np.nan
    return np.where(is_fixed, modes, np.nan), is_floor, levels
