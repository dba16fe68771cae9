"""The marginal likelihood of a sparse generalised linear model, and a quadratic approximation.

An *effect* is the coefficient of one feature in one score column. Its index is `feature *
column_count + column`. Only an outcome of three or more classes has more than one column.
An effect has a standard normal prior, in log odds or log hazard per standard deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Any, Self

import numpy as np

from foldwise.core.arrays import Array, iter_chunks
from foldwise.learners.solvers.losses import Loss, SquaredLoss

_NUISANCE_VARIANCE = 25.0
"""The prior variance of the coefficient of a standardised nuisance column."""
_MAX_NEWTON_DECREMENT = 0.25
_MAX_NEWTON_ITERATIONS = 30
_MAX_STEP_HALVINGS = 20
_MAX_SCORE = 150.0
"""Bounds the scores, so that a Newton step that overshoots cannot overflow a Cox model."""
_MAX_STANDARDISED_RESIDUAL = 3.0
_MIN_DISPERSION = 0.01
_GRAM_RIDGE = 1e-5
"""Relative to the diagonal. It exceeds float32 rounding, so duplicate features are harmless."""
_MAX_CACHED_GRAM_VALUES = 20_000_000


@dataclass(frozen=True)
class ModelFit:
    """The posterior mode of one set of effects."""

    coefficients: Array
    """Those of the nuisance columns, then those of the effects."""
    objective: float
    """The negative log-likelihood plus the penalty of the prior."""
    log_marginal_likelihood: float


@dataclass(frozen=True)
class SparseRegression:
    """A regression of the outcome on the nuisance columns and on any subset of the effects."""

    features: Array
    """Shape (features, samples), float32."""
    nuisance: Array
    """Shape (columns, samples): the intercept, batches and covariates, which every model has."""
    loss: Loss
    offsets: Array
    """Shape (samples, score columns): a fixed part of the scores."""
    column_names: list[str]
    """The class of each score column; "" for an outcome without classes."""
    loss_scale: float
    """Converts the mean `loss` to a negative log-likelihood."""
    residual_degrees_of_freedom: int
    numeric_targets: Array | None = None
    """The outcome of a linear model, whose residual variance is unknown."""

    @cached_property
    def column_count(self) -> int:
        return int(self.offsets.shape[1])

    @cached_property
    def effect_count(self) -> int:
        return len(self.features) * self.column_count

    @cached_property
    def nuisance_count(self) -> int:
        """The number of nuisance coefficients."""
        return len(self.nuisance) * self.column_count

    def build_design(self, effects: Sequence[int]) -> tuple[Array, Array]:
        """Return the values (coefficients, samples) and the score column of each coefficient."""
        indices = np.array([*range(self.nuisance_count), *effects])
        rows, columns = np.divmod(indices, self.column_count)
        nuisance_rows, feature_rows = rows[: self.nuisance_count], rows[self.nuisance_count :]
        return np.concatenate([self.nuisance[nuisance_rows], self.features[feature_rows]]), columns

    def build_precisions(self, effect_count: int) -> Array:
        """Return the prior precision of each coefficient of a model with `effect_count` effects."""
        return np.array([1 / _NUISANCE_VARIANCE] * self.nuisance_count + [1.0] * effect_count)

    def compute_scores(self, design: Array, columns: Array, coefficients: Array) -> Array:
        by_column = coefficients * (columns == np.arange(self.column_count)[:, None])
        scores = self.offsets + (by_column @ design).T
        return np.minimum(np.maximum(scores, -_MAX_SCORE), _MAX_SCORE)

    def fit(self, effects: Sequence[int], start: Array) -> ModelFit:
        """Return the Laplace approximation for `effects`, by Newton's method from `start`."""
        design, columns = self.build_design(effects)
        precisions, indices = self.build_precisions(len(effects)), np.arange(len(design))
        prior_hessian = np.diag(precisions)

        def compute_objective(coefficients: Array) -> tuple[float, Any]:
            loss, state = self.loss.compute_loss(self.compute_scores(design, columns, coefficients))
            return self.loss_scale * loss + float(precisions @ coefficients**2) / 2, state

        coefficients = start
        objective, state = compute_objective(coefficients)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            gradient = (design @ self.loss.compute_gradient(state))[indices, columns]
            gradient = self.loss_scale * gradient + precisions * coefficients
            hessian = self.loss.compute_hessian(state, design.copy(), columns)
            hessian = self.loss_scale * hessian + prior_hessian
            step = np.linalg.solve(hessian, -gradient)
            decrement = -float(gradient @ step) / 2
            if decrement < _MAX_NEWTON_DECREMENT:
                coefficients, objective = coefficients + step, objective - decrement
                break
            for _ in range(_MAX_STEP_HALVINGS):
                trial_objective, state = compute_objective(coefficients + step)
                if trial_objective < objective:
                    break
                step /= 2
            coefficients, objective = coefficients + step, trial_objective

        log_likelihood = -objective
        if self.numeric_targets is not None:  # integrates the variance out, under Jeffreys' prior
            log_likelihood = -self.residual_degrees_of_freedom * log(objective) / 2
        log_determinant = np.linalg.slogdet(hessian)[1]
        return ModelFit(coefficients, objective, log_likelihood - float(log_determinant) / 2)

    def estimate_dispersion(self, effects: Sequence[int], fit: ModelFit) -> Self:
        """Return a copy with the residual variance of `fit`. Only a linear model changes."""
        if self.numeric_targets is None:
            return self
        sample_count = len(self.offsets)
        dispersion = 2 * fit.objective / self.residual_degrees_of_freedom
        dispersion = max(dispersion * sample_count / self.loss_scale, _MIN_DISPERSION)
        # Huber's pseudo-observations: otherwise any rare feature of an outlier would explain it.
        scores = self.compute_scores(*self.build_design(effects), fit.coefficients)
        limit = _MAX_STANDARDISED_RESIDUAL * dispersion**0.5
        targets = self.numeric_targets.clip(scores - limit, scores + limit)
        return replace(
            self,
            loss=SquaredLoss(targets, np.full((sample_count, 1), 1 / sample_count)),
            loss_scale=sample_count / dispersion,
        )


