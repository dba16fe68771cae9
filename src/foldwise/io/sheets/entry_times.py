"""Read the times of delayed entry, and detect a column of them that the study ignores."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from foldwise.config.data import TimeColumns, TimeSpan, format_time_name
from foldwise.core.arrays import Array
from foldwise.core.column_schema import DATE, NUMERIC
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.io.sheets.event_times import has_day_numbers
from foldwise.io.sheets.quantities import read_quantity
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.validation import Mismatch

_KEY = "outcome.entry"
_EXPECTED = "the time at which a sample came under observation, in the unit of `outcome.time`"
_AGE_NAME = re.compile("(?<![A-Za-z])(?i:age)|(?<=[a-z])Age")
_ENTRY_NAME = re.compile("(?i)entry|enrol|recruit|trunc|^t_?start")
_MIN_PAIRED_SAMPLES = 10
_MAX_LATER_FRACTION, _MAX_EQUAL_FRACTION = 0.02, 0.2
_MIN_LATER_BY_CHANCE = 8
_MIN_OFFSET = 0.25
"""The least ratio of minimum to median in a column whose origin precedes all observation."""


def read_entries(
    sheet: SheetReader, column: str, time: TimeColumns, times: Array, unit: str
) -> Array:
    """Return each sample's entry in `unit`, or raise if one is after its entry of `times`."""
    quantity = sheet.require_quantity(column, _KEY, _EXPECTED)
    if isinstance(time, TimeSpan) and (quantity.type == DATE or has_day_numbers(quantity.values)):
        start = sheet.require_quantity(time.start, "outcome.time.start", "a date")
        if start.type != quantity.type and not np.isnan(quantity.values).all():
            raise UserError(
                f"{_KEY}: of '{column}' and '{time.start}', one has dates and the other numbers. "
                "Write both as dates, such as 2021-05-24."
            )
        entries = np.maximum(quantity.values - start.values, 0)
    elif quantity.type == DATE:
        raise UserError(
            f"{_KEY}: '{column}' has dates; expected {_EXPECTED}. Dates need "
            "`outcome.time: {start: COLUMN, end: COLUMN}` (--time-start with --time)."
        )
    else:
        try:
            entries = quantity.to_unit(unit).values
        except UserError as error:
            raise UserError(f"{_KEY}: '{column}' {error}") from None
    if (entries < 0).any():
        row = np.argmax(entries < 0)
        raise UserError(
            f"{_KEY}: sample '{sheet.ids[row]}' has {column} '{entries[row]:g}'; expected "
            f"{_EXPECTED}, or 0 if that was at or before the origin. If it means missing, list it "
            "in `data.missing_values` (--missing-values)."
        )
    if (is_late := entries > times).any():
        row = np.argmax(is_late)
        raise UserError(
            f"{_KEY}: '{column}' is after '{format_time_name(time)}' in "
            f"{format_count(int(is_late.sum()), 'sample')}, such as '{sheet.ids[row]}' "
            f"({entries[row]:g} and {times[row]:g}). Both need one origin and one unit, as age at "
            "sampling and age at exit have. To exclude a sample, empty its entry."
        )
    return entries


def is_age_name(name: str) -> bool:
    return _AGE_NAME.search(name) is not None


def find_entry_column(
    columns: Iterable[tuple[str, Sequence[str]]], time_name: str, times: Array
) -> str | None:
    """Return the one of the named `columns` that is plainly the entry that belongs to `times`.

    Its values precede `times`. Either both are ages by name, or that order is no accident and the
    column is an entry by its name or by starting, like `times`, far from zero.
    """
    has_offset, matches = _has_offset(times), []
    for name, cells in columns:
        has_entry_name = is_age_name(name) or _ENTRY_NAME.search(name) is not None
        quantity = read_quantity(cells) if has_entry_name or has_offset else None
        if quantity is None or quantity.type != NUMERIC:
            continue
        is_paired = ~np.isnan(quantity.values + times)
        entries, exits = quantity.values[is_paired], times[is_paired]
        if len(entries) < _MIN_PAIRED_SAMPLES or not (has_entry_name or _has_offset(entries)):
            continue
        later_count = int(np.sum(entries > exits))
        if later_count > _MAX_LATER_FRACTION * len(entries):
            continue
        if np.mean(entries == exits) > _MAX_EQUAL_FRACTION or not entries.any():
            continue
        later_by_chance = np.sort(exits).searchsorted(entries).mean()
        are_ages = is_age_name(name) and is_age_name(time_name)
        if are_ages or later_by_chance >= max(_MIN_LATER_BY_CHANCE, 5 * later_count):
            matches.append(name)
    return min(matches, key=lambda name: not _ENTRY_NAME.search(name), default=None)


def _has_offset(values: Array) -> bool:
    values = values[~np.isnan(values)]
    return bool(len(values) and values.min() > _MIN_OFFSET * np.median(values) > 0)


def check_ignored_entry(sheet: SheetReader, time_columns: list[str], times: Array) -> list[Finding]:
    """Raise if `times` plainly have an entry in `sheet`, or warn if they are verified."""
    columns = ((str(name), cells.tolist()) for name, cells in sheet.frame.items())
    name = find_entry_column(columns, time_columns[-1], times)
    if name is None:
        return []
    text = (
        f"'{time_columns[-1]}' looks like a time at exit, and '{name}' like the time at entry. "
        "Counting a sample as at risk before it entered makes anything that varies with the entry, "
        f"such as age, seem to predict. Set `outcome.entry: {name}`."
    )
    mismatch = Mismatch("entry-ignored", text, is_error=True)
    return [mismatch.to_finding(time_columns[-1], any(map(sheet.is_verified, time_columns)))]
