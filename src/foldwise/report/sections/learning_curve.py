"""The section on performance as a function of training set size."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from foldwise.config.tasks import METRICS, format_metric_name
from foldwise.evaluation.formatting import format_score
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.elements import Chart, Element
from foldwise.report.formatting import describe_tested_models, format_metric_title, format_model
from foldwise.report.results import Results, filter_rows
from foldwise.report.style import ACCENT_COLOUR, get_model_style


def build_section(results: Results) -> Iterator[Element]:
    if not results.summary.study.is_enabled("learning_curve"):
        return
    if not results.has_main_estimate:
        yield f"The {format_metric_name(results.task.main_metric)} is NA, so there is no curve."
        return
    rows = _drop_incomplete_sizes(results.get_table("learning_curve"))
    if rows.empty or rows["share"].nunique() < 2:
        yield (
            "Fewer than two sizes of training set could be fitted in every fold, so there is no "
            "curve."
        )
        return
    training_sizes = rows.groupby("share")["n"].mean()
    changes = [
        _describe_last_change(results, filter_rows(rows, model=model), model_phrase)
        for model, model_phrase in describe_tested_models(results.summary).items()
    ]
    yield (
        "The complete procedure was rerun on subsets of each training set, drawn by group, and "
        f"tested on the same held-out samples. From {training_sizes.iloc[-2]:,.0f} to "
        f"{training_sizes.iloc[-1]:,.0f} training samples, {'; '.join(changes)}."
    )
    yield _plot_learning_curve(results, rows, training_sizes)


def _drop_incomplete_sizes(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop training sizes that some folds lack, as their means would be over other test samples."""
    if rows.empty:
        return rows
    rows = rows.dropna(subset="value")
    fold_counts = rows.groupby("share")["fold"].transform("nunique")
    return rows[fold_counts == fold_counts.max()]


def _compute_mean_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the mean score by training fraction and model; NaN unless every fold has a score."""
    values = rows.groupby(["share", "model"])["value"]
    return values.mean().where(values.count() == rows["fold"].nunique()).unstack()


def _describe_last_change(results: Results, rows: pd.DataFrame, model_phrase: str) -> str:
    metric = results.task.refit_metric
    scores = rows.pivot(index="fold", columns="share", values="value")
    change = scores.iloc[:, -1] - scores.iloc[:, -2]
    is_improved = change > 0 if METRICS[metric].higher_is_better else change < 0
    return (
        f"the {format_metric_name(metric)} of {model_phrase} changed by "
        f"{format_score(change.mean(), metric, signed=True)}, and improved in {is_improved.sum()} "
        f"of {len(change)} folds"
    )


def _plot_learning_curve(results: Results, rows: pd.DataFrame, training_sizes: pd.Series) -> Chart:
    metric = results.task.refit_metric
    styles = [get_model_style(results, name) for name in results.major_models]
    ax = create_axes(
        "Learning curve", "Training samples", format_metric_title(metric), styles, height=220
    )
    fold_scores = filter_rows(rows, model=results.primary_model).groupby("share")["value"]
    ax.fill_between(
        training_sizes, fold_scores.min(), fold_scores.max(), color=ACCENT_COLOUR, alpha=0.1, lw=0
    )
    means = _compute_mean_scores(rows).reindex(
        index=training_sizes.index, columns=results.major_models
    )
    for style in reversed(styles):
        ax.plot(
            training_sizes,
            means[style.label],
            ms=2.5 * style.line_width,
            **replace(style, marker="o").line_kwargs,
        )
    caption = (
        f"Means over folds; the band spans the folds of {format_model(results.primary_model)}. If "
        "the curve still improves at its right end, more samples should help. If it is flat, "
        "better features may help more."
    )
    if means.isna().any(axis=None):
        caption += " A model has no point where some fold had too few samples to fit or test it."
    if results.summary.study.covariates:
        caption += f" The omics alone is {format_model(results.summary.omics_model)}."
    table = pd.concat(
        pd.DataFrame({"model": name, "n": training_sizes, metric: means[name]})
        for name in results.major_models
    )
    return render_chart(ax, "learning-curve", caption, table)
