"""Calibration and stacking of scores, for each task.

`postprocessing` defines scores, and has the fitted objects that these classes return.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product

import numpy as np

from foldwise.config.tasks import CLASSIFICATION, ORDERED, REGRESSION, SURVIVAL
from foldwise.core.arrays import Array, expand_binary_scores, log_softmax
from foldwise.core.metrics import compute_mse
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.ordinal import RANK_ENCODING
from foldwise.data.outcomes.risk_sets import RiskSets, fit_cox
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.inference.platt import MIN_SLOPE, MIN_STD, fit_platt_scaling
from foldwise.inference.postprocessing import Calibrator

_COX_RIDGE_PENALTY = 0.1
"""Keeps a calibration slope finite if the scores order all events perfectly."""


@dataclass(frozen=True)
class Calibration(ABC):
    """Fits scores to `outcome`, and converts between the scales of its task's scores.

    The conversions default to the identity, which suits scores that are one number per sample.
    """

    outcome: Outcome

    @abstractmethod
    def fit_calibrator(self, raw_scores: Array, score_type: str, calibrate: bool) -> Calibrator:
        """Fit a calibrator to out-of-fold `raw_scores` of shape ([grid,] samples, columns).

        `score_type` is that of the `LearnerFamily`, or `RANK_ENCODING`.
        """

    @abstractmethod
    def fit_stacking_weights(self, scores: Array) -> tuple[Array, Array]:
        """Return non-negative weights, and offsets, for `scores` (models, samples, columns)."""

    @abstractmethod
    def compute_prior_offset(self, full_outcome: Outcome, scores: Array) -> Array:
        """Return the intercept shift from the prior of `outcome` to that of `full_outcome`.

        Without it, a model would predict the outcome from which assays a sample has.
        """

    def normalize_scores(self, weighted_sum: Array) -> Array:
        """Return `weighted_sum`, a weighted sum of scores, as valid scores."""
        return weighted_sum

    def to_linear_scale(self, scores: Array) -> Array:
        """Return `scores` on a scale that is additive in the features."""
        return scores

    def to_scores(self, means: Array) -> Array:
        """Return the scores of a model that predicts `means` of `Outcome.encoded_targets`."""
        return means

    def clip_prior(self, means: Array) -> Array:
        """Return the valid mean of `Outcome.encoded_targets` that is nearest to `means`."""
        return means


class ClassificationCalibration(Calibration):
    """Platt scaling. Scores are log-probabilities, and their linear scale is centred logits."""

    def fit_calibrator(self, raw_scores: Array, score_type: str, calibrate: bool) -> Calibrator:
        if not calibrate:
            return Calibrator("share" if score_type == "votes" else "logit")
        return self._fit_platt("logit", expand_binary_scores(raw_scores))

    def _fit_platt(self, scale: str, logits: Array) -> Calibrator:
        grid_logits = logits.reshape(-1, 1, len(self.outcome), len(self.outcome.classes))
        slopes, offsets = fit_platt_scaling(grid_logits, self.outcome.values)
        if logits.ndim > 2:
            return Calibrator(scale, slopes[:, :, None], offsets[:, None])
        return Calibrator(scale, float(slopes[0, 0]), offsets[0])

    def fit_stacking_weights(self, scores: Array) -> tuple[Array, Array]:
        [slopes], [offsets] = fit_platt_scaling(scores[None], self.outcome.values)
        return slopes, offsets

    def compute_prior_offset(self, full_outcome: Outcome, scores: Array) -> Array:
        full_prior = full_outcome.encoded_targets.mean(axis=0)
        return np.log(full_prior / self.outcome.encoded_targets.mean(axis=0))

    def normalize_scores(self, weighted_sum: Array) -> Array:
        return log_softmax(weighted_sum)

    def to_linear_scale(self, scores: Array) -> Array:
        return scores - scores.mean(axis=-1, keepdims=True)

    def to_scores(self, means: Array) -> Array:
        return np.log(np.maximum(means, 1e-300))

    def clip_prior(self, means: Array) -> Array:
        fractions = np.maximum(means, 0)
        return fractions / fractions.sum()


class OrdinalCalibration(ClassificationCalibration):
    """Also converts predicted ranks to probabilities, with an adjacent-category logit model."""

    def fit_calibrator(self, raw_scores: Array, score_type: str, calibrate: bool) -> Calibrator:
        if score_type != RANK_ENCODING:
            return super().fit_calibrator(raw_scores, score_type, calibrate)
        return self._fit_platt(RANK_ENCODING, raw_scores * np.arange(len(self.outcome.classes)))


class RegressionCalibration(Calibration):
    """Scores are predicted values, which are not calibrated."""

    def fit_calibrator(self, raw_scores: Array, score_type: str, calibrate: bool) -> Calibrator:
        return Calibrator("value")

    def fit_stacking_weights(self, scores: Array) -> tuple[Array, Array]:
        """Solve least squares on each subset of models, and return the best non-negative fit."""
        truth = self.outcome.values
        means = scores[:, :, 0].mean(axis=1)
        x, y = scores[:, :, 0].T - means, truth - truth.mean()
        subsets = np.array(list(product([0, 1], repeat=len(scores))))[:, ::-1]
        fits = [subset * np.linalg.lstsq(x * subset, y)[0] for subset in subsets]
        feasible_fits = [fit for fit in fits if fit.min() >= 0]
        slopes = min(feasible_fits, key=lambda fit: np.square(x @ fit - y).sum())
        return slopes, np.array([truth.mean() - means @ slopes])

    def compute_prior_offset(self, full_outcome: Outcome, scores: Array) -> Array:
        """Return the difference of means, scaled by the unexplained fraction of the variance."""
        truth = self.outcome.values
        unexplained = min(float(compute_mse(scores, truth)) / (truth.var() or 1), 1)
        return np.array([unexplained * (full_outcome.values.mean() - truth.mean())])


@dataclass(frozen=True)
class SurvivalCalibration(Calibration):
    """Cox regression on the scores, which are log relative hazards."""

    outcome: SurvivalOutcome

    def fit_calibrator(self, raw_scores: Array, score_type: str, calibrate: bool) -> Calibrator:
        """Leave a grid uncalibrated: with few events, a slope for each candidate would overfit."""
        is_grid = raw_scores.ndim > 2
        is_cox = score_type == "log_odds"
        if is_grid or (is_cox and not calibrate):
            return Calibrator("value")
        slopes = _fit_cox_slopes(raw_scores.T[None], self.outcome.risk_sets)
        return Calibrator("value", float(slopes[0, 0]))

    def fit_stacking_weights(self, scores: Array) -> tuple[Array, Array]:
        [slopes] = _fit_cox_slopes(scores[None, :, :, 0], self.outcome.risk_sets)
        return slopes, np.zeros(1)

    def compute_prior_offset(self, full_outcome: Outcome, scores: Array) -> Array:
        """Return zero: hazards are relative, so the decision rule's baseline is shifted instead."""
        return np.zeros(1)


def _fit_cox_slopes(scores: Array, risk_sets: RiskSets) -> Array:
    """Return positive slopes from `scores` (grid, inputs, samples) to log relative hazards."""
    centred = scores - scores.mean(axis=2, keepdims=True)
    stds = centred.std(axis=2)
    is_variable = stds > MIN_STD
    stds = np.where(is_variable, stds, 1)
    z_scores = np.where(is_variable[..., None], centred / stds[..., None], 0)
    lower_bounds = MIN_SLOPE * np.minimum(stds, 1)
    return fit_cox(z_scores, risk_sets, lower_bounds, _COX_RIDGE_PENALTY) / stds


_CALIBRATION_TYPES: dict[str, type[Calibration]] = {
    CLASSIFICATION: ClassificationCalibration,
    ORDERED: OrdinalCalibration,
    REGRESSION: RegressionCalibration,
    SURVIVAL: SurvivalCalibration,
}


def make_calibration(outcome: Outcome) -> Calibration:
    """Return the `Calibration` for the task of `outcome`."""
    return _CALIBRATION_TYPES[outcome.task.name](outcome)
