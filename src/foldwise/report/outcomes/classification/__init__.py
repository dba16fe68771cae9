"""The parts of the report that are specific to classification."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from foldwise.core.arrays import Array
from foldwise.evaluation.formatting import format_list
from foldwise.evaluation.results.summary import Summary
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Chart, Collapsible, Element
from foldwise.report.formatting import format_model
from foldwise.report.outcomes import feature_plots
from foldwise.report.outcomes.classification import (
    clinical,
    figures,
    methods,
    misclassified,
    performance,
)
from foldwise.report.phrases import DisplayedMetrics, Phrases
from foldwise.report.results import Results
from foldwise.report.style import GREY, SeriesStyle, get_model_style


class ClassificationReport:
    def __init__(self, summary: Summary) -> None:
        self.classes = figures.get_class_order(summary)
        self.metrics = _select_metrics(self.classes)
        self.phrases = _build_phrases(summary)

    def assign_styles(self, results: Results, outcomes: Array) -> tuple[list[SeriesStyle], Array]:
        return figures.assign_class_styles(results.summary, outcomes)

    def plot_distribution(self, results: Results) -> Chart:
        counts = np.array([results.summary.classes[name] for name in self.classes])
        values = [f"{count:,} ({count / counts.sum():.0%})" for count in counts]
        row_height = plots.compute_row_height(len(counts))
        ax = plots.create_row_axes(
            "Samples in each class", "Samples", self.classes, values, row_height=row_height
        )
        plots.draw_bars(
            ax, counts, [style.colour for style in figures.get_class_styles(results.summary)]
        )
        plots.set_bar_axis(ax, int(counts.max()))
        table = pd.DataFrame({"class": self.classes, "samples": counts})
        caption = "The smallest class limits the precision of the estimates."
        return render_chart(ax, "outcome", caption, table)

    def describe_main_metric(self, results: Results) -> list[str]:
        remarks = []
        if len(self.classes) > 2:
            remarks.append("The AUC is the mean over the classes, each against the rest.")
        if "extra_predictions" in results.tables:
            remarks.append(
                "The AUC comes from additional stratified folds, as some folds hold one class."
            )
        return remarks

    def build_performance_elements(self, results: Results) -> Iterator[Element]:
        return performance.build_elements(results, self.classes)

    def summarize_predictions(self, rows: pd.DataFrame) -> str:
        label_counts = rows["predicted"].value_counts()
        text = format_list(
            f"{label_counts[name]:,} ‘{name}’" for name in self.classes if name in label_counts
        )
        return f"{text} ({rows['doubt'].sum():,} ambiguous)"

    def list_flagged_samples(self, rows: pd.DataFrame) -> Iterator[Element]:
        return misclassified.list_flagged_samples(rows, self.classes)

    def build_cohort_elements(
        self, results: Results, cohort: str, rows: pd.DataFrame, stem: str
    ) -> Iterator[Element]:
        caption = "The cohort's samples by true and predicted class."
        if rows["truth"].nunique() > 1:
            yield from self._plot_cohort_roc(results, cohort, rows, f"{stem}-roc")
            caption += " If errors are many despite a good AUC, the threshold does not transfer."
        yield figures.plot_confusion_matrix(
            results, results.primary_model, f"{stem}-confusion", caption, cohort
        )
        if rows["truth"].nunique() > 1 and len(self.classes) == 2:
            calibration_chart = performance.plot_calibration(
                results, rows, f"{stem}-calibration", cohort
            )
            elements = [*clinical.build_elements(results, cohort, f"{stem}-"), calibration_chart]
            yield Collapsible(
                "Operating points, calibration and net benefit in this cohort", elements
            )

    def _plot_cohort_roc(
        self, results: Results, cohort: str, rows: pd.DataFrame, name: str
    ) -> Iterator[Chart]:
        model = format_model(results.primary_model)
        if len(self.classes) == 2:
            cohort_style = replace(get_model_style(results, results.primary_model), label=cohort)
            cv_predictions = figures.get_auc_predictions(results, results.primary_model)
            positive_class = figures.get_positive_class(results.summary)
            series = [
                (cohort_style, rows, positive_class),
                (
                    SeriesStyle("cross-validation", GREY, line_style="-"),
                    cv_predictions,
                    positive_class,
                ),
            ]
            aucs = {
                cohort: results.get_estimate("roc_auc", cohort=cohort),
                "cross-validation": results.get_estimate("roc_auc"),
            }
            caption = f"How {model} ranks this cohort, beside its mean curve over the folds."
        else:
            series = figures.build_one_vs_rest_inputs(results.summary, rows)
            aucs = figures.get_class_aucs(results, self.classes, cohort)
            caption = f"Each class against the rest in this cohort, by {model}."
        if styled_curves := figures.compute_styled_curves(series, self.classes):
            yield figures.plot_roc(
                styled_curves, aucs, clinical.get_operating_points(results, cohort), name, caption
            )

    def plot_feature(
        self, results: Results, label: str, scale: str, values: Array
    ) -> tuple[Axes, str]:
        return feature_plots.plot_by_outcome(self, results, label, scale, values)

    def plot_feature_pair(
        self, results: Results, labels: tuple[str, str], x: Array, y: Array
    ) -> tuple[Axes, str]:
        ax = feature_plots.plot_scatter(
            self, results, labels, x, y, "Decision regions: an illustration"
        )
        styles, codes = feature_plots.get_sample_styles(self, results)
        figures.draw_decision_regions(ax, np.column_stack([x, y]).astype(float), styles, codes)
        caption = (
            "Not the study's model, and not a test: a linear discriminant on the top two features "
            "alone, fitted to the same points shown, with all classes weighted alike."
        )
        return ax, caption

    def describe_fitting(self, results: Results) -> Iterator[str]:
        yield from ()

    def describe_prediction(self, results: Results) -> Iterator[str]:
        return methods.describe_prediction(results.summary)

    def describe_evaluation(self, results: Results) -> Iterator[str]:
        return methods.describe_evaluation(results)


def _select_metrics(classes: list[str]) -> DisplayedMetrics:
    if len(classes) == 2:
        overview_metrics = ["roc_auc", "balanced_accuracy", "sensitivity", "specificity"]
        with_accuracy = [*overview_metrics, "accuracy"]
    else:
        overview_metrics = with_accuracy = ["roc_auc", "balanced_accuracy", "accuracy"]
    return DisplayedMetrics(
        overview=overview_metrics,
        model_comparison=[*with_accuracy, "log_loss"],
        cohort=[*with_accuracy, "conformal_coverage"],
        per_level="roc_auc",
        fallback="accuracy",
    )


def _build_phrases(summary: Summary) -> Phrases:
    classes = list(summary.classes)
    if len(classes) == 2:
        negative, positive = classes
        contrast = f"‘{positive}’ from ‘{negative}’"
        main_metric = "an AUC"
        favoured_class = f"‘{positive}’"
        metric_definitions = (
            f"The AUC is the probability that a sample of ‘{positive}’ scores above one of "
            f"‘{negative}’. Sensitivity is the fraction of the former that were classified "
            "correctly, and specificity of the latter."
        )
        score_interpretation = (
            f"The probability of ‘{positive}’ is 1 / (1 + exp(−score)). Predict ‘{positive}’ where "
            "it is above the threshold."
        )
        rate_definitions = {
            "sensitivity": f"Fraction of ‘{positive}’ classified correctly",
            "specificity": f"Fraction of ‘{negative}’ classified correctly",
        }
    else:
        contrast = f"the {len(classes)} classes"
        main_metric = "a mean AUC"
        favoured_class = "its class"
        metric_definitions = (
            "A class's AUC is the probability that one of its samples scores higher for it than "
            "another sample does. Balanced accuracy is the fraction classified correctly, averaged "
            "over the classes."
        )
        score_interpretation = (
            f"{methods.SOFTMAX_TEXT} Predict the class whose probability, divided by its "
            "threshold, is largest."
        )
        rate_definitions = {}
    ambiguity_definition = (
        f"The flag for an ambiguous prediction: at {summary.fit_settings.confidence:.0%} "
        "confidence, the conformal prediction set is not exactly the predicted class."
    )
    counts = ", ".join(
        f"{summary.classes[name]:,} {name}" for name in figures.get_class_order(summary)
    )
    return Phrases(
        target=summary.study.outcome_column,
        objective=f"distinguish {contrast}",
        main_metric=main_metric,
        metric_definitions=metric_definitions,
        baseline="majority class",
        samples=f"{summary.samples:,} samples ({counts})",
        strata="class",
        covariate_model="ridge logistic regression",
        effect="Cliff's delta",
        trend="the order",
        positive_coefficient=f"favours {favoured_class}",
        output="a probability of each class, the predicted class, and flags for ambiguous "
        "predictions and outliers",
        score_interpretation=score_interpretation,
        glossary={"Doubt": ambiguity_definition},
        rate_definitions=rate_definitions,
    )
