"""The section on feature importance, filtering and selection stability."""

from collections.abc import Iterator

import pandas as pd

from foldwise.config.names import get_assay_name
from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_score, format_significant
from foldwise.evaluation.importance import TOP_FEATURE_COUNT
from foldwise.report import comparisons, plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, Heading, ReportOnly, Table
from foldwise.report.formatting import (
    add_subtitle,
    build_file_stem,
    build_percent_cell,
    format_model,
    format_range,
    format_table_name,
)
from foldwise.report.results import Results, group_by_assay, group_rows
from foldwise.report.sections import biomarkers, feature_profiles
from foldwise.report.style import ACCENT_COLOUR, GREY, get_model_style

_FILTER_LABELS = {
    "read": "As read",
    "present": "Seen in training",
    "listed": "Your list",
    "batch": "Residual batch effect",
    "constant": "Not constant",
    "near_zero_variance": "Near-zero variance",
}
_FULL_TABLES_TEXT = (
    "In the results directory, `features.tsv` ranks every feature that passed the filters, and "
    "`associations.tsv` tests each feature alone against the outcome, with its p-value and FDR."
)


def build_section(results: Results) -> Iterator[Element]:
    if biomarkers.has_biomarker_analysis(results):
        yield Heading("Shown to matter")
        yield from biomarkers.build_elements(results)
        yield Heading("Used by the models")
    yield (
        "A model also uses features that carry no signal of their own, so this ranking has no "
        "error rate. "
        "Feature importance is normalised to sum to 1 in each fold's model, and averaged over the "
        "folds; in a linear model, it follows the absolute standardised coefficient. It does not "
        "imply causation, and a feature can be a proxy for correlated features. Testing these "
        "features again on the same samples would overstate them."
    )
    ranked_features = results.get_table("features", model=results.primary_model)
    used_features = ranked_features[ranked_features["importance"] > 0]
    if used_features.empty:
        yield f"No fold's {results.primary_model} model used any feature, so there is none to rank."
    else:
        top_profiles = feature_profiles.collect_profiles(results, used_features)
        yield _plot_importances(results, results.primary_model, used_features, "importance")
        yield from feature_profiles.plot_profiles(results, top_profiles)
        yield _build_ranking_table(results, used_features)
        yield ReportOnly(lambda _: [_FULL_TABLES_TEXT])
        yield from feature_profiles.build_feature_plots(results, top_profiles)
    if charts := list(_plot_assay_importances(results)):
        yield Collapsible("The top features of each assay", charts)
    selection_elements = [*_plot_filters_per_table(results), _build_stability_table(results)]
    yield Collapsible("Filtering and selection stability", selection_elements)
    coefficient_tables = [
        _build_coefficient_table(results, model, rows)
        for model, rows in group_rows(results.get_table("signature"), "model").items()
        if not results.summary.get_model_id(model).is_signature
    ]
    if len(coefficient_tables) > 1:
        yield Collapsible("The coefficients of the sparse models", coefficient_tables)
    else:
        yield from coefficient_tables


def _plot_assay_importances(results: Results) -> Iterator[Chart]:
    if not results.has_several_assays:
        return
    for number, assay in enumerate(results.summary.assays, 1):
        ranked_features = results.get_table("features", model=assay)
        if not (used_features := ranked_features[ranked_features["importance"] > 0]).empty:
            yield _plot_importances(
                results, assay, used_features, build_file_stem("importance", number, assay)
            )


def _plot_importances(results: Results, model: str, rows: pd.DataFrame, name: str) -> Chart:
    rows = rows.head(results.summary.study.top_features)
    if results.get_table("stability", model=model, of="selected").empty:
        frequency_column, criterion = "top", f"had it in their top {TOP_FEATURE_COUNT}"
    else:
        frequency_column, criterion = "selected", "selected it"
    columns = ["feature", "label", "importance", frequency_column]
    styles = []
    colours = [ACCENT_COLOUR]
    if results.has_several_assays:
        assays = [get_assay_name(table) for table in rows["assay"]]
        styles = plots.to_swatches(
            [get_model_style(results, assay) for assay in dict.fromkeys(assays)]
        )
        colours = [get_model_style(results, assay).colour for assay in assays]
        columns.append("assay")
    ax = plots.create_row_axes(
        f"Top features: {model}",
        "Importance (%)",
        rows["label"].tolist(),
        [f"{fraction:.0%}" for fraction in rows[frequency_column]],
        styles,
        row_height=feature_profiles.compute_row_height(len(rows)),
        value_heading="folds",
    )
    percentages = 100 * rows["importance"].to_numpy()
    plots.draw_bars(ax, percentages, colours)
    plots.set_bar_axis(ax, percentages.max(), integer_ticks=False)
    caption = (
        f"Beside each bar is the fraction of folds that {criterion}. A feature that few folds "
        "agree on may not replicate in another study."
    )
    return render_chart(ax, name, caption, rows[columns])


def _format_filter_name(name: str) -> str:
    return _FILTER_LABELS.get(name) or name.replace("_", " ").capitalize()


def _plot_filters_per_table(results: Results) -> Iterator[Element]:
    for number, (table, rows) in enumerate(group_by_assay(results.get_table("filters")).items(), 1):
        name = format_table_name(results.summary, table)
        stem = build_file_stem("filters", number, name) if number > 1 else "filters"
        yield _plot_filters(rows, add_subtitle("Features after each filter", name), stem)


