"""Classification figures used for cross-validation, cohorts and features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from foldwise.core.arrays import Array
from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.formatting import format_score
from foldwise.evaluation.results.summary import Summary
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Chart
from foldwise.report.outcomes.classification import curves
from foldwise.report.outcomes.classification.curves import RATE_GRID, Curves
from foldwise.report.results import Results
from foldwise.report.style import GREY, TEXT_COLOUR, SeriesStyle, build_point_styles

# Paul Tol's palettes.
_CLASS_COLOURS = (
    *("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377"),
    *("#332288", "#ee8866", "#44aa99", "#882255", "#999933", "#555555"),
)
_MESH_SIZE = 60
_OPERATING_POINT_STYLE = SeriesStyle("thresholds set in training", TEXT_COLOUR, "D")

type CurveInput = tuple[SeriesStyle, pd.DataFrame, str]
"""A curve's style, its predictions, and the class to treat as positive."""


def get_class_order(summary: Summary) -> list[str]:
    """Return the classes in the order of `outcome.classes`, if the study sets it."""
    classes = summary.origin["outcome"].get("classes") or summary.classes
    # Only the positive class can have another spelling: that of `outcome.positive`.
    return [name if name in summary.classes else get_positive_class(summary) for name in classes]


def get_positive_class(summary: Summary) -> str:
    return list(summary.classes)[-1]


def get_class_styles(summary: Summary) -> list[SeriesStyle]:
    """Return the class styles in display order. The positive class's colour ignores that order."""
    styles = {
        style.label: style for style in build_point_styles(list(summary.classes), _CLASS_COLOURS)
    }
    return [styles[name] for name in get_class_order(summary)]


def assign_class_styles(summary: Summary, outcomes: Array) -> tuple[list[SeriesStyle], Array]:
    return get_class_styles(summary), pd.Index(get_class_order(summary)).get_indexer(outcomes)


def get_auc_predictions(results: Results, model: str) -> pd.DataFrame:
    """Return the predictions from which the AUC of `model` was computed."""
    has_extra_folds = "extra_predictions" in results.tables
    return results.get_table("extra_predictions" if has_extra_folds else "predictions", model=model)


def build_one_vs_rest_inputs(summary: Summary, predictions: pd.DataFrame) -> list[CurveInput]:
    line_styles = ("-", "--", ":")
    return [
        (
            SeriesStyle(
                style.label, style.colour, line_style=line_styles[index // 4 % 3], line_width=1.7
            ),
            predictions,
            style.label,
        )
        for index, style in enumerate(get_class_styles(summary))
    ]


def compute_styled_curves(
    curve_inputs: Sequence[CurveInput], classes: list[str]
) -> list[tuple[SeriesStyle, Curves]]:
    """Return the style and mean curves of each of `curve_inputs` for which they are defined."""
    styled_curves = [
        (style, curves.compute_mean_curves(rows, classes, label))
        for style, rows, label in curve_inputs
    ]
    return [
        (style, class_curves) for style, class_curves in styled_curves if class_curves is not None
    ]


def get_class_aucs(results: Results, classes: list[str], cohort: str = CV) -> dict[str, Estimate]:
    return {name: results.get_estimate(f"roc_auc:{name}", cohort=cohort) for name in classes}


def plot_roc(
    styled_curves: Sequence[tuple[SeriesStyle, Curves]],
    aucs: Mapping[str, Estimate],
    operating_points: pd.DataFrame,
    name: str,
    caption: str,
) -> Chart:
    """Plot ROC curves and `operating_points`; `aucs` has each curve's reported AUC, by label."""
    styles = [style for style, _ in styled_curves]
    legend = [
        replace(style, label=f"{style.label} (AUC {format_score(aucs[style.label].estimate)})")
        for style in styles
    ]
    if not operating_points.empty:
        legend.append(_OPERATING_POINT_STYLE)
        caption += (
            " Report a sensitivity from the diamonds, which are the operating points: any other "
            "point on a curve has its threshold selected on test data."
        )
    x_label = "False positive rate (1 − specificity)"
    ax = plots.create_unit_axes("ROC curve", x_label, "Sensitivity", legend)
    for style, class_curves in reversed(styled_curves):
        ax.plot(
            np.append(0, RATE_GRID), np.append(0, class_curves.sensitivity), **style.line_kwargs
        )
    if not operating_points.empty:
        marker_kwargs = _OPERATING_POINT_STYLE.line_kwargs | {
            "mec": "white",
            "mew": 0.7,
            "clip_on": False,
        }
        ax.plot(
            1 - operating_points["specificity"],
            operating_points["sensitivity"],
            ms=6.5,
            **marker_kwargs,
        )
    plots.draw_diagonal(ax)
    y_values = [class_curves.sensitivity for _, class_curves in styled_curves]
    table = _tabulate_curves(styles, "false_positive_rate", "sensitivity", y_values)
    return render_chart(ax, name, caption, table)


def plot_precision_recall(
    styled_curves: Sequence[tuple[SeriesStyle, Curves]], caption: str, chance_level: float | None
) -> Chart:
    styles = [style for style, _ in styled_curves]
    ax = plots.create_unit_axes("Precision and recall", "Recall (sensitivity)", "Precision", styles)
    for style, class_curves in reversed(styled_curves):
        ax.plot(RATE_GRID, class_curves.precision, **style.line_kwargs)
    if chance_level is not None:
        ax.axhline(chance_level, color=GREY, ls="--", lw=1, zorder=1)
    table = _tabulate_curves(
        styles,
        "sensitivity",
        "precision",
        [class_curves.precision for _, class_curves in styled_curves],
    )
    return render_chart(ax, "precision-recall", caption, table)


def _tabulate_curves(
    styles: list[SeriesStyle], x_column: str, y_column: str, y_values: list[Array]
) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame({"curve": style.label, x_column: RATE_GRID, y_column: values})
        for style, values in zip(styles, y_values, strict=True)
    )


