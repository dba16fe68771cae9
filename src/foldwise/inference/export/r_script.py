"""A linear model as one function in base R. `template.R` has the code, and this adds constants."""

import math
import textwrap
from importlib.resources import files
from typing import Any

import numpy as np

from foldwise.config.names import DEPTH_FEATURE
from foldwise.data.outcomes.survival import RISK_GROUPS
from foldwise.inference.cohorts.depth import MIN_OTHER_FEATURES
from foldwise.inference.cohorts.table_validation import MIN_MATCHED_ABUNDANCE
from foldwise.inference.decisions.survival import list_horizon_columns
from foldwise.inference.export import description, linear_form
from foldwise.inference.export.covariate_terms import CovariateTerm
from foldwise.inference.export.linear_form import Fallback, LinearForm

_LINE_WIDTH = 100
_MODEL_MARKER = "NULL # the constants\n"


def format_r_script(form: LinearForm) -> str:
    """Return the script, in ASCII. Users' names occur only as escaped string literals."""
    paragraphs = description.describe_form(form, _quote_text)
    comments = (
        textwrap.fill(text, _LINE_WIDTH, initial_indent="# ", subsequent_indent="#   ")
        for text in paragraphs
    )
    template = files(__package__).joinpath("template.R").read_text(encoding="ascii")
    code, ending = template.split(_MODEL_MARKER)
    return f"{'\n'.join(comments)}\n#\n{code}{_format_value(_collect_constants(form), 2)}\n{ending}"


def _collect_constants(form: LinearForm) -> dict[str, Any]:
    model = form.model
    tables = [
        {
            "name": table.schema.table,
            "kind": table.schema.kind,
            "has_depth": table.schema.has_depth,
            "min_coverage": table.min_coverage,
            "level_bounds": np.array(table.level_bounds),
            "features": _to_text_array(table.schema.features),
            "labels": _to_text_array(table.schema.labels),
            "importances": table.importances,
        }
        for table in form.tables
    ]
    terms = [vars(term) | {"table_index": term.table_index + 1} for term in form.terms]
    return {
        "classes": _to_text_array(model.classes),
        "class_order": np.array(model.outcome.display_order if model.classes else []) + 1,
        "horizon_columns": _to_text_array(list_horizon_columns(model.outcome)),
        "risk_groups": _to_text_array(list(RISK_GROUPS)),
        "depth_name": DEPTH_FEATURE,
        "float32_splitter": linear_form.FLOAT32_SPLITTER,
        "min_other_features": MIN_OTHER_FEATURES,
        "min_matched_abundance": MIN_MATCHED_ABUNDANCE,
        "notes": {
            "low_coverage": description.LOW_COVERAGE_NOTE,
            "fallback": description.FALLBACK_NOTE,
            "scale": description.SCALE_NOTE,
            "covariate": description.COVARIATE_NOTE,
            "no_table": description.NO_TABLE_NOTE,
        },
        "fallbacks": [_describe_fallback(form, fallback) for fallback in form.fallbacks],
        "covariates": list(map(_describe_covariate, form.covariates)),
        "tables": tables,
        "terms": [{key: term[key] for key in term if key != "intercepts"} for term in terms],
    }


def _describe_covariate(term: CovariateTerm) -> dict[str, Any]:
    return {
        "name": term.name,
        "is_date": term.is_date,
        "missing_values": _to_text_array(term.schema.missing_values),
        "bounds": np.array(term.schema.compute_bounds()),
        "levels": _to_text_array(term.levels),
        "knots": term.knots,
        "coefficients": term.coefficients,
        "intercepts": term.intercepts,
    }


def _describe_fallback(form: LinearForm, fallback: Fallback) -> dict[str, Any]:
    constants: dict[str, Any] = {
        "table_indices": np.array(fallback.table_indices) + 1,
        "term_weights": fallback.term_weights,
        "covariate_weight": fallback.covariate_weight,
        "intercepts": fallback.intercepts,
    }
    if baseline := fallback.rule.baseline_hazard:
        constants |= {"hazards": baseline.hazard, "cutoffs": baseline.cutoffs}
        if baseline.competing_hazard is None:
            return constants
        return constants | {
            "competing_hazards": baseline.competing_hazard,
            "competing_slope": baseline.competing_slope,
            "horizon_steps": baseline.times.searchsorted(form.model.outcome.horizons, "right"),
        }
    if form.model.classes:
        return constants | {"costs": fallback.rule.costs}
    return constants | {"half_width": fallback.rule.compute_limits(form.model.confidence)}


def _to_text_array(texts: list[str]) -> Any:
    return np.array(texts, object)


def _format_value(value: Any, indent: int) -> str:
    """Return the R expression of `value`, whose continuation lines begin at column `indent`."""
    padding = " " * (indent + 2)
    if isinstance(value, dict):
        items = [f"{key} = {_format_value(item, indent + 2)}" for key, item in value.items()]
    elif isinstance(value, list):
        items = [_format_value(item, indent + 2) for item in value]
    elif isinstance(value, np.ndarray):
        vector = _format_vector(list(map(_format_scalar, value.T.ravel().tolist())), padding)
        return vector if value.ndim == 1 else f"matrix({vector}, nrow = {len(value)})"
    else:
        return _format_scalar(value)
    if not items:
        return "list()"
    return f"list(\n{padding}{f',\n{padding}'.join(items)}\n{' ' * indent})"


def _format_vector(items: list[str], padding: str) -> str:
    lines = [""]
    for item in items:
        if lines[-1] and len(padding) + len(lines[-1]) + len(item) >= _LINE_WIDTH:
            lines.append("")
        lines[-1] += f"{item}, "
    separator = f"\n{padding}"
    body = separator.join(line.rstrip() for line in lines).removesuffix(",")
    return f"c({separator}{body})" if len(lines) > 1 else f"c({body})"


def _format_scalar(value: str | float) -> str:
    if isinstance(value, str):
        return _quote_text(value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if math.isnan(value):
        return "NA"
    return repr(float(value)).replace("inf", "Inf").removesuffix(".0")


def _quote_text(text: str) -> str:
    """Return `text` as an R string literal of printable ASCII characters."""
    characters = (
        character if " " <= character <= "~" else f"\\U{{{ord(character):x}}}"
        for character in text.replace("\\", "\\\\").replace('"', '\\"')
    )
    return f'"{"".join(characters)}"'
