"""Detect whether a table's samples are its rows or its columns."""

import re
from collections.abc import Sequence
from dataclasses import replace

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io import limits, names
from foldwise.io.sheets.affixes import NoCommonIdsError, diagnose_id_mismatch, match_affixed_ids
from foldwise.io.sheets.ids import match_ids
from foldwise.io.table import SAMPLES_IN_COLUMNS, SAMPLES_IN_ROWS, ReadOptions, Table
from foldwise.io.tables.feature_name_outliers import FEATURE_ID
from foldwise.io.tables.features import SUMMARY_ROW

_SAMPLE_ID = re.compile(
    r"(?i)(sample|subject|patient|cell|s)[ ._-]?\d+|GSM\d|[SED]R[RSX]\d|TCGA[-.]"
)


def orient_table(table: Table, options: ReadOptions) -> Table:
    """Return `table` as samples by features."""
    if table.orientation and options.orientation not in (None, table.orientation):
        raise UserError(
            f"data.orientation: is {options.orientation}, but the layout of {table.path.name} "
            f"implies {table.orientation}. Remove the key."
        )
    orientation = (
        table.orientation or options.orientation or _infer_from_expected_ids(table, options)
    )
    if not orientation and table.format == "h5ad":
        orientation = SAMPLES_IN_ROWS
    if not orientation:
        orientation = _infer_from_heuristics(table, options)
        sample_axis = orientation.removeprefix("samples_in_")
        message = f"Read the {sample_axis} as samples, as inferred from the names."
        table = table.add_findings([Finding("table-layout", "note", message)])
    table = replace(table, orientation=orientation)
    return table if orientation == SAMPLES_IN_ROWS else table.transpose()


def _infer_from_expected_ids(table: Table, options: ReadOptions) -> str | None:
    axes = table.samples, table.features
    # The samples are on the axis opposite to the expected features.
    row_matches, column_matches = (len(options.feature_ids.intersection(axis)) for axis in axes)
    if (
        max(row_matches, column_matches) > 2 * min(row_matches, column_matches)
        and not options.sample_ids
    ):
        return SAMPLES_IN_ROWS if column_matches > row_matches else SAMPLES_IN_COLUMNS
    if not options.sample_ids or options.is_multi_file:
        return None
    feature_margin = column_matches - row_matches
    row_matches, column_matches = _count_id_matches(axes, options.sample_ids)
    if max(row_matches, column_matches) > 2 * min(row_matches, column_matches):
        return SAMPLES_IN_ROWS if row_matches > column_matches else SAMPLES_IN_COLUMNS
    if feature_margin:
        return SAMPLES_IN_ROWS if feature_margin > 0 else SAMPLES_IN_COLUMNS
    if row_matches and table.format != "h5ad":
        raise _build_orientation_error(table, "the sheet's ids match both its rows and its columns")
    if row_matches or options.feature_ids:
        return None
    row_matches, column_matches = (
        _count_affixed_matches(axis, options.sample_ids) for axis in axes
    )
    if max(row_matches, column_matches) > 2 * min(row_matches, column_matches):
        return SAMPLES_IN_ROWS if row_matches > column_matches else SAMPLES_IN_COLUMNS
    if row_matches:
        raise _build_orientation_error(table, "the sheet's ids match both its rows and its columns")
    raise NoCommonIdsError(
        f"{table.path}: has no sample id in common with the sheet. The sheet has "
        f"{format_examples(options.sample_ids[0], 3)}; the table's rows are "
        f"{format_examples(axes[0], 3)}, and its columns {format_examples(axes[1], 3)}. "
        f"{diagnose_id_mismatch(axes, options.sample_ids)}",
        axes,
    )


def _count_affixed_matches(axis: list[str], candidates: Sequence[Sequence[str]]) -> int:
    """Count the ids that match after removing affixes. `gene_1` must not match a sample `1`."""
    if len(axis) > limits.MAX_SAMPLES or _score_axis_ids(axis) > 0:
        return 0
    return max(len(match_affixed_ids(axis, ids, allow_numeric=True)) for ids in candidates)


def _count_id_matches(
    axes: tuple[list[str], list[str]], candidates: Sequence[Sequence[str]]
) -> list[int]:
    """Count the sheet's ids on each axis.

    Id repair is slow, so it runs only if the counts are ambiguous.
    """
    counts = [
        max(len(axis_ids.intersection(ids)) for ids in candidates) for axis_ids in map(set, axes)
    ]
    for index in sorted((0, 1), key=lambda index: len(axes[index])):
        is_decisive = 0 in counts and any(2 * counts[i] > len(axes[i]) for i in (0, 1))
        if not is_decisive and len(axes[index]) <= limits.MAX_SAMPLES:
            counts[index] = max(len(match_ids(axes[index], ids)) for ids in candidates)
    return counts


def _score_axis_ids(axis: list[str]) -> int:
    """Return a positive score if the ids resemble features, and a negative one for samples."""
    probe_ids = [*axis[:100], *axis[100:][-100:]]
    has_summary = any(SUMMARY_ROW.fullmatch(id) for id in probe_ids if id.lower() != "total")
    score = 0
    if has_summary or _has_majority_match(FEATURE_ID, probe_ids):
        score += 1
    if _has_majority_match(_SAMPLE_ID, probe_ids):
        score -= 1
    return score


def _has_majority_match(pattern: re.Pattern[str], ids: list[str]) -> bool:
    return 2 * sum(pattern.match(id) is not None for id in ids) > len(ids)


def _infer_from_heuristics(table: Table, options: ReadOptions) -> str:
    row_count, column_count = table.values.shape
    if options.is_multi_file and 1 in (row_count, column_count):
        return SAMPLES_IN_COLUMNS if column_count == 1 else SAMPLES_IN_ROWS
    if score_difference := _score_axis_ids(table.samples) - _score_axis_ids(table.features):
        return SAMPLES_IN_COLUMNS if score_difference > 0 else SAMPLES_IN_ROWS
    id_header = names.to_alphanumeric(table.id_header)
    if names.FEATURE_COLUMN.fullmatch(id_header):
        return SAMPLES_IN_COLUMNS
    # Xena and bioBakery write these headers above a column of features.
    if table.id_header not in ("sampleID", "sample", "Sample") and (
        names.SAMPLE_COLUMN.fullmatch(id_header) or names.SUBJECT_COLUMN.fullmatch(id_header)
    ):
        return SAMPLES_IN_ROWS
    if column_count == 1 or len(table.var.columns) or row_count > max(5000, 10 * column_count):
        return SAMPLES_IN_COLUMNS
    if row_count == 1 or column_count > max(5000, 10 * row_count):
        return SAMPLES_IN_ROWS
    raise _build_orientation_error(
        table, "cannot infer whether its samples are the rows or the columns"
    )


def _build_orientation_error(table: Table, cause: str) -> UserError:
    return UserError(
        f"{table.path}: {cause} (rows {format_examples(table.samples, 3)}; columns "
        f"{format_examples(table.features, 3)}). Set `orientation` to {SAMPLES_IN_ROWS} or "
        f"{SAMPLES_IN_COLUMNS}."
    )
