"""Classify the columns of a file as ids, values or annotation."""

import re
from dataclasses import dataclass
from itertools import takewhile

from foldwise.core.messages import UserError, format_examples
from foldwise.io.formats.base import ANY_COLUMN, Format, find_matching_columns, matches_prefix
from foldwise.io.names import (
    SAMPLE_COLUMN,
    is_id_header,
    is_missing,
    normalize_name,
    resolve_name,
    to_alphanumeric,
)
from foldwise.io.paths import get_file_stem
from foldwise.io.table import SAMPLES_IN_ROWS, ReadOptions
from foldwise.io.tables.id_column import ROW_NUMBER_HEADER, find_id_column
from foldwise.io.tables.preview import (
    get_nonmissing_cells,
    is_in_series,
    is_sample_metadata,
    is_sheet_column,
    is_text_column,
)
from foldwise.io.text.cells import Rows
from foldwise.io.text.numbers import is_number_like
from foldwise.io.text.raw_table import RawTable

# Annotation headers whose columns are often numeric but are never samples.
_ANNOTATION_HEADER = re.compile(
    "(gene|transcript|effective)?length|entrez.*|(ncbi)?tax(onomy)?id|chr(om(osome)?)?|start|end"
    "|strand|description|gene(name|symbol|biotype|type|id)|symbol|basemean|log2?f(c|oldchange)"
    "|(adj)?[pq]val(ue)?|padj|fdr|taxonomy|(grand)?total|unnamed\\d+"
)
_GENERIC_VALUE_HEADER = re.compile(
    r"(raw|read)?(count|read|value|abundance)s?|unnamedsample|tpm|intensity"
)


@dataclass(frozen=True)
class Layout:
    """The role of each column of a wide table, by column index."""

    id_index: int | None
    value_indices: list[int]
    value_names: list[str]
    text_indices: list[int]
    text_row_count: int = 0
    """The number of rows below the header that annotate the columns."""
    layer: str | None = None
    orientation: str | None = None
    inferred_annotations: tuple[str, ...] = ()
    """The columns classified as annotation by content or name, not by the format's patterns."""


def add_implied_header(raw: RawTable, format: Format, options: ReadOptions) -> RawTable:
    """Add a header to a single-sample count file whose first line is data; else return `raw`."""
    first_row = raw.header
    if format.implied_header and matches_prefix(format.header, "\t".join(first_row)):
        header = list(format.implied_header)
    elif _is_count_row(first_row, raw.preview, options):
        header = ["", *(f"column {index}" for index in range(2, len(first_row))), "count"]
    elif _is_data_row(first_row, raw.preview, options) and format.name == "table":
        raise UserError(
            f"{raw.path}: has no header; its first line starts with '{first_row[0]}'. Add a header."
        )
    else:
        return raw
    return raw.insert_header(header)


def _is_count_row(row: list[str], rows_below: Rows, options: ReadOptions) -> bool:
    """Return True if `row` is a feature id, optional text cells and one count, as HTSeq writes."""
    if len(row) < 2 or not row[0] or is_id_header(row[0]) or row[0].startswith("#"):
        return False
    if not is_number_like(row[-1]) or any(map(is_number_like, row[1:-1])):
        return False
    if not options.is_multi_file and any(row[-1] in ids for ids in options.sample_ids):
        return False
    return all(is_text_column(rows_below, index) for index in range(1, len(row) - 1))


def _is_data_row(row: list[str], rows_below: Rows, options: ReadOptions) -> bool:
    """Return True if a numeric `row` is data. Numeric sample ids never follow a row id."""
    if not row[0] or is_id_header(row[0]) or not all(map(is_number_like, row[1:50])):
        return False
    ids = [row[0], *(other_row[0] for other_row in rows_below)]
    return options.has_id(row[0]) or is_in_series(row[0], ids)


