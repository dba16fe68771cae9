"""Builds the result tables and summary.json from the outputs of all other jobs."""

import math
import platform
from collections import Counter
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

import pandas as pd

import foldwise
from foldwise.config.names import get_assay_name
from foldwise.config.settings import Options
from foldwise.core.archive import write_archive
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.data.ingest.blocks import read_values
from foldwise.evaluation.conclusion import SIGNATURE
from foldwise.evaluation.estimate import MetricRow
from foldwise.evaluation.results import (
    ablation_tables,
    confounders,
    contribution_tables,
    feature_set_table,
    feature_tables,
    fold_tables,
    operating_points,
    performance_tables,
    signature_sizes,
    signatures,
    sites,
    survival_tables,
    technical,
    validation_tables,
)
from foldwise.evaluation.results.assessment import StudyAssessment
from foldwise.evaluation.results.columns import LEVEL_PREFIX, select_summary_metrics
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.results.subjects import build_subject_metric_rows
from foldwise.evaluation.results.summary import (
    AssaySummary,
    CohortSummary,
    StudyKeys,
    Summary,
    write_summary,
)
from foldwise.inference.decisions.costs import compute_class_thresholds
from foldwise.inference.disclosure import find_disclosing_learners
from foldwise.inference.model import Model
from foldwise.inference.persistence import get_external_predictors
from foldwise.io.tsv import write_table
from foldwise.preprocessing.base import FittedTransformer
from foldwise.preprocessing.transforms import FittedLogTransformer
from foldwise.tuning.record import PreprocessingRecord

_REPORT_FEATURE_COUNT = 200
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "snakemake")


def write_results(
    outputs: StudyOutputs,
    study: Options,
    checksums: list[list[str]],
    get_table_path: Callable[[str], Path],
    summary_path: Path,
    report_data_path: Path,
) -> None:
    """Write each table that applies, summary.json, and the archive that the report reads."""
    tables, summary = build_results(outputs, study, checksums)
    for name, table in tables.items():
        write_table(get_table_path(name), table, ".tsv")
    write_summary(summary_path, summary)
    # Of the tables that grow with the feature count, the report needs only the top of `features`.
    tables["features"] = tables["features"].groupby("model").head(_REPORT_FEATURE_COUNT)
    tables.pop("stand_ins", None)
    tables["input_blocks"] = fold_tables.build_input_block_table(outputs)
    columns = {
        name: {column: values.to_numpy() for column, values in table.items()}
        for name, table in tables.items()
    }
    write_archive(report_data_path, {"summary": summary, "tables": columns})


def build_results(
    outputs: StudyOutputs, study: Options, checksums: list[list[str]]
) -> tuple[dict[str, pd.DataFrame], Summary]:
    """Return every table that applies to the study, by name, and the summary."""
    keys = StudyKeys.from_study(study)
    permutations, permutation_null = validation_tables.build_permutation_tables(outputs)
    assessment = StudyAssessment.from_outputs(outputs, keys, permutations)
    levels = assessment.confounders.levels
    control = technical.cross_validate_control(outputs, assessment.confounders.technical)
    overall = performance_tables.build_overall_metric_rows(outputs, control)
    by_level = performance_tables.build_subgroup_metric_rows(outputs, keys.unit_column, levels)
    tables = {
        "metrics": pd.DataFrame(
            overall + by_level + build_subject_metric_rows(outputs, keys.group_column)
        ),
        "comparisons": performance_tables.build_comparison_table(outputs),
        **performance_tables.build_label_tables(outputs),
        **operating_points.build_operating_point_tables(outputs),
        **survival_tables.build_survival_tables(outputs),
        "assays": ablation_tables.build_assay_table(outputs),
        "alternatives": ablation_tables.build_alternative_table(outputs),
        "panels": signature_sizes.build_signature_size_table(
            outputs, assessment.is_supported(SIGNATURE)
        ),
        "cohort_predictions": performance_tables.build_cohort_prediction_table(outputs),
        **_build_fold_tables(outputs),
        "confounders": confounders.build_confounder_table(outputs, assessment.confounders),
        "permutations": permutations,
        "permutation_null": permutation_null,
        "learning_curve": validation_tables.build_learning_curve_table(outputs),
        "sites": sites.build_site_table(outputs),
        "transfer": validation_tables.build_transfer_table(outputs),
        **_build_feature_tables(outputs, keys.top_features, levels),
    }
    summary = _build_summary(outputs, keys, checksums, overall, assessment)
    # A table that does not apply has no columns.
    return {name: table for name, table in tables.items() if len(table.columns)}, summary


def _build_fold_tables(outputs: StudyOutputs) -> dict[str, pd.DataFrame]:
    tables = {
        "folds": fold_tables.build_fold_table(outputs),
        "predictions": fold_tables.build_prediction_table(outputs, outputs.repeats),
        "tuning": fold_tables.build_tuning_table(outputs),
        "final_tuning": fold_tables.build_final_tuning_table(outputs),
        "filters": fold_tables.build_filter_table(outputs),
        "weights": fold_tables.build_weight_table(outputs),
        "jobs": fold_tables.build_job_table(outputs),
    }
    if outputs.extra_repeat:
        tables["extra_predictions"] = fold_tables.build_prediction_table(
            outputs, {1: outputs.extra_repeat}
        )
    return tables


