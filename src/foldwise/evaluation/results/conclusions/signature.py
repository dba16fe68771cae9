"""Does a short signature predict nearly as well as the full omics model?"""

from foldwise.config.tasks import format_metric_name
from foldwise.core.messages import format_count
from foldwise.evaluation.conclusion import SIGNATURE, Conclusion
from foldwise.evaluation.formatting import format_estimate
from foldwise.evaluation.results.columns import NON_INFERIORITY_MARGIN
from foldwise.evaluation.results.signature_sizes import (
    SignatureComparison,
    compare_signatures,
    select_signature,
)
from foldwise.evaluation.results.study_outputs import StudyOutputs


def decide_signature(outputs: StudyOutputs, predicts: Conclusion, caveat: str) -> Conclusion:
    """Decide `signature`: one must beat chance, and be non-inferior to the full omics model.

    `caveat` is a clause on why the result cannot be trusted, or empty.
    """
    if not predicts.is_supported:
        text = "No signature is recommended, as the full omics model is not shown to predict."
        return Conclusion(SIGNATURE, "not_shown", text)
    if caveat:
        return Conclusion(SIGNATURE, "not_shown", f"No signature is recommended, as {caveat}.")
    comparisons = compare_signatures(outputs, outputs.cv_result)
    metric = format_metric_name(outputs.cv_result.main_metric)
    claim = f"within {NON_INFERIORITY_MARGIN:g} of the full omics model"
    if selected := select_signature(comparisons):
        text = (
            f"A signature of {format_count(selected.size, 'marker')} beats chance, and is {claim}: "
            f"{_describe(metric, selected)}."
        )
        return Conclusion(SIGNATURE, "supported", text)
    largest = comparisons[-1]
    scores = f"with {format_count(largest.size, 'marker')}, {_describe(metric, largest)}"
    if all(comparison.difference.upper < -NON_INFERIORITY_MARGIN for comparison in comparisons):
        return Conclusion(SIGNATURE, "contradicted", f"No signature is {claim}: {scores}.")
    text = f"No signature is shown to beat chance and to be {claim}: {scores}."
    return Conclusion(SIGNATURE, "not_shown", text)


def _describe(metric: str, comparison: SignatureComparison) -> str:
    return (
        f"the {metric} is {format_estimate(comparison.estimate)}, a difference of "
        f"{format_estimate(comparison.difference, signed=True)}"
    )
