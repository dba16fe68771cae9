"""Build samples and a split scheme from a dataset, and run the data checks."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.config.data import list_time_columns
from foldwise.config.ingest_config import DataSettings, IngestConfig
from foldwise.config.names import (
    COVARIATES,
    OMICS,
    get_assay_name,
    merge_assay_findings,
    prefix_errors,
)
from foldwise.config.settings import Options
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array, encode_labels
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.data.checks.batches import check_batches
from foldwise.data.checks.censoring import (
    check_endpoint_features,
    check_endpoints,
    check_event_covariates,
)
from foldwise.data.checks.duplicates import check_duplicates
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.matched_sets import check_matched_sets
from foldwise.data.checks.missing_assays import check_missing_assays, validate_assay_sample_count
from foldwise.data.checks.pooled_columns import check_pooled_columns
from foldwise.data.checks.processed_tables import check_supervised_processing
from foldwise.data.checks.subjects import check_repeated_subjects
from foldwise.data.checks.target_leakage import check_predictive_columns, check_separating_features
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.ingest.column_summaries import COLUMNS_KEY
from foldwise.data.ingest.columns import (
    describe_columns,
    read_batches,
    read_covariate,
    read_required_column,
    validate_column_keys,
)
from foldwise.data.ingest.matched_sets import read_matched_design
from foldwise.data.ingest.sample_statistics import SampleStatistics
from foldwise.data.samples import Assay, Design, Samples, build_outcome
from foldwise.data.splitting.levels import MAX_LEVELS
from foldwise.data.splitting.outer import SplitScheme
from foldwise.io.join.dataset import Dataset, read_dataset
from foldwise.io.names import match_name


def ingest_data(config: IngestConfig) -> tuple[Dataset, IngestResult]:
    """Read and check a study's data. `check`, the ingest job and `audit` all use this function."""
    dataset = read_dataset(config)
    return dataset, build_samples(dataset, config)


def build_samples(
    dataset: Dataset, study: DataSettings, is_scrambled: bool = False
) -> IngestResult:
    """Return the samples, split scheme and findings of `dataset`, without its feature values.

    With `is_scrambled`, the checks run but cannot reject the audit's artificial labels.
    """
    split, ids = study.split, _to_text_array(dataset.adata.obs_names)
    groups = ids
    if split.group_column:
        key = "split.matched" if split.group_column == split.matched else "split.group"
        groups = read_required_column(dataset, split.group_column, key)
    outcome = build_outcome(study.outcome, dataset.outcome)
    assays = {name: _build_assay(dataset, name) for name in dataset.tables}
    design = Design(ids, outcome, groups, _build_strata(dataset, study, assays))
    design = read_matched_design(dataset, design, split.matched)
    validate_column_keys(dataset.reader)
    covariates, covariate_schemas, findings = {}, {}, list(dataset.findings)
    for name in study.covariates:
        covariates[name], covariate_schemas[name], notes = read_covariate(dataset.reader, name)
        findings += notes
    if covariates:
        assays[COVARIATES] = Assay.from_sheet(covariates)
    samples = Samples(design, assays)
    schemas = describe_columns(dataset, study, covariate_schemas)

    scheme = _build_scheme(dataset, study, design.groups)
    if study.batch:
        samples.sheet[study.batch] = read_batches(dataset, study.batch)
    sheet = _build_sheet(dataset, study, covariates | samples.sheet)
    findings += _check_predefined_folds(dataset.folds)
    try:
        time_columns = list_time_columns(study.outcome.time)
        findings += check_pooled_columns(schemas, samples, dataset.reader, time_columns)
        findings += check_matched_sets(design, split.matched or split.group_column)
        findings += _run_checks(dataset, samples, sheet, study)
        if study.batch:
            findings += check_batches(study.batch, samples.sheet[study.batch], outcome)
    except UserError:
        if not is_scrambled:
            raise

    statistics = {
        name: SampleStatistics.from_values(get_matrix(dataset.tables[name]), assays[name])
        for name in samples.assay_names
    }
    return IngestResult(
        samples,
        scheme,
        sheet,
        statistics,
        _collect_reader_options(dataset, study) | {COLUMNS_KEY: schemas},
        findings,
        _encode_batches(samples, sheet, study),
    )


