"""Migration of objects from earlier format versions to the current types, during loading.

Only types whose fields have changed appear here. docs/model-file.md lists the differences.
All dictionary keys here are serialized field names, not Python names.
"""

from typing import Any

import numpy as np

from foldwise.config.names import COVARIATES, OMICS
from foldwise.config.tasks import REGRESSION
from foldwise.core.archive import Migrations
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.samples import SHEET_KIND
from foldwise.inference.components import FeatureSchema, FittedPipeline
from foldwise.preprocessing.covariates import FittedCovariateEncoder


def _migrate_pipeline_v1(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"assay": OMICS}


def _migrate_base_learner_v1(fields: dict[str, Any]) -> dict[str, Any]:
    fields["branch"] = fields.pop("source")
    return fields


def _migrate_model_v1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one table, and encoded the covariates outside their pipeline."""
    schema_keys = ("kind", "features", "typical", "prevalence", "profile")
    schema = FeatureSchema.from_serialized({key: fields.pop(key) for key in schema_keys})
    feature_schemas = {OMICS: schema}
    pipelines, covariates = fields.pop("sources"), fields.pop("covariates")
    if covariates:
        names = [covariate.name for covariate in covariates]
        encoder = FittedCovariateEncoder(covariates)
        feature_schemas[COVARIATES] = FeatureSchema(
            SHEET_KIND, names, np.zeros(0), np.zeros(0), {}, COVARIATES
        )
        transformers = [encoder, *pipelines[COVARIATES].transformers]
        pipelines[COVARIATES] = FittedPipeline(
            COVARIATES, np.arange(len(names)), transformers, encoder.output_indices
        )
    task, classes = fields.pop("task"), fields.pop("classes")
    outcome = (
        RegressionOutcome(np.zeros(0))
        if task == REGRESSION
        else ClassificationOutcome(np.zeros(0, int), classes)
    )
    names = [fields.pop("headline"), *reversed(fields["blends"]), *fields["members"]]
    return fields | {
        "outcome": outcome,
        "assays": feature_schemas,
        "branches": pipelines,
        "names": list(dict.fromkeys(names)),
        "novelty": {OMICS: fields["novelty"]},
    }


MIGRATIONS: dict[int, Migrations] = {
    1: {
        "Preparation": _migrate_pipeline_v1,
        "Member": _migrate_base_learner_v1,
        "Model": _migrate_model_v1,
    }
}
