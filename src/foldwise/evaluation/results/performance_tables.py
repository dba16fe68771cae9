"""The performance tables: for cross-validation, its subgroups, and each cohort."""

import pandas as pd

from foldwise.core.arrays import Array
from foldwise.data.splitting.levels import MAX_LEVELS
from foldwise.evaluation import resampling
from foldwise.evaluation.estimate import MetricRow
from foldwise.evaluation.results import sites
from foldwise.evaluation.results.study_outputs import StudyOutputs

_MAX_UNITS = 100


def build_overall_metric_rows(
    outputs: StudyOutputs, control: resampling.ResampleResult | None
) -> list[MetricRow]:
    """Return the rows of cross-validation, of the negative `control`, and of each cohort."""
    rows = [
        *resampling.iter_metric_rows(outputs.cv_result),
        *(resampling.iter_metric_rows(control) if control else ()),
        *sites.build_adapted_metric_rows(outputs),
    ]
    for resample_result in outputs.cohort_results.values():
        rows += resampling.iter_metric_rows(resample_result)
    return rows


def build_subgroup_metric_rows(
    outputs: StudyOutputs, unit_column: str | None, confounders: dict[str, Array]
) -> list[MetricRow]:
    """Return metrics within each held-out unit and confounder level, if they are few enough."""
    scheme, columns = outputs.ingested.scheme, {}
    if unit_column and scheme.units is not None and len(scheme.unit_names) <= _MAX_UNITS:
        columns[unit_column] = scheme.units
    for name, column in confounders.items():
        if len(set(column)) <= MAX_LEVELS:
            columns.setdefault(name, column)
    rows: list[MetricRow] = []
    for by, column in columns.items():
        for level in sorted(set(column)):
            resample_result = outputs.cv_result.select_samples(column == level)
            if resample_result.sample_count:  # a holdout's test set may lack the level
                rows += resampling.iter_metric_rows(resample_result, level, by)
    return rows + sites.build_adapted_unit_rows(outputs, unit_column)


def build_comparison_table(outputs: StudyOutputs) -> pd.DataFrame:
    rows = [
        row
        for resample_result in outputs.resample_results
        for row in resampling.iter_comparison_rows(resample_result)
    ]
    return pd.DataFrame(rows + sites.build_adapted_comparison_rows(outputs))


def build_label_tables(outputs: StudyOutputs) -> dict[str, pd.DataFrame]:
    """Return the confusion and selective-accuracy tables, for classification only."""
    if not outputs.outcome.classes:
        return {}
    confusion = [
        row
        for resample_result in (*outputs.resample_results, *sites.build_adapted_results(outputs))
        for row in resampling.iter_confusion_rows(resample_result)
    ]
    selective = [
        row
        for model in outputs.model.names
        for row in resampling.iter_selective_rows(model, outputs.cv_result.repeats[model])
    ]
    return {"confusion": pd.DataFrame(confusion), "selective": pd.DataFrame(selective)}


def build_cohort_prediction_table(outputs: StudyOutputs) -> pd.DataFrame:
    if not outputs.cohorts:
        return pd.DataFrame()
    return pd.concat(
        pd.DataFrame({"cohort": name, **cohort.to_table(model, include_labels=True)})
        for name, cohort in outputs.cohorts.items()
        for model in cohort.model_names
        if cohort.predictions.is_scored(model).any()
    )
