"""Feature labels from the table in `data.annotation`."""

import re
from collections.abc import Collection
from pathlib import Path

from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import match_name, to_alphanumeric
from foldwise.io.paths import require_file
from foldwise.io.sheets.sheet import read_rows, read_worksheets
from foldwise.io.table import ReadOptions, Table, build_findings
from foldwise.io.tables import metadata_columns
from foldwise.io.tables.features import LABEL_COLUMN, assign_labels
from foldwise.io.text.cells import Rows
from foldwise.io.text.excel import list_worksheets
from foldwise.io.text.numbers import is_number_like


def apply_annotation(table: Table, path: Path, options: ReadOptions) -> Table:
    """Return `table` with the feature labels in `path`.

    If the table embeds its sheet, columns absent from the annotation are moved to the sheet.
    """
    unversioned_ids = {id: strip_version(id) for id in table.features}
    label_by_id = _read_labels(path, table, options, set(unversioned_ids.values()))
    annotated_ids = [
        id for id, key in unversioned_ids.items() if id in label_by_id or key in label_by_id
    ]
    table = assign_labels(
        table,
        [label_by_id.get(id) or label_by_id.get(key, "") for id, key in unversioned_ids.items()],
    )
    absent_ids = table.var.index.difference(annotated_ids).tolist()
    if options.is_cohort:
        return table
    # An annotation that covers a minority of the columns is not a full feature list.
    if table.has_embedded_sheet and len(absent_ids) < len(annotated_ids):
        return metadata_columns.move_or_flag_metadata(
            table, absent_ids, "absent from the annotation", options
        )
    template = "The annotation lacks {}, labelled by id instead"
    return table.add_findings(
        build_findings("annotation-incomplete", absent_ids, "feature", template)
    )


def strip_version(id: str) -> str:
    return re.sub(r"(?<=\d{11})[._]\d+([._-]\d+)?$", "", id)


def _read_labels(
    path: Path, table: Table, options: ReadOptions, unversioned_ids: set[str]
) -> dict[str, str]:
    """Return the labels by id, from the worksheet and column that match the most features."""
    ids = unversioned_ids | set(table.features)
    worksheets = _read_candidate_worksheets(path, table, options)
    labels_by_worksheet = {name: _extract_labels(rows, ids) for name, rows in worksheets.items()}
    match_counts = {name: len(ids & labels.keys()) for name, labels in labels_by_worksheet.items()}
    best_worksheets = [
        name for name, count in match_counts.items() if count == max(match_counts.values())
    ]
    if not any(match_counts.values()):
        first_ids = [row[0] for rows in worksheets.values() for row in rows[:3]]
        raise UserError(
            f"data.annotation: {path.name} lists none of the table's features in any column. It "
            f"starts with {format_examples(first_ids, 3)}, and the table has "
            f"{format_examples(table.features, 3)}."
        )
    if len(best_worksheets) > 1:
        raise UserError(
            f"{path}: the worksheets {format_examples(best_worksheets)} all list the features. "
            "Select one in `data.annotation_worksheet`."
        )
    return labels_by_worksheet[best_worksheets[0]]


def _read_candidate_worksheets(path: Path, table: Table, options: ReadOptions) -> dict[str, Rows]:
    """Return the rows of each candidate worksheet by name.

    A text file is one worksheet named "".
    """
    key = "data.annotation_worksheet"
    names = list_worksheets(require_file(path))
    if options.annotation_worksheet or not names:
        return {"": read_rows(path, options.annotation_worksheet, key, options.encoding)}
    if path == table.path and options.layer:
        names = [name for name in names if name not in match_name(options.layer, names)]
    worksheets, errors = read_worksheets(path, names, key)
    if not worksheets:
        if errors:
            raise errors[0]
        raise UserError(f"{key}: {path.name} has no worksheet other than the feature table.")
    return worksheets


def _extract_labels(rows: Rows, ids: Collection[str]) -> dict[str, str]:
    """Return the labels by id.

    The first row is a header if it has a label column or is no feature.
    """
    first_row, *rows_below = rows
    column_indices = range(len(first_row))
    id_column = max(
        column_indices, key=lambda index: sum(row[index] in ids for row in rows_below or rows)
    )
    other_indices = [index for index in column_indices if index != id_column]
    label_indices = [
        index
        for index in other_indices
        if LABEL_COLUMN.fullmatch(to_alphanumeric(first_row[index]))
    ]
    later_indices = [index for index in other_indices if index > id_column]
    text_indices = [
        index for index in [*later_indices, *other_indices] if not is_number_like(rows[-1][index])
    ]
    label_column = (label_indices or text_indices or [id_column])[0]
    # A header cell such as `Idx` may be the only match with the table's features.
    has_header = bool(label_indices) or (
        bool(rows_below) and not any(row[id_column] in ids for row in rows_below)
    )
    return {row[id_column]: row[label_column] for row in (rows_below if has_header else rows)}
