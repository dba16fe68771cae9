"""Convert the rows of a wide or long table to a numeric matrix."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import cast

import numpy as np

from foldwise.core.messages import UserError, format_count
from foldwise.io import limits
from foldwise.io.formats.base import Format
from foldwise.io.text import numbers
from foldwise.io.text.cells import NumberedRow, RawRow, to_line
from foldwise.io.text.lines import Line
from foldwise.io.text.raw_table import RawTable

_CHUNK_CHARACTERS = 1_000_000
"""The number of characters that are parsed at once."""
_CHUNK_CELLS = 100_000
"""The number of typed cells that are converted at once."""
_NUMBER_TYPES = frozenset({float, int, Decimal, type(None)})
"""The exact types of the cells that need no parsing. None is missing, and `bool` is excluded."""

type _TypedRow = tuple[int, Sequence[object]]


def read_values(
    raw: RawTable,
    column_indices: list[int],
    rows: Iterator[NumberedRow],
    decimal: str | None,
    format: Format,
) -> np.ndarray:
    """Return `rows` as float32 of shape (rows, len(`column_indices`)).

    Each row contains only the cells of `column_indices`. `decimal` applies only to text cells.
    """
    reader = _ValueReader(raw, column_indices, format, numbers.DECIMAL_MARKS[decimal])
    if raw.container == "text":
        chunks = reader.parse_lines(cast(Iterator[Line], rows))
    else:
        chunks = reader.convert_typed_rows(rows)
    # A bytearray is resized in place, which avoids a second copy of the values.
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk.data
    return np.frombuffer(buffer, np.float32).reshape(-1, len(column_indices))


@dataclass
class _ValueReader:
    """Converts value cells to flat float32 arrays, one chunk of rows at a time."""

    raw: RawTable
    column_indices: list[int]
    format: Format
    decimal_mark: str | None
    """None until a cell determines it."""
    row_count: int = 0

    def parse_lines(self, lines: Iterator[Line]) -> Iterator[np.ndarray]:
        """Parse text. Arrow parses one chunk without the GIL while the next is split."""
        pending: deque[Future[np.ndarray]] = deque()
        with ThreadPoolExecutor(2) as pool:
            for line_numbers, cells in _iter_text_chunks(lines):
                self._count_rows(len(line_numbers))
                locate_cell = partial(self._locate_cell, line_numbers)
                pending.append(pool.submit(self._prepare_parser(cells, locate_cell)))
                if len(pending) > 3:
                    yield pending.popleft().result()
            for future in pending:
                yield future.result()

    def convert_typed_rows(self, rows: Iterator[_TypedRow]) -> Iterator[np.ndarray]:
        """Cast the numbers of Excel, Parquet or R rows, and parse only their other cells."""
        for line_numbers, cells in _iter_typed_chunks(rows):
            self._count_rows(len(line_numbers))
            yield self._convert_cells(cells, partial(self._locate_cell, line_numbers))

    def _convert_cells(self, cells: list[object], locate_cell: numbers.CellLocator) -> np.ndarray:
        text_indices = [
            index for index, cell in enumerate(cells) if type(cell) not in _NUMBER_TYPES
        ]
        text = to_line([cells[index] for index in text_indices])
        for index in text_indices:
            cells[index] = None
        # Overflow gives infinity, which is rejected below. R's NA is a signalling NaN.
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.array(cells, np.float64).astype(np.float32)
        numbers.reject_infinite(values, locate_cell)
        if text_indices:
            parse = self._prepare_parser(text, lambda index: locate_cell(text_indices[index]))
            values[text_indices] = parse()
        return values

    def _prepare_parser(
        self, cells: str, locate_cell: numbers.CellLocator
    ) -> Callable[[], np.ndarray]:
        """Update `decimal_mark` from `cells`, and return a function that parses them."""
        if self.format.missing_token:
            cells = cells.replace(self.format.missing_token, "")
        if self.decimal_mark is None:
            self.decimal_mark = numbers.detect_decimal_mark(cells, self.raw.separator, locate_cell)
        return partial(numbers.parse_numbers, cells, self.decimal_mark, locate_cell)

    def _count_rows(self, row_count: int) -> None:
        self.row_count += row_count
        if not self.format.long:
            limits.validate_shape(self.raw.path, self.row_count, len(self.column_indices))

    def _locate_cell(self, line_numbers: list[int], index: int) -> str:
        row, column = divmod(index, len(self.column_indices))
        column_name = self.raw.header[self.column_indices[column]]
        return f"{self.raw.path}, line {line_numbers[row]}, column '{column_name}'"


def _iter_text_chunks(lines: Iterator[Line]) -> Iterator[tuple[list[int], str]]:
    line_numbers, parts, character_count = [], [], 0
    for line_number, cells in lines:
        line_numbers.append(line_number)
        parts.append(cells)
        character_count += len(cells)
        if character_count > _CHUNK_CHARACTERS:
            yield line_numbers, "\t".join(parts)
            line_numbers, parts, character_count = [], [], 0
    if line_numbers:
        yield line_numbers, "\t".join(parts)


def _iter_typed_chunks(rows: Iterator[_TypedRow]) -> Iterator[tuple[list[int], list[object]]]:
    line_numbers: list[int] = []
    cells: list[object] = []
    for line_number, row in rows:
        line_numbers.append(line_number)
        cells += row
        if len(cells) > _CHUNK_CELLS:
            yield line_numbers, cells
            line_numbers, cells = [], []
    if line_numbers:
        yield line_numbers, cells


def fit_row_to_header(raw: RawTable, line_number: int, row: RawRow, min_cell_count: int) -> RawRow:
    """Return `row` padded or trimmed to the header's width.

    Raises `UserError` if it has fewer than `min_cell_count` cells, or extra cells that are not
    empty.
    """
    column_count = len(raw.header)
    cell_count = row.count("\t") + 1 if isinstance(row, str) else len(row)
    if cell_count < min_cell_count:
        cause = "The file is truncated, or this line is not part of the table"
    elif cell_count <= column_count:
        padding_count = column_count - cell_count
        if isinstance(row, str):
            return row + "\t" * padding_count
        return [*row, *[None] * padding_count]
    else:
        row, extra_text = _split_extra_cells(row, cell_count - column_count)
        if not extra_text.strip():
            return row
        cause = "A column has no name, or a cell contains the separator and needs quotes"
    raise UserError(
        f"{raw.path}, line {line_number}: has {format_count(cell_count, 'cell')}, but the header "
        f"has {column_count:,}. {cause}."
    )


def _split_extra_cells(row: RawRow, extra_count: int) -> tuple[RawRow, str]:
    """Return `row` without its last `extra_count` cells, and the text of those cells."""
    if isinstance(row, str):
        line, *extra_cells = row.rsplit("\t", extra_count)
        return line, "".join(extra_cells)
    return row[:-extra_count], to_line(row[-extra_count:])
