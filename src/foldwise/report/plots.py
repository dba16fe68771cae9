"""Plot types and drawing helpers used by several sections."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from foldwise.config.tasks import format_metric_name
from foldwise.core.arrays import Array
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.formatting import format_score
from foldwise.report.canvas import FIGURE_WIDTH, add_text, create_axes
from foldwise.report.formatting import format_metric_title
from foldwise.report.style import (
    ACCENT_COLOUR,
    GREY,
    LIGHT_GREY,
    MUTED_COLOUR,
    TEXT_COLOUR,
    SeriesStyle,
)
from foldwise.report.text_layout import TruncatedText, estimate_text_width, truncate_to_width

MAX_POINTS = 1000
_LABEL_FONT_SIZE = 10.5


def subsample_indices(count: int, max_count: int = MAX_POINTS) -> Array:
    """Return at most `max_count` evenly spaced indices below `count`, to bound a figure's size."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def describe_subsampling(sample_count: int, max_count: int = MAX_POINTS) -> str:
    """Return a caption suffix if `subsample_indices` omits samples, otherwise an empty string."""
    if sample_count <= max_count:
        return ""
    return f" {max_count:,} of the {sample_count:,} samples are drawn."


def create_unit_axes(
    title: str, x_label: str, y_label: str, styles: Sequence[SeriesStyle] = ()
) -> Axes:
    """Return axes that span 0 to 1 in x and y."""
    ax = create_axes(title, x_label, y_label, styles, height=230)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(FixedLocator([0, 0.25, 0.5, 0.75, 1]))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def draw_diagonal(ax: Axes, low: float = 0, high: float = 1) -> None:
    ax.plot([low, high], [low, high], color=GREY, ls="--", lw=1, zorder=1)


def create_row_axes(
    title: str,
    x_label: str,
    labels: Sequence[str],
    values: Sequence[str] = (),
    styles: Sequence[SeriesStyle] = (),
    *,
    row_height: float = 22,
    value_heading: str = "",
    **margins: float,
) -> Axes:
    """Return axes with row k at y = k, `labels[k]` on its left and `values[k]` on its right."""
    right = max((estimate_text_width(value, _LABEL_FONT_SIZE) for value in values), default=2) + 12
    labels = [
        truncate_to_width(label, min(165, FIGURE_WIDTH - right - 130), _LABEL_FONT_SIZE)
        for label in labels
    ]
    left = max(14, *(estimate_text_width(label, _LABEL_FONT_SIZE) + 9 for label in labels))
    margins = {"left": left, "right": right, "top": 10 if value_heading else 0} | margins
    ax = create_axes(title, x_label, "", styles, height=row_height * len(labels), **margins)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.yaxis.set_major_locator(NullLocator())
    ax.spines["left"].set_visible(False)
    baselines = ax.bbox.y1 - row_height * (np.arange(len(labels)) + 0.5) - 3.5
    for y, label in zip(baselines, labels, strict=True):
        add_text(ax, left - 7, y, label, anchor="end", size=_LABEL_FONT_SIZE)
    for y, value in zip(baselines, values, strict=False):
        add_text(
            ax, FIGURE_WIDTH - 2, y, value, anchor="end", size=_LABEL_FONT_SIZE, colour=MUTED_COLOUR
        )
    add_text(
        ax,
        FIGURE_WIDTH - 2,
        ax.bbox.y1 + 4,
        value_heading,
        anchor="end",
        size=10,
        colour=MUTED_COLOUR,
    )
    return ax


def draw_rectangles(
    ax: Axes,
    x: tuple[ArrayLike, ArrayLike],
    y: tuple[ArrayLike, ArrayLike],
    colours: Any,
    lw: float = 0,
    **artist_kwargs: Any,
) -> None:
    """Draw rectangles as one artist; `x` and `y` each hold the lower and upper edges."""
    x0, x1, y0, y1 = (edge.ravel() for edge in np.broadcast_arrays(*x, *y))
    corners = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]).transpose(2, 0, 1)
    ax.add_collection(PolyCollection(list(corners), facecolors=colours, lw=lw, **artist_kwargs))
    ax.autoscale_view()


