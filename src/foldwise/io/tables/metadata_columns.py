"""Prevent counters, ids and numeric metadata from being read as features.

Such columns follow the order of sample collection, so they often correlate with the outcome.
Definite metadata is moved to the sheet. Suspected metadata stops a study until the user classifies
it. Neither decision uses the outcome, and moving does not depend on the order of the file.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.findings import Level
from foldwise.core.messages import UserError, format_examples
from foldwise.io.formats import registry
from foldwise.io.names import (
    SAMPLE_COLUMN,
    SHEET_COLUMN,
    SUBJECT_COLUMN,
    normalize_name,
    to_alphanumeric,
)
from foldwise.io.table import ReadOptions, Table, build_findings
from foldwise.io.tables import feature_name_outliers, index_column_detection
from foldwise.io.tables.features import move_to_sheet

_MAX_MOVED = 30
"""A larger number of outlying names may be a second type of feature."""
_MAX_MOVED_AMONG_LINEAGES = 200
_INCLUDE_HINT = "`data.features.include` keeps a real feature"
_COUNTER_NAME = re.compile(
    "(row|record|serial|tube|vial|run|injection|acquisition|sample)(order|index|number|num|no|nr|id)"
    "|idx|index|order|row|record|barcode|injection|(bio|tech)(logical|nical)?rep(licate)?"
)
_METADATA_KEYWORD = re.compile(
    r"(?i)(^|[ ._(])(days?|weeks?|months?|years?|date|time|visit|batch|plate|reads|depth)($|[ ._)])"
)
_COUNTER_SUFFIX = re.compile(r".*([ ._-](?i:id|idx|no|nr|barcode)\.?|[a-z](ID|Id|No))|#")


def separate_metadata(table: Table, options: ReadOptions) -> Table:
    """Return the samples-by-features `table` with metadata columns moved to `obs` or flagged."""
    if not len(table.var) or (options.is_multi_file and len(table.obs) == 1):
        return table
    names, format = table.features, registry.get_format(table.format)
    # A format such as h5ad stores sample metadata separately, so its feature names are trusted.
    is_matrix = bool(format.readers)
    if not is_matrix and format.has_lineages:
        outliers = feature_name_outliers.find_non_lineages(names, table.has_embedded_sheet)
        if outliers is not None:
            # An abundance table cannot contain a second type of feature.
            max_count = _MAX_MOVED_AMONG_LINEAGES if table.kind == "abundance" else _MAX_MOVED
            return move_or_flag_metadata(
                table, outliers, "not lineages, in a table of lineages", options, max_count
            )
    # A model ignores features that it was not trained on.
    if options.is_cohort:
        return table
    integer_indices = index_column_detection.find_integer_columns(table.values)
    counters = [
        names[index]
        for index in index_column_detection.find_counter_columns(table.values, integer_indices)
    ]
    if is_matrix:
        return _move_metadata(table, counters, "counters or ids", options)
    # Fast path: most feature names end in a digit, and no counter name does.
    unnumbered_indices = [index for index, name in enumerate(names) if not name[-1:].isdigit()]
    counters += _find_counters_by_name(
        table, names, np.intersect1d(integer_indices, unnumbered_indices, True).astype(int)
    )
    table = _flag_by_values(table, integer_indices, options)
    table = _move_metadata(table, counters, "counters or ids", options)
    if table.has_embedded_sheet:
        return _separate_by_names(table, options)
    return _report_word_names(table, [names[index] for index in unnumbered_indices], options)


def _find_counters_by_name(table: Table, names: list[str], integer_indices: Array) -> list[str]:
    """Return the integer columns that are named like counters or ids.

    A term for a subject also requires id-like values, because `twin` is a Drosophila gene too.
    """
    counters = []
    for index in integer_indices.tolist():
        name = names[index]
        normalized = to_alphanumeric(name)
        if _COUNTER_SUFFIX.fullmatch(name) or _COUNTER_NAME.fullmatch(normalized):
            counters.append(name)
        elif SUBJECT_COLUMN.fullmatch(normalized) or SAMPLE_COLUMN.fullmatch(normalized):
            has_id_suffix = normalized.endswith(
                ("id", "identifier", "no", "nr", "num", "number", "code")
            )
            if has_id_suffix or index_column_detection.is_id_like(table.values[:, index]):
                counters.append(name)
    return counters


def is_metadata_name(name: str) -> bool:
    """Return True if `name` is a common sheet column, such as `age` or `patient`."""
    patterns = (SHEET_COLUMN, SUBJECT_COLUMN, SAMPLE_COLUMN)
    return any(pattern.fullmatch(to_alphanumeric(name)) for pattern in patterns)


def _flag_by_values(table: Table, integer_indices: Array, options: ReadOptions) -> Table:
    """Flag monotonic and integer-coded columns. A real feature may be a sort key or a score."""
    names = table.features
    monotonic = [
        names[index]
        for index in index_column_detection.find_monotonic_columns(table.values, integer_indices)
    ]
    coded = [
        names[index]
        for index in index_column_detection.find_coded_columns(table.values, integer_indices)
        if table.has_embedded_sheet or index_column_detection.is_consecutive(table.values[:, index])
    ]
    if not monotonic and not coded:
        return table
    outliers = feature_name_outliers.find_non_ids(names)
    # A name in the table's id series is a feature, whatever its values.
    if outliers is not None:
        monotonic = [name for name in monotonic if name in outliers]
        coded = [name for name in coded if name in outliers]
    table = _flag_metadata(
        table, coded, "integers only, where the other features have decimals", options
    )
    return _flag_metadata(
        table, monotonic, "integers that follow the order of the samples", options
    )


def _separate_by_names(table: Table, options: ReadOptions) -> Table:
    """Move or flag outlying names, which are likely metadata in a table that embeds its sheet."""
    metadata_names = [
        name for name in table.features if not name[-1:].isdigit() and is_metadata_name(name)
    ]
    table = _move_metadata(table, metadata_names, "named like columns of a sheet", options)
    names, outlier_reason = table.features, "unlike the table's other names"
    outliers = feature_name_outliers.find_non_ids(names)
    if outliers is None:
        keyword_names = [name for name in names if _METADATA_KEYWORD.search(name)]
        table = _flag_metadata(
            table, keyword_names, "named after a time, a batch or a depth", options
        )
        if table.kind == "abundance":
            table = _flag_metadata(
                table, feature_name_outliers.find_non_taxa(names), outlier_reason, options
            )
        word_names = feature_name_outliers.find_non_symbols(names)
        return _flag_metadata(
            table, word_names, "natural-language names among gene symbols", options
        )
    if feature_name_outliers.has_serial_names(names):
        return move_or_flag_metadata(table, outliers, outlier_reason, options)
    return _flag_metadata(table, outliers, outlier_reason, options)


def _report_word_names(table: Table, unnumbered_names: list[str], options: ReadOptions) -> Table:
    """Report outlying names but retain them.

    With a separate sheet they may be transgenes or compounds.
    """
    if table.format != "table" or not unnumbered_names:
        return table
    names = table.features
    word_names = list(filter(feature_name_outliers.is_natural_language, unnumbered_names))
    if not word_names or not feature_name_outliers.has_serial_names(names):
        return table
    word_names = _exclude_declared_features(
        sorted(set(word_names) & set(feature_name_outliers.find_non_ids(names) or ())), options
    )
    word_names = [name for name in word_names if name not in options.dropped_features]
    if len(word_names) > _MAX_MOVED:
        return table
    template = "Kept {} unlike the table's other names. List any metadata in `features.drop`"
    level: Level = "note" if all(_is_gene_like(table, name) for name in word_names) else "warning"
    return table.add_findings(
        build_findings("features-suspect", word_names, "feature", template, level)
    )


def _is_gene_like(table: Table, name: str) -> bool:
    """Return True for an alphabetic non-metadata `name`, like `Cre`, with integer counts."""
    if table.kind != "counts" or not name.isalpha():
        return False
    if SHEET_COLUMN.fullmatch(to_alphanumeric(name)) or _METADATA_KEYWORD.search(name):
        return False
    return not (table.values[:, table.var.index == name] % 1).any()


def move_or_flag_metadata(
    table: Table,
    names: Sequence[str],
    reason: str,
    options: ReadOptions,
    max_count: int = _MAX_MOVED,
) -> Table:
    """Move the features `names` to the sheet, or only flag them if they exceed `max_count`."""
    if len(_exclude_declared_features(names, options)) > max_count:
        return _flag_metadata(table, names, reason, options)
    return _move_metadata(table, names, reason, options)


def _exclude_declared_features(names: Sequence[str], options: ReadOptions) -> list[str]:
    return [name for name in dict.fromkeys(names) if name and name not in options.feature_ids]


def _move_metadata(table: Table, names: Sequence[str], reason: str, options: ReadOptions) -> Table:
    names = _exclude_declared_features(names, options)
    template = f"Moved {{}} from the features to the sheet ({reason}). {_INCLUDE_HINT}"
    return move_to_sheet(table, names).add_findings(
        build_findings("set-aside", names, "name", template)
    )


def _flag_metadata(table: Table, names: Sequence[str], reason: str, options: ReadOptions) -> Table:
    """Flag `names` as suspected metadata.

    Those that the study drops are moved to the sheet, where the repeated-subjects check reads them.
    """
    names = _exclude_declared_features(names, options)
    table = move_to_sheet(table, [name for name in names if name in options.dropped_features])
    return replace(
        table, suspected_metadata={**table.suspected_metadata, **dict.fromkeys(names, reason)}
    )


def reject_suspected_metadata(table: Table, dropped_features: Collection[str]) -> None:
    """Raise `UserError` if a feature is suspected metadata and is not in `dropped_features`."""
    dropped_keys = set(map(normalize_name, dropped_features))
    reason_by_name = {
        name: reason
        for name, reason in table.suspected_metadata.items()
        if name in table.var.index and normalize_name(name) not in dropped_keys
    }
    if not reason_by_name:
        return
    reason = next(iter(reason_by_name.values()))
    names = [name for name in reason_by_name if reason_by_name[name] == reason]
    raise UserError(
        f"{table.path}: {format_examples(names, 8)} may be metadata, which would appear as a "
        f"biomarker: {reason}. List metadata in `data.features.drop`, and real features in "
        "`data.features.include`, where `'*'` includes all suspected metadata."
    )
