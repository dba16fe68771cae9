"""Plots of the top features' values: a heatmap, a scatter plot and one plot per feature."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from foldwise.config.names import OMICS, get_assay_name
from foldwise.core.arrays import Array
from foldwise.report import plots
from foldwise.report.canvas import add_text, render_chart
from foldwise.report.elements import Chart, Collapsible, Element
from foldwise.report.formatting import build_file_stem
from foldwise.report.outcomes import build_outcome_report, feature_plots
from foldwise.report.results import Results, group_by_assay
from foldwise.report.style import MUTED_COLOUR

_MAX_FEATURE_PLOTS, _MAX_HEATMAP_COLUMNS = 6, 400
_COLORMAP = LinearSegmentedColormap.from_list("", ["#542788", "#efefef", "#b35806"])
_AXIS_LABEL_BY_TRANSFORM = {
    "none": "Value",
    "log": "Value (log2)",
    "clr": "Centred log ratio",
    "rank": "Rank within the sample",
    "arcsine": "Arcsine square root",
    "m_value": "M-value",
}


@dataclass(frozen=True)
class FeatureProfile:
    """One feature's preprocessed values in all samples."""

    feature: str
    label: str
    assay: str
    values: Array
    """Shape (n_samples,), in the order of the samples table; NaN if a sample lacks the assay."""


def collect_profiles(results: Results, used_features: pd.DataFrame) -> list[FeatureProfile]:
    """Return the profiles of the `used_features` that the final fit kept, most important first."""
    rows, samples = results.get_table("top_values"), results.get_table("samples")["sample"]
    if rows.empty:
        return []
    selected = {
        (table, name)
        for table, table_rows in group_by_assay(used_features).items()
        for name in table_rows["feature"]
    }
    rows = rows.assign(assay=rows.get("assay", OMICS))
    profiles = []
    for key, feature_rows in rows.groupby(["assay", "feature"], sort=False):
        if key in selected:
            first_row = feature_rows.iloc[0]
            values = feature_rows.set_index("sample")["value"].reindex(samples)
            label, assay = first_row["label"], get_assay_name(first_row["assay"])
            if results.has_several_assays:
                label += f" ({assay})"
            profiles.append(FeatureProfile(first_row["feature"], label, assay, values.to_numpy()))
    return profiles


def compute_row_height(feature_count: int) -> float:
    """Return the row height, in points, of the heatmap and of the importance plot beside it."""
    return max(15, min(40, 100 / feature_count))


def plot_profiles(results: Results, profiles: list[FeatureProfile]) -> Iterator[Chart]:
    if profiles:
        yield _plot_heatmap(results, profiles)
    if len(profiles) > 1:
        yield _plot_top_two(results, *profiles[:2])


def _standardize(values: Array) -> Array:
    values = values.astype(float)
    return (values - np.nanmean(values)) / (np.nanstd(values) or 1)


def _plot_heatmap(results: Results, profiles: list[FeatureProfile]) -> Chart:
    samples = results.get_table("samples")
    styles, codes = feature_plots.get_sample_styles(build_outcome_report(results.summary), results)
    order = samples.assign(key=codes).sort_values(["key", "outcome"]).index.to_numpy()
    order = order[plots.subsample_indices(len(order), _MAX_HEATMAP_COLUMNS)]
    z_scores = np.array([_standardize(profile.values)[order] for profile in profiles])
    ax = plots.create_row_axes(
        "Top features in every sample" if len(order) == len(samples) else "Top features by sample",
        "",
        [profile.label for profile in profiles],
        styles=plots.to_swatches(styles),
        row_height=compute_row_height(len(profiles)),
        top=10,
        right=4,
        bottom=24,
    )
    pixels = _COLORMAP((z_scores + 2) / 4, bytes=True)
    extent = (0, len(order), len(z_scores) - 0.5, -0.5)
    ax.imshow(pixels, aspect="auto", interpolation="none", extent=extent)
    ax.set_axis_off()
    present_codes, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
    _draw_colour_strip(
        ax, starts, starts + sizes, ax.bbox.height + 2, [styles[k].colour for k in present_codes]
    )
    colorbar_edges = np.linspace(0.3, 0.7, 10) * len(order)
    _draw_colour_strip(
        ax, colorbar_edges[:-1], colorbar_edges[1:], -16, list(_COLORMAP(np.linspace(0, 1, 9)))
    )
    for label, fraction, anchor in (("−2 SD", 0.28, "end"), ("+2 SD", 0.72, "start")):
        x = ax.bbox.x0 + fraction * ax.bbox.width
        add_text(ax, x, 7.5, label, anchor=anchor, size=10, colour=MUTED_COLOUR)
    ax.set_xlim(0, len(order))
    caption = (
        f"Each column is a sample, ordered by {results.summary.study.outcome_column}. Colours are "
        "standard deviations from the feature's "
        f"mean.{plots.describe_subsampling(len(samples), _MAX_HEATMAP_COLUMNS)}"
    )
    if np.isnan(z_scores).any():
        caption += " White marks a sample that lacks the assay."
    table = pd.DataFrame(
        {
            "feature": np.repeat(
                np.array([profile.feature for profile in profiles], object), len(order)
            ),
            "sample": np.tile(samples["sample"].to_numpy()[order], len(profiles)),
            "z": z_scores.ravel().astype(np.float32),
        }
    )
    return render_chart(ax, "heatmap", caption, table)


def _draw_colour_strip(ax: Axes, starts: Array, ends: Array, bottom: float, colours: list) -> None:
    """Draw a strip of `colours`, `bottom` points above the lower edge of `ax`."""
    edges = (bottom / ax.bbox.height, (bottom + 7) / ax.bbox.height)
    transform = ax.get_xaxis_transform()
    plots.draw_rectangles(ax, (starts, ends), edges, colours, transform=transform, clip_on=False)


def _plot_top_two(results: Results, first: FeatureProfile, second: FeatureProfile) -> Chart:
    labels = first.label, second.label
    outcome = build_outcome_report(results.summary)
    ax, caption = outcome.plot_feature_pair(results, labels, first.values, second.values)
    table = results.get_table("samples")[["sample", "outcome"]].assign(
        x=first.values, y=second.values, x_feature=first.feature, y_feature=second.feature
    )
    return render_chart(ax, "top-two", caption + plots.describe_subsampling(len(table)), table)


def build_feature_plots(results: Results, profiles: list[FeatureProfile]) -> Iterator[Element]:
    if profiles:
        yield Collapsible(
            "The top features by outcome", list(_plot_each_feature(results, profiles))
        )


def _plot_each_feature(results: Results, profiles: list[FeatureProfile]) -> Iterator[Element]:
    yield (
        "Values are preprocessed as in the final model, before scaling. These features were "
        "selected on the same samples, so their effects will be weaker in new ones."
    )
    samples = results.get_table("samples")
    outcome = build_outcome_report(results.summary)
    for number, profile in enumerate(profiles[:_MAX_FEATURE_PLOTS], 1):
        transform = results.summary.assays[profile.assay]["recipe"]["transform"]
        scale = _AXIS_LABEL_BY_TRANSFORM[transform]
        ax, caption = outcome.plot_feature(results, profile.label, scale, profile.values)
        caption += plots.describe_subsampling(len(samples))
        table = pd.DataFrame(
            {
                "sample": samples["sample"],
                "feature": profile.feature,
                "value": profile.values,
                "outcome": samples["outcome"],
            }
        )
        stem = build_file_stem("feature", number, profile.label)
        yield render_chart(ax, stem, caption if number == 1 else "", table)
