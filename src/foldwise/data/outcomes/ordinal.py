"""The outcome of ordinal classification, such as grades or stages."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foldwise.config.tasks import ORDERED, TASKS, Task
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.data.outcomes.regression import RegressionOutcome

RANK_ENCODING = "steps"
"""The name of the encoding of ordinal classes as integers from 0."""


@dataclass(frozen=True)
class OrdinalOutcome(
    ClassificationOutcome,
    serialized_name="Ordered",
    serialized_fields={"configured_order": "listed"},
):
    """Ordered class labels. `classes` is ascending, so `values` are ranks from 0.

    Each learner is fitted both as a regression on the ranks and as an unordered classification,
    because a middle class need not lie between the others in every feature. The inner loop weights
    the two.
    """

    task: ClassVar[Task] = TASKS[ORDERED]

    @property
    def encodings(self) -> dict[str, Outcome]:
        unordered = ClassificationOutcome(self.values, self.classes)
        return {
            RANK_ENCODING: RegressionOutcome(self.values.astype(np.float64)),
            "classes": unordered,
        }
