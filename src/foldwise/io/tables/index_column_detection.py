"""Distinguish counters and numeric ids from measurements, using only their values.

Each test bounds the probability that a measurement has the pattern by chance. None uses the
outcome. `values` has shape (samples, features).
"""

import math
from collections.abc import Iterator

import numpy as np

from foldwise.core.arrays import Array, iter_chunks

_ALPHA = 1e-3
"""The family-wise probability, per table, of classifying a measurement as a counter."""
_MIN_LEVELS = 5
_MAX_SUSPECTS = 10
_PROBE_ROWS = 16


def find_integer_columns(values: Array) -> Array:
    """Return the indices of the columns whose non-missing values are all integers."""
    column_indices = np.flatnonzero(~_has_decimals(values[:_PROBE_ROWS]))
    is_integer = [~_has_decimals(chunk) for _, chunk in _iter_column_chunks(values, column_indices)]
    return column_indices[np.concatenate(is_integer)] if is_integer else column_indices


def _has_decimals(x: Array) -> Array:
    return np.asarray((np.floor(x) < x).any(axis=0))


def _iter_column_chunks(values: Array, column_indices: Array) -> Iterator[tuple[Array, Array]]:
    """Yield chunks of `column_indices` with their values: a view if contiguous, else a copy."""
    for chunk in iter_chunks(len(column_indices), len(values)):
        chunk_indices = column_indices[chunk]
        is_contiguous = chunk_indices[-1] - chunk_indices[0] == len(chunk_indices) - 1
        if is_contiguous:
            yield chunk_indices, values[:, chunk_indices[0] : chunk_indices[-1] + 1]
        else:
            yield chunk_indices, values[:, chunk_indices]


def find_counter_columns(values: Array, integer_indices: Array) -> list[int]:
    """Return the columns that enumerate samples, or subjects of equal size, in any order.

    In a counter, every value is equally frequent. In a measurement, some values tie more than
    others.
    """
    if len(values) < _MIN_LEVELS:
        return []
    matches = []
    for column_indices, chunk in _iter_column_chunks(values, integer_indices):
        for index in column_indices[_screen_equal_counts(chunk)]:
            log_probability = _compute_equal_counts_log_probability(values[:, index])
            if _is_significant(log_probability, len(integer_indices)):
                matches.append(int(index))
            if len(matches) > _MAX_SUSPECTS:
                return []
    return _discard_if_common(matches, values)


def _screen_equal_counts(x: Array) -> Array:
    """Return a mask of the columns of `x` that may have equal counts, as a fast prefilter.

    Their minimum and maximum are equally frequent, each in at most a fifth of the rows.
    """
    minima, maxima = x.min(axis=0), x.max(axis=0)
    min_counts, max_counts = (
        (x == extreme).sum(axis=0, dtype=np.int32) for extreme in (minima, maxima)
    )
    # Over a wider range, even a measurement has few ties.
    is_narrow = maxima - minima < len(x) ** 2 / 10
    is_candidate: Array = (
        is_narrow & (min_counts == max_counts) & (min_counts * _MIN_LEVELS <= len(x))
    )
    sorted_values = np.sort(x[:, is_candidate], axis=0)
    level_counts = 1 + (sorted_values[1:] != sorted_values[:-1]).sum(axis=0)
    is_candidate[is_candidate] = level_counts * min_counts[is_candidate] == len(x)
    return is_candidate


def _compute_equal_counts_log_probability(column: Array) -> float:
    """Return the log probability of equal counts under uniform sampling from the column's range."""
    counts = np.unique(column, return_counts=True)[1]
    if counts.min() != counts.max():
        return 0.0
    range_size = int(column.max() - column.min()) + 1
    level_count = len(counts)
    log_level_subsets = (
        _compute_log_factorial(range_size)
        - _compute_log_factorial(level_count)
        - _compute_log_factorial(range_size - level_count)
    )
    return log_level_subsets + _compute_log_multinomial(counts) - len(column) * math.log(range_size)


def find_monotonic_columns(values: Array, integer_indices: Array) -> list[int]:
    """Return the columns that are monotonic in the file's sample order."""
    if not _has_enough_samples(values, integer_indices):
        return []
    probe = values[:: max(1, len(values) // _PROBE_ROWS)][:, integer_indices]
    matches = []
    for index in integer_indices[_is_monotonic(probe) & (probe[0] != probe[-1])]:
        counts = np.unique(values[:, index], return_counts=True)[1]
        has_many_levels = len(counts) >= _MIN_LEVELS and 2 * counts.max() < len(values)
        log_probability = math.log(2) - _compute_log_multinomial(counts)
        is_unlikely = _is_significant(log_probability, len(integer_indices))
        if has_many_levels and is_unlikely and _is_monotonic(values[:, index]):
            matches.append(int(index))
    return _discard_if_common(matches, values)


def _has_enough_samples(values: Array, integer_indices: Array) -> bool:
    """Return True if there are enough samples for a monotonic order to be significant."""
    if not len(integer_indices):
        return False
    return _is_significant(-_compute_log_factorial(len(values)), len(integer_indices))


def _is_significant(log_probability: float, test_count: int) -> bool:
    """Return True if the probability is below `_ALPHA` after Bonferroni correction."""
    return log_probability < math.log(_ALPHA / test_count)


def _is_monotonic(x: Array) -> Array:
    differences = np.diff(x, axis=0)
    return np.asarray((differences >= 0).all(axis=0) | (differences <= 0).all(axis=0))


def find_coded_columns(values: Array, integer_indices: Array) -> list[int]:
    """Return the columns of small or consecutive integers, if 90% of all columns have decimals."""
    if 10 * len(integer_indices) > values.shape[1]:
        return []
    matches = []
    for index in integer_indices:
        observed = values[~np.isnan(values[:, index]), index]
        levels = np.unique(observed)
        if len(levels) < 2 or np.count_nonzero(observed) < max(2 * _MIN_LEVELS, len(values) / 5):
            continue
        if np.abs(levels).max() < 100 or is_consecutive(observed):
            matches.append(int(index))
    return _discard_if_common(matches, values)


def is_consecutive(column: Array) -> bool:
    """Return True if the levels nearly fill their range and none is frequent, like subject ids."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) < _MIN_LEVELS:
        return False
    return bool(np.ptp(levels) < 1.25 * len(levels) and 4 * counts.max() <= counts.sum())


def is_id_like(column: Array) -> bool:
    """Return True if the values nearly fill their range or mostly repeat, like subject ids."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) < 2:
        return False
    return is_consecutive(column) or bool(levels[0] > 0 and 2 * (counts > 1).sum() > len(levels))


def _discard_if_common(matches: list[int], values: Array) -> list[int]:
    """Return `matches`, or [] if the pattern is typical of the table, as it is for ranks."""
    return matches if len(matches) <= _MAX_SUSPECTS and 2 * len(matches) < values.shape[1] else []


def _compute_log_factorial(number: int) -> float:
    return math.lgamma(number + 1)


def _compute_log_multinomial(counts: Array) -> float:
    """Return the log of the number of distinct orderings of values with these `counts`."""
    return _compute_log_factorial(int(counts.sum())) - sum(
        _compute_log_factorial(int(count)) for count in counts
    )
