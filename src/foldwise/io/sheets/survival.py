"""Read a survival outcome from the sheet's status, time and entry columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.config.data import (
    OutcomeSection,
    TimeColumns,
    TimeSpan,
    format_time_name,
    list_time_columns,
)
from foldwise.core.arrays import Array
from foldwise.core.column_schema import NUMERIC, STATUS, TIME, ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.core.survival_labels import FollowUp, format_survival_labels, parse_survival_labels
from foldwise.io.sheets.entry_times import check_ignored_entry, read_entries
from foldwise.io.sheets.event_times import read_times, validate_event_times
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.statuses import StatusColumn
from foldwise.io.table import build_findings


@dataclass(frozen=True)
class SurvivalParser:
    """The `OutcomeParser` for a status column and a time column."""

    section: OutcomeSection
    time: TimeColumns

    @property
    def time_column(self) -> str:
        return format_time_name(self.time)

    def parse_study_labels(self, sheet: SheetReader) -> tuple[Array, list[Finding]]:
        section, status = self.section, StatusColumn.from_sheet(sheet, self.section)
        status.validate_study()
        times, entries = self._parse_times(sheet, status)
        exclusions = {
            f"with no usable {section.column}": ~status.has_status,
            f"with no {self.time_column}": np.isnan(times),
        }
        if entries is not None:
            exclusions[f"with no {section.entry}"] = np.isnan(entries)
            exclusions["that left at the time of entry, and so was never at risk"] = (
                entries == times
            )
        findings, is_labelled = [], np.ones(len(times), bool)
        for reason, is_excluded in exclusions.items():
            ids = sheet.ids[is_labelled & is_excluded]
            findings += build_findings("samples-left-out", ids, "sample", f"Excluded {{}} {reason}")
            is_labelled &= ~is_excluded
        findings.append(self._summarize_events(times, status, is_labelled))
        findings += status.check_labels(sheet.is_verified(section.column))
        if entries is None and not isinstance(self.time, TimeSpan):
            findings += check_ignored_entry(sheet, list_time_columns(self.time), times)
        return _format_labels(times, entries, status, _name_strata(sheet)), findings

    def validate_labels(self, values: Array) -> Array:
        follow_up = parse_survival_labels(values)
        times, is_event = np.abs(follow_up.signed_times), ~np.signbit(follow_up.signed_times)
        if not is_event.any():
            raise UserError("outcome.positive: no usable sample had the event.")
        if self.section.competing and follow_up.is_competing is None:
            raise UserError("outcome.competing: no usable sample had a competing event.")
        if np.ptp(times) == 0:
            raise UserError(
                f"outcome.time: '{self.time_column}' is {times[0]:g} in every sample; expected "
                "times that vary."
            )
        first_event_time, last_time = times[is_event].min(), times.max()
        for horizon in self.section.horizons:
            if not first_event_time <= horizon <= last_time:
                raise UserError(
                    f"outcome.horizons: {horizon:g} is outside the follow-up; expected a time "
                    f"from the first event at {first_event_time:g} to {last_time:g}, in the units "
                    f"of '{self.time_column}'."
                )
        return values

    def describe_columns(self, sheet: SheetReader) -> list[ColumnSchema]:
        status = StatusColumn.from_sheet(sheet, self.section)
        unit = read_times(sheet, self.time, status.is_event, status.is_competing).unit
        return [
            ColumnSchema(self.section.column, [STATUS], levels=status.list_censoring_codes()),
            ColumnSchema(self.time_column, [TIME], NUMERIC, unit),
        ]

    def parse_cohort_labels(
        self, sheet: SheetReader, classes: Sequence[str], schemas: Mapping[str, ColumnSchema]
    ) -> Array:
        """Return the labels, or raise if the status cannot be in the study's coding."""
        status = StatusColumn.from_sheet(sheet, self.section)
        unit = schemas[TIME].unit if TIME in schemas else ""
        times, entries = self._parse_times(sheet, status, unit)
        if not np.isnan(times).all():
            status.validate_cohort(schemas.get(STATUS))
        return _format_labels(times, entries, status)

    def _parse_times(
        self, sheet: SheetReader, status: StatusColumn, unit: str = ""
    ) -> tuple[Array, Array | None]:
        """Return the times of exit, and those of entry if the study has them."""
        quantity = read_times(sheet, self.time, status.is_event, status.is_competing, unit)
        times, has_status = quantity.values, status.has_status
        validate_event_times(sheet, self.time, status.is_event, status.is_censored)
        for name, mask in (
            ("censored samples", status.is_censored),
            ("events", status.is_event),
            ("competing events", status.is_competing),
        ):
            _validate_missing_times(
                self.time_column, name, mask[has_status], np.isnan(times[has_status])
            )
        if not self.section.entry:
            return times, None
        status_times = np.where(has_status, times, np.nan)
        return times, read_entries(
            sheet, self.section.entry, self.time, status_times, quantity.unit
        )

    def _summarize_events(self, times: Array, status: StatusColumn, is_labelled: Array) -> Finding:
        event_times = times[status.is_event & is_labelled]
        _, tie_counts = np.unique(event_times, return_counts=True)
        competing_text = ""
        if self.section.competing:
            competing_text = f", {np.sum(status.is_competing & is_labelled):,} a competing event"
        message = (
            f"{format_count(len(event_times), 'sample')} had the event ({self.section.column} is "
            f"{self.section.positive}){competing_text} and "
            f"{np.sum(status.is_censored & is_labelled):,} were censored. "
            f"Times of zero, which are kept: {np.count_nonzero(times[is_labelled] == 0):,}. "
            f"Events that are tied with another: {tie_counts[tie_counts > 1].sum():,}."
        )
        return Finding("survival-times", "note", message)


def _validate_missing_times(
    time_column: str, status_name: str, mask: Array, is_time_missing: Array
) -> None:
    """Reject times missing mostly in `mask`, as TCGA's `days_to_death` is for the living."""
    if mask.all() or not mask.any():
        return
    if is_time_missing[mask].mean() > is_time_missing[~mask].mean() + 0.5:
        raise UserError(
            f"outcome.time: '{time_column}' is empty for {is_time_missing[mask].sum():,} of the "
            f"{mask.sum():,} {status_name}, and excluding them would bias survival. Name both "
            "columns, as in `time: [days_to_death, days_to_last_follow_up]` (--time twice)."
        )


def _name_strata(sheet: SheetReader) -> Array | None:
    """Return each sample's pooled cohort, or None if the study pools none."""
    if len(sheet.parts) == 1:
        return None
    strata = np.empty(len(sheet.ids), object)
    for part in sheet.parts:
        strata[part.row_indices] = part.name
    return strata


def _format_labels(
    times: Array, entries: Array | None, status: StatusColumn, strata: Array | None = None
) -> Array:
    is_usable = status.has_status if entries is None else status.has_status & (entries < times)
    signed_times = np.copysign(np.where(is_usable, times, np.nan), np.where(status.is_event, 1, -1))
    return format_survival_labels(FollowUp(signed_times, entries, status.is_competing, strata))
