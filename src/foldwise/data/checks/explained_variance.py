"""The fraction of the outcome's variance that lies between the levels of a column."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.factors import sum_by_level

PERFECT_R2 = 1 - 1e-9
SIGNIFICANCE_LEVEL = 0.01


def compute_adjusted_r2(level_codes: Array, targets: Array) -> float:
    """Return the adjusted R² of a one-way ANOVA of `targets` on `level_codes`.

    It is 1 if every level has a single outcome, and about 0 if levels and outcome are independent.
    """
    level_codes, centred = encode_labels(level_codes), targets - targets.mean(axis=0)
    sample_count, level_count, total = len(level_codes), level_codes.max() + 1, (centred**2).sum()
    if level_count in (1, sample_count) or total == 0:
        return 0.0
    between = (sum_by_level(level_codes, centred) ** 2 / np.bincount(level_codes)[:, None]).sum()
    return float(1 - (1 - between / total) * (sample_count - 1) / (sample_count - level_count))
