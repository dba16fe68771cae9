"""Colours and matplotlib settings for all figures, and the style of each model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import matplotlib

from foldwise.config.adapted_names import get_frozen_name
from foldwise.config.names import BASELINE
from foldwise.report.results import Results

TEXT_COLOUR = "#1d2733"
MUTED_COLOUR = "#56616e"
GREY = "#98a1ab"
LIGHT_GREY = "#e6e9ed"
ACCENT_COLOUR = "#17456e"
FONT_SIZE = 11
# Okabe and Ito's palette, extended. No palette has twelve colour-blind-safe colours, so line styles
# and markers vary too.
_MODEL_COLOURS = (
    "#e69f00",
    "#56b4e9",
    "#009e73",
    "#cc79a7",
    "#d55e00",
    "#882255",
    "#999933",
    "#7b5fd0",
)
CATEGORY_COLOURS = (
    "#332288",
    "#ddaa33",
    "#44aa99",
    "#aa4499",
    "#88ccee",
    "#882255",
    "#117733",
    "#cc6677",
)
"""The palette for categories other than models and outcomes."""
_MARKERS = "o^sDv"
_LINE_STYLES = ("-", "--", ":", "-.")

_RC_PARAMS: dict[Any, object] = {
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.facecolor": "none",
    "axes.titley": 1.0,  # skips matplotlib's slow automatic title layout
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "lines.markeredgewidth": 0,
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's rcParams within the context, ignoring any matplotlibrc."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_RC_PARAMS)
        yield


@dataclass(frozen=True)
class SeriesStyle:
    """The style and legend label of one plotted series."""

    label: str
    colour: str
    marker: str = ""
    line_style: str = ""
    line_width: float = 1.4

    @property
    def line_kwargs(self) -> Any:
        """The style as keyword arguments of a matplotlib line."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "ls": self.line_style,
            "lw": self.line_width,
        }


def get_model_style(results: Results, name: str) -> SeriesStyle:
    """Return the style of the model `name`, which is the same in every figure."""
    if name == BASELINE:
        return SeriesStyle(name, GREY, line_style="--", line_width=1)
    if name in results.summary.study.comparators:
        return SeriesStyle(name, TEXT_COLOUR, line_style="-.", line_width=1)
    if name in results.reference_models:
        return SeriesStyle(name, GREY, line_style=":", line_width=1)
    frozen_name = get_frozen_name(name, results.summary.models)
    if frozen_name != name:
        return replace(get_model_style(results, frozen_name), label=name)
    if name == results.primary_model or name not in results.summary.models:
        return SeriesStyle(name, ACCENT_COLOUR, line_style="-", line_width=2.4)
    other_models = [
        model
        for model in (*results.major_models, *results.minor_models)
        if model != results.primary_model
    ]
    cycle_index, colour_index = divmod(other_models.index(name), len(_MODEL_COLOURS))
    return SeriesStyle(
        name,
        _MODEL_COLOURS[colour_index],
        line_style=_LINE_STYLES[cycle_index % len(_LINE_STYLES)],
        line_width=1.2,
    )


def build_point_styles(labels: Sequence[str], colours: Sequence[str]) -> list[SeriesStyle]:
    return [
        SeriesStyle(label, colours[index % len(colours)], _MARKERS[index % len(_MARKERS)])
        for index, label in enumerate(labels)
    ]
