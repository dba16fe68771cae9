"""Read a path or glob pattern as a table of samples by features."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from foldwise.config.settings import KINDS
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples, suggest_name
from foldwise.io import limits
from foldwise.io.formats import registry as formats
from foldwise.io.formats.rows import replace_row_ids
from foldwise.io.names import find_duplicates
from foldwise.io.paths import find_table_files, get_file_stem
from foldwise.io.sheets.ids import match_ids
from foldwise.io.table import (
    SAMPLES_IN_COLUMNS,
    SAMPLES_IN_ROWS,
    ReadOptions,
    Table,
    build_text_frame,
    concatenate_tables,
)
from foldwise.io.tables import features, metadata_columns, taxa
from foldwise.io.tables.annotation import apply_annotation
from foldwise.io.tables.delimited import read_delimited
from foldwise.io.tables.orientation import orient_table
from foldwise.io.tables.row_numbers import replace_row_numbers
from foldwise.io.tables.values import check_values

type _PathLike = str | os.PathLike[str]


def read_table(
    path: _PathLike,
    *,
    format: str | None = None,
    kind: str | None = None,
    rank: str | None = None,
    taxonomy: _PathLike | None = None,
    annotation: _PathLike | None = None,
    annotation_worksheet: str | None = None,
    orientation: str | None = None,
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sample_ids: Iterable[str] | None = None,
    feature_ids: Iterable[str] | None = None,
) -> AnnData:
    """Read a feature table, or a glob pattern of per-sample files, as samples by features.

    The keyword arguments match the keys of a study's `data` section. `sample_ids` and `feature_ids`
    are ids expected in the table, which determine its orientation. `uns["notes"]` lists the rows
    and columns that were excluded from the values.
    """
    choices = {
        "kind": (kind, KINDS),
        "orientation": (orientation, (SAMPLES_IN_ROWS, SAMPLES_IN_COLUMNS)),
        "decimal": (decimal, ("point", "comma")),
    }
    for key, (choice, allowed) in choices.items():
        if choice is not None and choice not in allowed:
            raise UserError(
                f"{key}: '{choice}' is not a valid value. {suggest_name(choice, allowed)}"
            )
    options = ReadOptions(
        format=format,
        kind=kind,
        rank=rank,
        taxonomy=Path(taxonomy) if taxonomy else None,
        orientation=orientation,
        layer=None if layer is None else str(layer),
        decimal=decimal,
        encoding=encoding,
        annotation_worksheet=annotation_worksheet,
        sample_ids=[] if sample_ids is None else [[str(id) for id in sample_ids]],
        feature_ids=frozenset(() if feature_ids is None else feature_ids),
        is_cohort=feature_ids is not None,
    )
    table = load_table(Path(path), options, Path(annotation) if annotation else None)
    table = table.add_findings(check_values(table))
    adata = to_anndata(table)
    adata.uns["notes"] = [str(finding) for finding in table.findings]
    return adata


def load_table(path: Path, options: ReadOptions, annotation: Path | None = None) -> Table:
    """Return the labelled samples-by-features table for a file or a glob pattern."""
    if options.format:
        options = replace(options, format=formats.resolve_format_name(options.format))
    files = find_table_files(path)
    table = _load_file(path, options) if files == [path] else _load_files(path, files, options)
    if not table.values.size:
        raise UserError(f"{path}: contains no features, apart from annotation and summary rows.")
    if len(table.obs) > limits.MAX_SAMPLES:
        raise limits.build_size_error(path, f"{len(table.obs):,} samples")
    if "" in table.obs.index:
        raise UserError(
            f"{path}: sample number {table.samples.index('') + 1} has values but no id. Name it, "
            "or remove it."
        )
    if duplicates := find_duplicates(table.samples):
        raise UserError(
            f"{path}: repeats the sample id {format_examples(duplicates)}. Give each sample a "
            "unique id, and one row or column; `split.group` keeps a subject's replicates in one "
            "fold."
        )
    table = features.assign_labels(table)
    return apply_annotation(table, annotation, options) if annotation else table


def _load_file(path: Path, options: ReadOptions) -> Table:
    table = formats.read_container(path, options) or read_delimited(path, options)
    table = replace_row_numbers(table, options)
    table = formats.apply_format(orient_table(table, options), options)
    table = replace(table, has_embedded_sheet=_has_embedded_sheet(table, options))
    table = features.move_summary_rows(table, formats.find_summary_rows(table))
    table = metadata_columns.separate_metadata(table, options)
    table = taxa.apply_rank(table, options)
    if table.rank:
        # Aggregation sums the features without a lineage into an `unassigned` summary row.
        table = features.move_summary_rows(table)
    return features.deduplicate_features(table)


def _has_embedded_sheet(table: Table, options: ReadOptions) -> bool:
    is_matrix = bool(formats.get_format(table.format).readers)
    if options.sample_ids or is_matrix or table.format in ("geo", "gct"):
        return False
    return len(table.obs.columns) > 0


def _load_files(pattern: Path, files: list[Path], options: ReadOptions) -> Table:
    limits.validate_shape(pattern, len(files), 1)
    tables: list[Table] = []
    for file in files:
        table = _load_file(file, replace(options, is_multi_file=True))
        limits.validate_shape(pattern, len(files), len(table.var))
        if tables and table.var.equals(tables[0].var):
            table = replace(table, var=tables[0].var)  # reuse one frame for all files
        tables.append(table)
    widest = max(tables, key=lambda table: len(table.var))
    for table in tables:
        # A profile with no classified reads has too few rows for format detection.
        if len(table.var) and (table.format, table.database) != (widest.format, widest.database):
            raise UserError(
                f"{pattern}: {widest.path.name} is {_describe_format(widest)}, but "
                f"{table.path.name} is {_describe_format(table)}. Narrow the pattern, or check "
                "for a truncated file."
            )
        if table.var is widest.var or widest.kind not in ("counts", None):
            continue
        differing_features = widest.var.index.symmetric_difference(table.var.index)
        if len(differing_features):
            raise UserError(
                f"{pattern}: {widest.path.name} and {table.path.name} list different features, "
                f"such as {format_examples(differing_features, 3)}. One is truncated, or uses "
                "another annotation. If an absent feature is zero, as for taxa, set `data.kind: "
                "abundance`."
            )
    table = concatenate_tables(tables, 0 if widest.kind == "abundance" else np.nan)
    table = replace(widest, path=pattern, values=table.values, obs=table.obs, var=table.var)
    if len(table.obs) == len(files):
        ids = _select_sample_ids(table.samples, files, options)
        table = replace_row_ids(table, ids)
    message = f"Concatenated the {len(files):,} files that match the pattern."
    return table.add_findings([Finding("table-layout", "note", message)])


def _describe_format(table: Table) -> str:
    return f"of format {table.format}" + (f" with {table.database}" if table.database else "")


def _select_sample_ids(header_ids: list[str], files: list[Path], options: ReadOptions) -> list[str]:
    """Return the header ids, file stems or relative paths, whichever best match the sheet's ids."""
    root = os.path.commonpath([file.parent for file in files])
    paths = [file.relative_to(root).as_posix() for file in files]
    candidates = [
        ids
        for ids in (header_ids, [get_file_stem(file) for file in files], paths)
        if not find_duplicates(ids)
    ]
    return max(
        candidates,
        key=lambda ids: max(
            (len(match_ids(ids, sheet_ids)) for sheet_ids in options.sample_ids), default=0
        ),
    )


def _escape_column_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with names valid in h5ad: HDF5 treats "/" as a path; `_index` is reserved."""
    columns: dict[str, pd.Series] = {}
    for name in frame:
        escaped = name.replace("/", "_")
        while escaped in ("", ".", "_index", *columns) or (escaped != name and escaped in frame):
            escaped += "_"
        columns[escaped] = frame[name]
    return build_text_frame(frame.index, columns)


def get_table_metadata(table: Table) -> dict[str, str]:
    """Return the attributes of `table` that are stored in `uns`, omitting those that are unset."""
    keys = ("format", "kind", "orientation", "rank", "database", "layer")
    return {name: getattr(table, name) for name in keys if getattr(table, name)}


def to_anndata(table: Table) -> AnnData:
    return AnnData(
        table.values,
        _escape_column_names(table.obs),
        _escape_column_names(table.var),
        get_table_metadata(table),
    )
