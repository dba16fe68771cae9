"""Writing of cells, in which text stays text, and references to them."""

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

_BOLD = Font(bold=True)


class Worksheet:
    """A sheet of `workbook`. Rows and columns count from 1, and all references are absolute."""

    def __init__(self, workbook: Workbook, title: str) -> None:
        self.title = title
        self.sheet = workbook.create_sheet(title)

    def write_cell(self, row: int, column: int, value: str | float, is_bold: bool = False) -> str:
        """Write the text or number `value`, and return a reference to it."""
        cell = self.sheet.cell(row, column)
        if isinstance(value, str):
            cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value)
            cell.data_type = "s"
            if value.startswith(("=", "+", "-", "@")):  # it stays text when it is edited, too
                cell.quotePrefix = True
        else:
            cell.value = float(value)
        if is_bold:
            cell.font = _BOLD
        return self.format_cell(row, column)

    def write_formula(self, row: int, column: int, text: str) -> str:
        """Write a formula, and return a reference to it. `text` must contain no user's text."""
        self.sheet.cell(row, column, "=" + text.replace(f"'{self.title}'!", ""))
        return self.format_cell(row, column)

    def format_cell(self, row: int, column: int) -> str:
        return f"'{self.title}'!${get_column_letter(column)}${row}"

    def format_range(self, rows: range, columns: range) -> str:
        last_cell = f"${get_column_letter(columns[-1])}${rows[-1]}"
        return f"{self.format_cell(rows[0], columns[0])}:{last_cell}"

    def format_column(self, rows: range, column: int) -> str:
        return self.format_range(rows, range(column, column + 1))

    def format_whole_columns(self, column_count: int) -> str:
        """Return a reference to the first columns, which survives the deletion of rows."""
        return f"'{self.title}'!$A:${get_column_letter(column_count)}"

    def set_width(self, column: int, width: float) -> None:
        self.sheet.column_dimensions[get_column_letter(column)].width = width


class RecordWriter:
    """Writes one sample's intermediate results down a column, each with a label in column 1."""

    def __init__(self, worksheet: Worksheet, column: int) -> None:
        self.worksheet, self.column, self.row = worksheet, column, 0

    def add_formula(self, label: str, text: str) -> str:
        """Write the formula `text` in the next row, and return a reference to it."""
        self.row += 1
        self.worksheet.write_cell(self.row, 1, label)
        return self.worksheet.write_formula(self.row, self.column, text)


def format_number(value: float) -> str:
    return f"({float(value)!r})".upper()


def format_exact_match(key: str, cells: str, position_function: str) -> str:
    """Return a formula for the `ROW` or `COLUMN` of the only one of `cells` that is `key`, or 0."""
    is_match = f"--EXACT({cells},{key})"
    return f"IF(SUMPRODUCT({is_match})=1,SUMPRODUCT({is_match},{position_function}({cells})),0)"
