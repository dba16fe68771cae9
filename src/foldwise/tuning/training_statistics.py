"""Computation of the training statistics needed to adapt a model to another site."""

from collections.abc import Mapping

import numpy as np

from foldwise.core.arrays import Array
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.calibration import make_calibration
from foldwise.inference.training_statistics import ScoreRegression, TrainingStatistics
from foldwise.learners.fold_data import FoldData


def compute_training_statistics(
    fold_data: FoldData,
    outcome: Outcome,
    oof_predictions: Mapping[str, Array],
    oof_outcome: Outcome,
    impute_method: str,
) -> TrainingStatistics:
    """Return the statistics of `fold_data.train` and of the out-of-fold scores.

    Training scores would overstate how well the model separates outcomes.
    """
    centred = outcome.encoded_targets - outcome.encoded_targets.mean(axis=0)
    slopes = np.linalg.pinv(centred, rcond=1e-8).astype(np.float32) @ fold_data.train
    oof_targets = oof_outcome.encoded_targets - outcome.encoded_targets.mean(axis=0)
    pseudoinverse = np.linalg.pinv(oof_targets - oof_targets.mean(axis=0), rcond=1e-8)
    regressions = {}
    for name, scores in oof_predictions.items():
        linear_scores = make_calibration(outcome).to_linear_scale(scores)
        coefficients = pseudoinverse @ linear_scores
        residuals = linear_scores - oof_targets @ coefficients
        residual_covariance = np.atleast_2d(np.cov(residuals.T, ddof=0))
        regressions[name] = ScoreRegression(
            residuals.mean(axis=0), coefficients, residual_covariance
        )
    return TrainingStatistics(
        sample_count=len(outcome),
        target_mean=outcome.encoded_targets.mean(axis=0),
        target_covariance=centred.T @ centred / len(outcome),
        std=fold_data.std.astype(np.float32),
        effects=slopes,
        score_regressions=regressions,
        impute_method=impute_method,
    )
