"""The section on external cohorts, compared with cross-validation."""

from collections.abc import Iterator

import pandas as pd

from foldwise.config.adapted_names import get_adapted_name, get_frozen_name
from foldwise.config.names import BASELINE, COVARIATES
from foldwise.core.messages import format_count
from foldwise.evaluation.conclusion import format_transfer_id
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.results.summary import prefix_cohort_findings
from foldwise.report import comparisons
from foldwise.report.elements import (
    Cell,
    Download,
    Element,
    FindingList,
    Heading,
    ReportOnly,
    Table,
)
from foldwise.report.formatting import (
    build_count_cell,
    build_estimate_cell,
    build_file_stem,
    build_percent_cell,
    format_metric_title,
)
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results, filter_rows
from foldwise.report.site_figures import build_model_figures


def build_section(results: Results) -> Iterator[Element]:
    if results.summary.cohorts:
        yield (
            "The final model, fitted on all of the study's samples, predicted each cohort without "
            "training on it; only the adapted models used the cohort's values. Lower performance "
            "than in cross-validation suggests that the cohort differs in its population or its "
            "measurement."
        )
    for number, name in enumerate(results.summary.cohorts, 1):
        yield from _build_cohort_elements(results, name, build_file_stem("cohort", number, name))


def _build_cohort_elements(results: Results, name: str, stem: str) -> Iterator[Element]:
    cohort, model = results.summary.cohorts[name], results.get_cohort_model(name)
    rows = results.get_table("cohort_predictions", cohort=name, model=model)
    outcome = build_outcome_report(results.summary)
    yield Heading(name)
    yield results.get_conclusion_text(format_transfer_id(name))
    opening = comparisons.describe_cohort_result(results, name)
    if not results.has_several_assays:
        opening += f" Its table covers {cohort.coverage:.0%} of the model's feature importance."
    yield (
        f"{opening} The predictions for its {format_count(len(rows), 'sample')}: "
        f"{outcome.summarize_predictions(rows)}, with {rows['outlier'].sum():,} flagged as "
        "outliers."
    )
    if results.has_several_assays:
        yield _build_assay_table(results, name, rows)
    if warnings := [finding for finding in cohort.findings if finding.level == "warning"]:
        yield FindingList(prefix_cohort_findings(name, warnings))
    yield ReportOnly(lambda identified: _build_sample_elements(identified, name, stem))
    if not cohort.evaluated:
        return
    has_main_metric = comparisons.select_cohort_metric(results, name) == results.task.main_metric
    if comparisons.list_cohort_models(results, name, [COVARIATES]) and has_main_metric:
        yield comparisons.describe_cohort_gain(results, name)
    yield _build_cv_comparison_table(results, name)
    caption = "The intervals reflect the cohort's size, and treat the final model as fixed."
    yield comparisons.plot_model_comparison(
        results, f"{stem}-models", f"Every model in {name}", caption, name
    )
    if model == results.primary_model:
        yield from outcome.build_cohort_elements(
            results, name, filter_rows(rows, left_out=""), stem
        )
    yield from build_model_figures(results, name, stem)


def _build_assay_table(results: Results, cohort: str, rows: pd.DataFrame) -> Table:
    metric, coverage = results.task.main_metric, results.summary.cohorts[cohort].coverage_by_assay
    models = {assay: assay for assay in results.summary.assays}
    if results.get_cohort_model(cohort) not in results.summary.models:  # on another scale
        models = {assay: get_adapted_name(assay, results.summary.models) for assay in models}
    table_rows: list[list[Cell | str]] = [
        [
            assay,
            build_count_cell(
                len(results.get_table("cohort_predictions", cohort=cohort, model=model))
            ),
            build_percent_cell(coverage.get(assay, 0)),
            build_count_cell(rows[f"outlier_{assay}"].sum() if f"outlier_{assay}" in rows else 0),
            build_estimate_cell(results.get_estimate(metric, model, cohort), metric),
        ]
        for assay, model in models.items()
    ]
    header = [
        "Assay",
        "Samples scored",
        "Coverage",
        "Outliers",
        f"{format_metric_title(metric)} alone",
    ]
    caption = (
        "Coverage is the fraction of the model's feature importance that the cohort's table "
        "contains."
    )
    return Table(f"The assays in {cohort}", caption, header, table_rows)


def _build_sample_elements(results: Results, cohort: str, stem: str) -> Iterator[Element]:
    rows = results.get_table(
        "cohort_predictions", cohort=cohort, model=results.get_cohort_model(cohort)
    )
    text = f"Every sample's prediction, as in cohorts/{cohort}/predictions.tsv:"
    yield Download(text, f"{stem}-predictions", rows.drop(columns="cohort"))
    yield from build_outcome_report(results.summary).list_flagged_samples(rows)


def _build_cv_comparison_table(results: Results, name: str) -> Table:
    metrics = results.metrics.cohort
    frozen_model = get_frozen_name(results.get_cohort_model(name), results.summary.models)
    row_specs = [
        *(
            (Cell("This cohort", detail=model), model, name)
            for model in comparisons.list_cohort_models(results, name, [frozen_model])
        ),
        (Cell("Cross-validation", detail=frozen_model), frozen_model, CV),
        (Cell("Baseline", detail="in this cohort"), BASELINE, name),
    ]
    rows = [
        [cell]
        + [
            build_estimate_cell(results.get_estimate(metric, model, cohort), metric)
            for metric in metrics
        ]
        for cell, model, cohort in row_specs
    ]
    caption = (
        "With 95% intervals. The baseline always predicts the cohort's own "
        f"{results.phrases.baseline}."
    )
    header = ["Tested on", *map(format_metric_title, metrics)]
    return Table("Comparison with cross-validation", caption, header, rows, "metrics.tsv")
