"""Recognition of levels that are the steps of a numeric outcome, such as time points or doses."""

import math
import re
from collections import defaultdict

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.checks import profiles
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.within_group_similarity import MAX_SAMPLES, standardize_rows
from foldwise.data.factors import (
    average_by_level,
    draw_fixed_permutation,
    encode_levels,
    find_constant_levels,
    find_first_indices,
)
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.regression import RegressionOutcome

_NUMBER = re.compile(r"((?:(?<![\w.])-)?\d+(?:\.\d+)?)")
_MIN_RESTATED_FRACTION = 0.75
"""The other levels may have labels such as `baseline`."""
_MAX_ORDER_PROBABILITY = 0.05
"""The most that the probability may be of numbering levels in the outcome's order by chance."""
_SIGNIFICANCE_LEVEL, _PERMUTATION_COUNT = 0.01, 1000
_MIN_ADJACENT_FRACTION = 0.3
"""The least covariance of adjacent levels, as a fraction of the variance between levels."""


def has_design_values(outcome: Outcome) -> bool:
    """Return True if a numeric outcome's values look chosen, as times and doses are, not measured.

    They are evenly spaced, multiples of the smallest, or have one significant digit.
    """
    if not isinstance(outcome, RegressionOutcome):
        return False
    values = np.unique(outcome.values)
    magnitudes = np.abs(values[values != 0])
    if not 2 < len(values) <= len(outcome) / 2:
        return False
    steps, decades = np.diff(values), 10 ** np.floor(np.log10(magnitudes) + 1e-6)
    return any(
        np.allclose(ratios, ratios.round(), rtol=1e-6, atol=1e-3)
        for ratios in (steps / steps.max(), magnitudes / magnitudes.min(), magnitudes / decades)
    )


def restates_outcome(outcome: Outcome, cells: Array) -> bool:
    """Return True if the numbers in `cells` are the outcome, or order it, as `4h` or `T2` for 4."""
    is_present = cells != ""
    if not isinstance(outcome, RegressionOutcome) or not is_present.any():
        return False
    cells, values = cells[is_present], outcome.values[is_present]
    level_codes = encode_levels(cells)
    first_indices = find_first_indices(level_codes)
    means = average_by_level(level_codes, values[:, None])[:, 0]
    # A series is the levels whose labels differ only in a number, and so have one unit.
    series = defaultdict(list)
    for cell, mean in zip(cells[first_indices], means, strict=True):
        if match := _NUMBER.search(cell):
            series[cell[: match.start()], cell[match.end() :]].append((float(match[0]), mean))
    equal_count = sum(
        math.isclose(number, mean, rel_tol=0.01, abs_tol=0.02 * np.ptp(means))
        for pairs in series.values()
        for number, mean in pairs
    )
    if equal_count >= _MIN_RESTATED_FRACTION * len(means):
        return True
    if not has_design_values(outcome) or not find_constant_levels(level_codes, values).all():
        return False
    steps = [np.diff([mean for _, mean in sorted(pairs)]) for pairs in series.values()]
    log_chance = -sum(math.lgamma(len(differences) + 2) for differences in steps)
    return log_chance < math.log(_MAX_ORDER_PROBABILITY) and all(
        (differences > 0).all() for differences in steps
    )


def follows_trajectory(study: CheckInputs, level_codes: Array) -> bool:
    """Return True if levels with adjacent outcomes have similar profiles, beyond a linear trend.

    Time points do, whatever their labels. What is particular to a subject or a cell line is not
    shared with the one that has the next outcome.
    """
    outcome = study.design.outcome
    if not isinstance(outcome, RegressionOutcome):
        return False
    row_indices = draw_fixed_permutation(len(level_codes))
    row_indices = row_indices[level_codes[row_indices] >= 0][:MAX_SAMPLES]
    level_codes = encode_labels(level_codes[row_indices])
    means = average_by_level(level_codes, outcome.encoded_targets[row_indices])
    z, sizes = standardize_rows(study, row_indices), np.bincount(level_codes)
    centroids = average_by_level(level_codes, z)
    within_variance = ((z - centroids[level_codes]) ** 2).sum() / max(len(z) - len(sizes), 1)
    centroids = profiles.remove_outcome_effect(centroids, np.zeros(len(means), int), means)
    similarity = centroids @ centroids.T
    between_variance = (
        similarity.trace() / max(len(sizes) - 2, 1) - (within_variance / sizes).mean()
    )
    rng, order = np.random.default_rng(0), np.argsort(means[:, 0], kind="stable")
    orders = rng.permuted(np.tile(order, (_PERMUTATION_COUNT, 1)), axis=1)
    null_similarities = similarity[orders[:, :-1], orders[:, 1:]].mean(axis=1)
    observed = similarity[order[:-1], order[1:]].mean()
    return bool(
        observed > np.quantile(null_similarities, 1 - _SIGNIFICANCE_LEVEL)
        and observed > null_similarities.mean() + _MIN_ADJACENT_FRACTION * between_variance
    )
