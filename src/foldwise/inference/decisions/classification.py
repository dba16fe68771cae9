"""Labels of minimum expected cost, and class-conditional conformal sets."""

from dataclasses import replace

import numpy as np

from foldwise.config.decision import ClassWeights, DecisionSettings
from foldwise.core.arrays import Array, compute_conformal_quantile
from foldwise.core.findings import Finding
from foldwise.inference.decisions.base import DecisionPolicy
from foldwise.inference.decisions.costs import (
    build_cost_matrix,
    compute_operating_thresholds,
    predict_labels,
    tune_cost_matrix,
)
from foldwise.inference.postprocessing import DecisionRule, Predictions

_NONCONFORMITY_QUANTILE = 0.95
"""A sample is nonconforming if its best class exceeds this quantile of the training scores."""
_TIE_TOLERANCE = 1e-9
"""Keeps a score that ties with a limit from depending on rounding error."""


class ClassificationPolicy(DecisionPolicy):
    def build_cost_matrix(
        self, decision: DecisionSettings, class_weights: ClassWeights, calibrated: bool
    ) -> Array:
        return build_cost_matrix(self.outcome, decision, class_weights, calibrated)

    def fit_rule(self, scores: Array, costs: Array, decision: DecisionSettings) -> DecisionRule:
        truth = self.outcome.values
        nonconformity = [np.sort(-scores[truth == k, k]) for k in range(len(self.outcome.classes))]
        return _build_rule(tune_cost_matrix(nonconformity, costs, decision), nonconformity)

    def refit_rule(
        self, rule: DecisionRule, scores: Array, decision: DecisionSettings, has_enough: Array
    ) -> DecisionRule:
        if not has_enough[0]:
            decision = replace(decision, specificity=None)
        if not has_enough[-1]:
            decision = replace(decision, sensitivity=None)
        refitted = self.fit_rule(scores, rule.costs, decision)
        nonconformity = [
            refitted.nonconformity[k] if is_refitted else rule.nonconformity[k]
            for k, is_refitted in enumerate(has_enough)
        ]
        return _build_rule(refitted.costs, nonconformity)

    def apply_rule(
        self, rule: DecisionRule, scores: Array, confidence: float
    ) -> tuple[Array, Array]:
        prediction_sets = -scores <= rule.compute_limits(confidence) + _TIE_TOLERANCE
        predicted_labels = predict_labels(scores, rule.costs)
        if rule.pooled_nonconformity is not None:
            prediction_sets[np.arange(len(predicted_labels)), predicted_labels] = True
        return predicted_labels, prediction_sets

    def predict_operating_points(self, rule: DecisionRule, scores: Array) -> Array | None:
        if len(self.outcome.classes) != 2 or not all(map(len, rule.nonconformity)):
            return None
        thresholds = compute_operating_thresholds(rule.nonconformity)
        return (np.exp(scores[:, 1:]) > thresholds).astype(np.int8)

    def find_nonconforming(self, rule: DecisionRule, scores: Array) -> Array:
        if rule.pooled_nonconformity is None:
            return super().find_nonconforming(rule, scores)
        # With overlapping classes the limit exceeds the score of a tie, so no sample is flagged.
        limit = compute_conformal_quantile(rule.pooled_nonconformity, _NONCONFORMITY_QUANTILE)
        return -scores.max(axis=1) > limit + _TIE_TOLERANCE

    @property
    def full_prediction_set(self) -> Array:
        return np.ones(len(self.outcome.classes), bool)

    def check_conformal_limits(self, rule: DecisionRule, confidence: float) -> list[Finding]:
        limits = [compute_conformal_quantile(scores, confidence) for scores in rule.nonconformity]
        small_classes = [self.outcome.classes[k] for k in np.flatnonzero(np.isinf(limits))]
        if not small_classes:
            return []
        if np.isinf(rule.compute_limits(confidence)).any():
            consequence = "every prediction set includes them, and other labels are ambiguous"
        else:
            consequence = "they use the pooled limit, and their coverage may be lower"
        text = (
            f"These classes have too few samples for a class-specific conformal limit at "
            f"{confidence:.0%} confidence, so {consequence}. A lower `confidence` needs fewer."
        )
        return [Finding("confidence-too-high", "note", text, small_classes)]

    def build_model_columns(self, predictions: Predictions, model: str) -> dict[str, Array]:
        classes, scores = self.outcome.classes, predictions.scores[model]
        predicted_labels = predictions.predicted_labels[model]
        return {
            "predicted": np.array(classes, dtype=object)[predicted_labels],
            **{f"p_{classes[k]}": np.exp(scores[:, k]) for k in self.outcome.display_order},
            "doubt": is_ambiguous(predictions.prediction_sets[model], predicted_labels),
            "outlier": predictions.is_outlier[model],
        }


class OrdinalPolicy(ClassificationPolicy):
    def build_cost_matrix(
        self, decision: DecisionSettings, class_weights: ClassWeights, calibrated: bool
    ) -> Array:
        """Default to absolute rank differences, for which the median class is optimal."""
        if decision not in (DecisionSettings(), DecisionSettings(rule="auto")) or class_weights:
            return super().build_cost_matrix(decision, class_weights, calibrated)
        ranks = np.arange(len(self.outcome.classes), dtype=np.float64)
        return np.abs(ranks[:, None] - ranks)


def is_ambiguous(prediction_sets: Array, predicted_labels: Array) -> Array:
    """Return a mask of the `prediction_sets` that are not exactly the predicted class."""
    has_prediction = prediction_sets[np.arange(len(predicted_labels)), predicted_labels]
    return (prediction_sets.sum(axis=1) != 1) | ~has_prediction


def _build_rule(costs: Array, nonconformity: list[Array]) -> DecisionRule:
    return DecisionRule(costs, nonconformity, np.sort(np.concatenate(nonconformity)))
