"""The answer to one of a study's questions. `evaluation.results.conclusions` has the rules."""

from dataclasses import dataclass
from typing import Literal

from foldwise.core.serializable import Serializable
from foldwise.evaluation.estimate import CV

type Status = Literal["supported", "not_shown", "contradicted"]

PREDICTS, BEYOND_CONFOUNDERS = "predicts", "beyond_confounders"
ADDS_TO_COVARIATES, SIGNATURE = "adds_to_covariates", "signature"


@dataclass(frozen=True)
class Conclusion(Serializable, serialized_name="Conclusion"):
    """A question about the omics, decided once. Every output renders it as it is."""

    id: str
    status: Status
    text: str

    @property
    def is_supported(self) -> bool:
        return self.status == "supported"

    @property
    def status_label(self) -> str:
        return self.status.replace("_", " ").capitalize()


def format_comparator_id(comparator: str, cohort: str = CV) -> str:
    return f"adds_to:{comparator}" if cohort == CV else f"adds_to:{comparator}:{cohort}"


def format_transfer_id(cohort: str) -> str:
    return f"transfers:{cohort}"
