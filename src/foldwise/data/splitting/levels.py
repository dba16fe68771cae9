"""Conversion of a sample sheet column to a factor, for stratification and subgroup analysis."""

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks, parse_numbers

MAX_LEVELS = 30
_BIN_COUNT = 4
_MAX_CATEGORICAL_VALUES = 10
"""A numeric column with at most this many distinct values is categorical, such as batch numbers."""
MISSING_LEVEL = "(missing)"


def to_levels(text: Array) -> Array:
    """Return the level of each cell of `text`. A continuous column is cut at its quartiles."""
    is_present = text != ""
    names = np.where(is_present, text, MISSING_LEVEL).astype(object)
    if len(set(text[is_present])) <= _MAX_CATEGORICAL_VALUES:
        return names
    numbers = parse_numbers(text)
    distinct = np.unique(numbers[is_present])
    if np.isnan(distinct).any():
        return names
    if len(distinct) <= MAX_LEVELS and np.array_equal(distinct, np.arange(len(distinct)) + 1):
        return names  # consecutive integers from 1, such as plate numbers
    names[is_present] = bin_by_quartile(numbers[is_present])
    return names


def bin_by_quartile(numbers: Array) -> Array:
    """Return a label such as `Q1: 0.1 to 0.4` for each of `numbers`."""
    bins = (compute_average_ranks(numbers) - 1) * _BIN_COUNT // len(numbers)
    names = np.empty(len(numbers), dtype=object)
    for rank, bin_index in enumerate(np.unique(bins), 1):
        bin_values = numbers[bins == bin_index]
        number_format = ",.0f" if np.abs(bin_values).max() >= 1000 else ".4g"
        names[bins == bin_index] = (
            f"Q{rank}: {bin_values.min():{number_format}} to {bin_values.max():{number_format}}"
        )
    return names
