"""Cross-validated classification performance: ranking, predicted labels and probabilities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.config.names import BASELINE
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.formatting import format_estimate
from foldwise.report import comparisons, plots
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, Heading, ReportOnly, Table
from foldwise.report.formatting import (
    build_count_cell,
    build_estimate_cell,
    build_file_stem,
    format_first_repeat_clause,
    format_metric_title,
    format_model,
)
from foldwise.report.outcomes.classification import clinical, curves, figures, misclassified
from foldwise.report.results import Results, filter_rows
from foldwise.report.style import ACCENT_COLOUR, TEXT_COLOUR, SeriesStyle, get_model_style

_EXTRA_METRICS = ["average_precision", "precision", "f1", "mcc", "brier", "misclassification_rate"]


def build_elements(results: Results, classes: list[str]) -> Iterator[Element]:
    primary_model = results.primary_model
    yield from _plot_ranking_curves(results, classes)
    caption = "Lower is better for the last two. Precision depends on how common a class is."
    models = [*results.major_models, BASELINE]
    extra_table = comparisons.build_model_table(
        results, "Additional metrics", caption, models, _EXTRA_METRICS
    )
    yield Collapsible("Precision, F1, Brier score and more", [extra_table])

    yield Heading("Predicted labels and probabilities")
    yield f"The figures and tables here are of {format_model(primary_model)}."
    caption = "Samples by true and predicted class, shaded by their fraction of the row."
    if results.summary.repeats > 1:
        caption += " Counts are means over the repeats."
    yield figures.plot_confusion_matrix(results, primary_model, "confusion", caption)
    yield plot_calibration(results, results.test_predictions, "calibration")
    confidence_charts = [_plot_probabilities(results, classes), _plot_accuracy_vs_coverage(results)]
    yield Collapsible("Prediction confidence", confidence_charts)
    if other_models := [name for name in results.major_models if name != primary_model]:
        matrices = [
            figures.plot_confusion_matrix(
                results, name, build_file_stem("confusion", number, name), ""
            )
            for number, name in enumerate(other_models, 1)
        ]
        yield Collapsible("The other models' confusion matrices", matrices)
    yield _build_per_class_table(results, classes)
    yield ReportOnly(
        lambda identified: misclassified.list_misclassified_samples(identified, classes)
    )
    if "operating_points" in results.tables:
        yield Heading("Operating points and net benefit")
        yield from clinical.build_elements(results)


def _plot_ranking_curves(results: Results, classes: list[str]) -> Iterator[Chart]:
    predictions = figures.get_auc_predictions(results, results.primary_model)
    precision_caption = "Precision at each recall, averaged over the folds."
    if len(classes) == 2:
        positive_class = figures.get_positive_class(results.summary)
        curve_inputs = [
            (
                get_model_style(results, model),
                figures.get_auc_predictions(results, model),
                positive_class,
            )
            for model in results.major_models
            if not results.summary.get_model_id(model).is_signature
        ]
        aucs = {model: results.get_estimate("roc_auc", model) for model in results.major_models}
        subject = f"The positive class is ‘{positive_class}’."
        chance_level = (predictions["truth"] == positive_class).mean()
        precision_caption += " The dashed line is the prevalence of the positive class."
    else:
        curve_inputs = figures.build_one_vs_rest_inputs(results.summary, predictions)
        aucs = figures.get_class_aucs(results, classes)
        subject = f"Each class against the rest, by {format_model(results.primary_model)}."
        chance_level = None
    roc_caption = (
        f"{subject} The nearer the top left corner, the better; the diagonal is chance. Each fold "
        "has its own curve, and these are their means. Equal curves hide one another."
    )
    if styled_curves := figures.compute_styled_curves(curve_inputs, classes):
        yield figures.plot_roc(
            styled_curves, aucs, clinical.get_operating_points(results), "roc", roc_caption
        )
        yield figures.plot_precision_recall(styled_curves, precision_caption, chance_level)


def plot_calibration(
    results: Results, rows: pd.DataFrame, name: str, cohort: str = CV, model: str = ""
) -> Chart:
    """Plot the calibration curve of the predictions in `rows`, by `model` or the primary model."""
    classes = list(results.summary.classes)
    if len(classes) == 2:
        positive_class = figures.get_positive_class(results.summary)
        probabilities = rows[f"p_{positive_class}"].to_numpy()
        is_observed = rows["truth"] == positive_class
        axis_labels = (
            f"Predicted probability of {positive_class}",
            f"Observed fraction of {positive_class}",
        )
    else:
        probabilities = misclassified.get_class_probability(rows, "predicted", classes)
        is_observed = rows["truth"] == rows["predicted"]
        axis_labels = "Probability of the predicted class", "Fraction correct"
    # Repeats predict the same samples, so the bin count depends on distinct samples.
    sample_count = rows["sample"].nunique()
    table = curves.compute_calibration_curve(
        probabilities, is_observed.to_numpy(), int(np.clip(sample_count // 15, 3, 10))
    )
    ax = plots.create_unit_axes("Calibration", *axis_labels)
    plots.draw_diagonal(ax)
    ax.plot(
        table["predicted"], table["observed"], color=ACCENT_COLOUR, marker="o", ms=7, clip_on=False
    )
    caption = (
        "Calibrated probabilities lie on the diagonal. Each point is a bin of about "
        f"{format_count(round(sample_count / len(table)), 'sample')}, so expect some scatter."
    )
    if results.has_metric("calibration_slope", cohort):
        slope, intercept = (
            format_estimate(results.get_estimate(f"calibration_{part}", model, cohort))
            for part in ("slope", "intercept")
        )
        caption += (
            f" The slope is {slope}; below 1, probabilities are too extreme. The intercept is "
            f"{intercept}; below 0, they are too high."
        )
    return render_chart(ax, name, caption, table)


def _plot_probabilities(results: Results, classes: list[str]) -> Chart:
    rows = filter_rows(results.test_predictions, repeat=1)
    if len(classes) == 2:
        positive_class = figures.get_positive_class(results.summary)
        probabilities = rows[f"p_{positive_class}"].to_numpy()
        x_label = f"Probability of {positive_class}"
    else:
        probabilities = misclassified.get_class_probability(rows, "truth", classes)
        x_label = "Probability of the true class"
    styles, codes = figures.assign_class_styles(results.summary, rows["truth"].to_numpy())
    ax = plots.plot_strips("Probabilities by true class", x_label, probabilities, styles, codes)
    ax.set_xlim(-0.03, 1.03)
    caption = (
        f"Each point is a held-out sample{format_first_repeat_clause(results.summary)}; boxes span "
        f"the quartiles, with the median.{plots.describe_subsampling(len(rows))}"
    )
    return render_chart(
        ax, "probabilities", caption, rows[["sample", "truth"]].assign(probability=probabilities)
    )


def _plot_accuracy_vs_coverage(results: Results) -> Chart:
    rows = results.get_table("selective", model=results.primary_model)
    unambiguous_fraction = results.get_estimate("share_called").estimate
    accuracy = results.get_estimate("accuracy_when_called").estimate
    model_style = get_model_style(results, results.primary_model)
    baseline_style = get_model_style(results, BASELINE)
    unambiguous_style = SeriesStyle("no doubt flag", TEXT_COLOUR, "D")
    styles = [model_style, baseline_style]
    if unambiguous_fraction:
        styles.append(unambiguous_style)
    ax = create_axes(
        "Accuracy with abstention", "Fraction of samples classified", "Accuracy", styles
    )
    ax.plot(
        rows["share_called"], rows["accuracy"], ms=4, **replace(model_style, marker="o").line_kwargs
    )
    ax.axhline(results.get_estimate("accuracy", BASELINE).estimate, **baseline_style.line_kwargs)
    caption = (
        "Accuracy as the least confident predictions are withheld. At "
        f"{results.summary.fit_settings.confidence:.0%} confidence, "
    )
    if unambiguous_fraction:
        ax.plot(unambiguous_fraction, accuracy, ms=7, **unambiguous_style.line_kwargs)
        caption += (
            f"{unambiguous_fraction:.0%} of samples carry no `doubt` flag, and {accuracy:.0%} of "
            "those are correct."
        )
    else:
        caption += "every sample carries the `doubt` flag."
    ax.set(xlim=(0, 1.03), ylim=(max(ax.get_ylim()[0] - 0.03, -0.02), 1.03))
    return render_chart(ax, "selective", caption, rows[["share_called", "accuracy"]])


def _build_per_class_table(results: Results, classes: list[str]) -> Table:
    metrics = ["sensitivity", "specificity", "precision", "conformal_coverage"]
    if len(classes) > 2:
        metrics.insert(0, "roc_auc")
    class_counts = results.test_predictions.drop_duplicates("sample")["truth"].value_counts()
    rows = [
        [Cell(style.label, colour=style.colour), build_count_cell(class_counts.get(style.label, 0))]
        + [
            build_estimate_cell(results.get_estimate(f"{metric}:{style.label}"))
            for metric in metrics
        ]
        for style in figures.get_class_styles(results.summary)
    ]
    caption = (
        "Each class against the rest. Conformal coverage is how often the prediction set contained "
        f"the class; its target is {results.summary.fit_settings.confidence:.0%}."
    )
    header = ["Class", "Samples tested", *map(format_metric_title, metrics)]
    return Table("Class by class", caption, header, rows, "metrics.tsv")
