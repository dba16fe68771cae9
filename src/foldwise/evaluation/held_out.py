"""One model's held-out predictions with the true outcomes: the input of every metric."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.metrics import compute_log_odds
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.postprocessing import Predictions


@dataclass(frozen=True)
class HeldOutPredictions:
    """One model's predictions in one repeat or one cohort. Every field has one row per sample."""

    row_indices: Array
    """Each sample's row in the data set."""
    folds: Array
    groups: Array
    truth: Array
    """The outcome's `values`."""
    scores: Array
    predicted_labels: Array
    prediction_sets: Array
    outcome: Outcome | None = None
    """The samples' whole outcome, which survival metrics need for entry, causes and strata."""

    def __len__(self) -> int:
        return len(self.row_indices)

    def take(self, mask: Array) -> HeldOutPredictions:
        arrays = (getattr(self, item.name)[mask] for item in fields(self) if item.name != "outcome")
        outcome = None if self.outcome is None else self.outcome.take(mask)
        return replace(HeldOutPredictions(*arrays), outcome=outcome)

    @classmethod
    def concatenate(cls, parts: Sequence[HeldOutPredictions]) -> HeldOutPredictions:
        names = [item.name for item in fields(cls) if item.name != "outcome"]
        arrays: list[Any] = [
            np.concatenate([getattr(part, name) for part in parts]) for name in names
        ]
        outcomes = [part.outcome for part in parts if part.outcome is not None]
        return replace(
            cls(*arrays), outcome=outcomes[0].concatenate(outcomes[1:]) if outcomes else None
        )

    @cached_property
    def log_odds(self) -> Array:
        return compute_log_odds(self.scores)

    @cached_property
    def fold_indices(self) -> list[Array]:
        """For each fold, the indices of its samples in this object."""
        order = np.argsort(self.folds, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.folds[order])) + 1)

    def count_groups(self, mask: Array | slice = slice(None)) -> int:
        return int(np.count_nonzero(np.bincount(self.groups[mask])))


def build_held_out_predictions(
    sample_info: tuple[Array, Array, Array, Outcome],
    fold_predictions: list[Predictions],
    model: str,
) -> HeldOutPredictions:
    """Concatenate the `fold_predictions` of `model`, without samples that lack its assays.

    `sample_info` is (row indices, folds, groups, outcome), in the order of `fold_predictions`.
    """
    row_indices, folds, groups, outcome = sample_info
    scores = np.concatenate([predictions.scores[model] for predictions in fold_predictions])
    predicted_labels = np.concatenate(
        [predictions.predicted_labels[model] for predictions in fold_predictions]
    )
    prediction_sets = np.concatenate(
        [predictions.prediction_sets[model] for predictions in fold_predictions]
    )
    held_out = HeldOutPredictions(
        row_indices,
        folds,
        groups,
        outcome.values,
        scores,
        predicted_labels,
        prediction_sets,
        outcome,
    )
    is_scored = np.concatenate([predictions.is_scored(model) for predictions in fold_predictions])
    return held_out if is_scored.all() else held_out.take(is_scored)
