"""The sections on `subgroups` and on the random-effects summary of sites, and their methods."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from foldwise.config.tasks import format_metric_name
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import MEAN_ERROR, MIN_EVENT_COUNT, Estimate
from foldwise.evaluation.formatting import format_estimate, format_interval, format_list
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Chart, Element, FindingList, Heading
from foldwise.report.formatting import (
    build_file_stem,
    format_cohort,
    format_metric_title,
    format_model,
    format_p_value,
)
from foldwise.report.outcomes.survival.design import SurvivalDesign
from foldwise.report.results import Results, filter_rows, get_row_estimate, group_rows
from foldwise.report.style import ACCENT_COLOUR, GREY, SeriesStyle

_MIN_GROUP_COUNT = 5
"""The counts of a smaller level could reveal a participant's outcome."""
_MAX_PLOTTED_SITES = 40
_PLOTTED_COLUMNS = ["n", "events", "metric", "estimate", "lower", "upper", "predicted", "observed"]


def build_subgroup_section(results: Results) -> Iterator[Element]:
    table = results.get_table("subgroups")
    if table.empty:
        return
    findings = [
        finding for finding in results.summary.study_findings if finding.code == "subgroups-differ"
    ]
    if findings:
        yield FindingList(findings)
    elif table["p_adjusted"].notna().any():
        yield "No subgroups are shown to differ. Small ones can differ widely without showing it."
    else:
        yield "Too few subgroups have enough events to test whether they differ."
    yield (
        f"An estimate is withheld (NA) for fewer than {MIN_EVENT_COUNT} participants with an event "
        f"or outside the largest class. Levels of fewer than {_MIN_GROUP_COUNT} participants are "
        "only in tables/subgroups.tsv."
    )
    number = 0
    for cohort, cohort_rows in group_rows(table, "cohort").items():
        model = cohort_rows["model"].iloc[0]
        yield Heading(f"{format_cohort(cohort)}: {format_model(model)}")
        shown_rows = filter_rows(
            cohort_rows[cohort_rows["groups"] >= _MIN_GROUP_COUNT], model=model
        )
        for (column, metric), rows in shown_rows.groupby(["by", "metric"], sort=False):
            if rows["estimate"].notna().any() or metric != MEAN_ERROR:
                number += 1
                stem = build_file_stem("subgroups", number, str(column))
                yield _plot_subgroups(results, rows, stem)


def _plot_subgroups(results: Results, rows: pd.DataFrame, stem: str) -> Chart:
    first = rows.iloc[0]
    metric, p_value = first["metric"], first["p_adjusted"]
    intervals = [_to_interval(results, row, row["subset"]) for row in rows.to_dict("records")]
    if metric == MEAN_ERROR:
        reference, caption = 0.0, _describe_mean_error(results)
    else:
        reference = results.get_estimate(metric, first["model"], first["cohort"]).estimate
        caption = "The dashed line is the overall result."
    caption += f" {_describe_counts(results)}"
    if not math.isnan(p_value):
        caption += f" Adjusted p-value for a difference between levels: {format_p_value(p_value)}."
    title = f"{format_metric_title(metric)} by {first['by']}"
    ax = plots.plot_intervals(title, metric, intervals, reference)
    return render_chart(ax, stem, caption, rows[["subset", *_PLOTTED_COLUMNS]])


def _to_interval(
    results: Results, row: Mapping[Any, Any], label: str
) -> tuple[SeriesStyle, Estimate]:
    counts = f"{row['events']:,}/{row['n']:,}" if _has_events(results) else f"{row['n']:,}"
    style = SeriesStyle(f"{label} ({counts})", ACCENT_COLOUR)
    return style, Estimate(row["estimate"], row["lower"], row["upper"])


def _has_events(results: Results) -> bool:
    return len(results.summary.classes) == 2 or bool(results.summary.horizons)


def _describe_counts(results: Results) -> str:
    if not _has_events(results):
        return "Parentheses give the number of samples."
    events = f"‘{list(results.summary.classes)[1]}’" if results.summary.classes else "events"
    return f"Parentheses give {events} / samples."


def _describe_mean_error(results: Results) -> str:
    target = "outcome"
    if results.summary.classes:
        target = f"fraction of ‘{list(results.summary.classes)[1]}’"
    elif results.summary.horizons:
        design = SurvivalDesign.from_summary(results.summary)
        target = f"{design.probability_name} at {results.summary.horizons[-1]:g}"
    return f"The predicted minus the observed {target}, in standard deviations; 0 is ideal."


def build_site_section(results: Results) -> Iterator[Element]:
    summaries = results.get_table("random_effects")
    if summaries.empty:
        return
    yield describe_next_site(results)
    yield (
        "The summary is the mean over sites like these. The interval for the next site also allows "
        "for how much they vary, and with few sites it is wide. Only sites with at least "
        f"{MIN_EVENT_COUNT} participants with an event or outside the largest class count."
    )
    for number, summary in enumerate(summaries.to_dict("records"), 1):
        yield _plot_sites(results, summary, build_file_stem("next-site", number, summary["model"]))


def describe_next_site(results: Results) -> str:
    """Return a sentence on the first random-effects summary; empty if there is none."""
    for row in results.get_table("random_effects").head(1).to_dict("records"):
        return (
            f"Over {format_count(row['sites'], 'site')}, the mean "
            f"{format_metric_name(row['metric'])} of {format_model(row['model'])} is "
            f"{format_estimate(get_row_estimate(row, 'estimate'))}. At the next site, expect "
            f"{format_interval(_get_prediction(row))} (95% prediction interval)."
        )
    return ""


def _get_prediction(summary: Mapping[Any, Any]) -> Estimate:
    return Estimate(summary["estimate"], summary["prediction_lower"], summary["prediction_upper"])


def _plot_sites(results: Results, summary: Mapping[Any, Any], stem: str) -> Chart:
    model, metric = summary["model"], summary["metric"]
    table = results.get_table("site_performance", model=model, metric=metric)
    rows = table.dropna(subset="estimate").to_dict("records")
    intervals = [_to_interval(results, row, row["site"]) for row in rows[:_MAX_PLOTTED_SITES]]
    intervals.append((SeriesStyle("Mean", GREY), get_row_estimate(summary, "estimate")))
    intervals.append((SeriesStyle("Next site", GREY), _get_prediction(summary)))
    reference, caption = results.task.chance_level, "The dashed line is chance."
    if metric == MEAN_ERROR:
        reference, caption = 0.0, _describe_mean_error(results)
    caption += (
        f" {_describe_counts(results)} P-value for a difference between sites: "
        f"{format_p_value(summary['p'])}."
    )
    if len(rows) > _MAX_PLOTTED_SITES:
        caption += f" The first {_MAX_PLOTTED_SITES} of {len(rows):,} sites are drawn."
    title = f"{format_metric_title(metric)} by site: {model}"
    ax = plots.plot_intervals(title, metric, intervals, reference)
    return render_chart(ax, stem, caption, plots.tabulate_intervals("site", intervals))


def describe_methods(results: Results) -> Iterator[str]:
    if "subgroups" in results.tables:
        columns = format_list(results.get_table("subgroups")["by"].unique())
        yield (
            f"Performance was estimated in subgroups by {columns}, and compared by Cochran's Q "
            "with Holm's correction."
        )
    if "random_effects" in results.tables:
        yield (
            "Sites were summarised by a random-effects model, fitted by restricted maximum "
            "likelihood with Knapp and Hartung's standard error. The prediction interval "
            "(Higgins et al. 2009) was integrated over the confidence distribution of the variance "
            "between sites."
        )
