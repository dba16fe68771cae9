"""Read tables of text: sample sheets, and feature annotation and mapping tables."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.io import limits, names
from foldwise.io.names import clean_text, find_duplicates, resolve_name, to_alphanumeric
from foldwise.io.paths import require_file
from foldwise.io.sheets.footers import drop_non_sample_rows
from foldwise.io.sheets.ids import is_row_numbering
from foldwise.io.table import build_text_frame
from foldwise.io.text.cells import Rows, format_cell, is_comment, split_cells
from foldwise.io.text.compression import read_first_bytes
from foldwise.io.text.lines import read_lines
from foldwise.io.text.numbers import is_number_like
from foldwise.io.text.raw_table import RawTable, open_raw_table

type Columns = dict[str, list[str]]
CLS_POSITION_COLUMN = "position in the table"
"""The header for the positional ids of a CLS file, which has no other ids."""
_CLS_HEADER = re.compile(rb"(\xef\xbb\xbf)?(\d+[ \t]+\d+[ \t]+1\s+#|#numeric)")
_NON_GRAPHIC_ASCII = re.compile(r"[^!-~]")


def read_sheet(
    path: str | PathLike[str],
    id_column: str | None = None,
    *,
    worksheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a sample sheet as strings, indexed by sample id.

    An empty cell is "", and `NA` is "NA".
    """
    path = Path(path)
    columns = read_columns(path, worksheet, encoding)
    name = rank_id_columns(columns, id_column, path)[0]
    sheet = index_by_id(columns, name, path).drop(columns=name)
    sheet.index.name = name
    return sheet


def rank_id_columns(columns: Columns, id_column: str | None, path: Path) -> list[str]:
    """Return the names of the columns that may contain the sample ids, most likely first."""
    if id_column:
        return [resolve_name(id_column, columns, "data.id_column", f"a column of {path.name}")]
    sample_headers = [name for name in columns if is_sample_header(name)]
    unique_columns = [name for name, cells in columns.items() if len(set(cells)) > 0.9 * len(cells)]
    partial_matches = [name for name in unique_columns if "sample" in to_alphanumeric(name)]
    # A code such as S1 is more likely an id than a running number is.
    partial_matches.sort(key=lambda name: all(map(str.isdigit, columns[name])))
    first_column = next(iter(columns))
    preferred = (
        [name for name in sample_headers if name in unique_columns]
        + sample_headers
        + partial_matches
    )
    if is_row_numbering(columns[first_column]) and not names.is_id_header(first_column):
        preferred += [name for name in unique_columns if not is_number_like(columns[name][0])]
    # A sheet may have several rows for each subject, as the GDC's has.
    subject_columns = [
        name
        for name, cells in columns.items()
        if names.SUBJECT_COLUMN.fullmatch(to_alphanumeric(name)) and not is_number_like(cells[0])
    ]
    fallbacks = [] if sample_headers else subject_columns
    return list(dict.fromkeys([*preferred, first_column, *unique_columns, *fallbacks]))


def is_sample_header(column: str) -> bool:
    return (
        bool(names.SAMPLE_COLUMN.fullmatch(to_alphanumeric(column)))
        or to_alphanumeric(column) == "id"
    )


def index_by_id(columns: Columns, id_column: str, path: Path) -> pd.DataFrame:
    """Return the rows that have an id, indexed by `id_column`. Duplicate ids raise `UserError`."""
    sheet = build_text_frame(columns[id_column], columns)
    sheet = sheet[sheet.index != ""]
    if sheet.index.has_duplicates:
        raise UserError(
            f"{path}: column '{id_column}' repeats the sample id "
            f"{format_examples(find_duplicates(sheet.index))}. Give each sample one row, or set "
            "`data.id_column` to the id column."
        )
    return sheet


def read_columns(path: Path, worksheet: str | None = None, encoding: str | None = None) -> Columns:
    """Return the columns of a sheet, a GEO series matrix, a CLS file or an R object's sheet."""
    if _CLS_HEADER.match(read_first_bytes(require_file(path))):
        return _read_cls(path, encoding)
    with open_raw_table(path, worksheet, "data.worksheet", encoding=encoding, is_sheet=True) as raw:
        if raw.preamble and raw.preamble[0][0].startswith(("!Series_", "!Sample_")):
            return parse_geo_samples(raw) or _raise_no_rows(path)
        rows = drop_non_sample_rows(_read_data_rows(raw))
    column_count = max(len(raw.header), *map(len, rows or [[]]))
    columns: Columns = {}
    for index in range(column_count):
        name = raw.header[index] if index < len(raw.header) else ""
        cells = [row[index] if index < len(row) else "" for row in rows]
        if name and columns.get(name, cells) != cells:
            raise UserError(f"{path}: has two columns named '{name}'. Rename or remove one.")
        if name or any(cells):
            columns[name or f"column {index + 1}"] = cells
    return columns if rows else _raise_no_rows(path)


def transpose_sheet(columns: Columns, path: Path) -> Columns:
    """Convert a sheet with one column per sample to one with one row per sample."""
    id_header, *ids = columns
    row_names = [id_header, *columns[id_header]]
    if duplicates := find_duplicates(filter(None, row_names)):
        raise UserError(
            f"{path}: has two rows named {format_examples(duplicates)}. Rename or remove one."
        )
    rows = [ids, *map(list, zip(*(columns[id] for id in ids), strict=True))]
    return {name: cells for name, cells in zip(row_names, rows, strict=True) if name}


def _raise_no_rows(path: Path) -> Columns:
    raise UserError(f"{path}: has no rows below its header. It may be truncated.")


