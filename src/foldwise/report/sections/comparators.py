"""The section that compares the models with the study's comparators, and its methods text."""

from collections.abc import Iterator

import pandas as pd

from foldwise.config.comparators import ComparatorSection
from foldwise.config.tasks import format_metric_name
from foldwise.evaluation.conclusion import format_comparator_id
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.formatting import format_list, format_score
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Element, Heading, Table
from foldwise.report.formatting import (
    build_count_cell,
    build_estimate_cell,
    build_file_stem,
    format_cohort,
    to_slug,
)
from foldwise.report.results import Results, filter_rows, get_row_estimate, group_rows
from foldwise.report.style import ACCENT_COLOUR, SeriesStyle


def build_section(results: Results) -> Iterator[Element]:
    for number, (name, section) in enumerate(results.summary.study.comparators.items(), 1):
        yield Heading(name)
        for cohort in (CV, *results.summary.cohorts):
            yield results.get_conclusion_text(format_comparator_id(name, cohort))
        rows = results.get_table("comparators", comparator=name)
        # A cohort without the study's matched sets has another metric.
        for metric, metric_rows in group_rows(rows, "metric").items():
            yield _build_table(name, section, metric_rows)
            if len(metric_rows) > 1:
                stem = build_file_stem(f"comparator-{to_slug(metric)}", number, name)
                yield _plot_differences(name, metric_rows, stem)


def _build_table(name: str, section: ComparatorSection, rows: pd.DataFrame) -> Table:
    metric_name = format_metric_name(rows["metric"].iloc[0])
    table_rows: list[list[Cell | str]] = [
        [
            Cell(format_cohort(row["cohort"]), detail=row["model"]),
            build_count_cell(row["n"]),
            build_estimate_cell(get_row_estimate(row, "model_estimate")),
            build_estimate_cell(get_row_estimate(row, "comparator_estimate")),
            build_estimate_cell(get_row_estimate(row, "difference"), signed=True),
            build_estimate_cell(get_row_estimate(row, "adjusted")),
        ]
        for row in rows.to_dict("records")
    ]
    caption = (
        f"The {metric_name}, with its 95% interval, on the samples that both score. The comparator "
        f"is {_describe_comparator(section)}. The last column compares only samples that are alike "
        "in it: a model can add to a comparator without beating it."
    )
    for pooled in filter_rows(rows, cohort=CV)["comparator_pooled"].dropna()[:1]:
        caption += (
            f" Cross-validation averages over folds; all samples at once give the comparator "
            f"{format_score(pooled)}."
        )
    header = ["Tested on", "n", "Model", "Comparator", "Difference", "Model, adjusted for it"]
    return Table(
        f"The models against {name}", caption, header, table_rows, "tables/comparators.tsv"
    )


def _plot_differences(name: str, rows: pd.DataFrame, stem: str) -> Chart:
    intervals = [
        (
            SeriesStyle(f"{row['cohort']}: {row['model']}", ACCENT_COLOUR),
            get_row_estimate(row, "difference"),
        )
        for row in rows.to_dict("records")
    ]
    title = f"Each model minus {name}"
    ax = plots.plot_intervals(title, rows["metric"].iloc[0], intervals, 0, signed=True)
    caption = (
        "Right of zero, the model did better on the same samples; cv is cross-validation. "
        "Intervals are not adjusted for multiple comparisons."
    )
    return render_chart(ax, stem, caption, plots.tabulate_intervals("model", intervals))


def _describe_comparator(section: ComparatorSection) -> str:
    if section.covariates:
        columns = format_list(f"‘{column}’" for column in section.covariates)
        return f"a ridge model of {columns}, fitted on the same training samples as the omics"
    source = f"the column ‘{section.column}’"
    if section.weights:
        source = f"the sum of features with the weights in {section.weights.name}"
    return f"{source}, {'reversed but not refitted' if section.reverse else 'used as given'}"


def describe_methods(results: Results) -> Iterator[str]:
    comparators = results.summary.study.comparators
    for name, section in comparators.items():
        yield f"The comparator {name} was {_describe_comparator(section)}."
    if comparators:
        yield (
            "Models were compared with it by paired differences on the samples that both scored. "
            "The omics was taken to add to a comparator if it beat chance both overall and when "
            "adjusted for that comparator."
        )