def draw_bars(ax: Axes, lengths: Array, colours: Any, starts: Array | float = 0) -> None:
    y = np.arange(len(lengths))
    draw_rectangles(ax, (starts, starts + lengths), (y - 0.33, y + 0.33), colours)


def set_bar_axis(ax: Axes, max_value: float, integer_ticks: bool = True) -> None:
    """Set the x axis to span zero to `max_value`."""
    ax.set_xlim(0, 1.02 * max_value if max_value else 1)
    ax.xaxis.set_major_locator(MaxNLocator(3, integer=integer_ticks, steps=[1, 2, 5, 10]))


def plot_intervals(
    title: str,
    metric: str,
    rows: Sequence[tuple[SeriesStyle, Estimate]],
    reference: float | None,
    signed: bool = False,
) -> Axes:
    """Return a forest plot of estimates and their intervals, with a dashed line at `reference`."""
    values = [format_score(estimate.estimate, metric, signed) for _, estimate in rows]
    metric_label = (
        f"Difference in {format_metric_name(metric)}" if signed else format_metric_title(metric)
    )
    labels = [style.label for style, _ in rows]
    ax = create_row_axes(
        title,
        f"{metric_label}, with 95% CI",
        labels,
        values,
        row_height=26 if len(rows) < 9 else 19,
    )
    bounds = np.array([[estimate.lower, estimate.estimate, estimate.upper] for _, estimate in rows])
    colours, y = [style.colour for style, _ in rows], np.arange(len(rows))
    ax.hlines(y, 0, 1, LIGHT_GREY, lw=0.7, transform=ax.get_yaxis_transform(), zorder=0)
    if reference is not None:
        ax.axvline(reference, color=GREY, ls="--", lw=1, zorder=1)
    ax.hlines(y, bounds[:, 0], bounds[:, 2], colours, lw=2)
    ax.scatter(bounds[:, 1], y, 48, colours, edgecolors="white", linewidths=0.8, zorder=3)
    return ax


def tabulate_intervals(
    label_column: str, rows: Sequence[tuple[SeriesStyle, Estimate]]
) -> pd.DataFrame:
    records = [
        (style.label, estimate.estimate, estimate.lower, estimate.upper) for style, estimate in rows
    ]
    return pd.DataFrame(records, columns=[label_column, "estimate", "lower", "upper"])


def to_swatches(styles: Sequence[SeriesStyle]) -> list[SeriesStyle]:
    """Return `styles` with square markers, for the legend of a bar chart."""
    return [SeriesStyle(style.label, style.colour, "s") for style in styles]


def compute_row_height(row_count: int) -> float:
    """Return the height of a row in points; fewer than five rows fill the height of five."""
    return max(20, 100 / row_count)


def draw_points(
    ax: Axes, x: Array, y: Array, styles: Sequence[SeriesStyle], codes: Array | None = None
) -> None:
    """Draw a subsample of the points, point i in the style `styles[codes[i]]`."""
    drawn_indices = subsample_indices(len(x))
    if codes is None:
        codes = np.zeros(len(x), int)
    marker_size = 3.0
    if len(x) < 150:
        marker_size = 5.5
    elif len(x) < 600:
        marker_size = 4
    for code, style in enumerate(styles):
        indices = drawn_indices[codes[drawn_indices] == code]
        ax.plot(x[indices], y[indices], ms=marker_size, alpha=0.75, **style.line_kwargs)


def plot_strips(
    title: str, x_label: str, x: Array, styles: Sequence[SeriesStyle], codes: Array
) -> Axes:
    """Return a strip plot of `x` with one row per style, over its quartile box and median."""
    ax = create_row_axes(
        title,
        x_label,
        [style.label for style in styles],
        row_height=compute_row_height(len(styles)),
    )
    x, codes = x[~np.isnan(x)], codes[~np.isnan(x)]
    jitter = np.random.default_rng(0).uniform(-0.27, 0.27, len(x))
    y = np.unique(codes)
    low, median, high = np.transpose([np.quantile(x[codes == k], [0.25, 0.5, 0.75]) for k in y])
    draw_rectangles(ax, (low, high), (y - 0.38, y + 0.38), LIGHT_GREY)
    draw_points(ax, x, codes + jitter, styles, codes)
    ax.vlines(median, y - 0.38, y + 0.38, TEXT_COLOUR, lw=1.6, zorder=3)
    return ax


