"""Checks of samples that lack an assay."""

import numpy as np

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_count
from foldwise.data.checks.variables import Variable
from foldwise.data.samples import Design, Samples

_HELD_OUT_MARGIN = 3
"""Added to the minimum training count, because the outer and inner folds each hold samples out."""

_NEGLIGIBLE_R2 = 0.05


def validate_assay_sample_count(assay_design: Design, full_design: Design) -> None:
    """Raise `UserError` if the samples that have an assay, `assay_design`, are too few."""
    if len(assay_design) == len(full_design):
        return
    min_count, shortage = assay_design.find_rarest_category()
    if absent_classes := set(full_design.outcome.classes) - set(assay_design.outcome.labels):
        min_count, shortage = 0, f"none is of class '{min(absent_classes)}'"
    if min_count < assay_design.outcome.task.min_train_count + _HELD_OUT_MARGIN:
        raise UserError(
            f"among the samples that have this assay, {shortage}. That is too few to train on; "
            "remove the assay from `data.assays`."
        )


def check_missing_assays(samples: Samples) -> list[Finding]:
    """Report each assay that some samples lack, and whether its absence predicts the outcome."""
    findings = []
    for name in samples.assay_names:
        is_measured = samples.assays[name].is_measured
        if is_measured.all():
            continue
        missing_ids = samples.design.ids[~is_measured].tolist()
        text = (
            f"{name}: Missing in {format_count(len(missing_ids), 'sample')}, which the other "
            "assays score"
        )
        findings.append(Finding("assay-lacking", "note", text, missing_ids))
        availability = Variable.from_categories(
            name, np.where(is_measured, "yes", "no"), samples.design
        )
        if availability.is_predictive and availability.explained_fraction > _NEGLIGIBLE_R2:
            text = (
                f"Having the assay '{name}' predicts the outcome. Samples with it: "
                f"{samples.outcome.take(np.flatnonzero(is_measured)).describe()}. Samples without "
                f"it: {samples.outcome.take(np.flatnonzero(~is_measured)).describe()}. The models "
                "are corrected for this, but other differences between the two sets may affect "
                "the result."
            )
            findings.append(Finding("assay-predicts-outcome", "warning", text))
    return findings
