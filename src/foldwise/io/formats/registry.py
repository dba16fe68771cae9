"""The list of formats, and format detection. The first matching format is used."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foldwise.core.messages import UserError, suggest_name
from foldwise.io.formats import (
    affinity,
    expression,
    generic_long,
    hdf5,
    matrices,
    metabolomics,
    microarrays,
    microbiome,
    mudata,
    portals,
    proteomics,
    r_objects,
)
from foldwise.io.formats.base import Format, find_matching_columns, matches_prefix
from foldwise.io.table import ReadOptions, Table, assign_columns
from foldwise.io.text.compression import detect_container
from foldwise.io.text.raw_table import RawTable

GENERIC_TABLE = Format("table", orientation=None)
"""The format of a table that matches no tool's format."""
_GENERIC_TABLE_ALIASES = ("tsv", "csv", "excel", "parquet")

FORMATS = [
    *portals.FORMATS,
    *microbiome.FORMATS,
    *expression.FORMATS,
    *proteomics.FORMATS,
    *affinity.FORMATS,
    *metabolomics.FORMATS,
    *microarrays.FORMATS,
    *generic_long.FORMATS,
    *hdf5.FORMATS,
    *mudata.FORMATS,
    *matrices.FORMATS,
    *r_objects.FORMATS,
    GENERIC_TABLE,
]


def get_format(name: str) -> Format:
    """Return the format called `name`, ignoring case, or raise `UserError`."""
    format_by_name = {format.name: format for format in FORMATS}
    format_by_name |= dict.fromkeys(_GENERIC_TABLE_ALIASES, GENERIC_TABLE)
    if name.casefold() not in format_by_name:
        raise UserError(
            f"data.format: '{name}' is not a format. {suggest_name(name, format_by_name)}"
        )
    return format_by_name[name.casefold()]


def resolve_format_name(name: str) -> str:
    return get_format(name).name


def resolve_format(raw: RawTable, options: ReadOptions) -> Format:
    """Return the format in `data.format`.

    Detect it if that is unset or is a container, like `r`.
    """
    if options.format and not get_format(options.format).readers:
        return get_format(options.format)
    return detect_format_from_header(raw)


def detect_format_from_header(raw: RawTable) -> Format:
    header = "\t".join(raw.header[:2000] + raw.header[2000:][-10:])
    first_row = raw.preamble[0] if raw.preamble else raw.header
    for format in FORMATS:
        has_first_cell = matches_prefix(format.first_cell, first_row[0])
        is_match = has_first_cell or matches_prefix(format.header, header)
        if is_match and (format.confirm is None or format.confirm(raw)):
            return format
    return GENERIC_TABLE


def detect_format_from_features(features: Sequence[str]) -> Format:
    # Summary rows and strata occur at the ends of a table.
    probe_names = [*features[:200], *features[200:][-200:]]
    for format in FORMATS:
        if format.any_feature and any(
            matches_prefix(format.any_feature, name) for name in probe_names
        ):
            return format
    for format in FORMATS:
        if format.most_features:
            match_count = sum(matches_prefix(format.most_features, name) for name in probe_names)
            if 2 * match_count > len(probe_names):
                return format
    return GENERIC_TABLE


def read_container(path: Path, options: ReadOptions) -> Table | None:
    """Read a file that has a dedicated reader. Return None for a file of rows and cells."""
    container = detect_container(path)
    for format in FORMATS:
        read = format.readers.get(container)
        table = read(path, options) if read else None
        if table is not None:
            validate_layer(table, options)
            return table
    declared_readers = get_format(options.format or GENERIC_TABLE.name).readers
    if declared_readers and container not in declared_readers:
        raise UserError(
            f"data.format: {path.name} is not of format {options.format}. Remove the key."
        )
    return None


def validate_layer(table: Table, options: ReadOptions) -> None:
    if options.layer and not table.layer:
        raise UserError(
            f"data.layer: '{options.layer}' is set, but {table.path.name} contains only one "
            "table. Remove the key."
        )


def detect_format_override(table: Table, options: ReadOptions) -> Format | None:
    """Return the format implied by the feature names, if it overrides `table.format`; else None."""
    format = get_format(table.format)
    if options.format or not (format is GENERIC_TABLE or format.is_generic):
        return None
    detected = detect_format_from_features(table.features)
    return detected if format is GENERIC_TABLE or detected.postprocess else None


def apply_format(table: Table, options: ReadOptions) -> Table:
    """Resolve the format and kind of an oriented `table`, and apply `Format.postprocess`."""
    format = detect_format_override(table, options)
    if format:
        table = replace(table, format=format.name, kind=format.kind)
    else:
        format = get_format(table.format)
    table = replace(table, kind=options.kind or table.kind)
    label_indices = find_matching_columns(format.label, list(table.var)) if format.label else []
    if label_indices:
        table = replace(
            table, var=assign_columns(table.var, {"label": table.var.iloc[:, label_indices[0]]})
        )
    return format.postprocess(table, options) if format.postprocess else table


def find_summary_rows(table: Table) -> list[str]:
    """Return the features that the table's format defines as per-sample summaries."""
    pattern = get_format(table.format).summaries
    if pattern is None:
        return []
    return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, table.features))