def _build_sheet(
    dataset: Dataset, study: DataSettings, canonical_columns: dict[str, Array]
) -> dict[str, Array]:
    """Return every column as text, with `canonical_columns` and numeric confounders converted."""
    reader = dataset.reader
    sheet = {str(name): reader.read_text(name, "data") for name in dataset.sheet.columns}
    for name in filter(reader.has_column, study.confounders):
        quantity = reader.read_quantity(name, "confounders")
        # A few dates or doses are levels, which keep their names.
        if quantity and len(set(quantity.to_cells())) > MAX_LEVELS:
            sheet[reader.resolve_column(name, "confounders")] = quantity.to_cells()
    for name, cells in canonical_columns.items():
        sheet[reader.resolve_column(name, "data")] = cells
    return sheet


def _encode_batches(samples: Samples, sheet: dict[str, Array], study: DataSettings) -> Array | None:
    """Return the index of the first sample with each sample's `batch` and pooled cohort."""
    columns = [samples.sheet[study.batch]] if study.batch else []
    if len(study.data) > 1:
        columns.append(sheet["cohort"])
    if not columns:
        return None
    first_indices: dict[tuple[str, ...], int] = {}
    keys = zip(*columns, strict=True)
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)])


def _build_assay(dataset: Dataset, name: str) -> Assay:
    """Return the assay `name` with an empty value matrix."""
    table, is_measured = dataset.tables[name], dataset.has_table(name)
    features, labels = _to_text_array(table.var_names), _to_text_array(table.var["label"])
    has_ranks = sum(get_assay_name(other) == get_assay_name(name) for other in dataset.tables) > 1
    is_allowed = None
    if name in dataset.keep_features:
        is_allowed = np.isin(features.astype(str), dataset.keep_features[name])
    return Assay(
        np.empty((len(is_measured), 0), np.float32),
        features,
        str(table.uns["kind"]),
        allowed_features=is_allowed,
        labels=None if np.array_equal(labels, features) else labels,
        measured_mask=None if is_measured.all() else is_measured,
        rank=str(table.uns.get("rank", "all")) if has_ranks else "",
    )


def _collect_reader_options(dataset: Dataset, study: DataSettings) -> Options:
    """Return how the tables and outcome were read, so that new cohorts can be read the same way."""
    keys = ("format", "rank", "database", "read_as")
    tables = {
        name: {key: str(table.uns[key]) for key in keys if key in table.uns}
        for name, table in dataset.tables.items()
    }
    for name, table in dataset.tables.items():
        if table.uns.get("format") == "h5mu":  # lets `predict` select the same modality
            tables[name]["layer"] = table.uns["layer"]
    origin: Options = dict(next(iter(tables.values())))
    if list(tables) != [OMICS]:
        origin["assays"] = tables
    outcome = study.outcome.model_dump(mode="json", exclude_defaults=True)
    return origin | {"outcome": outcome}


