"""A comparator's held-out predictions, and its paired comparison with a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array, compute_average_ranks, log_softmax
from foldwise.data.checks.variables import Variable, build_interaction_basis
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay, Design
from foldwise.evaluation.confounding import estimate_adjusted_metric
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Adjustment
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.variable_models import fit_adjustment
from foldwise.inference.decisions import make_decision_policy
from foldwise.tuning.covariate_model import CovariateModel

type Verdict = Literal["better", "worse", "not shown", "not testable"]

_MAX_LOST_R2 = 0.1
"""The R² that a fixed prediction may lose to its scale or offset before it counts as misapplied."""


@dataclass(frozen=True)
class Comparison:
    """One model against one comparator in the main metric, on the samples that both score."""

    sample_count: int
    model_estimate: Estimate
    comparator_estimate: Estimate
    difference: Estimate
    p_value: float
    adjusted: Estimate
    """The model's estimate among samples that are alike in the comparator."""
    verdict: Verdict
    reservation: str
    """A clause on why a significant gain is not `better`; otherwise empty."""


def predict_fixed(
    scores: Array, outcome: Outcome, template: HeldOutPredictions
) -> HeldOutPredictions:
    """Return the samples of `template` that have one of `scores`, in the order of those scores.

    The labels and prediction sets stay those of `template`, so no metric may use them.
    """
    held_out = template.take(~np.isnan(scores[template.row_indices]))
    values = scores[held_out.row_indices]
    if outcome.classes and len(values):
        quantiles = compute_average_ranks(values) / len(values)
        return replace(
            held_out, scores=log_softmax(np.outer(quantiles, range(len(outcome.classes))))
        )
    return replace(held_out, scores=values[:, None])


def predict_fitted(
    design: Design,
    covariates: Assay,
    template: HeldOutPredictions,
    settings: FitSettings,
    seed: Sequence[int],
) -> HeldOutPredictions:
    """Predict each fold of `template` with a model of `covariates`, fitted on the other samples."""
    parts = []
    for indices in template.fold_indices:
        fold = template.take(indices)
        train_indices = np.delete(np.arange(len(design)), fold.row_indices)
        model = CovariateModel.fit(
            design.take(train_indices),
            covariates.take(train_indices),
            settings,
            (*seed, int(fold.folds[0])),
        )
        parts.append(predict_covariates(model, covariates, design.outcome, fold, settings))
    return HeldOutPredictions.concatenate(parts).take(
        np.argsort(np.concatenate(template.fold_indices))
    )


def predict_covariates(
    model: CovariateModel,
    covariates: Assay,
    outcome: Outcome,
    template: HeldOutPredictions,
    settings: FitSettings,
) -> HeldOutPredictions:
    """Return `template` with the predictions of `model` from its rows of `covariates`."""
    scores = model.predict_scores(covariates.take(template.row_indices))
    assert template.outcome is not None
    labels, prediction_sets = make_decision_policy(outcome).apply_rule_by_stratum(
        model.decision_rule, scores, settings.confidence, template.outcome
    )
    return replace(
        template, scores=scores, predicted_labels=labels, prediction_sets=prediction_sets
    )


def fit_comparator_adjustment(design: Design, inputs: Array | Assay, mask: Array) -> Adjustment:
    """Return the adjustment for a fixed score or for covariates, fitted to the rows in `mask`."""
    row_indices = np.flatnonzero(mask)
    subset = design.take(row_indices)
    if isinstance(inputs, Assay):
        subset_basis = build_interaction_basis(inputs.take(row_indices), subset)
    else:
        subset_basis = Variable.from_numbers("", inputs[row_indices], subset).build_basis()
    basis = np.zeros((len(design), subset_basis.shape[1]))
    basis[row_indices] = subset_basis
    return fit_adjustment(basis, design.outcome, row_indices)


def compare_with_comparator(
    result: ResampleResult, model: str, comparator: str, adjustment: Adjustment | None
) -> Comparison:
    """Compare `model` with `comparator`. Without an `adjustment`, nothing is adjusted."""
    paired = result.select_common_samples(model, comparator)
    metric, chance_level = result.main_metric, result.outcome.task.chance_level
    model_estimate = paired.estimate_metric(model, metric)
    difference, p_value = paired.compare_models(model, comparator, metric)
    adjusted, reservation = Estimate(note=difference.note), ""
    verdict: Verdict = "not shown"
    if math.isnan(difference.estimate):
        verdict = "not testable"
    elif difference.upper < 0:
        verdict = "worse"
    elif difference.lower > 0:
        if clause := describe_misapplication(result, comparator):
            reservation = f"'{comparator}' {clause}"
        elif model_estimate.lower > chance_level:
            verdict = "better"
        else:  # under matching, cross-validation puts a model of covariates far below chance
            reservation = "it is not shown to beat chance"
    if adjustment and verdict != "not testable":
        adjusted = estimate_adjusted_metric(paired, model, adjustment)
    return Comparison(
        paired.count_samples(model),
        model_estimate,
        paired.estimate_metric(comparator, metric),
        difference,
        p_value,
        adjusted,
        verdict,
        reservation,
    )


def describe_misapplication(result: ResampleResult, comparator: str) -> str:
    """Return a clause if a fixed `comparator` is reversed or on another scale, or else ""."""
    if comparator not in result.fixed_models:
        return ""
    estimate = result.estimate_metric(comparator, result.main_metric)
    if result.has_ranking_metric:
        is_reversed = estimate.upper < result.outcome.task.chance_level
        return "ranks the samples in the wrong direction" if is_reversed else ""
    held_out = result.repeats[comparator][0]
    if len(held_out) < 2 or not np.ptp(held_out.scores) or not np.ptp(held_out.truth):
        return ""
    correlation = np.corrcoef(held_out.scores[:, 0], held_out.truth)[0, 1]
    is_rescaled = correlation**2 - estimate.estimate > _MAX_LOST_R2
    return "is not on the scale of the outcome" if is_rescaled else ""


def estimate_pooled(result: ResampleResult, comparator: str) -> float:
    """Return the main metric of a fixed `comparator` over all its samples, ignoring the folds."""
    if comparator not in result.fixed_models:
        return math.nan
    held_out = result.repeats[comparator][0]
    pooled = replace(held_out, folds=np.ones_like(held_out.folds))
    pooled_result = replace(result, repeats={comparator: [pooled]}, extra_result=None)
    return pooled_result.estimate_metric(comparator, result.main_metric).estimate
