"""The section on signatures: their loss against the full model, markers and manual scoring."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator

from foldwise.evaluation.conclusion import SIGNATURE
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.results.columns import NON_INFERIORITY_MARGIN
from foldwise.report import manual_scoring
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, Table
from foldwise.report.formatting import (
    build_estimate_cell,
    format_metric_title,
)
from foldwise.report.results import Results, get_row_estimate
from foldwise.report.style import ACCENT_COLOUR, GREY, SeriesStyle


def _get_cv_rows(results: Results) -> pd.DataFrame:
    return results.get_table("panels", cohort=CV).sort_values("size")


def build_section(results: Results) -> Iterator[Element]:
    if "panels" not in results.tables:
        return
    yield results.get_conclusion_text(SIGNATURE)
    yield (
        "A signature is sufficient if its interval is above chance, and that of its difference "
        f"from the full omics model excludes a loss of {NON_INFERIORITY_MARGIN:g}. Each fold "
        "selected its own markers, so these results test the selection procedure; only a new "
        "cohort tests the final list."
    )
    if results.has_main_estimate:
        yield _plot_size_curve(results)
    yield _build_size_table(results)
    for row in _get_cv_rows(results).itertuples():
        tables = list(manual_scoring.build_elements(results, row.model))
        if row.recommended:
            yield from tables
        else:
            yield Collapsible(f"The markers of {row.model}", tables)


def _plot_size_curve(results: Results) -> Chart:
    rows, metric = _get_cv_rows(results), results.task.main_metric
    full_estimate = results.get_estimate(metric, results.summary.omics_model)
    signature_style = SeriesStyle("signature", ACCENT_COLOUR, "o")
    full_style = SeriesStyle(f"full model ({results.summary.omics_model})", GREY, "s")
    y_label = f"{format_metric_title(metric)}, with 95% CI"
    ax = create_axes("Performance against size", "Markers", y_label, [signature_style, full_style])
    labels, x = [*map(str, rows["size"]), "all"], np.arange(len(rows))
    ax.axhline(
        full_estimate.estimate,
        **replace(full_style, marker="", line_style="--", line_width=1).line_kwargs,
    )
    ax.vlines(x, rows["estimate_lower"], rows["estimate_upper"], ACCENT_COLOUR, lw=2)
    ax.plot(x, rows["estimate"], ms=7, **replace(signature_style, line_style="-").line_kwargs)
    ax.vlines(len(x), full_estimate.lower, full_estimate.upper, GREY, lw=2)
    ax.plot(len(x), full_estimate.estimate, ms=7, **full_style.line_kwargs)
    ax.set_xlim(-0.5, len(x) + 0.5)
    ax.xaxis.set_major_locator(FixedLocator(list(range(len(labels)))))
    ax.xaxis.set_major_formatter(lambda position, _: labels[round(position)])
    records = zip(rows["estimate"], rows["estimate_lower"], rows["estimate_upper"], strict=True)
    table = pd.DataFrame(
        [*records, (full_estimate.estimate, full_estimate.lower, full_estimate.upper)],
        columns=["estimate", "lower", "upper"],
    )
    table.insert(0, "markers", labels)
    caption = (
        "All on the same held-out samples, without covariates. Judge a loss by the paired "
        "differences in the table, not by whether these intervals overlap."
    )
    return render_chart(ax, "signature-sizes", caption, table)


def _build_size_table(results: Results) -> Table:
    metric = results.task.main_metric
    rows: list[list[Cell | str]] = []
    for row in results.get_table("panels").to_dict("records"):
        is_sufficient_text = "yes" if row["sufficient"] else "not shown"
        cohort_text = "cross-validation" if row["cohort"] == CV else f"in cohort ‘{row['cohort']}’"
        rows.append(
            [
                Cell(row["model"], detail=cohort_text),
                build_estimate_cell(get_row_estimate(row, "estimate"), metric),
                build_estimate_cell(get_row_estimate(row, "difference"), metric, signed=True),
                "NA" if np.isnan(row["difference"]) else is_sufficient_text,
            ]
        )
    header = ["Signature", format_metric_title(metric), "Minus the full model", "Sufficient"]
    return Table("Performance by size", "With 95% intervals.", header, rows, "tables/panels.tsv")
