"""Plots of feature values coloured by outcome, for any outcome type."""

from matplotlib.axes import Axes

from foldwise.core.arrays import Array
from foldwise.report import plots
from foldwise.report.canvas import create_axes
from foldwise.report.outcomes.protocol import OutcomeReport
from foldwise.report.results import Results
from foldwise.report.style import SeriesStyle


def get_sample_styles(outcome: OutcomeReport, results: Results) -> tuple[list[SeriesStyle], Array]:
    """Return the outcome's point styles, and the index of each sample's style."""
    return outcome.assign_styles(results, results.get_table("samples")["outcome"].to_numpy())


def plot_by_outcome(
    outcome: OutcomeReport, results: Results, label: str, scale: str, values: Array
) -> tuple[Axes, str]:
    ax = plots.plot_strips(label, scale, values, *get_sample_styles(outcome, results))
    return ax, "Boxes span the quartiles, with the median."


def plot_scatter(
    outcome: OutcomeReport,
    results: Results,
    labels: tuple[str, str],
    x: Array,
    y: Array,
    title: str = "The top two features",
) -> Axes:
    styles, codes = get_sample_styles(outcome, results)
    ax = create_axes(title, *labels, styles, height=260)
    plots.draw_points(ax, x, y, styles, codes)
    return ax
