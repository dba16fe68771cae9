"""Models of the outcome from a few variables without the omics: confounders, or technical ones."""

from dataclasses import replace

import numpy as np

from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.data.outcomes.base import Outcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Adjustment
from foldwise.inference.calibration import make_calibration
from foldwise.inference.decisions import make_decision_policy
from foldwise.learners import ridge
from foldwise.learners.base import Target
from foldwise.learners.fold_data import FoldData

_PRIOR_PRECISION = 0.5
"""The ridge penalty on the summed loss. It is weak, and keeps separated classes' scores finite."""


def fit_adjustment(basis: Array, outcome: Outcome) -> Adjustment:
    """Return the adjustment for `basis` (samples, terms), fitted on all samples."""
    return Adjustment(basis, _predict_scores(basis, outcome, np.arange(len(outcome))))


def predict_held_out(
    basis: Array,
    outcome: Outcome,
    template: HeldOutPredictions,
    settings: FitSettings | None = None,
) -> HeldOutPredictions:
    """Predict each fold of `template` from `basis`, with a model fitted on the other samples.

    Without `settings`, only the scores are replaced, which suffices for the main metric.
    """
    scores = np.empty_like(template.scores)
    labels, prediction_sets = template.predicted_labels.copy(), template.prediction_sets.copy()
    for indices in template.fold_indices:
        test_indices = template.row_indices[indices]
        train_indices = np.delete(np.arange(len(outcome)), test_indices)
        all_scores = _predict_scores(basis, outcome, train_indices)
        scores[indices] = all_scores[test_indices]
        if settings:
            policy = make_decision_policy(outcome.take(train_indices))
            costs = policy.build_cost_matrix(settings.decision, settings.class_weights, True)
            rule = policy.fit_rule(all_scores[train_indices], costs, settings.decision)
            labels[indices], prediction_sets[indices] = policy.apply_rule_by_stratum(
                rule, scores[indices], settings.confidence, outcome.take(test_indices)
            )
    return replace(
        template, scores=scores, predicted_labels=labels, prediction_sets=prediction_sets
    )


def _predict_scores(basis: Array, outcome: Outcome, train_indices: Array) -> Array:
    """Return every sample's scores from a ridge model that is fitted on `train_indices`."""
    train_outcome = outcome.take(train_indices)
    x = (basis - basis[train_indices].mean(axis=0)).astype(np.float32)
    # The last coding of ordered classes is the unordered one, which assumes the least.
    target = Target(train_outcome).apply_coding(list(outcome.encodings)[-1])
    params = {"penalty": _PRIOR_PRECISION / len(train_indices)}
    [raw_scores] = ridge.predict_grid(FoldData(x[train_indices], x), target, [params])
    calibrator = make_calibration(train_outcome).fit_calibrator(raw_scores, "log_odds", False)
    return calibrator.apply(raw_scores)
