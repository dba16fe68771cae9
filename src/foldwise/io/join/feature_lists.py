"""The names in `features.keep` and `features.drop`, which are listed inline or in a file."""

from itertools import zip_longest
from pathlib import Path

import pandas as pd

from foldwise.config.data import FeatureFile, FeatureList, SourceSection
from foldwise.core.findings import Finding, Level
from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import clean_text, is_id_header, is_missing
from foldwise.io.paths import require_file
from foldwise.io.table import build_findings
from foldwise.io.tables.features import match_feature_names
from foldwise.io.text.cells import split_cells
from foldwise.io.text.lines import COMMENT_PREFIXES, read_lines
from foldwise.io.text.raw_table import open_raw_table


def list_candidate_names(names: FeatureList | None, encoding: str | None) -> list[str]:
    """Return every name that `names` may mean, before the table shows which column has the ids."""
    if not isinstance(names, FeatureFile):
        return names or []
    return [name for column in _read_columns(names.file, encoding) for name in column]


def list_declared_features(source: SourceSection) -> list[str]:
    """Return the names that `source` declares to be features."""
    return [*list_candidate_names(source.features.keep, source.encoding), *source.features.include]


def list_names(names: FeatureList | None, encoding: str | None, var: pd.DataFrame) -> list[str]:
    """Return the inline `names`, or the column of their file that matches most of `var`."""
    if not isinstance(names, FeatureFile):
        return names or []
    columns = _read_columns(names.file, encoding)
    return max(columns, key=lambda column: len(match_feature_names(var, column)))


def check_unmatched_names(
    path: Path, names: list[str], unmatched_names: list[str], key: str, var: pd.DataFrame
) -> list[Finding]:
    """Return a finding about the `unmatched_names` of the file `path`, or raise if all are.

    A published list may name features of other platforms, so some need not match.
    """
    if len(unmatched_names) == len(names):
        raise UserError(
            f"{key}: {path.name} lists none of the table's features. It has "
            f"{format_examples(names, 3) or 'no name'}, and the table has "
            f"{format_examples(var.index, 3)}. Write one id per line."
        )
    if names[0] in unmatched_names and (is_id_header(names[0]) or names[0] == "x"):  # R's header
        unmatched_names = [name for name in unmatched_names if name != names[0]]
    level: Level = "warning" if 2 * len(unmatched_names) > len(names) else "note"
    template = f"The table lacks {{}} of the file in `{key}`"
    return build_findings("features-absent", unmatched_names, "feature", template, level)


def _read_columns(path: Path, encoding: str | None) -> list[list[str]]:
    """Return the distinct names of each column, including its first cell, which may be an id."""
    with open_raw_table(require_file(path), key="features", encoding=encoding) as raw:
        rows = [*raw.preamble, split_cells(raw.header_row[1])]
        rows += [split_cells(row) for _, row in raw.rows]
    columns = [list(column) for column in zip_longest(*rows, fillvalue="")]
    if raw.container == "text" and len(columns) > 1:
        # The separator may be part of the ids, as in a lineage or `1,3-diaminopropane`.
        columns.append([clean_text(line.rstrip("\r\n")) for line in read_lines(path, encoding)])
    return [list(dict.fromkeys(filter(_is_name, column))) for column in columns]


def _is_name(cell: str) -> bool:
    return not is_missing(cell) and not cell.startswith(COMMENT_PREFIXES)
