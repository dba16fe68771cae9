"""Create fixed-width figures with precomputed margins, and render them as SVG.

Lengths are in points from the lower left corner. Matplotlib draws only the data. Text and ticks are
written as SVG directly, because the viewer's fonts render them anyway and matplotlib's text layout
would take half of the report's run time.
"""

import io
import re
from collections.abc import Sequence

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import IdentityTransform

from foldwise.report.elements import Chart
from foldwise.report.formatting import format_tick
from foldwise.report.style import FONT_SIZE, GREY, MUTED_COLOUR, TEXT_COLOUR, SeriesStyle
from foldwise.report.text_layout import (
    BoundingBox,
    Label,
    TruncatedText,
    estimate_text_width,
    expand_labels,
    truncate_to_width,
)

FIGURE_WIDTH = 350
_LEGEND_LINE_HEIGHT = 15
_SWATCH_WIDTH = 19
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class _AnnotatedFigure(Figure):
    """A figure with the title, labels and tick marks to overlay on its SVG."""

    def __init__(self, title: str, height: float) -> None:
        super().__init__((FIGURE_WIDTH / 72, height / 72), dpi=72)
        self.title = title
        self.height = height
        self.labels: list[Label] = []
        self.tick_marks = ""


def _get_figure(ax: Axes) -> _AnnotatedFigure:
    assert isinstance(ax.figure, _AnnotatedFigure)
    return ax.figure


def add_text(
    ax: Axes,
    x: float,
    y: float,
    text: str,
    *,
    anchor: str = "start",
    size: float = FONT_SIZE,
    colour: str = TEXT_COLOUR,
    is_bold: bool = False,
    is_vertical: bool = False,
    is_axis_label: bool = False,
) -> None:
    """Add `text` with its `anchor` (`start`, `middle` or `end`) at `x` and its baseline at `y`."""
    if not text:
        return
    figure = _get_figure(ax)
    text_style = (anchor, size, colour, is_bold, is_vertical, is_axis_label)
    figure.labels.append(Label(text, x, figure.height - y, *text_style))


def create_axes(
    title: str,
    x_label: str = "",
    y_label: str = "",
    styles: Sequence[SeriesStyle] = (),
    *,
    height: float = 200,
    left: float = 54,
    right: float = 14,
    top: float = 0,
    bottom: float = 38,
) -> Axes:
    """Create a figure and return its axes.

    From top to bottom it has the title, a legend of `styles`, a margin of `top` points, and axes of
    `height` points.
    """
    legend = _layout_legend(styles)
    legend_line_count = legend[-1][3] + 1 if legend else 0
    figure_height = bottom + height + top + legend_line_count * _LEGEND_LINE_HEIGHT + 30
    figure = _AnnotatedFigure(title, figure_height)
    axes_width = FIGURE_WIDTH - left - right
    ax = figure.add_axes(
        (
            left / FIGURE_WIDTH,
            bottom / figure_height,
            axes_width / FIGURE_WIDTH,
            height / figure_height,
        )
    )
    title = truncate_to_width(title, FIGURE_WIDTH - 4, 13.8)
    add_text(ax, 1, figure_height - 14, title, size=12.5, is_bold=True)
    for style, label, x, line_index in legend:
        y = figure_height - 32 - line_index * _LEGEND_LINE_HEIGHT
        xs = [x, x + _SWATCH_WIDTH - 5] if style.line_style else [x + 9]
        swatch = Line2D(
            xs, [y + 3.5] * len(xs), ms=6.5, transform=IdentityTransform(), **style.line_kwargs
        )
        figure.add_artist(swatch)
        add_text(ax, x + _SWATCH_WIDTH, y, label, size=10.5)
    x_label = truncate_to_width(x_label, FIGURE_WIDTH - 8)
    x_label_centre = min(left + axes_width / 2, FIGURE_WIDTH - 4 - estimate_text_width(x_label) / 2)
    add_text(ax, x_label_centre, 6, x_label, anchor="middle", is_axis_label=True)
    y_label = truncate_to_width(y_label, height + 20)
    add_text(
        ax, 11, bottom + height / 2, y_label, anchor="middle", is_vertical=True, is_axis_label=True
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6 if axes_width > 260 else 4, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: format_tick(value))
        axis.set_visible(False)  # `_draw_ticks` replaces the axis
    return ax


