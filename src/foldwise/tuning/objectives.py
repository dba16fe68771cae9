"""The tuning metrics of each task, vectorised over a parameter grid."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from foldwise.config.tasks import CLASSIFICATION, ORDERED, REGRESSION, SURVIVAL
from foldwise.core.arrays import Array
from foldwise.core.metrics import (
    LOSS_FUNCTIONS,
    compute_log_losses,
    compute_macro_auc,
    compute_mse,
)
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.inference.decisions.costs import predict_labels


@dataclass(frozen=True)
class Objective(ABC):
    """Scores out-of-fold `scores` of shape (..., samples, columns) against `outcome`."""

    outcome: Outcome

    @abstractmethod
    def score_folds(
        self, metric: str, scores: Array, folds: Array, costs: Array
    ) -> tuple[Array, Array]:
        """Return the tuning `metric` over the inner `folds`, and its standard error."""

    @abstractmethod
    def compute_log_loss(self, scores: Array) -> Array:
        """Return the mean negative log-likelihood of `scores`, up to a constant."""

    def compute_tie_breaker(self, scores: Array) -> Array:
        """Return the loss that separates candidates with equal AUC, accuracy or C-index."""
        return self.compute_log_loss(scores)


class ClassificationObjective(Objective):
    def score_folds(
        self, metric: str, scores: Array, folds: Array, costs: Array
    ) -> tuple[Array, Array]:
        if metric == "roc_auc":
            fold_values = self._compute_fold_aucs(scores, folds)
            return fold_values.mean(axis=0), _compute_standard_error(fold_values)
        sample_values = self._compute_sample_values(metric, scores, costs)
        fold_values = _compute_fold_means(sample_values, folds)
        return sample_values.mean(axis=-1), _compute_standard_error(fold_values)

    def _compute_fold_aucs(self, scores: Array, folds: Array) -> Array:
        """Return the AUC within each fold, or the pooled AUC if every fold has a single class."""
        truth = self.outcome.values
        masks = [folds == fold for fold in np.unique(folds)]
        masks = [mask for mask in masks if len(np.unique(truth[mask])) > 1]
        if not masks:
            return compute_macro_auc(scores, truth)[None]
        return np.array([compute_macro_auc(scores[..., mask, :], truth[mask]) for mask in masks])

    def _compute_sample_values(self, metric: str, scores: Array, costs: Array) -> Array:
        """Return each sample's term of `metric`, which is a mean over samples."""
        truth = self.outcome.values
        if metric in LOSS_FUNCTIONS:
            return LOSS_FUNCTIONS[metric](scores, truth)
        is_correct = predict_labels(scores, costs) == truth
        if metric == "accuracy":
            return is_correct.astype(float)
        class_counts = np.bincount(truth)
        balanced_weights = len(truth) / np.count_nonzero(class_counts) / class_counts[truth]
        return np.where(is_correct, balanced_weights, 0)

    def compute_log_loss(self, scores: Array) -> Array:
        return compute_log_losses(scores, self.outcome.values).mean(axis=-1)


class RegressionObjective(Objective):
    def score_folds(
        self, metric: str, scores: Array, folds: Array, costs: Array
    ) -> tuple[Array, Array]:
        residuals = scores[..., 0] - self.outcome.values
        losses = np.abs(residuals) if metric == "mae" else residuals**2
        value, fold_values = losses.mean(axis=-1), _compute_fold_means(losses, folds)
        if metric == "rmse":
            value, fold_values = np.sqrt(value), np.sqrt(fold_values)
        if metric == "r2":
            variance = self.outcome.values.var() or 1
            value, fold_values = 1 - value / variance, 1 - fold_values / variance
        return value, _compute_standard_error(fold_values)

    def compute_log_loss(self, scores: Array) -> Array:
        """Return the Gaussian log loss, with the mean squared error as the variance."""
        return np.log(compute_mse(scores, self.outcome.values) + 1e-300) / 2

    def compute_tie_breaker(self, scores: Array) -> Array:
        """Return zeros: candidates tie only if their predictions are equal."""
        return np.zeros(scores.shape[:-2])


@dataclass(frozen=True)
class SurvivalObjective(Objective):
    outcome: SurvivalOutcome

    def score_folds(
        self, metric: str, scores: Array, folds: Array, costs: Array
    ) -> tuple[Array, Array]:
        if metric == "c_index":
            fold_values = self._compute_fold_c_indices(scores, folds)
            return fold_values.mean(axis=0), _compute_standard_error(fold_values)
        losses = self._compute_losses(scores)
        return losses.mean(axis=-1), _compute_standard_error(_compute_fold_means(losses, folds))

    def _compute_fold_c_indices(self, scores: Array, folds: Array) -> Array:
        """Return the C-index of each fold with comparable pairs, or NaN if no fold has any."""
        masks = [folds == fold for fold in np.unique(folds)]
        c_indices = [
            _compute_c_indices(scores[..., mask, :], self.outcome.take(mask)) for mask in masks
        ]
        defined = [c_index for c_index in c_indices if not np.isnan(c_index).any()]
        return np.array(defined or c_indices[:1])

    def _compute_losses(self, scores: Array) -> Array:
        """Return each sample's negative log partial likelihood, relative to the null model."""
        risk_sets = self.outcome.risk_sets
        null_losses = risk_sets.evaluate_cox(np.zeros(len(self.outcome))).losses
        return risk_sets.evaluate_cox(scores[..., 0]).losses - null_losses

    def compute_log_loss(self, scores: Array) -> Array:
        return self._compute_losses(scores).mean(axis=-1)


def _compute_c_indices(scores: Array, outcome: SurvivalOutcome) -> Array:
    """Return Harrell's C of `scores`, reducing the shape (..., samples, 1) to (...)."""
    pairs = outcome.build_pairs()
    c_indices = [pairs.compute_concordance(risks) for risks in scores.reshape(-1, len(outcome))]
    return np.reshape(c_indices, scores.shape[:-2])


def _compute_fold_means(values: Array, folds: Array) -> Array:
    """Reduce `values` of shape (..., samples) to fold means of shape (folds, ...)."""
    return np.array([values[..., folds == fold].mean(axis=-1) for fold in np.unique(folds)])


def _compute_standard_error(fold_values: Array) -> Array:
    """Return the standard error of the mean of `fold_values`, of shape (folds, ...)."""
    return fold_values.std(axis=0) / np.sqrt(max(len(fold_values) - 1, 1))


_OBJECTIVE_TYPES: dict[str, type[Objective]] = {
    CLASSIFICATION: ClassificationObjective,
    ORDERED: ClassificationObjective,
    REGRESSION: RegressionObjective,
    SURVIVAL: SurvivalObjective,
}


def make_objective(outcome: Outcome) -> Objective:
    """Return the `Objective` for the task of `outcome`."""
    return _OBJECTIVE_TYPES[outcome.task.name](outcome)
