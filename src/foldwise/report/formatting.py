"""Format numbers, names and lists consistently throughout the report."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace

from foldwise.config.adapted_names import get_frozen_name
from foldwise.config.families import FAMILIES
from foldwise.config.names import (
    BASELINE,
    COMBINED,
    COVARIATES,
    ENSEMBLE,
    LINEAR,
    TECHNICAL,
)
from foldwise.config.tasks import METRICS
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.formatting import (
    format_interval,
    format_score,
    format_significant,
)
from foldwise.evaluation.results.summary import Summary
from foldwise.report.elements import Cell
from foldwise.report.results import Results

DATA_KIND_LABELS = {
    "counts": "counts",
    "abundance": "abundances",
    "intensity": "intensities",
    "continuous": "continuous values",
}
# Control characters are invalid in SVG, and bidirectional overrides reorder adjacent text.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def replace_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: " " if match[0] in "\t\r\n" else "\ufffd", text)


def format_metric_title(metric: str) -> str:
    """Return the title of `metric`, which may have a horizon, as in `brier:5`."""
    name, _, horizon = metric.partition(":")
    return f"{METRICS[name].title} at {horizon}" if horizon else METRICS[name].title


def format_tick(value: float) -> str:
    """Format `value` compactly enough for an axis margin."""
    if 1e4 <= abs(value) < 1e6:
        return format_significant(value / 1e3, 4) + "k"
    if 1e6 <= abs(value) < 1e9:
        return format_significant(value / 1e6, 4) + "M"
    if 0 < abs(value) < 1e-3:
        return re.sub(r"\.?0*e-0*", "e−", f"{value:.2e}").replace("-", "−")
    return format_significant(value, 5)


def build_estimate_cell(estimate: Estimate, metric: str = "", signed: bool = False) -> Cell:
    detail = format_interval(estimate, metric, signed) or estimate.note
    return Cell(format_score(estimate.estimate, metric, signed), estimate.estimate, detail)


def build_count_cell(value: int) -> Cell:
    return Cell(f"{value:,}", value)


def build_percent_cell(value: float) -> Cell:
    return Cell(f"{value:.0%}", value)


def format_p_value(p: float) -> str:
    if math.isnan(p):
        return "NA"
    return "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def format_range(values: Iterable[int]) -> str:
    values = list(values)
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def format_params(params: Mapping[str, object]) -> str:
    formatted = {
        k: f"{v:g}" if isinstance(v, float) else v for k, v in params.items() if k != "family"
    }
    if not formatted:
        return "nothing to tune"
    return ", ".join(f"{key}\u00a0=\u00a0{value}" for key, value in formatted.items())


def build_file_stem(prefix: str, number: int, name: str) -> str:
    """Return a file stem; `number` keeps it unique where different names have the same slug."""
    return f"{prefix}-{number}-{to_slug(name[:30])}".rstrip("-")


def to_slug(name: str) -> str:
    """Return `name` as lowercase ASCII words joined by hyphens."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", ascii_name[:50]))


def format_cohort(cohort: str) -> str:
    return "Cross-validation" if cohort == CV else cohort


def format_model(name: str) -> str:
    """Return the noun phrase for the model `name`, such as "the lasso model"."""
    return "the ensemble" if name == ENSEMBLE else f"the {name} model"


def describe_tested_models(summary: Summary) -> dict[str, str]:
    """Return the noun phrase of the primary model and, with covariates, of the omics-only model."""
    models = {summary.headline: format_model(summary.headline)}
    if summary.study.covariates:
        models[summary.omics_model] = "the omics alone"
    return models


def describe_model(results: Results, name: str) -> str:
    """Return a short description of the model or base learner `name`."""
    summary = results.summary
    frozen_name = get_frozen_name(name, summary.models)
    if frozen_name != name:
        return f"{frozen_name}, adapted to the site"
    model_id = summary.get_model_id(name)
    if model_id.has_covariates:
        omics_name = replace(model_id, has_covariates=False).name
        return f"{describe_model(results, omics_name)}, with covariates"
    if model_id.builtin or name == COVARIATES:
        ensemble_parts = "assays" if results.has_several_assays else "tuned models"
        return {
            ENSEMBLE: f"weighted average of the {ensemble_parts}",
            LINEAR: "ensemble of the linear models, for sharing",
            COVARIATES: "covariates alone",
            COMBINED: "omics and covariates",
            BASELINE: f"always the {results.phrases.baseline}",
            TECHNICAL: "technical variables alone, as a negative control",
        }[name]
    if model_id.signature_size:
        return f"signature of {format_count(model_id.signature_size, 'marker')}"
    if model_id.omitted_assay:
        return "ensemble of the other assays"
    if model_id.learner:
        options = summary.final.get(name) or summary.fit_settings.models[model_id.learner]
        return FAMILIES[options["family"]].title
    return "preprocessing alternative" if model_id.alternative else "this assay alone"


def format_feature_count(summary: Summary) -> str:
    if len(summary.assays) > 1:
        return f"{format_count(summary.features, 'feature')} of {len(summary.assays)} assays"
    if summary.origin.get("rank"):
        return format_count(summary.features, "taxon", "taxa")
    return format_count(summary.features, "feature")


def format_table_name(summary: Summary, table: str) -> str:
    """Return the assay and rank of `table`, each only if the study has several."""
    assay, _, rank = table.partition("/")
    if ranks := summary.assays[assay]["ranks"]:
        rank = rank or ranks[0]
    return ", ".join(filter(None, [assay if len(summary.assays) > 1 else "", rank]))


def add_subtitle(title: str, subtitle: str) -> str:
    return f"{title}: {subtitle}" if subtitle else title


def build_assay_file_stem(summary: Summary, stem: str, assay: str) -> str:
    """Return `stem` for the first assay, and `stem` with the assay's name for the others."""
    assay_index = list(summary.assays).index(assay)
    return build_file_stem(f"{stem}-assay", assay_index + 1, assay) if assay_index else stem


def describe_resampling(summary: Summary) -> str:
    fold_count, unit_column = summary.folds, summary.study.unit_column
    text = {
        "kfold": f"{fold_count}-fold cross-validation",
        "given": f"cross-validation on {format_count(fold_count, 'given fold')}",
        "holdout": "a random split into training and test samples",
        "loo": f"leave-one-out cross-validation ({fold_count:,} folds)",
        "leave_group_out": f"holding out each ‘{unit_column}’ in turn ({fold_count:,} folds)",
    }[summary.scheme]
    if summary.repeats == 1:
        return text
    if summary.repeats == 2:
        return f"{text}, repeated twice"
    return f"{text}, repeated {summary.repeats:,} times"


def format_first_repeat_clause(summary: Summary) -> str:
    """Return a caption clause for a figure of the first repeat; empty if there is only one."""
    return ", in the first repeat" if summary.repeats > 1 else ""
