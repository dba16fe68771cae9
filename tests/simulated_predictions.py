"""Resample results made from given scores, without fitting a model."""

import numpy as np

from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.resampling import ResampleResult


def build_binary_outcome(truth):
    labels = np.array(["control", "case"], object)[truth]
    return ClassificationOutcome.from_labels(labels, "case")


def build_result(outcome, scores, predicted_labels, prediction_sets, folds):
    """Return the result of one model, `m`. If `folds` is None, it is that of a cohort."""
    row_indices = np.arange(len(outcome))
    folds = np.ones(len(row_indices), int) if folds is None else folds
    held_out = HeldOutPredictions(
        row_indices, folds, row_indices, outcome.values, scores, predicted_labels, prediction_sets
    )
    test_train_ratio = 1 / (folds.max() - 1) if folds.max() > 1 else 0.0
    return ResampleResult("new", outcome, {"m": [held_out]}, test_train_ratio).with_baseline(
        outcome
    )


def build_binary_result(truth, logits, folds=None, coverage=1.0, rng=None):
    outcome = build_binary_outcome(np.append(truth, [0, 1])).take(np.arange(len(truth)))
    scores = -np.logaddexp(0, np.column_stack([logits, -logits]))
    prediction_sets = np.ones((len(truth), 2), bool)
    if coverage < 1:
        prediction_sets[np.arange(len(truth)), truth] = rng.random(len(truth)) < coverage
    return build_result(outcome, scores, (logits > 0).astype(int), prediction_sets, folds)