def draw_histogram(ax: Axes, values: Array, colour: str = ACCENT_COLOUR) -> pd.DataFrame:
    """Draw a histogram of the finite `values`, and return its bin edges and counts.

    Values that differ only by rounding error fall into one bin.
    """
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    bin_count = int(np.clip(np.sqrt(len(values)) * 1.5, 5, 30))
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        margin = 0.05 * abs(high) or 0.5
        low, high, bin_count = low - margin, high + margin, 5  # odd, so that no edge divides a tie
    counts, edges = np.histogram(values, bin_count, range=(low, high))
    draw_rectangles(ax, (edges[:-1], edges[1:]), (0, counts), colour, edgecolors="white", lw=0.6)
    ax.set_ylim(0, 1.05 * counts.max())
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    return pd.DataFrame({"from": edges[:-1], "to": edges[1:], "count": counts})


def plot_matrix(
    title: str,
    axis_labels: tuple[str, str],
    labels: tuple[Sequence[str], Sequence[str]],
    intensities: Array,
    texts: Sequence[Sequence[str]],
) -> Axes:
    """Return an annotated heatmap of `intensities`, which range from 0 to 1.

    `axis_labels` and `labels` are pairs: first for the columns, then for the rows.
    """
    column_labels, row_labels = (
        [truncate_to_width(label, 110, 10) for label in names] for names in labels
    )
    left = max(estimate_text_width(label, 10) for label in row_labels) + 26
    cell_width = (FIGURE_WIDTH - left - 4) / len(column_labels)
    max_label_width = max(estimate_text_width(label, 10) for label in column_labels)
    is_vertical = max_label_width > cell_width - 4 or any(
        isinstance(label, TruncatedText) for label in column_labels
    )
    label_step = int(np.ceil(12 / cell_width))  # skip labels if columns are narrow
    max_row_height = min(230 / len(row_labels), 90) if len(row_labels) < 14 else 17
    row_height = min(max(cell_width, 12), max_row_height)
    bottom = 28 + (max_label_width if is_vertical else 10)
    height = max(row_height * len(row_labels), 60)
    ax = create_axes(title, *axis_labels, height=height, left=left, right=4, bottom=bottom)
    ax.set(xlim=(0, len(column_labels)), ylim=(len(row_labels), 0))
    ax.set_axis_off()
    y, x = np.indices(intensities.shape)
    light, dark = np.array(to_rgb("#f1f4f7")), np.array(to_rgb(ACCENT_COLOUR))
    colours = light + np.nan_to_num(intensities).clip(0, 1).reshape(-1, 1) * (dark - light)
    draw_rectangles(ax, (x, x + 1), (y, y + 1), colours, edgecolors="white", lw=1.2)
    xs = [left + cell_width * (k + 0.5) for k in range(len(column_labels))]
    ys = [bottom + height * (1 - (k + 0.5) / len(row_labels)) - 3.5 for k in range(len(row_labels))]
    for position, label in zip(xs[::label_step], column_labels[::label_step], strict=True):
        if is_vertical:
            add_text(ax, position + 3.5, bottom - 4, label, size=10, anchor="end", is_vertical=True)
        else:
            add_text(ax, position, bottom - 13, label, size=10, anchor="middle")
    for position, label in zip(ys, row_labels, strict=True):
        add_text(ax, left - 5, position, label, size=10, anchor="end")
    font_size = 9.0
    if cell_width > 60:
        font_size = 13
    elif cell_width > 30:
        font_size = 10.5
    for (i, j), intensity in np.ndenumerate(intensities):
        if texts[i][j] and estimate_text_width(texts[i][j], font_size) < cell_width:
            colour = "white" if intensity > 0.58 else TEXT_COLOUR
            add_text(ax, xs[j], ys[i], texts[i][j], size=font_size, anchor="middle", colour=colour)
    return ax