def _run_checks(
    dataset: Dataset, samples: Samples, sheet: dict[str, Array], study: DataSettings
) -> list[Finding]:
    """Return the findings of all data checks, or raise if results would be invalid."""

    def resolve_column(name: str | None) -> str | None:
        """Return the sheet's spelling of `name`, which may differ in case from the study file's."""
        matches = match_name(name, sheet) if name else []
        return matches[0] if matches else name

    split, design = study.split, samples.design
    outcome_columns = [resolve_column(name) for name in study.outcome.columns]
    other_columns = {
        name: cells
        for name, cells in sheet.items()
        if name not in outcome_columns and not np.array_equal(cells, design.ids)
    }
    table_findings = {}
    for name in samples.assay_names:
        assay = samples.assays[name]
        row_indices, x = np.flatnonzero(assay.is_measured), get_matrix(dataset.tables[name])
        columns = {column: cells[row_indices] for column, cells in other_columns.items()}
        table_input = CheckInputs(
            x, assay.kind, assay.features, design.take(row_indices), study.outcome.column, columns
        )
        with prefix_errors(name):
            validate_assay_sample_count(table_input.design, design)
            table_findings[name] = [
                *check_repeated_subjects(
                    table_input, resolve_column(split.group), resolve_column(split.by)
                ),
                *check_duplicates(table_input, study.allow_duplicates),
                *check_separating_features(table_input),
                *check_supervised_processing(table_input),
                *check_endpoint_features(table_input),
            ]
    covariates = [name for covariate in study.covariates for name in match_name(covariate, sheet)]
    sheet_input = replace(table_input, design=design, columns=other_columns)
    findings = [
        *merge_assay_findings(table_findings),
        *check_predictive_columns(sheet_input, covariates),
    ]
    time_columns = [str(name) for name in outcome_columns[1:]]
    findings += check_endpoints(sheet, str(outcome_columns[0]), time_columns, covariates)
    if time_columns:
        findings += check_event_covariates(
            {name: sheet[name] for name in covariates},
            ~np.signbit(design.outcome.values),
            dataset.reader.is_verified,
        )
    return findings + check_missing_assays(samples)


def _build_scheme(dataset: Dataset, study: DataSettings, groups: Array) -> SplitScheme:
    split, units, predefined_folds = study.split, None, None
    if split.scheme == "leave_group_out":
        units = read_required_column(dataset, split.by, "split.by") if split.by else groups
        if len(set(units)) < 2:
            raise UserError(
                f"split.by: every sample is in '{units[0]}'; expected 2 or more levels."
            )
    if dataset.folds is not None:
        predefined_folds = np.array([_renumber_folds(row) for row in dataset.folds])
    test_fraction = split.fractions[-1] / sum(split.fractions)
    stratify = split.stratify is not False
    return SplitScheme(
        split.scheme,
        split.folds,
        test_fraction,
        stratify,
        study.seed,
        split.inner_split,
        units,
        predefined_folds,
    )


def _to_text_array(values: Any) -> Array:
    return np.array([str(value) for value in values], dtype=object)


def _renumber_folds(folds: Array) -> Array:
    """Return predefined `folds` numbered from 1 without gaps, which excluded samples can leave.

    If only 0 and 1 occur, they mark a holdout's training and test sets. Otherwise 0 is a fold.
    """
    if not folds.any():
        raise UserError("split.file: a repeat has no test samples. Number the folds from 1.")
    return folds if folds.max() == 1 else encode_labels(folds) + 1


def _check_predefined_folds(folds: Array | None) -> list[Finding]:
    if folds is None or folds.all():
        return []
    holdout_text = (
        "In `split.file`, samples marked 0 are only trained on, and those marked 1 are tested."
    )
    zero_based_text = "The folds in `split.file` count from 0; in the results they count from 1."
    return [Finding("given-folds", "note", holdout_text if folds.max() == 1 else zero_based_text)]


def _build_strata(dataset: Dataset, study: DataSettings, tables: dict[str, Assay]) -> Array:
    """Return each sample's stratum: its `split.stratify` columns and which assays it has."""
    names = study.split.stratify if isinstance(study.split.stratify, list) else []
    extra_columns = [name for name in names if name.casefold() != study.outcome.column.casefold()]
    columns = [
        [text.replace("\t", " ") for text in dataset.get_column(name, "split.stratify")]
        for name in extra_columns
    ]
    columns += [
        np.where(assay.is_measured, "yes", "no").tolist()
        for assay in tables.values()
        if not assay.is_measured.all()
    ]
    if not columns:
        return _to_text_array([""] * dataset.adata.n_obs)
    return _to_text_array(map("\t".join, zip(*columns, strict=True)))
