"""Read the status column of a survival outcome: events, competing events and censoring."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.config.data import OutcomeSection
from foldwise.core.arrays import Array
from foldwise.core.column_schema import ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.sheets import labels
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.validation import Mismatch

_MIN_SAMPLES_WITHOUT_CENSORING = 10
_CODED_STATUS = re.compile(r"(\d+) ?: ?(.+)")
"""A numeric code with its description, such as cBioPortal's `1:DECEASED`."""
_EXPONENT_CODE = re.compile(r"\d([.,]0+)?e\+?0+")
_DIGIT_BY_BOOLEAN = {"true": "1", "false": "0"}
_YES, _NO = re.compile("1|y|yes|t"), re.compile("0|n|no|f")
_EVENT_FREE = re.compile(r"(alive|living|censored|no|non|not)\b.*|.*free")
_IS_CENSORED = re.compile("alive|living|censor|lost|ltfu|withdr|migrat|moved|unknown")
_DEATH = re.compile("dea(d|th)|died|deceased|mortality")
_OTHER_CAUSE = re.compile(
    r"other(?!wise)|unrelated|intercurrent|compet|transplant|\b(nrm|trm|doc|dooc)\b|"
    r"(dea(d|th)|died|deceased).*(without|free|no )|non.*(death|mortality)"
)
_CDISC_CENSORING_COLUMN = "cnsr"
_USUAL_CENSORING_CODES = {"0": "1", "1": "0", "2": "1"}
"""By the code of an event."""
ANY_STATUS = "*"
"""The level of a status schema for a cohort that names its own event."""


def _get_status_keys(label: str) -> set[str]:
    """Return the comparison keys of `label`.

    Two labels are equivalent if they have a key in common.
    """
    key = labels.normalize_label(label)
    if _EXPONENT_CODE.fullmatch(key):
        key = key[0]
    coded = _CODED_STATUS.fullmatch(key)
    return set(coded.groups()) if coded else {_DIGIT_BY_BOOLEAN.get(key, key)}


def _get_status_code(label: str) -> str:
    """Return the number that `label` consists of, or "" if it has a word that describes it."""
    keys = _get_status_keys(label)
    return keys.pop() if all(key.lstrip("-").isdigit() for key in keys) else ""


def is_event_free_label(label: str) -> bool:
    """Return True for a status such as `alive`, `no` or `0`."""
    return any(_EVENT_FREE.fullmatch(key) or _NO.fullmatch(key) for key in _get_status_keys(label))


def is_death_label(label: str) -> bool:
    return _DEATH.search(label.casefold()) is not None and not is_event_free_label(label)


def is_other_cause_label(label: str) -> bool:
    """Return True for a status such as `died of other cause` or `non-relapse mortality`."""
    text = label.casefold().replace("_", " ")
    return _OTHER_CAUSE.search(text) is not None and not _IS_CENSORED.search(text)


def is_censored_label(label: str) -> bool:
    """Return True for a status that ends observation only, such as `alive` or `lost`."""
    if is_other_cause_label(label):
        return False
    return is_event_free_label(label) or _IS_CENSORED.search(label.casefold()) is not None


def _is_censoring_indicator(column: str) -> bool:
    return re.search("cens|cnsr", column.casefold()) is not None


def _is_same_status(label: str, expected: str) -> bool:
    """Compare labels. If both are coded, compare descriptions: `1:DECEASED` is not `1:LIVING`."""
    keys, expected_keys = _get_status_keys(label), _get_status_keys(expected)
    if len(keys) == len(expected_keys) == 2:
        return any(not key.isdigit() for key in keys & expected_keys)
    return bool(keys & expected_keys)


def _flag_statuses(cells: Array, expected_labels: Sequence[str]) -> Array:
    """Return a mask of the `cells` that are one of `expected_labels`."""
    levels = [
        cell
        for cell in set(cells)
        if cell and any(_is_same_status(cell, label) for label in expected_labels)
    ]
    return np.isin(cells, np.array(levels, object))


