"""The decision curve, of two classes or of an event by a horizon."""

import pandas as pd
from matplotlib.axes import Axes

from foldwise.config.names import COVARIATES
from foldwise.report.canvas import create_axes
from foldwise.report.results import Results, group_rows
from foldwise.report.style import GREY, TEXT_COLOUR, SeriesStyle, get_model_style

NET_BENEFIT_CAPTION = (
    "Net benefit is true positives per sample, minus false positives weighted by the odds of the "
    "threshold probability. The model is useful where its curve lies above ‘treat all’ and ‘treat "
    "none’."
)


def plot_net_benefit(results: Results, title: str, rows: pd.DataFrame) -> tuple[Axes, pd.DataFrame]:
    """Plot one cohort's `rows` of the table `decision_curve`, and return the plotted ones too."""
    curves = group_rows(rows, "model")
    styles = [
        get_model_style(results, model)
        for model in (results.primary_model, COVARIATES)
        if model in curves
    ]
    treat_all = SeriesStyle("treat all", GREY, line_style="--")
    treat_none = SeriesStyle("treat none", TEXT_COLOUR, line_style=":")
    x_label = "Threshold probability"
    ax = create_axes(title, x_label, "Net benefit", [*styles, treat_all, treat_none])
    primary_curve = curves[results.primary_model]
    ax.plot(primary_curve["threshold"], primary_curve["treat_all"], **treat_all.line_kwargs)
    ax.axhline(0, **treat_none.line_kwargs)
    for style in reversed(styles):
        ax.plot(
            curves[style.label]["threshold"],
            curves[style.label]["net_benefit"],
            **style.line_kwargs,
        )
    max_benefit = max(primary_curve["net_benefit"].max(), primary_curve["treat_all"].max(), 0.001)
    ax.set(xlim=(0, 1), ylim=(-0.15 * max_benefit, 1.08 * max_benefit))
    return ax, pd.concat(curves[style.label] for style in styles).drop(columns="cohort")
