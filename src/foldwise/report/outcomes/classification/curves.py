"""Compute ROC, precision-recall and calibration curves."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.report.results import get_fold_indices

RATE_GRID = np.arange(201) / 200
"""The x values at which each curve is evaluated."""


class Curves(NamedTuple):
    """A ROC curve and a precision-recall curve, each evaluated on `RATE_GRID`."""

    sensitivity: Array
    """The sensitivity at each false positive rate."""
    precision: Array
    """The precision at each sensitivity."""


def compute_mean_curves(predictions: pd.DataFrame, classes: list[str], label: str) -> Curves | None:
    """Return the mean curves of class `label` against the rest; None if no fold has both.

    Scores are comparable only within one model, so curves are computed per fold and averaged. Their
    areas then equal the reported AUC and average precision.
    """
    is_positive = predictions["truth"].to_numpy() == label
    rest_probability = sum(predictions[f"p_{name}"].to_numpy() for name in classes if name != label)
    # Log odds stay distinct where probabilities round to 1.
    with np.errstate(divide="ignore"):
        log_odds = np.log(predictions[f"p_{label}"].to_numpy()) - np.log(rest_probability)
    fold_curves = [
        _compute_curves(log_odds[row_indices], is_positive[row_indices])
        for row_indices in get_fold_indices(predictions)
        if 0 < is_positive[row_indices].sum() < len(row_indices)
    ]
    if not fold_curves:
        return None
    return Curves(*np.mean(fold_curves, axis=0))


def _compute_curves(scores: Array, is_positive: Array) -> Curves:
    order = np.argsort(-scores, kind="stable")
    scores = scores[order]
    predicted_positives = np.append(np.flatnonzero(scores[1:] != scores[:-1]) + 1, len(scores))
    true_positives = is_positive[order].cumsum()[predicted_positives - 1]
    recall = true_positives / true_positives[-1]
    false_positive_rate = (predicted_positives - true_positives) / (
        len(scores) - true_positives[-1]
    )
    sensitivity = np.interp(RATE_GRID, np.append(0, false_positive_rate), np.append(0, recall))
    cutoff_indices = recall.searchsorted(np.maximum(RATE_GRID - 1e-12, 1e-12))
    precision = (true_positives / predicted_positives)[cutoff_indices]
    return Curves(sensitivity, precision)


def compute_calibration_curve(
    probabilities: Array, is_observed: Array, bin_count: int
) -> pd.DataFrame:
    """Return the mean predicted and observed probability in quantile bins; ties are in one bin."""
    edges = np.quantile(probabilities, np.arange(1, bin_count) / bin_count)
    _, bin_indices, bin_sizes = np.unique(
        edges.searchsorted(probabilities), return_inverse=True, return_counts=True
    )
    return pd.DataFrame(
        {
            "predicted": np.bincount(bin_indices, probabilities) / bin_sizes,
            "observed": np.bincount(bin_indices, is_observed) / bin_sizes,
            "predictions": bin_sizes,
        }
    )
