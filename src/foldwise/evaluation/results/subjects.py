"""Subject-level metrics, for subjects with several samples and one outcome.

A subject's score is the mean of its samples' scores (log-probabilities for classification). Its
label comes from the decision rule of the model that scored it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.names import ADAPTED, ADAPTED_OMICS, BASELINE
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.factors import find_constant_levels, find_first_indices
from foldwise.data.outcomes.base import Outcome
from foldwise.evaluation.estimate import PER_SUBJECT, MetricRow
from foldwise.evaluation.fold_results import RepeatResult
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.resampling import ResampleResult, iter_metric_rows
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.inference.calibration import make_calibration
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.postprocessing import DecisionRule

type DecisionRules = Mapping[int, Mapping[str, DecisionRule]]
"""The decision rules of one repeat, by fold and model."""


def build_subject_metric_rows(outputs: StudyOutputs, column: str | None) -> list[MetricRow]:
    if not column:
        return []
    results = []
    if _has_single_outcome_groups(
        outputs.design.group_codes, encode_labels(outputs.outcome.labels)
    ):
        resample_result = _aggregate_result(
            outputs.cv_result,
            [_collect_decision_rules(repeat_result) for repeat_result in outputs.repeats.values()],
            outputs.design.group_codes,
        )
        if outputs.extra_repeat and outputs.cv_result.extra_result:
            extra = _aggregate_result(
                outputs.cv_result.extra_result,
                [_collect_decision_rules(outputs.extra_repeat)],
                outputs.design.group_codes,
            )
            resample_result = replace(resample_result, extra_result=extra)
        first_indices = find_first_indices(outputs.design.group_codes)
        results.append(resample_result.with_baseline(outputs.outcome.take(first_indices)))
    for cohort_name, resample_result in outputs.cohort_results.items():
        held_out = resample_result.first_model_repeats[0]
        labels = resample_result.outcome.labels[held_out.row_indices]
        if _has_single_outcome_groups(held_out.groups, encode_labels(labels)):
            first_indices = held_out.row_indices[find_first_indices(held_out.groups)]
            decision_rules = {
                name: outputs.model.get_decision_rule(name)
                for name in outputs.model.names
                if outputs.model.get_fallback_models(name)
            }
            decision_rules.setdefault(ADAPTED, decision_rules[outputs.model.primary_model])
            decision_rules.setdefault(ADAPTED_OMICS, decision_rules[outputs.omics_model])
            subject_codes = encode_labels(outputs.cohorts[cohort_name].groups)
            subject_result = _aggregate_result(
                resample_result, [{1: decision_rules}], subject_codes
            )
            results.append(
                subject_result.with_baseline(resample_result.outcome.take(first_indices))
            )
    return [
        row
        for result in results
        for row in iter_metric_rows(result, PER_SUBJECT, f"mean of {column}")
    ]


def _has_single_outcome_groups(groups: Array, truth: Array) -> bool:
    """Return True if some of `groups` have several samples, and none has several outcomes."""
    has_single_outcome = find_constant_levels(encode_labels(groups), truth)
    return len(has_single_outcome) < len(groups) and bool(has_single_outcome.all())


def _collect_decision_rules(repeat_result: RepeatResult) -> DecisionRules:
    return {fold.fold: fold.decision_rules for fold in repeat_result.folds}


def _aggregate_result(
    resample_result: ResampleResult, decision_rules: Sequence[DecisionRules], subject_codes: Array
) -> ResampleResult:
    """Return the result per subject. `subject_codes` has a code per data set row."""
    repeats = {
        model: [
            _average_by_subject(
                held_out, subject_codes, resample_result.outcome, repeat_rules, model
            )
            for held_out, repeat_rules in zip(repeats, decision_rules, strict=True)
        ]
        for model, repeats in resample_result.repeats.items()
        if model != BASELINE
    }
    return replace(resample_result, repeats=repeats, extra_result=None)


def _average_by_subject(
    held_out: HeldOutPredictions,
    subject_codes: Array,
    outcome: Outcome,
    decision_rules: DecisionRules,
    model: str,
) -> HeldOutPredictions:
    """Return one row per subject. Conformal sets are valid per sample, so none is evaluated."""
    groups, first_indices, group_codes = np.unique(
        subject_codes[held_out.row_indices], return_index=True, return_inverse=True
    )
    sums = np.zeros((len(groups), held_out.scores.shape[1]))
    np.add.at(sums, group_codes, held_out.scores)
    scores = make_calibration(outcome).normalize_scores(sums / np.bincount(group_codes)[:, None])
    subjects = held_out.take(first_indices)
    predicted_labels = np.empty_like(subjects.predicted_labels)
    prediction_sets = np.empty_like(subjects.prediction_sets)
    policy = make_decision_policy(outcome)
    for row_indices in filter(len, subjects.fold_indices):
        decision_rule = decision_rules[int(subjects.folds[row_indices[0]])][model]
        predicted_labels[row_indices], prediction_sets[row_indices] = policy.apply_rule_by_stratum(
            decision_rule, scores[row_indices], 0.5, outcome.take(subjects.row_indices[row_indices])
        )
    return replace(
        subjects,
        row_indices=groups,
        scores=scores,
        predicted_labels=predicted_labels,
        prediction_sets=prediction_sets,
    )
