"""The reader for all tables with a header and rows, whichever tool wrote them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from foldwise.core.messages import UserError
from foldwise.io import limits
from foldwise.io.formats import registry as formats
from foldwise.io.formats.base import Format
from foldwise.io.names import clean_text, match_name, normalize_name
from foldwise.io.paths import get_file_stem
from foldwise.io.table import ReadOptions, Table, build_findings, build_text_frame
from foldwise.io.tables.layout import Layout, add_implied_header, detect_layout
from foldwise.io.tables.long_table import read_long
from foldwise.io.tables.rows import fit_row_to_header, read_values
from foldwise.io.tables.views import find_view_column, list_views, select_view
from foldwise.io.text import numbers
from foldwise.io.text.cells import NumberedRow, format_cell, is_comment, split_cells, to_line
from foldwise.io.text.compression import convert_parse_errors, validate_line_count
from foldwise.io.text.raw_table import RawTable, open_raw_table


@dataclass(frozen=True)
class _AnnotationCells:
    """The non-value cells, accumulated while the rows are read."""

    column_indices: list[int]
    """The indices of the annotation columns, followed by that of the id column."""
    cells: list[str] = field(default_factory=list)
    """The cells of those columns, in row-major order."""
    rows: dict[str, list[str]] = field(default_factory=dict)
    """The rows that annotate the value columns, by name."""


def read_delimited(path: Path, options: ReadOptions) -> Table:
    """Read a wide or long table, and apply its format's post-processing."""
    worksheet = options.layer
    with open_raw_table(path, worksheet, encoding=options.encoding) as raw:
        format = formats.resolve_format(raw, options)
        if raw.container in ("excel", "r"):
            # `layer` has already selected the worksheet or data frame.
            options = replace(options, layer=None)
        if format.locate_table:
            raw = format.locate_table(raw)
        else:
            raw = add_implied_header(raw, format, options)
        if not raw.preview:
            raise UserError(f"{path}: {format.empty_message}")
        if format.long:
            table = _read_long_view(path, worksheet, format, options)
        else:
            table = _read_wide(raw, format, options)
    if format.zero_is_missing:
        table.values[table.values == 0] = np.nan
    if format.postprocess_raw:
        table = format.postprocess_raw(table, raw, options)
    formats.validate_layer(table, options)
    return table


def _read_long_view(
    path: Path, worksheet: str | None, format: Format, options: ReadOptions
) -> Table:
    """Read a long table, or the selected view of one that has several."""
    assert format.long is not None
    encoding = options.encoding
    with open_raw_table(path, worksheet, max_lines=limits.MAX_LONG_ROWS, encoding=encoding) as raw:
        if raw.container not in ("excel", "r"):
            worksheet = None
        views = [] if find_view_column(raw) is None else list_views(path, worksheet, encoding)
        if not views:
            return read_long(raw, format, format.long, options)
        value_column = options.layer if match_name(options.layer or "", raw.header) else None
        view_options = replace(options, layer=None) if value_column else options
        view = view_options.select_layer(path, views, None)
        options = replace(options, layer=value_column)
        return replace(read_long(select_view(raw, view), format, format.long, options), layer=view)


def _read_wide(raw: RawTable, format: Format, options: ReadOptions) -> Table:
    layout = detect_layout(raw, format, options)
    if not layout.value_indices:
        raise UserError(
            f"{raw.path}: has no numeric column; expected a header, an id column, and values "
            "separated by tabs, commas or semicolons. Check that it is not the sample sheet."
        )
    if raw.container == "text":
        validate_line_count(raw.path, len(layout.value_indices))
    annotations = _AnnotationCells(
        layout.text_indices if layout.id_index is None else [*layout.text_indices, layout.id_index]
    )
    values = _read_parquet_values(raw, layout, annotations)
    if values is None:
        rows = _iter_value_rows(raw, layout, annotations, format, options)
        values = read_values(raw, layout.value_indices, rows, options.decimal, format)
    return _build_table(raw, layout, format, values, annotations)


def _build_table(
    raw: RawTable, layout: Layout, format: Format, values: np.ndarray, annotations: _AnnotationCells
) -> Table:
    stride = len(annotations.column_indices)
    columns = [
        [clean_text(cell) for cell in annotations.cells[index::stride]] for index in range(stride)
    ]
    if layout.id_index is None:
        ids = [
            f"{get_file_stem(raw.path)}_{row_number}" for row_number in range(1, len(values) + 1)
        ]
    else:
        ids = columns.pop()
    row_annotations = {
        raw.header[index]: cells for index, cells in zip(layout.text_indices, columns, strict=True)
    }
    row_annotations.pop("", None)
    template = "Read {} of the table as annotation, not as values"
    return Table(
        raw.path,
        values,
        build_text_frame(ids, row_annotations),
        build_text_frame(layout.value_names, annotations.rows),
        format=format.name,
        kind=format.kind,
        orientation=format.orientation or layout.orientation,
        id_header="" if layout.id_index is None else raw.header[layout.id_index],
        layer=layout.layer,
        findings=(
            *build_findings("set-aside", layout.inferred_annotations, "column", template),
            *build_findings("set-aside", annotations.rows, "row", template),
        ),
    )


