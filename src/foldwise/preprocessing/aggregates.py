"""Statistics that a shared model may store, because none is the value of one sample.

A minimum or a median is one sample's value, and the mean of a feature with one carrier can be
solved for that carrier's. docs/sharing.md lists where each function is used.
"""

import numpy as np

from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.column_schema import MIN_PARTICIPANTS
from foldwise.core.column_statistics import iter_sorted_columns

_SCREENING_ROW_COUNTS = (16, 256)


def get_min_count(total_count: int) -> int:
    """Return `MIN_PARTICIPANTS`, or half of a smaller `total_count`, which could never reach it."""
    return max(min(MIN_PARTICIPANTS, total_count // 2), 1)


def round_significant(values: Array, digits: int) -> Array:
    """Return the one-dimensional `values` rounded to `digits` significant digits."""
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])


def compute_smoothed_medians(x: Array) -> Array:
    """Return the mean of each column's five or six central values, ignoring NaN.

    A median that five samples have in common is returned unchanged, so zeros stay zeros.
    """
    medians = []
    for block in iter_sorted_columns(x):
        counts = np.count_nonzero(~np.isnan(block), axis=1)[:, None]
        starts = np.maximum((counts - MIN_PARTICIPANTS) // 2, 0)
        indices = starts + np.arange(MIN_PARTICIPANTS + 1)
        is_central = indices < counts - starts
        window = np.take_along_axis(block, np.minimum(indices, len(x) - 1), axis=1)
        sums = np.sum(window, axis=1, where=is_central, dtype=np.float64)
        means = sums / np.maximum(is_central.sum(axis=1), 1)
        middle = np.take_along_axis(block, counts // 2, axis=1)
        is_tied = np.count_nonzero(block == middle, axis=1) >= MIN_PARTICIPANTS
        means[is_tied] = middle[is_tied, 0]
        means[counts[:, 0] == 0] = np.nan
        medians.append(coarsen_sparse_estimates(means, counts[:, 0], len(x)))
    return np.concatenate(medians).astype(x.dtype)


def compute_smoothed_minima(x: Array) -> Array:
    """Return the mean of each column's five lowest values: geometric if they are all positive."""
    minima = []
    for block in iter_sorted_columns(x):
        lowest = block[:, :MIN_PARTICIPANTS].astype(np.float64)
        is_observed, is_positive = ~np.isnan(lowest), lowest[:, 0] > 0
        lowest[is_positive] = np.log(lowest[is_positive])
        counts = is_observed.sum(axis=1)
        means = np.sum(lowest, axis=1, where=is_observed) / np.maximum(counts, 1)
        means[is_positive] = np.exp(means[is_positive])
        means[block[:, 0] == 0] = 0
        minima.append(coarsen_sparse_estimates(means, counts, len(x)))
    return np.concatenate(minima)


def coarsen_sparse_estimates(estimates: Array, counts: Array, row_count: int) -> Array:
    """Round to one significant digit, in place, the `estimates` from too few values (`counts`)."""
    is_sparse = counts < get_min_count(row_count)
    estimates[is_sparse] = round_significant(estimates[is_sparse], 1)
    return estimates


def average_neighbours(sorted_values: Array) -> Array:
    """Return `sorted_values` with each run of five to nine replaced by its mean."""
    if not len(sorted_values):
        return sorted_values
    run_count = max(len(sorted_values) // MIN_PARTICIPANTS, 1)
    runs = np.arange(len(sorted_values)) * run_count // len(sorted_values)
    return (np.bincount(runs, sorted_values) / np.bincount(runs))[runs]


def smooth_untied_values(values: Array) -> Array:
    """Return `values`, sorted, with those that few samples have averaged or, if few, omitted."""
    distinct_values, counts = np.unique(values, return_counts=True)
    is_tied = np.repeat(counts >= MIN_PARTICIPANTS, counts)
    values = np.repeat(distinct_values, counts)
    if is_tied.any() and np.count_nonzero(~is_tied) < MIN_PARTICIPANTS:
        return values[is_tied]
    return np.sort(np.append(values[is_tied], average_neighbours(values[~is_tied])))


def find_rare_columns(
    x: Array,
    group_codes: Array,
    row_indices: Array | None = None,
    column_indices: Array | None = None,
) -> Array:
    """Return a mask of the `column_indices` of `x` with too few carriers among `row_indices`.

    Both default to all. A carrier has a value other than the column's mode. The rows with one of
    `group_codes` are one participant, unless the groups are so few that they are probably sites.
    """
    order = np.argsort(group_codes, kind="stable")
    rows = order if row_indices is None else row_indices[order]
    columns = np.arange(x.shape[1]) if column_indices is None else column_indices
    group_starts = np.unique(group_codes[order], return_index=True)[1]
    # A subset of the groups has no more carriers than all of them, and clears most columns.
    candidates = np.arange(len(columns))
    for row_count in _SCREENING_ROW_COUNTS:
        subset = x[rows[group_starts[:row_count]]].take(columns[candidates], axis=1)
        candidates = candidates[find_carriers(subset).sum(axis=0) < MIN_PARTICIPANTS]
        if not len(candidates):
            break
    is_rare = np.zeros(len(columns), bool)
    for chunk in iter_chunks(len(candidates), len(rows)):
        is_carrier = find_carriers(x[np.ix_(rows, columns[candidates[chunk]])])
        group_counts = np.logical_or.reduceat(is_carrier, group_starts).sum(axis=0)
        has_few_samples = is_carrier.sum(axis=0) < get_min_count(len(rows))
        has_few_groups = group_counts < get_min_count(len(group_starts))
        is_rare[candidates[chunk]] = has_few_samples | has_few_groups
    return is_rare


def find_carriers(x: Array) -> Array:
    """Return a mask of the values of `x` that are neither NaN nor their column's mode."""
    modes, indices = [np.zeros(0, x.dtype)], np.arange(len(x))
    for block in iter_sorted_columns(x):
        is_run_start = np.ones(block.shape, bool)
        is_run_start[:, 1:] = block[:, 1:] != block[:, :-1]
        run_lengths = indices - np.maximum.accumulate(is_run_start * indices, axis=1)
        modes.append(block[np.arange(len(block)), run_lengths.argmax(axis=1)])
    return (x != np.concatenate(modes)) & ~np.isnan(x)
