"""Read long tables, which have one row per sample, feature and value."""

import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pandas as pd

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.io import limits
from foldwise.io.formats.base import Format, LongSpec, find_matching_columns
from foldwise.io.formats.registry import detect_format_override
from foldwise.io.names import clean_text, resolve_name
from foldwise.io.table import SAMPLES_IN_ROWS, ReadOptions, Table, build_findings, build_text_frame
from foldwise.io.tables.rows import fit_row_to_header, read_values
from foldwise.io.text.cells import NumberedRow, to_line
from foldwise.io.text.numbers import NUMBER
from foldwise.io.text.raw_table import RawTable


class _Axis:
    """Accumulates the sample or feature ids, and the columns that are constant within each id."""

    def __init__(
        self,
        header: list[str],
        id_column: int,
        annotation_indices: list[int],
        control_patterns: Mapping[str, str],
    ) -> None:
        self._header, self.id_column = header, id_column
        self._control_patterns = [
            (index, re.compile(cell_pattern, re.IGNORECASE))
            for column_pattern, cell_pattern in control_patterns.items()
            for index in find_matching_columns(column_pattern, header)
        ]
        self._control_ids: set[str] = set()
        self.codes = array("i")
        """The index of each row's id in `ids`."""
        self.ids: dict[str, int] = {}
        self._first_rows: list[list[str]] = []
        self._set_constant_columns(annotation_indices)

    def _set_constant_columns(self, column_indices: list[int]) -> None:
        self._constant_indices = column_indices
        self._get_cells = itemgetter(self.id_column, *column_indices)

    def flag_control(self, row: list[str]) -> bool:
        """Return True if `row` belongs to a control or a decoy, and record its id."""
        for index, pattern in self._control_patterns:
            if pattern.fullmatch(clean_text(row[index])):
                self._control_ids.add(clean_text(row[self.id_column]))
                return True
        return False

    @property
    def excluded_ids(self) -> set[str]:
        return self._control_ids - self.ids.keys()

    def add_row(self, row: list[str]) -> bool:
        """Record `row`, and return True if its id is new."""
        code = self.ids.setdefault(clean_text(row[self.id_column]), len(self.ids))
        self.codes.append(code)
        if code == len(self._first_rows):
            self._first_rows.append(row)
            return True
        first_row = self._first_rows[code]
        if self._get_cells(row) != self._get_cells(first_row):
            self._set_constant_columns(
                [
                    index
                    for index in self._constant_indices
                    if clean_text(row[index]) == clean_text(first_row[index])
                ]
            )
        return False

    def build_annotations(self) -> pd.DataFrame:
        """Return the constant columns as a frame indexed by id."""
        rows = self._first_rows
        columns = {
            self._header[index]: [clean_text(row[index]) for row in rows]
            for index in self._constant_indices
        }
        return build_text_frame(self.ids, columns)


def read_long(raw: RawTable, format: Format, long_spec: LongSpec, options: ReadOptions) -> Table:
    """Pivot a long table to samples by features."""
    header = raw.header
    sample_index, feature_index, value_index = role_indices = _resolve_role_columns(
        raw, format, long_spec, options
    )
    annotation_indices = [
        index for index, name in enumerate(header) if name and index not in role_indices
    ]
    samples = _Axis(header, sample_index, annotation_indices, long_spec.control_samples)
    features = _Axis(header, feature_index, annotation_indices, long_spec.control_features)
    unnamed_lines: list[str] = []
    if long_spec.max_q_values:
        raw = replace(raw, rows=_filter_by_q_values(raw, long_spec.max_q_values))
    cells = _iter_value_cells(raw, samples, features, value_index, unnamed_lines)
    row_values = read_values(raw, [value_index], cells, options.decimal, format)[:, 0]
    if not len(row_values):
        raise UserError(
            f"{raw.path}: contains no value of a study sample. Export it with the study samples."
        )
    obs, var = samples.build_annotations(), features.build_annotations()
    unused_columns = {header[index] for index in annotation_indices} - {*obs, *var}
    findings = (
        *build_findings("samples-left-out", samples.excluded_ids, "control sample", "Excluded {}"),
        *build_findings(
            "features-left-out", features.excluded_ids, "control or decoy feature", "Excluded {}"
        ),
        *build_findings("features-left-out", unnamed_lines, "row", "Dropped {} with no feature id"),
        *build_findings(
            "table-layout",
            unused_columns,
            "column",
            "Ignored {} varying within both samples and features",
        ),
    )
    table = Table(raw.path, np.empty(0), obs, var, format.name, format.kind, SAMPLES_IN_ROWS)
    table = replace(
        table, id_header=header[sample_index], layer=header[value_index], findings=findings
    )
    row_indices = np.asarray(samples.codes)
    column_indices = np.asarray(features.codes)
    return _pivot_values(table, row_indices, column_indices, row_values, options)


def _filter_by_q_values(raw: RawTable, max_q_values: Mapping[str, float]) -> Iterator[NumberedRow]:
    """Yield the rows of `raw` in which no column exceeds its threshold in `max_q_values`."""
    thresholds = [
        (index, max_q_values[name]) for index, name in enumerate(raw.header) if name in max_q_values
    ]
    for line_number, row in raw.rows:
        cells = row.split("\t") if isinstance(row, str) else row
        for index, threshold in thresholds:
            cell = to_line(cells[index : index + 1]).strip().replace(",", ".")
            if NUMBER.fullmatch(cell) and float(cell) > threshold:
                break
        else:
            yield line_number, row


