"""The base class of the decision policies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.decision import ClassWeights, DecisionSettings
from foldwise.core.arrays import Array, compute_conformal_quantile
from foldwise.core.findings import Finding
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.postprocessing import DecisionRule, Predictions
from foldwise.preprocessing.aggregates import average_neighbours


@dataclass(frozen=True)
class DecisionPolicy(ABC):
    """Fits a `DecisionRule` to `outcome`, and applies it to scores of shape (samples, columns).

    Applying a rule needs no samples in `outcome`. The defaults suit a task without classes.
    """

    outcome: Outcome

    def build_cost_matrix(
        self, decision: DecisionSettings, class_weights: ClassWeights, calibrated: bool
    ) -> Array:
        """Return the misclassification costs before threshold tuning.

        Raise `UserError` if `decision` or `class_weights` does not apply to the classes.
        """
        return np.zeros((0, 0))

    @abstractmethod
    def fit_rule(self, scores: Array, costs: Array, decision: DecisionSettings) -> DecisionRule:
        """Fit a decision rule to one model's out-of-fold `scores`."""

    def refit_rule(
        self, rule: DecisionRule, scores: Array, decision: DecisionSettings, has_enough: Array
    ) -> DecisionRule:
        """Return `rule`, refitted to `scores` as far as there are enough labels.

        `has_enough` has one Boolean for each entry of `Outcome.label_counts`.
        """
        if not has_enough.all():
            return rule
        return self.fit_rule(scores, rule.costs, decision)

    def adjust_rule_prior(
        self, full_outcome: Outcome, rule: DecisionRule, scores: Array
    ) -> DecisionRule:
        """Return `rule` shifted to the prior of `full_outcome`, if the scores have no intercept."""
        return rule

    def summarize_rule(self, rule: DecisionRule, confidence: float) -> DecisionRule:
        """Return `rule` without single samples' scores, with the same limits at `confidence`."""
        nonconformity = [
            _summarize_scores(scores, limit)
            for scores, limit in zip(
                rule.nonconformity, rule.compute_limits(confidence), strict=True
            )
        ]
        pooled = rule.pooled_nonconformity
        if pooled is not None:
            pooled = _summarize_scores(pooled, compute_conformal_quantile(pooled, confidence))
        return replace(rule, nonconformity=nonconformity, pooled_nonconformity=pooled)

    @abstractmethod
    def apply_rule(
        self, rule: DecisionRule, scores: Array, confidence: float
    ) -> tuple[Array, Array]:
        """Return the predicted labels, and the prediction sets at level `confidence`."""

    def apply_rule_by_stratum(
        self, rule: DecisionRule, scores: Array, confidence: float, outcome: Outcome
    ) -> tuple[Array, Array]:
        """Return `apply_rule`, with the part of `rule` that is specific to each sample's stratum.

        `outcome` has a sample for each row of `scores`. Only its strata are read.
        """
        return self.apply_rule(rule, scores, confidence)

    def predict_operating_points(self, rule: DecisionRule, scores: Array) -> Array | None:
        """Return the labels at each of `OPERATING_POINTS`; None unless there are two classes."""
        return None

    def find_nonconforming(self, rule: DecisionRule, scores: Array) -> Array:
        """Return a mask of the outliers whose `scores` conform to no training class."""
        return np.zeros(len(scores), bool)

    @property
    @abstractmethod
    def full_prediction_set(self) -> Array:
        """The prediction set that excludes no value."""

    def check_conformal_limits(self, rule: DecisionRule, confidence: float) -> list[Finding]:
        """Return a finding if `rule` has too few samples to bound the sets at `confidence`."""
        return []

    @abstractmethod
    def build_model_columns(self, predictions: Predictions, model: str) -> dict[str, Array]:
        """Return the columns of `model` in predictions.tsv.

        They are undefined for samples that lack the assays of `model`.
        """

    def build_table_columns(self, predictions: Predictions, model: str) -> dict[str, Array]:
        """Return the columns of `model` for new samples, with outlier flags by assay.

        Samples that lack the assays of `model` have missing values.
        """
        columns = self.build_model_columns(predictions, model)
        is_scored = predictions.is_scored(model)
        if not is_scored.all():
            for name, column in columns.items():
                columns[name] = column.copy() if column.dtype.kind == "f" else column.astype(object)
                columns[name][~is_scored] = None
        for assay, outlier_flags in predictions.assay_outliers.items():
            flags = (outlier_flags == 1).astype(object)
            flags[np.isnan(outlier_flags)] = None
            columns[f"outlier_{assay}"] = flags
        return columns


def _summarize_scores(sorted_scores: Array, limit: float) -> Array:
    """Return means of neighbouring `sorted_scores`, with `limit` at the ranks that it had."""
    means = average_neighbours(sorted_scores)
    means = np.where(sorted_scores <= limit, np.minimum(means, limit), np.maximum(means, limit))
    return np.where(sorted_scores == limit, limit, means)
