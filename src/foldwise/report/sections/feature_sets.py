"""The section on feature sets, such as pathways, with overlapping ones folded together."""

from collections.abc import Iterator

import pandas as pd

from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_significant
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Element, Table
from foldwise.report.formatting import build_count_cell, format_model, format_p_value
from foldwise.report.results import Results
from foldwise.report.style import ACCENT_COLOUR, GREY, SeriesStyle

_FDR_LEVEL = 0.1
_MIN_SHOWN_SETS, _MAX_PLOTTED_SETS, _MAX_LISTED_SETS = 5, 15, 50
"""The enriched sets are shown, within these limits."""
_MAX_FOLDED_NAMES = 3


def build_section(results: Results) -> Iterator[Element]:
    if "feature_sets" not in results.tables:
        return
    rows = results.get_table("feature_sets")
    if rows.empty:
        yield (
            "No feature set was tested: none has two features that passed the filters, or every "
            "model is too slow to explain in every fold."
        )
        return
    leaders = rows[rows["folded_into"] == ""]
    yield (
        f"{_summarize(rows, leaders)} A set's importance is the covariance of the outcome with its "
        f"features' held-out contributions to {format_model(rows['model'].iloc[0])}. It is "
        "enriched if its features matter more than the table's others, allowing for its size and "
        "for their correlation. A signal spread evenly over the table enriches no set."
    )
    leaders = leaders.head(max(int((leaders["fdr"] <= _FDR_LEVEL).sum()), _MIN_SHOWN_SETS))
    yield _plot_sets(leaders.head(_MAX_PLOTTED_SETS))
    yield _build_table(leaders.head(_MAX_LISTED_SETS), rows)


def describe_methods(results: Results) -> Iterator[str]:
    """Yield the sentences for the methods text."""
    rows = results.get_table("feature_sets")
    if not rows.empty:
        yield (
            f"For {format_count(len(rows), 'feature set')} "
            f"({results.summary.study.values['feature_sets']}), we compared the members' held-out "
            "importance, the covariance of their contributions with the outcome, with that of all "
            "features. The one-sided test reduced each set's size by a variance inflation factor "
            "for correlation (Wu and Smyth 2012), estimated over independent samples or groups, "
            "and false discovery rates follow Benjamini and Hochberg."
        )


def _summarize(rows: pd.DataFrame, leaders: pd.DataFrame) -> str:
    total_text = format_count(len(rows), "set")
    enriched_count = int((rows["fdr"] <= _FDR_LEVEL).sum())
    if not enriched_count:
        return (
            f"Of {total_text}, none is enriched at a false discovery rate (FDR) of {_FDR_LEVEL}, "
            "so the order below may be chance."
        )
    return (
        f"Of {total_text}, {enriched_count:,} {'is' if enriched_count == 1 else 'are'} enriched at "
        f"a false discovery rate (FDR) of {_FDR_LEVEL}, or "
        f"{(leaders['fdr'] <= _FDR_LEVEL).sum():,} with overlapping sets folded together."
    )


def _format_names(rows: pd.DataFrame) -> list[str]:
    if "assay" not in rows:
        return rows["set"].tolist()
    return [f"{name} ({assay})" for name, assay in zip(rows["set"], rows["assay"], strict=True)]


def _plot_sets(rows: pd.DataFrame) -> Chart:
    styles = [SeriesStyle(f"FDR ≤ {_FDR_LEVEL}", ACCENT_COLOUR), SeriesStyle("Others", GREY)]
    ax = plots.create_row_axes(
        "Top feature sets",
        "Enrichment (z)",
        _format_names(rows),
        [format_p_value(fdr) for fdr in rows["fdr"]],
        plots.to_swatches(styles),
        row_height=plots.compute_row_height(len(rows)),
        value_heading="FDR",
    )
    colours = [ACCENT_COLOUR if fdr <= _FDR_LEVEL else GREY for fdr in rows["fdr"]]
    plots.draw_bars(ax, rows["z"].to_numpy(), colours)
    caption = "Each bar is the most enriched of a cluster of overlapping sets."
    return render_chart(ax, "feature-sets", caption, rows)


def _build_table(leaders: pd.DataFrame, rows: pd.DataFrame) -> Table:
    table_rows: list[list[Cell | str]] = []
    for name, row in zip(_format_names(leaders), leaders.to_dict("records"), strict=True):
        is_folded = rows["folded_into"] == row["set"]
        if "assay" in rows:
            is_folded &= rows["assay"] == row["assay"]
        table_rows.append(
            [
                name,
                build_count_cell(row["size"]),
                Cell(format_significant(row["importance"], 2), row["importance"]),
                Cell(format_p_value(row["fdr"]), row["fdr"]),
                row["top_features"],
                _format_folded_names(rows.loc[is_folded, "set"].tolist()),
            ]
        )
    caption = (
        "The size counts the features that passed the filters in some fold. A set is folded into a "
        "more enriched one if they share over half of the smaller."
    )
    header = ["Set", "Size", "Importance", "FDR", "Top features", "Sets folded into it"]
    hint = "The study's `tables/feature_sets.tsv` has every set."
    return Table("Feature sets", caption, header, table_rows, "tables/feature_sets.tsv", hint)


def _format_folded_names(names: list[str]) -> str:
    text = "; ".join(names[:_MAX_FOLDED_NAMES])
    if len(names) > _MAX_FOLDED_NAMES:
        text += f"; and {len(names) - _MAX_FOLDED_NAMES:,} more"
    return text