def _plot_filters(rows: pd.DataFrame, title: str, stem: str) -> Chart:
    """Plot the features left after each filter. Conditional filters may run in only some folds."""
    step_indices = rows.groupby(["repeat", "fold"]).cumcount()
    order = step_indices.groupby(rows["filter"], sort=False).max().sort_values(kind="stable").index
    recorded_counts = rows.pivot(index=["repeat", "fold"], columns="filter", values="left")[order]
    # A filter that did not run removed nothing.
    remaining_counts = recorded_counts.ffill(axis=1).astype(int)
    removed_counts = -remaining_counts.diff(axis=1).iloc[:, 1:].astype(int)
    active_filters = [name for name in removed_counts if removed_counts[name].any()]
    plotted_steps = [order[0], *active_filters]
    ax = plots.create_row_axes(
        title,
        "Features left (median)",
        [_format_filter_name(name) for name in plotted_steps],
        ["", *(format_range(removed_counts[name]) for name in active_filters)],
        row_height=28,
        value_heading="removed per fold",
    )
    medians = remaining_counts[plotted_steps].median().to_numpy()
    plots.draw_bars(ax, medians, [GREY] * len(active_filters) + [ACCENT_COLOUR])
    plots.set_bar_axis(ax, medians[0])
    caption = (
        "The filters were fitted in each training set, and "
        f"{format_range(remaining_counts[order[-1]])} features remained."
    )
    if inactive_labels := [
        _format_filter_name(name).lower() for name in removed_counts if name not in active_filters
    ]:
        caption += f" These removed nothing: {', '.join(inactive_labels)}."
    for name, fold_count in recorded_counts.count().items():
        if fold_count < len(recorded_counts):
            caption += (
                f" ‘{_format_filter_name(name)}’ ran in {fold_count:,} of {len(recorded_counts):,} "
                "folds."
            )
    return render_chart(ax, stem, caption, rows)


def _build_ranking_table(results: Results, rows: pd.DataFrame) -> Table:
    has_correlated = (rows["stands_in_for"] != "").any()
    frequency_columns = {
        "kept": "Kept",
        "selected": "Selected",
        "top": f"In top {TOP_FEATURE_COUNT}",
    }
    if (rows["selected"] == rows["kept"]).all():
        del frequency_columns["selected"]
    header = ["Feature", "Importance", "Direction", "Effect", *frequency_columns.values()]
    if results.has_several_assays:
        header.insert(1, "Assay")
    if has_correlated:
        header.append("Correlated features")
    trend = results.phrases.trend
    direction_labels = {"higher": f"rises with {trend}", "lower": f"falls with {trend}"}
    table_rows = []
    for row in rows.itertuples():
        cells: list[Cell | str] = [
            row.label,
            Cell(f"{100 * row.importance:.2f}%", row.importance),
            direction_labels.get(row.direction, row.direction),
            Cell(format_score(row.effect), row.effect),
            *(build_percent_cell(getattr(row, column)) for column in frequency_columns),
        ]
        if results.has_several_assays:
            cells.insert(1, row.assay)
        if has_correlated:  # a lineage is displayed as its last rank
            correlated_features = row.stands_in_for.split("; ")
            cells.append("; ".join(name.rpartition("|")[2] for name in correlated_features))
        table_rows.append(cells)
    if biomarkers.has_biomarker_analysis(results):
        header.append("Shown to matter")
        for cells, text in zip(table_rows, biomarkers.list_verdicts(results, rows), strict=True):
            cells.append(text)
    scope = "within batches or cohorts" if results.summary.study.batch_columns else "on all samples"
    caption = (
        f"The effect is {results.phrases.effect} {scope}, from −1 to 1. The percentages "
        "after it are of folds; a kept feature is one that passed the filters."
    )
    title = f"The {format_count(len(rows), 'top feature')} of {format_model(results.primary_model)}"
    no_match_hint = (
        "A feature that is not here ranks lower, was not used, or was filtered out. The study's "
        "`features.tsv` and `associations.tsv` have the rest."
    )
    return Table(title, caption, header, table_rows, "features.tsv", no_match_hint)


def _build_stability_table(results: Results) -> Table:
    rows: list[list[Cell | str]] = [
        [
            comparisons.build_model_cell(results, row.model),
            Cell(format_score(row.stability), row.stability),
            "its own selection" if row.of == "selected" else f"its {row.of}",
            Cell(format_significant(row.features), row.features),
        ]
        for row in results.get_table("stability").itertuples()
        if row.model in results.major_models
    ]
    caption = (
        "Nogueira's index is 1 if every fold selects the same features, and about 0 for random "
        "selection. Folds share training samples, so separate studies would agree less. It is NA "
        "with one fold, or where all features or none were selected."
    )
    header = ["Model", "Stability", "Of", "Mean size"]
    return Table("Selection stability", caption, header, rows, "tables/stability.tsv")


def _build_coefficient_table(results: Results, model: str, rows: pd.DataFrame) -> Element:
    column_labels = {"label": "Feature"}
    if rows["class"].nunique() > 1:
        column_labels["class"] = "Class"
    rows = rows.dropna(subset="centre")  # drops the intercept rows
    if rows.empty:
        return (
            f"The final {model} model selected no feature: the penalty set every coefficient to "
            "zero."
        )
    table_rows = [
        [*texts, Cell(format_significant(coefficient, keep_zeros=True), coefficient)]
        for *texts, coefficient in rows[[*column_labels, "coefficient"]].itertuples(index=False)
    ]
    caption = (
        "The final fit on all samples. A positive coefficient "
        f"{results.phrases.positive_coefficient}. Coefficients apply to the preprocessed values, "
        "and are shrunken by the penalty."
    )
    size_text = format_count(rows["feature"].nunique(), "feature")
    title = f"The signature of {format_model(model)}: {size_text}"
    return Table(
        title, caption, [*column_labels.values(), "Coefficient"], table_rows, "signature.tsv"
    )
