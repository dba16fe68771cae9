"""The section on cross-validated performance and the permutation test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from foldwise.config.names import BASELINE
from foldwise.config.tasks import format_metric_name
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import CV, PER_SUBJECT, Estimate
from foldwise.evaluation.formatting import format_score
from foldwise.report import comparisons, plots
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, Heading, Table
from foldwise.report.formatting import (
    build_count_cell,
    build_estimate_cell,
    format_metric_title,
    format_model,
    format_p_value,
)
from foldwise.report.outcomes import build_outcome_report
from foldwise.report.results import Results, get_metric_estimate
from foldwise.report.style import ACCENT_COLOUR, GREY, SeriesStyle, get_model_style


def build_section(results: Results) -> Iterator[Element]:
    yield (
        "Every estimate here comes from held-out samples. An interval is for the mean performance "
        "of the folds' models on new samples from the same source; another laboratory or "
        "population may give lower performance."
    )
    models, metrics = (
        [*results.major_models, *results.reference_models],
        results.metrics.model_comparison,
    )
    caption = "Estimates with their 95% intervals."
    if results.has_incomplete_assays:
        caption += " A model of one assay is tested only on the samples that have it."
    outcome = build_outcome_report(results.summary)
    caption = " ".join([caption, *outcome.describe_main_metric(results)])
    yield comparisons.build_model_table(results, "Models side by side", caption, models, metrics)
    if minor_models := results.minor_models:
        caption = "Components of the models above. The best row is optimistically biased."
        table = comparisons.build_model_table(
            results, "Component models", caption, minor_models, metrics
        )
        yield Collapsible(format_count(len(minor_models), "component model"), [table])
    yield from _build_per_subject_table(results, metrics)
    if results.has_main_estimate:
        yield _plot_differences(results)
    yield from outcome.build_performance_elements(results)
    if "permutations" in results.tables:
        yield from _build_permutation_elements(results)


def _build_per_subject_table(results: Results, metrics: Sequence[str]) -> Iterator[Table]:
    subject_metrics = results.get_table("metrics", subset=PER_SUBJECT)
    if subject_metrics.empty:
        return
    group_column, rows = results.summary.study.group_column, []
    for (cohort, model), model_rows in subject_metrics.groupby(["cohort", "model"], sort=False):
        if model in results.minor_models or (cohort != CV and model != results.primary_model):
            continue
        estimates = {row.metric: get_metric_estimate(row) for row in model_rows.itertuples()}
        model_cell = comparisons.build_model_cell(results, str(model))
        if cohort != CV:
            model_cell = replace(model_cell, detail=f"in cohort ‘{cohort}’")
        cells = [
            build_estimate_cell(estimates.get(metric, Estimate()), metric) for metric in metrics
        ]
        rows.append([model_cell, build_count_cell(model_rows["n"].iloc[0]), *cells])
    caption = (
        f"Each ‘{group_column}’ counts once, with the average prediction of its samples. This is "
        "what to expect if a new one is sampled as often; every other result is for a single "
        "sample."
    )
    header = ["Model", "n", *map(format_metric_title, metrics)]
    yield Table(f"Per {group_column}", caption, header, rows, "metrics.tsv")


def _plot_differences(results: Results) -> Chart:
    metric, primary_model = results.task.main_metric, results.primary_model
    # The baseline is omitted if there are other models, as it would compress the axis.
    other_models = [name for name in results.major_models if name != primary_model] or [BASELINE]
    differences = {
        name: results.get_difference(metric, primary_model, name) for name in other_models
    }
    rows = [
        (get_model_style(results, name), difference)
        for name, (difference, _) in differences.items()
    ]
    ax = plots.plot_intervals(
        f"Paired differences: {primary_model} minus each", metric, rows, 0, signed=True
    )
    caption = (
        f"Right of zero, {format_model(primary_model)} did better on the same samples. Where an "
        "interval crosses zero, the difference is not significant. Intervals are not adjusted for "
        "multiple comparisons."
    )
    table = plots.tabulate_intervals("versus", rows).assign(p=[p for _, p in differences.values()])
    return render_chart(ax, "differences", caption, table)


def _build_permutation_elements(results: Results) -> Iterator[Element]:
    tests, metric = results.get_table("permutations"), results.task.refit_metric
    permutation_count = tests["permutations"].iloc[0]
    yield Heading("Permutation test")
    yield (
        "The complete procedure, tuning included, was rerun "
        f"{format_count(permutation_count, 'time')} with permuted outcomes. With that number, p "
        f"cannot fall below {1 / (permutation_count + 1):.2g}. The test uses one set of folds and "
        "its own inner splits, so its observed score can differ from the estimate above."
    )
    caption = "With a real signal, the observed score lies outside this null distribution."
    yield _plot_null_distribution(results, results.primary_model, "permutations", caption)
    if results.summary.study.covariates:
        caption = (
            "The omics alone. The combined model can pass the test through its covariates alone."
        )
        yield _plot_null_distribution(
            results, results.summary.omics_model, "permutations-omics", caption
        )
    rows = [
        [
            comparisons.build_model_cell(results, test.model),
            Cell(format_score(test.observed, metric), test.observed),
            Cell(format_p_value(test.p), test.p),
        ]
        for test in tests.itertuples()
    ]
    header = ["Model", f"Observed {format_metric_name(metric)}", "p"]
    caption = "Not adjusted for the number of models."
    table = Table("Permutation tests", caption, header, rows, "permutations.tsv")
    yield Collapsible("The test of every model", [table])


def _plot_null_distribution(results: Results, model: str, name: str, caption: str) -> Chart:
    observed = results.get_table("permutations", model=model)["observed"].item()
    null_scores = results.get_table("permutation_null", model=model)["value"].to_numpy()
    observed_style = SeriesStyle("true outcomes", ACCENT_COLOUR, line_style="-", line_width=2.4)
    styles = [SeriesStyle("permuted outcomes", GREY, "s"), observed_style]
    ax = create_axes(
        f"Permutation test: {model}", format_metric_title(results.task.refit_metric), "Runs", styles
    )
    plots.draw_histogram(ax, null_scores, GREY)
    ax.axvline(observed, **observed_style.line_kwargs)
    table = pd.DataFrame(
        {"permutation": range(len(null_scores) + 1), "value": [observed, *null_scores]}
    )
    return render_chart(ax, name, caption, table)
