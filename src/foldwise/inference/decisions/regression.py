"""Conformal prediction intervals from absolute residuals."""

import numpy as np

from foldwise.config.decision import DecisionSettings
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.inference.decisions.base import DecisionPolicy
from foldwise.inference.postprocessing import DecisionRule, Predictions


class RegressionPolicy(DecisionPolicy):
    """The predicted label is the score, and the prediction set is an interval's two bounds."""

    def fit_rule(self, scores: Array, costs: Array, decision: DecisionSettings) -> DecisionRule:
        return DecisionRule(costs, [np.sort(np.abs(scores[:, 0] - self.outcome.values))])

    def apply_rule(
        self, rule: DecisionRule, scores: Array, confidence: float
    ) -> tuple[Array, Array]:
        return scores[:, 0], scores + rule.compute_limits(confidence) * [-1, 1]

    @property
    def full_prediction_set(self) -> Array:
        return np.array([-np.inf, np.inf])

    def check_conformal_limits(self, rule: DecisionRule, confidence: float) -> list[Finding]:
        if np.isfinite(rule.compute_limits(confidence)).all():
            return []
        text = (
            f"There are too few training samples to bound a {confidence:.0%} prediction interval."
        )
        return [Finding("confidence-too-high", "note", text)]

    def build_model_columns(self, predictions: Predictions, model: str) -> dict[str, Array]:
        return {
            "predicted": predictions.predicted_labels[model],
            "lower": predictions.prediction_sets[model][:, 0],
            "upper": predictions.prediction_sets[model][:, 1],
            "outlier": predictions.is_outlier[model],
        }
