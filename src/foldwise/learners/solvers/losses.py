"""Loss functions of penalised linear models, averaged over samples as in glmnet."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from foldwise.config.tasks import REGRESSION
from foldwise.core.arrays import Array, log_softmax
from foldwise.data.outcomes.risk_sets import CoxState, RiskSets
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.learners.base import Target
from foldwise.learners.predictors import collapse_binary_scores


class Loss(Protocol):
    """A loss of scores of shape (n_samples, n_columns). `compute_loss` returns the `state`."""

    def compute_null_intercepts(self) -> Array: ...

    def compute_loss(self, scores: Array) -> tuple[float, Any]:
        """Return the mean loss and the state needed for its derivatives."""

    def compute_gradient(self, state: Any) -> Array:
        """Return the gradient with respect to the scores."""

    def compute_hessian_diagonal(self, state: Any) -> Array:
        """Return the second derivative with respect to each score, or an upper bound."""

    def multiply_hessian(self, state: Any, direction: Array) -> Array:
        """Return the product of the Hessian with respect to the scores and `direction`."""

    def compute_hessian(self, state: Any, features: Array, column_indices: Array) -> Array:
        """Return the Hessian with respect to the coefficients.

        Coefficient i has the feature values `features[i]`, which may be overwritten, and score
        column `column_indices[i]`.
        """


def build_loss(target: Target) -> Loss:
    if isinstance(target.outcome, SurvivalOutcome):
        return CoxLoss(target.outcome.risk_sets)
    targets, weights = target.score_targets, target.sample_weights[:, None] / len(target.values)
    if target.task == REGRESSION:
        return SquaredLoss(targets, weights)
    if target.class_count == 2:
        return LogisticLoss(targets, weights)
    return MultinomialLoss(targets, weights)


@dataclass(frozen=True)
class SquaredLoss:
    """Half the weighted squared error. Its state is the fitted means."""

    targets: Array
    weights: Array
    """Sample weights of shape (n_samples, 1) that sum to 1."""

    def compute_null_intercepts(self) -> Array:
        return (self.weights * self.targets).sum(axis=0)

    def compute_loss(self, scores: Array) -> tuple[float, Array]:
        return float((self.weights * (scores - self.targets) ** 2).sum()) / 2, scores

    def compute_gradient(self, state: Array) -> Array:
        return self.weights * (state - self.targets)

    def compute_hessian_diagonal(self, state: Array) -> Array:
        return self.weights

    def multiply_hessian(self, state: Array, direction: Array) -> Array:
        return self.compute_hessian_diagonal(state) * direction

    def compute_hessian(self, state: Array, features: Array, column_indices: Array) -> Array:
        features *= np.sqrt(self.compute_hessian_diagonal(state)[:, 0])
        return features @ features.T


class LogisticLoss(SquaredLoss):
    def compute_null_intercepts(self) -> Array:
        mean = super().compute_null_intercepts()
        return collapse_binary_scores(np.log(np.append(1 - mean, mean)))

    def compute_loss(self, scores: Array) -> tuple[float, Array]:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        loss = np.vdot(self.weights, softplus - self.targets * scores)
        return float(loss), np.exp(scores - softplus)

    def compute_hessian_diagonal(self, state: Array) -> Array:
        return self.weights * state * (1 - state)


class MultinomialLoss(LogisticLoss):
    def compute_null_intercepts(self) -> Array:
        return np.log((self.weights * self.targets).sum(axis=0))

    def compute_loss(self, scores: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax(scores)
        loss = -float(np.vdot(self.weights * self.targets, log_probabilities))
        return loss, np.exp(log_probabilities)

    def multiply_hessian(self, state: Array, direction: Array) -> Array:
        return self.weights * state * (direction - (state * direction).sum(axis=1, keepdims=True))

    def compute_hessian(self, state: Array, features: Array, column_indices: Array) -> Array:
        weighted = features * (np.sqrt(self.weights) * state).T[column_indices]
        hessian = -(weighted @ weighted.T)
        for k in range(state.shape[1]):
            class_indices = np.flatnonzero(column_indices == k)
            scaled = features[class_indices] * np.sqrt(self.weights[:, 0] * state[:, k])
            hessian[np.ix_(class_indices, class_indices)] += scaled @ scaled.T
        return hessian


@dataclass(frozen=True)
class MarginLoss(SquaredLoss):
    """The squared hinge or ε-insensitive loss: half the squared distance to [`low`, `high`].

    Its state is the signed distance.
    """

    low: Array
    high: Array

    def compute_loss(self, scores: Array) -> tuple[float, Array]:
        excess = scores - np.clip(scores, self.low, self.high)
        return float((self.weights * excess**2).sum()) / 2, excess

    def compute_gradient(self, state: Array) -> Array:
        return self.weights * state

    def compute_hessian_diagonal(self, state: Array) -> Array:
        return self.weights * (state != 0)


@dataclass(frozen=True)
class CoxLoss:
    """The negative log partial likelihood. Its state is the `CoxState` and the mean score.

    The likelihood is invariant to a shift of all scores, so half the squared mean score is added.
    This identifies the intercept and affects no other coefficient.
    """

    risk_sets: RiskSets

    def compute_null_intercepts(self) -> Array:
        return np.zeros(1)

    def compute_loss(self, scores: Array) -> tuple[float, tuple[CoxState, float]]:
        model, mean = self.risk_sets.evaluate_cox(scores[:, 0]), float(scores.mean())
        return float(model.losses.mean()) + mean**2 / 2, (model, mean)

    def compute_gradient(self, state: tuple[CoxState, float]) -> Array:
        model, mean = state
        return (mean - model.residuals)[:, None] / len(model.hazards)

    def compute_hessian_diagonal(self, state: tuple[CoxState, float]) -> Array:
        model, _ = state
        return model.expected_events[:, None] / len(model.hazards)

    def multiply_hessian(self, state: tuple[CoxState, float], direction: Array) -> Array:
        model, _ = state
        [means] = model.compute_risk_set_means(direction.T)
        cross_terms = model.hazards * self.risk_sets.sum_up_to(
            self.risk_sets.events * means / model.risk_set_totals
        )
        product = model.expected_events * direction[:, 0] - cross_terms + direction.mean()
        return product[:, None] / len(direction)

    def compute_hessian(
        self, state: tuple[CoxState, float], features: Array, column_indices: Array
    ) -> Array:
        model, _ = state
        means = features.mean(axis=1)
        return model.compute_information(features) / features.shape[1] + np.outer(means, means)
