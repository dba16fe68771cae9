"""The text with which an R script and a workbook state their inputs, units and threshold."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from foldwise import __version__
from foldwise.config.names import DEPTH_FEATURE, OMICS
from foldwise.core.messages import format_count
from foldwise.inference.decisions.costs import compute_class_thresholds
from foldwise.inference.export.covariate_terms import CovariateTerm
from foldwise.inference.export.linear_form import LinearForm, TableInput
from foldwise.inference.matched_probabilities import check_matched_probabilities

type Quote = Callable[[str], str]
"""Formats a name that a user chose."""

LOW_COVERAGE_NOTE = "too few values: the prediction is uninformative"
FALLBACK_NOTE = "an assay is absent or unusable, and is left out"
SCALE_NOTE = "the values seem to be on another scale than in training"
COVARIATE_NOTE = (
    "a covariate is far outside the study's range, or has a level that counts as missing"
)
NO_TABLE_NOTE = "no values"

_UNITS = {
    "counts": "raw counts, neither normalised nor log-transformed",
    "abundance": (
        "reads, proportions or percentages, not log-transformed; a taxon that is not listed is zero"
    ),
    "intensity": "intensities in the study's units, not log-transformed; zero means not detected",
    "continuous": "values in the same units, and with the same transformation, as in the study",
}
_MAX_LISTED_FEATURES = 30


def describe_form(form: LinearForm, quote: Quote) -> Iterator[str]:
    """Yield a paragraph each on the model, its inputs and its outputs."""
    model = form.model
    site_text = ", adapted to a site" if model.adaptation else ""
    yield (
        f"The model {quote(model.primary_model)}{site_text}, exported by foldwise {__version__}. "
        "It is for research, and is valid only for samples that are measured as the study's were."
    )
    for table in form.tables:
        yield _describe_table(table, quote)
    for term in form.covariates:
        yield _describe_covariate(term, quote)
    yield "A missing value is imputed as in training."
    if model.batch_corrections:
        column = quote(model.batch_corrections[0].column)
        yield f"No correction for {column} is applied, as for a batch that was not in the study."
    yield _describe_outputs(form, quote)
    yield from (finding.text for finding in check_matched_probabilities(model))
    if len(form.fallbacks) > 1:
        yield (
            "A sample that lacks an assay is scored from its others, with thresholds that were "
            "fitted for those."
        )


def _describe_table(table: TableInput, quote: Quote) -> str:
    schema = table.schema
    subject = "Input" if schema.table == OMICS else f"Assay {quote(schema.table)}"
    text = f"{subject}: {format_count(len(schema.features), 'feature')}, as {_UNITS[schema.kind]}."
    if len(schema.features) <= _MAX_LISTED_FEATURES:
        text += f" They are {', '.join(map(quote, schema.features))}."
    if schema.has_depth:
        text += (
            f" Add each sample's total over all features as {quote(DEPTH_FEATURE)}, or give the "
            "full table."
        )
    elif schema.kind in ("continuous", "intensity") and schema.scale_profile["level"]:
        text += (
            f" In the study, a sample's values reached about {schema.scale_profile['level'][1]:g}."
        )
    return text


def _describe_covariate(term: CovariateTerm, quote: Quote) -> str:
    schema, summary = term.schema, term.schema.distribution
    if term.levels or schema.levels:
        text = f"one of {', '.join(map(quote, term.levels or schema.levels))}"
    elif term.is_date:
        text = "a date, as year-month-day"
    elif schema.unit:
        text = f"a number in {quote(schema.unit)}, written without that unit"
    else:
        text = "a number in the study's unit"
    if summary and not schema.levels:
        low, high = map(replace(schema, unit="").format_value, (summary.lower, summary.upper))
        text += f"; in the study, about {low} to {high}"
    if schema.missing_values:
        text += f"; {', '.join(map(quote, schema.missing_values))} means missing"
    return f"Covariate {quote(term.name)}: {text}."


def _describe_outputs(form: LinearForm, quote: Quote) -> str:
    model, rule = form.model, form.fallbacks[0].rule
    if rule.baseline_hazard:
        low, high = rule.baseline_hazard.cutoffs
        horizons = ", ".join(f"{horizon:g}" for horizon in model.outcome.horizons)
        return (
            "Output: the risk, a log relative hazard; the probability of no event by the times "
            f"{horizons}, in the study's unit; and the risk group. Thresholds: low up to a risk of "
            f"{low:.6g}, and high above {high:.6g}."
        )
    if not model.classes:
        return (
            "Output: the predicted number, in the study's unit, with a prediction interval of "
            f"{100 * model.confidence:g}%. There is no threshold."
        )
    text = "Output: the predicted class, and each class's probability at the study's proportions."
    thresholds = compute_class_thresholds(rule.costs)
    if np.isnan(thresholds).any():
        return f"{text} In place of a threshold, the class of lowest expected cost is predicted."
    if len(thresholds) == 2:
        return (
            f"{text} Threshold: {quote(model.classes[1])} is predicted if its probability is above "
            f"{thresholds[1]:.6g}."
        )
    pairs = zip(model.classes, thresholds, strict=True)
    return (
        f"{text} The predicted class has the largest ratio of probability to threshold: "
        f"{', '.join(f'{quote(name)} {threshold:.6g}' for name, threshold in pairs)}."
    )
