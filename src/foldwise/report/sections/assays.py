"""The section on each assay's performance alone and its gain over the other assays."""

import math
from collections.abc import Iterator
from typing import Any

from foldwise.config.names import ENSEMBLE
from foldwise.config.tasks import format_metric_name
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.formatting import format_estimate, format_list, format_score
from foldwise.report import comparisons, plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Element, Table
from foldwise.report.formatting import (
    DATA_KIND_LABELS,
    build_count_cell,
    build_estimate_cell,
    build_percent_cell,
    format_metric_title,
    format_p_value,
)
from foldwise.report.results import Results, get_row_estimate
from foldwise.report.style import get_model_style


def describe_conclusions(results: Results) -> Iterator[str]:
    """Yield the overview's sentences on each assay's performance and gain."""
    rows = results.get_table("assays").to_dict("records")
    if not rows:
        return
    metric = results.task.main_metric
    if not results.has_main_estimate:
        yield f"The assays could not be compared, as the {format_metric_name(metric)} is NA."
        return
    single_assay_text = format_list(_describe_single_assay(results, row) for row in rows)
    ensemble_score = format_score(results.get_estimate(metric, ENSEMBLE).estimate)
    yield (
        f"One assay at a time, the {format_metric_name(metric)} is {single_assay_text}. Together "
        f"it is {ensemble_score}."
    )
    yield " ".join(_describe_gain(row["assay"], get_row_estimate(row, "gain")) for row in rows)


def _describe_single_assay(results: Results, row: dict[Any, Any]) -> str:
    text = f"{format_score(row['alone'])} with ‘{row['assay']}’"
    if row["samples"] < results.summary.samples:
        text += f" (in its {format_count(row['samples'], 'sample')})"
    return text


def _describe_gain(assay: str, gain: Estimate) -> str:
    if math.isnan(gain.estimate):
        return f"Too few samples have ‘{assay}’ and another assay to estimate its gain."
    conclusion = "is not shown to help"
    if gain.lower > 0:
        conclusion = "helps"
    elif gain.upper < 0:
        conclusion = "lowers performance"
    return f"Adding ‘{assay}’ to the rest {conclusion}: {format_estimate(gain, signed=True)}."


def build_section(results: Results) -> Iterator[Element]:
    if "assays" not in results.tables:
        return
    yield (
        "Each assay has its own preprocessing and models, and enters the ensemble as one score, so "
        "an assay with many features cannot dominate a small one. Redundant assays each add "
        "little, however well they predict alone."
    )
    yield _build_assay_table(results)
    if results.has_main_estimate:
        yield _plot_gains(results)


def _build_assay_table(results: Results) -> Table:
    summary, metric = results.summary, results.task.main_metric
    rows: list[list[Cell | str]] = []
    for row in results.get_table("assays").to_dict("records"):
        assay = row["assay"]
        model_cell = comparisons.build_model_cell(results, assay)
        is_outlier = results.get_table("predictions", model=assay)["outlier"]
        rows.append(
            [
                Cell(
                    assay,
                    detail=DATA_KIND_LABELS[summary.assays[assay]["kind"]],
                    colour=model_cell.colour,
                ),
                build_count_cell(row["samples"]),
                build_count_cell(row["features"]),
                build_estimate_cell(get_row_estimate(row, "alone"), metric),
                build_estimate_cell(get_row_estimate(row, "gain"), metric, signed=True),
                Cell(format_p_value(row["p"]), row["p"], format_count(row["compared"], "sample")),
                build_percent_cell(is_outlier.mean()),
            ]
        )
    header = ["Assay", "Samples", "Features", f"{format_metric_title(metric)} alone", "Gain", "p"]
    caption = (
        "The gain is the ensemble of all assays minus the ensemble without this one, on the "
        "held-out samples that have it and another. Outliers are held-out samples outside the "
        "training distribution."
    )
    if results.has_incomplete_assays:
        caption += " Alone, each assay is tested on its own samples, so those results are unpaired."
    return Table("Performance by assay", caption, [*header, "Outliers"], rows, "tables/assays.tsv")


def _plot_gains(results: Results) -> Chart:
    rows = [
        (get_model_style(results, row["assay"]), get_row_estimate(row, "gain"))
        for row in results.get_table("assays").to_dict("records")
    ]
    title = "Gain of each assay over the others"
    ax = plots.plot_intervals(title, results.task.main_metric, rows, 0, signed=True)
    caption = (
        "Right of zero, the ensemble performed better with the assay than without. If an interval "
        "includes zero, its upper bound is the largest plausible gain."
    )
    return render_chart(ax, "assay-gains", caption, plots.tabulate_intervals("assay", rows))
