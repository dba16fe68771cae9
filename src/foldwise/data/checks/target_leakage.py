"""Checks for sample sheet columns and single features that reveal the outcome."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy.special import gammaln

from foldwise.config.tasks import SURVIVAL
from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.findings import Finding
from foldwise.data.checks.endpoints import find_endpoints
from foldwise.data.checks.explained_variance import PERFECT_R2, SIGNIFICANCE_LEVEL
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.restatement import is_restatement
from foldwise.data.checks.variables import Variable
from foldwise.data.factors import cross_factors, find_first_indices
from foldwise.data.samples import Design

_SCREENING_LEVEL = 0.1
"""Liberal, because several weak confounders can explain a result together."""
_MAX_LEAKED_FEATURES = 5
"""More separating features than this indicate a large effect, not a stray column."""


def screen_columns(
    columns: Mapping[str, Array], design: Design, outcome_column: str
) -> tuple[list[Variable], list[Variable]]:
    """Return the `columns` associated with the outcome: possible confounders, and restatements.

    Each list is sorted by decreasing explained variance. Another endpoint of a survival study is
    an outcome too, so it counts as a restatement.
    """
    endpoints = find_endpoints(columns) if design.outcome.task.name == SURVIVAL else []
    endpoint_columns = {name for endpoint in endpoints for name in endpoint}
    variables = [Variable.from_cells(name, columns[name], design) for name in sorted(columns)]
    confounders, restatements = [], []
    for variable in sorted(variables, key=lambda variable: -variable.explained_fraction):
        name = variable.name
        if variable.p_value >= _SCREENING_LEVEL:
            continue
        if name in endpoint_columns or is_restatement(
            name, columns[name], design.outcome, outcome_column
        ):
            restatements.append(variable)
        else:
            confounders.append(variable)
    return confounders, restatements


def check_predictive_columns(study: CheckInputs, covariates: Collection[str]) -> list[Finding]:
    """Warn of each column that determines the outcome, and note weaker associations."""
    confounders, restatements = (
        [variable for variable in variables if variable.is_predictive]
        for variables in screen_columns(study.columns, study.design, study.outcome_column)
    )
    effect_text = "separates the classes perfectly"
    if not study.design.outcome.classes:
        effect_text = "determines the outcome"
    findings = [
        _build_covariate_warning(variable.name, effect_text)
        for variable in [*confounders, *restatements]
        if variable.name in covariates and variable.explained_fraction > PERFECT_R2
    ]
    predictive_names = []
    for variable in confounders:
        if variable.name in covariates:
            continue
        if variable.explained_fraction > PERFECT_R2:
            findings.append(_build_column_warning(variable.name, effect_text))
        else:
            predictive_names.append(f"{variable.name} ({variable.explained_fraction:.0%})")
    if names := [variable.name for variable in restatements if variable.name not in covariates]:
        text = (
            "These sheet columns restate the outcome, or are recorded for some outcomes only. They "
            "are not tested as confounders, and must not be `covariates`"
        )
        findings.append(Finding("column-restates-outcome", "note", text, names))
    if predictive_names:
        text = (
            "These sheet columns are tested as confounders, as each explains this fraction of the "
            "outcome's variance"
        )
        findings.append(Finding("column-predicts-outcome", "note", text, predictive_names))
    return findings


def _build_column_warning(name: str, effect_text: str) -> Finding:
    text = (
        f"The column '{name}' {effect_text}: each of its values has a single outcome. If it is a "
        "batch or a site, the result may reflect it rather than biology. If it identifies "
        "subjects, set it as `split.group`."
    )
    return Finding("column-separates-outcome", "warning", text)


def _build_covariate_warning(name: str, effect_text: str) -> Finding:
    text = (
        f"The covariate '{name}' {effect_text}, so it leaks the outcome to every model that uses "
        "it. If it is derived from the outcome, remove it from `covariates`."
    )
    return Finding("column-separates-outcome", "warning", text)


def check_separating_features(study: CheckInputs) -> list[Finding]:
    """Report features whose class ranges are disjoint, unless chance could produce one."""
    classes = study.design.outcome.categories
    # Count each group once per class.
    class_counts = np.bincount(
        classes[find_first_indices(cross_factors(study.design.group_codes, classes))]
    )
    log_chance = (
        gammaln(len(class_counts) + 1)
        + gammaln(class_counts + 1).sum()
        - gammaln(class_counts.sum() + 1)
    )
    if log_chance + np.log(study.x.shape[1]) > np.log(SIGNIFICANCE_LEVEL):
        return []
    class_indices = [np.flatnonzero(classes == code) for code in range(len(class_counts))]
    sample_count, feature_count = study.x.shape
    is_separating = [
        _find_separating_features(study.x[:, chunk], class_indices)
        for chunk in iter_chunks(feature_count, sample_count)
    ]
    names = study.features[np.concatenate(is_separating)].tolist()
    if not names:
        return []
    if len(names) > _MAX_LEAKED_FEATURES:
        text = (
            f"{len(names):,} features each separate the classes perfectly. An effect this large "
            "may be biology, or a difference in how the classes were collected or measured"
        )
        return [Finding("feature-separates-classes", "note", text, names)]
    text = (
        "A single feature is enough to separate the classes perfectly. If it is an id, a counter "
        "or derived from the outcome, list it in `data.features.drop`"
    )
    return [Finding("feature-separates-classes", "warning", text, names)]


def _find_separating_features(x: Array, class_indices: list[Array]) -> Array:
    """Return a mask of features with disjoint class ranges and at most 10% missing per class."""
    class_values = [x[row_indices] for row_indices in class_indices]
    minima = np.sort([np.fmin.reduce(values, axis=0) for values in class_values], axis=0)
    maxima = np.sort([np.fmax.reduce(values, axis=0) for values in class_values], axis=0)
    is_separating: Array = np.all(maxima[:-1] < minima[1:], axis=0)
    for values in class_values:
        is_separating[is_separating] = np.isnan(values[:, is_separating]).mean(axis=0) <= 0.1
    return is_separating
