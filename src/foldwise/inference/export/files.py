"""Writing of an export, in the format that its file name selects."""

from pathlib import Path

from foldwise.config.names import COVARIATES, LINEAR, format_covariate_name
from foldwise.core.archive import write_archive
from foldwise.core.messages import UserError, format_examples
from foldwise.inference.disclosure import build_shareable_model, list_shareable_models
from foldwise.inference.export.linear_form import build_linear_form
from foldwise.inference.export.r_script import format_r_script
from foldwise.inference.model import Model

EXPORT_EXTENSIONS = (".foldwise", ".R", ".xlsx")


def write_export(model: Model, name: str, path: Path, suffix: str) -> None:
    """Write the model `name` alone to `path`. Any `suffix` but .R and .xlsx gives a model file."""
    _validate_exportable(model, name)
    exported_model = build_shareable_model(model, [name])
    if suffix.lower() == ".r":
        path.write_text(format_r_script(build_linear_form(exported_model)), encoding="ascii")
    elif suffix.lower() == ".xlsx":
        from foldwise.inference.export.workbook import build_workbook  # loads openpyxl

        build_workbook(build_linear_form(exported_model)).save(path)
    else:
        write_archive(path, exported_model)


def _validate_exportable(model: Model, name: str) -> None:
    names = [other for other in list_shareable_models(model) if other != COVARIATES]
    if name in names:
        return
    hint = "Add lasso or ridge to the study's `models`"
    if names:
        hint = f"Choose one of {format_examples(names, 12)}"
    if format_covariate_name(LINEAR) in names and COVARIATES in model.get_schema_names(name):
        hint += f"; '{format_covariate_name(LINEAR)}' includes the covariates"
    learners = [model.base_learners[learner] for learner in model.get_base_learner_names(name)]
    if any(learner.uses_rare_features for learner in learners):
        raise UserError(
            f"'{name}' uses features that fewer than five participants have, whose values an "
            f"export would reveal. {hint}."
        )
    raise UserError(f"'{name}' is not a linear model of the omics. {hint}.")
