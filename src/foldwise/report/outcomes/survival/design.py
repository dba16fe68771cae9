"""What a survival study models besides censoring, and the terms that the pages use for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from foldwise.config.data import format_time_name
from foldwise.evaluation.formatting import format_list
from foldwise.evaluation.results.summary import Summary


@dataclass(frozen=True)
class SurvivalDesign:
    time_column: str
    competing: list[str]
    entry_column: str | None
    is_pooled: bool

    @classmethod
    def from_summary(cls, summary: Summary) -> Self:
        outcome = summary.study.values["outcome"]
        return cls(
            format_time_name(outcome["time"]),
            outcome.get("competing", []),
            outcome.get("entry"),
            summary.study.values.get("pooled", False),
        )

    @property
    def probability_name(self) -> str:
        return "cumulative incidence" if self.competing else "survival"

    @property
    def estimator_name(self) -> str:
        return "Aalen-Johansen" if self.competing else "Kaplan-Meier"

    def build_glossary(self) -> dict[str, str]:
        glossary = {
            "Censored": "Free of the event when follow-up ended. Such a sample counts for as long "
            "as it was followed.",
            "Horizon": f"A time at which {self.probability_name} is predicted, in the units of "
            f"{self.time_column}.",
            "Hazard ratio": "The factor by which the rate of events rises with the risk.",
        }
        if self.competing:
            glossary["Competing event"] = (
                f"One after which the event cannot occur: here, {self._format_competing()}."
            )
            glossary["Cumulative incidence"] = (
                "The probability of having had the event by a time, before any competing event."
            )
        if self.entry_column:
            glossary["Delayed entry"] = (
                f"A sample is at risk only after its {self.entry_column}. Probabilities are for "
                "someone who is free of the event at the study's earliest entries."
            )
        return glossary

    def _format_competing(self) -> str:
        return format_list(f"‘{status}’" for status in self.competing)

    def describe_fitting(self) -> Iterator[str]:
        if self.competing:
            yield (
                f"Hazards were cause-specific, with {self._format_competing()} as a competing "
                "event."
            )
        if self.entry_column:
            yield f"A sample entered the risk sets after its {self.entry_column}."
        if self.is_pooled:
            yield "The partial likelihood was stratified by cohort."

    def describe_prediction(self, horizons: str) -> Iterator[str]:
        yield (
            f"{self.probability_name.capitalize()} at {self.time_column} = {horizons} came from "
            "the baseline hazard of the inner predictions (Breslow 1974), and risk groups from "
            "their tertiles."
        )
        if self.competing:
            yield "The competing hazard came from a second Cox model of those predictions."
        if self.is_pooled:
            yield (
                "Held-out samples had their own cohort's baseline hazard and tertiles; new samples "
                "have those of all cohorts together."
            )

    def describe_evaluation(self) -> Iterator[str]:
        unit = "one fold and cohort" if self.is_pooled else "one fold"
        yield (
            "Harrell's C-index, Uno's (Uno et al. 2011; up to the last horizon) and the AUC at "
            f"each horizon compared only samples of {unit}. The last two and the Brier score "
            "(Graf et al. 1999) were weighted by the inverse probability of censoring."
        )
        if self.entry_column:
            yield (
                "Those weights included delayed entry. Harrell's C-index compared samples that "
                "were at risk together, and the status at a horizon was a pseudo-observation."
            )
        elif self.competing:
            yield "A sample with a competing event counted as never having the event."
        yield (
            "Hazard ratios are per standard deviation of the held-out risk, from a Cox model "
            "stratified by fold, whose proportional hazards were tested with Schoenfeld residuals. "
            "Decision curves (Vickers and Elkin 2006) used the weights of the Brier score."
        )
