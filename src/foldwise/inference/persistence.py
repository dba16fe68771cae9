"""Saving and loading of models.

The model file holds the shareable models. The training data file beside it holds the complete
model, and a skops file any third-party estimators.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foldwise.core.archive import read_archive, write_archive
from foldwise.core.messages import UserError, format_examples
from foldwise.inference.disclosure import build_shareable_model, list_shareable_models
from foldwise.inference.migration import MIGRATIONS
from foldwise.inference.model import Model
from foldwise.io.atomic import write_atomically
from foldwise.learners.estimator_serialization import (
    deserialize_estimators,
    get_library_version,
    serialize_estimators,
)
from foldwise.learners.predictors import ExternalPredictor

# Importing a module registers its serializable types, which `read_archive` looks up by name.
from foldwise.preprocessing import (  # noqa: F401
    batch_correction,
    covariates,
    feature_extraction,
    imputation,
    normalisation,
    scaling,
    splines,
    tied_batch_correction,
    transforms,
)

TRAINING_DATA_SUFFIX = ".training_data"


def get_training_data_path(path: Path) -> Path:
    """Return the training data file of the model file `path`."""
    return path.with_name(path.name.removesuffix(".foldwise") + TRAINING_DATA_SUFFIX)


def get_estimators_path(path: Path) -> Path:
    return path.with_suffix(".skops")


def get_external_predictors(model: Model) -> dict[str, ExternalPredictor]:
    predictors = {
        name: base_learner.predictor for name, base_learner in model.base_learners.items()
    }
    return {
        name: predictor
        for name, predictor in predictors.items()
        if isinstance(predictor, ExternalPredictor)
    }


def save_model(model: Model, path: Path) -> None:
    """Write the model file to `path` and its training data file beside it, each atomically."""
    with (
        write_atomically(path) as temporary_path,
        write_atomically(get_training_data_path(path)) as temporary_training_path,
    ):
        write_model_files(model, temporary_path, temporary_training_path)


def write_model_files(model: Model, path: Path, training_data_path: Path) -> None:
    """Write the shareable part of `model` to `path`, and all of it to `training_data_path`."""
    write_archive(training_data_path, replace(model, training_data_checksum=""))
    names = list_shareable_models(model)
    study_models = model.study_models or list(filter(model.get_fallback_models, model.names))
    shareable_model = replace(
        build_shareable_model(model, names),
        study_models=study_models if set(study_models) != set(names) else [],
        training_data_checksum=_compute_checksum(training_data_path),
    )
    write_archive(path, shareable_model)


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_estimators(model: Model, path: Path) -> None:
    path.write_bytes(serialize_estimators(get_external_predictors(model)))


def read_model(path: Path, load_estimators: bool = False) -> Model:
    """Return the model at `path`: complete if its training data file is beside it.

    `load_estimators` also loads third-party estimators, which can run code.
    """
    model = read_archive(path, MIGRATIONS)
    if not isinstance(model, Model):
        raise UserError(f"{path}: is not a model. A finished study has one, `model.foldwise`.")
    training_path = get_training_data_path(path)
    if model.training_data_checksum and training_path.is_file():
        if _compute_checksum(training_path) != model.training_data_checksum:
            raise UserError(
                f"{training_path}: is damaged, or belongs to another model than {path.name}. Copy "
                "both files again, or move this one away to use the linear models alone."
            )
        model = read_archive(training_path)
    if not model.names:
        raise build_training_data_error(model.study_models[0], [], training_path)
    if load_estimators and get_external_predictors(model):
        _load_estimators(get_external_predictors(model), get_estimators_path(path))
    return model


def build_training_data_error(
    name: str, alternatives: Sequence[str], training_path: Path
) -> UserError:
    """Return the error for the model `name`, which needs the absent file `training_path`."""
    cause = f"in {training_path}, which is absent. Either get that file from the study's authors"
    if training_path.is_file():
        cause = "that this model was adapted without. Either adapt it again with the study's files"
    remedy = "ask the authors for a study with a linear model, such as the lasso"
    if alternatives:
        remedy = (
            f"choose a model that works without it: `--model {alternatives[0]}`, or "
            f'model="{alternatives[0]}" in Python. Those are {format_examples(alternatives, 12)}'
        )
    return UserError(f"The model '{name}' needs the training samples {cause}, or {remedy}.")


def _load_estimators(predictors: dict[str, ExternalPredictor], path: Path) -> None:
    if not path.is_file():
        raise UserError(
            f"{path}: not found. It contains the model's estimators, and must be in the same "
            "directory as the model."
        )
    for name, predictor in predictors.items():
        try:
            installed_version = get_library_version(predictor.library)
        except ImportError:
            installed_version = "none"
        if installed_version != predictor.version:
            raise UserError(
                f"{path}: '{name}' requires {predictor.library} {predictor.version}, which fitted "
                f"it, but the installed version is {installed_version}. Install the required "
                "version, or rerun the study."
            )
    deserialize_estimators(predictors, path.read_bytes())
