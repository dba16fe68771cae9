"""Read the file in `mapping`, and apply it to a `Table`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from foldwise.core.messages import UserError, format_examples
from foldwise.io.join.feature_mapping import (
    FeatureMapping,
    combine_columns,
    describe_mapping,
    group_columns,
    resolve_mapping,
)
from foldwise.io.names import find_duplicates, is_missing, to_alphanumeric
from foldwise.io.sheets.ids import is_row_numbering
from foldwise.io.sheets.sheet import read_rows
from foldwise.io.table import Table, build_text_frame


def read_mapping(path: Path, encoding: str | None = None) -> FeatureMapping:
    """Return the study's feature name for each name in the first column of `path`.

    A header row is a pair that matches nothing. A row with `NA` or `---` for a name is skipped.
    """
    rows = read_rows(Path(path), None, "mapping", encoding)
    # R and pandas write row numbers under an empty header.
    if len(rows[0]) > 2 and not rows[0][0] and is_row_numbering([row[0] for row in rows[1:]]):
        rows = [row[1:] for row in rows]
    pairs = dict.fromkeys((row[0], row[1]) for row in rows if all(map(_is_name, row[:2])))
    if duplicates := find_duplicates(name for name, _ in pairs):
        raise UserError(
            f"{path}: maps {format_examples(duplicates)} to several names. Keep one row for each, "
            "with the table's name in the first column and the study's in the second."
        )
    return dict(list(pairs))


def _is_name(cell: str) -> bool:
    return bool(to_alphanumeric(cell)) and not is_missing(cell)


def map_table(
    table: Table, mapping: FeatureMapping, dropped_ids: Collection[str], is_inherited: bool = False
) -> Table:
    """Return `table` with its features renamed and combined by `mapping`.

    A feature in `dropped_ids` is not renamed, so that it enters no other feature.
    """
    renamings = resolve_mapping(table.features, mapping, is_inherited)
    renamings = {old: new for old, new in renamings.items() if old not in dropped_ids}
    if not renamings:
        return table
    indices_by_name = group_columns(table.features, renamings)
    old_ids, old_labels = table.features, table.var["label"].tolist()
    labels = [
        min((old_labels[i] for i in indices if old_labels[i] != old_ids[i]), default=name)
        for name, indices in indices_by_name.items()
    ]
    mapped_table = replace(
        table,
        values=combine_columns(table.values, list(indices_by_name.values()), table.kind),
        var=build_text_frame(indices_by_name, {"label": labels}),
    )
    return mapped_table.add_findings([describe_mapping(renamings, table.kind)])


def validate_mapping_applies(table: Table, mapping: FeatureMapping, path: Path) -> None:
    """Raise if `mapping`, which was read from `path`, lists no feature of the training `table`."""
    if resolve_mapping(table.features, mapping):
        return
    remedy = "If it is for one of several assays, set it under that assay."
    if not set(mapping.values()).isdisjoint(table.features):
        remedy = "They are in its second column: swap the two columns, or remove the key."
    raise UserError(
        f"data.mapping: the first column of {path.name} lists none of the features of "
        f"{table.path.name}, such as {format_examples(table.features, 3)}. {remedy}"
    )
