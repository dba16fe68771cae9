"""The section on transfer to each cohort and held-out unit, with and without adaptation."""

import math
from collections.abc import Iterator
from typing import Any

from foldwise.config.names import ADAPTED
from foldwise.evaluation import estimate
from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.formatting import format_list, format_score, format_significant
from foldwise.inference.adaptation.site import MIN_REFERENCE_SAMPLES
from foldwise.report.elements import Cell, Element, Heading, Table
from foldwise.report.formatting import build_estimate_cell, format_metric_title, format_model
from foldwise.report.results import Results, get_metric_estimate, group_rows
from foldwise.report.site_figures import build_model_figures

_VERDICT_TEMPLATES = {
    estimate.TRANSFERS_UNCHANGED: "The omics transfers as it is to {}.",
    estimate.TRANSFERS_AFTER_ADAPTATION: "The omics transfers to {} only after adaptation.",
    estimate.TRANSFER_NOT_SHOWN: "The omics is not shown to transfer to {}: that requires a "
    "ranking near that of cross-validation, and calibrated predictions.",
    estimate.TRANSFER_NOT_TESTABLE: "A transfer of the omics to {} could not be tested.",
}
_MAX_NAMED_SITES = 6


def describe_held_out_units(results: Results) -> str:
    """Return one sentence per transfer verdict; empty if the study holds out no site."""
    sentences, units = [], results.get_table("sites", cohort=CV, model=ADAPTED)
    for verdict, rows in group_rows(units, "transfers").items():
        names = [f"‘{name}’" for name in rows["site"][:_MAX_NAMED_SITES]]
        if len(rows) > _MAX_NAMED_SITES:
            names.append(f"{len(rows) - _MAX_NAMED_SITES:,} more")
        sentences.append(_VERDICT_TEMPLATES[verdict].format(format_list(names)))
    return " ".join(sentences)


def build_section(results: Results) -> Iterator[Element]:
    table = results.get_table("sites")
    if table.empty:
        return
    if units_text := describe_held_out_units(results):
        yield units_text
    yield (
        f"‘{ADAPTED}’ is {format_model(results.primary_model)} after it was aligned to the site's "
        "own values, as `foldwise adapt` does, and each other model has such a counterpart. It "
        "used the values of the same samples that it then scored, and never their labels. The "
        "primary results are those of the frozen model. A site of under "
        f"{MIN_REFERENCE_SAMPLES} samples is not adapted to."
    )
    metrics = results.task.summary_metrics[:2]
    header = [
        "Site",
        "Model",
        "Shift",
        *map(format_metric_title, metrics),
        "Mean predicted",
        "Observed",
    ]
    rows = [
        [
            Cell(row.site, detail=f"n = {row.n:,}"),
            Cell(row.model, detail="frozen" if row.model in results.summary.models else ""),
            _build_shift_cell(row.shift),
            *(
                build_estimate_cell(_get_site_estimate(results, row, metric), metric)
                for metric in metrics
            ),
            Cell(format_significant(row.predicted), row.predicted, detail=label),
            Cell(format_significant(row.observed), row.observed, detail=label),
        ]
        for row, label in zip(table.itertuples(), table["class"], strict=True)
    ]
    caption = (
        "The shift is how far the site's mean lies from the training mean, in standard deviations "
        "per feature, adjusted for sampling error and the site's outcome distribution. The last "
        "two columns agree where the model is calibrated for the site."
    )
    yield Table("Frozen and adapted", caption, header, rows, "tables/sites.tsv")
    if units_text:
        yield Heading("The held-out sites together")
        yield from build_model_figures(results, CV, "sites")


def _build_shift_cell(shift: float) -> Cell:
    if math.isnan(shift):
        return Cell("another scale")
    return Cell(format_score(shift), shift)


def _get_site_estimate(results: Results, row: Any, metric: str) -> Estimate:
    if row.cohort != CV:
        return results.get_estimate(metric, row.model, row.cohort)
    unit_column = results.summary.study.unit_column
    unit_metrics = results.get_table(
        "metrics", model=row.model, metric=metric, by=unit_column, subset=row.site
    )
    for metric_row in unit_metrics.itertuples():
        return get_metric_estimate(metric_row)
    return Estimate()
