"""Detection of tables that were filtered or corrected with the outcome before the study.

Either step shows every sample's outcome to the table, which no cross-validation can undo.
"""

from foldwise.core.findings import Finding
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.linear_model import LinearModelInputs
from foldwise.data.checks.supervised_correction import find_corrected_columns
from foldwise.data.checks.supervised_selection import find_selection_gap

_MIN_SAMPLES, _MIN_FEATURES = 10, 10


def check_supervised_processing(study: CheckInputs) -> list[Finding]:
    """Return the warnings `table-prefiltered` and `table-corrected`, where they apply."""
    if len(study.x) < _MIN_SAMPLES:
        return []
    inputs = LinearModelInputs.from_study(study)
    if inputs.x.shape[1] < _MIN_FEATURES or not inputs.targets.shape[1]:
        return []
    findings = []
    if gap := find_selection_gap(inputs):
        text = (
            "The features appear to have been selected by their association with the outcome. "
            f"Their {gap.statistic} stop at a cut-off: {gap.observed_fraction:.0%} lie below it, "
            f"where sampling noise would put {gap.expected_fraction:.0%}. If these samples were "
            "used to select them, the estimate is optimistic, and even noise can score perfectly. "
            "Use the unfiltered table; `select` chooses features inside each fold."
        )
        findings.append(Finding("table-prefiltered", "warning", text))
    if names := find_corrected_columns(inputs):
        text = (
            "The table appears to have been batch-corrected with the outcome in the design, as by "
            "ComBat's `mod` or removeBatchEffect's `design`. That writes the outcome into the "
            "values, so the estimate is optimistic. Use the uncorrected table, and set `batch` to "
            "correct inside each fold. Given the outcome, the levels of these columns differ far "
            "less than chance allows"
        )
        findings.append(Finding("table-corrected", "warning", text, names))
    return findings
