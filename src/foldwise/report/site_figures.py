"""The frozen and adapted figures of each main model, in one cohort or over the held-out sites."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from foldwise.config.adapted_names import add_adapted_names, list_main_models
from foldwise.config.names import COVARIATES
from foldwise.evaluation.estimate import CV
from foldwise.report.elements import Chart, Collapsible, Element
from foldwise.report.formatting import build_file_stem, describe_model, format_model
from foldwise.report.outcomes.classification import figures as class_figures
from foldwise.report.outcomes.classification.performance import plot_calibration
from foldwise.report.outcomes.regression import plot_predicted_vs_observed
from foldwise.report.outcomes.survival import figures as survival_figures
from foldwise.report.outcomes.survival.tables import build_hazard_ratio_table
from foldwise.report.results import Results
from foldwise.report.style import get_model_style

_MAX_NAME_LENGTH = 12
"""Of the model's name within a file name, which also has the cohort's."""


def build_model_figures(results: Results, cohort: str, stem: str) -> Iterator[Element]:
    """Yield a group of figures per main model that scored `cohort`; `cv` for held-out sites.

    The frozen primary model's own figures are omitted, as the outcome's report has them.
    """
    summary = results.summary
    first_model = results.primary_model if cohort == CV else results.get_cohort_model(cohort)
    if summary.horizons and first_model != results.primary_model:
        yield build_hazard_ratio_table(results, cohort)
    for number, frozen_model in enumerate(
        list_main_models(summary.models, summary.fit_settings), 1
    ):
        models = add_adapted_names([frozen_model], summary.models)
        if frozen_model == COVARIATES:  # adaptation does not change its scores
            models = [COVARIATES]
        rows_by_model = {
            model: rows for model in models if not (rows := _get_rows(results, cohort, model)).empty
        }
        if not rows_by_model.keys() - {results.primary_model}:
            continue
        prefix = build_file_stem(f"{stem}-model", number, frozen_model[:_MAX_NAME_LENGTH])
        charts = list(_plot_models(results, cohort, rows_by_model, prefix))
        if first_model not in models:
            title = f"Figures of {frozen_model}: {describe_model(results, frozen_model)}"
            yield Collapsible(title, charts)
            continue
        yield from charts
        model, rows = list(rows_by_model.items())[-1]
        if charts := list(_plot_calibration(results, cohort, model, rows, prefix)):
            yield Collapsible(f"Calibration of {format_model(model)}", charts)


def _plot_calibration(
    results: Results, cohort: str, model: str, rows: pd.DataFrame, prefix: str
) -> Iterator[Chart]:
    if results.summary.horizons:
        yield from survival_figures.plot_calibration(results, cohort, f"{prefix}-", model)
    elif len(results.summary.classes) == 2 and rows["truth"].nunique() > 1:
        yield plot_calibration(results, rows, f"{prefix}-calibration", cohort, model)


def _get_rows(results: Results, cohort: str, model: str) -> pd.DataFrame:
    if cohort == CV:
        return results.get_table("predictions", model=model)
    return results.get_table("cohort_predictions", cohort=cohort, model=model, left_out="")


def _plot_models(
    results: Results, cohort: str, rows_by_model: dict[str, pd.DataFrame], prefix: str
) -> Iterator[Chart]:
    """Yield the figures of one model's frozen and adapted forms."""
    summary = results.summary
    if len(summary.classes) == 2:
        yield from _plot_roc(results, cohort, rows_by_model, f"{prefix}-roc")
    for model, rows in rows_by_model.items():
        if model == results.primary_model:
            continue
        name = f"{prefix}-{'frozen' if model in summary.models else 'adapted'}"
        if summary.horizons:
            yield survival_figures.plot_risk_groups(results, cohort, model, f"{name}-risk-groups")
        elif summary.classes:
            caption = f"The samples by true and predicted class, for {format_model(model)}."
            yield class_figures.plot_confusion_matrix(
                results, model, f"{name}-confusion", caption, cohort
            )
        else:
            caption = f"Each point is a sample, as {format_model(model)} predicted it."
            yield plot_predicted_vs_observed(
                rows, summary.study.outcome_column, f"{name}-predicted-observed", caption, model
            )


def _plot_roc(
    results: Results, cohort: str, rows_by_model: dict[str, pd.DataFrame], name: str
) -> Iterator[Chart]:
    positive_class = class_figures.get_positive_class(results.summary)
    inputs = [
        (replace(get_model_style(results, model), line_style=line_style), rows, positive_class)
        for (model, rows), line_style in zip(rows_by_model.items(), ("-", ":"), strict=False)
    ]
    if curves := class_figures.compute_styled_curves(inputs, list(results.summary.classes)):
        aucs = {model: results.get_estimate("roc_auc", model, cohort) for model in rows_by_model}
        caption = "Adaptation mainly moves the threshold, so it changes the ranking little."
        yield class_figures.plot_roc(
            curves, aucs, pd.DataFrame(), name, caption if len(curves) > 1 else ""
        )
