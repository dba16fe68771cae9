"""The features and clusters that are shown to matter, and their paragraph of the methods."""

from collections.abc import Iterator

import pandas as pd

from foldwise.config.names import OMICS
from foldwise.core.messages import format_count
from foldwise.evaluation.biomarkers import FDR_LEVEL
from foldwise.evaluation.biomarkers.adjustment import BETWEEN_GROUPS, WITHIN_GROUPS
from foldwise.evaluation.biomarkers.q_values import MIN_CLUSTER_CORRELATION
from foldwise.evaluation.formatting import format_list
from foldwise.report.elements import Cell, Element, Table
from foldwise.report.formatting import build_count_cell, format_p_value, format_table_name
from foldwise.report.results import Results

_SOURCE_FILE = "tables/biomarkers.tsv"
_MAX_LISTED_MEMBERS = 20
_LEVEL_TEXT = f"at a false discovery rate of {FDR_LEVEL:.0%}"
_COMPARISON_TEXTS = {
    BETWEEN_GROUPS: "Each group counted once, with the mean of its samples.",
    WITHIN_GROUPS: "Samples were compared only within their group.",
}


def has_biomarker_analysis(results: Results) -> bool:
    return not results.get_table("biomarker_analyses").empty


def build_elements(results: Results) -> Iterator[Element]:
    """Yield the verdict, and the tables of the selected features and clusters."""
    analyses, rows = results.get_table("biomarker_analyses"), _get_discoveries(results)
    features = rows[rows["q_value"] <= FDR_LEVEL]
    clusters = _list_clusters(rows)
    if analyses["tested"].any():
        yield _describe_discoveries(results, len(features), len(clusters))
    for table in analyses["assay"][analyses["tested"] == 0]:
        name = format_table_name(results.summary, table) or "the table"
        yield (
            f"No feature of {name} could be tested: too few independent samples differ in outcome, "
            "given their groups, batches and covariates."
        )
    if not features.empty:
        yield _build_feature_table(results, features)
    if clusters:
        yield _build_cluster_table(results, clusters)


def list_verdicts(results: Results, ranked_features: pd.DataFrame) -> list[str]:
    """Return, for each row of `ranked_features`, whether it is shown to matter."""
    texts = {
        (row.assay, row.feature): "yes" if row.q_value <= FDR_LEVEL else "as one of a cluster"
        for row in _get_discoveries(results).itertuples()
    }
    rows, tables = _add_assay_column(ranked_features), results.get_table("biomarker_analyses")
    table_names = set(tables["assay"])  # excludes the covariates
    return [
        texts.get(key, "not shown") if key[0] in table_names else ""
        for key in zip(rows["assay"], rows["feature"], strict=True)
    ]


def describe_methods(results: Results) -> Iterator[str]:
    if not has_biomarker_analysis(results):
        return
    analyses = results.get_table("biomarker_analyses")
    scope = "each table separately" if len(analyses) > 1 else "all samples"
    yield (
        "To identify features that carry signal beyond the other features, we fitted a Bayesian "
        f"sparse regression to {scope}, with a spike-and-slab prior that corrects for "
        "multiplicity, by Markov chain Monte Carlo. The features were preprocessed as above, but "
        "not filtered by correlation or near-zero variance, nor aligned by batch."
    )
    if adjustments := _list_adjustments(results):
        yield f"The regression was adjusted for {format_list(adjustments)}."
    for comparison, text in _COMPARISON_TEXTS.items():
        tables = analyses["assay"][analyses["comparison"] == comparison]
        if len(tables) == len(analyses):
            yield text
        elif len(tables):
            names = format_list(format_table_name(results.summary, table) for table in tables)
            yield f"For {names}, {text[0].lower()}{text[1:]}"
    yield (
        "Posterior inclusion probabilities were converted to q-values, and we report features "
        f"{_LEVEL_TEXT}. Features that could replace each other, with an absolute correlation "
        f"above {MIN_CLUSTER_CORRELATION:g} with a leading feature, were tested together as a "
        "cluster. No predictive model used this analysis."
    )


def _add_assay_column(rows: pd.DataFrame) -> pd.DataFrame:
    return rows if "assay" in rows else rows.assign(assay=OMICS)


