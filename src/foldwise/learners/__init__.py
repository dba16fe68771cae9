"""One module per model family; docs/architecture.md shows how to add one."""

from importlib import import_module
from typing import cast

from foldwise.config.families import FAMILIES
from foldwise.learners.base import Learner


def get_learner(family: str) -> Learner:
    """Return the module that implements `family`, importing it on first use."""
    return cast(Learner, import_module(FAMILIES[family].module))
