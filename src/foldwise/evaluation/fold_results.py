"""The held-out predictions and the fit record of each outer fold."""

from dataclasses import dataclass

from foldwise.core.arrays import Array
from foldwise.core.serializable import Serializable
from foldwise.evaluation.importance import ImportanceAccumulator
from foldwise.inference.postprocessing import DecisionRule, Predictions, WeightedEnsemble
from foldwise.tuning.record import FitRecord


@dataclass(frozen=True)
class FoldResult(
    Serializable,
    serialized_name="ScoredFold",
    serialized_fields={"ensembles": "blends", "decision_rules": "rules"},
):
    fold: int
    ids: Array
    predictions: Predictions
    record: FitRecord
    ensembles: dict[str, WeightedEnsemble]
    decision_rules: dict[str, DecisionRule]
    """For subject-level predictions. The nonconformity scores are omitted to save space."""
    shift: float | None = None
    """The shift of a held-out unit that was adapted to. `predictions` then includes `adapted`."""


@dataclass(frozen=True)
class RepeatResult(
    Serializable, serialized_name="ScoredRound", serialized_fields={"importance": "tally"}
):
    folds: list[FoldResult]
    importance: ImportanceAccumulator
