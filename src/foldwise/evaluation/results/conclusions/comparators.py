"""Does the omics add to a comparator, and does it beat it?"""

import math

from foldwise.config.tasks import format_metric_name
from foldwise.evaluation.comparators import Comparison
from foldwise.evaluation.conclusion import Conclusion, Status, format_comparator_id
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.formatting import format_estimate, format_score
from foldwise.evaluation.results.comparators import ComparatorAnalysis
from foldwise.evaluation.results.study_outputs import StudyOutputs


def decide_comparators(
    outputs: StudyOutputs, analysis: ComparatorAnalysis, cohort: str, caveat: str
) -> list[Conclusion]:
    """Decide whether the omics adds to each comparator in `cohort`, which may be `cv`.

    `caveat` is a clause on why nothing can be concluded there, or empty. The omics adds if it beats
    chance both overall and among samples that are alike in the comparator.
    """
    return [_decide(outputs, analysis, name, cohort, caveat) for name in analysis.names]


def _decide(
    outputs: StudyOutputs, analysis: ComparatorAnalysis, name: str, cohort: str, caveat: str
) -> Conclusion:
    conclusion_id = format_comparator_id(name, cohort)
    location = "In cross-validation" if cohort == CV else f"In cohort '{cohort}'"
    result = analysis.results.get(cohort)
    models = outputs.list_omics_models(result) if result else []
    comparison = analysis.comparisons[cohort].get((name, models[0])) if models else None
    if result is None or comparison is None or comparison.verdict == "not testable":
        reason = (
            comparison.difference.note
            if comparison
            else "the omics alone scored no new, labelled sample"
        )
        if result:
            reason = outputs.get_evaluation_columns(cohort).absence_reasons.get(name, reason)
        text = f"{location}, the omics could not be compared with '{name}': {reason}."
        return Conclusion(conclusion_id, "not_shown", text)

    subject = "the omics" if models[0] == outputs.omics_model else "the adapted omics"
    scores = (
        f"its {format_metric_name(result.main_metric)} is "
        f"{format_score(comparison.model_estimate.estimate)} against "
        f"{format_score(comparison.comparator_estimate.estimate)} in {comparison.sample_count:,} "
        f"samples, a difference of {format_estimate(comparison.difference, signed=True)}"
    )
    status, claim = _decide_added_value(comparison, result.outcome.task.chance_level, caveat)
    text = f"{location}, {subject} {claim} '{name}'"
    if math.isnan(comparison.adjusted.estimate):
        text += f", as {comparison.adjusted.note or 'too few samples were tested'}."
    else:
        text += f", as {caveat}" if caveat else ""
        text += f": adjusted for it, the omics gives {format_estimate(comparison.adjusted)}."
    text += f" It {_describe_verdict(comparison, caveat)} '{name}': {scores}"
    text += f", but {comparison.reservation}." if comparison.reservation else "."
    return Conclusion(conclusion_id, status, text)


def _decide_added_value(
    comparison: Comparison, chance_level: float, caveat: str
) -> tuple[Status, str]:
    lower_bounds = comparison.adjusted.lower, comparison.model_estimate.lower
    if all(lower > chance_level for lower in lower_bounds) and not caveat:
        return "supported", "adds to"
    if comparison.adjusted.upper < chance_level:
        return "contradicted", "does not add to"
    return "not_shown", "is not shown to add to"


def _describe_verdict(comparison: Comparison, caveat: str) -> str:
    if comparison.verdict == "better" and not caveat:
        return "beats"
    if comparison.verdict == "worse":
        return "does not beat, and is worse than,"
    return "is not shown to beat" if comparison.difference.estimate > 0 else "does not beat"
