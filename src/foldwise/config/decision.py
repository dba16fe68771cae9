"""The study settings for class weights and for converting probabilities to labels."""

from dataclasses import dataclass

type ClassWeights = str | dict[str, float] | None
"""`balanced`, or a weight for each class name."""


@dataclass(frozen=True)
class DecisionSettings:
    """How probabilities become predicted labels. At most one field is set; see `config.schema`."""

    rule: str | None = None
    threshold: float | None = None
    specificity: float | None = None
    sensitivity: float | None = None
    costs: dict[str, dict[str, float]] | None = None