def _layout_legend(styles: Sequence[SeriesStyle]) -> list[tuple[SeriesStyle, str, float, int]]:
    """Return the style, truncated label, x offset and line index of each legend entry."""
    entries, x, line_index = [], 2.0, 0
    for style in styles:
        label = truncate_to_width(style.label, FIGURE_WIDTH - _SWATCH_WIDTH - 12, 10.5)
        width = _SWATCH_WIDTH + estimate_text_width(label, 10.5)
        if x + width > FIGURE_WIDTH:
            x, line_index = 2.0, line_index + 1
        entries.append((style, label, x, line_index))
        x += width + 9
    return entries


def _get_visible_ticks(axis: Axis) -> list[tuple[float, str]]:
    """Return the position, as a fraction of `axis`, and the label of each visible tick."""
    start, end = axis.get_view_interval()
    formatter = axis.get_major_formatter()
    ticks = [
        ((value - start) / (end - start), formatter(value)) for value in axis.get_majorticklocs()
    ]
    return [(fraction, text) for fraction, text in ticks if -1e-9 <= fraction <= 1 + 1e-9]


def _draw_ticks(ax: Axes) -> None:
    figure, box, path_commands = _get_figure(ax), ax.bbox, []
    for fraction, label in _get_visible_ticks(ax.xaxis):
        x = box.x0 + fraction * box.width
        path_commands.append(f"M{x:.2f} {figure.height - box.y0:.2f}v3")
        add_text(ax, x, box.y0 - 14, label, anchor="middle", size=10, colour=MUTED_COLOUR)
    for fraction, label in _get_visible_ticks(ax.yaxis):
        y = box.y0 + fraction * box.height
        path_commands.append(f"M{box.x0:.2f} {figure.height - y:.2f}h-3")
        add_text(ax, box.x0 - 6.5, y - 3.6, label, anchor="end", size=10, colour=MUTED_COLOUR)
    figure.tick_marks = f'<path d="{"".join(path_commands)}" stroke="{GREY}" stroke-width="0.8"/>'


def render_chart(ax: Axes, name: str, caption: str, table: pd.DataFrame) -> Chart:
    """Render the figure of `ax` as SVG that is valid both standalone and inline."""
    figure, buffer = _get_figure(ax), io.StringIO()
    if ax.axison:
        _draw_ticks(ax)
    matplotlib.rcParams["svg.hashsalt"] = name  # makes SVG element IDs unique per chart
    FigureCanvasSVG(figure).print_svg(buffer, metadata=_NO_METADATA)
    svg_body = "<svg" + buffer.getvalue().partition("<svg")[2].rpartition("</svg>")[0]
    svg_body = re.sub(r'<g id="[^"]*"', "<g", svg_body)
    svg_body = re.sub(r"<(?:path|use) [^>]*>", _truncate_decimals, svg_body)
    svg_body = re.sub(r"\n +<", "\n<", svg_body)
    svg_body += figure.tick_marks
    svg = _append_labels(svg_body, figure.labels)
    if not any(isinstance(label.text, TruncatedText) for label in figure.labels):
        return Chart(name, figure.title, caption, svg, table, svg, FIGURE_WIDTH)
    labels, bounds = expand_labels(figure.labels, BoundingBox(0, 0, FIGURE_WIDTH, figure.height))
    export_svg = _append_labels(_resize_canvas(svg_body, bounds), labels)
    return Chart(name, figure.title, caption, svg, table, export_svg, bounds.right - bounds.left)


def _append_labels(svg_body: str, labels: Sequence[Label]) -> str:
    texts = "\n".join(label.svg for label in labels)
    return f'{svg_body}<g font-family="Arial, Helvetica, sans-serif">\n{texts}\n</g>\n</svg>\n'


def _resize_canvas(svg_body: str, bounds: BoundingBox) -> str:
    """Return `svg_body` with its view box enlarged to `bounds` and a white background."""
    x, y = f"{bounds.left:.1f}", f"{bounds.top:.1f}"
    width, height = f"{bounds.right - bounds.left:.1f}", f"{bounds.bottom - bounds.top:.1f}"
    root, _, content = svg_body.partition(">")
    size = f'width="{width}pt" height="{height}pt" viewBox="{x} {y} {width} {height}"'
    root = re.sub(r'width="[^"]*" height="[^"]*" viewBox="[^"]*"', size, root)
    return f'{root}><rect x="{x}" y="{y}" width="{width}" height="{height}" fill="white"/>{content}'


def _truncate_decimals(tag: re.Match[str]) -> str:
    return re.sub(r"(?<=\.\d\d)\d+", "", tag[0])
