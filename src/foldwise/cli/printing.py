"""Print results and findings to the terminal."""

import math
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from foldwise.config.adapted_names import add_adapted_names, list_main_models
from foldwise.config.model_id import get_parent_model
from foldwise.config.names import BASELINE
from foldwise.config.tasks import format_metric_name, get_metric_info
from foldwise.core.findings import Finding
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import CV, MetricRow
from foldwise.evaluation.results.summary import Summary


def print_columns(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (str(cell).ljust(width) for cell, width in zip(row, widths, strict=True))
        print("  " + "   ".join(cells).rstrip())


def print_results(rows: Iterable[MetricRow], metrics: Sequence[str]) -> None:
    """Print one cohort's metric `rows` as models × `metrics`, omitting an assay's submodels."""
    cells = {(row["model"], row["metric"]): format_interval(row) for row in rows}
    first, *remaining = dict.fromkeys(model for model, _ in cells)
    models = [first, *(name for name in remaining if name == get_parent_model(name))]
    body = [[model, *(cells.get((model, metric), "") for metric in metrics)] for model in models]
    print_columns([["model", *map(_format_heading, metrics)], *body])


def _format_heading(metric: str) -> str:
    _, _, horizon = metric.partition(":")
    return f"{format_metric_name(metric)} at {horizon}" if horizon else format_metric_name(metric)


def format_interval(row: MetricRow) -> str:
    if math.isnan(row["estimate"]):
        return "NA"
    number_format = ".3g" if get_metric_info(row["metric"]).in_outcome_units else ".3f"
    values = row["estimate"], row["lower"], row["upper"]
    estimate, lower, upper = (format(value, number_format) for value in values)
    return f"{estimate} ({lower} to {upper})"


def print_findings(findings: Iterable[Finding]) -> None:
    """Print notes, then warnings. Each line ends with the code that docs/findings.md explains."""
    for finding in sorted(findings, key=lambda finding: finding.level == "warning"):
        _print_wrapped(f"{finding.level.capitalize()}: {finding} [{finding.code}]")
        if finding.answer:
            _print_wrapped(f"  The authors answer: {finding.answer}")


def _print_wrapped(line: str) -> None:
    if sys.stdout.isatty():  # in a log, keep each message on one line for grep
        width = min(shutil.get_terminal_size().columns, 100)
        line = textwrap.fill(
            line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    print(line)


def print_summary(summary: Summary) -> None:
    """Print the final output of `foldwise run`, notes first so that results stay on screen."""
    if notes := [finding for finding in summary.findings if finding.level == "note"]:
        print()
        print_findings(notes)
    print()
    for conclusion in summary.conclusions:
        _print_wrapped(f"{conclusion.status_label}: {conclusion.text} [{conclusion.id}]")
    size = f"{format_count(summary.samples, 'sample')}, {format_count(summary.features, 'feature')}"
    print(f"\nPredicting {summary.study.outcome_column} ({size}), with 95% intervals:\n")
    metrics = summary.shown_metrics
    print_results((row for row in summary.results if row["cohort"] == CV), metrics)
    main_models = list_main_models(summary.models, summary.fit_settings)
    printed_models = [*add_adapted_names(main_models, summary.models), BASELINE]
    printed_models += summary.study.comparators
    for name, cohort in summary.cohorts.items():
        print(f"\nCohort {name}, {format_count(cohort.samples, 'sample')}")
        cohort_rows = (row for row in summary.results if row["cohort"] == name)
        if rows := [row for row in cohort_rows if row["model"] in printed_models]:
            print_results(rows, metrics)
    if warnings := [finding for finding in summary.findings if finding.level == "warning"]:
        print()
        print_findings(warnings)
