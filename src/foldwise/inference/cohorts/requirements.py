"""The assays, features and sheet columns that a model requires of new samples."""

from collections.abc import Iterable
from dataclasses import replace

from foldwise.config.names import COVARIATES, DEPTH_FEATURE, get_assay_name
from foldwise.core.column_schema import COVARIATE, GROUP, MATCHED, ColumnSchema
from foldwise.core.messages import UserError, format_examples, suggest_name
from foldwise.data.samples import SHEET_KIND
from foldwise.inference.cohorts.schemas import list_column_schemas
from foldwise.inference.model import Model


def list_features(model: Model) -> list[str]:
    """Return the feature ids of all omics assays."""
    schemas = (schema for schema in model.feature_schemas.values() if schema.kind != SHEET_KIND)
    return list(dict.fromkeys(feature for schema in schemas for feature in schema.features))


def list_feature_identifiers(model: Model) -> list[str]:
    """Return the feature ids, followed by their display names."""
    labels = [label for schema in model.feature_schemas.values() for label in schema.labels]
    return list_features(model) + labels


def list_covariates(model: Model, model_name: str) -> list[str]:
    """Return the sheet columns that `model_name` requires."""
    if COVARIATES not in model.get_schema_names(model_name):
        return []
    return [covariate.name for covariate in model.covariates]


def list_required_schemas(model: Model, model_name: str) -> list[ColumnSchema]:
    """Return the column schemas of `model`, with no covariate unless `model_name` uses them."""
    schemas = list_column_schemas(model)
    if list_covariates(model, model_name):
        return schemas
    return [
        replace(schema, roles=[role for role in schema.roles if role != COVARIATE])
        for schema in schemas
    ]


def list_sheet_columns(model: Model, model_name: str) -> list[str]:
    """Return the covariates of `model_name`, and its optional batch, group and depth columns."""
    columns = list_covariates(model, model_name)
    if model.batch_corrections:
        columns.append(model.batch_corrections[0].column)
    columns += [
        schema.name
        for schema in model.column_schemas.values()
        if {GROUP, MATCHED} & set(schema.roles)
    ]
    schema_names = model.get_omics_schema_names(model_name)
    if any(model.feature_schemas[name].has_depth for name in schema_names):
        columns.append(DEPTH_FEATURE)
    return columns


def list_assays(model: Model, model_name: str) -> list[str]:
    """Return the omics assays that `model_name` reads."""
    schemas = (model.feature_schemas[name] for name in model.get_omics_schema_names(model_name))
    return list(dict.fromkeys(get_assay_name(schema.table) for schema in schemas))


def get_single_assay(model: Model, model_name: str) -> str:
    """Return the assay of an unnamed table, or raise if `model_name` reads several."""
    assays = list_assays(model, model_name)
    if len(assays) > 1:
        raise UserError(
            f"The model '{model_name}' has the assays {format_examples(assays, 8)}. Name each "
            f"table: `{assays[0]}=FILE` on the command line, or a dictionary in Python."
        )
    return assays[0]


def get_table_kinds(model: Model, assays: Iterable[str]) -> dict[str, str]:
    """Return the training kind of each table of `assays`, by table name."""
    assays = list(assays)
    for assay in assays:
        if assay not in model.assay_names:
            hint = suggest_name(assay, model.assay_names)
            raise UserError(f"The model has no assay '{assay}'. {hint}")
    return {
        schema.table: schema.kind
        for schema in model.feature_schemas.values()
        if get_assay_name(schema.table) in assays
    }
