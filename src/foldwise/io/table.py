"""The intermediate `Table` between a file and AnnData, and the options for reading one."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from foldwise.core.findings import Finding, Level
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.io import limits
from foldwise.io.names import match_name, resolve_name

SAMPLES_IN_ROWS, SAMPLES_IN_COLUMNS = "samples_in_rows", "samples_in_columns"
_CHUNK_SIZE = 1_000_000


@dataclass(frozen=True)
class ReadOptions:
    """The study keys and the context that control how one table is read."""

    format: str | None = None
    kind: str | None = None
    rank: str | None = None
    taxonomy: Path | None = None
    orientation: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    layer: str | None = None
    preferred_layer: str | None = None
    """The layer to read if the file has it. For a cohort, this is the study's layer."""
    id_column: str | None = None
    sample_ids: Sequence[Sequence[str]] = ()
    """The values of each sheet column that may contain the sample ids."""
    feature_ids: frozenset[str] = frozenset()
    """Names known to be features."""
    dropped_features: Collection[str] = ()
    """The names in `features.drop`, which the study declares not to be features."""
    annotation_worksheet: str | None = None
    sheet_columns: Collection[str] = frozenset()
    """The normalised names of the sheet columns that the study uses, for an embedded sheet."""
    is_multi_file: bool = False
    is_cohort: bool = False
    """True for a cohort, which may already be at the study's rank and have no lineages."""
    group_rows: Callable[[Table], RowGroups] | None = None
    """With `sum_by`: groups rows by a table's `obs`, so that a reader can sum while reading."""

    def has_id(self, id: str) -> bool:
        """Return True if `id` is an expected feature id or sample id."""
        return id in self.feature_ids or any(id in ids for ids in self.sample_ids)

    def select_layer(self, path: Path, layers: Sequence[str], default: str | None) -> str:
        """Return the first of `layer`, `preferred_layer` and `default` that applies to `layers`."""
        if self.layer:
            return resolve_name(self.layer, layers, "data.layer", f"a layer of {path.name}")
        preferred = match_name(self.preferred_layer, layers) if self.preferred_layer else []
        if preferred:
            return preferred[0]
        if default:
            return default
        raise UserError(
            f"{path}: contains the tables {format_examples(layers, 20)}. Select one in "
            "`data.layer`."
        )


@dataclass(frozen=True)
class Aggregation:
    """How a table's rows were summed under `data.sum_by`."""

    group_column: str
    row_filter: dict[str, list[str]]
    """The conditions that selected rows within a group, such as a cell type."""
    sheet_filter: Mapping[str, Sequence[str]] | None
    """The remaining conditions, for a sheet with one row per group; None without such a sheet."""


