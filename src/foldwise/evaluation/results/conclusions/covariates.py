"""Does the omics add to the covariates?"""

import math

from foldwise.config.names import BASELINE, COMBINED, COVARIATES
from foldwise.config.tasks import format_metric_name
from foldwise.data.checks.variables import build_interaction_basis
from foldwise.evaluation.conclusion import ADDS_TO_COVARIATES, Conclusion
from foldwise.evaluation.confounding import estimate_adjusted_metric
from foldwise.evaluation.formatting import format_estimate, format_score
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.variable_models import fit_adjustment


def decide_added_value(outputs: StudyOutputs, caveat: str) -> Conclusion:
    """Decide `adds_to_covariates`. `caveat` is a clause on why it cannot hold, or empty.

    Under matching, cross-validation puts the covariates far below chance, so the gain is measured
    from the better of them and the baseline. A gain can also come from a function of the covariates
    that their model misses, so the omics must beat chance when adjusted for them too.
    """
    result, metric = outputs.cv_result, outputs.cv_result.main_metric
    chance_level, metric_name = outputs.outcome.task.chance_level, format_metric_name(metric)
    estimates = {
        model: result.estimate_metric(model, metric) for model in (COVARIATES, BASELINE, COMBINED)
    }
    reference = max((COVARIATES, BASELINE), key=lambda model: estimates[model].estimate)
    gain, _ = result.compare_models(COMBINED, reference, metric)
    if math.isnan(gain.estimate):
        text = f"Whether the omics adds to the covariates could not be tested, as {gain.note}."
        return Conclusion(ADDS_TO_COVARIATES, "not_shown", text)
    scores = (
        f"the {metric_name} is {format_score(estimates[COVARIATES].estimate)} with the covariates "
        f"alone and {format_score(estimates[COMBINED].estimate)} with both, a difference"
        f"{' from chance' if reference == BASELINE else ''} of {format_estimate(gain, signed=True)}"
    )
    if gain.upper < 0 and reference == COVARIATES:
        text = f"Adding the omics to the covariates makes prediction worse: {scores}."
        return Conclusion(ADDS_TO_COVARIATES, "contradicted", text)

    basis = build_interaction_basis(outputs.ingested.samples.assays[COVARIATES], outputs.design)
    adjustment = fit_adjustment(basis, outputs.outcome)
    adjusted = estimate_adjusted_metric(result, outputs.omics_model, adjustment)
    scores += f". Adjusted for the covariates, the omics alone gives {format_estimate(adjusted)}"
    has_gain = gain.lower > 0 and estimates[COMBINED].lower > chance_level
    if not (has_gain and adjusted.lower > chance_level):
        text = f"The omics is not shown to add to the covariates: {scores}."
        return Conclusion(ADDS_TO_COVARIATES, "not_shown", text)
    if caveat:
        text = f"The omics is not shown to add to the covariates, as {caveat}: {scores}."
        return Conclusion(ADDS_TO_COVARIATES, "not_shown", text)
    return Conclusion(
        ADDS_TO_COVARIATES, "supported", f"The omics adds to the covariates: {scores}."
    )
