"""The description of a sample sheet column, which is saved with a model.

It holds only rounded summaries of at least `MIN_PARTICIPANTS` participants.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from foldwise.core.arrays import Array, encode_labels, parse_numbers
from foldwise.core.serializable import Serializable

NUMERIC, CATEGORICAL, DATE = "numeric", "categorical", "date"
OUTCOME, STATUS, TIME = "outcome", "status", "time"
COVARIATE, BATCH, GROUP = "covariate", "batch", "group"
MATCHED = "matched"

MIN_PARTICIPANTS = 5
_MAX_NUMERIC_CODES = 6
_MIN_LEVEL_COVERAGE = 0.9
_OUTLIER_Z, _OUTLIER_LOG_Z = 5, 10


@dataclass(frozen=True)
class Distribution(Serializable, serialized_name="ColumnDistribution"):
    """Rounded moments and bounds of a numeric column."""

    count: int
    """The number of participants."""
    mean: float
    std: float
    lower: float
    """The mean of the lowest values of `MIN_PARTICIPANTS` participants; `upper` likewise."""
    upper: float
    log_mean: float = 0.0
    log_std: float = 0.0
    """0 unless every value is positive."""

    @classmethod
    def from_values(cls, values: Array, groups: Array) -> Self | None:
        """Return the summary of `values`, or None if too few `groups` differ from their mode."""
        if len(set(groups)) < MIN_PARTICIPANTS:
            return None
        distinct_values, counts = np.unique(values, return_counts=True)
        is_carrier = (values != distinct_values[counts.argmax()]) | (counts.max() == 1)
        is_binary = len(distinct_values) == 2 and np.ptp(values) == 1
        if len(set(groups[is_carrier])) < MIN_PARTICIPANTS and not is_binary:
            return None
        order = np.argsort(values, kind="stable")
        sorted_values, sorted_groups = values[order], encode_labels(groups)[order]
        lower = _average_first_participants(sorted_values, sorted_groups)
        upper = _average_first_participants(sorted_values[::-1], sorted_groups[::-1])
        moments = _round_to_std(values, [values.mean(), values.std(), lower, upper])
        if values.min() > 0:
            logs = np.log(values)
            moments += _round_to_std(logs, [logs.mean(), logs.std()])
        return cls(len(set(groups)), *moments)

    def compute_z_scores(self, values: Array) -> tuple[Array, Array]:
        """Return the absolute z-scores of `values`, and of their logarithms.

        Where either side has no logarithm, the second equals the first.
        """
        z_scores = np.abs(values - self.mean) / self.std
        log_z_scores = z_scores.copy()
        if self.log_std:
            is_positive = values > 0
            log_z_scores[is_positive] = (
                np.abs(np.log(values[is_positive]) - self.log_mean) / self.log_std
            )
        return z_scores, log_z_scores

    def flag_outliers(self, values: Array) -> Array:
        """Return a mask of the `values` that neither a symmetric nor a skewed column would have."""
        z_scores, log_z_scores = self.compute_z_scores(values)
        is_outlier: Array = np.minimum(z_scores, log_z_scores) > _OUTLIER_Z
        return is_outlier | (log_z_scores > _OUTLIER_LOG_Z)


def _average_first_participants(values: Array, group_codes: Array) -> float:
    first_indices = np.sort(np.unique(group_codes, return_index=True)[1])
    return float(values[first_indices[:MIN_PARTICIPANTS]].mean())


def _round_to_std(values: Array, statistics: list[float]) -> list[float]:
    """Round `statistics` at the second significant digit of the standard deviation of `values`."""
    digits = 1 - math.floor(math.log10(values.std() or 1))
    return [round(float(statistic), digits) for statistic in statistics]


@dataclass(frozen=True)
class ColumnSchema(Serializable, serialized_name="ColumnSchema"):
    """What one sheet column means in a study. Every other sheet is validated against it."""

    name: str
    roles: list[str] = field(default_factory=list)
    type: str = CATEGORICAL
    """`DATE` values are days since 1970-01-01."""
    unit: str = ""
    """The unit that the cells were written with, if any."""
    missing_values: list[str] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    """The common categories or numeric codes, or a status's code for censoring. May be unknown."""
    distribution: Distribution | None = None
    """For `TIME`, that of the event times."""
    allows_codes: bool = False
    """Whether the study has verified that a value such as −9 is a measurement."""
    is_shared: bool = False
    """For `BATCH`, whether a name means the same batch in every sheet."""

    def with_cells(self, cells: Array, groups: Array) -> Self:
        """Return a copy that summarises the canonical `cells` of participants `groups`."""
        is_present = cells != ""
        cells, groups = cells[is_present], groups[is_present]
        values = parse_numbers(cells)
        if not len(cells) or np.isnan(values).any():
            levels = _find_common_levels(np.array([cell.casefold() for cell in cells]), groups)
            schema = replace(self, type=CATEGORICAL, unit="", levels=levels)
        else:
            schema = self.with_values(values, groups)
            if schema.type == NUMERIC and _is_coded(values):
                codes = np.array([str(int(value)) for value in values])
                if len(levels := _find_common_levels(codes, groups)) == len(set(codes)):
                    schema = replace(schema, levels=levels)
        if GROUP in self.roles or MATCHED in self.roles:
            return replace(schema, levels=[], distribution=None)
        return schema

    def with_values(self, values: Array, groups: Array) -> Self:
        """Return a copy that summarises the numbers `values` of participants `groups`."""
        return replace(
            self,
            type=DATE if self.type == DATE else NUMERIC,
            distribution=Distribution.from_values(values, groups),
        )

    def flag_outliers(self, values: Array) -> Array:
        """Return a mask of the `values` that are far from the distribution, and no known code."""
        if self.distribution is None:
            return np.zeros(len(values), bool)
        is_outlier = self.distribution.flag_outliers(values)
        return is_outlier & ~np.isin(values, parse_numbers(self.levels))

    def compute_bounds(self) -> tuple[float, float]:
        """Return the range of the codes, or else about that of the non-outlying numbers."""
        if self.distribution is None:
            return -math.inf, math.inf
        if self.levels:
            codes = parse_numbers(self.levels)
            return float(codes.min()), float(codes.max())
        summary, z_scores = self.distribution, np.array([-_OUTLIER_Z, _OUTLIER_Z])
        bounds = summary.mean + z_scores * summary.std
        if summary.log_std:
            log_bounds = np.exp(summary.log_mean + z_scores * summary.log_std)
            bounds = np.array(
                [max(min(bounds[0], log_bounds[0]), 0), max(bounds[1], log_bounds[1])]
            )
        return float(bounds[0]), float(bounds[1])

    def get_typical_values(self) -> Array:
        """Return the codes, or evenly spaced values between the bounds; none if unknown."""
        if self.distribution is None:
            return np.zeros(0)
        if self.levels:
            return np.repeat(parse_numbers(self.levels), MIN_PARTICIPANTS)
        return np.linspace(self.distribution.lower, self.distribution.upper, 20)

    def format_value(self, value: float) -> str:
        if self.type == DATE:
            return str(np.datetime64(round(value), "D"))
        return f"{value:,.6g} {self.unit}".strip()


def _is_coded(values: Array) -> bool:
    return 2 <= len(set(values)) <= _MAX_NUMERIC_CODES and not (values % 1).any()


def _find_common_levels(cells: Array, groups: Array) -> list[str]:
    """Return the levels of enough participants, or [] if they leave out many of the `cells`."""
    groups_by_level: dict[str, set[str]] = {}
    for cell, group in zip(cells.tolist(), groups.tolist(), strict=True):
        groups_by_level.setdefault(cell, set()).add(group)
    levels = sorted(
        level for level, members in groups_by_level.items() if len(members) >= MIN_PARTICIPANTS
    )
    if not levels or np.isin(cells, levels).mean() < _MIN_LEVEL_COVERAGE:
        return []
    return levels
