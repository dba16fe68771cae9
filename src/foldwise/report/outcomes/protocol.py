"""The interface through which sections handle every outcome type alike."""

from collections.abc import Iterator
from typing import Protocol

import pandas as pd
from matplotlib.axes import Axes

from foldwise.core.arrays import Array
from foldwise.report.elements import Chart, Element
from foldwise.report.phrases import DisplayedMetrics, Phrases
from foldwise.report.results import Results
from foldwise.report.style import SeriesStyle


class OutcomeReport(Protocol):
    """The figures, tables and text that depend on the outcome type."""

    metrics: DisplayedMetrics
    phrases: Phrases

    def assign_styles(self, results: Results, outcomes: Array) -> tuple[list[SeriesStyle], Array]:
        """Return the point styles, and the index of the style of each value in `outcomes`."""

    def plot_distribution(self, results: Results) -> Chart:
        """Plot the distribution of the outcome over the study's samples."""

    def describe_main_metric(self, results: Results) -> list[str]:
        """Return sentences on how the main metric was computed, for wherever it is displayed."""

    def build_performance_elements(self, results: Results) -> Iterator[Element]:
        """Yield the figures and tables that follow the model comparison."""

    def summarize_predictions(self, rows: pd.DataFrame) -> str:
        """Return a phrase that summarizes the cohort predictions in `rows`."""

    def list_flagged_samples(self, rows: pd.DataFrame) -> Iterator[Element]:
        """Yield tables, with IDs, of the cohort samples in `rows` that need review."""

    def build_cohort_elements(
        self, results: Results, cohort: str, rows: pd.DataFrame, stem: str
    ) -> Iterator[Element]:
        """Yield figures of the labelled samples of `cohort`; `stem` prefixes their file names."""

    def plot_feature(
        self, results: Results, label: str, scale: str, values: Array
    ) -> tuple[Axes, str]:
        """Plot one feature's `values` against the outcome; return the axes and the caption."""

    def plot_feature_pair(
        self, results: Results, labels: tuple[str, str], x: Array, y: Array
    ) -> tuple[Axes, str]:
        """Plot the samples by the features `x` and `y`; return the axes and the caption."""

    def describe_fitting(self, results: Results) -> Iterator[str]:
        """Yield methods sentences on how the model families were fitted to this outcome type."""

    def describe_prediction(self, results: Results) -> Iterator[str]:
        """Yield methods sentences on how scores were converted to predictions."""

    def describe_evaluation(self, results: Results) -> Iterator[str]:
        """Yield methods sentences on how the metrics were computed."""
