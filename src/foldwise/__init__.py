"""Leak-proof nested cross-validation for omics studies."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported lazily: every fold job imports this package and needs none of these modules.
_PUBLIC_MODULES = {
    "read_table": "foldwise.io",
    "read_sheet": "foldwise.io",
    "load_model": "foldwise.loaded_model",
    "FoldwiseClassifier": "foldwise.estimators",
    "FoldwiseRegressor": "foldwise.estimators",
    "UserError": "foldwise.core.messages",
}
__all__ = list(_PUBLIC_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC_MODULES[name]), name)