def plot_confusion_matrix(
    results: Results, model: str, name: str, caption: str, cohort: str = CV
) -> Chart:
    rows = results.get_table("confusion", cohort=cohort, model=model)
    classes = get_class_order(results.summary)
    cells = pd.MultiIndex.from_product([classes, classes], names=["truth", "predicted"])
    rows = rows.set_index(["truth", "predicted"]).reindex(cells).reset_index()
    counts = rows["count"].to_numpy().reshape(len(classes), -1)
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    texts = [
        [_format_mean_count(count) if count or len(classes) <= 4 else "" for count in row]
        for row in counts
    ]
    axis_labels = ("Predicted class", "True class")
    ax = plots.plot_matrix(
        f"Confusion matrix: {model}", axis_labels, (classes, classes), row_fractions, texts
    )
    return render_chart(ax, name, caption, rows[["truth", "predicted", "count"]])


def _format_mean_count(mean: float) -> str:
    """Format a mean count with one decimal, so that the counts sum to the sample count."""
    return f"{mean:.1f}".removesuffix(".0")


def draw_decision_regions(
    ax: Axes, points: Array, styles: Sequence[SeriesStyle], codes: Array
) -> None:
    """Shade `ax` by the class that linear discriminant analysis of `points` predicts."""
    is_complete = ~np.isnan(points).any(axis=1)
    points, codes = points[is_complete], codes[is_complete]
    if len(np.unique(codes)) < len(styles) or not points.var(axis=0).all():
        return
    mesh = np.meshgrid(
        np.linspace(*ax.get_xlim(), _MESH_SIZE), np.linspace(*ax.get_ylim(), _MESH_SIZE)
    )
    scores = _compute_lda_scores(points, codes, np.stack(mesh, axis=-1))
    for k, style in enumerate(styles):
        margin = scores[..., k] - np.delete(scores, k, -1).max(axis=-1)
        if margin.max() > 0:
            ax.contourf(*mesh, margin, [0, 2 * margin.max()], colors=[style.colour], alpha=0.14)


def _compute_lda_scores(x: Array, codes: Array, query_points: Array) -> Array:
    """Return each class's LDA score at `query_points`.

    A small ridge penalty handles features that are constant within classes.
    """
    means = np.array([x[codes == k].mean(axis=0) for k in range(codes.max() + 1)])
    covariance = np.cov((x - means[codes]).T) + 1e-3 * np.diag(x.var(axis=0))
    deviations = query_points[..., None, :] - means
    return -np.einsum("...i,ij,...j->...", deviations, np.linalg.inv(covariance), deviations)