def _build_feature_tables(
    outputs: StudyOutputs, top_feature_count: int, levels: dict[str, Array]
) -> dict[str, pd.DataFrame]:
    importance = feature_tables.sum_importance(outputs)
    features = feature_tables.build_feature_table(outputs, importance)
    ranked = features[features["model"] == outputs.model.primary_model]
    values = read_values(outputs.dataset_path)
    transformed = feature_tables.transform_tables(outputs, values)
    samples = outputs.ingested.samples.with_values(values)
    top_columns = importance.find_top_features(outputs.model.primary_model, top_feature_count)
    level_columns = {LEVEL_PREFIX + name: column for name, column in levels.items()}
    return {
        "features": features,
        "stability": feature_tables.build_stability_table(outputs, importance),
        "stand_ins": feature_tables.build_correlated_feature_table(outputs),
        "signature": signatures.build_signature_table(outputs, importance),
        "penalty_paths": feature_tables.build_penalty_path_table(outputs),
        "samples": feature_tables.build_sample_table(outputs, transformed).assign(**level_columns),
        "top_values": feature_tables.build_top_value_table(
            outputs, transformed, ranked, top_feature_count
        ),
        **contribution_tables.build_contribution_tables(outputs, samples, top_columns),
        "feature_sets": feature_set_table.build_feature_set_table(outputs, samples, importance),
    }


def _summarize_cohort(outputs: StudyOutputs, name: str, findings: list[Finding]) -> CohortSummary:
    cohort, resample_result = outputs.cohorts[name], outputs.cohort_results.get(name)
    evaluated_count = resample_result.sample_count if resample_result else 0
    coverage = fmean(cohort.coverage.values())
    return CohortSummary(len(cohort.ids), evaluated_count, coverage, cohort.coverage, findings)


def _summarize_assay(outputs: StudyOutputs, name: str) -> AssaySummary:
    tables = outputs.ingested.samples.tables
    table = tables[name]
    record = outputs.record.preprocessing.get(name, PreprocessingRecord({}, []))
    return AssaySummary(
        kind=table.kind,
        samples=int(table.is_measured.sum()),
        features=len(table.features),
        ranks=[
            assay.rank
            for key, assay in tables.items()
            if assay.rank and get_assay_name(key) == name
        ],
        alternatives=[
            search_space.alternative
            for search_space in outputs.alternatives
            if search_space.assay == name
        ],
        recipe=outputs.settings.get_first_alternative(table.kind, name).to_dict(),
        preprocessing=record.descriptions,
        final_features=record.feature_counts,
    )


def _compute_thresholds(model: Model) -> dict[str, float]:
    if len(model.classes) != 2:
        return {}
    fitted_names = [name for name in model.names if model.get_fallback_models(name)]
    thresholds = {
        name: float(compute_class_thresholds(model.get_decision_rule(name).costs)[1])
        for name in fitted_names
    }
    return {name: value for name, value in thresholds.items() if not math.isnan(value)}


def _find_pseudocount(transformers: list[FittedTransformer]) -> float | None:
    for transformer in transformers:
        if isinstance(transformer, FittedLogTransformer):
            return float(transformer.pseudocount)
    return None


def _build_summary(
    outputs: StudyOutputs,
    keys: StudyKeys,
    checksums: list[list[str]],
    metrics: list[MetricRow],
    assessment: StudyAssessment,
) -> Summary:
    model, design, scheme = outputs.model, outputs.design, outputs.ingested.scheme
    assays = {
        name: _summarize_assay(outputs, name) for name in outputs.ingested.samples.assay_names
    }
    first_assay = assays[model.assay_names[0]]
    transformers = model.pipelines[model.assay_names[0]].transformers
    class_counts = Counter(outputs.outcome.labels)
    summary_metrics = select_summary_metrics(outputs.outcome, outputs.settings.decision)
    versions = {"foldwise": foldwise.__version__, "python": platform.python_version()}
    return Summary(
        task=outputs.outcome.task.name,
        kind=first_assay["kind"],
        origin=model.read_options,
        classes={name: class_counts[name] for name in outputs.outcome.classes},
        horizons=outputs.outcome.horizons,
        samples=len(design),
        groups=design.group_count,
        features=sum(assay["features"] for assay in assays.values()),
        assays=assays,
        scheme=scheme.name,
        repeats=len(outputs.repeats),
        folds=len(outputs.repeats[1].folds),
        units=scheme.unit_names,
        models=model.names,
        headline=model.primary_model,
        results=[row for row in metrics if row["metric"] in summary_metrics],
        shown_metrics=summary_metrics,
        final={
            name: {"family": learner.family, **learner.params}
            for name, learner in model.base_learners.items()
        },
        parts={name: model.get_base_learner_weights(name) for name in model.names},
        thresholds=_compute_thresholds(model),
        final_features=first_assay["final_features"],
        carry_samples=find_disclosing_learners(model),
        estimators={
            name: f"{estimator.library} {estimator.version}"
            for name, estimator in get_external_predictors(model).items()
        },
        conclusions=assessment.conclusions,
        study_findings=assessment.study_findings,
        cohorts={
            name: _summarize_cohort(outputs, name, findings)
            for name, findings in assessment.cohort_findings.items()
        },
        study=keys,
        settings=model.settings,
        recipe=first_assay["recipe"],
        preprocessing=first_assay["preprocessing"],
        steps=[transformer.serialized_name for transformer in transformers],
        pseudocount=_find_pseudocount(transformers),
        seed=scheme.seed,
        checksums=checksums,
        versions=versions | {name: version(name) for name in _LIBRARIES},
    )
