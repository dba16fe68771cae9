"""Preflight checks: reject, before any fit, a study that is certain to fail."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from foldwise.config.comparators import validate_comparator_names
from foldwise.config.ingest_config import list_evaluation_columns
from foldwise.config.names import (
    DEPTH_FEATURE,
    OMICS,
    merge_assay_findings,
    prefix_errors,
    validate_assay_names,
)
from foldwise.config.schema import StudyConfig
from foldwise.core.arrays import Array
from foldwise.core.column_schema import BATCH, COVARIATE, GROUP
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, suggest_name
from foldwise.data.evaluation_columns import EvaluationColumns
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.ingest.column_summaries import summarize_columns
from foldwise.data.ingest.dimensions import parse_repeat_name
from foldwise.data.outcomes.class_weights import compute_sample_weights
from foldwise.data.samples import Samples
from foldwise.inference.decisions import make_decision_policy
from foldwise.io.names import match_name

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class CohortSummary:
    sample_count: int
    labelled_count: int
    feature_count: int
    findings: list[Finding]


def validate_settings(ingest_result: IngestResult, study: StudyConfig) -> None:
    """Raise if a setting names an unknown sheet column, class or estimator."""
    for name in study.confounders:
        if not match_name(name, ingest_result.sheet):
            hint = suggest_name(name, ingest_result.sheet)
            raise UserError(f"confounders: the sample sheet has no column '{name}'. {hint}")
    if not study.cohorts:
        _validate_evaluation_columns(study, ingest_result, [])
    outcome, settings = ingest_result.samples.outcome, study.to_fit_settings()
    assay_names = [name for name in ingest_result.samples.assay_names if name != OMICS]
    validate_assay_names(assay_names, list(settings.models))  # h5mu files define assay names
    validate_comparator_names(study.comparators, assay_names)
    compute_sample_weights(outcome, settings.class_weights)
    make_decision_policy(outcome).build_cost_matrix(
        settings.decision, settings.class_weights, settings.calibrate
    )
    for options in settings.models.values():
        if options["family"] == "estimator":
            from foldwise.learners import base, get_learner

            size = base.TrainingSize(
                len(ingest_result.samples), 1, study.task, len(outcome.classes), 1
            )
            get_learner("estimator").build_param_grid(options, size)


def check_cohorts(
    training: AnnData, ingest_result: IngestResult, study: StudyConfig
) -> dict[str, CohortSummary]:
    """Read and validate every external cohort, and return a summary of each by name."""
    from foldwise.inference.cohorts.cohort_validation import check_cohort, filter_cohort_findings
    from foldwise.inference.cohorts.evaluation_columns import read_cohort_columns
    from foldwise.inference.cohorts.reading import CohortReader, validate_cohort_sheet
    from foldwise.inference.cohorts.sheet import check_absent_covariates
    from foldwise.io.join.assays import split_tables
    from foldwise.io.join.sources import resolve_cohort_sources

    if not study.cohorts:
        return {}
    samples, tables, summaries = ingest_result.samples, split_tables(training), {}
    schemas = list(summarize_columns(ingest_result.columns, samples).values())
    reader = CohortReader(
        samples.outcome.classes,
        [feature_id for table in samples.tables.values() for feature_id in table.features],
        [schema.name for schema in schemas if {COVARIATE, BATCH, GROUP} & set(schema.roles)],
        {key: table.uns.get("read_as") for key, table in tables.items()},
        schemas,
    )
    cohort_columns = []
    for name, section in study.cohorts.items():
        resolve_cohort_sources(study, name)  # its errors already name the cohort
        try:
            _validate_column_keys(section.columns, study, ingest_result)
            cohort = reader.read_study_cohort(study, name)
            outcome = samples.outcome.encode_labels(cohort.outcome)
            sheet_findings = validate_cohort_sheet(cohort, outcome, schemas).findings
            sheet_findings += check_absent_covariates(
                [column for column in study.covariates if not cohort.reader.has_column(column)]
            )
            columns, column_findings = read_cohort_columns(
                cohort, study, ingest_result.evaluation_columns
            )
            cohort_columns.append(columns)
            sheet_findings += column_findings
            findings = {}
            for key, table in cohort.tables.items():
                assay = samples.assays[key]
                allowed_features = (
                    None
                    if assay.allowed_features is None
                    else list(assay.features[assay.allowed_features])
                )
                with prefix_errors(key):
                    findings[key] = check_cohort(tables[key], table, allowed_features)
        except UserError as error:
            raise UserError(f"cohorts.{name}: {error}") from None
        summaries[name] = CohortSummary(
            cohort.adata.n_obs,
            int(cohort.is_labelled.sum()),
            cohort.adata.n_vars,
            filter_cohort_findings(
                study, name, [*cohort.findings, *sheet_findings, *merge_assay_findings(findings)]
            ),
        )
    _validate_evaluation_columns(study, ingest_result, cohort_columns)
    return summaries


def _validate_column_keys(
    columns: Iterable[str], study: StudyConfig, ingest_result: IngestResult
) -> None:
    """Raise unless each key of a cohort's `columns` is a column that the study knows."""
    permitted_keys = [*ingest_result.sheet, *list_evaluation_columns(study), DEPTH_FEATURE]
    for name in columns:
        if not match_name(name, permitted_keys):
            raise UserError(
                f"columns: the study's sheet has no column '{name}'. Write each entry as "
                f"`study's name: cohort's name`. {suggest_name(name, permitted_keys)}"
            )


