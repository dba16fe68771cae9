"""The sentences of the methods text that are specific to classification."""

from collections.abc import Iterator

from foldwise.config.decision import DecisionSettings
from foldwise.config.settings import FitSettings
from foldwise.config.tasks import ORDERED
from foldwise.evaluation.results.summary import Summary
from foldwise.inference.decisions.costs import IMBALANCE_RATIO
from foldwise.report.formatting import format_params
from foldwise.report.results import Results

SOFTMAX_TEXT = (
    "Each class has its own score, and its probability is exp(score) over the sum of those."
)


def uses_median_rule(summary: Summary) -> bool:
    """Return True if the predicted label is the median class, the default for ordinal outcomes."""
    settings = summary.fit_settings
    is_default = settings.decision in (DecisionSettings(), DecisionSettings(rule="auto"))
    return summary.task == ORDERED and is_default and not settings.class_weights


def describe_prediction(summary: Summary) -> Iterator[str]:
    settings = summary.fit_settings
    weights = settings.class_weights
    if isinstance(weights, dict):
        yield f"Classes were weighted as {format_params(weights)}."
    elif weights:
        yield "Classes were weighted inversely to their size."
    if settings.calibrate:
        yield "Probabilities were calibrated on the inner predictions (Platt 1999)."
    if uses_median_rule(summary):
        yield "Each sample was assigned the median class of its predicted probabilities."
    else:
        yield _describe_decision_rule(settings)
    yield (
        f"Class-wise conformal prediction sets at {settings.confidence:.0%} (Vovk et al. 2005) "
        "were set from the inner predictions, and their coverage measured on the held-out samples."
    )


def _describe_decision_rule(settings: FitSettings) -> str:
    decision = settings.decision
    if decision.threshold is not None:
        return f"Samples were classified as positive above a probability of {decision.threshold:g}."
    prefix = "The threshold was tuned on inner predictions to a"
    if decision.sensitivity is not None:
        return f"{prefix} sensitivity of {decision.sensitivity:g}."
    if decision.specificity is not None:
        return f"{prefix} specificity of {decision.specificity:g}."
    if decision.costs is not None:
        costs = (
            f"{cost:g} for classifying {truth} as {predicted}"
            for truth, row in decision.costs.items()
            for predicted, cost in row.items()
        )
        return (
            f"Each predicted class had the least expected cost, with {', '.join(costs)}, and "
            "otherwise 1."
        )
    rule = decision.rule or "auto"
    balanced_text = "the class with the highest ratio of probability to training frequency"
    if rule == "balanced":
        return f"Each sample was assigned {balanced_text}."
    if rule != "auto" or not settings.calibrate:
        return "Each sample was assigned the most probable class."
    if settings.class_weights:
        return "Each sample was assigned the class with the highest weighted probability."
    return (
        "Each sample was assigned the most probable class or, where a training set's class sizes "
        f"differed more than {IMBALANCE_RATIO:g}-fold, {balanced_text}."
    )


def describe_evaluation(results: Results) -> Iterator[str]:
    if len(results.summary.classes) > 2:
        yield "The AUC is the mean over the classes, each against the rest."
    if "extra_predictions" in results.tables:
        yield "As some folds held one class, AUCs were averaged over additional stratified folds."
    elif len(results.get_table("jobs")) > 1:
        yield "AUCs were computed within each fold and averaged."
    if "operating_points" in results.tables:
        yield (
            "Thresholds for 80%, 90% and 95% specificity and sensitivity were set on inner "
            "predictions and tested on the held-out samples. Net benefit follows Vickers and Elkin "
            "2006."
        )
    if prevalence := results.summary.study.values.get("prevalence"):
        yield f"Predictive values and net benefit were given at a prevalence of {prevalence:g}."
