"""The metrics of held-out predictions, with one module and one `Evaluator` per task."""

from foldwise.config.tasks import CLASSIFICATION, ORDERED, REGRESSION, SURVIVAL
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.evaluation.metrics.base import Evaluator
from foldwise.evaluation.metrics.classification import ClassificationEvaluator
from foldwise.evaluation.metrics.matched import MatchedEvaluator
from foldwise.evaluation.metrics.ordinal import OrdinalEvaluator
from foldwise.evaluation.metrics.regression import RegressionEvaluator
from foldwise.evaluation.metrics.survival import SurvivalEvaluator

_EVALUATOR_TYPES: dict[str, type[Evaluator]] = {
    CLASSIFICATION: ClassificationEvaluator,
    ORDERED: OrdinalEvaluator,
    REGRESSION: RegressionEvaluator,
    SURVIVAL: SurvivalEvaluator,
}


def make_evaluator(outcome: Outcome) -> Evaluator:
    """Return the `Evaluator` for the task of `outcome`."""
    if isinstance(outcome, MatchedOutcome):
        return MatchedEvaluator(outcome)
    return _EVALUATOR_TYPES[outcome.task.name](outcome)
