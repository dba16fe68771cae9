"""`SheetReader`: the columns of a joined sheet as canonical text, numbers or dates."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from foldwise.config.data import SourceSection
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import is_missing, match_name, resolve_name
from foldwise.io.sheets import quantities
from foldwise.io.sheets.labels import unify_spellings
from foldwise.io.sheets.quantities import Quantity
from foldwise.io.table import assign_columns
from foldwise.io.text.numbers import DECIMAL_MARKS

COHORT_COLUMN = "cohort"


@dataclass(frozen=True)
class SheetPart:
    """The rows that come from one cohort's file, which has its own notation."""

    name: str
    frame: pd.DataFrame
    row_indices: Array
    options: SourceSection

    @cached_property
    def decimal_mark(self) -> str | None:
        """The declared mark, or else that of the sheet's numbers."""
        columns = (self.get_cells(str(name)) for name in self.frame)
        return DECIMAL_MARKS[self.options.decimal] or quantities.detect_sheet_decimal_mark(columns)

    def get_cells(self, column: str) -> list[str]:
        cells: list[str] = self.frame[column].to_numpy(object)[self.row_indices].tolist()
        return cells

    def parse_quantity(self, column: str) -> Quantity | None:
        return quantities.parse_quantity(
            self.get_cells(column), lambda: self.decimal_mark, self.options.date_order
        )

    def normalize_cells(self, column: str) -> list[str]:
        """Return the cells, with decimal points if they are unambiguous numbers."""
        cells = self.get_cells(column)
        numbers = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
        if quantities.has_plain_notation(numbers) or not all(
            map(quantities.is_bare_number, numbers)
        ):
            return cells
        try:
            normalized = quantities.normalize_numbers(numbers, lambda: self.decimal_mark)
        except UserError:  # only a column that is read as numbers needs to be unambiguous
            return cells
        number_by_cell = dict(zip(numbers, normalized, strict=True))
        return [number_by_cell.get(cell, cell) for cell in cells]


@dataclass(frozen=True)
class SheetReader:
    """Reads the columns of `frame`. In each method, `key` is the study key to name in errors."""

    frame: pd.DataFrame
    options: Mapping[str, SourceSection] = field(default_factory=lambda: {"": SourceSection()})
    """By pooled cohort, the keys that describe its sheet. A single sheet has the name ""."""

    @cached_property
    def parts(self) -> list[SheetPart]:
        if list(self.options) == [""]:
            return [SheetPart("", self.frame, np.arange(len(self.frame)), self.options[""])]
        cohorts = self.frame[COHORT_COLUMN].to_numpy(object)
        return [
            SheetPart(name, self.frame, np.flatnonzero(cohorts == name), options)
            for name, options in self.options.items()
        ]

    @property
    def ids(self) -> Array:
        return self.frame.index.to_numpy()

    def has_column(self, name: str) -> bool:
        return bool(match_name(name, self.frame))

    def is_verified(self, name: str) -> bool:
        """Return True if `verified_columns` lists the column `name`."""
        return any(match_name(name, part.verified_columns) for part in self.options.values())

    def resolve_column(self, name: str, key: str) -> str:
        return resolve_name(name, self.frame, key, "a column of the sheet")

    def get_raw_cells(self, name: str, key: str) -> list[str]:
        return self.frame[self.resolve_column(name, key)].tolist()

    def read_text(self, name: str, key: str) -> Array:
        """Return a column with unified spellings and decimal points, and "" where missing."""
        column, cells = self.resolve_column(name, key), np.full(len(self.frame), "", object)
        for part in self.parts:
            cells[part.row_indices] = part.normalize_cells(column)
        return np.array(unify_spellings(cells.tolist()), object)

    def read_quantity(self, name: str, key: str, unit: str = "") -> Quantity | None:
        """Return a column as numbers or dates, or None if it has text. Empty cells are NaN.

        The values are converted to `unit`, or else to the first unit that a cohort states.
        """
        column, values = self.resolve_column(name, key), np.full(len(self.frame), np.nan)
        quantity, type_by_cohort = Quantity(values, unit=unit), {}
        for part in self.parts:
            if all(map(is_missing, set(part.get_cells(column)))):
                continue
            with _locate_errors(key, column, part.name):
                parsed = part.parse_quantity(column)
                if parsed is None:
                    return None
                quantity = parsed.to_unit(quantity.unit)
            values[part.row_indices] = quantity.values
            type_by_cohort[part.name] = quantity.type
        if len(set(type_by_cohort.values())) > 1:
            types = ", ".join(f"{kind} in {cohort}" for cohort, kind in type_by_cohort.items())
            raise UserError(f"{key}: '{column}' is {types}. Write it alike in every sheet.")
        return replace(quantity, values=values)

    def blank_text_cells(self, name: str, key: str) -> SheetReader:
        """Return a reader in which the cells of column `name` that are no quantity are empty."""
        column = self.resolve_column(name, key)
        cells = [cell if quantities.is_quantity_like(cell) else "" for cell in self.frame[column]]
        return replace(self, frame=assign_columns(self.frame, {column: cells}))

    def require_quantity(self, name: str, key: str, expected: str) -> Quantity:
        """Return `read_quantity`, or raise with a cell that is not what `expected` describes."""
        if quantity := self.read_quantity(name, key):
            return quantity
        cells = self.read_text(name, key)
        rows = np.flatnonzero(cells != "")
        for is_valid in (quantities.is_quantity_like, quantities.is_bare_number):
            if invalid_rows := [row for row in rows if not is_valid(cells[row])]:
                row = invalid_rows[0]
                raise UserError(
                    f"{key}: sample '{self.ids[row]}' has {name} '{cells[row]}', which is not a "
                    f"number; expected {expected}, or an empty cell. If it means missing, list it "
                    "in `data.missing_values` (--missing-values)."
                )
        raise UserError(
            f"{key}: '{name}' mixes notations, as in {format_examples(cells[rows])}; expected "
            f"{expected}."
        )


@contextmanager
def _locate_errors(key: str, column: str, cohort: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        location = f"{key}, column '{column}'" + (f" of {cohort}" if cohort else "")
        raise UserError(f"{location}: {error}") from None
