"""Does the omics transfer to an external cohort?"""

from foldwise.config.tasks import format_metric_name
from foldwise.evaluation.conclusion import Conclusion, Status, format_transfer_id
from foldwise.evaluation.formatting import format_estimate, format_score
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.cohort_checks import describe_mean_prediction
from foldwise.evaluation.results.sites import assess_site
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.transfer import TransferAssessment


def decide_transfer(outputs: StudyOutputs, cohort: str) -> Conclusion:
    """Decide `transfers:cohort` for the omics alone: frozen, or else adapted without labels."""
    status, text = _decide(outputs, cohort)
    return Conclusion(format_transfer_id(cohort), status, text)


def describe_overlap(outputs: StudyOutputs, cohort: str) -> str:
    """Return a clause if `cohort` may not be independent of the training set, or else ""."""
    findings = outputs.cohorts[cohort].findings if cohort in outputs.cohorts else []
    if any(finding.code == "groups-in-training" for finding in findings):
        return "it may share subjects with the training set [groups-in-training]"
    return ""


def _decide(outputs: StudyOutputs, cohort: str) -> tuple[Status, str]:
    target = f"to cohort '{cohort}'"
    untested = f"Whether the omics transfers {target} could not be tested"
    result = outputs.cohort_results.get(cohort)
    if cohort in outputs.unscored_cohorts:
        return "not_shown", f"{untested}: the final model cannot score it."
    if result is None:
        return "not_shown", f"{untested}: it has no new, labelled sample."
    assessments = assess_site(outputs, result)
    if not assessments:
        return "not_shown", f"{untested}: the omics alone did not score it."
    first = assessments[0]
    if first.failure == "undefined":
        return "not_shown", f"{untested}: {first.estimate.note}."

    passed = next((assessment for assessment in assessments if not assessment.failure), None)
    if passed is None:
        status: Status
        if all(assessment.is_significant for assessment in assessments):
            status, claim = "contradicted", "does not transfer"
        else:
            status, claim = "not_shown", "is not shown to transfer"
        return status, f"The omics {claim} {target}: {_describe(outputs, result, first)}."
    scores = _describe(outputs, result, passed)
    if caveat := describe_overlap(outputs, cohort):
        return "not_shown", f"The omics is not shown to transfer {target}: {scores}, but {caveat}."
    if passed.model == outputs.omics_model:
        return "supported", f"The omics transfers {target}: {scores}."
    return "supported", f"The omics transfers {target} only after adaptation: {scores}."


def _describe(outputs: StudyOutputs, result: ResampleResult, assessment: TransferAssessment) -> str:
    metric = result.main_metric
    subject = "its" if assessment.model == outputs.omics_model else "the adapted model's"
    text = (
        f"{subject} {format_metric_name(metric)} is {format_estimate(assessment.estimate)} in "
        f"{result.count_samples(assessment.model):,} samples"
    )
    cv_score = format_score(outputs.cv_result.estimate_metric(outputs.omics_model, metric).estimate)
    if assessment.failure == "chance":
        return f"{text}, and chance gives {result.outcome.task.chance_level:g}"
    if assessment.failure == "miscalibrated":
        means = describe_mean_prediction(result, assessment.model)
        return f"{text}, but it is miscalibrated: {means}"
    if assessment.failure == "baseline":
        proper_metric = format_metric_name(result.evaluator.proper_metric)
        return f"{text}, but its {proper_metric} is no better than that of a constant prediction"
    return f"{text}, against {cv_score} in cross-validation"
