"""The overview at the top of the page: the design, the main result and the warnings."""

from collections.abc import Iterator
from dataclasses import dataclass

from foldwise.config.names import BASELINE, ENSEMBLE, TECHNICAL
from foldwise.core.findings import Finding
from foldwise.core.messages import format_count
from foldwise.evaluation.conclusion import Conclusion
from foldwise.evaluation.formatting import format_estimate, format_interval, format_score
from foldwise.evaluation.results.summary import Summary
from foldwise.report import comparisons
from foldwise.report.elements import Chart
from foldwise.report.formatting import (
    DATA_KIND_LABELS,
    describe_resampling,
    describe_tested_models,
    format_feature_count,
    format_metric_title,
    format_model,
)
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results
from foldwise.report.sections import assays, heterogeneity, sites

NO_WARNINGS_TEXT = (
    "No check raised a warning. The checks cannot detect an unrecorded confounder, or all "
    "prior processing of the table."
)


@dataclass(frozen=True)
class MetricTile:
    """One metric of the overview, formatted for display."""

    name: str
    value: str
    interval: str
    remark: str
    """The baseline's value or, where that is uninformative, the metric's definition."""


@dataclass(frozen=True)
class Overview:
    """The content of the page header."""

    title: str
    design: str
    conclusions: list[Conclusion]
    main_result: str
    warnings: list[Finding]
    tiles: list[MetricTile]
    metric_definitions: str
    glossary: dict[str, str]
    highlights: list[str]
    notes: list[Finding]
    chart: Chart


def build_overview(results: Results) -> Overview:
    summary, outcome = results.summary, build_outcome_report(results.summary)
    warnings = [finding for finding in summary.findings if finding.level == "warning"]
    highlights = list(_describe_highlights(results))
    if not warnings:
        highlights.append(NO_WARNINGS_TEXT)
    caption = "The dashed line is the baseline, which ignores the data."
    if not results.has_main_estimate:
        caption += " The main metric is NA. This one may reflect differences between the folds."
    if len(results.major_models) > 1:
        caption += (
            f" The primary model is {format_model(results.primary_model)} by design: the best row "
            "is optimistically biased."
        )
    return Overview(
        title=_build_title(results),
        design=describe_design(summary),
        conclusions=summary.conclusions,
        main_result=describe_main_result(results),
        warnings=warnings,
        tiles=[_build_tile(results, metric) for metric in outcome.metrics.overview],
        metric_definitions=" ".join(
            [outcome.phrases.metric_definitions, *outcome.describe_main_metric(results)]
        ),
        glossary=_build_glossary(results),
        highlights=highlights,
        notes=[finding for finding in summary.findings if finding.level == "note"],
        chart=comparisons.plot_model_comparison(
            results, "models", "Every model on held-out samples", caption
        ),
    )


def _build_title(results: Results) -> str:
    summary = results.summary
    if summary.study.title:
        return summary.study.title
    source = f"{len(summary.assays)} assays"
    if not results.has_several_assays:
        source = format_feature_count(summary)
    title = f"Predicting {results.phrases.target} from {source}"
    if summary.study.covariates:
        title += f" and {format_count(len(summary.study.covariates), 'covariate')}"
    return title


def describe_design(summary: Summary) -> str:
    samples = f"{summary.samples:,} samples"
    if summary.groups < summary.samples:
        samples += f" in {summary.groups:,} groups"
    features = f"{format_feature_count(summary)}, read as {DATA_KIND_LABELS[summary.kind]}"
    if len(summary.assays) > 1:
        features = ", ".join(
            f"{name} ({format_count(assay['features'], 'feature')})"
            for name, assay in summary.assays.items()
        )
    return f"{samples} · {features} · {describe_resampling(summary)}"


def describe_main_result(results: Results) -> str:
    """Return the primary model's task and score, without a verdict on them."""
    estimate = results.get_estimate(results.task.main_metric)
    covariates_text = ", which uses the covariates too," if results.summary.study.covariates else ""
    text = (
        f"Trained to {results.phrases.objective}, {format_model(results.primary_model)}"
        f"{covariates_text} had {results.phrases.main_metric} of {format_estimate(estimate)} on "
        f"held-out samples. Chance gives {results.task.chance_level:g}, and perfect prediction 1."
    )
    return " ".join([text, *comparisons.describe_excluded_folds(results)])


def _build_glossary(results: Results) -> dict[str, str]:
    phrases = results.phrases
    terms = {
        "95% CI": "The confidence interval: the range of true performance that these samples are "
        "compatible with. More samples narrow it. It does not allow for another laboratory or "
        "population.",
        "Held out": "Excluded while a model was trained, and used only to test it.",
        "Baseline": f"A model that ignores the data and always predicts the {phrases.baseline}.",
    }
    if TECHNICAL in results.reference_models:
        terms["Technical"] = (
            "A negative control, which predicts from depth or total signal, missing values and "
            "batches alone. If it beats chance, the outcome was measured unevenly."
        )
    if ENSEMBLE in results.major_models:
        terms["Ensemble"] = (
            "A weighted average of the tuned models. The weights come from training samples alone, "
            "so no model is selected on test results."
        )
    if results.has_several_assays:
        terms["Assay"] = "One table of measurements. A sample is scored by those that it has."
    if "panels" in results.tables:
        terms["Signature"] = (
            "A model of a few markers, such as panel5 of five. Each fold selects its own, so the "
            "estimate accounts for the selection."
        )
    return terms | phrases.glossary


def _build_tile(results: Results, metric: str) -> MetricTile:
    estimate, baseline = results.get_estimate(metric), results.get_estimate(metric, BASELINE)
    interval_text = format_interval(estimate, metric)
    baseline_text = format_score(baseline.estimate, metric)
    return MetricTile(
        format_metric_title(metric),
        format_score(estimate.estimate, metric),
        f"95% CI {interval_text}" if interval_text else estimate.note,
        results.phrases.rate_definitions.get(metric, f"Baseline {baseline_text}"),
    )


def _describe_highlights(results: Results) -> Iterator[str]:
    yield from assays.describe_conclusions(results)
    for model, model_phrase in describe_tested_models(results.summary).items():
        for test in results.get_table("permutations", model=model).itertuples():
            as_extreme_count = round(test.p * (test.permutations + 1)) - 1
            yield (
                f"Of {format_count(test.permutations, 'run')} with permuted outcomes, "
                f"{as_extreme_count or 'none'} did as well as {model_phrase} (p = {test.p:.2g})."
            )
    if transfer_text := sites.describe_held_out_units(results):
        yield transfer_text
    if next_site_text := heterogeneity.describe_next_site(results):
        yield next_site_text
