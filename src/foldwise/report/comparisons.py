"""Tables, charts and sentences that compare models and cohorts."""

import math
from collections.abc import Iterable, Sequence

from foldwise.config.names import BASELINE, COMBINED, COVARIATES
from foldwise.config.tasks import TASKS, format_metric_name
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.formatting import format_estimate, format_score
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Table
from foldwise.report.formatting import build_estimate_cell, describe_model, format_metric_title
from foldwise.report.results import Results
from foldwise.report.style import get_model_style


def select_cohort_metric(results: Results, cohort: str) -> str:
    """Return the main metric, or the fallback metric if the outcome is constant in `cohort`."""
    model = results.get_cohort_model(cohort)
    # The two differ in a matched study, whose cohorts may have no sets.
    for metric in (results.task.main_metric, TASKS[results.task.name].main_metric):
        if not math.isnan(results.get_estimate(metric, model, cohort).estimate):
            return metric
    return results.metrics.fallback


def build_model_cell(results: Results, model: str) -> Cell:
    title = describe_model(results, model)
    detail = "" if title == model else title
    return Cell(model, detail=detail, colour=get_model_style(results, model).colour)


def build_model_table(
    results: Results, title: str, caption: str, models: Iterable[str], metrics: Sequence[str]
) -> Table:
    """Return a table of cross-validated `metrics`, with one row per model."""
    rows = [
        [build_model_cell(results, model)]
        + [build_estimate_cell(results.get_estimate(metric, model), metric) for metric in metrics]
        for model in models
    ]
    return Table(title, caption, ["Model", *map(format_metric_title, metrics)], rows, "metrics.tsv")


def plot_model_comparison(
    results: Results, name: str, title: str, caption: str, cohort: str = CV
) -> Chart:
    """Return a forest plot of the major models and the baseline in `cohort`."""
    metric = select_cohort_metric(results, cohort)
    reference_models = results.reference_models if cohort == CV else [BASELINE]
    rows = [
        (get_model_style(results, model), results.get_estimate(metric, model, cohort))
        for model in (*results.major_models, *reference_models)
    ]
    ax = plots.plot_intervals(
        title, metric, rows, results.get_estimate(metric, BASELINE, cohort).estimate
    )
    return render_chart(ax, name, caption, plots.tabulate_intervals("model", rows))


def describe_excluded_folds(results: Results) -> list[str]:
    """Return a sentence if the main metric's mean omits some held-out units or given folds."""
    if all(finding.code != "folds-excluded" for finding in results.summary.study_findings):
        return []
    metric = results.task.main_metric
    return [
        f"The {format_metric_name(metric)} was {results.get_estimate(metric).note}; the others had "
        "no comparable pair of samples, and were excluded from its mean."
    ]


def describe_cohort_gain(results: Results, cohort: str) -> str:
    """Return a sentence that compares the combined model with the covariates-only model."""
    metric = results.task.main_metric
    gain, _ = results.get_difference(metric, COMBINED, COVARIATES, cohort)
    covariates_score, combined_score = (
        format_score(results.get_estimate(metric, model, cohort).estimate)
        for model in (COVARIATES, COMBINED)
    )
    return (
        f"The {format_metric_name(metric)} is {covariates_score} with the covariates alone and "
        f"{combined_score} with the omics too, a difference of "
        f"{format_estimate(gain, signed=True)}."
    )


def describe_cohort_result(results: Results, cohort: str) -> str:
    """Return a sentence on the final model's performance in `cohort`."""
    evaluated_count = results.summary.cohorts[cohort].evaluated
    if not evaluated_count:
        return (
            f"Cohort ‘{cohort}’ was predicted, but has no new, labelled sample to test the model."
        )
    metric, model = select_cohort_metric(results, cohort), results.get_cohort_model(cohort)
    estimate_text = format_estimate(results.get_estimate(metric, model, cohort), metric)
    model_name = "final" if model == results.primary_model else model
    return (
        f"In cohort ‘{cohort}’ (n = {evaluated_count:,}), the {model_name} model's "
        f"{format_metric_name(metric)} is {estimate_text}."
    )
