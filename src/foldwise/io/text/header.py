"""Detect the header among the title and comment rows at the start of a file."""

from itertools import pairwise

from foldwise.io.names import SUBJECT_COLUMN, is_id_header, to_alphanumeric
from foldwise.io.text.lines import COMMENT_PREFIXES
from foldwise.io.text.numbers import is_number_like

type Row = list[str]


def find_header_index(rows: list[Row], line_numbers: list[int]) -> int:
    """Return the index of the header in `rows`, which contains no blank rows."""
    if rows[0][0] in ("#1.2", "#1.3"):
        # A GCT file starts with a version line and a dimensions line.
        return min(2, len(rows) - 1)
    uncommented_indices = [
        index for index, row in enumerate(rows) if not row[0].startswith(COMMENT_PREFIXES)
    ]
    if not uncommented_indices:
        return len(rows) - 1
    column_count = max(_count_nonempty(rows[index]) for index in uncommented_indices)
    first_index = uncommented_indices[-1]
    for index, next_index in pairwise(uncommented_indices):
        precedes_blank_line = line_numbers[next_index] > line_numbers[index] + 1
        if not _is_title(rows[index], rows[next_index:], column_count, precedes_blank_line):
            first_index = index
            break
    return _resolve_commented_header(rows, first_index, column_count)


def _count_nonempty(row: Row) -> int:
    return len(row) - row.count("")


def _is_title(
    row: Row, rows_below: list[Row], column_count: int, precedes_blank_line: bool
) -> bool:
    nonempty_count = _count_nonempty(row)
    if nonempty_count <= column_count / 2 and nonempty_count < column_count - 1:
        return True
    if not row[0]:
        # A row of group labels above the header has duplicates; a row of ids does not.
        has_duplicates = len(set(row[1:]) - {""}) < nonempty_count
        return has_duplicates and is_id_header(rows_below[0][0])
    if is_id_header(row[0]):
        return False
    if nonempty_count == column_count:
        return precedes_blank_line and is_id_header(rows_below[0][0])
    # The row is one cell short: either an R-style header, or a title above the header.
    next_row = rows_below[0]
    return _count_nonempty(next_row) >= nonempty_count and _is_header_like(next_row, rows_below[1:])


def _is_header_like(row: Row, rows_below: list[Row]) -> bool:
    """Return True if `row` has an id header, or no number and no cell that recurs below."""
    if is_id_header(row[0]):
        return True
    for index, cell in enumerate(row[:50]):
        is_repeated = cell and any(
            index < len(other_row) and other_row[index] == cell for other_row in rows_below
        )
        if is_repeated or is_number_like(cell):
            return False
    return True


def _resolve_commented_header(rows: list[Row], first_index: int, column_count: int) -> int:
    """Return the header index, allowing for the many tools that prefix the header with `#`.

    `first_index` is the first row that is neither a title nor a comment.
    """
    commented_indices = [
        index
        for index, row in enumerate(rows)
        if row[0][:1] == "#" and _count_nonempty(row) >= column_count
    ]
    if first_index + 1 in commented_indices and _is_below_group_names(
        rows[first_index + 1], rows[first_index]
    ):
        return first_index + 1
    commented_indices = [index for index in commented_indices if index < first_index]
    # cBioPortal describes each column in four such rows, above its header.
    if not commented_indices or any(
        cell in ("SAMPLE_ID", "PATIENT_ID") for cell in rows[first_index]
    ):
        return first_index
    id_header_indices = [index for index in commented_indices if is_id_header(rows[index][0])]
    if id_header_indices and not is_id_header(rows[first_index][0]):
        return id_header_indices[0]
    if _is_header_like(rows[first_index], rows[first_index + 1 :]):
        return first_index
    return commented_indices[-1]


def _is_below_group_names(row: Row, row_above: Row) -> bool:
    # MetaPhlAn 2 writes a `#SampleID` row of `Metaphlan2_Analysis` cells below its header.
    has_sample_ids = not row[-1].startswith("Metaphlan")
    return is_id_header(row[0]) and not is_id_header(row_above[0]) and has_sample_ids


def repair_header(header: Row, rows_below: list[Row]) -> Row:
    """Return `header` without trailing empty cells, and with the first cell that R omits."""
    header = list(header)
    while len(header) > 1 and not header[-1]:
        header.pop()
    column_count = len(header)
    wider_row_count = sum(len(row) > column_count and row[column_count] != "" for row in rows_below)
    if 2 * wider_row_count <= len(rows_below) or not header[0]:
        return header
    # If the first cell is an id header, the extra cell may be an unnamed last column.
    second_column = [row[1] for row in rows_below if len(row) > 1]
    is_unique = len(set(second_column)) == len(rows_below)
    has_ids = is_unique and not any(map(is_number_like, second_column))
    is_subject_header = SUBJECT_COLUMN.fullmatch(to_alphanumeric(header[0]))
    has_subjects = wider_row_count == len(rows_below) and is_subject_header
    if has_ids or has_subjects or not is_id_header(header[0]):
        return ["", *header]
    return header