def _are_one_status(levels: Sequence[str]) -> bool:
    return all(_is_same_status(level, levels[0]) for level in levels)


def _list_levels(cells: Iterable[str]) -> list[str]:
    return sorted(set(cells) - {""})


@dataclass(frozen=True)
class StatusColumn:
    """A sheet's statuses as `section` assigns them. Each array has one entry per sample."""

    section: OutcomeSection
    cells: Array
    """As written, and "" where missing."""
    classes: Array
    """`cells` merged by `section.classes`, if it is set, and "" where that omits them."""
    is_event: Array
    is_competing: Array

    @classmethod
    def from_sheet(cls, sheet: SheetReader, section: OutcomeSection) -> Self:
        cells = classes = sheet.read_text(section.column, "outcome.column")
        if section.classes:
            classes = np.array(labels.map_labels_to_classes(list(cells), section.classes), object)
            for name, members in section.classes.items():
                classes[(classes == "") & _flag_statuses(cells, members)] = name
        is_event = _flag_statuses(classes, [section.positive or ""])
        is_competing = _flag_statuses(cells, section.competing)
        is_competing |= _flag_statuses(classes, section.competing)
        if both := _list_levels(cells[is_event & is_competing]):
            raise UserError(
                f"outcome.competing: {format_examples(both)} is also the event, "
                f"'{section.positive}'. List only other statuses (--competing)."
            )
        return cls(section, cells, classes, is_event, is_competing)

    @property
    def has_status(self) -> Array:
        has_status: Array = self.cells != ""
        return has_status

    @property
    def is_censored(self) -> Array:
        return self.has_status & ~self.is_event & ~self.is_competing

    def list_censoring_codes(self) -> list[str]:
        """Return the numbers that mean censoring, unless `section.classes` assigns the statuses."""
        if self.section.classes:
            return []
        return _list_levels(map(_get_status_code, set(self.cells[self.is_censored])))

    def validate_study(self) -> None:
        """Raise unless the study assigns every status, and each of its labels occurs."""
        section, column = self.section, self.section.column
        counts = Counter(self.classes[self.classes != ""]).most_common(8)
        summary = ", ".join(f"'{name}' ({count})" for name, count in counts)
        if not section.positive:
            raise UserError(
                f"outcome.positive: is required. Choose the label of the event from {summary}."
            )
        if not self.is_event.any():
            raise UserError(
                f"outcome.positive: no sample has {column} '{section.positive}'. There are "
                f"{summary or 'no labels'}."
            )
        if section.competing and not self.is_competing.any():
            raise UserError(
                f"outcome.competing: no sample has {column} {format_examples(section.competing)}. "
                f"There are {format_examples(_list_levels(self.cells), 8)}."
            )
        self._validate_classes()
        others = _list_levels(self.classes[self.is_censored])
        if not _are_one_status(others):
            raise UserError(
                f"outcome: besides the event, '{column}' contains {format_examples(others)}. "
                f"{self._format_advice()}"
            )

    def _validate_classes(self) -> None:
        if omitted := _list_levels(self.cells[self.is_censored & (self.classes == "")]):
            raise UserError(
                f"outcome.classes: '{self.section.column}' has {format_examples(omitted)}, which "
                f"is in no class. {self._format_advice()}"
            )

    def _format_advice(self) -> str:
        return (
            "List a status that ends follow-up and excludes the event, such as death of another "
            "cause, in `outcome.competing` (--competing). Merge those that only end observation "
            "into one class, as in `classes: {event: [dead], censored: [alive, lost]}` with "
            "`positive: event`. To exclude the samples of an unknown status, list it in "
            f"`data.missing_values: {{{self.section.column}: [STATUS]}}` (--missing-values)."
        )

    def validate_cohort(self, schema: ColumnSchema | None) -> None:
        """Raise unless the statuses that would be read as censored can be the study's."""
        column, positive = self.section.column, self.section.positive or ""
        if self.section.classes:
            self._validate_classes()
            return
        others = _list_levels(self.cells[self.is_censored])
        has_study_codes = schema is not None and ANY_STATUS not in schema.levels
        if not others:
            # The codes 1 and 2 for censoring and the event are also a study's two causes.
            others = _list_levels(filter(_get_status_code, self.cells[self.is_competing]))
            is_large = self.has_status.sum() >= _MIN_SAMPLES_WITHOUT_CENSORING
            is_valid = not (others and has_study_codes and schema and schema.levels and is_large)
        elif not _are_one_status(others):
            is_valid = False
        elif (code := _get_status_code(others[0])) and schema and has_study_codes:
            usual_code = _USUAL_CENSORING_CODES.get(_get_status_code(positive), "0")
            # 0 and 1 swap their meanings between a column `censored` and a column `event`.
            is_same_type = _is_censoring_indicator(column) == _is_censoring_indicator(schema.name)
            is_valid = is_same_type and code in (schema.levels or [usual_code])
        else:
            is_valid = bool(self.is_event.any()) or all(map(is_event_free_label, others))
        if not is_valid:
            raise UserError(
                f"'{column}' has {format_examples(others)}, which is neither the event "
                f"'{positive}' nor a status of censoring that training saw, so it is probably "
                "coded differently. Name the label of an event in the cohort's `outcome.positive` "
                "(--event), those of competing events in `outcome.competing` (--competing), and "
                "any code for an unknown status in `missing_values` (--missing-values)."
            )

    def check_labels(self, is_verified: bool) -> list[Finding]:
        """Warn of a status whose label contradicts its role."""
        return self._check_reversed_coding(is_verified) or self._check_censored_deaths()

    def _check_censored_deaths(self) -> list[Finding]:
        names = [*_list_levels(self.cells[self.is_censored]), *set(self.classes[self.is_censored])]
        names = _list_levels(
            name for name in names if is_death_label(name) or is_other_cause_label(name)
        )
        if not names:
            return []
        text = (
            f"{format_examples(names)} in '{self.section.column}' is read as censored, as if the "
            "event could still follow. If it cannot, the predicted risks are too high: list it in "
            "`outcome.competing`."
        )
        return [Finding("competing-censored", "warning", text)]

    def _check_reversed_coding(self, is_verified: bool) -> list[Finding]:
        """Warn if the event label usually denotes censoring, which would invert the outcome."""
        event_levels, status_levels = set(self.classes[self.is_event]), set(self.classes) - {""}
        if not any(self._is_censoring_label(level, status_levels) for level in event_levels):
            return []
        column = self.section.column
        message = (
            f"{format_examples(sorted(event_levels))} in '{column}' is read as the "
            "event, but it often denotes censoring. Check `outcome.positive` against the expected "
            "number of events."
        )
        # Elsewhere, `cens` is often 1 for an event, but CDISC defines the coding of its column.
        is_cdisc = column.casefold() == _CDISC_CENSORING_COLUMN
        if is_cdisc:
            message += " In CDISC data, the event is `positive: 0`."
        mismatch = Mismatch("event-label-doubtful", message, is_error=is_cdisc)
        return [mismatch.to_finding(column, is_verified)]

    def _is_censoring_label(self, label: str, status_levels: set[str]) -> bool:
        keys = _get_status_keys(label)
        if descriptions := [key for key in keys if not (_YES.fullmatch(key) or _NO.fullmatch(key))]:
            return any(map(_EVENT_FREE.fullmatch, descriptions))
        # R's `survival` package codes censoring as 1 and events as 2.
        if set(map(labels.normalize_label, status_levels)) == {"1", "2"}:
            return True
        is_censoring_indicator = _is_censoring_indicator(self.section.column)
        return any(map((_YES if is_censoring_indicator else _NO).fullmatch, keys))
