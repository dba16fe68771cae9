"""The section on the input data and the resampling splits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_significant
from foldwise.evaluation.results.columns import DEPTH_CONFOUNDER, LEVEL_PREFIX
from foldwise.report import plots
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.elements import Chart, Collapsible, Element
from foldwise.report.formatting import (
    add_subtitle,
    build_assay_file_stem,
    build_file_stem,
    describe_resampling,
    format_feature_count,
    format_first_repeat_clause,
    format_range,
)
from foldwise.report.outcomes import build_outcome_report, feature_plots
from foldwise.report.results import Results
from foldwise.report.style import CATEGORY_COLOURS, SeriesStyle, build_point_styles

_MAX_PLOTTED_FOLDS = 12
_PER_ASSAY_COLUMNS = ("depth", "missing", "pc1", "pc2")


def build_section(results: Results) -> Iterator[Element]:
    summary = results.summary
    yield (
        f"The study has {summary.samples:,} samples and {format_feature_count(summary)}. "
        f"{describe_missing_values(results)} {_describe_splits(results)}"
    )
    yield Collapsible("Outcome, folds and principal components", list(_plot_data(results)))


def _get_assay_samples(results: Results, assay: str) -> pd.DataFrame:
    """Return the samples that have `assay`, with its columns stripped of the `:assay` suffix."""
    samples = results.get_table("samples")
    if assay != next(iter(results.summary.assays)):
        assay_columns = {name: samples.get(f"{name}:{assay}") for name in _PER_ASSAY_COLUMNS}
        samples = samples.drop(columns=list(_PER_ASSAY_COLUMNS), errors="ignore")
        samples = samples.assign(
            **{name: values for name, values in assay_columns.items() if values is not None}
        )
    return samples.dropna(subset=["pc1"]) if "pc1" in samples else samples


def describe_missing_values(results: Results) -> str:
    if results.has_several_assays:
        return " ".join(
            _describe_assay_missingness(results, assay) for assay in results.summary.assays
        )
    missing_fractions = results.get_table("samples")["missing"].to_numpy()
    if not missing_fractions.any():
        return "No value is missing."
    return f"Of all values, {format_significant(100 * missing_fractions.mean(), 2)}% are missing."


def _describe_assay_missingness(results: Results, assay: str) -> str:
    missing_fraction = _get_assay_samples(results, assay)["missing"].mean()
    missing_text = (
        f"{format_significant(100 * missing_fraction, 2)}% of values"
        if missing_fraction
        else "no value"
    )
    sample_text = format_count(results.summary.assays[assay]["samples"], "sample")
    return f"‘{assay}’ was measured in {sample_text}, with {missing_text} missing."


def _plot_data(results: Results) -> Iterator[Chart]:
    outcome = build_outcome_report(results.summary)
    yield outcome.plot_distribution(results)
    if results.summary.folds <= _MAX_PLOTTED_FOLDS:
        yield _plot_folds(results, *feature_plots.get_sample_styles(outcome, results))
    for assay in results.summary.assays:
        yield from _plot_assay(results, assay)


def _plot_assay(results: Results, assay: str) -> Iterator[Chart]:
    summary, samples = results.summary, _get_assay_samples(results, assay)
    subtitle = assay if results.has_several_assays else ""
    outcome = build_outcome_report(summary)
    styles, codes = outcome.assign_styles(results, samples["outcome"].to_numpy())
    if "pc2" in samples:
        caption = (
            "Each point is a sample, on the first two principal components after preprocessing. "
            "The plot is descriptive: outcomes that overlap here may still be predictable."
        )
        stem = build_assay_file_stem(summary, "pca", assay)
        title = "Principal components"
        if subtitle:
            title = f"{subtitle}: components"
        outcome_column = summary.study.outcome_column
        yield _plot_pca(samples, stem, f"{title} by {outcome_column}", styles, codes, caption)
        yield from _plot_pca_by_level(samples, assay, stem, title)
    if samples["missing"].any():
        title = add_subtitle("Missing values", subtitle)
        missing_fractions = samples["missing"].to_numpy()
        ax = plots.plot_strips(
            title, "Missing in the sample (%)", 100 * missing_fractions, styles, codes
        )
        caption = "If the rows differ, a model can learn missingness rather than the biology."
        stem = build_assay_file_stem(summary, "missingness", assay)
        yield render_chart(ax, stem, caption, samples[["sample", "outcome", "missing"]])
    if (
        LEVEL_PREFIX + DEPTH_CONFOUNDER in samples
        or f"{LEVEL_PREFIX}{DEPTH_CONFOUNDER} of {assay}" in samples
    ):
        log_depth = np.log10(np.maximum(samples["depth"].to_numpy(), 1))
        title = add_subtitle("Sequencing depth", subtitle)
        ax = plots.plot_strips(title, "Total count (log10)", log_depth, styles, codes)
        caption = "If the rows differ, a model can learn the depth rather than the biology."
        stem = build_assay_file_stem(summary, "depth", assay)
        yield render_chart(ax, stem, caption, samples[["sample", "outcome", "depth"]])


def _describe_splits(results: Results) -> str:
    summary, jobs = results.summary, results.get_table("jobs")
    text = (
        f"Models were tested by {describe_resampling(summary)}: each fit had "
        f"{format_range(jobs['training_samples'])} samples to train on, and "
        f"{format_range(jobs['held_out_samples'])} held out."
    )
    if summary.groups < summary.samples:
        return (
            f"{text} The samples form {format_count(summary.groups, 'group')}, each kept within "
            "one fold."
        )
    if column := summary.study.group_column:
        return f"{text} Each ‘{column}’ has one sample."
    return f"{text} No groups were declared, so samples are assumed to be from different subjects."


def _plot_folds(results: Results, styles: list[SeriesStyle], codes: Array) -> Chart:
    summary = results.summary
    counts = np.zeros((summary.folds + 1, len(styles)), int)
    np.add.at(counts, (results.get_table("folds")["repeat1"].to_numpy(), codes), 1)
    names = summary.units or [f"Fold {k}" for k in range(1, len(counts))]
    if not counts[0].any():  # fold 0 contains the training-only samples
        counts = counts[1:]
    elif len(names) == 1:
        names = ["Training", "Test"]
    else:
        names = ["Training", *names]
    totals = counts.sum(axis=1)
    values = [f"{total:,}" for total in totals]
    ax = plots.create_row_axes("The folds", "Samples", names, values, plots.to_swatches(styles))
    for style, segment_counts, end in zip(styles, counts.T, counts.cumsum(axis=1).T, strict=True):
        plots.draw_bars(ax, segment_counts, style.colour, end - segment_counts)
    plots.set_bar_axis(ax, totals.max())
    table = pd.DataFrame(
        [(names[fold], styles[k].label, count) for (fold, k), count in np.ndenumerate(counts)],
        columns=["fold", "outcome", "samples"],
    )
    caption = (
        "The samples of each fold, by "
        f"{summary.study.outcome_column}{format_first_repeat_clause(summary)}."
    )
    return render_chart(ax, "folds", caption, table)


def _plot_pca(
    samples: pd.DataFrame,
    name: str,
    title: str,
    styles: list[SeriesStyle],
    codes: Array,
    caption: str,
) -> Chart:
    ax = create_axes(title, "Component 1", "Component 2", styles)
    plots.draw_points(ax, samples["pc1"].to_numpy(), samples["pc2"].to_numpy(), styles, codes)
    table = samples[["sample", "pc1", "pc2"]].assign(level=[styles[k].label for k in codes])
    return render_chart(ax, name, caption + plots.describe_subsampling(len(samples)), table)


def _plot_pca_by_level(samples: pd.DataFrame, assay: str, stem: str, title: str) -> Iterator[Chart]:
    columns = [column for column in samples if column.startswith(LEVEL_PREFIX)]
    for number, column in enumerate(columns, 1):
        name, levels = column.removeprefix(LEVEL_PREFIX), samples[column]
        if name.startswith(f"{DEPTH_CONFOUNDER} of ") and name != f"{DEPTH_CONFOUNDER} of {assay}":
            continue
        caption = "Clusters of one colour mean that the data vary with this column."
        file_stem = build_file_stem(stem, number, name)
        yield _plot_pca(
            samples, file_stem, f"{title} by {name}", *_assign_level_styles(levels), caption
        )


def _assign_level_styles(levels: pd.Series) -> tuple[list[SeriesStyle], Array]:
    """Return styles and style indices for `levels`. If colours run out, the rarest are grey."""
    level_counts = levels.value_counts(sort=False)
    if len(level_counts) <= len(CATEGORY_COLOURS):
        coloured_levels, remainder_styles = sorted(level_counts.index), []
    else:
        coloured_levels = sorted(level_counts.nlargest(len(CATEGORY_COLOURS) - 1).index)
        remainder_styles = [
            SeriesStyle(f"{len(level_counts) - len(coloured_levels):,} others", "#bbbbbb", "o")
        ]
    codes = pd.Index(coloured_levels).get_indexer(levels)
    styles = build_point_styles(coloured_levels, CATEGORY_COLOURS) + remainder_styles
    return styles, np.where(codes < 0, len(coloured_levels), codes)
