"""Read survival times from one column, two columns or two dates."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from foldwise.config.data import TimeColumns, TimeSpan, list_time_columns
from foldwise.core.arrays import Array
from foldwise.core.column_schema import DATE
from foldwise.core.messages import UserError
from foldwise.io.names import to_alphanumeric
from foldwise.io.sheets.missing_codes import validate_no_missing_codes
from foldwise.io.sheets.quantities import Quantity, read_quantity
from foldwise.io.sheets.reader import SheetReader

_KEY = "outcome.time"
_EXPECTED = "a non-negative time since the start of follow-up"
_SPAN_ADVICE = "Set `outcome.time: {start: COLUMN, end: COLUMN}` (--time-start with --time)"
_TIME_NAME = re.compile("time|day|week|month|years|yrs|date|surv")
_AGE_NAME = re.compile("^age|birth")
LAST_CONTACT_NAME = re.compile("follow|contact|last|alive|censor")
_MIN_DISTINCT_DATES = 10
_MIN_TIMES_PER_COLUMN, _MAX_FOLLOW_UP_RATIO = 5, 8


def read_times(
    sheet: SheetReader, time: TimeColumns, is_event: Array, is_competing: Array, unit: str = ""
) -> Quantity:
    """Return each sample's time to its event or to censoring; in days if it is between dates.

    Times that state a unit are converted to `unit`, if that is given.
    """
    if isinstance(time, TimeSpan):
        times = _read_span(sheet, time, is_event, is_competing)
    else:
        times = _read_by_status(sheet, list_time_columns(time), is_event, is_competing)
    name = " or ".join(list_time_columns(time))
    if times.type == DATE:
        raise UserError(f"{_KEY}: '{name}' has dates; expected {_EXPECTED}. {_SPAN_ADVICE}.")
    if (times.values < 0).any():
        row = np.argmax(times.values < 0)
        source = f"{time.describe()} of" if isinstance(time, TimeSpan) else name
        raise UserError(
            f"{_KEY}: sample '{sheet.ids[row]}' has {source} '{times.values[row]:g}'; expected "
            f"{_EXPECTED}, or an empty cell. If it means missing, list it in "
            "`data.missing_values` (--missing-values)."
        )
    if not isinstance(time, TimeSpan) and not any(map(sheet.is_verified, list_time_columns(time))):
        for part in sheet.parts:
            values = times.values[part.row_indices]
            _validate_durations(values[~np.isnan(values)], name)
        if isinstance(time, list):
            _validate_same_unit(times.values, is_event, time)
    return times.to_unit(unit)


def _read_by_status(
    sheet: SheetReader, columns: Sequence[str], is_event: Array, is_competing: Array
) -> Quantity:
    """Return the first of `columns` for events, and the last for the other samples.

    A competing event takes the first where that is filled in, as the day of a death is.
    """
    quantities = [sheet.require_quantity(name, _KEY, _EXPECTED) for name in columns]
    filled = [quantity for quantity in quantities if not np.isnan(quantity.values).all()]
    if len({quantity.type for quantity in filled}) > 1:
        raise UserError(f"{_KEY}: of '{columns[0]}' and '{columns[1]}', only one has dates.")
    first, last = quantities[0], quantities[-1].to_unit(quantities[0].unit)
    values = np.where(
        is_event | (is_competing & ~np.isnan(first.values)), first.values, last.values
    )
    return Quantity(values, (filled or quantities)[0].type, last.unit)


def _read_span(
    sheet: SheetReader, span: TimeSpan, is_event: Array, is_competing: Array
) -> Quantity:
    start = sheet.require_quantity(span.start, f"{_KEY}.start", "a date")
    end = _read_by_status(sheet, span.end, is_event, is_competing).to_unit(start.unit)
    durations = end.values - start.values
    if start.type != end.type and not np.isnan(durations).all():
        raise UserError(
            f"{_KEY}: of '{span.start}' and '{span.end[0]}', one has dates and the other numbers. "
            "Write both as dates, such as 2021-05-24."
        )
    return Quantity(durations, unit="days" if start.type == DATE else end.unit)


def has_day_numbers(values: Array) -> bool:
    """Return True if `values` look like calendar years, or like day numbers such as Excel's.

    Durations start near zero, whereas dates lie in a narrow range far from it.
    """
    values = values[~np.isnan(values)]
    if len(set(values)) < _MIN_DISTINCT_DATES:
        return False
    lowest, highest = values.min(), values.max()
    return bool(lowest > max(10_000, highest / 2) or 1900 < lowest < highest < 2100)


def _validate_durations(times: Array, name: str) -> None:
    if has_day_numbers(times):
        raise UserError(
            f"{_KEY}: '{name}' is from {times.min():,.0f} to {times.max():,.0f}, which look like "
            f"dates stored as numbers; expected {_EXPECTED}. {_SPAN_ADVICE}. If they are "
            "durations, list the column in `verified_columns` (--verified-columns)."
        )
    # Events on day zero are common, so zero is no code here.
    validate_no_missing_codes(times[times > 0], f"{_KEY}: '{name}'")


def _validate_same_unit(times: Array, is_event: Array, columns: list[str]) -> None:
    """Raise if follow-up is far longer in one of the two `columns` than in the other."""
    event_times, other_times = (times[mask & (times > 0)] for mask in (is_event, ~is_event))
    if min(len(event_times), len(other_times)) < _MIN_TIMES_PER_COLUMN:
        return
    shorter, longer = sorted([event_times.max(), other_times.max()])
    if longer > _MAX_FOLLOW_UP_RATIO * shorter:
        raise UserError(
            f"{_KEY}: '{columns[0]}' goes up to {event_times.max():,g} and '{columns[1]}' up to "
            f"{other_times.max():,g}; expected one unit. If it is, list either column in "
            "`verified_columns` (--verified-columns)."
        )


def find_event_only_columns(
    columns: Iterable[tuple[str, Sequence[str]]], is_event: Array, is_censored: Array
) -> dict[str, Quantity]:
    """Return those of the named `columns` that have a time or a date only for events."""
    matches = {}
    for name, cells in columns:
        key = to_alphanumeric(name)
        if not _TIME_NAME.search(key) or _AGE_NAME.search(key):
            continue
        quantity = read_quantity(cells)
        if quantity is None or not is_event.any() or not is_censored.any():
            continue
        is_filled = ~np.isnan(quantity.values)
        if is_filled[is_event].mean() >= 0.8 and is_filled[is_censored].mean() <= 0.05:
            matches[name] = quantity
    return matches


def validate_event_times(
    sheet: SheetReader, time: TimeColumns, is_event: Array, is_censored: Array
) -> None:
    """Raise if `time` ends at the last contact, and another column has the time of the event."""
    end_columns = time.end if isinstance(time, TimeSpan) else list_time_columns(time)
    if len(end_columns) > 1 or sheet.is_verified(end_columns[0]):
        return
    end_name = sheet.resolve_column(end_columns[0], _KEY)
    end = sheet.require_quantity(end_name, _KEY, _EXPECTED)
    columns = ((str(name), cells.tolist()) for name, cells in sheet.frame.items())
    for name, candidate in find_event_only_columns(columns, is_event, is_censored).items():
        if name == end_name or candidate.type != end.type:
            continue
        has_event_time = is_event & ~np.isnan(candidate.values)
        event_times, times = candidate.values[has_event_time], end.values[has_event_time]
        is_incomplete = np.isnan(times).sum() > max(2, 0.1 * len(times))
        is_last_contact = LAST_CONTACT_NAME.search(to_alphanumeric(end_name))
        if is_incomplete or (is_last_contact and _is_dated_early(times, event_times, end.type)):
            key = f"{_KEY}.end" if isinstance(time, TimeSpan) else _KEY
            raise UserError(
                f"{_KEY}: '{end_name}' is empty or earlier for events whose time is in '{name}'. "
                f"Set `{key}: [{name}, {end_name}]` (--time twice). If '{name}' is not the time "
                f"of this event, list '{end_name}' in `verified_columns` (--verified-columns)."
            )


def _is_dated_early(times: Array, event_times: Array, column_type: str) -> bool:
    """Return True if `times` precede `event_times`, and are not just those in another unit."""
    is_paired = ~np.isnan(times)
    times, event_times = times[is_paired], event_times[is_paired]
    if not len(times) or (times <= event_times).mean() < 0.9:
        return False
    if column_type != DATE and times.any():
        factor = event_times.sum() / times.sum()
        if factor > 4:  # another unit, whose rounding error is up to one of that unit
            return bool((np.abs(event_times / factor - times) > 1).mean() > 0.1)
    return bool((event_times - times > 1).mean() > 0.1)
