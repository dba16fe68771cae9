"""The parts of the report that are specific to regression."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from foldwise.core.arrays import Array
from foldwise.evaluation.formatting import format_estimate, format_significant
from foldwise.evaluation.results.summary import Summary
from foldwise.report import plots
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, ReportOnly, Table
from foldwise.report.formatting import add_subtitle, format_first_repeat_clause, format_model
from foldwise.report.outcomes import feature_plots
from foldwise.report.phrases import DisplayedMetrics, Phrases
from foldwise.report.results import Results, filter_rows
from foldwise.report.style import ACCENT_COLOUR, GREY, SeriesStyle, build_point_styles

_QUARTILE_COLOURS = ("#e3c64f", "#5ab48a", "#31789b", "#40246b")
_POINT_STYLE = SeriesStyle("", ACCENT_COLOUR, "o")
_LARGEST_ERROR_COUNT = 10


class RegressionReport:
    def __init__(self, summary: Summary) -> None:
        self.outcome_column = summary.study.outcome_column
        self.confidence = summary.fit_settings.confidence
        overview_metrics = ["r2", "rmse", "mae"]
        self.metrics = DisplayedMetrics(
            overview=overview_metrics,
            model_comparison=overview_metrics,
            cohort=[*overview_metrics, "conformal_coverage"],
            per_level="mae",  # R² would depend on the variance within the level
            fallback="mae",
        )
        self.phrases = Phrases(
            target=self.outcome_column,
            objective=f"predict {self.outcome_column}",
            main_metric="an R²",
            metric_definitions="R² is the fraction of the outcome's variance that the predictions "
            "explain. The mean absolute error (MAE) and root mean squared error (RMSE) are in the "
            "outcome's units.",
            baseline="mean",
            samples=f"{summary.samples:,} samples",
            strata="quantiles of the outcome",
            covariate_model="ridge regression",
            effect="Spearman's correlation",
            trend="the outcome",
            positive_coefficient=f"raises the predicted {self.outcome_column}",
            output=f"the predicted {self.outcome_column}, an interval around it, and a flag for "
            "outliers",
            score_interpretation="The score is the prediction.",
            glossary={
                "Prediction interval": "The range in which one sample's true value should lie, for "
                f"{self.confidence:.0%} of samples."
            },
            rate_definitions={},
        )

    def assign_styles(self, results: Results, outcomes: Array) -> tuple[list[SeriesStyle], Array]:
        study_outcomes = results.get_table("samples")["outcome"].to_numpy()
        upper_edges = np.unique(np.quantile(study_outcomes, [0.25, 0.5, 0.75, 1], method="lower"))
        labels = [f"up to {format_significant(edge)}" for edge in upper_edges]
        codes = upper_edges[:-1].searchsorted(outcomes)
        return build_point_styles(labels, _QUARTILE_COLOURS), codes

    def plot_distribution(self, results: Results) -> Chart:
        ax = create_axes("The outcome", self.outcome_column, "Samples")
        table = plots.draw_histogram(ax, results.get_table("samples")["outcome"].to_numpy())
        return render_chart(ax, "outcome", "Expect poor predictions where samples are few.", table)

    def describe_main_metric(self, results: Results) -> list[str]:
        return []

    def build_performance_elements(self, results: Results) -> Iterator[Element]:
        predictions = results.test_predictions
        repeat_clause = format_first_repeat_clause(results.summary)
        rows = filter_rows(predictions, repeat=1)
        rows = rows.assign(residual=rows["truth"] - rows["predicted"])
        model = format_model(results.primary_model)
        caption = f"Each point is a held-out sample, as {model} predicted it{repeat_clause}."
        yield plot_predicted_vs_observed(rows, self.outcome_column, "predicted-observed", caption)
        yield self._plot_residuals(rows)
        half_width = np.median(predictions["upper"] - predictions["predicted"])
        if np.isfinite(half_width):
            yield (
                f"The {self.confidence:.0%} prediction intervals typically reach "
                f"{format_significant(half_width)} to either side. Their coverage on held-out "
                f"samples is {format_estimate(results.get_estimate('conformal_coverage'))}."
            )
        yield ReportOnly(_list_largest_test_errors)

    def _plot_residuals(self, rows: pd.DataFrame) -> Chart:
        ax = create_axes(
            "Residuals", f"Predicted {self.outcome_column}", "Observed − predicted", height=230
        )
        ax.axhline(0, color=GREY, ls="--", lw=1)
        plots.draw_points(
            ax, rows["predicted"].to_numpy(), rows["residual"].to_numpy(), [_POINT_STYLE]
        )
        caption = (
            "A bend means a bias in part of the range. A funnel means that prediction intervals, "
            "which have one width, are too wide at one end and too narrow at the "
            f"other.{plots.describe_subsampling(len(rows))}"
        )
        return render_chart(ax, "residuals", caption, rows[["sample", "predicted", "residual"]])

    def summarize_predictions(self, rows: pd.DataFrame) -> str:
        return f"a median of {format_significant(rows['predicted'].median())}"

    def list_flagged_samples(self, rows: pd.DataFrame) -> Iterator[Element]:
        tables = []
        if not (labelled := rows[rows["truth"].notna()]).empty:
            tables.append(
                _build_largest_error_table(
                    labelled, "The cohort's samples with the largest absolute residuals."
                )
            )
        if not (outliers := rows[rows["outlier"]]).empty:
            table_rows = [
                [row.sample, _build_value_cell(row.predicted)] for row in outliers.itertuples()
            ]
            caption = (
                "They are outside the training distribution, so their predictions are unreliable."
            )
            tables.append(Table("Outliers", caption, ["Sample", "Predicted"], table_rows))
        if tables:
            yield Collapsible("Samples to check", tables)

    def build_cohort_elements(
        self, results: Results, cohort: str, rows: pd.DataFrame, stem: str
    ) -> Iterator[Element]:
        model = format_model(results.primary_model)
        caption = f"Each point is a sample of the cohort, as {model} predicted it."
        yield plot_predicted_vs_observed(
            rows, self.outcome_column, f"{stem}-predicted-observed", caption
        )

    def plot_feature(
        self, results: Results, label: str, scale: str, values: Array
    ) -> tuple[Axes, str]:
        ax = create_axes(label, self.outcome_column, scale, height=150)
        plots.draw_points(
            ax, results.get_table("samples")["outcome"].to_numpy(), values, [_POINT_STYLE]
        )
        return ax, "Each point is a sample."

    def plot_feature_pair(
        self, results: Results, labels: tuple[str, str], x: Array, y: Array
    ) -> tuple[Axes, str]:
        ax = feature_plots.plot_scatter(self, results, labels, x, y)
        return ax, f"Each point is a sample, coloured by its {self.outcome_column}."

    def describe_fitting(self, results: Results) -> Iterator[str]:
        yield from ()

    def describe_prediction(self, results: Results) -> Iterator[str]:
        yield (
            f"Conformal intervals at {self.confidence:.0%} (Vovk et al. 2005) were set from the "
            "inner predictions, and their coverage measured on the held-out samples."
        )

    def describe_evaluation(self, results: Results) -> Iterator[str]:
        yield from ()


def plot_predicted_vs_observed(
    rows: pd.DataFrame, outcome_column: str, name: str, caption: str, subtitle: str = ""
) -> Chart:
    truth, predicted = rows["truth"].to_numpy(), rows["predicted"].to_numpy()
    title = add_subtitle("Predicted against observed", subtitle)
    ax = create_axes(title, f"Observed {outcome_column}", "Predicted", height=230)
    all_values = np.append(truth, predicted)
    plots.draw_diagonal(ax, all_values.min(), all_values.max())
    plots.draw_points(ax, truth, predicted, [_POINT_STYLE])
    caption += (
        f" Perfect predictions lie on the dashed line.{plots.describe_subsampling(len(rows))}"
    )
    return render_chart(ax, name, caption, rows[["sample", "truth", "predicted"]])


def _list_largest_test_errors(results: Results) -> Iterator[Element]:
    caption = (
        "The largest absolute residuals of "
        f"{format_model(results.primary_model)}{format_first_repeat_clause(results.summary)}. "
        "Check them against your records, but do not drop them because of their errors: that "
        "inflates the estimate."
    )
    table = _build_largest_error_table(
        filter_rows(results.test_predictions, repeat=1), caption, "predictions.tsv"
    )
    yield Collapsible("The samples with the largest errors", [table])


def _build_largest_error_table(rows: pd.DataFrame, caption: str, source_file: str = "") -> Table:
    rows = rows.assign(residual=rows["truth"].astype(float) - rows["predicted"])
    largest = rows.loc[rows["residual"].abs().nlargest(_LARGEST_ERROR_COUNT).index]
    table_rows = [
        [row.sample, *map(_build_value_cell, (row.truth, row.predicted, row.residual))]
        for row in largest.itertuples()
    ]
    header = ["Sample", "Observed", "Predicted", "Residual"]
    return Table("The largest errors", caption, header, table_rows, source_file)


def _build_value_cell(value: float) -> Cell:
    return Cell(format_significant(value, 4, keep_zeros=True), value)
