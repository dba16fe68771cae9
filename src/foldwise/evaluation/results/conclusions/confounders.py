"""Does the omics predict the outcome beyond the confounders?"""

import math
from collections.abc import Sequence

from foldwise.config.tasks import format_metric_name
from foldwise.data.checks.variables import Variable
from foldwise.evaluation.conclusion import BEYOND_CONFOUNDERS, Conclusion
from foldwise.evaluation.confounding import ConfounderAssessment
from foldwise.evaluation.formatting import format_estimate, format_list
from foldwise.evaluation.results.confounders import (
    ConfounderAnalysis,
    format_variables,
    select_predictive,
)
from foldwise.evaluation.results.study_outputs import StudyOutputs


def describe_explanation(outputs: StudyOutputs, analysis: ConfounderAnalysis) -> str:
    """Return a clause on the confounders that explain the omics' result, or "" if none does."""
    assessments = analysis.get_assessments(outputs.omics_model)
    assessment = _find_explanation(assessments)
    if assessment is None:
        return ""
    variables = select_predictive(assessment.variables)
    subject = format_variables(variables)
    if len(variables) > 1:
        subject = f"the combination of {subject}"
    elif assessment.verdict == "inseparable" and len(others := _list_inseparable(assessments)) > 1:
        subject = f"each of {format_variables(others)}"
    if assessment.verdict == "inseparable":
        return f"{subject} determines the outcome, so the result may reflect it"
    metric = format_metric_name(outputs.cv_result.main_metric)
    return (
        f"{subject} explains most of that, and leaves an adjusted {metric} of "
        f"{format_estimate(assessment.adjusted)}"
    )


def decide_confounding(
    outputs: StudyOutputs, analysis: ConfounderAnalysis, predicts: Conclusion
) -> Conclusion:
    """Decide `beyond_confounders`: the omics must beat chance under the joint adjustment.

    It must also do so for each variable that the joint adjustment had too few samples for.
    """
    assessments = analysis.get_assessments(outputs.omics_model)
    claim = "The omics is not shown to predict beyond confounders"
    if not predicts.is_supported:
        return Conclusion(BEYOND_CONFOUNDERS, "not_shown", f"{claim}, nor without adjustment.")
    joint, explanation = assessments[-1], _find_explanation(assessments)
    if explanation and explanation.verdict == "inseparable":
        variables = _list_inseparable(assessments) or select_predictive(explanation.variables)
        text = f"{claim}: no analysis can separate the outcome from {format_variables(variables)}."
        return Conclusion(
            BEYOND_CONFOUNDERS, "not_shown", text + _describe_unlisted(analysis, variables)
        )
    if joint.verdict == "explains":
        text = f"Confounders explain most of the result: {_describe(outputs, analysis, joint)}"
        return Conclusion(BEYOND_CONFOUNDERS, "contradicted", text)

    joint_names = {variable.name for variable in joint.variables}
    omitted = [item for item in assessments if item.variables[0].name not in joint_names]
    chance_level = outputs.outcome.task.chance_level
    failures = (item for item in [joint, *omitted] if not item.adjusted.lower > chance_level)
    if failure := explanation or next(failures, None):
        text = f"{claim}: {_describe(outputs, analysis, failure)}"
        return Conclusion(BEYOND_CONFOUNDERS, "not_shown", text)
    scores = _describe_adjustment(outputs, joint)
    text = f"The omics predicts beyond the recorded confounders: {scores}."
    if analysis.excluded_names:
        names = format_list(f"'{name}'" for name in analysis.excluded_names)
        text += f" The authors excluded {names} from the adjustment."
    return Conclusion(BEYOND_CONFOUNDERS, "supported", text)


def _find_explanation(assessments: list[ConfounderAssessment]) -> ConfounderAssessment | None:
    """Return the first assessment that explains the result; single variables precede the joint."""
    explanations = (
        assessment
        for assessment in assessments
        if assessment.verdict in ("inseparable", "explains")
    )
    return next(explanations, None)


def _list_inseparable(assessments: list[ConfounderAssessment]) -> list[Variable]:
    """Return the variables that determine the outcome alone."""
    return [
        assessment.variables[0]
        for assessment in assessments
        if assessment.verdict == "inseparable" and len(assessment.variables) == 1
    ]


def _describe(
    outputs: StudyOutputs, analysis: ConfounderAnalysis, assessment: ConfounderAssessment
) -> str:
    scores = _describe_adjustment(outputs, assessment)
    return f"{scores}.{_describe_unlisted(analysis, assessment.variables)}"


def _describe_adjustment(outputs: StudyOutputs, assessment: ConfounderAssessment) -> str:
    metric = format_metric_name(outputs.cv_result.main_metric)
    names = format_variables(assessment.variables)
    if math.isnan(assessment.adjusted.estimate):
        return f"the {metric} cannot be adjusted for {names}, as {assessment.adjusted.note}"
    return f"adjusted for {names}, the {metric} is {format_estimate(assessment.adjusted)}"


def _describe_unlisted(analysis: ConfounderAnalysis, variables: Sequence[Variable]) -> str:
    """Return a sentence, after a space, on the `variables` that may result from the outcome."""
    design_names = {variable.name for variable in analysis.listed} | {
        variable.name for variable in analysis.technical if variable.numbers is None
    }
    unlisted = [
        variable
        for variable in variables
        if variable.is_predictive and variable.name not in design_names
    ]
    if not unlisted:
        return ""
    return (
        f" The data cannot show whether {format_variables(unlisted)} confounded the study or "
        "resulted from the outcome."
    )
