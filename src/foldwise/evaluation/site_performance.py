"""The cross-validated performance of a model that was adapted on a labelled reference batch."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.outcomes.base import Outcome
from foldwise.evaluation.estimate import MetricRow
from foldwise.evaluation.held_out import build_held_out_predictions
from foldwise.evaluation.resampling import ResampleResult, iter_metric_rows
from foldwise.inference.adaptation.adapt import AdaptationResult


def compute_adaptation_metrics(
    model_name: str, adaptation: AdaptationResult, labels: Outcome, groups: Array
) -> list[MetricRow]:
    """Return the metrics of the out-of-fold predictions of `model_name` in `adaptation`."""
    fold_sizes = [len(indices) for indices in adaptation.fold_indices]
    row_indices = np.concatenate(adaptation.fold_indices)
    folds = np.repeat(np.arange(len(fold_sizes)), fold_sizes)
    test_predictions = build_held_out_predictions(
        (row_indices, folds, encode_labels(groups)[row_indices], labels.take(row_indices)),
        adaptation.predictions,
        model_name,
    )
    resample_result = ResampleResult(
        "reference", labels, {model_name: [test_predictions]}, 1 / (len(fold_sizes) - 1)
    )
    return list(iter_metric_rows(resample_result.with_baseline(labels.take(row_indices))))