def _iter_value_cells(
    raw: RawTable, samples: _Axis, features: _Axis, value_index: int, unnamed_lines: list[str]
) -> Iterator[NumberedRow]:
    """Yield each row's value cell, and add its ids to `samples` and `features`.

    A row without a feature id is skipped and recorded in `unnamed_lines`.
    """
    column_count = len(raw.header)
    min_cell_count = max(samples.id_column, features.id_column, value_index) + 1
    is_text = raw.container == "text"
    for line_number, raw_row in raw.rows:
        # Ids and annotations are compared as text. A typed value is taken from `raw_row`.
        line = raw_row if isinstance(raw_row, str) else _format_without_value(raw_row, value_index)
        if line.startswith("#") and not line.partition("\t")[2].strip():
            continue
        row = line.split("\t")
        if len(row) != column_count:
            row = to_line(fit_row_to_header(raw, line_number, line, min_cell_count)).split("\t")
        # Concatenated files repeat their header.
        if (
            row[value_index] == raw.header[value_index]
            or samples.flag_control(row)
            or features.flag_control(row)
        ):
            continue
        if not row[features.id_column].strip():
            unnamed_lines.append(f"line {line_number}")
            continue
        if not row[samples.id_column].strip():
            raise UserError(f"{raw.path}, line {line_number}: the sample id is empty. Fill it in.")
        is_new_sample = samples.add_row(row)
        is_new_feature = features.add_row(row)
        if is_new_sample or is_new_feature:
            limits.validate_shape(raw.path, len(samples.ids), len(features.ids))
        yield line_number, row[value_index] if is_text else [raw_row[value_index]]


def _format_without_value(row: Sequence[object], value_index: int) -> str:
    """Return `row` as a line in which a float value is 0, which avoids its slow formatting."""
    cells = list(row)
    if value_index < len(cells) and isinstance(cells[value_index], float):
        cells[value_index] = "0"
    return to_line(cells)


def _resolve_role_columns(
    raw: RawTable, format: Format, long_spec: LongSpec, options: ReadOptions
) -> tuple[int, int, int]:
    """Return the indices of the sample, feature and value columns."""
    header, expected = raw.header, f"a column of {raw.path.name}"
    sample_indices, feature_indices = long_spec.find_id_columns(header)
    value_indices = find_matching_columns(long_spec.value, header)
    if options.id_column:
        sample_indices = [
            header.index(resolve_name(options.id_column, header, "data.id_column", expected))
        ]
    if options.layer:
        value_indices = [header.index(resolve_name(options.layer, header, "data.layer", expected))]
    elif len(value_indices) > 1:
        names = [header[index] for index in value_indices]
        value_indices = [header.index(options.select_layer(raw.path, names, None))]
    role_indices = [
        candidates[0] if candidates else None
        for candidates in (sample_indices, feature_indices, value_indices)
    ]
    if len(header) == 3:
        # Assign columns with unrecognised names to the remaining roles, in order.
        unassigned_indices = [index for index in range(3) if index not in role_indices]
        role_indices = [
            unassigned_indices.pop(0) if index is None else index for index in role_indices
        ]
    distinct_indices = [index for index in dict.fromkeys(role_indices) if index is not None]
    if len(distinct_indices) < 3:
        raise UserError(
            f"{raw.path}: has the columns {format_examples(header, 8)}, but the format "
            f"{format.name} needs {long_spec.description}. `data.layer` selects another value "
            "column."
        )
    return distinct_indices[0], distinct_indices[1], distinct_indices[2]


def _pivot_values(
    table: Table,
    row_indices: np.ndarray,
    column_indices: np.ndarray,
    row_values: np.ndarray,
    options: ReadOptions,
) -> Table:
    """Return `table` with its value matrix filled. Duplicate pairs must have equal values."""
    shape = len(table.obs), len(table.var)
    has_row = np.zeros(shape, bool)
    has_row[row_indices, column_indices] = True
    absent_count = has_row.size - int(np.count_nonzero(has_row))
    detected_format = detect_format_override(table, options)
    kind = detected_format.kind if detected_format else table.kind
    is_absent_zero = (options.kind or kind) in COMPOSITIONAL_KINDS
    values = np.full(shape, 0 if is_absent_zero else np.nan, np.float32)
    values[row_indices, column_indices] = np.nan
    is_observed = ~np.isnan(row_values)
    values[row_indices[is_observed], column_indices[is_observed]] = row_values[is_observed]
    conflict_indices = np.flatnonzero(
        is_observed & (values[row_indices, column_indices] != row_values)
    )
    if conflict_indices.size:
        row = row_indices[conflict_indices[0]]
        column = column_indices[conflict_indices[0]]
        raise UserError(
            f"{table.path}: sample '{table.obs.index[row]}' has two values of "
            f"'{table.var.index[column]}': {row_values[conflict_indices[0]]:g} and "
            f"{values[row, column]:g}. Keep one, or give each replicate a unique id."
        )
    table = replace(table, values=values)
    if not absent_count:
        return table
    meaning = "zero" if is_absent_zero else "missing"
    pairs = format_count(absent_count, "pair")
    text = f"The long table has no row for {pairs} of sample and feature, set to {meaning}."
    return table.add_findings([Finding("table-layout", "note", text)])