def _read_data_rows(raw: RawTable) -> Rows:
    rows: Rows = []
    column_count = len(split_cells(raw.header_row[1]))
    for line_number, row in raw.rows:
        cells = split_cells(row)
        if is_comment(cells) or cells == raw.header:
            continue
        # An unquoted separator inside a cell would shift the labels after it.
        if any(cells[max(column_count, len(raw.header)) :]):
            raise UserError(
                f"{raw.path}, line {line_number}: has {format_count(len(cells), 'cell')}, but the "
                f"header has {column_count}. Name every column, and quote any cell that contains "
                "the separator."
            )
        rows.append(cells)
        if len(rows) > limits.MAX_SHEET_ROWS or len(rows) * column_count > limits.MAX_SHEET_CELLS:
            raise UserError(
                f"{raw.path}: exceeds the limit for a sheet, {limits.MAX_SHEET_ROWS:,} rows and "
                f"{limits.MAX_SHEET_CELLS:,} cells. Check that it is not the feature table."
            )
    return rows


def read_rows(path: Path, worksheet: str | None, key: str, encoding: str | None = None) -> Rows:
    """Return all rows of a small table at equal width, including the first, which may be data."""
    with open_raw_table(require_file(path), worksheet, key, encoding=encoding) as raw:
        rows = [raw.header, *_read_data_rows(raw)]
    column_count = max(map(len, rows))
    if column_count < 2:
        raise UserError(
            f"{path}: has one column; expected at least two, separated by a tab or a comma."
        )
    return [row + [""] * (column_count - len(row)) for row in rows]


def read_worksheets(
    path: Path, names: Sequence[str], key: str
) -> tuple[dict[str, Rows], list[UserError]]:
    """Return the rows of each of the worksheets `names` with a table, and the others' errors."""
    rows_by_name, errors = {}, []
    for name in names:
        try:
            rows_by_name[name] = read_rows(path, name, key)
        except UserError as error:  # a worksheet of notes, or an empty one
            errors.append(error)
    return rows_by_name, errors


def to_text_frame(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index and cells converted to strings, as in a sheet."""
    columns = {str(name): to_text_cells(table[name]) for name in table}
    ids = table.index.tolist()
    if (
        table.index.inferred_type != "string"
        or table.index.hasnans
        or _NON_GRAPHIC_ASCII.search("".join(ids))
    ):
        ids = [clean_text(format_cell(id)) for id in ids]
    return build_text_frame(ids, columns)


def to_text_cells(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        # A missing value has the code -1.
        levels = [*to_text_cells(column.cat.categories.to_series()), ""]
        return [levels[code] for code in column.cat.codes.tolist()]
    return [
        clean_text(format_cell(cell)) for cell in column.astype(object).where(column.notna(), None)
    ]


def parse_geo_samples(raw: RawTable) -> Columns:
    """Parse the `!Sample_` lines of a series matrix.

    Characteristics may differ in order by sample.
    """
    lines = [row for row in raw.preamble if row[0].startswith("!Sample_")]
    ids = next((row[1:] for row in lines if row[0] == "!Sample_geo_accession"), [])
    ids = [id for id in ids if id]
    columns = {"geo_accession": ids} if ids else {}
    for name, *cells in lines:
        for index, cell in enumerate(cells[: len(ids)]):
            key, value = name.removeprefix("!Sample_"), cell
            if key.startswith("characteristics") and ":" in cell:
                key, value = (part.strip() for part in re.split(r": |:(?!.*: )", cell, maxsplit=1))
            if value and key != "geo_accession":
                column = columns.setdefault(key, [""] * len(ids))
                column[index] = f"{column[index]}; {value}" if column[index] else value
    return columns


def _read_cls(path: Path, encoding: str | None) -> Columns:
    lines = [line.split() for line in read_lines(path, encoding) if line.strip()]
    if len(lines) < 3 or not lines[0][0].isdecimal():
        raise UserError(
            f"{path}: is not a categorical CLS file. Provide the outcome in a TSV sheet."
        )
    classes = " ".join(lines[1]).removeprefix("#").split()
    labels = [label for line in lines[2:] for label in line]
    distinct_labels = list(dict.fromkeys(labels))
    if len(labels) != int(lines[0][0]) or len(distinct_labels) > len(classes):
        raise UserError(
            f"{path}: declares {lines[0][0]} samples in {len(classes)} classes, but has "
            f"{len(labels)} in {len(distinct_labels)}. Correct its first two lines."
        )
    if not set(distinct_labels) <= set(classes):
        # GenePattern gives the first name to label 0; GSEA gives it to the first label seen.
        is_numeric = all(map(str.isdecimal, distinct_labels))
        if is_numeric and distinct_labels != sorted(distinct_labels, key=int):
            raise UserError(
                f"{path}: label {distinct_labels[0]} comes first, so tools disagree on whether it "
                f"means '{classes[0]}'. Write the class names themselves on line 3."
            )
        labels = [classes[distinct_labels.index(label)] for label in labels]
    return {
        CLS_POSITION_COLUMN: [str(index) for index in range(1, len(labels) + 1)],
        "class": labels,
    }


def reindex_columns(
    ids: Sequence[str], row_ids: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Return `columns`, whose rows are `row_ids`, in the order of `ids`. An absent id gets ""."""
    index_by_id = {name: index for index, name in enumerate(row_ids)}
    return {
        column: [cells[index_by_id[id]] if id in index_by_id else "" for id in ids]
        for column, cells in columns.items()
    }
