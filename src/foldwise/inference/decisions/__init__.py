"""From scores to predicted labels, prediction sets and table columns, for each task."""

from foldwise.config.tasks import CLASSIFICATION, ORDERED, REGRESSION, SURVIVAL
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.decisions.base import DecisionPolicy
from foldwise.inference.decisions.classification import ClassificationPolicy, OrdinalPolicy
from foldwise.inference.decisions.regression import RegressionPolicy
from foldwise.inference.decisions.survival import SurvivalPolicy

_POLICY_TYPES: dict[str, type[DecisionPolicy]] = {
    CLASSIFICATION: ClassificationPolicy,
    ORDERED: OrdinalPolicy,
    REGRESSION: RegressionPolicy,
    SURVIVAL: SurvivalPolicy,
}


def make_decision_policy(outcome: Outcome) -> DecisionPolicy:
    """Return the `DecisionPolicy` for the task of `outcome`."""
    return _POLICY_TYPES[outcome.task.name](outcome)
