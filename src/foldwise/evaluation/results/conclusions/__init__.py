"""The rules that decide each `Conclusion`. benchmarks/conclusions.py measures their error rates."""

from collections.abc import Sequence

import pandas as pd

from foldwise.core.findings import Finding
from foldwise.evaluation.conclusion import Conclusion
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.results.comparators import ComparatorAnalysis
from foldwise.evaluation.results.conclusions import (
    comparators,
    confounders,
    covariates,
    prediction,
    signature,
    transfer,
)
from foldwise.evaluation.results.confounders import ConfounderAnalysis
from foldwise.evaluation.results.study_outputs import StudyOutputs


def draw_conclusions(
    outputs: StudyOutputs,
    outcome_column: str,
    analysis: ConfounderAnalysis,
    comparator_analysis: ComparatorAnalysis,
    permutations: pd.DataFrame,
    findings: Sequence[Finding],
) -> list[Conclusion]:
    """Return the answer to each question that applies to the study, `predicts` first."""
    caveat = prediction.describe_invalid_design(outputs, findings)
    explanation = confounders.describe_explanation(outputs, analysis)
    predicts = prediction.decide_prediction(
        outputs, outcome_column, permutations, caveat, explanation
    )
    conclusions = [predicts]
    if analysis.assessments:
        conclusions.append(confounders.decide_confounding(outputs, analysis, predicts))
    if explanation and not caveat:
        caveat = "confounders may explain the result"
    if outputs.omics_model != outputs.model.primary_model:
        conclusions.append(covariates.decide_added_value(outputs, caveat))
    conclusions += comparators.decide_comparators(outputs, comparator_analysis, CV, caveat)
    if outputs.settings.panel:
        conclusions.append(signature.decide_signature(outputs, predicts, caveat))
    for name in sorted([*outputs.cohorts, *outputs.unscored_cohorts]):
        conclusions.append(transfer.decide_transfer(outputs, name))
        overlap = transfer.describe_overlap(outputs, name)
        conclusions += comparators.decide_comparators(outputs, comparator_analysis, name, overlap)
    return conclusions
