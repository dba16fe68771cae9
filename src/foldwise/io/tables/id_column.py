"""Detect the column of row ids in a generic table."""

import re

from foldwise.core.messages import UserError
from foldwise.io.names import (
    FEATURE_COLUMN,
    SAMPLE_COLUMN,
    is_id_header,
    normalize_name,
    to_alphanumeric,
)
from foldwise.io.table import ReadOptions
from foldwise.io.tables.preview import (
    get_nonmissing_cells,
    is_in_series,
    is_sample_metadata,
    is_text_column,
)
from foldwise.io.text.cells import Rows
from foldwise.io.text.raw_table import RawTable

ROW_NUMBER_HEADER = re.compile(r"|x1?|unnamed\d+|index")
"""The headers that R and pandas give to a column of previously exported row numbers."""
_EDGE_COLUMN_COUNT = 20
"""The number of columns at each end of a table that are searched for ids."""


def find_id_column(raw: RawTable, preview: Rows, options: ReadOptions) -> int | None:
    """Return the index of the id column.

    Returns None for a table without ids that embeds its sheet or starts with an expected feature.
    """
    header = raw.header
    edge_indices = [
        index
        for index in range(len(header))
        if index < _EDGE_COLUMN_COUNT or index >= len(header) - _EDGE_COLUMN_COUNT
    ]
    edge_indices = [
        index for index in edge_indices if header[index] or get_nonmissing_cells(preview, index)
    ] or [0]
    cells = {index: get_nonmissing_cells(preview, index) for index in edge_indices}
    unique_indices = [
        index for index in edge_indices if len(set(cells[index])) > 0.9 * len(preview)
    ]
    text_indices = [index for index in unique_indices if is_text_column(preview, index)]
    id_header_indices = [index for index in unique_indices if is_id_header(header[index])]
    sample_ids = {id for ids in options.sample_ids for id in ids}
    first_index, first_name = edge_indices[0], header[edge_indices[0]]

    # Priority: a match with the sheet's ids, an id header after row numbers, a sample header.
    for index in text_indices:
        if 2 * len(sample_ids.intersection(cells[index])) > len(preview):
            return index
    has_row_number_header = ROW_NUMBER_HEADER.fullmatch(to_alphanumeric(first_name))
    if has_row_number_header and _is_row_number_column(cells[first_index], len(preview)):
        later_indices = [index for index in id_header_indices if first_index < index < 4]
        if first_index + 1 in text_indices:
            later_indices.append(first_index + 1)
        return later_indices[0] if later_indices else first_index
    sample_header_indices = [
        index
        for index in id_header_indices
        if SAMPLE_COLUMN.fullmatch(to_alphanumeric(header[index]))
    ]
    if sample_header_indices and not FEATURE_COLUMN.fullmatch(to_alphanumeric(first_name)):
        return sample_header_indices[0]

    has_embedded_sheet = any(
        is_sample_metadata(header, preview, index, options) for index in edge_indices
    )
    is_feature = first_name in options.feature_ids
    if is_feature or (
        normalize_name(first_name) in options.sheet_columns and first_index not in text_indices
    ):
        is_first_id_column = False
    elif not first_name or is_id_header(first_name) or is_text_column(preview, first_index):
        is_first_id_column = True
    elif is_in_series(first_name, header):
        is_first_id_column = False
    elif has_embedded_sheet:
        has_only_digits = all(map(str.isdigit, cells[first_index]))
        is_first_id_column = first_index in unique_indices and has_only_digits
    else:
        is_first_id_column = first_name not in sample_ids
    if is_first_id_column:
        return first_index

    for index in [*id_header_indices, *text_indices]:
        is_reserved = (
            header[index] in options.feature_ids
            or normalize_name(header[index]) in options.sheet_columns
        )
        if index != first_index and not is_reserved:
            return index
    if not sample_ids and (has_embedded_sheet or is_feature):
        return None
    raise UserError(
        f"{raw.path}: has no id column; its first column, '{first_name}', contains values. Insert "
        "the ids as the first column."
    )


def _is_row_number_column(cells: list[str], row_count: int) -> bool:
    """Return True if `cells` number the rows consecutively from 0 or 1."""
    numbers = [str(number) for number in range(row_count + 1)]
    return cells in (numbers[:-1], numbers[1:])
