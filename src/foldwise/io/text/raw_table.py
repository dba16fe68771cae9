"""One interface to text, Excel, Parquet and R data frames: a preamble, a header and rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

from foldwise.core.messages import UserError
from foldwise.io import limits
from foldwise.io.text.cells import (
    NumberedRow,
    RawRow,
    format_cell,
    is_comment,
    split_cells,
    to_line,
)
from foldwise.io.text.compression import convert_parse_errors, detect_container
from foldwise.io.text.excel import read_worksheet
from foldwise.io.text.header import find_header_index, repair_header
from foldwise.io.text.lines import (
    COMMENT_PREFIXES,
    detect_separator,
    read_lines,
    to_tab_separated,
)
from foldwise.io.text.r_frames import read_frame_rows

_PREVIEW_LINES = 200
_PREVIEW_CHARACTERS = 400_000
_BLANK_CHARACTERS = " \t\r\n\xa0\ufeff\x1a"
_NON_TABULAR_CONTAINERS = {
    "hdf5": "an HDF5 file",
    "json": "a JSON file",
    "qza": "a QIIME 2 artifact",
    "mtx": "a Matrix Market file",
}


@dataclass(frozen=True)
class RawTable:
    """A file's rows, before the roles of its columns are determined."""

    path: Path
    container: str
    """One of text, excel, parquet and r."""
    separator: str
    preamble: list[list[str]]
    """The titles and comments above the header."""
    header: list[str]
    header_row: NumberedRow
    """The row from which `header` was derived."""
    preview: list[list[str]]
    """The first rows below the header, from which the layout is inferred."""
    rows: Iterator[NumberedRow]
    """Every non-blank row below the header: text for a text file, else typed cells."""

    def insert_header(self, header: list[str]) -> Self:
        """Return the table with `header` added, for a file whose detected header is a data row."""
        rows = chain([self.header_row], self.rows)
        return replace(self, header=header, preview=[self.header, *self.preview], rows=rows)

    def search_preamble(self, pattern: str) -> str | None:
        """Return group 1 of the first match of `pattern` in the preamble, or None."""
        match = re.search(pattern, "\n".join("\t".join(row) for row in self.preamble))
        return match[1] if match else None


@contextmanager
def open_raw_table(
    path: Path,
    worksheet: str | None = None,
    key: str = "data.layer",
    max_lines: int = 2 * limits.MAX_FEATURES,
    encoding: str | None = None,
    is_sheet: bool = False,
) -> Iterator[RawTable]:
    """Open `path` as a `RawTable`.

    `key` is the study key that selects `worksheet`, for messages. With `is_sheet`, an R object
    such as an ExpressionSet stands for its table of samples.
    """
    container = detect_container(path)
    build_table = partial(_build_raw_table, path, container, max_lines)
    if container == "text":
        with closing(read_lines(path, encoding)) as lines:
            first_lines = [line for _, line in _take_preview_rows(enumerate(lines))]
            separator = detect_separator(first_lines)
            rows = to_tab_separated(path, chain(first_lines, lines), separator)
            yield build_table(separator, rows)
    elif container == "excel":
        cells = read_worksheet(path, worksheet, key)
        if cells.merged_ranges:
            # Filling a merged title would make it resemble the header.
            header_line, _ = build_table("\t", enumerate(cells.rows, 1)).header_row
            cells.fill_merged_cells(start_row=header_line)
        yield build_table("\t", enumerate(cells.rows, 1))
    elif container == "parquet":
        yield build_table("\t", enumerate(_read_parquet_rows(path), 1))
    elif container == "r":
        yield build_table("\t", enumerate(read_frame_rows(path, worksheet, key, is_sheet), 1))
    else:
        raise UserError(
            f"{path}: is {_NON_TABULAR_CONTAINERS[container]}; expected a TSV, CSV or Excel table."
        )


def _read_parquet_rows(path: Path) -> Iterator[Sequence[object]]:
    from foldwise.io.text.parquet import read_parquet

    with convert_parse_errors(path, "Parquet file"):
        table = read_parquet(path)
        yield table.column_names
        chunk_size = max(8, 50_000 // table.num_columns)
        for start in range(0, table.num_rows, chunk_size):
            columns = table.slice(start, chunk_size).columns
            yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _take_preview_rows[Row: RawRow](rows: Iterator[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """Consume enough of `rows` to infer the layout. Comments and blank lines are not counted."""
    preview_rows = []
    line_count = character_count = 0
    for line_number, row in rows:
        preview_rows.append((line_number, row))
        line = to_line(row)
        if line.strip() and not line.startswith(COMMENT_PREFIXES):
            line_count += 1
            character_count += len(line)
        is_wide = line_count >= 8 and character_count > _PREVIEW_CHARACTERS
        if line_count >= _PREVIEW_LINES or is_wide or len(preview_rows) > 20_000:
            break
    return preview_rows


def _skip_blank_rows(
    path: Path, rows: Iterator[NumberedRow], max_lines: int
) -> Iterator[NumberedRow]:
    for line_number, row in rows:
        if line_number > max_lines:
            raise limits.build_size_error(path, f"{line_number:,} lines, or more")
        if isinstance(row, str):
            if row.lstrip(_BLANK_CHARACTERS):
                yield line_number, row
            continue
        for cell in row:
            if format_cell(cell).lstrip(_BLANK_CHARACTERS):
                yield line_number, row
                break


def _build_raw_table(
    path: Path, container: str, max_lines: int, separator: str, rows: Iterator[NumberedRow]
) -> RawTable:
    rows = _skip_blank_rows(path, rows, max_lines)
    first_rows = _take_preview_rows(rows)
    if not first_rows:
        raise UserError(f"{path}: is empty.")
    first_lines = [to_line(row) for _, row in first_rows]
    # Allow for up to 100 annotation columns.
    limits.validate_shape(path, 1, max(line.count("\t") for line in first_lines) - 100)
    text_rows = [split_cells(line) for line in first_lines]
    header_index = find_header_index(text_rows, [line_number for line_number, _ in first_rows])
    preview = [row for row in text_rows[header_index + 1 :] if not is_comment(row)]
    return RawTable(
        path,
        container,
        separator,
        preamble=text_rows[:header_index],
        header=repair_header(text_rows[header_index], preview),
        header_row=first_rows[header_index],
        preview=preview,
        rows=chain(first_rows[header_index + 1 :], rows),
    )
