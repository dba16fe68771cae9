"""Clinical utility of a binary classifier: operating points, predictive values, net benefit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.formatting import format_significant
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, Table
from foldwise.report.formatting import build_estimate_cell
from foldwise.report.outcomes.classification import figures
from foldwise.report.outcomes.decision_curve import NET_BENEFIT_CAPTION, plot_net_benefit
from foldwise.report.results import Results, get_row_estimate, group_rows
from foldwise.report.style import SeriesStyle

_METRIC_LABELS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "PPV",
    "npv": "NPV",
    "positive_lr": "LR+",
    "negative_lr": "LR−",
}
_MAX_ODDS_RATIO = 10
"""Limits the decision curve's x axis: few samples exceed this multiple of the prior odds."""


def get_operating_points(results: Results, cohort: str = CV) -> pd.DataFrame:
    """Return the primary model's operating points in `cohort`."""
    return results.get_table("operating_points", cohort=cohort, model=results.primary_model)


def build_elements(results: Results, cohort: str = CV, prefix: str = "") -> Iterator[Element]:
    """Yield the operating points and decision curve, with file names prefixed by `prefix`."""
    if get_operating_points(results, cohort).empty:
        return
    yield _build_operating_point_table(
        results, cohort, results.primary_model, _build_caption(results, cohort)
    )
    if cohort == CV:
        yield _plot_thresholds(results)
    if not results.get_table("decision_curve", cohort=cohort, model=results.primary_model).empty:
        yield _plot_decision_curve(results, cohort, f"{prefix}decision-curve")
    other_tables = [
        _build_operating_point_table(results, cohort, model, "")
        for model in group_rows(results.get_table("operating_points", cohort=cohort), "model")
        if model != results.primary_model
    ]
    if other_tables and cohort == CV:
        yield Collapsible("The other models' operating points", other_tables)


def _get_prevalence(results: Results) -> float | None:
    return results.summary.study.values.get("prevalence")


def _format_percent(fraction: float) -> str:
    return f"{format_significant(100 * fraction)}%"


def _format_target(row: dict[Any, Any]) -> str:
    return f"{row['target']:.0%} {row['aim']}"


def _build_caption(results: Results, cohort: str) -> str:
    text = "What the final model's thresholds, set in training, achieved in this cohort."
    if cohort == CV:
        text = (
            "Each fold set its thresholds on training samples, and these are the results on its "
            "held-out ones, so they can miss the target. The threshold shown is the final model's."
        )
    text += (
        f" A sample is classified as ‘{figures.get_positive_class(results.summary)}’ above that "
        "probability. PPV and NPV are the fractions of positive and negative predictions that are "
        "correct, among these samples. LR+ and LR− multiply the odds after a positive and a "
        "negative prediction."
    )
    if not _get_prevalence(results):
        text += " For predictive values in another population, set `prevalence`."
    return text


def _build_operating_point_table(results: Results, cohort: str, model: str, caption: str) -> Table:
    columns = dict(_METRIC_LABELS)
    if prevalence := _get_prevalence(results):
        columns["ppv_at_prevalence"] = f"PPV at {_format_percent(prevalence)}"
        columns["npv_at_prevalence"] = f"NPV at {_format_percent(prevalence)}"

    def build_row(name: str, threshold: float, estimates: list[Estimate]) -> list[Cell | str]:
        threshold_cell = Cell(format_significant(threshold, keep_zeros=True), threshold)
        return [name, threshold_cell, *map(build_estimate_cell, estimates)]

    decision_rule_estimates = [results.get_estimate(metric, model, cohort) for metric in columns]
    rows = [
        build_row(
            "The study's rule",
            results.summary.thresholds.get(model, np.nan),
            decision_rule_estimates,
        )
    ]
    operating_points = results.get_table("operating_points", cohort=cohort, model=model)
    for row in operating_points.to_dict("records"):
        estimates = [get_row_estimate(row, metric) for metric in columns]
        rows.append(build_row(_format_target(row), row["threshold"], estimates))
    title = f"Operating points: {model}" if cohort == CV else f"Operating points in {cohort}"
    header = ["Target", "Threshold", *columns.values()]
    return Table(title, caption, header, rows, "tables/operating_points.tsv")


def _plot_thresholds(results: Results) -> Chart:
    rows = get_operating_points(results).sort_values("threshold")
    colours = {style.label: style.colour for style in figures.get_class_styles(results.summary)}
    negative_colour, positive_colour = (colours[name] for name in results.summary.classes)
    styles = [
        SeriesStyle("sensitivity", positive_colour, "^"),
        SeriesStyle("specificity", negative_colour, "o"),
    ]
    ax = plots.create_row_axes(
        "The threshold's trade-off",
        "Held-out rate, with 95% CI",
        [_format_target(row) for row in rows.to_dict("records")],
        [format_significant(threshold, keep_zeros=True) for threshold in rows["threshold"]],
        styles,
        row_height=34,
        value_heading="threshold",
    )
    for style, shift in zip(styles, (-0.14, 0.14), strict=True):
        y = np.arange(len(rows)) + shift
        ax.hlines(
            y, rows[f"{style.label}_lower"], rows[f"{style.label}_upper"], style.colour, lw=1.6
        )
        ax.plot(rows[style.label], y, ms=7, clip_on=False, **style.line_kwargs)
    ax.set_xlim(right=1.02)
    caption = (
        "The table's operating points, by rising threshold: fewer false positives, and more false "
        "negatives. Set `decision` to make one of them the model's decision rule."
    )
    table = rows[["threshold", "specificity", "sensitivity", "aim", "target"]]
    return render_chart(ax, "thresholds", caption, table)


def _plot_decision_curve(results: Results, cohort: str, name: str) -> Chart:
    rows, caption = results.get_table("decision_curve", cohort=cohort), NET_BENEFIT_CAPTION
    ax, table = plot_net_benefit(results, "Decision curve", rows)
    if prevalence := _get_prevalence(results):
        odds = _MAX_ODDS_RATIO * prevalence / (1 - prevalence)
        ax.set_xlim(0, max(odds / (1 + odds), 0.1))
        caption += (
            " Samples and probabilities are adjusted to a prevalence of "
            f"{_format_percent(prevalence)}."
        )
    return render_chart(ax, name, caption, table)
