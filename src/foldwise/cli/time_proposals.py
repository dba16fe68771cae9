"""Propose the times, the entry and the competing events of an outcome, for `foldwise init`."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from foldwise.config.data import TimeColumns, TimeSpan
from foldwise.core.arrays import Array
from foldwise.core.column_schema import DATE
from foldwise.data.checks.endpoints import Endpoint, find_event_statuses
from foldwise.io.names import to_alphanumeric
from foldwise.io.sheets.dates import is_date_like
from foldwise.io.sheets.entry_times import find_entry_column, is_age_name
from foldwise.io.sheets.event_times import (
    LAST_CONTACT_NAME,
    find_event_only_columns,
    has_day_numbers,
)
from foldwise.io.sheets.quantities import read_quantity
from foldwise.io.sheets.statuses import is_censored_label, is_death_label, is_other_cause_label

_START_NAME = re.compile("start|diagnos|dx|surg|random|enrol|baseline|entry|collect|sampl|index")
_END_NAME = re.compile(f"{LAST_CONTACT_NAME.pattern}|end|stop|exit|event|death")


def propose_time(
    sheet: Mapping[str, list[str]], endpoints: Sequence[Endpoint]
) -> tuple[str, TimeColumns] | None:
    """Return a status and its times, unless one of `endpoints` has them in a single column."""
    for time, status in endpoints:
        if not LAST_CONTACT_NAME.search(to_alphanumeric(time)) and _is_complete(
            sheet, time, status
        ):
            return None
    date_columns = [name for name, cells in sheet.items() if _has_dates(cells)]
    for status in find_event_statuses(sheet):
        is_censored = np.array([is_censored_label(cell) for cell in sheet[status]], bool)
        is_event = ~is_censored & (np.array(sheet[status], object) != "")
        event_columns = find_event_only_columns(sheet.items(), is_event, is_censored)
        end_columns = [
            name
            for name, cells in sheet.items()
            if _END_NAME.search(to_alphanumeric(name)) and _is_filled(cells, is_censored)
        ]
        for end in end_columns:
            is_date = end in date_columns
            event_ends = [name for name in event_columns if (name in date_columns) == is_date]
            starts = [
                name
                for name in date_columns
                if name != end and _START_NAME.search(to_alphanumeric(name))
            ]
            if is_date and starts:
                return status, TimeSpan(start=starts[0], end=[*event_ends[:1], end])
            if not is_date and event_ends and _has_durations(end, sheet[end]):
                return status, [event_ends[0], end]
    return None


def propose_age_endpoint(sheet: Mapping[str, list[str]]) -> tuple[str, str] | None:
    """Return a status and an age at exit, if `sheet` has them beside an age at entry."""
    exits = [name for name in sheet if is_age_name(name) and propose_entry(sheet, name)]
    for status in find_event_statuses(sheet):
        for name in exits:
            if _is_complete(sheet, name, status):
                return status, name
    return None


def propose_entry(sheet: Mapping[str, list[str]], time: TimeColumns) -> str | None:
    """Return the column that is plainly the delayed entry of `time`, if there is one."""
    if not isinstance(time, str):
        return None
    quantity = read_quantity(sheet[time])
    return find_entry_column(sheet.items(), time, quantity.values) if quantity else None


def propose_competing(statuses: Sequence[str]) -> list[str]:
    """Return the likely competing events, if `statuses` has several besides censoring."""
    causes = sorted(status for status in set(statuses) - {""} if not is_censored_label(status))
    if len(causes) < 2 or len(set(statuses) - {""}) < 3:
        return []
    for is_competing in (is_other_cause_label, is_death_label):
        matches = list(filter(is_competing, causes))
        if 0 < len(matches) < len(causes):
            return matches
    return causes[-1:]


def _is_complete(sheet: Mapping[str, list[str]], time: str, status: str) -> bool:
    statuses = np.array(sheet[status], object)
    return not _has_dates(sheet[time]) and all(
        _is_filled(sheet[time], statuses == level) for level in set(statuses) - {""}
    )


def _is_filled(cells: Sequence[str], mask: Array) -> bool:
    return bool(mask.any() and (np.array(cells, object)[mask] != "").mean() > 0.5)


def _has_dates(cells: Sequence[str]) -> bool:
    if quantity := read_quantity(cells):
        return quantity.type == DATE or has_day_numbers(quantity.values)
    return any(cells) and all(is_date_like(cell) for cell in cells if cell)


def _has_durations(name: str, cells: Sequence[str]) -> bool:
    quantity = read_quantity(cells)
    if quantity is None or to_alphanumeric(name).startswith("age"):
        return False
    return len(set(cells)) > 5
