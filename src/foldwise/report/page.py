"""Assemble the sections, and write the report, the supplement and the figure files."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.resources import files
from itertools import chain, groupby
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape

from foldwise.core.arrays import Array
from foldwise.evaluation.results.summary import Summary
from foldwise.io.tsv import write_table
from foldwise.report import canvas, downloads
from foldwise.report.anonymization import SampleIdEncoder, anonymize_samples, anonymize_subjects
from foldwise.report.elements import Chart, Collapsible, Element, ReportOnly
from foldwise.report.formatting import replace_unprintable, to_slug
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results
from foldwise.report.sections import (
    alternatives,
    assays,
    checklist,
    cohorts,
    covariates,
    data,
    explanations,
    feature_sets,
    features,
    leakage,
    learning_curve,
    methods,
    overview,
    performance,
    saved_model,
    signatures,
    sites,
    subgroups,
    tuning,
)
from foldwise.report.style import use_report_style

SECTIONS: dict[str, Callable[[Results], Iterable[Element]]] = {
    "Data": data.build_section,
    "Performance": performance.build_section,
    "Assays": assays.build_section,
    "Alternatives": alternatives.build_section,
    "Signatures": signatures.build_section,
    "Held-out units": subgroups.build_units_section,
    "Covariates": covariates.build_section,
    "Confounders": subgroups.build_confounders_section,
    "External cohorts": cohorts.build_section,
    "Other sites": sites.build_section,
    "Tuning": tuning.build_section,
    "Features": features.build_section,
    "Feature sets": feature_sets.build_section,
    "Explanations": explanations.build_section,
    "Learning curve": learning_curve.build_section,
    "Leakage": leakage.build_section,
    "The model": saved_model.build_section,
    "Methods": methods.build_section,
}
"""The section builders of both pages, by title. A section that yields nothing is omitted."""

type Sections = dict[str, list[Element]]


def build_results(summary: Summary, tables: Mapping[str, Mapping[str, Array]]) -> Results:
    """Return the report's input from `summary` and the columns of each result table."""
    frames = {name: pd.DataFrame(columns, copy=False) for name, columns in tables.items()}
    outcome = build_outcome_report(summary)
    return Results(summary, frames, outcome.metrics, outcome.phrases)


def write_report(
    summary: Summary,
    tables: Mapping[str, Mapping[str, Array]],
    get_output_path: Callable[[str], Path],
) -> None:
    """Write report.html, supplement.html and each figure's SVG and TSV file.

    `get_output_path` maps a path relative to the results directory to the path to write.
    """
    identified = build_results(summary, tables)
    encoder = SampleIdEncoder.from_results(identified)
    pseudonymized = anonymize_samples(identified, encoder)
    anonymized = anonymize_subjects(pseudonymized)
    with use_report_style():
        report_overview = overview.build_overview(identified)
        supplement_overview = overview.build_overview(anonymized)
        # Plotting dominates the run time, so both pages reuse the same elements if possible.
        sections = _build_sections(pseudonymized)
        anonymized_sections = (
            sections if anonymized is pseudonymized else _build_sections(anonymized)
        )
        report = {
            title: list(_resolve_for_report(elements, identified, encoder))
            for title, elements in sections.items()
        }
    supplement = {
        title: list(_filter_for_supplement(elements))
        for title, elements in anonymized_sections.items()
    }
    supplement[checklist.TITLE] = list(checklist.build_section(anonymized))

    for chart in [report_overview.chart, *_iter_charts(chain(*report.values()))]:
        get_output_path(f"figures/{chart.name}.svg").write_text(chart.export_svg, encoding="utf-8")
        write_table(get_output_path(f"figures/{chart.name}.tsv"), chart.table, ".tsv")
    template = _load_template(summary)
    pages = {
        "report.html": template.render(overview=report_overview, sections=report, supplement=False),
        "supplement.html": template.render(
            overview=supplement_overview, sections=supplement, supplement=True
        ),
    }
    for name, page in pages.items():
        get_output_path(name).write_text(page, encoding="utf-8")


def _build_sections(results: Results) -> Sections:
    return {title: list(build_section(results)) for title, build_section in SECTIONS.items()}


def _resolve_for_report(
    elements: Iterable[Element], identified: Results, encoder: SampleIdEncoder
) -> Iterator[Element]:
    """Yield `elements` with the report-only ones built and sample IDs restored in chart data."""
    for element in elements:
        if isinstance(element, ReportOnly):
            yield from element.build(identified)
        elif isinstance(element, Collapsible):
            yield replace(
                element, elements=list(_resolve_for_report(element.elements, identified, encoder))
            )
        elif isinstance(element, Chart):
            yield replace(element, table=encoder.decode(element.table))
        else:
            yield element


def _filter_for_supplement(elements: Iterable[Element]) -> Iterator[Element]:
    for element in elements:
        if isinstance(element, Collapsible):
            if children := list(_filter_for_supplement(element.elements)):
                yield replace(element, elements=children)
        elif not isinstance(element, ReportOnly):
            yield element


def _iter_charts(elements: Iterable[Element]) -> Iterator[Chart]:
    for element in elements:
        if isinstance(element, Chart):
            yield element
        elif isinstance(element, Collapsible):
            yield from _iter_charts(element.elements)


def _load_template(summary: Summary) -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: replace_unprintable(value) if type(value) is str else value,
    )
    environment.filters.update(
        render_inline_code=_render_inline_code,
        group_by_type=_group_by_type,
        to_tsv=downloads.to_tsv,
        compress_text=downloads.compress_text,
        to_slug=to_slug,
    )
    html, css, script = (
        (files("foldwise.report") / "assets" / f"page.{extension}").read_text(encoding="utf-8")
        for extension in ("html", "css", "js")
    )
    constants = {
        "css": Markup(css),
        "script": Markup(script),
        "version": summary.versions["foldwise"],
        "figure_width": canvas.FIGURE_WIDTH,
    }
    return environment.from_string(html, constants)


def _render_inline_code(text: str) -> Markup:
    """Escape `text`, and wrap keys, commands and file names in backticks in `<code>` tags."""
    escaped = str(escape(replace_unprintable(text)))
    return Markup(re.sub(r"`([a-z-][\w ./:-]*)`", r"<code>\1</code>", escaped))


def _group_by_type(elements: Iterable[Element]) -> list[tuple[str, list[Element]]]:
    """Group consecutive elements by type name, so that adjacent charts form one grid."""
    return [(element_type.__name__, list(group)) for element_type, group in groupby(elements, type)]