def detect_layout(raw: RawTable, format: Format, options: ReadOptions) -> Layout:
    """Return the layout of a wide table, from the patterns of `format` and the preview rows."""
    header = raw.header
    if format.count_annotations:
        declared_column_count, declared_row_count = format.count_annotations(raw)
        column_indices = list(range(1, len(header)))
        return Layout(
            0,
            column_indices[declared_column_count:],
            header[declared_column_count + 1 :],
            column_indices[:declared_column_count],
            declared_row_count,
        )
    preview = [row for row in raw.preview if not row[0].startswith("#")] or raw.preview
    text_row_count = 0 if format.layers else _count_text_rows(preview, options)
    preview = preview[text_row_count:]
    id_index = _resolve_id_column(raw, preview, format, options)
    non_id_indices = [index for index in range(len(header)) if index != id_index]
    text_indices = {
        index for index in non_id_indices if _matches_pattern(format.annotation, header[index])
    }
    if format.last_annotation:
        end = max(find_matching_columns(format.last_annotation, header), default=-1)
        text_indices |= {index for index in non_id_indices if index <= end}
    layer, sample_by_column = _select_layer_columns(
        raw, format, options, non_id_indices, text_indices
    )
    if layer and format.layers[layer] != ANY_COLUMN:
        text_indices |= set(non_id_indices) - sample_by_column.keys()
        return Layout(
            id_index,
            list(sample_by_column),
            list(sample_by_column.values()),
            sorted(text_indices),
            layer=layer,
        )

    metadata_indices, has_embedded_sheet = _find_metadata_columns(
        raw.header,
        preview,
        [index for index in non_id_indices if index not in text_indices],
        id_index,
        options,
    )
    value_indices = [
        index
        for index in non_id_indices
        if index not in text_indices and index not in metadata_indices
    ]
    value_names = [header[index] for index in value_indices]
    if (
        len(value_indices) == 1
        and _GENERIC_VALUE_HEADER.fullmatch(to_alphanumeric(value_names[0]))
        and not has_embedded_sheet
    ):
        value_names = [get_file_stem(raw.path)]
    return Layout(
        id_index,
        value_indices,
        value_names,
        sorted(text_indices | metadata_indices),
        text_row_count,
        layer,
        SAMPLES_IN_ROWS if has_embedded_sheet or id_index is None else None,
        tuple(header[index] for index in sorted(metadata_indices) if header[index]),
    )


def _matches_pattern(pattern: str | None, name: str) -> bool:
    return pattern is not None and re.fullmatch(pattern, name, re.IGNORECASE) is not None


def _count_text_rows(preview: Rows, options: ReadOptions) -> int:
    """Count the label rows between the header and the values. A row of only `ND` is not one."""
    first_numeric_row = next(
        (index for index, row in enumerate(preview) if any(map(is_number_like, row[1:]))), 0
    )
    if first_numeric_row == 0:
        return 0
    numeric_indices = [
        index
        for index, cell in enumerate(preview[first_numeric_row])
        if index > 0 and is_number_like(cell)
    ]

    def has_labels(row: list[str]) -> bool:
        labels = {
            row[index]
            for index in numeric_indices
            if index < len(row) and not is_missing(row[index])
        }
        return len(labels) > 1 and not options.has_id(row[0])

    return len(list(takewhile(has_labels, preview[:first_numeric_row])))


def _select_layer_columns(
    raw: RawTable,
    format: Format,
    options: ReadOptions,
    column_indices: list[int],
    annotation_indices: set[int],
) -> tuple[str | None, dict[int, str]]:
    """Return the selected layer, and the sample name of each of its columns by column index."""
    if not format.layers:
        return None, {}
    columns_by_layer = {}
    for layer, pattern in format.layers.items():
        matches = {
            index: re.fullmatch(pattern, raw.header[index], re.IGNORECASE)
            for index in column_indices
        }
        sample_by_column = {
            index: match[1] if match.lastindex else get_file_stem(raw.path)
            for index, match in matches.items()
            if match and not (match.lastindex and index in annotation_indices)
        }
        if sample_by_column:
            columns_by_layer[layer] = sample_by_column
    if not columns_by_layer:
        raise UserError(
            f"{raw.path}: has none of the value columns of the format {format.name} "
            f"({format_examples(format.layers)}). If it is a generic table, set `data.format: "
            "table`."
        )
    layer = options.select_layer(raw.path, list(columns_by_layer), next(iter(columns_by_layer)))
    return layer, columns_by_layer[layer]


