"""From a study's samples to the columns of biomarkers.tsv."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.names import COVARIATES, OMICS, get_assay_name
from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Assay, Samples
from foldwise.evaluation.biomarkers.adjustment import (
    WITHIN_GROUPS,
    build_regression,
    choose_comparison,
)
from foldwise.evaluation.biomarkers.q_values import PosteriorSummary, summarise_posterior
from foldwise.evaluation.biomarkers.sampler import sample_posterior
from foldwise.preprocessing.base import FitMetadata, fit_pipeline
from foldwise.preprocessing.pipelines import build_covariate_transformers, build_transformers
from foldwise.preprocessing.splines import SplineBasis

_COVARIATE_KNOT_COUNT = 2

type Columns = dict[str, Array]


@dataclass(frozen=True)
class BiomarkerResult:
    features: Columns
    """The rows of biomarkers.tsv, in order of evidence."""
    analyses: Columns
    """By `assay`, the number of features `tested` and the `comparison` of samples."""


def find_biomarkers(
    samples: Samples, batches: Array | None, settings: FitSettings, seed: int
) -> BiomarkerResult:
    """Return the evidence for every feature. Each table is analysed alone, on its own samples."""
    if batches is None:
        batches = np.zeros(len(samples), int)
    parts, comparisons = [], []
    for name, table in samples.tables.items():
        row_indices = np.flatnonzero(table.is_measured)
        design = samples.design.take(row_indices)
        metadata = FitMetadata(design.outcome, {}, design.groups)
        x, feature_indices = _preprocess(name, table, row_indices, metadata, settings)
        covariates = _encode_covariates(samples, row_indices, metadata)
        if isinstance(design.outcome, MatchedOutcome):
            groups, comparison = design.outcome.set_codes, WITHIN_GROUPS
        else:
            groups = design.group_codes
            comparison = choose_comparison(x, design.outcome, groups)
        comparisons.append(comparison)
        regression = build_regression(
            x,
            design.outcome,
            covariates,
            groups,
            encode_labels(batches[row_indices]),
            comparison,
        )
        del x
        parts.append(_build_untested_columns(table))
        if regression is not None:
            sample = sample_posterior(regression, np.random.default_rng(seed))
            for column, values in _build_columns(summarise_posterior(regression, sample)).items():
                parts[-1][column][feature_indices] = values

    names = np.array(list(samples.tables), object)
    columns = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    if names.tolist() != [OMICS]:
        columns["assay"] = names.repeat([len(part["feature"]) for part in parts])
    order = np.lexsort((-columns.pop("size"), columns["q_value"]))
    tested_counts = np.array([np.count_nonzero(~np.isnan(part["q_value"])) for part in parts])
    return BiomarkerResult(
        {column: values[order] for column, values in columns.items()},
        {"assay": names, "tested": tested_counts, "comparison": np.array(comparisons, object)},
    )


def _preprocess(
    name: str, table: Assay, row_indices: Array, metadata: FitMetadata, settings: FitSettings
) -> tuple[Array, Array]:
    """Return the standardised values that pass the filters, and the indices of their features.

    The correlation and near-zero variance filters are off: the signal of a feature that they drop
    would be credited to its neighbours. The regression adjusts for batches, so none are aligned.
    """
    assert metadata.outcome is not None
    config = settings.get_first_alternative(table.kind, get_assay_name(name))
    config = replace(config, correlation=False, near_zero_variance=False, scale=True)
    transformers = build_transformers(table, config, metadata.outcome.required_category_count > 1)
    state = fit_pipeline(table.values[row_indices], transformers, metadata)
    return state.x, state.output_indices


def _encode_covariates(samples: Samples, row_indices: Array, metadata: FitMetadata) -> Array:
    """Return the covariates as standardised columns, with splines for a U-shaped effect."""
    if COVARIATES not in samples.assays:
        return np.zeros((len(row_indices), 0))
    covariates = samples.assays[COVARIATES]
    transformers = build_covariate_transformers(covariates)
    x = fit_pipeline(covariates.values[row_indices], transformers, metadata).x.astype(np.float64)
    return SplineBasis.from_columns(x, _COVARIATE_KNOT_COUNT).transform(x)


def _build_untested_columns(table: Assay) -> Columns:
    count = len(table.features)
    return {
        "feature": table.features,
        "q_value": np.full(count, np.nan),
        "probability": np.full(count, np.nan),
        "direction": np.full(count, "", object),
        "cluster": np.full(count, np.nan, np.float32),
        "cluster_q_value": np.full(count, np.nan),
        "label": table.display_names,
        "size": np.zeros(count),
    }


def _build_columns(summary: PosteriorSummary) -> Columns:
    """Return the columns of the tested features. `size` only orders features of equal q-value."""
    directions = np.where(summary.coefficients > 0, "higher", "lower").astype(object)
    has_class = summary.classes != ""
    directions[has_class] += " in " + summary.classes[has_class]
    directions[np.isnan(summary.coefficients)] = ""
    return {
        "q_value": summary.q_values.round(6),
        "probability": summary.probabilities.round(6),
        "direction": directions,
        "cluster": np.where(summary.clusters > 0, summary.clusters, np.nan),
        "cluster_q_value": summary.cluster_q_values.round(6),
        "size": np.nan_to_num(np.abs(summary.coefficients)),
    }
