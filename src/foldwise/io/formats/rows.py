"""Helpers for the `postprocess_raw` hooks of several formats."""

from collections.abc import Iterable
from dataclasses import replace

from foldwise.io.names import to_alphanumeric
from foldwise.io.table import Table, build_text_frame


def get_row_annotation(table: Table, alphanumeric_name: str) -> list[str]:
    """Return the cells of an annotation column, or empty strings if the file lacks it."""
    for column in table.obs:
        if to_alphanumeric(column) == alphanumeric_name:
            return table.obs[column].tolist()
    return [""] * len(table.obs)


def replace_row_ids(table: Table, ids: Iterable[str]) -> Table:
    return replace(table, obs=build_text_frame(ids, dict(table.obs.items())))
