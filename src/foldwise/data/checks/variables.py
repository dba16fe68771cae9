"""Per-sample variables that might confound a study, and their association with the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import chdtrc, ndtri

from foldwise.core.arrays import Array, compute_average_ranks, encode_labels
from foldwise.data.checks.explained_variance import (
    PERFECT_R2,
    SIGNIFICANCE_LEVEL,
    compute_adjusted_r2,
)
from foldwise.data.checks.matched_sets import compute_within_set_association
from foldwise.data.factors import average_by_level, cross_factors, find_first_indices
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Assay, Design
from foldwise.data.splitting.levels import MISSING_LEVEL, bin_by_quartile
from foldwise.io.sheets.quantities import read_quantity

_MIN_MEAN_LEVEL_SIZE = 3
"""A column with smaller levels is close to an id, and cannot be tested."""
_MAX_CODE_COUNT = 10
"""A numeric column with at most this many distinct values is categorical."""
_MIN_CATEGORICAL_GAIN = 0.1
"""Numbers are labels, such as plates or days, if their values explain this much more than bins."""
_MIN_GROUPS_PER_TERM = 5
"""Limits the splines and interactions of covariates."""
_KNOT_RANGE = 2.0
_KNOT_COUNTS = {0: 1, 100: 3, 1000: 7}
"""The number of interior spline knots, by the minimum number of samples."""


@dataclass(frozen=True)
class Variable:
    """A sheet column or a technical statistic, with one value per sample of the study."""

    name: str
    levels: Array
    """Each sample's category, or the quartile of its number."""
    numbers: Array | None
    """None for a categorical variable; NaN for a missing value."""
    explained_fraction: float
    """The fraction of the outcome's variance between `levels`."""
    p_value: float

    @classmethod
    def from_cells(cls, name: str, cells: Array, design: Design) -> Self:
        """Build the variable of a sheet column, whose `cells` are "" where missing."""
        categorical = cls.from_categories(name, cells, design)
        quantity = read_quantity(cells) if len(set(cells) - {""}) > _MAX_CODE_COUNT else None
        if quantity is None:
            return categorical
        numeric = cls.from_numbers(name, quantity.values, design)
        if not numeric.is_predictive:
            return categorical if categorical.is_predictive else numeric
        level_count = len(set(cells))
        # The standard error of an adjusted R² with this many levels, if they explain nothing.
        standard_error = np.sqrt(2 * level_count) / max(len(cells) - level_count, 1)
        gain = categorical.explained_fraction - numeric.explained_fraction
        return categorical if gain > _MIN_CATEGORICAL_GAIN + 3 * standard_error else numeric

    @classmethod
    def from_categories(cls, name: str, cells: Array, design: Design) -> Self:
        levels = np.where(cells == "", MISSING_LEVEL, cells).astype(object)
        return cls(name, levels, None, *_test_variable(levels, None, design))

    @classmethod
    def from_numbers(cls, name: str, numbers: Array, design: Design) -> Self:
        is_present = ~np.isnan(numbers)
        levels = np.full(len(numbers), MISSING_LEVEL, object)
        levels[is_present] = bin_by_quartile(numbers[is_present])
        return cls(name, levels, numbers, *_test_variable(levels, numbers, design))

    @property
    def is_predictive(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    def to_log_scale(self) -> Self:
        """Return a copy that is modelled by the logarithm of its non-negative numbers."""
        assert self.numbers is not None
        smallest = self.numbers[self.numbers > 0].min()
        return replace(self, numbers=np.log(np.maximum(self.numbers, smallest)))

    def build_basis(self, knot_count: int | None = None) -> Array:
        """Return columns (samples, terms) that span the functions of this variable.

        A category has an indicator. A number has a linear spline of its normal score, with
        `knot_count` knots. By default it has as many as the samples allow, and its value too.
        """
        if self.numbers is None:
            codes = encode_labels(self.levels)
            return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)
        is_present = ~np.isnan(self.numbers)
        numbers = self.numbers[is_present]
        normal_scores = ndtri((compute_average_ranks(numbers) - 0.5) / len(numbers))
        columns = [normal_scores]
        if knot_count is None:
            knot_count = max(count for size, count in _KNOT_COUNTS.items() if size <= len(numbers))
            columns.append((numbers - numbers.mean()) / (numbers.std() or 1))
        knots = np.linspace(-_KNOT_RANGE, _KNOT_RANGE, knot_count + 2)[1:-1]
        columns += [np.abs(normal_scores - knot) for knot in knots]
        basis = np.zeros((len(is_present), len(columns)))
        basis[is_present] = np.column_stack(columns)
        return basis if is_present.all() else np.column_stack([basis, ~is_present])


