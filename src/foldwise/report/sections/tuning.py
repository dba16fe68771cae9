"""The section on hyperparameter tuning: chosen values, validation curves and penalty paths."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from foldwise.config.families import FAMILIES
from foldwise.config.names import COVARIATES, ENSEMBLE, OMICS
from foldwise.config.tasks import METRICS, format_metric_name
from foldwise.core.arrays import Array
from foldwise.core.messages import format_count
from foldwise.report import comparisons
from foldwise.report.canvas import add_text, create_axes, render_chart
from foldwise.report.elements import Callout, Cell, Chart, Collapsible, Element, Table
from foldwise.report.formatting import (
    build_count_cell,
    build_file_stem,
    build_percent_cell,
    format_metric_title,
    format_model,
    format_params,
    format_tick,
)
from foldwise.report.results import Results, group_rows
from foldwise.report.sections import model_methods
from foldwise.report.style import (
    CATEGORY_COLOURS,
    GREY,
    MUTED_COLOUR,
    TEXT_COLOUR,
    SeriesStyle,
    get_model_style,
)
from foldwise.report.tuning_results import (
    TuningResult,
    collect_tuning_results,
    find_boundary_params,
)

_PARAM_LABELS = {
    "k": "Neighbours, k",
    "C": "Cost, C",
    "fraction": "Penalty, as a fraction of the largest",
    "lambda": "Penalty, lambda",
    "penalty": "Ridge penalty",
    "min_leaf": "Minimum leaf size",
}
_MAX_LABELLED_PATHS, _MAX_PATHS = 6, 60
_MAX_EXPANDED_MODELS = 9


def build_section(results: Results) -> Iterator[Element]:
    metric, tuning_results = results.summary.fit_settings.metric, collect_tuning_results(results)
    direction = "higher" if METRICS[metric].higher_is_better else "lower"
    yield (
        f"Hyperparameters were selected by {format_metric_name(metric)} ({direction} is better), "
        "on validation samples within each training set. A model underfits where its training and "
        "validation scores are both poor, and overfits where only the training score improves. The "
        "best validation score is optimistically biased, so it does not estimate performance."
    )
    plotted_results = _select_plotted_results(results, tuning_results)
    if advice := [
        text for tuning in plotted_results for text in _describe_boundary_params(results, tuning)
    ]:
        yield Callout(advice)
    if len(tuning_results) > _MAX_EXPANDED_MODELS:
        yield Collapsible(
            f"The hyperparameters of all {len(tuning_results)} tuned models",
            [_build_best_params_table(results, tuning_results)],
        )
    else:
        yield _build_best_params_table(results, tuning_results)
    if figures := list(_plot_tuning(results, plotted_results)):
        if len(tuning_results) > _MAX_EXPANDED_MODELS:
            figures.insert(0, "Of each family, these show the model with the most weight.")
        yield Collapsible("Under- and overfitting: each model's curves", figures)
    rows: list[list[Cell | str]] = [
        [tuning.model, text, build_count_cell(fold_count)]
        for tuning in plotted_results
        for text, fold_count in _count_best_params(tuning)
    ]
    caption = (
        "Variation between folds usually means that many candidates perform about equally well."
    )
    if len(plotted_results) < len(tuning_results):
        caption += " The other models' values are in `tuning.tsv`."
    table = Table(
        "Hyperparameters by fold",
        caption,
        ["Model", "Hyperparameters", "Folds"],
        rows,
        "tuning.tsv",
    )
    yield Collapsible("Every candidate that a fold selected", [table])


def _count_best_params(tuning: TuningResult) -> list[tuple[str, int]]:
    """Return each selected candidate as text, with its fold count, most frequent first."""
    return Counter(map(format_params, tuning.best_params_per_fold)).most_common()


def _select_plotted_results(
    results: Results, tuning_results: list[TuningResult]
) -> list[TuningResult]:
    """Return the results to plot: of many, each family's with the largest ensemble weight.

    Signatures are excluded, as they have no grid.
    """
    tuned = [
        tuning
        for tuning in tuning_results
        if not results.summary.get_model_id(tuning.model).is_signature
    ]
    if len(tuning_results) <= _MAX_EXPANDED_MODELS:
        return tuned
    weights = results.summary.parts[results.summary.omics_model]
    by_weight = sorted(tuned, key=lambda tuning: weights.get(tuning.model, 0))
    top_model_by_family = {tuning.family: tuning.model for tuning in by_weight}
    return [tuning for tuning in tuned if tuning.model in top_model_by_family.values()]


def _plot_tuning(results: Results, tuning_results: list[TuningResult]) -> Iterator[Element]:
    if any(tuning.plotted_param for tuning in tuning_results):
        yield (
            "Each curve is of the final fit on all samples. The bars above it count the folds "
            "whose own choice lay nearest each value."
        )
    for number, tuning in enumerate(tuning_results, 1):
        if param_name := tuning.plotted_param:
            yield _plot_validation_curve(
                results, tuning, param_name, build_file_stem("tuning", number, tuning.model)
            )
    for number, tuning in enumerate(tuning_results, 1):
        yield from _plot_regularization_path(
            results, tuning, build_file_stem("path", number, tuning.model)
        )


def _describe_boundary_params(results: Results, tuning: TuningResult) -> Iterator[str]:
    model_id = results.summary.get_model_id(tuning.model)
    if model_id.learner == COVARIATES:  # its grid is not configurable
        return
    sample_count = results.get_table("jobs")["training_samples"].min()
    feature_count = min(results.summary.assays[model_id.assay]["final_features"].values())
    metric = results.summary.fit_settings.metric
    for param_name, end, fold_count in find_boundary_params(
        tuning, metric, sample_count, feature_count
    ):
        param_label, study_key = (
            ("penalty", "lambda") if param_name == "fraction" else (param_name, param_name)
        )
        yield (
            f"In {fold_count:,} of {format_count(len(tuning.folds), 'fold')}, "
            f"{format_model(tuning.model)} chose the {end} {param_label} in its grid while its "
            f"score was still improving. A wider range of `{study_key}` may do better; report both "
            "runs if you try."
        )


def _set_param_axis(ax: Axes, values: Sequence[float]) -> Array:
    """Set up the x axis for `values` in grid order, and return their x coordinates.

    The scale is logarithmic if the values span a wide range.
    """
    grid_values = np.array(values, float)
    x = grid_values
    if (
        grid_values.min() > 0
        and grid_values.max() >= 30 * grid_values.min()
        and np.median(grid_values) < grid_values.max() / 5
    ):
        x = np.log10(grid_values)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        ax.xaxis.set_major_formatter(lambda power, _: format_tick(10.0**power))
    elif all(isinstance(value, int) for value in values):
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    padding = 0.04 * np.ptp(x)
    ax.set_xlim(x.min() - padding, x.max() + padding)
    ax.xaxis.set_inverted(x[0] > x[-1])
    return x


def _plot_validation_curve(
    results: Results, tuning: TuningResult, param_name: str, name: str
) -> Chart:
    candidate_indices = tuning.final.find_slice_indices(param_name)
    colour = get_model_style(results, tuning.model).colour
    values = [tuning.final.param_grid[index][param_name] for index in candidate_indices]
    styles = [
        SeriesStyle("validation", colour, line_style="-", line_width=2.2),
        SeriesStyle("training", colour, line_style=":", line_width=1.6),
        SeriesStyle("final choice", TEXT_COLOUR, "o"),
    ]
    metric = results.summary.fit_settings.metric
    x_label = _PARAM_LABELS.get(param_name, param_name.capitalize())
    if tuning.family != "estimator":  # its grid is in study-file order
        x_label += " (simpler to the left)"
    title = f"Tuning {tuning.model}"
    ax = create_axes(title, x_label, format_metric_title(metric), styles, height=165, top=28)
    x = _set_param_axis(ax, values)
    table = pd.DataFrame(
        {
            "option": param_name,
            "value": pd.Series(values, dtype=object),  # keeps integers as integers
            "validation": tuning.final.scores[candidate_indices],
            "training": tuning.training_scores[candidate_indices],
        }
    )
    order = np.argsort(x)
    for style in styles[:2]:
        ax.plot(x[order], table[style.label].to_numpy()[order], **style.line_kwargs)
    best_index = values.index(tuning.final.best_params[param_name])
    ax.plot(x[best_index], table["validation"][best_index], ms=7, **styles[2].line_kwargs)
    fold_values = np.array(
        [params[param_name] for params in tuning.best_params_per_fold if param_name in params],
        float,
    )
    # Grids differ between folds, so each fold's choice counts for the nearest plotted value.
    fold_x = np.interp(fold_values, np.sort(values), np.sort(x))
    nearest = np.abs(fold_x[:, None] - x).argmin(axis=1)
    fold_counts = np.bincount(nearest, minlength=len(x))
    _draw_fold_counts(ax, x, fold_counts)
    caption = f"The tallest bar is {format_count(int(fold_counts.max()), 'fold')}."
    if fixed_params := {
        name: value for name, value in tuning.final.best_params.items() if name != param_name
    }:
        caption += f" The curves are at {format_params(fixed_params)}."
    return render_chart(ax, name, caption, table.assign(folds=fold_counts))


def _draw_fold_counts(ax: Axes, x: Array, fold_counts: Array) -> None:
    transform = ax.get_xaxis_transform()
    tops = 1.03 + 0.13 * fold_counts / max(fold_counts.max(), 1)
    ax.vlines(x, 1.03, tops, GREY, lw=min(7, 200 / len(x)), transform=transform, clip_on=False)
    ax.plot(ax.get_xlim(), [1.03, 1.03], color=GREY, lw=0.5, transform=transform, clip_on=False)
    add_text(
        ax, ax.bbox.x0 - 5, ax.bbox.y1 + 8, "folds", anchor="end", size=10, colour=MUTED_COLOUR
    )


def _plot_regularization_path(results: Results, tuning: TuningResult, name: str) -> Iterator[Chart]:
    rows = results.get_table("penalty_paths", model=tuning.model)
    if rows.empty:
        return
    param_name = "lambda" if "lambda" in tuning.final.best_params else "fraction"
    penalties = [
        tuning.final.param_grid[index][param_name]
        for index in tuning.final.find_slice_indices(param_name)
    ]
    if len(penalties) < 2:
        return
    best_index = penalties.index(tuning.final.best_params[param_name])
    paths = _pivot_paths(rows, len(penalties), best_index)
    styles = []
    for (_, label, class_name), colour in zip(
        paths.index[:_MAX_LABELLED_PATHS], CATEGORY_COLOURS, strict=False
    ):
        if rows["class"].nunique() > 1:
            label = f"{label} ({class_name})"
        styles.append(SeriesStyle(label, colour, line_style="-", line_width=1.8))
    ax = create_axes(
        f"Regularisation path: {tuning.model}", _PARAM_LABELS[param_name], "Coefficient", styles
    )
    x = _set_param_axis(ax, penalties)
    lines = [np.column_stack([x, path]) for path in paths.head(_MAX_PATHS).to_numpy()]
    ax.add_collection(LineCollection(lines[len(styles) :], colors=GREY, linewidths=0.6, alpha=0.6))
    for style, line in zip(styles, lines, strict=False):
        ax.plot(*line.T, **style.line_kwargs)
    ax.axvline(x[best_index], color=TEXT_COLOUR, ls="--", lw=1)
    caption = (
        "Features enter the final fit as the penalty falls; the dashed line is the chosen penalty."
    )
    if len(paths) > _MAX_PATHS:
        caption += f" The {_MAX_PATHS} leading paths of {len(paths):,} are drawn."
    yield render_chart(
        ax, name, caption, rows[["penalty", "feature", "label", "class", "coefficient"]]
    )


def _pivot_paths(rows: pd.DataFrame, step_count: int, best_index: int) -> pd.DataFrame:
    """Return one row of coefficients per feature and class, largest at `best_index` first."""
    paths = rows.pivot(index=["feature", "label", "class"], columns="step", values="coefficient")
    paths = paths.reindex(columns=range(1, step_count + 1)).fillna(0)
    magnitudes = np.abs(paths.to_numpy())
    return paths.iloc[np.lexsort((-magnitudes.max(axis=1), -magnitudes[:, best_index]))]


def _build_best_params_table(results: Results, tuning_results: list[TuningResult]) -> Table:
    ensembles = [ENSEMBLE if name == OMICS else name for name in results.summary.assays]
    weights, rows = dict[str, pd.DataFrame](), []
    for ensemble in ensembles:
        weights |= group_rows(results.get_table("weights", model=ensemble), "part")
    for tuning in tuning_results:
        [(modal_params, fold_count), *_] = _count_best_params(tuning)
        row: list[Cell | str] = [
            comparisons.build_model_cell(results, tuning.model),
            format_params(tuning.final.best_params),
            Cell(
                modal_params, detail=f"{fold_count:,} of {format_count(len(tuning.folds), 'fold')}"
            ),
            build_count_cell(len(tuning.final.param_grid)),
        ]
        if tuning.model in weights:
            row.append(build_percent_cell(weights[tuning.model]["weight"].mean()))
        elif weights:
            row.append(Cell("not in it", np.nan))
        rows.append(row)
    header = ["Model", "Final fit", "Most frequent in the folds", "Candidates"]
    if weights:
        ensemble_phrase = "its assay" if results.has_several_assays else "the ensemble"
        header.append(f"Mean weight in {ensemble_phrase}")
    caption = "Each fold, and the final fit on all samples, was tuned separately."
    if weights and any(FAMILIES[tuning.family].prior_weight != 1 for tuning in tuning_results):
        caption += f" {model_methods.describe_prior_weights(results)}"
    return Table("Selected hyperparameters", caption, header, rows, "tuning.tsv")
