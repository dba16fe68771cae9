"""Build the regression of a study, adjusted for its groups, batches and covariates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.core.arrays import Array, encode_labels, iter_chunks
from foldwise.data.factors import average_by_level
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.evaluation.biomarkers.likelihood import SparseRegression
from foldwise.learners.base import Target
from foldwise.learners.predictors import collapse_binary_scores
from foldwise.learners.solvers.losses import LogisticLoss, build_loss

INDEPENDENT, BETWEEN_GROUPS, WITHIN_GROUPS = "independent", "between", "within"
"""The comparisons: of independent samples, of group means, or of the samples of each group."""

_MIN_DEGREES_OF_FREEDOM = 4
_MAX_INDICATOR_COUNT = 25
"""More batches are absorbed by centring, as each coefficient slows every fit."""
_MIN_MEAN_SITE_SIZE = 20
"""Groups of this mean size can each have an intercept, as batches do."""
_MIN_CLASS_FRACTION = 1e-6
_NUMERIC_OUTCOME_STD = 2.0
"""About that of the logistic distribution, so that one prior suits every kind of outcome."""
_RANK_TOLERANCE = 1e-4


@dataclass(frozen=True)
class _Rows:
    """The observations of a regression."""

    x: Array
    outcome: Outcome
    nuisance: Array
    absorbed_count: int = 0
    """The degrees of freedom that centring has removed."""

    def add_nuisance(self, columns: Array) -> Self:
        return replace(self, nuisance=np.hstack([self.nuisance, columns]))

    def centre_within(self, codes: Array) -> Self:
        """Subtract the means of each of `codes` from `x` and `nuisance`, in place."""
        for values in (self.x, self.nuisance):
            for chunk in iter_chunks(values.shape[1], len(values)):
                values[:, chunk] -= _compute_group_means(values[:, chunk], codes)[codes]
        return replace(self, absorbed_count=self.absorbed_count + int(codes.max()))


def choose_comparison(x: Array, outcome: Outcome, groups: Array) -> str:
    """Return the comparison in which a typical column of the standardised `x` is most informative.

    The choice depends on `x` and on `outcome`, but not on their association.
    """
    sizes, targets = np.bincount(groups), outcome.encoded_targets.astype(np.float64)
    if len(sizes) == len(x):
        return INDEPENDENT
    if not _has_varying_outcome(outcome, groups).any():
        return BETWEEN_GROUPS
    target_means = _compute_group_means(targets, groups)
    within_targets = ((targets - target_means[groups]) ** 2).sum()
    between_targets = ((target_means - target_means.mean(axis=0)) ** 2).sum()
    feature_means = _compute_group_means(x, groups)
    squared_means = np.einsum("gf,gf->g", feature_means, feature_means) / x.shape[1]
    within_variance = (len(x) - sizes @ squared_means) / (len(x) - len(sizes))
    if within_targets * within_variance > between_targets * squared_means.mean():
        return WITHIN_GROUPS
    return BETWEEN_GROUPS


def build_regression(
    x: Array, outcome: Outcome, covariates: Array, groups: Array, batches: Array, comparison: str
) -> SparseRegression | None:
    """Return the regression of `outcome` on `x`, or None if too little of the outcome is left.

    `x` (samples, features) and `covariates` (samples, columns) are standardised, and may be
    overwritten. `groups` and `batches` are codes from 0.
    """
    outcome = next(iter(outcome.encodings.values()))  # ordinal classes become ranks
    rows = _Rows(x, outcome, covariates)
    if comparison != WITHIN_GROUPS or _count_distinct(batches, groups).max() > 1:
        rows = _adjust_for_batches(rows, batches)
    if comparison == INDEPENDENT:
        return _build_unmatched_regression(rows)
    if comparison == BETWEEN_GROUPS:
        return _build_unmatched_regression(_average_groups(rows, groups))
    if groups.max() < min(_MAX_INDICATOR_COUNT, len(x) // _MIN_MEAN_SITE_SIZE):
        return _build_unmatched_regression(_adjust_for_batches(rows, groups))
    return _build_matched_regression(rows, groups)


def _count_distinct(codes: Array, groups: Array) -> Array:
    """Return the number of distinct `codes` in each of `groups`."""
    return np.bincount(np.unique(groups * len(groups) + codes) // len(groups))


def _has_varying_outcome(outcome: Outcome, groups: Array) -> Array:
    """Return the mask of the samples whose group has more than one label."""
    return _count_distinct(encode_labels(outcome.labels), groups)[groups] > 1


def _compute_group_means(values: Array, groups: Array) -> Array:
    """Return `average_by_level` in chunks of columns, so that no wide table is copied whole."""
    means = np.empty((groups.max() + 1, values.shape[1]), values.dtype)
    for chunk in iter_chunks(values.shape[1], len(values)):
        means[:, chunk] = average_by_level(groups, values[:, chunk])
    return means


def _adjust_for_batches(rows: _Rows, batches: Array) -> _Rows:
    if batches.max() < _MAX_INDICATOR_COUNT:
        return rows.add_nuisance(batches[:, None] == np.unique(batches))
    targets = rows.outcome.encoded_targets.astype(np.float64)
    return rows.centre_within(batches).add_nuisance(_compute_group_means(targets, batches)[batches])


def _average_groups(rows: _Rows, groups: Array) -> _Rows:
    """Return one row for each group.

    Classes and times have no mean, so only the samples with a group's commonest label count.
    """
    if isinstance(rows.outcome, RegressionOutcome):
        means = _compute_group_means(rows.outcome.values[:, None], groups)[:, 0]
        x, nuisance = (_compute_group_means(values, groups) for values in (rows.x, rows.nuisance))
        return _Rows(x, RegressionOutcome(means), nuisance, rows.absorbed_count)
    cells = encode_labels(groups * len(groups) + encode_labels(rows.outcome.labels))
    order = np.lexsort((-np.bincount(cells)[cells], groups))
    row_indices = order[np.unique(groups[order], return_index=True)[1]]
    x, nuisance = (
        _compute_group_means(values, cells)[cells[row_indices]]
        for values in (rows.x, rows.nuisance)
    )
    return _Rows(x, rows.outcome.take(row_indices), nuisance, rows.absorbed_count)


def _build_unmatched_regression(rows: _Rows) -> SparseRegression | None:
    outcome = rows.outcome.restrict_to_observed() if rows.outcome.classes else rows.outcome
    row_count, basis = len(rows.x), _build_orthogonal_basis(rows.nuisance)
    degrees_of_freedom = row_count - rows.absorbed_count - len(basis)
    targets = outcome.encoded_targets
    residuals = targets - basis.T @ (basis @ targets) / row_count
    is_explained = np.linalg.norm(residuals) <= 1e-9 * np.linalg.norm(targets)
    if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM or is_explained:
        return None

    # Every model has the nuisance columns, so this changes no coefficient of a feature.
    features, basis_float32 = np.ascontiguousarray(rows.x.T, np.float32), basis.astype(np.float32)
    for chunk in iter_chunks(len(features), row_count):
        features[chunk] -= features[chunk] @ basis_float32.T @ basis_float32 / row_count
    numeric_targets = None
    if isinstance(outcome, RegressionOutcome):
        numeric_targets = residuals * (_NUMERIC_OUTCOME_STD / residuals.std())
        outcome = RegressionOutcome(numeric_targets[:, 0])
    return SparseRegression(
        features=features,
        nuisance=basis,
        loss=build_loss(Target(outcome)),
        offsets=np.zeros_like(outcome.target_matrix, np.float64),
        column_names=outcome.target_names,
        # Each fitted nuisance coefficient inflates likelihood ratios, as in Bartlett's correction.
        loss_scale=degrees_of_freedom,
        residual_degrees_of_freedom=degrees_of_freedom,
        numeric_targets=numeric_targets,
    )


def _build_matched_regression(rows: _Rows, groups: Array) -> SparseRegression | None:
    """Return the regression on deviations from group means, in groups whose outcome varies."""
    indices = np.flatnonzero(_has_varying_outcome(rows.outcome, groups))
    outcome, groups = rows.outcome.take(indices), encode_labels(groups[indices])
    if isinstance(outcome, RegressionOutcome):
        means = _compute_group_means(outcome.values[:, None], groups)[groups, 0]
        outcome = RegressionOutcome(outcome.values - means)
    rows = _Rows(rows.x[indices], outcome, rows.nuisance[indices], rows.absorbed_count)
    rows = rows.centre_within(groups)
    if not outcome.classes:
        return _build_unmatched_regression(rows)

    # With these weights and offsets, the score and the information at zero are those of conditional
    # logistic regression. For pairs, so is the whole likelihood.
    sizes = np.bincount(groups)[groups, None]
    weights = (sizes - 1) / sizes
    for values in (rows.x, rows.nuisance):
        values /= weights
    regression = _build_unmatched_regression(rows)
    if regression is None:
        return None
    assert isinstance(regression.loss, LogisticLoss)
    indicators = outcome.restrict_to_observed().encoded_targets.astype(np.float64)
    fractions = _compute_group_means(indicators, groups)[groups]
    return replace(
        regression,
        loss=replace(regression.loss, weights=weights / weights.sum()),
        offsets=collapse_binary_scores(np.log(np.maximum(fractions, _MIN_CLASS_FRACTION))),
    )


def _build_orthogonal_basis(nuisance: Array) -> Array:
    """Return orthogonal rows of mean square 1 that span the intercept and `nuisance`'s columns."""
    sample_count = len(nuisance)
    vectors, singular_values, _ = np.linalg.svd(nuisance - nuisance.mean(axis=0), False)
    is_independent = singular_values > _RANK_TOLERANCE * sample_count**0.5
    return np.vstack([np.ones(sample_count), sample_count**0.5 * vectors.T[is_independent]])
