"""Operations on integer-coded factors, with numpy only."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels, parse_numbers


def encode_levels(cells: Array) -> Array:
    """Return a code from 0 per distinct text, and -1 if empty. Numbers are sorted by value."""
    texts = sorted(set(cells) - {""})
    numbers = parse_numbers(np.array(texts, object))
    if not np.isnan(numbers).any():
        texts = [texts[index] for index in np.argsort(numbers, kind="stable")]
    code_by_text = {text: code for code, text in enumerate(texts)} | {"": -1}
    return np.array([code_by_text[cell] for cell in cells])


def count_groups_per_level(level_codes: Array, groups: Array) -> Array:
    """Return the number of `groups` in which each level occurs. Code -1 is a missing value."""
    is_present = level_codes >= 0
    if not is_present.any():
        return np.zeros(0, int)
    level_codes, groups = level_codes[is_present], groups[is_present]
    return np.bincount(level_codes[find_first_indices(cross_factors(level_codes, groups))])


def cross_factors(first: Array, second: Array) -> Array:
    """Return a code from 0 for each observed combination of `first` and `second`."""
    return encode_labels(first * (second.max() + 1) + second)


def find_first_indices(level_codes: Array) -> Array:
    """Return the index of the first occurrence of each distinct code."""
    return np.unique(level_codes, return_index=True)[1]


def find_constant_levels(level_codes: Array, values: Array) -> Array:
    """Return a mask of the levels in which `values` is constant. Codes are consecutive from 0."""
    differs = values != values[find_first_indices(level_codes)][level_codes]
    return np.bincount(level_codes, differs) == 0


def sum_by_level(level_codes: Array, values: Array) -> Array:
    """Return the sum of the rows of `values` per level. Codes are consecutive from 0."""
    order = np.argsort(level_codes, kind="stable")
    return np.add.reduceat(values[order], find_first_indices(level_codes[order]))


def average_by_level(level_codes: Array, values: Array) -> Array:
    counts = np.bincount(level_codes).astype(values.dtype)
    return sum_by_level(level_codes, values) / counts[:, None]


def centre_within_levels(level_codes: Array, values: Array) -> Array:
    return values - average_by_level(level_codes, values)[level_codes]


def draw_fixed_permutation(length: int) -> Array:
    """Return a fixed permutation for subsampling: evenly spaced rows could alias the design."""
    return np.random.default_rng(0).permutation(length)
