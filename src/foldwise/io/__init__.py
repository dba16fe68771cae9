"""Readers from files to AnnData, and file writers.

Exports load lazily, so `paths`, `names`, `atomic` and `tsv` import without pandas.
"""

from importlib import import_module
from typing import Any

_MODULE_BY_EXPORT = {"read_table": "tables.read", "read_sheet": "sheets.sheet"}
__all__ = list(_MODULE_BY_EXPORT)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)
