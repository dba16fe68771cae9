"""What a finished study shows: its confounders, findings and conclusions."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from foldwise.core.findings import Finding, attach_answers
from foldwise.evaluation.conclusion import Conclusion
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.results import cohort_checks, confounders, cv_checks
from foldwise.evaluation.results.comparators import ComparatorAnalysis, check_comparators
from foldwise.evaluation.results.conclusions import draw_conclusions
from foldwise.evaluation.results.confounders import ConfounderAnalysis
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.results.subgroups import build_subgroup_table, check_subgroups
from foldwise.evaluation.results.summary import StudyKeys, prefix_cohort_findings


@dataclass(frozen=True)
class StudyAssessment:
    confounders: ConfounderAnalysis
    comparators: ComparatorAnalysis
    subgroups: pd.DataFrame
    study_findings: list[Finding]
    cohort_findings: dict[str, list[Finding]]
    """By the name of each scored cohort."""
    conclusions: list[Conclusion]

    @classmethod
    def from_outputs(
        cls, outputs: StudyOutputs, keys: StudyKeys, permutations: pd.DataFrame
    ) -> Self:
        """Assess `outputs`, given the table of permutation tests, which may be empty."""
        analysis = ConfounderAnalysis.from_outputs(outputs, keys)
        comparators = ComparatorAnalysis.from_outputs(outputs, list(keys.comparators))
        subgroups = build_subgroup_table(outputs)
        findings = [
            *outputs.ingested.findings,
            *cv_checks.check_cv_result(outputs, permutations),
            *confounders.check_confounders(outputs, analysis),
            *check_comparators(comparators, CV),
            *check_subgroups(subgroups),
        ]
        for name, finding in outputs.unscored_cohorts.items():
            findings += prefix_cohort_findings(name, [finding])
        findings = attach_answers(findings, keys.answers)
        findings += confounders.describe_exclusions(analysis, keys)
        cohort_findings = {
            name: attach_answers(
                _check_cohort(outputs, name) + check_comparators(comparators, name), keys.answers
            )
            for name in outputs.cohorts
        }
        codes = [
            finding.code for items in (findings, *cohort_findings.values()) for finding in items
        ]
        findings += _check_unused_answers(keys, [*codes, *analysis.excluded_names])
        conclusions = draw_conclusions(
            outputs, keys.outcome_column, analysis, comparators, permutations, findings
        )
        return cls(analysis, comparators, subgroups, findings, cohort_findings, conclusions)

    def is_supported(self, conclusion_id: str) -> bool:
        return any(item.id == conclusion_id and item.is_supported for item in self.conclusions)


def _check_cohort(outputs: StudyOutputs, name: str) -> list[Finding]:
    cohort, result = outputs.cohorts[name], outputs.cohort_results.get(name)
    if result is None:
        return cohort.findings
    return cohort.findings + cohort_checks.check_cohort_result(
        result, cohort.model_names[0], outputs.settings, outputs.cv_result
    )


def _check_unused_answers(keys: StudyKeys, answered_names: list[str]) -> list[Finding]:
    answered = {name.casefold() for name in answered_names}
    unused = [name for name in keys.answers if name.casefold() not in answered]
    if not unused:
        return []
    text = (
        "These keys of `acknowledge` have no effect, as they are neither the code of a finding nor "
        "an unlisted variable that predicts the outcome"
    )
    return [Finding("answer-unused", "note", text, unused)]