def _validate_evaluation_columns(
    study: StudyConfig, ingest_result: IngestResult, cohorts: Sequence[EvaluationColumns]
) -> None:
    """Raise for a comparator or a subgroup that neither the study nor one of `cohorts` has."""
    sources, sheet_columns = [ingest_result.evaluation_columns, *cohorts], ingest_result.sheet
    for name, section in study.comparators.items():
        if all(name in columns.absence_reasons for columns in sources):
            hint = suggest_name(section.columns[0], sheet_columns) if section.columns else ""
            raise UserError(f"comparators.{name}: {sources[0].absence_reasons[name]}. {hint}")
    for name in study.subgroups:
        if all(name not in columns.subgroups for columns in sources):
            hint = suggest_name(name, sheet_columns)
            raise UserError(f"subgroups: no sample sheet has values of '{name}'. {hint}")


def validate_estimators(
    samples: Samples, folds_by_repeat: dict[str, Array], study: StudyConfig
) -> None:
    """Fit each third-party `estimator` as a fit job would, on the smallest inner training set.

    Every candidate of its grid is fitted and scored once, and one is also saved and loaded.
    """
    settings = study.to_fit_settings()
    models = {
        name: options
        for name, options in settings.models.items()
        if options["family"] == "estimator"
    }
    if not models:
        return
    from foldwise.data.splitting.inner import draw_inner_folds
    from foldwise.tuning.fit import build_target, select_fittable
    from foldwise.tuning.inner_cv import build_inner_cvs
    from foldwise.tuning.trial_fit import run_trial_fit

    fold_sizes = {
        (name, int(fold)): int(size)
        for name, folds in folds_by_repeat.items()
        for fold, size in zip(*np.unique(folds[folds > 0], return_counts=True), strict=True)
    }
    repeat_name, fold = max(fold_sizes, key=fold_sizes.__getitem__)
    training = samples.take(np.flatnonzero(folds_by_repeat[repeat_name] != fold))
    settings = replace(settings, models=models, panel=[])
    seed = study.seed, parse_repeat_name(repeat_name), fold
    inner_cvs = build_inner_cvs(
        training, settings, draw_inner_folds(training.design, seed, settings.inner)
    )
    with warnings.catch_warnings(action="ignore"):  # the run reports them as findings
        for inner_cv in select_fittable(inner_cvs, training.outcome):
            if inner_cv.search_space.preprocessing is None:
                continue  # the covariates have a built-in model
            with prefix_errors(inner_cv.search_space.name):
                run_trial_fit(inner_cv, build_target(training.outcome, settings, seed))


def validate_preprocessing(samples: Samples, train_indices: Array, study: StudyConfig) -> None:
    """Fit the preprocessing on `train_indices` and discard the result.

    This raises for a filter that removes every feature, a transform that the values do not permit,
    or a polynomial expansion above its limit.
    """
    from foldwise.preprocessing.base import FitMetadata, fit_pipeline
    from foldwise.preprocessing.filters import CorrelationFilter
    from foldwise.tuning.inner_cv import has_min_class_count
    from foldwise.tuning.search_space import build_search_spaces
    from foldwise.tuning.tuned_transformers import build_transformer_grid

    for search_space in build_search_spaces(samples, study.to_fit_settings()):
        table = samples.assays[search_space.table_name]
        if search_space.preprocessing is None:  # the covariates
            continue
        row_indices = train_indices[table.is_measured[train_indices]]
        if not has_min_class_count(
            samples.outcome, row_indices, samples.outcome.task.min_train_count
        ):
            continue  # the fit skips this assay
        sheet = {name: text[row_indices] for name, text in samples.sheet.items()}
        metadata = FitMetadata(
            samples.outcome.take(row_indices), sheet, samples.design.groups[row_indices]
        )
        for pipeline_spec in search_space.pipeline_specs.values():
            transformers = list(pipeline_spec.transformers)
            if not search_space.preprocessing.polynomial:
                # This filter is slow, and never drops the last feature.
                transformers = [
                    transformer
                    for transformer in transformers
                    if not isinstance(transformer, CorrelationFilter)
                ]
            with prefix_errors(search_space.name):
                build_transformer_grid(
                    pipeline_spec.tuned_transformers,
                    *fit_pipeline(table.values[row_indices], transformers, metadata).x.shape,
                )
