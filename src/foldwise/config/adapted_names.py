"""The names of models that were adapted to a cohort or to a held-out site.

`models` is always the study's `Model.names`, with the primary model first.
"""

from collections.abc import Sequence

from foldwise.config.names import (
    ADAPTED,
    ADAPTED_OMICS,
    COVARIATES,
    find_omics_model,
    format_signature_name,
)
from foldwise.config.settings import FitSettings


def get_adapted_name(name: str, models: Sequence[str]) -> str:
    """Return the name of the adapted counterpart of the model `name`."""
    if name == models[0]:
        return ADAPTED
    if name == find_omics_model(list(models)):
        return ADAPTED_OMICS
    return f"{ADAPTED}_{name}"


def build_adapted_names(models: Sequence[str]) -> dict[str, str]:
    """Return the adapted name of each of `models`, omitting one whose name is already in use.

    A study that calls one of its own models `adapted` has no adapted models.
    """
    if ADAPTED in models:
        return {}
    adapted_names: dict[str, str] = {}
    for name in dict.fromkeys([models[0], find_omics_model(list(models)), *models]):
        adapted_name = get_adapted_name(name, models)
        if adapted_name not in (*models, *adapted_names.values()):
            adapted_names[name] = adapted_name
    return adapted_names


def get_frozen_name(name: str, models: Sequence[str]) -> str:
    """Return the model that `name` was adapted from, or `name` if it is no adapted model."""
    frozen_names = {adapted: frozen for frozen, adapted in build_adapted_names(models).items()}
    return frozen_names.get(name, name)


def list_main_models(models: Sequence[str], settings: FitSettings) -> list[str]:
    """Return the primary model, the omics alone, the covariates alone and each signature."""
    signatures = map(format_signature_name, settings.panel)
    names = [models[0], find_omics_model(list(models)), COVARIATES, *signatures]
    return [name for name in dict.fromkeys(names) if name in models]


def add_adapted_names(names: Sequence[str], models: Sequence[str]) -> list[str]:
    """Return each of `names`, followed by its adapted counterpart."""
    adapted_names = build_adapted_names(models)
    pairs = ((name, adapted_names.get(name, name)) for name in names)
    return list(dict.fromkeys(name for pair in pairs for name in pair))
