"""The predictions for a cohort. Separate, so that evaluation does not import the readers."""

from dataclasses import dataclass, field

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.serializable import Serializable
from foldwise.data.evaluation_columns import EvaluationColumns
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.postprocessing import Predictions

NO_LABEL, IN_TRAINING, IN_REFERENCE = "no label", "in training", "in the reference"
NOT_SCORED = "not scored"


@dataclass(frozen=True)
class ScoredCohort(
    Serializable,
    serialized_name="ScoredCohort",
    serialized_fields={"exclusion_reasons": "left_out"},
):
    """A cohort's predictions, labels and findings."""

    ids: Array
    outcome: Outcome
    groups: Array
    exclusion_reasons: Array
    """Why each sample is excluded from the metrics; "" if it is included."""
    predictions: Predictions
    coverage: dict[str, float]
    """The first model's mean coverage, by assay."""
    findings: list[Finding]
    shift: float | None = None
    """The shift from the training data if the model was adapted; NaN if the scale differs."""
    covariates: Array | None = None
    """The covariate values passed to the model, samples × covariates."""
    evaluation_columns: EvaluationColumns = field(default_factory=EvaluationColumns)

    @property
    def model_names(self) -> list[str]:
        """The models that scored the cohort. The first is the primary model, if it could."""
        return list(self.predictions.scores)

    def to_table(self, model_name: str, include_labels: bool = False) -> dict[str, Array]:
        """Return the columns of the prediction table for `model_name`."""
        policy = make_decision_policy(self.outcome)
        table = {"sample": self.ids} | policy.build_table_columns(self.predictions, model_name)
        table["model"] = np.full(len(self.ids), model_name, object)
        if include_labels or (self.exclusion_reasons != NO_LABEL).any():
            table |= self.outcome.truth_columns | {"left_out": self.exclusion_reasons}
        return table