def _read_parquet_values(
    raw: RawTable, layout: Layout, annotations: _AnnotationCells
) -> np.ndarray | None:
    """Read a Parquet file with numeric columns column-wise; return None for any other file."""
    if raw.container != "parquet" or raw.preamble or layout.text_row_count:
        return None
    from foldwise.io.text.parquet import extract_numeric_columns, read_parquet

    with convert_parse_errors(raw.path, "Parquet file"):
        table = read_parquet(raw.path)
        limits.validate_shape(raw.path, table.num_rows, table.num_columns - 1)
        values = extract_numeric_columns(table, layout.value_indices)
        if values is not None:
            columns = [table.column(index).to_pylist() for index in annotations.column_indices]
            annotations.cells.extend(
                format_cell(cell) for row in zip(*columns, strict=True) for cell in row
            )
    return values


def _iter_value_rows(
    raw: RawTable,
    layout: Layout,
    annotations: _AnnotationCells,
    format: Format,
    options: ReadOptions,
) -> Iterator[NumberedRow]:
    """Yield each row's value cells, and add its other cells to `annotations`."""
    column_count = len(raw.header)
    value_indices = layout.value_indices
    annotation_indices = annotations.column_indices
    min_cell_count = 1 if format.is_ragged else value_indices[-1] + 1
    split_line = _build_line_splitter(value_indices, annotation_indices, column_count)
    sheet_row_names = set(options.sheet_columns) - {normalize_name(raw.header[0])}
    remaining_text_rows = layout.text_row_count
    # A text line, or the first cell of a typed row: enough to recognise a row by its start.
    row_start = ""
    for line_number, row in raw.rows:
        if isinstance(row, str):
            row_start, cell_count = row, row.count("\t") + 1
        else:
            row_start, cell_count = to_line(row[:1]) + "\t", len(row)
        if row_start[0] in "#!`" and _is_comment_row(split_cells(row)):
            continue
        if cell_count != column_count:
            row = fit_row_to_header(raw, line_number, row, min_cell_count)
        if remaining_text_rows > 0 or (
            sheet_row_names and normalize_name(row_start.partition("\t")[0]) in sheet_row_names
        ):
            cells = split_cells(row)
            name = cells[layout.id_index or 0]
            annotations.rows[name] = [cells[index] for index in value_indices]
            remaining_text_rows -= 1
        elif isinstance(row, str):
            annotation_cells, values = split_line(row)
            annotations.cells.extend(annotation_cells)
            yield line_number, values
        else:
            annotations.cells.extend(to_line([row[index]]) for index in annotation_indices)
            yield line_number, [row[index] for index in value_indices]
    if format.end_marker and not row_start.startswith(format.end_marker):
        raise UserError(
            f"{raw.path}: is truncated; expected '{format.end_marker}' on its last line. Copy it "
            "again."
        )


def _is_comment_row(cells: list[str]) -> bool:
    is_commented_text = cells[0].startswith("#") and not any(map(numbers.is_number_like, cells[1:]))
    return is_commented_text or is_comment(cells)


def _build_line_splitter(
    value_indices: list[int], annotation_indices: list[int], column_count: int
) -> Callable[[str], tuple[list[str], str]]:
    """Return a function from a line to its annotation cells and its tab-joined value cells."""
    first, last = value_indices[0], value_indices[-1]

    def split_all_cells(line: str) -> tuple[list[str], str]:
        cells = line.split("\t")
        values = "\t".join([cells[index] for index in value_indices])
        return [cells[index] for index in annotation_indices], values

    if last - first + 1 != len(value_indices) or set(annotation_indices) & set(value_indices):
        return split_all_cells
    # The value columns are contiguous, so they can remain one string, which is much faster.
    piece_indices = [
        index if index < first else index - (last - first) for index in annotation_indices
    ]
    trailing_count = column_count - 1 - last

    def split_around_values(line: str) -> tuple[list[str], str]:
        pieces = line.split("\t", first)
        if trailing_count:
            pieces[-1:] = pieces[-1].rsplit("\t", trailing_count)
        return [pieces[index] for index in piece_indices], pieces[first]

    def split_after_id(line: str) -> tuple[list[str], str]:
        id, _, rest = line.partition("\t")
        return [id], rest

    if annotation_indices == [0] and len(value_indices) == column_count - 1:
        return split_after_id
    return split_around_values