def build_joint_basis(variables: Sequence[Variable]) -> Array:
    """Return the concatenated bases of `variables`. One that is not predictive has one knot."""
    return np.hstack(
        [variable.build_basis(None if variable.is_predictive else 1) for variable in variables]
    )


def build_interaction_basis(covariates: Assay, design: Design) -> Array:
    """Return the covariates' terms, with splines and pairwise products as far as groups allow."""
    variables = [
        Variable.from_cells(name, cells, design)
        for name, cells in zip(covariates.features, covariates.values.T, strict=True)
    ]
    max_term_count = design.group_count // _MIN_GROUPS_PER_TERM
    linear_bases = [variable.build_basis(knot_count=0) for variable in variables]
    basis = np.hstack([variable.build_basis() for variable in variables])
    if basis.shape[1] > max_term_count:
        return np.hstack(linear_bases)
    for first, second in combinations(linear_bases, 2):
        if basis.shape[1] + first.shape[1] * second.shape[1] <= max_term_count:
            products = first[:, :, None] * second[:, None]
            basis = np.hstack([basis, products.reshape(len(basis), -1)])
    return basis


def _test_variable(levels: Array, numbers: Array | None, design: Design) -> tuple[float, float]:
    """Return `_test_association`, or the test within matched sets if that is more significant."""
    outcome, groups = design.outcome, design.group_codes
    if outcome.classes:  # averaging a case with its controls would give units unequal variances
        groups = cross_factors(groups, encode_labels(outcome.values))
    explained_fraction, p_value = _test_association(levels, groups, outcome.encoded_targets)
    if not isinstance(outcome, MatchedOutcome):
        return explained_fraction, p_value
    within_fraction, within_p_value = compute_within_set_association(design, levels, numbers)
    if within_p_value < p_value:
        return max(explained_fraction, within_fraction), within_p_value
    return explained_fraction, p_value


def _test_association(levels: Array, group_codes: Array, targets: Array) -> tuple[float, float]:
    """Return the adjusted R² of `targets` on `levels`, and the p-value of a chi-squared test."""
    level_codes = encode_labels(levels)
    # Count each (group, level) pair once; otherwise any subject-level trait would be significant.
    units = cross_factors(group_codes, level_codes)
    unit_count, level_count = units.max() + 1, level_codes.max() + 1
    if not 1 < level_count <= unit_count / _MIN_MEAN_LEVEL_SIZE:
        return 0.0, 1.0
    r2 = compute_adjusted_r2(
        level_codes[find_first_indices(units)], average_by_level(units, targets)
    )
    sample_r2 = compute_adjusted_r2(level_codes, targets)
    explained_fraction = max(min(r2, sample_r2), 0.0)
    if r2 > PERFECT_R2:
        return explained_fraction, 0.0
    row_count = effective_count = unit_count
    if unit_count > group_codes.max() + 1:
        # Where levels vary within groups, larger groups would have too many units of the rare
        # levels. So each sample counts, with Kish's effective size.
        r2, row_count = sample_r2, len(units)
        effective_count = row_count**2 / (np.bincount(units) ** 2).sum()
    unadjusted = 1 - (1 - r2) * (row_count - level_count) / (row_count - 1)
    dimensions = max(targets.shape[1] - 1, 1)
    p_value = chdtrc((level_count - 1) * dimensions, effective_count * unadjusted * dimensions)
    return explained_fraction, float(p_value)
