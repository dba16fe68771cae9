"""Fitting of the detector that flags samples far from the training distribution."""

from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Array, compute_conformal_quantile, compute_stride
from foldwise.core.column_statistics import compute_principal_axes
from foldwise.inference.components import OutlierDetector
from foldwise.learners.fold_data import LARGE_FEATURE_COUNT, FoldData
from foldwise.preprocessing.aggregates import round_significant

THRESHOLD_QUANTILE = 0.975
_MAX_AXES = 10
_MAX_MARGINAL_ROWS = 1000


def compute_test_distances(fold_data: FoldData) -> Array:
    """Return the outlier distance of each row of `fold_data.test`."""
    return _fit_ppca(fold_data).compute_distances(fold_data.test)


def fit_outlier_detector(fold_data: FoldData, oof_distances: Array) -> OutlierDetector:
    """Return a detector thresholded on `oof_distances`; training distances are biased low."""
    return replace(_fit_ppca(fold_data), threshold=_compute_threshold(oof_distances))


def fit_marginal_threshold(train: Array, std: Array, column_indices: Array | None = None) -> float:
    """Return the threshold for a new sample's mean square in `column_indices` (default: all).

    Each row of the centred `train` is measured as if it had been left out of the mean and of `std`.
    The result is rounded, because it is one training sample's distance.
    """
    sample_count, x = len(train), train[:: compute_stride(len(train), _MAX_MARGINAL_ROWS)]
    if column_indices is not None:
        x, std = x.take(column_indices, axis=1), std[column_indices]
    squares = np.square(x)
    standardised_squares = squares / np.maximum(std**2, 1e-30).astype(np.float32)
    squares *= sample_count / np.maximum(sample_count - 1 - standardised_squares, 1)
    threshold = _compute_threshold(squares.mean(axis=1, dtype=np.float64))
    return float(round_significant(np.array([threshold]), 3)[0])


def _compute_threshold(distances: Array) -> float:
    sorted_distances = np.sort(distances)
    quantile = compute_conformal_quantile(sorted_distances, THRESHOLD_QUANTILE)
    return float(min(quantile, 1.1 * sorted_distances[-1]))


def _fit_ppca(fold_data: FoldData) -> OutlierDetector:
    """Return a detector without a threshold, cached on `fold_data`.

    Its distance is the Mahalanobis distance under probabilistic PCA (Tipping and Bishop 1999) times
    the noise variance.
    """
    if "ppca" not in fold_data.cache:
        feature_stride = 1
        if fold_data.allows_float32:
            feature_stride = compute_stride(fold_data.feature_count, LARGE_FEATURE_COUNT)
        axes, sums_of_squares = compute_principal_axes(
            fold_data.train, min(_MAX_AXES, len(fold_data.train) // 5), feature_stride
        )
        residual_sum = max(float(fold_data.train_squared_norms.sum() - sums_of_squares.sum()), 0.0)
        noise = residual_sum / (fold_data.feature_count - len(sums_of_squares))
        fold_data.cache["ppca"] = OutlierDetector(axes, 1 - noise / sums_of_squares, np.inf)
    return fold_data.cache["ppca"]
