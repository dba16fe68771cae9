"""The sections on performance within the levels of held-out units and of confounders."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldwise.config.tasks import METRICS, format_metric_name
from foldwise.evaluation.conclusion import BEYOND_CONFOUNDERS
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.formatting import format_score
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Element, Table
from foldwise.report.formatting import (
    build_estimate_cell,
    build_file_stem,
    format_metric_title,
    format_model,
)
from foldwise.report.results import Results, filter_rows, get_metric_estimate, get_row_estimate
from foldwise.report.style import ACCENT_COLOUR, SeriesStyle

_VERDICT_LABELS = {
    "unrelated": "Not shown to predict the outcome",
    "related": "Predicts the outcome, but is not shown to explain the result",
    "explains": "Explains most of the result",
    "inseparable": "Cannot be separated from the outcome",
    "not testable": "Not testable with these folds",
}
_SOURCE_LABELS = {"listed": "listed", "technical": "technical", "sheet": "not listed"}


def build_units_section(results: Results) -> Iterator[Element]:
    column = results.summary.study.unit_column
    if not column:
        return
    yield (
        f"Each ‘{column}’ was held out in turn and predicted by models trained on the others. The "
        "variation between them indicates what to expect in a new one."
    )
    yield from _plot_by_level(results, column, "units")
    rows = results.get_table("transfer", model=results.primary_model)
    if not rows.empty:
        yield _plot_transfer_matrix(results, rows, column)


def _plot_by_level(results: Results, column: str, name: str) -> Iterator[Chart]:
    """Plot the primary model's performance in each level of `column`, unless it has too many."""
    level_metrics = results.get_table("metrics", cohort=CV, model=results.primary_model, by=column)
    if level_metrics.empty:
        return
    metric = results.metrics.per_level
    metric_name = format_metric_name(metric)
    caption = (
        f"How {format_model(results.primary_model)} did in each. The dashed line is its overall "
        "result."
    )
    is_undefined = filter_rows(level_metrics, metric=metric)["estimate"].isna()
    has_fallback = (level_metrics["metric"] == results.metrics.fallback).any()
    if is_undefined.mean() > 0.5 and has_fallback:
        metric = results.metrics.fallback
        caption += (
            f" Most levels have no {metric_name}, so this is the {format_metric_name(metric)}."
        )
    elif is_undefined.any():
        caption += " NA marks a level whose outcome varies within no fold."
    metric_rows = filter_rows(level_metrics, metric=metric)
    rows = [
        (SeriesStyle(f"{row.subset} (n = {row.n:,})", ACCENT_COLOUR), get_metric_estimate(row))
        for row in metric_rows.itertuples()
    ]
    ax = plots.plot_intervals(
        f"Performance by {column}", metric, rows, results.get_estimate(metric).estimate
    )
    yield render_chart(
        ax, name, caption, metric_rows[["subset", "n", "metric", "estimate", "lower", "upper"]]
    )


def _plot_transfer_matrix(results: Results, rows: pd.DataFrame, column: str) -> Chart:
    units, metric = results.summary.units, results.task.refit_metric
    matrix = rows.pivot(index="trained", columns="tested", values="value")
    values = matrix.reindex(index=units, columns=units).to_numpy()
    if METRICS[metric].higher_is_better:
        chance = METRICS[metric].chance_level
        intensities = (values - chance) / (1 - chance)
    else:
        intensities = 1 - values / (rows["value"].max() or 1)
    texts = [
        ["" if np.isnan(value) else format_score(value, metric) for value in row] for row in values
    ]
    title = f"{format_metric_title(metric)} from one to another"
    ax = plots.plot_matrix(title, ("Tested on", "Trained on"), (units, units), intensities, texts)
    caption = (
        f"The complete procedure, trained on one ‘{column}’ alone and tested on each other. Darker "
        "is better; an empty cell was not, or could not be, measured."
    )
    return render_chart(ax, "transfer", caption, rows[["trained", "tested", "metric", "value"]])


def build_confounders_section(results: Results) -> Iterator[Element]:
    confounders, summary = results.get_table("confounders"), results.summary
    if confounders.empty:
        return
    yield results.get_conclusion_text(BEYOND_CONFOUNDERS)
    yield (
        "A model can succeed by recognising a batch or a site. The listed confounders are tested, "
        "and so is every technical variable and sheet column that predicts the outcome: how well "
        "does it predict alone, and how well does the model do among samples that are alike in it? "
        "If a column is a consequence of the outcome, that adjustment removes real signal."
    )
    yield _build_confounder_table(results, "Possible confounders", results.primary_model, "")
    if summary.study.covariates:
        yield _build_confounder_table(
            results, "The same, for the omics alone", summary.omics_model, "omics_"
        )
    for number, name in enumerate(confounders["confounder"], 1):
        if name != summary.study.unit_column:
            yield from _plot_by_level(results, name, build_file_stem("within", number, name))


def _build_confounder_table(results: Results, title: str, model: str, prefix: str) -> Table:
    """Return the confounder table of `model`, whose result columns start with `prefix`."""
    confounders, metric = results.get_table("confounders"), results.task.main_metric
    rows: list[list[Cell | str]] = []
    for row in confounders.to_dict("records"):
        column_cell, within_level_cell = (
            build_estimate_cell(get_row_estimate(row, part))
            for part in ("alone", f"{prefix}within")
        )
        rows.append(
            [
                Cell(row["confounder"], detail=_SOURCE_LABELS.get(row["source"], row["variables"])),
                _VERDICT_LABELS[row[f"{prefix}verdict"]],
                column_cell,
                within_level_cell,
            ]
        )
    metric_name = format_metric_name(metric)
    overall = format_score(results.get_estimate(metric, model).estimate)
    caption = (
        f"Chance is {results.task.chance_level:g}, and the overall {metric_name} of "
        f"{format_model(model)} is {overall}."
    )
    if results.summary.groups < results.summary.samples or results.summary.units:
        caption += (
            " A column whose levels are held out whole cannot predict them, by design; its verdict "
            "rests on its association with the outcome."
        )
    header = [
        "Column",
        "Verdict",
        f"{metric_name} of the column alone",
        f"Model's adjusted {metric_name}",
    ]
    return Table(title, caption, header, rows, "tables/confounders.tsv")
