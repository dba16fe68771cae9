"""Parse the sheet's outcome column as classes, numbers or survival times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from foldwise.config.data import OutcomeSection
from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.column_schema import DATE, OUTCOME, ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import is_missing, resolve_name
from foldwise.io.sheets import labels
from foldwise.io.sheets.missing_codes import validate_no_missing_codes
from foldwise.io.sheets.quantities import Quantity
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.sheets.survival import SurvivalParser
from foldwise.io.table import build_findings

_KEY = "outcome.column"


class OutcomeParser(Protocol):
    """Parses the outcome of one task. A sample without a usable label gets "" or NaN."""

    def parse_study_labels(self, sheet: SheetReader) -> tuple[Array, list[Finding]]:
        """Return each sample's label, and findings about the samples without one."""

    def validate_labels(self, values: Array) -> Array:
        """Return the retained samples' labels; raise `UserError` if they cannot be modelled."""

    def describe_columns(self, sheet: SheetReader) -> list[ColumnSchema]:
        """Return how the outcome is written in the study's `sheet`, without any summary of it."""

    def parse_cohort_labels(
        self, sheet: SheetReader, classes: Sequence[str], schemas: Mapping[str, ColumnSchema]
    ) -> Array:
        """Return a cohort's labels, restricted to those valid for a model with `classes`.

        `schemas` are the study's, by role. Raises `UserError` if the coding cannot be the study's.
        """


def build_outcome_parser(section: OutcomeSection) -> OutcomeParser:
    if section.time:
        return SurvivalParser(section, section.time)
    if section.task == "regression":
        return _RegressionParser(section)
    return _ClassificationParser(section)


def is_labelled(values: Array) -> Array:
    has_label: Array = pd.notna(values) & (values != "")
    return has_label


def _report_unlabelled(ids: Array, section: OutcomeSection) -> list[Finding]:
    return build_findings(
        "samples-left-out", ids, "sample", f"Excluded {{}} with no {section.column}"
    )


@dataclass(frozen=True)
class _RegressionParser:
    section: OutcomeSection

    def _read_quantity(self, sheet: SheetReader) -> Quantity:
        return sheet.require_quantity(self.section.column, _KEY, "a number for regression")

    def parse_study_labels(self, sheet: SheetReader) -> tuple[Array, list[Finding]]:
        column, quantity = self.section.column, self._read_quantity(sheet)
        if quantity.type == DATE:
            raise UserError(f"{_KEY}: '{column}' has dates; expected numbers for regression.")
        if not sheet.is_verified(column):
            validate_no_missing_codes(quantity.values, f"{_KEY}: '{column}'")
        unlabelled_ids = sheet.ids[np.isnan(quantity.values)]
        return quantity.values, _report_unlabelled(unlabelled_ids, self.section)

    def describe_columns(self, sheet: SheetReader) -> list[ColumnSchema]:
        quantity = self._read_quantity(sheet)
        return [ColumnSchema(self.section.column, [OUTCOME], quantity.type, quantity.unit)]

    def validate_labels(self, values: Array) -> Array:
        if np.ptp(values) == 0:
            column = self.section.column
            raise UserError(
                f"outcome.column: '{column}' is {values[0]:g} in every sample; expected values "
                "that vary."
            )
        return values

    def parse_cohort_labels(
        self, sheet: SheetReader, classes: Sequence[str], schemas: Mapping[str, ColumnSchema]
    ) -> Array:
        column, schema = self.section.column, schemas.get(OUTCOME, ColumnSchema(""))
        sheet = sheet.blank_text_cells(column, _KEY)
        quantity = sheet.read_quantity(column, _KEY, schema.unit) or self._read_quantity(sheet)
        return quantity.values


@dataclass(frozen=True)
class _ClassificationParser:
    section: OutcomeSection

    def parse_study_labels(self, sheet: SheetReader) -> tuple[Array, list[Finding]]:
        column, ids = self.section.column, sheet.ids
        cells = sheet.get_raw_cells(column, _KEY)
        classes, findings = labels.parse_classes(cells, self.section)
        if not self.section.classes and not sheet.is_verified(column):
            codes = parse_numbers(sheet.read_text(column, _KEY))
            if len(set(classes) - {""}) > 2:  # of two classes, neither stands for a missing one
                validate_no_missing_codes(codes, f"{_KEY}: '{column}'")
        values = np.array(classes, object)
        is_blank = np.array([is_missing(cell) for cell in cells], bool)
        findings += _report_unlabelled(ids[(values == "") & is_blank], self.section)
        template = "Excluded {} with a label that `outcome.classes` omits"
        findings += build_findings(
            "samples-left-out", ids[(values == "") & ~is_blank], "sample", template
        )
        return values, findings

    def validate_labels(self, values: Array) -> Array:
        return np.array(labels.validate_classes(values.tolist(), self.section), object)

    def describe_columns(self, sheet: SheetReader) -> list[ColumnSchema]:
        return [ColumnSchema(self.section.column, [OUTCOME])]

    def parse_cohort_labels(
        self, sheet: SheetReader, classes: Sequence[str], schemas: Mapping[str, ColumnSchema]
    ) -> Array:
        """Map labels to `classes`.

        A class name is a label of that class unless assigned to another.
        """
        labels_by_class: dict[str, list[str]] = {name: [] for name in classes}
        for name, members in (self.section.classes or {}).items():
            class_name = resolve_name(name, classes, "outcome.classes", "a class of the model")
            labels_by_class[class_name] += members
        assigned_keys = {
            labels.normalize_label(label)
            for members in labels_by_class.values()
            for label in members
        }
        for name, members in labels_by_class.items():
            if labels.normalize_label(name) not in assigned_keys:
                members.append(name)
        cells = sheet.get_raw_cells(self.section.column, _KEY)
        values = np.array(labels.map_labels_to_classes(cells, labels_by_class), object)
        if not sheet.is_verified(self.section.column):
            self._validate_codes(sheet.read_text(self.section.column, _KEY), values, classes)
        return values

    def _validate_codes(self, cells: Array, values: Array, classes: Sequence[str]) -> None:
        """Reject numeric labels of which a new one replaces a class, as 1/2 does for 0/1.

        A word names its class, but the 1 that both codings have does not.
        """
        is_numeric = ~np.isnan(parse_numbers(cells))
        unknown_codes = sorted(set(cells[is_numeric & (values == "")]))
        absent_classes = [name for name in classes if name not in values]
        if unknown_codes and absent_classes and (values[is_numeric] != "").any():
            raise UserError(
                f"'{self.section.column}' has {format_examples(unknown_codes)}, which is no class "
                f"of the model, and lacks {format_examples(absent_classes)}, so it is probably "
                "coded differently. Give each class's label in the cohort's `outcome.classes` "
                "(--class CLASS=LABEL), or list a code for missing in `missing_values` "
                "(--missing-values)."
            )
