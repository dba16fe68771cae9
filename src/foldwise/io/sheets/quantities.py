"""Parse a sheet column as numbers, numbers with a unit, or dates."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.column_schema import DATE, NUMERIC
from foldwise.core.messages import UserError
from foldwise.io.names import is_missing, normalize_name
from foldwise.io.sheets.dates import is_date_like, parse_dates
from foldwise.io.text.numbers import detect_cell_decimal_mark, normalize_decimal_marks

type MarkGetter = Callable[[], str | None]
"""Returns the decimal mark for a column whose own cells do not determine it."""

_QUANTITY = re.compile(
    r"(?P<currency>[$€£])? ?"
    r"(?P<number>[+\-−]?(\d+([.,'’ ]\d{3})*([.,]\d*)?|[.,]\d+)([eE][+\-−]?\d+)?)"
    r" ?(?P<unit>([^\W\d_]|[%°$€£])[\w%°/^. ]{0,15})?"
)
_NOT_PLAIN = re.compile(r"[^0-9.\t-]")
_POSSIBLE_THOUSANDS = re.compile(r"\.\d{3}(?!\d)")
_DURATIONS = {
    "hours": (1 / 24, re.compile(r"h|hrs?|hours?")),
    "days": (1.0, re.compile(r"d|days?")),
    "weeks": (7.0, re.compile(r"w|wks?|weeks?")),
    "months": (365.25 / 12, re.compile(r"m|mos?|mths?|months?")),
    "years": (365.25, re.compile(r"y|yo|y/o|yrs?|years?")),
}
"""Each unit of time, with its length in days and its spellings."""
_MAX_CODES = 10
"""Up to this many numbers, of which some have a suffix, are codes such as stages 3 and 3b."""


@dataclass(frozen=True)
class Quantity:
    """The values of a numeric or date column."""

    values: Array
    """NaN where missing. Dates are days since 1970-01-01."""
    type: str = NUMERIC
    unit: str = ""

    def to_unit(self, unit: str) -> Quantity:
        """Return the values in `unit`. If either unit is unstated, they are assumed equal."""
        if not unit or not self.unit:
            return replace(self, unit=unit or self.unit)
        factor = _get_conversion_factor(self.unit, unit)
        if factor is None:
            raise UserError(f"has the unit '{self.unit}'; expected '{unit}'. Convert the values.")
        return replace(self, values=self.values * factor, unit=unit)

    def to_cells(self) -> Array:
        """Return the canonical text of each value, and "" where it is missing."""
        texts = (repr(value).removesuffix(".0") for value in self.values.tolist())
        return np.array(["" if text == "nan" else text for text in texts], object)


def read_quantity(cells: Iterable[str]) -> Quantity | None:
    """Return `cells` as numbers or dates, or None if they are text, empty or ambiguous."""
    try:
        return parse_quantity(list(cells))
    except UserError:
        return None


def parse_quantity(
    cells: Sequence[str], get_mark: MarkGetter = lambda: None, date_order: str | None = None
) -> Quantity | None:
    """Return `cells` as numbers or dates, or None if they are text or empty.

    Raises `UserError`, with a message to follow the column's name, if they are ambiguous.
    """
    counts = Counter(cells)
    distinct = [cell for cell in counts if not is_missing(cell)]
    if not distinct:
        return None
    if days := parse_dates(distinct, date_order):
        return Quantity(np.array([days.get(cell, np.nan) for cell in cells], float), DATE)
    if has_plain_notation(distinct) and not np.isnan(parse_numbers(distinct)).any():
        return Quantity(parse_numbers(cells))
    numbers, units = [], []
    for cell in distinct:
        match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell).strip())
        if not match:
            return None
        numbers.append(match["number"])
        units.append(_normalize_unit(match["currency"] or match["unit"] or ""))
    unit_counts: Counter[str] = Counter()
    for cell, unit in zip(distinct, units, strict=True):
        unit_counts[unit] += counts[cell]
    stated_units = sorted(set(units) - {""}, key=lambda unit: (-unit_counts[unit], unit))
    main_unit = stated_units[0] if stated_units else ""
    factors = {unit: _get_conversion_factor(unit, main_unit) for unit in stated_units}
    has_bare_numbers = bool(stated_units) and "" in unit_counts
    if None in factors.values() or (has_bare_numbers and len(set(numbers)) <= _MAX_CODES):
        return None
    values = parse_numbers(normalize_numbers(numbers, get_mark))
    if np.isnan(values).any():
        return None
    values *= [factors.get(unit) or 1.0 for unit in units]
    value_by_cell = dict(zip(distinct, values.tolist(), strict=True))
    return Quantity(np.array([value_by_cell.get(cell, np.nan) for cell in cells]), unit=main_unit)


def has_plain_notation(cells: Sequence[str]) -> bool:
    """Return True if the numbers among `cells` need no conversion. This is the fast path."""
    text = "\t".join(cells)
    return not _NOT_PLAIN.search(text) and not _POSSIBLE_THOUSANDS.search(text)


def is_quantity_like(cell: str) -> bool:
    """Return True if `cell`, taken alone, is a number, a number with a unit, or a date."""
    return _QUANTITY.fullmatch(cell.strip()) is not None or is_date_like(cell)


def is_bare_number(cell: str) -> bool:
    match = _QUANTITY.fullmatch(cell.strip())
    return match is not None and not match["unit"] and not match["currency"]


def normalize_numbers(cells: Sequence[str], get_mark: MarkGetter) -> list[str]:
    """Return the numbers `cells` with decimal points and no thousands separators.

    A cell's own mark takes precedence, then that of another cell, then `get_mark()`.
    """
    cells = re.sub(r"['’ ]", "", "\t".join(cells)).replace("−", "-").split("\t")
    has_only_points = all("," not in cell and cell.count(".") < 2 for cell in cells)
    if has_only_points and "." in map(detect_cell_decimal_mark, cells):
        return list(cells)
    marks = [detect_cell_decimal_mark(cell) for cell in cells]
    ambiguous = [
        cell for cell, mark in zip(cells, marks, strict=True) if not mark and {*cell} & {*".,"}
    ]
    column_mark = next(filter(None, marks), None)
    if ambiguous and not column_mark:
        column_mark = get_mark()
    if ambiguous and not column_mark:
        # Without larger integers beside it, 1.234 is either right or wrong by a constant factor.
        has_integers = any(cell.isdigit() and len(cell) > 1 for cell in cells)
        if has_integers or any("," in cell for cell in ambiguous):
            raise UserError(
                f"'{ambiguous[0]}' could be {re.sub('[.,]', '', ambiguous[0])} or a number with "
                "three decimals. Set `data.decimal` (--decimal) to `point` or `comma`, or save the "
                "numbers without thousands separators."
            )
    return [
        normalize_decimal_marks(cell, mark or column_mark)
        for cell, mark in zip(cells, marks, strict=True)
    ]


def detect_sheet_decimal_mark(columns: Iterable[Iterable[str]]) -> str | None:
    """Return the decimal mark that the numeric `columns` agree on, if any."""
    marks = set()
    for cells in columns:
        distinct = [cell for cell in set(cells) if not is_missing(cell)]
        if all(map(is_bare_number, distinct)):
            marks |= set(map(detect_cell_decimal_mark, distinct)) - {None}
    return marks.pop() if len(marks) == 1 else None


def _normalize_unit(unit: str) -> str:
    return normalize_name(unit).removesuffix(" old").rstrip(".")


def _get_conversion_factor(unit: str, target_unit: str) -> float | None:
    """Return the factor from `unit` to `target_unit`, or None. Only durations are converted."""
    if unit == target_unit:
        return 1.0
    lengths = [
        days
        for name in (unit, target_unit)
        for days, spellings in _DURATIONS.values()
        if spellings.fullmatch(name)
    ]
    return lengths[0] / lengths[1] if len(lengths) == 2 else None
