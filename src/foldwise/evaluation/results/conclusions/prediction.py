"""Does the omics predict the outcome?"""

import math
from collections.abc import Sequence

import pandas as pd

from foldwise.config.tasks import METRICS, format_metric_name
from foldwise.core.findings import Finding
from foldwise.evaluation.conclusion import PREDICTS, Conclusion
from foldwise.evaluation.formatting import format_estimate
from foldwise.evaluation.results.cv_checks import is_consistent_with_chance
from foldwise.evaluation.results.study_outputs import StudyOutputs

_INVALID_DESIGNS = {
    "held-out-given": "a fold was fitted on its test samples",
    "table-prefiltered": "the features appear to have been selected with the outcome",
    "table-corrected": "the table appears to have been corrected with the outcome",
    "subjects-divided": "one subject or unit may be in both the training and the test set",
    "tight-clusters": "the samples form clusters that the folds divide",
    "duplicate-samples": "duplicated samples could account for that",
}
"""By the code of a warning, why held-out performance may be optimistic by any amount."""


def describe_invalid_design(outputs: StudyOutputs, findings: Sequence[Finding]) -> str:
    """Return a clause on why cross-validation cannot be trusted, or "" if it can."""
    for finding in findings:
        if finding.code == "duplicate-samples" and _exceeds_duplicates(outputs, len(finding.names)):
            continue
        if finding.level == "warning" and finding.code in _INVALID_DESIGNS:
            return f"{_INVALID_DESIGNS[finding.code]} [{finding.code}]"
    return ""


def _exceeds_duplicates(outputs: StudyOutputs, pair_count: int) -> bool:
    """Return True if the result beats what perfect prediction of the duplicates alone gives."""
    result, chance_level = outputs.cv_result, outputs.outcome.task.chance_level
    duplicated_fraction = 2 * pair_count / len(outputs.design)
    # A ranking metric gains in every pair that has a duplicated sample.
    affected_fraction = 1 - max(1 - duplicated_fraction, 0) ** 2
    lower = result.estimate_metric(outputs.omics_model, result.main_metric).lower
    return lower > chance_level + affected_fraction * (1 - chance_level)


def decide_prediction(
    outputs: StudyOutputs,
    outcome_column: str,
    permutations: pd.DataFrame,
    caveat: str,
    explanation: str,
) -> Conclusion:
    """Decide `predicts`.

    `caveat` is a clause on an invalid design, and `explanation` one on confounders that explain the
    result. Either is empty if it does not apply.
    """
    result, model = outputs.cv_result, outputs.omics_model
    estimate = result.estimate_metric(model, result.main_metric)
    chance_level = outputs.outcome.task.chance_level
    score = f"its held-out {format_metric_name(result.main_metric)} is {format_estimate(estimate)}"
    claim = f"predict '{outcome_column}'"
    if math.isnan(estimate.estimate):
        text = f"The study could not test whether the omics can {claim}: {score}."
        return Conclusion(PREDICTS, "not_shown", text)
    if is_consistent_with_chance(outputs, model, permutations):
        if estimate.lower > chance_level:
            score += ", but permuted outcomes often did as well"
        else:
            score += f", and chance gives {chance_level:g}"
        largest_distance = max(estimate.upper - chance_level, chance_level - estimate.lower)
        if largest_distance < METRICS[result.main_metric].negligible_margin:
            return Conclusion(PREDICTS, "contradicted", f"The omics does not {claim}: {score}.")
        return Conclusion(PREDICTS, "not_shown", f"The omics is not shown to {claim}: {score}.")
    if caveat:
        text = f"The omics is not shown to {claim}: {score}, but {caveat}."
        return Conclusion(PREDICTS, "not_shown", text)
    text = f"The omics predicts '{outcome_column}': {score}"
    return Conclusion(
        PREDICTS, "supported", f"{text}, but {explanation}." if explanation else f"{text}."
    )
