"""The confounders of a study: which variables are tested, and their table and findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from foldwise.config.comparators import list_comparator_columns
from foldwise.config.data import OutcomeSection
from foldwise.config.tasks import format_metric_name
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.data.checks.target_leakage import screen_columns
from foldwise.data.checks.variables import Variable, build_joint_basis
from foldwise.data.splitting.levels import to_levels
from foldwise.evaluation.confounding import ConfounderAssessment, assess_confounders
from foldwise.evaluation.formatting import format_estimate, format_list
from foldwise.evaluation.results.columns import (
    ALL_CONFOUNDERS,
    DEPTH_CONFOUNDER,
    LISTED_CONFOUNDERS,
    build_interval_columns,
)
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.results.summary import StudyKeys
from foldwise.evaluation.results.technical import build_measurement_variables
from foldwise.io.names import match_name

_MIN_GROUPS_PER_TERM = 3
"""Limits the joint adjustment. Listed confounders are included regardless."""
_MAX_NAMED_VARIABLES = 5


@dataclass(frozen=True)
class ConfounderAnalysis:
    """The variables that might explain a study's result, and their assessments."""

    listed: list[Variable]
    """The study's `confounders` and `batch`."""
    technical: list[Variable]
    """The inputs of the negative control: measurement statistics, the batch and the cohort."""
    unlisted: list[Variable]
    """The other sheet columns that are associated with the outcome."""
    excluded_names: list[str]
    """The technical and unlisted variables that `acknowledge` excludes."""
    levels: dict[str, Array]
    """The levels of the listed confounders and of the depth, by which performance is reported."""
    assessments: dict[str, dict[str, ConfounderAssessment]]
    """By variable, then by model. Listed variables are first, and the widest adjustment last."""

    @classmethod
    def from_outputs(cls, outputs: StudyOutputs, keys: StudyKeys) -> Self:
        sheet, design = outputs.ingested.sheet, outputs.design
        cells = {name: sheet[match_name(name, sheet)[0]] for name in keys.confounders}
        listed = [Variable.from_cells(name, column, design) for name, column in cells.items()]
        technical = build_measurement_variables(outputs.ingested)
        levels = {name: to_levels(column) for name, column in cells.items()} | {
            variable.name: variable.levels
            for variable in technical
            if variable.name.startswith(DEPTH_CONFOUNDER)
        }
        technical += [
            Variable.from_categories(name, sheet[match_name(name, sheet)[0]], design)
            for name in keys.batch_columns
        ]
        unlisted, _ = screen_columns(
            _select_unused(sheet, keys, design.ids), design, keys.outcome_column
        )

        # A listed batch is replaced by its technical variable, a category even if it is numbered.
        by_name = {variable.name.casefold(): variable for variable in listed + unlisted + technical}
        listed = [by_name.pop(name) for name in dict.fromkeys(map(str.casefold, cells))]
        others = sorted(by_name.values(), key=lambda variable: -variable.explained_fraction)
        excluded_names = [variable.name for variable in others if keys.get_answer(variable.name)]
        others = [variable for variable in others if variable.name not in excluded_names]

        adjustments = {variable.name: [variable] for variable in listed}
        if len(listed) > 1:
            adjustments[LISTED_CONFOUNDERS] = listed
        for variable in others:
            if variable.is_predictive or variable.name in levels:
                adjustments[variable.name] = [variable]
        joint = _add_variables(listed, others, design.group_count)
        if len(joint) > len(listed):
            adjustments[ALL_CONFOUNDERS if len(joint) > 1 else joint[0].name] = joint
        models = list(dict.fromkeys([outputs.model.primary_model, outputs.omics_model]))
        assessments = {
            name: assess_confounders(outputs.cv_result, models, variables)
            for name, variables in adjustments.items()
        }
        return cls(listed, technical, unlisted, excluded_names, levels, assessments)

    def get_assessments(self, model: str) -> list[ConfounderAssessment]:
        return [by_model[model] for by_model in self.assessments.values()]


def _select_unused(sheet: dict[str, Array], keys: StudyKeys, ids: Array) -> dict[str, Array]:
    """Return the columns of `sheet` that have no role in the study."""
    used_names = [
        *OutcomeSection.model_validate(keys.values["outcome"]).columns,
        *keys.covariates,
        *keys.confounders,
        *keys.batch_columns,
        *list_comparator_columns(keys.comparators),
    ]
    used = {match for name in used_names for match in match_name(name, sheet)}
    return {
        name: cells
        for name, cells in sheet.items()
        if name not in used and not np.array_equal(cells, ids)
    }


def _add_variables(
    required: list[Variable], candidates: list[Variable], group_count: int
) -> list[Variable]:
    """Return `required` and as many of `candidates` as `group_count` allows, and never none."""
    selected = list(required)
    for variable in candidates:
        term_count = build_joint_basis([*selected, variable]).shape[1]
        if not selected or term_count * _MIN_GROUPS_PER_TERM <= group_count:
            selected.append(variable)
    return selected


