"""Parse text cells to float32, accepting decimal commas and thousands separators."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.csv

from foldwise.core.messages import UserError
from foldwise.io.names import is_missing

DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}
"""The decimal mark for each value of `data.decimal`."""
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Broader than NUMBER, so that a column of `12%` or `<0.5` is rejected, not read as text.
_NUMBER_LIKE = re.compile(
    r"(?i)[<>=~$€£(+\-−\s']*([.,]?\d[\d.,'’\s]*(e[+\-−]?\d+)?|inf(inity)?)[%)$€£\s-]*"
)
_THOUSANDS = r"[+\-−]?[1-9]\d{{0,2}}({0}\d{{3}})+"
_THOUSANDS_MARK = {".": ",", ",": "."}
_TAB_TO_NEWLINE = bytes.maketrans(b"\t", b"\n")
_NULL_TOKENS = ["", "NA", "NaN", "nan", "N/A", "n/a", "null", "NULL", "#N/A"]

type CellLocator = Callable[[int], str]
"""Returns the file location of the cell at a flat index, for error messages."""


def is_number_like(cell: str) -> bool:
    """Return True if `cell` resembles a number, including forms such as `12%` and `<0.5`."""
    return _NUMBER_LIKE.fullmatch(cell) is not None


def detect_cell_decimal_mark(cell: str) -> str | None:
    """Return the decimal mark that `cell` determines unambiguously.

    Returns None for a cell like `1,234`.
    """
    marks: list[str] = re.findall("[.,]", cell)
    if not marks or not is_number_like(cell):
        return None
    if not re.fullmatch(_THOUSANDS.format(f"[{marks[0]}]"), cell):
        return marks[-1]
    # A mark that occurs twice separates thousands.
    return _THOUSANDS_MARK[marks[0]] if len(marks) > 1 else None


def detect_decimal_mark(cells: str, separator: str, locate_cell: CellLocator) -> str | None:
    """Return the decimal mark of the tab-separated `cells`, or None if they contain no mark.

    Raises `UserError` if the mark could also be a thousands separator.
    """
    if "," not in cells and "." not in cells:
        return None
    ambiguous_cells: list[tuple[int, str]] = []
    has_integers = False
    for index, cell in enumerate(map(str.strip, cells.split("\t"))):
        if cell.isdigit():
            if cell != "0":
                has_integers = True
        elif mark := detect_cell_decimal_mark(cell):
            return mark
        elif is_number_like(cell) and ("," in cell or "." in cell):
            ambiguous_cells.append((index, cell))
            if len(ambiguous_cells) > 5000:
                break
    if not ambiguous_cells:
        return None
    index, cell = ambiguous_cells[0]
    mark = "," if "," in cell else "."
    if separator == ";":
        # Locales use a semicolon separator exactly when their decimal mark is a comma.
        is_decimal = mark == "," or not has_integers
    else:
        # A program that pads 1.4 to 1.400 would not write 700.0 as 700.
        has_trailing_zeros = any(
            ambiguous_cell.endswith("0") for _, ambiguous_cell in ambiguous_cells
        )
        is_decimal = mark == "." and not (has_integers and has_trailing_zeros)
    if is_decimal:
        return mark
    raise UserError(
        f"{locate_cell(index)}: '{cell}' could be {cell.replace(mark, '')} or a number with three "
        "decimals. Set `data.decimal` to `point` or `comma`, or save the numbers without "
        "thousands separators."
    )


def normalize_decimal_marks(cells: str, mark: str | None) -> str:
    """Return `cells` with decimal points and no thousands separators.

    A mark that is neither is preserved, so that parsing rejects the cell.
    """
    if mark is None:
        return cells
    thousands_mark = _THOUSANDS_MARK[mark]
    if thousands_mark in cells:
        grouped_pattern = (
            rf"(?<![\d.,]){_THOUSANDS.format(f'[{thousands_mark}]')}(?![\d{thousands_mark}])"
        )
        cells = re.sub(grouped_pattern, lambda match: match[0].replace(thousands_mark, ""), cells)
    return cells if mark == "." else cells.translate(str.maketrans(",.", ".,"))


def parse_numbers(cells: str, mark: str | None, locate_cell: CellLocator) -> np.ndarray:
    """Parse the tab-separated `cells` into a flat float32 array.

    Arrow reads them as a single column, so its speed does not depend on the table's shape.
    """
    normalized = normalize_decimal_marks(cells, mark)
    single_column = f"{normalized}\n".encode().translate(_TAB_TO_NEWLINE)
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(single_column),
            pyarrow.csv.ReadOptions(column_names=["value"], use_threads=False),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types={"value": pa.float32()}, null_values=_NULL_TOKENS
            ),
            memory_pool=pa.system_memory_pool(),
        )
        values = table.column(0).to_numpy()
    except pa.ArrowInvalid:
        values = _parse_cell_by_cell(normalized.split("\t"), cells, locate_cell)
    reject_infinite(values, locate_cell)
    return values


def reject_infinite(values: np.ndarray, locate_cell: CellLocator) -> None:
    """Raise `UserError` for the first infinite element of the flat array `values`."""
    infinite_indices = np.flatnonzero(np.isinf(values))
    if infinite_indices.size:
        raise UserError(
            f"{locate_cell(int(infinite_indices[0]))}: the value is infinite, or too large for "
            "float32. If it is the logarithm of zero, provide untransformed values, or write NA."
        )


def _parse_cell_by_cell(
    cells: list[str], original_text: str, locate_cell: CellLocator
) -> np.ndarray:
    """Parse notations that Arrow rejects, or report the first invalid cell.

    This is the slow path.
    """
    value_by_cell: dict[str, float] = {}
    for cell in dict.fromkeys(cells):
        normalized = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", cell.strip()).replace("−", "-")
        if is_missing(normalized):
            value_by_cell[cell] = np.nan
        elif NUMBER.fullmatch(normalized):
            value_by_cell[cell] = float(normalized)
        else:
            index = cells.index(cell)
            original_cell = original_text.split("\t")[index].strip()[:40]
            raise UserError(
                f"{locate_cell(index)}: '{original_cell}' is not a number. Write unformatted "
                "numbers with one decimal mark throughout, and leave a missing value empty or "
                "write NA."
            )
    with np.errstate(over="ignore"):
        return np.array([value_by_cell[cell] for cell in cells], np.float32)
