"""The fitted objects in a saved model that convert raw scores to predictions.

*Scores* are log-probabilities with one column per class, or one column of predicted values or log
relative hazards.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.core.arrays import (
    Array,
    compute_conformal_quantile,
    expand_binary_scores,
    log_softmax,
)
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.ordinal import RANK_ENCODING
from foldwise.inference.baseline_hazard import BaselineHazard


@dataclass(frozen=True)
class Calibrator(Serializable, serialized_name="Link"):
    """Converts a predictor's raw scores to scores."""

    scale: str
    """`value` (a number or a risk), `logit`, `RANK_ENCODING`, or `share` (uncalibrated votes)."""
    slope: float | Array = 1.0
    offsets: float | Array = 0.0

    def apply(self, raw_scores: Array) -> Array:
        if self.scale == "value":
            return self.slope * raw_scores
        if self.scale == RANK_ENCODING:
            ranks = np.arange(np.shape(self.offsets)[-1])
            return log_softmax(self.slope * raw_scores * ranks + self.offsets)
        if self.scale == "logit":
            return log_softmax(self.slope * expand_binary_scores(raw_scores) + self.offsets)
        vote_fractions = raw_scores
        if raw_scores.shape[-1] == 1:
            vote_fractions = np.concatenate([1 - raw_scores, raw_scores], axis=-1)
        return log_softmax(np.log(np.clip(vote_fractions, 1e-6, None)))


@dataclass(frozen=True)
class WeightedEnsemble(
    Serializable, serialized_name="Mix", serialized_fields={"contributions": "shares"}
):
    """A weighted sum of other models' scores, plus an offset per column."""

    weights: dict[str, float]
    offsets: Array
    contributions: dict[str, float] | None = None
    """Each component's fraction of the ensemble, if it differs from its weight.

    The scores of a weak component vary little, whatever its weight.
    """

    def apply(self, scores: Mapping[str, Array]) -> Array:
        return sum(weight * scores[name] for name, weight in self.weights.items()) + self.offsets


@dataclass(frozen=True)
class DecisionRule(
    Serializable,
    serialized_name="Rule",
    serialized_fields={
        "nonconformity": "errors",
        "pooled_nonconformity": "pooled",
        "baseline_hazard": "baseline",
    },
):
    """Converts one model's scores to predicted labels and prediction sets."""

    costs: Array
    """The misclassification costs, of shape (true classes, predicted classes)."""
    nonconformity: list[Array]
    """Sorted out-of-fold scores: −log p(true class) per class, or the absolute residuals."""
    pooled_nonconformity: Array | None = None
    """The sorted scores of all classes: the fallback for a small class. None in format 1."""
    baseline_hazard: BaselineHazard | None = None
    """Set for survival, which has neither costs nor nonconformity scores."""
    stratum_hazards: dict[str, BaselineHazard] = field(default_factory=dict)
    """By pooled cohort, what replaces `baseline_hazard` for that cohort's held-out samples."""

    def compute_limits(self, confidence: float) -> Array:
        """Return the conformal quantile at `confidence` of each list in `nonconformity`."""
        limits = np.array(
            [compute_conformal_quantile(scores, confidence) for scores in self.nonconformity]
        )
        if self.pooled_nonconformity is not None:
            for k in np.flatnonzero(np.isinf(limits)):
                limits[k] = self.nonconformity[k].max(
                    initial=compute_conformal_quantile(self.pooled_nonconformity, confidence)
                )
        return limits


@dataclass(frozen=True)
class Predictions(
    Serializable,
    serialized_name="Predictions",
    serialized_fields={
        "predicted_labels": "calls",
        "prediction_sets": "sets",
        "is_outlier": "outlier",
        "operating_point_labels": "points",
        "assay_outliers": "novel",
    },
):
    """The predictions for a set of samples, by model name."""

    scores: dict[str, Array]
    predicted_labels: dict[str, Array]
    """Class indices, predicted values, or risk group indices."""
    prediction_sets: dict[str, Array]
    """Conformal class masks, prediction interval bounds, or survival at each horizon."""
    is_outlier: dict[str, Array]
    operating_point_labels: dict[str, Array] = field(default_factory=dict)
    """For two classes, the predicted label at each of `decisions.costs.OPERATING_POINTS`."""
    assay_outliers: dict[str, Array] = field(default_factory=dict)
    """By assay, if there are several: 1 for an outlier, 0 for an inlier, NaN if not measured."""

    def is_scored(self, model: str) -> Array:
        """Return a mask of the samples with an assay of `model`. Other samples score NaN."""
        return ~np.isnan(self.scores[model][:, 0])

    def select_model(self, model: str, new_name: str) -> Predictions:
        """Return the predictions of `model` alone, under `new_name`."""
        fields = (
            self.scores,
            self.predicted_labels,
            self.prediction_sets,
            self.is_outlier,
            self.operating_point_labels,
        )
        scores, labels, prediction_sets, is_outlier, point_labels = (
            {new_name: by_model[model]} if by_model else {} for by_model in fields
        )
        return Predictions(
            scores, labels, prediction_sets, is_outlier, point_labels, self.assay_outliers
        )

    def select_operating_point(self, point_index: int) -> Predictions:
        """Return a copy with the predicted labels of operating point `point_index`."""
        return replace(
            self,
            predicted_labels={
                name: labels[:, point_index] for name, labels in self.operating_point_labels.items()
            },
        )

    def __or__(self, other: Predictions) -> Predictions:
        return Predictions(
            self.scores | other.scores,
            self.predicted_labels | other.predicted_labels,
            self.prediction_sets | other.prediction_sets,
            self.is_outlier | other.is_outlier,
            self.operating_point_labels | other.operating_point_labels,
            self.assay_outliers,
        )