def format_variables(variables: Sequence[Variable]) -> str:
    """Return the quoted names of `variables` as a list in a sentence, abbreviated if long."""
    names = [f"'{variable.name}'" for variable in variables]
    if len(names) > _MAX_NAMED_VARIABLES + 1:
        names[_MAX_NAMED_VARIABLES:] = [f"{len(names) - _MAX_NAMED_VARIABLES} other variables"]
    return format_list(names)


def select_predictive(variables: Sequence[Variable]) -> Sequence[Variable]:
    """Return those of `variables` that predict the outcome alone, or all if none does."""
    return [variable for variable in variables if variable.is_predictive] or variables


def build_confounder_table(outputs: StudyOutputs, analysis: ConfounderAnalysis) -> pd.DataFrame:
    sources = {variable.name: "sheet" for variable in analysis.unlisted}
    sources |= {variable.name: "technical" for variable in analysis.technical}
    sources |= {variable.name: "listed" for variable in analysis.listed}
    rows = []
    for name, by_model in analysis.assessments.items():
        primary = by_model[outputs.model.primary_model]
        row = {
            "confounder": name,
            "levels": sum(len(set(variable.levels)) for variable in primary.variables),
            "metric": outputs.cv_result.main_metric,
            **build_interval_columns("alone", primary.confounder_only),
            **build_interval_columns("within", primary.adjusted),
            "verdict": primary.verdict,
        }
        if outputs.omics_model != outputs.model.primary_model:
            omics = by_model[outputs.omics_model]
            row |= build_interval_columns("omics_within", omics.adjusted)
            row["omics_verdict"] = omics.verdict
        names = "; ".join(variable.name for variable in primary.variables)
        rows.append(row | {"source": sources.get(name, "joint"), "variables": names})
    return pd.DataFrame(rows)


def check_confounders(outputs: StudyOutputs, analysis: ConfounderAnalysis) -> list[Finding]:
    """Return each variable's finding, and a joint warning unless an earlier one covers it."""
    metric = format_metric_name(outputs.cv_result.main_metric)
    chance_level = outputs.outcome.task.chance_level
    unlisted_names = {variable.name for variable in analysis.unlisted}
    has_covariates = outputs.omics_model != outputs.model.primary_model
    findings: list[Finding] = []
    for name, by_model in analysis.assessments.items():
        primary = by_model[outputs.model.primary_model]
        omics = by_model[outputs.omics_model] if has_covariates else None
        finding = _build_finding(metric, primary, omics)
        if finding is None:
            continue
        if len(primary.variables) > 1:
            is_new = finding.level == "warning" and all(item.level == "note" for item in findings)
        elif name in unlisted_names:  # `column-predicts-outcome` lists those of no consequence
            adjusted = by_model[outputs.omics_model].adjusted
            is_new = finding.level == "warning" or not adjusted.lower > chance_level
        else:
            is_new = True
        if is_new:
            findings.append(finding)
    return findings


def describe_exclusions(analysis: ConfounderAnalysis, keys: StudyKeys) -> list[Finding]:
    """Return a note with the authors' answer for each variable that `acknowledge` excludes."""
    return [
        Finding(
            "confounder-excluded",
            "note",
            f"The authors excluded '{name}' from the test of confounders.",
            answer=keys.get_answer(name),
        )
        for name in analysis.excluded_names
    ]


def _build_finding(
    metric: str, primary: ConfounderAssessment, omics: ConfounderAssessment | None
) -> Finding | None:
    """Return the finding of one assessment. `omics` is set in a study with covariates."""
    variables = select_predictive(primary.variables)
    subject = format_variables(variables)
    if len(variables) > 1:
        subject = f"The combination of {subject}"
    if primary.verdict == "unrelated":
        return None
    if primary.verdict == "inseparable":
        text = (
            f"{subject} is fully confounded with the outcome, which it determines. The result may "
            "reflect it rather than biology."
        )
        return Finding("confounder-inseparable", "warning", text)
    if primary.verdict == "not testable":
        text = (
            f"{subject} is not testable as a confounder: {primary.adjusted.note}. The result may "
            "still reflect it."
        )
        return Finding("confounder-not-testable", "warning", text)

    claim = "is associated with the outcome"
    if primary.verdict == "explains":
        claim = "explains most of the result"
    elif omics and omics.verdict == "explains":
        claim = "explains most of the result of the omics"
    text = (
        f"{subject} {claim}. Adjusted for it, the {metric} is {format_estimate(primary.adjusted)}"
    )
    if omics:
        text += f", and that of the omics alone is {format_estimate(omics.adjusted)}"
    if "explains" in (primary.verdict, omics and omics.verdict):
        return Finding("confounder-explains", "warning", f"{text}.")
    return Finding("confounder-related", "note", f"{text}.")
