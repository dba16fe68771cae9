"""The outcome class of each task."""

from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.ordinal import OrdinalOutcome
from foldwise.data.outcomes.regression import RegressionOutcome
from foldwise.data.outcomes.survival import SurvivalOutcome

_OUTCOME_TYPES: tuple[type[Outcome], ...] = (
    ClassificationOutcome,
    OrdinalOutcome,
    RegressionOutcome,
    SurvivalOutcome,
)
OUTCOME_TYPES = {outcome.task.name: outcome for outcome in _OUTCOME_TYPES}