class QuadraticApproximation:
    """The weighted least-squares problem that approximates a `SparseRegression` near one fit.

    It evaluates every effect at once. It only proposes moves, so its error affects the speed of
    the sampler and not its stationary distribution.
    """

    def __init__(self, regression: SparseRegression, effects: Sequence[int], fit: ModelFit) -> None:
        self.regression = regression
        features, loss = regression.features, regression.loss
        scores = regression.compute_scores(*regression.build_design(effects), fit.coefficients)
        _, state = loss.compute_loss(scores)
        residuals = -regression.loss_scale * loss.compute_gradient(state)
        self._weights = regression.loss_scale * loss.compute_hessian_diagonal(state)
        self._gram_rows: dict[int, Array] = {}
        targets = residuals + self._weights * (scores - regression.offsets)
        self._target_products = (features @ targets.astype(np.float32)).ravel()

        nuisance, columns = regression.build_design([])
        self._nuisance_rows = list(
            map(self._compute_gram_row, nuisance, columns.tolist(), strict=True)
        )
        self._nuisance_products = (nuisance @ targets)[np.arange(len(nuisance)), columns]
        self._nuisance_gram = (nuisance * self._weights.T[columns]) @ nuisance.T
        self._nuisance_gram *= columns[:, None] == columns

        row_weights = np.hstack([self._weights, residuals**2]).astype(np.float32)
        chunks = iter_chunks(len(features), features.shape[1])
        sums = np.concatenate([features[chunk] ** 2 @ row_weights for chunk in chunks])
        information, empirical_information = (part.ravel() for part in np.hsplit(sums, 2))
        self._precisions = 1 + information * (1 + _GRAM_RIDGE)
        # A score test overstates an effect that rests on a few large residuals.
        self._overdispersion = np.maximum(empirical_information / self._precisions, 1)

    def condition_on(self, effects: Sequence[int]) -> ConditionalScores:
        """Return the evidence for adding each effect to a model of `effects`."""
        nuisance_count, indices = self.regression.nuisance_count, np.array(effects, int)
        gram_rows = np.array([*self._nuisance_rows, *map(self._get_gram_row, effects)])
        gram = np.empty((len(gram_rows), len(gram_rows)))
        gram[:nuisance_count, :nuisance_count] = self._nuisance_gram
        gram[:, nuisance_count:] = gram_rows[:, indices]
        gram[nuisance_count:, :nuisance_count] = gram[:nuisance_count, nuisance_count:].T
        ridge = self.regression.build_precisions(len(effects)) + _GRAM_RIDGE * gram.diagonal()
        covariance = np.linalg.inv(gram + np.diag(ridge))
        mean = covariance @ np.append(self._nuisance_products, self._target_products[indices])
        projections = covariance.astype(np.float32) @ gram_rows
        return ConditionalScores(
            scores=self._target_products - mean.astype(np.float32) @ gram_rows,
            precisions=self._precisions - np.einsum("ke,ke->e", projections, gram_rows),
            projections=projections[nuisance_count:],
            means=mean[nuisance_count:].tolist(),
            variances=covariance.diagonal()[nuisance_count:].tolist(),
        )

    def compute_log_bayes_factors(self, scores: Array, precisions: Array) -> Array:
        return (scores * scores / (precisions * self._overdispersion) - np.log(precisions)) / 2

    def _get_gram_row(self, effect: int) -> Array:
        """Return the Gram matrix's row of `effect`, through a least-recently-used cache."""
        row = self._gram_rows.pop(effect, None)
        if row is None:
            feature_index, column = divmod(effect, self.regression.column_count)
            row = self._compute_gram_row(self.regression.features[feature_index], column)
        if len(self._gram_rows) * len(row) > _MAX_CACHED_GRAM_VALUES:
            del self._gram_rows[next(iter(self._gram_rows))]
        self._gram_rows[effect] = row
        return row

    def _compute_gram_row(self, values: Array, column: int) -> Array:
        features = self.regression.features
        row = np.zeros((len(features), self.regression.column_count), np.float32)
        row[:, column] = features @ (values * self._weights[:, column]).astype(np.float32)
        return row.ravel()


@dataclass(frozen=True)
class ConditionalScores:
    """The score and the posterior precision of every effect, given the effects of one model."""

    scores: Array
    precisions: Array
    projections: Array
    """Shape (the model's effects, all effects): the latter's regression on the former."""
    means: list[float]
    variances: list[float]

    def exclude(self, index: int) -> tuple[Array, Array]:
        """Return `scores` and `precisions` given all but the model's effect number `index`.

        An `index` past the model's effects excludes none.
        """
        if index >= len(self.means):
            return self.scores, np.maximum(self.precisions, 1)
        projection, variance = self.projections[index], self.variances[index]
        return (
            self.scores + projection * (self.means[index] / variance),
            np.maximum(self.precisions + projection * projection / variance, 1),
        )
