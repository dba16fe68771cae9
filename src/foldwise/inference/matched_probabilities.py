"""The statement that accompanies the probabilities of a model from a matched study."""

from foldwise.core.findings import Finding
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.inference.model import Model

MATCHED_PROBABILITY_TEXT = (
    "The probabilities belong to the matched sample, whose design fixed the fraction of cases and "
    "made the controls resemble them. They rank samples, and are not risks in a population."
)


def check_matched_probabilities(model: Model) -> list[Finding]:
    """Return a note if `model` was fitted on matched sets."""
    if not isinstance(model.outcome, MatchedOutcome):
        return []
    text = MATCHED_PROBABILITY_TEXT
    if model.adaptation and model.adaptation.labelled:
        text = (
            "The model was fitted on a matched sample, and adapted to a labelled reference batch. "
            "Its probabilities are risks in a population only if that batch was not matched."
        )
    return [Finding("matched-probabilities", "note", text)]
