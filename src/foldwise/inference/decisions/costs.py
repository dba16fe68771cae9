"""Cost matrices from the study's `decision`, and predicted labels from cost matrices.

A cost matrix has true classes in rows and predicted classes in columns.
"""

import numpy as np

from foldwise.config.decision import ClassWeights, DecisionSettings
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.class_weights import compute_class_weights, find_class_index

IMBALANCE_RATIO = 1.5
"""Above this ratio of the largest to the smallest class, the default rule is `balanced`."""
OPERATING_POINTS = [
    (rate, target) for rate in ("specificity", "sensitivity") for target in (0.8, 0.9, 0.95)
]


def predict_labels(log_probabilities: Array, costs: Array) -> Array:
    """Return the index of the class with the lowest expected cost."""
    return (np.exp(log_probabilities) @ costs).argmin(axis=-1)


def build_cost_matrix(
    outcome: Outcome, decision: DecisionSettings, class_weights: ClassWeights, calibrated: bool
) -> Array:
    """Return the misclassification costs before threshold tuning."""
    classes = outcome.classes
    for key in ("threshold", "specificity", "sensitivity"):
        if getattr(decision, key) is not None and len(classes) != 2:
            raise UserError(
                f"decision.{key}: needs two classes, but the outcome has {len(classes)}. "
                "Use `decision.costs` instead."
            )
    if decision.threshold is not None:
        return _build_threshold_costs(decision.threshold)
    costs = 1 - np.eye(len(classes))
    if decision.costs is not None:
        for true_name, row in decision.costs.items():
            true_class = find_class_index(true_name, classes, "decision.costs")
            for predicted_name, cost in row.items():
                predicted_class = find_class_index(predicted_name, classes, "decision.costs")
                costs[true_class, predicted_class] = cost
        return costs
    rule, class_counts = decision.rule or "auto", np.bincount(outcome.values)
    if rule == "auto" and calibrated:
        # Calibration restores the class priors, so class weights must be applied to the costs.
        if class_weights:
            return costs * compute_class_weights(outcome, class_weights)[:, None]
        if class_counts.max() > IMBALANCE_RATIO * class_counts.min():
            rule = "balanced"
    if rule == "balanced":
        return costs / class_counts[:, None]
    return costs


def tune_cost_matrix(nonconformity: list[Array], costs: Array, decision: DecisionSettings) -> Array:
    """Return the costs that reach the specificity or sensitivity in `decision`, or else `costs`."""
    for rate in ("specificity", "sensitivity"):
        if (target := getattr(decision, rate)) is not None:
            return _build_threshold_costs(_find_threshold(nonconformity, rate, target))
    return costs


def compute_operating_thresholds(nonconformity: list[Array]) -> Array:
    """Return the probability threshold of the positive class at each of `OPERATING_POINTS`."""
    return np.array(
        [_find_threshold(nonconformity, rate, target) for rate, target in OPERATING_POINTS]
    )


def compute_class_thresholds(costs: Array) -> Array:
    """Return the divisors of the class probabilities for which argmax minimises expected `costs`.

    For two classes, these are probability thresholds. They are NaN if a cost depends on the
    predicted class as well as the true class.
    """
    regrets = (costs - np.diag(costs)[:, None])[~np.eye(len(costs), dtype=bool)]
    regrets = regrets.reshape(len(costs), -1)
    if np.ptp(regrets, axis=1).any() or regrets.min() <= 0:
        return np.full(len(costs), np.nan)
    return 1 / regrets[:, 0] / (1 / regrets[:, 0]).sum()


def _find_threshold(nonconformity: list[Array], rate: str, target: float) -> float:
    """Return the probability threshold at which `rate` reaches `target` on out-of-fold scores."""
    negatives, positives = -np.expm1(-nonconformity[0]), np.exp(-nonconformity[1])
    all_scores = np.append(negatives, positives)
    if rate == "specificity":
        return _compute_threshold(negatives, all_scores, target)
    return 1 - _compute_threshold(1 - positives, 1 - all_scores, target)


def _build_threshold_costs(threshold: float) -> Array:
    return np.array([[0, threshold], [1 - threshold, 0]])


def _compute_threshold(class_scores: Array, all_scores: Array, target_rate: float) -> float:
    """Return a value that a new score of this class stays below with probability `target_rate`."""
    if not len(class_scores):
        raise UserError(
            "decision: the validation set lacks a class; expected samples of both classes. "
            "Increase its fraction in `split.fractions`."
        )
    rank = min(int(np.ceil((len(class_scores) + 1) * target_rate - 1e-9)), len(class_scores))
    value = np.sort(class_scores)[rank - 1]
    next_value = all_scores[all_scores > value + 1e-12].min(initial=1.0)
    return float(value + 0.01 * (next_value - value))
