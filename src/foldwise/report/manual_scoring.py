"""Tables of a signature's markers and of the constants needed to score a sample manually."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from foldwise.core.messages import format_count
from foldwise.evaluation.formatting import format_significant
from foldwise.report.elements import Cell, Download, Element, Table
from foldwise.report.formatting import add_subtitle, build_percent_cell, format_table_name
from foldwise.report.results import Results

_TRANSFORM_INSTRUCTIONS = {
    "log2": "take log2(value + {pseudocount:.6g})",
    "arcsine": "take the arcsine of the square root",
    "m_value": "take the M-value, log2(value / (1 − value))",
}
_CONSTANT_LABELS = {
    "threshold": "Threshold",
    "low_up_to": "Low risk up to",
    "high_above": "High risk above",
}
_BASELINE_PREFIX = "baseline_"


def build_elements(results: Results, model: str) -> Iterator[Element]:
    """Yield the marker table, the scoring table and the download of the signature `model`."""
    rows = results.get_table("signature", model=model)
    markers = rows.dropna(subset="centre")  # drops the intercept rows
    if markers.empty:
        yield f"The final {model} model is not linear in its markers, so it has no table."
        return
    yield _build_marker_table(results, model, markers.drop_duplicates("feature"))
    yield _build_scoring_table(results, model, rows, markers.iloc[0])
    yield Download("The same to full precision, as in signature.tsv:", f"signature-{model}", rows)


def _build_marker_table(results: Results, model: str, markers: pd.DataFrame) -> Table:
    table_rows: list[list[Cell | str]] = [
        [row.label, build_percent_cell(row.selected), row.stand_ins or "none"]
        for row in markers.itertuples()
    ]
    caption = (
        "The final fit on all samples selected these. A marker that few folds selected may not "
        "replicate in another study. A stand-in is highly correlated with its marker; substituting "
        "it requires a new fit."
    )
    title = f"The {format_count(len(markers), 'marker')} of {model}"
    title = add_subtitle(title, format_table_name(results.summary, markers["assay"].iloc[0]))
    return Table(title, caption, ["Marker", "Selection frequency", "Stand-ins"], table_rows)


def _build_number_cell(value: float) -> Cell:
    return Cell("" if math.isnan(value) else format_significant(value, 6), value)


def _build_scoring_table(
    results: Results, model: str, rows: pd.DataFrame, first_marker: pd.Series
) -> Table:
    columns = ["coefficient", "centre", "spread"]
    if not math.isnan(first_marker["fill"]):
        columns.append("fill")
    is_per_class = rows["class"].nunique() > 1
    table_rows = []
    for row in rows.round({"coefficient": 8}).to_dict("records"):
        detail = f"for {row['class']}" if is_per_class else ""
        number_cells = [_build_number_cell(row[column]) for column in columns]
        if not math.isnan(row["centre"]):
            table_rows.append([Cell(row["label"], detail=detail), *number_cells])
            continue
        constants = {"Intercept": row["coefficient"], **_get_decision_constants(row)}
        for name, value in constants.items():
            table_rows.append(
                [Cell(name, detail=detail), _build_number_cell(value), *number_cells[1:]]
            )
    caption = (
        f"For each marker: {'; '.join(_describe_scoring_steps(first_marker))}. Add these and the "
        f"intercept to get the score. {results.phrases.score_interpretation}"
    )
    header = ["Term", *(column.capitalize() for column in columns)]
    return Table(f"Scoring by hand: {model}", caption, header, table_rows, "signature.tsv")


def _get_decision_constants(row: dict[Any, Any]) -> dict[str, float]:
    """Return, by label, the constants that convert a score to a predicted label or to survival."""
    baseline_labels = {
        column: f"Baseline {column.removeprefix(_BASELINE_PREFIX).replace('_', ' at ')}"
        for column in row
        if column.startswith(_BASELINE_PREFIX)
    }
    return {
        label: row[column]
        for column, label in (baseline_labels | _CONSTANT_LABELS).items()
        if not math.isnan(row.get(column, math.nan))
    }


def _describe_scoring_steps(marker: pd.Series) -> Iterator[str]:
    """Yield the preprocessing instructions for `marker`, which apply to all of its signature."""
    if marker["zero_is_missing"]:
        yield "count a zero as missing"
    if marker["normalize"] == "depth":
        yield "divide by the sample's depth (its total over all features)"
        if marker["total"] != 1:
            yield f"multiply by {marker['total']:,.10g}"
    if not math.isnan(marker["fill"]):
        yield "replace a missing value with the fill"
    if marker["transform"] == "log2" and not marker["pseudocount"]:
        yield "take log2"
    elif marker["transform"] != "none":
        yield _TRANSFORM_INSTRUCTIONS[marker["transform"]].format(pseudocount=marker["pseudocount"])
    yield "subtract the centre, divide by the spread, and multiply by the coefficient"