def _resolve_id_column(
    raw: RawTable, preview: Rows, format: Format, options: ReadOptions
) -> int | None:
    """Return the index of the id column: from the study key, else the format, else detection."""
    header = raw.header
    if options.id_column:
        expected = f"a column of {raw.path.name}"
        return header.index(resolve_name(options.id_column, header, "data.id_column", expected))
    if format.id:
        for index, name in enumerate(header):
            if _matches_pattern(format.id, name):
                return index
    if format.orientation:
        return 0
    id_index = find_id_column(raw, preview, options)
    if id_index == 0 and _has_ids_last(header, preview):
        return len(header) - 1
    return id_index


def _has_ids_last(header: list[str], preview: Rows) -> bool:
    """Return True if the columns are reversed: the first has values and the last has ids."""
    last_index = len(header) - 1
    if not header[0] or is_id_header(header[0]) or not is_id_header(header[last_index]):
        return False
    first_cells = get_nonmissing_cells(preview, 0)
    last_cells = get_nonmissing_cells(preview, last_index)
    if not all(map(is_number_like, first_cells)) or not is_text_column(preview, last_index):
        return False
    is_first_id_like = len(set(first_cells)) == len(preview) and all(
        map(str.isdecimal, first_cells)
    )
    has_tool_header = header[last_index].startswith("#") or header[last_index] == "mOTU"
    return len(set(last_cells)) == len(preview) and (has_tool_header or not is_first_id_like)


def _find_metadata_columns(
    header: list[str],
    preview: Rows,
    column_indices: list[int],
    id_index: int | None,
    options: ReadOptions,
) -> tuple[set[int], bool]:
    """Return the indices of the columns to read as text, and whether they are an embedded sheet."""
    sample_ids = {name for ids in options.sample_ids for name in ids}
    metadata_indices: set[int] = set()
    if options.sheet_columns:
        metadata_indices |= {
            index
            for index in column_indices
            if normalize_name(header[index]) in options.sheet_columns
        }
    expected_ids = options.feature_ids | sample_ids
    column_indices = [index for index in column_indices if header[index] not in expected_ids]
    first_row = preview[0] if preview else []
    for index in column_indices:
        if index < len(first_row) and is_number_like(first_row[index]):
            continue
        is_empty = not header[index] and not get_nonmissing_cells(preview, index)
        if is_empty or is_text_column(preview, index):
            metadata_indices.add(index)
    has_embedded_sheet = not sample_ids and any(
        is_sample_metadata(header, preview, index, options) for index in metadata_indices
    )
    # Fast path: most names end in a digit, which sheet and annotation headers rarely do.
    unnumbered_indices = [
        index
        for index in column_indices
        if not header[index][-1:].isdigit() or header[index][:1] in "_U"
    ]
    if has_embedded_sheet:
        metadata_indices |= {
            index
            for index in unnumbered_indices
            if is_sheet_column(header[index]) or to_alphanumeric(header[index]) == "id"
        }
    elif id_index is not None and not SAMPLE_COLUMN.fullmatch(to_alphanumeric(header[id_index])):
        metadata_indices |= {
            index
            for index in unnumbered_indices
            if _ANNOTATION_HEADER.fullmatch(to_alphanumeric(header[index]))
        }
    metadata_indices |= {
        index
        for index in range(id_index or 0)
        if ROW_NUMBER_HEADER.fullmatch(to_alphanumeric(header[index]))
    }
    return metadata_indices, has_embedded_sheet