@dataclass(frozen=True)
class Table:
    """An annotated matrix, in the file's orientation until `orient_table` is applied."""

    path: Path
    values: np.ndarray
    obs: pd.DataFrame
    """Row annotations as strings, indexed by row id."""
    var: pd.DataFrame
    format: str = "table"
    kind: str | None = None
    orientation: str | None = None
    id_header: str = ""
    """The header of the id column."""
    rank: str | None = None
    database: str | None = None
    layer: str | None = None
    findings: tuple[Finding, ...] = ()
    has_embedded_sheet: bool = False
    """True if sheet columns are mixed with the values, so a numeric column may not be a feature."""
    suspected_metadata: Mapping[str, str] = field(default_factory=dict)
    """Features that may be sample metadata, each mapped to the reason."""
    aggregation: Aggregation | None = None
    is_annotated: bool = False
    """Whether the labels of `data.annotation` have been applied."""

    @property
    def samples(self) -> list[str]:
        return self.obs.index.tolist()

    @property
    def features(self) -> list[str]:
        return self.var.index.tolist()

    def transpose(self) -> Self:
        return replace(self, values=self.values.T, obs=self.var, var=self.obs)

    def add_findings(self, findings: Iterable[Finding]) -> Self:
        """Return a copy with `findings` appended."""
        return replace(self, findings=(*self.findings, *findings))

    def take(self, rows: Any = slice(None), columns: Any = slice(None)) -> Self:
        """Return the selected rows and columns, C-contiguous, without a full temporary copy."""
        rows, columns = np.arange(len(self.obs))[rows], np.arange(len(self.var))[columns]
        values = np.empty((len(rows), len(columns)), np.float32)
        source, target, major_indices, minor_indices = self.values, values, rows, columns
        if source.strides[0] < source.strides[1]:
            source, target, major_indices, minor_indices = source.T, values.T, columns, rows
        chunk_size = max(16, _CHUNK_SIZE // max(source.shape[1], 1))
        for start in range(0, len(major_indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            target[chunk] = source[major_indices[chunk]].take(minor_indices, axis=1)
        return replace(self, values=values, obs=self.obs.iloc[rows], var=self.var.iloc[columns])

    def filter_features(self, mask: Any) -> Self:
        """Return the table with the features for which `mask` is True."""
        return self if np.all(mask) else self.take(columns=np.asarray(mask, bool))


@dataclass(frozen=True)
class RowGroups:
    """The assignment of rows to the groups, such as donors, that are summed into samples."""

    row_table: Table
    codes: np.ndarray
    """Each row's index in `obs`, or -1 if the row is excluded."""
    obs: pd.DataFrame
    kind: str | None
    aggregation: Aggregation

    def build_table(self, sums: np.ndarray, var: pd.DataFrame) -> Table:
        """Return the table of `sums`, which has shape (groups, features)."""
        return replace(
            self.row_table,
            values=sums,
            obs=self.obs,
            var=var,
            id_header="",
            aggregation=self.aggregation,
        )


def build_text_frame(ids: Iterable[str], columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Return a frame with a `str` index and object columns, which numpy reads without a copy."""
    index = pd.Index(ids.array if isinstance(ids, pd.Index) else list(ids), dtype=str)
    data = {name: np.asarray(cells, object) for name, cells in (columns or {}).items()}
    return pd.DataFrame(data, index, pd.Index(list(data), dtype=str), dtype=object)


def build_row_table(
    path: Path, obs: pd.DataFrame, format: str, kind: str | None, orientation: str = SAMPLES_IN_ROWS
) -> Table:
    """Return a table without features, by which rows are grouped before any value is read."""
    values = np.empty((len(obs), 0))
    return Table(path, values, obs, build_text_frame([]), format, kind, orientation)


def assign_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return a copy of `frame` with `columns` added or replaced."""
    return build_text_frame(frame.index, {name: frame[name] for name in frame} | dict(columns))


def build_findings(
    code: str, names: Iterable[str], noun: str, template: str, level: Level = "note"
) -> list[Finding]:
    """Return one finding about `names`, or none if `names` is empty.

    `{}` in `template` is replaced by the count and `noun`, such as "3 samples".
    """
    names = sorted(names)
    if not names:
        return []
    return [Finding(code, level, template.replace("{}", format_count(len(names), noun), 1), names)]


def concatenate_tables(tables: Sequence[Table], fill_value: float) -> Table:
    """Concatenate the samples of `tables`, matching features by name.

    Absent ones get `fill_value`.
    """
    # Files with identical features reference the same `var` object.
    var = pd.concat({id(table.var): table.var for table in tables}.values())
    var = var[~var.index.duplicated()]
    obs = pd.concat([table.obs for table in tables])
    limits.validate_shape(tables[0].path, len(obs), len(var))
    values = np.full((len(obs), len(var)), fill_value, np.float32)
    start = 0
    for table in tables:
        has_first_var = table.var is tables[0].var
        columns = slice(len(table.var)) if has_first_var else var.index.get_indexer(table.var.index)
        values[start : start + len(table.obs), columns] = table.values
        start += len(table.obs)
    obs, var = (frame.astype(object).where(frame.notna(), "") for frame in (obs, var))
    return replace(tables[0], values=values, obs=obs, var=var, findings=())