def _get_discoveries(results: Results) -> pd.DataFrame:
    """Return the features that are selected, alone or in a cluster."""
    return _add_assay_column(results.get_table("biomarkers"))


def _list_clusters(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the rows of each selected cluster, in order of evidence."""
    rows = rows[rows["cluster_q_value"] <= FDR_LEVEL]
    return [members for _, members in rows.groupby(["cluster_q_value", "assay", "cluster"])]


def _list_adjustments(results: Results) -> list[str]:
    study = results.summary.study
    return [*study.batch_columns, *study.covariates]


def _describe_discoveries(results: Results, feature_count: int, cluster_count: int) -> str:
    analyses = results.get_table("biomarker_analyses")
    others = "the other features of its table" if len(analyses) > 1 else "the other features"
    definition = (
        "A feature is shown to matter if it carries signal beyond "
        f"{format_list([others, *_list_adjustments(results)])}."
    )
    tested = format_count(int(analyses["tested"].sum()), "tested feature")
    if feature_count:
        verb = "is" if feature_count == 1 else "are"
        verdict = f"Of {tested}, {feature_count:,} {verb} shown to matter, {_LEVEL_TEXT}."
    else:
        verdict = f"Of {tested}, none is shown to matter on its own, {_LEVEL_TEXT}."
    if cluster_count:
        verdict += (
            f" There is signal in {format_count(cluster_count, 'cluster')} of features that the "
            "data cannot tell apart."
        )
    elif not feature_count:
        verdict += (
            " Nor is any cluster of correlated features. A model can still predict, if many "
            "features each carry a little of the signal."
        )
    return f"{verdict} {definition}"


def _build_q_value_cell(q_value: float) -> Cell:
    return Cell(format_p_value(q_value), q_value)


def _build_feature_table(results: Results, rows: pd.DataFrame) -> Table:
    trend = results.phrases.trend
    direction_labels = {"higher": f"rises with {trend}", "lower": f"falls with {trend}"}
    table_rows: list[list[Cell | str]] = [
        [
            row.label,
            _build_q_value_cell(row.q_value),
            Cell(f"{row.probability:.3f}", row.probability),
            direction_labels.get(row.direction, row.direction),
        ]
        for row in rows.itertuples()
    ]
    caption = (
        f"On average, at most {FDR_LEVEL:.0%} of the features in such a list are false. The "
        "probability is that this feature has an effect. The direction holds the other features "
        "fixed, so it can differ from the feature's direction alone. Neither implies causation."
    )
    header = ["Feature", "q-value", "Probability", "Direction"]
    _append_assays(results, header, table_rows, rows["assay"].tolist())
    return Table("Biomarkers: features shown to matter", caption, header, table_rows, _SOURCE_FILE)


def _build_cluster_table(results: Results, clusters: list[pd.DataFrame]) -> Table:
    table_rows: list[list[Cell | str]] = [
        [
            _format_members(members["label"].tolist()),
            _build_q_value_cell(members["cluster_q_value"].iloc[0]),
            build_count_cell(len(members)),
        ]
        for members in clusters
    ]
    caption = (
        "The q-value is for the claim that at least one feature of the cluster matters. The "
        "likeliest comes first."
    )
    header = ["Features", "q-value", "Size"]
    _append_assays(results, header, table_rows, [rows["assay"].iloc[0] for rows in clusters])
    title = "Biomarkers: clusters that the data cannot resolve"
    return Table(title, caption, header, table_rows, _SOURCE_FILE)


def _format_members(labels: list[str]) -> str:
    text, omitted_count = "; ".join(labels[:_MAX_LISTED_MEMBERS]), len(labels) - _MAX_LISTED_MEMBERS
    return f"{text}; and {omitted_count:,} more" if omitted_count > 0 else text


def _append_assays(
    results: Results, header: list[str], rows: list[list[Cell | str]], tables: list[str]
) -> None:
    """Add a column with each row's entry of `tables`, if the study has several tables."""
    if len(results.get_table("biomarker_analyses")) > 1:
        header.append("Assay")
        for row, table in zip(rows, tables, strict=True):
            row.append(format_table_name(results.summary, table))
