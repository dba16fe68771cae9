"""Match the covariates and batches of new samples to the levels seen in training."""

from dataclasses import replace

import numpy as np

from foldwise.config.names import COVARIATES, join_name
from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.column_schema import COVARIATE, NUMERIC
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count, format_examples
from foldwise.data.samples import Assay, Samples
from foldwise.inference.cohorts.requirements import list_covariates
from foldwise.inference.cohorts.schemas import list_column_schemas
from foldwise.inference.model import Model
from foldwise.io.names import index_by_unique_key
from foldwise.preprocessing.covariates import CategoricalCovariate


def format_covariate_key(name: str) -> str:
    """Return the key of a covariate in `Samples.sheet`. The same column may also be the batch."""
    return join_name(COVARIATES, name)


def match_batches(model: Model, samples: Samples) -> tuple[dict[str, Array], list[Finding]]:
    """Return the sheet for batch correction, and a warning for unseen batches."""
    if not model.batch_corrections:
        return {}, []
    column = model.batch_corrections[0].column
    levels = {batch for corrector in model.batch_corrections for batch in corrector.batches}
    cells = samples.sheet.get(column, np.full(len(samples), "", object))
    batches = _match_levels(cells, sorted(levels))
    # A pooled study's batch `north: 1` is also `1`, unless another cohort has one too.
    short_names = [level.partition(": ")[2] for level in sorted(levels)]
    level_by_short_name = index_by_unique_key(sorted(levels), short_names)
    short_matches = _match_levels(cells, list(filter(None, level_by_short_name)))
    for row in np.flatnonzero((batches == "") & (short_matches != "")):
        batches[row] = level_by_short_name[short_matches[row]]
    unmatched_ids = samples.design.ids[batches == ""].tolist()
    findings = []
    if not model.column_schemas and (matched := sorted(set(batches) - {""})):
        text = f"These values of '{column}' were taken for the training batches of the same name"
        findings.append(Finding("batch-names-shared", "note", text, matched))
    if not unmatched_ids:
        return {column: batches}, findings
    text = (
        f"For {format_count(len(unmatched_ids), 'sample')}, '{column}' is missing or is not a "
        "batch of the training set, so no batch correction was applied. For a new batch, use "
        "`foldwise adapt`. Names in a separate sheet count as new batches, unless "
        "`shared_batches` (--shared-batches) is set."
    )
    if model.training_data_checksum:
        text += " Some training batches are known only with the model's training data file."
    return {column: batches}, [*findings, Finding("batch-unseen", "warning", text, unmatched_ids)]


def list_absent_covariates(model: Model, samples: Samples) -> list[str]:
    """Return the covariates of `model` that the sheet of `samples` lacks."""
    names = (covariate.name for covariate in model.covariates)
    return [name for name in names if format_covariate_key(name) not in samples.sheet]


def check_absent_covariates(absent_columns: list[str]) -> list[Finding]:
    """Return a warning if a cohort lacks the covariates `absent_columns`."""
    if not absent_columns:
        return []
    text = (
        f"The sheet lacks {format_examples(absent_columns)}, so only the models without covariates "
        "score this cohort. If it has another name there, set the cohort's `columns`."
    )
    return [Finding("covariate-absent", "warning", text)]


def add_covariates(
    model: Model, model_name: str, samples: Samples
) -> tuple[Samples, list[Finding]]:
    """Return `samples` with the covariates of `model_name` as an assay, spelled as in training.

    The findings list the values that were not seen in training.
    """
    if not list_covariates(model, model_name):
        return samples, []
    if absent_columns := list_absent_covariates(model, samples):
        raise UserError(
            f"The model '{model_name}' needs its covariates from the sheet, which lacks "
            f"{format_examples(absent_columns)}. If it has another name there, give "
            f"`--column '{absent_columns[0]}=NAME'`. `foldwise predict --model "
            f"{model.omics_model}` uses the omics alone."
        )
    columns, findings = {}, []
    for covariate in model.covariates:
        cells = samples.sheet[format_covariate_key(covariate.name)]
        if isinstance(covariate, CategoricalCovariate):
            columns[covariate.name] = _match_levels(cells, covariate.levels)
            is_valid = columns[covariate.name] != ""
        else:
            columns[covariate.name] = cells
            is_valid = ~np.isnan(parse_numbers(cells))
        if unseen_values := sorted(set(cells[~is_valid]) - {""}):
            text = (
                f"Values of '{covariate.name}' that were not seen in training, or in too few "
                "participants, are treated as missing."
            )
            findings.append(Finding("covariate-unseen", "warning", text, unseen_values))
    assays = samples.assays | {COVARIATES: Assay.from_sheet(columns)}
    return replace(samples, assays=assays), findings


def flag_covariate_outliers(model: Model, samples: Samples) -> Array:
    """Return a mask of the samples with a numeric covariate far outside its training range."""
    is_outlier = np.zeros(len(samples), bool)
    for schema in list_column_schemas(model):
        if COVARIATE in schema.roles and schema.type == NUMERIC and schema.distribution:
            values = parse_numbers(samples.assays[COVARIATES].select_features([schema.name])[:, 0])
            is_outlier |= schema.flag_outliers(values)
    return is_outlier


def _match_levels(cells: Array, levels: list[str]) -> Array:
    """Return the level that each of `cells` spells, or "" if there is none."""
    from foldwise.io.sheets.labels import normalize_label

    level_by_key = {normalize_label(level): level for level in levels}
    return np.array([level_by_key.get(normalize_label(cell), "") for cell in cells], object)
