"""Validate a column of one sheet against the `ColumnSchema` of another."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.column_schema import (
    CATEGORICAL,
    COVARIATE,
    DATE,
    MIN_PARTICIPANTS,
    TIME,
    ColumnSchema,
    Distribution,
)
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.sheets.labels import normalize_label

type SheetNames = tuple[str, str]
"""What messages call the sheet of the schema, and the sheet that is compared with it."""

NEW_SHEET_NAMES = ("the training data", "the new samples")
_WARNING_TIME_RATIO, _ERROR_TIME_RATIO = 4, 6
"""A month has 4.3 weeks; other units of time differ by 7 or more, and cohorts rarely do."""
_MIN_RECODED_FRACTION = 0.15
_MIN_STD_COUNT, _MAX_STD_RATIO = 10, 3


@dataclass(frozen=True)
class Mismatch:
    """How a column differs from its schema."""

    code: str
    text: str
    is_error: bool
    """True if the values cannot be in the schema's unit or coding."""

    def to_finding(self, column: str, is_verified: bool) -> Finding:
        """Return a warning, or raise `UserError` for an error in a column that is not verified."""
        if self.is_error and not is_verified:
            raise UserError(
                f"{self.text} If the values are right as they are, list '{column}' in "
                f"`verified_columns` (--verified-columns). [{self.code}]"
            )
        return Finding(self.code, "warning", self.text)


def compare_column(
    schema: ColumnSchema, cells: Array, names: SheetNames = NEW_SHEET_NAMES
) -> Mismatch | None:
    """Return how the canonical `cells` differ from `schema`, or None.

    For a schema with the role `TIME`, they are the event times.
    """
    cells = cells[cells != ""]
    if schema.type == CATEGORICAL:
        return _compare_levels(schema, cells, names)
    values = parse_numbers(cells)
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    if TIME in schema.roles:
        return _compare_event_times(schema, values[values > 0], names)
    return _compare_codes(schema, values, names) or _compare_numbers(schema, values, names)


def _compare_levels(schema: ColumnSchema, cells: Array, names: SheetNames) -> Mismatch | None:
    keys = set(map(normalize_label, schema.levels))
    unseen = [cell for cell in cells if normalize_label(cell) not in keys]
    # A single new level may be a new site; `add_covariates` reports it.
    if not keys or len(set(unseen)) < 2 or len(unseen) < max(len(cells) / 2, MIN_PARTICIPANTS):
        return None
    text = (
        f"'{schema.name}' has the levels {format_examples(sorted(set(unseen)))} in {names[1]}, but "
        f"{format_examples(schema.levels)} in {names[0]}. Spell them alike."
    )
    return Mismatch("covariate-unseen", text, is_error=True)


def _compare_codes(schema: ColumnSchema, values: Array, names: SheetNames) -> Mismatch | None:
    """Compare numeric codes. After a recoding from 0/1 to 1/2, the shared code is wrong too."""
    codes = parse_numbers(schema.levels)
    is_unseen = ~np.isin(values, codes)
    if not len(codes) or not is_unseen.any():
        return None
    distinct = np.unique(values)
    is_shifted_copy = np.array_equal(np.diff(distinct), np.diff(np.sort(codes)))
    # Stages 1 to 4 extend a training set's stages 1 and 3, which were therefore not binary codes.
    is_between = (codes.min() < distinct) & (distinct < codes.max())
    is_binary = len(codes) == 2 and not (np.isin(codes, distinct).all() and is_between.any())
    is_error = is_shifted_copy or (is_binary and is_unseen.mean() >= _MIN_RECODED_FRACTION)
    if not is_error and (mismatch := _compare_numbers(schema, values, names)):
        return mismatch
    unseen = [f"{value:g}" for value in np.unique(values[is_unseen])]
    text = (
        f"'{schema.name}' has {format_examples(unseen)} in {names[1]}, but only "
        f"{format_examples(schema.levels, 6)} in {names[0]}. If it is coded differently, recode it."
    )
    return Mismatch(
        "covariate-unseen" if COVARIATE in schema.roles else "column-shifted", text, bool(is_error)
    )


def _compare_numbers(schema: ColumnSchema, values: Array, names: SheetNames) -> Mismatch | None:
    expected = schema.distribution
    if expected is None:
        return None
    # Dates have no unit to mistake, and a later cohort has later ones.
    is_error = schema.type != DATE and _has_other_unit(expected, values)
    is_shifted = COVARIATE in schema.roles and (
        schema.flag_outliers(values).any() or _is_shifted(expected, values)
    )
    if not (is_error or is_shifted):
        return None
    lowest, highest, lower, upper = map(
        schema.format_value, (values.min(), values.max(), expected.lower, expected.upper)
    )
    text = (
        f"'{schema.name}' is {lowest if lowest == highest else f'from {lowest} to {highest}'} in "
        f"{names[1]}, but from about {lower} to {upper} in {names[0]}."
    )
    if schema.type != DATE:
        text += " If it is in another unit, convert it."
    return Mismatch("column-shifted", text, is_error)


def _has_other_unit(expected: Distribution, values: Array) -> bool:
    """Return True if the median is further off than a shift of two standard deviations explains.

    That shift may be on the linear or on the logarithmic scale, so both must exceed the limit.
    """
    # Without a log scale to discount it, the tail of a skewed column needs a wider margin.
    margin = 4 if expected.log_std else 10
    limit = 3 + margin / np.sqrt(len(values)) + 3 / np.sqrt(expected.count)
    [z_score], [log_z_score] = expected.compute_z_scores(np.median(values, keepdims=True))
    # A larger unit moves the values towards zero, which may be few standard deviations away.
    is_compressed = len(values) >= MIN_PARTICIPANTS and values.std() < expected.std / 5
    return bool(log_z_score > limit and (z_score > limit or is_compressed))


def _is_shifted(expected: Distribution, values: Array) -> bool:
    """Return True if the mean or the spread differs by much more than its sampling error."""
    mean, std = expected.mean, expected.std
    is_logarithmic = bool(expected.log_std and values.min() > 0)
    if is_logarithmic:
        values, mean, std = np.log(values), expected.log_mean, expected.log_std
    standard_error = np.sqrt(1 / len(values) + 1 / expected.count)
    if abs(values.mean() - mean) / std > 0.5 + 3 * standard_error:
        return True
    if is_logarithmic or len(set(values)) < _MIN_STD_COUNT:
        return False
    return not 1 / _MAX_STD_RATIO < values.std() / std < _MAX_STD_RATIO


def _compare_event_times(schema: ColumnSchema, times: Array, names: SheetNames) -> Mismatch | None:
    if schema.distribution is None or len(times) < MIN_PARTICIPANTS:
        return None
    expected, actual = np.exp(schema.distribution.log_mean), np.exp(np.log(times).mean())
    ratio = max(expected / actual, actual / expected)
    if ratio <= _WARNING_TIME_RATIO:
        return None
    text = (
        f"The typical event time in '{schema.name}' is {actual:,.4g} in {names[1]}, and "
        f"{expected:,.4g} in {names[0]}. If the times are in another unit, convert them."
    )
    return Mismatch("time-unit", text, bool(ratio > _ERROR_TIME_RATIO))
